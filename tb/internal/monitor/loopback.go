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

// A loop is a request to a QP of the same adapter. Its frames cross no port, so
// it is judged as a whole, by its DMA and its CQEs.
type loop struct {
	*probe.Request
	from *queue
	// message is the request as the target would see it.
	message message
	// issued counts its bytes that have been written in order, and placed those that have landed.
	issued, placed int
	reported       bool
	// succeeded is set once an RC sender has been told so.
	succeeded bool
}

// A loopWrite is a write that may belong to a loop, at an offset in its message.
type loopWrite struct {
	*loop
	offset int
}

func (n *node) addLoop(q *queue, r *probe.Request) {
	if _, why := q.flaw(r); why != "" {
		return
	}
	last := r.PSNs() - 1
	if r.Trails() {
		last--
	}
	l := &loop{Request: r, from: q, message: message{head: r.Packet(0), tail: r.Packet(last), sourceQP: q.OnWire(), length: int(r.Control.Length)}}
	if r.Fetches() {
		l.message.tail = l.message.head
	}
	if q.Context.Service == layout.ServiceUD {
		l.message.length += layout.GRHBytes
		q.send.mayJump = true
		l.message.reception = n.receptionOf(new(frameAlong(r.Way())))
	}
	// Without a rest, those that are long over must go now.
	for len(n.loops) > 0 && n.loops[0].from.Forgotten(n.loops[0].Request) && n.loops[0].done(n.loops[0].target()) {
		n.loops = rest(n.loops)
	}
	// A pushed WQE can be known before those in front of it.
	at := len(n.loops)
	for i, other := range slices.Backward(n.loops) {
		if other.from == q && int16(other.Index-r.Index) < 0 {
			break
		} else if other.from == q {
			at = i
		}
	}
	n.loops = slices.Insert(n.loops, at, l)
	if to := l.target(); to != nil {
		l.aim(to)
	}
	n.tally.unlimited(
		layout.CounterTxPackets, layout.CounterTxBytes, layout.CounterRxPackets, layout.CounterRxBytes, layout.CounterDropOverflow,
	)
	if r.Path.Routed {
		n.tally.unlimited(layout.CounterRxTagged, layout.CounterRxIPv6)
	}
}

// aim follows a loop that its target could take from now on.
func (l *loop) aim(to *queue) {
	if l.Atomic() {
		l.message.atomic = to.newAtomic(l.message.head)
		to.node.atomics.watch(l.message.atomic)
	} else if l.takes(to) {
		to.take(false)
	}
	if l.Control.Opcode == layout.WorkSendInv {
		l.message.invalidation = to.invalidation(l.Key, l.Index)
		l.message.invalidation.propose()
	}
}

// target returns the QP that would take the request now, or nil.
func (l *loop) target() *queue {
	to := l.from.node.acting(l.from.node.Addressed(l.Path.QPN))
	if to == nil || to.retired || !to.recv.started || to.Context.Service != l.from.Context.Service {
		return nil
	}
	return to
}

// done reports whether the loop's data and CQE have reached a target, which may be nil.
func (l *loop) done(to *queue) bool {
	return to != nil && l.placed >= l.message.length && (l.reported || !l.message.reported(&to.Context))
}

func (l *loop) takes(to *queue) bool {
	kind := l.message.kind()
	return kind == layout.EntryRecv || kind == layout.EntryWriteImm && !to.Context.ImmWithoutRecv
}

func (l *loop) remote(to *queue) buffer {
	return to.remote(l.Key, l.RemoteAddress, int(l.Control.Length), rightFor(l.message.head))
}

