package monitor

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"sort"
	"time"

	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/probe"
)

// responder follows the receiving side of a QP, as if it accepted every packet
// that arrives in order.
type responder struct {
	*queue // nil until the QP reaches RTR

	// confused is set by traffic that the rules leave open, such as two versions of a packet.
	confused bool
	// expected is the first PSN not yet arrived in order, and highest the last that arrived at all.
	expected, highest probe.Seq
	// acked is after the last PSN that the QP has acknowledged.
	acked      probe.Seq
	duplicates bool
	skip       *Violation
	// nakked is the PSN of the last sequence NAK, until that PSN arrives again.
	nakked *probe.Seq

	open   *message
	recent []*message
	// Of the whole messages: all, the writes, and the READs and atomics that count.
	messages, writes, reads int
	// Whole messages that still lack their CQE, their place in memory, or a response.
	due, readsDue, unplaced, unanswered []*message
	// taken counts the completed receives.
	taken uint16

	// For diagnosis: UC and UD messages that found no receive.
	unreceived int
}

// message is a request as it reaches the responder.
type message struct {
	head, tail roce.Frame // its first and last packet, without payload
	first, end probe.Seq
	// number is its MSN; write counts the writes up to it.
	number, write int
	length        int
	// The spans of a SEND are known from its CQE.
	transfer

	streamed probe.Seq // after a READ's latest response
	resumed  bool      // a READ that has been asked for again
	original *uint64   // an atomic's result
}

func (m *message) String() string {
	return fmt.Sprintf("the %v of %d bytes at PSN %d", m.kind(), m.length, m.first.PSN())
}

// kind returns the kind of CQE that would report the message.
func (m *message) kind() layout.Entry {
	switch op := m.head.Opcode; {
	case op.IsSend():
		return layout.EntryRecv
	case op.IsWrite() && m.tail.Opcode.Has(roce.ImmDt):
		return layout.EntryWriteImm
	case op.IsWrite():
		return layout.EntryRemoteWrite
	case op == roce.ReadRequest:
		return layout.EntryRemoteRead
	}
	return layout.EntryRemoteAtomic
}

func (q *responder) start(owner *queue) {
	first := probe.Seq(owner.Context.RQPSN)
	*q = responder{queue: owner, confused: owner.node.stranger, expected: first, highest: first - 1, acked: first, taken: q.taken}
}

// followed reports whether the monitor knows every message that the QP may have accepted.
func (q *responder) followed() bool {
	return q.queue != nil && !q.confused && !q.Foreign && !q.hidden() &&
		(q.Context.Service != layout.ServiceUD || !q.node.Loopback)
}

// arrived follows a request packet.
func (q *responder) arrived(s *probe.Sighting) {
	if !q.followed() {
		return
	}
	f, seq := s.Frame, q.expected.Near(s.Frame.PSN)
	q.highest = max(q.highest, seq)
	if q.nakked != nil && *q.nakked == seq {
		q.nakked = nil
	}
	switch {
	case !q.Reliable() && f.Opcode.First():
		q.open = nil
	case !q.Reliable() && (q.open == nil || seq != q.expected), seq > q.expected:
		return
	case seq < q.expected:
		q.repeated(f, seq)
		return
	case f.Opcode.First() != (q.open == nil):
		q.confused = true
		return
	}

	if q.open == nil {
		q.open = q.begin(s, seq)
	}
	m := q.open
	m.tail, m.length, m.end = *f, m.length+len(f.Payload), max(m.end, seq+1)
	if m.tail.Payload = nil; m.data != nil {
		m.data = append(m.data, f.Payload...)
	}
	if m.length > maxKept {
		m.data = nil
	}
	if q.expected = m.end; f.Opcode.Last() {
		q.open = nil
		q.finish(m)
	}
}

func (q *responder) begin(s *probe.Sighting, seq probe.Seq) *message {
	f := s.Frame
	m := &message{head: *f, first: seq, end: seq + 1, number: q.messages + 1, transfer: transfer{data: []byte{}, since: s.Time}}
	m.head.Payload = nil
	length := int(f.Length)
	switch {
	case f.Opcode.Has(roce.DETH):
		const ipStart, ipBytes = 14, 20
		m.data = append(make([]byte, layout.GRHBytes-ipBytes), s.Data[ipStart:][:ipBytes]...)
		m.length = layout.GRHBytes
	case f.Opcode.Has(roce.AtomicETH):
		length, m.length, m.data = 8, 8, nil
	case f.Opcode == roce.ReadRequest:
		m.length, m.end, m.data = length, seq+probe.Seq(roce.Packets(length, q.MTU())), nil
	}
	if span, ok := q.Adapter.Translate(f.RKey, f.Address, length); ok && length > 0 {
		m.spans = []probe.Span{span}
	}
	if q.Reliable() {
		q.recent = append(q.recent[max(0, len(q.recent)-4*layout.SendWindow):], m)
	}
	return m
}

