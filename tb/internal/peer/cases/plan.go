// Package cases draws scripts for the scripted peer. Cards make frames that stand
// on an edge of the transport's rules; the rules, written out once more in
// parser.go, responder.go, duplicates.go and requester.go, say what the adapter must answer.
package cases

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/internal/ethernet"
	"github.com/hcasim/hcasim/tb/internal/scenario"
)

const (
	// Hands is how many plans in a row hold every card.
	Hands = 8
	// maxQPs leaves the smallest build that the regression takes a few to spare.
	maxQPs = 28
	node   = "a"
)

// Adapter is what a script must know of the adapter.
type Adapter struct {
	Immediate, StrictTransport, Flush bool
	// SendLimits gives a deep queue the wide window.
	SendLimits bool
	// QPs is the size of its table.
	QPs int
}

// A Plan holds work and no results, so it stays right when Moves are taken away.
type Plan struct {
	Adapter
	Moves []Move

	// format is that of the scenario that the plan is compiled into.
	format ethernet.Format

	qps     []scenario.QP
	regions []scenario.Region
}

// A Move is a card that is played on a QP.
type Move struct {
	card
	qp   int
	seed uint64
}

// A card is one variant of a trial, on one service.
type card struct {
	*trial
	service scenario.Service
	variant int
	// atWrap plays it on a new connection whose PSNs are about to wrap.
	atWrap bool
}

// A trial puts frames on one edge. It finds a QP in RTS with no message under way
// and no receive, and may leave it in any state.
type trial struct {
	services []scenario.Service
	variants int
	// needs, if set, changes what the trial demands of an ordinary QP.
	needs func(qp *scenario.QP, variant int)
	// strict marks stimulus that only an adapter with StrictTransport survives.
	strict bool
	// wraps marks a trial that turns on comparing PSNs. It has a second card for each variant, at the wrap.
	wraps bool
	play  func(p *player, variant int)
}

var (
	rc        = []scenario.Service{scenario.RC}
	uc        = []scenario.Service{scenario.UC}
	ud        = []scenario.Service{scenario.UD}
	connected = slices.Concat(rc, uc)
	every     = slices.Concat(rc, uc, ud)
)

var deck = func() (cards []card) {
	for _, t := range slices.Concat(headerTrials, requestTrials, duplicateTrials, responseTrials) {
		for _, service := range t.services {
			for variant := range max(1, t.variants) {
				cards = append(cards, card{&t, service, variant, false})
				if t.wraps {
					cards = append(cards, card{&t, service, variant, true})
				}
			}
		}
	}
	return cards
}()

type dice struct{ *rand.Rand }

func newDice(seed uint64) dice { return dice{rand.New(rand.NewPCG(seed, 0x9ee7))} }

func (d dice) chance(p float64) bool { return d.Float64() < p }

func either[T any](condition bool, then, otherwise T) T {
	if condition {
		return then
	}
	return otherwise
}

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

// Draw returns the nth plan. The deck is shuffled anew for every Hands plans, and dealt out among them.
func Draw(n uint64, adapter Adapter) Plan {
	p, d := Plan{Adapter: adapter}, newDice(n)
	p.regions = d.regions()
	for i, at := range newDice(^(n / Hands)).Perm(len(deck)) {
		if c := deck[at]; uint64(i)%Hands == n%Hands && (adapter.StrictTransport || !c.strict) {
			p.add(d, c)
		}
	}
	return p
}

// add plays a card on a QP that suits it, which is now and then a new one.
func (p *Plan) add(d dice, c card) {
	var suitable []int
	for i, qp := range p.qps {
		if c.fit(qp) == qp {
			suitable = append(suitable, i)
		}
	}
	if len(p.qps) < maxQPs && (len(suitable) == 0 || len(p.qps) < maxQPs/3 && d.chance(0.1)) {
		suitable, p.qps = []int{len(p.qps)}, append(p.qps, c.fit(d.qp(c.service, len(p.qps), p.Immediate)))
	}
	if len(suitable) > 0 {
		p.Moves = append(p.Moves, Move{c, pick(d, suitable...), d.Uint64()})
	}
}

