package cases

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/scenario"
)

// endless is the rnr_retry that never runs out.
const endless = 7

// requester is the sending side of an RC QP. It counts packets from the first
// that it ever sent, so that nothing here wraps.
type requester struct {
	// requests holds those that are posted and not complete.
	requests []*request
	// Those before unacked are answered, next is about to be sent, sent is after
	// all that ever were, and posted after all that are going to be.
	unacked, next, sent, posted int
	retries, rnrNAKs            uint8
	// recovering is set from a retry until there is progress. Word of the same gap is old news then.
	recovering bool
	rnrWait    time.Duration
}

type request struct {
	scenario.Step
	first, end int
}

func (p *player) psnOf(packet int) roce.PSN { return roce.PSN(p.PSN).Add(packet) }

// post has the QP send requests.
func (p *player) post(steps ...scenario.Step) {
	for _, s := range steps {
		s.ID = p.id()
		p.step(s)
		r := &request{s, p.posted, p.posted + roce.Packets(s.Bytes(), p.MTU)}
		p.requests, p.posted = append(p.requests, r), r.end
	}
	p.check()
}

// transmit owes all the packets that the QP may send now.
func (p *player) transmit() {
	owed, wait := len(p.answers), p.rnrWait
	if wait > 0 {
		p.answers, p.next, p.rnrWait = append(p.answers, &frame{Op: scenario.Nothing, Within: wait}), p.unacked, 0
	}
	p.next = max(p.next, p.unacked)
	outstanding := uint64(0)
	for _, r := range p.requests {
		fetches := r.Post.Fetches()
		if p.next == r.first && (r.Fence && !p.is("fence lifted", outstanding == 0) ||
			fetches && !p.atMost("max_rd_atomic", outstanding+1, uint64(p.MaxRdAtomic))) {
			break
		}
		for r.first <= p.next && p.next < r.end && p.atMost("window", uint64(p.next-p.unacked+1), p.window()) {
			p.sendPacket(r)
		}
		if fetches {
			outstanding++
		}
	}
	if wait > 0 && len(p.answers) > owed+1 {
		p.answers[owed+1].Within = wait/4 + scenario.Silence // less than the next longer code would add
	}
}

func (p *player) window() uint64 {
	if p.SendLimits && p.Depth > layout.SendWindow {
		return layout.WideWindow
	}
	return layout.SendWindow
}

func (p *player) sendPacket(r *request) {
	n := p.next - r.first
	f := &frame{PSN: new(uint32(p.psnOf(p.next))), Size: new(0)}
	op, rest := roce.ReadRequest, r.Bytes()-n*p.MTU
	switch p.next++; {
	case r.Post == scenario.Read:
		f.Length, p.next = new(uint32(rest)), r.end
	case r.Post.Atomic():
		op = map[scenario.Op]roce.Opcode{scenario.FetchAdd: roce.FetchAdd, scenario.CmpSwap: roce.CompareSwap}[r.Post]
	default:
		first := either(r.Post.Writes(), roce.WriteFirst, roce.SendFirst)
		op, f.Size = dataOp(first, n == 0, p.next == r.end, r.Post.HasImm()), new(min(rest, p.MTU))
	}
	f.Op = scenario.OpName(op)
	p.answers, p.sent = append(p.answers, f), max(p.sent, p.next)
}

// response follows an RC response.
func (p *player) response(k packet) {
	p.note("response in state", p.state.String())
	ahead := uint64(k.psn-p.psnOf(p.unacked)) % psns
	switch {
	case p.state != layout.StateRTS && p.state != layout.StateSQD:
		p.count(layout.CounterDropNotReady)
	case !p.is("response on RC", p.Type == scenario.RC), !p.same("response's source_ip", flipped(k.frame, "source_ip")):
		p.count(layout.CounterDropMismatch)
	case !p.outstanding(ahead):
		p.count(layout.CounterDropStale)
	default:
		p.answered(k, p.unacked+int(ahead))
	}
}

func (p *player) outstanding(ahead uint64) bool {
	if p.sent == p.unacked+1 {
		p.same("response's PSN", uint64(p.psnOf(p.unacked)^p.psnOf(p.unacked+int(ahead))))
	}
	if ahead == 0 || ahead == psns-1 {
		p.is("oldest unanswered PSN", ahead == 0)
	}
	return p.atMost("newest PSN", ahead+1, uint64(p.sent-p.unacked))
}

