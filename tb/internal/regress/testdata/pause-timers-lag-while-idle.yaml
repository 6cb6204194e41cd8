name: pause timers that lag while the adapter is idle
seed: 2
host: {stalls: 0.8}
link: {duplicate: 0.1, reorder: 0.1, gbps: 400, queue: 4096, pause: true}
nodes:
  - {name: a}
  - {name: b, gbps: 10}
  - {name: c}
qps:
  - {name: b1, node: b, peer: c2, depth: 128, ip: 6, vlan: 2332}
  - {name: c2, node: c, ip: 6, vlan: 2332}
  - {name: b3, node: b, peer: c4, depth: 83, ip: 6, vlan: 2812}
  - {name: c4, node: c, ip: 6, vlan: 2812}
steps:
  - {node: c, fault: corrupt}
  - {node: c, stall: write_response, delay: 89.455us}
  - {qp: b1, post: write, id: 1, size: 1, inline: true, count: 128}
  - {qp: b3, post: write, id: 129, size: 1, count: 83}
  - {qp: b1, expect: rdma_write, id: 1, count: 128}
  - {qp: b3, expect: rdma_write, id: 129, count: 83}