// refusals returns the reasons that the target may have to refuse the request.
func (l *loop) refusals(to *queue) (refusals []*refusal) {
	packets := []probe.Packet{l.message.head}
	if l.Trails() {
		packets = append(packets, l.Packet(l.PSNs()-1))
	}
	for _, p := range packets {
		now, before := to.judge(&to.Context, p, nil), to.judge(&to.before, p, nil)
		for _, r := range [...]*refusal{now.refusal, before.refusal} {
			if r != nil && to.before.State >= layout.StateRTR || r != nil && r == now.refusal {
				r.certain = now.refusal != nil && before.refusal != nil && r.nak != roce.NakRemoteAccess
				refusals = append(refusals, r)
			}
		}
		if p.Opcode == roce.Flush {
			if why := to.node.regions.doubt(to.target(p), l.Rung); why != "" {
				refusals = append(refusals, &refusal{nak: roce.NakRemoteAccess, event: layout.EventQPAccessErr, why: why})
			}
		}
		if isRecorded(p.Opcode) {
			if l.from.Context.MaxRdAtomic > to.Context.MaxDestRdAtomic {
				refusals = append(refusals, &refusal{nak: roce.NakInvalidRequest, event: layout.EventQPAccessErr, why: "too many READs and atomics"})
			}
		}
	}
	if kind := l.message.kind(); kind != layout.EntryRecv && l.Control.Length > 0 {
		if why := to.node.regions.doubt(l.remote(to), l.Rung); why != "" {
			refusals = append(refusals, &refusal{nak: roce.NakRemoteAccess, event: layout.EventQPAccessErr, why: why},
				&refusal{nak: roce.NakRemoteAccess, event: layout.EventQPAccessErr, inReceive: l.takes(to), why: why})
		}
	}
	return append(refusals, l.invalidationRefusals(to)...)
}

// loopsTo yields the loops that aim at a QP.
func (q *queue) loopsTo(yield func(*loop) bool) {
	for _, l := range q.node.loops {
		if l.Path.QPN == q.OnWire() && l.from.Context.Service == q.Context.Service && !yield(l) {
			return
		}
	}
}

func (q *queue) loopRefusals() (refusals []*refusal) {
	for l := range q.loopsTo {
		refusals = append(refusals, l.refusals(q)...)
	}
	return refusals
}

// longestLoop is the length of the longest SEND that aims at the QP.
func (q *queue) longestLoop() (length int) {
	for l := range q.loopsTo {
		if l.message.kind() == layout.EntryRecv {
			length = max(length, l.message.length)
		}
	}
	return length
}

// loopTrouble says how loopback traffic may have failed the QP, or returns "".
func (q *queue) loopTrouble() string {
	if refusals := q.loopRefusals(); len(refusals) > 0 && q.Reliable() {
		return refusals[0].why
	}
	for _, l := range q.node.loops {
		if _, why := q.send.localFault(l.Request, anyStatus); l.from == q && l.Fetches() && why != "" {
			return why
		}
	}
	if length := q.longestLoop(); length > 0 {
		_, why := q.pool().anyFault(length, anyStatus)
		return why
	}
	return ""
}

// loopReads reports whether a READ on loopback allows a read.
func (n *node) loopReads(read probe.Span, failed bool) (allowed bool) {
	for _, l := range n.loops {
		if to := l.target(); l.Control.Opcode == layout.WorkRead && to != nil && (to.Context.RemoteRead || to.before.RemoteRead) && n.readable(l.remote(to), read) {
			if allowed, to.recvHurt = true, to.recvHurt || failed; !failed {
				break
			}
		}
	}
	return allowed
}

// loopWrites returns the ways in which a write could be a loop's. A QP's loops are
// placed in order, but those that the target has dropped may look like later ones.
func (n *node) loopWrites(span probe.Span, data []byte) (writes []loopWrite) {
	if len(n.loops) == 0 {
		return nil
	}
	const likes = 32
	beyond := map[*queue]int{} // the first that fits, by sender
	for _, l := range n.loops {
		if l.issued >= l.message.length && !l.Atomic() || beyond[l.from] > likes {
			continue
		}
		before := len(writes)
		if writes = l.claim(writes, span, data); len(writes) > before || beyond[l.from] > 0 {
			beyond[l.from]++
		}
	}
	// Its loop may have been credited with the write of a like one.
	for i := len(n.loops) - 1; i >= 0 && writes == nil; i-- {
		writes = n.loops[i].claim(nil, span, data)
	}
	for _, w := range writes {
		if w.offset <= w.issued {
			w.issued = max(w.issued, w.offset+span.Length)
		}
	}
	return writes
}

