package regress

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/hcasim/hcasim/tb/internal/scenario"
)

// drawer makes a seed's choices.
type drawer struct {
	*rand.Rand
	*plan
	*swarm
}

// swarm is what one seed draws from. Each seed leaves much out: a queue fills
// only where nothing that would drain it is mixed in.
type swarm struct {
	nodes    int
	services []scenario.Service
	ops      []scenario.Op
	lengths  []lengthClass
	// These are chances: for a round, a QP, or a message.
	pressure, blackout, episodes, holds           float64
	loops, srqs, sharedCQs, domains, notification float64
	inline, labels, unsignaled, inject, delivery  float64
	fences, pauses, meddling, straddling          float64
	earlyResend                                   float64
	// brink starts every counter within a few steps of its wrap, so that even a short episode crosses it.
	brink bool
	// straddles counts the messages that may yet have regions of their own.
	straddles int
}

func draw(seed uint64, t target) *plan {
	d := drawer{Rand: rand.New(rand.NewPCG(seed, 0)), plan: &plan{seed: seed, target: t}, swarm: &swarm{}}
	d.drawSwarm()
	d.drawSurroundings()
	switch {
	case isMarathon(seed) && !t.StartValues:
		d.drawMarathon()
	case isMarathon(seed):
		d.drawGiant()
	case isScripted(seed):
		d.drawScript()
	case seed%4 == 2:
		d.drawTour()
		d.drawCongestion()
	case seed%18 == 9: // a small build, if the seed has the choice
		d.drawCrowd()
	case isUpheaval(seed) && t.CommandsPassFrames && t.SoftReset:
		d.drawUpheaval()
	case seed%30 == 11:
		d.drawEventOverrun()
	case seed%20 == 13 && t.Management:
		d.drawConnections()
	case seed%20 == 3 && t.SendLimits && t.QPs >= roomyQPs:
		d.drawStampede()
	case isIncast(seed) && t.Congestion:
		d.drawIncast()
	default:
		d.drawOrdinary()
		d.drawCongestion()
	}
	d.drawEpochs()
	d.drawFlushing()
	d.drawCounting()
	d.drawAddressing()
	return d.plan
}

func pick[T any](d drawer, choices ...T) T { return choices[d.IntN(len(choices))] }

// some returns all the choices, or about half, and never none.
func some[T any](d drawer, choices ...T) []T {
	if d.chance(0.4) {
		return choices
	}
	first := pick(d, choices...)
	return append(slices.DeleteFunc(slices.Clone(choices), func(T) bool { return d.chance(0.6) }), first)
}

func (d drawer) chance(p float64) bool { return d.Float64() < p }

func (d drawer) between(least, most int) int { return least + d.IntN(most-least+1) }

func (d drawer) duration(most time.Duration) time.Duration {
	return time.Duration(1 + d.Int64N(int64(most)))
}

func (d drawer) drawSwarm() {
	// A feature is off, as frequent as usual, or everywhere.
	rate := func(usual float64) float64 { return pick(d, 0, usual, usual, min(3*usual, 0.9)) }
	*d.swarm = swarm{
		nodes:    pick(d, 2, 2, 2, 2, 3),
		services: some(d, scenario.RC, scenario.RC, scenario.UC, scenario.UD),
		ops:      some(d, allOps...),
		lengths:  some(d, lengthClasses...),

		pressure: pick(d, 0, 0.2, 0.3, 0.5), blackout: rate(0.08), episodes: pick(d, 0, 0.3, 0.6), holds: rate(0.25),
		loops: rate(0.1), srqs: rate(0.25), sharedCQs: rate(0.25), domains: rate(0.4), notification: rate(0.35),
		inline: rate(0.3), labels: rate(0.3), unsignaled: rate(0.3), inject: rate(0.25), delivery: rate(0.15),
		fences: rate(0.1), pauses: rate(0.15), meddling: rate(0.08), straddling: rate(0.2), straddles: 30,
		earlyResend: rate(0.3), brink: d.chance(0.4),
	}
}

