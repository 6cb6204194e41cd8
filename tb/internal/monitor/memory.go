package monitor

import (
	"bytes"
	"fmt"
	"slices"
	"sort"
	"time"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/probe"
)

// accessed follows a read that has ended or a write that has landed.
func (n *node) accessed(s *probe.Sighting) {
	write := s.Kind == cosim.WriteLanded
	if s.Stray && n.stray == nil {
		n.stray = &cosim.StrayAccess{Node: s.Port, Time: s.Time, Address: s.Address, Write: write}
	}
	n.damaged = n.damaged || s.Failed

	switch {
	case write && s.ID == probe.WritePayload:
		for _, run := range strobedRuns(s.Event) {
			if !n.regions.cover(run, true) {
				n.fail(ruleProtection, "wrote %d bytes at %#x, which no writable region holds", run.Length, run.Address)
			}
			if !s.Failed {
				n.written.add(s.Time, run.Address, s.Data[run.Address-s.Address:][:run.Length])
			}
		}
	case !write && (s.ID == probe.ReadPayload || s.ID == probe.ReadAtomic):
		if !n.regions.cover(probe.Span{Address: s.Address, Length: 1}, false) {
			n.fail(ruleProtection, "read payload at %#x, which no region holds", s.Address)
		}
		if !s.Failed {
			n.read.add(s.Time, s.Address, s.Data)
		}
	}
}

func strobedRuns(e *cosim.Event) []probe.Span {
	var runs []probe.Span
	for at := 0; at < len(e.Data); at++ {
		length := len(e.Data) - at
		if e.Strobes != nil && slices.Contains(e.Strobes[at:], 0) {
			length = slices.Index(e.Strobes[at:], 0)
		}
		if length > 0 {
			runs = append(runs, probe.Span{Address: e.Address + uint64(at), Length: length})
		}
		at += length
	}
	return runs
}

// regions knows the bus addresses that software has registered. A region counts
// until software has seen the end of the command that drops it, or of the first
// sync after the one that replaces it.
type regions struct {
	live, replaced, dropped []region

	hint int // where the last search ended, as the next is likely to
}

type region struct {
	probe.Span
	number   uint16
	writable bool
}

func (r *regions) add(number uint16, c layout.MRContext) {
	r.retire(number, &r.replaced)
	span := probe.Span{Address: c.First + c.Displacement, Length: int(c.Limit - c.First)}
	r.live = append(r.live, region{span, number, c.LocalWrite || c.RemoteWrite || c.RemoteAtomic})
}

func (r *regions) drop(number uint16) {
	r.retire(number, &r.dropped)
	r.sync()
}

func (r *regions) sync() { r.dropped, r.replaced = append(r.dropped, r.replaced...), nil }

func (r *regions) retire(number uint16, to *[]region) {
	if i := slices.IndexFunc(r.live, func(g region) bool { return g.number == number }); i >= 0 {
		*to = append(*to, r.live[i])
		r.live = slices.Delete(r.live, i, i+1)
	}
}

func (r *regions) commandEnded() { r.dropped = r.dropped[:0] }

func (r *regions) cover(span probe.Span, write bool) bool {
	holds := func(g region) bool {
		return g.Contains(span.Address) && span.End() <= g.End() && (g.writable || !write)
	}
	for i := range r.live {
		if at := (r.hint + i) % len(r.live); holds(r.live[at]) {
			r.hint = at
			return true
		}
	}
	return slices.ContainsFunc(r.dropped, holds) || slices.ContainsFunc(r.replaced, holds)
}

// historyBytes is the least that a history remembers, and half the most.
const historyBytes = 8 << 20

// history remembers the latest payload that an adapter has read, or written.
type history struct {
	older, newer map[uint64][]burst // by page, in order of time
	size         int                // of newer
	// Bursts up to horizon are forgotten; those in older go up to turned.
	horizon, turned time.Duration
}

type burst struct {
	time    time.Duration
	address uint64
	data    []byte
}

func (h *history) add(now time.Duration, address uint64, data []byte) {
	if h.newer == nil || h.size > historyBytes {
		*h = history{older: h.newer, newer: map[uint64][]burst{}, horizon: h.turned, turned: now}
	}
	const overhead = 64
	page := address >> probe.PageShift
	h.newer[page] = append(h.newer[page], burst{now, address, bytes.Clone(data)})
	h.size += len(data) + overhead
}

// A transfer is bytes that must have crossed the bus within a time.
type transfer struct {
	spans []probe.Span
	// data is nil if any bytes will do.
	data []byte
	// until is 0 for no limit.
	since, until time.Duration
}

// A gap is the first byte of a transfer that is missing or wrong.
type gap struct {
	offset  int
	address uint64
	wrong   bool
	// If it is wrong, the bus carried got in place of want.
	got, want byte
}

func (g *gap) String() string { return fmt.Sprintf("byte %d (address %#x)", g.offset, g.address) }

// find returns nil if the history holds the whole transfer, or cannot tell.
func (h *history) find(t transfer) *gap {
	if t.since < h.horizon {
		return nil
	}
	offset := 0
	for _, span := range t.spans {
		for address := span.Address; address < span.End(); {
			n, g := h.findAt(t, gap{offset: offset, address: address}, int(span.End()-address))
			if n == 0 {
				return &g
			}
			address, offset = address+uint64(n), offset+n
		}
	}
	return nil
}

// findAt returns how many bytes from a place on, up to limit, one burst holds.
func (h *history) findAt(t transfer, at gap, limit int) (int, gap) {
	nearest := at
	for _, bursts := range [][]burst{h.older[at.address>>probe.PageShift], h.newer[at.address>>probe.PageShift]} {
		first := sort.Search(len(bursts), func(i int) bool { return bursts[i].time >= t.since })
		for _, b := range bursts[first:] {
			skip := at.address - b.address
			if skip >= uint64(len(b.data)) || t.until > 0 && b.time > t.until {
				continue
			}
			got := b.data[skip:][:min(limit, len(b.data)-int(skip))]
			if t.data == nil || bytes.HasPrefix(t.data[at.offset:], got) {
				return len(got), at
			}
			i := firstDifference(got, t.data[at.offset:])
			nearest = gap{at.offset + i, at.address + uint64(i), true, got[i], t.data[at.offset+i]}
		}
	}
	return 0, nearest
}

func firstDifference(a, b []byte) int {
	i := 0
	for i < min(len(a), len(b)) && a[i] == b[i] {
		i++
	}
	return i
}

// checkLanded demands that a transfer is in memory, as what the QP just did promises.
func (q *queue) checkLanded(t transfer, of fmt.Stringer, promise string) {
	switch g := q.node.written.find(t); {
	case g == nil:
	case g.wrong:
		q.fail(rulePlacement, "placed %#02x for %v of %v; the wire carried %#02x", g.got, g, of, g.want)
	default:
		q.fail(ruleDataFirst, "%s before %v of %v was in memory", promise, g, of)
	}
}

// checkGathered demands that a frame's payload is what the adapter read from memory.
func (q *queue) checkGathered(t transfer, s *probe.Sighting) {
	switch g := q.node.read.find(t); {
	case g == nil:
	case g.wrong:
		q.fail(rulePayload, "sent %#02x for %v, where it read %#02x, in %v", g.want, g, g.got, s.Frame)
	default:
		q.fail(rulePayload, "never read %v of the payload of %v", g, s.Frame)
	}
}

func totalLength(spans []probe.Span) int {
	total := 0
	for _, s := range spans {
		total += s.Length
	}
	return total
}
