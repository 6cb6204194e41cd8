package driver

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"net/netip"
	"sync/atomic"

	"github.com/hcasim/hcasim/internal/ethernet"
	"github.com/hcasim/hcasim/internal/layout"
)

const maxFlowLabel, maxServiceLevel = 1<<20 - 1, 7

// Address names a port, and says how packets travel to it. IPv6, VLANs and flow
// labels need an adapter with a GID table.
type Address struct {
	// IP is an IPv6 address, or an IPv4 address, plain or mapped into IPv6 as in a GID.
	IP netip.Addr
	// MAC defaults to 02:00:00:00:00 followed by the last byte of IP.
	MAC [6]byte
	// TrafficClass is IPv6's, or the IPv4 TOS.
	TrafficClass uint8
	// HopLimit is IPv6's, or the IPv4 TTL; 0 means 64.
	HopLimit uint8

	// VLAN is from 1 to 4094, or 0 for none.
	VLAN uint16
	// Tagged has a port send from this address with a VLAN tag even if VLAN is 0, for
	// the priority alone. It says nothing of the frames to the address.
	Tagged bool
	// ServiceLevel is the priority in the VLAN tag, from 0 to 7.
	ServiceLevel uint8
	// FlowLabel has 20 bits. Unless it is 0 it sets the UDP source port, over IPv4
	// too, as ibv_flow_label_to_udp_sport does.
	FlowLabel uint32
	// Source is the sending port's address. It defaults to its first of the same IP version and VLAN.
	Source netip.Addr
}

// complete checks the address and fills in its defaults.
func (a Address) complete() (Address, error) {
	a.IP, a.Source = a.IP.Unmap(), a.Source.Unmap()
	switch {
	case !a.IP.IsValid():
		return a, errorf(ErrInvalid, "the address is empty; the adapter needs an IPv4 address or an IPv6 address")
	case a.IP.Zone() != "":
		return a, errorf(ErrInvalid, "the address %v has a zone; leave it out, as the adapter has one link", a.IP)
	case a.IP.Is6() && (a.IP.IsUnspecified() || a.IP.IsMulticast()):
		return a, errorf(ErrInvalid, "the address %v names no single port", a.IP)
	case a.Source.IsValid() && a.Source.Is4() != a.IP.Is4():
		return a, errorf(ErrInvalid, "the source %v is of another IP version than %v", a.Source, a.IP)
	}
	a.MAC = cmp.Or(a.MAC, ethernet.MAC(a.IP.As16()[15]))
	a.HopLimit, a.Tagged = cmp.Or(a.HopLimit, 64), a.Tagged || a.VLAN != 0
	return a, cmp.Or(
		inRange("the VLAN", int(a.VLAN), 0, ethernet.MaxVLAN),
		inRange("the service level", int(a.ServiceLevel), 0, maxServiceLevel),
		inRange("the flow label", int(a.FlowLabel), 0, maxFlowLabel),
	)
}

// plain reports whether a port can have the address without a GID table.
func (a Address) plain() bool { return a.IP.Is4() && !a.Tagged }

func (a Address) name() string {
	if a.VLAN == 0 && !a.Tagged {
		return a.IP.String()
	}
	return fmt.Sprintf("%v on VLAN %d", a.IP, a.VLAN)
}

// AH is an address handle: where a UD send goes.
type AH struct {
	pd      *PD
	address Address
	path    layout.Path
	// route is nil unless the path is routed.
	route  *datagramRoute
	closed atomic.Bool
}

// CreateAH makes an address handle for the UD QPs of this PD. Unless it is for untagged
// IPv4 from the port's first address, without a flow label, it takes one of the adapter's
// MaxQPs routes, or shares that of a handle like it.
func (pd *PD) CreateAH(address Address) (*AH, error) {
	address, err := address.complete()
	if err != nil {
		return nil, err
	}
	d := pd.device
	d.control.Lock()
	defer d.control.Unlock()
	way, err := d.wayTo(address)
	if err := cmp.Or(pd.usable(), err); err != nil {
		return nil, err
	}
	ah := &AH{pd: pd, address: address, path: way.path}
	if way.path.Routed {
		if ah.route, err = d.holdRoute(way.route); err != nil {
			return nil, err
		}
		binary.LittleEndian.PutUint32(ah.path.IP[:], uint32(ah.route.number))
	}
	pd.users++
	return ah, nil
}

func (ah *AH) pathTo(qpn uint32) layout.Path {
	path := ah.path
	path.QPN = qpn
	return path
}

// Address returns the destination, with its defaults filled in.
func (ah *AH) Address() Address { return ah.address }

// Close destroys the handle. Requests already posted still go to its address.
func (ah *AH) Close() error {
	ah.pd.device.control.Lock()
	defer ah.pd.device.control.Unlock()
	if ah.closed.Swap(true) {
		return nil
	}
	if ah.pd.users--; ah.route != nil {
		ah.route.handles--
	}
	return nil
}
