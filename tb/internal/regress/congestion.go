package regress

import (
	"math/rand/v2"

	"github.com/hcasim/hcasim/tb/internal/scenario"
)

// congestion is a seed's flow control and marking, and the slow wire that gives them something to do.
type congestion struct {
	pfc, pause, ecn bool
	// queue is bounded only where pause frames keep it lossless.
	queue    int
	slowNode int
	slowGbps float64
}

// drawCongestion turns on pause frames, DCQCN or rate limits in a third of the seeds that it is given.
// It has dice of its own, so a seed's work is the same on an adapter without them.
func (d drawer) drawCongestion() {
	d.Rand = rand.New(rand.NewPCG(d.seed, 0xec4))
	if !d.target.Congestion || d.chance(2.0/3) {
		return
	}
	c := congestion{slowNode: d.IntN(d.nodes), slowGbps: pick[float64](d, 0, 10, 25, 25), ecn: d.chance(0.6)}
	switch d.IntN(4) {
	case 0:
	case 1:
		c.pause = true
	default:
		c.pfc = true
	}
	if c.pfc || c.pause {
		c.queue = pick(d, 0, 4<<10, 16<<10, 16<<10, 64<<10)
	}
	d.congestion = c
	limited := pick(d, 0, 0.3, 0.8)
	for i := range d.pairs {
		p := &d.pairs[i]
		for side := range p {
			if d.chance(limited) {
				p[side].RateLimit, p[side].Burst = pick(d, 2_000_000, d.between(5_000_000, 120_000_000)), pick(d, 0, 0, d.between(1, 1<<16))
			}
		}
		if p[0].self {
			p[1] = p[0]
		}
	}
}

func (c congestion) apply(s *scenario.Scenario) {
	s.Link.PFC, s.Link.Pause, s.Link.ECN, s.Link.Queue = c.pfc, c.pause, c.ecn, c.queue
	if c.slowGbps != 0 && c.slowNode < len(s.AllNodes()) {
		s.Nodes = s.AllNodes()
		s.Nodes[c.slowNode].Gbps = c.slowGbps
	}
}
