package monitor

import (
	"maps"
	"slices"
	"sort"

	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/probe"
)

// responder follows the receiving side of a QP, as if it accepted every packet
// that it may accept.
type responder struct {
	*queue
	started bool
	// confused is set by traffic that the rules leave open, such as two versions of a
	// packet of which either may have been accepted. It ends the checks of this side until a reset.
	confused bool
	lane     lane

	// The adapter's expected PSN is at least firm, and at most expected. At a rest
	// it is at least sure, unless an RNR NAK says otherwise before.
	firm, sure, expected probe.Seq
	// acked is after the last PSN that the QP has acknowledged.
	acked probe.Seq
	// steps holds the accepted packets that are not known to have been acted on.
	steps []step
	// shy holds the PSNs that may draw an RNR NAK.
	shy map[probe.Seq]*shyness
	// refusals holds those that this spell may bring.
	refusals []*refusal
	obligations

	totals
	open *message
	// Messages that still lack their CQE or their place in memory.
	due, readsDue, unplaced []*message
	answers
	// longestSend is the most that a SEND of this spell has brought.
	longestSend int
	// heard is set once a packet may have reached the QP in RTR, and greeted once one surely has.
	heard, greeted bool

	unreliable
}

// obligations is what an RC responder must have sent by the next rest, and may send until then.
type obligations struct {
	// ackOwed is after the last packet that has asked for a response.
	ackOwed probe.Seq
	// refusalOwed must be answered with its NAK, and so must nakOwed, whose failure the host has been told of.
	refusalOwed *refusal
	nakOwed     *roce.Syndrome
	// closed is set once the QP has surely refused a packet, and nakked once it has sent the fatal NAK.
	closed, nakked bool
	// A sequence NAK may name a PSN from gapFrom to before gapTo.
	gapFrom, gapTo probe.Seq
	// silent says that the gap at expected may have had its NAK.
	silent, gapOwed, duplicateOwed bool
	// lastNAK is the PSN of the latest sequence or RNR NAK.
	lastNAK probe.Seq
	// balked is set from an RNR NAK that leaves open whether another copy was accepted.
	balked bool
	recall
}

// A step is an accepted packet, with what it takes to undo it.
type step struct {
	seq, end probe.Seq
	packet   probe.Packet
	verdict  verdict
	message  *message
	piece    *piece
	mark     mark
	before   totals
}

// shyness counts the copies of a packet that may still draw an RNR NAK.
type shyness struct {
	copies int
	// noReceive says that the lack of a receive is a possible reason. Otherwise the CQ must be full.
	noReceive bool
}

func (q *responder) start() {
	first := probe.Seq(q.Context.RQPSN)
	q.started, q.lane.fromPool, q.shy = true, true, map[probe.Seq]*shyness{}
	q.firm, q.sure, q.expected, q.acked, q.ackOwed, q.lastNAK = first, first, first, first, first, first-1
	q.node.replayEarly(q.Number)
	for l := range q.loopsTo {
		l.aim(q.queue)
	}
}

// followed reports whether the monitor knows every packet that the QP may have accepted.
func (q *responder) followed() bool { return q.started && !q.confused && !q.hidden() }

// rules are the parts of a context that decide a packet's fate.
func rules(c *layout.QPContext) layout.QPContext {
	return layout.QPContext{
		RemoteWrite: c.RemoteWrite, RemoteRead: c.RemoteRead, RemoteAtomic: c.RemoteAtomic, RemoteFlush: c.RemoteFlush, MaxDestRdAtomic: c.MaxDestRdAtomic,
		QKey: c.QKey, Path: layout.Path{IP: c.Path.IP},
	}
}

// recontext gives up if the rules change under packets that may still be inside.
func (q *responder) recontext(old *layout.QPContext) {
	inside := q.counts.arrivals > 0 && (!q.Reliable() || q.acked < q.expected || len(q.refusals) > 0)
	q.confused = q.confused || q.started && inside && rules(old) != rules(&q.Context)
}

