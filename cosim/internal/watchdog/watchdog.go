// Package watchdog tells when a wait can never end, and why. Times are cycles.
package watchdog

import (
	"hash/crc32"

	"github.com/hcasim/hcasim/cosim/internal/clock"
)

// stuckCycles is longer than the largest tables take to clear after reset.
const stuckCycles = 50_000

// Cause says why a wait cannot end.
type Cause uint8

const (
	// None means that it still may.
	None Cause = iota
	// Idle means that nothing has work or a running timer.
	Idle
	// Stuck means that an adapter is not idle, yet none of its ports moves.
	Stuck
	// Repeating means that the adapters write no memory and only repeat frames.
	Repeating
	// OverBudget means that the wait has used up its simulated time.
	OverBudget
)

// Verdict is a cause with its evidence.
type Verdict struct {
	Cause Cause
	// Node is the adapter that is Stuck.
	Node int
	// Cycles is for how long it has been Stuck, or all have been Repeating.
	Cycles uint64
}

// Watchdog follows the work that the adapters do, and the signs that it gets them anywhere.
type Watchdog struct {
	patience uint64
	// busy counts cycles in which some adapter had work; lastProgress is its value at the last sign of progress.
	busy, lastProgress uint64
	excusedUntil       uint64
	// recentFrames is a cache of checksums.
	recentFrames [1 << 14]uint32
}

// New returns a watchdog that bears with so many busy cycles without progress.
func New(patience uint64) *Watchdog { return &Watchdog{patience: patience} }

// Worked adds the busy cycles of a window that ended at now.
func (w *Watchdog) Worked(cycles, now uint64) {
	if w.busy += cycles; now < w.excusedUntil {
		w.Progressed()
	}
}

// Progressed notes something new: a write to memory, or input from outside.
func (w *Watchdog) Progressed() { w.lastProgress = w.busy }

// Excuse expects no progress before a cycle, since a fault delays something until then.
func (w *Watchdog) Excuse(until uint64) { w.excusedUntil = max(w.excusedUntil, until) }

// fastCRC is the polynomial that processors have an instruction for.
var fastCRC = crc32.MakeTable(crc32.Castagnoli)

// SawFrame counts a frame as progress unless it is a repeat. The headers and the ICRC tell.
func (w *Watchdog) SawFrame(frame []byte) {
	sum := crc32.Update(crc32.Checksum(frame[:min(len(frame)-4, 54)], fastCRC), fastCRC, frame[len(frame)-4:])
	if slot := &w.recentFrames[sum%uint32(len(w.recentFrames))]; *slot != sum {
		*slot = sum
		w.Progressed()
	}
}

// Wait is what the watchdog keeps of one wait.
type Wait struct {
	// Budget is the cycle at which it fails, or clock.Never.
	Budget uint64
	// hopeful is one that may end whatever the adapters do.
	hopeful bool
	busy    uint64
}

// Begin starts a wait that only the adapters can end.
func (w *Watchdog) Begin(budget uint64) Wait { return Wait{Budget: budget, busy: w.busy} }

// BeginHopeful starts one that time itself or somebody else may end. It fails only if an adapter is Stuck.
func (w *Watchdog) BeginHopeful() Wait { return Wait{Budget: clock.Never, hopeful: true, busy: w.busy} }

// Judge looks at a wait that has not ended. idle says that nothing is left to
// happen. still has, for each of the waiter's adapters, the busy cycles in a row
// in which no port moved; for any other, 0.
func (w *Watchdog) Judge(wait Wait, now uint64, idle bool, still []uint64) Verdict {
	fruitless := w.busy - max(w.lastProgress, wait.busy)
	if limit := min(stuckCycles, w.patience); fruitless >= limit {
		for node, cycles := range still {
			if cycles >= limit {
				return Verdict{Cause: Stuck, Node: node, Cycles: cycles}
			}
		}
	}
	switch {
	case wait.hopeful:
	case idle:
		return Verdict{Cause: Idle}
	case now >= wait.Budget:
		return Verdict{Cause: OverBudget}
	case fruitless >= w.patience:
		return Verdict{Cause: Repeating, Cycles: fruitless}
	}
	return Verdict{}
}
