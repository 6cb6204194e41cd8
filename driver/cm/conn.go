package cm

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"syscall"

	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/internal/ibcm"
	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/internal/mad"
)

// Offer is what one side brings to a connection.
type Offer struct {
	// QP is in RESET or INIT. A UD QP may be in RTS already, since one serves many peers.
	QP *driver.QP
	// Private goes to the peer: up to 56 bytes from Dial and 196 from a listener, or on UD 180 and 136.
	Private []byte
	// Attr is as for [driver.QP.Connect]; nil means [driver.DefaultAttr] with the Q_Key of librdmacm, 0x01234567.
	// The manager picks the PSNs, and cuts the bounds on reads to the peer's. PathMTU, Timeout, RetryCnt and
	// Dest's TrafficClass, ServiceLevel and FlowLabel are the dialer's for both QPs. Its Dest.Source and Dest.VLAN,
	// if set, choose among its port's addresses. RNRRetry is for the peer's QP. Fuse is off.
	Attr *driver.Attr
}

func (o *Offer) attr() driver.Attr {
	if o.Attr != nil {
		return *o.Attr
	}
	attr := driver.DefaultAttr()
	attr.QKey = ibcm.DatagramQKey
	return attr
}

func (o *Offer) wire() ibcm.Offer {
	attr := o.attr()
	own := ibcm.Offer{QPN: o.QP.Number(), Private: o.Private, RetryCount: uint8(attr.RetryCnt), RNRRetryCount: uint8(attr.RNRRetry)}
	switch o.QP.Config().Type {
	case driver.RC:
		own.ResponderResources, own.InitiatorDepth = uint8(attr.MaxDestRdAtomic), uint8(attr.MaxRdAtomic)
	case driver.UD:
		own.QKey = attr.QKey
	}
	if o.QP.Config().SRQ != nil {
		own.SRQ = 1
	}
	return own
}

// RejectError is a peer's refusal. It wraps syscall.ECONNREFUSED.
type RejectError struct {
	// Reason is that of the REJ: 8 if nobody listens, 10 for a stale connection, 28 from the program.
	// On UD it is the status of the SIDR_REP: 1 if nobody listens, 2 from the program.
	Reason int
	// Private is padded with zeros to 148 bytes, or on UD 136.
	Private []byte
}

func (e *RejectError) Error() string {
	text, known := map[int]string{
		ibcm.ReasonNoListener: "nobody listens there", ibcm.SIDRNoListener: "nobody listens there",
		ibcm.ReasonConsumer: "the peer has refused", ibcm.SIDRRejected: "the peer has refused",
		ibcm.ReasonStale: "the peer still had a connection with this QP", ibcm.ReasonTimeout: "the peer has given up",
	}[e.Reason]
	if !known {
		text = "rejected"
	}
	return fmt.Sprintf("%s (reason %d)", text, e.Reason)
}

// Unwrap returns syscall.ECONNREFUSED.
func (e *RejectError) Unwrap() error { return syscall.ECONNREFUSED }

// Conn is a connection, whose QP is in RTS. On UD it only names the peer's QP, and the peer hears nothing of its end.
type Conn struct {
	QP            *driver.QP
	Local, Remote netip.AddrPort
	// Private is the peer's, padded with zeros to the limit.
	Private []byte
	// To is where the dialer of a UD connection sends.
	To driver.Destination

	manager *Manager
	offer   Offer
	core    *ibcm.Conn
	// binding is the dialer's port.
	binding *ibcm.Binding
	// settled is called when the connection has been made, or has failed to be.
	settled    func()
	made, over bool
	err        error
}

