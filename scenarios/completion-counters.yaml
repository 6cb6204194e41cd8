name: a server counts the bytes that two clients write, and a client its unsignaled requests and their errors
nodes: [server, left, right]
qps:
  - {name: from_left, node: server}
  - {name: from_right, node: server}
  - {name: left, node: left, peer: from_left}
  - {name: right, node: right, peer: from_right}
comp_counters:
  - {name: arrived, qps: [from_left, from_right], ops: remote_write, unit: bytes}
  - {name: done, qps: left, ops: [write, read]}
steps:
  - {node: left, post: write, size: 3000, count: 4, signaled: false}
  - {node: right, post: write, size: 500, signaled: false}
  - {node: left, post: read, size: 100, signaled: false}
  - {comp_counter: arrived, value: 12500}
  - {comp_counter: done, value: 5, errors: 0}
  - {comp_counter: done, set: 0}
  - {node: left, post: write, id: 1, size: 8, bad_remote: key}
  - {node: left, post: read, id: 2, size: 8}
  - {comp_counter: done, value: 0, errors: 2}
  - {comp_counter: arrived, value: 12500, errors: 1}
  - {node: left, expect: rdma_write, id: 1, status: rem_access_err}
  - {node: left, expect: rdma_read, id: 2, status: wr_flush_err}
  - {qp: from_left, event: qp_access_err}