// fit returns the QP as the card needs it. An ordinary one refuses nothing, and
// its timer never fires unasked.
func (c card) fit(qp scenario.QP) scenario.QP {
	const patient = 16
	qp.Type, qp.RemoteWrite, qp.RemoteRead, qp.RemoteAtomic = c.service, true, true, true
	qp.MaxDestRdAtomic, qp.RetryCnt, qp.RNRRetry = max(1, qp.MaxDestRdAtomic), max(1, qp.RetryCnt), max(1, qp.RNRRetry)
	if qp.Timeout < patient {
		qp.Timeout = 0
	}
	if c.atWrap {
		qp.PSN, qp.PeerPSN = qp.PSN|(psns-4), qp.PeerPSN|(psns-2)
	}
	if c.needs != nil {
		c.needs(&qp, c.variant)
	}
	return qp
}

func (d dice) qp(service scenario.Service, index int, immediate bool) scenario.QP {
	psn := func() uint32 {
		return pick(d, 0, d.Uint32N(psns), psns-1-d.Uint32N(4), psns-1-d.Uint32N(12), psns/2-1-d.Uint32N(6))
	}
	qp := scenario.QP{Name: fmt.Sprintf("%s%d", service, index+1), Node: node, Attrs: scenario.New().QP}
	qp.Scripted, qp.PSN, qp.PeerPSN = true, psn(), psn()
	qp.PeerQPN = 2 + d.Uint32N(psns/maxQPs-1)*maxQPs + uint32(index)
	qp.MTU, qp.MinRNRTimer = pick(d, 256, 256, 256, 256, 512, 512, 1024, 2048, 4096), uint8(d.IntN(32))
	qp.Timeout, qp.RetryCnt, qp.RNRRetry = pick[uint8](d, 0, 16, 20), uint8(d.IntN(8)), uint8(d.IntN(8))
	qp.MaxRdAtomic, qp.MaxDestRdAtomic = pick[uint8](d, 1, 2, 3, 16, 16), pick[uint8](d, 1, 2, 5, 16, 16)
	if service == scenario.UD {
		qp.QKey = d.Uint32()
	} else if d.chance(0.4) {
		qp.ImmNeedsRecv, qp.NotifyWrites, qp.CountWrites = !immediate || d.chance(0.5), d.chance(0.5), d.chance(0.5)
		qp.NotifyReads, qp.CountReads = service == scenario.RC && d.chance(0.5), service == scenario.RC && d.chance(0.5)
	}
	return qp
}

// The regions. All but the last start and end at a multiple of 8.
const (
	open     = "open"
	noWrite  = "no_write"
	noRead   = "no_read"
	noAtomic = "no_atomic"
	otherPD  = "other_pd"
	gone     = "gone"
	// ragged lacks the first byte of its first word, and the last of its last.
	ragged = "ragged"

	// regionBits is enough for an offset into any of them.
	regionBits = 15
	// carryAt is the offset at which the addresses of most carry into bit 32 or 63.
	carryAt = 2*maxPayload - 1000
)

func (d dice) regions() []scenario.Region {
	regions := []scenario.Region{
		{Name: open}, {Name: noWrite, Denies: []string{"write"}}, {Name: noRead, Denies: []string{"read"}},
		{Name: noAtomic, Denies: []string{"atomic"}}, {Name: otherPD, Bad: scenario.BadPD}, {Name: gone, Bad: scenario.BadStale},
		{Name: ragged},
	}
	for i := range regions {
		r := &regions[i]
		r.Node, r.Size, r.Data = node, 6*maxPayload+8*d.IntN(maxPayload/8), new(d.IntN(1<<24))
		address := pick(d, 0, 1<<32-carryAt, d.Uint64N(1<<31)<<32+1<<32-carryAt, 1<<63-carryAt, math.MaxUint64-uint64(r.Size)) &^ 7
		if r.Name == ragged {
			address, r.Size = address+1, r.Size-2
		}
		r.Address = &address
	}
	return regions
}

// Compile adds the plan to a scenario, as all that its one node does.
func (p *Plan) Compile(out *scenario.Scenario) { p.compile(out) }

func (p *Plan) compile(out *scenario.Scenario) *player {
	p.format = ethernet.Format{Tagged: out.Link.VLAN != 0, IPv6: out.IP == 6}
	play := newPlayer(p, roce.PSN(out.Host.Start.MSN))
	for _, move := range p.Moves {
		play.move(move)
	}
	play.finish()

	out.Nodes, out.Steps = []scenario.Node{{Name: node}}, append(out.Steps, play.steps...)
	for _, qp := range play.qps {
		if qp != nil {
			out.QPs = append(out.QPs, qp.QP)
		}
	}
	for _, r := range p.regions {
		if play.memory[r.Name].named {
			out.Regions = append(out.Regions, r)
		}
	}
	return play
}