func (d drawer) drawSurroundings() {
	d.host = scenario.Host{
		Preset:     pick(d, "pcie", "pcie", "pcie", "pcix"),
		Latency:    pick(d, 0, 0, 0, 0, 40*time.Nanosecond+d.duration(200*time.Nanosecond), d.duration(3*time.Microsecond)+time.Microsecond),
		Stalls:     pick(d, 0, 0, 0, 0.05, 0.2, 0.5, 0.8),
		Memory:     pick(d, "shared", "shared", "shared", "shared", "shared", "shared", "messages"),
		RandomInit: d.chance(0.9),
		Addresses:  pick(d, "", "scattered"),
		Numbers:    pick(d, "", "scattered", "scattered"),
	}
	if d.target.narrow() {
		d.host.Stalls = min(d.host.Stalls, 0.5)
	}
	if d.target.SendLimits && !isScripted(d.seed) && d.chance(0.3) {
		d.host.ReadLimit = pick(d, 1, 2, 7, 16, 40)
	}
	d.recycles = d.target.QPs < roomyQPs || d.chance(0.6)
	d.drawStart()
	if d.target.CommandsPassFrames && d.chance(0.5) {
		d.stallLimit = new(pick[uint16](d, 0, 1<<15+2, 1<<d.between(9, 15)+2))
	}

	d.link.Gbps = pick[float64](d, 0, 0, 0, 0, 25, 400)
	d.link.Delay = pick(d, 0, 0, 0, 100*time.Nanosecond+d.duration(300*time.Nanosecond), time.Microsecond+d.duration(2*time.Microsecond))
	if d.chance(0.4) {
		rate := func() float64 { return pick(d, 0, 0.01, 0.03, 0.1) }
		d.link.Drop, d.link.Duplicate, d.link.Reorder, d.link.Corrupt = rate(), rate(), rate(), rate()/2
	}
}

// roomyQPs is a table that holds every QP that a seed can make.
const roomyQPs = 1024

func (d drawer) atBrink(bits int) uint32 {
	return 1<<bits - uint32(pick(d, 1, 1, 2, 3, d.between(2, 12)))
}

// drawStart puts each counter a little before its wrap, or before another carry.
func (d drawer) drawStart() {
	before := func(bits, most int) uint32 {
		if d.brink {
			return d.atBrink(bits)
		}
		edge := pick(d, bits, bits, bits, bits-1, d.between(8, bits))
		return 1<<edge - uint32(pick(d, d.between(1, 4), d.between(1, most/4), d.between(1, most)))
	}
	start := &d.host.Start
	if d.chance(0.5) {
		start.KeyTag = pick(d, d.Uint32(), before(32-12, 16), -uint32(d.between(2, 16)))
	}
	if !d.target.StartValues || !d.brink && d.chance(0.2) {
		return
	}
	start.SendIndex, start.RecvIndex = uint16(before(16, 60)), uint16(before(16, 40))
	start.CQIndex, start.MSN = before(20, 40), before(24, 40)
}

// drawEpochs has some rounds begin just before a carry runs through the clock:
// that of 32 bits of nanoseconds, of 32 or 34 bits of timer ticks, or any other.
func (d drawer) drawEpochs() {
	const highestBit = 46 // a day
	if d.host.Start.Time != 0 || d.chance(0.5) {
		return
	}
	bit := 0
	for i := range d.rounds {
		if next := pick(d, 32, 42, 44, d.between(26, highestBit)); next > bit {
			bit = next
			d.rounds[i].at = 1<<bit - d.duration(pick(d, 3*time.Microsecond, 30*time.Microsecond, time.Millisecond))
		}
	}
	if d.target.StartValues && d.chance(0.5) {
		// The last carry runs on into bits that no wait could reach.
		d.host.Start.Time = 1<<pick(d, 64, d.between(highestBit+1, 63)) - 1<<bit
	}
}

func (d drawer) drawPairs(count int) {
	for i := range count {
		service := scenario.RC
		if i > 0 && !d.lossy() {
			service = pick(d, d.services...)
		}
		d.pairs = append(d.pairs, d.drawMainPair(service))
	}
}

func (d drawer) drawOrdinary() {
	d.drawPairs(pick(d, 1, 2, 3, 4, 6, 9))
	// Later, a DMA delay that is left over could outlast the short timeouts.
	if !d.lossy() && d.chance(0.4) {
		d.rounds = append(d.rounds, round{episode: d.drawEpisode(timerRaces)})
	}
	for range d.between(3, 6) {
		d.rounds = append(d.rounds, d.drawRound())
	}
	if d.chance(0.3) {
		d.rounds = append(d.rounds, round{episode: d.drawEpisode(finales), holds: d.drawHolds(0, 1)})
	}
}

// drawTour deals the kinds of episode and the squeezes in turn, from one such
// seed to the next. Chance would leave some out of a hundred seeds.
func (d drawer) drawTour() {
	const episodes = 13
	d.link = scenario.Link{Gbps: d.link.Gbps, Delay: d.link.Delay}
	d.drawPairs(2)
	tour := int(d.seed / 4 % (1 << 20))
	for i := range episodes {
		d.rounds = append(d.rounds, d.drawAround(d.drawEpisode(dealt(kinds, tour*episodes+i)), 0.2))
	}
	d.rounds = append(d.rounds, d.drawPressure(dealt(squeezes, tour)))
	d.Shuffle(len(d.rounds), func(i, j int) { d.rounds[i], d.rounds[j] = d.rounds[j], d.rounds[i] })
	if d.target.StartValues && tour%2 == 0 {
		d.host.Start.Time = 1<<pick(d, 64, 64, 64, d.between(32, 63)) - uint64(clockWraps)
		d.rounds = slices.Insert(d.rounds, 0, round{episode: d.drawEpisode([]*kind{clockWrap})})
	}
}

