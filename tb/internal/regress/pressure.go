package regress

import (
	"cmp"
	"slices"
	"time"

	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/scenario"
)

// What a hold can stop, while the rest runs on: a channel, or the bursts of one AXI ID.
var (
	channels = []string{"read_address", "read_data", "write_address", "write_data", "write_response", "transmit", "receive", "registers"}
	bursts   = []string{"send_wqe", "recv_wqe", "payload_read", "atomic_read", "payload_write", "cqe_write"}
)

func hold(node int, what string, length time.Duration) scenario.Step {
	if slices.Contains(bursts, what) {
		return scenario.Step{Node: nodeName(node), DMA: "delay", On: what, Delay: min(length, longestHold)}
	}
	if what == "registers" {
		length = min(length, lull/10)
	}
	return scenario.Step{Node: nodeName(node), Stall: what, Delay: min(length, longestHold)}
}

// longestHold keeps a delay that strikes only in a later round from upsetting what that predicts.
const longestHold = lull * 3 / 4

// drawHolds draws the holds of an ordinary round, if it has any.
func (d drawer) drawHolds(nodes ...int) (holds []scenario.Step) {
	for len(holds) < 2 && d.chance(d.holds) {
		holds = append(holds, hold(pick(d, nodes...), pick(d, anyHold...), d.duration(20*time.Microsecond)))
	}
	return holds
}

// A squeeze is like messages from a source to a sink, and a hold at one of them
// that backs the messages up until certain queues are full.
type squeeze struct {
	pairs, messages   int
	shortest, longest int
	// ops, if set, are the only requests that do it.
	ops []scenario.Op
	// One of these channels or bursts is held, at the sink or else at the source.
	holds  []string
	atSink bool
	// fit, if set, adjusts each QP.
	fit func(*end)
}

var (
	placing    = []string{"payload_write", "payload_write", "write_address", "write_data", "write_response"}
	reporting  = []string{"cqe_write", "cqe_write", "write_response", "write_address", "write_data"}
	fetching   = []string{"send_wqe", "read_address", "read_data"}
	sending    = []string{"transmit"}
	anyHold    = slices.Concat(channels, bursts)
	dataOps    = []scenario.Op{scenario.Send, scenario.Write, scenario.Write, scenario.SendImm, scenario.WriteImm}
	receiveOps = []scenario.Op{scenario.Send, scenario.Send, scenario.SendImm}
	fetchOps   = []scenario.Op{scenario.Read, scenario.Read, scenario.Read, scenario.FetchAdd}

	shortWQEs = func(e *end) { e.SGEs, e.MaxInline = 2, 32 }
	longWQEs  = func(e *end) { e.SGEs = layout.MaxSGEs }
	manyReads = func(e *end) { e.MaxRdAtomic, e.MaxDestRdAtomic = layout.MaxReads, layout.MaxReads }
	largeMTU  = func(e *end) { e.MTU = pageBytes }
	smallMTU  = func(e *end) { e.MTU = 256 }
)

