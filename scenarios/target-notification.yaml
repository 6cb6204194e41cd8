name: the target is told of writes and reads without posting a receive
qp: {imm_needs_recv: false, notify_writes: true, notify_reads: true, count_writes: true}
steps:
  - {node: b, arm: solicited}
  - {node: b, dma: delay, on: payload_write, delay: 20us}
  - {node: a, post: write, id: 1, size: 100, level: delivery}
  - {node: a, expect: rdma_write, id: 1}
  - {node: a, post: write_imm, id: 2, size: 8, imm: 7, inline: true, solicited: true, level: inject}
  - {node: a, post: read, id: 3, size: 300}
  - {node: b, event: completion}
  - {node: b, expect: remote_write, size: 100}
  - {node: b, expect: recv_rdma_with_imm, size: 8, imm: 7}
  - {node: b, expect: remote_read, size: 300}
  - {node: b, counter: remote_writes, value: 2}
  - {node: a, expect: rdma_write, id: 2}
  - {node: a, expect: rdma_read, id: 3}