// Dial connects the offer's QP to a listener. A refusal is a [*RejectError], and a peer that
// never answers gives syscall.ETIMEDOUT. After either the QP is as it was, and can dial again.
func (m *Manager) Dial(ctx context.Context, to netip.AddrPort, offer Offer) (*Conn, error) {
	c := &Conn{manager: m, offer: offer, settled: func() {}}
	err := m.do(func() error { return c.dial(to) })
	if err == nil {
		err = m.host.Wait(ctx, func() bool { return c.made || c.over })
	}
	_ = m.host.Do(func() { // err has the adapter's failure, if it mattered
		if err != nil || !c.made {
			err = cmp.Or(err, c.err, ibcm.ErrClosed)
			c.drop()
		}
	})
	if err != nil {
		return nil, fmt.Errorf("dialing %v: %w", to, err)
	}
	return c, nil
}

func (c *Conn) dial(to netip.AddrPort) error {
	if err := c.offer.check(); err != nil {
		return err
	}
	qp, attr, to := c.offer.QP, c.offer.attr(), unmapped(to)
	agent, err := c.manager.agentAt(qp.Endpoint().Address.IP)
	if err != nil {
		return err
	}
	way := attr.Dest
	way.IP, way.Source = to.Addr(), way.Source.Unmap()
	own, _, err := agent.Source(way)
	if err != nil {
		return err
	}
	// The driver judges the rest of the way now, so that QP 1 cannot fail on it.
	way.Source, way.VLAN = own.IP, own.VLAN
	handle, err := qp.PD().CreateAH(way)
	if err != nil {
		return err
	}
	_ = handle.Close() // never fails
	if c.binding, err = agent.Bind(spaceOf(qp.Config().Type), netip.AddrPortFrom(own.IP, 0), false); err != nil {
		return err
	}
	core := &ibcm.Conn{
		Type: qp.Config().Type, Local: netip.AddrPortFrom(own.IP, 0), Remote: to, Own: c.offer.wire(),
		MTU: attr.PathMTU, AckTimeout: uint8(attr.Timeout),
		VLAN: own.VLAN, TrafficClass: way.TrafficClass, ServiceLevel: way.ServiceLevel, FlowLabel: way.FlowLabel,
	}
	if err := c.binding.Connect(core); err != nil {
		return err
	}
	c.adopt(core)
	return nil
}

// check finds what would otherwise fail only when the peer has answered, or be cut to fit the wire.
func (o *Offer) check() error {
	if o.QP == nil {
		return invalid("the offer has no QP")
	}
	now, err := o.QP.Query()
	attr := o.attr()
	switch {
	case err != nil:
		return err
	case o.QP.Config().Type == driver.UD:
		if now.State > driver.Init && now.QKey != attr.QKey {
			return invalid("QP %#x has the Q_Key %#x, and the offer %#x", o.QP.Number(), now.QKey, attr.QKey)
		}
		return nil
	case now.State > driver.Init:
		return invalid("QP %#x is in %v; move it to RESET before connecting it again", o.QP.Number(), now.State)
	case attr.PathMTU < 256 || attr.PathMTU != 128<<ibcm.MTUCode(attr.PathMTU) || attr.PathMTU > ibcm.MaxMTU:
		return invalid("PathMTU is %d; it must be 256, 512, 1024, 2048 or 4096", attr.PathMTU)
	case uint(attr.Timeout) > 31 || uint(attr.RetryCnt) > 7 || uint(attr.RNRRetry) > 7:
		return invalid("Timeout, RetryCnt and RNRRetry are %d, %d and %d; they go from 0 to 31, 7 and 7", attr.Timeout, attr.RetryCnt, attr.RNRRetry)
	case uint(attr.MaxRdAtomic) > layout.MaxReads || uint(attr.MaxDestRdAtomic) > layout.MaxReads:
		return invalid("the bounds on reads are %d and %d; they go from 0 to %d", attr.MaxRdAtomic, attr.MaxDestRdAtomic, layout.MaxReads)
	}
	return nil
}

func spaceOf(kind driver.QPType) mad.Space {
	if kind == driver.UD {
		return mad.UDP
	}
	return mad.TCP
}

