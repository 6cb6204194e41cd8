package probe

import "github.com/hcasim/hcasim/internal/layout"

// move is a resize under way. The adapter may use the old ring until the command has ended.
type move struct {
	cq *CQ
	// next is the CQ's context, until the adapter has begun to use it.
	next *layout.CQContext

	rq *RecvQueue
	// left is the receive queue's old ring, which has the WQEs before tail.
	left workRing
	tail uint16
}

func (a *Adapter) resizeCQ(cq *CQ, next layout.CQContext) {
	if cq != nil {
		a.move = move{cq: cq, next: &next}
		a.claimPages(ringOf(&next), cq)
	}
}

func (a *Adapter) moveRQ(rq *RecvQueue, next layout.RQContext) {
	if rq != nil {
		a.move = move{rq: rq, left: rq.ring(), tail: rq.tail}
		next.Index = rq.Context.Index
		rq.Context = next
		a.claimPages(rq.ring().Span, rq)
	}
}

// writes follows the write of an entry. The first to the new ring ends the old one.
func (m *move) writes(address uint64) {
	if m.next != nil && ringOf(m.next).Contains(address) {
		m.switchRing()
	}
}

func (m *move) switchRing() {
	cq := m.cq
	cq.Left, cq.Origin = cq.ring(), cq.Entries-int(m.next.Index)
	m.next.Index = cq.Context.Index
	cq.Context, m.next = *m.next, nil
}

// end follows any sign that no command is under way.
func (m *move) end() {
	if m.next != nil {
		m.switchRing()
	}
	if m.cq != nil {
		m.cq.Left = Span{}
	}
	*m = move{}
}

// ringAt returns the ring of a receive queue that a read is for, and the index after its last WQE.
func (a *Adapter) ringAt(rq *RecvQueue, address uint64) (workRing, uint16) {
	if m := &a.move; m.rq == rq && m.left.Contains(address) {
		return m.left, m.tail
	}
	return rq.ring(), rq.tail
}
