package cases

import (
	"encoding/binary"
	"fmt"
	"math/bits"
	"slices"

	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/peer"
	"github.com/hcasim/hcasim/tb/internal/scenario"
)

// responder is the receiving side of a QP.
type responder struct {
	expected, msn roce.PSN
	// nakked is set from a NAK that asks for the expected PSN until that arrives.
	nakked, established bool
	// message is the SEND or WRITE that has had its First and not its Last.
	message  *message
	receives []scenario.Step
	// fetches holds the READs and atomics so far, and unanswered counts those of the burst under way.
	fetches    []fetch
	unanswered int
	// writes and reads are what the QP counts.
	writes, reads uint64
}

type message struct {
	first  packet
	offset int
}

type fetch struct {
	packet
	original uint64
}

// family names the sort of message that an operation belongs to.
func family(op roce.Opcode) string {
	switch {
	case op.IsSend():
		return "send"
	case op.IsWrite():
		return "write"
	case op == roce.ReadRequest:
		return "read"
	}
	return "atomic"
}

func fetches(op roce.Opcode) bool { return op == roce.ReadRequest || op.Has(roce.AtomicETH) }

// length returns how many bytes the packet's RETH or AtomicETH names.
func (k packet) length() int {
	switch {
	case k.op.Has(roce.AtomicETH):
		return wordBytes
	case k.Length == nil:
		return valueOf(k.Size)
	}
	return int(*k.Length)
}

// request follows a packet that is no RC response.
func (p *player) request(k packet, service roce.Opcode) {
	p.note("request in state", p.state.String())
	if p.state == layout.StateReset || p.state == layout.StateInit || p.state == layout.StateErr {
		p.count(layout.CounterDropNotReady)
		return
	}
	sender := either(p.Type == scenario.UD, "qkey", "source_ip")
	if !p.same("service", uint64(service^serviceBits[p.Type])>>5) || !p.same("request's "+sender, flipped(k.frame, sender)) {
		p.count(layout.CounterDropMismatch)
		return
	}
	if !p.established && p.state == layout.StateRTR && p.Type != scenario.UD {
		p.owe(scenario.Step{Event: layout.EventCommEst.String()})
	}
	p.established = true
	if p.Type != scenario.RC || p.inSequence(k) {
		p.judge(k)
	}
}

func (p *player) isExpected(k packet) bool {
	return p.exactly("PSN", uint64(psns+k.psn.Sub(p.expected)), psns)
}

// inSequence answers an RC packet that does not have the expected PSN.
func (p *player) inSequence(k packet) bool {
	if p.isExpected(k) {
		return true
	}
	switch {
	case !p.atMost("PSN ahead", uint64(k.psn-p.expected)%psns, psns/2-1):
		p.count(layout.CounterDuplicates)
		p.repeat(k)
	case p.is("first NAK for a gap", !p.nakked):
		p.nakked = true
		p.acknowledge(p.expected, roce.NakSequence)
		fallthrough
	default:
		p.count(layout.CounterDropSequence)
	}
	return false
}

// judge applies the checks in the order of the protocol.
func (p *player) judge(k packet) {
	op, name := k.op, family(k.op)
	takes := op.IsSend() && op.First() || op.IsWrite() && op.Has(roce.ImmDt) && p.ImmNeedsRecv
	known := (serviceBits[p.Type] | op).Valid() && !op.IsResponse() && !op.Has(roce.IETH) && (p.Immediate || !op.Has(roce.ImmDt))
	permitted := map[string]bool{"send": true, "write": p.RemoteWrite, "read": p.RemoteRead, "atomic": p.RemoteAtomic}[name]
	p.note("opcode", fmt.Sprint(int(op)))
	switch {
	case !known, op.IsConfirmed() && !p.Flush:
		p.refuse(k, roce.NakInvalidRequest, layout.EventQPReqErr)
	case !p.inOrder(k):
		if p.Type == scenario.RC {
			p.refuse(k, roce.NakInvalidRequest, layout.EventQPReqErr)
		} else {
			p.abandon(layout.CounterDropSequence)
		}
	case op.IsConfirmed(), // the trials send these only with a payload that neither may have
		!p.is("QP allows "+name, permitted),
		fetches(op) && !p.atMost("room for "+name, uint64(p.unanswered+1), uint64(p.MaxDestRdAtomic)):
		p.refuse(k, roce.NakInvalidRequest, layout.EventQPAccessErr)
	case takes && !p.is("receive for "+name, len(p.receives) > 0):
		if p.Type == scenario.RC {
			p.nakked = true
			p.acknowledge(k.psn, roce.RNRNak|roce.Syndrome(p.MinRNRTimer))
		} else {
			p.abandon(layout.CounterDropNoReceive)
		}
	case !p.goodLength(k):
		p.refuse(k, roce.NakInvalidRequest, layout.EventQPAccessErr)
	case !op.IsSend() && op.First() && !p.keyAllows(k):
		if takes && p.Type == scenario.RC {
			p.failReceive(k, roce.NakRemoteAccess, layout.StatusLocAccessErr)
		} else {
			p.refuse(k, roce.NakRemoteAccess, layout.EventQPAccessErr)
		}
	case op.IsSend() && !p.fitsReceive(k):
		if p.Type == scenario.RC {
			p.failReceive(k, roce.NakInvalidRequest, layout.StatusLocLenErr)
		} else {
			p.abandon(layout.CounterDropInvalid)
		}
	default:
		p.accept(k)
	}
}

