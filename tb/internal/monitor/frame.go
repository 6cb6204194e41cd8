package monitor

import (
	"bytes"
	"fmt"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/probe"
)

// sent judges a frame that leaves the adapter.
func (n *node) sent(s *probe.Sighting, q *queue) {
	f := s.Frame
	if q != nil && s.Fault&^cosim.Duplicate != 0 {
		q.lost++
	}
	switch {
	case f == nil:
		n.fail(ruleFrame, "sent a bad frame of %d bytes: %v", len(s.Data), s.FrameErr)
	case !f.Opcode.Valid():
		n.fail(ruleFrame, "sent the unknown opcode %#02x", uint8(f.Opcode))
	case q == nil:
		n.fail(ruleFrame, "sent a frame that none of its QPs is connected for: %v, to %v", f, f.DstIP)
	case q.Blurred:
	case f.Opcode.IsResponse():
		q.checkFrame(s, q.Context.Path)
		q.recv.responded(s)
	case len(s.Requests) == 0:
		q.fail(ruleRequest, "sent a packet that belongs to no WQE: %v", f)
	default:
		q.checkFrame(s, s.Requests[0].Path)
		q.send.sent(s, s.Requests[0])
	}
}

// delivered follows a frame that reaches the adapter.
func (n *node) delivered(s *probe.Sighting, q *queue) {
	switch {
	case s.Frame == nil:
	case q != nil && s.Frame.Opcode.IsResponse():
		q.send.answered(s)
	case q != nil && q.recv.queue != nil:
		q.recv.arrived(s)
	default:
		n.stranger = true
	}
}

// A field is one value as it was seen and as it must be.
type field struct {
	name      string
	got, want any
}

// mismatch describes the first field that is wrong, or returns "".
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

// checkFrame judges what every frame has.
func (q *queue) checkFrame(s *probe.Sighting, path layout.Path) {
	f := s.Frame
	if q.sourcePort == 0 {
		q.sourcePort = f.SrcPort | 0xc000
	}
	wrong := mismatch(
		field{"source MAC", f.SrcMAC, q.Adapter.MAC},
		field{"destination MAC", f.DstMAC, path.MAC},
		field{"source IP", f.SrcIP.As4(), q.Adapter.IP},
		field{"destination IP", f.DstIP.As4(), path.IP},
		field{"TOS", f.TOS, path.TrafficClass},
		field{"TTL", f.TTL, path.HopLimit},
		field{"UDP source port", f.SrcPort, q.sourcePort},
		field{"transport version", f.Version, uint8(0)},
		field{"P_Key", f.PKey, uint16(roce.DefaultPKey)},
		field{"destination QP", f.DestQP, path.QPN},
		field{"a congestion bit", f.FECN || f.BECN, false},
	)
	if wrong != "" {
		q.fail(ruleFrame, "sent %s, in %v", wrong, f)
	} else if plain := f.Encode(); !bytes.Equal(plain, s.Data) {
		q.fail(ruleFrame, "sent wrong padding or a reserved bit at byte %d of %v", firstDifference(plain, s.Data), f)
	}
}
