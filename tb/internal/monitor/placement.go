package monitor

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/tb/internal/probe"
)

// placements ties each write of payload to the packet that has brought it.
type placements struct {
	// permits stand in the order of their packets' arrival.
	permits []*permit
	flying  []flight
	history history
}

// A piece is the payload of one PSN, which must reach memory if the packet is accepted.
type piece struct {
	// A SEND has no buffer until a write has shown which receive it goes into.
	buffer buffer
	into   *probe.Receive
	offset int
	data   []byte
	seq    probe.Seq
	since  time.Duration
	// void is set once the packet is known to have been refused.
	landed, void bool
}

// A permit is one arrival of a packet, which allows its bytes to be written once.
type permit struct {
	*piece
	*queue
	lane *lane
	// data is this copy's. Its writes have been issued up to issued, and landed bytes have landed.
	data           []byte
	issued, landed int
	mark           mark
	// atomic is set, and piece is not, for the result of an atomic.
	atomic *atomic
}

// A lane is one side of a QP. It places packets in the order of their arrival.
type lane struct {
	fromPool bool
	// reached is the frame that was last placed.
	reached int
}

// A flight is a write that has not landed.
type flight struct {
	probe.Span
	serial uint64
	permit *permit
	region *region
	into   *probe.Receive
	loops  []loopWrite
}

func (p *permit) alive() bool {
	return p.mark.frames >= p.lane.reached && !p.retired && (p.piece == nil || !p.void)
}

// permit lets a packet's payload be written.
func (q *queue) permit(a *arrival, lane *lane, p *piece, data []byte) {
	if len(data) > 0 {
		t := &q.node.placements
		t.permits = append(t.permits, &permit{piece: p, queue: q, lane: lane, data: data, mark: a.mark})
	}
}

// claim returns a flight if the permit covers a span, with right saying whether
// it covers those very bytes. A SEND may go into any receive that has been fetched.
func (p *permit) claim(span probe.Span, data []byte) (f flight, offset int, covers, right bool) {
	try := func(b buffer, from, length int, into *probe.Receive) bool {
		for _, g := range p.node.regions.grants(b, from, length) {
			if at, ok := g.locate(span); ok && at-from >= p.issued {
				f, offset, covers = flight{Span: span, permit: p, region: g.region, into: into}, at-from, true
				if right = p.atomic != nil && p.atomic.yields(data) || p.atomic == nil && bytes.HasPrefix(p.data[offset:], data); right {
					return true
				}
			}
		}
		return false
	}
	switch {
	case p.atomic != nil:
		try(p.atomic.buffer, 0, atomicBytes, nil)
	case p.buffer.sges != nil:
		try(p.buffer, p.offset, len(p.data), nil)
	case p.lane.fromPool && p.pool() != nil:
		_ = slices.ContainsFunc(p.pool().open, func(r *probe.Receive) bool {
			return p.offset+len(p.data) <= int(r.Control.Length) && try(receiveBuffer(r), p.offset, len(p.data), r)
		})
	}
	return f, offset, covers, right
}

// placing judges a write of payload as the bus takes it.
func (n *node) placing(s *probe.Sighting) {
	for span, data := range strobedRuns(s.Event) {
		// A write that may be a loop's uses up no permit.
		f := flight{loops: n.loopWrites(span, data)}
		if f.loops == nil {
			f = n.usePermit(span, data)
		}
		if f.permit == nil && f.loops == nil && !n.excused(span, localWrite, remoteWrite, remoteAtomic) {
			n.blameWrite(span, data)
		}
		f.Span, f.serial = span, s.Serial
		n.placements.flying = append(n.placements.flying, f)
		n.atomics.saw(span, data)
	}
}

// usePermit uses the earliest permit for a write.
func (n *node) usePermit(span probe.Span, data []byte) flight {
	t := &n.placements
	for i := 0; i < len(t.permits); i++ {
		p := t.permits[i]
		if !p.alive() {
			t.remove(i)
			i--
			continue
		}
		if f, offset, _, right := p.claim(span, data); right {
			if p.issued = offset + span.Length; p.atomic != nil || p.issued == len(p.data) {
				p.lane.reached = p.mark.frames
				n.backlog.free(p.mark)
				t.remove(i)
			}
			return f
		}
	}
	return flight{}
}

// remove takes time in proportion to the index, which is small.
func (t *placements) remove(i int) {
	copy(t.permits[1:], t.permits[:i])
	t.permits = rest(t.permits)
}

func (n *node) blameWrite(span probe.Span, data []byte) {
	for _, p := range n.placements.permits {
		switch _, offset, covers, _ := p.claim(span, data); {
		case !covers:
		case p.atomic != nil:
			p.fail(rulePlacement, "wrote %#x at %#x, which is no result of the atomic there", data, span.Address)
			return
		default:
			i := firstDifference(data, p.data[offset:])
			p.fail(rulePlacement, "placed %#02x for byte %d (address %#x) of PSN %d; the wire carried %#02x",
				data[i], offset+i, span.Address+uint64(i), p.seq.PSN(), p.data[offset+i])
			return
		}
	}
	for _, q := range n.activeQueues {
		if len(q.recv.refusals) > 0 && q.recv.refusals[0].certain {
			q.fail(ruleRefusal, "wrote %d bytes at %#x, though it must refuse PSN %d: %s", span.Length, span.Address, q.recv.refusals[0].seq.PSN(), q.recv.refusals[0].why)
		}
	}
	n.fail(ruleProtection, "wrote %d bytes at %#x, which no packet, key and right entitle it to", span.Length, span.Address)
}

