package regress

import (
	"slices"
	"time"

	"github.com/hcasim/hcasim/tb/internal/peer/cases"
	"github.com/hcasim/hcasim/tb/internal/scenario"
)

// A plan is what a seed has drawn. It holds work and no results: compile
// predicts those. So the shrinker can take parts away, and what is left still
// passes on a correct adapter.
type plan struct {
	seed       uint64
	target     target
	host       scenario.Host
	link       scenario.Link
	addressing addressing
	congestion congestion
	// recycles has each episode create its QPs and destroy them, so that their numbers are used again.
	recycles bool
	// stallLimit, if set, replaces the driver's on the first two nodes. No hold reaches it.
	stallLimit *uint16
	pairs      []pair
	rounds     []round
	counting   counting
	// script, if it has moves, takes the place of the pairs and the rounds.
	script cases.Plan
}

// A pair is two QPs that talk to each other.
type pair [2]end

type end struct {
	node int
	// srq has the QP take its receives from its node's shared queue.
	srq bool
	cq  sharing
	// self, on end 0, connects that QP to itself.
	self bool
	// sends, on end 0, and writes, on end 1, count the empty requests that move its indexes on before all else.
	sends, writes int
	scenario.Attrs
}

// sharing says where a QP completes.
type sharing int

const (
	ownCQs sharing = iota // one for sends and one for receives
	oneCQ
	nodesCQ // with other QPs
)

// A round is work that is posted together, and finished before the next round.
type round struct {
	// pairs, if set, carry its messages in place of the plan's, and last only for the round.
	pairs    []pair
	messages []message
	// faults hit frames, and holds stop a channel or delay a burst. Neither changes a result.
	faults, holds []scenario.Step
	// blackout drops the answers to the first messages, in percent of their number.
	blackout int
	// at is the time on the adapters' clock at which the sends are posted, unless it has passed.
	at time.Duration
	// late posts the receives this long after the sends.
	late time.Duration
	// drain takes the first message's QP through SQD while it is sending.
	drain bool
	// arm is how the CQs of the last message are armed, if at all.
	arm     string
	episode *episode
	jam     *jam
	// restart, if set, takes the place of the round's completions.
	restart *restart
}

// A message is a send request, with a receive that it takes if it needs one.
type message struct {
	// It is sent by end from of a pair.
	pair, from int
	pause      time.Duration
	post       scenario.Step
	// The receive is made longer if the message needs that.
	receive scenario.Step
	meddle  meddle
}

// An episode is an error path or a teardown, on a pair of its own.
type episode struct {
	kind *kind
	pair pair
	// inPlace plays it on the plan's first pair instead.
	inPlace bool
	// End 0 sends before, victim and after in a row. Once the pair works again, it carries reuse.
	before, after, reuse []message
	victim               message
	// variant chooses among the kind's ways to go wrong.
	variant int
}

func (p pair) service() scenario.Service { return p[0].Type }
func (p pair) loops() bool               { return p[0].node == p[1].node }

// lossy reports whether the link can do anything to any frame.
func (p *plan) lossy() bool { return p.link.Lossy() }

// room is how many more QPs each adapter is sure to have room for.
func (p *plan) room() int {
	room := int(p.target.QPs)
	for _, pair := range p.pairs {
		if room--; pair.loops() {
			room--
		}
	}
	return room
}

// clone copies all that the shrinker changes in place.
func (p *plan) clone() *plan {
	c := *p
	c.script.Moves = slices.Clone(p.script.Moves)
	c.pairs, c.rounds = slices.Clone(p.pairs), slices.Clone(p.rounds)
	for i := range c.rounds {
		r := &c.rounds[i]
		r.pairs = slices.Clone(r.pairs)
		r.messages, r.faults, r.holds = slices.Clone(r.messages), slices.Clone(r.faults), slices.Clone(r.holds)
		if r.episode != nil {
			e := *r.episode
			e.before, e.after, e.reuse = slices.Clone(e.before), slices.Clone(e.after), slices.Clone(e.reuse)
			r.episode = &e
		}
	}
	return &c
}
