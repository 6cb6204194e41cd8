name: a loopback request that a reset has ended looks like the first of the new connection
qps:
  - {name: b1, node: b, peer: b2}
  - {name: b2, node: b, imm_needs_recv: false, notify_reads: true}
  - {name: a3, node: a, peer: b4, timeout: 0}
  - {name: b4, node: b, rate_limit: 1000}
steps:
  # Its debt keeps the adapter from a rest.
  - {qp: b4, post: write, id: 1, size: 20000}
  - {qp: b2, modify: err}
  - {qp: b1, post: write_imm, id: 2, size: 1, imm: 7}
  - {qp: b1, post: read, id: 3, size: 1}
  - {wait: 5us}
  - {qp: b2, modify: reconnect}
  - {qp: b1, post: write_imm, id: 4, size: 1, imm: 7}
  - {qp: b1, post: read, id: 5, size: 1}
  - {qp: b1, expect: rdma_write, id: 4}
  - {qp: b1, expect: rdma_read, id: 5}
  - {qp: b2, expect: recv_rdma_with_imm, size: 1, imm: 7}
  - {qp: b2, expect: remote_read, size: 1}
  - {qp: b4, expect: rdma_write, id: 1}
  - {settle: true}
