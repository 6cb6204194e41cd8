package cases

import (
	"slices"

	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/internal/ethernet"
	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/peer"
	"github.com/hcasim/hcasim/tb/internal/scenario"
)

// ignored has the fields that may hold anything.
var ignored = []string{"source_mac", "tos", "ip_id", "ip_flags", "ttl", "source_port", "udp_checksum", "mig_req", "congestion", "reserved"}

// dropped has the fields of dropFor, in the order of the wire.
var dropped = slices.DeleteFunc(peer.Fields(ethernet.Format{}), func(f peer.Field) bool {
	_, drops := dropFor[f.Name]
	return !drops
})

// fields returns those of a field and its kin that the plan's frames have.
func (p *player) fields(name string) []peer.Field {
	return slices.DeleteFunc(peer.Fields(p.format), func(f peer.Field) bool { return f.Name != name && !slices.Contains(kin[name], f.Name) })
}

// sweep sends a frame once for each bit of a field and its kin from lowest on, with that bit wrong.
func (p *player) sweep(f *frame, field string, lowest int) {
	var frames []*frame
	for _, spec := range p.fields(field) {
		for bit := lowest; bit < spec.Bits; bit++ {
			frames = append(frames, flip(new(*f), spec.Name, 1<<bit))
		}
	}
	p.send(frames...)
}

