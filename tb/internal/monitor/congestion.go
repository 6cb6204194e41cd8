package monitor

import (
	"bytes"
	"time"

	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/internal/ethernet"
	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/probe"
)

const (
	cnpPayload = 16
	// cnpRoom is how many CNPs an adapter is taken to have room for, half of what the built-in one has.
	cnpRoom = 16
)

// notices follows the marks that an adapter gets and the CNPs that it sends.
type notices struct {
	byQP map[uint16]*notice
	// marked holds the QPs that have had a mark in this spell.
	marked []*queue
	// least and most bound the counters from tx_pauses on.
	least, most [layout.CounterRxMarked - layout.CounterTxPauses + 1]uint64
	// dcqcn is the register as last written. unsure is set once it has changed under traffic.
	dcqcn  layout.DCQCN
	unsure bool
}

// notice is what is kept for one QP number.
type notice struct {
	// marks counts those that no CNP has used up. The first of them came at since, or later.
	marks int
	since time.Duration
	// The next CNP cannot be made before earliest. A mark from eager on must draw one.
	earliest, eager time.Duration
	owed, listed    bool
}

// allowance is what a QP has sent under its present rate limit.
type allowance struct {
	since time.Duration
	// bytes starts below zero, by what may leave beside the rate.
	bytes int
}

func (c *notices) count(counter layout.Counter, sure bool) {
	if c.most[counter-layout.CounterTxPauses]++; sure {
		c.least[counter-layout.CounterTxPauses]++
	}
}

func (c *notices) of(number uint16) *notice {
	if c.byQP[number] == nil {
		c.byQP[number] = &notice{}
	}
	return c.byQP[number]
}

func (n *node) congestionWritten(s *probe.Sighting) {
	c := &n.notices
	switch {
	case s.Command != nil && s.QP != nil && s.Command.Opcode != layout.CommandQueryQP:
		if t := c.byQP[s.Command.Number]; t != nil {
			t.earliest, t.owed = 0, false // a stored context restarts the interval
		}
	case s.Address == layout.RegDCQCN:
		c.unsure = c.unsure || c.dcqcn != n.Congestion.DCQCN && !n.resting && n.backlog.arrived.frames+int(n.tally.least[layout.CounterTxPackets]) > 0
		c.dcqcn = n.Congestion.DCQCN
	case s.Address == layout.RegRateLimit && s.QP != nil:
		const overdrawn, underWay = 8, 128
		packets := overdrawn
		if q := n.queues[s.QP]; q != nil && q.isActive {
			packets += underWay
		}
		n.queue(s.QP).allowance = allowance{since: s.Time, bytes: -int(s.QP.Pacing.Limit.Burst) - packets*(s.QP.MTU()+probe.PacketOverhead)}
	}
}

// checkRate holds a packet to its QP's rate limit. A pause can bunch packets, so only their sum is judged.
func (q *queue) checkRate(s *probe.Sighting) {
	rate, a := q.Pacing.BitsPerSecond(), &q.allowance
	if rate == 0 || s.Frame.Opcode == roce.Acknowledge {
		return
	}
	a.bytes += len(s.Frame.Payload) + probe.PacketOverhead
	if over := float64(a.bytes) - rate/8*(s.Time-a.since+timerGrain).Seconds(); over > 0 {
		q.fail(ruleRate, "has sent %.0f bytes more since %v than its limit of %.0f kb/s allows", over, a.since, rate/1000)
	}
}

// withECN changes the headers of a connected QP's frame as DCQCN does.
func (q *queue) withECN(f, seen *roce.Frame) {
	switch d := q.node.Congestion.DCQCN; {
	case q.Context.Service == layout.ServiceUD:
	case q.node.notices.unsure && seen.Opcode == roce.CNP:
		f.TOS, f.Priority = seen.TOS, seen.Priority
	case seen.Opcode == roce.CNP:
		if f.TOS = d.CNPDSCP<<2 | ethernet.ECT0; f.Tagged {
			f.Priority = d.CNPPriority
		}
	case q.node.notices.unsure && seen.TOS == f.TOS:
	case d.React || q.node.notices.unsure:
		f.TOS = f.TOS&^ethernet.CE | ethernet.ECT0
	}
}

