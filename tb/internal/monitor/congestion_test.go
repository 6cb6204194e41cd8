package monitor_test

import (
	"slices"
	"testing"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/internal/ethernet"
	"github.com/hcasim/hcasim/internal/layout"
)

// The switch pauses a and marks its frames, and b pauses the switch.
const congested = `
link: {pfc: true, ecn: true, queue: 65536}
nodes: [a, {name: b, gbps: 50}]
qp: {mtu: 4096}
steps:
  - {node: b, stall: write_address, delay: 40us}
  - {node: a, post: write, size: 400000}
  - {settle: true}
  - {node: b, counter: tx_cnps, at_least: 1}
`

func pauseFrame(kind cosim.EventKind, port int, stops bool) match {
	return func(e cosim.Event) bool {
		pause, ok := ethernet.DecodePause(e.Data)
		return ok && e.Kind == kind && e.Port == port && stops == (pause.Quanta[0] != 0)
	}
}

func TestPausesAndCNPsAreJudged(t *testing.T) {
	unmarked := func(r recording, _ int) recording {
		for at := range r {
			if f, err := roce.Decode(r[at].Data); err == nil && f.TOS&ethernet.CE == ethernet.CE {
				editFrame(func(f *roce.Frame) { f.TOS = ethernet.ECT0 })(r, at)
			}
		}
		return r
	}
	counted := register(cosim.RegisterRead, layout.RegAllCounters+8*uint64(layout.CounterTxCNPs))
	plant(t, record(t, congested), map[string]fault{
		"pause ignored":  {pauseFrame(cosim.FrameDelivered, 0, false), remove, "pause", "which is paused from"},
		"pause's format": {pauseFrame(cosim.FrameSent, 1, true), flipLastBit, "pause", "sent the pause frame"},
		"no pause begun": {pauseFrame(cosim.FrameSent, 1, true), remove, "pause", "had not begun"},
		"left paused":    {pauseFrame(cosim.FrameSent, 1, false), removeAll(pauseFrame(cosim.FrameSent, 1, false)), "pause", "left its peer paused"},
		"paused early": {sent(roce.WriteFirst), func(r recording, at int) recording {
			pause := r[slices.IndexFunc(r, pauseFrame(cosim.FrameSent, 1, true))]
			pause.Time = r[at].Time
			return slices.Insert(r, at, pause)
		}, "pause", "with a fill of at most 0"},
		"no ECN":    {sent(roce.WriteMiddle), editFrame(func(f *roce.Frame) { f.TOS = 0 }), "frame", "TOS 0, not 2"},
		"no BECN":   {sent(roce.CNP), editFrame(func(f *roce.Frame) { f.BECN = false }), "frame", "congestion bit"},
		"CNP's PSN": {sent(roce.CNP), editFrame(func(f *roce.Frame) { f.PSN = 1 }), "cnp", "with a PSN"},
		"no mark":   {sent(roce.CNP), unmarked, "cnp", "no marked frame has drawn"},
		"CNP too soon": {sent(roce.CNP), func(r recording, at int) recording {
			again := at + 200
			cnp := r[at]
			cnp.Time = r[again].Time
			return slices.Insert(r, again, cnp)
		}, "cnp", "before the end of its interval"},
		"no CNP":  {sent(roce.CNP), removeAll(sent(roce.CNP)), "cnp", "without a CNP"},
		"counter": {counted, add(1), "counter", "tx_cnps"},
	})
}

func TestARateLimitIsJudged(t *testing.T) {
	plant(t, record(t, "{qp: {rate_limit: 10000000}, steps: [{node: a, post: write, size: 400000}, {settle: true}]}"), map[string]fault{
		"too fast": {register(cosim.RegisterWrite, layout.RegRateLimit), func(r recording, at int) recording {
			limit := layout.RateLimitFromWord(r[at].Value)
			limit.Rate /= 2
			r[at].Value = limit.Word()
			return r
		}, "rate", "than its limit of 5000000 kb/s allows"},
	})
}
