// Package clock converts between cycles and time. It rounds as Clock in the C++ does.
package clock

import (
	"math"
	"time"
)

const (
	// Never is the cycle of what will not happen.
	Never = math.MaxUint64
	// MaxTime keeps simulated picoseconds well within 64 bits.
	MaxTime = 2400 * time.Hour
)

// MHz is a clock's frequency.
type MHz uint64

// Time returns when a cycle starts.
func (c MHz) Time(cycle uint64) time.Duration { return time.Duration(cycle * 1000 / uint64(c)) }

// Cycles rounds up, and stops at MaxTime.
func (c MHz) Cycles(d time.Duration) uint64 {
	return (uint64(min(max(d, 0), MaxTime))*uint64(c) + 999) / 1000
}

// Picoseconds is Time for the link, whose frames do not last whole cycles.
func (c MHz) Picoseconds(cycle uint64) uint64 {
	return cycle/uint64(c)*1e6 + cycle%uint64(c)*1e6/uint64(c)
}

// CycleAt rounds up.
func (c MHz) CycleAt(picoseconds uint64) uint64 {
	return picoseconds/1e6*uint64(c) + (picoseconds%1e6*uint64(c)+1e6-1)/1e6
}
