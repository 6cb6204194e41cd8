package monitor

import (
	"slices"

	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/probe"
)

// recall follows the requests that an RC QP may have lost for lack of room, in this spell, on an adapter that recalls.
type recall struct {
	// dropped counts them. Each may bring one more NAK for a PSN that has had one.
	dropped int
	// tailOwed says that the last request, at tail, is one of them and has asked for a response.
	tailOwed bool
	tail     probe.Seq
}

// mayLose follows an RC request. One that finds no room is a gap all by itself.
func (q *responder) mayLose(a *arrival, seq probe.Seq) {
	if q.tailOwed = false; !a.mayOverflow || !q.Adapter.Overload.Recalls {
		return
	}
	q.dropped++
	q.tailOwed, q.tail = a.AckReq && a.Opcode.Valid() && !q.changing(), seq
	q.openGap(seq + 1)
}

// checkRecalled demands a response or a NAK for the last request, whether it was dropped or not.
func (q *responder) checkRecalled() {
	if q.tailOwed && q.acked <= q.tail && q.lastNAK != q.acked {
		q.stalled(ArrowRespond, nil, "with neither a response to PSN %d nor a NAK for its loss", q.tail.PSN())
	}
}

// poolMayBeEmpty reports whether the READs and atomics that have arrived could hold every shared entry.
func (n *node) poolMayBeEmpty() bool {
	if len(n.activeQueues)*layout.MaxReads <= layout.PooledReads {
		return false
	}
	held := len(n.loops)
	for _, q := range n.activeQueues {
		if q.recv.followed() {
			held += min(len(q.recv.unanswered)+q.recv.replays, layout.MaxReads)
		} else if q.recv.confused {
			held += layout.MaxReads
		}
	}
	return held > layout.PooledReads
}

// asksAgain reports whether a sequence NAK is that of a deferred READ or atomic, and follows it if so.
func (q *responder) asksAgain(seq probe.Seq) bool {
	if len(q.unanswered) == 0 || q.unanswered[0].first != seq || !q.unanswered[0].deferrable {
		return false
	}
	for _, m := range q.unanswered {
		m.deferred, m.replayOwed = true, false
	}
	return true
}

// awaitsResend reports whether the QP need send nothing until a deferred request comes again.
func (q *responder) awaitsResend() bool {
	return len(q.unanswered) > 0 && q.unanswered[0].deferred && !q.unanswered[0].replayOwed
}

// withholds reports whether a message is a deferred READ that has not come again. None is counted or reported before it is answered.
func (q *responder) withholds(m *message) bool {
	return q.awaitsResend() && m.kind() == layout.EntryRemoteRead && m.length > 0 && slices.Contains(q.unanswered, m)
}
