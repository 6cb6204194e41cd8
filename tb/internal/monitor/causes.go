package monitor

import (
	"cmp"
	"slices"

	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/probe"
)

// localFault returns a wanted status that a request may get with no help from the peer, and why.
func (q *requester) localFault(r *probe.Request, wanted func(layout.Status) bool) (layout.Status, string) {
	const corrupt, denied = layout.StatusLocQPOpErr, layout.StatusLocProtErr
	if r.Unreadable && wanted(corrupt) {
		return corrupt, "the WQE is corrupt or cannot be read"
	}
	if !r.Known {
		return layout.StatusSuccess, ""
	}
	if status, why := q.flaw(r); status != layout.StatusSuccess && wanted(status) {
		return status, why
	} else if status != layout.StatusSuccess {
		return layout.StatusSuccess, ""
	}
	b := q.local(r)
	switch why := q.node.regions.doubt(b, r.Rung); {
	case why != "" && wanted(denied):
		return denied, why
	case wanted(denied) && (slices.Contains(q.hurt, r) || q.sendHurt && (r.Fetches() || q.unfollowed())):
		return denied, "a bus error on its payload"
	case wanted(corrupt) && !r.Control.IsInline && b.length() < int(r.Control.Length):
		return corrupt, "its SGEs are shorter than its length"
	}
	return layout.StatusSuccess, ""
}

// checkError demands a cause for a send request's error, and returns it.
func (q *requester) checkError(r *probe.Request, status layout.Status) string {
	if status == layout.StatusWRFlushErr {
		q.node.bins.hit(r, faultFlush)
	} else {
		q.node.bins.hit(r, faultError)
	}
	why := q.cause(r, status)
	if why == "" {
		q.blameStatus(r, status)
	}
	return why
}

func (q *requester) cause(r *probe.Request, status layout.Status) string {
	if _, why := q.localFault(r, func(s layout.Status) bool { return s == status }); why != "" {
		return why
	}
	switch local := status == layout.StatusLocLenErr || status == layout.StatusLocQPOpErr || status == layout.StatusLocProtErr; {
	case status == layout.StatusMWBindErr:
		return q.localRefused(r)
	case status == layout.StatusWRFlushErr && q.flushing:
		return cmp.Or(q.failure, "an earlier request has failed")
	case status == layout.StatusWRFlushErr:
		return q.mayFail()
	case local || !q.Reliable() || !r.Known || r.Local():
		return ""
	case r.Loops():
		return q.loopCause(r, status)
	case !q.followed():
		return "the peer's responses"
	case status == layout.StatusRetryExcErr:
		return q.checkRetriesSpent(r)
	case status == layout.StatusRNRRetryExcErr:
		return q.checkRNRSpent(r)
	}
	i := slices.IndexFunc(q.endings, func(e ending) bool { return e.request == r && e.status == status })
	if i < 0 {
		return ""
	}
	if status != layout.StatusBadRespErr {
		q.node.tally.least[layout.CounterRxErrorNAKs]++
	}
	if peer := q.node.peer(r.Way()); peer != nil && peer.recv.nakked {
		return peer.String() + " has failed: " + peer.failure
	}
	return q.endings[i].why
}

func (q *requester) blameStatus(r *probe.Request, status layout.Status) {
	right, why := q.localFault(r, anyStatus)
	if i := slices.IndexFunc(q.endings, func(e ending) bool { return e.request == r }); i >= 0 {
		right, why = q.endings[i].status, q.endings[i].why
	}
	if why != "" {
		q.failOn(ruleCause, r, "failed %v with %v, not %v: %s", r, status, right, why)
	}
	q.failOn(ruleCause, r, "failed %v with %v, and had no cause for it", r, status)
}

// receiveCause says why a receive may fail with a status, or returns "".
func (q *responder) receiveCause(r *probe.Receive, status layout.Status) string {
	length := max(q.longestSend, q.longestLoop())
	if q.confused || q.Blurred {
		length = layout.MaxMessageBytes + 1
	}
	switch {
	case status == layout.StatusWRFlushErr:
		return q.mayFail()
	case status == layout.StatusLocProtErr && q.recvHurt:
		return "a bus error on its payload"
	case status == layout.StatusLocAccessErr:
		return q.refusalCause(layout.EventQPAccessErr, true)
	case status == layout.StatusLocLenErr && !q.Reliable() && !r.Unreadable:
		return "" // such a message is dropped, if the receive's length can be read in time
	}
	_, why := q.node.fault(r, length, func(s layout.Status) bool { return s == status })
	return why
}

// refusalCause says why the QP may have refused a request with an event, or in a receive. It returns "" if nothing does.
func (q *responder) refusalCause(event layout.Event, inReceive bool) string {
	if !q.Reliable() {
		return ""
	}
	if q.confused || q.Blurred {
		return "the peer's requests"
	}
	for _, r := range slices.Concat(q.refusals, q.loopRefusals()) {
		if r.event == event && r.inReceive == inReceive {
			return r.why
		}
	}
	if event != layout.EventQPAccessErr {
		return ""
	}
	// A region may have gone while a packet was inside.
	messages := slices.Clone(q.recorded)
	for _, st := range q.steps {
		messages = append(messages, st.message)
	}
	for _, m := range messages {
		if why := q.keyDoubt(m); why != "" && (!inReceive || m.kind() == layout.EntryWriteImm || m.invalidation != nil) {
			return why
		}
	}
	return ""
}

var nakOfReceive = map[layout.Status]roce.Syndrome{
	layout.StatusLocLenErr:    roce.NakInvalidRequest,
	layout.StatusLocAccessErr: roce.NakRemoteAccess,
	layout.StatusLocQPOpErr:   roce.NakRemoteOp,
}

// owe notes that the peer must be told of a failure that the host has been told of.
func (q *responder) owe(nak roce.Syndrome) {
	if q.Reliable() && q.Context.State != layout.StateErr && q.nakOwed == nil {
		q.nakOwed = &nak
	}
}
