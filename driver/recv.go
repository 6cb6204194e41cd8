package driver

import (
	"cmp"
	"math"
	"sync"

	"github.com/hcasim/hcasim/internal/layout"
)

// recvQueue is a QP's own receive queue or a shared one.
type recvQueue struct {
	device      *Device
	number      uint16
	ring        workRing
	depth, sges int

	mu sync.Mutex
	// refusal is why nothing may be posted at present.
	refusal error
	posted  []postedRecv
	tail    uint16
	// outstanding counts the receives whose completions have not been polled.
	outstanding int
	// Every outstanding receive was posted on this lap of the ring or the one
	// before, so the lesser of these is a bound that the doorbell can give.
	shortestThisLap, shortestLastLap uint32
}

type postedRecv struct {
	id    uint64
	index uint16
	busy  bool
}

func (d *Device) newRecvQueue(number uint16, depth, slots, sges int, from Allocator) (*recvQueue, error) {
	size := wqeSize(layout.RecvWQEBytes + sges*layout.SGEBytes)
	ring, err := d.newWorkRing(slots, size, from)
	if err != nil {
		return nil, err
	}
	return &recvQueue{
		device: d, number: number, ring: ring, depth: depth, sges: sgesWithin(size - layout.RecvWQEBytes),
		posted: make([]postedRecv, ring.slots()),
	}, nil
}

// restart empties the queue, in the driver and in the adapter.
func (q *recvQueue) restart(pd *PD, first uint16) error {
	q.mu.Lock()
	clear(q.posted)
	q.tail, q.outstanding = first, 0
	q.mu.Unlock()
	return q.device.command(layout.CommandWord{Opcode: layout.CommandWriteRQ, Number: q.number}, q.ring.context(pd, first))
}

// refuse makes posts fail with reason, or succeed again if it is nil.
func (q *recvQueue) refuse(reason error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.refusal = reason
}

func (q *recvQueue) post(wrs []RecvWR) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	var refused error
	start := q.tail
	for i := range wrs {
		if err := q.check(len(wrs[i].Local)); err != nil {
			refused = &PostError{Index: i, Err: err}
			break
		}
		q.write(&wrs[i])
	}
	if q.tail == start {
		return refused
	}
	bell := layout.RecvDoorbell{RQ: q.number, Tail: q.tail, Shortest: min(q.shortestThisLap, q.shortestLastLap)}
	return cmp.Or(doorbellError(q.device.bus.WriteRegister(layout.RegRecvDoorbell, bell.Word())), refused)
}

// doorbellError blames the first request, since the adapter has heard of none.
func doorbellError(err error) error {
	if err == nil {
		return nil
	}
	return &PostError{Err: err}
}

func (q *recvQueue) check(sges int) error {
	switch next := &q.posted[q.ring.position(q.tail)]; {
	case q.refusal != nil:
		return q.refusal
	case sges > q.sges:
		return errorf(ErrInvalid, "the receive has %d SGEs; this queue takes %d (create it with more, up to %d)", sges, q.sges, layout.MaxSGEs)
	case q.outstanding == q.depth:
		return errorf(ErrQueueFull, "the receive queue is full with %d requests; poll their completions, or create it deeper", q.depth)
	case next.busy:
		return errorf(ErrQueueFull, "the receive queue has come round to receive %d, which a QP has taken and whose completion has not been polled; "+
			"poll it, or reset a QP whose message will never end", next.id)
	}
	return nil
}

func (q *recvQueue) write(wr *RecvWR) {
	slot, position := q.ring.slot(q.tail), q.ring.position(q.tail)
	length := uint32(min(putSGEs(slot[layout.RecvWQEBytes:], wr.Local), layout.MaxMessageBytes))
	wqe := layout.RecvWQE{Control: layout.WQEControl{
		Opcode: layout.WorkRecv, SGECount: uint8(len(wr.Local)), Index: q.tail, Length: length,
	}}
	wqe.Put(slot)

	if q.outstanding == 0 {
		q.shortestThisLap, q.shortestLastLap = math.MaxUint32, math.MaxUint32
	} else if position == 0 {
		q.shortestThisLap, q.shortestLastLap = math.MaxUint32, q.shortestThisLap
	}
	q.shortestThisLap = min(q.shortestThisLap, length)
	q.posted[position] = postedRecv{id: wr.ID, index: q.tail, busy: true}
	q.tail++
	q.outstanding++
}

// complete frees a receive's slot and returns its ID.
func (q *recvQueue) complete(index uint16) (uint64, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	posted := &q.posted[q.ring.position(index)]
	if !posted.busy || posted.index != index {
		return 0, errorf(ErrAdapter, "the adapter completed WQE %d of receive queue %#x, which is not outstanding", index, q.number)
	}
	posted.busy = false
	q.outstanding--
	return posted.id, nil
}

func (q *recvQueue) room() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	room := 0
	for room < q.depth-q.outstanding && !q.posted[q.ring.position(q.tail+uint16(room))].busy {
		room++
	}
	return room
}

// PostRecv queues receives, with one doorbell. It stops at the first that it
// cannot queue, and returns a *PostError; those before it stand.
func (qp *QP) PostRecv(wrs ...RecvWR) error {
	if qp.config.SRQ != nil {
		return &PostError{Err: errorf(ErrInvalid, "QP %#x takes its receives from an SRQ; post them there", qp.number)}
	}
	return qp.recv.post(wrs)
}

// RecvRoom returns how many more receives the QP, or its SRQ, can take.
func (qp *QP) RecvRoom() int { return qp.recv.room() }
