package cases

import (
	"encoding/binary"
	"math"
	"slices"
	"time"

	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/scenario"
)

// This file makes frames and requests that are in order, for the trials to spoil.

// dataOp returns the operation of a packet of the SEND or WRITE that starts with base.
func dataOp(base roce.Opcode, first, last, immediate bool) roce.Opcode {
	op := map[[2]bool]roce.Opcode{
		{true, false}: roce.SendFirst, {false, false}: roce.SendMiddle, {false, true}: roce.SendLast, {true, true}: roce.SendOnly,
	}[[2]bool{first, last}]
	if last && immediate {
		op++
	}
	return base + op
}

func responseOp(first, last bool) roce.Opcode {
	return map[[2]bool]roce.Opcode{
		{true, false}: roce.ReadResponseFirst, {false, false}: roce.ReadResponseMiddle,
		{false, true}: roce.ReadResponseLast, {true, true}: roce.ReadResponseOnly,
	}[[2]bool{first, last}]
}

// small returns a payload length that is quick to simulate.
func (d dice) small() int { return 1 + d.IntN(pick(d, 8, 64, 200)) }

func (d dice) operand() uint64 {
	return pick(d, d.Uint64(), d.Uint64(), 1, math.MaxUint32, math.MaxUint64)
}

// frame returns one with a payload that no other has. What it writes or reads is somewhere in the open region.
func (p *player) frame(op roce.Opcode, psn roce.PSN, size int) *frame {
	f := &frame{Op: scenario.OpName(op), PSN: new(uint32(psn))}
	p.resize(f, size)
	if op.Has(roce.RETH | roce.AtomicETH) {
		f.Region, f.Offset = open, pick(p.dice, p.IntN(maxPayload), carryAt-p.small(), carryAt-1-p.IntN(p.MTU))
	}
	if op.Has(roce.ImmDt) {
		f.Imm = new(p.Uint32())
	}
	if op.Has(roce.AETH) {
		f.MSN = new(p.Uint32N(psns)) // a requester goes by PSNs
	}
	if op.Has(roce.AtomicETH) {
		f.Offset &^= wordBytes - 1
		f.Compare = new(pick(p.dice, p.word(f), p.Uint64()))
	}
	switch op {
	case roce.ReadRequest:
		f.Length = new(uint32(p.small()))
	case roce.FetchAdd:
		f.Add = new(p.operand())
	case roce.CompareSwap:
		f.Swap = new(p.operand())
	case roce.AtomicAcknowledge:
		f.Value = new(p.operand())
	}
	if !op.IsResponse() && p.Type == scenario.RC && op.Last() {
		f.AckReq = new(true)
	}
	return f
}

func (p *player) resize(f *frame, size int) {
	if f.Size, f.Data = nil, 0; size > 0 {
		f.Size, f.Data, p.streamed = &size, p.streamed, p.streamed+size
	}
}

// word returns what an atomic is going to find.
func (p *player) word(f *frame) uint64 {
	return binary.LittleEndian.Uint64(p.memory[f.Region].bytes[f.Offset:])
}

func flip(f *frame, field string, bits uint64) *frame {
	f.Flip, f.Bits = field, bits
	return f
}

func withPSN(f *frame, psn roce.PSN) *frame {
	moved := *f
	moved.PSN = new(uint32(psn))
	return &moved
}

// packets returns the next request, of length bytes. only is the operation that it
// would have as one packet. It posts a receive if that needs one and there is none.
func (p *player) packets(only roce.Opcode, length int) []*frame {
	if p.takesReceive(only) && len(p.receives) == 0 {
		p.postReceive(length + pick(p.dice, 0, p.small(), maxPayload))
	}
	return p.packetsAlone(only, length)
}

func (p *player) takesReceive(op roce.Opcode) bool {
	return op.IsSend() || op.Has(roce.ImmDt) && p.ImmNeedsRecv
}

// packetsAlone is packets without the receive.
func (p *player) packetsAlone(only roce.Opcode, length int) []*frame {
	if fetches(only) {
		f := p.frame(only, p.expected, 0)
		if only == roce.ReadRequest {
			f.Length = new(uint32(length))
		}
		return []*frame{f}
	}
	base := either(only.IsWrite(), roce.WriteFirst, roce.SendFirst)
	frames := make([]*frame, roce.Packets(length, p.MTU))
	for i := range frames {
		op := dataOp(base, i == 0, i == len(frames)-1, only.Has(roce.ImmDt))
		frames[i] = p.frame(op, p.expected.Add(i), min(p.MTU, length-i*p.MTU))
	}
	if only.IsWrite() {
		frames[0].Length = new(uint32(length))
	}
	return frames
}

