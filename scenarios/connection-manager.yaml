name: the connection manager connects over the wire, though its request and its reply are lost
qp: {connect: cm}
steps:
  - {node: a, fault: drop}
  - {node: b, fault: drop}
  - {node: a, modify: create}
  - {node: b, post: recv, id: 1, size: 100, count: 2}
  - {node: a, post: send, id: 3, size: 100}
  - {node: a, expect: send, id: 3}
  - {node: b, expect: recv, id: 1, size: 100}
  - {node: a, modify: disconnect}
  - {node: b, expect: recv, id: 2, status: wr_flush_err}
  - {node: b, modify: reconnect}
  - {node: a, post: write, id: 4, size: 3000}
  - {node: a, expect: rdma_write, id: 4}
