name: an atomic is aligned in a straddling window that denies it, so that only the right is missing
seed: 562
windows:
  - {name: w1, node: b, type: 1}
steps:
  - {node: b, post: bind_mw, id: 1, size: 9, straddle: true, window: w1, denies: atomic}
  - {node: b, expect: bind_mw, id: 1}
  - {node: a, post: fetch_add, id: 2, add: 1, window: w1}
  - {node: a, expect: fetch_add, id: 2, status: rem_access_err}
  - {node: b, event: qp_access_err}