// postReceive posts one that holds a payload of so many bytes, and waits until the adapter knows of it.
func (p *player) postReceive(size int) {
	if p.Type == scenario.UD {
		size += layout.GRHBytes
	}
	receive := scenario.Step{Post: scenario.Recv, ID: p.id(), Size: p.scattered(size)}
	p.step(receive)
	p.wait(50 * time.Microsecond)
	if p.receives = append(p.receives, receive); p.state == layout.StateErr {
		p.enter(p.state)
	}
}

// scattered returns the lengths of one or two SGEs.
func (d dice) scattered(size int) []int {
	if cut := d.IntN(size + 1); d.chance(0.3) {
		return []int{cut, size - cut}
	}
	return []int{size}
}

// anyOf returns an Only operation that the QP carries out, from those given.
func (p *player) anyOf(ops ...roce.Opcode) roce.Opcode {
	return pick(p.dice, slices.DeleteFunc(ops, func(op roce.Opcode) bool {
		return !(serviceBits[p.Type] | op).Valid() || op.Has(roce.ImmDt) && !p.Immediate
	})...)
}

// anyData returns the Only operation of a SEND or a WRITE.
func (p *player) anyData() roce.Opcode {
	return p.anyOf(roce.SendOnly, roce.SendOnlyImm, roce.WriteOnly, roce.WriteOnlyImm)
}

// noticeable returns a request of one packet that leaves a trace if it is accepted.
func (p *player) noticeable() *frame {
	op := p.anyOf(roce.WriteOnly, roce.WriteOnly, roce.ReadRequest, roce.FetchAdd, roce.SendOnly)
	if p.Type != scenario.UD && (!p.RemoteWrite || !p.RemoteRead || !p.RemoteAtomic || p.MaxDestRdAtomic == 0) {
		op = roce.SendOnly
	}
	return p.packets(op, p.small())[0]
}

// nextPacket returns one that brings the open message nearer its end, or else uses up a receive.
func (p *player) nextPacket() *frame {
	switch m := p.message; {
	case m == nil && p.Type == scenario.UD && p.receives[0].Bytes() < layout.GRHBytes:
		p.modify(layout.StateErr) // no datagram fits it
		fallthrough
	case m == nil:
		return p.frame(roce.SendOnly, p.expected, 0)
	case m.first.op.IsSend():
		return p.frame(roce.SendLast, p.expected, 1)
	case m.first.length()-m.offset > p.MTU:
		return p.frame(roce.WriteMiddle, p.expected, p.MTU)
	default:
		return p.frame(roce.WriteLast, p.expected, m.first.length()-m.offset)
	}
}

// work returns a request for the QP to post, of so many packets. 0 makes it empty.
func (p *player) work(op scenario.Op, packets int) scenario.Step {
	s := scenario.Step{Post: op}
	if !op.Atomic() && packets > 0 {
		s.Size = p.scattered((packets-1)*p.MTU + pick(p.dice, p.small(), p.small(), p.MTU))
	}
	return s
}

// plainWork returns a request that an ACK completes.
func (p *player) plainWork(packets int) scenario.Step {
	ops := []scenario.Op{scenario.Send, scenario.Write}
	if p.Immediate {
		ops = append(ops, scenario.SendImm, scenario.WriteImm)
	}
	return p.work(pick(p.dice, ops...), packets)
}

func (p *player) fetchWork() scenario.Step {
	return p.work(pick(p.dice, scenario.Read, scenario.Read, scenario.FetchAdd, scenario.CmpSwap), p.IntN(4))
}

// ack returns an ACK or a NAK for one of the QP's packets.
func (p *player) ack(packet int, syndrome roce.Syndrome) *frame {
	return withSyndrome(p.frame(roce.Acknowledge, p.psnOf(packet), 0), syndrome)
}

func withSyndrome(f *frame, syndrome roce.Syndrome) *frame {
	if syndrome != roce.Ack {
		f.Syndrome = new(uint8(syndrome))
	}
	return f
}

// responseTo returns the right response to one of the QP's packets. A READ's
// may start afresh at any packet, or never, as peers do after a loss.
func (p *player) responseTo(packet int) *frame {
	r := p.requests[slices.IndexFunc(p.requests, func(r *request) bool { return packet < r.end })]
	switch {
	case r.Post.Atomic():
		return p.frame(roce.AtomicAcknowledge, p.psnOf(packet), 0)
	case r.Post == scenario.Read:
		op := responseOp(packet == r.first || p.recovering && p.chance(0.5), packet == r.end-1)
		return p.frame(op, p.psnOf(packet), min(p.MTU, r.Bytes()-(packet-r.first)*p.MTU))
	}
	return p.ack(packet, roce.Ack)
}

// answer returns a response that makes progress, over as many packets as it may.
func (p *player) answer() *frame {
	packet := p.sent - 1
	if at := slices.IndexFunc(p.requests, func(r *request) bool { return r.Post.Fetches() }); at >= 0 {
		packet = min(packet, max(p.unacked, p.requests[at].first))
	}
	return p.responseTo(packet)
}
