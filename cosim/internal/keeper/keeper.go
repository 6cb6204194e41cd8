// Package keeper keeps time for programs whose clocks are the simulation's. It says
// when time may move, which is when none of their threads can do anything before it
// has, and wakes those whose time has come. Its other half is capi/clock, in their processes.
package keeper

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"sync"
	"time"

	"github.com/hcasim/hcasim/cosim/internal/clock"
	"github.com/hcasim/hcasim/cosim/internal/procfs"
)

// Never is the deadline of programs that wait for no time.
const Never = time.Duration(math.MaxInt64)

// Config describes a keeper.
type Config struct {
	// Path is the file to make, by which programs join.
	Path               string
	PostCost, PollCost time.Duration
	// Owed returns how many answers, each of which takes simulated time, a process is waiting for.
	Owed func(pid int) int
	Log  io.Writer
}

// Keeper is for one goroutine at a time, but for Ring.
type Keeper struct {
	config Config
	table  *table
	census census
	// heard is the bell's count when the table was last read.
	heard uint32
	// In wall time: when all were last found waiting, if none has been woken since; since when time has been
	// held; since when only by duties; and when the threads that have ended were last removed.
	settledAt, heldSince, dutifulSince, sweptAt time.Time
	complained, toldOfEnd                       bool

	// mapped keeps the table from being unmapped under Ring.
	mapped sync.RWMutex
}

// New makes the table, with the time at 0.
func New(config Config) (*Keeper, error) {
	births, err := procfs.OpenBirths()
	if err != nil {
		return nil, err
	}
	table, err := createTable(config)
	if err != nil {
		return nil, errors.Join(err, births.Close())
	}
	return &Keeper{config: config, table: table, census: census{threads: map[int]*thread{}, processes: map[int]*member{}, births: births}}, nil
}

// Close wakes all who wait, and leaves the programs to the wall's clock.
func (k *Keeper) Close() error {
	word(&k.table.simulator).Store(0)
	slots := k.table.inUse()
	for i := range slots {
		if state := word(&slots[i].state).Load(); waits(state) && long(&slots[i].until).Load() <= uint64(clock.MaxTime) {
			slots[i].release(state)
		}
	}
	k.mapped.Lock()
	defer k.mapped.Unlock()
	err := k.table.unmap()
	k.table = nil
	return errors.Join(err, os.Remove(k.config.Path), k.census.close())
}

// Ring ends a Rest.
func (k *Keeper) Ring() {
	k.mapped.RLock()
	defer k.mapped.RUnlock()
	if t := k.table; t != nil {
		if word(&t.bell).Add(1); word(&t.listening).Load() != 0 {
			wake(word(&t.bell))
		}
	}
}

// Listen begins a turn. Whatever rings from now on ends the next Rest at once.
func (k *Keeper) Listen() {
	if bell := word(&k.table.bell).Load(); bell != k.heard {
		k.heard = bell
		k.Unsettle()
	}
}

// Rest blocks until a thread has said something new, but not for long.
func (k *Keeper) Rest(pause time.Duration) {
	word(&k.table.listening).Store(1)
	await(word(&k.table.bell), k.heard, min(pause, sweepEvery))
	word(&k.table.listening).Store(0)
}

// Unsettle says that some thread or goroutine may have been woken.
func (k *Keeper) Unsettle() { k.settledAt = time.Time{} }

// Deadline returns the first time at which a thread is to be woken.
func (k *Keeper) Deadline() time.Duration { return k.first(waits) }

func (k *Keeper) first(among func(state uint32) bool) time.Duration {
	first, slots := Never, k.table.inUse()
	for i := range slots {
		if s := &slots[i]; among(word(&s.state).Load()) && long(&s.until).Load() <= uint64(clock.MaxTime) {
			first = min(first, time.Duration(long(&s.until).Load()))
		}
	}
	return first
}

// Naps reports whether a write to a process's memory would wake a thread.
func (k *Keeper) Naps(pid int) bool {
	slots := k.table.inUse()
	for i := range slots {
		if word(&slots[i].state).Load() == napping && int(slots[i].pid) == pid {
			return true
		}
	}
	return false
}

// Wake sets the programs' clocks. It wakes the threads whose time has come, and those that nap in
// a process whose memory was just written. next is when anything else is due in the simulation.
func (k *Keeper) Wake(now, next time.Duration, written func(pid int) bool) {
	k.table.publish(now, min(next, k.first(func(state uint32) bool { return state == waiting || state == parked })))
	slots := k.table.inUse()
	for i := range slots {
		s := &slots[i]
		state := word(&s.state).Load()
		if state == napping && written(int(s.pid)) {
			word(&s.written).Store(1)
		} else if !waits(state) || long(&s.until).Load() > uint64(now) {
			continue
		}
		s.release(state)
		k.Unsettle()
	}
}

const (
	sweepEvery = 100 * time.Millisecond
	// A verdict holds this long, unless the simulation itself wakes somebody.
	settledFor = time.Millisecond
	// Before a step of this much simulated time, the library's threads are looked at too.
	leap = 2 * time.Millisecond
	// Duties that rest without an answer owed wait for a lock, as a rule. Its holder is owed one soon.
	patienceForStep, patienceForLeap = 200 * time.Microsecond, 50 * time.Millisecond
	complainAfter                    = 10 * time.Second
)

