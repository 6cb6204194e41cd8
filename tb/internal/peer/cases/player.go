package cases

import (
	"fmt"
	"maps"
	"math/bits"
	"slices"
	"time"

	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/peer"
	"github.com/hcasim/hcasim/tb/internal/scenario"
)

const (
	psns       = 1 << 24
	maxPayload = 4096
	wordBytes  = 8
)

type frame = scenario.Frame

// player turns moves into steps. It follows what each frame must do to the
// adapter, and owes steps that check it until the next call of check.
type player struct {
	dice
	*Plan
	// queuePair is the one of the move under way.
	*queuePair
	qps    []*queuePair
	memory map[string]*region

	steps []scenario.Step
	// answers are the frames owed, and effects the completions, events and bytes.
	answers []*frame
	effects []scenario.Step
	// counts has the adapter's counters, and unread those that have moved since a step read them.
	counts map[layout.Counter]uint64
	unread map[layout.Counter]bool

	firstMSN roce.PSN
	lastID   uint64
	// streamed is how much of the peer's stream has been used.
	streamed int
	// decisions holds each side of an edge on which a frame has stood.
	decisions map[decision]bool
}

// queuePair is a QP, and what it must have come to.
type queuePair struct {
	scenario.QP
	state layout.State
	responder
	requester
}

type region struct {
	scenario.Region
	bytes []byte
	// named is set once a frame has.
	named bool
}

func newPlayer(plan *Plan, firstMSN roce.PSN) *player {
	p := &player{
		Plan: plan, firstMSN: firstMSN, qps: make([]*queuePair, len(plan.qps)), memory: map[string]*region{},
		counts: map[layout.Counter]uint64{}, unread: map[layout.Counter]bool{}, decisions: map[decision]bool{},
		streamed: psns, // behind the regions' first contents
	}
	for _, r := range plan.regions {
		p.memory[r.Name] = &region{Region: r, bytes: peer.Data(*r.Data, r.Size)}
	}
	return p
}

func (p *player) move(m Move) {
	p.dice = newDice(m.seed)
	if p.queuePair = p.qps[m.qp]; p.queuePair == nil {
		p.queuePair = &queuePair{QP: p.Plan.qps[m.qp]}
		p.qps[m.qp] = p.queuePair
		p.enter(layout.StateReset)
		p.enter(layout.StateRTS)
	} else if p.state != layout.StateRTS || m.atWrap {
		p.reconnect()
	}
	m.play(p, m.variant)
	p.tidy()
	p.readCounters(slices.Sorted(maps.Keys(p.unread)))
}

// finish makes sure that no frame has been counted for another cause as well.
func (p *player) finish() {
	all := []layout.Counter{layout.CounterRxSequenceNAKs, layout.CounterRxRNRNAKs, layout.CounterRxErrorNAKs, layout.CounterTimeouts}
	for c := layout.CounterDuplicates; c <= layout.CounterDropStale; c++ {
		all = append(all, c)
	}
	p.readCounters(all)
}

// tidy ends all that a trial has left under way, which shows that the QP has kept its place.
func (p *player) tidy() {
	for p.state == layout.StateRTS && len(p.requests) > 0 {
		p.send(p.answer())
	}
	for p.state == layout.StateRTS && (p.message != nil || len(p.receives) > 0) {
		p.send(p.nextPacket())
	}
	if p.Type == scenario.RC && (p.state == layout.StateRTS || p.chance(0.3)) {
		p.send(p.noticeable())
	}
	if p.CountWrites && p.state == layout.StateRTS {
		p.step(scenario.Step{Counter: "remote_writes", Value: new(p.writes)})
	}
	if p.CountReads && p.state == layout.StateRTS {
		p.step(scenario.Step{Counter: "remote_reads", Value: new(p.reads)})
	}
}

func (p *player) readCounters(counters []layout.Counter) {
	for _, c := range counters {
		p.steps = append(p.steps, scenario.Step{Node: node, Counter: c.String(), Value: new(p.counts[c])})
	}
	clear(p.unread)
}

