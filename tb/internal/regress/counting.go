package regress

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/scenario"
)

// A counting says which of a node's completion counters each kind of operation goes to, from 1; 0 is none.
type counting [len(layout.CountedValues)]int

// drawCounting has a random stream of its own, so that a seed does the same work on an adapter without counters.
func (d drawer) drawCounting() {
	if d.Rand = rand.New(rand.NewPCG(d.seed, 1)); !d.target.CompCounters || d.chance(0.5) {
		return
	}
	counters := pick(d, 1, 2, 4, 8)
	for kind := range d.counting {
		if d.chance(0.8) {
			d.counting[kind] = d.between(1, counters)
		}
	}
}

// compCounter is a completion counter of the scenario. Those with even numbers count bytes.
type compCounter struct {
	scenario.CompCounter
	// value is what it must reach. It is known if all its QPs' work succeeds.
	value uint64
	known bool
}

// attachCounters has the QP share counters with those of its node that are alike: all known, or none.
func (c *compiler) attachCounters(q *qp, known bool) {
	for kind, number := range c.counting {
		if number == 0 {
			continue
		}
		name := fmt.Sprintf("%s_%s%d", map[bool]string{true: "count", false: "tally"}[known], q.Node, number)
		at := slices.IndexFunc(c.compCounters, func(counter *compCounter) bool { return counter.Name == name })
		if at < 0 {
			at, c.compCounters = len(c.compCounters), append(c.compCounters, &compCounter{known: known})
		}
		counter := c.compCounters[at]
		if counter.Name, q.counters[kind] = name, counter; number%2 == 0 {
			counter.Unit = "bytes"
		}
		if !slices.Contains(counter.QPs, q.Name) {
			counter.QPs = append(counter.QPs, q.Name)
		}
		if op := layout.Counted(kind).String(); !slices.Contains(counter.Ops, op) {
			counter.Ops = append(counter.Ops, op)
		}
	}
}

// countMain gives one of the plan's pairs its counters, unless it has work that is no flight.
func (c *compiler) countMain(ends [2]*qp, p pair) {
	if p[0].sends+p[1].writes > 0 {
		return
	}
	known := !slices.ContainsFunc(c.rounds, func(r round) bool { return r.restart != nil || r.episode != nil && r.episode.inPlace })
	for _, q := range ends {
		c.attachCounters(q, known)
	}
}

// countOthers gives all other QPs counters that only the monitors judge. It leaves out a node with a
// fault that is aimed at one of the kinds of burst that counting adds to.
func (c *compiler) countOthers() {
	aimed := map[string]bool{}
	for _, s := range c.out.Steps {
		aimed[s.Node] = aimed[s.Node] || s.DMA == "error" && (s.On == "recv_wqe" || s.On == "cqe_write")
	}
	for _, q := range c.qps {
		if q.counters == [len(q.counters)]*compCounter{} && !aimed[q.Node] && c.host.EventQueue == 0 {
			c.attachCounters(q, false)
		}
	}
	for _, counter := range c.compCounters {
		c.out.CompCounters = append(c.out.CompCounters, counter.CompCounter)
	}
}

// predictCounts adds a flight to its counters, and returns those that are known.
func (c *compiler) predictCounts(f *flight) (moved []*compCounter) {
	count := func(q *qp, kind layout.Counted, length int) {
		counter := q.counters[kind]
		if counter == nil || !counter.known {
			return
		}
		if moved = append(moved, counter); counter.Unit != "bytes" {
			length = 1
		}
		counter.value += uint64(length * f.post.Times())
	}
	switch op, length := f.post.Post, f.post.Bytes(); {
	case op.Atomic():
		count(f.from, layout.CountedAtomic, length)
		count(f.to, layout.CountedRemoteAtomic, length)
	case op == scenario.Read:
		if count(f.from, layout.CountedRead, length); length > 0 {
			count(f.to, layout.CountedRemoteRead, length)
		}
	case op.Writes():
		count(f.from, layout.CountedWrite, length)
		count(f.to, layout.CountedRemoteWrite, length)
		if op == scenario.WriteSend && f.arrival.Expect == "recv" {
			count(f.from, layout.CountedSend, f.arrival.Bytes())
		}
	case f.receive != nil:
		count(f.from, layout.CountedSend, length)
	}
	if f.receive != nil {
		count(f.to, layout.CountedRecv, f.arrival.Bytes())
	}
	return moved
}

// expectCounts checks the counters that flights have moved.
func (c *compiler) expectCounts(flights []*flight) {
	moved := map[*compCounter]bool{}
	for _, f := range flights {
		for _, counter := range c.predictCounts(f) {
			moved[counter] = true
		}
	}
	for i, counter := range c.compCounters {
		if !moved[counter] {
			continue
		}
		c.step(scenario.Step{CompCounter: counter.Name, Value: new(counter.value), Errors: new(uint64(0))})
		// The next round carries into the upper half, or out of it.
		if carry := (c.lastID + uint64(i)) % 4; carry < 2 && !c.lossy() {
			counter.value = 1<<(32<<carry) - 2
			c.step(scenario.Step{Settle: true}, scenario.Step{CompCounter: counter.Name, Set: new(counter.value)})
		}
	}
}

// addToCount changes one of a QP's counters under its traffic.
func (c *compiler) addToCount(q *qp, amount uint64) {
	if counter := cmp.Or(q.counters[:]...); counter != nil {
		counter.value += amount
		c.step(scenario.Step{CompCounter: counter.Name, Add: amount})
	}
}
