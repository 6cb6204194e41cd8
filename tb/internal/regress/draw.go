package regress

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/scenario"
)

const (
	pageBytes = 4096
	beatBytes = 64
	// maxInline is what the largest WQE holds.
	maxInline = layout.MaxWQELines*layout.LineBytes - layout.SendWQEBytes
	// Nothing resends a UC or UD frame, so a round that has one stays within
	// these, and cannot overflow an adapter's receive buffer.
	calmBytes, calmMessages = 24_000, 16
	// busyBytes bounds other rounds, and with that the time that a seed takes.
	busyBytes = 300_000
	// floodBytes is more than the receive buffer and the stages behind it hold.
	floodBytes = 200_000
)

// drawer makes a seed's choices.
type drawer struct {
	*rand.Rand
	*plan
	nodes int
}

func draw(seed uint64, params map[string]int) *plan {
	d := drawer{Rand: rand.New(rand.NewPCG(seed, 0)), plan: &plan{seed: seed, params: params}}
	d.nodes = pick(d, 2, 2, 2, 2, 3)
	d.host = scenario.Host{
		Preset: pick(d, "pcie", "pcie", "pcie", "pcix"),
		Stalls: pick(d, 0, 0, 0.05, 0.2, 0.5, 0.8),
		Memory: pick(d, "shared", "shared", "shared", "messages"),
	}
	if d.chance(0.4) {
		rate := func() float64 { return pick(d, 0, 0.01, 0.03, 0.1) }
		d.link = scenario.Link{Drop: rate(), Duplicate: rate(), Reorder: rate(), Corrupt: rate() / 2}
	}
	for i := range pick(d, 1, 2, 3, 4, 6, 10) {
		service := scenario.RC
		if i > 0 && !d.lossy() {
			service = pick(d, scenario.RC, scenario.RC, scenario.UC, scenario.UD)
		}
		d.pairs = append(d.pairs, d.drawPair(service))
	}
	for range 3 + d.IntN(4) {
		d.rounds = append(d.rounds, d.drawRound())
	}
	d.drawScenes()
	return d.plan
}

func pick[T any](d drawer, choices ...T) T { return choices[d.IntN(len(choices))] }

func (d drawer) chance(p float64) bool { return d.Float64() < p }

func (d drawer) duration(most time.Duration) time.Duration {
	return time.Duration(1 + d.Int64N(int64(most)))
}

func (d drawer) drawPair(service scenario.Service) pair {
	first := d.IntN(d.nodes)
	p := pair{{node: first}, {node: (first + 1 + d.IntN(d.nodes-1)) % d.nodes}}
	if d.chance(0.1) {
		p[1].node = first
	}
	mtu, reads, fuse := pick(d, 256, 256, 512, 1024, 2048, 4096), pick[uint8](d, 1, 2, 3, 4, 16, 16), d.chance(0.5)
	for i := range p {
		a := scenario.New().QP
		a.Type, a.MTU, a.Fuse, a.MaxRdAtomic, a.MaxDestRdAtomic = service, mtu, fuse, reads, pick(d, reads, 16)
		a.Depth, a.SGEs, a.MaxInline = pick(d, 1, 2, 4, 7, 16, 64, 200), pick(d, 1, 2, 4, 8, 32), pick(d, 0, 32, 96, 400, maxInline)
		a.PSN = pick(d, 0, d.Uint32N(1<<24), 1<<24-1-d.Uint32N(40), 1<<23-1-d.Uint32N(40))
		a.Timeout, a.MinRNRTimer = pick[uint8](d, 8, 10, 14, 20), uint8(d.IntN(32))
		if d.lossy() && d.chance(0.3) {
			a.Timeout = pick[uint8](d, 4, 5, 6) // near the round trip under load
		}
		if service == scenario.UD {
			a.QKey = d.Uint32N(1 << 31)
		} else if d.chance(0.35) {
			a.ImmNeedsRecv, a.NotifyWrites, a.CountWrites = d.chance(0.5), d.chance(0.5), d.chance(0.5)
			a.NotifyReads, a.CountReads = service == scenario.RC && d.chance(0.5), service == scenario.RC && d.chance(0.5)
		}
		p[i].Attrs, p[i].srq = a, d.chance(0.2)
	}
	return p
}

