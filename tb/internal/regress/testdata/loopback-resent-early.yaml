name: early_resend sends a loopback READ again while a stalled MAC holds it up
seed: 259
qps:
  - {name: b1, node: b, peer: b2, early_resend: true}
  - {name: b2, node: b, early_resend: true}
  - {name: a3, node: a, peer: b4, early_resend: true}
  - {name: b4, node: b, early_resend: true}
steps:
  - {node: b, stall: transmit, delay: 34.993us}
  - {qp: b1, post: read, id: 1, size: 13, count: 2}
  - {qp: a3, post: read, id: 3, size: 267}
  - {qp: b1, expect: rdma_read, id: 1, count: 2}
  - {qp: a3, expect: rdma_read, id: 3}
