name: after a purge, a READ that finds no place flushes a receive before its own error shows
seed: 445
link: {gbps: 25}
steps:
  - {node: a, stall_limit: 5}
  - {node: a, post: recv, id: 2}
  - {node: a, post: read, id: 1, size: 4097, solicited: true, align: 4058, remote_align: 3860, straddle: true, bad_local: key}
  - {wait: 110ns}
  - {node: a, stall: transmit, delay: 5.847us}
  - {node: a, command: sync}
  - {node: a, command: sync}
  - {node: a, expect: rdma_read, id: 1, status: loc_prot_err}
  - {node: a, post: send, id: 3, signaled: false}
  - {node: a, expect: send, id: 3, status: wr_flush_err}
  - {node: a, expect: recv, id: 2, status: wr_flush_err}
  - {node: a, state: err}
  - {node: b, state: rts}
  - {settle: true}
