package regress

import (
	"time"

	"github.com/hcasim/hcasim/tb/internal/scenario"
)

func isIncast(seed uint64) bool { return seed%10 == 9 }

// drawIncast has QPs crowd into a slow wire, again and again. DCQCN's periods are so short that each
// burst takes them through cuts, all stages of the recovery, and back to their full rate.
func (d drawer) drawIncast() {
	d.nodes, d.loops, d.recycles, d.host.Stalls = 2, 0, true, min(d.host.Stalls, 0.2)
	d.link = scenario.Link{Gbps: pick[float64](d, 0, 0, 400, 1000)}
	d.congestion = congestion{ecn: true, queue: pick(d, 4<<10, 16<<10), slowNode: 1, slowGbps: pick[float64](d, 10, 25)}
	if d.target.narrow() {
		d.congestion.slowGbps = 5
	}
	d.congestion.pause = d.chance(0.25)
	d.congestion.pfc = !d.congestion.pause

	ticks := func(most int) time.Duration { return time.Duration(d.between(1, most)) * tick }
	d.host.DCQCN = scenario.DCQCN{
		CNPInterval: ticks(pick(d, 4, 30, 80)), AlphaPeriod: ticks(pick(d, 4, 20)), RoundTime: ticks(pick(d, 4, 10, 20)),
		FirstAlpha: pick(d, 1, 0.5+d.Float64()/2, d.Float64()), LogGain: new(pick(d, 1, 4, d.IntN(16))),
		MinMbps: d.between(500, 5000), RoundKiB: pick(d, 1, d.between(2, 8), d.between(9, 24)),
		FastRounds: new(pick(d, 0, 1, 2, 5, 9, 15)), IdleRounds: new(pick(d, 0, 1, 3, 20, 40)),
		AdditiveMbps: d.between(1000, 10_000), HyperMbps: d.between(10_000, 1<<16-1),
	}

	d.drawPairs(2)
	// The first burst runs across a wrap of the whole clock, and so of the limiter's.
	first := d.drawBurst(pick(d, 2, 4, 8))
	if d.target.StartValues {
		d.host.Start.Time -= uint64(clockWraps)
	}
	first.at = clockWraps - d.duration(40*time.Microsecond)
	d.rounds = append(d.rounds, first, d.drawBurst(pick(d, 1, 3, 12, 32)), d.drawRound())
}

// drawBurst sends to the slow node on so many QPs of its own, as requests and as READ responses.
func (d drawer) drawBurst(pairs int) (r round) {
	const bytes = 160_000
	limited, classes := pick(d, 0, 0.5, 1), pick(d, 1, 2, 8)
	for range min(pairs, d.room()) {
		p := d.drawMainPair(scenario.RC)
		for side := range p {
			p[side].node, p[side].Timeout, p[side].TrafficClass = side, max(p[side].Timeout, 14), uint8(d.IntN(classes)<<5)
		}
		if d.chance(limited) {
			p[0].RateLimit = pick(d, d.between(1_000_000, 5_000_000), d.between(5_000_000, 120_000_000), d.between(1_000_000, 1_000_000_000))
			// The limiter is busy until a bucket is full, so none takes longer than a lull to fill.
			p[0].Burst = pick(d, 0, d.between(1, 1<<14), d.between(1, min(p[0].RateLimit/40, 1<<20-1)))
		}
		r.pairs = append(r.pairs, p)
	}
	for index, p := range r.pairs {
		op, from := pick(d, scenario.Write, scenario.Send, scenario.Read), 0
		if op == scenario.Read {
			from = 1
		}
		share := bytes / len(r.pairs)
		length := min(pick(d, d.between(300, 2000), d.between(2000, 20_000)), share)
		m := d.drawMessageOf(op, p, from, length)
		m.pair, m.post.Fence = index, false
		r.messages = append(r.messages, d.repeat(m, min(share/length, 100))...)
	}
	r.messages = append(r.messages, d.drawLatecomers(r.pairs, d.duration(pick(d, lull/4, 2*lull)))...)
	if d.chance(0.3) { // for long enough that paused frames are taken back
		r.holds = []scenario.Step{hold(1, pick(d, "receive", "write_data"), lull/3+d.duration(lull/2))}
	}
	return r
}
