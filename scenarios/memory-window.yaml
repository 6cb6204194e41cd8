name: a buffer is lent for one write, and given back by a SEND with Invalidate
windows: [{name: loan, node: b, type: 2}]
steps:
  - {node: b, post: recv, id: 1, size: 16}
  - {node: b, post: bind_mw, id: 2, window: loan, size: 4096, denies: [read, atomic]}
  - {node: b, expect: bind_mw, id: 2}
  - {node: a, post: write, id: 3, window: loan, size: 4096, signaled: false}
  - {node: a, post: send_inv, id: 4, window: loan, size: 16}
  - {node: b, expect: recv, id: 1, size: 16}
  - {node: a, expect: send, id: 4}
  # The key is worth nothing now, and the memory stays as it is.
  - {node: a, post: write, id: 5, window: loan, size: 8, bad_remote: stale}
  - {node: a, expect: rdma_write, id: 5, status: rem_access_err}
  - {node: b, event: qp_access_err}
