package scenario

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"github.com/hcasim/hcasim/cosim/client"
	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/internal/ethernet"
	"github.com/hcasim/hcasim/internal/layout"
)

// A network is an IP version on a VLAN. Every node has one address on each network of the scenario.
type network struct{ ip, vlan int }

func (n network) format() ethernet.Format {
	return ethernet.Format{Tagged: n.vlan != 0, IPv6: n.ip == 6}
}

// address returns that of the node with an index.
func (n network) address(index int) driver.Address {
	address := driver.Address{IP: client.IP(index), VLAN: uint16(n.vlan)}
	if n.ip == 6 {
		address.IP = client.IPv6(index)
	}
	return address
}

// scripted returns the scripted peer's address, which is that of no node.
func (n network) scripted() driver.Address {
	const host = 200
	address := n.address(host - 1)
	address.MAC, address.Tagged = [6]byte{2, 0, 0, 0, 1, host}, n.vlan != 0
	return address
}

func (s *Scenario) firstNetwork() network { return network{cmp.Or(s.IP, 4), s.Link.VLAN} }

// declareNetworks gives each QP its network, and lists them all in the order of the GID table.
func (s *Scenario) declareNetworks(n *names, qps []QP) error {
	n.networks = []network{s.firstNetwork()}
	for _, qp := range qps {
		if !slices.Contains(n.networks, n.networkOf(&qp.Attrs)) {
			n.networks = append(n.networks, n.networkOf(&qp.Attrs))
		}
		if len(n.networks) > layout.MaxGIDs {
			return s.errorf(qp.Line, "more than %d combinations of ip and vlan, which is all that a GID table holds", layout.MaxGIDs)
		}
		if peer := n.qps[qp.Peer]; peer != nil && qp.Type != UD && n.networkOf(&qp.Attrs) != n.networkOf(&peer.Attrs) {
			return s.errorf(qp.Line, "QPs %s and %s need the same ip and vlan", qp.Name, peer.Name)
		}
	}
	return nil
}

func (n *names) networkOf(a *Attrs) network {
	first := n.networks[0]
	return network{cmp.Or(a.IP, first.ip), cmp.Or(a.VLAN, first.vlan)}
}

// addAddresses gives a node those after its first.
func (r *run) addAddresses(h *host) error {
	for _, n := range r.names.networks[1:] {
		if err := h.device.AddAddress(n.address(h.port)); err != nil {
			return fmt.Errorf("the ip or vlan of a QP: %w", err)
		}
	}
	return nil
}

// addressOf returns a host's address on the QP's network.
func (p *pair) addressOf(h *host) driver.Address { return h.device.Addresses()[p.gidIndex] }

func (p *pair) pathTo(to *host) driver.Address {
	address := p.addressOf(to)
	address.TrafficClass, address.HopLimit, address.ServiceLevel, address.FlowLabel = p.TrafficClass, p.HopLimit, p.ServiceLevel, p.FlowLabel
	return address
}

func (p *pair) pathToScript() driver.Address {
	address := p.network.scripted()
	address.ServiceLevel, address.FlowLabel = p.ServiceLevel, p.FlowLabel
	return address
}

// headerArea returns what must start the receive of a datagram: an IPv6 header from the
// sender, or zeros and an IPv4 header. The header's other fields are taken from actual.
func (r *Request) headerArea(actual []byte) []byte {
	const ipv4At, versionAndLength = 20, 0x45
	sender, area := r.life.pair, slices.Clone(actual[:driver.GRHBytes])
	source := sender.addressOf(sender.host).IP
	if source.Is6() {
		area[0] = 6<<4 | sender.TrafficClass>>4
		copy(area[8:], source.AsSlice())
		return area
	}
	clear(area[:ipv4At])
	area[ipv4At] = versionAndLength
	copy(area[ipv4At+12:], source.AsSlice())
	return area
}

// registerIP returns what the ip register holds for a first address.
func registerIP(first driver.Address) netip.Addr {
	if first.IP.Is6() || first.Tagged {
		return netip.IPv4Unspecified()
	}
	return first.IP
}
