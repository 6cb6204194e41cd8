package mad

import (
	"encoding/binary"
	"net/netip"
)

// AnnexBytes of the private data in a REQ or SIDR_REQ carry the IP addresses.
const AnnexBytes = 36

const ipv4, ipv6 = 4 << 4, 6 << 4

// Space is a port space: the part of a service ID above its port.
type Space uint16

// The spaces that have ports as TCP and UDP have.
const (
	TCP Space = 0x0106
	UDP Space = 0x0111
)

// Service returns the service ID of a port.
func (s Space) Service(port uint16) uint64 { return uint64(s)<<16 | uint64(port) }

// WithAnnex puts addresses of one IP version before the private data. An IPv4 address ends its 16 bytes.
func WithAnnex(from netip.AddrPort, to netip.Addr, private []byte) []byte {
	annex := [AnnexBytes]byte{1: ipv4}
	if to.Is6() {
		annex[1] = ipv6
	}
	binary.BigEndian.PutUint16(annex[2:], from.Port())
	copy(annex[20-to.BitLen()/8:20], from.Addr().AsSlice())
	copy(annex[36-to.BitLen()/8:], to.AsSlice())
	return append(annex[:], private...)
}

// Annex takes a decoded request's private data apart. It knows version 0.
func (m *Message) Annex() (from, to netip.AddrPort, private []byte, ok bool) {
	annex, version := m.Private[:AnnexBytes], m.Private[1]&0xf0
	ending := func(end int) netip.Addr {
		if version == ipv6 {
			return netip.AddrFrom16([16]byte(annex[end-16:]))
		}
		return netip.AddrFrom4([4]byte(annex[end-4:]))
	}
	from, to = netip.AddrPortFrom(ending(20), binary.BigEndian.Uint16(annex[2:])), netip.AddrPortFrom(ending(36), uint16(m.Service))
	return from, to, m.Private[AnnexBytes:], annex[0] == 0 && (version == ipv4 || version == ipv6)
}
