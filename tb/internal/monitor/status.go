package monitor

import (
	"encoding/binary"

	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/probe"
)

// statusBlock is what a QP has told its host.
type statusBlock struct {
	// The words of the block, as last written.
	writes, reads uint64
	released      uint16
	hasReleased   bool
	// early is the latest request that has completed early.
	early *probe.Request
	// flushing counts the flushed completions that are on their way to memory.
	flushing      int
	receiveFailed bool
}

// checkStatusWord judges a write to the QP's status block.
func (q *queue) checkStatusWord(s *probe.Sighting) {
	if len(s.Data) != 8 || s.Strobes != nil {
		q.fail(ruleProtection, "wrote %d bytes of its status block, not one word", len(s.Data))
		return
	}
	word, c, b := binary.LittleEndian.Uint64(s.Data), &q.Context, &q.before
	switch bit := 8 * (s.Address - c.StatusAddress); {
	case bit == layout.StatusBlockSendReleasedBit:
		q.checkReleased(uint16(word))
	case bit == layout.StatusBlockRemoteWritesBit && (c.CountWrites || b.CountWrites):
		q.checkCount(&q.status.writes, word, q.recv.writes, "writes")
		q.recv.checkPlaced(func(m *message) bool { return uint64(m.write) <= word }, "counted a write")
	case bit == layout.StatusBlockRemoteReadsBit && (c.CountReads || b.CountReads):
		q.checkCount(&q.status.reads, word, q.recv.reads, "READs and atomics")
	default:
		q.fail(ruleCQE, "wrote a count that its context does not ask for")
	}
}

func (q *queue) checkCount(last *uint64, count uint64, arrived int, what string) {
	if count <= *last {
		q.fail(ruleCQE, "counted %d %s after %d", count, what, *last)
	} else if q.recv.followed() && count > uint64(arrived) {
		q.fail(ruleCQE, "counted %d %s, but %d have arrived", count, what, arrived)
	}
	*last = count
}

// checkReleased demands that a slot is released only once its request needs it no more.
func (q *queue) checkReleased(end uint16) {
	q.status.released, q.status.hasReleased = end, true
	waiting := q.Unfinished()
	switch early := q.status.early; {
	case q.cqBroken():
	case early == nil || int16(end-1-early.Index) > 0:
		q.fail(ruleCQE, "released send slot %d, though no request has completed early there", end-1)
	case len(waiting) == 0 || int(end-1-waiting[0].Index) >= len(waiting):
	default:
		if r := waiting[end-1-waiting[0].Index]; q.send.followed() && r.End() > q.send.acked && q.mayFail() == "" && !q.send.mayGiveUp(r) {
			q.failOn(ruleCQE, r, "released the slot of %v, which has not been acknowledged", r)
		}
	}
}

// mayGiveUp reports whether a request may have failed in a way that its event has yet to tell.
func (q *requester) mayGiveUp(r *probe.Request) bool {
	return q.prompts > 0 || len(q.waits) > 0 || q.timerDue() || q.mayFailLocally(r)
}

// checkStatusAtRest demands that the block is up to date.
func (q *queue) checkStatusAtRest() {
	st, recv := &q.status, &q.recv
	if r := st.early; r != nil && q.send.followed() && !q.cqBroken() {
		failed := q.failure != "" && r.End() > q.send.acked && !q.node.deaf()
		switch {
		case (r.End() <= q.send.sure || q.failure != "") && (!st.hasReleased || st.released != r.Index+1):
			q.stalled(ArrowComplete, r, "without having released the slot of %v", r)
		case failed && !q.raised[layout.EventInjectFailed] && !q.send.flushing:
			q.failOn(ruleEvent, r, "has failed before %v was acknowledged, and has not raised %v", r, layout.EventInjectFailed)
		}
	}
	if !q.healthy() || !recv.followed() || !q.Reliable() || recv.sure != recv.expected {
		return
	}
	reads := recv.reads
	for _, m := range recv.unanswered {
		if recv.withholds(m) {
			reads--
		}
	}
	if q.Context.CountWrites && st.writes != uint64(recv.writes) || q.Context.CountReads && (st.reads < uint64(reads) || st.reads > uint64(recv.reads)) {
		q.stalled(ArrowReceive, nil, "having counted %d writes and %d READs and atomics, of %d and %d", st.writes, st.reads, recv.writes, reads)
	}
}
