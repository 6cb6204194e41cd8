package regress

import (
	"slices"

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
	// company says that other QPs may carry any traffic meanwhile, and that on RC it can be played on a lossy link.
	company bool
	// solo rules out even the calm company that other kinds can have: it aims faults, or settles.
	solo bool
	// anyLink says that it predicts nothing that a loss could change.
	anyLink bool
	// needsWire rules out a loopback, and needsLoop anything else.
	needsWire, needsLoop bool
}

// victims returns those of the operations that the victim may have.
func (k *kind) victims(ops []scenario.Op) []scenario.Op {
	return slices.DeleteFunc(ops, func(op scenario.Op) bool { return op == scenario.WriteSend || k.takes != nil && !k.takes(op) })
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

func isWrite(op scenario.Op) bool { return op == scenario.Write }

// failingInPlace are the kinds that change no attribute of their pair.
var failingInPlace = []*kind{
	{play: badLocalKey, services: rc, company: true},
	{play: corruptWQE, services: rc, company: true},
	{play: badRemoteKey, services: rc, takes: scenario.Op.Remote},
	{play: shortReceive, services: rc, takes: isSend},
}

var kinds = slices.Concat([]*kind{
	{play: badLocalKey, services: unreliable},
	{play: corruptWQE, services: every},
	{play: wrongOpcode, services: unreliable},
	{play: longDatagram, services: ud},
	{play: oddAtomic, services: rc, takes: scenario.Op.Atomic},
	{play: badConfirmed, services: rc, takes: isWrite},
	{play: noReadSlots, services: rc, takes: scenario.Op.Fetches},
	{play: unreadable, services: every, takes: carriesData, solo: true},

	{play: forbidden, services: rc, takes: noReceive},
	{play: badReceive, services: every, takes: isSend, solo: true},
	{play: badReceive, services: every, takes: isSend, solo: true},
	{play: badReceive, services: every, takes: isSend, solo: true},
	{play: smallerMTU, services: rc, takes: isWrite},
	{play: selfRefusal, services: rc, takes: noReceive},
	{play: failedInject, services: rc, takes: isWrite},

	{play: neverReady, services: rc, takes: takesReceive},
	{play: readyAtLast, services: rc, takes: takesReceive, solo: true},
	{play: lostRequests, services: rc, needsWire: true, solo: true},
	{play: lostTail, services: rc, needsWire: true, solo: true},
	{play: lostAroundRNR, services: rc, takes: isSend, needsWire: true, solo: true},
	{play: deadPeer, services: rc},
	{play: latePeer, services: rc, solo: true},
	{play: crowdTimesOut, services: rc, solo: true},

	{play: droppedUC, services: uc, needsWire: true, solo: true},
	{play: droppedUD, services: ud},
	{play: everyShapeFails, services: unreliable},
	{play: everyShapeIsHit, services: unreliable, needsWire: true, solo: true},

	{play: targetBusError, services: rc, solo: true},
	{play: fetchBusError, services: rc, takes: scenario.Op.Fetches, needsWire: true, solo: true},
	{play: reportBusError, services: rc, takes: isWrite, needsWire: true, solo: true},
	{play: overrun, services: every, takes: carriesData},
	{play: overrun, services: every, takes: carriesData},
	{play: sharedOverrun, services: every, takes: isSend, solo: true},
	{play: pushBack, services: rc, takes: scenario.Op.Remote},
	{play: pushBack, services: rc, takes: scenario.Op.Remote},
	{play: fullCQDrops, services: uc, takes: scenario.Op.Writes, solo: true},
	{play: brimful, services: unreliable, takes: carriesData, needsWire: true, solo: true},
	{play: brimful, services: uc, takes: carriesData, needsWire: true, solo: true},
	{play: brimful, services: unreliable, takes: carriesData, needsLoop: true, solo: true},
	{play: stretchedOverrun, services: rc, takes: isWrite},
	{play: stretchedPushBack, services: rc, takes: isWrite},
	{play: armedLate, services: every, takes: isSend, solo: true},
	{play: sharedQueue, services: every, takes: isSend},

	{play: slowDeregister, services: rc, takes: func(op scenario.Op) bool { return op == scenario.Write || op == scenario.Read }, solo: true},
	{play: sharedStorm, services: every, takes: isSend, company: true, anyLink: true},
	{play: storm, services: rc, company: true, anyLink: true},
	{play: storm, services: rc, company: true, anyLink: true},
	{play: storm, services: unreliable, company: true, anyLink: true},
	{play: storm, services: every, company: true, anyLink: true},
}, failingInPlace, keyKinds)

// A seed may begin with one of timerRaces, and end with one of finales, after which nothing could be predicted.
var (
	timerRaces = []*kind{
		{play: timerRace, services: rc, needsWire: true, solo: true},
		{play: needlessResendFails, services: rc, takes: carriesData, needsWire: true, solo: true},
	}
	finales       = []*kind{{play: busErrorStorm, services: every, anyLink: true, solo: true}}
	crowdFailures = []*kind{
		{play: overrunUnderCrowd, services: rc, takes: isWrite, needsWire: true, solo: true},
		{play: busErrorUnderCrowd, services: rc, takes: isWrite, needsWire: true, solo: true},
	}
	clockWrap    = &kind{play: timersAcrossWrap, services: rc, takes: isWrite, needsWire: true, solo: true}
	eventOverrun = &kind{play: overrunEvents, services: rc, takes: isWrite, solo: true}
)

var flaws = []scenario.Flaw{
	scenario.BadKey, scenario.BadTag, scenario.BadRange, scenario.BadStart, scenario.BadAddress, scenario.BadWrap,
	scenario.BadPD, scenario.BadStale, scenario.BadRights, scenario.BadRight,
}

// readFlaws leaves out the rights: anyone may read a region of their own.
var readFlaws = flaws[:len(flaws)-2]

// corruptions are refused in any send WQE, with LOC_QP_OP_ERR.
var corruptions = []string{"opcode", "next_opcode", "queue", "index", "sge_count", "spare_sge", "inline", "level"}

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
	post, status := &s.victim.post, "loc_qp_op_err"
	switch post.Corrupt = choose(s, append([]string{"length", "too_long"}, corruptions...)...); post.Corrupt {
	case "too_long":
		s.ensureBytes(1)
		status = "loc_len_err"
	case "length":
		// Its only packet must fail before the target could object to the length.
		if s.resize(choose(s, 1, 100), 7); post.Post.Fetches() {
			s.resize(8)
			post.Corrupt = "level"
		}
	}
	s.fail(outcome{sender: status})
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
		next := s.plain(s.a, scenario.Send)
		s.step(scenario.Step{QP: s.a.Name, Modify: "rts"}, next.post, next.completion(""))
	}
}

