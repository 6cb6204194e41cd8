package ethernet

import "encoding/binary"

// The values of an IP header's ECN field.
const (
	NotECT = 0b00
	ECT0   = 0b10
	CE     = 0b11
)

// network returns a frame's IP packet, or nil.
func network(frame []byte) (packet []byte, ipv6 bool) {
	f := FormatOf(frame)
	if len(frame) < f.UDPAt() || !f.IPv6 && binary.BigEndian.Uint16(frame[f.IPAt()-2:]) != TypeIPv4 {
		return nil, false
	}
	return frame[f.IPAt():], f.IPv6
}

// TrafficClass returns the DSCP and ECN bits of an IP frame, and 0 for any other.
func TrafficClass(frame []byte) uint8 {
	switch packet, ipv6 := network(frame); {
	case ipv6:
		return packet[0]<<4 | packet[1]>>4
	case packet != nil:
		return packet[1]
	}
	return 0
}

// Priority returns the PCP of a frame's tag, or without one the top three bits of its traffic class.
func Priority(frame []byte) int {
	if FormatOf(frame).Tagged && len(frame) >= TagAt+tagBytes {
		return int(frame[TagAt+2] >> 5)
	}
	return int(TrafficClass(frame) >> 5)
}

// Mark sets Congestion Experienced in a frame that is ECN-capable. The ICRC does not cover what changes.
func Mark(frame []byte) {
	const checksumAt = 10
	if TrafficClass(frame)&CE == NotECT {
		return
	}
	packet, ipv6 := network(frame)
	if ipv6 {
		packet[1] |= CE << 4
		return
	}
	// The checksum is adjusted rather than made anew, so that a wrong one stays wrong.
	sum := uint32(^binary.BigEndian.Uint16(packet[checksumAt:])) + uint32(CE&^packet[1])
	packet[1] |= CE
	binary.BigEndian.PutUint16(packet[checksumAt:], ^uint16(sum+sum>>16))
}