// finish says what must come of a message that has arrived whole.
func (q *responder) finish(m *message) {
	q.messages++
	reported, takes := true, false
	switch m.kind() {
	case layout.EntryRecv:
		takes = true
	case layout.EntryWriteImm, layout.EntryRemoteWrite:
		q.writes++
		m.write, m.spans = q.writes, probe.Cut(m.spans, 0, m.length)
		reported = m.kind() == layout.EntryWriteImm || q.Context.NotifyWrites
		takes = m.kind() == layout.EntryWriteImm && !q.Context.ImmWithoutRecv
		if q.Reliable() {
			q.unplaced = append(q.unplaced, m)
		}
	default:
		q.unanswered = append(q.unanswered, m)
		q.reads += min(m.length, 1)
		reported = q.Context.NotifyReads && m.length > 0
	}
	switch {
	case reported && m.kind() == layout.EntryRemoteRead:
		q.readsDue = append(q.readsDue, m)
	case reported:
		q.due = append(q.due, m)
	}
	if rq := q.RecvQueue(); takes && !q.Reliable() && rq != nil && rq.Waiting() == 0 {
		q.unreceived++
	}
}

// repeated follows a duplicate.
func (q *responder) repeated(f *roce.Frame, seq probe.Seq) {
	q.duplicates = true
	m := q.messageAt(seq)
	switch {
	case m == nil:
	case f.Opcode.IsSend() != m.head.Opcode.IsSend(), f.Opcode.IsWrite() != m.head.Opcode.IsWrite():
		q.confused = true
	case f.Opcode == roce.ReadRequest:
		m.resumed = true
	case m.data != nil && len(f.Payload) > 0:
		offset := min(int(seq-m.first)*q.MTU(), len(m.data))
		if !bytes.HasPrefix(m.data[offset:], f.Payload) {
			m.data = nil // the sender's buffer has changed
		}
	}
}

func (q *responder) messageAt(seq probe.Seq) *message {
	i := sort.Search(len(q.recent), func(i int) bool { return q.recent[i].end > seq })
	if i == len(q.recent) || q.recent[i].first > seq {
		return nil
	}
	return q.recent[i]
}

// responded judges a response that the QP sends.
func (q *responder) responded(s *probe.Sighting) {
	if !q.followed() {
		return
	}
	f, seq := s.Frame, q.expected.Near(s.Frame.PSN)
	covered := seq + 1
	if f.Opcode == roce.Acknowledge && !f.Syndrome.IsAck() {
		covered = seq
	}
	if covered > q.expected {
		q.fail(ruleResponse, "sent %v, but PSN %d has not arrived in order", f, q.expected.PSN())
		return
	}
	q.checkMSN(f, seq, covered)

	m := q.messageAt(seq)
	switch {
	case f.Opcode == roce.Acknowledge:
		q.checkAcknowledge(f, seq)
	case m == nil, f.Opcode.IsReadResponse() != (m.kind() == layout.EntryRemoteRead),
		!f.Opcode.IsReadResponse() && m.kind() != layout.EntryRemoteAtomic:
		q.fail(ruleResponse, "sent %v, which answers no such request", f)
		return
	case f.Opcode.Has(roce.AETH) && !f.Syndrome.IsAck():
		q.fail(ruleResponse, "sent a NAK's syndrome in %v", f)
	case f.Opcode == roce.AtomicAcknowledge:
		q.checkOrdered(m, s.Time)
		q.checkAtomic(s, m)
	default:
		q.checkOrdered(m, s.Time)
		q.checkReadResponse(s, m, seq)
	}

	for len(q.unanswered) > 0 && q.unanswered[0].end <= covered {
		if passed := q.unanswered[0]; (passed != m || f.Opcode == roce.Acknowledge) && !q.duplicates {
			q.skipped("sent %v before the response to %v", f, passed)
		}
		q.unanswered = q.unanswered[1:]
	}
	q.acked = max(q.acked, covered)
}

// skipped notes a response that is missing. That is no fault if its data could
// not be read, which shows only later, as the QP fails.
func (q *responder) skipped(format string, args ...any) {
	if q.skip == nil {
		q.skip = &Violation{ruleResponse, q.node.monitor.now, fmt.Sprintf("%v %s", q.QP, fmt.Sprintf(format, args...)), q.node.Port, int(q.Number), None, ""}
	}
}

func (q *responder) checkMSN(f *roce.Frame, seq, covered probe.Seq) {
	if !f.Opcode.Has(roce.AETH) {
		return
	}
	if f.Opcode != roce.Acknowledge {
		covered = seq // a replayed response may carry an old MSN
	}
	least := 0
	if m := q.messageAt(covered - 1); m != nil {
		if least = m.number; m.end > covered || m == q.open {
			least--
		}
	}
	if msn := roce.PSN(f.MSN - q.Context.MSN).Add(0); msn.Sub(roce.PSN(least).Add(0)) < 0 && least > 0 || msn.Sub(roce.PSN(q.messages).Add(0)) > 0 {
		q.fail(ruleResponse, "sent %v; the MSN must be from %d to %d", f, least, q.messages)
	}
}

