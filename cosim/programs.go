package cosim

import (
	"fmt"
	"slices"
	"time"

	"github.com/hcasim/hcasim/cosim/internal/clock"
	"github.com/hcasim/hcasim/cosim/internal/keeper"
	"github.com/hcasim/hcasim/cosim/internal/model"
	"github.com/hcasim/hcasim/cosim/internal/socket"
)

// programs paces a free-running machine by the programs that run on its clock, in place of the wall.
type programs struct {
	*keeper.Keeper
	desk  *desk
	inbox *inbox
	doors []*socket.Door
	// answers is the desk's count when the keeper was last asked.
	answers uint64
}

func newPrograms(config Config, d *desk, in *inbox) (*programs, error) {
	p := &programs{desk: d, inbox: in}
	var err error
	p.Keeper, err = keeper.New(keeper.Config{
		Path: config.Programs.Path, PostCost: config.Programs.PostCost, PollCost: config.Programs.PollCost, Owed: p.owed, Log: config.Log,
	})
	if err != nil {
		return nil, fmt.Errorf("the simulated clock: %w", err)
	}
	return p, nil
}

func (p *programs) owed(pid int) (answers int) {
	for i := range p.desk.waiters {
		if p.desk.waiters[i].session.pid == pid {
			answers++
		}
	}
	return answers
}

// drained looks in the order in which a request travels, so that none slips by.
func (p *programs) drained() bool {
	return !slices.ContainsFunc(p.doors, func(door *socket.Door) bool { return !door.Drained() }) &&
		!slices.ContainsFunc(p.desk.sessions, p.awaitsServer) && p.inbox.empty()
}

// The console takes no time, but for the registers that it reads.
func (p *programs) awaitsServer(c *session) bool {
	drained := c.conn.Drained()
	if c.consults.Load() {
		return len(p.desk.peeks) == 0
	}
	return !drained
}

// hold returns a pause unless time may move, and otherwise the cycle by which it must stop again.
func (p *programs) hold(deadline uint64) (pause time.Duration, until uint64) {
	m := p.desk.machine
	p.Sweep()
	if first := p.Deadline(); first <= m.time() {
		// A thread has begun to wait for a time that came as it did so.
		p.wake(news{})
		return time.Nanosecond, 0
	} else if first != keeper.Never {
		deadline = min(deadline, m.clock.Cycles(first))
	}
	start := min(m.next(), deadline)
	if start == clock.Never {
		p.Idle()
		return forever, 0
	}
	if p.answers != p.desk.answers {
		p.answers = p.desk.answers
		p.Unsettle()
	}
	for node, owner := range p.desk.owners {
		m.hosts.Heed(node, owner != nil && p.Naps(owner.pid))
	}
	if pause = p.Hold(m.clock.Time(start-min(start, m.now)), p.drained); pause != 0 {
		p.desk.reassure(nil)
	}
	return pause, deadline
}

// wake tells the programs of the time, and of what a window has brought.
func (p *programs) wake(news news) {
	m, next := p.desk.machine, keeper.Never
	if cycle := min(m.next(), p.desk.nextDeadline()); cycle != clock.Never {
		next = m.clock.Time(cycle)
	}
	p.Wake(m.time(), next, func(pid int) bool {
		for _, arrival := range news.arrivals {
			if arrival.Kind == model.WriteIssued && p.desk.owners[arrival.Node].pid == pid {
				return true
			}
		}
		return false
	})
}
