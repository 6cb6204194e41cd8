package cases

import (
	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/scenario"
)

// original sends a READ of so many bytes, and returns it.
func (p *player) original(length int) *frame {
	read := p.packets(roce.ReadRequest, length)[0]
	read.Offset++ // so that there is a byte before it
	p.send(read)
	return read
}

// part returns a duplicate of a READ, which starts so many PSNs and bytes into it.
func part(read *frame, packets, offset, length int) *frame {
	f := withPSN(read, roce.PSN(*read.PSN).Add(packets))
	f.Offset, f.Length = f.Offset+offset, new(uint32(length))
	return f
}

func keepsAll(qp *scenario.QP, _ int) { qp.MaxDestRdAtomic = layout.MaxReads }

// duplicateTrials are about RC requests that do not have the expected PSN.
var duplicateTrials = []trial{
	// Each distance, ahead and behind. A gap gets one NAK, and the next gap another.
	{services: rc, variants: 24, play: func(p *player, v int) {
		distance := min(1<<v, psns/2-1)
		p.send(withPSN(p.noticeable(), p.expected.Add(distance)))
		p.send(p.frame(roce.WriteOnly, p.expected.Add(-1<<v), p.small()))
		p.send(withPSN(p.noticeable(), p.expected.Add(1+p.IntN(3))))
		p.send(p.noticeable())
		p.send(withPSN(p.noticeable(), p.expected.Add(distance)))
	}},
	// The same within a message, which goes on afterwards. The PSN is judged before all else.
	{services: rc, variants: 2 * len(dataOps), wraps: true, play: func(p *player, v int) {
		frames := p.packets(dataOps[v/2], 2*p.MTU+p.small())
		p.send(frames[:1+v%2]...)
		for _, distance := range []int{1, -1, -2} {
			p.send(withPSN(p.lone(roce.Opcode(p.IntN(int(roce.ReadRequest)))), p.expected.Add(distance)))
		}
		p.send(frames[1+v%2:]...)
	}},
	// A duplicate SEND or WRITE changes nothing, whatever it holds.
	{services: rc, variants: len(dataOps), play: func(p *player, v int) {
		first := p.expected
		p.send(p.packets(dataOps[v], p.small())...)
		p.postReceive(p.MTU)
		for _, op := range dataOps {
			f := p.frame(op, first, p.small())
			if f.AckReq = new(p.chance(0.7)); op.IsWrite() && p.chance(0.5) {
				f.Region = gone
			}
			p.send(f)
		}
	}},

	// A duplicate atomic gets the saved result, whatever it asks for.
	{services: rc, variants: 4, wraps: true, play: func(p *player, v int) {
		atomic := p.frame(remoteOps[3+v%2], p.expected, 0)
		psn := p.expected
		p.send(atomic, p.frame(roce.WriteOnly, psn.Add(1), p.small()))
		p.send(atomic, p.frame(remoteOps[3+v/2], psn, 0), withPSN(atomic, psn.Add(1)), p.frame(roce.ReadRequest, psn, 0))
	}},
	// A duplicate READ reads memory again, from any of its packets on.
	{services: rc, variants: 5, wraps: true, play: func(p *player, v int) {
		packets := min(v, 3)
		length := max(0, (packets-1)*p.MTU+pick(p.dice, p.small(), p.MTU))
		read := p.original(length)
		write := p.frame(roce.WriteOnly, p.expected, p.small())
		write.Offset = read.Offset
		p.send(write)
		for i := range max(1, packets) {
			p.send(part(read, i, i*p.MTU, length-i*p.MTU))
		}
		p.send(withPSN(read, roce.PSN(*write.PSN)), p.frame(roce.FetchAdd, roce.PSN(*read.PSN), 0))
	}},
	// The oldest on record, and the newest that is not.
	{services: rc, variants: 2, needs: keepsAll, play: func(p *player, v int) {
		var sent []*frame
		for i := range layout.MaxReads + 1 {
			op := []roce.Opcode{roce.ReadRequest, roce.FetchAdd}[v]
			if i > 1 {
				op = pick(p.dice, roce.ReadRequest, roce.FetchAdd)
			}
			sent = append(sent, p.frame(op, p.expected, 0))
			p.send(sent[i])
		}
		p.send(sent[0], sent[1], pick(p.dice, sent...), sent[layout.MaxReads])
	}},
	// A reset empties the record.
	{services: rc, variants: 2, play: func(p *player, v int) {
		p.reconnect()
		fetch := p.frame([]roce.Opcode{roce.ReadRequest, roce.FetchAdd}[v], p.expected, 0)
		p.send(fetch)
		p.reconnect()
		p.send(p.frame(roce.WriteOnly, p.expected, 0), fetch)
	}},

	// A duplicate READ gets what it asks for, if it keeps to its original's bytes and PSNs.
	{services: rc, variants: 3, strict: true, wraps: true, play: func(p *player, v int) {
		length := v*p.MTU + wordBytes + p.small()
		read, skip := p.original(length), p.IntN(length)
		p.send(
			part(read, 0, 0, wordBytes), part(read, 0, -1, wordBytes), part(read, 0, 0, length+1), part(read, 0, 1, length),
			part(read, 0, skip, length-skip), part(read, v, length-1, 1), part(read, v, length-1, 2), part(read, v, length, 0),
			part(read, v, 0, min(length, p.MTU)), part(read, v, 0, min(length, p.MTU+1)), part(read, v/2, 0, min(length, p.MTU)),
		)
		loaded, elsewhere := part(read, 0, 0, length), part(read, 0, 0, length)
		p.resize(loaded, 1)
		elsewhere.Region, elsewhere.Offset, elsewhere.Address = noWrite, 0, new(*p.memory[open].Address+uint64(read.Offset))
		p.send(loaded, elsewhere)
	}},
	{services: rc, strict: true, play: func(p *player, _ int) {
		read := p.original(p.small())
		p.sweep(read, "rkey", 0)
		var frames []*frame
		for bit := regionBits; bit < 64; bit++ {
			f := *read
			f.Offset, f.Address = 0, new((*p.memory[open].Address+uint64(read.Offset))^1<<bit)
			frames = append(frames, &f)
		}
		for bit := 8; bit < 32; bit++ {
			frames = append(frames, part(read, 0, 0, int(*read.Length)+1<<bit))
		}
		p.burst(frames...)
	}},
}
