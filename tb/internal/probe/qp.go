package probe

import (
	"fmt"
	"net/netip"
	"slices"
	"sort"
	"time"

	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/internal/layout"
)

// Seq is a PSN that does not wrap. Its low 24 bits are the PSN.
type Seq int64

// PSN returns the number on the wire.
func (s Seq) PSN() roce.PSN { return roce.PSN(s).Add(0) }

// Near returns the Seq closest to s that has a PSN.
func (s Seq) Near(psn roce.PSN) Seq { return s + Seq(psn.Sub(s.PSN())) }

// QP is one life of a queue pair, from one reset to the next.
type QP struct {
	Adapter *Adapter
	Number  uint16
	// Context is the one last stored. Its state is what software asked for.
	Context layout.QPContext
	// Gone is set once the QP has been reset or destroyed.
	Gone bool
	// Blurred is set once the QP's frames cannot be followed. Twinned adds that they cannot
	// even be told from another's, because both are connected to the same peer.
	Blurred, Twinned bool
	// connection is what the adapter's count of them was when the QP got its peer.
	connection int
	// Heard is set once a request packet has arrived.
	Heard bool
	// Next is the first PSN that the QP has never sent.
	Next   Seq
	Pacing Pacing

	previous *QP // the life before, until the adapter has settled
	// resumed is set from resume_qp to the next error: no frame of a failed request is left.
	resumed bool
	tail    uint16
	queue   []*Request // announced and not finished
	// started holds, in order, the requests whose packets are known: on RC all
	// that could be sent again, on UC and UD those not wholly sent.
	started []*Request
	unknown []*Request // the rest
	end     Seq        // after the last PSN of started
	// successes counts the requests that are known to have succeeded.
	successes int
}

// RecvQueue is a QP's own receive queue or a shared one.
type RecvQueue struct {
	Adapter *Adapter
	Number  uint16
	Context layout.RQContext

	tail   uint16
	posted map[uint16]*Receive
}

// Receive is one receive WQE.
type Receive struct {
	Queue *RecvQueue
	Index uint16
	// Rung is when its doorbell arrived.
	Rung time.Duration
	// Known is set once it has been fetched. SGEs then holds its buffers that are
	// not empty, and Spans their bus addresses.
	Known   bool
	Control layout.WQEControl
	SGEs    []layout.SGE
	Spans   []Span
	// Unreadable is set once a fetch has failed, or found another index.
	Unreadable bool
}

// OnWire returns the number that the QP has on the wire.
func (q *QP) OnWire() uint32 {
	if q.Number == q.Adapter.Management {
		return layout.ManagementQPN
	}
	return uint32(q.Number)
}

func (q *QP) String() string { return fmt.Sprintf("%v: QP %#x", q.Adapter, q.Number) }

// MTU returns the path MTU in bytes.
func (q *QP) MTU() int { return 128 << q.Context.MTU }

// Reliable reports whether the QP is RC.
func (q *QP) Reliable() bool { return q.Context.Service == layout.ServiceRC }

// Loops reports whether the QP is connected to one on its own adapter.
func (q *QP) Loops() bool {
	return q.Context.Service != layout.ServiceUD && q.Adapter.loops(q.Context.Path)
}

// Way returns where an RC or UC QP is connected.
func (q *QP) Way() Way { return q.Adapter.Way(q.Context.Path) }

// Unfinished returns the requests that no CQE has finished, oldest first.
func (q *QP) Unfinished() []*Request { return q.queue }

// Unnumbered returns the oldest request that has no PSNs yet, or nil.
func (q *QP) Unnumbered() *Request {
	if len(q.unknown) == 0 {
		return nil
	}
	return q.unknown[0]
}

// Tail returns the index after the last request that has been announced.
func (q *QP) Tail() uint16 { return q.tail }

// Tail returns the index after the last receive that has been announced.
func (q *RecvQueue) Tail() uint16 { return q.tail }

// RecvQueue returns the queue from which the QP takes receives, or nil.
func (q *QP) RecvQueue() *RecvQueue { return q.Adapter.rqs[q.Context.RQ] }

