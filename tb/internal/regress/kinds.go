package regress

import (
	"slices"
	"time"

	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/scenario"
)

// A kind is one sort of episode.
type kind struct {
	play     func(*stage)
	services []scenario.Service
	// takes, if set, says which operations the victim may have.
	takes func(scenario.Op) bool
	// company says that other QPs may carry traffic meanwhile, and that on RC it can be played on a lossy link.
	company bool
	// anyLink says that it predicts nothing that a loss could change.
	anyLink bool
	// needsWire rules out a loopback.
	needsWire bool
}

var (
	rc         = []scenario.Service{scenario.RC}
	uc         = []scenario.Service{scenario.UC}
	ud         = []scenario.Service{scenario.UD}
	unreliable = []scenario.Service{scenario.UC, scenario.UD}
	every      = []scenario.Service{scenario.RC, scenario.RC, scenario.UC, scenario.UC, scenario.UD}
)

func isSend(op scenario.Op) bool       { return !op.Remote() }
func takesReceive(op scenario.Op) bool { return isSend(op) || op == scenario.WriteImm }
func carriesData(op scenario.Op) bool  { return !op.Fetches() }
func noReceive(op scenario.Op) bool    { return !takesReceive(op) }

var kinds = []*kind{
	{play: badLocalKey, services: rc, company: true},
	{play: badLocalKey, services: unreliable},
	{play: corruptWQE, services: rc, company: true},
	{play: corruptWQE, services: unreliable},
	{play: wrongOpcode, services: unreliable},
	{play: longDatagram, services: ud},
	{play: oddAtomic, services: rc, takes: scenario.Op.Atomic},
	{play: noReadSlots, services: rc, takes: scenario.Op.Fetches},
	{play: unreadable, services: every, takes: carriesData},

	{play: badRemoteKey, services: rc, takes: scenario.Op.Remote},
	{play: forbidden, services: rc, takes: noReceive},
	{play: shortReceive, services: rc, takes: isSend},
	{play: badReceive, services: every, takes: isSend},
	{play: smallerMTU, services: rc, takes: func(op scenario.Op) bool { return op == scenario.Write }},
	{play: neverReady, services: rc, takes: takesReceive},
	{play: lostRequests, services: rc, needsWire: true},
	{play: deadPeer, services: rc},
	{play: crowdTimesOut, services: rc},
	{play: failedInject, services: rc, takes: func(op scenario.Op) bool { return op == scenario.Write }},

	{play: droppedUC, services: uc, needsWire: true},
	{play: droppedUD, services: ud},
	{play: everyShapeFails, services: unreliable},
	{play: everyShapeIsHit, services: unreliable, needsWire: true},

	{play: targetBusError, services: rc},
	{play: overrun, services: every, takes: carriesData},
	{play: pushBack, services: rc, takes: scenario.Op.Remote},
	{play: sharedQueue, services: every, takes: isSend},

	{play: slowDeregister, services: rc, takes: func(op scenario.Op) bool { return op == scenario.Write || op == scenario.Read }},
	{play: storm, services: rc, company: true, anyLink: true},
	{play: storm, services: unreliable, company: true, anyLink: true},
	{play: storm, services: every, company: true, anyLink: true},
}

var flaws = []scenario.Flaw{scenario.BadKey, scenario.BadRange, scenario.BadPD, scenario.BadStale, scenario.BadRights}

// readFlaws leaves out the last flaw: anyone may read a region of their own.
var readFlaws = flaws[:len(flaws)-1]

func badLocalKey(s *stage) {
	s.ensureBytes(2)
	if post := &s.victim.post; post.Post.Fetches() {
		post.BadLocal = choose(s, flaws...)
	} else {
		post.BadLocal = choose(s, readFlaws...)
	}
	s.fail(outcome{sender: "loc_prot_err"})
}

func corruptWQE(s *stage) {
	s.victim.post.Corrupt = choose(s, "opcode", "index", "sge_count")
	s.fail(outcome{sender: "loc_qp_op_err"})
}

