package ofi

import (
	"cmp"
	"syscall"

	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/internal/ibcm"
)

// Listener is a passive endpoint.
type Listener struct {
	*port
	backlog int
}

// NewListener makes a passive endpoint. owner names it in events.
func (p *Provider) NewListener(owner uintptr) *Listener {
	return &Listener{port: p.newPort(owner), backlog: ibcm.MaxBacklog}
}

// SetBacklog bounds the requests that wait in the EQ. One beyond it is dropped, and its sender asks again.
func (l *Listener) SetBacklog(requests int) error {
	if requests < 0 {
		return errorf(syscall.EINVAL, "the backlog is %d", requests)
	}
	return l.provider.do(func() error {
		l.backlog = cmp.Or(min(requests, ibcm.MaxBacklog), ibcm.MaxBacklog)
		return nil
	})
}

// Listen reports each connection request from now on.
func (l *Listener) Listen() error {
	return l.provider.control(func() error {
		if l.eq == nil {
			return errorf(errNoEQ, "a passive endpoint needs an EQ")
		}
		if err := l.fix(); err != nil {
			return err
		}
		return l.binding.Listen(l.requested)
	})
}

func (l *Listener) requested(conn *ibcm.Conn) bool {
	p := l.provider
	p.mu.Lock()
	defer p.mu.Unlock()
	if conn.Type != driver.RC {
		conn.Close()
		return true
	}
	waiting := 0
	for _, e := range l.eq.items {
		if e.Owner == l.owner {
			waiting++
		}
	}
	if waiting >= l.backlog {
		return false
	}
	p.lastRequest++
	p.requests[p.lastRequest] = conn
	l.tell(Event{Kind: connectionRequest, Request: p.lastRequest, Remote: conn.Remote, Data: unwrap(conn.Peer.Private)})
	return true
}

// Bequeath gives an endpoint the address of a listener that has not begun to listen.
func (l *Listener) Bequeath(ep *Endpoint) error {
	return l.provider.control(func() error {
		if l.fixed {
			return errorf(errBadState, "the passive endpoint is listening, and keeps its address")
		}
		ep.release()
		ep.binding, ep.name, l.binding = l.binding, l.name, nil
		return nil
	})
}

// Close frees the port, and refuses the requests that the program has not read.
func (l *Listener) Close() error {
	return l.provider.control(func() error { l.close(); return nil })
}

func (p *Provider) request(number uint64) (*ibcm.Conn, error) {
	if conn := p.requests[number]; conn != nil {
		return conn, nil
	}
	return nil, errorf(syscall.EINVAL, "the connection request has been answered")
}

// Reject refuses a connection request.
func (p *Provider) Reject(request uint64, data []byte) error {
	return p.control(func() error {
		conn, err := p.request(request)
		if err != nil {
			return err
		}
		delete(p.requests, request)
		_ = conn.Reject(ibcm.ReasonConsumer, wrap(data)) // fails only if the peer has given up
		return nil
	})
}

// dismiss refuses a request, unless it has been answered.
func (p *Provider) dismiss(request uint64) {
	if conn := p.requests[request]; conn != nil {
		conn.Close()
	}
	delete(p.requests, request)
}
