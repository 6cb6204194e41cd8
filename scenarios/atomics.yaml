name: an atomic runs once, although its answer is lost
qp: {timeout: 4}
steps:
  - {node: a, post: cmp_swap, id: 1, target: lock, compare: 0, swap: 516}
  - {node: a, expect: cmp_swap, id: 1, value: 0}
  - {node: b, fault: drop}
  - {node: a, post: fetch_add, id: 2, target: lock, add: 1}
  - {node: a, expect: fetch_add, id: 2, value: 516}
  - {node: b, counter: duplicates, value: 1}
  - {node: a, post: read, id: 3, target: lock, size: 8}
  - {node: a, post: cmp_swap, id: 4, target: lock, compare: 517, swap: 0, fence: true}
  - {node: a, expect: rdma_read, id: 3}
  - {node: a, expect: cmp_swap, id: 4, value: 517}
