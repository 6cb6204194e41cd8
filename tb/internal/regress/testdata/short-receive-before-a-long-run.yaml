name: a datagram is dropped for a short receive, which hundreds of others follow before the adapter rests
qp: {type: ud, depth: 400}
steps:
  - {node: b, post: recv, size: 50}
  - {node: b, post: recv, size: 100, count: 300}
  - {wait: 200us}
  - {node: a, post: send, size: 32}
  - {node: a, post: send, count: 301}
  - {settle: true}
