package regress

import (
	"slices"
	"time"

	"github.com/hcasim/hcasim/tb/internal/scenario"
)

// A plan is what a seed has drawn. It holds work and no results: compile
// predicts those. So the shrinker can take parts away, and what is left still
// passes on a correct adapter.
type plan struct {
	seed   uint64
	params map[string]int
	host   scenario.Host
	link   scenario.Link
	pairs  []pair
	rounds []round
}

// A pair is two QPs that talk to each other.
type pair [2]end

type end struct {
	node int
	// srq has the QP take its receives from its node's shared queue.
	srq bool
	scenario.Attrs
}

// A round is work that is posted together, and finished before the next round.
type round struct {
	messages []message
	// faults are aimed faults that change no result.
	faults []scenario.Step
	// late posts the receives this long after the sends.
	late time.Duration
	// drain takes the first message's QP through SQD while it is sending.
	drain bool
	// arm is how the CQs of the last message are armed, if at all.
	arm     string
	episode *episode
	// scene, if set, is all that the round has.
	scene scene
}

// A message is a send request, with a receive that it takes if it needs one.
type message struct {
	// It is sent by end from of a pair.
	pair, from int
	pause      time.Duration
	post       scenario.Step
	// The receive is made longer if the message needs that.
	receive scenario.Step
}

// An episode is an error path or a teardown, on a pair of its own.
type episode struct {
	kind *kind
	pair pair
	// End 0 sends before, victim and after in a row. Once the pair works again, it carries reuse.
	before, after, reuse []message
	victim               message
	// variant chooses among the kind's ways to go wrong.
	variant int
}

func (p pair) service() scenario.Service { return p[0].Type }
func (p pair) loops() bool               { return p[0].node == p[1].node }

// lossy reports whether the link can do anything to any frame.
func (p *plan) lossy() bool { return p.link != scenario.Link{} }

// clone copies all that the shrinker changes in place.
func (p *plan) clone() *plan {
	c := *p
	c.pairs, c.rounds = slices.Clone(p.pairs), slices.Clone(p.rounds)
	for i := range c.rounds {
		r := &c.rounds[i]
		r.messages, r.faults = slices.Clone(r.messages), slices.Clone(r.faults)
		if r.episode != nil {
			e := *r.episode
			e.before, e.after, e.reuse = slices.Clone(e.before), slices.Clone(e.after), slices.Clone(e.reuse)
			r.episode = &e
		}
	}
	return &c
}
