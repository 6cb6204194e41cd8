package cosim

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hcasim/hcasim/cosim/internal/wire"
)

// maxConsoleLines limits those that are being worked on, for all clients.
const maxConsoleLines = 64

// consult passes a client's line to Config.Console, which may call the server, and so runs beside it.
func (d *desk) consult(c *session, id uint64, line string) error {
	switch {
	case d.config.Console == nil:
		return errors.New("this simulator has no console; 'hcasim serve' and 'hcasim exec' have one")
	case d.consoleLines == maxConsoleLines:
		return fmt.Errorf("the console is busy with %d lines", maxConsoleLines)
	}
	d.consoleLines++
	go func() {
		text, err := d.config.Console(line)
		c.inbox.put(letter{errand: func() {
			d.consoleLines--
			d.answers++
			c.send(d.machine.time(), &wire.Response{Id: id, Error: wireError(err), News: &wire.Response_Reply{Reply: text}})
		}})
	}()
	return nil
}

// Owner is the client that has an adapter.
type Owner struct {
	// PID is its process, or 0 if that is this one or is out of sight.
	PID int
	// Stopped says that a debugger or a signal has stopped it, and with it time.
	Stopped bool
}

// Owners returns the owner of each adapter, or nil.
func (s *Server) Owners() []*Owner {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pace.catchUp(s.machine, s.desk.nextDeadline())
	owners := make([]*Owner, len(s.desk.owners))
	for node, c := range s.desk.owners {
		if c != nil {
			owners[node] = &Owner{PID: c.pid, Stopped: c.isStopped()}
		}
	}
	return owners
}

// peek is a read of registers for the server's own caller. Its serials follow each other.
type peek struct {
	first  uint64
	values []uint64
	done   chan struct{}
}

// ReadRegisters reads registers of an adapter beside its owner. That takes
// simulated time, so it needs a free-running server, and waits while time stands still.
func (s *Server) ReadRegisters(ctx context.Context, node int, offsets []uint32) ([]uint64, error) {
	errs := []error{within("the node", node, 0, s.config.Nodes-1), within("the number of registers", len(offsets), 1, wire.RegisterBytes/8)}
	for _, offset := range offsets {
		errs = append(errs, wire.CheckRegister(offset))
	}
	if !s.config.FreeRunning {
		errs = append(errs, errors.New("in lockstep, only a client moves time"))
	}
	d, p := s.desk, &peek{values: make([]uint64, len(offsets)), done: make(chan struct{})}
	if err := s.change(errors.Join(errs...), func() { d.beginPeek(p, node, offsets) }); err != nil {
		return nil, err
	}
	if p.first == 0 {
		return nil, fmt.Errorf("adapter %d has no owner, and so no power", node)
	}
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		d.peeks = slices.DeleteFunc(d.peeks, func(other *peek) bool { return other == p })
	}()
	select {
	case <-p.done:
		return p.values, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case <-s.stopped.Done():
		return nil, context.Cause(s.stopped)
	}
}

func (d *desk) beginPeek(p *peek, node int, offsets []uint32) {
	if d.owners[node] == nil {
		return
	}
	p.first, d.peeks = d.registerReads+1, append(d.peeks, p)
	for _, offset := range offsets {
		d.registerReads++
		d.machine.readRegister(node, offset, d.registerReads)
	}
}

func (p *peek) take(serial, value uint64) {
	if at := serial - p.first; at < uint64(len(p.values)) {
		if p.values[at] = value; int(at) == len(p.values)-1 {
			close(p.done)
		}
	}
}