func wrongOpcode(s *stage) {
	post := &s.victim.post
	switch op := choose(s, scenario.Read, scenario.FetchAdd, scenario.CmpSwap, scenario.Write); {
	case op == scenario.Write && s.a.Type == scenario.UC:
		post.Level = "delivery"
	default:
		*post = scenario.Step{QP: post.QP, ID: post.ID, Post: op, Size: []int{8}}
	}
	s.fail(outcome{sender: "loc_qp_op_err"})
	// The receives that are left would go to the wrong messages, so only the send queue is tried.
	if s.intact = choose(s, false, true); s.intact {
		s.reuse = nil
		next := s.flight(s.a, message{post: scenario.Step{Post: scenario.Send}})
		s.step(scenario.Step{QP: s.a.Name, Modify: "rts"}, next.post, next.completion(""))
	}
}

func longDatagram(s *stage) {
	s.resize(pageBytes + choose(s, 1, 5000))
	s.fail(outcome{sender: "loc_len_err"})
}

func oddAtomic(s *stage) {
	if size := choose(s, 8, 8, 4, 9); size != 8 {
		s.resize(size)
		s.fail(outcome{sender: "loc_len_err"})
		return
	}
	s.victim.post.RemoteAlign = new(choose(s, 1, 2, 4))
	s.fail(outcome{sender: "rem_inv_req_err", event: "qp_access_err"})
}

func noReadSlots(s *stage) {
	s.before, s.reuse = nil, nil
	if choose(s, true, false) {
		s.a.MaxRdAtomic = 0
		s.fail(outcome{sender: "loc_qp_op_err"})
		return
	}
	s.b.MaxDestRdAtomic = 0
	s.fail(outcome{sender: "rem_inv_req_err", event: "qp_access_err"})
}

// unreadable has the bus fail the read of a WQE or of its payload.
func unreadable(s *stage) {
	s.before = nil
	o, on := outcome{sender: "loc_prot_err"}, choose(s, "payload_read", "send_wqe")
	s.ensureBytes(1)
	if on == "send_wqe" {
		o.sender = "loc_qp_op_err"
		s.resize(1, 2, 3) // too long to come with its doorbell
	}
	s.step(scenario.Step{Settle: true}, scenario.Step{Node: s.a.Node, DMA: "error", On: on})
	s.fail(o)
}

func badRemoteKey(s *stage) {
	s.ensureBytes(2)
	post := &s.victim.post
	post.BadRemote = choose(s, flaws...)
	o := outcome{sender: "rem_access_err", event: "qp_access_err"}
	if post.Post == scenario.WriteImm && post.Bytes() <= s.a.MTU {
		o.receive, o.event = "loc_access_err", ""
	}
	s.fail(o)
}

func forbidden(s *stage) {
	s.before, s.reuse = nil, nil
	op := s.victim.post.Post
	s.b.RemoteWrite, s.b.RemoteRead, s.b.RemoteAtomic = !op.Writes(), op != scenario.Read, !op.Atomic()
	s.fail(outcome{sender: "rem_inv_req_err", targetFails: true})
}

// shortenReceive leaves the victim's receive too short for it.
func (s *stage) shortenReceive(header int) {
	s.ensureBytes(2)
	length := s.victim.post.Bytes()
	s.victim.receive.Size, s.victim.receive.Align = []int{header + choose(s, length-1, length/2, 0)}, nil
}

func shortReceive(s *stage) {
	s.shortenReceive(0)
	s.fail(outcome{sender: "rem_inv_req_err", receive: "loc_len_err"})
}

func badReceive(s *stage) {
	s.ensureBytes(2)
	o, receive := outcome{sender: "rem_op_err", receive: "loc_qp_op_err"}, s.victim.receive
	receive.Size, receive.Align = []int{s.victim.post.Bytes()}, nil
	if s.a.Type == scenario.UD {
		receive.Size[0] += layout.GRHBytes
	}
	switch choose(s, "key", "key", "corrupt", "bus") {
	case "key":
		o.receive, receive.BadLocal = "loc_prot_err", choose(s, flaws...)
	case "corrupt":
		receive.Corrupt = choose(s, "opcode", "index", "sge_count")
	default:
		s.before = nil
		s.step(scenario.Step{Settle: true}, scenario.Step{Node: s.b.Node, DMA: "error", On: "recv_wqe"})
	}
	s.failAtTarget(o)
}

func smallerMTU(s *stage) {
	s.before, s.reuse = nil, nil
	s.a.MTU, s.b.MTU = choose(s, 512, 1024), choose(s, 256, 2048)
	s.ensureBytes(s.a.MTU + 1)
	s.fail(outcome{sender: "rem_inv_req_err", event: "qp_access_err"})
}

