package cosim

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/hcasim/hcasim/cosim/client"
	"github.com/hcasim/hcasim/cosim/internal/clock"
	"github.com/hcasim/hcasim/cosim/internal/model"
	"github.com/hcasim/hcasim/cosim/internal/socket"
)

var errClosed = errors.New("the simulator was closed")

// Server runs one simulation. Its methods are safe for concurrent use.
type Server struct {
	config Config
	inbox  *inbox

	// mu guards the simulation. Whoever moves time holds it for a turn at a time.
	mu      sync.Mutex
	machine *machine
	desk    *desk
	pace    pace
	// programs is nil unless they run on the simulated clock.
	programs *programs
	letters  []letter
	// suspended is set while a turn waits for a stopped client, without mu. changes are those that have been put off.
	suspended bool
	resumed   *sync.Cond
	changes   []func()
	// breathed is when the scheduler last had its say.
	breathed time.Time

	// stopped ends when the simulation does, with the reason as its cause.
	stopped context.Context
	stop    context.CancelCauseFunc

	// lifeMu orders the start of a listener against Close.
	lifeMu     sync.Mutex
	goroutines sync.WaitGroup
	listeners  []io.Closer
	close      func() error
	// clockErr is what came of closing the programs' clock, which ends with the loop.
	clockErr error
}

// NewServer builds or finds the models, and starts a simulation at time 0. Any
// error is one of input or set-up. The context bounds only the build.
func NewServer(ctx context.Context, config Config) (*Server, error) {
	config = config.withDefaults()
	if err := config.validate(); err != nil {
		return nil, err
	}
	config.Log = &lockedWriter{w: config.Log}
	s := &Server{config: config, inbox: newInbox()}
	s.stopped, s.stop = context.WithCancelCause(context.Background())
	s.close = sync.OnceValue(s.shutDown)
	s.desk = newDesk(config, s.stopped.Done())
	s.resumed, s.desk.standStill = sync.NewCond(&s.mu), s.standStill
	var err error
	if s.machine, err = newMachine(ctx, config, s.desk); err != nil {
		return nil, err
	}
	s.desk.machine = s.machine
	if config.Programs.Path != "" {
		if s.programs, err = newPrograms(config, s.desk, s.inbox); err != nil {
			return nil, errors.Join(err, s.machine.close())
		}
		s.inbox.ring = s.programs.Ring
		context.AfterFunc(s.stopped, s.programs.Ring)
	}
	s.goroutines.Go(s.loop)
	return s, nil
}

// loop takes turns for all but the lockstep clients of this process, which take their own.
func (s *Server) loop() {
	alarm := time.NewTimer(0)
	defer alarm.Stop()
	for s.stopped.Err() == nil {
		pause := s.turn()
		if pause == 0 {
			continue
		}
		if s.programs != nil {
			s.programs.Rest(pause)
			continue
		}
		if alarm.Stop(); pause != forever {
			alarm.Reset(pause)
		}
		select {
		case <-s.inbox.rang:
		case <-alarm.C:
		case <-s.stopped.Done():
		}
	}
	s.lock()
	defer s.mu.Unlock()
	s.desk.dismissAll(s.inbox.close(), context.Cause(s.stopped))
	if s.programs != nil {
		s.clockErr = s.programs.Close()
	}
}

