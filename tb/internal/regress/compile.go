package regress

import (
	"fmt"
	"slices"
	"time"

	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/scenario"
)

// lull is long enough for doorbells to arrive on the slowest bus. Idle time costs nothing.
const lull = 200 * time.Microsecond

// compiler turns a plan into a scenario, and predicts from the work requests
// every completion that the scenario expects. It declares only the QPs that are
// used, each large enough for its work.
type compiler struct {
	*plan
	out    *scenario.Scenario
	qps    []*qp
	main   map[int][2]*qp // by index into pairs
	srqs   map[string]*receiveQueue
	cqs    map[string]*completionQueue
	lastID uint64
	// prelude holds the steps that go right before the round's first send.
	prelude []scenario.Step
	// jam is the round's, until it has been played.
	jam          *jam
	compCounters []*compCounter
	// made holds the QPs to destroy at the end of the round.
	made []*qp
}

// A flight is a message with its IDs, and what will come of it.
type flight struct {
	from, to *qp
	pause    time.Duration
	post     scenario.Step
	meddle   meddle
	// receive is nil if it takes none, and arrival if the target gets no completion.
	receive, arrival *scenario.Step
}

func (p *plan) compile() *scenario.Scenario {
	c := &compiler{plan: p, out: scenario.New(), main: map[int][2]*qp{}, srqs: map[string]*receiveQueue{}, cqs: map[string]*completionQueue{}}
	c.out.Name, c.out.Seed = fmt.Sprintf("seed %d", p.seed), p.seed
	c.out.Params, c.out.Host, c.out.Link = p.target.params, p.host, p.link
	c.out.IP, c.out.Link.VLAN = p.addressing.ip, p.addressing.vlan
	if len(p.script.Moves) > 0 {
		p.script.Compile(c.out)
		return c.out
	}
	if p.stallLimit != nil {
		c.step(limitStalls(0, *p.stallLimit), limitStalls(1, *p.stallLimit))
	}
	for _, r := range p.rounds {
		first := len(c.out.Steps)
		c.round(r)
		c.destroyMade(c.out.Steps[first:])
	}
	c.countOthers()
	c.declare()
	p.congestion.apply(c.out)
	return c.out
}

func (c *compiler) step(steps ...scenario.Step) { c.out.Steps = append(c.out.Steps, steps...) }
func (c *compiler) wait(d time.Duration) {
	if d > 0 {
		c.step(scenario.Step{Wait: d})
	}
}

// ids returns the first of so many.
func (c *compiler) ids(count int) *uint64 {
	c.lastID += uint64(count)
	return new(c.lastID - uint64(count) + 1)
}

// mainPair makes one of the plan's pairs at its first use.
func (c *compiler) mainPair(index int) [2]*qp {
	if _, ok := c.main[index]; !ok {
		c.main[index] = c.connect(c.pairs[index])
		c.countMain(c.main[index], c.pairs[index])
	}
	return c.main[index]
}

func (c *compiler) round(r round) {
	for _, q := range c.qps {
		if q.slots, q.receives.entries = 0, 0; q.cq != nil {
			q.cq.entries = 0
		}
	}
	var episode *stage
	if r.episode != nil {
		episode = c.cast(r.episode)
	}
	flights := c.flightsOf(r)
	signalLast(flights)
	shareReceives(flights)

	c.countCompletions(flights)

	if c.prelude, c.jam = r.holds, r.jam; r.jam != nil {
		c.step(limitStalls(r.jam.node, r.jam.limit))
	}
	if r.at > 0 {
		c.prelude = slices.Concat([]scenario.Step{{Until: r.at}}, r.holds)
	}
	c.blackOut(r.blackout, flights)
	c.aim(r.faults, flights)
	events := c.arm(r.arm, flights)
	if r.late == 0 {
		c.postReceives(flights)
	}
	c.postSends(flights)
	if r.restart != nil {
		c.restart(r.restart)
		return
	}
	// Started messages can finish only if their receives are posted.
	if r.drain && len(flights) > 0 && r.late == 0 {
		c.drain(flights[0].from)
	}
	if r.late > 0 {
		c.wait(r.late)
		c.postReceives(flights)
	}
	if episode != nil {
		r.episode.kind.play(episode)
	}
	c.step(events...)
	c.expect(flights)
	if episode != nil {
		episode.end()
	}
	c.expectCounts(flights)
}

func (c *compiler) flightsOf(r round) (flights []*flight) {
	own := make([][2]*qp, len(r.pairs))
	for _, m := range r.messages {
		var ends [2]*qp
		switch {
		case r.pairs == nil:
			ends = c.mainPair(m.pair)
		case own[m.pair] == ends:
			own[m.pair] = c.create(r.pairs[m.pair])
			fallthrough
		default:
			ends = own[m.pair]
		}
		flights = append(flights, c.flight(ends[m.from], m))
	}
	return flights
}

