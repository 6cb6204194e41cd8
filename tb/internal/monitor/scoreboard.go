package monitor

import (
	"fmt"
	"slices"
	"time"

	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/probe"
)

// reported judges a CQE, an event or a count, when the adapter hands it to the
// bus. From then on the host may see it, so what it promises must already hold.
func (n *node) reported(s *probe.Sighting, q *queue) {
	switch {
	case s.CQE != nil:
		ring := n.ring(s.CQ)
		ring.checkEntry(s)
		n.completed(s, ring, q)
	case n.compCounters.page.Contains(s.Address):
		n.checkCountWritten(s)
	case q != nil:
		q.checkStatusWord(s)
	case !n.resetting(s.Address):
		n.fail(ruleProtection, "wrote a report of %d bytes at %#x, which is no entry of a ring, no status block and no completion counter", len(s.Data), s.Address)
	}
}

// resetting reports whether an address is in the status block of a QP whose reset has not ended.
func (n *node) resetting(address uint64) bool {
	q := n.command.queue
	return q != nil && q.changing() && address-q.Context.StatusAddress < layout.StatusBlockBytes
}

// reportLanded follows a report that has reached memory, or failed to.
func (n *node) reportLanded(s *probe.Sighting, q *queue) {
	if q != nil && q.retired {
		q.fail(ruleProtection, "wrote a report at %#x after its reset had ended", s.Address)
	}
	if s.CQE == nil {
		if q != nil && s.Failed {
			q.statusHurt, q.doomed = true, true
		} else if s.Failed && n.compCounters.page.Contains(s.Address) {
			n.countFailed(s.Address)
		}
		return
	}
	n.ring(s.CQ).landed(s.Failed)
	if q != nil && s.CQE.Status == layout.StatusWRFlushErr {
		q.status.flushing--
	}
}

func (n *node) completed(s *probe.Sighting, ring *ring, q *queue) {
	cqe := s.CQE
	if q != nil && cqe.Status == layout.StatusWRFlushErr {
		q.status.flushing++
	}
	if cqe.Status != layout.StatusSuccess {
		ring.solicits(true)
	}
	if q != nil && cqe.Kind != layout.EntryEvent {
		q.countCompleted(s)
	}
	if len(s.Receives) > 0 {
		defer n.pool(s.Receives[0].Queue).completed(s.Receives[0])
	}
	switch send := cqe.Kind == layout.EntrySend; {
	case cqe.Kind == layout.EntryEvent:
		n.raised(s, q)
	case q == nil:
		n.fail(ruleCQE, "wrote a CQE for QP %#x, which does not exist", cqe.Number)
	case q.retired:
		q.fail(ruleCQE, "wrote a %v CQE after its reset had ended", cqe.Kind)
	case q.Gone, q.blind:
		ring.solicits(false)
	case send && s.CQ.Number != q.Context.SendCQ && s.CQ.Number != q.before.SendCQ,
		!send && s.CQ.Number != q.Context.RecvCQ && s.CQ.Number != q.before.RecvCQ:
		q.fail(ruleCQE, "wrote a %v CQE to %v, which is not its CQ for that", cqe.Kind, s.CQ)
	case send:
		q.send.completed(s)
	default:
		q.recv.completed(s, ring)
	}
}

// passOver judges the requests that a report finishes before its own, and returns that or nil.
func (q *requester) passOver(s *probe.Sighting) *probe.Request {
	if len(s.Requests) == 0 {
		q.fail(ruleCQE, "completed send WQE %d, which is not outstanding", s.CQE.WQEIndex)
		return nil
	}
	r := s.Requests[len(s.Requests)-1]
	for _, passed := range s.Requests[:len(s.Requests)-1] {
		switch {
		case passed.Early:
		case s.CQE.Kind == layout.EntryEvent && q.cqBroken():
		case passed.Control.Signaled:
			q.failOn(ruleCQE, passed, "completed %v and skipped the signaled %v", r, passed)
		case q.flushing && !q.resumed:
			q.failOn(ruleCQE, passed, "completed %v and did not flush %v", r, passed)
		default:
			q.checkSuccess(passed)
		}
	}
	return r
}

