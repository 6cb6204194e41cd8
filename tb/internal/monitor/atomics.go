package monitor

import (
	"encoding/binary"
	"slices"

	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/tb/internal/probe"
)

const atomicBytes = 8

// atomics follows the words that this spell's unanswered atomics aim at.
type atomics struct {
	pending []*atomic
	// stale holds the reads that were issued while a write to their word was on its way.
	stale []uint64
}

// An atomic may start from any value that the bus has carried for its word since it arrived.
type atomic struct {
	queue           *queue
	buffer          buffer
	address         uint64 // on the bus
	swaps           bool
	operand, wanted uint64
	// seen holds those values, and results those that have landed.
	seen, results []uint64
	// original is what it was first answered with.
	original *uint64
}

func (q *queue) newAtomic(p probe.Packet) *atomic {
	a := &atomic{
		queue: q, buffer: q.remote(p.RKey, p.Address, atomicBytes, remoteAtomic),
		swaps: p.Opcode == roce.CompareSwap, operand: p.SwapAdd, wanted: p.Compare,
	}
	if grants := q.node.regions.grants(a.buffer, 0, atomicBytes); len(grants) > 0 {
		a.address = grants[0].Address
	}
	return a
}

func (t *atomics) watch(a *atomic) {
	if !slices.Contains(t.pending, a) {
		t.pending = append(t.pending, a)
	}
}

func (t *atomics) forget(a *atomic) {
	if i := slices.Index(t.pending, a); i >= 0 {
		t.pending = slices.Delete(t.pending, i, i+1)
	}
}

func (a *atomic) result(old uint64) uint64 {
	switch {
	case !a.swaps:
		return old + a.operand
	case old == a.wanted:
		return a.operand
	}
	return old
}

// yields reports whether the atomic could have data as its result.
func (a *atomic) yields(data []byte) bool {
	return len(data) == atomicBytes && slices.ContainsFunc(a.seen, func(old uint64) bool { return a.result(old) == binary.LittleEndian.Uint64(data) })
}

// doneFrom reports whether memory holds what the atomic makes of a value.
func (a *atomic) doneFrom(old uint64) bool {
	return a.result(old) == old || slices.Contains(a.results, a.result(old))
}

func (a *atomic) done() bool { return slices.ContainsFunc(a.seen, a.doneFrom) }

// each visits the pending atomics whose words a burst holds, with their values there.
func (t *atomics) each(span probe.Span, data []byte, visit func(*atomic, uint64)) {
	for _, a := range t.pending {
		if at := a.address - span.Address; span.Contains(a.address) && len(data[at:]) >= atomicBytes {
			visit(a, binary.LittleEndian.Uint64(data[at:]))
		}
	}
}

func (t *atomics) saw(span probe.Span, data []byte) {
	t.each(span, data, func(a *atomic, value uint64) { a.seen = append(a.seen, value) })
}

func (t *atomics) landed(span probe.Span, data []byte) {
	t.each(span, data, func(a *atomic, value uint64) { a.results = append(a.results, value) })
}

func (n *node) atomicReadIssued(s *probe.Sighting) {
	if slices.ContainsFunc(n.placements.flying, func(f flight) bool { return f.Contains(s.Address) }) {
		n.atomics.stale = append(n.atomics.stale, s.Serial)
	}
}

// atomicRead judges the read of an atomic's word.
func (n *node) atomicRead(s *probe.Sighting) {
	t, word, allowed := &n.atomics, probe.Span{Address: s.Address, Length: atomicBytes}, false
	for _, a := range t.pending {
		if a.address == s.Address && !a.queue.retired && n.regions.reaches(a.buffer, word) {
			allowed, a.queue.recvHurt = true, a.queue.recvHurt || s.Failed
		}
	}
	if !allowed && !n.excused(word, remoteAtomic) {
		n.fail(ruleProtection, "read the word at %#x, which no atomic, key and right entitle it to", s.Address)
	}
	switch i := slices.Index(t.stale, s.Serial); {
	case i >= 0:
		t.stale = slices.Delete(t.stale, i, i+1) // to use it would lose an update
	case !s.Failed && len(s.Data) >= atomicBytes:
		t.saw(word, s.Data[:atomicBytes])
	}
	if s.Failed {
		n.hurtUnfollowed()
	}
}

// checkAtomic judges an atomic's response.
func (q *responder) checkAtomic(m *message, old uint64) {
	switch a := m.atomic; {
	case a.original != nil && old != *a.original:
		q.fail(ruleResponse, "answered %v with %#x, and now with %#x", m, *a.original, old)
	case a.original != nil:
	case !slices.Contains(a.seen, old):
		q.fail(rulePayload, "answered %v with %#x, which its word has not held", m, old)
	case !a.doneFrom(old):
		q.fail(ruleDataFirst, "answered %v with %#x before %#x was in memory", m, old, a.result(old))
	default:
		a.original, a.seen, a.results = &old, []uint64{old}, []uint64{a.result(old)}
		q.node.atomics.forget(a)
	}
}
