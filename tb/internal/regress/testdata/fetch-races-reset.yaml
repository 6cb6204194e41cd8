name: a WQE that arrives in the cycles after a reset command still belongs to the old QP
seed: 863
qps:
  - {name: b1, node: b, peer: a2, sges: 32, max_inline: 32}
  - {name: a2, node: a, depth: 2, sges: 32, max_inline: 96}
  - {name: a3, node: a, peer: b4, depth: 16, sges: 32, max_inline: 96}
  - {name: b4, node: b, sges: 2, max_inline: 992}
steps:
  - {qp: b1, post: recv, id: 2, size: 4}
  - {qp: a2, post: write_send, id: 1, size: [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 0, 0, 0], imm: 0xfc73d3ae}
  - {qp: b4, post: recv, id: 4, size: 1}
  - {qp: b4, post: recv, id: 6, size: 1}
  - {qp: b4, post: recv, id: 9, size: 1}
  - {qp: b4, post: recv, id: 12}
  - {qp: b4, post: recv, id: 14, size: 1}
  - {qp: a3, post: send_imm, id: 3, size: 1, imm: 0x67857a8c}
  - {qp: a3, post: send, id: 5, size: 1}
  - {qp: a3, post: fetch_add, id: 7, add: 9894721899684001312}
  - {qp: a3, post: send_imm, id: 8, size: 1, imm: 0x00000000}
  - {qp: a3, post: read, id: 10, size: 1}
  - {qp: a3, post: write_imm, id: 11, size: 1, imm: 0x934de07c}
  - {qp: a3, post: send_imm, id: 13, size: 1, imm: 0x00000000}
  - {wait: 1.288us}
  - {qp: a3, modify: destroy}
  - {qp: b1, expect: recv, id: 2, size: 4}
  - {qp: a2, expect: rdma_write, id: 1}
  - {settle: true}
