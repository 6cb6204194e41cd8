package cosim

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/hcasim/hcasim/cosim/internal/wire"
)

// consult answers a connection that has come for the console, and ends it. The simulation has no
// part in that, since it may be waiting for a program that is stopped.
func (c *session) consult(id uint64, line string) error {
	c.consults.Store(true)
	defer c.conn.Close()
	text, err := "", errors.New("this simulator has no console; 'hcasim serve' and 'hcasim exec' have one")
	if c.console != nil {
		text, err = c.console(line)
	}
	if !c.lastWord.Swap(true) {
		// One that does not wait for its answer is no loss.
		_ = c.write(&wire.Response{Id: id, Error: wireError(err), News: &wire.Response_Reply{Reply: text}}, clientTimeout)
	}
	return io.EOF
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
	node   int
	first  uint64
	values []uint64
	done   chan error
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
	p := &peek{node: node, values: make([]uint64, len(offsets)), done: make(chan error, 1)}
	offsets = slices.Clone(offsets)
	if err := s.change(errors.Join(errs...), func() { s.desk.beginPeek(p, offsets) }); err != nil {
		return nil, err
	}
	select {
	case err := <-p.done:
		if err != nil {
			return nil, err
		}
		return p.values, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case <-s.stopped.Done():
		return nil, context.Cause(s.stopped)
	}
}

func errNoPower(node int) error { return fmt.Errorf("adapter %d has no owner, and so no power", node) }

func (d *desk) beginPeek(p *peek, offsets []uint32) {
	if d.owners[p.node] == nil {
		p.done <- errNoPower(p.node)
		return
	}
	p.first, d.peeks = d.registerReads+1, append(d.peeks, p)
	for _, offset := range offsets {
		d.registerReads++
		d.machine.readRegister(p.node, offset, d.registerReads)
	}
}

// finishPeeks answers and forgets those that are over.
func (d *desk) finishPeeks(over func(*peek) (bool, error)) {
	kept := d.peeks[:0]
	for _, p := range d.peeks {
		if done, err := over(p); done {
			d.answers++
			p.done <- err
		} else {
			kept = append(kept, p)
		}
	}
	d.peeks = kept
}

// take reports whether a value was the last of this peek's.
func (p *peek) take(serial, value uint64) bool {
	at := serial - p.first
	if at < uint64(len(p.values)) {
		p.values[at] = value
	}
	return at == uint64(len(p.values)-1)
}