// keyRegistered gives up on the QPs that may still hold a packet with a key that has only now become good.
func (n *node) keyRegistered(key uint32) {
	for _, q := range n.activeQueues {
		if slices.ContainsFunc(q.recv.refusals, func(r *refusal) bool { return r.nak == roce.NakRemoteAccess && r.key == key }) {
			q.recv.confused = true
		}
	}
}

// verdictOn judges a packet, and gives up if a command that is under way could change the verdict.
func (q *responder) verdictOn(packet probe.Packet) verdict {
	v := q.judge(&q.Context, packet, q.open)
	if q.changing() && q.before.State >= layout.StateRTR && (q.judge(&q.before, packet, q.open).refusal == nil) != (v.refusal == nil) {
		q.confused = true
	}
	if c := &q.node.command; c.running && c.Opcode == layout.CommandWriteMW && len(q.node.regions.windowByNumber) == 1 && packet.Opcode.Has(roce.IETH) ||
		namesRegion(packet) && q.node.regions.ambiguous(packet.RKey) {
		q.confused = true
	}
	return v
}

// arrived follows a request packet.
func (q *responder) arrived(a *arrival) {
	if c := &q.Context; c.Service != layout.ServiceUD && (c.State == layout.StateRTR || q.changing()) {
		q.heard, q.greeted = true, q.greeted || !a.droppable && !q.changing()
	}
	if q.confused {
		q.node.tally.allowAny(1)
		if p := q.pool(); p != nil {
			p.blind = true
		}
		return
	}
	packet, seq := probe.PacketOf(a.Frame), q.expected.Near(a.PSN)
	if !q.Reliable() {
		q.arrivedUnreliably(a, packet, seq)
		return
	}
	q.openGap(seq)
	q.mayLose(a, seq)
	switch {
	case q.closed:
		q.count(a, layout.CounterDropNotReady)
	case seq < q.firm:
		q.count(a, layout.CounterDuplicates)
		q.repeated(a, packet, seq, !a.droppable)
	case seq > q.expected:
		q.count(a, layout.CounterDropSequence)
		q.gapOwed, q.silent = q.gapOwed || !q.silent && !a.droppable, true
	case seq < q.expected:
		q.node.tally.count(false, layout.CounterDuplicates, layout.CounterDropSequence)
		q.again(a, packet, seq)
	default:
		if seq > q.firm {
			q.node.tally.allow(layout.CounterDropSequence, 1)
		}
		q.next(a, packet, seq)
	}
}

// openGap allows a sequence NAK for any PSN that may be missing before one.
func (q *responder) openGap(before probe.Seq) {
	if before <= q.sure {
		return
	}
	if q.gapFrom == q.gapTo {
		q.gapFrom = q.sure
	}
	q.gapFrom, q.gapTo = min(q.gapFrom, q.sure), max(q.gapTo, min(before, q.expected+1))
}

// next follows the first copy of a packet that may be in sequence.
func (q *responder) next(a *arrival, packet probe.Packet, seq probe.Seq) {
	v := q.verdictOn(packet)
	shy := q.mayBalk(a, v, seq)
	if isRecorded(a.Opcode) && len(q.unanswered) >= int(q.Context.MaxDestRdAtomic) {
		// An answer may have been made that has not left yet.
		excess := invalid(layout.EventQPAccessErr, "more READs and atomics than its max_dest_rd_atomic of %d", q.Context.MaxDestRdAtomic)
		excess.seq, excess.certain = seq, false
		q.refusals = append(q.refusals, excess)
	}
	if v.refusal != nil {
		v.seq, q.refusals = seq, append(q.refusals, v.refusal)
		if seq == q.sure && !a.droppable && q.refusalOwed == nil {
			q.refusalOwed, q.closed = v.refusal, seq == q.firm && !shy
		}
		return
	}
	st := step{seq: seq, packet: packet, verdict: v, mark: a.mark, before: q.totals}
	st.message, st.piece = q.accept(a, packet, seq)
	st.end, q.silent, q.gapOwed, q.refusalOwed = q.expected, false, false, nil
	q.steps = append(q.steps, st)
	q.secure(a, &st, shy)
}

