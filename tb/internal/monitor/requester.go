package monitor

import (
	"bytes"
	"encoding/binary"
	"slices"
	"time"

	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/probe"
)

// requester follows the sending side of a QP.
type requester struct {
	*queue // nil until the QP reaches RTS

	// Responses have arrived for every PSN before acked.
	acked probe.Seq
	// cursor is after the last packet sent, and fresh after all that ever were.
	cursor, fresh probe.Seq
	// fetches holds the unfinished requests that need a response of their own.
	fetches []*fetch
	// tries holds the unfinished PSNs that have been sent again or refused.
	tries map[probe.Seq]*tries

	// What may explain going back: responses since the adapter last settled, the
	// ends of RNR waits, and one more timeout than those since timerFrom.
	prompts   int
	rnrEnds   []time.Duration
	timeouts  int
	timerFrom time.Duration

	errorNAKs []roce.Syndrome
	// drained is set from the sq_drained event until the QP is resumed.
	drained bool
	// flushing is set by the first error CQE.
	flushing bool
	// unsent holds UC and UD requests that completed before their last frame left.
	unsent []*probe.Request

	// For diagnosis.
	latest  *probe.Request
	rnrNAKs int
}

// fetch is a READ, an atomic, or the READ behind a delivery completion.
type fetch struct {
	*probe.Request
	// data is what has come back, unless that is too long or came in two versions.
	data   []byte
	unsure bool
}

type tries struct{ resends, goBacks, rnrNAKs int }

// maxKept bounds the bytes of one message that are compared one by one.
const maxKept = historyBytes

func (q *requester) start(owner *queue) {
	*q = requester{queue: owner, acked: owner.Next, cursor: owner.Next, fresh: owner.Next, tries: map[probe.Seq]*tries{}}
}

func (q *requester) triesAt(seq probe.Seq) *tries {
	if q.tries[seq] == nil {
		q.tries[seq] = &tries{}
	}
	return q.tries[seq]
}

// sent judges a request packet.
func (q *requester) sent(s *probe.Sighting, r *probe.Request) {
	if q.queue == nil {
		return
	}
	seq := r.First.Near(s.Frame.PSN)
	q.latest = r
	q.checkPacket(s, r, int(seq-r.First))
	q.node.monitor.bins.hitFrame(r, s.Fault)

	switch {
	case seq < q.cursor && q.Reliable():
		q.checkGoBack(s, r, seq)
	case seq != q.cursor && (seq > q.acked || !q.Reliable()) && !q.flushing && !q.node.Loopback:
		q.fail(ruleSequence, "sent PSN %d where %d was next, in %v", seq.PSN(), q.cursor.PSN(), s.Frame)
	}
	if q.cursor = seq + 1; r.Control.Opcode == layout.WorkRead {
		q.cursor = r.End()
	}
	switch {
	case !q.Reliable():
	case seq >= q.fresh:
		q.checkAdmitted(r, seq)
	default:
		if q.node.tally.seen[layout.CounterResentPackets]++; !r.Finished {
			q.triesAt(seq).resends++
		}
	}
	q.fresh = max(q.fresh, q.cursor)
}

// checkPacket holds the nth packet of a request against its WQE.
func (q *requester) checkPacket(s *probe.Sighting, r *probe.Request, n int) {
	f, got, want := s.Frame, probe.PacketOf(s.Frame), r.Packet(n)
	wrong := mismatch(
		field{"opcode", got.Opcode, want.Opcode},
		field{"payload length", got.Payload, want.Payload},
		field{"solicited bit", got.Solicited, want.Solicited},
		field{"address", got.Address, want.Address},
		field{"R_Key", got.RKey, want.RKey},
		field{"RETH length", int(got.Length), int(want.Length)},
		field{"swap or add value", got.SwapAdd, want.SwapAdd},
		field{"compare value", got.Compare, want.Compare},
		field{"immediate", got.Imm, want.Imm},
	)
	if wrong == "" && f.Opcode.Has(roce.DETH) {
		qkey := r.QKey
		if qkey>>31 == 1 {
			qkey = q.Context.QKey
		}
		wrong = mismatch(field{"Q_Key", f.QKey, qkey})
	}
	if wrong == "" && q.Reliable() && n == r.PSNs()-1 && !r.NeedsResponse(r.End()-1) {
		wrong = mismatch(field{"AckReq", f.AckReq, true})
	}
	if wrong != "" {
		q.fail(ruleRequest, "sent %s, in packet %d of %v (PSN %d)", wrong, n+1, r, f.PSN)
		return
	}

	offset := n * q.MTU()
	switch {
	case len(f.Payload) == 0:
	case r.Inline == nil:
		q.checkGathered(transfer{spans: probe.Cut(r.Spans, offset, len(f.Payload)), data: f.Payload, since: r.Rung}, s)
	case !bytes.HasPrefix(r.Inline[offset:], f.Payload):
		i := firstDifference(r.Inline[offset:], f.Payload)
		q.fail(rulePayload, "sent %#02x for byte %d of %v, which holds %#02x", f.Payload[i], offset+i, r, r.Inline[offset+i])
	}
}

