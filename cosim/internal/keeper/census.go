package keeper

import (
	"os"
	"time"

	"github.com/hcasim/hcasim/cosim/internal/procfs"
)

// census knows the threads of the processes that are in the table, and of all their descendants.
type census struct {
	threads   map[int]*thread
	processes map[int]*member
	// strangers are the other processes of the machine.
	strangers map[int]bool
	births    procfs.Births
	// latestBirth is that of the last search that can have missed nobody; -1 asks for another.
	latestBirth int
}

type member struct {
	// joined is one that has the clock library, and attached one that has taken an adapter.
	joined, attached bool
	duties           int
}

type thread struct {
	procfs.Thread
	pid, tid int
	// slot is nil until the thread calls the clock library.
	slot     *slot
	state    uint32
	switches int

	// It has been running without a call since then, and will be examined after so long.
	calls     uint32
	since     time.Time
	examineAt time.Duration
}

func (c *census) add(pid, tid int) *thread {
	t := c.threads[tid]
	if t == nil {
		t = &thread{Thread: procfs.Open(pid, tid), pid: pid, tid: tid, switches: -1}
		c.threads[tid] = t
	}
	if c.processes[pid] == nil {
		c.processes[pid], c.latestBirth = new(member), -1
	}
	return t
}

// remove forgets a thread that is gone. The first of a process is the last to go.
func (c *census) remove(t *thread, slots []slot) {
	t.Close()
	delete(c.threads, t.tid)
	if t.tid == t.pid {
		delete(c.processes, t.pid)
	}
	for i := range slots {
		s := &slots[i]
		if state := word(&s.state).Load(); state > claimed && (int(s.tid) == t.tid || int(s.pid) == t.tid) {
			word(&s.state).CompareAndSwap(state, free)
		}
	}
}

// read takes in what the threads have said of themselves.
func (c *census) read(slots []slot) {
	for _, t := range c.threads {
		t.slot, t.state = nil, running
	}
	for _, p := range c.processes {
		*p = member{}
	}
	for i := range slots {
		s := &slots[i]
		state := word(&s.state).Load()
		if state <= claimed {
			continue
		}
		t := c.add(int(s.pid), int(s.tid))
		p := c.processes[int(s.pid)]
		p.joined, p.duties = true, p.duties+int(int32(word(&s.duties).Load()))
		if state == process {
			p.attached = true
		} else {
			t.slot, t.state = s, state
		}
	}
}

// search finds the threads and processes that have yet to call the clock library, or never will.
func (c *census) search() {
	strangers := map[int]bool{os.Getpid(): true}
	for _, pid := range procfs.Processes() {
		if c.processes[pid] == nil && (strangers[pid] || c.strangers[pid] || c.processes[procfs.Look(pid).Parent] == nil) {
			strangers[pid] = true
			continue
		}
		for _, tid := range procfs.Threads(pid) {
			c.add(pid, tid)
		}
	}
	c.strangers = strangers
}

func (c *census) close() error {
	for _, t := range c.threads {
		t.Close()
	}
	return c.births.Close()
}
