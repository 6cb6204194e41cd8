package monitor

import (
	"cmp"
	"time"

	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/probe"
)

// ring is what the monitor keeps about a CQ or the event queue. Its indexes do not wrap.
type ring struct {
	*probe.CQ
	node *node
	// consumed is from the latest doorbell, and returned from the latest before this spell.
	consumed, returned int
	// visible is after the entries that have landed.
	visible int
	// unbounded holds the indexes of the entries that no receive bounds and that have not been returned.
	unbounded []int
	stretched bool
	// smallest is the least capacity that it has had in this spell, and largest the most ever.
	smallest, largest int
	// newest is the capacity of the latest resize, or 0.
	newest int
	// hurt is set by a bus error, and broken by the cq_error event.
	hurt, broken, dropped bool
	// lossy is set once it may have overrun with no event to say so.
	lossy bool
	// pushedBack is an RNR NAK that is a fault unless the ring turns out to have been full.
	pushedBack *Violation

	// An event can cross a doorbell, so the arms that may be waiting are counted.
	anyArms, solicitedArms arms
	// owed is the arm that surely is, from an index on.
	owed     layout.Arm
	owedFrom int
	// After the last entry that may be solicited, and the last that surely is.
	maySolicit, solicited int
	// Whether this spell has had an arm, and an event.
	armed, fired bool

	isActive bool
}

type arms struct{ count, from int }

// ring returns the state of a CQ, or nil for nil, and has it looked at when the spell ends.
func (n *node) ring(cq *probe.CQ) *ring {
	if cq == nil {
		return nil
	}
	r := n.rings[cq]
	if r == nil {
		first := int(cq.Context.Index)
		r = &ring{CQ: cq, node: n, consumed: first, returned: first, visible: first, dropped: n.CQ(cq.Number) != cq}
		r.smallest, r.largest = int(cq.Context.Capacity), int(cq.Context.Capacity)
		n.rings[cq] = r
	}
	if !r.isActive {
		r.isActive, n.activeRings = true, append(n.activeRings, r)
	}
	return r
}

// resize follows the start of that command.
func (r *ring) resize(capacity int) {
	r.smallest, r.largest, r.newest = min(r.smallest, capacity), max(r.largest, capacity), capacity
}

// near undoes the wrap of an index that is at or before the ring's end.
func (r *ring) near(index uint32) int {
	const indexes = 1 << 20
	return r.Entries - (r.Entries-int(index))&(indexes-1)
}

func (r *ring) rung(bell layout.CQDoorbell) {
	r.consumed = r.near(bell.Consumed)
	for len(r.unbounded) > 0 && r.unbounded[0] < r.consumed {
		r.unbounded = r.unbounded[1:]
	}
	if bell.Arm == layout.ArmNone {
		return
	}
	a, seen := &r.solicitedArms, r.near(bell.Seen)
	if bell.Arm == layout.ArmAny {
		a = &r.anyArms
	}
	if a.count++; a.count == 1 {
		a.from = seen
	}
	if r.armed = true; r.owed != layout.ArmAny {
		r.owed, r.owedFrom = bell.Arm, seen
	}
}

// checkEntry judges an entry's place in its ring.
func (r *ring) checkEntry(s *probe.Sighting) {
	n, cqe, index, c := r.node, s.CQE, r.Entries-1, &r.Context
	position := index - r.Origin
	address, owner := c.Base+uint64(position%(1<<c.LogDepth))*layout.CQEBytes, position>>c.LogDepth%2 == 0
	if event := r.Number == layout.EventQueue; s.Address != address || cqe.Owner != owner || event != (cqe.Kind == layout.EntryEvent) {
		n.fail(ruleCQE, "wrote entry %d of %v with %s", index, r.CQ, mismatch(
			field{"address", s.Address, address},
			field{"owner bit", cqe.Owner, owner},
			field{"an event", cqe.Kind == layout.EntryEvent, event},
		))
	}
	least := n.Rested
	if len(s.Requests) > 0 {
		least = max(least, s.Requests[0].Posted)
	}
	if stamp := time.Duration(cqe.Timestamp - n.TimeOffset); stamp < least || stamp > s.Time {
		n.fail(ruleCQE, "wrote entry %d of %v with the timestamp %v", index, r.CQ, stamp)
	}
	if !cqe.HasWQE && cqe.Kind != layout.EntryEvent {
		r.stretched, r.unbounded = true, append(r.unbounded, index)
	}
	switch {
	case r.dropped:
		n.fail(ruleProtection, "wrote an entry of %v after its destruction had ended", r.CQ)
	case r.broken && !r.hurt:
		n.fail(ruleOverrun, "wrote an entry of %v after it had overrun", r.CQ)
	case r.Entries-r.consumed > r.limit():
		n.fail(ruleOverrun, "wrote an entry of %v, which held %d already, without an overrun", r.CQ, r.limit())
	case len(r.unbounded) > r.largest:
		n.fail(ruleOverrun, "accepted a notification for %v, which was full of them", r.CQ)
	}
}

