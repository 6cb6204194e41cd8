package regress

import (
	"fmt"
	"slices"
	"time"

	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/scenario"
)

const (
	// Nothing resends a UC or UD frame or a fatal NAK, so a round that has one
	// stays within these, and cannot overflow an adapter's receive buffer.
	calmBytes, calmMessages = 24_000, 80
	// busyBytes bounds other rounds, and with that the time that a seed takes.
	busyBytes = 300_000
)

func (d drawer) drawRound() round {
	switch {
	case d.chance(d.pressure):
		return d.drawPressure(squeezes)
	case d.chance(d.blackout) && !d.lossy():
		return d.drawBlackout(0, d.IntN(2), d.between(8, 60))
	case !d.chance(d.episodes):
		return d.drawMixed(nil)
	}
	return d.drawAround(d.drawEpisode(kinds), 0.6)
}

// drawAround makes a round of an episode, with that chance of company if it can have any.
func (d drawer) drawAround(e *episode, company float64) round {
	if e.kind.solo || !d.chance(company) {
		return round{episode: e, holds: d.drawHolds(e.pair[0].node, e.pair[1].node)}
	}
	return d.drawMixed(e)
}

// drawMixed draws messages of all sorts on any pairs, as company for an episode if there is one.
func (d drawer) drawMixed(e *episode) round {
	r := round{episode: e, holds: d.drawHolds(d.IntN(d.nodes))}
	unreliable := slices.ContainsFunc(d.pairs, func(p pair) bool { return p.service() != scenario.RC })
	calm := e == nil && unreliable && d.chance(0.6) || e != nil && !e.kind.company
	count, bytes := pick(d, 1, 3, 8, 20, 40), max(calmBytes, int(busyBytes/d.effort()))
	if calm {
		bytes = calmBytes
	}
	for len(r.messages) < count {
		index := d.IntN(len(d.pairs))
		if !calm && d.pairs[index].service() != scenario.RC {
			continue
		}
		m := d.drawMessage(d.pairs[index], d.IntN(2), bytes)
		if m.pair = index; d.chance(d.pauses) {
			m.pause = d.duration(pick(d, 100*time.Nanosecond, 3*time.Microsecond))
		}
		if d.chance(d.meddling) {
			m.meddle = pick(d, meddles...)
		}
		times := d.runLength(m)
		if calm {
			times = max(1, min(times, calmMessages-len(r.messages), bytes/max(1, m.post.Bytes())))
		}
		r.messages, bytes = append(r.messages, d.repeat(m, times)...), max(0, bytes-times*m.post.Bytes())
	}
	r.arm, r.drain = pick(d, "", "", "", "any", "solicited"), d.chance(0.1)
	if !calm && e == nil {
		d.drawFaults(&r)
	}
	return r
}

// runLength says how many like messages go in a row, to fill queues and windows.
func (d drawer) runLength(m message) int {
	switch {
	case m.post.Bytes() > 2*pageBytes || d.chance(0.9):
		return 1
	case m.post.Bytes() <= beatBytes && d.chance(0.2):
		return layout.SendWindow + d.IntN(layout.SendWindow/2)
	}
	return d.between(2, 21)
}

// repeat returns a message so many times over: the first few with a doorbell each, or all with one.
func (d drawer) repeat(m message, times int) []message {
	if times == 1 {
		return []message{m}
	}
	m.post.Straddle, m.receive.Straddle = false, false
	var run []message
	for singles := pick(d, 0, 40); times > 0 && singles > 0; times, singles = times-1, singles-1 {
		run = append(run, m)
		m.pause, m.meddle = 0, meddle{}
	}
	if times > 0 {
		run = append(run, stream(m, times))
	}
	return run
}

// stream makes a message one post of so many requests.
func stream(m message, count int) message {
	m.post.Count, m.post.Straddle, m.receive.Straddle = count, false, false
	if !m.post.Post.Atomic() {
		m.post.Target = ""
	}
	if count > 20 { // an offset within a page costs a page
		m.post.Align, m.post.RemoteAlign, m.receive.Align = nil, nil, nil
	}
	return m
}

func (d drawer) drawFaults(r *round) {
	if d.chance(0.25) {
		r.late = d.duration(40 * time.Microsecond)
	}
	for range pick(d, 0, 0, 1, 2, 3) {
		r.faults = append(r.faults, d.drawFault(d.IntN(d.nodes), 1000))
	}
	for range pick(d, 0, 0, 1, 2) {
		r.holds = append(r.holds, scenario.Step{
			Node: nodeName(d.IntN(d.nodes)), DMA: "delay", On: pick(d, bursts...), Delay: d.duration(8 * time.Microsecond), Skip: d.IntN(4),
		})
	}
}

func (d drawer) drawFault(node, within int) scenario.Step {
	return scenario.Step{Node: nodeName(node), Fault: pick(d, "drop", "drop", "duplicate", "reorder", "corrupt"), Skip: d.IntN(within)}
}

func (d drawer) drawEpisode(from []*kind) *episode {
	e := &episode{variant: d.IntN(1 << 60)}
	var ops []scenario.Op
	for len(ops) == 0 {
		e.kind = pick(d, from...)
		e.pair = d.drawPair(pick(d, e.kind.services...))
		if e.kind.anyLink || !d.lossy() || e.kind.company && e.pair.service() == scenario.RC {
			ops = e.kind.victims(d.operations(e.pair.service()))
		}
	}
	if e.pair.loops() && e.kind.needsWire {
		e.pair[1].node = (e.pair[0].node + 1) % d.nodes
	} else if e.kind.needsLoop {
		e.pair[1].node = e.pair[0].node
	}
	d.drawCast(e, ops)
	return e
}

// drawCast draws an episode's messages.
func (d drawer) drawCast(e *episode, ops []scenario.Op) {
	count, most, streams := 3, calmBytes/16, []int{16, 17, 40}
	if e.kind.anyLink {
		// The longest stream is more frames than an adapter can queue.
		count, most, streams = 12, 3*pageBytes, []int{17, 40, 150, 150, 1100}
	}
	list := func(from ...int) (messages []message) {
		for range d.IntN(count + 1) {
			messages = append(messages, d.drawMessage(e.pair, pick(d, from...), most))
		}
		if d.chance(0.2) {
			messages = append(messages, stream(d.drawMessage(e.pair, from[0], beatBytes), pick(d, streams...)))
		}
		return messages
	}
	e.before, e.after = list(0), list(0)
	streams = streams[:1]
	e.reuse = list(0, 1)
	e.victim = d.drawMessageOf(pick(d, ops...), e.pair, 0, min(d.drawLength(e.pair[0].MTU), 4*most))
}

func nodeName(node int) string { return fmt.Sprintf("%c", 'a'+node) }

// effort is about how many cycles a byte costs in the seed's surroundings, where the best case is 1.
func (p *plan) effort() float64 {
	resent := 1 + 30*(p.link.Drop+p.link.Reorder+p.link.Corrupt)
	return 512 / float64(p.target.DataWidth) / (1 - p.host.Stalls) * resent
}
