package monitor

import (
	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/probe"
)

// tally follows the adapter's counters, as far as the ports show them.
type tally struct {
	seen [layout.RegCountersWords]uint64
	// moving is set from any event until the adapter has settled.
	moving bool
}

func (t *tally) see(s *probe.Sighting) {
	f := s.Frame
	switch s.Kind {
	case cosim.RegisterRead:
		return
	case cosim.ReadDone, cosim.WriteLanded:
		if s.Failed {
			t.seen[layout.CounterBusErrors]++
		}
	case cosim.FrameSent:
		t.frame(s, layout.CounterTxPackets, layout.CounterTxBytes, layout.CounterTxSequenceNAKs)
	case cosim.FrameDelivered:
		switch {
		case f == nil:
			t.seen[layout.CounterDropICRC]++
		case f.DstMAC == s.Adapter.MAC && f.DstIP.As4() == s.Adapter.IP:
			t.frame(s, layout.CounterRxPackets, layout.CounterRxBytes, layout.CounterRxSequenceNAKs)
		default:
			t.seen[layout.CounterDropForeign]++
		}
	}
	t.moving = s.Kind != cosim.Settled
}

// frame uses the fact that the counters of RNR and error NAKs follow that of sequence NAKs.
func (t *tally) frame(s *probe.Sighting, packets, bytes, naks layout.Counter) {
	t.seen[packets]++
	t.seen[bytes] += uint64(len(s.Data))
	switch f := s.Frame; {
	case f == nil || f.Opcode != roce.Acknowledge || f.Syndrome.IsAck():
	case f.Syndrome == roce.NakSequence:
		t.seen[naks]++
	case f.Syndrome.IsRNR():
		t.seen[naks+1]++
	default:
		t.seen[naks+2]++
	}
}

// checkCounter judges the read of a register, if it is a counter and the adapter is at rest.
func (n *node) checkCounter(s *probe.Sighting) {
	index := (s.Address - layout.RegCounters) / 8
	if index >= layout.RegCountersWords || n.tally.moving || n.Loopback || n.monitor.outsiders {
		return
	}
	for qp := range n.queues {
		if qp.Blurred || !qp.Gone && len(qp.Unfinished()) > 0 {
			return // its frames cannot be followed, or a timer may have fired
		}
	}
	counter, seen := layout.Counter(index), n.tally.seen[index]
	least, most := seen, seen
	switch counter {
	case layout.CounterTxPackets, layout.CounterTxBytes, layout.CounterRxPackets, layout.CounterRxBytes,
		layout.CounterTxSequenceNAKs, layout.CounterTxRNRNAKs, layout.CounterTxErrorNAKs, layout.CounterBusErrors:
	case layout.CounterRxSequenceNAKs, layout.CounterRxRNRNAKs, layout.CounterRxErrorNAKs, layout.CounterDropICRC, layout.CounterResentPackets:
		least = 0 // some are stale, or dropped for another cause first
	case layout.CounterTimeouts:
		least, most = 0, n.tally.seen[layout.CounterTxPackets]
	case layout.CounterDropForeign, layout.CounterDropMalformed:
		least, most = 0, n.tally.seen[layout.CounterDropICRC]+n.tally.seen[layout.CounterDropForeign]
	default:
		least, most = 0, n.tally.seen[layout.CounterRxPackets]
	}
	if s.Value < least || s.Value > most {
		n.fail(ruleCounter, "has counted %d %v; its ports show from %d to %d", s.Value, counter, least, most)
	}
}
