package driver

import (
	"cmp"
	"sync/atomic"

	"github.com/hcasim/hcasim/internal/layout"
)

// A QP keeps a receive until its message ends, while other QPs take and finish
// later ones. The ring is deeper than the queue, so that it does not soon come
// round to the slot of a slow message.
const (
	srqSlotsPerReceive = 8
	srqLeastSlots      = 1024
)

func srqSlots(depth int) int {
	return min(max(srqSlotsPerReceive*depth, srqLeastSlots), 1<<layout.MaxLogDepth)
}

// SRQConfig sizes a shared receive queue.
type SRQConfig struct {
	// Depth is the number of receives that it holds; 0 means 64.
	Depth int
	// SGEs is the least number of SGEs that a receive may have.
	SGEs int
	// Allocator, if set, provides the ring.
	Allocator Allocator
}

// SRQ is a receive queue that several QPs share.
type SRQ struct {
	pd        *PD
	queue     *recvQueue
	allocator Allocator
	limit     atomic.Int32
	// Device.control guards these.
	users  int
	closed bool
}

var errSRQClosed = errorf(ErrClosed, "the SRQ is closed")

// CreateSRQ makes a shared receive queue, whose buffers are regions of this PD.
func (pd *PD) CreateSRQ(config SRQConfig) (*SRQ, error) {
	d := pd.device
	d.control.Lock()
	defer d.control.Unlock()
	depth := cmp.Or(config.Depth, defaultDepth)
	err := cmp.Or(pd.usable(), inRange("the SRQ's depth", depth, 1, maxDepth), inRange("the SRQ's SGE count", config.SGEs, 0, layout.MaxSGEs))
	if err != nil {
		return nil, err
	}
	number, err := d.srqs.vacancy()
	if err != nil {
		return nil, err
	}
	queue, err := d.newRecvQueue(number, depth, srqSlots(depth), config.SGEs, config.Allocator)
	if err != nil {
		return nil, err
	}
	if err := queue.restart(pd, d.config.Start.SRQIndex); err != nil {
		return nil, cmp.Or(err, d.free(queue.ring.memory))
	}
	srq := &SRQ{pd: pd, queue: queue, allocator: config.Allocator}
	pd.users++
	d.srqs.set(number, srq)
	return srq, nil
}

// Config returns the queue's actual sizes.
func (s *SRQ) Config() SRQConfig {
	s.queue.mu.Lock()
	defer s.queue.mu.Unlock()
	return SRQConfig{Depth: s.queue.depth, SGEs: s.queue.sges}
}

// Number returns the adapter's number for the queue.
func (s *SRQ) Number() int { return int(s.queue.number) }

// PostRecv queues receives, as QP.PostRecv does.
func (s *SRQ) PostRecv(wrs ...RecvWR) error { return s.queue.post(wrs) }

// RecvRoom returns how many more receives the queue can take.
func (s *SRQ) RecvRoom() int { return s.queue.room() }

// SetLimit asks for one EventSRQLimit when a QP takes a receive and leaves fewer
// than limit. A limit of 0 withdraws the request.
func (s *SRQ) SetLimit(limit int) error {
	d := s.pd.device
	d.control.Lock()
	defer d.control.Unlock()
	if s.closed {
		return errSRQClosed
	}
	if err := cmp.Or(inRange("the SRQ's limit", limit, 0, s.queue.depth), d.collectEvents()); err != nil {
		return err
	}
	s.limit.Store(int32(limit))
	return d.command(layout.CommandWord{Opcode: layout.CommandArmSRQ, Number: s.queue.number, Argument: uint16(limit)}, nil)
}

// Limit returns the limit, which goes back to 0 when its event is raised.
func (s *SRQ) Limit() (int, error) {
	err := s.pd.device.collectEvents()
	return int(s.limit.Load()), err
}

// Close destroys the queue. It fails with ErrBusy while a QP uses it.
func (s *SRQ) Close() error {
	s.pd.device.control.Lock()
	defer s.pd.device.control.Unlock()
	if s.closed {
		return nil
	}
	if s.users > 0 {
		return errorf(ErrBusy, "%d QPs still use SRQ %d; close them first", s.users, s.queue.number)
	}
	return s.close()
}

func (s *SRQ) close() error {
	d := s.pd.device
	s.closed = true
	s.pd.users--
	s.queue.refuse(errSRQClosed)
	defer d.srqs.set(s.queue.number, nil)
	return cmp.Or(d.dropEvents(func(e Event) bool { return e.SRQ == s }), d.free(s.queue.ring.memory))
}
