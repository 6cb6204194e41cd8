package hca

import "time"

// Link is what a driver must be told of the port's link, because the adapter cannot
// find it out. It has to agree with the switch. The zero value is 100 Gb/s without flow control.
type Link struct {
	// Gbps is the rate; 0 means 100.
	Gbps float64
	// RoundTrip is the time to the switch and back, with both MACs. The longer it is, the
	// more room the receive buffer keeps for what arrives after it has asked for a pause.
	RoundTrip time.Duration
	// PFC has a bit for each priority that 802.1Qbb keeps lossless.
	PFC uint8
	// Patience is how long a paused priority may hold up the others, which share its transmit queue.
	// Its frames are then taken back, to be made again. It is from 1 to 130 µs; 0 means 64 µs.
	Patience time.Duration
	// Pause has 802.3 pause frames stop the whole link instead.
	Pause bool
	// ECN says that the network marks frames, and turns on DCQCN.
	ECN bool
	// MarkBytes, if known, is the depth of a switch's queue from which it marks every frame. DCQCN's published
	// parameters are for 200,000. With less they take milliseconds to settle, and the driver sets quicker ones.
	MarkBytes int
}