func (d drawer) drawRound() round {
	var r round
	if d.chance(0.02) {
		return d.drawFlood()
	}
	if d.chance(0.4) {
		if r.episode = d.drawEpisode(); !r.episode.kind.company {
			return r
		}
	}
	calm := r.episode == nil && d.chance(0.5) && slices.ContainsFunc(d.pairs, func(p pair) bool { return p.service() != scenario.RC })
	count, bytes := pick(d, 1, 3, 8, 20, 40), busyBytes
	if calm {
		count, bytes = 1+d.IntN(calmMessages), calmBytes
	}
	for len(r.messages) < count {
		index := d.IntN(len(d.pairs))
		if !calm && d.pairs[index].service() != scenario.RC {
			continue
		}
		m := d.drawMessage(d.pairs[index], d.IntN(2), bytes)
		if m.pair = index; d.chance(0.15) {
			m.pause = d.duration(3 * time.Microsecond)
		}
		// A run of like messages fills queues and windows.
		for range d.runLength(m, calm) {
			r.messages, bytes, m.pause = append(r.messages, m), max(0, bytes-m.post.Bytes()), 0
		}
	}
	r.arm, r.drain = pick(d, "", "", "", "any", "solicited"), d.chance(0.1)
	if !calm && r.episode == nil {
		d.drawFaults(&r)
	}
	return r
}

// drawFlood holds up an adapter's writes to memory until its receive buffer has overflowed.
func (d drawer) drawFlood() round {
	p, op := d.pairs[0], pick(d, scenario.Write, scenario.Send, scenario.Read)
	r := round{faults: []scenario.Step{{Node: nodeName(p[1].node), DMA: "delay", On: "payload_write", Delay: 40 * time.Microsecond}}}
	for range 3 {
		m := d.drawMessageOf(op, p, 0, 0)
		if m.post.Inline, m.post.Size, m.post.Align = false, []int{floodBytes/3 + d.IntN(pageBytes)}, nil; op == scenario.Read {
			m.from = 1
		}
		r.messages = append(r.messages, m)
	}
	return r
}

func (d drawer) runLength(m message, calm bool) int {
	switch {
	case calm || m.post.Bytes() > 2*pageBytes || d.chance(0.9):
		return 1
	case m.post.Bytes() <= beatBytes && d.chance(0.3):
		return layout.SendWindow + d.IntN(layout.SendWindow)
	}
	return 2 + d.IntN(20)
}

func (d drawer) drawFaults(r *round) {
	if d.chance(0.25) {
		r.late = d.duration(40 * time.Microsecond)
	}
	for range pick(d, 0, 0, 1, 2, 3) {
		r.faults = append(r.faults, scenario.Step{
			Node: nodeName(d.IntN(d.nodes)), Fault: pick(d, "drop", "drop", "duplicate", "reorder", "corrupt"), Skip: d.IntN(1000),
		})
	}
	for range pick(d, 0, 0, 1, 2) {
		r.faults = append(r.faults, scenario.Step{
			Node: nodeName(d.IntN(d.nodes)), DMA: "delay", Delay: d.duration(8 * time.Microsecond), Skip: d.IntN(4),
			On: pick(d, "send_wqe", "recv_wqe", "payload_read", "atomic_read", "payload_write", "payload_write", "cqe_write"),
		})
	}
}

// operations lists what a QP type can carry, as often as each should be drawn.
func (p *plan) operations(service scenario.Service) []scenario.Op {
	ops := []scenario.Op{scenario.Send, scenario.SendImm}
	if service != scenario.UD {
		ops = append(ops, scenario.Write, scenario.WriteImm, scenario.Write, scenario.WriteImm, scenario.WriteSend, scenario.Send, scenario.SendImm)
	}
	if service == scenario.RC {
		ops = append(ops, scenario.Read, scenario.Read, scenario.Read, scenario.FetchAdd, scenario.CmpSwap)
	}
	return slices.DeleteFunc(ops, func(op scenario.Op) bool { return !p.has(op) })
}

func (p *plan) has(op scenario.Op) bool {
	return p.immediate() || op != scenario.SendImm && op != scenario.WriteImm
}

func (p *plan) immediate() bool {
	value, set := p.params["IMMEDIATE"]
	return !set || value != 0
}

func (d drawer) drawMessage(p pair, from, most int) message {
	return d.drawMessageOf(pick(d, d.operations(p.service())...), p, from, most)
}

func (d drawer) drawMessageOf(op scenario.Op, p pair, from, most int) message {
	sender, post := p[from], scenario.Step{Post: op}
	if p.service() == scenario.UD {
		most = min(most, sender.MTU)
	}
	length := min(d.drawLength(sender.MTU), most)
	switch {
	case op.Atomic():
		post.Align, post.RemoteAlign = d.drawAligns(1), new(8*d.IntN(pageBytes/8))
	case !op.Fetches() && d.chance(0.3):
		length = min(pick(d, length, sender.MaxInline, 1+d.IntN(beatBytes)), maxInline, most)
		post.Inline, post.Size = true, []int{length}
	default:
		post.Size = d.split(length, sender.SGEs)
		post.Align = d.drawAligns(len(post.Size))
	}
	if op.Remote() && !op.Atomic() && d.chance(0.8) {
		post.RemoteAlign = new(d.drawAlign())
	}
	if op.Remote() && p.service() == scenario.RC && d.chance(0.3) || op.Atomic() && d.chance(0.7) {
		post.Target, post.RemoteAlign = pick(d, "x", "x", "y"), nil
	}
	d.drawOptions(&post, p.service())

	room := length + pick(d, 0, 0, 1, d.IntN(200))
	if op.Writes() {
		room = pick(d, 0, 4, 100)
	}
	receive := scenario.Step{Post: scenario.Recv, Size: d.split(room, p[1-from].SGEs)}
	receive.Align = d.drawAligns(len(receive.Size))
	return message{from: from, post: post, receive: receive}
}

