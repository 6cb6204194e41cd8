package driver

import (
	"cmp"
	"slices"

	"github.com/hcasim/hcasim/hca"
	"github.com/hcasim/hcasim/internal/layout"
)

func (d *Device) checkResize() error {
	if !d.identity.Resize {
		return errorf(ErrUnsupported, "this adapter cannot resize a CQ or an SRQ")
	}
	return nil
}

// Resize makes the queue hold exactly size completions. It may be called under
// traffic and beside polls: completions keep their order, and the queue stays
// armed. It fails with ErrInvalid if more than size are waiting to be polled.
func (cq *CQ) Resize(size int) error {
	d := cq.device
	d.control.Lock()
	defer d.control.Unlock()
	if cq.life.over() {
		return errCQClosed
	}
	if err := cmp.Or(d.checkResize(), inRange("the CQ's size", size, 1, d.maxCQSize()), d.collectEvents(), cq.failure()); err != nil {
		return err
	}
	// Completions that are on their way count too.
	if size < cq.Size() {
		if err := d.command(layout.CommandWord{Opcode: layout.CommandSync}, nil); err != nil {
			return err
		}
	}
	if waiting := cq.waiting(); waiting > size {
		return errorf(ErrInvalid, "CQ %d holds %d completions, more than the new size of %d; poll them first", cq.ring.number, waiting, size)
	}
	// Notifications that the adapter has accepted under a larger size still need their room.
	promised := size
	if slices.ContainsFunc(d.qps.all(), func(qp *QP) bool { return qp.config.RecvCQ == cq && qp.config.Target.completes() }) {
		promised = max(size, cq.promised)
	}
	next := &completionRing{logDepth: log2Ceil(size + promised)}
	var err error
	if next.memory, err = d.alloc(layout.CQEBytes<<next.logDepth, hca.Watched); err != nil {
		return err
	}
	cq.mu.Lock()
	spare := cq.ring.memory
	cq.ring.next = next
	cq.mu.Unlock()

	queue := layout.CQContext{Base: next.memory.address, Capacity: uint32(size), LogDepth: next.logDepth}
	err = d.command(layout.CommandWord{Opcode: layout.CommandResizeCQ, Number: cq.ring.number}, encode(layout.CQContextBytes, queue.Put))

	cq.mu.Lock()
	if cq.ring.next != nil {
		cq.ring.move()
	}
	cq.mu.Unlock()
	if err == nil {
		cq.size.Store(int64(size))
		cq.promised = promised
	}
	return cmp.Or(err, d.free(spare))
}

func (cq *CQ) waiting() int {
	cq.mu.Lock()
	defer cq.mu.Unlock()
	return int(cq.ring.end() - cq.ring.consumed)
}

// move goes on in the next ring, once the adapter has written its last entry to
// this one. The entries that have not been taken are carried along.
func (r *completionRing) move() {
	var entries []layout.CQE
	end := r.end()
	for index := r.consumed; index != end; index++ {
		entries = append(entries, layout.GetCQE(r.slot(index)))
	}
	r.memory, r.logDepth, r.next = r.next.memory, r.next.logDepth, nil
	r.origin, r.carried = end, make([]byte, len(entries)*layout.CQEBytes)
	for i, entry := range entries {
		index := r.consumed + uint32(i)
		entry.Owner = r.owner(index)
		entry.Put(r.slot(index))
	}
}

// Resize makes the queue hold depth receives. It may be called under traffic and
// beside posts: receives keep their order, also those that a message is filling.
// It fails with ErrInvalid if depth is below the limit, or below the number of
// receives whose completions have not been polled.
func (s *SRQ) Resize(depth int) error {
	d := s.pd.device
	d.control.Lock()
	defer d.control.Unlock()
	if s.closed {
		return errSRQClosed
	}
	if err := cmp.Or(d.checkResize(), inRange("the SRQ's depth", depth, 1, maxDepth), d.collectEvents()); err != nil {
		return err
	}
	if limit := int(s.limit.Load()); depth < limit {
		return errorf(ErrInvalid, "the limit of SRQ %d is %d, above the new depth of %d; lower it first", s.queue.number, limit, depth)
	}
	spare, err := s.move(depth)
	if err == nil {
		err = d.finish(layout.CommandMoveRQ)
	}
	return cmp.Or(err, d.free(spare))
}

// move copies the receives to a new ring, and starts the command ahead of any
// later post's doorbell. It returns the memory that is spare once that has ended.
func (s *SRQ) move(depth int) (dmaMemory, error) {
	q := s.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	if depth < q.outstanding {
		return dmaMemory{}, errorf(ErrInvalid, "SRQ %d has %d receives outstanding, more than the new depth of %d", q.number, q.outstanding, depth)
	}
	// A receive keeps its index, so the ring must reach back to the oldest.
	slots := srqSlots(depth)
	for _, posted := range q.posted {
		if posted.busy {
			slots = max(slots, int(q.tail-posted.index))
		}
	}
	ring, err := q.device.newWorkRing(slots, layout.LineBytes<<q.ring.logLines, s.allocator)
	if err != nil {
		return dmaMemory{}, err
	}
	moved := make([]postedRecv, ring.slots())
	for _, posted := range q.posted {
		if posted.busy {
			moved[ring.position(posted.index)] = posted
			copy(ring.slot(posted.index), q.ring.slot(posted.index))
		}
	}
	if err := q.device.begin(layout.CommandWord{Opcode: layout.CommandMoveRQ, Number: q.number}, ring.context(s.pd, 0)); err != nil {
		return ring.memory, err
	}
	spare := q.ring.memory
	q.ring, q.posted, q.depth = ring, moved, depth
	// Laps start anew.
	q.shortestThisLap = min(q.shortestThisLap, q.shortestLastLap)
	return spare, nil
}
