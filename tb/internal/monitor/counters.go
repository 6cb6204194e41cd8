package monitor

import (
	"math"

	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/probe"
)

// knownCounters is the number of counters that the monitor can judge.
const knownCounters = layout.CounterWindowErrors + 1

// tally bounds the adapter's counters. The bounds are equal unless a race has left a packet's fate open.
type tally struct {
	least, most [knownCounters]uint64
	// looped is the number of frames sent that tx_packets last showed beyond the port's, and loopedAt the rest of that read.
	looped   uint64
	loopedAt int64
	// lost is set once the ports no longer tell what has been counted.
	lost bool
}

// counts is what a QP's packets add to the lower bounds, if nothing disturbs it before the next rest.
type counts struct {
	sure     [knownCounters]uint32
	arrivals uint64
	// unsure is set by a command, and disturbed by an error of the send queue.
	unsure, disturbed bool
}

func (t *tally) add(c layout.Counter, n uint64) {
	t.least[c] += n
	t.allow(c, n)
}

func (t *tally) allow(c layout.Counter, n uint64) { t.most[c] += n }

// unlimited lifts a counter's upper bound.
func (t *tally) unlimited(counters ...layout.Counter) {
	for _, c := range counters {
		t.most[c] = math.MaxInt64
	}
}

// allowAny follows frames whose fate is not known.
func (t *tally) allowAny(frames uint64) {
	for c := layout.CounterRxPackets; c < layout.CounterBusErrors; c++ {
		t.most[c] += frames
	}
	t.allow(layout.CounterRxTagged, frames)
	t.allow(layout.CounterRxIPv6, frames)
	t.unlimited(layout.CounterTimeouts)
}

// count follows a packet that may go to any of some counters. If it is sure and there is one, it does.
func (t *tally) count(sure bool, counters ...layout.Counter) {
	for _, c := range counters {
		if t.most[c]++; sure && len(counters) == 1 {
			t.least[c]++
		}
	}
}

// count is like the tally's, for a packet of the QP. The arrival is nil for one that it sends.
func (q *queue) count(a *arrival, counters ...layout.Counter) {
	q.node.tally.count(false, counters...)
	if len(counters) == 1 && (a == nil || !a.droppable) {
		q.counts.sure[counters[0]]++
	}
}

func (q *queue) settleCounts() {
	t, c := &q.node.tally, &q.counts
	if c.unsure || c.disturbed || !q.dead && !q.healthy() {
		t.allow(layout.CounterDropNotReady, c.arrivals)
		t.allow(layout.CounterDropMismatch, c.arrivals)
	} else {
		for counter, n := range c.sure {
			t.least[counter] += uint64(n)
		}
	}
	*c = counts{}
}

func (t *tally) sent(s *probe.Sighting) {
	t.add(layout.CounterTxPackets, 1)
	t.add(layout.CounterTxBytes, uint64(len(s.Data)))
	switch f := s.Frame; {
	case f == nil || f.Opcode != roce.Acknowledge || f.Syndrome.IsAck():
	case f.Syndrome == roce.NakSequence:
		t.add(layout.CounterTxSequenceNAKs, 1)
	case f.Syndrome.IsRNR():
		t.add(layout.CounterTxRNRNAKs, 1)
	default:
		t.add(layout.CounterTxErrorNAKs, 1)
	}
}

// checkCounter judges a counter that is read at a rest.
func (n *node) checkCounter(c layout.Counter, value uint64) {
	if c >= knownCounters || !n.resting || n.tally.lost {
		return
	}
	t := &n.tally
	least, most := t.least[c], t.most[c]
	// A timer may have fired that no port has shown yet.
	for _, q := range n.alarms.queues {
		if q.send.mayWake() {
			most = math.MaxInt64
		}
	}
	if value < least || value > most {
		n.fail(ruleCounter, "has counted %d %v; its ports show from %d to %d", value, c, least, most)
	}
	// What has been sent and has not crossed the port must have been received.
	switch still := len(n.alarms.queues) == 0; {
	case c == layout.CounterTxPackets && still:
		t.looped, t.loopedAt = value-least, int64(n.woke)+1
	case c == layout.CounterRxPackets && t.loopedAt == int64(n.woke)+1 && value-least < t.looped:
		n.fail(ruleCounter, "has sent %d frames to itself, and received %d", t.looped, value-least)
	}
}

// mayWake reports whether a timer of the QP may have fired.
func (q *requester) mayWake() bool { return !q.followed() || len(q.waits) > 0 || q.timerDue() }
