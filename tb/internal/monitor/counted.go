package monitor

import (
	"slices"

	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/probe"
)

// counted holds the operations of a QP whose fate its completion counters' bounds do not have yet.
type counted struct {
	kinds [len(layout.CountedValues)]attachment
	// sends holds its requests in order. The first allowed are in the upper bounds.
	sends   []*probe.Request
	allowed int
	// The messages that have arrived whole: those that are not in the upper bounds, and those that are.
	waiting, arrived []*message
	// Each is set once the upper bounds have made room for it.
	failed, blind, unfollowed bool
	// detached is set once the QP has lost its counters outside RESET. What it finishes from then on may or may not have been counted.
	detached bool
}

type attachment struct {
	*compCounter
	bytes bool
}

func (a attachment) amount(length int) uint64 {
	if a.bytes {
		return uint64(length)
	}
	return 1
}

var (
	sendKinds   = []layout.Counted{layout.CountedSend, layout.CountedRead, layout.CountedWrite, layout.CountedAtomic}
	remoteKinds = []layout.Counted{layout.CountedRemoteRead, layout.CountedRemoteWrite, layout.CountedRemoteAtomic}

	kindOfWork = map[layout.Work]layout.Counted{
		layout.WorkSend: layout.CountedSend, layout.WorkSendImm: layout.CountedSend, layout.WorkSendInv: layout.CountedSend,
		layout.WorkWrite: layout.CountedWrite, layout.WorkWriteImm: layout.CountedWrite, layout.WorkAtomicWrite: layout.CountedWrite,
		layout.WorkRead:    layout.CountedRead,
		layout.WorkCmpSwap: layout.CountedAtomic, layout.WorkFetchAdd: layout.CountedAtomic,
	}
)

// attach gives a life the counters that its number has.
func (q *queue) attach() {
	all := &q.node.compCounters
	given := all.attached[q.Number]
	if q.counted.detached = q.Context.State != layout.StateReset && given.Counters == 0; q.counted.detached {
		return
	}
	for kind, old := range q.counted.kinds {
		if q.counted.kinds[kind] = (attachment{}); old.compCounter != nil {
			old.queues = slices.DeleteFunc(old.queues, func(other *queue) bool { return other == q })
		}
	}
	for kind := range q.counted.kinds {
		if number := uint8(given.Counters >> (8 * kind)); number != 0 {
			c := all.counter(int(number))
			if q.counted.kinds[kind] = (attachment{c, given.InBytes>>kind&1 != 0}); !slices.Contains(c.queues, q) {
				c.queues = append(c.queues, q)
			}
		}
	}
}

// each visits the counters of some kinds.
func (c *counted) each(kinds []layout.Counted, visit func(attachment)) {
	for _, kind := range kinds {
		if a := c.kinds[kind]; a.compCounter != nil {
			visit(a)
		}
	}
}

func (c *counted) has(kinds ...layout.Counted) bool {
	return slices.ContainsFunc(kinds, func(kind layout.Counted) bool { return c.kinds[kind].compCounter != nil })
}

func (c *counted) ofRequest(r *probe.Request) attachment {
	if kind, ok := kindOfWork[r.Control.Opcode]; ok && r.Known {
		return c.kinds[kind]
	}
	return attachment{}
}

// countedAs returns the kinds of operation that a whole message is.
func (q *queue) countedAs(m *message) []layout.Counted {
	switch kind := m.kind(); {
	case kind == layout.EntryRecv:
		return []layout.Counted{layout.CountedRecv}
	case kind == layout.EntryWriteImm && !q.Context.ImmWithoutRecv:
		return []layout.Counted{layout.CountedRecv, layout.CountedRemoteWrite}
	case kind == layout.EntryWriteImm, kind == layout.EntryRemoteWrite:
		return []layout.Counted{layout.CountedRemoteWrite}
	case kind == layout.EntryRemoteAtomic:
		return []layout.Counted{layout.CountedRemoteAtomic}
	case kind == layout.EntryRemoteRead && m.length > 0:
		return []layout.Counted{layout.CountedRemoteRead}
	}
	return nil
}

func (c *counted) posted(requests []*probe.Request) {
	if c.has(sendKinds...) {
		c.sends = append(c.sends, requests...)
	}
}

// countLater follows a message that has arrived whole. One that an RNR NAK has undone does so again.
func (q *queue) countLater(m *message) {
	if c := &q.counted; !m.counting && c.has(q.countedAs(m)...) {
		m.counting, c.waiting = true, append(c.waiting, m)
	}
}

func (n *node) inMemory(ps pieces) bool {
	return !slices.ContainsFunc(ps, func(p *piece) bool { return p.buffer.sges != nil && n.missing(p, nil) != nil })
}

// mayBeCounted reports whether a request may have done what its completion would promise.
func (q *requester) mayBeCounted(r *probe.Request) bool {
	_, onWire := kindOfWork[r.Control.Opcode]
	switch c := &r.Control; {
	case !r.Known:
		return false
	case !onWire, !q.followed(), r.Loops(), !q.Reliable(), c.IsInline && c.Level == layout.LevelInject && c.Signaled:
		return true
	case r.Sent == 0 || q.acked < r.End():
		return false
	}
	return !r.Fetches() || !slices.ContainsFunc(q.fetches, func(f *fetch) bool { return f.Request == r && !q.node.inMemory(f.pieces) })
}