// turn acts on letters and simulates at most one window. It returns how long,
// in wall time, there is nothing to do.
func (s *Server) turn() (pause time.Duration) {
	s.lock()
	defer s.mu.Unlock()
	if s.stopped.Err() != nil {
		return forever
	}
	m, d := s.machine, s.desk
	defer m.trace.flush()
	if s.programs != nil {
		s.programs.Listen()
	}
	held := s.programs == nil && s.config.FreeRunning && d.ownerIsStopped()
	if held {
		s.pace.work()
	}
	s.pace.catchUp(m, d.nextDeadline())
	answers := d.answers
	s.applyChanges()
	s.letters = s.inbox.exchange(s.letters)
	for i := range s.letters {
		d.open(&s.letters[i])
	}
	d.reviewWaiters()

	deadline := d.nextDeadline()
	if s.programs != nil {
		if pause, deadline = s.programs.hold(deadline); pause != 0 {
			return pause
		}
	}
	start := min(m.next(), deadline)
	switch {
	case s.programs != nil:
	case held:
		d.reassure(nil)
		return lookEvery
	case s.config.FreeRunning && start > m.now && d.watchesOwners():
		return min(s.pace.idleUntil(m, start), lookEvery)
	case s.config.FreeRunning && start > m.now:
		return s.pace.idleUntil(m, start)
	case !s.config.FreeRunning && len(d.waiters) == 0:
		return forever
	case !s.config.FreeRunning && d.answers != answers:
		return 0 // Whoever was answered may act before time moves for the others.
	case start == clock.Never:
		return 0 // The last sleeper has just been answered, so the next review finds the others idle.
	}
	s.pace.work()
	s.breathe()
	news, err := m.window(min(start, m.clock.Cycles(clock.MaxTime)), deadline)
	if _, rtl := errors.AsType[model.Failure](err); rtl {
		err = fmt.Errorf("%w: %w", client.ErrRTL, err)
	}
	if d.spread(news); err != nil {
		s.stop(err)
	}
	if s.programs != nil {
		s.programs.wake(news)
	}
	d.followOutages()
	return 0
}

// breathe keeps the Go runtime from taking this for a goroutine that hogs its
// thread. It would watch it closely, at some fifty wake-ups a time.
func (s *Server) breathe() {
	if time.Since(s.breathed) > 8*time.Millisecond {
		runtime.Gosched()
		s.breathed = time.Now()
	}
}

// Connect returns a client in this process, joined by a socket pair.
func (s *Server) Connect() (*client.Client, error) {
	if err := context.Cause(s.stopped); err != nil {
		return nil, err
	}
	near, far, err := socket.Local()
	if err != nil {
		return nil, err
	}
	if !s.config.FreeRunning {
		near.Assist = func() bool { return s.turn() == 0 }
	}
	s.startSession(far, near.Assist != nil)
	return client.NewInternal(context.Background(), near)
}

// Listen makes a socket that only this user can reach, and accepts clients on it until Close.
func (s *Server) Listen(path string) error {
	s.lifeMu.Lock()
	defer s.lifeMu.Unlock()
	if err := context.Cause(s.stopped); err != nil {
		return err
	}
	door, err := socket.OpenDoor(path)
	if err != nil {
		return err
	}
	s.listeners = append(s.listeners, door)
	if s.programs != nil {
		s.mu.Lock()
		s.programs.doors = append(s.programs.doors, door)
		s.mu.Unlock()
	}
	s.goroutines.Go(func() { s.accept(door) })
	return nil
}

func (s *Server) accept(door *socket.Door) {
	for {
		err := door.Admit(func(conn *socket.Conn) {
			// The letter lets the server's end find a client that has said nothing.
			if !s.inbox.put(letter{session: s.startSession(conn, false)}) {
				conn.Close()
			}
		})
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			// Most likely out of descriptors, which clients that leave will mend.
			fmt.Fprintln(s.config.Log, err)
			time.Sleep(time.Second)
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

	s.lock()
	defer s.mu.Unlock()
	return errors.Join(append(errs, s.clockErr, s.machine.close())...)
}

// Done is closed when the simulation has failed or been closed.
func (s *Server) Done() <-chan struct{} { return s.stopped.Done() }

// Err returns why the simulation failed, if it has. It wraps client.ErrRTL, or
// else syscall.ENOMEM.
func (s *Server) Err() error {
	if err := context.Cause(s.stopped); !errors.Is(err, errClosed) {
		return err
	}
	return nil
}

// Now returns the simulated time.
func (s *Server) Now() time.Duration { return time.Duration(s.machine.published.Load()) }

// Stats returns the counts so far.
func (s *Server) Stats() Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	stats := Stats{Time: s.machine.time(), Cycles: s.machine.now}
	for node, counts := range s.machine.nodes {
		status := s.machine.adapters.Status(node)
		counts.Evaluated, counts.Parallel = status.Evaluated, status.Helped
		stats.Nodes = append(stats.Nodes, counts.NodeStats)
	}
	return stats
}

// StrayAccesses returns the first 64 DMA bursts that left mapped memory.
func (s *Server) StrayAccesses() []StrayAccess {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.machine.strays)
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
