name: a flushed SEND on loopback does not take the CQE of the next QP that has its target's number
host: {numbers: scattered}
seed: 1
qps:
  - {name: a1, node: a, peer: a2}
  - {name: a2, node: a}
  - {name: a3, node: a, peer: b3}
  - {name: b3, node: b}
  - {name: a4, node: a, peer: b4, rate_limit: 10000} # keeps the adapter from resting
  - {name: b4, node: b}
steps:
  - {qp: a1, modify: err}
  - {qp: a1, post: send, id: 1, size: 0}
  - {qp: a1, expect: send, id: 1, status: wr_flush_err}
  - {qp: a1, modify: destroy}
  - {qp: a2, modify: destroy}
  - {qp: a3, modify: create}
  - {qp: a3, post: recv, id: 2}
  - {qp: a3, post: recv, id: 3, size: 41}
  - {qp: b3, post: send, id: 4, size: 0}
  - {qp: b3, post: send, id: 5, size: 41}
  - {qp: a3, expect: recv, id: 2, size: 0}
  - {qp: a3, expect: recv, id: 3, size: 41}
  - {qp: b3, expect: send, id: 4}
  - {qp: b3, expect: send, id: 5}
