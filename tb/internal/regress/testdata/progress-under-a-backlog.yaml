name: responses that meet a backlog restart the timer, and later ones that bring nothing new do not
link: {delay: 5us}
qps:
  - {name: a1, node: a, peer: b1, timeout: 8}
  - {name: b1, node: b}
  - {name: a2, node: a, peer: b2, mtu: 4096}
  - {name: b2, node: b, mtu: 4096}
steps:
  - {node: a, stall: write_data, delay: 36us}
  - {qp: b2, post: write, size: 120000}
  - {wait: 20us}
  - {node: b, fault: drop, count: 2}
  - {qp: a1, post: write}
  - {qp: a1, post: read, size: 8, count: 2}
  - {wait: 5us}
  - {node: a, fault: drop}
  - {settle: true}