// allowCounts raises the upper bounds by all that may have finished.
func (q *queue) allowCounts() {
	c := &q.counted
	for ; c.allowed < len(c.sends) && (q.Gone || q.send.mayBeCounted(c.sends[c.allowed])); c.allowed++ {
		if r := c.sends[c.allowed]; !r.Known {
			break
		} else if a := c.ofRequest(r); a.compCounter != nil {
			a.done.most += a.amount(int(r.Control.Length))
		}
	}
	c.waiting = slices.DeleteFunc(c.waiting, func(m *message) bool {
		if !m.whole || !q.Gone && (!q.node.inMemory(m.pieces) || m.atomic != nil && !m.atomic.done()) {
			return false
		}
		c.each(q.countedAs(m), func(a attachment) { a.done.most += a.amount(m.length) })
		c.arrived = append(c.arrived, m)
		return true
	})
	looped := q.Context.Service == layout.ServiceUD && q.Adapter.Loopback
	if q.recv.started && (looped || !q.recv.followed()) && !c.unfollowed {
		c.unfollowed = true
		c.each(append([]layout.Counted{layout.CountedRecv}, remoteKinds...), func(a attachment) { a.done.most += unbounded })
	}
}

// decide moves the oldest request into the bounds.
func (c *counted) decide(succeeded bool) {
	r := c.sends[0]
	a := c.ofRequest(r)
	if c.sends = rest(c.sends); c.allowed > 0 {
		if c.allowed--; a.compCounter != nil {
			a.done.most -= a.amount(int(r.Control.Length))
		}
	}
	switch {
	case r.Unreadable || !r.Known || r.Control.Opcode.Traits() == layout.WorkTraits{}:
		// If it was the last read that failed, the send queue's first counter has an error.
		c.each(sendKinds, func(a attachment) { a.errors.most++ })
		if succeeded && a.compCounter != nil {
			a.done.most += a.amount(int(r.Control.Length))
		}
	case a.compCounter == nil:
	case succeeded:
		c.add(&a.done, a.amount(int(r.Control.Length)))
	default:
		c.add(&a.errors, 1)
	}
}

// add raises both bounds of a count.
func (c *counted) add(w *countWord, n uint64) {
	w.most += n
	c.demand(w, n)
}

func (c *counted) demand(w *countWord, n uint64) {
	if !c.detached {
		w.least += n
	}
}

// countCompleted demands that what a CQE finishes has been counted.
func (q *queue) countCompleted(s *probe.Sighting) {
	c, succeeded := &q.counted, s.CQE.Status == layout.StatusSuccess
	var a attachment
	switch {
	case q.blind:
	case s.CQE.Kind == layout.EntrySend && len(s.Requests) > 0:
		r := s.Requests[len(s.Requests)-1]
		if len(c.sends) == 0 || int(r.Index-c.sends[0].Index) >= len(c.sends) {
			return
		}
		for c.sends[0] != r {
			c.decide(true)
		}
		c.decide(succeeded)
		a = c.ofRequest(r)
	case s.CQE.HasWQE && c.has(layout.CountedRecv):
		if a = c.kinds[layout.CountedRecv]; succeeded {
			c.demand(&a.done, a.amount(int(s.CQE.Length)))
		} else {
			c.add(&a.errors, 1)
		}
	}
	if a.compCounter != nil && (!a.done.lost && a.done.total < a.done.least || !a.errors.lost && a.errors.total < a.errors.least) {
		q.fail(ruleCQE, "wrote a %v CQE before completion counter %d had counted it", s.CQE.Kind, a.number)
	}
}

// settleCounted moves into the bounds what has surely finished without a CQE.
func (q *queue) settleCounted() {
	c := &q.counted
	if c.kinds == [len(c.kinds)]attachment{} {
		return
	}
	q.allowCounts()
	if q.healthy() && q.send.followed() && !q.send.flushing {
		for range q.send.surelyFinished(c.sends) {
			c.decide(true)
		}
	}
	c.arrived = slices.DeleteFunc(c.arrived, q.settleArrived)
	// What is not in memory on UC and UD has been dropped.
	c.waiting = slices.DeleteFunc(c.waiting, func(m *message) bool {
		m.counting = m.whole && q.Reliable()
		return !m.counting
	})
	if !c.failed && (q.failure != "" || q.Gone || q.node.deaf()) {
		c.failed = true
		c.each(remoteKinds, func(a attachment) { a.errors.most++ })
	}
	if !c.blind && q.cqBroken() {
		c.blind = true
		c.each(layout.CountedValues[:], func(a attachment) { a.errors.most += unbounded })
	}
}

// surelyFinished counts the oldest requests, up to the last that has surely succeeded.
func (q *requester) surelyFinished(requests []*probe.Request) int {
	for i, r := range slices.Backward(requests) {
		if r.Sent > 0 && r.Sent >= r.PSNs() && (!q.Reliable() || r.End() <= q.sure) {
			return i + 1
		}
	}
	return 0
}

// settleArrived reports whether a message's fate is settled. A receive is in the lower bound by its CQE.
func (q *queue) settleArrived(m *message) bool {
	c, recv := &q.counted, &q.recv
	switch {
	case !m.whole:
		m.counting = false
		return true
	case !q.healthy() || !recv.followed():
		return true
	case q.Reliable() && recv.sure != recv.expected, recv.withholds(m):
		return false
	case q.Reliable() || !m.unsure && q.node.regions.doubt(m.buffer, m.since) == "":
		kinds := slices.DeleteFunc(q.countedAs(m), func(kind layout.Counted) bool { return kind == layout.CountedRecv })
		c.each(kinds, func(a attachment) { c.demand(&a.done, a.amount(m.length)) })
	}
	return true
}
