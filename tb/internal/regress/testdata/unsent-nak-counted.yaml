name: a NAK that is thrown away behind a failed READ response is not counted as sent
steps:
  - {node: b, dma: error, on: payload_read}
  - {node: a, fault: drop, skip: 1}
  - {node: a, post: read, id: 1, size: 3000}
  - {node: a, post: write, id: 2, count: 2}
  - {node: a, expect: rdma_read, id: 1, status: rem_op_err}
  - {settle: true}
  - {node: b, counter: tx_sequence_naks, value: 0}
  - {node: b, counter: tx_error_naks, value: 1}
