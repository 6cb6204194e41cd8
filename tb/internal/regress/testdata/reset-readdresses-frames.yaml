name: frames on their way out keep their address when the QP is reset
seed: 158
host: {stalls: 0.2}
steps:
  - {node: b, post: recv, id: 3}
  - {node: b, post: recv, id: 5, size: 1}
  - {node: b, post: recv, id: 7, size: 1}
  - {node: a, post: read, id: 1, size: 1}
  - {node: a, post: write_imm, id: 2, size: 1, imm: 0x7bc198e9, fence: true}
  - {node: a, post: send_imm, id: 4, size: 1, imm: 0x00000000}
  - {node: a, post: send, id: 6, size: 1}
  - {node: a, post: write, id: 8, size: 1}
  - {node: a, post: cmp_swap, id: 9, compare: 1}
  - {node: a, post: write, id: 10, size: 1}
  - {node: a, post: read, id: 11, size: 1}
  - {wait: 3.767us}
  - {node: a, modify: destroy}
  - {settle: true}