func dealt[T any](deck []T, card int) []T { return deck[card%len(deck):][:1] }

// drawCrowd has many QPs busy at once, and then fail at once. It fills a small table.
func (d drawer) drawCrowd() {
	d.nodes, d.loops, d.recycles = 2, 0, true
	d.link = scenario.Link{}
	turn := int(d.seed / 18 % (1 << 20))
	d.rounds = []round{d.drawPressure(dealt(crowds, turn)), {episode: d.drawEpisode(dealt(crowdFailures, turn))}}
}

// drawStampede lifts the read limit, which keeps one adapter from emptying another's pool.
func (d drawer) drawStampede() {
	d.nodes, d.loops, d.recycles, d.host.ReadLimit = 2, 0, true, 1<<16-1
	d.link = scenario.Link{}
	d.rounds = []round{d.drawPressure([]squeeze{stampede})}
	d.rounds[0].holds[0].Delay = longestHold // The requests must all be in, however they are posted.
	d.drawPairs(2)
	d.rounds = append(d.rounds, d.drawRound(), d.drawRound())
}

// drawEventOverrun has an event queue so small that no other round could live with it.
func (d drawer) drawEventOverrun() {
	d.link, d.host.EventQueue = scenario.Link{}, pick(d, 1, 2, 3, 4, 7)
	d.rounds = []round{{episode: d.drawEpisode([]*kind{eventOverrun})}}
}

func (d drawer) drawMainPair(service scenario.Service) pair {
	p := d.drawPair(service)
	for i := range p {
		p[i].srq, p[i].EarlyResend = d.chance(d.srqs), d.chance(d.earlyResend) && d.target.EarlyResend
		if d.chance(d.sharedCQs) {
			p[i].cq = pick(d, oneCQ, nodesCQ, nodesCQ)
		}
	}
	if p.loops() && d.chance(0.4) {
		p[0].self = true
		p[1] = p[0]
	}
	return p
}

func (d drawer) drawPair(service scenario.Service) pair {
	first := d.IntN(d.nodes)
	p := pair{{node: first}, {node: (first + 1 + d.IntN(d.nodes-1)) % d.nodes}}
	if d.chance(d.loops) {
		p[1].node = first
	}
	mtu, reads, fuse := pick(d, 256, 256, 512, 1024, 2048, 4096), pick(d, 1, 2, 4, uint8(d.between(3, 15)), 16, 16), d.chance(0.5)
	qkey := d.Uint32()
	for i := range p {
		a := scenario.New().QP
		a.Type, a.MTU, a.Fuse, a.MaxRdAtomic, a.MaxDestRdAtomic = service, mtu, fuse, reads, pick(d, reads, reads, 16)
		a.Depth, a.SGEs, a.MaxInline = pick(d, 1, 2, 4, 7, 16, 64, 200), pick(d, 1, 2, 4, 8, 32), pick(d, 0, 32, 96, 400, maxInline)
		short := d.Uint32N(pick[uint32](d, 4, 40, 200))
		a.PSN = pick(d, 0, d.Uint32N(1<<24), 1<<24-1-short, 1<<24-1-short, 1<<d.between(16, 23)-1-short, 1<<23-1-short)
		if d.brink {
			a.PSN = d.atBrink(24)
		}
		a.Timeout, a.MinRNRTimer = pick(d, 8, 10, 14, 14, uint8(d.between(8, 20))), uint8(d.IntN(32))
		if d.lossy() && d.chance(0.3) {
			a.Timeout = pick[uint8](d, 5, 6, 7) // near the round trip under load
		}
		if d.chance(0.3) {
			a.TrafficClass, a.HopLimit = uint8(d.Uint32()), uint8(d.between(1, 255))
		} else if d.chance(0.15) {
			a.TrafficClass, a.HopLimit = atChecksumEdge(p, d.IntN(3))
		}
		if d.chance(d.domains) {
			a.PD = d.IntN(3)
		}
		if service == scenario.UD {
			// A Q_Key with its top bit set stands for the sender's own.
			if a.QKey = qkey; qkey < 1<<31 {
				a.QKey = d.Uint32N(1 << 31)
			}
		} else if d.chance(d.notification) {
			a.ImmNeedsRecv, a.NotifyWrites, a.CountWrites = d.chance(0.5), d.chance(0.5), d.chance(0.5)
			a.NotifyReads, a.CountReads = service == scenario.RC && d.chance(0.5), service == scenario.RC && d.chance(0.5)
		}
		p[i].Attrs = a
	}
	return p
}
