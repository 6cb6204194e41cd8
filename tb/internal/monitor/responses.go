package monitor

import (
	"slices"
	"time"

	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/probe"
)

// answers follows the READs and atomics of a responder.
type answers struct {
	// recorded holds those that a duplicate could still be answered from.
	recorded, unanswered []*message
	// skip is a response that is missing. That is no fault if its data could not be
	// read, which shows only later, as the QP fails.
	skip *Violation
	// replays counts this spell's duplicates of them.
	replays int
}

// answer is the state of one READ's or atomic's responses.
type answer struct {
	onRecord bool
	// asked is when a copy last arrived, and readable when the QP's earlier writes had landed.
	asked, readable time.Duration
	spans           []probe.Span
	// asks holds what duplicates have asked for in this spell.
	asks []ask
	// streamed is after the latest response.
	streamed   probe.Seq
	replayOwed bool
	// deferrable says that it may have found no entry, and deferred that a NAK has asked for it again.
	deferrable, deferred bool
}

// An ask is a run of responses: its first PSN, and its bytes within the READ.
type ask struct {
	seq            probe.Seq
	offset, length int
}

// record follows a READ or atomic that has been accepted.
func (q *responder) record(a *arrival, m *message) {
	// Those that have not been answered may turn out not to have been accepted.
	for len(q.recorded) > 2*layout.MaxReads+len(q.unanswered) {
		q.recorded[0].onRecord = false
		q.recorded = rest(q.recorded)
	}
	m.answer = &answer{onRecord: true, readable: m.since, spans: q.node.regions.spans(m.buffer, 0, m.fetched())}
	if last := len(q.unanswered) - 1; last >= 0 {
		m.deferrable, m.deferred = q.unanswered[last].deferrable, q.unanswered[last].deferred
	}
	q.recorded, q.unanswered = append(q.recorded, m), append(q.unanswered, m)
	m.deferrable = m.deferrable || q.node.poolMayBeEmpty()
	if m.atomic != nil {
		q.permitAtomic(a, m)
	} else {
		q.permitRead(m)
	}
}

func (q *responder) permitAtomic(a *arrival, m *message) {
	t := &q.node.placements
	t.permits = append(t.permits, &permit{queue: q.queue, lane: &q.lane, mark: a.mark, atomic: m.atomic})
	q.node.atomics.watch(m.atomic)
}

func (q *responder) permitRead(m *message) {
	listed := m.asked > q.node.Rested
	if m.asked = q.node.now; !listed && m.fetched() > 0 {
		q.node.addSource(source{queue: q.queue, buffer: m.buffer, spans: m.spans, read: m})
	}
}

// wrote follows the landing of a packet, which later READs must see.
func (q *responder) wrote(seq probe.Seq) {
	for _, m := range q.unanswered {
		if m.first > seq {
			m.readable = q.node.now
		}
	}
}

func (q *answers) recordAt(seq probe.Seq) *message {
	for _, m := range slices.Backward(q.recorded) {
		if m.first <= seq && seq < m.end {
			return m
		}
	}
	return nil
}

// repeated follows a packet that may be a duplicate. If it surely is, it must be answered.
func (q *responder) repeated(a *arrival, p probe.Packet, seq probe.Seq, sure bool) {
	confirmed, m := p.Opcode.IsConfirmed() && q.Adapter.Identity.Flush, q.recordAt(seq)
	read := p.Opcode == roce.ReadRequest || confirmed
	if m != nil {
		q.replays++
	}
	if confirmed && m != nil && p != m.head {
		p.Length, p.Payload = 0, 0 // it may pass for an empty READ
	}
	switch {
	case !read && !p.Opcode.Has(roce.AtomicETH):
		q.duplicateOwed = q.duplicateOwed || sure && a.AckReq
		return
	case m == nil || read != (m.atomic == nil):
		return
	case confirmed && p == m.head:
	case read && !q.askAgain(m, p, seq):
		return
	case read:
		q.permitRead(m)
	}
	m.replayOwed = m.replayOwed || sure && !q.node.poolMayBeEmpty()
}

// askAgain reports whether a duplicate READ is to be answered, and notes with what.
func (q *responder) askAgain(m *message, p probe.Packet, seq probe.Seq) bool {
	tail := func(seq probe.Seq) ask {
		offset := int(seq-m.first) * q.MTU()
		return ask{seq, offset, m.fetched() - offset}
	}
	asks := []ask{tail(seq)}
	if q.Adapter.Identity.StrictTransport {
		offset, end := p.Address-m.head.Address, seq+probe.Seq(roce.Packets(int(p.Length), q.MTU()))
		switch {
		case p.Payload > 0 || end > m.end:
			return false
		case p.Length == 0:
			// Its address and key are not known here, so it may be answered and need not be.
			m.asks = append(m.asks, ask{seq, 0, 0}, tail(end))
			return false
		case p.RKey != m.head.RKey || offset > uint64(m.fetched()) || int(p.Length) > m.fetched()-int(offset):
			return false
		}
		// If it cuts the first answer short, the rest of that follows.
		if asks[0] = (ask{seq, int(offset), int(p.Length)}); end < m.end {
			asks = append(asks, tail(end))
		}
	}
	for _, ask := range asks {
		if !slices.Contains(m.asks, ask) {
			m.asks = append(m.asks, ask)
		}
	}
	return true
}

