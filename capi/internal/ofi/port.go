package ofi

import (
	"net/netip"
	"syscall"

	"github.com/hcasim/hcasim/internal/ibcm"
	"github.com/hcasim/hcasim/internal/mad"
)

// A port is what endpoints and listeners have in common: an address, and an EQ.
type port struct {
	provider *Provider
	owner    uintptr
	eq       *EQ
	binding  *ibcm.Binding
	name     netip.AddrPort
	// fixed says that the address is in use, and can no longer change.
	fixed bool
}

func (p *Provider) newPort(owner uintptr) *port {
	return &port{provider: p, owner: owner, name: netip.AddrPortFrom(p.device.Address().IP, 0)}
}

// BindEQ names the queue for the events.
func (p *port) BindEQ(eq *EQ) error {
	return p.provider.do(func() error { return eq.bindTo(&p.eq) })
}

func (p *port) tell(event Event) {
	event.Owner = p.owner
	p.eq.push(event)
}

// Name returns the address. Its port is 0 until one has been taken.
func (p *port) Name() netip.AddrPort {
	p.provider.mu.Lock()
	defer p.provider.mu.Unlock()
	return p.name
}

// SetName takes a port, or for port 0 a free one.
func (p *port) SetName(name netip.AddrPort) error {
	return p.provider.control(func() error {
		own, name := p.provider.IP(name.Addr().Is4()), p.provider.resolve(name)
		switch {
		case p.fixed:
			return errorf(errBadState, "the endpoint is in use, and its address cannot change")
		case !own.IsValid():
			return errorf(syscall.EAFNOSUPPORT, "the adapter has no address of that IP version")
		case name.Addr() != own:
			return errorf(syscall.EADDRNOTAVAIL, "this process has the adapter at %v, not %v; HCASIM_NODE picks another", own, name.Addr())
		case p.binding != nil && name == p.name:
			return nil
		}
		return p.take(name)
	})
}

// resolve turns the addresses that mean this host into the adapter's.
func (p *Provider) resolve(address netip.AddrPort) netip.AddrPort {
	if ip := address.Addr(); ip.IsUnspecified() || ip.IsLoopback() {
		return netip.AddrPortFrom(p.IP(ip.Is4()), address.Port())
	}
	return address
}

func (p *port) take(name netip.AddrPort) error {
	binding, err := p.provider.host.Agents()[0].Bind(mad.TCP, name, false)
	if err != nil {
		return err
	}
	p.release()
	p.binding, p.name = binding, netip.AddrPortFrom(name.Addr(), binding.Port)
	return nil
}

// fix comes before listening or connecting.
func (p *port) fix() (err error) {
	if p.binding == nil {
		err = p.take(netip.AddrPortFrom(p.name.Addr(), 0))
	}
	p.fixed = err == nil
	return err
}

func (p *port) release() {
	if p.binding != nil {
		p.binding.Close()
	}
	p.binding = nil
}

func (p *port) close() {
	if p.release(); p.eq != nil {
		p.eq.unbind(p.owner)
	}
}
