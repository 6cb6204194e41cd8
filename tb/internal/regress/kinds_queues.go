package regress

import (
	"slices"
	"time"

	"github.com/hcasim/hcasim/tb/internal/scenario"
)

// smallCQ declares a CQ that only the steps that wait on it will poll.
func (s *stage) smallCQ(q *qp, size int) string {
	name := "small_" + q.Name
	s.out.CQs = append(s.out.CQs, scenario.CQ{Name: name, Node: q.Node, Size: size})
	return name
}

// overrun fills a CQ, which is no error, and then completes one request more.
func overrun(s *stage) {
	s.alone()
	s.resize(choose(s, 0, 10))
	size := choose(s, 1, 2, 3, 8, 33)
	s.a.SendCQ, s.ended = s.smallCQ(s.a, size), true
	s.carry(s.copies(s.a, choose(s, 0, 1, size)))
	flights := s.copies(s.a, size+1)
	s.postReceives(flights)
	s.postSends(flights[:size])
	s.wait(lull)
	s.expectState(s.a, "rts")
	s.step(flights[size].post, scenario.Step{CQ: s.a.SendCQ, Event: "cq_error"}, scenario.Step{QP: s.a.Name, Event: "qp_fatal"})
	s.step(scenario.Step{QP: s.a.Name, Modify: "destroy"})
}

// sharedOverrun overruns a receive CQ. That fails every QP that completes there, on either side, and no other.
func sharedOverrun(s *stage) {
	s.alone()
	s.resize(choose(s, 0, 10))
	size, others := choose(s, 1, 2, 5), s.others(3)
	s.b.RecvCQ, s.ended = s.smallCQ(s.b, size), true
	failing := []*qp{s.b}
	if len(others) == 3 {
		others[0][1].SendCQ, others[2][1].RecvCQ = s.b.RecvCQ, s.b.RecvCQ
		failing = append(failing, others[0][1], others[2][1])
	}
	flights := s.copies(s.a, size+1)
	s.postReceives(flights)
	s.postSends(flights)
	s.step(scenario.Step{CQ: s.b.RecvCQ, Event: "cq_error"})
	for _, q := range failing {
		s.step(scenario.Step{QP: q.Name, Event: "qp_fatal"})
	}
	if len(others) == 3 {
		s.carry(s.copies(others[1][0], 1))
	}
	for _, q := range failing {
		s.step(scenario.Step{QP: q.Name, Modify: "destroy"})
	}
}

// overrunUnderCrowd overruns a CQ that many QPs share, just as the held writes
// of its entries have backed up every stage. So all of them wait to fail at once.
func overrunUnderCrowd(s *stage) {
	const heldWrites = 60
	pairs := append(s.others(31), [2]*qp{s.a, s.b})
	cq := s.smallCQ(s.a, heldWrites-choose(s, 1, 1, 1, 2))
	var flights []*flight
	for _, ends := range pairs {
		ends[0].SendCQ, ends[1].CountWrites = cq, false
		s.spare(ends[0])
		flights = append(flights, s.flight(ends[0], message{post: scenario.Step{Post: scenario.Write, Count: 8}}))
	}
	s.ended = true
	s.step(hold(s.a.node, "cqe_write", longestHold))
	s.postSends(flights)
	for _, ends := range pairs {
		s.step(scenario.Step{QP: ends[0].Name, Event: "qp_fatal"})
	}
}

// busErrorUnderCrowd breaks a CQ that many QPs share, while one half of the
// transport waits behind the fetch of a receive. So all of them wait to be flushed.
func busErrorUnderCrowd(s *stage) {
	const jobs = 48
	pairs := append(s.others(31), [2]*qp{s.a, s.b})
	cq := s.smallCQ(s.a, 2*jobs)
	for _, ends := range pairs {
		ends[0].SendCQ = cq
	}
	s.ended, s.a.CountWrites = true, false
	held, broken := s.plain(s.b, scenario.Send), s.plain(s.a, scenario.Write)
	held.post.Size, held.receive.Size = []int{1}, []int{1}
	s.step(*held.receive, hold(s.a.node, "cqe_write", lull/2), scenario.Step{Node: s.a.Node, DMA: "error", On: "cqe_write"}, broken.post)
	s.wait(lull / 10)
	s.step(hold(s.a.node, "recv_wqe", longestHold), held.post)
	s.wait(lull / 10)
	s.step(s.flight(choose(s, s.a, s.b), message{post: scenario.Step{Post: scenario.Write, Count: jobs}}).post)
	for _, ends := range pairs {
		s.step(scenario.Step{QP: ends[0].Name, Event: "qp_fatal"})
	}
}

