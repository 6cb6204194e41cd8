package monitor_test

import (
	"testing"

	"github.com/hcasim/hcasim/hca/roce"
)

const purged = `
qp: {mtu: 256, timeout: 0}
steps:
  - {node: b, stall_limit: 3}
  - {node: b, stall: transmit, delay: 60us}
  - {node: a, post: read, size: 50}
  - {node: a, post: read, size: 600}
  - {wait: 10us}
  - {node: b, command: sync}
  - {node: a, expect: rdma_read}
  - {node: a, expect: rdma_read}
`

func TestFramesAfterAPurgeAreStillJudged(t *testing.T) {
	plant(t, record(t, purged), map[string]fault{
		"no start":  {sent(roce.ReadResponseFirst), editFrame(func(f *roce.Frame) { f.Opcode = roce.ReadResponseMiddle }), "response", "fits no request"},
		"early end": {sent(roce.ReadResponseMiddle), editFrame(func(f *roce.Frame) { f.Opcode = roce.ReadResponseLast }), "response", "fits no request"},
		"length":    {sent(roce.ReadResponseLast), editFrame(func(f *roce.Frame) { f.Payload = f.Payload[4:] }), "response", "fits no request"},
		"TTL":       {sent(roce.ReadResponseLast), editFrame(func(f *roce.Frame) { f.TTL++ }), "frame", "TTL"},
	})
}