func (q *requester) completed(s *probe.Sighting) {
	cqe, r := s.CQE, q.passOver(s)
	if r == nil {
		return
	}
	switch {
	case !cqe.HasWQE:
		q.failOn(ruleCQE, r, "completed %v without has_wqe", r)
	case r.Early && !cqe.SlotHeld:
		q.failOn(ruleCQE, r, "completed %v a second time", r)
	case cqe.Status != layout.StatusSuccess:
		s.Cause = q.checkError(r, cqe.Status)
		q.stop(r, cqe.Status, s.Cause)
	case q.dead, q.flushing && (q.Reliable() || !q.resumed):
		q.failOn(ruleCQE, r, "completed %v with success after an error", r)
	case r.Known && !r.Control.Signaled:
		q.failOn(ruleCQE, r, "wrote a CQE for the unsignaled %v", r)
	case !cqe.SlotHeld:
		q.checkSuccess(r)
	case !r.Control.IsInline || r.Control.Level != layout.LevelInject || !q.Reliable():
		q.failOn(ruleCQE, r, "completed %v early, which only an inline inject request on RC allows", r)
	default:
		q.checkEarly(r)
	}
	if cqe.SlotHeld { // also one that an earlier error has turned into a flush
		q.status.early = r
	}
	q.forget()
}

// checkEarly demands that inject completions keep the queue's order.
func (q *requester) checkEarly(r *probe.Request) {
	waiting := q.Unfinished()
	if i := int(r.Index - waiting[0].Index); r == q.status.early {
		q.failOn(ruleCQE, r, "completed %v a second time", r)
	} else if i > 0 && !waiting[i-1].Early && (waiting[i-1].Control.Signaled || q.followed() && waiting[i-1].End() > q.acked) {
		q.failOn(ruleCQE, r, "completed %v before %v", r, waiting[i-1])
	}
}

// stop follows a send request's error.
func (q *requester) stop(r *probe.Request, status layout.Status, why string) {
	flush := status == layout.StatusWRFlushErr
	if flush && !q.flushing || q.Reliable() {
		q.failed("%v failed with %v: %s", r, status, why)
	}
	q.flushing, q.mayJump, q.draining, q.counts.disturbed = true, true, q.draining && q.changing(), true
	if !flush {
		q.explained = q.explained || q.Reliable()
		q.resumed = q.changing() && q.node.command.Opcode == layout.CommandResumeQP
		q.flushingAgain = q.resumed
	}
}

// checkSuccess demands that a request has done what its completion promises.
func (q *requester) checkSuccess(r *probe.Request) {
	if !r.Known || !q.started {
		q.failOn(ruleCQE, r, "completed %v, which it could not have sent", r)
		return
	}
	q.node.bins.hit(r, faultNone)
	switch _, why := q.flaw(r); {
	case why != "":
		q.failOn(ruleCause, r, "completed %v with success, though %s", r, why)
	case r.Local():
		q.changeOf(r).complete(fmt.Sprintf("completed %v with success", r))
	case r.Loops():
		q.checkLoopSuccess(r)
	case !q.followed():
	case !q.Reliable():
		if r.Sent < r.PSNs() {
			q.unsent = append(q.unsent, r)
		}
	case q.acked < r.End():
		q.failOn(ruleCQE, r, "completed %v, but PSN %d has not been acknowledged", r, q.acked.PSN())
	default:
		q.sure = max(q.sure, r.End())
		if i := slices.IndexFunc(q.fetches, func(f *fetch) bool { return f.Request == r }); i >= 0 {
			q.checkLanded(q.fetches[i].pieces, nil, r, "wrote the CQE")
		}
	}
}