// cnpSent demands a mark for each CNP, and the interval between two.
func (q *queue) cnpSent(s *probe.Sighting) {
	c, f := &q.node.notices, s.Frame
	t, interval := c.of(q.Number), time.Duration(q.node.Congestion.DCQCN.CNPTicks)*timerTick
	made := max(t.earliest, t.since)
	switch {
	case f.PSN != 0 || f.AckReq || f.Solicited || !bytes.Equal(f.Payload, make([]byte, cnpPayload)):
		q.fail(ruleCNP, "sent a CNP with a PSN, a flag, or other bytes than %d zeros: %v", cnpPayload, f)
	case c.unsure:
	case t.marks == 0:
		q.fail(ruleCNP, "sent a CNP that no marked frame has drawn")
	case s.Time < made:
		q.fail(ruleCNP, "sent a CNP %v before the end of its interval of %v", made-s.Time, interval)
	}
	q.checkFrame(s, q.Context.Path)
	if t.marks, t.owed, t.eager = max(t.marks-1, 0), false, s.Time+interval+2*timerTick; !q.node.command.running {
		t.earliest = made + interval
	}
}

// heard follows the ECN field of a sound frame, and reports whether DCQCN has taken the frame for itself.
func (n *node) heard(s *probe.Sighting) bool {
	c, d, f := &n.notices, n.Congestion.DCQCN, s.Frame
	if !d.React && !d.Notify {
		return false
	}
	number := n.Addressed(f.DestQP)
	switch {
	case number/uint32(n.Sizes.QPs) != 1:
	case f.Opcode == roce.CNP && d.React:
		c.count(layout.CounterRxCNPs, len(f.Payload) <= maxPayload)
		return true
	case f.Opcode != roce.CNP && d.Notify && f.TOS&ethernet.CE == ethernet.CE:
		c.count(layout.CounterRxMarked, f.Opcode.Valid())
		if q := n.acting(number); q != nil {
			q.marked(s)
		}
	}
	return false
}

func (q *queue) marked(s *probe.Sighting) {
	c := &q.node.notices
	connected := func(c *layout.QPContext) bool {
		return c.Service != layout.ServiceUD && c.State >= layout.StateRTR && c.State != layout.StateErr && q.Adapter.Way(c.Path).Brings(s.Frame)
	}
	if !connected(&q.Context) && !connected(&q.before) && !q.node.command.running {
		return
	}
	t := c.of(q.Number)
	if t.marks++; t.marks == 1 {
		t.since = s.Time
	}
	if !t.listed {
		t.listed, c.marked = true, append(c.marked, q)
	}
	t.owed = t.owed || s.Time >= t.eager && s.Frame.Opcode.Valid() && connected(&q.Context) && !q.node.command.running
}

// settleNotices demands the CNPs that marks must have drawn. The other marks have drawn none, and never will.
func (n *node) settleNotices() {
	c := &n.notices
	for _, q := range c.marked {
		t := c.of(q.Number)
		if t.owed && len(c.marked) <= cnpRoom && !n.upset && !c.unsure && !n.tally.lost && !q.Blurred && !q.Loops() {
			q.fail(ruleCNP, "went idle without a CNP for a marked frame")
		}
		t.marks, t.owed, t.listed = 0, false, false
	}
	c.marked = emptied(c.marked)
}

// checkCongestionCounter judges one that is read at a rest.
func (n *node) checkCongestionCounter(s *probe.Sighting) {
	c, i := &n.notices, (s.Address-layout.RegAllCounters)/8-uint64(layout.CounterTxPauses)
	if i >= uint64(len(c.most)) || !n.resting || n.tally.lost || c.unsure {
		return
	}
	if s.Value < c.least[i] || s.Value > c.most[i] && !n.Loopback {
		n.fail(ruleCounter, "has counted %d %v; its ports show from %d to %d", s.Value, layout.CounterTxPauses+layout.Counter(i), c.least[i], c.most[i])
	}
}