// flight fits a message to its QPs, and the QPs to it.
func (c *compiler) flight(from *qp, m message) *flight {
	f := &flight{from: from, to: from.peer, pause: m.pause, post: m.post, meddle: m.meddle}
	post, to, op, times := &f.post, f.to, m.post.Post, m.post.Times()
	post.QP, post.ID = from.Name, c.ids(times)
	post.Fence = post.Fence || from.fenceNext && op != scenario.Read
	from.fenceNext = op == scenario.Read && to.NotifyReads
	if post.Target != "" {
		post.Target += "_" + to.Name
	}

	if from.slots += times; op == scenario.WriteSend {
		from.slots += times
	}
	from.Depth, from.SGEs = max(from.Depth, from.slots), max(from.SGEs, len(post.Lengths()))
	if post.Inline {
		from.MaxInline = max(from.MaxInline, post.Bytes())
	}

	if op == scenario.WriteSend && from.Fuse && c.target.Immediate {
		op = scenario.WriteImm
	} else if op == scenario.WriteSend {
		// Keep it to one completion at the target.
		if !to.NotifyWrites {
			to.writes += uint64(times)
			c.predictArrival(f, scenario.Step{Expect: "recv", Size: []int{4}}, m.receive)
			return f
		}
		from.slots -= times
		op, post.Post, post.Imm = scenario.Write, scenario.Write, nil
	}
	c.predict(f, op, m.receive)
	return f
}

// predict works out what the target of an operation sees.
func (c *compiler) predict(f *flight, op scenario.Op, receive scenario.Step) {
	to, length := f.to, f.post.Bytes()
	arrival := scenario.Step{Size: []int{length}, Imm: f.post.Imm}
	switch {
	case op.Local():
	case op == scenario.WriteImm:
		arrival.Expect = "recv_rdma_with_imm"
	case (op == scenario.Write || op == scenario.AtomicWrite) && to.NotifyWrites:
		arrival.Expect = "remote_write"
	case op == scenario.Read && to.NotifyReads && length > 0:
		arrival.Expect = "remote_read"
	case op.Atomic() && to.NotifyReads:
		arrival.Expect = "remote_atomic"
	case !op.Remote() && to.Type == scenario.UD:
		arrival.Expect, arrival.Size = "recv", []int{length + layout.GRHBytes}
	case !op.Remote():
		arrival.Expect = "recv"
	}
	if op.Writes() {
		to.writes += uint64(f.post.Times())
	} else if op.Fetches() && length > 0 {
		to.reads += uint64(f.post.Times())
	}
	if arrival.Expect != "" {
		c.predictArrival(f, arrival, receive)
	}
}

func (c *compiler) predictArrival(f *flight, arrival, receive scenario.Step) {
	f.arrival, arrival.QP, arrival.Count = &arrival, f.to.Name, f.post.Count
	if arrival.Expect == "recv" || arrival.Expect == "recv_rdma_with_imm" && f.to.ImmNeedsRecv {
		f.receive, receive.QP, receive.ID, receive.Count = &receive, f.to.Name, c.ids(f.post.Times()), f.post.Count
		arrival.ID = receive.ID
		if arrival.Expect == "recv" {
			lengthen(&receive, arrival.Bytes())
		} else if f.post.Post == scenario.WriteSend {
			lengthen(&receive, 4)
		}
	}
	f.to.receives.add(f.post.Times(), len(receive.Size))
}

// countCompletions makes each shared CQ just large enough for the round.
func (c *compiler) countCompletions(flights []*flight) {
	for _, f := range flights {
		switch {
		case c.lossy(): // once the retries are spent, every WQE is flushed
			f.from.cq.add(2 * f.post.Times())
		case f.post.IsSignaled():
			f.from.cq.add(f.post.Times())
		}
		if f.arrival != nil {
			f.to.cq.add(f.post.Times())
		}
	}
}

// lengthen makes a request's last SGE long enough for it to hold so many bytes.
func lengthen(s *scenario.Step, bytes int) {
	switch short := bytes - s.Bytes(); {
	case short <= 0:
	case len(s.Size) == 0:
		s.Size = []int{short}
	default:
		s.Size = slices.Clone(s.Size)
		s.Size[len(s.Size)-1] += short
	}
}

// signalLast lets the round see that each QP has finished.
func signalLast(flights []*flight) {
	seen := map[*qp]bool{}
	for _, f := range slices.Backward(flights) {
		if !seen[f.from] {
			seen[f.from], f.post.Signaled = true, nil
		}
	}
}

