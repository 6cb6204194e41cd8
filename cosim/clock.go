package cosim

import "time"

// clock is a frequency in MHz. It rounds as Clock in the C++ does.
type clock uint64

func (c clock) time(cycle uint64) time.Duration { return time.Duration(cycle * 1000 / uint64(c)) }

// cycles rounds up.
func (c clock) cycles(d time.Duration) uint64 {
	return (uint64(min(max(d, 0), maxTime))*uint64(c) + 999) / 1000
}

// The link keeps picoseconds, since frames do not last whole cycles.

func (c clock) picoseconds(cycle uint64) uint64 {
	return cycle/uint64(c)*1e6 + cycle%uint64(c)*1e6/uint64(c)
}

// cycleAt rounds up.
func (c clock) cycleAt(picoseconds uint64) uint64 {
	return picoseconds/1e6*uint64(c) + (picoseconds%1e6*uint64(c)+1e6-1)/1e6
}
