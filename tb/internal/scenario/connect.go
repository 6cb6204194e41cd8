package scenario

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"syscall"
	"time"

	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/driver/cm"
)

// ThroughCM is the value of Attrs.Connect for QPs that the connection manager connects.
const ThroughCM = "cm"

// checkManaged refuses what a connection through the manager would not keep.
func (qp *QP) checkManaged(peer *QP) error {
	shared := func(a *Attrs) any {
		return [...]any{a.Connect, a.MTU, a.Timeout, a.RetryCnt, a.TrafficClass, a.ServiceLevel, a.FlowLabel}
	}
	switch {
	case qp.Connect != ThroughCM:
		return nil
	case qp.Type == UD || peer == nil || peer.Name == qp.Name:
		return errors.New("connect: cm needs two QPs of type rc or uc")
	case shared(&qp.Attrs) != shared(&peer.Attrs):
		return fmt.Errorf("with connect: cm, QPs %s and %s need the same connect, mtu, timeout, retry_cnt, traffic_class, service_level and flow_label", qp.Name, peer.Name)
	case qp.PSN != 0 || qp.Fuse || qp.DeliverByFlush || qp.HopLimit != New().QP.HopLimit:
		return errors.New("with connect: cm, the connection manager chooses psn, hop_limit and fuse, and there is no deliver_by_flush")
	}
	return nil
}

// openManager starts it on the nodes that need one, before any QP can have had the number that QP 1 takes.
func (r *run) openManager() (err error) {
	var devices []*driver.Device
	for _, h := range r.hosts {
		for _, qp := range r.names.qps {
			if qp.Connect == ThroughCM && qp.Node == h.name {
				devices = append(devices, h.device)
				break
			}
		}
	}
	if devices != nil {
		r.manager, err = cm.Open(cm.Config{Timeout: max(time.Millisecond, 8*r.Link.Delay)}, devices...)
	}
	return err
}

func (r *run) offer(p *pair) cm.Offer {
	to, attr := r.connection(p)
	// Each side names the count for the other.
	attr.Dest, attr.RNRRetry = to.Address, int(r.pairByName[p.Peer].RNRRetry)
	return cm.Offer{QP: p.qp, Attr: &attr}
}

// dial connects a QP and its peer, which listens.
func (r *run) dial(ctx context.Context, p *pair) error {
	if p.conn != nil {
		return nil // its peer has dialed
	}
	peer := r.pairByName[p.Peer]
	listener, err := r.manager.Listen(netip.AddrPortFrom(p.addressOf(peer.host).IP, 0), cm.ListenConfig{
		Type: services[p.Type], Answer: func(cm.Request) (cm.Offer, error) { return r.offer(peer), nil },
	})
	if err != nil {
		return err
	}
	if p.conn, err = r.manager.Dial(ctx, listener.Addr(), r.offer(p)); err == nil {
		peer.conn, err = listener.Accept(ctx)
	}
	return asFailure(p, "connect", cmp.Or(err, listener.Close()))
}

// hangUp disconnects a QP that the manager has connected, and waits until its peer has heard. Both are then in ERR, if not in RESET.
func (r *run) hangUp(ctx context.Context, p *pair) error {
	if p.conn == nil {
		return nil
	}
	peer := r.pairByName[p.Peer]
	own, other := p.conn, peer.conn
	p.conn, peer.conn = nil, nil
	err := own.Disconnect(ctx)
	if err == nil {
		err = other.Wait(ctx)
	}
	return asFailure(p, "disconnect", err)
}

// asFailure makes a failed check of what the network has done to a connection.
func asFailure(p *pair, verb string, err error) error {
	if errors.Is(err, syscall.ETIMEDOUT) || errors.Is(err, syscall.ECONNREFUSED) {
		return failf(FailedStep, "%s cannot %s: %v", p.Name, verb, err)
	}
	return err
}
