name: a first packet whose receive must be read before it is judged raises comm_est once
qp: {type: uc}
steps:
  - {node: b, modify: reset}
  - {node: b, modify: init}
  - {node: b, post: recv, id: 1, size: 100}
  - {node: b, post: recv, id: 2, size: 10}
  - {node: b, modify: rtr}
  - {node: a, post: send, size: 50}
  - {node: b, event: comm_est}
  - {node: b, expect: recv, id: 1, size: 50}
  - {node: a, expect: send}
