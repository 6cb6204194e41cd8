package ethernet

import "encoding/binary"

// The EtherTypes that a RoCEv2 frame can have.
const (
	TypeIPv4 = 0x0800
	TypeIPv6 = 0x86dd
	TypeVLAN = 0x8100
)

// TagAt is where a frame has its VLAN tag, or else its EtherType.
const TagAt = 12

// MaxVLAN is the highest VLAN ID; the one after it is reserved.
const MaxVLAN = 4094

const tagBytes, udpBytes = 4, 8

// Format says where the headers of a RoCEv2 frame stand. The zero value is untagged IPv4.
type Format struct{ Tagged, IPv6 bool }

// FormatOf looks only at the EtherTypes, and takes whatever is not IPv6 for IPv4.
func FormatOf(frame []byte) (f Format) {
	has := func(at int, kind uint16) bool {
		return len(frame) >= at+2 && binary.BigEndian.Uint16(frame[at:]) == kind
	}
	f.Tagged = has(TagAt, TypeVLAN)
	f.IPv6 = has(f.IPAt()-2, TypeIPv6)
	return f
}

// IPAt is the offset of the IP header.
func (f Format) IPAt() int {
	if f.Tagged {
		return TagAt + tagBytes + 2
	}
	return TagAt + 2
}

// IPBytes is the size of an IP header without options or extensions.
func (f Format) IPBytes() int {
	if f.IPv6 {
		return 40
	}
	return 20
}

// UDPAt is the offset of the UDP header.
func (f Format) UDPAt() int { return f.IPAt() + f.IPBytes() }

// BTHAt is the offset of the base transport header.
func (f Format) BTHAt() int { return f.UDPAt() + udpBytes }

// End is the frame's length by its IP header, which it must hold.
func (f Format) End(frame []byte) int {
	if f.IPv6 {
		return f.UDPAt() + int(binary.BigEndian.Uint16(frame[f.IPAt()+4:]))
	}
	return f.IPAt() + int(binary.BigEndian.Uint16(frame[f.IPAt()+2:]))
}
