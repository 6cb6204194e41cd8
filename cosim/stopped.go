package cosim

import (
	"slices"
	"time"

	"github.com/hcasim/hcasim/cosim/internal/procfs"
	"github.com/hcasim/hcasim/cosim/internal/wire"
)

// A program that a debugger or a signal has stopped stops time, and none of the server's timeouts runs for it.

const (
	// lookEvery bounds, in wall time, how long a simulation that follows the wall runs on after a stop.
	lookEvery = 10 * time.Millisecond
	// reassureEvery is well within the time after which a client takes a silent server for dead.
	reassureEvery = 10 * time.Second
)

func (c *session) isStopped() bool { return c.pid != 0 && procfs.Look(c.pid).State == procfs.Stopped }

// watchesOwners reports whether any adapter belongs to another process.
func (d *desk) watchesOwners() bool {
	return slices.ContainsFunc(d.owners, func(c *session) bool { return c != nil && c.pid != 0 })
}

// ownerIsStopped looks now and then.
func (d *desk) ownerIsStopped() bool {
	if !d.watchesOwners() {
		return false
	}
	if time.Since(d.lookedAt) >= lookEvery {
		d.lookedAt, d.sawStop = time.Now(), slices.ContainsFunc(d.owners, func(c *session) bool { return c != nil && c.isStopped() })
	}
	return d.sawStop
}

// bearsWith waits for as long as a client that keeps the server waiting is stopped, and reports whether it was.
func (d *desk) bearsWith(c *session) bool {
	if !d.mayWaitFor(c) {
		return false
	}
	d.standStill(c)
	return true
}

func (d *desk) mayWaitFor(c *session) bool {
	select {
	case <-d.stopped:
		return false
	default:
		return c.broken == nil && c.isStopped()
	}
}

// standStill is in the midst of a turn. It lets others look at the simulation meanwhile, but not change it.
func (s *Server) standStill(c *session) {
	s.pace.work()
	// To reassure one client can mean to wait for it too, with a message to the first half sent.
	outer := s.suspended
	for s.suspended = true; s.desk.mayWaitFor(c); {
		s.mu.Unlock()
		time.Sleep(lookEvery)
		if s.mu.Lock(); !outer {
			s.desk.reassure(c)
		}
	}
	s.suspended = outer
	s.resumed.Broadcast()
}

// lock takes s.mu for one who changes the simulation.
func (s *Server) lock() {
	for s.mu.Lock(); s.suspended; {
		s.resumed.Wait()
	}
}

// reassure tells the clients, while time stands still, that the server lives. It spares the one that is being waited for.
func (d *desk) reassure(busy *session) {
	if time.Since(d.reassuredAt) < reassureEvery {
		return
	}
	d.reassuredAt = time.Now()
	for _, c := range d.sessions {
		if c != busy && c.shared != nil && !c.isStopped() {
			c.send(d.machine.time(), new(wire.Response))
		}
	}
}