func (d drawer) drawOptions(post *scenario.Step, service scenario.Service) {
	switch op := post.Post; {
	case op.HasImm():
		post.Imm = new(pick(d, 0, d.Uint32(), d.Uint32(), d.Uint32()))
	case op == scenario.FetchAdd:
		post.Add = pick(d, 0, 1, d.Uint64())
	case op == scenario.CmpSwap:
		post.Compare, post.Swap = pick[uint64](d, 0, 0, 1, 1<<d.IntN(64)), pick(d, 0, 1, d.Uint64())
	}
	if d.chance(0.3) {
		post.Signaled = new(false)
	}
	post.Solicited, post.Level = d.chance(0.2), pick(d, "", "", "", "inject")
	if service == scenario.RC {
		post.Fence, post.Level = d.chance(0.1), pick(d, post.Level, post.Level, post.Level, post.Level, "delivery")
	}
}

// drawLength favours the edges of beats, packets and pages.
func (d drawer) drawLength(mtu int) int {
	near := func(edge int) int { return edge + pick(d, -1, 0, 0, 1, d.IntN(9)-4) }
	switch n := d.IntN(40); {
	case n < 4:
		return 0
	case n < 12:
		return 1 + d.IntN(beatBytes)
	case n < 17:
		return near(beatBytes * (1 + d.IntN(4)))
	case n < 24:
		return near(mtu * (1 + d.IntN(3)))
	case n < 30:
		return 1 + d.IntN(mtu)
	case n < 37:
		return 1 + d.IntN(4*mtu)
	case n < 39:
		return near(pageBytes * (1 + d.IntN(3)))
	}
	return 1 + d.IntN(70_000)
}

// split cuts a length into at most so many SGEs, some of them empty or tiny.
func (d drawer) split(length, sges int) []int {
	if length == 0 && d.chance(0.7) {
		return nil
	}
	pieces := make([]int, pick(d, 1, 1+d.IntN(sges), 1+d.IntN(sges), sges))
	for i := range pieces[1:] {
		pieces[i] = min(length, pick(d, 0, 1, d.IntN(beatBytes), d.IntN(1+2*length/len(pieces)), length/len(pieces)))
		length -= pieces[i]
	}
	pieces[len(pieces)-1] = length
	d.Shuffle(len(pieces), func(i, j int) { pieces[i], pieces[j] = pieces[j], pieces[i] })
	return pieces
}

func (d drawer) drawAlign() int {
	return pick(d, d.IntN(beatBytes), d.IntN(pageBytes), pageBytes-1-d.IntN(2*beatBytes))
}

func (d drawer) drawAligns(count int) []int {
	if count == 0 || d.chance(0.2) {
		return nil
	}
	aligns := make([]int, count)
	for i := range aligns {
		aligns[i] = d.drawAlign()
	}
	return aligns
}

func (d drawer) drawEpisode() *episode {
	e := &episode{variant: d.IntN(1 << 16)}
	var ops []scenario.Op
	for len(ops) == 0 {
		e.kind = pick(d, kinds...)
		e.pair = d.drawPair(pick(d, e.kind.services...))
		if e.kind.anyLink || !d.lossy() || e.kind.company && e.pair.service() == scenario.RC {
			ops = slices.DeleteFunc(d.operations(e.pair.service()), func(op scenario.Op) bool {
				return op == scenario.WriteSend || e.kind.takes != nil && !e.kind.takes(op)
			})
		}
	}
	if e.pair.loops() && e.kind.needsWire {
		e.pair[1].node = (e.pair[0].node + 1) % d.nodes
	}

	count, most := 3, calmBytes/16
	if e.kind.anyLink {
		count, most = 12, 3*pageBytes
	}
	some := func(from ...int) []message {
		messages := make([]message, d.IntN(count+1))
		for i := range messages {
			messages[i] = d.drawMessage(e.pair, pick(d, from...), most)
		}
		return messages
	}
	e.before, e.after, e.reuse = some(0), some(0), some(0, 1)
	e.victim = d.drawMessageOf(pick(d, ops...), e.pair, 0, 4*most)
	return e
}

func nodeName(node int) string { return fmt.Sprintf("%c", 'a'+node) }
