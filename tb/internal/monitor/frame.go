package monitor

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/probe"
)

// Places in a frame.
const (
	ipAt      = 14
	ipBytes   = 20
	bthAt     = ipAt + ipBytes + 8
	bthBytes  = 12
	icrcBytes = 4
)

// frameBytes is the length of a frame that decodes, without Ethernet's padding.
func frameBytes(frame []byte) int { return ipAt + int(binary.BigEndian.Uint16(frame[ipAt+2:])) }

// sent judges a frame that leaves the adapter.
func (n *node) sent(s *probe.Sighting) {
	f, q := s.Frame, n.queue(s.QP)
	if n.Restarted && (q == nil || f != nil && !f.Opcode.IsResponse() && len(s.Requests) == 0) {
		n.Restarted = false // the frame had been offered to the MAC before the reset
		return
	}
	n.tally.sent(s)
	if q != nil && s.Fault&^cosim.Duplicate != 0 {
		q.lose(s)
	}
	switch {
	case f == nil:
		n.fail(ruleFrame, "sent a bad frame of %d bytes: %v", len(s.Data), s.FrameErr)
	case !f.Opcode.Valid():
		n.fail(ruleFrame, "sent the unknown opcode %#02x", uint8(f.Opcode))
	case q == nil:
		n.fail(ruleFrame, "sent a frame that none of its QPs is connected for: %v, to %v", f, f.DstIP)
	case q.Blurred:
		n.tally.allowAny(1)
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
	if st := n.stall; st.limit == 0 || !n.command.running || n.command.started > st.until || min(n.now, st.until)+timerTick < st.from+st.limit {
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

// envelope is what every frame of a QP has.
type envelope struct {
	path       layout.Path
	mac        [6]byte
	ip         [4]byte
	port, pkey uint16
	version    uint8
}

func (q *queue) checkFrame(s *probe.Sighting, path layout.Path) {
	f := s.Frame
	if q.sourcePort == 0 {
		q.sourcePort = f.SrcPort | 0xc000
	}
	to := layout.Path{MAC: f.DstMAC, TrafficClass: f.TOS, HopLimit: f.TTL, IP: f.DstIP.As4(), QPN: f.DestQP}
	got := envelope{to, f.SrcMAC, f.SrcIP.As4(), f.SrcPort, f.PKey, f.Version}
	want := envelope{path, q.Adapter.MAC, q.Adapter.IP, q.sourcePort, roce.DefaultPKey, 0}
	if q.Context.Service != layout.ServiceUD && (to == q.before.Path || to == q.Context.Path) {
		want.path = to
	}
	if got != want {
		q.fail(ruleFrame, "sent %s, in %v", mismatch(
			field{"source MAC", got.mac, want.mac},
			field{"destination MAC", to.MAC, path.MAC},
			field{"source IP", got.ip, want.ip},
			field{"destination IP", to.IP, path.IP},
			field{"TOS", to.TrafficClass, path.TrafficClass},
			field{"TTL", to.HopLimit, path.HopLimit},
			field{"UDP source port", got.port, want.port},
			field{"transport version", got.version, want.version},
			field{"P_Key", got.pkey, want.pkey},
			field{"destination QP", to.QPN, path.QPN},
		), f)
	} else if !plain(s.Data, f) {
		q.fail(ruleFrame, "sent wrong padding, a congestion bit or a reserved bit in %v", f)
	}
}

// plain checks the bits that decoding passes over.
func plain(frame []byte, f *roce.Frame) bool {
	const dontFragment = 0x4000
	bth, be := frame[bthAt:], binary.BigEndian
	pad := int(bth[1] >> 4 & 3)
	return len(frame) == frameBytes(frame) && be.Uint16(frame[ipAt+6:]) == dontFragment && be.Uint16(frame[bthAt-2:]) == 0 &&
		bth[4] == 0 && bth[8]&0x7f == 0 && (!f.Opcode.Has(roce.DETH) || bth[bthBytes+4] == 0) &&
		bytes.Count(frame[len(frame)-icrcBytes-pad:][:pad], []byte{0}) == pad
}
