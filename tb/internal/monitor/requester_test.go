package monitor_test

import (
	"testing"
	"time"

	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/internal/layout"
)

func TestEarlyResendsHaveTheirOwnRules(t *testing.T) {
	plant(t, record(t, `
qp: {early_resend: true, timeout: 6, retry_cnt: 0}
link: {drop: 1}
steps:
  - {node: a, post: write, size: 8}
  - {node: a, expect: rdma_write, status: retry_exc_err}
`), map[string]fault{
		"not asked for":  {first, editQPs(func(c *layout.QPContext) { c.EarlyResend = false }), "resend", "no NAK and no timeout"},
		"too soon":       {nth(2, sent(roce.WriteOnly)), shift(-30 * time.Microsecond), "timer", "its timeout is 8.192µs"},
		"no backing off": {nth(4, sent(roce.WriteOnly)), shift(-110 * time.Microsecond), "timer", "its timeout is 32.768µs"},
		"gives up early": {first, editQPs(func(c *layout.QPContext) { c.Timeout = 9 }), "timer", "before its timeout"},
	})
}

func TestOnlyAQPThatAsksHasTheWideWindow(t *testing.T) {
	plant(t, record(t, `
qp: {depth: 200}
steps:
  - {node: a, stall: receive, delay: 10us}
  - {node: a, post: write, count: 200}
  - {node: a, expect: rdma_write, count: 200}
`), map[string]fault{
		"narrow": {first, editQPs(func(c *layout.QPContext) { c.WideWindow = false }), "sequence", "the window is 128"},
	})
}
