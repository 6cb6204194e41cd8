package roce

import (
	"encoding/binary"
	"hash/crc32"
	"sync"

	"github.com/gopacket/gopacket"

	"github.com/hcasim/hcasim/internal/ethernet"
)

// ICRC returns the invariant CRC of an IP packet, given from its first byte
// to its last pad byte. On the wire it follows least significant byte first.
func ICRC(packet []byte) uint32 {
	// Eight bytes of ones stand in for the InfiniBand link header.
	const afterLinkHeader = 0x2144df1c
	// A copy of the start, since crc32 is many times faster on 64 bytes than on pieces of them.
	buffer := heads.Get().(*[64]byte)
	defer heads.Put(buffer)
	head := buffer[:copy(buffer[:], packet)]
	// What a router may change counts as ones: the traffic class and flow label, the
	// hop limit, the checksums and the congestion bits.
	variant := []int{1, 8, 10, 11, 26, 27, 32}
	if len(head) > 0 && head[0]>>4 == versionIPv6 {
		head[0], variant = head[0]|0xf, []int{1, 2, 3, 7, 46, 47, 52}
	}
	for _, offset := range variant {
		buffer[offset] = 0xff
	}
	return crc32.Update(crc32.Update(afterLinkHeader, crc32.IEEETable, head), crc32.IEEETable, packet[len(head):])
}

var heads = sync.Pool{New: func() any { return new([64]byte) }}

// Seal makes the lengths, IP checksum and ICRC of an Ethernet frame right after
// it has been edited or cut. The last four bytes are taken for the ICRC. A
// frame that ends before the end of the UDP header plus those is left alone.
func Seal(frame []byte) {
	format := ethernet.FormatOf(frame)
	if len(frame) < format.BTHAt()+icrcBytes {
		return
	}
	packet, udp := frame[format.IPAt():], frame[format.UDPAt():]
	be.PutUint16(udp[4:], uint16(len(udp)))
	if format.IPv6 {
		be.PutUint16(packet[4:], uint16(len(udp)))
	} else {
		be.PutUint16(packet[2:], uint16(len(packet)))
		be.PutUint16(packet[10:], 0)
		be.PutUint16(packet[10:], ipChecksum(packet))
	}
	end := len(packet) - icrcBytes
	binary.LittleEndian.PutUint32(packet[end:], ICRC(packet[:end]))
}

// ipChecksum is zero for a header whose checksum field is right.
func ipChecksum(packet []byte) uint16 {
	return gopacket.FoldChecksum(gopacket.ComputeChecksum(packet[:ipv4Bytes], 0))
}
