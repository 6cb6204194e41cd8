name: reads that are under way when a request fails outlast the flush of a deep queue
params: {DATA_WIDTH: 64, NUM_CQS: 128, NUM_MRS: 128, NUM_QPS: 32}
qps:
  - {name: a1, node: a, peer: b1, type: uc, depth: 1107, sges: 1}
  - {name: b1, node: b, type: uc}
steps:
  - {node: a, dma: error, on: payload_read, skip: 2}
  - {qp: a1, post: write, id: 1, size: 12288, count: 5}
  - {qp: a1, post: write, id: 6, size: 64, count: 1100}
  - {settle: true}