func (q *answers) settle() {
	for _, m := range q.recorded {
		m.asks, m.replayOwed = nil, false
	}
	q.skip, q.replays = nil, 0
}

// responded judges a response that the QP sends.
func (q *responder) responded(s *probe.Sighting) {
	f, seq := s.Frame, q.expected.Near(s.Frame.PSN)
	fatal := f.Opcode == roce.Acknowledge && f.Syndrome > roce.NakSequence
	switch {
	case !q.started:
		q.fail(ruleResponse, "sent %v before it was in RTR", f)
		return
	case !q.followed():
		if fatal {
			q.failed("it answered PSN %d with %v", f.PSN, f.Syndrome)
		}
		return
	}
	covered := seq + 1
	if f.Opcode == roce.Acknowledge && !f.Syndrome.IsAck() {
		covered = seq
	}
	if covered > q.expected {
		if i := slices.IndexFunc(q.refusals, func(r *refusal) bool { return r.seq == q.expected }); i >= 0 {
			q.fail(ruleRefusal, "sent %v, though it must refuse PSN %d: %s", f, q.expected.PSN(), q.refusals[i].why)
		}
		q.fail(ruleResponse, "sent %v, but PSN %d has not arrived in order", f, q.expected.PSN())
		return
	}
	m := q.recordAt(seq)
	q.checkMSN(f, m, covered)

	switch {
	case f.Opcode == roce.Acknowledge:
		q.checkAcknowledge(s, seq)
	case m == nil, f.Opcode.IsReadResponse() != (m.atomic == nil):
		q.fail(ruleResponse, "sent %v, which answers no such request", f)
		return
	case f.Opcode.Has(roce.AETH) && !f.Syndrome.IsAck():
		q.fail(ruleResponse, "sent a NAK's syndrome in %v", f)
	default:
		q.checkPlaced(func(earlier *message) bool { return earlier.first <= m.first }, "answered a READ, an atomic or a FLUSH")
		if m.atomic != nil {
			q.checkAtomic(m, f.Original)
		} else {
			q.checkReadResponse(s, m, seq)
		}
		m.replayOwed = m.replayOwed && !f.Opcode.Last()
		q.confirm(m.end)
	}

	for len(q.unanswered) > 0 && q.unanswered[0].end <= covered {
		if passed := q.unanswered[0]; passed != m || f.Opcode == roce.Acknowledge {
			q.skipped("sent %v before the response to %v", f, passed)
		}
		q.unanswered = rest(q.unanswered)
	}
	q.confirm(covered)
	q.acked, q.duplicateOwed = max(q.acked, covered), false
}

func (q *responder) skipped(format string, args ...any) {
	if q.skip == nil {
		q.skip = q.violation(ruleResponse, nil, format, args...)
	}
}

func (q *responder) checkMSN(f *roce.Frame, answered *message, covered probe.Seq) {
	if !f.Opcode.Has(roce.AETH) {
		return
	}
	least := 0
	switch st := q.stepAt(covered - 1); {
	case f.Opcode != roce.Acknowledge && answered != nil:
		least = answered.number - 1 // some adapters count a READ once it has been answered
	case st != nil && st.packet.Opcode.Last() && st.end == covered:
		least = st.message.number
	case st != nil:
		least = st.message.number - 1
	}
	msn, base := roce.PSN(f.MSN), roce.PSN(q.Context.MSN)
	if msn.Sub(base.Add(least)) < 0 && least > 0 || msn.Sub(base.Add(q.messages)) > 0 {
		q.fail(ruleResponse, "sent %v; the MSN must be from %d to %d", f, base.Add(least), base.Add(q.messages))
	}
}