// Sweep frees the slots of the threads that have ended, if that is due.
func (k *Keeper) Sweep() {
	if time.Since(k.sweptAt) < sweepEvery {
		return
	}
	k.sweptAt = time.Now()
	k.census.read(k.table.inUse())
	for _, t := range k.census.threads {
		if t.Status().State == procfs.Gone {
			k.census.remove(t, k.table.inUse())
		}
	}
}

// Idle says that there is no time to move to. It names, once, a thread that waits in vain.
func (k *Keeper) Idle() {
	k.letGo()
	// A later time is a program's way to say never.
	const latestMeant = 10 * uint64(clock.MaxTime)
	slots := k.table.inUse()
	for i := 0; i < len(slots) && !k.toldOfEnd; i++ {
		s := &slots[i]
		if until := long(&s.until).Load(); waits(word(&s.state).Load()) && until > uint64(clock.MaxTime) && until < latestMeant {
			k.toldOfEnd = true
			fmt.Fprintf(k.config.Log, "thread %d of %s waits beyond the end of simulated time, which comes after %d days\n",
				s.tid, procfs.Name(int(s.pid)), clock.MaxTime/(24*time.Hour))
		}
	}
}

func (k *Keeper) letGo() { k.heldSince, k.complained = time.Time{}, false }

// Hold returns 0 if time may move by a step. Otherwise it returns when to ask again, in wall time.
// drained reports whether the simulation has taken in all that the processes have sent it.
func (k *Keeper) Hold(step time.Duration, drained func() bool) time.Duration {
	now := time.Now()
	if step < leap && now.Sub(k.settledAt) < settledFor {
		return 0
	}
	holder, settled := k.settled(now, step >= leap)
	if settled && drained() && word(&k.table.bell).Load() == k.heard {
		k.settledAt, k.dutifulSince = now, time.Time{}
		k.letGo()
		return 0
	}
	if k.heldSince.IsZero() {
		k.heldSince = now
	}
	held := now.Sub(k.heldSince)
	if held > complainAfter && holder != nil && !k.complained {
		k.complained = true
		doing := map[bool]string{false: "computing", true: "stopped"}[holder.Status().State == procfs.Stopped]
		fmt.Fprintf(k.config.Log, "simulated time stands still while thread %d of %s is %s\n", holder.tid, procfs.Name(holder.pid), doing)
	}
	return min(max(held/8, 20*time.Microsecond), 5*time.Millisecond)
}

// settled looks for an instant at which every thread was blocked: two looks between which none has run.
func (k *Keeper) settled(now time.Time, leaping bool) (holder *thread, settled bool) {
	c := &k.census
	c.read(k.table.inUse())
	dutiful, birth := k.dutiful(), c.latestBirth
	for range 4 {
		holder, changed := k.look(now, leaping || dutiful)
		if holder != nil {
			k.dutifulSince = time.Time{}
			return holder, false
		}
		if latest := c.births.Latest(); latest != birth {
			birth = latest
			c.search()
			continue
		}
		if changed {
			continue
		}
		c.latestBirth = birth
		if c.read(k.table.inUse()); !dutiful {
			return nil, !k.dutiful()
		}
		if k.dutifulSince.IsZero() {
			k.dutifulSince = now
		}
		return nil, now.Sub(k.dutifulSince) >= map[bool]time.Duration{false: patienceForStep, true: patienceForLeap}[leaping]
	}
	return nil, false
}

// dutiful reports whether some process has a verb or a goroutine that is not waiting for the simulation.
func (k *Keeper) dutiful() bool {
	for pid, p := range k.census.processes {
		if p.duties > k.config.Owed(pid) {
			return true
		}
	}
	return false
}

// look returns a thread that is not blocked, if there is one, and whether any has run since the last look.
func (k *Keeper) look(now time.Time, atLibrary bool) (holder *thread, changed bool) {
	for _, t := range k.census.threads {
		if t.state == parked || t.state == napping || t.state == library && (!atLibrary || holder != nil) {
			t.since = time.Time{}
			continue
		}
		status := t.Status()
		changed, t.switches = changed || status.Switches != t.switches, status.Switches
		switch status.State {
		case procfs.Gone:
			k.census.remove(t, k.table.inUse())
		case procfs.Asleep:
			t.since = time.Time{}
		case procfs.Stopped:
			holder = t
		case procfs.Running:
			holder = t
			k.examine(t, now)
		}
	}
	return holder, changed
}

// examine has a thread that has made no call for a while find out whether it spins, ever less often.
func (k *Keeper) examine(t *thread, now time.Time) {
	const soonest, rarest = 20 * time.Microsecond, 20 * time.Millisecond
	p, calls := k.census.processes[t.pid], uint32(0)
	if p == nil || !p.joined || t.state != running || t.slot != nil && word(&t.slot.duties).Load() != 0 {
		return
	}
	if t.slot != nil {
		calls = word(&t.slot.calls).Load()
	}
	if t.since.IsZero() || calls != t.calls {
		t.since, t.calls, t.examineAt = now, calls, rarest
		if p.attached {
			t.examineAt = soonest
		}
	}
	if ran := now.Sub(t.since); ran >= t.examineAt {
		t.examineAt = ran + min(max(ran, 200*time.Microsecond), rarest)
		poke(t.pid, t.tid)
	}
}
