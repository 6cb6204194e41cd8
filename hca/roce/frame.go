// Package roce encodes and decodes RoCEv2 frames over IPv4 and IPv6, with or without a
// VLAN tag, and has the arithmetic of their sequence numbers and timers.
package roce

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"strings"

	"github.com/hcasim/hcasim/internal/ethernet"
)

// Port is the UDP destination port of RoCEv2.
const Port = 4791

// DefaultPKey is the key of the default partition, with full membership.
const DefaultPKey = 0xffff

const (
	ipv4Bytes = 20
	udpBytes  = 8
	bthBytes  = 12
	icrcBytes = 4

	versionIPv6   = 6
	flowLabelBits = 0xfffff
	vlanBits      = 0xfff
	versionAndIHL = 0x45
	dontFragment  = 0x4000
	fragmentBits  = 0x3fff
	protocolUDP   = 17
)

// Decode's errors wrap one of these.
var (
	ErrForeign   = errors.New("not RoCEv2")
	ErrMalformed = errors.New("malformed RoCEv2 frame")
	ErrICRC      = errors.New("wrong ICRC")
)

// Frame is one RoCEv2 packet with its Ethernet, IP and UDP headers. Only
// the extension headers that Opcode.Headers names are encoded and decoded.
type Frame struct {
	DstMAC, SrcMAC [6]byte
	// Tagged says that the frame has a VLAN tag, which holds VLAN and Priority.
	Tagged   bool
	VLAN     uint16
	Priority uint8
	// DstIP decides the IP version.
	SrcIP, DstIP netip.Addr
	TOS, TTL     uint8  // In IPv6, the traffic class and the hop limit
	FlowLabel    uint32 // IPv6 only
	ID           uint16 // IPv4 identification
	SrcPort      uint16

	// BTH
	Opcode     Opcode
	Solicited  bool
	MigReq     bool
	Version    uint8
	PKey       uint16
	FECN, BECN bool
	DestQP     uint32
	AckReq     bool
	PSN        PSN

	QKey, SrcQP uint32 // DETH

	// FETH. Placement has bit 0 for global visibility and bit 1 for persistence. Selectivity is 0 for the range, 1 for its region.
	Placement, Selectivity uint8

	Address uint64 // RETH and AtomicETH
	RKey    uint32 // RETH, AtomicETH and IETH
	Length  uint32 // RETH: of the whole message

	SwapAdd, Compare uint64 // AtomicETH

	Syndrome Syndrome // AETH
	MSN      uint32   // AETH
	Original uint64   // AtomicAckETH

	Imm [4]byte // ImmDt, in wire order

	// Payload is without padding. Decode points it into the frame's bytes.
	Payload []byte
}

var be = binary.BigEndian

// Encode returns the frame as it goes on the wire, with payload padding and
// ICRC but without Ethernet padding or FCS. It panics if the destination is not
// IPv6 and an address is not IPv4.
func (f *Frame) Encode() []byte {
	pad, format := -len(f.Payload)&3, ethernet.Format{Tagged: f.Tagged, IPv6: f.DstIP.Unmap().Is6()}
	b := make([]byte, 0, format.BTHAt()+bthBytes+f.Opcode.Headers().size()+len(f.Payload)+pad+icrcBytes)

	// Seal fills in the lengths and checksums.
	b = append(append(b, f.DstMAC[:]...), f.SrcMAC[:]...)
	if f.Tagged {
		b = be.AppendUint16(be.AppendUint16(b, ethernet.TypeVLAN), uint16(f.Priority)<<13|f.VLAN&vlanBits)
	}
	if format.IPv6 {
		b = f.appendIPv6(b)
	} else {
		b = f.appendIPv4(b)
	}
	b = append(be.AppendUint16(be.AppendUint16(b, f.SrcPort), Port), 0, 0, 0, 0)

	b = append(b, byte(f.Opcode), bit(f.Solicited, 7)|bit(f.MigReq, 6)|byte(pad)<<4|f.Version&0xf)
	b = be.AppendUint16(b, f.PKey)
	b = appendByteAnd24(b, bit(f.FECN, 7)|bit(f.BECN, 6), f.DestQP)
	b = appendByteAnd24(b, bit(f.AckReq, 7), uint32(f.PSN))

	b = append(f.appendHeaders(b), f.Payload...)
	b = append(b, make([]byte, pad+icrcBytes)...)
	Seal(b)
	return b
}

func (f *Frame) appendIPv4(b []byte) []byte {
	src, dst := f.SrcIP.As4(), f.DstIP.As4()
	b = append(be.AppendUint16(b, ethernet.TypeIPv4), versionAndIHL, f.TOS, 0, 0)
	b = append(be.AppendUint16(be.AppendUint16(b, f.ID), dontFragment), f.TTL, protocolUDP, 0, 0)
	return append(append(b, src[:]...), dst[:]...)
}