func longDatagram(s *stage) {
	s.resize(s.a.MTU + choose(s, 1, 1, 5000))
	s.fail(outcome{sender: "loc_len_err"})
}

func oddAtomic(s *stage) {
	if size := choose(s, 8, 8, 8, 4, 7, 9); size != 8 {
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
	bytes := s.victim.post.Bytes()
	if on == "send_wqe" { // It is too long to come with its doorbell.
		o.sender, bytes = "loc_qp_op_err", layout.SendWQEBytes+3*layout.SGEBytes
		if s.resize(1, 2, 3); choose(s, false, true) {
			s.resize(bytes - layout.SendWQEBytes)
			s.victim.post.Inline, s.a.MaxInline = true, max(s.a.MaxInline, bytes-layout.SendWQEBytes)
		}
	}
	s.failRead(s.a, on, bytes)
	s.fail(o)
}

// failRead aims a bus error at a node's next read: at all its beats, or at one of those with its first so many bytes.
func (s *stage) failRead(q *qp, on string, bytes int) {
	at := choose(s, nil, new(0), new(min(bytes/2, lastByte)), new(min(bytes-1, lastByte)))
	s.step(scenario.Step{Settle: true}, scenario.Step{Node: q.Node, DMA: "error", On: on, Byte: at})
}

// lastByte is that of the longest burst.
const lastByte = 4095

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
	switch choose(s, "key", "corrupt", "bus", "key", "corrupt") {
	case "key":
		o.receive, receive.BadLocal = "loc_prot_err", choose(s, flaws...)
	case "corrupt":
		receive.Corrupt = choose(s, "queue", "index", "sge_count", "spare_sge", "inline", "length")
		if receive.Corrupt == "length" {
			receive.Size[0]--
		}
	default:
		s.before = nil
		if choose(s, false, true) { // The list goes on in a second line, where the message ends.
			receive.Size = []int{0, 0, 1, receive.Size[0] - 1}
			s.b.receives.add(0, len(receive.Size))
		}
		s.failRead(s.b, "recv_wqe", layout.RecvWQEBytes+len(receive.Size)*layout.SGEBytes)
	}
	s.failAtTarget(o)
}

func smallerMTU(s *stage) {
	s.before, s.reuse = nil, nil
	s.a.MTU, s.b.MTU = choose(s, 512, 1024), choose(s, 256, 2048)
	s.ensureBytes(s.a.MTU + 1)
	s.fail(outcome{sender: "rem_inv_req_err", event: "qp_access_err"})
}

// selfRefusal has a QP that is connected to itself refuse its own request.
func selfRefusal(s *stage) {
	s.ended = true
	if !s.target.StrictTransport {
		return
	}
	q := s.create(pair{{node: s.a.node, self: true, Attrs: s.a.Attrs}})[0]
	s.ensureBytes(2)
	s.victim.post.Signaled = nil
	flights := s.copies(q, choose(s, 1, 2, 4))
	refused := flights[len(flights)-1]
	refused.post.BadRemote = choose(s, flaws...)
	s.postSends(flights)
	s.expectCompletions(flights[:len(flights)-1])
	s.step(refused.completion("rem_access_err"))
	s.expectState(q, "err")
}

func failedInject(s *stage) {
	s.alone()
	s.resize(choose(s, 2, 32))
	post := &s.victim.post
	post.Inline, post.Level, post.BadRemote = true, "inject", choose(s, flaws...)
	s.a.MaxInline = max(s.a.MaxInline, post.Bytes())
	// Those behind it may complete early too, and raise no event of their own.
	first := s.victim.completion("")
	post.Count = choose(s, 0, 3)
	s.step(*post, first, scenario.Step{QP: s.a.Name, Event: "inject_failed"})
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
	case choose(s, false, true):
		s.shortenReceive(0)
		s.lose("drop_invalid")
	default:
		s.victim.receive = nil
		s.lose("drop_no_receive")
	}
}

func droppedUD(s *stage) {
	switch choose(s, "key", "short", "none") {
	case "key":
		s.victim.post.QKey = new((s.b.QKey ^ 1<<(s.variant%31)) &^ (1 << 31))
		if s.b.QKey >= 1<<31 && choose(s, true, false) {
			s.victim.post.QKey = new(s.b.QKey &^ (1 << 31))
		}
		s.lose("drop_mismatch")
	case "short":
		s.shortenReceive(layout.GRHBytes)
		s.lose("drop_invalid")
	default:
		s.victim.receive = nil
		s.lose("drop_no_receive")
	}
}
