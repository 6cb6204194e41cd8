package ofi

import (
	"fmt"
	"net/netip"
	"slices"
	"syscall"

	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/driver/cm"
	"github.com/hcasim/hcasim/internal/ibcm"
)

// MaxConnectionData is the private data of a REQ, less a byte for the length, which the
// connection manager does not carry. libfabric's verbs provider has that byte too.
const MaxConnectionData = 55

// wrap takes at most MaxConnectionData bytes.
func wrap(data []byte) []byte { return append([]byte{byte(len(data))}, data...) }

func unwrap(private []byte) []byte {
	if len(private) == 0 {
		return nil
	}
	return slices.Clone(private[1:][:min(int(private[0]), len(private)-1)])
}

// A stage is how far a connection has come. From accepted on, the QP takes sends.
type stage uint8

const (
	unconnected stage = iota
	asking
	refused
	accepted
	established
	ended
)

type connection struct {
	stage stage
	conn  *ibcm.Conn
}

func (ep *Endpoint) claimRequest() (err error) {
	if ep.conn, err = ep.provider.request(ep.config.Request); err == nil {
		ep.name, ep.fixed = ep.conn.Local, true
	}
	return err
}

// offer enables the endpoint, and returns what it tells the peer.
func (ep *Endpoint) offer(data []byte) (ibcm.Offer, error) {
	if ep.stage != unconnected {
		return ibcm.Offer{}, errorf(errBadState, "an endpoint connects only once")
	}
	if err := ep.enable(); err != nil {
		return ibcm.Offer{}, err
	}
	usual, reads := driver.DefaultAttr(), uint8(ep.provider.limits.MaxRdAtomic)
	offer := ibcm.Offer{
		QPN: ep.qp.Number(), Private: wrap(data), ResponderResources: reads, InitiatorDepth: reads,
		RetryCount: uint8(usual.RetryCnt), RNRRetryCount: uint8(usual.RNRRetry),
	}
	if ep.receives.srq != nil {
		offer.SRQ = 1
	}
	return offer, nil
}

// Connect asks a listener for a connection. The EQ gets the answer.
func (ep *Endpoint) Connect(to netip.AddrPort, data []byte) error {
	return ep.provider.control(func() error {
		if ep.config.Request != 0 {
			return errorf(errBadState, "the endpoint was made for a connection request, which it can only accept")
		}
		if to = ep.provider.resolve(to); to.Addr().Is4() != ep.name.Addr().Is4() || !to.IsValid() {
			return errorf(syscall.EINVAL, "the peer's address is of another IP version than the endpoint's, %v", ep.name)
		}
		offer, err := ep.offer(data)
		if err == nil {
			err = ep.fix()
		}
		if err != nil {
			return err
		}
		conn := &ibcm.Conn{
			Type: driver.RC, Local: ep.name, Remote: to, Own: offer,
			TrafficClass: ep.config.TrafficClass, AckTimeout: uint8(driver.DefaultAttr().Timeout), Handler: ep.changed,
		}
		if err = ep.binding.Connect(conn); err == nil {
			ep.connection = connection{asking, conn}
		}
		return err
	})
}

// Accept answers the request that the endpoint was made for.
func (ep *Endpoint) Accept(data []byte) error {
	return ep.provider.control(func() error {
		if ep.config.Request == 0 {
			return errorf(errBadState, "the endpoint was not made from the fi_info of a connection request")
		}
		offer, err := ep.offer(data)
		if err == nil {
			_, err = ep.provider.request(ep.config.Request)
		}
		if err == nil {
			err = ep.ready()
		}
		if err != nil {
			return err
		}
		peer := ep.conn.Peer
		offer.InitiatorDepth, offer.ResponderResources = min(offer.InitiatorDepth, peer.ResponderResources), min(offer.ResponderResources, peer.InitiatorDepth)
		if err := ep.conn.Accept(offer); err != nil {
			return errorf(syscall.ECONNABORTED, "the peer has given up: %v", err)
		}
		delete(ep.provider.requests, ep.config.Request)
		ep.stage, ep.conn.Handler = accepted, ep.changed
		return nil
	})
}

