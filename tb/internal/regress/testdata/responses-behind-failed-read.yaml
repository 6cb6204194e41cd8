name: after a READ response has failed, only the NAK that says so leaves
steps:
  - {node: b, dma: error, on: payload_read}
  - {node: a, post: read, id: 1, size: 3000}
  - {node: a, post: read, id: 2, size: 100}
  - {node: a, expect: rdma_read, id: 1, status: rem_op_err}
  - {node: a, expect: rdma_read, id: 2, status: wr_flush_err}
  - {node: b, counter: tx_packets, value: 1}
