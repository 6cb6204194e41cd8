package monitor

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"github.com/hcasim/hcasim/tb/internal/probe"
)

// A history remembers at least this much of the latest payload, and at most twice
// as much. That is far more than an adapter can hold between reading a byte and
// sending it. On loopback the bytes wait in the receive buffer too.
const (
	historyBytes     = 256 << 10
	loopHistoryBytes = 8 << 20
)

// history remembers the latest payload that an adapter has read, or written.
// It is only ever asked to prove that bytes have crossed the bus, so what it
// has forgotten can fail a check and never pass one.
type history struct{ older, newer generation }

type generation struct {
	bursts []burst
	data   []byte
}

type burst struct {
	probe.Span
	time  time.Duration
	start int // in data
}

// full reports whether the next burst makes the history forget its older half.
func (h *history) full(n *node) bool {
	const burstBytes = 32
	size := len(h.newer.data) + burstBytes*len(h.newer.bursts)
	return size > loopHistoryBytes || size > historyBytes && !n.Loopback
}

func (n *node) remember(h *history, at time.Duration, address uint64, data []byte) {
	g := &h.newer
	if h.full(n) {
		h.older, *g = *g, generation{h.older.bursts[:0], h.older.data[:0]}
		g.data = slices.Grow(g.data, len(h.older.data))
	}
	g.bursts = append(g.bursts, burst{probe.Span{Address: address, Length: len(data)}, at, len(g.data)})
	g.data = append(g.data, data...)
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

// find returns nil if data has crossed the bus at some spans since a time.
func (h *history) find(spans []probe.Span, data []byte, since time.Duration) *gap {
	offset := 0
	for _, span := range spans {
		for done := 0; done < span.Length; {
			n, g := h.findAt(span.Address+uint64(done), data[offset:][:span.Length-done], since)
			if n == 0 {
				missing := g
				missing.offset += offset
				return &missing
			}
			done, offset = done+n, offset+n
		}
	}
	return nil
}

// findAt returns how many bytes from an address on one burst holds.
func (h *history) findAt(address uint64, data []byte, since time.Duration) (int, gap) {
	nearest := gap{address: address}
	for _, g := range [...]*generation{&h.newer, &h.older} {
		for _, b := range slices.Backward(g.bursts) {
			if b.time < since {
				return 0, nearest
			}
			if !b.Contains(address) {
				continue
			}
			got := g.data[b.start:][address-b.Address : b.Length]
			if got = got[:min(len(got), len(data))]; bytes.HasPrefix(data, got) {
				return len(got), nearest
			}
			if i := firstDifference(got, data); !nearest.wrong || i > nearest.offset {
				nearest = gap{i, address + uint64(i), true, got[i], data[i]}
			}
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