// claim appends each way in which a write has the loop's key, right and bytes.
func (l *loop) claim(writes []loopWrite, span probe.Span, data []byte) []loopWrite {
	to := l.target()
	try := func(b buffer, length int, fits func(offset int) bool) {
		for _, g := range slices.Clone(l.from.node.regions.grants(b, 0, length)) {
			if offset, ok := g.locate(span); ok && fits(offset) {
				writes = append(writes, loopWrite{l, offset})
			}
		}
	}
	copied := func(offset int) bool { return l.carries(to, offset, data) }
	if l.Fetches() && !l.from.retired {
		try(l.from.local(l.Request), l.message.length, copied)
	}
	switch kind := l.message.kind(); {
	case to == nil || kind == layout.EntryRemoteRead:
	case kind == layout.EntryRecv && to.pool() != nil:
		for _, r := range to.pool().open {
			if slices.ContainsFunc(r.Spans, func(s probe.Span) bool { return s.Contains(span.Address) }) || len(r.Spans) < len(r.SGEs) {
				try(receiveBuffer(r), min(l.message.length, int(r.Control.Length)), copied)
			}
		}
	case l.message.atomic != nil && (to.Context.RemoteAtomic || to.before.RemoteAtomic):
		try(l.remote(to), atomicBytes, func(int) bool { return l.message.atomic.yields(data) })
	case l.message.head.Opcode.IsWrite() && (to.Context.RemoteWrite || to.before.RemoteWrite):
		try(l.remote(to), l.message.length, copied)
	}
	return writes
}

// carries reports whether the loop's message has some bytes at an offset.
func (l *loop) carries(to *queue, offset int, data []byte) bool {
	n, spans := l.from.node, l.Spans
	if header := l.message.length - int(l.Control.Length); offset < header {
		data, offset = data[min(len(data), header-offset):], 0
	} else {
		offset -= header
	}
	switch {
	case l.Atomic():
		return l.message.atomic != nil && slices.ContainsFunc(l.message.atomic.seen, func(old uint64) bool {
			return bytes.HasPrefix(binary.LittleEndian.AppendUint64(nil, old)[offset:], data)
		})
	case l.Control.IsInline:
		return bytes.HasPrefix(l.Inline[offset:], data)
	case l.Fetches() && to == nil:
		return true // the target has gone since it answered
	case l.Fetches():
		spans = n.regions.spans(l.remote(to), 0, l.message.length)
	}
	return n.sources.history.find(probe.Cut(spans, offset, len(data)), data, l.Rung) == nil
}

func (w loopWrite) landed(length int) {
	if w.offset <= w.placed {
		w.placed = max(w.placed, w.offset+length)
	}
}

// hurt follows a bus error on a write that may be the loop's.
func (w loopWrite) hurt() {
	w.from.sendHurt = w.from.sendHurt || w.Fetches()
	if to := w.target(); to != nil && w.Control.Opcode != layout.WorkRead {
		to.recvHurt = true
	}
}

func (q *requester) loopOf(r *probe.Request) *loop {
	if i := slices.IndexFunc(q.node.loops, func(l *loop) bool { return l.Request == r }); i >= 0 {
		return q.node.loops[i]
	}
	return nil
}

// checkLoopSuccess judges the sender's completion. The rest of its promise is demanded at the next rest.
func (q *requester) checkLoopSuccess(r *probe.Request) {
	l := q.loopOf(r)
	if l == nil || !q.Reliable() || r.Ended < q.node.woke {
		return
	}
	l.succeeded = true
	if (r.Fetches() || r.Confirmed() || r.Trails()) && l.placed < l.message.length {
		q.failOn(ruleDataFirst, r, "wrote the CQE before byte %d of %v was in memory", l.placed, r)
	}
	if to := l.target(); to != nil && r.Control.Signaled {
		if i := slices.IndexFunc(l.refusals(to), func(r *refusal) bool { return r.certain }); i >= 0 {
			q.failOn(ruleRefusal, r, "completed %v with success, though %s", r, l.refusals(to)[i].why)
		}
	}
}

// loopCause says why a loop may end with a status that blames the target, or returns "".
func (q *requester) loopCause(r *probe.Request, status layout.Status) string {
	l := q.loopOf(r)
	if l == nil {
		return ""
	}
	to := q.node.acting(q.node.Addressed(r.Path.QPN))
	switch {
	case status == layout.StatusRetryExcErr && (q.obstacle() != "" || q.timeout() > 0 && q.node.now-r.Rung >= time.Duration(q.Context.RetryCnt+1)*q.timeout()):
		return "no response after " + count(int(q.Context.RetryCnt)+1, "transmission")
	case to == nil:
		return ""
	case to.Context.State == layout.StateReset || to.recv.confused:
		return "the target has refused it"
	case status == layout.StatusRNRRetryExcErr && q.Context.RNRRetry != rnrForever && (l.takes(to) || l.message.reported(&to.Context)):
		return "the target had no receive, or no room in its CQ"
	case status == layout.StatusRemOpErr && to.recvHurt:
		return "a bus error at the target"
	}
	for _, refusal := range l.refusals(to) {
		if statusOfNAK[refusal.nak] == status {
			return refusal.why
		}
	}
	var why string
	switch sends := l.message.kind() == layout.EntryRecv; {
	case sends && status == layout.StatusRemInvReqErr:
		_, why = to.pool().anyFault(l.message.length, tooShort)
	case sends && status == layout.StatusRemOpErr:
		_, why = to.pool().anyFault(0, unusable)
	}
	return why
}