func neverReady(s *stage) {
	s.a.RNRRetry, s.victim.receive = choose[uint8](s, 0, 1, 2, 6), nil
	s.fail(outcome{sender: "rnr_retry_exc_err"})
}

// lostRequests drops one packet as often as the retries allow, or once more.
func lostRequests(s *stage) {
	s.alone()
	if s.victim.post.Bytes() > s.a.MTU {
		s.resize(s.a.MTU)
	}
	s.a.RetryCnt = choose[uint8](s, 0, 1, 3, 7)
	drop := scenario.Step{Node: s.a.Node, Fault: "drop", Count: int(s.a.RetryCnt)}
	s.step(scenario.Step{Settle: true})
	if drop.Count == 0 || choose(s, false, true) {
		drop.Count++
		s.step(drop)
		s.postReceives(s.all())
		s.step(s.victim.post, s.victim.completion("retry_exc_err"))
		s.expectState(s.a, "err")
		return
	}
	// Twice over, since progress must reload the count.
	s.postReceives(s.all())
	s.step(drop, s.victim.post)
	s.expectCompletions(s.all())
	again := s.flight(s.a, message{post: scenario.Step{Post: scenario.Write}})
	s.step(drop, again.post, again.completion(""))
}

func deadPeer(s *stage) {
	s.before, s.victim.receive, s.a.RetryCnt = nil, nil, choose[uint8](s, 0, 2, 7)
	s.step(scenario.Step{QP: s.b.Name, Modify: "err"})
	s.fail(outcome{sender: "retry_exc_err", targetFails: true})
}

// crowdTimesOut has many timers expire together, so that the first QPs fail while the rest are still due.
func crowdTimesOut(s *stage) {
	p := pair{{node: s.a.node, Attrs: scenario.New().QP}, {node: s.b.node, Attrs: scenario.New().QP}}
	p[0].RetryCnt, s.ended = 0, true
	flights := make([]*flight, choose(s, 16, 24, 32, 40))
	for i := range flights {
		ends := s.connect(p)
		s.step(scenario.Step{QP: ends[1].Name, Modify: "err"})
		flights[i] = s.flight(ends[0], message{post: scenario.Step{Post: scenario.Write}})
	}
	s.postSends(flights)
	for _, f := range flights {
		s.step(f.completion("retry_exc_err"))
	}
}

func failedInject(s *stage) {
	s.alone()
	s.resize(choose(s, 2, 32))
	post := &s.victim.post
	post.Inline, post.Level, post.BadRemote = true, "inject", choose(s, flaws...)
	s.a.MaxInline = max(s.a.MaxInline, post.Bytes())
	// Those behind it may complete early too, and raise no event of their own.
	post.Count = choose(s, 0, 3)
	s.step(*post, s.victim.completion(""), scenario.Step{QP: s.a.Name, Event: "inject_failed"})
	s.expectState(s.a, "err")
}

func droppedUC(s *stage) {
	post := &s.victim.post
	switch way := choose(s, "gap", "gap", "refused"); {
	case way == "gap":
		s.step(scenario.Step{Settle: true})
		s.step(scenario.Step{Node: s.a.Node, Fault: choose(s, "drop", "corrupt"), Skip: s.variant % roce.Packets(post.Bytes(), s.a.MTU)})
		s.lose("")
	case post.Post.Remote():
		s.ensureBytes(2)
		post.BadRemote = choose(s, flaws...)
		s.lose("drop_invalid")
	default:
		s.victim.receive = nil
		s.lose("drop_no_receive")
	}
}

func droppedUD(s *stage) {
	switch choose(s, "key", "short", "none") {
	case "key":
		s.victim.post.QKey = new(s.b.QKey ^ 1<<(s.variant%31))
		s.lose("drop_mismatch")
	case "short":
		s.shortenReceive(layout.GRHBytes)
		s.lose("drop_invalid")
	default:
		s.victim.receive = nil
		s.lose("drop_no_receive")
	}
}

// targetBusError fails the target's access to memory. Whether the sender learns of it depends on timing.
func targetBusError(s *stage) {
	s.alone()
	s.ensureBytes(1)
	on := "payload_write"
	if op := s.victim.post.Post; op == scenario.Read {
		on = "payload_read"
	} else if op.Atomic() {
		on = "atomic_read"
	}
	s.step(scenario.Step{Settle: true}, scenario.Step{Node: s.b.Node, DMA: "error", On: on})
	s.postReceives(s.all())
	s.step(s.victim.post, scenario.Step{Settle: true})
	s.expectState(s.b, "err")
}