// completed judges a CQE of the receive side.
func (q *responder) completed(s *probe.Sighting, ring *ring) {
	cqe := s.CQE
	var receive *probe.Receive
	if cqe.HasWQE {
		if len(s.Receives) == 0 {
			q.fail(ruleCQE, "completed receive %d, which is not posted", cqe.WQEIndex)
			return
		}
		receive = s.Receives[0]
		q.checkReceiveOrder(receive)
	}
	takes := cqe.Kind == layout.EntryRecv || cqe.Kind == layout.EntryWriteImm && !q.Context.ImmWithoutRecv
	switch {
	case takes != cqe.HasWQE, !takes && cqe.Status != layout.StatusSuccess:
		q.fail(ruleCQE, "wrote a %v CQE with has_wqe %v and %v", cqe.Kind, cqe.HasWQE, cqe.Status)
	case cqe.Status != layout.StatusSuccess:
		q.receiveFailed(s, receive)
	case q.dead, q.status.receiveFailed && cqe.Kind != layout.EntryRemoteRead: // a READ is reported once it has been answered
		q.fail(ruleCQE, "wrote a %v CQE with success after it had failed (%s)", cqe.Kind, q.failure)
	case q.confused || q.Blurred:
		ring.solicits(false)
	default:
		if cqe.Kind != layout.EntryRecv {
			receive = nil
		}
		q.match(s, ring, receive)
	}
}

func (q *responder) checkReceiveOrder(r *probe.Receive) {
	p := q.node.pool(r.Queue)
	if r.Queue.Number == q.Number && r.Index != p.next {
		q.fail(ruleCQE, "completed receive %d before receive %d", r.Index, p.next)
	}
	p.next = r.Index + 1
}

func (q *responder) receiveFailed(s *probe.Sighting, r *probe.Receive) {
	status := s.CQE.Status
	if s.Cause = q.receiveCause(r, status); s.Cause == "" {
		q.fail(ruleCause, "failed %v with %v, and had no cause for it", r, status)
	}
	if nak, ok := nakOfReceive[status]; ok {
		q.owe(nak)
	}
	q.failed("a receive failed with %v: %s", status, s.Cause)
	q.explained, q.status.receiveFailed = q.explained || status != layout.StatusWRFlushErr, true
	delete(q.node.pool(r.Queue).holders, q.queue)
}

// match finds the message that a CQE reports: on RC the next, on UC and UD any
// that has not been passed over. into is the receive that a SEND has filled.
func (q *responder) match(s *probe.Sighting, ring *ring, into *probe.Receive) {
	cqe, due := s.CQE, &q.due
	if cqe.Kind == layout.EntryRemoteRead {
		due = &q.readsDue
	}
	var m *message
	if !q.Reliable() {
		m = q.matchUnreliably(cqe, into)
	}
	if m == nil && q.matchLoop(cqe, ring) {
		return
	}
	if m == nil && len(*due) == 0 {
		q.fail(ruleCQE, "wrote a %v CQE of %d bytes, but no such message has arrived whole", cqe.Kind, cqe.Length)
		return
	}
	if m == nil {
		if i := slices.IndexFunc(*due, func(m *message) bool { return m.mismatch(cqe) == "" }); i > 0 && !q.Reliable() {
			*due = (*due)[i:]
		}
		m = (*due)[0]
		*due = rest(*due)
	}
	if wrong := m.mismatch(cqe); wrong != "" {
		q.fail(ruleCQE, "reported %v with %s", m, wrong)
		return
	}
	if stamp := time.Duration(cqe.Timestamp - q.Adapter.TimeOffset); stamp < m.since-timerTick && !m.unsure {
		q.fail(ruleCQE, "reported %v, which arrived at %v, with the timestamp %v", m, m.since, stamp)
	}
	if m.tail.Solicited {
		ring.solicits(!m.unsure && cqe.HasWQE)
	}
	if p := q.pool(); cqe.HasWQE && m.since > p.armed {
		p.taken = true
	}
	m.invalidation.complete("reported a key as invalidated")
	if m.atomic != nil && !m.atomic.done() {
		q.fail(ruleDataFirst, "wrote the CQE before the result of %v was in memory", m)
	}
	q.checkLanded(m.pieces, into, m, "wrote the CQE")
	q.checkPlaced(func(earlier *message) bool { return earlier.number <= m.number }, "wrote a later CQE")
	m.pieces = nil
}
