package monitor

import (
	"fmt"
	"time"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/internal/ethernet"
	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/probe"
)

const bthBytes, icrcBytes = 12, 4

// frameBytes is the length of a frame that decodes, without Ethernet's padding.
func frameBytes(frame []byte) int { return ethernet.FormatOf(frame).End(frame) }

// sent judges a frame that leaves the adapter.
func (n *node) sent(s *probe.Sighting) {
	if s.Pause != nil {
		n.pauseSent(s)
		return
	}
	f, q := s.Frame, n.queue(s.QP)
	if n.Restarted && (q == nil || f != nil && !f.Opcode.IsResponse() && len(s.Requests) == 0) {
		n.Restarted = false // the frame had been offered to the MAC before the reset
		return
	}
	n.tally.sent(s)
	n.checkUnpaused(s)
	isCNP := f != nil && f.Opcode == roce.CNP
	if isCNP {
		n.notices.count(layout.CounterTxCNPs, true)
	} else if q != nil {
		q.checkRate(s)
	}
	if q != nil && !isCNP && s.Fault&^cosim.Duplicate != 0 {
		q.lose(s)
	}
	switch {
	case f == nil:
		n.fail(ruleFrame, "sent a bad frame of %d bytes: %v", len(s.Data), s.FrameErr)
	case !f.Opcode.Valid() && !isCNP:
		n.fail(ruleFrame, "sent the unknown opcode %#02x", uint8(f.Opcode))
	case q == nil:
		n.fail(ruleFrame, "sent a frame that none of its QPs is connected for: %v, to %v", f, f.DstIP)
	case q.Blurred:
		n.tally.allowAny(1)
		q.checkOutline(s)
	case isCNP:
		q.cnpSent(s)
	case q.dead:
		q.fail(ruleFrame, "sent %v, long after it had failed (%s)", f, q.failure)
	case f.Opcode.IsResponse():
		q.checkFrame(s, q.Context.Path)
		q.recv.responded(s)
	case len(s.Requests) == 0:
		q.fail(ruleRequest, "sent a packet that belongs to no outstanding WQE: %v", f)
	default:
		q.checkFrame(s, s.Requests[0].Path)
		q.send.sent(s, s.Requests[0])
	}
}

// stall is the latest time for which the MAC has taken no frames, and the limit that software has set for that.
type stall struct{ from, until, limit time.Duration }

// stallOverhang is how long the bus model's random pauses can go on refusing a beat after a stall has ended.
const stallOverhang = 500 * time.Nanosecond

func (n *node) stalled(s *probe.Sighting) {
	if cosim.Channel(s.ID) != cosim.Transmit {
		return
	}
	if s.Time > n.stall.until {
		n.stall.from = s.Time
	}
	n.stall.until = max(n.stall.until, s.Time+time.Duration(s.Value))
}

// checkPurge gives up on the QPs' frames once a command may have thrown away those that a stalled MAC has not taken.
func (n *node) checkPurge() {
	st := n.stall
	until := st.until + stallOverhang
	if st.limit == 0 || !n.command.running || n.command.started > until || min(n.now, until)+timerTick < st.from+st.limit {
		return
	}
	for _, q := range n.activeQueues {
		q.Blurred = true
	}
	n.tally.lost = true
}

// A loss is a frame that the link has dropped, spoiled or held back.
type loss struct {
	// until is the latest time at which it can still disturb other frames.
	until    time.Duration
	response bool
}

func (q *queue) lose(s *probe.Sighting) {
	const kept, heldBack = 32, 2 * time.Microsecond
	l := loss{s.Time, s.Frame.Opcode.IsResponse()}
	if s.Fault&cosim.Delay != 0 {
		l.until += heldBack
	}
	q.lost, q.losses = q.lost+1, append(q.losses[max(0, len(q.losses)-kept):], l)
}

// A field is one value as it was seen and as it must be.
type field struct {
	name      string
	got, want any
}

// mismatch describes the first field that is wrong, or returns "". Fields are
// costly to make, so code that runs for every packet compares first.
func mismatch(fields ...field) string {
	for _, f := range fields {
		if f.got == f.want {
			continue
		}
		switch f.got.(type) {
		case [4]byte, [6]byte, uint64, uint32, uint16:
			return fmt.Sprintf("%s %#x, not %#x", f.name, f.got, f.want)
		}
		return fmt.Sprintf("%s %v, not %v", f.name, f.got, f.want)
	}
	return ""
}
