package cosim

import (
	"math"
	"time"

	"github.com/hcasim/hcasim/cosim/internal/clock"
)

// forever is the pause of a simulation that only a letter can move.
const forever = time.Duration(math.MaxInt64)

// pace has a free-running machine's clock follow the wall's while it has no work.
type pace struct {
	// idleSince is the wall time up to which that has been done; zero while there is work.
	idleSince time.Time
}

// catchUp skips as much idle time as has really passed, but not beyond a deadline.
func (p *pace) catchUp(m *machine, deadline uint64) {
	if p.idleSince.IsZero() {
		return
	}
	wall := time.Now()
	if passed := max(m.clock.Cycles(wall.Sub(p.idleSince)), 1) - 1; passed > 0 {
		m.setNow(min(m.now+passed, m.next(), deadline, m.clock.Cycles(clock.MaxTime)))
		p.idleSince = wall
	}
}

// idleUntil returns for how long the wall must move before a cycle is due.
func (p *pace) idleUntil(m *machine, cycle uint64) time.Duration {
	// Server.Now is as old as the last pause is long.
	const shortest, longest = 20 * time.Microsecond, time.Second
	if cycle == clock.Never && m.noSkip {
		// Each cycle of a night's rest would have to be simulated in the morning.
		p.work()
		return forever
	}
	if p.idleSince.IsZero() {
		p.idleSince = time.Now()
	}
	if pause := m.clock.Time(min(cycle-m.now, m.clock.Cycles(longest))); pause >= shortest {
		return pause
	}
	return 0
}

func (p *pace) work() { p.idleSince = time.Time{} }
