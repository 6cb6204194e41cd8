package cosim

import (
	"fmt"
	"time"
)

// EventKind says what an Event reports, and which of its fields are set.
type EventKind uint8

// The kinds of event.
const (
	// Attached is when the adapter was reset for a new owner.
	Attached EventKind = iota
	// Detached is when its owner has gone. Bursts under way never end, and mappings are void.
	Detached
	// Mapped is when Length bytes at Address became reachable. Sets Watched.
	Mapped
	// Unmapped is when the mapping at Address has gone.
	Unmapped
	// RegisterWrite is when the adapter took Value at offset Address. The host posted it at Start.
	RegisterWrite
	// RegisterRead is when the adapter gave Value for offset Address. The host asked at Start.
	RegisterRead
	// ReadIssued is when the bus took a read of Length bytes, from Address to the end
	// of the last beat. Sets ID and Serial.
	ReadIssued
	// ReadDone is when the adapter took the last beat of that read, issued at Start. Adds Data, Failed and Byte.
	ReadDone
	// WriteIssued is when the bus has the whole of a write, first offered at Start.
	// Data runs from Address, its first strobed byte, to its last. Sets ID,
	// Serial, Length and Strobes.
	WriteIssued
	// WriteLanded is when that write became visible, unless it Failed. Adds Watched.
	WriteLanded
	// WriteAnswered is when the adapter took that write's response. Has no Data.
	WriteAnswered
	// FrameSent is when the last beat of the frame in Data left Port. Its first bit is
	// on the wire at Start. Sets Serial, and Fault for what then befell it.
	FrameSent
	// FrameDelivered is when Port took the last beat of the frame in Data, as the
	// faults left it, and the first at Start. Serial is that of its FrameSent;
	// the switch's own pause frames have none of those.
	FrameDelivered
	// Interrupt is when irq_o changed to Value.
	Interrupt
	// Settled is when, after other events, idle_o is high and no burst, register access
	// or frame is part-way through a port. The adapter has acted on all it was given.
	Settled
	// Stalled is when Server.AddStall began to hold the Channel in ID, for Value nanoseconds.
	Stalled
	// QueueDepth is when the bytes that wait for Port in the switch changed to Length. Only a
	// Link with a queue limit, pause frames or ECN reports it.
	QueueDepth
)

var eventNames = [...]string{
	"attached", "detached", "mapped", "unmapped", "register write", "register read", "read issued", "read done",
	"write issued", "write landed", "write answered", "frame sent", "frame delivered", "interrupt", "settled",
	"stalled", "queue depth",
}

// String returns the kind in lower-case words.
func (k EventKind) String() string {
	if int(k) < len(eventNames) {
		return eventNames[k]
	}
	return fmt.Sprintf("event %d", k)
}

// Event is one thing that crossed a port of an adapter or of the switch.
type Event struct {
	Kind EventKind
	// Port is the adapter's index, or an outside port's number.
	Port int
	// Time is when it happened and Start when it began, in simulated time.
	Time, Start time.Duration
	// Serial is shared by the events of one frame, or of one burst of one adapter.
	Serial uint64
	// ID is the burst's AXI ID.
	ID      int
	Address uint64
	Length  int
	Value   uint64
	Data    []byte
	// Strobes is nil unless a write has holes. Then it is 0 for each byte of Data not written.
	Strobes []byte
	// Watched marks memory allocated as hca.Watched.
	Watched bool
	// Failed marks a bus error. Stray adds that the cause was an access outside all mappings.
	Failed, Stray bool
	// Byte is set if only one beat of a read has failed, and counts to a byte of that beat.
	Byte  *int
	Fault Fault
}

// StrayAccess reports DMA outside what the host has mapped.
type StrayAccess struct {
	Node int
	Time time.Duration
	// Address is that of the first byte outside.
	Address uint64
	Write   bool
}

// String describes the access in a line.
func (s StrayAccess) String() string {
	verb := "read of"
	if s.Write {
		verb = "write to"
	}
	return fmt.Sprintf("%s: DMA %s unmapped address %#x at %v", PortName(s.Node), verb, s.Address, s.Time)
}

// Stats counts what a simulation has done.
type Stats struct {
	// Time is the simulated time, and Cycles the same in clock cycles.
	Time   time.Duration
	Cycles uint64
	Nodes  []NodeStats
}

// NodeStats counts what crossed the ports of one adapter.
type NodeStats struct {
	// Evaluated counts the cycles that were not skipped as idle.
	Evaluated uint64
	// Parallel counts those of them that another thread took over; see Config.Threads.
	Parallel                   uint64
	RegisterWrites             uint64
	DMAReads, DMAWrites        uint64
	FramesSent, FramesReceived uint64
}

// Evaluated sums the evaluated cycles of all adapters.
func (s Stats) Evaluated() uint64 {
	var sum uint64
	for _, node := range s.Nodes {
		sum += node.Evaluated
	}
	return sum
}