func (f *Frame) appendIPv6(b []byte) []byte {
	src, dst := f.SrcIP.As16(), f.DstIP.As16()
	b = be.AppendUint32(be.AppendUint16(b, ethernet.TypeIPv6), versionIPv6<<28|uint32(f.TOS)<<20|f.FlowLabel&flowLabelBits)
	return append(append(append(b, 0, 0, protocolUDP, f.TTL), src[:]...), dst[:]...)
}

func (f *Frame) appendHeaders(b []byte) []byte {
	h := f.Opcode.Headers()
	if h&DETH != 0 {
		b = appendByteAnd24(be.AppendUint32(b, f.QKey), 0, f.SrcQP)
	}
	if h&FETH != 0 {
		b = append(b, 0, 0, 0, f.Selectivity&3<<4|f.Placement&0xf)
	}
	if h&RETH != 0 {
		b = be.AppendUint32(be.AppendUint32(be.AppendUint64(b, f.Address), f.RKey), f.Length)
	}
	if h&AtomicETH != 0 {
		b = be.AppendUint32(be.AppendUint64(b, f.Address), f.RKey)
		b = be.AppendUint64(be.AppendUint64(b, f.SwapAdd), f.Compare)
	}
	if h&AETH != 0 {
		b = appendByteAnd24(b, byte(f.Syndrome), f.MSN)
	}
	if h&AtomicAckETH != 0 {
		b = be.AppendUint64(b, f.Original)
	}
	if h&ImmDt != 0 {
		b = append(b, f.Imm[:]...)
	}
	if h&IETH != 0 {
		b = be.AppendUint32(b, f.RKey)
	}
	return b
}

// Decode parses an Ethernet frame without FCS, and allocates nothing for a good
// one. Bytes beyond the IP length are Ethernet padding, and ignored. Everything
// after the BTH of an opcode that is not Valid counts as payload. With ErrICRC
// the frame is filled in all the same.
func Decode(frame []byte) (Frame, error) {
	format := ethernet.FormatOf(frame)
	packet, err := ipPacket(frame, format)
	if err != nil {
		return Frame{}, err
	}
	bth := packet[format.IPBytes()+udpBytes:]
	f := Frame{
		DstMAC: [6]byte(frame), SrcMAC: [6]byte(frame[6:]), SrcPort: be.Uint16(packet[format.IPBytes():]),

		Opcode: Opcode(bth[0]), Solicited: bth[1]&0x80 != 0, MigReq: bth[1]&0x40 != 0, Version: bth[1] & 0xf,
		PKey: be.Uint16(bth[2:]), FECN: bth[4]&0x80 != 0, BECN: bth[4]&0x40 != 0, DestQP: low24(bth[4:]),
		AckReq: bth[8]&0x80 != 0, PSN: PSN(low24(bth[8:])),
	}
	if format.Tagged {
		tag := be.Uint16(frame[ethernet.TagAt+2:])
		f.Tagged, f.VLAN, f.Priority = true, tag&vlanBits, uint8(tag>>13)
	}
	if format.IPv6 {
		f.TOS, f.FlowLabel, f.TTL = uint8(be.Uint16(packet)>>4), be.Uint32(packet)&flowLabelBits, packet[7]
		f.SrcIP, f.DstIP = netip.AddrFrom16([16]byte(packet[8:])), netip.AddrFrom16([16]byte(packet[24:]))
	} else {
		f.TOS, f.ID, f.TTL = packet[1], be.Uint16(packet[4:]), packet[8]
		f.SrcIP, f.DstIP = netip.AddrFrom4([4]byte(packet[12:])), netip.AddrFrom4([4]byte(packet[16:]))
	}

	rest, pad := bth[bthBytes:len(bth)-icrcBytes], int(bth[1]>>4&3)
	if need := f.Opcode.Headers().size() + pad; len(rest) < need {
		return Frame{}, fmt.Errorf("%w: %v needs %d bytes after the BTH and has %d", ErrMalformed, f.Opcode, need, len(rest))
	}
	f.Payload = f.takeHeaders(rest[:len(rest)-pad])

	end := len(packet) - icrcBytes
	if got, want := binary.LittleEndian.Uint32(packet[end:]), ICRC(packet[:end]); got != want {
		return f, fmt.Errorf("%w: %#08x, but the packet's is %#08x", ErrICRC, got, want)
	}
	return f, nil
}

