package monitor

import (
	"cmp"
	"fmt"
	"time"

	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/probe"
)

// queue is what the monitor keeps about one life of a QP.
type queue struct {
	*probe.QP
	node *node
	send requester
	recv responder
	// stored is the context as the monitor has last seen it, and before the one
	// of the last rest: within a spell the adapter may act on either.
	stored, before layout.QPContext
	sourcePort     uint16
	status         statusBlock
	counts         counts
	allowance      allowance
	counted        counted
	outline        outline

	// changes holds those of windows that either side has been asked for, until they have completed.
	changes []*change

	// failure says why the QP is in ERR, once a port has shown that.
	failure string
	// explained is set once software has been told of a cause, or was the cause.
	explained bool
	// dead is set from the first rest after the failure, and retired from the end of the reset.
	dead, retired bool
	// A bus error may have hit the send side's payload, the receive side's, or the status block.
	sendHurt, recvHurt, statusHurt bool
	// doomed is set by a bus error that was surely this QP's, and must fail it.
	doomed bool
	// blind is set once the QP has been moved off a CQ that had lost entries.
	blind bool
	// raised holds the events that come once in a life.
	raised [layout.EventCompletion]bool

	// losses holds the latest of its frames that the link has hit, and lost counts all.
	losses   []loss
	lost     int
	isActive bool
	// touched is when an event last concerned it.
	touched time.Duration
}

// queue returns the state of a QP, or nil for nil, and has it looked at when the spell ends.
func (n *node) queue(qp *probe.QP) *queue {
	if qp == nil {
		return nil
	}
	q := n.queues[qp]
	if q == nil {
		q = &queue{QP: qp, node: n, stored: qp.Context, before: qp.Context}
		q.send.queue, q.recv.queue = q, q
		n.queues[qp] = q
		q.attach()
	}
	if q.touched = n.now; !q.isActive {
		q.isActive, n.activeQueues = true, append(n.activeQueues, q)
	}
	return q
}

// acting returns the life that work for a QP number goes to, or nil.
func (n *node) acting(number uint32) *queue { return n.queue(n.QP(number).Acting()) }

// peer returns the QP that a way leads to, or nil.
func (m *Monitor) peer(way probe.Way) *queue {
	if qp := m.probe.Peer(way); qp != nil {
		return m.nodes[qp.Adapter.Port].queues[qp]
	}
	return nil
}

func (q *queue) failed(format string, args ...any) {
	if q.node.upset = true; q.failure == "" {
		q.failure = fmt.Sprintf(format, args...)
	}
}

// mayFail says what could have put the QP in ERR before any port shows it, or returns "".
func (q *queue) mayFail() string {
	switch {
	case q.failure != "":
		return q.failure
	case q.sendHurt, q.recvHurt, q.statusHurt:
		return "a bus error"
	case q.cqBroken():
		return "its CQ has failed"
	case len(q.recv.refusals) > 0:
		return q.recv.refusals[0].why
	case q.recv.badReceive() != layout.StatusSuccess:
		return "a receive that cannot take its message"
	}
	return cmp.Or(q.send.badPlacement(), q.loopTrouble())
}

// cqBroken reports whether one of the QP's CQs may have failed.
func (q *queue) cqBroken() bool {
	return q.blind || q.node.mayBeBroken(q.stored.SendCQ) || q.node.mayBeBroken(q.stored.RecvCQ)
}

// healthy reports whether, at a rest, the QP must have done all its work.
func (q *queue) healthy() bool {
	return q.failure == "" && !q.Gone && !q.cqBroken() && (!q.node.deaf() || q.mayFail() == "")
}

func (q *queue) settle() {
	q.isActive = false
	q.settleCounts()
	q.settleChanges()
	if q.Gone {
		q.settleCounted()
		delete(q.node.queues, q.QP)
		q.send.timer = timer{}
		return
	}
	q.send.settle()
	q.recv.settle()
	q.checkFailure()
	q.checkStatusAtRest()
	q.settleCounted()
	q.before, q.dead = q.Context, q.failure != ""
}

// checkFailure demands that each cause has failed the QP, and that a failed QP has said why and flushed its queues.
func (q *queue) checkFailure() {
	n := q.node
	switch {
	case n.deaf() || q.Context.State == layout.StateReset:
	case q.failure == "" && q.doomed:
		q.fail(ruleCause, "has met a bus error, and has not failed")
	case q.failure == "":
	case !q.explained && !q.cqBroken():
		q.fail(ruleCause, "has failed (%s), and no CQE or event says why", q.failure)
	case q.Context.RQ != q.Number && !q.raised[layout.EventLastWQE]:
		q.fail(ruleEvent, "has failed (%s), and has not raised %v", q.failure, layout.EventLastWQE)
	}
	if q.failure != "" {
		q.checkFlushed()
	}
}

// checkFlushed demands that a QP in ERR has completed everything.
func (q *queue) checkFlushed() {
	if r := q.send.unflushed(); r != nil && !q.blind && !q.node.mayBeBroken(q.Context.SendCQ) {
		q.stalled(ArrowFlush, r, "in ERR without having flushed %v", r)
	}
	if rq := q.RecvQueue(); rq != nil && rq.Number == q.Number && rq.Waiting() > 0 && !q.blind && !q.node.mayBeBroken(q.Context.RecvCQ) {
		q.stalled(ArrowFlush, nil, "in ERR with %s not flushed", count(rq.Waiting(), "receive"))
	}
}
