package monitor

import (
	"fmt"
	"slices"
	"time"

	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/probe"
)

// region is a memory region through its life.
type region struct {
	layout.MRContext
	// It surely holds from born until dropped, and may hold until it is dead.
	born, dropped time.Duration
	dead          bool
	// older is the region of the same key that it has replaced.
	older *region
}

// steady reports whether the region has surely held since a time.
func (r *region) steady(since time.Duration) bool { return r.born <= since && r.dropped == never }

// regions knows what keys name: regions, and windows. A dead region stays until its number is used again.
type regions struct {
	byKey    map[uint32]*region
	byNumber map[uint16]*region
	coming   *region
	// going holds those that have been dropped or replaced, until a command has waited for DMA in flight.
	going   []*region
	scratch []grant

	// windows has them by their keys without the low byte.
	windows        map[uint32]*window
	windowByNumber map[uint16]*window
}

func (t *regions) add(number uint16, context layout.MRContext, now time.Duration) {
	t.coming = &region{MRContext: context, born: never, dropped: never}
	switch old := t.byNumber[number]; {
	case old == nil:
	case old.dead:
		delete(t.byKey, old.Key)
	case old.Key == context.Key:
		t.coming.older = old
	}
	t.drop(number, now)
	t.byKey[context.Key], t.byNumber[number] = t.coming, t.coming
}

func (t *regions) drop(number uint16, now time.Duration) {
	if r := t.byNumber[number]; r != nil && r.dropped == never {
		r.dropped, t.going = now, append(t.going, r)
	}
}

func (t *regions) commandEnded(command layout.Command, now time.Duration) {
	if t.coming != nil {
		t.coming.born, t.coming = now, nil
	}
	if command == layout.CommandDropMR || command == layout.CommandSync {
		for _, r := range t.going {
			r.dead, r.older = true, nil
		}
		t.going = nil
	}
}

// A right is what an access needs of its region.
type right string

const (
	localRead    right = "local read"
	localWrite   right = "local write"
	remoteWrite  right = "remote write"
	remoteRead   right = "remote read"
	remoteAtomic right = "remote atomic"
	// Both are the one right to flush. The second asks for no range.
	flushRange  right = "global flush"
	flushRegion right = "global flush of the whole region"
)

func (r *region) gives(wanted right) bool {
	switch wanted {
	case localWrite:
		return r.LocalWrite
	case remoteWrite:
		return r.RemoteWrite
	case remoteRead:
		return r.RemoteRead
	case remoteAtomic:
		return r.RemoteAtomic
	case flushRange, flushRegion:
		return r.RemoteFlush
	}
	return true
}

func (r *region) holds(sge layout.SGE) bool {
	return sge.Address >= r.First && sge.Address <= r.Limit && uint64(sge.Length) <= r.Limit-sge.Address
}

func (r *region) allows(b buffer, sge layout.SGE) bool {
	return r.PD == b.pd && r.gives(b.right) && (r.holds(sge) || b.right == flushRegion)
}

// A buffer is memory as a request names it, with the PD and right under which it is used.
type buffer struct {
	sges  []layout.SGE
	pd    uint16
	right right
	// qpn is the QP through which a peer uses it.
	qpn uint16
}

func (b buffer) length() int {
	total := 0
	for _, sge := range b.sges {
		total += int(sge.Length)
	}
	return total
}

// local returns a request's own buffer.
func (q *queue) local(r *probe.Request) buffer {
	if r.Fetches() {
		return buffer{sges: r.SGEs, pd: q.Context.PD, right: localWrite}
	}
	return buffer{sges: r.SGEs, pd: q.Context.PD, right: localRead}
}

// remote returns the buffer that a peer names.
func (q *queue) remote(key uint32, address uint64, length int, wanted right) buffer {
	return buffer{[]layout.SGE{{Address: address, Length: uint32(length), Key: key}}, q.Context.PD, wanted, q.Number}
}

func receiveBuffer(r *probe.Receive) buffer {
	return buffer{sges: r.SGEs, pd: r.Queue.Context.PD, right: localWrite}
}