// smallCQ declares a CQ that only the steps that wait on it will poll.
func (s *stage) smallCQ(q *qp, size int) string {
	name := "cq_" + q.Name
	s.out.CQs = append(s.out.CQs, scenario.CQ{Name: name, Node: q.Node, Size: size})
	return name
}

// copies returns so many flights like the victim.
func (s *stage) copies(count int) []*flight {
	m := message{post: s.victim.post, receive: scenario.Step{Post: scenario.Recv}}
	return s.flights(slices.Repeat([]message{m}, count))
}

// overrun fills a CQ, which is no error, and then completes one request more.
func overrun(s *stage) {
	s.alone()
	s.resize(choose(s, 0, 10))
	size := choose(s, 1, 2, 8)
	s.a.SendCQ, s.ended = s.smallCQ(s.a, size), true
	flights := s.copies(size + 1)
	s.postReceives(flights)
	s.postSends(flights[:size])
	s.wait(lull)
	s.expectState(s.a, "rts")
	s.step(flights[size].post, scenario.Step{CQ: s.a.SendCQ, Event: "cq_error"}, scenario.Step{QP: s.a.Name, Event: "qp_fatal"})
	s.step(scenario.Step{QP: s.a.Name, Modify: "destroy"})
}

// pushBack sends more notifications than the target's CQ holds.
func pushBack(s *stage) {
	s.alone()
	s.ensureBytes(1)
	s.b.ImmNeedsRecv, s.b.NotifyWrites, s.b.NotifyReads, s.b.MinRNRTimer = false, true, true, 1
	size := choose(s, 1, 2, 4)
	s.b.RecvCQ, s.reuse = s.smallCQ(s.b, size), nil
	flights := s.copies(2*size + 2)
	s.postSends(flights)
	s.wait(30 * time.Microsecond)
	s.expectCompletions(flights)
}

// sharedQueue takes an SRQ below its limit, and a QP away from it.
func sharedQueue(s *stage) {
	s.alone()
	s.resize(choose(s, 0, 100))
	pool := &receiveQueue{srq: "pool_" + s.b.Name}
	s.b.receives, s.ended = pool, true
	count := choose(s, 1, 2, 5)
	flights := s.copies(count + 1)
	s.out.SRQs = append(s.out.SRQs, scenario.SRQ{Name: pool.srq, Node: s.b.Node, Depth: pool.depth, SGEs: 1})
	s.postReceives(flights)
	s.step(scenario.Step{SRQ: pool.srq, Arm: "limit", Limit: 2})
	s.postSends(flights[:count])
	s.expectCompletions(flights[:count])
	s.step(scenario.Step{SRQ: pool.srq, Event: "srq_limit"})
	s.step(scenario.Step{QP: s.b.Name, Modify: "err"}, scenario.Step{QP: s.b.Name, Event: "last_wqe"})
}

// slowDeregister takes a region away while the bus holds back a write to it.
func slowDeregister(s *stage) {
	s.alone()
	s.ensureBytes(1)
	node, region := s.b.Node, "remote"
	if s.victim.post.Post == scenario.Read {
		node, region = s.a.Node, "local"
	}
	s.step(scenario.Step{Settle: true}, scenario.Step{Node: node, DMA: "delay", On: "payload_write", Delay: 30 * time.Microsecond})
	s.step(s.victim.post)
	s.wait(10 * time.Microsecond)
	s.step(scenario.Step{QP: s.a.Name, ID: s.victim.post.ID, Deregister: region}, scenario.Step{Settle: true})
}

// storm sends what the link or a teardown may cut short. It predicts no
// completion, and leaves those that come to the monitors.
func storm(s *stage) {
	flights := s.all()
	s.postReceives(flights)
	s.postSends(flights)
	way, q := choose(s, "", "", "err", "err", "reset", "destroy", "local", "remote"), choose(s, s.a, s.b)
	if way == "" {
		return
	}
	s.wait(time.Duration(s.variant) * time.Nanosecond)
	switch post := &s.victim.post; {
	case way != "local" && way != "remote":
		s.step(scenario.Step{QP: q.Name, Modify: way})
		s.ended = way == "destroy"
	case post.Bytes() > 0 && (way == "local" && !post.Inline || way == "remote" && post.Post.Remote()):
		s.step(scenario.Step{QP: s.a.Name, ID: post.ID, Deregister: way})
	}
}