func (r *ring) landed(failed bool) {
	if r.visible++; r.dropped {
		r.node.fail(ruleProtection, "wrote an entry of %v after its destruction had ended", r.CQ)
	}
	r.hurt = r.hurt || failed
}

// limit is the number of entries at which one more overruns the ring.
func (r *ring) limit() int {
	switch {
	case r.stretched && r.newest > 0:
		return 1 << r.Context.LogDepth
	case r.stretched:
		return 2 * int(r.Context.Capacity)
	}
	return int(r.Context.Capacity)
}

func (r *ring) mayHaveOverrun() bool {
	if r.stretched {
		return r.Entries-r.returned >= 2*r.smallest
	}
	return r.Entries-r.returned >= r.smallest
}

// mayHaveBeenFull is asked at a rest. A QP that has failed or gone may have held places that it never used.
func (r *ring) mayHaveBeenFull() bool {
	return r.Entries-r.returned >= r.smallest || r.hurt || r.node.anyFailed(r.Number)
}

// anyFailed reports whether a QP may hold places in a CQ that it will never use.
func (n *node) anyFailed(cq uint16) bool {
	for _, q := range n.queues {
		if q.Context.RecvCQ == cq && q.failure != "" {
			return true
		}
	}
	return n.upset
}

// deaf reports whether events may have been lost.
func (n *node) deaf() bool {
	r := n.rings[n.CQ(layout.EventQueue)]
	return r == nil || r.hurt || r.lossy || r.mayHaveOverrun()
}

// mayBeBroken reports whether a CQ may lose entries.
func (n *node) mayBeBroken(number uint16) bool {
	r := n.rings[n.CQ(number)]
	return r == nil || r.hurt || r.broken || r.lossy || r.mayHaveOverrun() && n.deaf()
}

// solicits follows an entry that is solicited, or may be.
func (r *ring) solicits(surely bool) {
	if r.maySolicit = r.Entries; surely {
		r.solicited = r.Entries
	}
}

// checkCompletionEvent judges the event of an armed CQ.
func (r *ring) checkCompletionEvent() {
	const event = "raised a completion event for %v, which "
	switch n := r.node; {
	case r.solicitedArms.count > 0 && r.maySolicit > r.solicitedArms.from:
		r.solicitedArms.count--
	case r.anyArms.count > 0 && r.Entries > r.anyArms.from:
		r.anyArms.count--
	case r.anyArms.count > 0:
		n.fail(ruleEvent, event+"has no new entry", r.CQ)
	case r.solicitedArms.count > 0:
		n.fail(ruleEvent, event+"waits for a solicited entry and has none", r.CQ)
	default:
		n.fail(ruleEvent, event+"is not armed", r.CQ)
	}
	r.owed, r.fired = layout.ArmNone, true
}

// checkError judges the cq_error event.
func (r *ring) checkError() {
	switch {
	case r.broken:
		r.node.fail(ruleEvent, "raised %v a second time for %v", layout.EventCQError, r.CQ)
	case !r.hurt && !r.mayHaveOverrun():
		r.node.fail(ruleOverrun, "failed %v, which held %d entries at most and takes %d", r.CQ, r.Entries-r.returned, r.limit())
	}
	r.broken, r.node.upset = true, true
}

func (r *ring) checkAtRest() {
	n := r.node
	if r.pushedBack != nil && !r.mayHaveBeenFull() {
		n.report(r.pushedBack)
	}
	switch {
	case n.deaf() || r.dropped:
	case r.hurt && !r.broken:
		n.fail(ruleEvent, "has met a bus error on %v, and has not raised %v", r.CQ, layout.EventCQError)
	case r.broken && r.lossy:
	case r.broken:
		r.checkSwept()
	case r.owed == layout.ArmAny && r.Entries > r.owedFrom, r.owed == layout.ArmSolicited && r.solicited > r.owedFrom:
		n.fail(ruleEvent, "has not raised a completion event for %v, which is armed and has a new entry", r.CQ)
	}
}

// checkSwept demands that the QPs of a CQ have failed in the spell in which it broke.
func (r *ring) checkSwept() {
	for _, qp := range r.node.QPs() {
		c, q := &qp.Context, r.node.queues[qp]
		uses := c.SendCQ == r.Number || c.RecvCQ == r.Number
		if uses && q != nil && c.State != layout.StateReset && q.before.State != layout.StateReset && q.failure == "" {
			q.fail(ruleCause, "has not failed, though %v has", r.CQ)
		}
	}
	r.lossy = true
}

func (r *ring) settle() {
	r.lossy = r.lossy || r.mayHaveOverrun() && r.node.deaf()
	r.smallest = cmp.Or(r.newest, r.smallest)
	left := 1
	if r.fired && !r.armed {
		left = 0
	}
	r.anyArms.count, r.solicitedArms.count = min(r.anyArms.count, left), min(r.solicitedArms.count, left)
	r.returned, r.pushedBack, r.armed, r.fired, r.isActive = r.consumed, nil, false, false, false
}
