package regress

import (
	"slices"
	"time"

	"github.com/hcasim/hcasim/tb/internal/scenario"
)

var (
	// Every completion passes the write channels, so holding those backs up the most queues.
	channels = []string{"read_address", "read_data", "write_address", "write_data", "write_response", "write_response", "transmit", "transmit", "receive", "registers"}
	bursts   = []string{"send_wqe", "recv_wqe", "payload_read", "atomic_read", "payload_write", "payload_write", "cqe_write", "cqe_write"}
)

// drawHold stops one channel or one AXI ID of a node, while the rest run on.
func (d drawer) drawHold(node int, length time.Duration) scenario.Step {
	if d.chance(0.45) {
		return scenario.Step{Node: nodeName(node), DMA: "delay", On: pick(d, bursts...), Delay: length}
	}
	hold := scenario.Step{Node: nodeName(node), Stall: pick(d, channels...), Delay: length}
	if hold.Stall == "registers" {
		hold.Delay = min(length, lull/10)
	}
	return hold
}

// drawHolds draws the holds of an ordinary round, if it has any.
func (d drawer) drawHolds(nodes ...int) (holds []scenario.Step) {
	for len(holds) < 2 && d.chance(d.holds) {
		holds = append(holds, d.drawHold(pick(d, nodes...), d.duration(20*time.Microsecond)))
	}
	return holds
}

// A load is like messages, enough of them to fill whatever a hold backs up.
type load struct{ messages, bytes, shortest, longest int }

var loads = []load{
	// Descriptors: doorbells, batches, packets, notices, jobs, moves, fenced writes and CQEs.
	{100, busyBytes, 0, beatBytes},
	{400, busyBytes, 0, beatBytes},
	{400, busyBytes, 1, beatBytes},
	// The queue of received frames.
	{1400, busyBytes, 0, 8},
	// The receive buffer, met by frames of a few beats.
	{700, 200_000, 150, 700},
	// Payload on its way out, whole frames, the loopback's backlog, the send window and a batch's turn.
	{100, 220_000, 1000, 2 * pageBytes},
	{6, busyBytes, 30_000, 140_000},
}

// drawPressure streams messages over several QPs towards one node, or both ways, against holds.
func (d drawer) drawPressure() round {
	var pairs []int
	for i, p := range d.pairs {
		if p.service() == scenario.RC && (i == 0 || d.chance(0.85)) {
			pairs = append(pairs, i)
		}
	}
	length := 8*time.Microsecond + d.duration(35*time.Microsecond)
	if d.target.narrow() {
		length *= 3
	}
	side := d.IntN(2)
	source, sink := d.pairs[0][side].node, d.pairs[0][1-side].node
	r := round{messages: d.drawStreams(pairs, sink)}
	for range pick(d, 1, 1, 2, 3) {
		r.holds = append(r.holds, d.drawHold(pick(d, source, sink), length))
	}
	if d.chance(0.25) {
		r.faults = append(r.faults, d.drawFault(pick(d, source, sink), 200))
	}

	// Once the queues are full, more doorbells and commands come.
	if d.chance(0.5) {
		index := pick(d, pairs...)
		m := d.drawMessage(d.pairs[index], d.IntN(2), beatBytes)
		m.pair, m.post.Straddle, m.receive.Straddle, m.meddle = index, false, false, pick(d, meddles...)
		times := 1
		if m.meddle.Arm != "" && m.meddle.Arm != "limit" {
			times = 20
		}
		r.messages = append(r.messages, slices.Repeat([]message{m}, times)...)
		r.messages[len(r.messages)-times].pause = length/4 + d.duration(length/2)
	}
	if d.chance(0.2) {
		r.late = d.duration(length)
	}
	return r
}

func (d drawer) drawStreams(pairs []int, sink int) (messages []message) {
	l, bothWays, oneOp, op := pick(d, loads...), d.chance(0.35), d.chance(0.6), d.drawOp(scenario.RC)
	if len(pairs) < 8 {
		l.messages = min(l.messages, 700) // the windows of so few hold back the rest
	}
	// Where cycles are dear, the large buffers are left to other seeds.
	const affordable = 11
	if dear := d.effort() / affordable; dear > 1 {
		l.messages, l.bytes = max(6, int(float64(l.messages)/dear)), int(float64(l.bytes)/dear/2)
	}
	streams := min(max(len(pairs), d.between(2, 5)), l.messages)
	for i := range streams {
		index := pairs[i%len(pairs)]
		p, from := d.pairs[index], 0
		if bothWays && d.chance(0.5) != (p[0].node == sink) || !bothWays && p[0].node == sink {
			from = 1
		}
		if !oneOp {
			op = d.drawOp(scenario.RC)
		}
		if op == scenario.Read && l.longest > beatBytes {
			from = 1 - from // its data goes the other way
		}
		m := d.drawMessageOf(op, p, from, min(d.between(l.shortest, l.longest), l.bytes/streams))
		// A fence would empty the queues again.
		m.pair, m.post.Fence = index, false
		// Each SGE costs about as much to simulate as a quarter of a message.
		cost := 1 + max(len(m.post.Size), len(m.receive.Size))/4
		if op.Atomic() {
			cost = 4
		}
		messages = append(messages, d.repeat(m, max(1, min(l.messages/cost, l.bytes/max(1, m.post.Bytes()))/streams))...)
	}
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
