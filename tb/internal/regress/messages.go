package regress

import (
	"slices"

	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/scenario"
)

const (
	pageBytes = 4096
	beatBytes = 64
	// maxInline is what the largest WQE holds.
	maxInline = layout.MaxWQELines*layout.LineBytes - layout.SendWQEBytes
)

// allOps lists the requests, as often as each should be drawn.
var allOps = []scenario.Op{
	scenario.Send, scenario.Send, scenario.SendImm, scenario.SendImm, scenario.Write, scenario.Write, scenario.WriteImm, scenario.WriteImm,
	scenario.WriteSend, scenario.Read, scenario.Read, scenario.Read, scenario.FetchAdd, scenario.CmpSwap,
}

// operations lists what a QP type can carry on the target.
func (p *plan) operations(service scenario.Service) []scenario.Op {
	return slices.DeleteFunc(slices.Clone(allOps), func(op scenario.Op) bool {
		return service == scenario.UD && op.Remote() || service == scenario.UC && op.Fetches() ||
			!p.target.Immediate && (op == scenario.SendImm || op == scenario.WriteImm)
	})
}

// drawOp keeps to the seed's requests, if the QP type has any of them.
func (d drawer) drawOp(service scenario.Service) scenario.Op {
	ops := d.operations(service)
	if chosen := slices.DeleteFunc(slices.Clone(d.ops), func(op scenario.Op) bool { return !slices.Contains(ops, op) }); len(chosen) > 0 {
		ops = chosen
	}
	return pick(d, ops...)
}

func (d drawer) drawMessage(p pair, from, most int) message {
	return d.drawMessageOf(d.drawOp(p.service()), p, from, min(d.drawLength(p[from].MTU), most))
}

// drawMessageOf draws a message of that length, or less if it is inline or a datagram.
func (d drawer) drawMessageOf(op scenario.Op, p pair, from, length int) message {
	sender, post := p[from], scenario.Step{Post: op}
	if p.service() == scenario.UD {
		length = min(length, sender.MTU)
	}
	switch {
	case op.Atomic():
		post.Align, post.RemoteAlign = d.drawAligns(1), new(8*d.IntN(pageBytes/8))
	case !op.Fetches() && length <= pageBytes && d.chance(d.inline):
		length = min(length, pick(d, maxInline, sender.MaxInline, 1+d.IntN(beatBytes)))
		post.Inline, post.Size = true, []int{length}
	default:
		post.Size = d.split(length, sender.SGEs)
		post.Align = d.drawAligns(len(post.Size))
	}
	if op.Remote() && !op.Atomic() && d.chance(0.8) {
		post.RemoteAlign = new(d.drawAlign())
	}
	if op.Remote() && p.service() == scenario.RC && d.chance(d.labels) || op.Atomic() && d.chance(0.5) {
		post.Target, post.RemoteAlign = pick(d, "x", "x", "y"), nil
	}
	d.drawOptions(&post, p.service())

	room := length + pick(d, 0, 0, 1, d.IntN(200))
	if op.Writes() {
		room = pick(d, 0, 4, 100)
	}
	receive := scenario.Step{Post: scenario.Recv, Size: d.split(room, p[1-from].SGEs)}
	receive.Align = d.drawAligns(len(receive.Size))
	if d.straddles > 0 && !post.Inline && d.chance(d.straddling) {
		d.straddles--
		d.straddle(&post)
		d.straddle(&receive)
	}
	return message{from: from, post: post, receive: receive}
}

// straddle lays a request's last SGE and its target across the end of a page.
func (d drawer) straddle(s *scenario.Step) {
	across := func(length int) int { return pageBytes - 1 - d.IntN(min(max(1, length-1), pageBytes-1)) }
	lengths := s.Lengths()
	if s.Straddle = len(lengths) > 0; !s.Straddle {
		return
	}
	s.Align = append(s.Align, make([]int, len(lengths)-len(s.Align))...)
	s.Align[len(lengths)-1] = across(lengths[len(lengths)-1])
	if s.Post.Remote() && !s.Post.Atomic() {
		s.Target, s.RemoteAlign = "", new(across(s.Bytes()))
	}
}

func (d drawer) drawOptions(post *scenario.Step, service scenario.Service) {
	switch op := post.Post; {
	case op.HasImm():
		post.Imm = new(pick(d, 0, d.Uint32(), d.Uint32(), d.Uint32()))
	case op == scenario.FetchAdd:
		post.Add = pick(d, 0, 1, 1<<64-1, d.Uint64(), d.Uint64())
	case op == scenario.CmpSwap:
		post.Compare, post.Swap = pick[uint64](d, 0, 0, 1, 1<<d.IntN(64)), pick(d, 0, 1, d.Uint64())
	}
	if d.chance(d.unsignaled) {
		post.Signaled = new(false)
	}
	if post.Solicited = d.chance(0.2); d.chance(d.inject) {
		post.Level = "inject"
	}
	if service != scenario.RC {
		return
	}
	if post.Fence = d.chance(d.fences); d.chance(d.delivery) {
		post.Level = "delivery"
	}
}

// A lengthClass draws a message's length, for an MTU.
type lengthClass func(d drawer, mtu int) int

// lengthClasses favour the edges of beats, packets and pages.
var lengthClasses = []lengthClass{
	func(d drawer, _ int) int { return pick(d, 0, 0, d.between(1, 8)) },
	func(d drawer, _ int) int { return d.between(1, beatBytes) },
	func(d drawer, _ int) int { return d.near(pick(d, beatBytes/2, beatBytes*d.between(1, 4))) },
	func(d drawer, mtu int) int { return d.near(mtu * d.between(1, 3)) },
	func(d drawer, mtu int) int { return d.between(1, mtu) },
	func(d drawer, mtu int) int { return d.between(1, 4*mtu) },
	func(d drawer, mtu int) int {
		// Beyond these a message asks for an ACK, fills the send window, and has had its turn.
		const ackInterval, turnBytes = 16, 64 << 10
		if d.chance(0.7) {
			return d.near(pageBytes * d.between(1, 3))
		}
		return pick(d, d.near(ackInterval*mtu), d.near(min(layout.SendWindow*mtu, 2*turnBytes)), d.near(turnBytes), d.between(1, 70_000))
	},
}

func (d drawer) near(edge int) int { return edge + pick(d, -1, 0, 0, 1, d.between(-4, 4)) }

func (d drawer) drawLength(mtu int) int { return pick(d, d.lengths...)(d, mtu) }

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
