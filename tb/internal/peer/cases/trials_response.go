package cases

import (
	"slices"
	"time"

	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/scenario"
)

// postAmong posts a request between others that an ACK completes, and returns its first packet.
func (p *player) postAmong(work scenario.Step) int {
	var steps []scenario.Step
	first := p.posted
	for range p.IntN(3) {
		s := p.plainWork(p.IntN(3))
		if p.chance(0.3) {
			s.Signaled = new(false)
		}
		steps, first = append(steps, s), first+roce.Packets(s.Bytes(), p.MTU)
	}
	if p.chance(0.3) {
		p.postReceive(p.small()) // an error flushes it
	}
	p.post(append(steps, work, p.plainWork(1))...)
	return first
}

// awaited posts a request and answers it up to one of its packets, which it
// returns: that of an atomic, the first or the last of a READ, that of an empty
// READ, or one that awaits an ACK.
func (p *player) awaited(sort int) int {
	switch sort {
	case 0:
		return p.postAmong(p.work(pick(p.dice, scenario.FetchAdd, scenario.CmpSwap), 1))
	case 1:
		return p.postAmong(p.work(scenario.Read, 2+p.IntN(2)))
	case 2:
		packets := 1 + p.IntN(2)
		first := p.postAmong(p.work(scenario.Read, packets))
		if packets > 1 {
			p.send(p.responseTo(first))
		}
		return first + packets - 1
	case 3:
		return p.postAmong(p.work(scenario.Read, 0))
	}
	return p.postAmong(p.plainWork(2)) + p.IntN(2)
}

const awaitedSorts = 5

// fatalSyndromes are the three that have a meaning, and the reserved ones that are a bit away from any that has.
var fatalSyndromes = []roce.Syndrome{
	0x61, 0x62, 0x63, 0x64, 0x65, 0x66, 0x67, 0x68, 0x69, 0x6a, 0x6b, 0x70, 0x71, 0x72, 0x73,
	0x40, 0x41, 0x42, 0x43, 0x5f, 0x7f, 0x80, 0x9f, 0xa1, 0xe0, 0xe1, 0xe2, 0xe3,
}

var dataResponses = []roce.Opcode{
	roce.ReadResponseFirst, roce.ReadResponseMiddle, roce.ReadResponseLast, roce.ReadResponseOnly, roce.AtomicAcknowledge,
}

// withAETH has the responses that carry both data and a syndrome, each with a sort of request that awaits it.
var withAETH = []struct {
	op   roce.Opcode
	sort int
}{{roce.AtomicAcknowledge, 0}, {roce.ReadResponseFirst, 1}, {roce.ReadResponseLast, 2}, {roce.ReadResponseOnly, 2}, {roce.ReadResponseOnly, 3}}

// brief returns an RNR NAK's syndrome that asks for a short wait.
func (d dice) brief() roce.Syndrome { return roce.RNRNak | roce.Syndrome(1+d.IntN(8)) }

// timed gives a QP a timer that is short, and yet far longer than the silences between steps.
func timed(qp *scenario.QP) { qp.Timeout = 11 + qp.MinRNRTimer%5 }