// again follows another copy of a packet that the adapter may or may not have accepted.
func (q *responder) again(a *arrival, packet probe.Packet, seq probe.Seq) {
	st := q.stepAt(seq)
	if st == nil || st.seq != seq || st.packet != packet {
		// Within a READ it can only be a duplicate, or out of sequence.
		q.confused = st == nil || st.seq == seq && (seq >= q.sure || q.firm < q.sure)
		q.repeated(a, packet, seq, false)
		return
	}
	if s := q.shy[seq]; s != nil && s.copies > 0 {
		q.sure = min(q.sure, seq)
	}
	if st.piece != nil {
		q.permit(a, &q.lane, st.piece, a.payload())
	}
	if isRecorded(a.Opcode) {
		q.repeated(a, packet, seq, false)
	}
	if m := st.message; m.atomic != nil && m.atomic.original == nil {
		q.permitAtomic(a, m)
	}
	if a.Opcode.IsSend() {
		q.longestSend = max(q.longestSend, st.message.length)
	}
	q.secure(a, st, q.mayBalk(a, st.verdict, seq))
}

// mayBalk reports whether a packet may draw an RNR NAK.
func (q *responder) mayBalk(a *arrival, v verdict, seq probe.Seq) bool {
	noReceive := v.takes && q.take(!a.Opcode.Last())
	s := q.shy[seq]
	if s == nil && (noReceive || v.notifies) {
		s = &shyness{}
		q.shy[seq] = s
	}
	if s != nil {
		s.copies, s.noReceive = s.copies+1, s.noReceive || noReceive
	}
	return noReceive || v.notifies
}

// secure moves the lower bounds past a packet that the adapter cannot miss.
func (q *responder) secure(a *arrival, st *step, shy bool) {
	if a.droppable || st.seq != q.sure {
		return
	}
	if q.sure = st.end; q.firm == st.seq && !shy {
		q.firm = st.end
	}
	if a.AckReq || isRecorded(a.Opcode) {
		q.ackOwed = max(q.ackOwed, st.end)
	}
}

func (q *responder) stepAt(seq probe.Seq) *step {
	i := sort.Search(len(q.steps), func(i int) bool { return q.steps[i].end > seq })
	if i == len(q.steps) || q.steps[i].seq > seq {
		return nil
	}
	return &q.steps[i]
}

// confirm follows the proof that every PSN before one has been accepted.
func (q *responder) confirm(covered probe.Seq) {
	q.firm, q.sure = max(q.firm, covered), max(q.sure, covered)
	for len(q.steps) > 1 && q.steps[1].end <= covered {
		q.node.backlog.free(mark{frames: q.steps[0].mark.frames})
		delete(q.shy, q.steps[0].seq)
		q.steps = rest(q.steps)
	}
}

// undo takes back the packets from a PSN on, which the adapter has not accepted.
func (q *responder) undo(from probe.Seq) {
	for ; len(q.steps) > 0 && q.steps[len(q.steps)-1].seq >= from; q.steps = q.steps[:len(q.steps)-1] {
		st := &q.steps[len(q.steps)-1]
		m := st.message
		m.invalidation.withdraw()
		q.totals, q.open, m.whole, m.invalidation = st.before, nil, false, nil
		if m.answer != nil {
			m.onRecord = false
		}
		if st.piece != nil {
			st.piece.void = true
			m.pieces, m.length, m.end = m.pieces[:max(0, len(m.pieces)-1)], st.piece.offset, st.seq
		}
		if st.seq > m.first {
			q.open = m
		}
	}
	undone := func(m *message) bool { return !m.whole }
	q.due, q.readsDue = slices.DeleteFunc(q.due, undone), slices.DeleteFunc(q.readsDue, undone)
	q.unanswered, q.recorded = slices.DeleteFunc(q.unanswered, undone), slices.DeleteFunc(q.recorded, undone)
	q.unplaced = slices.DeleteFunc(q.unplaced, func(m *message) bool { return m.first >= from })
	q.refusals = slices.DeleteFunc(q.refusals, func(r *refusal) bool { return r.seq >= from })
	maps.DeleteFunc(q.shy, func(seq probe.Seq, _ *shyness) bool { return seq >= from })
	q.firm, q.sure, q.expected, q.ackOwed = from, from, from, min(q.ackOwed, from)
	q.refusalOwed, q.gapOwed, q.silent = nil, false, true
}