var squeezes = []squeeze{
	// The receive buffer, met by frames of a few beats and of many.
	{pairs: 8, messages: 560, shortest: 150, longest: 500, ops: dataOps, holds: placing, atSink: true, fit: shortWQEs},
	{pairs: 6, messages: 60, shortest: 1500, longest: 5000, ops: dataOps, holds: []string{"write_address", "write_data"}, atSink: true},
	// The queue of received frames.
	{pairs: 10, messages: 1280, shortest: 1, longest: 8, ops: dataOps, holds: placing, atSink: true, fit: shortWQEs},
	// Jobs, scatter lists, moves, fenced writes and CQEs, from either half of the transport; behind those, notices.
	{pairs: 2, messages: 200, shortest: 1, longest: 200, ops: receiveOps, holds: slices.Concat(reporting, []string{"recv_wqe"}), atSink: true},
	{pairs: 2, messages: 100, shortest: 40, longest: 300, ops: receiveOps, holds: slices.Concat(reporting, placing), atSink: true, fit: longWQEs},
	{pairs: 3, messages: 450, longest: beatBytes, ops: dataOps, holds: reporting, fit: shortWQEs},
	{pairs: 6, messages: 240, longest: 300, ops: fetchOps, holds: slices.Concat(reporting, placing), fit: manyReads},
	// Doorbells and batches; the records of WQEs that await their ACK, and the send window.
	{pairs: 4, messages: 160, longest: 32, holds: fetching, fit: shortWQEs},
	{pairs: 1, messages: 300, longest: beatBytes, ops: dataOps, holds: []string{"receive"}, fit: shortWQEs},
	{pairs: 2, messages: 4, shortest: 33_000, longest: 70_000, holds: []string{"receive"}, fit: smallMTU},
	// Packets, inline data, payload and whole frames on their way out; a batch's turn; the READs that a responder owes.
	{pairs: 2, messages: 140, longest: 200, holds: sending},
	{pairs: 1, messages: 24, shortest: pageBytes, longest: pageBytes, ops: dataOps, holds: sending, fit: largeMTU},
	{pairs: 2, messages: 3, shortest: 60_000, longest: 140_000, holds: anyHold, fit: largeMTU},
	{pairs: 7, messages: 210, longest: 300, ops: fetchOps, holds: []string{"transmit", "payload_read"}, atSink: true, fit: manyReads},
	// Turns that are cut short, by messages that just fill one.
	{pairs: 5, messages: 80, shortest: 1024, longest: 1024, ops: dataOps, holds: sending, fit: shortWQEs},
	// Whatever chance finds.
	{pairs: 3, messages: 250, longest: beatBytes, holds: anyHold},
	{pairs: 3, messages: 250, longest: beatBytes, holds: anyHold, atSink: true},
	{pairs: 3, messages: 50, shortest: 200, longest: 2 * pageBytes, holds: anyHold, atSink: true},
}

// crowds fill the sets of QPs that wait for a stage, the table of timers, and the small build's pool of records.
var crowds = []squeeze{
	{pairs: 32, messages: 2400, longest: 8, ops: dataOps, holds: []string{"receive"}, fit: shortWQEs},
	{pairs: 32, messages: 640, longest: beatBytes, holds: slices.Concat(fetching, sending), fit: shortWQEs},
	{pairs: 32, messages: 640, longest: beatBytes / 2, ops: dataOps, holds: sending, atSink: true},
	{pairs: 32, messages: 256, longest: 600, holds: anyHold},
}

// stampede brings a responder more READs and atomics than its pool has entries, so that some are deferred.
var stampede = squeeze{pairs: 44, messages: 44 * layout.MaxReads, shortest: 1, longest: 300, ops: fetchOps, holds: sending, atSink: true, fit: manyReads}

// drawPressure plays a squeeze on QPs of its own.
func (d drawer) drawPressure(from []squeeze) round {
	// Where cycles are dear, the large buffers are left to other seeds.
	const affordableBytes = 2_000_000
	z := pick(d, from...)
	for float64(z.messages*(z.shortest+z.longest)/2)*d.effort() > affordableBytes && d.chance(0.98) {
		z = pick(d, from...)
	}
	source := d.IntN(d.nodes)
	sink, held := (source+1)%d.nodes, source
	if z.atSink {
		held = sink
	}
	var r round
	for room := d.room(); len(r.pairs) < z.pairs && room > 0; room-- {
		p := d.drawMainPair(scenario.RC)
		if p.loops() && z.atSink && room > z.pairs {
			p[0].node, p[1].node = sink, sink
			room--
		} else {
			p[0].node, p[1].node, p[0].self = source, sink, false
		}
		if z.fit != nil {
			z.fit(&p[0])
			z.fit(&p[1])
		}
		r.pairs = append(r.pairs, p)
	}
	r.messages = d.drawStreams(z, r.pairs)

	length := d.timeFor(r.messages)
	r.holds = []scenario.Step{hold(held, pick(d, z.holds...), length)}
	if d.chance(0.3) {
		r.holds = append(r.holds, hold(pick(d, source, sink), pick(d, anyHold...), d.duration(length)))
	}
	if d.chance(0.25) {
		r.faults = append(r.faults, d.drawFault(pick(d, source, sink), 200))
	}
	if d.chance(0.15) {
		r.late = d.duration(length)
	}
	if d.chance(0.5) {
		r.messages = append(r.messages, d.drawLatecomers(r.pairs, length/2+d.duration(length/2))...)
	}
	return r
}

