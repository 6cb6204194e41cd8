name: a CNP is a UC QP's, though an RC QP has had the same peer since the last rest
seed: 10314
params: {DATA_WIDTH: 64, NUM_CQS: 128, NUM_MRS: 128, NUM_QPS: 32}
host: {numbers: scattered}
link: {queue: 16384, pause: true, ecn: true}
nodes:
  - {name: a}
  - {name: b, gbps: 25}
qps:
  - {name: a1, node: a, peer: a2, type: uc}
  - {name: a2, node: a, type: uc}
  - {name: a3, node: a, peer: b4, type: uc, mtu: 4096, depth: 187, traffic_class: 4, hop_limit: 234}
  - {name: b4, node: b, type: uc, mtu: 4096, depth: 187}
  - {name: b5, node: b, peer: a6}
  - {name: a6, node: a, traffic_class: 203, hop_limit: 41, count_writes: true}
  - {name: b7, node: b, peer: a8, type: uc, mtu: 4096, depth: 1185}
  - {name: a8, node: a, type: uc, mtu: 4096, depth: 1185}
steps:
  - {qp: a2, post: recv, id: 2, size: 1}
  - {wait: 200us}
  - {qp: a1, post: send_imm, id: 1, size: 1, imm: 0x816f2d88}
  - {qp: a1, post: write, id: 3, size: 4}
  - {qp: a2, expect: recv, id: 2, size: 1, imm: 0x816f2d88}
  - {qp: a1, expect: send, id: 1}
  - {qp: a1, expect: rdma_write, id: 3}
  - {settle: true}
  - {qp: a3, modify: create}
  - {qp: b4, post: recv, id: 86, count: 80}
  - {wait: 200us}
  - {node: b, dma: delay, on: payload_write, delay: 150us}
  - {qp: a3, post: write_imm, id: 6, size: 4, signaled: false, count: 80}
  - {qp: a3, post: write_imm, id: 166, size: 2001, signaled: false, count: 64}
  - {qp: a3, post: write_imm, id: 294, size: 256, signaled: false, count: 8}
  - {qp: a3, post: write_imm, id: 310, size: 272, signaled: false, count: 1}
  - {qp: a3, post: write_imm, id: 312, size: 264, signaled: false, count: 1}
  - {qp: a3, post: write_imm, id: 314, size: 256, signaled: false, count: 1}
  - {qp: a3, post: write_imm, id: 316, size: 248, signaled: false, count: 1}
  - {qp: a3, post: write_imm, id: 318, size: 240, signaled: false, count: 1}
  - {qp: a3, post: write_imm, id: 320, size: 232, signaled: false, count: 1}
  - {qp: a3, post: write_imm, id: 322, size: 224, signaled: false, count: 1}
  - {qp: a3, post: write_imm, id: 324, size: 216, signaled: false, count: 1}
  - {qp: a3, post: write_imm, id: 326, size: 208, signaled: false, count: 1}
  - {qp: a3, post: write_imm, id: 328, size: 200, signaled: false, count: 1}
  - {qp: a3, post: write_imm, id: 330, size: 192, signaled: false, count: 1}
  - {settle: true}
  - {qp: a3, modify: destroy}
  - {qp: b4, modify: destroy}
  - {qp: b5, modify: create}
  - {settle: true}
  - {node: a, dma: error, on: cqe_write}
  - {qp: b5, post: write, id: 378, size: 4}
  - {qp: a6, event: qp_fatal}
  - {qp: a6, state: err}
  - {qp: a6, modify: destroy}
  - {settle: true}
  - {qp: b5, modify: destroy}
  - {qp: b7, modify: create}
  - {qp: a8, post: recv, id: 541, size: 4, count: 160}
  - {qp: a8, post: recv, id: 1725, count: 1024}
  - {wait: 200us}
  - {node: a, dma: delay, on: payload_write, delay: 150us}
  - {qp: b7, post: send, id: 381, size: 4, signaled: false, count: 160}
  - {qp: b7, post: send, id: 701, size: 0, signaled: false, count: 1024}
  - {settle: true}
  - {qp: b7, modify: destroy}
  - {qp: a8, modify: destroy}
