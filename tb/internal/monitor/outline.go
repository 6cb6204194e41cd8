package monitor

import (
	"slices"

	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/probe"
)

// An outline judges what it can of a QP whose frames were taken back unseen. Their order
// then says nothing, but each must still be addressed rightly, and fit a request.
type outline struct {
	// reads has the latest READ requests that came, whatever became of them.
	reads []askedRead
}

type askedRead struct {
	psn    roce.PSN
	length int
}

func (o *outline) arrived(f *roce.Frame) {
	const kept = 64 * layout.MaxReads // Many resends of all that can be outstanding
	if f.Opcode != roce.ReadRequest {
		return
	}
	if len(o.reads) == 2*kept {
		o.reads = slices.Delete(o.reads, 0, kept)
	}
	o.reads = append(o.reads, askedRead{f.PSN, int(f.Length)})
}

func (q *queue) checkOutline(s *probe.Sighting) {
	f, mtu := s.Frame, q.MTU()
	switch {
	case q.Twinned || f.Opcode == roce.CNP:
		return
	case f.Opcode.IsResponse():
		q.checkFrame(s, q.Context.Path)
	case len(s.Requests) > 0:
		q.checkFrame(s, s.Requests[0].Path)
	}
	// An empty one also answers a FLUSH or an ATOMIC WRITE.
	if !f.Opcode.IsReadResponse() || f.Opcode == roce.ReadResponseOnly && len(f.Payload) == 0 {
		return
	}
	// A response may start afresh within a READ, where that to a shorter duplicate has ended.
	fits := func(r askedRead) bool {
		before := f.PSN.Sub(r.psn)
		left := r.length - before*mtu
		return before >= 0 && left > 0 && len(f.Payload) == min(left, mtu) && f.Opcode.Last() == (left <= mtu) && (before > 0 || f.Opcode.First())
	}
	if !slices.ContainsFunc(q.outline.reads, fits) {
		q.fail(ruleResponse, "sent %v, whose opcode or length fits no request", f)
	}
}
