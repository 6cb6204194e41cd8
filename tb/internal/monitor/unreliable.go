package monitor

import (
	"slices"

	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/probe"
)

// unreliable is the part of a responder that only UC and UD have.
type unreliable struct {
	// displaced is the message that goes on if the first packet of the open one was dropped.
	displaced *message
	// passed holds the messages of this spell that need a reason for having no CQE.
	passed []*message
	// starved counts this spell's messages that found no receive posted, and unreceived all.
	starved, unreceived int
}

func (q *responder) arrivedUnreliably(a *arrival, packet probe.Packet, seq probe.Seq) {
	previous := q.open
	if a.Opcode.First() {
		q.open = nil
	} else if a.Opcode.Valid() && !q.resume(a, seq) {
		*a.cause = "a packet before it is missing"
		q.abandon(a, previous, layout.CounterDropSequence, !q.Adapter.Identity.Immediate)
		return
	}
	v := q.verdictOn(packet)
	if v.refusal != nil {
		*a.cause, q.refusals = v.why, nil
		q.abandon(a, previous, layout.CounterDropInvalid, v.takes || v.notifies || !a.Opcode.First())
		return
	}
	if a.Opcode.First() && a.droppable && previous != nil {
		q.displaced = previous
	}
	noReceive := v.takes && q.take(true)
	if rq := q.RecvQueue(); v.takes && rq != nil && rq.Waiting() == 0 && !a.droppable && (q.open == nil || !q.open.unsure) {
		*a.cause, q.starved, q.unreceived = "no receive is posted", q.starved+1, q.unreceived+1
	}
	m, _ := q.accept(a, packet, seq)
	m.unsure, m.wantsRoom = m.unsure || a.droppable || noReceive, v.notifies
	// The length of its receive, the room in its CQ or a region that goes may stop it yet.
	tally := &q.node.tally
	tally.count(false, layout.CounterDropInvalid)
	if !a.Opcode.First() {
		tally.allow(layout.CounterDropSequence, 1)
	}
	if noReceive {
		tally.allow(layout.CounterDropNoReceive, 1)
	}
	if v.notifies {
		tally.allow(layout.CounterDropCQFull, 1)
	}
}

// resume finds the message that a later packet belongs to.
func (q *responder) resume(a *arrival, seq probe.Seq) bool {
	for _, m := range [...]*message{q.open, q.displaced} {
		if m != nil && !m.whole && m.end == seq && m.head.Opcode.IsSend() == a.Opcode.IsSend() {
			if m != q.open {
				m.unsure, q.displaced = true, q.open
			}
			q.open = m
			return true
		}
	}
	return false
}

// abandon follows a packet that is dropped together with the message under way.
// It is counted as drop, unless an earlier rule may apply.
func (q *responder) abandon(a *arrival, open *message, drop layout.Counter, earlier bool) {
	if earlier {
		q.node.tally.count(false, layout.CounterDropInvalid, layout.CounterDropSequence, layout.CounterDropNoReceive, layout.CounterDropCQFull)
	} else {
		q.count(a, drop)
	}
	if q.open = nil; open != nil {
		if open.unsure = true; a.droppable {
			q.open = open
		}
	}
}

// matchUnreliably finds the message that a CQE reports, and passes over those before it.
func (q *responder) matchUnreliably(cqe *layout.CQE, into *probe.Receive) *message {
	fits := func(m *message) bool { return m.mismatch(cqe) == "" }
	i := slices.IndexFunc(q.due, func(m *message) bool {
		return fits(m) && !slices.ContainsFunc(m.pieces, func(p *piece) bool { return q.node.missing(p, into) != nil })
	})
	if i < 0 {
		return nil
	}
	m := q.due[i]
	q.pass(q.due[:i])
	q.due = q.due[i+1:]
	// If it was dropped after all, the CQE is that of one of its like.
	if m.unsure || m.wantsRoom {
		for _, later := range q.due {
			if fits(later) {
				later.unsure, m.tail.Solicited, m.unsure = true, m.tail.Solicited || later.tail.Solicited, true
			}
		}
	}
	return m
}

func (q *responder) pass(messages []*message) {
	for _, m := range messages {
		if !m.unsure {
			m.unsure, m.pieces, q.passed = true, nil, append(q.passed, m)
		}
	}
}

// settleUnreliable demands a reason for each message that has been dropped.
func (q *responder) settleUnreliable() {
	if q.pass(q.due); q.healthy() {
		for _, m := range q.passed {
			if !q.mayDrop(m) {
				q.stalled(ArrowReceive, nil, "without the CQE for %v, which it had no reason to drop", m)
			}
		}
	}
	// An unfinished message has been dropped if some of it has not landed.
	if m := q.open; m != nil && !m.pieces.landed() {
		m.unsure = true
	}
	q.unplaced = slices.DeleteFunc(q.unplaced, func(m *message) bool { return !m.whole && m != q.open })
	if q.healthy() {
		q.checkPlaced(func(*message) bool { return true }, "went idle")
	}
	if p := q.pool(); p != nil && p.rung < q.node.woke && q.healthy() && !q.counts.disturbed {
		q.node.tally.least[layout.CounterDropNoReceive] += uint64(q.starved)
	}
	q.due, q.passed, q.starved = nil, nil, 0
}

func (q *responder) mayDrop(m *message) bool {
	if m.head.Opcode.IsSend() {
		return q.pool().mayHaveBeenShort(m.length)
	}
	ring := q.node.ring(q.Adapter.CQ(q.Context.RecvCQ))
	return q.node.regions.doubt(m.buffer, m.since) != "" || m.wantsRoom && (ring == nil || ring.mayHaveBeenFull())
}