// responseTrials are about responses to the QP's own requests.
var responseTrials = []trial{
	// Any pattern of ACKs, with any credit count. A response covers the packets before it.
	{services: rc, variants: 8, play: func(p *player, v int) {
		p.post(p.plainWork(3), p.plainWork(0), p.plainWork(2), p.plainWork(1), p.plainWork(1))
		for credits := range roce.Syndrome(4) {
			packet := p.unacked + p.IntN(2)
			p.send(p.ack(packet, 4*roce.Syndrome(v)+credits), p.ack(packet, roce.Ack))
		}
	}},
	{services: rc, variants: awaitedSorts, wraps: true, play: func(p *player, sort int) {
		f := p.responseTo(p.awaited(sort))
		p.send(withSyndrome(f, roce.Syndrome(p.IntN(int(roce.Ack)))), f)
	}},

	// A response to nothing that is outstanding.
	{services: rc, variants: 4, play: func(p *player, v int) {
		p.post([]scenario.Step{p.plainWork(1), p.work(scenario.Read, 1)}[v%2])
		f := p.answer()
		if v >= 2 {
			f = p.ack(p.unacked, pick(p.dice, roce.NakSequence, roce.NakRemoteAccess, p.brief()))
		}
		var frames []*frame
		for bit := range 24 {
			frames = append(frames, withPSN(f, p.psnOf(p.unacked)^1<<bit))
		}
		p.burst(frames...)
	}},
	{services: rc, variants: 4, wraps: true, play: func(p *player, v int) {
		syndrome := []roce.Syndrome{roce.Ack, roce.NakSequence, roce.NakInvalidRequest, p.brief()}[v]
		p.send(p.ack(p.unacked, syndrome))
		p.postAmong(p.plainWork(2))
		p.burst(p.ack(p.unacked-1, syndrome), p.ack(p.sent, syndrome), p.ack(p.unacked+psns/2, syndrome))
		p.send(p.ack(p.sent-1, syndrome))
	}},

	// A sequence NAK at any packet. A second one for the same gap is old news.
	{services: rc, variants: awaitedSorts, wraps: true, play: func(p *player, sort int) {
		packet := p.awaited(sort)
		for range 2 {
			p.send(p.ack(packet, roce.NakSequence))
		}
		p.send(p.responseTo(packet))
		p.send(p.ack(p.unacked, roce.NakSequence))
	}},
	// Whatever reaches beyond a READ or an atomic that has no answer shows a loss.
	{services: rc, variants: 4 * 4, wraps: true, play: func(p *player, v int) {
		packet := p.awaited(v / 4)
		p.post(p.work(scenario.Read, 1))
		beyond := []*frame{
			p.ack(packet, roce.Ack), p.ack(packet+1, pick(p.dice, roce.Ack, roce.NakSequence)),
			p.ack(packet+1, pick(p.dice, roce.NakRemoteAccess, p.brief())), p.frame(roce.ReadResponseOnly, p.psnOf(packet+1), 1),
		}[v%4]
		for range 2 {
			p.send(beyond)
		}
	}},

	// Each RNR timer code. Responses during the wait do not change it.
	{services: rc, variants: 32, play: func(p *player, code int) {
		packet := p.awaited(p.IntN(awaitedSorts))
		meanwhile := pick(p.dice, p.ack(packet, roce.NakSequence), p.ack(packet, p.brief()), p.ack(packet, roce.Ack))
		p.burst(p.ack(packet, roce.RNRNak|roce.Syndrome(code)), meanwhile)
		if p.chance(0.5) {
			p.send(p.ack(p.unacked, roce.NakSequence))
		}
	}},
	// Each count is used up, restored by progress, used up again, and exceeded.
	{services: rc, variants: 8, needs: func(qp *scenario.QP, v int) { qp.RNRRetry = uint8(v) }, play: func(p *player, v int) {
		p.post(p.work(scenario.Send, 1+p.IntN(2)), p.work(scenario.Send, 1))
		for range v {
			p.send(p.ack(p.unacked, p.brief()))
		}
		p.send(p.ack(p.unacked, roce.Ack))
		for range v + 1 + 2*(v/endless) {
			if p.send(p.ack(p.unacked, p.brief())); p.chance(0.3) {
				p.send(p.ack(p.unacked-1, roce.Ack), p.ack(p.unacked, roce.NakSequence)) // neither is progress
			}
		}
	}},
	{services: rc, variants: 2 * 8, needs: func(qp *scenario.QP, v int) { timed(qp); qp.RetryCnt = uint8(v / 2) }, play: func(p *player, v int) {
		timeout := roce.AckTimeout(p.Timeout)
		p.post(pick(p.dice, p.plainWork(1), p.plainWork(2), p.work(scenario.Read, 2)), pick(p.dice, p.plainWork(1), p.fetchWork()))
		for range p.RetryCnt {
			p.expire()
		}
		// Progress, or an RNR NAK, also starts the timer afresh.
		p.wait(timeout * 5 / 8)
		p.send(pick(p.dice, p.responseTo(p.unacked), p.responseTo(p.unacked), p.ack(p.unacked, roce.RNRNak|1)))
		if v%2 == 1 {
			p.send(p.ack(p.unacked, roce.NakSequence))
		}
		for p.state == layout.StateRTS {
			p.wait(timeout / 8)
			p.send(p.ack(p.unacked-1, roce.Ack))
			p.expire()
		}
	}},
	// With a timeout of 0 there is no timer.
	{services: rc, needs: func(qp *scenario.QP, _ int) { qp.Timeout = 0 }, play: func(p *player, _ int) {
		p.post(p.plainWork(1))
		p.wait(time.Second)
	}},

	// NAKs that end the connection.
	{services: rc, variants: len(fatalSyndromes), play: func(p *player, v int) {
		p.send(p.ack(p.awaited(p.IntN(awaitedSorts)), fatalSyndromes[v]))
		p.send(p.rcAck())
	}},
	// Each kind of response for each kind of request, and each a byte too long or too short.
	{services: rc, variants: awaitedSorts * len(dataResponses), play: func(p *player, v int) {
		packet := p.awaited(v % awaitedSorts)
		p.send(p.frame(dataResponses[v/awaitedSorts], p.psnOf(packet), valueOf(p.responseTo(packet).Size)))
	}},
	{services: rc, variants: 4 * 4, play: func(p *player, v int) {
		f := p.responseTo(p.awaited(v / 4))
		size := valueOf(f.Size)
		p.resize(f, []int{size + 1, max(0, size-1), size + pick(p.dice, 4, 256), 0}[v%4])
		p.send(f)
	}},
	{services: rc, variants: 3 * len(withAETH), strict: true, play: func(p *player, v int) {
		f := p.responseTo(p.awaited(withAETH[v/3].sort))
		f.Op, f.MSN = scenario.OpName(withAETH[v/3].op), nil
		p.send(withSyndrome(f, []roce.Syndrome{p.brief(), roce.NakSequence, pick(p.dice, fatalSyndromes...)}[v%3]))
	}},

	// What the QP holds back, it sends as soon as it may.
	{services: rc, variants: 4, needs: func(qp *scenario.QP, v int) { qp.MaxRdAtomic = []uint8{1, 2, 3, layout.MaxReads}[v] }, play: func(p *player, _ int) {
		var steps []scenario.Step
		for range p.MaxRdAtomic + 2 {
			steps = append(steps, p.work(pick(p.dice, scenario.Read, scenario.FetchAdd), 1))
		}
		p.post(steps...)
	}},
	{services: rc, variants: 2, play: func(p *player, _ int) {
		fenced := p.plainWork(1)
		fenced.Fence = true
		p.post(p.fetchWork(), p.plainWork(1), p.fetchWork(), fenced)
	}},
	{services: rc, wraps: true, needs: func(qp *scenario.QP, _ int) { qp.Depth = 2 * layout.WideWindow }, play: func(p *player, _ int) {
		p.post(slices.Repeat([]scenario.Step{{Post: scenario.Write}}, int(p.window())+2)...)
		p.send(p.ack(p.sent, roce.Ack), p.ack(p.unacked, roce.Ack))
	}},
}
