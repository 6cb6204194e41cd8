package cosim

import (
	"context"
	"errors"
	"time"

	"github.com/hcasim/hcasim/cosim/client"
)

var errPending = errors.New("the server has not landed yet")

// Server runs one simulation. Its methods are safe for concurrent use.
type Server struct{}

// Prebuild fills the cache with the models that NewServer would need.
func Prebuild(ctx context.Context, config Config) error { return errPending }

// NewServer builds or finds the models, and starts a simulation at time 0. Any
// error is one of input or set-up. The context bounds only the build.
func NewServer(ctx context.Context, config Config) (*Server, error) {
	config = config.withDefaults()
	return nil, errors.Join(config.validate(), errPending)
}

// Connect returns a client in this process, joined by a socket pair.
func (s *Server) Connect() (*client.Client, error) { return nil, errPending }

// Listen makes a socket that only this user can reach, and accepts clients on it until Close.
func (s *Server) Listen(path string) error { return errPending }

// Close drops all clients and finishes the pcap, waveform and coverage files.
func (s *Server) Close() error { return errPending }

// Done is closed when the simulation has failed or been closed.
func (s *Server) Done() <-chan struct{} { return nil }

// Err returns why the simulation failed, if it has. It wraps client.ErrRTL.
func (s *Server) Err() error { return errPending }

// Now returns the simulated time.
func (s *Server) Now() time.Duration { return 0 }

// Stats returns the counts so far.
func (s *Server) Stats() Stats { return Stats{} }

// StrayAccesses returns the first 64 DMA bursts that left mapped memory.
func (s *Server) StrayAccesses() []StrayAccess { return nil }

// SetLinkFaults changes the chances for frames sent from now on.
func (s *Server) SetLinkFaults(faults LinkFaults) error { return errPending }

// AddFrameFault aims a fault at frames sent from now on.
func (s *Server) AddFrameFault(fault FrameFault) error { return errPending }

// AddDMAFault aims a fault at bursts issued from now on.
func (s *Server) AddDMAFault(fault DMAFault) error { return errPending }

// ClearFaults forgets all aimed faults. What they have delayed stays delayed.
func (s *Server) ClearFaults() {}

// Uplink is a port of the switch for a peer that the server's own process runs.
type Uplink struct{}

// Plug adds a port. deliver gets each frame for it, broadcasts included, and
// may keep it. It has the limits of Config.Observer, except that it may call Send.
func (s *Server) Plug(deliver func(frame []byte)) (*Uplink, error) { return nil, errPending }

// Port returns the port's number.
func (u *Uplink) Port() int { return 0 }

// Send copies a frame, without FCS, to the switch.
func (u *Uplink) Send(frame []byte) error { return errPending }

// Close removes the port.
func (u *Uplink) Close() error { return errPending }