func (p *player) count(c layout.Counter) { p.counts[c], p.unread[c] = p.counts[c]+1, true }

// step adds steps about the QP.
func (p *player) step(steps ...scenario.Step) {
	for _, s := range steps {
		s.QP = p.Name
		p.steps = append(p.steps, s)
	}
}

func (p *player) wait(d time.Duration) { p.steps = append(p.steps, scenario.Step{Wait: d}) }

func (p *player) owe(effect scenario.Step) { p.effects = append(p.effects, effect) }

func (p *player) id() *uint64 {
	p.lastID++
	return new(p.lastID)
}

// burst sends frames back to back, and checks what comes of them all. The caller
// knows that this does not depend on timing.
func (p *player) burst(frames ...*frame) {
	for _, f := range frames {
		p.put(f)
	}
	p.check()
}

// send is burst with a pause wherever timing would matter: a later ACK may replace
// one that has not left, and a later message may overwrite an earlier one.
func (p *player) send(frames ...*frame) {
	for _, f := range frames {
		if len(p.answers) > 0 || len(p.effects) > 0 && (p.message == nil || operation(f).First()) {
			p.check()
		}
		p.put(f)
	}
	p.check()
}

func (p *player) put(f *frame) {
	if r := p.memory[f.Region]; r != nil {
		r.named = true
	}
	p.step(scenario.Step{PeerSends: f})
	p.parse(f)
}

// check adds the steps that are owed, and demands that no other frame comes.
func (p *player) check() {
	p.transmit()
	for _, f := range append(p.answers, &frame{Op: scenario.Nothing}) {
		p.step(scenario.Step{PeerGets: f})
	}
	p.step(p.effects...)
	p.answers, p.effects, p.unanswered = nil, nil, 0
}

// enter follows the QP to a state.
func (p *player) enter(state layout.State) {
	switch p.state = state; state {
	case layout.StateReset:
		p.responder = responder{expected: roce.PSN(p.PeerPSN), msn: p.firstMSN}
		p.requester = requester{}
	case layout.StateErr:
		for len(p.receives) > 0 {
			p.completeReceive(scenario.Step{Expect: "recv", Status: layout.StatusWRFlushErr.String()})
		}
		for len(p.requests) > 0 {
			p.completeRequest(layout.StatusWRFlushErr)
		}
		p.message, p.rnrWait = nil, 0
		p.owe(scenario.Step{State: state.String()})
	}
}

func (p *player) modify(state layout.State) {
	p.step(scenario.Step{Modify: state.String()})
	if p.enter(state); state == layout.StateSQD {
		p.owe(scenario.Step{Event: layout.EventSQDrained.String()})
	}
	p.check()
}

func (p *player) reconnect() {
	p.step(scenario.Step{Modify: "reconnect"})
	p.enter(layout.StateReset)
	p.enter(layout.StateRTS)
}

// A decision is one side of one of the adapter's checks.
type decision struct {
	service     scenario.Service
	check, side string
}

func (p *player) note(check, side string) { p.decisions[decision{p.Type, check, side}] = true }

// is notes the outcome of a check, and returns it.
func (p *player) is(check string, ok bool) bool {
	p.note(check, either(ok, "yes", "no"))
	return ok
}

// atMost is a check of value <= limit, which notes the two values next to the edge.
func (p *player) atMost(check string, value, limit uint64) bool {
	if value == limit || value == limit+1 {
		p.is(check, value == limit)
	}
	return value <= limit
}

// same is a check that no bit differs, which notes a bit that differs alone.
func (p *player) same(check string, difference uint64) bool {
	if bits.OnesCount64(difference) == 1 {
		p.note(check, fmt.Sprint("bit ", bits.TrailingZeros64(difference)))
	}
	return p.is(check, difference == 0)
}

// exactly is same for numbers, which also notes a value that is off by one.
func (p *player) exactly(check string, value, want uint64) bool {
	if value == want+1 || value == want-1 {
		p.note(check, either(value > want, "one more", "one less"))
	}
	return p.same(check, value^want)
}

// valueOf returns what a pointer points to, or zero.
func valueOf[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}
