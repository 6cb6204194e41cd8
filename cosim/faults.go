package cosim

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hcasim/hcasim/cosim/internal/aim"
	"github.com/hcasim/hcasim/cosim/internal/fabric"
	"github.com/hcasim/hcasim/cosim/internal/host"
	"github.com/hcasim/hcasim/cosim/internal/model"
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
	Drop      = Fault(fabric.Drop)
	Duplicate = Fault(fabric.Duplicate)
	Delay     = Fault(fabric.Delay)
	Corrupt   = Fault(fabric.Corrupt)
	Overflow  = Fault(fabric.Overflow)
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
const Always = aim.Always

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
	// Byte, if set, confines the error of a read to one beat: that which holds this
	// byte of the burst, or else the last. All beats then have the right data.
	Byte *int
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
		errs = append(errs, within("a DMA fault's AXI ID", id, 0, model.DMAIDs-1))
	}
	if f.Byte != nil && (*f.Byte < 0 || !f.Error || f.Direction != Reads) {
		errs = append(errs, errors.New("a DMA fault's byte goes only with an error on reads, and is not negative"))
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

// aimOf gives a Count of 0 its meaning.
func aimOf(skip, count int) aim.Aim { return aim.Aim{Skip: skip, Count: cmp.Or(count, 1)} }

// Channel is one of the ways in or out of an adapter.
type Channel uint8

// The channels: the five of the DMA bus, the two of the link, and the responses to register writes.
const (
	ReadAddress Channel = iota
	ReadData
	WriteAddress
	WriteData
	WriteResponse
	Transmit
	Receive
	RegisterResponse
)

var channels = [...]struct {
	name string
	id   uint8
}{
	ReadAddress: {"read address", model.DMAAR}, ReadData: {"read data", model.DMAR},
	WriteAddress: {"write address", model.DMAAW}, WriteData: {"write data", model.DMAW}, WriteResponse: {"write response", model.DMAB},
	Transmit: {"transmit", model.LinkOut}, Receive: {"receive", model.LinkIn}, RegisterResponse: {"register response", model.LiteB},
}

// String returns the channel in lower-case words.
func (c Channel) String() string {
	if int(c) < len(channels) {
		return channels[c].name
	}
	return fmt.Sprintf("channel %d", c)
}

// Stall holds one channel of an adapter while the others run. Nothing is lost: it waits.
type Stall struct {
	Node     int
	Channel  Channel
	Duration time.Duration
}

func (s Stall) validate(nodes int) error {
	return errors.Join(
		within("a stall's node", s.Node, 0, nodes-1),
		within("a stall's channel", s.Channel, 0, Channel(len(channels)-1)),
		// An adapter that waits for a channel is not idle, so each of these cycles is simulated.
		within("a stall's duration", s.Duration, 1, time.Second),
	)
}

// SetLinkFaults changes the chances for frames sent from now on.
func (s *Server) SetLinkFaults(faults LinkFaults) error {
	return s.change(faults.validate(), func() { s.machine.fabric.SetChances(fabric.Chances(faults)) })
}

// AddFrameFault aims a fault at frames sent from now on.
func (s *Server) AddFrameFault(f FrameFault) error {
	return s.change(f.validate(s.config.Nodes), func() {
		s.machine.fabric.AddFault(fabric.AimedFault{
			Aim: aimOf(f.Skip, f.Count), From: f.From, Match: f.Match, Fault: fabric.Fault(f.Fault), Delay: f.Delay,
		})
	})
}

// AddDMAFault aims a fault at bursts issued from now on.
func (s *Server) AddDMAFault(f DMAFault) error {
	return s.change(f.validate(s.config.Nodes), func() {
		fault := host.Fault{
			Aim: aimOf(f.Skip, f.Count), Reads: f.Direction != Writes, Writes: f.Direction != Reads,
			IDs: slices.Clone(f.IDs), Address: f.Address, Length: f.Length, Error: f.Error, Delay: s.machine.clock.Cycles(f.Delay),
		}
		if f.Byte != nil {
			fault.OneBeat, fault.Byte = true, uint64(*f.Byte)
		}
		s.machine.hosts.AddFault(f.Node, fault)
	})
}

// AddStall holds a channel from now on.
func (s *Server) AddStall(stall Stall) error {
	return s.change(stall.validate(s.config.Nodes), func() { s.machine.stall(stall) })
}

// ClearFaults forgets all aimed faults. What they have delayed stays delayed, and stalls take their time.
func (s *Server) ClearFaults() {
	_ = s.change(nil, func() {
		s.machine.fabric.ClearFaults()
		s.machine.hosts.ClearFaults()
	})
}

// change applies a change to the simulation, unless its input was invalid. If
// a stopped program has a turn suspended, that is put off until the next.
func (s *Server) change(invalid error, apply func()) error {
	if invalid != nil {
		return invalid
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.changes = append(s.changes, apply); !s.suspended {
		s.pace.catchUp(s.machine, s.desk.nextDeadline())
		s.applyChanges()
	}
	if s.config.FreeRunning {
		s.inbox.wake() // The loop may be asleep until a later time.
	}
	return nil
}

func (s *Server) applyChanges() {
	for len(s.changes) > 0 {
		apply := s.changes[0]
		s.changes = s.changes[1:]
		apply()
	}
}