func (s *stage) notifyInto(size int) {
	s.alone()
	s.ensureBytes(1)
	s.b.ImmNeedsRecv, s.b.NotifyWrites, s.b.NotifyReads, s.b.MinRNRTimer = false, true, s.b.Type == scenario.RC, 1
	s.b.RecvCQ, s.reuse = s.smallCQ(s.b, size), nil
}

// pushBack sends more notifications than the target's CQ holds. Before that, a
// reset may cut some short, and must give back the places that they held.
func pushBack(s *stage) {
	size := choose(s, 1, 2, 3, 4)
	s.notifyInto(size)
	if choose(s, false, true) {
		s.step(scenario.Step{Node: s.b.Node, DMA: "delay", On: choose(s, "payload_read", "payload_write"), Delay: 10 * time.Microsecond})
		s.postSends(s.copies(s.a, size))
		s.wait(s.upTo(6 * time.Microsecond))
		s.step(scenario.Step{QP: s.b.Name, Modify: "reconnect"})
	}
	flights := s.copies(s.a, 2*size+2)
	s.postSends(flights)
	s.wait(30 * time.Microsecond)
	s.expectCompletions(flights)
}

// fullCQDrops has UC drop the notifications that its CQ has no room for, and go on once it has.
func fullCQDrops(s *stage) {
	size := choose(s, 1, 2, 5)
	s.notifyInto(size)
	for range 2 {
		flights := s.copies(s.a, size+2)
		flights[size].arrival, flights[size+1].arrival = nil, nil
		s.postSends(flights)
		s.wait(3 * lull)
		s.expectCompletions(flights)
		s.step(scenario.Step{Settle: true})
	}
}

// brimful holds the target's writes and sends more than it can keep. Each frame
// that finds room counts, since UC and UD need none before it. The last ones get
// shorter beat by beat, so that one is just too long and the next just fits.
// A loopback must wait for room instead, and lose nothing.
func brimful(s *stage) {
	// Writes that the bus has taken free their room, so short ones use that allowance up first.
	const unanswered, bufferBytes, queuedFrames, stairs = 80, 128 << 10, 1024, 256
	s.alone()
	s.a.MTU, s.b.MTU, s.b.writes, s.ended = pageBytes, pageBytes, 0, true
	var flights []*flight
	send := func(count, bytes int) {
		post := scenario.Step{Post: s.victim.post.Post, Size: []int{bytes}, Count: count, Signaled: new(false)}
		flights = append(flights, s.flight(s.a, message{post: post, receive: scenario.Step{Post: scenario.Recv}}))
	}
	if choose(s, false, false, true) {
		send(2*unanswered, 4)
		send(queuedFrames, 0)
	} else {
		send(unanswered, 4)
		send(bufferBytes/2048, 2048-choose(s, 0, 1, 30, 47))
		send(2048/stairs, stairs)
		for bytes := stairs + choose(s, 16, 40, 60); bytes > 0; bytes -= int(s.target.DataWidth) / 8 {
			send(1, bytes)
		}
	}
	s.postReceives(flights)
	s.prelude = append(s.prelude, hold(s.b.node, "payload_write", longestHold))
	s.postSends(flights)
	if s.a.node == s.b.node {
		s.b.CountWrites = s.b.Type == scenario.UC
		s.expect(flights)
	}
}

// stretchedOverrun fills a CQ with notifications. Ordinary completions may then take it to twice its size, and no further.
func stretchedOverrun(s *stage) {
	size := choose(s, 1, 2, 5)
	s.notifyInto(size)
	flights := s.copies(s.a, size)
	for range size + 1 {
		flights = append(flights, s.plain(s.a, scenario.Send))
	}
	s.ended = true
	s.postReceives(flights)
	s.postSends(flights[:2*size])
	s.wait(2 * lull)
	s.expectState(s.b, "rts")
	s.step(flights[2*size].post, scenario.Step{CQ: s.b.RecvCQ, Event: "cq_error"}, scenario.Step{QP: s.b.Name, Event: "qp_fatal"})
	s.step(scenario.Step{QP: s.b.Name, Modify: "destroy"})
}

