package monitor

import (
	"bytes"
	"slices"
	"time"

	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/probe"
)

// requester follows the sending side of a QP.
type requester struct {
	*queue
	started bool
	// confused is set by a response that the adapter may take for that of a packet
	// sent later. It ends the checks that rest on responses, until a reset.
	confused bool
	lane     lane

	// The adapter's oldest unacknowledged PSN is at most acked. At a rest it is at
	// least sure, and at the last one it was at least settled.
	settled, sure, acked probe.Seq
	// The frame with the number advancedBy has last moved acked, from advancedFrom.
	advancedBy   int
	advancedFrom probe.Seq
	// cursor is after the last packet sent, and fresh after all that ever were.
	cursor, fresh probe.Seq
	// asked says whether the last packet sent must be answered.
	asked bool
	// unasked counts the packets in a row that need not be.
	unasked int
	// fetches holds the unfinished requests that need a response of their own.
	fetches []*fetch
	// births holds when each unfinished request was first sent.
	births []birth
	// endings holds the errors that responses may cause, and ending the one that they must.
	endings []ending
	ending  *ending
	// cqeOwed is the latest signaled request that is surely acknowledged.
	cqeOwed *probe.Request
	// hurt holds the requests whose payload a bus error may have hit.
	hurt []*probe.Request

	recovery
	timer timer

	// draining is set from drain_qp until its event, and drained from there until the QP is resumed.
	draining, drained bool
	// flushing is set by an error CQE. On UC and UD it lasts until the QP has been
	// resumed; if an error crosses that command, flushingAgain leaves it open.
	flushing, resumed, flushingAgain bool
	// mayJump lets the first PSN after an error or a looped datagram be any.
	mayJump bool
	// unsent holds UC and UD requests that completed before their last frame left.
	unsent []*probe.Request

	// For diagnosis.
	latest  *probe.Request
	rnrNAKs int
}

// fetch is a READ, an atomic, a FLUSH, an ATOMIC WRITE, or what trails a delivery completion.
type fetch struct {
	*probe.Request
	pieces pieces
}

type birth struct {
	*probe.Request
	end  probe.Seq
	time time.Duration
	// answered is the frame that has acknowledged it.
	answered int
}

func (q *requester) start() {
	q.started = true
	q.settled, q.sure, q.acked, q.cursor, q.fresh = q.Next, q.Next, q.Next, q.Next, q.Next
	q.tries = map[probe.Seq]*tries{}
}

// followed reports whether the monitor knows every response that the QP may have acted on.
func (q *requester) followed() bool { return q.started && !q.confused && !q.hidden() }

// recontext gives up if the timer or the retry counts change under packets that are outstanding.
func (q *requester) recontext(old *layout.QPContext) {
	c := &q.Context
	q.confused = q.confused || q.sure < q.fresh && q.Reliable() && (c.Timeout != old.Timeout || c.RetryCnt != old.RetryCnt || c.RNRRetry != old.RNRRetry)
}

// sent judges a request packet.
func (q *requester) sent(s *probe.Sighting, r *probe.Request) {
	if !q.started {
		q.failOn(ruleRequest, r, "sent %v before it was in RTS", r)
		return
	}
	seq := r.First.Near(s.Frame.PSN)
	q.latest, q.asked = r, s.Frame.AckReq || r.NeedsResponse(seq)
	q.checkPacket(s, r, int(seq-r.First))
	q.passLocals(r)
	q.node.bins.hitFrame(r, s.Fault)

	switch {
	case seq < q.cursor && q.Reliable():
	case seq != q.cursor && (seq > q.acked || !q.Reliable()) && !q.mayJump && !q.confused:
		q.failOn(ruleSequence, r, "sent PSN %d where %d was next, in %v", seq.PSN(), q.cursor.PSN(), s.Frame)
	}
	if q.Reliable() {
		q.transmitted(s, r, seq)
		q.checkAsked(r, seq)
	}
	if seq == r.First && seq >= q.fresh && q.drained {
		q.failOn(ruleSequence, r, "started %v after it had reported the send queue drained", r)
	}
	if q.Reliable() && seq >= q.fresh {
		q.checkAdmitted(r, seq)
	}
	if q.cursor, q.mayJump = seq+1, q.Context.Service == layout.ServiceUD && q.Adapter.Loopback; r.Control.Opcode == layout.WorkRead {
		q.cursor = r.End()
	}
	q.fresh = max(q.fresh, q.cursor)
}

// checkAsked demands a request for an ACK in each half of the send window, or a long message would stop for every one.
func (q *requester) checkAsked(r *probe.Request, seq probe.Seq) {
	if q.unasked++; q.asked || seq != q.cursor {
		q.unasked = 0
	} else if q.unasked > layout.SendWindow/2 {
		q.failOn(ruleSequence, r, "sent %d packets of %v in a row without asking for an ACK", q.unasked, r)
	}
}

