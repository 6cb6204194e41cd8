package timeline

import (
	"cmp"
	"slices"

	"github.com/hcasim/hcasim/tb/internal/probe"
)

// A Sum stands for all the stages of one name that a request had at one port. Its detail is that of the last.
type Sum struct {
	Stage
	Count int
}

// A Way is what became of one WQE. Its size does not grow with the message.
type Way struct {
	Request *probe.Request
	// Reasons says why it waited, was sent again or failed.
	Reasons []Reason

	sums []crossing
	// setback is the QP's latest that the reasons take into account.
	setback *setback
}

// Summary holds the ways of the first WQEs of a simulation. Read it once that has ended.
type Summary struct {
	// Ways is in the order of the doorbells.
	Ways []*Way

	most      int
	byRequest map[*probe.Request]*Way
	setbacks  recent[*probe.QP, *setback]
}

// Summarize follows the first `most` WQEs, each to its end. Call it before the probe's first event.
func Summarize(p *probe.Probe, most int) *Summary {
	summary := &Summary{most: most, byRequest: map[*probe.Request]*Way{}}
	t := &tracker{probe: p, owned: summary.add}
	p.Listen(func(s *probe.Sighting) {
		if way := summary.byRequest[t.see(s)]; way != nil {
			summary.explain(way, s)
		}
	})
	return summary
}

func (s *Summary) add(c *crossing) {
	way := s.byRequest[c.request]
	if way == nil {
		if c.name != Doorbell || s.Full() {
			return
		}
		way = &Way{Request: c.request}
		s.Ways, s.byRequest[c.request] = append(s.Ways, way), way
	}
	if c.failed {
		way.note(Reason{Kind: busError, Port: c.port, Time: c.end, Text: "a bus error hit its " + c.name})
	}
	// On a loopback, one node has the CQEs of both ends.
	if i := slices.IndexFunc(way.sums, func(sum crossing) bool { return sum.name == c.name && sum.port == c.port }); i >= 0 && c.name != CQE {
		way.sums[i].add(c)
	} else {
		way.sums = append(way.sums, *c)
	}
}

// Sums returns the request's stages in order of their start.
func (w *Way) Sums() []Sum {
	sums := make([]Sum, len(w.sums))
	for i := range w.sums {
		sums[i] = Sum{w.sums[i].stage(), w.sums[i].count}
	}
	slices.SortStableFunc(sums, func(a, b Sum) int { return cmp.Compare(a.Start, b.Start) })
	return sums
}

// Full reports whether it has stopped taking WQEs.
func (s *Summary) Full() bool { return len(s.Ways) >= s.most }
