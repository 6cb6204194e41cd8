package cosim

import (
	"cmp"
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hcasim/hcasim/cosim/internal/model"
)

// simulation moves time in windows. Whatever an adapter does takes at least
// lookahead cycles to reach a host or another adapter, so within a window each
// runs by itself, and all that can wake a client is known before the window starts.
type simulation struct {
	config Config
	clock  clock
	// In cycles: to or from a host, there and back for a read, and over the link.
	oneWay, readLatency, linkDelay, lookahead uint64

	// now is the first cycle that has not been simulated.
	now       uint64
	published *atomic.Int64
	stopped   <-chan struct{}

	groups   []*group
	nodes    []*node
	agenda   agenda
	outputs  []model.Output
	sessions []*session
	trace    tracer
	strays   []StrayAccess
	timeout  *time.Timer

	ethernetSwitch
	waits

	// idleSince is the wall time up to which free-running time has been accounted for; zero while there is work.
	idleSince time.Time
}

func newSimulation(ctx context.Context, config Config) (*simulation, error) {
	groups, err := buildModels(ctx, config)
	if err != nil {
		return nil, err
	}
	s := &simulation{config: config, clock: clock(config.ClockMHz), groups: groups, timeout: time.NewTimer(0)}
	s.oneWay = s.clock.cycles((config.Host.ReadLatency + 1) / 2)
	s.readLatency = max(s.clock.cycles(config.Host.ReadLatency), s.oneWay+1)
	s.linkDelay = s.clock.cycles(config.Link.Delay)
	s.lookahead = min(s.oneWay, s.readLatency-s.oneWay, s.linkDelay)
	s.trace.observer = config.Observer
	s.link, s.learned = config.Link, map[[6]byte]*port{}

	for _, g := range groups {
		if err := g.open(config); err != nil {
			return nil, errors.Join(err, closeModels(groups))
		}
	}
	if s.capture, err = newCapture(config.Pcap); err != nil {
		return nil, errors.Join(err, closeModels(groups))
	}
	for index := range config.Nodes {
		g := groups[slices.IndexFunc(groups, func(g *group) bool { return g.has(index) })]
		n := &node{
			port: s.newPort(index), group: g, beatBytes: uint64(g.model.BeatBytes()), next: model.Never,
			lateness: rand.New(rand.NewPCG(config.Seed, uint64(index)<<32|1)),
		}
		n.node = n
		s.nodes = append(s.nodes, n)
	}
	return s, nil
}

func (s *simulation) close() error {
	s.trace.flush()
	return errors.Join(s.capture.finish(), closeModels(s.groups))
}

// forever is the pause of a simulation that only a letter can move.
const forever = time.Duration(math.MaxInt64)

// turn acts on letters and simulates at most one window. It returns how long,
// in wall time, there is nothing to do.
func (s *simulation) turn(letters []letter) (pause time.Duration, err error) {
	s.followWallClock()
	for _, l := range letters {
		s.open(l)
		s.dismissBroken()
	}
	s.reviewWaiters()
	s.dismissBroken()

	start := min(s.nextActivity(), s.nextDeadline())
	switch {
	case !s.config.FreeRunning && len(s.waiters) == 0, start == model.Never:
		s.idleSince = time.Time{}
		return forever, nil
	case s.config.FreeRunning && start > s.now:
		return s.pauseUntil(start), nil
	}
	s.idleSince = time.Time{}
	err = s.window(min(start, s.clock.cycles(maxTime)))
	s.trace.flush()
	return 0, err
}

// followWallClock lets a free-running simulation that has no work skip as much time as has really passed.
func (s *simulation) followWallClock() {
	if !s.idleSince.IsZero() {
		wall := time.Now()
		passed := max(s.clock.cycles(wall.Sub(s.idleSince)), 1) - 1
		if passed > 0 {
			s.setNow(min(s.now+passed, s.nextActivity(), s.nextDeadline()))
			s.idleSince = wall
		}
	}
}

func (s *simulation) pauseUntil(cycle uint64) time.Duration {
	const shortestSleep = 20 * time.Microsecond
	if s.idleSince.IsZero() {
		s.idleSince = time.Now()
	}
	if pause := s.clock.time(min(cycle-s.now, s.clock.cycles(time.Hour))); pause >= shortestSleep {
		return pause
	}
	return 0
}

func (s *simulation) setNow(cycle uint64) {
	s.now = cycle
	s.published.Store(int64(s.clock.time(cycle)))
}

func (s *simulation) nextActivity() uint64 {
	next := s.agenda.next()
	for _, n := range s.nodes {
		next = min(next, n.next)
	}
	return next
}

