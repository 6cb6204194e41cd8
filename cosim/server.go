package cosim

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hcasim/hcasim/cosim/client"
	"github.com/hcasim/hcasim/cosim/internal/socket"
)

var errClosed = errors.New("the simulator was closed")

// Server runs one simulation. Its methods are safe for concurrent use.
type Server struct {
	// mu guards the simulation. The goroutine in loop holds it for a window at a time.
	mu  sync.Mutex
	sim *simulation

	inbox *inbox
	now   atomic.Int64

	// stopped ends when the simulation does, with the reason as its cause.
	stopped context.Context
	stop    context.CancelCauseFunc

	// lifeMu orders the start of a goroutine against Close.
	lifeMu     sync.Mutex
	goroutines sync.WaitGroup
	listeners  []io.Closer
	close      func() error
}

// Prebuild fills the cache with the models that NewServer would need.
func Prebuild(ctx context.Context, config Config) error {
	config = config.withDefaults()
	if err := config.validate(); err != nil {
		return err
	}
	_, err := buildModels(ctx, config)
	return err
}

// NewServer builds or finds the models, and starts a simulation at time 0. Any
// error is one of input or set-up. The context bounds only the build.
func NewServer(ctx context.Context, config Config) (*Server, error) {
	config = config.withDefaults()
	if err := config.validate(); err != nil {
		return nil, err
	}
	config.Log = &lockedWriter{w: config.Log}
	sim, err := newSimulation(ctx, config)
	if err != nil {
		return nil, err
	}
	s := &Server{sim: sim, inbox: newInbox()}
	s.stopped, s.stop = context.WithCancelCause(context.Background())
	s.close = sync.OnceValue(s.shutDown)
	sim.stopped, sim.published = s.stopped.Done(), &s.now
	s.goroutines.Go(s.loop)
	return s, nil
}

// loop is the one goroutine that moves time.
func (s *Server) loop() {
	alarm := time.NewTimer(0)
	defer alarm.Stop()
	var letters []letter
	for s.stopped.Err() == nil {
		s.mu.Lock()
		letters = s.inbox.exchange(letters)
		pause, err := s.sim.turn(letters)
		s.mu.Unlock()
		if err != nil {
			s.stop(fmt.Errorf("%w: %w", client.ErrRTL, err))
		}
		if pause == 0 {
			continue
		}
		if alarm.Stop(); pause != forever {
			alarm.Reset(pause)
		}
		select {
		case <-s.inbox.arrived:
		case <-alarm.C:
		case <-s.stopped.Done():
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sim.dismissAll(s.inbox.close(), context.Cause(s.stopped))
}

// spawn runs work in a goroutine that Close waits for, unless the server has stopped.
func (s *Server) spawn(work func()) error {
	s.lifeMu.Lock()
	defer s.lifeMu.Unlock()
	if err := context.Cause(s.stopped); err != nil {
		return err
	}
	s.goroutines.Go(work)
	return nil
}

// Connect returns a client in this process, joined by a socket pair.
func (s *Server) Connect() (*client.Client, error) {
	near, far, err := socket.Pair()
	if err != nil {
		return nil, err
	}
	if err := s.spawn(func() { s.serve(far) }); err != nil {
		return nil, errors.Join(err, near.Close(), far.Close())
	}
	return client.New(context.Background(), near)
}

// Listen makes a socket that only this user can reach, and accepts clients on it until Close.
func (s *Server) Listen(path string) error {
	listener, err := socket.Listen(path)
	if err != nil {
		return err
	}
	s.lifeMu.Lock()
	s.listeners = append(s.listeners, listener)
	s.lifeMu.Unlock()
	if err := s.spawn(func() { s.accept(listener) }); err != nil {
		return errors.Join(err, listener.Close())
	}
	return nil
}

func (s *Server) accept(listener *net.UnixListener) {
	for {
		conn, err := listener.AcceptUnix()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			// Most likely out of descriptors, which clients that leave will mend.
			fmt.Fprintln(s.sim.config.Log, err)
			time.Sleep(time.Second)
		case s.spawn(func() { s.serve(conn) }) != nil:
			_ = conn.Close()
		}
	}
}

// Close drops all clients and finishes the pcap, waveform and coverage files.
func (s *Server) Close() error { return s.close() }

func (s *Server) shutDown() error {
	s.lifeMu.Lock()
	s.stop(errClosed)
	var errs []error
	for _, listener := range s.listeners {
		errs = append(errs, listener.Close())
	}
	s.lifeMu.Unlock()
	s.goroutines.Wait()

	s.mu.Lock()
	defer s.mu.Unlock()
	return errors.Join(append(errs, s.sim.close())...)
}

// Done is closed when the simulation has failed or been closed.
func (s *Server) Done() <-chan struct{} { return s.stopped.Done() }

// Err returns why the simulation failed, if it has. It wraps client.ErrRTL.
func (s *Server) Err() error {
	if err := context.Cause(s.stopped); errors.Is(err, client.ErrRTL) {
		return err
	}
	return nil
}

// Now returns the simulated time.
func (s *Server) Now() time.Duration { return time.Duration(s.now.Load()) }

// Stats returns the counts so far.
func (s *Server) Stats() Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	stats := Stats{Time: s.sim.clock.time(s.sim.now), Cycles: s.sim.now}
	for _, node := range s.sim.nodes {
		stats.Nodes = append(stats.Nodes, node.stats)
	}
	return stats
}

// StrayAccesses returns the first 64 DMA bursts that left mapped memory.
func (s *Server) StrayAccesses() []StrayAccess {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.sim.strays)
}

// SetLinkFaults changes the chances for frames sent from now on.
func (s *Server) SetLinkFaults(faults LinkFaults) error {
	return s.change(faults.validate(), func() { s.sim.link.Faults = faults })
}

// AddFrameFault aims a fault at frames sent from now on.
func (s *Server) AddFrameFault(fault FrameFault) error {
	return s.change(fault.validate(s.sim.config.Nodes), func() {
		s.sim.frameFaults = append(s.sim.frameFaults, &fault)
	})
}

// AddDMAFault aims a fault at bursts issued from now on.
func (s *Server) AddDMAFault(fault DMAFault) error {
	fault.IDs = slices.Clone(fault.IDs)
	return s.change(fault.validate(s.sim.config.Nodes), func() {
		node := s.sim.nodes[fault.Node]
		node.faults = append(node.faults, &fault)
	})
}

// ClearFaults forgets all aimed faults. What they have delayed stays delayed.
func (s *Server) ClearFaults() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sim.frameFaults = nil
	for _, node := range s.sim.nodes {
		node.faults = nil
	}
}

// change applies a change to the simulation, unless its input was invalid.
func (s *Server) change(invalid error, apply func()) error {
	if invalid == nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		apply()
	}
	return invalid
}

// lockedWriter lets the server's goroutines share Config.Log.
type lockedWriter struct {
	mu sync.Mutex
	w  io.Writer
}

func (l *lockedWriter) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.w.Write(p)
}
