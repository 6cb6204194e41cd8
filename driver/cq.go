package driver

import (
	"cmp"
	"context"
	"encoding/binary"
	"sync"
	"sync/atomic"

	"github.com/hcasim/hcasim/internal/layout"
)

// CQ is a completion queue.
type CQ struct {
	device *Device
	size   atomic.Int64
	life   lifetime
	// users counts the work queues that complete here. Device.control guards it.
	users int
	// promised is the most notifications that the adapter may have accepted. Device.control guards it.
	promised int

	mu   sync.Mutex
	ring completionRing

	failed atomic.Bool
	// events counts the completion events not yet taken. eventQueue.mu guards it.
	events int
}

// CreateCQ makes a queue that holds exactly size completions. One more overruns it.
func (d *Device) CreateCQ(size int) (*CQ, error) {
	d.control.Lock()
	defer d.control.Unlock()
	if d.life.over() {
		return nil, errDeviceClosed
	}
	if err := inRange("the CQ's size", size, 1, d.maxCQSize()); err != nil {
		return nil, err
	}
	return d.createCQ(size)
}

func (d *Device) createCQ(size int) (*CQ, error) {
	number, err := d.cqs.vacancy()
	if err != nil {
		return nil, err
	}
	ring, err := d.newCompletionRing(number, size, d.config.Start.CQIndex)
	if err != nil {
		return nil, err
	}
	cq := &CQ{device: d, promised: size, life: newLifetime(d.life.ctx), ring: ring}
	cq.size.Store(int64(size))
	d.cqs.set(number, cq)
	return cq, nil
}

// Size returns how many completions the queue holds.
func (cq *CQ) Size() int { return int(cq.size.Load()) }

// Number returns the adapter's number for the queue.
func (cq *CQ) Number() int { return int(cq.ring.number) }

var errCQClosed = errorf(ErrClosed, "the CQ is closed")

// Poll fills wcs with completions and returns how many. If there are none it
// gives the adapter a short time to work, so a loop around it makes progress in
// a lockstep simulation. After an overrun it returns what the queue holds, and
// then ErrCQFailed.
func (cq *CQ) Poll(wcs []WC) (int, error) {
	n, err := cq.Take(wcs)
	if n > 0 || err != nil || len(wcs) == 0 {
		return n, err
	}
	if err := cq.device.bus.Yield(); err != nil {
		return 0, err
	}
	return cq.Take(wcs)
}

// Take is Poll without the time to work. It can be called in the condition of
// hca.Bus.Wait, to wait on several queues at once.
func (cq *CQ) Take(wcs []WC) (int, error) {
	cq.mu.Lock()
	defer cq.mu.Unlock()
	if cq.life.over() {
		return 0, errCQClosed
	}
	n := 0
	for ; n < len(wcs); n++ {
		entry, ok := cq.ring.take()
		if !ok {
			break
		}
		if err := cq.complete(&entry, &wcs[n]); err != nil {
			return n, cmp.Or(err, cq.ring.ringDoorbell(layout.ArmNone))
		}
	}
	if n == 0 {
		return 0, cq.whyEmpty()
	}
	return n, cq.ring.ringDoorbell(layout.ArmNone)
}

// whyEmpty returns an error if no completion will ever come.
func (cq *CQ) whyEmpty() error {
	if err := cq.device.collectEvents(); err != nil {
		return err
	}
	if cq.ring.ready() {
		return nil
	}
	return cq.failure()
}

func (cq *CQ) failure() error {
	if !cq.failed.Load() {
		return nil
	}
	return errorf(ErrCQFailed, "CQ %d has overrun its %d entries or met a bus error; replace it, and poll sooner or make it larger",
		cq.ring.number, cq.Size())
}

// Wait returns the next completion, whatever its status.
func (cq *CQ) Wait(ctx context.Context) (WC, error) {
	var wcs [1]WC
	if n, err := cq.Take(wcs[:]); n > 0 || err != nil {
		return wcs[0], err
	}
	return cq.block(ctx)
}

// block is apart from Wait so that only a wait that blocks allocates.
func (cq *CQ) block(ctx context.Context) (WC, error) {
	var wcs [1]WC
	err := cq.device.wait(ctx, cq.life, func() (bool, error) {
		n, err := cq.Take(wcs[:])
		return n > 0, err
	})
	return wcs[0], err
}

