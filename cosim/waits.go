package cosim

import (
	"fmt"
	"hash/crc32"
	"slices"
	"time"

	"github.com/hcasim/hcasim/cosim/internal/model"
	"github.com/hcasim/hcasim/cosim/internal/wire"
)

const (
	maxWaiters = 1 << 14
	// stuckCycles is longer than the largest tables take to clear after reset.
	stuckCycles = 50_000
)

// waiter is a request that is answered once time has moved.
type waiter struct {
	session *session
	id      uint64
	// It ends at cycle until, and fails at cycle budget.
	until, budget uint64
	untilWake     bool
	seenWakes     uint64
	// A register read ends when the value with this serial has returned.
	reading       *node
	serial, value uint64
	returned      bool
	// busy is waits.busy when it began.
	busy uint64
}

// waits holds the waiters, and what is needed to tell that one can never end.
type waits struct {
	waiters       []waiter
	registerReads uint64
	// busy counts cycles in which some adapter had work; lastProgress is its value at the last sign of progress.
	busy, lastProgress uint64
	// heldUntil is the cycle up to which a fault delays something, which excuses a lack of progress.
	heldUntil uint64
	// recentFrames is a cache of checksums.
	recentFrames [1 << 14]uint32
}

func (w *waits) progressed() { w.lastProgress = w.busy }

// noteFrame counts a frame as progress unless it is a repeat. The headers and the ICRC tell.
func (w *waits) noteFrame(frame []byte) {
	sum := crc32.Update(crc32.ChecksumIEEE(frame[:min(len(frame)-4, 54)]), crc32.IEEETable, frame[len(frame)-4:])
	if slot := &w.recentFrames[sum%uint32(len(w.recentFrames))]; *slot != sum {
		*slot = sum
		w.progressed()
	}
}

func (s *simulation) waiterFor(c *session, id uint64, run *wire.Run) waiter {
	bounded := func(ns uint64) time.Duration { return time.Duration(min(ns, uint64(maxTime))) }
	w := waiter{session: c, id: id, until: model.Never, budget: model.Never, untilWake: run.UntilWake, seenWakes: run.SeenWakes}
	if run.DurationNs != 0 {
		w.until = s.now + s.clock.cycles(bounded(run.DurationNs))
	} else if s.config.WaitBudget != 0 && !s.config.FreeRunning {
		w.budget = s.clock.cycles(bounded(run.BeganNs) + s.config.WaitBudget)
	}
	return w
}

func (s *simulation) addWaiter(w waiter) error {
	if len(s.waiters) == maxWaiters {
		return fmt.Errorf("more than %d waits are under way", maxWaiters)
	}
	w.busy = s.busy
	s.waiters = append(s.waiters, w)
	return nil
}

func (s *simulation) returnRegister(record model.Record) {
	for i := range s.waiters {
		if w := &s.waiters[i]; w.serial == record.Serial {
			w.value, w.returned = record.Value, true
		}
	}
}

func (s *simulation) cancel(c *session, id uint64) {
	s.finishWaiters(func(w *waiter) (bool, *wire.Error) { return w.session == c && w.id == id && w.reading == nil, nil })
}

// finishWaiters answers and forgets those that are over.
func (s *simulation) finishWaiters(over func(*waiter) (bool, *wire.Error)) {
	kept := s.waiters[:0]
	for i := range s.waiters {
		w := &s.waiters[i]
		if done, failure := over(w); done {
			s.answer(w.session, w.id, w.value, failure)
		} else {
			kept = append(kept, *w)
		}
	}
	s.waiters = kept
}

// nextDeadline returns the first cycle at which some waiter ends anyway.
func (s *simulation) nextDeadline() uint64 {
	next := uint64(model.Never)
	for i := range s.waiters {
		next = min(next, s.waiters[i].until, s.waiters[i].budget)
	}
	return next
}

// reviewWaiters answers those that have what they waited for, or never will.
func (s *simulation) reviewWaiters() {
	if s.now < s.heldUntil {
		s.progressed()
	}
	// A client that is asleep may yet post something.
	idle := s.nextActivity() == model.Never &&
		!slices.ContainsFunc(s.waiters, func(w waiter) bool { return w.until != model.Never })
	s.finishWaiters(func(w *waiter) (bool, *wire.Error) {
		if w.returned || s.now >= w.until || w.untilWake && w.session.wakes > w.seenWakes {
			return true, nil
		}
		stall := s.judge(w, idle)
		return stall != nil, stall
	})
}

// judge returns why a wait cannot finish, or nil if it may.
func (s *simulation) judge(w *waiter, idle bool) *wire.Error {
	stall := func(code wire.Error_Code, format string, arguments ...any) *wire.Error {
		return &wire.Error{Code: code, Message: fmt.Sprintf("at %v, ", s.clock.time(s.now)) + fmt.Sprintf(format, arguments...)}
	}
	fruitless := s.busy - max(s.lastProgress, w.busy)
	if limit := min(stuckCycles, s.config.Patience); fruitless >= limit {
		for _, n := range s.nodes {
			// In a free-running server, another client's adapter is not this one's concern.
			if n.owner == w.session && n.still >= limit {
				return stall(wire.Error_STALLED_STUCK, "the RTL of %s has stopped moving: it is not idle, yet no port has moved for %d cycles",
					PortName(n.number), n.still)
			}
		}
	}
	switch {
	case s.now >= s.clock.cycles(maxTime):
		return stall(wire.Error_STALLED_OVER_BUDGET, "simulated time has reached its end")
	case s.config.FreeRunning, w.until != model.Never:
		return nil
	case idle:
		return stall(wire.Error_STALLED_IDLE, "no adapter has work or a running timer")
	case s.now >= w.budget:
		return stall(wire.Error_STALLED_OVER_BUDGET, "it has used its budget of %v of simulated time", s.config.WaitBudget)
	case fruitless >= s.config.Patience:
		return stall(wire.Error_STALLED_REPEATING, "the adapters have written no memory and sent nothing new in %d busy cycles", fruitless)
	}
	return nil
}
