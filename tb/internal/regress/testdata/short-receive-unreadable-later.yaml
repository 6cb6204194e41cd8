name: an RC receive is too short for the first packet, and its read for the second meets a bus error
qps:
  - {name: a1, node: a, peer: b1, mtu: 256}
  - {name: b1, node: b, mtu: 256}
steps:
  - {node: b, dma: error, on: recv_wqe, skip: 1}
  - {qp: b1, post: recv, id: 1, size: 8}
  - {qp: a1, post: send, id: 2, size: 512, inline: false}
  - {qp: a1, expect: send, id: 2, status: rem_inv_req_err}
  - {qp: b1, expect: recv, id: 1, status: loc_len_err}
  - {settle: true}