// Waiting counts the receives that have been announced and not completed.
func (q *RecvQueue) Waiting() int { return len(q.posted) }

// Acting returns the life that the adapter's work is for. A reset takes a few
// cycles to reach the pipelines, and longer to empty them.
func (q *QP) Acting() *QP {
	if q != nil && q.Context.State == layout.StateReset && q.previous != nil {
		return q.previous
	}
	return q
}

func (q *QP) ring() workRing {
	return newWorkRing(q.Context.SQBase, q.Context.SQLogDepth, q.Context.SQLogLines)
}

func (q *RecvQueue) ring() workRing {
	return newWorkRing(q.Context.Base, q.Context.LogDepth, q.Context.LogLines)
}

// store follows a command that takes a QP context.
func (a *Adapter) store(number uint16, command layout.Command, context layout.QPContext) *QP {
	qp := a.qps[number]
	if qp == nil || command == layout.CommandResetQP {
		fresh := &QP{Adapter: a, Number: number, tail: context.SQIndex}
		if qp != nil {
			qp.Gone, fresh.previous = true, qp
			a.gone = append(a.gone, qp)
			if a.statusBlocks[qp.Context.StatusAddress] == qp {
				delete(a.statusBlocks, qp.Context.StatusAddress)
			}
		}
		qp, a.qps[number] = fresh, fresh
		a.claimPages(newWorkRing(context.SQBase, context.SQLogDepth, context.SQLogLines).Span, qp)
	}
	a.forgetSender(qp)
	context.Path = a.addresses.connected(context.Path)
	qp.Context, qp.resumed = context, qp.resumed || command == layout.CommandResumeQP
	if context.State != layout.StateReset {
		a.statusBlocks[context.StatusAddress] = qp
		a.addSender(qp)
	}
	if command == layout.CommandStartSend {
		qp.Next, qp.end = Seq(context.SQPSN), Seq(context.SQPSN)
	}
	return qp
}

func (a *Adapter) ringSend(s *Sighting, bell layout.SendDoorbell) {
	qp := a.qps[bell.QPN]
	if s.QP = qp; qp == nil {
		return
	}
	for ; qp.tail != bell.Tail; qp.tail++ {
		s.Requests = append(s.Requests, &Request{QP: qp, Index: qp.tail, Posted: s.Start, Rung: s.Time})
	}
	qp.queue, qp.unknown = append(qp.queue, s.Requests...), append(qp.unknown, s.Requests...)
	// Software has reused the slots of inject requests that finished without a CQE.
	for len(qp.queue) > 1<<qp.Context.SQLogDepth {
		qp.queue[0].finish(s.Time, true)
		qp.queue = qp.queue[1:]
	}
	if bell.Pushed && len(s.Requests) > 0 {
		last := s.Requests[len(s.Requests)-1]
		last.Pushed = true
		qp.decode(s, last, a.push[:])
	}
}

func (a *Adapter) ringRecv(s *Sighting, bell layout.RecvDoorbell) {
	rq := a.rqs[bell.RQ]
	for s.RecvQueue = rq; rq != nil && rq.tail != bell.Tail; rq.tail++ {
		r := &Receive{Queue: rq, Index: rq.tail, Rung: s.Time}
		rq.posted[r.Index] = r
		s.Receives = append(s.Receives, r)
	}
}

func (r *Receive) decode(wqe []byte) {
	if !r.Known {
		r.Known, r.Control = true, layout.GetWQEControl(wqe)
		r.SGEs, r.Spans = r.Queue.Adapter.list(wqe[layout.RecvWQEBytes:], r.Control.SGECount)
	}
}

// request returns the unfinished request with an index, or nil.
func (q *QP) request(index uint16) *Request {
	if len(q.queue) == 0 || int(index-q.queue[0].Index) >= len(q.queue) {
		return nil
	}
	return q.queue[index-q.queue[0].Index]
}

func (q *QP) decode(s *Sighting, r *Request, wqe []byte) {
	if !r.Known && len(wqe) >= layout.SendWQEBytes {
		r.decode(wqe)
		s.Learned = append(s.Learned, r)
	}
	q.Adapter.Loopback = q.Adapter.Loopback || r.Loops()
	q.number()
}

