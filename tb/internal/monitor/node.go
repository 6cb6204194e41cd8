package monitor

import (
	"math"
	"slices"
	"time"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/probe"
)

const never = time.Duration(math.MaxInt64)

// node is what the monitor keeps about one adapter. A spell is the time from one rest to the next.
type node struct {
	*Monitor
	*probe.Adapter

	queues map[*probe.QP]*queue
	rings  map[*probe.CQ]*ring
	pools  map[*probe.RecvQueue]*pool
	// Those that this spell has touched.
	activeQueues []*queue
	activeRings  []*ring
	activePools  []*pool

	regions    regions
	placements placements
	sources    sources
	atomics    atomics
	loops      []*loop
	backlog    backlog
	// early holds this spell's packets for QPs that were not ready.
	early   []arrival
	command command
	alarms  alarms
	irq     interrupt
	tally   tally
	records records
	stall   stall
	pauses  pauses
	notices notices

	compCounters compCounters

	resting bool
	// woke is the time of the spell's first event.
	woke time.Duration
	// upset is set once a QP has failed or been changed in this spell.
	upset bool

	// For diagnosis.
	stray      *cosim.StrayAccess
	lastAction cosim.EventKind
	lastActed  time.Duration
}

func newNode(m *Monitor, a *probe.Adapter) *node {
	return &node{
		Monitor: m, Adapter: a,
		queues: map[*probe.QP]*queue{}, rings: map[*probe.CQ]*ring{}, pools: map[*probe.RecvQueue]*pool{},
		regions: regions{
			byKey: map[uint32]*region{}, byNumber: map[uint16]*region{},
			windows: map[uint32]*window{}, windowByNumber: map[uint16]*window{},
		},
		compCounters: compCounters{byNumber: map[int]*compCounter{}, attached: map[uint16]layout.Attachments{}},
		notices:      notices{byQP: map[uint16]*notice{}},
		alarms:       alarms{next: never, cycle: time.Microsecond},
	}
}

func (n *node) see(s *probe.Sighting) {
	switch s.Kind {
	case cosim.Mapped, cosim.Unmapped, cosim.QueueDepth:
		return
	case cosim.Stalled:
		n.stalled(s)
		return
	}
	if n.Restarted {
		n.tally.lost = true // no port shows which frames came before the counters were cleared
	}
	n.checkPurge()
	n.checkEviction()
	n.checkAlarms()
	if n.resting && s.Kind != cosim.RegisterRead && s.Kind != cosim.Settled {
		n.resting, n.woke = false, s.Time
	}
	for _, r := range s.Learned {
		n.learned(r)
	}
	switch s.Kind {
	case cosim.RegisterWrite:
		n.congestionWritten(s)
		n.registerWritten(s)
	case cosim.RegisterRead:
		n.registerRead(s)
		n.checkCongestionCounter(s)
	case cosim.ReadIssued:
		n.readIssued(s)
	case cosim.ReadDone:
		n.readDone(s)
	case cosim.WriteIssued:
		n.writeIssued(s)
	case cosim.WriteLanded:
		n.writeLanded(s)
	case cosim.FrameSent:
		n.sent(s)
	case cosim.FrameDelivered:
		n.delivered(s)
	case cosim.Interrupt:
		n.interrupted(s.Value != 0)
	case cosim.Settled:
		n.settle()
	}
	if s.Kind == cosim.ReadIssued || s.Kind == cosim.WriteIssued || s.Kind == cosim.FrameSent {
		n.lastAction, n.lastActed = s.Kind, s.Time
	}
}

func (n *node) registerWritten(s *probe.Sighting) {
	switch {
	case s.Command != nil:
		n.startCommand(s)
	case s.Address == layout.RegCQDoorbell:
		bell := layout.CQDoorbellFromWord(s.Value)
		if ring := n.ring(n.CQ(bell.CQ)); ring != nil {
			ring.rung(bell)
		}
	case s.Address == layout.RegStallLimit && n.Identity.CommandsPassFrames:
		n.stall.limit = time.Duration(s.Value) * timerTick
	case s.RecvQueue != nil:
		n.pool(s.RecvQueue).rung = s.Time
		n.queue(n.QP(uint32(s.RecvQueue.Number))) // in ERR it must flush
	case s.QP != nil:
		n.queue(s.QP).counted.posted(s.Requests)
	}
}

