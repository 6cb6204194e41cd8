package monitor

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"sort"

	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/probe"
)

// An ending is an error that a response brings to a request.
type ending struct {
	request *probe.Request
	status  layout.Status
	why     string
}

var statusOfNAK = map[roce.Syndrome]layout.Status{
	roce.NakInvalidRequest: layout.StatusRemInvReqErr,
	roce.NakRemoteAccess:   layout.StatusRemAccessErr,
	roce.NakRemoteOp:       layout.StatusRemOpErr,
}

// answered follows a response that has arrived. It moves the upper bound, and the
// lower one too if the adapter cannot miss it.
func (q *requester) answered(a *arrival) {
	seq := q.fresh.Near(a.PSN)
	q.confused = q.confused || seq >= q.fresh && !q.node.resting && q.mayBeSentSoon(seq)
	switch {
	case q.confused:
		q.node.tally.allowAny(1)
		return
	case q.ending != nil:
		q.node.tally.allowAny(1) // it has failed, or is about to
		return
	case seq < q.sure || seq >= q.fresh:
		q.count(a, layout.CounterDropStale)
		return
	}
	r := q.RequestAt(seq)
	if r == nil {
		return
	}
	acknowledge, covered := a.Opcode == roce.Acknowledge, seq
	if acknowledge && a.Syndrome.IsAck() {
		covered++
	}
	exact := q.sure == q.acked && !a.droppable
	q.countResponse(a, seq >= q.acked)
	q.timer.restarts = q.timer.restarts || !exact

	q.advance(a, q.reach(q.acked, covered))
	if !a.droppable {
		q.secure(a, q.reach(q.sure, covered))
	}
	sure := !a.droppable && q.sure == seq
	// Whatever reaches beyond a missing response shows a gap.
	if q.sure < covered {
		q.prompt("a gap in the responses", exact)
	}
	switch {
	case q.acked < covered, acknowledge && a.Syndrome.IsAck():
	case !acknowledge:
		q.fetched(a, r, seq, sure)
	case a.Syndrome == roce.NakSequence:
		q.prompt("a sequence NAK", exact)
	case a.Syndrome.IsRNR():
		q.balk(a, r, seq, exact)
	default:
		status, known := statusOfNAK[a.Syndrome]
		if !known {
			status = layout.StatusBadRespErr
		}
		q.end(ending{r, status, fmt.Sprintf("the peer answered PSN %d with %v", a.PSN, a.Syndrome)}, sure)
	}
}

// mayBeSentSoon reports whether a PSN could leave before a response that is inside now is looked at.
func (q *requester) mayBeSentSoon(seq probe.Seq) bool {
	busy := q.counts.arrivals > 1 || q.node.woke < q.node.now
	return busy && seq-q.fresh < q.window() && (q.Unnumbered() != nil || q.RequestAt(seq) != nil)
}

func (q *requester) countResponse(a *arrival, current bool) {
	var counters []layout.Counter
	switch {
	case a.Opcode != roce.Acknowledge || a.Syndrome.IsAck():
	case a.Syndrome == roce.NakSequence:
		counters = append(counters, layout.CounterRxSequenceNAKs)
	case a.Syndrome.IsRNR():
		counters = append(counters, layout.CounterRxRNRNAKs)
	default:
		counters = append(counters, layout.CounterRxErrorNAKs)
	}
	if current {
		q.count(a, counters...)
	} else {
		q.node.tally.count(false, append(counters, layout.CounterDropStale)...)
	}
}

// reach returns how far an acknowledgement carries: up to a PSN that needs a response of its own.
func (q *requester) reach(from, covered probe.Seq) probe.Seq {
	switch i := sort.Search(len(q.fetches), func(i int) bool { return q.fetches[i].End() > from }); {
	case i == len(q.fetches):
	case q.fetches[i].Fetches():
		covered = min(covered, q.fetches[i].First)
	default:
		covered = min(covered, q.fetches[i].End()-1)
	}
	return max(from, covered)
}