// number gives PSNs to the requests whose predecessors all have theirs.
func (q *QP) number() {
	for ; len(q.unknown) > 0 && (q.unknown[0].Known || q.unknown[0].Finished); q.unknown = q.unknown[1:] {
		if r := q.unknown[0]; r.Local() {
			r.First = q.end
		} else if r.Known && !r.Loops() {
			r.First, q.end = q.end, q.end+Seq(r.PSNs())
			q.started = append(q.started, r)
		}
	}
	for len(q.started) > 1 && q.started[1].First < q.Next && q.Forgotten(q.started[1]) {
		q.started[0], q.started = nil, q.started[1:]
	}
}

// Forgotten reports whether the adapter can have nothing more to do with a request.
// A resend can leave after the CQE, but not after a rest or several windows later.
// Only successes count: flushes pass what is still in the send pipeline.
func (q *QP) Forgotten(r *Request) bool {
	const history = 4 * layout.WideWindow
	return r.Finished && (r.Ended < q.Adapter.Rested || q.successes-r.successesBefore > history)
}

func (r *Request) finish(now time.Duration, succeeded bool) {
	r.Finished, r.Ended, r.successesBefore = true, now, r.QP.successes
	if succeeded {
		r.QP.successes++
	}
}

// finish appends the requests that a send CQE finishes: its own comes last.
func (q *QP) finish(done []*Request, cqe *layout.CQE, now time.Duration) []*Request {
	last := q.request(cqe.WQEIndex)
	if last == nil {
		return done
	}
	last.Status = cqe.Status
	q.resumed = q.resumed && (cqe.Status == layout.StatusSuccess || cqe.Status == layout.StatusWRFlushErr) && q.Context.State != layout.StateErr
	if cqe.SlotHeld {
		last.Early = true
		return append(done, last)
	}
	count := int(last.Index-q.queue[0].Index) + 1
	for _, r := range q.queue[:count] {
		r.finish(now, cqe.Status == layout.StatusSuccess)
	}
	done, q.queue = append(done, q.queue[:count]...), q.queue[count:]
	q.number()
	return done
}

// RequestAt returns the RC request that a PSN belongs to, or nil.
func (q *QP) RequestAt(seq Seq) *Request {
	if len(q.started) == 0 {
		return nil
	}
	// In a stream of short messages the distance from the last one says where to look.
	last := len(q.started) - 1
	i := last - int(q.started[last].First-seq)
	if i < 0 || i > last || q.started[i].First != seq {
		i = sort.Search(len(q.started), func(i int) bool { return q.started[i].End() > seq })
	}
	if i > last || q.started[i].First > seq {
		return nil
	}
	return q.started[i]
}

// destination is what an RC or UC frame says about the QP that sent it.
type destination struct {
	ip      netip.Addr
	vlan    uint16
	qpn     uint32
	service layout.Service
}

func (q *QP) destination() destination {
	way := q.Way()
	return destination{way.To, way.From.VLAN, way.QPN, q.Context.Service}
}

func (a *Adapter) addSender(qp *QP) {
	if qp.Context.Service == layout.ServiceUD || qp.Way().To.IsUnspecified() {
		return
	}
	to := qp.destination()
	for _, other := range a.senders[to] {
		if !other.Gone && other.Context.State != layout.StateErr && qp.Context.State != layout.StateErr {
			qp.Blurred, other.Blurred, qp.Twinned, other.Twinned = true, true, true, true
		}
	}
	a.connections++
	a.senders[to], qp.connection = append(a.senders[to], qp), a.connections
}

func (a *Adapter) forgetSender(qp *QP) {
	to := qp.destination()
	a.senders[to] = slices.DeleteFunc(a.senders[to], func(other *QP) bool { return other == qp })
	if len(a.senders[to]) == 0 {
		delete(a.senders, to)
	}
}

func (r *Receive) String() string { return fmt.Sprintf("receive %d", r.Index) }
