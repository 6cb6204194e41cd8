package monitor

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"net/netip"

	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/internal/ethernet"
	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/probe"
)

// envelope is what every frame on a path has.
type envelope struct {
	sourceMAC, mac                            [6]byte
	from                                      probe.GID
	to                                        netip.Addr
	flowLabel, qpn                            uint32
	port, pkey                                uint16
	priority, trafficClass, hopLimit, version uint8
}

func envelopeOf(f *roce.Frame) envelope {
	return envelope{
		sourceMAC: f.SrcMAC, mac: f.DstMAC, from: probe.GID{IP: f.SrcIP, VLAN: f.VLAN, Tagged: f.Tagged}, to: f.DstIP,
		flowLabel: f.FlowLabel, qpn: f.DestQP, port: f.SrcPort, pkey: f.PKey,
		priority: f.Priority, trafficClass: f.TOS, hopLimit: f.TTL, version: f.Version,
	}
}

// frameAlong returns the headers that a way decides. The source port is 0 unless a flow label sets it.
func frameAlong(way probe.Way) roce.Frame {
	f := roce.Frame{
		DstMAC: way.MAC, Tagged: way.From.Tagged, VLAN: way.From.VLAN, SrcIP: way.From.IP, DstIP: way.To,
		TOS: way.TrafficClass, TTL: way.HopLimit, PKey: roce.DefaultPKey, DestQP: way.QPN,
	}
	if f.Tagged {
		f.Priority = way.ServiceLevel
	}
	if way.To.Is6() {
		f.FlowLabel = way.FlowLabel
	}
	if way.FlowLabel != 0 {
		f.SrcPort = 0xc000 | uint16(way.FlowLabel&0x3fff^way.FlowLabel>>14)
	}
	return f
}

// envelopeFor returns what a frame must have if it is sent on a path. Without a flow label, the QP keeps one source port.
func (q *queue) envelopeFor(path layout.Path, seen *roce.Frame) envelope {
	f := frameAlong(q.Adapter.Way(path))
	if f.SrcMAC = q.Adapter.MAC; f.SrcPort == 0 {
		f.SrcPort = cmp.Or(q.sourcePort, seen.SrcPort|0xc000)
	}
	q.withECN(&f, seen)
	return envelopeOf(&f)
}

func (q *queue) checkFrame(s *probe.Sighting, path layout.Path) {
	f := s.Frame
	got, want := envelopeOf(f), q.envelopeFor(path, f)
	if got != want && q.Context.Service != layout.ServiceUD {
		// A command may have changed the path since.
		for _, other := range [...]layout.Path{q.before.Path, q.Context.Path} {
			if got == q.envelopeFor(other, f) {
				want, path = got, other
			}
		}
	}
	if q.sourcePort == 0 && q.Adapter.Way(path).FlowLabel == 0 {
		q.sourcePort = want.port
	}
	if got != want {
		q.fail(ruleFrame, "sent %s, in %v", mismatch(
			field{"source MAC", got.sourceMAC, want.sourceMAC},
			field{"destination MAC", got.mac, want.mac},
			field{"VLAN tag", got.from.Tagged, want.from.Tagged},
			field{"VLAN", int(got.from.VLAN), int(want.from.VLAN)},
			field{"priority", got.priority, want.priority},
			field{"source IP", got.from.IP, want.from.IP},
			field{"destination IP", got.to, want.to},
			field{"TOS", got.trafficClass, want.trafficClass},
			field{"TTL", got.hopLimit, want.hopLimit},
			field{"flow label", got.flowLabel, want.flowLabel},
			field{"UDP source port", got.port, want.port},
			field{"transport version", got.version, want.version},
			field{"P_Key", got.pkey, want.pkey},
			field{"destination QP", got.qpn, want.qpn},
		), f)
	} else if !plain(s.Data, f) {
		q.fail(ruleFrame, "sent wrong padding, a congestion bit or a reserved bit in %v", f)
	}
}

// plain checks the bits that decoding passes over.
func plain(frame []byte, f *roce.Frame) bool {
	const dontFragment, dropEligible, becn = 0x4000, 0x10, 0x40
	format, be := ethernet.FormatOf(frame), binary.BigEndian
	bth := frame[format.BTHAt():]
	pad := int(bth[1] >> 4 & 3)
	return len(frame) == frameBytes(frame) && (!format.Tagged || frame[ethernet.TagAt+2]&dropEligible == 0) &&
		(format.IPv6 || be.Uint16(frame[format.IPAt()+6:]) == dontFragment) && be.Uint16(frame[format.BTHAt()-2:]) == 0 &&
		bth[4]&^becn == 0 && f.BECN == (f.Opcode == roce.CNP) && bth[8]&0x7f == 0 && (!f.Opcode.Has(roce.DETH) || bth[bthBytes+4] == 0) &&
		bytes.Count(frame[len(frame)-icrcBytes-pad:][:pad], []byte{0}) == pad
}
