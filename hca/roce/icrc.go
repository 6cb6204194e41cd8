package roce

import (
	"encoding/binary"
	"hash/crc32"

	"github.com/gopacket/gopacket"
)

// ICRC returns the invariant CRC of an IPv4 packet, given from its first byte
// to its last pad byte. On the wire it follows least significant byte first.
func ICRC(packet []byte) uint32 {
	// Eight bytes of ones stand in for the InfiniBand link header.
	const afterLinkHeader = 0x2144df1c
	// What a router may change counts as ones: TOS, TTL, the two checksums and
	// the congestion bits.
	variant := [...]int{1, 8, 10, 11, 26, 27, 32}

	crc, done := uint32(afterLinkHeader), 0
	for _, offset := range variant {
		if offset >= len(packet) {
			break
		}
		crc = crc32.Update(crc, crc32.IEEETable, packet[done:offset])
		crc = crc32.Update(crc, crc32.IEEETable, ones)
		done = offset + 1
	}
	return crc32.Update(crc, crc32.IEEETable, packet[done:])
}

var ones = []byte{0xff}

// Seal makes the lengths, IP checksum and ICRC of an Ethernet frame right after
// it has been edited or cut. The last four bytes are taken for the ICRC. A
// frame that ends before the end of the UDP header plus those is left alone.
func Seal(frame []byte) {
	if len(frame) < ethernetBytes+ipBytes+udpBytes+icrcBytes {
		return
	}
	packet := frame[ethernetBytes:]
	binary.BigEndian.PutUint16(packet[2:], uint16(len(packet)))
	binary.BigEndian.PutUint16(packet[ipBytes+4:], uint16(len(packet)-ipBytes))
	binary.BigEndian.PutUint16(packet[10:], 0)
	binary.BigEndian.PutUint16(packet[10:], ipChecksum(packet))
	end := len(packet) - icrcBytes
	binary.LittleEndian.PutUint32(packet[end:], ICRC(packet[:end]))
}

// ipChecksum is zero for a header whose checksum field is right.
func ipChecksum(packet []byte) uint16 {
	return gopacket.FoldChecksum(gopacket.ComputeChecksum(packet[:ipBytes], 0))
}
