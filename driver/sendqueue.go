package driver

import (
	"context"
	"sync"

	"github.com/hcasim/hcasim/internal/layout"
)

// sendQueue keeps account of a send ring's slots. Indexes wrap at 2^16, and
// head <= polled <= tail.
type sendQueue struct {
	ring  workRing
	depth int
	// status is the QP's status block.
	status []byte

	mu     sync.Mutex
	posted []postedSend
	// head is the oldest slot in use.
	head uint16
	// polled follows the last completion polled. Only inject completions leave head behind it.
	polled uint16
	tail   uint16
}

// postedSend is what a completion reports and a CQE does not hold.
type postedSend struct {
	id       uint64
	length   uint32
	op       Op
	signaled bool
	// early marks a request that can complete while the adapter still needs its WQE.
	early bool
}

func (q *sendQueue) init(qp *QP) (err error) {
	q.depth, q.status = qp.config.SendDepth, qp.statusBlock().bytes
	if q.ring, err = qp.device.newWorkRing(q.depth, layout.SendWQEBytes+qp.config.MaxInline, qp.config.Allocator); err != nil {
		return err
	}
	q.posted = make([]postedSend, q.ring.slots())
	return nil
}

func (q *sendQueue) restart(first uint16) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.head, q.polled, q.tail = first, first, first
	(&layout.StatusBlock{SendReleased: uint64(first)}).Put(q.status)
}

func (q *sendQueue) at(index uint16) *postedSend { return &q.posted[q.ring.position(index)] }

func (q *sendQueue) releasedWord() []byte { return q.status[layout.StatusBlockSendReleasedBit/8:] }

// room frees the held slots that the adapter has released, and counts the free ones.
func (q *sendQueue) room() int {
	if q.head != q.polled {
		released := uint16(loadWord(q.releasedWord()))
		for q.head != q.polled && (!q.at(q.head).early || int16(released-q.head) > 0) {
			q.head++
		}
	}
	return q.depth - int(q.tail-q.head)
}

// complete fills in a send completion, and frees the slots up to its own.
func (q *sendQueue) complete(entry *layout.CQE, wc *WC) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if entry.WQEIndex-q.polled >= q.tail-q.polled {
		return errorf(ErrAdapter, "the adapter completed send WQE %d of QP %#x, which is not outstanding", entry.WQEIndex, entry.Number)
	}
	posted := q.at(entry.WQEIndex)
	wc.ID, wc.Op, wc.Len = posted.id, posted.op, int(posted.length)
	q.polled = entry.WQEIndex + 1
	if !entry.SlotHeld {
		q.head = q.polled
		q.advanceReleased()
	}
	return nil
}

// advanceReleased keeps send_released within reach of head. The adapter moves it
// only for early completions, and a value left 2^15 behind would seem ahead. The
// swap fails if the adapter has just written a newer one.
func (q *sendQueue) advanceReleased() {
	word := wordAt(q.releasedWord())
	if old := word.Load(); int16(q.head-uint16(littleEndian(old))) > maxDepth/2 {
		word.CompareAndSwap(old, littleEndian(uint64(q.head)))
	}
}

func (q *sendQueue) id(index uint16) uint64 {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.at(index).id
}

func (q *sendQueue) usage() (used, signaled int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for index := q.polled; index != q.tail; index++ {
		if q.at(index).signaled {
			signaled++
		}
	}
	return q.depth - q.room(), signaled
}

// full says what would make room for so many slots.
func (q *sendQueue) full(qpn uint16, slots int) error {
	advice := "poll its CQ to free them"
	switch {
	case slots > q.depth:
		advice = "create it deeper"
	case q.head != q.polled:
		advice = "inject requests hold theirs until the peer acknowledges them"
	case !q.anySignaled():
		advice = "all are unsignaled, so no completion will free them: signal at least one request in every queueful"
	}
	return errorf(ErrQueueFull, "the send queue of QP %#x has %d of %d slots in use and the request needs %d; %s",
		qpn, q.tail-q.head, q.depth, slots, advice)
}

func (q *sendQueue) anySignaled() bool {
	for index := q.polled; index != q.tail; index++ {
		if q.at(index).signaled {
			return true
		}
	}
	return false
}

// SendRoom returns the number of free send slots.
func (qp *QP) SendRoom() int {
	qp.send.mu.Lock()
	defer qp.send.mu.Unlock()
	if qp.life.over() {
		return 0
	}
	return qp.send.room()
}

// WaitSendRoom waits until so many send slots are free. Only slots that Inject
// requests hold come free by waiting. If they are too few, it returns
// ErrQueueFull at once: the send CQ must be polled.
func (qp *QP) WaitSendRoom(ctx context.Context, slots int) error {
	q := &qp.send
	return qp.device.wait(ctx, qp.life, func() (bool, error) {
		q.mu.Lock()
		defer q.mu.Unlock()
		if qp.life.over() {
			return false, errQPClosed
		}
		room := q.room()
		if room+int(q.polled-q.head) < slots {
			return false, q.full(qp.number, slots)
		}
		return room >= slots, nil
	})
}
