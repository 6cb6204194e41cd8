name: an unsignaled write of no bytes times out at a QP of the same adapter that has failed
qps:
  - {name: a1, node: a, peer: a2, timeout: 5, retry_cnt: 0}
  - {name: a2, node: a}
steps:
  - {qp: a2, modify: err}
  - {qp: a1, post: write, id: 1, size: 0, signaled: false}
  - {qp: a1, expect: rdma_write, id: 1, status: retry_exc_err}