func (c *Conn) adopt(core *ibcm.Conn) {
	c.core, core.Handler = core, c.handle
	c.QP, c.Local, c.Remote = c.offer.QP, core.Local, core.Remote
	c.manager.open = append(c.manager.open, c)
}

// ready takes the QP to RTS.
func (c *Conn) ready() error {
	own, attr := c.offer.attr(), c.core.Attr()
	c.Private = c.core.Peer.Private
	if c.core.Type == driver.UD {
		if now, err := c.QP.Query(); err != nil || now.State > driver.Init {
			return err
		}
	}
	attr.Access, attr.QKey, attr.MinRNRTimer = own.Access, own.QKey, own.MinRNRTimer
	attr.MaxRdAtomic, attr.MaxDestRdAtomic = min(attr.MaxRdAtomic, own.MaxRdAtomic), min(attr.MaxDestRdAtomic, own.MaxDestRdAtomic)
	return c.QP.Connect(driver.Endpoint{Address: attr.Dest, QPN: attr.DestQPN}, attr)
}

func (c *Conn) handle(event ibcm.Event) {
	var err error
	switch event.Kind {
	case ibcm.Replied:
		if err = c.ready(); err == nil {
			err = c.core.Establish()
		}
	case ibcm.Established:
		if c.core.Type == driver.UD {
			err = c.findPeer()
		}
	case ibcm.Rejected:
		err = &RejectError{int(event.Status), event.Private}
	case ibcm.Unreachable, ibcm.Disconnected:
		if event.Silent {
			err = fmt.Errorf("%v does not answer: %w", c.Remote, syscall.ETIMEDOUT)
		}
	}
	switch {
	case err != nil:
		c.err = err
		c.drop()
	case event.Kind == ibcm.Disconnected:
		// A DREQ that has overtaken the RTU shows that the peer was connected, and may have sent.
		c.settle()
		c.drop()
	default:
		c.settle()
	}
}

func (c *Conn) settle() {
	if !c.made {
		c.made = true
		c.settled()
	}
}

func (c *Conn) findPeer() (err error) {
	if err := c.ready(); err != nil {
		return err
	}
	c.To = driver.Destination{QPN: c.core.Peer.QPN, QKey: c.core.Peer.QKey}
	c.To.AH, err = c.QP.PD().CreateAH(c.core.Attr().Dest)
	return err
}

// flush moves a connected QP to ERR. One that the program has closed or reset needs nothing.
func (c *Conn) flush() {
	if c.core.Type != driver.UD && c.Private != nil {
		_ = c.QP.SetState(driver.Err)
	}
}

// drop ends the connection at once.
func (c *Conn) drop() {
	if c.over {
		return
	}
	c.over = true
	if c.core != nil {
		c.flush()
		c.core.Close()
	}
	if c.binding != nil {
		c.binding.Close()
	}
	if c.To.AH != nil {
		_ = c.To.AH.Close() // never fails
	}
	c.manager.forget(c)
	if !c.made {
		c.settled()
	}
}

// Wait returns when the connection has ended, by either side. The QP is then in ERR, and its requests are flushed.
// The error is nil unless the peer has rejected the connection late, or has not answered a Disconnect.
func (c *Conn) Wait(ctx context.Context) error {
	if err := c.manager.host.Wait(ctx, func() bool { return c.over }); err != nil {
		return err
	}
	return c.err
}

// Disconnect moves the QP to ERR, tells the peer until it answers, and returns as Wait does.
func (c *Conn) Disconnect(ctx context.Context) error {
	_ = c.manager.host.Do(func() { // Wait finds any failure
		if c.core.Type == driver.UD {
			c.drop()
		} else if !c.over {
			c.flush()
			c.core.Disconnect()
		}
	})
	return c.Wait(ctx)
}

// Close is Disconnect without the wait: it tells the peer once. The QP stays the caller's to close.
func (c *Conn) Close() error { return c.manager.end(c) }
