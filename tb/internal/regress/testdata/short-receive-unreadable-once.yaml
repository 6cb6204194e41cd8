name: a UC receive is too short, and the read that asks for its length meets a bus error
qps:
  - {name: a1, node: a, peer: b1, type: uc}
  - {name: b1, node: b, type: uc}
steps:
  - {node: b, dma: error, on: recv_wqe}
  - {qp: b1, post: recv, id: 1, size: 8}
  - {qp: a1, post: send, id: 2, size: 9}
  - {qp: a1, expect: send, id: 2}
  - {qp: b1, expect: recv, id: 1, status: loc_len_err}
  - {qp: b1, state: err}
  - {settle: true}
