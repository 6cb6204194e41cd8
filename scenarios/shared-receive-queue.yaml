name: two senders draw on one receive queue, which warns when it runs low
nodes: [server, left, right]
srqs: [{name: pool, node: server, depth: 8}]
cqs: [{name: inbox, node: server, size: 16}]
qps:
  - {name: from_left, node: server, srq: pool, recv_cq: inbox}
  - {name: from_right, node: server, srq: pool, recv_cq: inbox}
  - {name: left, node: left, peer: from_left}
  - {name: right, node: right, peer: from_right}
steps:
  - {srq: pool, post: recv, id: 1, size: 2000, count: 4}
  - {srq: pool, arm: limit, limit: 2}
  - {node: left, post: send, id: 10, size: 1500, count: 2}
  - {qp: from_left, expect: recv, id: 1, size: 1500, count: 2}
  - {node: right, post: send, id: 20, size: 10}
  - {qp: from_right, expect: recv, id: 3, size: 10}
  - {srq: pool, event: srq_limit}
  - {node: left, expect: send, id: 10, count: 2}
  - {node: right, expect: send, id: 20}