// complete turns an entry into a completion, and frees the slots that it covers.
func (cq *CQ) complete(entry *layout.CQE, wc *WC) error {
	qp := cq.device.qps.get(entry.Number)
	if qp == nil || cq != qp.cqFor(entry.Kind) {
		return errorf(ErrAdapter, "CQ %d has a %v entry for QP %#x, which does not complete there", cq.ring.number, entry.Kind, entry.Number)
	}
	*wc = WC{Status: Status(entry.Status), QPN: qp.Number(), Time: cq.device.sinceStart(entry.Timestamp)}
	if wc.Status != Success {
		qp.noteFailure()
		// An event may name a slot that this entry frees.
		if err := cq.device.collectEvents(); err != nil {
			return err
		}
	}
	switch entry.Kind {
	case layout.EntrySend:
		return qp.send.complete(entry, wc)
	case layout.EntryRecv:
		wc.Op = Recv
	case layout.EntryWriteImm:
		wc.Op = RecvRDMAWithImm
	case layout.EntryRemoteWrite:
		wc.Op = RemoteWrite
	case layout.EntryRemoteRead:
		wc.Op = RemoteRead
	case layout.EntryRemoteAtomic:
		wc.Op = RemoteAtomic
	default:
		return errorf(ErrAdapter, "CQ %d has an entry of kind %v", cq.ring.number, entry.Kind)
	}
	wc.Len, wc.HasImm, wc.HasGRH, wc.NoRecv = int(entry.Length), entry.HasImmediate, entry.HasGRH, !entry.HasWQE
	if entry.HasImmediate {
		wc.Imm = entry.Immediate
	}
	if entry.HasInvalidated {
		wc.Invalidated, wc.HasInvalidated = binary.BigEndian.Uint32(entry.Immediate[:]), true
	}
	if entry.HasGRH {
		wc.SrcQPN, wc.IPv6, wc.GIDIndex, wc.ServiceLevel = entry.SourceQPN, entry.IPv6, entry.GIDIndex, entry.ServiceLevel
	}
	if !entry.HasWQE {
		return nil
	}
	var err error
	wc.ID, err = qp.recv.complete(entry.WQEIndex)
	return err
}

// forget removes the unpolled completions of a QP that has been reset.
func (cq *CQ) forget(qp *QP) error {
	cq.mu.Lock()
	defer cq.mu.Unlock()
	var failure error
	err := cq.ring.remove(func(entry layout.CQE) bool {
		if entry.Number != qp.number {
			return false
		}
		if entry.Kind != layout.EntrySend && entry.HasWQE {
			_, err := qp.recv.complete(entry.WQEIndex)
			failure = cmp.Or(failure, err)
		}
		return true
	})
	return cmp.Or(failure, err)
}

// Arm asks for one completion event when the next completion is added, or with
// solicitedOnly the next solicited receive or error. Completions already in the
// queue raise none, so poll once more after arming.
func (cq *CQ) Arm(solicitedOnly bool) error {
	cq.mu.Lock()
	defer cq.mu.Unlock()
	if cq.life.over() {
		return errCQClosed
	}
	// Collecting here keeps each CQ's share of the event queue bounded.
	if err := cmp.Or(cq.device.collectEvents(), cq.failure()); err != nil {
		return err
	}
	if solicitedOnly {
		return cq.ring.ringDoorbell(layout.ArmSolicited)
	}
	return cq.ring.ringDoorbell(layout.ArmAny)
}

// TakeEvent takes one completion event, if there is one. No time passes.
func (cq *CQ) TakeEvent() (bool, error) {
	if cq.life.over() {
		return false, errCQClosed
	}
	if err := cq.device.collectEvents(); err != nil {
		return false, err
	}
	cq.device.events.mu.Lock()
	defer cq.device.events.mu.Unlock()
	if cq.events == 0 {
		return false, cq.failure()
	}
	cq.events--
	return true, nil
}

// WaitEvent waits for the completion event that Arm asked for. It leaves the
// completions in the queue.
func (cq *CQ) WaitEvent(ctx context.Context) error {
	return cq.device.wait(ctx, cq.life, cq.TakeEvent)
}

// Close destroys the queue. It fails with ErrBusy while a QP uses it.
func (cq *CQ) Close() error {
	cq.device.control.Lock()
	defer cq.device.control.Unlock()
	if cq.life.over() {
		return nil
	}
	if cq.users > 0 {
		return errorf(ErrBusy, "%d work queues still complete on CQ %d; close their QPs first", cq.users, cq.ring.number)
	}
	return cq.close()
}

func (cq *CQ) close() error {
	d := cq.device
	cq.mu.Lock()
	cq.life.end()
	cq.mu.Unlock()
	defer d.cqs.set(cq.ring.number, nil)
	return cmp.Or(cq.ring.destroy(), d.dropEvents(func(e Event) bool { return e.CQ == cq }))
}