// reportable says whether the loop has got far enough for its target's CQE.
func (l *loop) reportable() bool { return l.Fetches() || l.placed >= l.message.length }

// orphaned reports whether the loop's sender has failed or been reset. Its frames may still arrive, or be lost for good.
func (l *loop) orphaned() bool { return l.from.Gone || l.from.failure != "" }

// likelier reports whether a CQE that fits two loops is rather this one's than the other's.
func (l *loop) likelier(other *loop) bool {
	return l.reportable() && (!other.reportable() || other.orphaned() && !l.orphaned())
}

// matchLoop finds the loop that a target's CQE reports: on RC the next of its kind from some sender.
func (q *responder) matchLoop(cqe *layout.CQE, ring *ring) bool {
	if q.Context.Service != layout.ServiceUD && !q.Loops() {
		return false // a loop that aims here is for an earlier QP of this number
	}
	var found *loop
	var senders []*queue
	for l := range q.loopsTo {
		read := l.message.kind() == layout.EntryRemoteRead
		if l.reported || !l.message.reported(&q.Context) || read != (cqe.Kind == layout.EntryRemoteRead) || l.message.mismatch(cqe) != "" {
			continue
		}
		if l.message.tail.Solicited {
			ring.solicits(false)
		}
		if q.Reliable() {
			if slices.Contains(senders, l.from) {
				continue
			}
			senders = append(senders, l.from)
		}
		if found == nil || l.likelier(found) {
			found = l
		}
	}
	if found == nil {
		return false
	}
	found.message.invalidation.complete("reported a key as invalidated")
	if found.reported = true; !found.reportable() {
		q.fail(ruleDataFirst, "wrote the CQE before byte %d of %v of %v was in memory", found.placed, found.Request, found.from.QP)
	}
	return true
}

// loopTakers counts the loops that may yet take a receive from a queue.
func (n *node) loopTakers(p *pool) (takers int) {
	for _, l := range n.loops {
		if to := n.QP(n.Addressed(l.Path.QPN)); to != nil && to.RecvQueue() == p.RecvQueue && !l.Fetches() {
			takers++
		}
	}
	return takers
}

// settleLoops demands what successful loops have promised, and forgets those that are over.
func (n *node) settleLoops() {
	n.loops = slices.DeleteFunc(n.loops, func(l *loop) bool {
		to := l.target()
		sound := to != nil && to.healthy() && l.from.healthy() && !n.upset
		done := l.done(to)
		if l.succeeded && sound && !done {
			l.from.stalled(ArrowReceive, l.Request, "having completed %v, whose data or CQE has not reached %v", l.Request, to.QP)
		}
		if !sound || !done || !l.from.Reliable() || l.message.reported(&to.Context) || n.now-n.woke+timerTick >= l.from.send.leastWait() {
			n.tally.allowLoop(sound && l.from.Reliable() && l.from.obstacle() == "" && n.now-n.woke+timerTick < l.from.send.leastWait() && (done || l.takes(to)))
		}
		if to != nil && to.pool() != nil && (!done || !l.from.Reliable()) && l.takes(to) {
			to.pool().holders[to] = true
		}
		// A loop with no bytes is done even if its target has ignored it.
		acknowledged := done && (!l.from.Reliable() || sound && l.from.obstacle() == "")
		return l.Finished || l.orphaned() || acknowledged && !l.Control.Signaled && !l.Fetches()
	})
}

// allowLoop lifts the bounds of the counters that a loop may have moved. A smooth one can only have waited for its target.
func (t *tally) allowLoop(smooth bool) {
	t.unlimited(layout.CounterTxRNRNAKs, layout.CounterRxRNRNAKs, layout.CounterResentPackets, layout.CounterDropSequence, layout.CounterDropNotReady)
	if smooth {
		return
	}
	for c := layout.CounterResentPackets; c <= layout.CounterDropStale; c++ {
		if c < layout.CounterDropForeign || c > layout.CounterDropICRC {
			t.unlimited(c)
		}
	}
}
