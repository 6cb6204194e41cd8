name: a bad R_Key fails both QPs, which work again once reconnected
steps:
  - {node: b, post: recv, id: 1, size: 64}
  - {node: a, post: write, id: 10, size: 3000, bad_remote: key}
  - {node: a, post: send, id: 11, size: 64, signaled: false}
  - {node: a, expect: rdma_write, id: 10, status: rem_access_err}
  - {node: a, expect: send, id: 11, status: wr_flush_err}
  - {node: b, event: qp_access_err}
  - {node: b, expect: recv, id: 1, status: wr_flush_err}
  - {node: b, state: err}

  - {node: a, modify: reconnect}
  - {node: a, post: write, id: 12, size: 3000, align: 4095, remote_align: 1}
  - {node: a, expect: rdma_write, id: 12}