// window simulates from now, through the idle cycles before start, to a little after it.
func (s *simulation) window(start uint64) error {
	// With NoSkip, an idle stretch must not keep letters waiting.
	const longestStretch = 4096
	end := min(start+s.lookahead, s.nextDeadline())
	if s.config.NoSkip && start > s.now+longestStretch {
		end = s.now + longestStretch
	}
	for s.agenda.next() < end {
		t := s.agenda.pop()
		if due := t.due; s.arrive(t) {
			end = due + 1
		}
	}
	// Clients serve their memory while the adapters run.
	for _, n := range s.nodes {
		s.requestDMA(n)
	}
	failure := s.runModels(end)
	for _, n := range s.nodes {
		s.collectDMA(n)
		s.returnReads(n)
	}
	for i := range s.outputs {
		s.react(&s.outputs[i])
	}
	s.setNow(end)
	s.announceInterrupts()
	return failure
}

func (s *simulation) runModels(end uint64) error {
	s.outputs = s.outputs[:0]
	var failure error
	var busy uint64
	for _, g := range s.groups {
		due := g.pushed || s.config.NoSkip
		for _, n := range s.nodes {
			due = due || n.group == g && n.next < end
		}
		if !due {
			continue
		}
		var err error
		s.outputs, err = g.model.Run(end, s.outputs)
		failure, g.pushed = cmp.Or(failure, err), false
		for _, n := range s.nodes {
			if n.group == g {
				status := g.model.Status(n.number)
				busy = max(busy, status.Busy-n.busy)
				n.next, n.busy, n.still, n.stats.Evaluated = status.Next, status.Busy, status.Still, status.Evaluated
			}
		}
	}
	s.busy += busy
	slices.SortStableFunc(s.outputs, func(a, b model.Output) int {
		return cmp.Or(cmp.Compare(a.Cycle, b.Cycle), cmp.Compare(a.Node, b.Node))
	})
	return failure
}

// arrive ends a transit, and reports whether a client may be waiting for it.
func (s *simulation) arrive(t *transit) (wakes bool) {
	n := t.port.node
	switch t.record.Kind {
	case model.ReadIssued:
		s.sampleRead(n, t)
		return false
	case model.WriteIssued:
		wakes = s.landWrite(n, t)
	case model.RegisterRead:
		wakes = true
		s.returnRegister(t.record)
	case model.Interrupt:
		wakes = t.record.Value != 0
		n.setInterrupt(wakes)
	case model.FrameOut:
		s.forward(t.port, t.due, t.record.Start, t.data)
	case model.FrameIn:
		wakes = true
		s.deliverOutside(t)
	}
	s.agenda.recycle(t)
	return wakes
}

// react answers what crossed a port of an adapter.
func (s *simulation) react(out *model.Output) {
	n := s.nodes[out.Node]
	switch out.Kind {
	case model.RegisterWrite:
		n.posted--
		n.stats.RegisterWrites++
		s.observeRecord(RegisterWrite, out.Cycle, out.Record, nil)
	case model.RegisterRead:
		s.agenda.add(out.Cycle+s.oneWay, &n.port, out.Record, nil)
		s.observeRecord(RegisterRead, out.Cycle, out.Record, nil)
	case model.ReadIssued:
		n.stats.DMAReads++
		s.issue(n, out, Reads, &n.lastRead[out.ID])
		s.observeRecord(ReadIssued, out.Cycle, out.Record, nil)
	case model.ReadData:
		s.observeRecord(ReadDone, out.Cycle, out.Record, out.Data)
	case model.WriteIssued:
		n.stats.DMAWrites++
		s.issue(n, out, Writes, &n.lastWrite[out.ID])
		s.observeRecord(WriteIssued, out.Cycle, out.Record, out.Data)
	case model.WriteResponse:
		s.observeRecord(WriteAnswered, out.Cycle, out.Record, nil)
	case model.FrameOut:
		n.stats.FramesSent++
		s.forward(&n.port, out.Cycle, out.Start, out.Data)
	case model.FrameIn:
		n.stats.FramesReceived++
		s.observeRecord(FrameDelivered, out.Cycle, out.Record, out.Data)
	case model.Interrupt:
		s.agenda.add(out.Cycle+s.oneWay, &n.port, out.Record, nil)
		s.observe(out.Cycle, Event{Kind: Interrupt, Port: n.number, Value: out.Value})
	case model.Settled:
		s.observe(out.Cycle, Event{Kind: Settled, Port: n.number})
	}
}