// badReceive returns the status with which a receive may have failed the QP in this spell.
func (q *responder) badReceive() layout.Status {
	wanted := anyStatus
	if !q.Reliable() {
		wanted = unusable
	}
	if q.longestSend == 0 && !q.confused {
		return layout.StatusSuccess
	}
	status, _ := q.pool().anyFault(q.longestSend, wanted)
	return status
}

func (q *responder) settle() {
	if q.greeted && !q.raised[layout.EventCommEst] && q.Context.State == layout.StateRTR && q.healthy() && !q.node.deaf() {
		q.fail(ruleEvent, "has had a packet in RTR, and has not raised %v", layout.EventCommEst)
	}
	if q.followed() && q.Reliable() {
		q.settleReliable()
	} else if q.followed() {
		q.settleUnreliable()
	}
	if p := q.pool(); p != nil {
		if p.blind = p.blind || q.confused || q.Blurred || q.cqBroken(); q.open == nil && q.Reliable() && q.sure == q.expected {
			delete(p.holders, q.queue)
		}
	}
	q.refusals, q.longestSend, q.greeted = nil, 0, false
}

func (q *responder) settleReliable() {
	if q.balked && q.acked <= q.lastNAK {
		q.sure = min(q.sure, q.lastNAK)
	}
	q.firm = q.sure
	if q.nakOwed != nil && !q.nakked {
		q.fail(ruleRefusal, "has failed a request (%s), and has not sent the %v", q.failure, *q.nakOwed)
	}
	if q.healthy() {
		q.checkAnswered()
		q.checkPlaced(func(m *message) bool { return m.end <= q.sure }, "went idle")
		for _, due := range [...][]*message{q.due, q.readsDue} {
			if len(due) > 0 && due[0].end <= q.sure && !q.withholds(due[0]) {
				q.stalled(ArrowReceive, nil, "without the CQE for %v", due[0])
			}
		}
	}
	q.confirm(q.sure)
	clear(q.shy)
	q.answers.settle()
	q.obligations = obligations{ackOwed: q.acked, closed: q.closed, nakked: q.nakked, silent: q.silent, lastNAK: q.lastNAK}
}

// checkAnswered demands that at a rest the peer has no need of its timer.
func (q *responder) checkAnswered() {
	if q.skip != nil {
		q.node.report(q.skip)
	}
	if q.awaitsResend() {
		return
	}
	q.checkRecalled()
	switch r := q.refusalOwed; {
	case r != nil && r.seq == q.sure:
		q.fail(ruleRefusal, "has not refused PSN %d: %s", r.seq.PSN(), r.why)
	case q.acked < q.ackOwed && q.ackOwed <= q.sure:
		q.stalled(ArrowRespond, nil, "without having answered PSN %d", (q.ackOwed - 1).PSN())
	case q.gapOwed && q.sure == q.expected:
		q.stalled(ArrowRespond, nil, "without a NAK for the gap at PSN %d", q.expected.PSN())
	case q.duplicateOwed:
		q.stalled(ArrowRespond, nil, "without having answered a duplicate")
	}
	for _, m := range q.recorded[max(0, len(q.recorded)-int(q.Context.MaxDestRdAtomic)):] {
		if m.replayOwed && !q.lapsed(m) {
			q.stalled(ArrowRespond, nil, "without having answered the duplicate of %v", m)
		}
	}
}
