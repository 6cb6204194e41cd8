package cases

import (
	"math"
	"time"

	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/scenario"
)

var (
	// remoteOps are the requests that name a region. UC has the first two.
	remoteOps = []roce.Opcode{roce.WriteOnly, roce.WriteOnlyImm, roce.ReadRequest, roce.FetchAdd, roce.CompareSwap}
	dataOps   = []roce.Opcode{roce.SendOnly, roce.SendOnlyImm, roce.WriteOnly, roce.WriteOnlyImm}
)

// A targeting aims the first packet of a request of so many bytes.
type targeting func(p *player, first *frame, length uint64)

func inRegion(name string) targeting {
	return func(_ *player, f *frame, _ uint64) { f.Region = name }
}

// atEdge aims at the start or the end of a region, or a byte beyond. An atomic
// must stay aligned, so for it the region is a byte short.
func atEdge(end bool, beyond uint64) targeting {
	return func(p *player, f *frame, length uint64) {
		if f.Region = pick(p.dice, open, ragged); f.Compare != nil {
			f.Region = []string{open, ragged}[beyond]
		}
		r := p.memory[f.Region]
		if f.Offset, f.Address = 0, new(*r.Address-beyond); end {
			f.Address = new(*r.Address + uint64(r.Size) - length + beyond)
		}
	}
}

var targetings = []targeting{
	atEdge(false, 0), atEdge(false, 1), atEdge(true, 0), atEdge(true, 1),
	inRegion(noWrite), inRegion(noRead), inRegion(noAtomic), inRegion(otherPD), inRegion(gone),
	func(p *player, f *frame, _ uint64) { flip(f, "rkey", 1<<p.IntN(32)) },
	func(p *player, f *frame, _ uint64) {
		f.Offset, f.Address = 0, new(*p.memory[open].Address^1<<(regionBits+p.IntN(64-regionBits)))
	},
	// The end is a small number, if the carry is lost.
	func(_ *player, f *frame, _ uint64) { f.Offset, f.Address = 0, new(uint64(math.MaxUint64-wordBytes+1)) },
}

func (p *player) aim(op roce.Opcode, aim targeting) {
	length := wordBytes
	if !op.Has(roce.AtomicETH) {
		length += pick(p.dice, p.small(), p.small(), p.MTU+p.small())
	}
	frames := p.packets(op, length)
	aim(p, frames[0], uint64(length))
	p.send(frames...)
}

// A misfit gives one packet of a message a size, which is what it has plus more.
type misfit struct {
	// The message has so many full packets, and a last one of rest bytes, or of one MTU if that is -1.
	full, rest int
	// packet counts from the end if it is negative.
	packet, more int
}

var misfits = []misfit{
	{1, 9, 0, -1}, {1, 9, 0, 1}, {2, 9, 1, -1}, {2, 9, 1, 1}, {1, 9, 0, -4}, {2, 9, 1, 4}, {1, 9, 0, 256}, {2, 9, 1, -256}, // First and Middle
	{1, 1, -1, 0}, {1, 1, -1, -1}, {1, -1, -1, 0}, {1, -1, -1, 1}, {0, -1, -1, 0}, {0, -1, -1, 1}, // Last and Only
}

func (p *player) sendMisfit(op roce.Opcode, m misfit) {
	length := m.full*p.MTU + m.rest
	if m.rest < 0 {
		length = (m.full + 1) * p.MTU
	}
	if p.takesReceive(op) {
		p.postReceive(length + p.MTU)
	}
	frames := p.packets(op, length)
	f := frames[(m.packet+len(frames))%len(frames)]
	p.resize(f, valueOf(f.Size)+m.more)
	// The RETH agrees, so that only this check can object. It cannot agree with an empty Last.
	if op.IsWrite() && f.Size != nil {
		*frames[0].Length += uint32(m.more)
	}
	p.send(frames...)
}

// withLength sends a write of so many bytes whose RETH says another length.
func (p *player) withLength(op roce.Opcode, size int, length uint32) {
	frames := p.packets(op, size)
	frames[0].Length = &length
	p.send(frames...)
}

