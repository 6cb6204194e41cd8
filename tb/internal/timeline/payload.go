package timeline

import (
	"fmt"
	"time"

	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/probe"
)

// payloads gives each payload burst to its request, by its first byte. The
// adapter moves payload in order, so that holds even for a reused buffer.
type payloads struct {
	// read holds the bursts that no frame has carried off yet.
	read queues[place, burst]
	// awaited holds the claims whose next byte belongs at a place.
	awaited  queues[place, *claim]
	receipts recent[*probe.Receive, *receipt]
}

type place struct {
	port    int
	address uint64
}

type burst struct {
	*crossing
	end uint64
}

// A claim says that the payload of a request, or of a receive, will be written to some addresses.
type claim struct {
	request *probe.Request
	receipt *receipt
	spans   []probe.Span
}

// A receipt stands for whatever a receive takes, until its CQE shows which request that was.
type receipt struct {
	request   *probe.Request
	completed bool
	// placed sums up its bursts.
	placed crossing
}

func (c *claim) void(now time.Duration) bool {
	if r := c.request; r != nil {
		return r.Finished && r.Ended <= now && (r.Fetches() || r.Status != layout.StatusSuccess)
	}
	return c.receipt.completed
}

func (t *tracker) burst(s *probe.Sighting, name string) *crossing {
	length, address := s.Length, s.Address
	return t.add(s, name, nil, func() string { return fmt.Sprintf("%d bytes at %#x", length, address) })
}

func (t *tracker) gathered(s *probe.Sighting) {
	t.read.push(place{s.Port, s.Address}, burst{t.burst(s, Gather), s.Address + uint64(s.Length)})
}

// carried finds the reads of what a frame carries.
func (t *tracker) carried(request *probe.Request, port int, spans []probe.Span) {
	for _, span := range spans {
		for at := (place{port, span.Address}); span.Contains(at.address); {
			bursts := t.read.get(at)
			for len(bursts) > 0 && bursts[0].start < request.Rung {
				bursts = bursts[1:]
			}
			if len(bursts) == 0 {
				t.read.remove(at)
				break
			}
			t.read.set(at, bursts[1:])
			t.give(bursts[0].crossing, request)
			at.address = bursts[0].end
		}
	}
}

func (t *tracker) await(port int, c *claim) {
	if len(c.spans) > 0 {
		t.awaited.push(place{port, c.spans[0].Address}, c)
	}
}

func (t *tracker) awaitReceive(port int, r *probe.Receive) {
	if t.receipts.get(r) == nil {
		c := &claim{receipt: &receipt{}, spans: probe.Cut(r.Spans, 0, layout.MaxMessageBytes)}
		t.receipts.put(r, c.receipt)
		t.await(port, c)
	}
}

func (t *tracker) placed(s *probe.Sighting) {
	at, written := place{s.Port, s.Address}, t.burst(s, Placement)
	claims := t.awaited.get(at)
	for len(claims) > 0 && claims[0].void(s.Time) {
		claims = claims[1:]
	}
	if len(claims) == 0 {
		t.awaited.remove(at)
		return
	}
	t.awaited.set(at, claims[1:])
	c := claims[0]
	if written.receipt = c.receipt; c.receipt != nil {
		c.receipt.placed.add(written)
	} else {
		t.give(written, c.request)
	}
	c.spans = probe.Cut(c.spans, s.Length, layout.MaxMessageBytes)
	t.await(s.Port, c)
}

// received ends a receive's claim. The request is nil if it took none.
func (t *tracker) received(r *probe.Receive, request *probe.Request) {
	if receipt := t.receipts.get(r); receipt != nil {
		t.receipts.remove(r)
		if receipt.request, receipt.completed = request, true; receipt.placed.count > 0 {
			t.give(&receipt.placed, request)
		}
	}
}
