# One QP's READ is answered, all 256 packets of it, while the QP's park waits behind another QP's requests. The pipeline
# must be just full for that, so their number varies.
qp: {mtu: 256, depth: 256}
qps:
  - {name: reader, node: a, peer: source}
  - {name: source, node: b}
  - {name: filler, node: a, peer: sink}
  - {name: sink, node: b}
steps:
  - {node: b, stall: transmit, delay: 6us}
  - {qp: reader, post: read, id: 0, size: 65536}
  - {wait: 1us}
  - {node: a, stall: transmit, delay: 20us}
  - {qp: filler, post: write, id: 0, size: 8, inline: true, count: 63}
  - {wait: 3us}
  - {qp: reader, post: write, id: 1, size: 8, inline: true}
  - {qp: reader, expect: rdma_read, id: 0}
  - {qp: reader, expect: rdma_write, id: 1}
  - {qp: filler, expect: rdma_write, id: 0, count: 63}
  - {node: b, stall: transmit, delay: 6us}
  - {qp: reader, post: read, id: 0, size: 65536}
  - {wait: 1us}
  - {node: a, stall: transmit, delay: 20us}
  - {qp: filler, post: write, id: 0, size: 8, inline: true, count: 64}
  - {wait: 3us}
  - {qp: reader, post: write, id: 1, size: 8, inline: true}
  - {qp: reader, expect: rdma_read, id: 0}
  - {qp: reader, expect: rdma_write, id: 1}
  - {qp: filler, expect: rdma_write, id: 0, count: 64}
  - {node: b, stall: transmit, delay: 6us}
  - {qp: reader, post: read, id: 0, size: 65536}
  - {wait: 1us}
  - {node: a, stall: transmit, delay: 20us}
  - {qp: filler, post: write, id: 0, size: 8, inline: true, count: 65}
  - {wait: 3us}
  - {qp: reader, post: write, id: 1, size: 8, inline: true}
  - {qp: reader, expect: rdma_read, id: 0}
  - {qp: reader, expect: rdma_write, id: 1}
  - {qp: filler, expect: rdma_write, id: 0, count: 65}
