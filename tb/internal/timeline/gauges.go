package timeline

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/internal/ethernet"
	"github.com/hcasim/hcasim/tb/internal/probe"
)

// rateWindow is the least time over which a QP's rate is measured.
const rateWindow = 10 * time.Microsecond

// A gauge is one curve of an adapter. number is a priority or a QP.
type gauge struct {
	port   int
	kind   gaugeKind
	number int
}

type gaugeKind uint8

const (
	queueDepth gaugeKind = iota
	pausedPriority
	pausedLink
	pausingPeer
	sendRate
)

func (g gauge) describe() (name, unit string) {
	switch g.kind {
	case queueDepth:
		return "switch queue", "bytes"
	case pausedPriority:
		return fmt.Sprintf("priority %d", g.number), "paused"
	case pausedLink:
		return "link", "paused"
	case pausingPeer:
		return "its peer", "paused"
	}
	return fmt.Sprintf("QP %#x", g.number), "Gb/s"
}

type sample struct {
	gauge
	time  time.Duration
	value float64
}

// gauges records queue depths, pauses and rates, in a simulation that has flow control, DCQCN, a rate limit or a bounded queue.
type gauges struct {
	samples []sample
	// Beyond limit samples it stops, or with forgets drops the older half.
	limit   int
	forgets bool
	queued  bool
	// open has the curves that fall to zero unless more comes.
	open map[gauge]*stretch
}

// stretch is a pause, or the bytes of a QP's frames since the one that ended at from.
type stretch struct {
	from, until time.Duration
	bytes       int
}

func recordGauges(p *probe.Probe, limit int, forgets bool) *gauges {
	g := &gauges{limit: limit, forgets: forgets, open: map[gauge]*stretch{}}
	p.Listen(g.see)
	return g
}

func (g *gauges) add(of gauge, at time.Duration, value float64) {
	if len(g.samples) >= g.limit && g.forgets {
		g.samples = slices.Delete(g.samples, 0, g.limit/2)
	}
	if len(g.samples) < g.limit {
		g.samples = append(g.samples, sample{of, at, value})
	}
}

func (g *gauges) see(s *probe.Sighting) {
	switch c := &s.Adapter.Congestion; {
	case s.Kind == cosim.QueueDepth:
		g.queued = true
		g.add(gauge{port: s.Port, kind: queueDepth}, s.Time, float64(s.Length))
	case s.Pause != nil && s.Kind == cosim.FrameSent:
		g.pause(gauge{port: s.Port, kind: pausingPeer}, s.Time, s.Time+c.PauseTime(int(slices.Max(s.Pause.Quanta[:]))))
	case s.Pause != nil && c.Obeys(s.Pause) && s.Pause.Plain:
		g.pause(gauge{port: s.Port, kind: pausedLink}, s.Time, c.Pauses[0].Until)
	case s.Pause != nil && c.Obeys(s.Pause):
		for priority := range ethernet.Priorities {
			if s.Pause.Covers(priority) && c.Pauses[priority].Until >= s.Time {
				g.pause(gauge{s.Port, pausedPriority, priority}, s.Time, c.Pauses[priority].Until)
			}
		}
	case s.Kind != cosim.FrameSent || s.QP == nil || s.Frame.Opcode == roce.CNP || s.Frame.Opcode == roce.Acknowledge:
	case g.queued || c.Lossless() || c.DCQCN.React || s.QP.Pacing.Limit.Rate != 0:
		g.sent(gauge{s.Port, sendRate, int(s.QP.Number)}, s)
	}
}

func (g *gauges) pause(of gauge, now, until time.Duration) {
	open := g.open[of]
	if open != nil && open.until < now {
		g.add(of, open.until, 0)
	}
	if open == nil || open.until < now {
		g.add(of, now, 1)
	}
	g.open[of] = &stretch{until: until}
}

// sent measures from the end of one frame to the end of another, so a paced QP shows its rate however few frames a window has.
func (g *gauges) sent(of gauge, s *probe.Sighting) {
	open := g.open[of]
	if open == nil {
		g.open[of] = &stretch{from: s.Time, until: s.Time}
		return
	}
	if open.bytes, open.until = open.bytes+len(s.Data)+ethernet.OverheadBytes, s.Time; open.until-open.from >= rateWindow {
		g.add(of, open.from, open.gbps())
		open.from, open.bytes = s.Time, 0
	}
}

func (s *stretch) gbps() float64 { return 8 * float64(s.bytes) / float64(s.until-s.from) }

// events closes the curves, and returns them as counters of the trace.
func (g *gauges) events() []traceEvent {
	samples := slices.Clone(g.samples)
	for _, of := range slices.SortedFunc(maps.Keys(g.open), func(a, b gauge) int {
		return cmp.Or(a.port-b.port, int(a.kind)-int(b.kind), a.number-b.number)
	}) {
		open := g.open[of]
		if open.bytes > 0 {
			samples = append(samples, sample{of, open.from, open.gbps()})
		}
		samples = append(samples, sample{of, open.until, 0})
	}
	slices.SortStableFunc(samples, func(a, b sample) int { return cmp.Compare(a.time, b.time) })
	events := make([]traceEvent, len(samples))
	for i, s := range samples {
		name, unit := s.describe()
		events[i] = traceEvent{Name: name, Phase: "C", Time: microseconds(s.time), Process: s.port + 1, Args: map[string]any{unit: s.value}}
	}
	return events
}
