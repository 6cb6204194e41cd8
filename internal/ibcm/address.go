package ibcm

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"syscall"

	"github.com/hcasim/hcasim/driver"
)

// Has reports whether the port has an address, on any VLAN.
func (a *Agent) Has(ip netip.Addr) bool {
	return slices.ContainsFunc(a.link.Addresses(), func(own driver.Address) bool { return own.IP == ip })
}

// Subnet returns the addresses that are on the same link as one.
func Subnet(ip netip.Addr) netip.Prefix {
	if ip.Is4() {
		return netip.PrefixFrom(ip, 24)
	}
	return netip.PrefixFrom(ip, 64)
}

// Source picks the port's address for the way to a peer, and gives its GID index. It obeys the
// way's Source and VLAN, if they are set. Then it prefers the peer's subnet, and then no VLAN.
func (a *Agent) Source(to driver.Address) (own driver.Address, index int, err error) {
	best := -1
	for i, candidate := range a.link.Addresses() {
		if candidate.IP.Is4() != to.IP.Is4() || candidate.IP != cmp.Or(to.Source, candidate.IP) || candidate.VLAN != cmp.Or(to.VLAN, candidate.VLAN) {
			continue
		}
		merit := 0
		if Subnet(candidate.IP).Contains(to.IP) {
			merit += 2
		}
		if candidate.VLAN == 0 {
			merit++
		}
		if merit > best {
			own, index, best = candidate, i, merit
		}
	}
	switch {
	case best >= 0:
		return own, index, nil
	case to.Source.IsValid() || to.VLAN != 0:
		return own, 0, fmt.Errorf("the adapter at %v lacks the source or the VLAN that the way to %v names: %w", a.IP, to.IP, syscall.EADDRNOTAVAIL)
	}
	return own, 0, fmt.Errorf("the adapter at %v has no address of the IP version of %v: %w", a.IP, to.IP, syscall.EAFNOSUPPORT)
}

// covers reports whether a binding's address stands for another.
func covers(bound, ip netip.Addr) bool {
	return !bound.IsValid() || bound == ip || bound.IsUnspecified() && ip.IsValid() && bound.Is4() == ip.Is4()
}

// way returns how the connection's packets and datagrams travel.
func (c *Conn) way() driver.Address {
	return driver.Address{
		IP: c.peer, Source: c.own, VLAN: c.VLAN,
		TrafficClass: c.TrafficClass, HopLimit: HopLimit, ServiceLevel: c.ServiceLevel, FlowLabel: c.FlowLabel,
	}
}

// cameBy reports whether a datagram has come along the connection's way.
func (c *Conn) cameBy(from driver.Address) bool {
	return c.peer == from.IP && c.own == from.Source && c.VLAN == from.VLAN
}
