package regress

import (
	"slices"
	"time"

	"github.com/hcasim/hcasim/tb/internal/scenario"
)

// One seed in marathonEvery takes seconds, to reach what no short one can.
const marathonEvery = 40

func isMarathon(seed uint64) bool { return seed%marathonEvery == 7 }

// drawMarathon is for an adapter without start values. It drives both send
// queues of a pair and one receive queue to just before the wrap of their
// indexes. One send queue crosses in a blackout; the other with mixed traffic
// that is lost and refused, or while it fails.
func (d drawer) drawMarathon() {
	const wrap = 1 << 16
	variant := d.seed / marathonEvery % 3
	d.link, d.nodes, d.loops, d.meddling, d.fences = scenario.Link{}, 2, 0, 0.15, 0.15
	d.host.Stalls, d.host.Latency, d.host.Memory, d.ops = 0, 0, "shared", allOps
	p := d.drawPair(scenario.RC)
	for i := range p {
		// Short WQEs are fetched many at a time.
		p[i].SGEs, p[i].MaxInline, p[i].MaxRdAtomic = 2, 32, min(p[i].MaxRdAtomic, 4)
		p[i].ImmNeedsRecv, p[i].NotifyWrites, p[i].NotifyReads = true, false, false
	}
	p[1].srq = variant == 0
	before := d.between(16, 40)
	p[1].writes = wrap - before
	if variant == 1 {
		p[0].sends = wrap - d.between(2, 12)
	} else {
		p[0].sends = wrap - d.between(3, 6)
	}
	d.pairs = []pair{p}
	d.rounds = []round{d.drawBlackout(0, 1, before+d.between(8, 30))}

	if variant == 1 {
		e := &episode{kind: pick(d, failingInPlace...), pair: p, inPlace: true, variant: d.IntN(1 << 60)}
		d.drawCast(e, e.kind.victims(d.operations(scenario.RC)))
		e.after = append(e.after, stream(d.drawMessage(p, 0, beatBytes), 40))
		d.rounds = append(d.rounds, round{episode: e})
		return
	}
	r := round{late: 10*time.Microsecond + d.duration(20*time.Microsecond), holds: d.drawHolds(0, 1)}
	for i := range 40 {
		m := d.drawMessage(p, 0, 3*pageBytes)
		if i < 12 && i%2 == 1 { // the receive queue crosses at about the same time
			m = d.drawMessageOf(scenario.Send, p, 0, d.IntN(3*p[0].MTU))
		}
		if d.chance(d.meddling) {
			m.meddle = pick(d, meddles...)
		}
		r.messages = append(r.messages, m)
	}
	r.messages[0].meddle = meddle{Step: scenario.Step{Arm: "limit", Limit: d.between(4, 12)}, atTarget: true}
	for node := range 4 {
		r.faults = append(r.faults, d.drawFault(node%2, 20))
	}
	d.rounds = append(d.rounds, r)
}

// advance moves a QP's indexes on with requests that are cheap to simulate.
func (c *compiler) advance(ends [2]*qp, p pair) {
	const lap = 1024
	for done := 0; done < max(p[0].sends, p[1].writes); done += lap {
		sends, writes := min(lap, p[0].sends-done), min(lap, p[1].writes-done)
		if sends > 0 {
			ends[1].receives.depth = max(ends[1].receives.depth, lap)
			c.step(scenario.Step{QP: ends[1].Name, Post: scenario.Recv, Count: sends})
			c.quietly(ends[0], scenario.Send, sends)
		}
		if writes > 0 {
			ends[0].writes += uint64(writes)
			c.quietly(ends[1], scenario.Write, writes)
		}
		// A wait does not wake for each CQE.
		c.step(scenario.Step{Wait: lull}, scenario.Step{Settle: true})
	}
}

// quietly posts empty requests, of which only the last is signaled.
func (c *compiler) quietly(q *qp, op scenario.Op, count int) {
	q.Depth = max(q.Depth, count)
	if count > 1 {
		c.step(scenario.Step{QP: q.Name, Post: op, Count: count - 1, Signaled: new(false)})
	}
	c.step(scenario.Step{QP: q.Name, Post: op})
}

// drawGiant takes a marathon's place where the indexes can be preset: one
// message whose offsets need more than 24 bits, with losses near its end.
func (d drawer) drawGiant() {
	d.link, d.nodes, d.host.Stalls, d.host.Memory = scenario.Link{}, 2, 0, "shared"
	p := d.drawPair(scenario.RC)
	p[0].MTU, p[1].MTU = 4096, 4096
	d.pairs = []pair{p}
	ops := []scenario.Op{scenario.Read, scenario.Send, scenario.Write}
	m := d.drawMessageOf(ops[d.seed/marathonEvery%3], p, 0, 1<<24+d.between(1, 1<<18))
	fault := scenario.Step{Fault: "drop", Skip: m.post.Bytes()/p[0].MTU - d.IntN(4)}
	r := round{messages: []message{m, d.drawMessage(p, 0, pageBytes)}}
	if fault.Node = nodeName(p[0].node); m.post.Post == scenario.Read {
		fault.Node = nodeName(p[1].node)
	}
	r.faults = []scenario.Step{fault}
	d.rounds = slices.Insert(d.rounds, 0, r)
}