// ipPacket checks everything below the BTH.
func ipPacket(frame []byte, format ethernet.Format) ([]byte, error) {
	if len(frame) < format.BTHAt() {
		return nil, fmt.Errorf("%w: only %d bytes", ErrForeign, len(frame))
	}
	packet, udp, ipBytes := frame[format.IPAt():], frame[format.UDPAt():], format.IPBytes()
	length, etherType, protocol := format.End(frame)-format.IPAt(), be.Uint16(frame[format.IPAt()-2:]), packet[9]
	if format.IPv6 {
		protocol = packet[6]
	}
	switch {
	case format.IPv6 && (packet[0]>>4 != versionIPv6 || netip.AddrFrom16([16]byte(packet[24:])).Is4In6()):
		return nil, fmt.Errorf("%w: another IP version, or a mapped IPv4 address, in IPv6", ErrForeign)
	case !format.IPv6 && etherType != ethernet.TypeIPv4:
		return nil, fmt.Errorf("%w: EtherType %#04x", ErrForeign, etherType)
	case !format.IPv6 && (packet[0] != versionAndIHL || be.Uint16(packet[6:])&fragmentBits != 0):
		return nil, fmt.Errorf("%w: another IP version, IP options or a fragment", ErrForeign)
	case protocol != protocolUDP || be.Uint16(udp[2:]) != Port:
		return nil, fmt.Errorf("%w: not for UDP port %d", ErrForeign, Port)
	case !format.IPv6 && ipChecksum(packet) != 0:
		return nil, fmt.Errorf("%w: wrong IP checksum", ErrMalformed)
	case length > len(packet) || length < ipBytes+udpBytes+bthBytes+icrcBytes || length%4 != 0:
		return nil, fmt.Errorf("%w: IP length %d in a frame of %d bytes", ErrMalformed, length, len(frame))
	case int(be.Uint16(udp[4:])) != length-ipBytes:
		return nil, fmt.Errorf("%w: UDP length %d with IP length %d", ErrMalformed, be.Uint16(udp[4:]), length)
	}
	return packet[:length], nil
}

func (f *Frame) takeHeaders(b []byte) (payload []byte) {
	h := f.Opcode.Headers()
	if h&DETH != 0 {
		f.QKey, f.SrcQP, b = be.Uint32(b), low24(b[4:]), b[DETH.size():]
	}
	if h&FETH != 0 {
		f.Selectivity, f.Placement, b = b[3]>>4&3, b[3]&0xf, b[FETH.size():]
	}
	if h&RETH != 0 {
		f.Address, f.RKey, f.Length, b = be.Uint64(b), be.Uint32(b[8:]), be.Uint32(b[12:]), b[RETH.size():]
	}
	if h&AtomicETH != 0 {
		f.Address, f.RKey = be.Uint64(b), be.Uint32(b[8:])
		f.SwapAdd, f.Compare, b = be.Uint64(b[12:]), be.Uint64(b[20:]), b[AtomicETH.size():]
	}
	if h&AETH != 0 {
		f.Syndrome, f.MSN, b = Syndrome(b[0]), low24(b), b[AETH.size():]
	}
	if h&AtomicAckETH != 0 {
		f.Original, b = be.Uint64(b), b[AtomicAckETH.size():]
	}
	if h&ImmDt != 0 {
		f.Imm, b = [4]byte(b), b[ImmDt.size():]
	}
	if h&IETH != 0 {
		f.RKey, b = be.Uint32(b), b[IETH.size():]
	}
	return b
}

// String describes the transport headers on one line.
func (f Frame) String() string {
	var s strings.Builder
	fmt.Fprintf(&s, "%v to QP %#x, PSN %d", f.Opcode, f.DestQP, f.PSN)
	add := func(when bool, format string, args ...any) {
		if when {
			fmt.Fprintf(&s, ", "+format, args...)
		}
	}
	add(f.AckReq, "AckReq")
	add(f.Solicited, "solicited")
	add(f.Opcode.Has(DETH), "from QP %#x, Q_Key %#x", f.SrcQP, f.QKey)
	add(f.Opcode.Has(FETH), "placement %#x, selectivity %d", f.Placement, f.Selectivity)
	add(f.Opcode.Has(RETH|AtomicETH), "address %#x", f.Address)
	add(f.Opcode.Has(RETH|AtomicETH|IETH), "R_Key %#x", f.RKey)
	add(f.Opcode.Has(RETH), "length %d", f.Length)
	add(f.Opcode.Has(AtomicETH), "swap or add %#x, compare %#x", f.SwapAdd, f.Compare)
	add(f.Opcode.Has(AETH), "%v, MSN %d", f.Syndrome, f.MSN)
	add(f.Opcode.Has(AtomicAckETH), "original %#x", f.Original)
	add(f.Opcode.Has(ImmDt), "imm 0x%x", f.Imm)
	add(len(f.Payload) > 0, "%d bytes", len(f.Payload))
	return s.String()
}

func (h Headers) size() int {
	total := 0
	for i, size := range [...]int{8, 16, 28, 4, 8, 4, 4, 4} {
		total += int(h>>i&1) * size
	}
	return total
}

func bit(set bool, position int) byte {
	if set {
		return 1 << position
	}
	return 0
}

func appendByteAnd24(b []byte, top byte, low uint32) []byte {
	return be.AppendUint32(b, uint32(top)<<24|low&0xffffff)
}

func low24(b []byte) uint32 { return be.Uint32(b) & 0xffffff }