// shareReceives makes any receive do for any message, where several QPs draw on one queue.
func shareReceives(flights []*flight) {
	taker, shared, longest := map[*receiveQueue]*qp{}, map[*receiveQueue]bool{}, map[*receiveQueue]int{}
	for _, f := range flights {
		if q := f.to.receives; f.receive != nil {
			shared[q] = shared[q] || taker[q] != nil && taker[q] != f.to
			taker[q], longest[q] = f.to, max(longest[q], f.receive.Bytes())
		}
	}
	for _, f := range flights {
		if q := f.to.receives; f.receive != nil && shared[q] {
			lengthen(f.receive, longest[q])
			f.arrival.ID = nil
		}
	}
}

// aim sets faults. One aimed at a frame must strike within the round, so it
// gets one of the frames that the node is sure to send.
func (c *compiler) aim(faults []scenario.Step, flights []*flight) {
	frames := map[string]int{}
	for _, f := range flights {
		switch packets := roce.Packets(f.post.Bytes(), f.from.MTU); {
		case f.from.node == f.to.node:
		case f.post.Post.Fetches():
			frames[f.from.Node] += f.post.Times()
			frames[f.to.Node] += f.post.Times() * packets
		default:
			frames[f.from.Node] += f.post.Times() * packets
		}
	}
	for _, f := range flights {
		if f.from.node != f.to.node {
			frames[f.to.Node] = max(frames[f.to.Node], 1) // an ACK
		}
	}
	for _, fault := range faults {
		if frames[fault.Node] > 0 {
			fault.Skip %= frames[fault.Node]
			frames[fault.Node]--
			c.step(fault)
		}
	}
}

// blackOut drops answers. It counts only the leading messages that each draw an
// ACK and wait for nothing, so that a few retries always outlast it.
func (c *compiler) blackOut(percent int, flights []*flight) {
	count := 0
	for _, f := range flights {
		if f.from.node == f.to.node || f.post.Post.Fetches() || f.post.Level == "delivery" || f.post.Bytes() > f.from.MTU {
			break
		}
		count += f.post.Times()
	}
	if count = min(count, layout.SendWindow) * percent / 100; count > 0 {
		c.step(scenario.Step{Node: flights[0].to.Node, Fault: "drop", Count: count})
	}
}

func (c *compiler) postReceives(flights []*flight) {
	needed := false
	for _, f := range flights {
		if f.receive != nil {
			c.step(*f.receive)
		}
		needed = needed || f.arrival != nil && (f.from.Type != scenario.RC || f.from.RNRRetry < 7)
	}
	if needed {
		c.wait(lull)
	}
}

func (c *compiler) postSends(flights []*flight) {
	for _, f := range flights {
		c.step(c.prelude...)
		c.prelude = nil
		c.wait(f.pause)
		c.step(f.post)
		c.meddleWith(f)
	}
	if len(flights) > 0 {
		c.playJam()
	}
	for _, f := range flights {
		c.resume(f.from)
	}
}

func completionOf(op scenario.Op) string {
	switch {
	case op.Confirmed():
		return string(op)
	case op.Writes():
		return "rdma_write"
	case op == scenario.Read:
		return "rdma_read"
	case op.Atomic(), op.Local():
		return string(op)
	}
	return "send"
}

func (f *flight) completion(status string) scenario.Step {
	return scenario.Step{QP: f.from.Name, Expect: completionOf(f.post.Post), ID: f.post.ID, Count: f.post.Count, Status: status}
}

// expect takes the completions of flights that succeed, and checks the counters.
func (c *compiler) expect(flights []*flight) {
	c.expectCompletions(flights)
	var targets []*qp
	for _, f := range flights {
		if !slices.Contains(targets, f.to) {
			targets = append(targets, f.to)
		}
	}
	unfinished := false
	for _, q := range targets {
		if q.CountWrites && q.writes > 0 {
			c.step(scenario.Step{QP: q.Name, Counter: "remote_writes", Value: new(q.writes)})
		}
		if q.CountReads && q.reads > 0 {
			c.step(scenario.Step{QP: q.Name, Counter: "remote_reads", Value: new(q.reads)})
		}
	}
	// These complete while the adapters are still at work on them.
	for _, f := range flights {
		unfinished = unfinished || f.post.Level == "inject" && f.post.Inline || f.from.Type != scenario.RC && f.arrival == nil
	}
	if unfinished {
		c.step(scenario.Step{Settle: true})
	}
}

func (c *compiler) expectCompletions(flights []*flight) {
	for _, f := range flights {
		if f.arrival != nil {
			c.step(*f.arrival)
		}
	}
	for _, f := range flights {
		if f.post.IsSignaled() {
			c.step(f.completion(""))
		}
	}
}