func (p *player) inOrder(k packet) bool {
	within := "no message"
	if p.message != nil {
		within = family(p.message.first.op)
	}
	p.note("opcode within "+within, fmt.Sprint(int(k.op)))
	if k.op.First() {
		return p.message == nil || p.Type != scenario.RC
	}
	return within == family(k.op) && p.isExpected(k)
}

// progress returns the message that a packet of a SEND or WRITE belongs to, as far as it has come.
func (p *player) progress(k packet) *message {
	if !k.op.First() {
		return p.message
	}
	if p.Type == scenario.UD {
		return &message{k, layout.GRHBytes}
	}
	return &message{first: k}
}

func (p *player) goodLength(k packet) bool {
	name, size, mtu := family(k.op), uint64(k.size), uint64(p.MTU)
	switch {
	case fetches(k.op) && !p.atMost("no payload in "+name, size, 0):
		return false
	case name == "atomic":
		return p.same("alignment", p.address(k)%wordBytes)
	case name == "read":
		return p.atMost("longest read", uint64(k.length()), layout.MaxMessageBytes)
	case !k.op.Last() && !p.exactly("MTU in "+k.Op, size, mtu),
		k.op.Last() && !p.atMost("MTU in "+k.Op, size, mtu),
		k.op.Last() && !k.op.First() && !p.atMost("a byte in "+k.Op, 1, size):
		return false
	case name == "send":
		return true
	}
	m := p.progress(k)
	remaining := uint64(m.first.length() - m.offset)
	if k.op.Last() {
		return p.exactly("RETH length at "+k.Op, remaining, size)
	}
	return p.atMost("longest write", remaining, layout.MaxMessageBytes) && p.atMost("RETH length at "+k.Op, size+1, remaining)
}

func (p *player) address(k packet) uint64 {
	if r := p.memory[k.Region]; k.Address == nil && r != nil {
		return *r.Address + uint64(k.Offset)
	}
	return valueOf(k.Address)
}

// offset returns where in its region a request starts.
func (p *player) offset(k packet) int { return int(p.address(k) - *p.memory[k.Region].Address) }

func (p *player) keyAllows(k packet) bool {
	name, r := family(k.op), p.memory[k.Region]
	if k.length() == 0 {
		p.is("key of an empty "+name, r != nil && r.Name == open && k.Flip == "")
		return true
	}
	address := p.address(k)
	end, carry := bits.Add64(address, uint64(k.length()), 0)
	if distance := address ^ *r.Address; distance>>regionBits != 0 {
		p.same("address", distance)
	}
	return p.is("key of "+name, flipped(k.frame, "rkey") == 0) && p.is("region exists for "+name, r.Bad != scenario.BadStale) &&
		p.is("PD of "+name, r.Bad != scenario.BadPD) && p.is("region allows "+name, !slices.Contains(r.Denies, name)) &&
		p.atMost("region's start for "+name, *r.Address, address) && p.is("no wrap in "+name, carry == 0) &&
		p.atMost("region's end for "+name, end, *r.Address+uint64(r.Size))
}

func (p *player) fitsReceive(k packet) bool {
	return p.atMost("receive's length for "+k.Op, uint64(p.progress(k).offset+k.size), uint64(p.receives[0].Bytes()))
}

func (p *player) abandon(cause layout.Counter) {
	p.message = nil
	p.count(cause)
}

func (p *player) refuse(k packet, nak roce.Syndrome, event layout.Event) {
	if p.Type != scenario.RC {
		p.abandon(layout.CounterDropInvalid)
		return
	}
	p.acknowledge(k.psn, nak)
	p.owe(scenario.Step{Event: event.String()})
	p.enter(layout.StateErr)
}

