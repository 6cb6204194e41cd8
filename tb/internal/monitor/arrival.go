package monitor

import (
	"bytes"
	"encoding/binary"
	"errors"
	"net/netip"
	"slices"
	"time"

	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/internal/ethernet"
	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/probe"
)

// An adapter may drop a frame for lack of room, which no port shows. It is taken
// to have room for this much, half of what the built-in one has.
const (
	roomBytes  = 64 << 10
	roomFrames = 512
)

const maxPayload = 4096

// A mark is a place in the stream of arriving frames.
type mark struct{ bytes, frames int }

// backlog bounds what is in the receive buffer, which is freed in order.
type backlog struct{ arrived, freed, rested mark }

func (b *backlog) free(m mark) {
	b.freed = mark{max(b.freed.bytes, m.bytes), max(b.freed.frames, m.frames)}
}

// An arrival is a sound frame for the adapter.
type arrival struct {
	*roce.Frame
	// raw is the whole frame. Like the payload, it is valid only during the event.
	raw  []byte
	time time.Duration
	mark mark
	// droppable says that the adapter may never act on it, and mayOverflow that lack of room is a reason.
	droppable, mayOverflow bool
	// cause is where to say why it is dropped.
	cause *string
}

// delivered follows a frame that reaches the adapter.
func (n *node) delivered(s *probe.Sighting) {
	if s.Pause != nil && n.Congestion.Obeys(s.Pause) {
		n.notices.count(layout.CounterRxPauses, true)
		return
	}
	if drops := n.unsound(s); drops != nil {
		n.tally.count(true, drops...)
		return
	}
	f, b := s.Frame, &n.backlog
	if b.arrived.frames++; len(f.Payload) > 0 || f.Opcode.Has(roce.DETH) {
		b.arrived.bytes += len(s.Data) + layout.LineBytes
	}
	a := arrival{Frame: f, raw: s.Data, time: s.Time, mark: b.arrived, cause: &s.Cause}
	// Loopback traffic fills the buffer unseen.
	a.droppable = b.arrived.bytes-b.freed.bytes > roomBytes || b.arrived.frames-b.freed.frames > roomFrames || len(n.loops) > 0
	if a.mayOverflow = a.droppable; a.mayOverflow {
		n.tally.allow(layout.CounterDropOverflow, 1)
	}
	if length := uint64(frameBytes(s.Data)); f.Opcode.Valid() || len(f.Payload) >= longestHeaders && len(f.Payload) <= maxPayload {
		n.tally.add(layout.CounterRxPackets, 1)
		n.tally.add(layout.CounterRxBytes, length)
		if f.Tagged {
			n.tally.add(layout.CounterRxTagged, 1)
		}
		if f.DstIP.Is6() {
			n.tally.add(layout.CounterRxIPv6, 1)
		}
	} else {
		// An adapter may expect headers that this service does not have, and so find another length.
		a.droppable = a.droppable || f.Opcode.Service() != roce.RC || len(f.Payload) > maxPayload
		n.tally.allowAny(1)
		n.tally.allow(layout.CounterRxBytes, length)
	}
	if n.heard(s) {
		return
	}
	if n.dispatch(&a); f.Opcode.Has(roce.IETH) {
		n.invalidationArrived(&a)
	}
}

const longestHeaders = 36

// unsound returns the counters of which one must take a frame that is dropped at the door, or nil.
func (n *node) unsound(s *probe.Sighting) []layout.Counter {
	f, frame := s.Frame, s.Data
	if errors.Is(s.FrameErr, roce.ErrICRC) {
		spoiled, _ := roce.Decode(frame) // it has no other fault
		f = &spoiled
	}
	switch {
	case len(frame) < ethernet.FormatOf(frame).BTHAt()+bthBytes:
		return []layout.Counter{layout.CounterDropForeign, layout.CounterDropMalformed}
	case errors.Is(s.FrameErr, roce.ErrForeign), !n.addressed(frame):
		return []layout.Counter{layout.CounterDropForeign}
	case f == nil, s.FrameErr != nil && (!f.Opcode.Valid() || f.Opcode.Has(roce.IETH)):
		return []layout.Counter{layout.CounterDropMalformed, layout.CounterDropICRC}
	case f.Version != 0, f.PKey|0x8000 != roce.DefaultPKey, len(f.Payload) > maxPayload+longestHeaders, len(f.Payload) > maxPayload && f.Opcode.Valid():
		return []layout.Counter{layout.CounterDropMalformed}
	case s.FrameErr != nil:
		return []layout.Counter{layout.CounterDropICRC}
	}
	return nil
}

