package fabric

import (
	"cmp"
	"math/rand/v2"
	"time"

	"github.com/hcasim/hcasim/cosim/internal/aim"

	"github.com/hcasim/hcasim/internal/ethernet"
)

// Fault is a set of things that the switch does to a frame.
type Fault uint8

// The faults. Overflow is a drop at a full queue.
const (
	Drop Fault = 1 << iota
	Duplicate
	Delay
	Corrupt
	Overflow
)

// reorderDelay is the longest that chance holds a frame, and what an aimed Delay takes by default.
const reorderDelay = 2 * time.Microsecond

// copies returns how many of a frame go on.
func (f Fault) copies() int {
	switch {
	case f&Drop != 0:
		return 0
	case f&Duplicate != 0:
		return 2
	}
	return 1
}

// Chances are drawn for each frame, from its sender's own sequence.
type Chances struct{ Drop, Duplicate, Reorder, Corrupt float64 }

// AimedFault hits chosen frames from one port.
type AimedFault struct {
	aim.Aim
	From int
	// Match, if set, narrows the choice.
	Match func(frame []byte) bool
	Fault Fault
	Delay time.Duration
}

// SetChances applies to frames that come in from now on.
func (s *Switch) SetChances(chances Chances) { s.chances = chances }

// AddFault applies to frames that come in from now on.
func (s *Switch) AddFault(fault AimedFault) { s.aimed = append(s.aimed, &fault) }

// ClearFaults forgets the aimed faults.
func (s *Switch) ClearFaults() { s.aimed = nil }

// chooseFault returns what befalls a frame, and for how many cycles it is held.
func (s *Switch) chooseFault(from *port, frame []byte) (fault Fault, held uint64) {
	if c := s.chances; c != (Chances{}) {
		for bit, chance := range [...]float64{c.Drop, c.Duplicate, c.Reorder, c.Corrupt} {
			if from.dice.Float64() < chance {
				fault |= 1 << bit
			}
		}
		if fault&Delay != 0 {
			held = 1 + from.dice.Uint64N(s.config.Clock.Cycles(reorderDelay))
		}
	}
	for _, aimed := range s.aimed {
		if aimed.From == from.number && (aimed.Match == nil || aimed.Match(frame)) && aimed.Hits() {
			fault |= aimed.Fault
			if aimed.Fault&Delay != 0 {
				held += s.config.Clock.Cycles(cmp.Or(aimed.Delay, reorderDelay))
			}
		}
	}
	if fault&Drop != 0 {
		return Drop, 0
	}
	return fault, held
}

// flip is damage to one byte of a frame. The zero value does none.
type flip struct {
	offset int
	mask   byte
}

// chooseFlip picks a bit of the transport headers, payload or ICRC, so that only
// the ICRC can tell. In a frame without those it picks any bit.
func chooseFlip(frame []byte, dice *rand.Rand) flip {
	format := ethernet.FormatOf(frame)
	congestionBits := format.BTHAt() + 4
	first, end := 0, len(frame)
	if len(frame) > congestionBits+1 {
		first = format.BTHAt()
		if packetEnd := format.End(frame); packetEnd > congestionBits+1 {
			end = min(end, packetEnd)
		}
	}
	offset := first + dice.IntN(end-first)
	if offset == congestionBits {
		offset--
	}
	return flip{offset, 1 << dice.IntN(8)}
}
