package cosim

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

// LinkFaults holds chances from 0 to 1, drawn for each frame from the seed.
type LinkFaults struct {
	Drop      float64
	Duplicate float64
	// Reorder holds a frame back for up to 2 µs, so that later ones overtake it.
	Reorder float64
	// Corrupt flips one bit that the ICRC covers.
	Corrupt float64
}

func (f LinkFaults) validate() error {
	return errors.Join(
		within("the chance of a drop", f.Drop, 0, 1),
		within("the chance of a duplicate", f.Duplicate, 0, 1),
		within("the chance of reordering", f.Reorder, 0, 1),
		within("the chance of corruption", f.Corrupt, 0, 1),
	)
}

// Fault is a set of things that the switch does to a frame.
type Fault uint8

// The faults. Overflow is a drop at a full queue, and cannot be asked for.
const (
	Drop Fault = 1 << iota
	Duplicate
	Delay
	Corrupt
	Overflow
)

// String joins the names of the faults with "+".
func (f Fault) String() string {
	var names []string
	for i, name := range []string{"drop", "duplicate", "delay", "corrupt", "overflow"} {
		if f&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	if names == nil {
		return "none"
	}
	return strings.Join(names, "+")
}

// Always is the Count of an aimed fault that is never used up.
const Always = -1

// FrameFault aims a fault at chosen frames. To drop the third frame from a, once:
//
//	FrameFault{From: 0, Skip: 2, Fault: Drop}
type FrameFault struct {
	// From is the sender's port.
	From int
	// Match, if set, narrows the choice. It has the limits of Config.Observer.
	Match func(frame []byte) bool
	// Skip lets this many chosen frames pass first, counting from now.
	Skip int
	// Count is the number of frames to hit, or Always; 0 means 1.
	Count int
	Fault Fault
	// Delay is how long the Delay fault holds the frame; 0 means 2 µs.
	Delay time.Duration
}

func (f FrameFault) validate(nodes int) error {
	if f.From < 0 || f.From >= nodes && f.From < MaxNodes {
		return fmt.Errorf("a frame fault is aimed at port %d; the adapters are ports 0 to %d", f.From, nodes-1)
	}
	if f.Fault == 0 || f.Fault >= Overflow {
		return fmt.Errorf("a frame fault is %v; it must be drop, duplicate, delay or corrupt", f.Fault)
	}
	return validateAim(f.Skip, f.Count, f.Delay)
}

// Direction chooses among DMA bursts.
type Direction uint8

// Reads and writes are the adapter's, of host memory.
const (
	ReadsAndWrites Direction = iota
	Reads
	Writes
)

// DMAFault aims a bus error or a delay at chosen DMA bursts of one adapter.
type DMAFault struct {
	Node      int
	Direction Direction
	// IDs narrows the choice to these AXI IDs.
	IDs []int
	// Address and Length, unless Length is 0, narrow it to bursts that touch
	// these bus addresses.
	Address, Length uint64
	// Skip lets this many chosen bursts pass first, counting from now.
	Skip int
	// Count is the number of bursts to hit, or Always; 0 means 1.
	Count int
	// Error answers with SLVERR and leaves memory alone.
	Error bool
	// Delay holds the burst, and those behind it with the same ID.
	Delay time.Duration
}

func (f DMAFault) validate(nodes int) error {
	errs := []error{
		within("a DMA fault's node", f.Node, 0, nodes-1),
		within("a DMA fault's direction", f.Direction, ReadsAndWrites, Writes),
		within("a DMA fault's length", f.Length, 0, ^f.Address),
		validateAim(f.Skip, f.Count, f.Delay),
	}
	for _, id := range f.IDs {
		errs = append(errs, within("a DMA fault's AXI ID", id, 0, 3))
	}
	if !f.Error && f.Delay == 0 {
		errs = append(errs, errors.New("a DMA fault needs an error or a delay"))
	}
	return errors.Join(errs...)
}

func validateAim(skip, count int, delay time.Duration) error {
	return errors.Join(
		within("a fault's skip", skip, 0, 1<<30),
		within("a fault's count", count, Always, 1<<30),
		within("a fault's delay", delay, 0, time.Hour),
	)
}

// strike counts one chosen frame or burst against an aimed fault, and reports whether to hit it.
func strike(skip, count *int) bool {
	const usedUp = Always - 1
	switch {
	case *skip > 0:
		*skip--
		return false
	case *count == usedUp:
		return false
	case *count > 1:
		*count--
	case *count != Always:
		*count = usedUp
	}
	return true
}
