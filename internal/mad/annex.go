package mad

import (
	"encoding/binary"
	"net/netip"
)

// AnnexBytes of the private data in a REQ or SIDR_REQ carry the IP addresses.
const AnnexBytes = 36

const ipv4 = 4 << 4

// Space is a port space: the part of a service ID above its port.
type Space uint16

// The spaces that have ports as TCP and UDP have.
const (
	TCP Space = 0x0106
	UDP Space = 0x0111
)

// Service returns the service ID of a port.
func (s Space) Service(port uint16) uint64 { return uint64(s)<<16 | uint64(port) }

// WithAnnex puts IPv4 addresses before the private data.
func WithAnnex(from netip.AddrPort, to netip.Addr, private []byte) []byte {
	annex := [AnnexBytes]byte{1: ipv4}
	binary.BigEndian.PutUint16(annex[2:], from.Port())
	copy(annex[16:20], from.Addr().AsSlice())
	copy(annex[32:36], to.AsSlice())
	return append(annex[:], private...)
}

// Annex takes a decoded request's private data apart. It knows version 0, for IPv4.
func (m *Message) Annex() (from, to netip.AddrPort, private []byte, ok bool) {
	annex := m.Private[:AnnexBytes]
	from = netip.AddrPortFrom(netip.AddrFrom4([4]byte(annex[16:])), binary.BigEndian.Uint16(annex[2:]))
	to = netip.AddrPortFrom(netip.AddrFrom4([4]byte(annex[32:])), uint16(m.Service))
	return from, to, m.Private[AnnexBytes:], annex[0] == 0 && annex[1]&0xf0 == ipv4
}
