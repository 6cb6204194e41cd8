package monitor

import (
	"encoding/binary"
	"maps"
	"slices"
	"time"

	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/probe"
)

// reported judges a CQE, an event or a count, when the adapter hands it to the
// bus. From then on the host may see it, so what it promises must already hold.
func (n *node) reported(s *probe.Sighting, q *queue) {
	switch {
	case s.ID != probe.WriteReport:
	case s.CQE != nil:
		n.checkEntry(s)
		n.completed(s, q)
	case q != nil:
		q.checkStatusWord(s)
		q.recv.counted(s)
	case !n.resetting():
		n.fail(ruleProtection, "wrote a report of %d bytes at %#x, which is no entry of a ring and no status block", len(s.Data), s.Address)
	}
}

func (n *node) resetting() bool {
	return slices.ContainsFunc(n.active, func(q *queue) bool { return q.Gone || q.Context.State == layout.StateReset })
}

// checkEntry judges an entry's place in its ring.
func (n *node) checkEntry(s *probe.Sighting) {
	index, ring := uint64(s.CQ.Entries-1), s.CQ.Context
	wrong := mismatch(
		field{"address", s.Address, ring.Base + index%(1<<ring.LogDepth)*layout.CQEBytes},
		field{"owner bit", s.CQE.Owner, index>>ring.LogDepth%2 == 0},
		field{"an event", s.CQE.Kind == layout.EntryEvent, s.CQ.Number == layout.EventQueue},
	)
	if wrong != "" {
		n.fail(ruleCQE, "wrote entry %d of %v with %s", index, s.CQ, wrong)
	}
	least := time.Duration(0)
	if len(s.Requests) > 0 {
		least = s.Requests[0].Posted
	}
	if stamp := time.Duration(s.CQE.Timestamp - n.TimeOffset); stamp < least || stamp > s.Time {
		n.fail(ruleCQE, "wrote entry %d of %v with the timestamp %v", index, s.CQ, stamp)
	}
}

func (n *node) completed(s *probe.Sighting, q *queue) {
	cqe := s.CQE
	if cqe.Status != layout.StatusSuccess || cqe.Kind != layout.EntrySend && q != nil && (q.Gone || !q.recv.followed() || !q.Reliable()) {
		n.solicits(s.CQ)
	}
	switch {
	case cqe.Kind == layout.EntryEvent:
		n.raised(cqe, q)
	case q == nil:
		n.fail(ruleCQE, "wrote a CQE for QP %#x, which does not exist", cqe.Number)
	case q.Gone:
	case cqe.Kind == layout.EntrySend && s.CQ.Number != q.Context.SendCQ, cqe.Kind != layout.EntrySend && s.CQ.Number != q.Context.RecvCQ:
		q.fail(ruleCQE, "wrote a %v CQE to %v, which is not its CQ for that", cqe.Kind, s.CQ)
	case cqe.Kind == layout.EntrySend:
		q.sendCompleted(s)
	default:
		q.targetCompleted(s)
	}
}

func (n *node) raised(event *layout.CQE, q *queue) {
	switch {
	case event.Cause == layout.EventCQError:
		n.damaged = true
	case event.Cause == layout.EventCompletion:
		n.checkCompletionEvent(event.Number)
	case q == nil:
	case event.Cause == layout.EventSQDrained:
		q.send.drained = q.Context.State == layout.StateSQD
	case event.Cause == layout.EventInjectFailed && q.injectFailed:
		q.fail(ruleEvent, "raised %v a second time", event.Cause)
	case event.Cause <= layout.EventInjectFailed:
		q.injectFailed = q.injectFailed || event.Cause == layout.EventInjectFailed
		q.failed("the adapter raised %v", event.Cause)
	}
}

func (q *queue) sendCompleted(s *probe.Sighting) {
	if len(s.Requests) == 0 {
		q.fail(ruleCQE, "completed send WQE %d, which is not outstanding", s.CQE.WQEIndex)
		return
	}
	cqe, r := s.CQE, s.Requests[len(s.Requests)-1]
	for _, passed := range s.Requests[:len(s.Requests)-1] {
		switch {
		case passed.Early:
		case passed.Control.Signaled:
			q.fail(ruleCQE, "completed %v and skipped the signaled %v", r, passed)
		default:
			q.send.checkSuccess(passed, q)
		}
	}
	switch {
	case cqe.Status != layout.StatusSuccess:
		q.send.checkError(r, cqe.Status)
		q.send.flushing = true
		q.failed("%v failed with %v", r, cqe.Status)
	case q.send.flushing && q.Reliable():
		q.fail(ruleCQE, "completed %v with success after an error", r)
	case r.Known && !r.Control.Signaled:
		q.fail(ruleCQE, "wrote a CQE for the unsignaled %v", r)
	case !cqe.SlotHeld:
		q.send.checkSuccess(r, q)
	case !r.Control.IsInline || r.Control.Level != layout.LevelInject || !q.Reliable():
		q.fail(ruleCQE, "completed %v early, which only an inline inject request on RC allows", r)
	}
	if cqe.SlotHeld {
		q.completedEarly = true
	} else {
		q.send.forget(r)
	}
}