// answered follows a response to an outstanding packet.
func (p *player) answered(k packet, packet int) {
	syndrome, covered := roce.Ack, packet
	if k.Syndrome != nil {
		syndrome = roce.Syndrome(*k.Syndrome)
	}
	if k.op == roce.Acknowledge {
		p.note("syndrome", fmt.Sprint(int(syndrome)))
		switch {
		case syndrome.IsAck():
			covered++
		case syndrome.IsRNR():
			p.count(layout.CounterRxRNRNAKs)
		case syndrome == roce.NakSequence:
			p.count(layout.CounterRxSequenceNAKs)
		default:
			p.count(layout.CounterRxErrorNAKs)
		}
	}

	// Only its own response finishes a READ or an atomic. One that reaches beyond it shows a loss.
	for p.unacked < covered && !p.requests[0].Post.Fetches() {
		p.advance()
	}
	switch lost := !p.is("nothing lost before "+responseFamily(k.op, syndrome), p.unacked == covered); {
	case lost, k.op == roce.Acknowledge && syndrome == roce.NakSequence:
		if p.is("first word of a gap", !p.recovering && p.rnrWait == 0) {
			p.retry()
		}
	case k.op != roce.Acknowledge:
		p.takeData(k, syndrome)
	case syndrome.IsRNR():
		p.notReady(syndrome)
	case !syndrome.IsAck():
		p.failRequest(cmp.Or(nakStatus[syndrome], layout.StatusBadRespErr))
	}
}

var nakStatus = map[roce.Syndrome]layout.Status{
	roce.NakInvalidRequest: layout.StatusRemInvReqErr, roce.NakRemoteAccess: layout.StatusRemAccessErr, roce.NakRemoteOp: layout.StatusRemOpErr,
}

func responseFamily(op roce.Opcode, syndrome roce.Syndrome) string {
	switch {
	case op != roce.Acknowledge:
		return "data"
	case syndrome.IsAck():
		return "an ACK"
	}
	return "a NAK"
}

// advance takes the oldest unanswered packet for answered.
func (p *player) advance() {
	p.unacked, p.retries, p.rnrNAKs, p.recovering = p.unacked+1, 0, 0, false
	if p.unacked == p.requests[0].end {
		p.completeRequest(layout.StatusSuccess)
	}
}

func (p *player) retry() {
	if !p.atMost("retry_cnt", uint64(p.retries)+1, uint64(p.RetryCnt)) {
		p.failRequest(layout.StatusRetryExcErr)
		return
	}
	p.retries, p.recovering, p.next = p.retries+1, true, p.unacked
}

// expire lets the ACK timer run out.
func (p *player) expire() {
	timeout := roce.AckTimeout(p.Timeout)
	p.count(layout.CounterTimeouts)
	p.answers = append(p.answers, &frame{Op: scenario.Nothing, Within: timeout / 2})
	p.retry()
	if p.transmit(); len(p.answers) > 1 {
		p.answers[1].Within = timeout
	}
	p.check()
}

func (p *player) notReady(syndrome roce.Syndrome) {
	switch {
	case !p.is("first RNR NAK of a wait", p.rnrWait == 0):
	case p.RNRRetry != endless && !p.atMost("rnr_retry", uint64(p.rnrNAKs)+1, uint64(p.RNRRetry)):
		p.failRequest(layout.StatusRNRRetryExcErr)
	default:
		p.is("more RNR NAKs than any count", p.rnrNAKs > endless)
		p.rnrNAKs, p.rnrWait, p.retries, p.recovering = p.rnrNAKs+1, syndrome.RNRDelay(), 0, false
	}
}

func (p *player) takeData(k packet, syndrome roce.Syndrome) {
	r := p.requests[0]
	offset, ends := (p.unacked-r.first)*p.MTU, p.unacked == r.end-1
	size, result := min(p.MTU, r.Bytes()-offset), &scenario.Contents{ID: r.ID, Offset: offset, Size: k.size, Data: k.Data}
	fits := r.Post == scenario.Read && k.op.IsReadResponse() && k.op.Last() == ends
	awaits := either(ends, "the end of a read", "more of a read")
	switch {
	case r.Post.Atomic():
		awaits, fits, size, result = "an atomic", k.op == roce.AtomicAcknowledge, 0, &scenario.Contents{ID: r.ID, Value: k.Value}
	case !r.Post.Fetches():
		awaits = "an ACK"
	case r.Bytes() == 0:
		awaits = "an empty read"
	}
	p.note("response for "+awaits, k.Op)
	if !fits || !p.exactly("length for "+awaits, uint64(k.size), uint64(size)) || !p.is("ACK in "+k.Op, syndrome.IsAck()) {
		p.failRequest(layout.StatusBadRespErr)
		return
	}
	if r.Bytes() > 0 {
		p.owe(scenario.Step{Holds: result})
	}
	p.advance()
}

func (p *player) failRequest(status layout.Status) {
	p.completeRequest(status)
	p.enter(layout.StateErr)
}

func (p *player) completeRequest(status layout.Status) {
	r := p.requests[0]
	p.requests = slices.Delete(p.requests, 0, 1)
	completion := scenario.Step{Expect: string(r.Post), ID: r.ID}
	switch {
	case r.Post.Writes():
		completion.Expect = "rdma_write"
	case r.Post == scenario.Read:
		completion.Expect = "rdma_read"
	case !r.Post.Atomic():
		completion.Expect = "send"
	}
	if status != layout.StatusSuccess {
		completion.Status = status.String()
	} else if !r.IsSignaled() {
		return
	}
	p.owe(completion)
}
