name: a datagram with the wrong Q_Key is dropped, and the next one takes the receive
qp: {type: ud}
steps:
  - {node: b, post: recv, id: 1, size: [40, 100]}   # the first 40 bytes take the network header
  - {node: a, post: send, id: 10, size: 100, qkey: 0x22222222}
  - {node: a, post: send_imm, id: 11, size: 61, imm: 0x11223344}
  - {node: a, expect: send, id: 10, count: 2}
  - {node: b, expect: recv, id: 1, size: 101, imm: 0x11223344}
  - {node: b, counter: drop_mismatch, value: 1}
