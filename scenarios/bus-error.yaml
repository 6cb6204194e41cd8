name: a bus error, a corrupt WQE and a deregistered region each end in an error completion
qps: [{name: x, node: a, peer: y}, {name: y, node: a}]   # a loopback
steps:
  - {node: a, dma: error, on: payload_read}
  - {qp: x, post: write, id: 1, size: 100}
  - {qp: x, expect: rdma_write, id: 1, status: loc_prot_err}

  - {qp: x, modify: reconnect}
  - {qp: x, post: write, id: 2, size: 100, corrupt: opcode}
  - {qp: x, expect: rdma_write, id: 2, status: loc_qp_op_err}

  - {qp: x, modify: reconnect}
  - {qp: y, post: recv, id: 3, size: 100}
  - {qp: y, deregister: local, id: 3}
  - {qp: x, post: send, id: 4, size: 100}
  - {qp: y, expect: recv, id: 3, status: loc_prot_err}
  - {qp: x, expect: send, id: 4, status: rem_op_err}
