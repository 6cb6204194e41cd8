name: one post is fused towards b, and stays two messages towards c, which has no immediate data
nodes: [a, b, {name: c, params: {IMMEDIATE: 0}}]
qp: {fuse: true}
qps:
  - {name: ab, node: a, peer: ba}
  - {name: ba, node: b}
  - {name: ac, node: a, peer: ca}
  - {name: ca, node: c}
steps:
  - {node: b, post: recv, id: 1, size: 4}
  - {node: c, post: recv, id: 2, size: 4}
  - {qp: ab, post: write_send, id: 10, size: 200, imm: 0x0a0b0c0d}
  - {qp: ac, post: write_send, id: 11, size: 200, imm: 0x0a0b0c0d}
  - {node: b, expect: recv_rdma_with_imm, id: 1, size: 200, imm: 0x0a0b0c0d}
  - {node: c, expect: recv, id: 2, size: 4}
  - {qp: ab, expect: rdma_write, id: 10}
  - {qp: ac, expect: rdma_write, id: 11}
  - {node: c, post: write_imm, size: 200, imm: 1, refused: true}
