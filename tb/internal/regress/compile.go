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
	srqs   map[int]*receiveQueue
	lastID uint64
}

type qp struct {
	scenario.QP
	node     int
	peer     *qp
	receives *receiveQueue
	// slots counts the send slots that the round uses.
	slots int
	// writes and reads count what the peer has done.
	writes, reads uint64
	// fenceNext is set after a READ whose notification could be overtaken.
	fenceNext bool
}

type receiveQueue struct {
	srq string // empty for a QP's own
	// entries counts what the round puts in the queue or its CQ; depth and sges are the most so far.
	entries, depth, sges int
}

// A flight is a message with its IDs, and what will come of it.
type flight struct {
	from, to *qp
	pause    time.Duration
	post     scenario.Step
	// receive is nil if it takes none, and arrival if the target gets no completion.
	receive, arrival *scenario.Step
}

func (p *plan) compile() *scenario.Scenario {
	c := &compiler{plan: p, out: scenario.New(), main: map[int][2]*qp{}, srqs: map[int]*receiveQueue{}}
	c.out.Name, c.out.Seed = fmt.Sprintf("seed %d", p.seed), p.seed
	c.out.Params, c.out.Host, c.out.Link = p.params, p.host, p.link
	for _, r := range p.rounds {
		c.round(r)
	}
	c.declare()
	return c.out
}

func (c *compiler) step(steps ...scenario.Step) { c.out.Steps = append(c.out.Steps, steps...) }
func (c *compiler) wait(d time.Duration) {
	if d > 0 {
		c.step(scenario.Step{Wait: d})
	}
}

func (c *compiler) id() *uint64 {
	c.lastID++
	return new(c.lastID)
}

// connect makes the QPs of a pair.
func (c *compiler) connect(p pair) (ends [2]*qp) {
	for i, e := range p {
		name := fmt.Sprintf("%s%d", nodeName(e.node), len(c.qps)+1)
		q := &qp{QP: scenario.QP{Name: name, Node: nodeName(e.node), Attrs: e.Attrs}, node: e.node, receives: &receiveQueue{}}
		if e.srq {
			if c.srqs[e.node] == nil {
				c.srqs[e.node] = &receiveQueue{srq: "pool_" + q.Node, depth: e.Depth, sges: e.SGEs}
			}
			q.receives = c.srqs[e.node]
		}
		ends[i], c.qps = q, append(c.qps, q)
	}
	ends[0].peer, ends[1].peer, ends[0].Peer = ends[1], ends[0], ends[1].Name
	return ends
}

func (c *compiler) declare() {
	nodes := 2
	for _, q := range c.qps {
		nodes = max(nodes, q.node+1)
		if q.SRQ = q.receives.srq; q.SRQ == "" {
			q.SGEs = max(q.SGEs, q.receives.sges)
		}
		// The QP's receive CQ is sized by its depth.
		q.Depth = max(q.Depth, q.receives.depth)
		c.out.QPs = append(c.out.QPs, q.QP)
	}
	for node := range nodes {
		if nodes > 2 {
			c.out.Nodes = append(c.out.Nodes, scenario.Node{Name: nodeName(node)})
		}
		if q := c.srqs[node]; q != nil {
			c.out.SRQs = append(c.out.SRQs, scenario.SRQ{Name: q.srq, Node: nodeName(node), Depth: q.depth, SGEs: q.sges})
		}
	}
	c.out.Steps = slices.DeleteFunc(c.out.Steps, func(s scenario.Step) bool { return s.Node >= nodeName(nodes) })

	// One plain pair needs no declaration.
	if qps := c.out.QPs; len(qps) == 2 && qps[0].Node == "a" && qps[1].Node == "b" && qps[0].Attrs == qps[1].Attrs && c.out.SRQs == nil && c.out.CQs == nil {
		c.out.QP, c.out.QPs = qps[0].Attrs, nil
		for i := range c.out.Steps {
			if s := &c.out.Steps[i]; s.QP != "" {
				s.Node, s.QP = s.QP[:1], ""
			}
		}
	}
}

func (c *compiler) round(r round) {
	if r.scene != nil {
		c.step(scenario.Step{Settle: true})
		r.scene.play(c)
		return
	}
	for _, q := range c.qps {
		q.slots, q.receives.entries = 0, 0
	}
	var flights []*flight
	for _, m := range r.messages {
		if _, ok := c.main[m.pair]; !ok {
			c.main[m.pair] = c.connect(c.pairs[m.pair])
		}
		flights = append(flights, c.flight(c.main[m.pair][m.from], m))
	}
	signalLast(flights)
	shareReceives(flights)

	c.aim(r.faults, flights)
	events := c.arm(r.arm, flights)
	if r.late == 0 {
		c.postReceives(flights)
	}
	c.postSends(flights)
	if r.drain && len(flights) > 0 {
		c.drain(flights[0].from, r.late == 0)
	}
	if r.late > 0 {
		c.wait(r.late)
		c.postReceives(flights)
	}
	var episode *stage
	if r.episode != nil {
		episode = c.begin(r.episode)
	}
	c.step(events...)
	c.expect(flights)
	if episode != nil {
		episode.end()
	}
}

