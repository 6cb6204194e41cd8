name: a write with immediate, an inline send and a read
steps:
  - {node: b, post: recv, id: 1}   # a write with immediate needs no buffer
  - {node: a, post: write_imm, id: 10, size: 2500, imm: 0xdeadbeef}
  - {node: b, expect: recv_rdma_with_imm, id: 1, size: 2500, imm: 0xdeadbeef}
  - {node: a, expect: rdma_write, id: 10}

  - {node: b, post: recv, id: 2, size: 64}
  - {node: a, post: send, id: 11, size: [5, 27], inline: true}
  - {node: b, expect: recv, id: 2, size: 32}
  - {node: a, expect: send, id: 11}

  - {node: a, post: read, id: 12, size: 256}
  - {node: a, expect: rdma_read, id: 12, size: 256}
