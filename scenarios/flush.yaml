name: a log record, a flush, and then its commit word, in one round trip
qp: {timeout: 4, remote_flush: true, remote_read: false}
steps:
  - {node: b, dma: delay, on: payload_write, delay: 20us}
  - {node: a, post: write, id: 1, target: record, size: 3000, signaled: false}
  - {node: a, post: flush, id: 2, target: record, size: 3000}
  - {node: a, post: atomic_write, id: 3, target: commit, inline: true}
  - {node: a, expect: flush, id: 2}
  - {node: a, expect: atomic_write, id: 3}
  - {node: b, counter: flushes, value: 1}
  - {node: b, counter: atomic_writes, value: 1}