// stretchedPushBack takes a CQ beyond its size with ordinary completions. A notification must then wait until it is polled.
func stretchedPushBack(s *stage) {
	size := choose(s, 2, 3, 5)
	s.notifyInto(size)
	flights := s.copies(s.a, 1)
	for range 2*size - 1 {
		flights = append(flights, s.plain(s.a, scenario.Send))
	}
	s.postReceives(flights)
	s.postSends(flights)
	// Ordinary completions take their places only as they are written.
	s.wait(2 * lull)
	late := s.copies(s.a, 1)
	s.postSends(late)
	s.wait(30 * time.Microsecond)
	s.expectCompletions(append(flights, late...))
}

// armedLate arms a CQ while a completion is on its way to memory, which counts as new.
func armedLate(s *stage) {
	s.alone()
	s.resize(choose(s, 0, 10))
	how := choose(s, "any", "solicited")
	flights := s.copies(s.a, choose(s, 1, 2, 3))
	for _, f := range flights {
		f.post.Solicited = false
	}
	flights[choose(s, 0, len(flights)-1)].post.Solicited = how == "solicited"
	s.postReceives(flights)
	s.step(scenario.Step{Settle: true}, scenario.Step{Node: s.b.Node, DMA: "delay", On: "cqe_write", Delay: lull / 2})
	s.postSends(flights)
	s.wait(s.upTo(lull / 8))
	s.step(scenario.Step{QP: s.b.Name, Arm: how})
	if choose(s, false, true) { // this takes nothing back
		s.step(scenario.Step{QP: s.b.Name, Arm: "solicited"})
	}
	s.step(scenario.Step{QP: s.b.Name, Event: "completion"})
	s.expectCompletions(flights)
}

// overrunEvents fills the event queue lap after lap, which loses nothing, and then raises one event more.
func overrunEvents(s *stage) {
	size := s.host.EventQueue
	pairs := append(s.others(size), [2]*qp{s.a, s.b})
	s.ended, s.made = true, nil // the driver will run no more commands
	raise := func(count int, lost uint64) {
		var flights []*flight
		for _, ends := range pairs[:count] {
			s.step(scenario.Step{QP: ends[0].Name, CQ: "send", Arm: "any"})
			flights = append(flights, s.plain(ends[0], scenario.Write))
		}
		s.postSends(flights)
		s.wait(lull)
		s.step(scenario.Step{Node: s.a.Node, Counter: "events_lost", Value: &lost})
		for _, f := range flights[:count*int(1-lost)] {
			s.step(scenario.Step{QP: f.from.Name, CQ: "send", Event: "completion"})
		}
		s.expectCompletions(flights)
	}
	for range 9 {
		raise(size, 0)
	}
	raise(size+1, 1)
}

// sharedQueue takes an SRQ below its limit, and a QP away from it.
func sharedQueue(s *stage) {
	s.alone()
	s.resize(choose(s, 0, 100))
	s.b.receives, s.ended = s.pool("pool_"+s.b.Name, s.b), true
	s.b.receives.pd = choose(s, s.b.PD, 3)
	count, limit := choose(s, 1, 2, 5), choose(s, 1, 2, 3, 17)
	flights := s.copies(s.a, count+limit-1)
	s.postReceives(flights)
	s.step(scenario.Step{SRQ: s.b.receives.srq, Arm: "limit", Limit: limit})
	for _, part := range [][]*flight{flights[:count-1], flights[count-1 : count]} {
		s.postSends(part)
		s.expectCompletions(part)
	}
	s.step(scenario.Step{SRQ: s.b.receives.srq, Event: "srq_limit"})
	s.step(scenario.Step{QP: s.b.Name, Modify: "err"}, scenario.Step{QP: s.b.Name, Event: "last_wqe"})
}

// sharedStorm has several QPs take receives from one SRQ for long messages, while one of them is torn down.
func sharedStorm(s *stage) {
	s.alone()
	s.resize(min(choose(s, 1, 3, 9)*s.a.MTU, s.longestSend()))
	pool := s.pool("pool_"+s.b.Name, s.b)
	var flights []*flight
	for _, ends := range slices.Concat([][2]*qp{{s.a, s.b}}, s.others(2)) {
		ends[1].receives = pool
		flights = append(flights, s.copies(ends[0], 3)...)
	}
	s.ended = true
	s.postReceives(flights)
	s.postSends(flights)
	s.wait(s.upTo(8 * time.Microsecond))
	s.step(scenario.Step{QP: choose(s, s.a, s.b, s.b).Name, Modify: choose(s, "err", "err", "reset", "destroy")})
}

func (s *stage) longestSend() int {
	if s.a.Type == scenario.UD {
		return s.a.MTU
	}
	return 3 * pageBytes
}
