package monitor

import (
	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/probe"
)

// raised judges an entry of the event queue.
func (n *node) raised(s *probe.Sighting, q *queue) {
	event := s.CQE
	switch cause := event.Cause; {
	case cause == layout.EventCompletion || cause == layout.EventCQError:
		ring := n.ring(n.CQ(event.Number))
		if ring == nil && n.command.running {
			ring = n.command.ring // it is being destroyed
		}
		switch {
		case ring == nil:
			n.fail(ruleEvent, "raised %v for CQ %d, which does not exist", cause, event.Number)
		case cause == layout.EventCompletion:
			ring.checkCompletionEvent()
		default:
			ring.checkError()
		}
	case cause == layout.EventSRQLimit && n.RecvQueue(event.Number) != nil:
		n.pool(n.RecvQueue(event.Number)).limitReached()
	case q == nil || q.retired || cause > layout.EventCompletion:
		n.fail(ruleEvent, "raised %v for %#x, which does not exist", cause, event.Number)
	case q.Gone:
	default:
		q.raise(s)
	}
}

// raise demands a cause for a QP's event.
func (q *queue) raise(s *probe.Sighting) {
	var caused bool
	cause := s.CQE.Cause
	fatal := q.raised[layout.EventQPFatal] || q.raised[layout.EventQPReqErr] || q.raised[layout.EventQPAccessErr]
	if cause != layout.EventSQDrained && q.raised[cause] || cause <= layout.EventQPAccessErr && fatal {
		q.fail(ruleEvent, "raised %v, a second event of its kind", cause)
	}
	switch q.raised[cause] = true; cause {
	case layout.EventCommEst:
		caused = q.recv.heard || q.hidden() && q.before.State <= layout.StateRTR
	case layout.EventLastWQE:
		caused = q.Context.RQ != q.Number && q.mayFail() != ""
		q.failed("the adapter raised %v", cause)
	case layout.EventSQDrained:
		caused = q.send.checkDrained()
	case layout.EventInjectFailed:
		caused = q.send.checkInjectFailed(s)
	default:
		s.Cause = q.fatalCause(cause)
		caused, q.explained = s.Cause != "", true
		q.failed("the adapter raised %v: %s", cause, s.Cause)
	}
	if !caused {
		q.fail(ruleCause, "raised %v, and had no cause for it", cause)
	}
}

// fatalCause says why the QP may fail with an event, or returns "".
func (q *queue) fatalCause(event layout.Event) string {
	switch {
	case event == layout.EventQPReqErr:
		q.recv.owe(roce.NakInvalidRequest)
		return q.recv.refusalCause(event, false)
	case event == layout.EventQPAccessErr:
		q.recv.owe(roce.NakRemoteAccess)
		return q.recv.refusalCause(event, false)
	case q.recvHurt || q.statusHurt:
		return "a bus error"
	case q.cqBroken():
		return "its CQ has failed"
	}
	return ""
}

func (q *requester) checkDrained() bool {
	if r := q.latest; q.followed() && r != nil && !r.Finished && q.Reliable() && q.acked < r.End() && q.Context.State == layout.StateSQD {
		q.failOn(ruleEvent, r, "raised %v before %v had finished", layout.EventSQDrained, r)
	}
	caused := q.draining
	q.draining, q.drained = false, q.Context.State == layout.StateSQD
	return caused
}

func (q *requester) checkInjectFailed(s *probe.Sighting) bool {
	r := q.passOver(s)
	if r == nil || !r.Early && !q.cqBroken() {
		return false
	}
	s.Cause = q.checkError(r, s.CQE.Status)
	q.stop(r, s.CQE.Status, s.Cause)
	q.forget()
	return true
}

// interrupt follows the line.
type interrupt struct {
	high bool
	// The events before floor can raise it no more.
	floor int
}

// interrupted demands that each rise has an event of its own in memory, and each fall a doorbell that returns it.
func (n *node) interrupted(high bool) {
	events := n.ring(n.CQ(layout.EventQueue))
	switch n.irq.high = high; {
	case events == nil && high:
		n.fail(ruleInterrupt, "raised the interrupt without an event queue")
	case events == nil:
	case high && events.visible <= n.irq.floor:
		n.fail(ruleInterrupt, "raised the interrupt before a new event was in memory")
	case high:
		n.irq.floor++
	case events.consumed < n.irq.floor && !events.hurt:
		n.fail(ruleInterrupt, "lowered the interrupt with %s not returned", count(n.irq.floor-events.consumed, "event"))
	}
}

// settleInterrupt demands that at rest the line tells whether events are waiting.
func (n *node) settleInterrupt() {
	events := n.rings[n.CQ(layout.EventQueue)]
	if events == nil || events.hurt {
		return
	}
	if waiting := events.Entries - events.consumed; n.irq.high != (waiting != 0) {
		n.fail(ruleInterrupt, "went idle with %s waiting and the interrupt %v", count(waiting, "event"), n.irq.high)
	}
	n.irq.floor = events.Entries
}
