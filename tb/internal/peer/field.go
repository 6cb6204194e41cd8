package peer

import (
	"encoding/binary"
	"slices"

	"github.com/gopacket/gopacket"

	"github.com/hcasim/hcasim/hca/roce"
)

// Where things stand in a frame.
const (
	IPAt        = 14
	IPBytes     = 20
	checksumAt  = IPAt + 10
	udpAt       = IPAt + IPBytes
	bthAt       = udpAt + 8
	extensionAt = bthAt + 12
	icrcBytes   = 4
)

// Field is a part of a frame's headers.
type Field struct {
	Name string
	// It has Bits bits, the lowest of which is bit shift of the byte before end.
	// An end of 0 is the frame's.
	Bits, end, shift int
	// Needs holds the extension headers of which a frame must have one.
	Needs roce.Headers
}

// Fields lists all that Flip can change, in the order of the wire.
var Fields = []Field{
	{Name: "dest_mac", Bits: 48, end: 6},
	{Name: "source_mac", Bits: 48, end: 12},
	{Name: "ethertype", Bits: 16, end: IPAt},
	{Name: "ip_version", Bits: 4, end: IPAt + 1, shift: 4},
	{Name: "ip_header_length", Bits: 4, end: IPAt + 1},
	{Name: "tos", Bits: 8, end: IPAt + 2},
	{Name: "ip_length", Bits: 16, end: IPAt + 4},
	{Name: "ip_id", Bits: 16, end: IPAt + 6},
	{Name: "ip_flags", Bits: 2, end: IPAt + 7, shift: 6},
	{Name: "ip_fragment", Bits: 14, end: IPAt + 8},
	{Name: "ttl", Bits: 8, end: IPAt + 9},
	{Name: "protocol", Bits: 8, end: IPAt + 10},
	{Name: "ip_checksum", Bits: 16, end: checksumAt + 2},
	{Name: "source_ip", Bits: 32, end: IPAt + 16},
	{Name: "dest_ip", Bits: 32, end: udpAt},
	{Name: "source_port", Bits: 16, end: udpAt + 2},
	{Name: "dest_port", Bits: 16, end: udpAt + 4},
	{Name: "udp_length", Bits: 16, end: udpAt + 6},
	{Name: "udp_checksum", Bits: 16, end: bthAt},
	{Name: "opcode", Bits: 8, end: bthAt + 1},
	{Name: "mig_req", Bits: 1, end: bthAt + 2, shift: 6},
	{Name: "pad", Bits: 2, end: bthAt + 2, shift: 4},
	{Name: "version", Bits: 4, end: bthAt + 2},
	{Name: "pkey", Bits: 16, end: bthAt + 4},
	{Name: "congestion", Bits: 8, end: bthAt + 5},
	{Name: "dest_qp", Bits: 24, end: bthAt + 8},
	{Name: "reserved", Bits: 7, end: bthAt + 9},
	{Name: "qkey", Bits: 32, end: extensionAt + 4, Needs: roce.DETH},
	{Name: "source_qp", Bits: 24, end: extensionAt + 8, Needs: roce.DETH},
	{Name: "rkey", Bits: 32, end: extensionAt + 12, Needs: roce.RETH | roce.AtomicETH},
	{Name: "icrc", Bits: 32},
}

// FieldNamed returns one of Fields, and whether there is such a one.
func FieldNamed(name string) (Field, bool) {
	at := slices.IndexFunc(Fields, func(f Field) bool { return f.Name == name })
	if at < 0 {
		return Field{}, false
	}
	return Fields[at], true
}

// Flip inverts bits of the field in an encoded frame. It then makes the IP
// checksum and the ICRC right again, so that nothing else is wrong.
func (f Field) Flip(frame []byte, bits uint64) {
	at := (f.end + len(frame) - 1) % len(frame)
	for bits <<= f.shift; bits != 0; bits, at = bits>>8, at-1 {
		frame[at] ^= byte(bits)
	}
	if f.Name != "ip_checksum" {
		clear(frame[checksumAt:][:2])
		binary.BigEndian.PutUint16(frame[checksumAt:], gopacket.FoldChecksum(gopacket.ComputeChecksum(frame[IPAt:udpAt], 0)))
	}
	if end := len(frame) - icrcBytes; f.Name != "icrc" {
		binary.LittleEndian.PutUint32(frame[end:], roce.ICRC(frame[IPAt:end]))
	}
}
