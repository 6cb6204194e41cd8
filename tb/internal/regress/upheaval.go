package regress

import (
	"slices"
	"time"

	"github.com/hcasim/hcasim/tb/internal/scenario"
)

// tick is the unit of an adapter's timers and of its stall limit.
const tick = 1024 * time.Nanosecond

// A jam stalls a node's MAC beyond its stall limit, so that commands purge the frames that wait.
type jam struct {
	node  int
	limit uint16
	// The stall begins headStart after the posts. The commands come pause later, one after the other.
	headStart, length, pause time.Duration
	commands                 int
	// passes says that the first command must end before the stall does.
	passes bool
}

// A restart has new drivers take over some nodes, while the round's messages are under way.
type restart struct {
	nodes []int
	after time.Duration
}

// jammable are the kinds whose predictions hold however often a frame is purged.
var jammable = slices.Concat(failingInPlace, []*kind{
	{play: badLocalKey, services: unreliable},
	{play: neverReady, services: rc, takes: takesReceive},
	{play: storm, services: every, anyLink: true},
	{play: storm, services: rc, anyLink: true},
})

func (m message) needsResponse() bool { return m.post.Post.Fetches() || m.post.Level == "delivery" }

func isUpheaval(seed uint64) bool { return seed%10 == 5 }

// drawUpheaval purges frames and resets busy adapters. Every round has QPs of its own, since a restart leaves none.
func (d drawer) drawUpheaval() {
	d.nodes, d.loops, d.recycles = 2, 0, true
	d.link = scenario.Link{Gbps: d.link.Gbps, Delay: d.link.Delay}
	// These come first, where no delay that is left over can hold up their commands.
	for range 4 {
		r := d.drawJammed()
		r.jam.passes = d.chance(0.5)
		d.rounds = append(d.rounds, r)
	}
	for range 2 {
		e := d.drawEpisode(jammable)
		j := d.drawJam(e.before)
		if j.node == e.pair[1].node && !e.kind.company && !e.kind.anyLink {
			// Purged responses can leave out of order, and a target that has failed answers no retry.
			e.before = slices.DeleteFunc(e.before, message.needsResponse)
		}
		d.rounds = append(d.rounds, round{episode: e, jam: j}, d.drawRestart())
	}
	d.rounds = append(d.rounds, d.drawJammed(), round{episode: d.drawEpisode(kinds)})
}

func (d drawer) drawJam(messages []message) *jam {
	busy := d.timeFor(messages)
	j := &jam{node: d.IntN(2), limit: uint16(d.between(3, 9)), commands: pick(d, 0, 1, 1, 1, 1, 2, 4)}
	j.headStart, j.pause = pick(d, 0, d.duration(busy/2)), pick(d, 0, d.duration(busy), busy)
	// Some stalls end as the purge begins, or in the middle of it.
	j.length = max(j.pause, time.Duration(j.limit)*tick) + d.duration(pick(d, 2*time.Microsecond, busy))
	return j
}

// drawJammed draws more than the frame buffer holds, and less than could overflow the
// peer's receive buffer. No timer runs, so whatever a purge loses is missed for ever.
func (d drawer) drawJammed() (r round) {
	for range pick(d, 1, 1, 2, 3) {
		p := d.drawMainPair(pick(d, scenario.RC, scenario.RC, scenario.RC, scenario.UC, scenario.UD))
		p[0].Timeout, p[1].Timeout = 0, 0
		r.pairs = append(r.pairs, p)
	}
	fetches := false
	for bytes, count := calmBytes, calmMessages; bytes > 0 && count > 0 && len(r.messages) < 12; {
		index := d.IntN(len(r.pairs))
		m := d.drawMessage(r.pairs[index], d.IntN(2), bytes)
		times := min(pick(d, 1, 1, 1, 3, 40), count, bytes/max(1, m.post.Bytes()))
		m.pair, times = index, max(1, times)
		fetches = fetches || m.needsResponse()
		r.messages, bytes, count = append(r.messages, d.repeat(m, times)...), bytes-times*m.post.Bytes(), count-times
	}
	if !fetches { // only responses that leave out of order cost a retry
		for i := range r.pairs {
			r.pairs[i][0].RetryCnt, r.pairs[i][1].RetryCnt = 0, 0
		}
	}
	r.jam = d.drawJam(r.messages)
	return r
}

// drawRestart resets an adapter whose queues are filling, full or draining.
func (d drawer) drawRestart() round {
	r := d.drawJammed()
	if r.jam.commands = pick(d, 0, 0, 1); d.chance(0.6) {
		r = d.drawPressure(squeezes[3:]) // the first ones take long to fill
		r.faults, r.late = nil, 0
	}
	r.restart = &restart{nodes: pick(d, []int{0}, []int{1}, []int{0, 1}, []int{1, 0}), after: d.duration(d.timeFor(r.messages) / 2)}
	return r
}

// limitStalls is the step that sets a node's stall limit.
func limitStalls(node int, ticks uint16) scenario.Step {
	return scenario.Step{Node: nodeName(node), StallLimit: &ticks}
}

// playJam follows the posts of the round's jam, if they are the first.
func (c *compiler) playJam() {
	j := c.jam
	if c.jam = nil; j == nil {
		return
	}
	stall, command := hold(j.node, "transmit", j.length), scenario.Step{Node: nodeName(j.node), Command: "sync"}
	if j.passes && j.commands > 0 {
		// What is on its way to the MAC must pass through the frame buffer first.
		command.Within = 20*time.Microsecond + 8*c.host.Latency + time.Duration(c.effort())*5*time.Microsecond
		stall.Delay = j.pause + command.Within + 2*time.Microsecond
	}
	c.wait(j.headStart)
	c.step(stall)
	c.wait(j.pause)
	for range j.commands {
		c.step(command)
		command.Within = 0
	}
}

// restart ends a round. The QPs of a node that goes on are destroyed, so that none sends to the new ones.
func (c *compiler) restart(r *restart) {
	c.wait(r.after)
	for _, node := range r.nodes {
		c.step(scenario.Step{Node: nodeName(node), Command: "restart"})
	}
	for _, q := range c.made {
		if !slices.Contains(r.nodes, q.node) {
			c.step(scenario.Step{QP: q.Name, Modify: "destroy"})
		}
	}
	c.made = nil
	c.step(scenario.Step{Settle: true})
}