func (n *node) readIssued(s *probe.Sighting) {
	if s.ID == probe.ReadAtomic {
		n.atomicReadIssued(s)
	}
}

func (n *node) readDone(s *probe.Sighting) {
	n.burstEnded(s)
	switch s.ID {
	case probe.ReadPayload:
		n.gathered(s)
	case probe.ReadAtomic:
		n.atomicRead(s)
	default:
		n.fetched(s)
	}
}

func (n *node) writeIssued(s *probe.Sighting) {
	if s.ID == probe.WritePayload {
		n.placing(s)
	} else {
		n.reported(s, n.queue(s.QP))
	}
}

func (n *node) writeLanded(s *probe.Sighting) {
	n.burstEnded(s)
	if s.ID == probe.WritePayload {
		n.placed(s)
	} else {
		n.reportLanded(s, n.queue(s.QP))
	}
}

func (n *node) burstEnded(s *probe.Sighting) {
	if s.Stray && n.stray == nil {
		n.stray = &cosim.StrayAccess{Node: s.Port, Time: s.Time, Address: s.Address, Write: s.Kind == cosim.WriteLanded}
	}
	if s.Failed {
		n.tally.add(layout.CounterBusErrors, 1)
	}
}

// fetched judges the read of WQEs.
func (n *node) fetched(s *probe.Sighting) {
	switch q := n.queue(s.QP); {
	case !s.InRing:
		n.fail(ruleProtection, "fetched %d bytes at %#x, which no ring of WQEs holds", s.Length, s.Address)
	case q != nil && q.retired:
		q.fail(ruleProtection, "fetched a WQE after its reset had ended")
	}
	for _, r := range s.Receives {
		n.pool(r.Queue).fetched(r)
	}
}

// learned follows a WQE that has crossed a port for the first time.
func (n *node) learned(r *probe.Request) {
	q := n.queue(r.QP)
	if !r.Fetches() && len(r.SGEs) > 0 {
		n.addSource(source{queue: q, buffer: q.local(r), spans: r.Spans, request: r})
	}
	if r.Local() {
		q.send.learnLocal(r)
	}
	if r.Loops() {
		n.addLoop(q, r)
	}
}

// settle makes the demands of a rest.
func (n *node) settle() {
	if n.resting {
		return
	}
	n.endCommand()
	n.settleLoops()
	n.settlePauses()
	n.settleNotices()
	for _, ring := range n.activeRings {
		ring.checkAtRest()
	}
	for _, q := range n.activeQueues {
		q.settle()
	}
	n.settleCompCounters()
	for _, pool := range n.activePools {
		pool.settle()
	}
	n.settleInterrupt()
	for _, ring := range n.activeRings {
		ring.settle()
	}
	n.setAlarms()
	n.activeQueues, n.activeRings, n.activePools = emptied(n.activeQueues), emptied(n.activeRings), emptied(n.activePools)
	n.placements.permits, n.atomics.pending, n.early = emptied(n.placements.permits), emptied(n.atomics.pending), emptied(n.early)
	for _, l := range n.loops {
		if l.message.atomic != nil {
			n.atomics.watch(l.message.atomic)
		}
	}
	n.backlog.freed = n.backlog.arrived
	n.resting, n.upset = true, false
}

// emptied keeps a list's room, and lets go of what it held.
func emptied[T any](list []T) []T {
	clear(list)
	return list[:0]
}

// rest returns a list without its first element, and lets go of that. A short
// list keeps its room, so that a queue that is seldom long allocates nothing.
func rest[T any](list []T) []T {
	if len(list) <= 4 {
		return slices.Delete(list, 0, 1)
	}
	clear(list[:1])
	return list[1:]
}
