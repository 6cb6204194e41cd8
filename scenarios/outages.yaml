name: retries outlast a link that is down, but not a partition or a crash
nodes: [a, b, c]
qp: {timeout: 4}
qps:
  - {name: a, node: a, peer: b}
  - {name: b, node: b}
  - {name: to_c, node: a, peer: c}
  - {name: c, node: c}
  - {name: later, node: a, peer: reborn}
  - {name: reborn, node: b}
steps:
  - {node: a, link: down, skip: 2, delay: 200us}
  - {node: a, post: write, id: 1, size: 5000}
  - {node: a, event: port_err}
  - {node: a, event: port_active}
  - {node: a, expect: rdma_write, id: 1}

  - {node: a, partition: c}
  - {qp: to_c, post: write, id: 2, size: 8}
  - {qp: to_c, expect: rdma_write, id: 2, status: retry_exc_err}
  - {node: a, heal: c}

  - {node: b, command: crash, skip: 1}
  - {node: a, post: read, id: 3, size: 5000}
  - {node: a, expect: rdma_read, id: 3, status: retry_exc_err}
  - {node: b, command: restart}
  - {qp: later, modify: create}
  - {qp: later, post: write, id: 4, size: 100}
  - {qp: later, expect: rdma_write, id: 4}