// checkSuccess demands that a request has done what its completion promises.
func (q *requester) checkSuccess(r *probe.Request, owner *queue) {
	if !r.Known || q.queue == nil {
		owner.fail(ruleCQE, "completed %v, which it could not have sent", r)
		return
	}
	q.node.monitor.bins.hit(r, faultNone)
	switch {
	case q.Blurred || r.Loops():
	case !q.Reliable() && r.Sent < r.PSNs():
		q.unsent = append(q.unsent, r)
	case q.Reliable() && q.acked < r.End():
		q.fail(ruleCQE, "completed %v, but PSN %d has not been acknowledged", r, q.acked.PSN())
	}
	if !r.Fetches() {
		return
	}
	result := transfer{spans: probe.Cut(r.Spans, 0, int(r.Control.Length)), since: r.Rung}
	if i := slices.IndexFunc(q.fetches, func(f *fetch) bool { return f.Request == r }); i >= 0 {
		if f := q.fetches[i]; !f.unsure && !q.Foreign && len(f.data) == totalLength(result.spans) {
			result.data = f.data
		}
	}
	q.checkLanded(result, r, "wrote the CQE")
}

var nakFor = map[layout.Status]roce.Syndrome{
	layout.StatusRemInvReqErr: roce.NakInvalidRequest,
	layout.StatusRemAccessErr: roce.NakRemoteAccess,
	layout.StatusRemOpErr:     roce.NakRemoteOp,
}

// checkError demands that the wire shows what a status blames on it.
func (q *requester) checkError(r *probe.Request, status layout.Status) {
	if q.queue == nil {
		return
	}
	if status == layout.StatusWRFlushErr {
		q.node.monitor.bins.hit(r, faultFlush)
	} else {
		q.node.monitor.bins.hit(r, faultError)
	}
	if q.hidden() {
		return
	}
	var most tries
	for seq, t := range q.tries {
		if seq >= r.First && seq < r.End() {
			most = tries{max(most.resends, t.resends), max(most.goBacks, t.goBacks), max(most.rnrNAKs, t.rnrNAKs)}
		}
	}
	retries, rnrRetries := int(q.Context.RetryCnt), int(q.Context.RNRRetry)
	// The first resend need not look like going back, if another was under way.
	spent := r.Sent > 0 && most.resends >= retries && most.goBacks >= retries-1
	switch nak, remote := nakFor[status]; {
	case status == layout.StatusRetryExcErr && !spent:
		q.fail(ruleRetries, "failed %v with %v after %d resends; retry_cnt is %d", r, status, min(most.resends, most.goBacks+1), retries)
	case status == layout.StatusRetryExcErr:
		q.noteRetriesSpent()
	case status == layout.StatusRNRRetryExcErr && (rnrRetries == 7 || most.rnrNAKs <= rnrRetries):
		q.fail(ruleRetries, "failed %v with %v after %d RNR NAKs; rnr_retry is %d", r, status, most.rnrNAKs, rnrRetries)
	case remote && !slices.Contains(q.errorNAKs, nak):
		q.fail(ruleCQE, "failed %v with %v, but no %v has arrived", r, status, nak)
	}
}

// noteRetriesSpent blames the link if that has lost a frame of either side for each try.
func (q *requester) noteRetriesSpent() {
	m := q.node.monitor
	if peer := m.probe.Peer(q.Context.Path); peer != nil {
		other := m.nodes[peer.Adapter.Port].queues[peer]
		m.retriesSpent = m.retriesSpent || other.healthy() && q.lost+other.lost > int(q.Context.RetryCnt)
	}
}

// forget drops what is kept about a finished request and those before it.
func (q *requester) forget(r *probe.Request) {
	for len(q.fetches) > 0 && q.fetches[0].Finished {
		q.fetches = q.fetches[1:]
	}
	maps.DeleteFunc(q.tries, func(seq probe.Seq, _ *tries) bool { return seq < r.End() })
}