// opening returns the first packets of a message, so that op could be the next.
func (p *player) opening(only, op roce.Opcode) []*frame {
	full := 1 + p.IntN(2)
	length := full*p.MTU + wordBytes
	if !op.Last() {
		length += p.MTU
	}
	return p.packets(only, length)[:full]
}

// lone returns a packet that is in order if its opcode is.
func (p *player) lone(op roce.Opcode) *frame {
	size := wordBytes
	switch {
	case fetches(op), op.IsResponse():
		size = 0
	case !op.Last():
		size = p.MTU
	}
	if op > roce.FetchAdd {
		return flip(p.frame(roce.SendOnly, p.expected, roomForHeaders), "opcode", uint64(op^roce.SendOnly))
	}
	f := p.frame(op, p.expected, size)
	if op == roce.WriteFirst {
		f.Length = new(uint32(p.MTU + wordBytes))
	}
	return f
}

// requestOps counts the operations up to READ, and the two atomics.
const requestOps = int(roce.ReadRequest) + 3

func nthRequestOp(n int) roce.Opcode {
	if n > int(roce.ReadRequest) {
		return roce.Opcode(n) - roce.ReadRequest - 1 + roce.CompareSwap
	}
	return roce.Opcode(n)
}

// requestTrials are about requests that have the expected PSN.
var requestTrials = []trial{
	// Every opcode, within every sort of message and between them.
	{services: connected, variants: 3 * requestOps, play: func(p *player, v int) {
		op := nthRequestOp(v / 3)
		p.postReceive(4 * p.MTU)
		if v%3 > 0 {
			p.send(p.opening([]roce.Opcode{roce.SendOnly, roce.WriteOnly}[v%3-1], op)...)
		}
		p.send(p.lone(op))
	}},
	{services: rc, variants: 0x1f - int(roce.FetchAdd), play: func(p *player, v int) {
		p.postReceive(p.MTU)
		p.send(p.lone(roce.FetchAdd + 1 + roce.Opcode(v)))
	}},
	{services: uc, play: func(p *player, _ int) {
		p.postReceive(p.MTU)
		for op := roce.ReadRequest; op <= 0x1f; op++ {
			p.send(p.lone(op))
		}
	}},
	{services: ud, play: func(p *player, _ int) {
		p.postReceive(p.MTU)
		for op := range roce.Opcode(0x20) {
			if !(roce.UD | op).Valid() {
				// Such an opcode has no known headers, so at the largest MTU it is open whether the frame is too long.
				size := pick(p.dice, roomForHeaders, min(p.MTU, maxPayload/2))
				p.send(flip(p.frame(roce.SendOnly, p.expected, size), "opcode", uint64(op^roce.SendOnly)))
			}
		}
	}},

	// Whole messages, with AckReq anywhere or nowhere.
	{services: rc, variants: 2 * len(dataOps), play: func(p *player, v int) {
		for _, length := range []int{p.small(), 2*p.MTU + p.small()} {
			frames := p.packets(dataOps[v/2], length)
			for _, f := range frames {
				f.AckReq, f.Solicited = new(v%2 == 0), new(p.chance(0.3))
			}
			p.send(frames...)
		}
	}},

	// Good and bad frames back to back.
	{services: connected, variants: 3, play: func(p *player, _ int) {
		var frames []*frame
		for i := range 12 {
			good, bad := p.frame(roce.WriteOnly, p.expected.Add(i), p.small()), p.frame(roce.WriteOnly, p.expected.Add(i), p.small())
			good.Offset, good.AckReq = 256*i+p.IntN(56), nil
			spoiled := pick(p.dice, "icrc", "pkey", "dest_port", "source_ip", either(p.Type == scenario.UC, "rkey", "version"))
			frames = append(frames, flip(bad, spoiled, 1<<p.IntN(4)), good)
		}
		p.burst(frames...)
	}},

	// UC and UD start a message at any PSN, and UC goes on only at the next.
	{services: uc, variants: 2, wraps: true, play: func(p *player, _ int) { p.send(p.packets(p.anyData(), 2*p.MTU+p.small())...) }},
	{services: uc, variants: 25, play: func(p *player, v int) {
		p.expected = roce.PSN(p.Uint32N(psns))
		frames := p.packets(p.anyData(), 2*p.MTU+p.small())
		at, skip := 1+p.IntN(2), 1<<v
		if v == 24 {
			skip = -1
		}
		p.send(append(frames[:at:at], withPSN(frames[at], p.expected.Add(at+skip)), frames[at])...)
	}},
	{services: ud, play: func(p *player, _ int) {
		for range 3 {
			p.send(withPSN(p.packets(p.anyData(), pick(p.dice, 0, p.small()))[0], roce.PSN(p.Uint32N(psns))))
		}
	}},

	// The rights of a QP. They hold for an empty request too.
	{services: rc, variants: 3 * len(remoteOps), needs: func(qp *scenario.QP, v int) {
		*[]*bool{&qp.RemoteWrite, &qp.RemoteRead, &qp.RemoteAtomic}[v%3] = false
	}, play: func(p *player, v int) {
		p.send(p.packets(remoteOps[v/3], pick(p.dice, 0, p.small(), p.MTU+1))...)
	}},
	{services: uc, needs: func(qp *scenario.QP, _ int) { qp.RemoteWrite = false }, play: func(p *player, _ int) {
		for _, length := range []int{0, p.small(), p.MTU + 1} {
			p.send(p.packets(p.anyOf(roce.WriteOnly, roce.WriteOnlyImm), length)...)
		}
	}},

	// Regions.
	{services: rc, variants: len(targetings) * len(remoteOps), play: func(p *player, v int) {
		p.aim(remoteOps[v%len(remoteOps)], targetings[v/len(remoteOps)])
	}},
	{services: uc, variants: 2, play: func(p *player, v int) {
		for _, targeting := range targetings {
			p.aim(remoteOps[v], targeting)
		}
	}},
	{services: uc, play: func(p *player, _ int) {
		write := p.packets(roce.WriteOnly, p.small())[0]
		p.sweep(write, "rkey", 0)
		var frames []*frame
		for bit := regionBits; bit < 64; bit++ {
			f := *write
			f.Offset, f.Address = 0, new(*p.memory[open].Address^1<<bit)
			frames = append(frames, &f)
		}
		p.burst(frames...)
	}},
	// An empty request has no use for its key and its address.
	{services: connected, variants: 3, play: func(p *player, v int) {
		for _, region := range []string{open, "", gone, otherPD} {
			f := p.packets(remoteOps[v], 0)[0]
			f.Region, f.Offset, f.Address = region, 0, new(p.Uint64())
			p.send(f)
		}
	}},

	// Lengths of packets, and of writes and reads.
	{services: rc, variants: len(dataOps) * len(misfits), play: func(p *player, v int) {
		p.sendMisfit(dataOps[v%len(dataOps)], misfits[v/len(dataOps)])
	}},
	{services: uc, variants: len(misfits), play: func(p *player, v int) {
		for _, op := range dataOps {
			p.sendMisfit(op, misfits[v])
			p.tidy()
		}
	}},
	{services: ud, variants: 2, play: func(p *player, v int) {
		p.postReceive(2 * p.MTU)
		p.send(p.frame(dataOps[v], p.expected, p.MTU+1), p.frame(dataOps[v], p.expected, p.MTU))
	}},
	{services: connected, variants: 12, play: func(p *player, v int) {
		size := v/4*p.MTU + pick(p.dice, 1, 1+p.small())
		p.withLength(remoteOps[v/2%2], size, uint32(size+v%2*2-1))
	}},
	{services: connected, variants: 5, play: func(p *player, v int) {
		lengths := []int{p.MTU, p.MTU + 1, 2 * p.MTU, 2*p.MTU + 1, 0}
		p.withLength(roce.WriteOnly, 2*p.MTU+1, uint32(lengths[v]))
	}},
	{services: uc, play: func(p *player, _ int) {
		for bit := range 32 {
			size := p.small()
			p.withLength(roce.WriteOnly, size, uint32(size^1<<bit))
		}
	}},
	// On RC the NAK tells a length that does not add up from one that leaves the region.
	{services: rc, variants: 8, play: func(p *player, v int) {
		size := p.small()
		p.withLength(p.anyOf(roce.WriteOnly, roce.WriteOnlyImm), size, uint32(size^1<<(8+3*v+p.IntN(3))))
	}},
	{services: rc, variants: 2 * 7, play: func(p *player, v int) {
		const longest = layout.MaxMessageBytes
		size := p.MTU + 1
		lengths := []int{longest, longest + 1, 2*longest + size, math.MaxUint32, size + 1<<16, size + 1<<24, size + 1<<(regionBits+p.IntN(15))}
		p.withLength([]roce.Opcode{roce.WriteOnly, roce.ReadRequest}[v%2], size, uint32(lengths[v/2]))
	}},
	{services: rc, variants: 6, play: func(p *player, v int) { p.send(p.frame(remoteOps[2+v/2], p.expected, []int{1, 4}[v%2])) }},
	{services: rc, variants: 4, play: func(p *player, v int) {
		p.send(p.packets(roce.ReadRequest, []int{1, p.MTU, p.MTU + 1, 3 * p.MTU}[v])...)
	}},

	// Atomics. Alignment is checked before the key.
	{services: rc, variants: 6, play: func(p *player, v int) {
		f := p.frame(remoteOps[3+v%2], p.expected, 0)
		if f.Offset += 1 << (v / 2); p.chance(0.3) {
			f.Region = gone
		}
		p.send(f)
	}},
	{services: rc, variants: 8, play: func(p *player, v int) {
		for bit := range 8 {
			f := p.frame(roce.CompareSwap, p.expected, 0)
			f.Compare = new(p.word(f) ^ 1<<(8*v+bit))
			p.send(f)
		}
	}},

	// As many READs and atomics as the QP takes, and then one more, behind a write that is held up.
	{services: rc, variants: 2 * len(depths), needs: func(qp *scenario.QP, v int) {
		qp.MaxDestRdAtomic, qp.NotifyReads = depths[v/2], false
	}, play: func(p *player, v int) {
		for _, count := range []int{int(p.MaxDestRdAtomic), int(p.MaxDestRdAtomic) + 1} {
			p.steps = append(p.steps, scenario.Step{Node: node, DMA: "delay", On: "payload_write", Delay: 20 * time.Microsecond})
			frames := []*frame{p.frame(roce.WriteOnly, p.expected, 1)}
			frames[0].Region, frames[0].AckReq = ragged, nil
			for i := range count {
				f := p.frame([]roce.Opcode{roce.ReadRequest, roce.FetchAdd}[(v+count-1-i)%2], p.expected.Add(1+i), 0)
				f.Offset = 256 * i
				frames = append(frames, f)
			}
			p.burst(frames...)
		}
	}},

	// No receive, and then one. Packets behind an RNR NAK get no other.
	{services: connected, variants: 2 * len(dataOps), play: func(p *player, v int) {
		length := v%2*p.MTU + p.small()
		frames := p.packetsAlone(dataOps[v/2], length)
		p.send(frames...)
		if p.Type == scenario.RC && p.state == layout.StateRTS {
			p.send(p.frame(roce.WriteOnly, p.expected.Add(1), 1))
			p.send(frames...)
		}
		p.postReceive(length)
		p.send(frames...)
	}},
	{services: ud, play: func(p *player, _ int) { p.send(p.packetsAlone(p.anyData(), p.small())...) }},

	// A receive that is a byte too short, or just long enough, with or without a shorter one behind it.
	{services: connected, variants: 12, play: func(p *player, v int) {
		full := v / 4 * p.MTU
		length := full + 1 + p.small()
		if v/2%2 == 1 && full > 0 {
			p.fillReceive(length, full-v%2) // the edge is at the First or the Middle
		} else {
			p.fillReceive(length, length-v%2)
		}
	}},
	{services: ud, variants: 4, play: func(p *player, v int) {
		length := v / 2 * p.small()
		p.fillReceive(length, length-v%2)
	}},
}

var depths = []uint8{0, 1, 2, 7, 8, 15, layout.MaxReads}

func (p *player) fillReceive(length, room int) {
	if p.postReceive(room); p.chance(0.5) {
		p.postReceive(0)
	}
	p.send(p.packetsAlone(p.anyOf(roce.SendOnly, roce.SendOnlyImm), length)...)
}