// placed follows a write of payload that has landed, or failed.
func (n *node) placed(s *probe.Sighting) {
	t := &n.placements
	if s.Failed {
		n.hurtByWrite(s)
	}
	for len(t.flying) > 0 && t.flying[0].serial <= s.Serial {
		f := t.flying[0]
		if t.flying = rest(t.flying); s.Failed || f.serial != s.Serial {
			continue
		}
		data := s.Data[f.Address-s.Address:][:f.Length]
		if t.history.full(n) {
			n.creditLikes()
		}
		n.remember(&t.history, s.Time, f.Address, data)
		n.atomics.landed(f.Span, data)
		for _, w := range f.loops {
			w.landed(f.Length)
		}
		if f.region != nil && f.region.dead {
			f.permit.fail(ruleProtection, "wrote %d bytes at %#x after their region's deregistration or their key's invalidation had ended", f.Length, f.Address)
		}
		if p := f.permit; p != nil && p.retired {
			p.fail(ruleProtection, "wrote %d bytes at %#x after its reset had ended", f.Length, f.Address)
		} else if p != nil && p.piece != nil {
			p.land(f)
		}
	}
}

func (p *permit) land(f flight) {
	if p.landed += f.Length; p.landed < len(p.data) {
		return
	}
	if !p.piece.landed && p.lane.fromPool {
		p.recv.wrote(p.seq)
	}
	p.piece.landed, p.into = true, f.into
}

// hurtByWrite finds whose write has failed. Like writes of several QPs cannot be told apart.
func (n *node) hurtByWrite(s *probe.Sighting) {
	t := &n.placements
	n.hurtUnfollowed()
	for span, data := range strobedRuns(s.Event) {
		suspects := map[*queue]bool{}
		hurt := func(p *permit) {
			suspects[p.queue] = true
			p.recvHurt, p.sendHurt = p.recvHurt || p.lane.fromPool, p.sendHurt || !p.lane.fromPool
		}
		for _, f := range t.flying {
			if f.Span == span && f.permit != nil {
				hurt(f.permit)
			}
			for _, w := range f.loops {
				if f.Span == span {
					w.hurt()
				}
			}
		}
		for _, p := range t.permits {
			if _, _, _, right := p.claim(span, data); right {
				hurt(p)
			}
		}
		for q := range suspects {
			q.doomed = q.doomed || len(suspects) == 1 && len(n.loops) == 0
		}
	}
}

// strobedRuns yields the runs of bytes that a write changes.
func strobedRuns(e *cosim.Event) func(func(probe.Span, []byte) bool) {
	return func(yield func(probe.Span, []byte) bool) {
		for at := 0; at < len(e.Data); at++ {
			length := len(e.Data) - at
			if e.Strobes != nil && slices.Contains(e.Strobes[at:], 0) {
				length = slices.Index(e.Strobes[at:], 0)
			}
			if length > 0 && !yield(probe.Span{Address: e.Address + uint64(at), Length: length}, e.Data[at:][:length]) {
				return
			}
			at += length
		}
	}
}

// missing returns the first byte of a piece that is not in memory, or nil. For a
// SEND, into is the receive that its CQE names, if that is known.
func (n *node) missing(p *piece, into *probe.Receive) *gap {
	if len(p.data) == 0 || p.landed && (into == nil || p.into == into) {
		return nil
	}
	// Another packet with the same bytes for the same place may have been credited with its write.
	b := p.buffer
	if into != nil {
		b = receiveBuffer(into)
	}
	spans, length := n.regions.spans(b, p.offset, len(p.data)), 0
	for _, span := range spans {
		length += span.Length
	}
	g := n.placements.history.find(spans, p.data, p.since)
	if g == nil && length < len(p.data) {
		g = &gap{offset: length}
	}
	if g != nil {
		g.offset += p.offset
	}
	return g
}

// creditLikes looks in the history, before that forgets, for pieces whose writes another packet has been credited with.
func (n *node) creditLikes() {
	credit := func(ps pieces, receives []*probe.Receive) {
		for _, p := range ps {
			for _, into := range receives {
				if !p.landed && n.missing(p, into) == nil {
					p.landed, p.into = true, into
				}
			}
		}
	}
	none := []*probe.Receive{nil}
	for _, q := range n.activeQueues {
		for _, m := range q.recv.unplaced {
			credit(m.pieces, none)
		}
		for _, f := range q.send.fetches {
			credit(f.pieces, none)
		}
		for _, m := range append(slices.Clip(q.recv.due), q.recv.open) {
			if m != nil && m.head.Opcode.IsSend() && q.pool() != nil {
				credit(m.pieces, q.pool().open)
			}
		}
	}
}

// pieces are those of one message that are still of interest.
type pieces []*piece

// add forgets old pieces that have landed, so that a long message takes little memory.
func (ps *pieces) add(p *piece) {
	const kept = 256
	for len(*ps) > kept && (*ps)[0].landed && (*ps)[0].into == (*ps)[1].into {
		*ps = rest(*ps)
	}
	*ps = append(*ps, p)
}

func (ps pieces) landed() bool {
	return !slices.ContainsFunc(ps, func(p *piece) bool { return !p.landed && len(p.data) > 0 })
}

// checkLanded demands that pieces are in memory, as what the QP has just done promises.
func (q *queue) checkLanded(ps pieces, into *probe.Receive, of fmt.Stringer, promise string) {
	for _, p := range ps {
		if into == nil && p.buffer.sges == nil {
			continue // a SEND is judged by its own CQE
		}
		if g := q.node.missing(p, into); g != nil {
			r, _ := of.(*probe.Request)
			q.failOn(ruleDataFirst, r, "%s before %v of %v was in memory", promise, g, of)
			return
		}
	}
}