// flight fits a message to its QPs, and the QPs to it.
func (c *compiler) flight(from *qp, m message) *flight {
	f := &flight{from: from, to: from.peer, pause: m.pause, post: m.post}
	post, to, op := &f.post, f.to, m.post.Post
	post.QP, post.ID = from.Name, c.id()
	post.Fence = post.Fence || from.fenceNext
	from.fenceNext = op == scenario.Read && to.NotifyReads
	if post.Target != "" {
		post.Target += "_" + to.Name
	}

	if from.slots++; op == scenario.WriteSend {
		from.slots++
	}
	from.Depth, from.SGEs = max(from.Depth, from.slots), max(from.SGEs, len(post.Lengths()))
	if post.Inline {
		from.MaxInline = max(from.MaxInline, post.Bytes())
	}

	if op == scenario.WriteSend && from.Fuse && c.immediate() {
		op = scenario.WriteImm
	} else if op == scenario.WriteSend {
		// Keep it to one completion at the target.
		if !to.NotifyWrites {
			to.writes++
			c.predictArrival(f, scenario.Step{Expect: "recv", Size: []int{4}}, m.receive)
			return f
		}
		from.slots--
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
	case op == scenario.WriteImm:
		arrival.Expect = "recv_rdma_with_imm"
	case op == scenario.Write && to.NotifyWrites:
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
		to.writes++
	} else if op.Fetches() && length > 0 {
		to.reads++
	}
	if arrival.Expect != "" {
		c.predictArrival(f, arrival, receive)
	}
}

func (c *compiler) predictArrival(f *flight, arrival, receive scenario.Step) {
	f.arrival, arrival.QP = &arrival, f.to.Name
	if arrival.Expect == "recv" || arrival.Expect == "recv_rdma_with_imm" && f.to.ImmNeedsRecv {
		f.receive, receive.QP, receive.ID = &receive, f.to.Name, c.id()
		arrival.ID = receive.ID
		if arrival.Expect == "recv" {
			lengthen(&receive, arrival.Bytes())
		} else if f.post.Post == scenario.WriteSend {
			lengthen(&receive, 4)
		}
	}
	f.to.receives.add(len(receive.Size))
}

func (q *receiveQueue) add(sges int) {
	q.entries++
	q.depth, q.sges = max(q.depth, q.entries), max(q.sges, sges)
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
			frames[f.from.Node]++
			frames[f.to.Node] += packets
		default:
			frames[f.from.Node] += packets
		}
	}
	for _, f := range flights {
		if f.from.node != f.to.node {
			frames[f.to.Node] = max(frames[f.to.Node], 1) // an ACK
		}
	}
	for _, fault := range faults {
		switch {
		case fault.Fault == "":
			c.step(fault)
		case frames[fault.Node] > 0:
			fault.Skip %= frames[fault.Node]
			frames[fault.Node]--
			c.step(fault)
		}
	}
}

// arm arms the CQs of the last message, and returns the steps that wait for their events.
func (c *compiler) arm(how string, flights []*flight) (events []scenario.Step) {
	if how == "" || len(flights) == 0 {
		return nil
	}
	f := flights[len(flights)-1]
	armed := func(q *qp, cq string) {
		c.step(scenario.Step{QP: q.Name, CQ: cq, Arm: how})
		events = append(events, scenario.Step{QP: q.Name, CQ: cq, Event: "completion"})
	}
	if how == "any" {
		armed(f.from, "send")
	}
	if f.arrival != nil && (how == "any" || f.receive != nil) {
		f.post.Solicited = f.post.Solicited || how == "solicited"
		armed(f.to, "")
	}
	return events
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
		c.wait(f.pause)
		c.step(f.post)
	}
}

// drain stops a QP's send queue and lets it go on. Its started messages can
// finish only if their receives are posted.
func (c *compiler) drain(q *qp, canFinish bool) {
	if canFinish {
		c.step(scenario.Step{QP: q.Name, Modify: "sqd"}, scenario.Step{QP: q.Name, Event: "sq_drained"})
		c.wait(5 * time.Microsecond)
		c.step(scenario.Step{QP: q.Name, Modify: "rts"})
	}
}

func completionOf(op scenario.Op) string {
	switch {
	case op.Writes():
		return "rdma_write"
	case op == scenario.Read:
		return "rdma_read"
	case op.Atomic():
		return string(op)
	}
	return "send"
}

func (f *flight) completion(status string) scenario.Step {
	return scenario.Step{QP: f.from.Name, Expect: completionOf(f.post.Post), ID: f.post.ID, Status: status}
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