// endingIn returns the requests whose last PSN is in a range.
func (q *requester) endingIn(from, to probe.Seq) []birth {
	first := sort.Search(len(q.births), func(i int) bool { return q.births[i].end > from })
	last := first
	for last < len(q.births) && q.births[last].end <= to {
		last++
	}
	return q.births[first:last]
}

// advance moves the upper bound.
func (q *requester) advance(a *arrival, to probe.Seq) {
	if to <= q.acked {
		return
	}
	ended := q.endingIn(q.acked, to)
	for i := range ended {
		ended[i].answered = a.mark.frames
	}
	q.advancedBy, q.advancedFrom, q.acked, q.rnrNAKs = a.mark.frames, q.acked, to, 0
	q.progressed()
}

// secure moves the lower bound.
func (q *requester) secure(a *arrival, to probe.Seq) {
	if to <= q.sure {
		return
	}
	for _, b := range q.endingIn(q.sure, to) {
		if b.Control.Signaled {
			q.cqeOwed = b.Request
		}
	}
	// A response that may have been dropped may also have made this progress, and restarted the timer then.
	if q.sure = to; q.advancedBy == a.mark.frames && to > q.advancedFrom {
		q.timer.restarted = max(q.timer.restarted, a.time)
	}
}

func (q *requester) end(e ending, sure bool) {
	if q.endings = append(q.endings, e); sure {
		q.ending = &e
	}
}

// fetched follows a READ response or an atomic acknowledge that the adapter may be waiting for.
func (q *requester) fetched(a *arrival, r *probe.Request, seq probe.Seq, sure bool) {
	if why := q.misfit(a, r, seq); why != "" {
		q.end(ending{r, layout.StatusBadRespErr, why}, sure)
		return
	}
	i, found := slices.BinarySearchFunc(q.fetches, r.First, func(f *fetch, first probe.Seq) int { return int(f.First - first) })
	if found && r.Fetches() {
		f, data := q.fetches[i], bytes.Clone(a.Payload)
		if r.Atomic() {
			data = binary.LittleEndian.AppendUint64(nil, a.Original)
		}
		p := &piece{buffer: q.local(r), offset: int(seq-r.First) * q.MTU(), data: data, seq: seq, since: a.time}
		if back := int(q.acked - seq); back == 0 {
			f.pieces.add(p)
		} else if at := slices.IndexFunc(f.pieces, func(p *piece) bool { return p.seq == seq }); at >= 0 {
			p = f.pieces[at]
		}
		q.permit(a, &q.lane, p, data)
	}
	if q.advance(a, seq+1); sure {
		q.secure(a, seq+1)
	}
}

// misfit says why a response is not the one that a PSN calls for, or returns "".
func (q *requester) misfit(a *arrival, r *probe.Request, seq probe.Seq) string {
	length, last := 0, seq == r.End()-1
	if r.Control.Opcode == layout.WorkRead {
		length = min(int(r.Control.Length)-int(seq-r.First)*q.MTU(), q.MTU())
	}
	switch {
	case !r.NeedsResponse(seq), r.Atomic() != (a.Opcode == roce.AtomicAcknowledge), a.Opcode.Last() != last:
		return fmt.Sprintf("the peer answered PSN %d with %v", a.PSN, a.Opcode)
	case len(a.Payload) != length:
		return fmt.Sprintf("the peer answered PSN %d with %d bytes, not %d", a.PSN, len(a.Payload), length)
	case a.Opcode.Has(roce.AETH) && !a.Syndrome.IsAck() && q.Adapter.Identity.StrictTransport:
		return fmt.Sprintf("the response to PSN %d holds a %v", a.PSN, a.Syndrome)
	}
	return ""
}

// badPlacement says why the data of a READ or atomic may have found no place, or returns "".
func (q *requester) badPlacement() string {
	for _, f := range q.fetches {
		if _, why := q.localFault(f.Request, anyStatus); why != "" && f.First < q.acked {
			return why
		}
	}
	if len(q.endings) > 0 {
		return q.endings[0].why
	}
	if !q.Blurred {
		return ""
	}
	// Which of them have been answered is not known.
	for _, r := range q.Unfinished() {
		if _, why := q.localFault(r, anyStatus); why != "" && r.Fetches() {
			return why
		}
	}
	return ""
}