func (q *queue) targetCompleted(s *probe.Sighting) {
	cqe := s.CQE
	var receive *probe.Receive
	if cqe.HasWQE {
		if len(s.Receives) == 0 {
			q.fail(ruleCQE, "completed receive %d, which is not posted", cqe.WQEIndex)
			return
		}
		if receive = s.Receives[0]; q.Context.RQ == q.Number && receive.Index != q.recv.taken+receive.Queue.Context.Index {
			q.fail(ruleCQE, "completed receive %d before receive %d", receive.Index, q.recv.taken)
		}
		q.recv.taken++
	}
	if cqe.Status != layout.StatusSuccess {
		q.failed("a receive failed with %v", cqe.Status)
		return
	}

	takes := cqe.Kind == layout.EntryRecv || cqe.Kind == layout.EntryWriteImm && !q.Context.ImmWithoutRecv
	var buffer []probe.Span
	switch {
	case takes != cqe.HasWQE:
		q.fail(ruleCQE, "wrote a %v CQE with has_wqe %v", cqe.Kind, cqe.HasWQE)
		return
	case cqe.Kind == layout.EntryRecv:
		buffer = probe.Cut(receive.Spans, 0, int(cqe.Length))
		q.checkLanded(transfer{spans: buffer, since: receive.Rung}, receive, "wrote the CQE")
	}
	if q.recv.followed() {
		q.recv.match(cqe, buffer)
	}
}

// match finds the message that a CQE reports: on RC the next, on UC and UD any
// that has not been passed over.
func (q *responder) match(cqe *layout.CQE, buffer []probe.Span) {
	due := &q.due
	if cqe.Kind == layout.EntryRemoteRead {
		due = &q.readsDue
	}
	if len(*due) == 0 {
		q.fail(ruleCQE, "wrote a %v CQE of %d bytes, but no such message has arrived whole", cqe.Kind, cqe.Length)
		return
	}
	placement := func(m *message) transfer {
		t := m.transfer
		switch {
		case m.kind() == layout.EntryRecv:
			t.spans = buffer
		case m.kind() == layout.EntryRemoteRead, m.kind() == layout.EntryRemoteAtomic && m.data == nil:
			t.spans = nil
		}
		return t
	}
	i := 0
	if !q.Reliable() {
		i = slices.IndexFunc(*due, func(m *message) bool { return m.mismatch(cqe) == "" && q.node.written.find(placement(m)) == nil })
		if i < 0 {
			i = max(0, slices.IndexFunc(*due, func(m *message) bool { return m.mismatch(cqe) == "" }))
		}
	}
	m := (*due)[i]
	*due = (*due)[i+1:]
	if wrong := m.mismatch(cqe); wrong != "" {
		q.fail(ruleCQE, "reported %v with %s", m, wrong)
		return
	}
	if cq := q.Adapter.CQ(q.Context.RecvCQ); m.tail.Solicited && cq != nil {
		q.node.solicits(cq)
	}
	q.checkLanded(placement(m), m, "wrote the CQE")
	q.checkPlaced(func(earlier *message) bool { return earlier.first <= m.first }, "wrote a later CQE")
	m.data = nil
}

func (m *message) mismatch(cqe *layout.CQE) string {
	fields := []field{
		{"kind", cqe.Kind, m.kind()},
		{"length", int(cqe.Length), m.length},
		{"has_immediate", cqe.HasImmediate, m.tail.Opcode.Has(roce.ImmDt)},
		{"has_grh", cqe.HasGRH, m.head.Opcode.Has(roce.DETH)},
	}
	if cqe.HasImmediate {
		fields = append(fields, field{"immediate", cqe.Immediate, m.tail.Imm})
	}
	if cqe.HasGRH {
		fields = append(fields, field{"source QP", cqe.SourceQPN, m.head.SrcQP})
	}
	return mismatch(fields...)
}

// checkStatusWord demands that the QP has a use for the word of its status block that is written.
func (q *queue) checkStatusWord(s *probe.Sighting) {
	switch bit := 8 * (s.Address - q.Context.StatusAddress); {
	case bit == layout.StatusBlockRemoteWritesBit && !q.countsWrites, bit == layout.StatusBlockRemoteReadsBit && !q.countsReads:
		q.fail(ruleCQE, "wrote a count that its context does not ask for")
	case bit == layout.StatusBlockSendReleasedBit && !q.completedEarly && q.healthy():
		q.fail(ruleCQE, "released a send slot, though no request has completed early")
	}
}

// counted judges a write to the QP's status block.
func (q *responder) counted(s *probe.Sighting) {
	if !q.followed() {
		return
	}
	word := func(bit uint64) uint64 {
		if at := q.Context.StatusAddress + bit/8 - s.Address; at < uint64(len(s.Data)) && len(s.Data[at:]) >= 8 {
			return binary.LittleEndian.Uint64(s.Data[at:])
		}
		return 0
	}
	writes, reads := word(layout.StatusBlockRemoteWritesBit), word(layout.StatusBlockRemoteReadsBit)
	if writes > uint64(q.writes) || reads > uint64(q.reads) {
		q.fail(ruleCQE, "counted %d writes and %d reads, but %d and %d have arrived", writes, reads, q.writes, q.reads)
	}
	q.checkPlaced(func(m *message) bool { return m.write > 0 && uint64(m.write) <= writes }, "counted a write")
}
