package regress

import (
	"github.com/hcasim/hcasim/tb/internal/peer/cases"
	"github.com/hcasim/hcasim/tb/internal/scenario"
)

// scriptEvery is how many seeds come to one that has a scripted peer in place of a second adapter.
const scriptEvery = 4

func isScripted(seed uint64) bool { return seed%scriptEvery == 0 }

// drawScript keeps the link free of faults: the script knows what becomes of every frame.
func (d drawer) drawScript() {
	d.link = scenario.Link{Gbps: d.link.Gbps, Delay: d.link.Delay}
	d.script = cases.Draw(d.seed/scriptEvery, cases.Adapter{
		Immediate: d.target.Immediate, StrictTransport: d.target.StrictTransport, SendLimits: d.target.SendLimits, QPs: int(d.target.QPs),
		Flush: d.target.Flush,
	})
}