// failReceive refuses an RC packet with a completion in place of an event.
func (p *player) failReceive(k packet, nak roce.Syndrome, status layout.Status) {
	p.acknowledge(k.psn, nak)
	p.completeReceive(scenario.Step{Expect: "recv", Status: status.String()})
	p.enter(layout.StateErr)
}

func (p *player) completeReceive(completion scenario.Step) {
	completion.ID, p.receives = p.receives[0].ID, p.receives[1:]
	p.owe(completion)
}

// reply returns the frame that it adds to those owed.
func (p *player) reply(op roce.Opcode, psn, msn roce.PSN, size int) *frame {
	f := &frame{Op: scenario.OpName(op), PSN: new(uint32(psn)), Size: &size}
	if op.Has(roce.AETH) && msn != anyMSN {
		f.MSN = new(uint32(msn))
	}
	p.answers = append(p.answers, f)
	return f
}

func (p *player) acknowledge(psn roce.PSN, syndrome roce.Syndrome) {
	if f := p.reply(roce.Acknowledge, psn, p.msn, 0); syndrome != roce.Ack {
		f.Syndrome = new(uint8(syndrome))
	}
}

func (p *player) accept(k packet) {
	p.expected, p.nakked = k.psn.Add(1), false
	if k.op.Last() {
		p.msn = p.msn.Add(1)
	}
	if fetches(k.op) {
		p.acceptFetch(k)
		return
	}
	p.acceptData(k)
	if p.Type == scenario.RC && p.is("AckReq in "+k.Op, valueOf(k.AckReq)) {
		p.acknowledge(k.psn, roce.Ack)
	}
}

func (p *player) acceptData(k packet) {
	m := p.progress(k)
	placed := &scenario.Contents{Offset: m.offset, Size: k.size, Data: k.Data}
	switch {
	case k.size == 0:
	case k.op.IsSend():
		placed.ID = p.receives[0].ID
		p.owe(scenario.Step{Holds: placed})
	default:
		placed.Region, placed.Offset = m.first.Region, p.offset(m.first)+m.offset
		copy(p.memory[placed.Region].bytes[placed.Offset:], peer.Data(k.Data, k.size))
		p.owe(scenario.Step{Holds: placed})
	}
	if m.offset, p.message = m.offset+k.size, m; !k.op.Last() {
		return
	}

	p.message = nil
	completion := scenario.Step{Expect: "recv", Size: []int{m.offset}, Imm: k.Imm}
	if k.op.IsWrite() {
		p.writes++
		completion.Expect = either(k.Imm != nil, "recv_rdma_with_imm", "remote_write")
	}
	switch {
	case k.op.IsSend(), k.Imm != nil && p.ImmNeedsRecv:
		p.completeReceive(completion)
	case k.Imm != nil, p.NotifyWrites:
		p.owe(completion)
	}
}

func (p *player) acceptFetch(k packet) {
	f := fetch{packet: k}
	if k.op == roce.ReadRequest {
		p.expected = k.psn.Add(roce.Packets(k.length(), p.MTU))
		p.readResponses(k, p.msn)
	} else {
		word := p.memory[k.Region].bytes[p.offset(k):]
		f.original = binary.LittleEndian.Uint64(word)
		result := f.original + valueOf(k.Add)
		if k.op == roce.CompareSwap && p.same("compare value", f.original^*k.Compare) {
			result = *k.Swap
		}
		binary.LittleEndian.PutUint64(word, result)
		p.reply(roce.AtomicAcknowledge, k.psn, p.msn, 0).Value = &f.original
		p.owe(scenario.Step{Holds: &scenario.Contents{Region: k.Region, Offset: p.offset(k), Value: &result}})
	}
	p.fetches, p.unanswered = append(p.fetches, f), p.unanswered+1
	if k.length() == 0 {
		return
	}
	if p.reads++; p.NotifyReads {
		p.owe(scenario.Step{Expect: "remote_" + family(k.op), Size: []int{k.length()}})
	}
}

func (p *player) readResponses(k packet, msn roce.PSN) {
	count := roce.Packets(k.length(), p.MTU)
	for i := range count {
		size := min(p.MTU, k.length()-i*p.MTU)
		if f := p.reply(responseOp(i == 0, i == count-1), k.psn.Add(i), msn, size); size > 0 {
			f.Region, f.Offset = k.Region, p.offset(k)+i*p.MTU
		}
	}
}
