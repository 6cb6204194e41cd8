package monitor

import (
	"fmt"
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
}

// steady reports whether the region has surely held since a time.
func (r *region) steady(since time.Duration) bool { return r.born <= since && r.dropped == never }

// regions knows what software has registered. A dead region stays until its number is used again.
type regions struct {
	byKey    map[uint32]*region
	byNumber map[uint16]*region
	// Those of the command that is under way.
	coming, going *region
	scratch       []grant
}

func (t *regions) add(number uint16, context layout.MRContext, now time.Duration) {
	if old := t.drop(number, now); old != nil && old.dead {
		delete(t.byKey, old.Key)
	}
	t.coming = &region{MRContext: context, born: never, dropped: never}
	t.byKey[context.Key], t.byNumber[number] = t.coming, t.coming
}

func (t *regions) drop(number uint16, now time.Duration) *region {
	if t.going = t.byNumber[number]; t.going != nil {
		t.going.dropped = min(t.going.dropped, now)
	}
	return t.going
}

func (t *regions) commandEnded(now time.Duration) {
	if t.coming != nil {
		t.coming.born = now
	}
	if t.going != nil {
		t.going.dead = true
	}
	t.coming, t.going = nil, nil
}

// A right is what an access needs of its region.
type right string

const (
	localRead    right = "local read"
	localWrite   right = "local write"
	remoteWrite  right = "remote write"
	remoteRead   right = "remote read"
	remoteAtomic right = "remote atomic"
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
	}
	return true
}

func (r *region) holds(sge layout.SGE) bool {
	return sge.Address >= r.First && sge.Address <= r.Limit && uint64(sge.Length) <= r.Limit-sge.Address
}

// A buffer is memory as a request names it, with the PD and right under which it is used.
type buffer struct {
	sges  []layout.SGE
	pd    uint16
	right right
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
		return buffer{r.SGEs, q.Context.PD, localWrite}
	}
	return buffer{r.SGEs, q.Context.PD, localRead}
}

// remote returns the buffer that a peer names.
func (q *queue) remote(key uint32, address uint64, length int, wanted right) buffer {
	return buffer{[]layout.SGE{{Address: address, Length: uint32(length), Key: key}}, q.Context.PD, wanted}
}

func receiveBuffer(r *probe.Receive) buffer { return buffer{r.SGEs, r.Queue.Context.PD, localWrite} }

// denial says why no region allows one SGE of a buffer, or returns "".
func (t *regions) denial(b buffer, sge layout.SGE) string {
	switch r := t.byKey[sge.Key]; {
	case r == nil:
		return fmt.Sprintf("no region has the key %#x", sge.Key)
	case r.dead:
		return fmt.Sprintf("the region with the key %#x has been deregistered", sge.Key)
	case r.PD != b.pd:
		return fmt.Sprintf("the region with the key %#x is in another PD", sge.Key)
	case !r.gives(b.right):
		return fmt.Sprintf("the region with the key %#x lacks %s", sge.Key, b.right)
	case !r.holds(sge):
		return fmt.Sprintf("%d bytes at %#x reach outside the region with the key %#x", sge.Length, sge.Address, sge.Key)
	}
	return ""
}

// doubt says why the adapter may have been denied one of a buffer's SGEs since a time, or returns "".
func (t *regions) doubt(b buffer, since time.Duration) string {
	for _, sge := range b.sges {
		if why := t.denial(b, sge); why != "" {
			return why
		}
		if !t.byKey[sge.Key].steady(since) {
			return fmt.Sprintf("the region with the key %#x has been deregistered", sge.Key)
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
			if r := t.byKey[sge.Key]; r != nil && r.PD == b.pd && r.gives(b.right) && r.holds(sge) {
				t.scratch = append(t.scratch, grant{probe.Span{Address: sge.Address + r.Displacement + uint64(from-at), Length: to - from}, from, r})
			}
		}
		at += int(sge.Length)
	}
	return t.scratch
}

// locate returns where in its buffer a span stands, if the grant holds all of it and is still good.
func (g grant) locate(span probe.Span) (offset int, ok bool) {
	skip := span.Address - g.Address
	return g.offset + int(skip), skip < uint64(g.Length) && span.Length <= g.Length-int(skip) && !g.region.dead
}

// anyAllows reports whether some region of a PD gives a right to a span of bus addresses.
func (t *regions) anyAllows(span probe.Span, pd uint16, wanted right) bool {
	for _, r := range t.byKey {
		if !r.dead && r.PD == pd && r.gives(wanted) && r.holds(layout.SGE{Address: span.Address - r.Displacement, Length: uint32(span.Length)}) {
			return true
		}
	}
	return false
}