func (q *responder) checkAcknowledge(s *probe.Sighting, seq probe.Seq) {
	switch f, syndrome := s.Frame, s.Frame.Syndrome; {
	case len(f.Payload) > 0:
		q.fail(ruleResponse, "sent payload in %v", f)
	case syndrome.IsAck():
	case seq < q.acked && syndrome <= roce.NakSequence:
		q.fail(ruleResponse, "sent %v, though it has acknowledged that PSN", f)
	case syndrome.IsRNR():
		q.checkRNR(s, seq)
	case syndrome == roce.NakSequence && q.asksAgain(seq):
		s.Cause = "too many READs and atomics are waiting for their responses"
		q.lastNAK = seq
	case syndrome == roce.NakSequence && (seq < q.gapFrom || seq >= q.gapTo):
		q.fail(ruleResponse, "sent %v, but no later PSN has arrived before that one", f)
	case syndrome == roce.NakSequence && seq == q.lastNAK && q.dropped > 0:
		s.Cause = "the resend has found no room"
		q.dropped--
	case syndrome == roce.NakSequence && seq == q.lastNAK:
		q.fail(ruleResponse, "sent a second NAK for one gap: %v", f)
	case syndrome == roce.NakSequence:
		s.Cause, q.lastNAK, q.gapOwed = "a later packet has arrived before this one", seq, q.gapOwed && seq != q.expected
	case syndrome < roce.NakSequence || syndrome > roce.NakRemoteOp:
		q.fail(ruleResponse, "sent the reserved syndrome %#02x", uint8(syndrome))
	default:
		if s.Cause = q.fatalCause(syndrome, seq); s.Cause == "" {
			q.blameNAK(f, seq)
		}
		q.nakked = true
		q.failed("it answered PSN %d with %v: %s", f.PSN, syndrome, s.Cause)
	}
}

func (q *responder) checkRNR(s *probe.Sighting, seq probe.Seq) {
	f, shy := s.Frame, q.shy[seq]
	if timer := uint8(f.Syndrome - roce.RNRNak); timer != q.Context.MinRNRTimer && timer != q.before.MinRNRTimer {
		q.fail(ruleResponse, "sent %v; its min_rnr_timer is %d", f, q.Context.MinRNRTimer)
	}
	if shy == nil || shy.copies == 0 {
		q.fail(ruleRefusal, "sent %v, though that packet lacks neither a receive nor room in a CQ", f)
		return
	}
	if s.Cause = "no receive is posted"; !shy.noReceive {
		s.Cause = "the CQ is full"
		if ring := q.node.ring(q.Adapter.CQ(q.Context.RecvCQ)); ring != nil && ring.pushedBack == nil {
			ring.pushedBack = q.violation(ruleRefusal, nil, "sent %v, though %v had room", f, ring.CQ)
		}
	}
	q.lastNAK = seq
	if shy.copies--; shy.copies == 0 {
		q.undo(seq)
	}
	q.balked = shy.copies > 0
}

// fatalCause says why the QP may answer a PSN with a NAK that fails it, or returns "".
func (q *responder) fatalCause(nak roce.Syndrome, seq probe.Seq) string {
	if i := slices.IndexFunc(q.refusals, func(r *refusal) bool { return r.seq == seq && r.nak == nak }); i >= 0 {
		return q.refusals[i].why
	}
	m := q.recordAt(seq)
	if st := q.stepAt(seq); st != nil {
		m = st.message
	}
	switch sends := m != nil && m.head.Opcode.IsSend(); {
	case nak == roce.NakRemoteOp && q.recvHurt:
		return "a bus error"
	case nak == roce.NakRemoteAccess && m != nil:
		return q.keyDoubt(m)
	case nak == roce.NakInvalidRequest && sends:
		_, why := q.pool().anyFault(m.length, tooShort)
		return why
	case nak == roce.NakRemoteOp && sends:
		_, why := q.pool().anyFault(0, unusable)
		return why
	case nak == roce.NakRemoteOp && q.nakked:
		return q.failure // what follows a failure is refused too
	}
	return ""
}

func (q *responder) blameNAK(f *roce.Frame, seq probe.Seq) {
	if i := slices.IndexFunc(q.refusals, func(r *refusal) bool { return r.seq == seq && r.certain }); i >= 0 {
		q.fail(ruleRefusal, "sent %v, not %v: %s", f, q.refusals[i].nak, q.refusals[i].why)
	}
	q.fail(ruleRefusal, "sent %v, and had no cause for it", f)
}

// checkReadResponse demands that a packet belongs to the READ's first answer or to that of a duplicate.
func (q *responder) checkReadResponse(s *probe.Sighting, m *message, seq probe.Seq) {
	f, mtu := s.Frame, q.MTU()
	if !f.Opcode.First() && seq != m.streamed {
		q.skipped("sent %v without the packet before it", f)
	}
	m.streamed = seq + 1
	var spans []probe.Span
	for i := len(m.asks); i >= 0; i-- {
		ask := ask{m.first, 0, m.fetched()}
		if i > 0 {
			ask = m.asks[i-1]
		}
		sent := int(seq-ask.seq) * mtu
		left := ask.length - sent
		if sent < 0 || sent > 0 && left <= 0 || len(f.Payload) != min(left, mtu) || f.Opcode.First() != (sent == 0) || f.Opcode.Last() != (left <= mtu) {
			continue
		}
		if spans = probe.Cut(m.spans, ask.offset+sent, len(f.Payload)); q.node.sources.history.find(spans, f.Payload, m.readable) == nil {
			return
		}
	}
	if spans == nil {
		q.fail(ruleResponse, "sent %v, whose opcode or length fits no request for %v", f, m)
	}
	q.checkGathered(s, nil, spans, m.readable)
}
