name: one pair talks IPv6 on a VLAN, with a priority, and another untagged IPv4
qps:
  - {name: tagged_a, node: a, peer: tagged_b, ip: 6, vlan: 100, service_level: 3, flow_label: 0x12345}
  - {name: tagged_b, node: b, ip: 6, vlan: 100, service_level: 3}
  - {name: plain_a, node: a, peer: plain_b}
  - {name: plain_b, node: b}
steps:
  - {qp: tagged_a, post: write, size: 2000}   # two packets
  - {qp: plain_a, post: write, size: 100}
  - {qp: tagged_a, expect: rdma_write}
  - {qp: plain_a, expect: rdma_write}
  - {node: b, counter: rx_packets, value: 3}
  - {node: b, counter: rx_tagged, value: 2}
  - {node: b, counter: rx_ipv6, value: 2}
