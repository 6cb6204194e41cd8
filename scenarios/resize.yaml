name: a CQ and a shared receive queue grow while messages arrive, and lose nothing
srqs: [{name: pool, node: b, depth: 4}]
cqs: [{name: inbox, node: b, size: 4}]
qps:
  - {name: a, node: a, peer: b}
  - {name: b, node: b, srq: pool, recv_cq: inbox}
steps:
  - {srq: pool, post: recv, id: 1, size: 20000, count: 4}
  - {qp: a, post: send, id: 1, size: 20000, count: 4}
  - {wait: 3us}
  - {srq: pool, resize: 300}
  - {cq: inbox, resize: 12}
  - {srq: pool, post: recv, id: 5, size: 100, count: 8}
  - {qp: a, post: send, id: 5, size: 100, count: 8}
  - {qp: a, expect: send, id: 1, count: 12}
  - {qp: b, expect: recv, id: 1, count: 12}
