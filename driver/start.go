package driver

import "time"

// Start holds the first values of the numbers that wrap, so that a test can reach
// a wrap soon. Each is cut to its width, so all ones is just before the wrap on
// every adapter. A QP starts from them again at each RESET.
type Start struct {
	// MSN is each responder's message sequence number.
	MSN uint32
	// SendIndex, RecvIndex and SRQIndex number the first WQE of each such queue.
	SendIndex, RecvIndex, SRQIndex uint16
	// CQIndex and EventIndex number the first entry of each CQ and of the event
	// queue. The phase of the owner bit follows from them.
	CQIndex, EventIndex uint32
	// KeyTag comes before the upper bits of the first key; 0 derives it from the
	// address. It is the one field that needs nothing of the adapter.
	KeyTag uint32
	// Time is added to the adapter's clock, in nanoseconds and rounded down to a
	// multiple of 1024. The driver takes it off the times that it reports.
	Time uint64
}

func (s Start) needsAdapter() bool { return s != Start{KeyTag: s.KeyTag} }

func (s Start) timeOffset() uint64 { return s.Time &^ (tick - 1) }

func (d *Device) sinceStart(nanoseconds uint64) time.Duration {
	return time.Duration(nanoseconds - d.config.Start.timeOffset())
}