// denial says why no region allows one SGE of a buffer, or returns "".
func (t *regions) denial(b buffer, sge layout.SGE) string {
	if w := t.window(sge.Key); w != nil {
		return w.refusal(b, sge)
	}
	switch r := t.byKey[sge.Key]; {
	case r == nil:
		return fmt.Sprintf("no region has the key %#x", sge.Key)
	case r.born == never && r.older != nil && r.older.allows(b, sge):
	case r.dead:
		return fmt.Sprintf("the region with the key %#x has been deregistered", sge.Key)
	case r.PD != b.pd:
		return fmt.Sprintf("the region with the key %#x is in another PD", sge.Key)
	case !r.gives(b.right):
		return fmt.Sprintf("the region with the key %#x lacks %s", sge.Key, b.right)
	case !r.holds(sge) && b.right != flushRegion:
		return fmt.Sprintf("%d bytes at %#x reach outside the region with the key %#x", sge.Length, sge.Address, sge.Key)
	}
	return ""
}

// doubt says why the adapter may have been denied one of a buffer's SGEs since a time, or returns "".
func (t *regions) doubt(b buffer, since time.Duration) string {
	for _, sge := range b.sges {
		if w := t.window(sge.Key); w != nil {
			return w.doubt(b, sge, since) // a peer names one SGE, and for any other use this is the answer
		}
		if why := t.denial(b, sge); why != "" {
			return why
		}
		if !t.byKey[sge.Key].steady(since) {
			return fmt.Sprintf("the region with the key %#x has been deregistered or changed", sge.Key)
		}
	}
	return ""
}

// A grant is part of a buffer at its bus addresses.
type grant struct {
	probe.Span
	offset int // in the buffer
	region *region
}

// grants returns the parts of a range of a buffer that regions allow or have
// allowed. The result is valid until the next call.
func (t *regions) grants(b buffer, offset, length int) []grant {
	t.scratch = t.scratch[:0]
	at := 0
	for _, sge := range b.sges {
		from, to := max(at, offset), min(at+int(sge.Length), offset+length)
		if from < to {
			add := func(r *region) {
				t.scratch = append(t.scratch, grant{probe.Span{Address: sge.Address + r.Displacement + uint64(from-at), Length: to - from}, from, r})
			}
			if w := t.window(sge.Key); w != nil {
				for r := range w.granting(b, sge) {
					add(r)
				}
			}
			for r := t.byKey[sge.Key]; r != nil; r = r.older {
				if r.allows(b, sge) {
					add(r)
				}
			}
		}
		at += int(sge.Length)
	}
	return t.scratch
}

// spans returns the bus addresses of a range of a buffer, by the latest regions that allow it.
func (t *regions) spans(b buffer, offset, length int) (spans []probe.Span) {
	for _, g := range t.grants(b, offset, length) {
		if g.offset == offset {
			spans, offset = append(spans, g.Span), offset+g.Length
		}
	}
	return spans
}

// locate returns where in its buffer a span stands, if the grant holds all of it and is still good.
func (g grant) locate(span probe.Span) (offset int, ok bool) {
	skip := span.Address - g.Address
	return g.offset + int(skip), skip < uint64(g.Length) && span.Length <= g.Length-int(skip) && !g.region.dead
}

// reaches reports whether a buffer holds a span of bus addresses, by a grant that is still good.
func (t *regions) reaches(b buffer, span probe.Span) bool {
	return slices.ContainsFunc(t.grants(b, 0, b.length()), func(g grant) bool {
		_, ok := g.locate(span)
		return ok
	})
}

// anyAllows reports whether some region of a PD gives a right to a span of bus addresses.
func (t *regions) anyAllows(span probe.Span, pd uint16, wanted right) bool {
	for _, r := range t.byKey {
		if !r.dead && r.allows(buffer{pd: pd, right: wanted}, layout.SGE{Address: span.Address - r.Displacement, Length: uint32(span.Length)}) {
			return true
		}
	}
	return t.anyWindowAllows(span, pd, wanted)
}
