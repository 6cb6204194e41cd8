package peer

import (
	"encoding/binary"

	"github.com/gopacket/gopacket"

	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/internal/ethernet"
)

const (
	bthBytes, icrcBytes = 12, 4
	checksumAt          = 10 // in an IPv4 header
)

// Field is a part of a frame's headers.
type Field struct {
	Name string
	// It has Bits bits, the lowest of which is bit shift of the byte before end.
	// An end of 0 is the frame's.
	Bits, end, shift int
	// Needs holds the extension headers of which a frame must have one.
	Needs roce.Headers

	format ethernet.Format
}

// Fields lists all that Flip can change in the frames of a format, in the order of the wire.
func Fields(format ethernet.Format) []Field {
	ipAt, udpAt, bthAt := format.IPAt(), format.UDPAt(), format.BTHAt()
	extensionAt := bthAt + bthBytes
	fields := []Field{{Name: "dest_mac", Bits: 48, end: 6}, {Name: "source_mac", Bits: 48, end: ethernet.TagAt}}
	if format.Tagged {
		fields = append(fields, []Field{
			{Name: "tag_type", Bits: 16, end: ethernet.TagAt + 2},
			{Name: "priority", Bits: 3, end: ethernet.TagAt + 3, shift: 5},
			{Name: "drop_eligible", Bits: 1, end: ethernet.TagAt + 3, shift: 4},
			{Name: "vlan", Bits: 12, end: ethernet.TagAt + 4},
		}...)
	}
	fields = append(fields, Field{Name: "ethertype", Bits: 16, end: ipAt}, Field{Name: "ip_version", Bits: 4, end: ipAt + 1, shift: 4})
	if format.IPv6 {
		fields = append(fields, []Field{
			{Name: "tos", Bits: 8, end: ipAt + 2, shift: 4},
			{Name: "flow_label", Bits: 20, end: ipAt + 4},
			{Name: "ip_length", Bits: 16, end: ipAt + 6},
			{Name: "protocol", Bits: 8, end: ipAt + 7},
			{Name: "ttl", Bits: 8, end: ipAt + 8},
			{Name: "source_subnet", Bits: 64, end: ipAt + 16},
			{Name: "source_ip", Bits: 64, end: ipAt + 24},
			{Name: "dest_subnet", Bits: 64, end: ipAt + 32},
			{Name: "dest_ip", Bits: 64, end: udpAt},
		}...)
	} else {
		fields = append(fields, []Field{
			{Name: "ip_header_length", Bits: 4, end: ipAt + 1},
			{Name: "tos", Bits: 8, end: ipAt + 2},
			{Name: "ip_length", Bits: 16, end: ipAt + 4},
			{Name: "ip_id", Bits: 16, end: ipAt + 6},
			{Name: "ip_flags", Bits: 2, end: ipAt + 7, shift: 6},
			{Name: "ip_fragment", Bits: 14, end: ipAt + 8},
			{Name: "ttl", Bits: 8, end: ipAt + 9},
			{Name: "protocol", Bits: 8, end: ipAt + 10},
			{Name: "ip_checksum", Bits: 16, end: ipAt + checksumAt + 2},
			{Name: "source_ip", Bits: 32, end: ipAt + 16},
			{Name: "dest_ip", Bits: 32, end: udpAt},
		}...)
	}
	fields = append(fields, []Field{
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
	}...)
	for i := range fields {
		fields[i].format = format
	}
	return fields
}

// FieldNamed returns one of Fields, and whether there is such a one.
func FieldNamed(format ethernet.Format, name string) (Field, bool) {
	if name != "" {
		for _, f := range Fields(format) {
			if f.Name == name {
				return f, true
			}
		}
	}
	return Field{}, false
}

// Flip inverts bits of the field in an encoded frame. It then makes the IP
// checksum and the ICRC right again, so that nothing else is wrong.
func (f Field) Flip(frame []byte, bits uint64) {
	at := (f.end + len(frame) - 1) % len(frame)
	for bits <<= f.shift; bits != 0; bits, at = bits>>8, at-1 {
		frame[at] ^= byte(bits)
	}
	if header := frame[f.format.IPAt():f.format.UDPAt()]; !f.format.IPv6 && f.Name != "ip_checksum" {
		clear(header[checksumAt:][:2])
		binary.BigEndian.PutUint16(header[checksumAt:], gopacket.FoldChecksum(gopacket.ComputeChecksum(header, 0)))
	}
	if end := len(frame) - icrcBytes; f.Name != "icrc" {
		binary.LittleEndian.PutUint32(frame[end:], roce.ICRC(frame[f.format.IPAt():end]))
	}
}
