package cosim

import (
	"bytes"
	"context"
	"net"
	"sync/atomic"

	"github.com/hcasim/hcasim/cosim/internal/wire"
)

// Uplink is a port of the switch for a peer that the server's own process runs.
type Uplink struct {
	server *Server
	port   int
	closed atomic.Bool
}

// Plug adds a port. deliver gets each frame for it, broadcasts included, and
// may keep it. It has the limits of Config.Observer, except that it may call Send.
func (s *Server) Plug(deliver func(frame []byte)) (*Uplink, error) {
	s.lock()
	defer s.mu.Unlock()
	if err := context.Cause(s.stopped); err != nil {
		return nil, err
	}
	port, err := s.desk.addPort(outsidePort{deliver: deliver})
	if err != nil {
		return nil, err
	}
	return &Uplink{server: s, port: port}, nil
}

// Port returns the port's number.
func (u *Uplink) Port() int { return u.port }

// Send copies a frame, without FCS, to the switch.
func (u *Uplink) Send(frame []byte) error {
	if err := wire.CheckFrame(frame); err != nil {
		return err
	}
	if u.closed.Load() {
		return net.ErrClosed
	}
	if !u.server.inbox.put(letter{port: u.port, frame: bytes.Clone(frame)}) {
		return context.Cause(u.server.stopped)
	}
	return nil
}

// Close removes the port.
func (u *Uplink) Close() error {
	u.closed.Store(true)
	s := u.server
	s.lock()
	defer s.mu.Unlock()
	s.desk.removePort(u.port)
	return nil
}
