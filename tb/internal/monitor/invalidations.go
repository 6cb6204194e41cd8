package monitor

import (
	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/internal/layout"
)

// This file follows SENDs with Invalidate at their target.

// invalidation returns the change that a SEND's last packet asks for, without following it.
func (q *queue) invalidation(key uint32, order uint16) *change {
	c := q.newChange(key, order)
	c.remote = true
	return c
}

// takesInvalidations reports whether the adapter knows SEND with Invalidate, as it does once it has had a window.
func (n *node) takesInvalidations() bool { return len(n.regions.windowByNumber) > 0 }

// judgeInvalidation returns the refusal of a SEND's last packet whose key cannot be invalidated, or nil.
func (q *queue) judgeInvalidation(key uint32, order int) *refusal {
	if why, must := q.invalidation(key, uint16(order)).outlook(); must {
		return refusedKey(why, key, true)
	}
	return nil
}

func refusedKey(why string, key uint32, inReceive bool) *refusal {
	return &refusal{nak: roce.NakRemoteAccess, event: layout.EventQPAccessErr, inReceive: inReceive, why: why, key: key, certain: true}
}

// invalidationArrived follows any copy of a SEND's last packet. A QP that cannot be followed may act on each.
func (n *node) invalidationArrived(a *arrival) {
	n.tally.allow(layout.CounterWindowErrors, 1)
	if q := n.acting(n.Addressed(a.DestQP)); q != nil && (q.Blurred || q.recv.confused) {
		q.invalidation(a.RKey, uint16(q.recv.messages)).propose()
	}
}

// keyDoubt says why the key that a message names may have been refused, or returns "".
func (q *responder) keyDoubt(m *message) string {
	if m.invalidation != nil {
		why, _ := m.invalidation.outlook()
		return why
	}
	return q.node.regions.doubt(m.buffer, m.since)
}

// lapsed reports whether a duplicate READ may go unanswered, because its window has gone.
func (q *responder) lapsed(m *message) bool {
	return m.atomic == nil && q.node.regions.window(m.head.RKey) != nil && q.keyDoubt(m) != ""
}

// invalidationRefusals returns the reasons that a loop's target may have to refuse its key.
func (l *loop) invalidationRefusals(to *queue) []*refusal {
	c := l.message.invalidation
	if c == nil {
		return nil
	}
	if !to.node.takesInvalidations() {
		return []*refusal{invalid(layout.EventQPReqErr, "the QP does not know %v", l.message.tail.Opcode)}
	}
	why, _ := c.outlook()
	if why == "" || c.made {
		return nil
	}
	r := refusedKey(why, c.key, true)
	r.certain = false
	return []*refusal{r}
}