// headerTrials are about what happens before a packet is judged as a request or a response.
var headerTrials = []trial{
	// Each bit that the parser compares.
	{services: rc, variants: len(dropped), play: func(p *player, v int) {
		lowest := 0
		if dropped[v].Name == "dest_qp" {
			lowest = p.indexBits() // a lower bit may lead to another QP
		}
		p.sweep(p.noticeable(), dropped[v].Name, lowest)
	}},
	{services: every, play: func(p *player, _ int) { p.sweep(p.noticeable(), "dest_qp", p.indexBits()) }},
	{services: rc, play: func(p *player, _ int) {
		p.post(p.plainWork(1))
		p.sweep(p.answer(), "dest_qp", p.indexBits())
		p.sweep(p.answer(), "source_ip", 0)
		p.send(flip(p.answer(), "icrc", 1<<p.IntN(32)), flip(p.answer(), "pkey", 1<<p.IntN(15)))
	}},

	{services: rc, variants: 2, play: func(p *player, _ int) {
		var frames []*frame
		for range 8 {
			frames = append(frames, pick(p.dice, p.frame(roce.WriteOnly, p.expected, p.small()), p.rcAck()))
			frames[len(frames)-1].Vacant = 1 + p.IntN(p.QPs)
		}
		p.burst(frames...)
	}},

	// Each bit that it must not compare.
	{services: rc, variants: len(ignored), play: func(p *player, v int) {
		var frames []*frame
		for _, spec := range p.fields(ignored[v]) {
			for bit := range spec.Bits {
				f := p.frame(roce.WriteOnly, p.expected.Add(len(frames)), 0)
				f.AckReq = nil
				frames = append(frames, flip(f, spec.Name, 1<<bit))
			}
		}
		p.burst(frames...)
	}},
	// A datagram's receive shows what its IP header and its DETH held.
	{services: ud, variants: 6, play: func(p *player, v int) {
		for _, spec := range p.fields([]string{"tos", "ip_id", "ttl", "source_ip", "source_qp", "ip_flags"}[v]) {
			for range 2 {
				p.send(flip(p.packets(p.anyData(), p.small())[0], spec.Name, 1+p.Uint64N(1<<spec.Bits-1)))
			}
		}
	}},

	// Who may send to a QP.
	{services: connected, play: func(p *player, _ int) { p.sweep(p.noticeable(), "source_ip", 0) }},
	{services: ud, variants: 2, play: func(p *player, _ int) { p.sweep(p.noticeable(), "qkey", 0) }},
	{services: every, play: func(p *player, _ int) {
		p.postReceive(maxPayload)
		if p.Type != scenario.UD && p.chance(0.5) {
			p.send(p.frame(roce.SendFirst, p.expected, p.MTU))
		}
		for service := range uint64(7) {
			p.send(flip(p.frame(roce.SendOnly, p.expected, roomForHeaders), "opcode", (service+1)<<5))
		}
	}},
	{services: slices.Concat(uc, ud), play: func(p *player, _ int) {
		p.send(p.rcAck())
	}},

	// The states of a QP.
	{services: every, variants: 2, play: func(p *player, _ int) {
		p.modify(layout.StateReset)
		p.send(p.frame(roce.SendOnly, p.expected, p.small()), p.rcAck())
		p.modify(layout.StateInit)
		p.send(p.noticeable(), p.rcAck())
		p.modify(layout.StateRTR)
		p.send(flip(p.frame(roce.SendOnly, p.expected, roomForHeaders), "opcode", 1<<7), p.rcAck())
		for range 2 {
			p.send(p.noticeable())
		}
		p.modify(layout.StateErr)
		p.send(p.frame(roce.SendOnly, p.expected, p.small()), p.rcAck())
	}},
	{services: every, play: func(p *player, _ int) {
		p.modify(layout.StateSQD)
		p.send(p.noticeable(), p.rcAck())
		p.modify(layout.StateRTS)
	}},

	// A reset leaves nothing of a message, a gap or a retry.
	{services: connected, variants: 2, play: func(p *player, v int) {
		for range 2 {
			if p.reconnect(); p.Type == scenario.RC {
				p.send(p.frame(roce.WriteOnly, p.expected.Add(1), 0))
				p.post(p.plainWork(1))
				p.send(p.ack(p.unacked, roce.NakSequence))
			} else {
				p.send(p.frame([]roce.Opcode{roce.SendLast, roce.WriteLast}[v], p.expected, wordBytes))
			}
			p.send(p.opening(dataOps[2*v], roce.SendLast)...)
			p.send(p.frame(roce.WriteMiddle, p.expected.Add(1), p.MTU))
		}
	}},

	// The length of a frame.
	{services: every, variants: 2, play: func(p *player, _ int) {
		for _, missing := range []int{1, 2, 3, 4, 1 + p.IntN(12)} {
			f := p.noticeable()
			f.Truncate = missing
			p.send(f)
		}
		for cut := 1; cut < 4; cut++ {
			f := p.packets(p.anyData(), 4+p.small())[0]
			f.Cut = cut
			p.send(f)
		}
		for _, trailer := range []int{1, 1 + p.IntN(8), 1 + p.IntN(200)} {
			f := p.noticeable()
			f.Trailer = trailer
			p.send(f)
		}
	}},
	// A frame that ends within its headers, or whose pad is longer than its payload.
	{services: every, play: func(p *player, _ int) {
		var frames []*frame
		for op := range roce.FetchAdd + 1 {
			if opcode := serviceBits[p.Type] | op; opcode.Valid() {
				frames = append(frames, flip(p.frame(op, p.expected, 0), "pad", pick[uint64](p.dice, 1, 1, 2, 3)))
				if opcode.Headers() != 0 {
					frames = append(frames, p.frame(op, p.expected, 0))
					frames[len(frames)-1].Cut = 4
				}
			}
		}
		p.burst(frames...)
	}},
	// Pad bytes that are not zero reach neither memory nor a length.
	{services: every, play: func(p *player, _ int) {
		for pad := range uint64(3) {
			p.send(flip(p.packets(p.anyOf(roce.SendOnly, roce.SendOnlyImm), 4*(1+p.IntN(40)))[0], "pad", pad+1))
		}
	}},
	{services: every, needs: func(qp *scenario.QP, _ int) { qp.MTU = maxPayload }, play: func(p *player, _ int) {
		p.postReceive(2 * maxPayload)
		for _, size := range []int{maxPayload + 1, pick(p.dice, maxPayload+4, 2*maxPayload, 2*maxPayload+p.small()), maxPayload} {
			p.send(p.frame(roce.SendOnly, p.expected, size))
		}
	}},
}

// roomForHeaders is a payload that any opcode's headers can be read from.
const roomForHeaders = 32

// rcAck returns an RC acknowledgement, whatever the QP's service.
func (p *player) rcAck() *frame {
	f := p.ack(p.unacked, roce.Ack)
	if p.Type != scenario.RC {
		flip(f, "opcode", uint64(serviceBits[p.Type]))
	}
	return f
}
