package cm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/internal/ibcm"
)

// Request is a peer's wish to connect.
type Request struct {
	Remote netip.AddrPort
	// Private is padded with zeros to 56 bytes, or on UD 180.
	Private []byte
}

// ListenConfig says how a listener answers. Only Answer is required.
type ListenConfig struct {
	// Type is that of the QPs. RC and UC have the ports of TCP's space, and UD those of UDP's.
	Type driver.QPType
	// Backlog bounds the connections that Accept has not yet returned; 0 means 1024.
	// A request beyond it is dropped, and its dialer asks again.
	Backlog int
	// Answer returns the QP for a request, with its first receives posted, or an error to refuse it.
	// A *RejectError gives the refusal private data. It runs inside whichever call of the manager
	// waits, and must not call the manager.
	Answer func(Request) (Offer, error)
}

// Listener makes connections by itself, as a socket does, and keeps them for Accept.
type Listener struct {
	manager *Manager
	config  ListenConfig
	agent   *ibcm.Agent
	binding *ibcm.Binding
	address netip.AddrPort
	// backlog has the connections that are being made, and made those that Accept can return.
	backlog, made []*Conn
	// failure is the last offer that the listener could not use.
	failure error
	closed  bool
}

// Listen takes a port of the adapter that has the address, on each VLAN that it has it on. Port 0 picks a free one.
func (m *Manager) Listen(address netip.AddrPort, config ListenConfig) (*Listener, error) {
	address = unmapped(address)
	if config.Answer == nil || config.Backlog < 0 {
		return nil, invalid("a listener needs an Answer, and a Backlog that is not negative")
	}
	config.Backlog = cmp.Or(config.Backlog, ibcm.MaxBacklog)
	l := &Listener{manager: m, config: config}
	err := m.do(func() error {
		agent, err := m.agentAt(address.Addr())
		if err != nil {
			return err
		}
		if l.binding, err = agent.Bind(spaceOf(config.Type), address, false); err != nil {
			return err
		}
		l.agent, l.address, m.open = agent, netip.AddrPortFrom(address.Addr(), l.binding.Port), append(m.open, l)
		return l.binding.Listen(l.requested)
	})
	if err != nil {
		return nil, err
	}
	return l, nil
}

// Addr returns the address and port that dialers name.
func (l *Listener) Addr() netip.AddrPort { return l.address }

func (l *Listener) requested(core *ibcm.Conn) bool {
	if len(l.backlog)+len(l.made) >= l.config.Backlog {
		return false
	}
	if core.Type != l.config.Type {
		core.Close()
		return true
	}
	offer, err := l.config.Answer(Request{Remote: core.Remote, Private: core.Peer.Private})
	if refusal, ok := errors.AsType[*RejectError](err); ok {
		err = core.Reject(uint16(cmp.Or(refusal.Reason, ibcm.ReasonConsumer)), refusal.Private)
		l.fail(core, err)
	} else if err != nil {
		core.Close()
	} else {
		l.fail(core, l.accept(core, offer))
	}
	return true
}

// fail refuses a request whose answer was unusable, and has Accept say why.
func (l *Listener) fail(core *ibcm.Conn, err error) {
	if err != nil {
		l.failure = fmt.Errorf("answering %v: %w", core.Remote, err)
		core.Close()
	}
}

func (l *Listener) accept(core *ibcm.Conn, offer Offer) error {
	if err := offer.check(); err != nil {
		return err
	}
	if qp := offer.QP; qp.Config().Type != core.Type || qp.Endpoint().Address.IP != l.agent.IP {
		return invalid("the listener needs a %v QP of %v", core.Type, l.address.Addr())
	}
	c := &Conn{manager: l.manager, offer: offer}
	c.settled = func() {
		l.backlog = slices.DeleteFunc(l.backlog, func(other *Conn) bool { return other == c })
		if c.made {
			l.made = append(l.made, c)
		}
	}
	l.backlog = append(l.backlog, c)
	c.adopt(core)
	own := offer.wire()
	own.InitiatorDepth, own.ResponderResources = min(own.InitiatorDepth, core.Peer.ResponderResources), min(own.ResponderResources, core.Peer.InitiatorDepth)
	err := c.ready()
	if err == nil {
		err = core.Accept(own)
	}
	if err != nil {
		c.drop()
	} else if core.Type == driver.UD {
		c.settle()
	}
	return err
}

// Accept returns the next connection. If an Answer could not be used it says why, once, and the listener goes on.
// The QP of a connection that fails before it is made is left in ERR.
func (l *Listener) Accept(ctx context.Context) (c *Conn, err error) {
	waiting := l.manager.host.Wait(ctx, func() bool {
		switch {
		case l.closed:
			err = fmt.Errorf("the listener is %w", driver.ErrClosed)
		case l.failure != nil:
			err, l.failure = l.failure, nil
		case len(l.made) > 0:
			c, l.made = l.made[0], l.made[1:]
		}
		return c != nil || err != nil
	})
	return c, cmp.Or(err, waiting)
}

// Close frees the port, and ends the connections that Accept has not returned.
func (l *Listener) Close() error { return l.manager.end(l) }

func (l *Listener) drop() {
	l.closed = true
	l.binding.Close()
	for _, c := range slices.Concat(l.backlog, l.made) {
		c.drop()
	}
	l.made = nil
	l.manager.forget(l)
}
