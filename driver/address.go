package driver

import (
	"cmp"
	"net/netip"
	"sync/atomic"

	"github.com/hcasim/hcasim/internal/ethernet"
	"github.com/hcasim/hcasim/internal/layout"
)

// Address names a port, and says how packets travel to it.
type Address struct {
	// IP is an IPv4 address, plain or mapped into IPv6 as in a GID.
	IP netip.Addr
	// MAC defaults to 02:00:00:00:00 followed by the last byte of IP.
	MAC [6]byte
	// TrafficClass is the IPv4 TOS.
	TrafficClass uint8
	// HopLimit is the IPv4 TTL; 0 means 64.
	HopLimit uint8
}

// complete checks the address and fills in its defaults.
func (a Address) complete() (Address, error) {
	a.IP = a.IP.Unmap()
	if !a.IP.Is4() {
		return a, errorf(ErrInvalid, "the address is %v; the adapter needs an IPv4 address", a.IP)
	}
	a.MAC = cmp.Or(a.MAC, ethernet.MAC(a.IP.As4()[3]))
	a.HopLimit = cmp.Or(a.HopLimit, 64)
	return a, nil
}

func (a Address) path(qpn uint32) layout.Path {
	if !a.IP.Is4() {
		return layout.Path{}
	}
	return layout.Path{MAC: a.MAC, TrafficClass: a.TrafficClass, HopLimit: a.HopLimit, IP: a.IP.As4(), QPN: qpn}
}

// AH is an address handle: where a UD send goes.
type AH struct {
	pd      *PD
	address Address
	closed  atomic.Bool
}

// CreateAH makes an address handle for the UD QPs of this PD.
func (pd *PD) CreateAH(address Address) (*AH, error) {
	address, err := address.complete()
	if err != nil {
		return nil, err
	}
	pd.device.control.Lock()
	defer pd.device.control.Unlock()
	if err := pd.usable(); err != nil {
		return nil, err
	}
	pd.users++
	return &AH{pd: pd, address: address}, nil
}

// Address returns the destination, with its defaults filled in.
func (ah *AH) Address() Address { return ah.address }

// Close destroys the handle. Requests already posted hold their own copy of the address.
func (ah *AH) Close() error {
	ah.pd.device.control.Lock()
	defer ah.pd.device.control.Unlock()
	if !ah.closed.Swap(true) {
		ah.pd.users--
	}
	return nil
}