// timeFor is about how long the messages take if nothing holds them, and a little more.
func (d drawer) timeFor(messages []message) time.Duration {
	const perMessage, perBeat = 30 * time.Nanosecond, 5 * time.Nanosecond
	var count, beats int
	for _, m := range messages {
		count, beats = count+m.post.Times(), beats+m.post.Times()*(1+m.post.Bytes()/beatBytes)
	}
	slowness := max(min(d.effort(), 12), 100/cmp.Or(d.link.Gbps, 100))
	busy := max(time.Duration(count)*perMessage, time.Duration(float64(beats)*slowness)*perBeat)
	return 6*time.Microsecond + 4*d.host.Latency + busy + d.duration(busy/4+1)
}

func (d drawer) drawStreams(z squeeze, pairs []pair) (messages []message) {
	ops := slices.DeleteFunc(slices.Clone(z.ops), func(op scenario.Op) bool { return !slices.Contains(d.operations(scenario.RC), op) })
	streams, bothWays := max(len(pairs), 2), d.chance(0.25)
	for i := range streams {
		op := d.drawOp(scenario.RC)
		if len(ops) > 0 {
			op = pick(d, ops...)
		}
		p, length, count := pairs[i%len(pairs)], d.between(z.shortest, z.longest), max(1, z.messages/streams)
		if op.Atomic() { // each waits for the bus twice
			count = min(count, 2*layout.MaxReads)
		}
		m := d.drawMessageOf(op, p, 0, length)
		for m.post.Inline && m.post.Bytes() < z.shortest {
			m = d.drawMessageOf(op, p, 0, length)
		}
		// These would empty the queues again, or keep them from filling.
		if m.pair, m.post.Fence = i%len(pairs), false; z.ops != nil {
			m.post.Signaled, m.post.Level = nil, ""
		}
		messages = append(messages, d.repeat(m, count)...)
		if bothWays {
			m = d.drawMessageOf(d.drawOp(scenario.RC), p, 1, length)
			m.pair = i % len(pairs)
			messages = append(messages, d.repeat(m, 1+count/3)...)
		}
	}
	return messages
}

// drawLatecomers brings more doorbells, or a command, once the queues are full.
func (d drawer) drawLatecomers(pairs []pair, pause time.Duration) []message {
	index, times := d.IntN(len(pairs)), 1
	m := d.drawMessage(pairs[index], d.IntN(2), beatBytes/2)
	m.pair, m.post.Straddle, m.receive.Straddle, m.meddle = index, false, false, pick(d, meddles...)
	if m.meddle.Arm == "any" || m.meddle.Arm == "solicited" {
		times = 20
	}
	messages := slices.Repeat([]message{m}, times)
	messages[0].pause = pause
	return messages
}

// drawBlackout loses every answer to so many short messages, which have all
// arrived. So the timer goes back, and late ACKs overtake the resend.
func (d drawer) drawBlackout(index, from, count int) round {
	p := d.pairs[index]
	r := round{blackout: 100 + pick(d, 0, 0, 5, 25, 50)}
	ops := slices.DeleteFunc(d.operations(scenario.RC), func(op scenario.Op) bool { return op.Fetches() || op == scenario.WriteSend })
	for count > 0 {
		m, times := d.drawMessageOf(pick(d, ops...), p, from, d.IntN(p[from].MTU+1)), d.between(1, count)
		if m.post.Fence = false; m.post.Level == "delivery" {
			m.post.Level = ""
		}
		r.messages, count = append(r.messages, d.repeat(m, times)...), count-times
	}
	for range pick(d, 0, 0, 2, 8) {
		r.messages = append(r.messages, d.drawMessage(p, from, pageBytes))
	}
	for i := range r.messages {
		r.messages[i].pair = index
	}
	return r
}