func (q *responder) checkAcknowledge(f *roce.Frame, seq probe.Seq) {
	switch syndrome := f.Syndrome; {
	case len(f.Payload) > 0:
		q.fail(ruleResponse, "sent payload in %v", f)
	case syndrome.IsAck():
	case seq < q.acked && syndrome <= roce.NakSequence:
		q.fail(ruleResponse, "sent %v, though it has acknowledged that PSN", f)
	case syndrome.IsRNR() && syndrome != roce.RNRNak|roce.Syndrome(q.Context.MinRNRTimer):
		q.fail(ruleResponse, "sent %v; its min_rnr_timer is %d", f, q.Context.MinRNRTimer)
	case syndrome.IsRNR():
	case syndrome == roce.NakSequence && q.highest <= seq:
		q.fail(ruleResponse, "sent %v, but no later PSN has arrived", f)
	case syndrome == roce.NakSequence && q.nakked != nil && *q.nakked == seq && seq == q.expected:
		q.fail(ruleResponse, "sent a second %v for one gap", f)
	case syndrome == roce.NakSequence:
		q.nakked = &seq
	case syndrome < roce.NakSequence || syndrome > roce.NakRemoteOp:
		q.fail(ruleResponse, "sent the reserved syndrome %#02x", uint8(syndrome))
	default:
		q.failed("it answered PSN %d with %v", f.PSN, syndrome)
	}
}

func (q *responder) checkReadResponse(s *probe.Sighting, m *message, seq probe.Seq) {
	f, offset := s.Frame, int(seq-m.first)*q.MTU()
	first := seq == m.first || m.resumed && f.Opcode.First()
	wrong := mismatch(
		field{"payload length", len(f.Payload), min(m.length-offset, q.MTU())},
		field{"a first packet", f.Opcode.First(), first},
		field{"a last packet", f.Opcode.Last(), seq == m.end-1},
	)
	if !first && !m.resumed && seq != m.streamed {
		q.skipped("sent %v without the packet before it", f)
	}
	if m.streamed = seq + 1; wrong != "" {
		q.fail(ruleResponse, "sent %s, in %v for %v", wrong, f, m)
		return
	}
	q.checkGathered(transfer{spans: probe.Cut(m.spans, offset, len(f.Payload)), data: f.Payload, since: m.since}, s)
}

func (q *responder) checkAtomic(s *probe.Sighting, m *message) {
	old := s.Frame.Original
	if m.original != nil {
		if old != *m.original {
			q.fail(ruleResponse, "answered %v with %#x, and now with %#x", m, *m.original, old)
		}
		return
	}
	m.original = &old
	q.checkGathered(transfer{spans: m.spans, data: binary.LittleEndian.AppendUint64(nil, old), since: m.since}, s)

	result := old + m.head.SwapAdd
	if m.head.Opcode == roce.CompareSwap {
		if result = old; old == m.head.Compare {
			result = m.head.SwapAdd
		}
	}
	if result != old {
		m.data = binary.LittleEndian.AppendUint64(nil, result)
		at := sort.Search(len(q.unplaced), func(i int) bool { return q.unplaced[i].first > m.first })
		q.unplaced = slices.Insert(q.unplaced, at, m)
	}
}

// checkOrdered demands that a READ or atomic has waited for all earlier writes.
func (q *responder) checkOrdered(m *message, now time.Duration) {
	q.checkPlaced(func(earlier *message) bool { return earlier.first < m.first }, "answered "+m.String())
	for _, earlier := range q.due {
		if earlier.first < m.first && earlier.until == 0 {
			earlier.until = now
		}
	}
}

// checkPlaced demands that the oldest writes and atomics, while owed holds, are in memory.
func (q *responder) checkPlaced(owed func(*message) bool, promise string) {
	for ; len(q.unplaced) > 0 && owed(q.unplaced[0]); q.unplaced = q.unplaced[1:] {
		m := q.unplaced[0]
		if q.healthy() {
			q.checkLanded(m.transfer, m, promise)
		}
		m.data = nil
	}
}

func (q *responder) settle() {
	if !q.followed() {
		return
	}
	if !q.Reliable() {
		q.due = nil
		return
	}
	if m := q.node.monitor; m.violation == nil && q.healthy() {
		m.violation = q.skip
	}
	q.checkPlaced(func(m *message) bool { return m.end <= q.acked }, "went idle")
	for _, due := range [][]*message{q.due, q.readsDue} {
		if len(due) > 0 && due[0].end <= q.acked && q.healthy() {
			q.fail(ruleCQE, "acknowledged %v, and went idle without its CQE", due[0])
		}
	}
}
