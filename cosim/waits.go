package cosim

import (
	"fmt"
	"slices"
	"time"

	"github.com/hcasim/hcasim/cosim/internal/clock"
	"github.com/hcasim/hcasim/cosim/internal/watchdog"
	"github.com/hcasim/hcasim/cosim/internal/wire"
)

const maxWaiters = 1 << 14

// waiter is a request that is answered once time has moved.
type waiter struct {
	watchdog.Wait
	session *session
	id      uint64
	// A run ends at cycle until, or at a wake.
	until     uint64
	untilWake bool
	seenWakes uint64
	// A read of a node's register has a serial, not 0, and ends when its value has returned.
	node          int
	serial, value uint64
	returned      bool
}

func (w *waiter) over(now uint64) bool {
	return w.returned || now >= w.until || w.untilWake && w.session.wakes > w.seenWakes
}

// beginWait is for one that has no end in time. While time moves by itself, another client may always end it.
func (d *desk) beginWait(budget uint64) watchdog.Wait {
	if d.config.FreeRunning {
		return d.machine.watchdog.BeginHopeful()
	}
	return d.machine.watchdog.Begin(budget)
}

func (d *desk) runner(c *session, id uint64, run *wire.Run) waiter {
	m := d.machine
	bounded := func(ns uint64) time.Duration { return time.Duration(min(ns, uint64(clock.MaxTime))) }
	w := waiter{session: c, id: id, until: clock.Never, untilWake: run.UntilWake, seenWakes: run.SeenWakes}
	switch {
	case run.DurationNs != 0:
		w.Wait, w.until = m.watchdog.BeginHopeful(), m.now+m.clock.Cycles(bounded(run.DurationNs))
	case d.config.WaitBudget != 0:
		w.Wait = d.beginWait(m.clock.Cycles(bounded(run.BeganNs) + d.config.WaitBudget))
	default:
		w.Wait = d.beginWait(clock.Never)
	}
	return w
}

func (d *desk) reader(c *session, id uint64, read *wire.ReadRegister) waiter {
	d.registerReads++
	d.machine.readRegister(int(read.Node), read.Offset, d.registerReads)
	return waiter{Wait: d.beginWait(clock.Never), session: c, id: id, until: clock.Never, node: int(read.Node), serial: d.registerReads}
}

func (d *desk) addWaiter(w waiter) error {
	if len(d.waiters) == maxWaiters {
		return fmt.Errorf("more than %d waits are under way", maxWaiters)
	}
	d.waiters = append(d.waiters, w)
	return nil
}

func (d *desk) returnRegister(serial, value uint64) {
	d.finishPeeks(func(p *peek) (bool, error) { return p.take(serial, value), nil })
	for i := range d.waiters {
		if w := &d.waiters[i]; w.serial == serial {
			w.value, w.returned = value, true
		}
	}
}

// finishWaiters answers and forgets those that are over.
func (d *desk) finishWaiters(over func(*waiter) (bool, *wire.Error)) {
	kept := d.waiters[:0]
	for i := range d.waiters {
		w := &d.waiters[i]
		if done, failure := over(w); done {
			d.answer(w.session, w.id, w.value, failure)
		} else {
			kept = append(kept, *w)
		}
	}
	d.waiters = kept
}

// nextDeadline returns the first cycle at which some waiter ends anyway.
func (d *desk) nextDeadline() uint64 {
	next := uint64(clock.Never)
	for i := range d.waiters {
		next = min(next, d.waiters[i].until, d.waiters[i].Budget)
	}
	return next
}

// reviewWaiters answers those that have what they waited for, or never will.
func (d *desk) reviewWaiters() {
	// A client that is asleep may yet post something.
	idle := d.machine.next() == clock.Never && !slices.ContainsFunc(d.waiters, func(w waiter) bool { return w.until != clock.Never })
	d.finishWaiters(func(w *waiter) (bool, *wire.Error) {
		if w.over(d.machine.now) {
			return true, nil
		}
		stall := d.judge(w, idle)
		return stall != nil, stall
	})
	d.dismissBroken()
}

// judge returns why a wait cannot finish, or nil if it may.
func (d *desk) judge(w *waiter, idle bool) *wire.Error {
	m := d.machine
	stall := func(code wire.Error_Code, format string, arguments ...any) *wire.Error {
		return &wire.Error{Code: code, Message: fmt.Sprintf("at %v, ", m.time()) + fmt.Sprintf(format, arguments...)}
	}
	// Another client's adapter is not this one's concern.
	var still [MaxNodes]uint64
	for node, owner := range d.owners {
		if owner == w.session {
			still[node] = m.adapters.Status(node).Still
		}
	}
	switch verdict := m.watchdog.Judge(w.Wait, m.now, idle, still[:len(d.owners)]); {
	case verdict.Cause == watchdog.Stuck:
		return stall(wire.Error_STALLED_STUCK, "the RTL of %s has stopped moving: it is not idle, yet no port has moved for %d cycles",
			PortName(verdict.Node), verdict.Cycles)
	case m.now >= m.clock.Cycles(clock.MaxTime):
		return stall(wire.Error_STALLED_OVER_BUDGET, "simulated time has reached its end")
	case verdict.Cause == watchdog.Idle:
		return stall(wire.Error_STALLED_IDLE, "no adapter has work or a running timer")
	case verdict.Cause == watchdog.OverBudget:
		return stall(wire.Error_STALLED_OVER_BUDGET, "it has used its budget of %v of simulated time", d.config.WaitBudget)
	case verdict.Cause == watchdog.Repeating:
		return stall(wire.Error_STALLED_REPEATING, "the adapters have written no memory and sent nothing new in %d busy cycles", verdict.Cycles)
	}
	return nil
}
