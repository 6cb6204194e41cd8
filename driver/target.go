package driver

import (
	"context"

	"github.com/hcasim/hcasim/internal/layout"
)

// Target chooses how a QP is told of its peer's writes, reads and atomics,
// whatever the peer asked for. The zero value is the behaviour of verbs. Any
// completion or count means that the data is visible in memory.
//
// The completions go to the receive CQ, with WC.NoRecv set. While that CQ is
// full, RC holds the peer back with RNR NAKs and UC drops the message.
type Target struct {
	// ImmWithoutRecv lets a write with immediate complete without taking a receive.
	ImmWithoutRecv bool
	// NotifyWrites makes a RemoteWrite completion for each plain write.
	NotifyWrites bool
	// NotifyReads makes a RemoteRead or RemoteAtomic completion for each read or
	// atomic. A read of no bytes makes none.
	NotifyReads bool
	// CountWrites and CountReads keep the counts RemoteWrites and RemoteReads.
	CountWrites, CountReads bool
}

// completes reports whether the QP makes completions that no receive bounds.
func (t Target) completes() bool { return t.ImmWithoutRecv || t.NotifyWrites || t.NotifyReads }

// Count names one of a QP's own counts, which restart at RESET. A [CompCounter] can be shared, and counts more.
type Count uint8

const (
	// RemoteWrites counts incoming writes, with or without immediate.
	RemoteWrites Count = iota
	// RemoteReads counts incoming atomics, and reads of at least one byte.
	RemoteReads
)

// Count reads one of the QP's own counts from host memory. No time passes.
func (qp *QP) Count(which Count) (uint64, error) {
	var bit int
	switch target := qp.config.Target; {
	case which == RemoteWrites && target.CountWrites:
		bit = layout.StatusBlockRemoteWritesBit
	case which == RemoteReads && target.CountReads:
		bit = layout.StatusBlockRemoteReadsBit
	default:
		return 0, errorf(ErrInvalid, "QP %#x does not keep that count; create it with Target.CountWrites or Target.CountReads", qp.number)
	}
	qp.send.mu.Lock()
	defer qp.send.mu.Unlock()
	if qp.life.over() {
		return 0, errQPClosed
	}
	return loadWord(qp.send.status[bit/8:]), nil
}

// WaitCount waits until one of the QP's own counts has reached threshold, and returns its value.
func (qp *QP) WaitCount(ctx context.Context, which Count, threshold uint64) (value uint64, err error) {
	err = qp.device.wait(ctx, qp.life, func() (reached bool, err error) {
		value, err = qp.Count(which)
		return value >= threshold, err
	})
	return value, err
}