// ready takes the QP to RTS.
func (ep *Endpoint) ready() error {
	attr, reads := ep.conn.Attr(), ep.provider.limits.MaxRdAtomic
	attr.MinRNRTimer = driver.DefaultAttr().MinRNRTimer
	attr.MaxRdAtomic, attr.MaxDestRdAtomic = min(attr.MaxRdAtomic, reads), min(attr.MaxDestRdAtomic, reads)
	return ep.qp.Connect(driver.Endpoint{Address: attr.Dest, QPN: attr.DestQPN}, attr)
}

func (ep *Endpoint) establish(data []byte) {
	if ep.stage == accepted {
		ep.stage = established
		ep.tell(Event{Kind: connected, Data: data})
	}
}

// changed runs under the host's lock.
func (ep *Endpoint) changed(e ibcm.Event) {
	ep.provider.mu.Lock()
	defer ep.provider.mu.Unlock()
	switch e.Kind {
	case ibcm.Replied:
		if err := ep.ready(); err != nil {
			ep.conn.Close()
			ep.end(Event{Err: syscall.ECONNABORTED, Cause: causeOwnQP})
			return
		}
		_ = ep.conn.Establish() // a reply has just come
		ep.stage = accepted
		ep.establish(unwrap(e.Private))
	case ibcm.Established:
		ep.establish(nil)
	case ibcm.Rejected:
		ep.end(Event{Err: syscall.ECONNREFUSED, Cause: Cause(e.Status), Data: unwrap(e.Private)})
	case ibcm.Unreachable:
		ep.end(Event{Err: syscall.ETIMEDOUT, Cause: causeSilence})
	case ibcm.Disconnected:
		// A DREQ that has overtaken the RTU shows that the peer was connected.
		ep.establish(nil)
		ep.end(Event{Kind: shutdown})
		ep.conn.Disconnect()
	}
}

func (ep *Endpoint) end(event Event) {
	ep.flush()
	ep.tell(event)
}

// flush fails what is outstanding, if there has been a connection. Those entries follow the ones of all that had finished.
func (ep *Endpoint) flush() {
	switch ep.stage {
	case asking:
		ep.stage = refused
	case accepted, established:
		ep.stage = ended
		ep.provider.catchUp()
		ep.provider.fail(ep.qp.SetState(driver.Err))
		ep.collect()
	}
}

// confirm tells the connection manager what the program has been told already: that the connection is made.
func (ep *Endpoint) confirm() {
	handler := ep.conn.Handler
	ep.conn.Handler = nil
	_ = ep.conn.Notify() // it usually knows
	ep.conn.Handler = handler
}

// Shutdown cancels what is outstanding, and tells the peer until it answers. Both EQs then get an event.
func (ep *Endpoint) Shutdown() error {
	return ep.provider.control(func() error {
		switch ep.stage {
		case unconnected:
			return errorf(syscall.ENOTCONN, "the endpoint is not connected")
		case asking:
			ep.conn.Close()
			ep.end(Event{Kind: shutdown})
		case accepted, established:
			ep.confirm()
			ep.flush()
			ep.conn.Disconnect()
		}
		return nil
	})
}

// hangUp tells the peer once, and leaves no event to come.
func (ep *Endpoint) hangUp() {
	if ep.stage == established {
		ep.confirm()
	}
	if ep.stage != unconnected {
		ep.conn.Close()
	}
	ep.provider.dismiss(ep.config.Request)
}

// Peer returns the other side's address.
func (ep *Endpoint) Peer() (peer netip.AddrPort, err error) {
	err = ep.provider.do(func() error {
		if ep.conn == nil {
			return errorf(syscall.ENOTCONN, "the endpoint has no peer")
		}
		peer = ep.conn.Remote
		return nil
	})
	return peer, err
}

// String says what has happened.
func (c Cause) String() string {
	switch kind, detail := c&^0xffff, c&0xffff; kind {
	case causeSilence:
		return "the peer does not answer"
	case causeOwnQP:
		return "this side's QP cannot take the peer's parameters"
	case causeEvent:
		return fmt.Sprintf("the connection has failed with the adapter's event %v", driver.EventKind(detail))
	case causeInject:
		return "a request has failed after its inject completion: " + Explain(driver.Status(detail))
	}
	return (&cm.RejectError{Reason: int(c)}).Error()
}
