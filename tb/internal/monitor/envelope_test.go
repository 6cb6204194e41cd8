package monitor_test

import (
	"testing"

	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/internal/layout"
)

func TestTheAddressVectorIsJudged(t *testing.T) {
	const datagram = `
qp: {type: ud, ip: 6, vlan: 100, service_level: 3, flow_label: 0x12345}
steps:
  - {node: b, post: recv, size: 50}
  - {wait: 5us}
  - {node: a, post: send, size: 10}
  - {settle: true}
`
	send, received := sent(roce.UD|roce.SendOnly), entry(layout.EntryRecv)
	plant(t, record(t, datagram), map[string]fault{
		"no tag":        {send, editFrame(func(f *roce.Frame) { f.Tagged = false }), "frame", "VLAN tag false"},
		"VLAN":          {send, editFrame(func(f *roce.Frame) { f.VLAN++ }), "frame", "VLAN 101, not 100"},
		"priority":      {send, editFrame(func(f *roce.Frame) { f.Priority = 0 }), "frame", "priority 0, not 3"},
		"source":        {send, editFrame(func(f *roce.Frame) { f.SrcIP = f.SrcIP.Prev() }), "frame", "source IP 2001:db8::,"},
		"flow label":    {send, editFrame(func(f *roce.Frame) { f.FlowLabel++ }), "frame", "flow label"},
		"source port":   {send, editFrame(func(f *roce.Frame) { f.SrcPort++ }), "frame", "UDP source port"},
		"GID index":     {received, editCQE(func(c *layout.CQE) { c.GIDIndex = 0 }), "cqe", "GID index"},
		"service level": {received, editCQE(func(c *layout.CQE) { c.ServiceLevel = 0 }), "cqe", "service level"},
	})
}