// addressed reports whether a frame, which may be spoiled past its IP header, is for the port.
func (n *node) addressed(frame []byte) bool {
	format, f := ethernet.FormatOf(frame), roce.Frame{DstMAC: [6]byte(frame)}
	if format.Tagged {
		f.Tagged, f.VLAN = true, binary.BigEndian.Uint16(frame[ethernet.TagAt+2:])&0xfff
	}
	if end := format.UDPAt(); format.IPv6 {
		f.DstIP = netip.AddrFrom16([16]byte(frame[end-16:]))
	} else {
		f.DstIP = netip.AddrFrom4([4]byte(frame[end-4:]))
	}
	_, own := n.GIDIndex(&f)
	return own
}

// dispatch hands a packet to one side of its QP.
func (n *node) dispatch(a *arrival) {
	q, response := n.acting(n.Addressed(a.DestQP)), a.Opcode.IsResponse()
	if q == nil {
		n.tally.count(!a.droppable, layout.CounterDropNotReady)
		return
	}
	if q.outline.arrived(a.Frame); q.Blurred {
		n.tally.allowAny(1)
		return
	}
	q.counts.arrivals++
	a.droppable = a.droppable || q.Gone || q.changing() && n.command.Opcode == layout.CommandStartRecv
	switch c := &q.Context; {
	case q.dead || q.retired || response && !q.send.started:
		q.count(a, layout.CounterDropNotReady)
	case !response && !q.recv.started:
		q.count(a, layout.CounterDropNotReady)
		n.keepEarly(a)
	case response && !q.Reliable():
		q.count(a, layout.CounterDropNotReady, layout.CounterDropMismatch)
	case !q.matches(a.Frame, c) && !q.matches(a.Frame, &q.before):
		q.count(a, layout.CounterDropMismatch)
		*a.cause = "its service, source address or Q_Key is not the QP's"
	case q.Loops():
		// Only a forged frame has the adapter's own address, and its answer crosses no port.
		q.send.confused, q.recv.confused = true, true
		n.tally.allowAny(1)
	case response:
		q.send.answered(a)
	default:
		a.droppable = a.droppable || !q.matches(a.Frame, c)
		q.recv.arrived(a)
	}
}

func (q *queue) matches(f *roce.Frame, c *layout.QPContext) bool {
	if f.Opcode>>5 != roce.Opcode(c.Service) || c.State < layout.StateRTR {
		return false
	}
	if c.Service == layout.ServiceUD {
		return f.QKey == c.QKey || !f.Opcode.Valid()
	}
	return q.Adapter.Way(c.Path).Brings(f)
}

// keepEarly keeps a packet that may still be inside when its QP becomes ready.
func (n *node) keepEarly(a *arrival) {
	f, kept := *a.Frame, *a
	f.Payload, kept.mayOverflow = bytes.Clone(f.Payload), false
	kept.Frame, kept.raw, kept.droppable, kept.cause = &f, bytes.Clone(a.raw[:ethernet.FormatOf(a.raw).BTHAt()]), true, new(string)
	n.early = append(n.early[max(0, len(n.early)-2*roomFrames):], kept)
}

// replayEarly offers a QP that has become ready what was kept for it.
func (n *node) replayEarly(number uint16) {
	for _, a := range slices.Clone(n.early) {
		if n.Addressed(a.DestQP) == uint32(number) {
			n.dispatch(&a)
		}
	}
}
