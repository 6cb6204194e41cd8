name: a scripted peer skips a PSN, answers out of turn, and writes one byte past a region
nodes: [a]
qps: [{name: q, node: a, scripted: true, psn: 100, peer_psn: 500}]
regions: [{name: buffer, node: a, size: 4096}]
steps:
  # A gap gets one NAK, and the write that fills it lands.
  - {qp: q, peer_sends: {op: write_only, psn: 501, region: buffer, size: 8}}
  - {qp: q, peer_gets: {op: ack, psn: 500, syndrome: 0x60, msn: 0}}
  - {qp: q, peer_sends: {op: write_only, psn: 500, ack_req: true, region: buffer, offset: 4088, size: 8}}
  - {qp: q, peer_gets: {op: ack, psn: 500, msn: 1}}
  - {qp: q, peer_gets: nothing}
  - {qp: q, holds: {region: buffer, offset: 4088, size: 8}}

  # An ACK does not complete a READ: the adapter asks again.
  - {qp: q, post: read, id: 1, size: 64}
  - {qp: q, peer_gets: {op: read, psn: 100, length: 64}}
  - {qp: q, peer_sends: {op: ack, psn: 100}}
  - {qp: q, peer_gets: {op: read, psn: 100, length: 64}}
  - {qp: q, peer_sends: {op: read_response_only, psn: 100, size: 64, data: 1000}}
  - {qp: q, expect: rdma_read, id: 1}
  - {qp: q, holds: {id: 1, size: 64, data: 1000}}

  # Another partition's frame is dropped without a word.
  - {qp: q, peer_sends: {op: write_only, psn: 501, ack_req: true, region: buffer, size: 8, flip: pkey, bits: 0x0100}}
  - {qp: q, peer_gets: nothing}
  - {node: a, counter: drop_malformed, value: 1}

  # A byte too far ends the connection, and changes no memory.
  - {qp: q, peer_sends: {op: write_only, psn: 501, region: buffer, offset: 4089, size: 8}}
  - {qp: q, peer_gets: {op: ack, psn: 501, syndrome: 0x62, msn: 1}}
  - {qp: q, event: qp_access_err}
  - {qp: q, state: err}