// checkPacket holds the nth packet of a request against its WQE.
func (q *requester) checkPacket(s *probe.Sighting, r *probe.Request, n int) {
	f, wrong := s.Frame, ""
	if _, why := q.flaw(r); why != "" {
		q.failOn(ruleCause, r, "sent %v, though %s", r, why)
		return
	}
	qkey := r.QKey
	switch {
	case q.OnWire() == layout.ManagementQPN:
		qkey = layout.ManagementQKey
	case qkey>>31 == 1 && f.QKey != q.before.QKey:
		qkey = q.Context.QKey
	case qkey>>31 == 1:
		qkey = f.QKey
	}
	switch got, want := probe.PacketOf(f), r.Packet(n); {
	case got != want:
		wrong = mismatch(
			field{"opcode", got.Opcode, want.Opcode},
			field{"payload length", got.Payload, want.Payload},
			field{"solicited bit", got.Solicited, want.Solicited},
			field{"address", got.Address, want.Address},
			field{"R_Key", got.RKey, want.RKey},
			field{"RETH length", int(got.Length), int(want.Length)},
			field{"swap or add value", got.SwapAdd, want.SwapAdd},
			field{"compare value", got.Compare, want.Compare},
			field{"immediate", got.Imm, want.Imm},
			field{"placement", got.Placement, want.Placement},
			field{"selectivity", got.Selectivity, want.Selectivity},
		)
	case f.Opcode.Has(roce.DETH) && f.QKey != qkey:
		wrong = mismatch(field{"Q_Key", f.QKey, qkey})
	case q.Reliable() && !q.asked && n == r.PSNs()-1, !q.Reliable() && f.AckReq:
		wrong = mismatch(field{"AckReq", f.AckReq, q.Reliable()})
	}
	if wrong != "" {
		q.failOn(ruleRequest, r, "sent %s, in packet %d of %v (PSN %d)", wrong, n+1, r, f.PSN)
		return
	}

	offset := n * q.MTU()
	switch {
	case len(f.Payload) == 0:
	case r.Inline == nil && offset+len(f.Payload) > q.local(r).length():
		q.failOn(ruleCause, r, "sent bytes of %v that its SGEs do not hold", r)
	case r.Inline == nil:
		q.checkGathered(s, r, probe.Cut(r.Spans, offset, len(f.Payload)), r.Rung)
	case !bytes.HasPrefix(r.Inline[offset:], f.Payload):
		i := firstDifference(r.Inline[offset:], f.Payload)
		q.failOn(rulePayload, r, "sent %#02x for byte %d of %v, which holds %#02x", f.Payload[i], offset+i, r, r.Inline[offset+i])
	}
}

// outstanding counts the READs and atomics before a PSN that have not been answered,
// and reports whether one of them is more than a delivery completion's.
func (q *requester) outstanding(before probe.Seq) (count int, fetching bool) {
	for _, f := range slices.Backward(q.fetches) {
		if f.End() <= q.acked {
			break
		}
		if f.End() <= before {
			count, fetching = count+1, fetching || f.Fetches() || f.Confirmed()
		}
	}
	return count, fetching
}

// checkAdmitted judges an RC packet that is sent for the first time.
func (q *requester) checkAdmitted(r *probe.Request, seq probe.Seq) {
	switch outstanding, fetching := q.outstanding(seq); {
	case q.confused:
	case seq-q.acked >= q.window():
		q.failOn(ruleSequence, r, "sent PSN %d with %d before it unacknowledged; the window is %d", seq.PSN(), seq-q.acked, q.window())
	case seq == r.First && r.Control.Fence && fetching:
		q.failOn(ruleSequence, r, "started the fenced %v before an earlier READ or atomic was answered", r)
	case r.NeedsResponse(seq) && outstanding >= int(max(q.Context.MaxRdAtomic, q.before.MaxRdAtomic)):
		q.failOn(ruleSequence, r, "sent %v with %d READs and atomics outstanding; max_rd_atomic is %d", r, outstanding, q.Context.MaxRdAtomic)
	}
	if seq == r.First {
		q.births = append(q.births, birth{Request: r, end: r.End(), time: q.node.now})
		q.node.recorded(1)
	}
	if r.NeedsResponse(seq) {
		q.fetches = append(q.fetches, &fetch{Request: r})
	}
}

// forget drops what is kept about finished requests.
func (q *requester) forget() {
	for len(q.fetches) > 0 && q.fetches[0].Finished {
		q.fetches = rest(q.fetches)
	}
	for ; len(q.births) > 0 && q.births[0].Finished; q.births = rest(q.births) {
		q.node.backlog.free(mark{frames: q.births[0].answered})
		q.node.recorded(-1)
	}
	q.hurt = slices.DeleteFunc(q.hurt, func(r *probe.Request) bool { return r.Finished })
}

// forgetAll follows the end of a reset.
func (q *requester) forgetAll() {
	q.node.recorded(-len(q.births))
	q.births = nil
}

func (q *requester) settle() {
	q.forget()
	if q.started && q.healthy() {
		for _, r := range q.unsent {
			if r.Sent < r.PSNs() {
				q.failOn(ruleCQE, r, "completed %v, but sent only %d of its %d packets", r, r.Sent, r.PSNs())
			}
		}
		q.expireWaits()
		q.settleLocals()
		q.checkProgress()
	}
	q.settleTimer()
	q.unsent, q.endings, q.settled = nil, nil, q.sure
}