// checkAdmitted judges a packet that is sent for the first time.
func (q *requester) checkAdmitted(r *probe.Request, seq probe.Seq) {
	outstanding, fetching := 0, false
	for _, f := range slices.Backward(q.fetches) {
		if f.End() <= q.acked {
			break
		}
		outstanding, fetching = outstanding+1, fetching || f.Fetches()
	}
	switch {
	case seq-q.acked >= layout.SendWindow:
		q.fail(ruleSequence, "sent PSN %d with %d before it unacknowledged; the window is %d", seq.PSN(), seq-q.acked, layout.SendWindow)
	case seq == r.First && r.Control.Fence && fetching:
		q.fail(ruleSequence, "started the fenced %v before an earlier READ or atomic was answered", r)
	case seq == r.First && q.drained:
		q.fail(ruleSequence, "started %v after it had reported the send queue drained", r)
	case r.NeedsResponse(seq) && outstanding >= int(q.Context.MaxRdAtomic):
		q.fail(ruleSequence, "sent %v with %d READs and atomics outstanding; max_rd_atomic is %d", r, outstanding, q.Context.MaxRdAtomic)
	}
	if r.NeedsResponse(seq) {
		q.fetches = append(q.fetches, &fetch{Request: r, unsure: r.Control.Length > maxKept})
	}
}

// checkGoBack demands a cause for the start of a resend.
func (q *requester) checkGoBack(s *probe.Sighting, r *probe.Request, seq probe.Seq) {
	timeout := roce.AckTimeout(q.Context.Timeout)
	switch ended := slices.IndexFunc(q.rnrEnds, func(end time.Duration) bool { return end <= s.Time }); {
	case ended >= 0:
		q.rnrEnds = slices.Delete(q.rnrEnds, ended, ended+1)
	case q.prompts > 0:
		q.prompts--
	case timeout > 0 && s.Time >= q.timerFrom+time.Duration(q.timeouts+1)*timeout:
		q.timeouts++
	case len(q.rnrEnds) > 0:
		q.fail(ruleResend, "sent PSN %d again %v before the end of its RNR wait", seq.PSN(), q.rnrEnds[0]-s.Time)
	default:
		q.fail(ruleResend, "sent PSN %d again, with no NAK and no timeout (%v) to cause it", seq.PSN(), timeout)
	}
	if r.Finished {
		return
	}
	// One more is allowed for a resend that began further back and was overtaken by an ACK.
	t := q.triesAt(seq)
	if t.goBacks++; t.goBacks > int(q.Context.RetryCnt)+1 && q.rnrNAKs == 0 && t.rnrNAKs == 0 {
		q.fail(ruleRetries, "went back to PSN %d %d times; retry_cnt is %d", seq.PSN(), t.goBacks, q.Context.RetryCnt)
	}
}

// answered follows a response that has arrived.
func (q *requester) answered(s *probe.Sighting) {
	if q.queue == nil {
		return
	}
	f, seq := s.Frame, q.Next.Near(s.Frame.PSN)
	// While a response is awaited, any other may show that it was lost.
	if len(q.fetches) > 0 || f.Syndrome == roce.NakSequence {
		q.prompts++
	}
	if seq >= q.fresh && !f.Opcode.Has(roce.AETH) {
		return
	}
	covered := seq
	switch {
	case f.Opcode != roce.Acknowledge:
	case f.Syndrome.IsAck():
		covered++
	case f.Syndrome > roce.NakSequence && !slices.Contains(q.errorNAKs, f.Syndrome):
		q.errorNAKs = append(q.errorNAKs, f.Syndrome)
	}
	if covered <= q.fresh {
		q.advance(covered)
	}

	switch {
	case f.Opcode != roce.Acknowledge:
		q.fetched(f, seq)
	case f.Syndrome.IsRNR() && len(s.Requests) > 0:
		q.rnrEnds = append(q.rnrEnds, s.Time+f.Syndrome.RNRDelay())
		q.node.monitor.bins.hit(s.Requests[0], faultRNR)
		if !s.Requests[0].Finished {
			q.rnrNAKs++
			q.triesAt(seq).rnrNAKs++
		}
	}
}

// advance acknowledges the PSNs before covered, up to one that needs a response of its own.
func (q *requester) advance(covered probe.Seq) {
	for ; q.acked < covered; q.acked++ {
		if r := q.RequestAt(q.acked); r == nil || r.NeedsResponse(q.acked) {
			return
		}
		q.rnrNAKs = 0
	}
}

// fetched keeps what a READ response or an atomic acknowledge brings.
func (q *requester) fetched(f *roce.Frame, seq probe.Seq) {
	i, found := slices.BinarySearchFunc(q.fetches, seq, func(f *fetch, seq probe.Seq) int {
		if seq < f.First {
			return 1
		}
		return min(int(f.End()-1-seq), 0)
	})
	if !found || seq > q.acked || !q.fetches[i].NeedsResponse(seq) {
		return
	}
	fetch, data := q.fetches[i], f.Payload
	if f.Opcode == roce.AtomicAcknowledge {
		data = binary.LittleEndian.AppendUint64(nil, f.Original)
	}
	offset := int(seq-fetch.First) * q.MTU()
	switch {
	case fetch.unsure:
	case seq == q.acked:
		fetch.data = append(fetch.data, data...)
	case offset > len(fetch.data) || !bytes.HasPrefix(fetch.data[offset:], data):
		fetch.unsure = true
	}
	if seq == q.acked {
		q.acked, q.rnrNAKs = seq+1, 0
	}
}

func (q *requester) settle() {
	if q.queue == nil {
		return
	}
	q.prompts = 0
	from := q.node.monitor.now
	if waiting := q.Unfinished(); len(waiting) > 0 {
		from = waiting[0].Rung
	}
	if from != q.timerFrom {
		q.timerFrom, q.timeouts = from, 0
	}
	for _, r := range q.unsent {
		if r.Sent < r.PSNs() && q.healthy() {
			q.fail(ruleCQE, "completed %v, but sent only %d of its %d packets", r, r.Sent, r.PSNs())
		}
	}
	q.unsent = nil
}
