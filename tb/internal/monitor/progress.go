package monitor

import (
	"slices"

	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/probe"
)

// checkProgress demands that a working QP at rest waits only for what the rules make it wait for.
func (q *requester) checkProgress() {
	switch {
	case q.Blurred || q.confused || q.Loops() && q.Reliable():
		return
	case q.Reliable():
		q.checkReliableProgress()
	default:
		q.checkUnreliableProgress()
	}
	if q.draining && q.Context.State == layout.StateSQD && !q.flushing && !q.node.deaf() && q.finishedStarted() {
		q.fail(ruleEvent, "has finished every started message in SQD, and has not raised %v", layout.EventSQDrained)
	}
}

// finishedStarted reports whether no message is surely under way.
func (q *requester) finishedStarted() bool {
	if r := q.latest; r != nil && r.Sent < r.PSNs() {
		return false
	}
	return !q.Reliable() || q.sure == q.fresh
}

func (q *requester) checkUnreliableProgress() {
	if q.Context.State != layout.StateRTS && !q.flushing {
		return
	}
	// Requests finish in order, so the last ones tell.
	waiting := q.Unfinished()
	for _, r := range slices.Backward(waiting[max(0, len(waiting)-layout.SendWindow):]) {
		switch {
		case !r.Known:
			q.stalled(ArrowFetch, r, "without having fetched %v", r)
		case r.Sent < r.PSNs() && !r.Loops():
			q.stalled(ArrowSend, r, "having sent %d of the %s of %v", r.Sent, count(r.PSNs(), "packet"), r)
		case r.Control.Signaled:
			q.stalled(ArrowComplete, r, "without the CQE for %v", r)
		}
	}
}

func (q *requester) checkReliableProgress() {
	switch r := q.cqeOwed; {
	case r != nil && !r.Finished && !r.Early:
		q.stalled(ArrowComplete, r, "without the CQE for %v, which has been acknowledged", r)
	case q.ending != nil:
		q.failOn(ruleCause, q.ending.request, "has not failed %v, though %s", q.ending.request, q.ending.why)
	case q.resendOwed:
		q.stalled(ArrowSend, q.RequestAt(q.acked), "without having sent PSN %d again after %s", q.acked.PSN(), q.prompted)
	}
	if len(q.waits) > 0 || q.sure != q.acked {
		return
	}
	next, oldest := max(q.cursor, q.acked), q.RequestAt(q.acked)
	r := q.RequestAt(next)
	if r == nil {
		r = q.Unnumbered()
	}
	switch {
	case r == nil:
	case q.Context.State != layout.StateRTS && r.Sent == 0:
	case oldest != nil && oldest != r && (int(r.Index-oldest.Index) >= q.share(r) || q.mayFailLocally(r)):
		return // an error waits for the requests before it
	case q.behindLocal(r):
	case !r.Known:
		q.stalled(ArrowFetch, r, "without having fetched %v", r)
	case !q.mustWait(r, next):
		q.stalled(ArrowSend, r, "without having sent PSN %d of %v, or failed it", next.PSN(), r)
	}
	if q.acked < q.cursor && !q.asked {
		q.stalled(ArrowRespond, q.latest, "without having asked for an ACK of PSN %d", (q.cursor - 1).PSN())
	}
}

func (q *requester) mayFailLocally(r *probe.Request) bool {
	status, _ := q.localFault(r, anyStatus)
	return status != layout.StatusSuccess
}

// mustWait reports whether the window, a fence or max_rd_atomic holds a PSN back.
func (q *requester) mustWait(r *probe.Request, seq probe.Seq) bool {
	outstanding, _ := q.outstanding(seq)
	return seq-q.acked >= q.window() ||
		outstanding > 0 && (r.Control.Fence && seq == r.First || r.NeedsResponse(seq) && outstanding >= int(q.Context.MaxRdAtomic))
}

// needsFlush reports whether a failed QP still owes a request a CQE.
func (q *requester) needsFlush(r *probe.Request) bool {
	switch {
	case r.Finished || r.Early:
		return false
	case !r.Known || r.Control.Signaled:
		return true
	case !q.followed() || r.Loops():
		return false
	case q.Reliable():
		return r.Sent < r.PSNs() || r.End() > q.acked
	}
	return r.Sent < r.PSNs()
}

// unflushed returns a request that a failed QP still owes a CQE, or nil.
func (q *requester) unflushed() *probe.Request {
	if waiting := q.Unfinished(); len(waiting) > 0 && q.needsFlush(waiting[len(waiting)-1]) {
		return waiting[len(waiting)-1]
	}
	return nil
}
