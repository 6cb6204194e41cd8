package regress

import (
	"slices"
	"time"

	"github.com/hcasim/hcasim/tb/internal/scenario"
)

// ackTimeout is the time that a QP's timeout stands for.
func ackTimeout(code uint8) time.Duration { return 4096 * time.Nanosecond << code }

// anyTimeout gives the sender any timeout that is far beyond a round trip. Idle time costs nothing.
func (s *stage) anyTimeout() { s.a.Timeout = choose[uint8](s, 8, 9, 13, 16, 19, 21, 26, 29, 30, 31) }

func (s *stage) onePacket() {
	if s.alone(); s.victim.post.Bytes() > s.a.MTU {
		s.resize(s.a.MTU)
	}
}

func neverReady(s *stage) {
	s.a.RNRRetry, s.victim.receive = choose[uint8](s, 0, 1, 2, 3, 4, 5, 6), nil
	s.fail(outcome{sender: "rnr_retry_exc_err"})
}

// readyAtLast posts each receive just before the last RNR retry, twice over, since
// progress must reload the count. Endless retries outlast any count of three bits.
func readyAtLast(s *stage) {
	const code, pause = 14, 1280 * time.Microsecond
	s.alone()
	s.a.RNRRetry, s.b.MinRNRTimer = choose[uint8](s, 1, 2, 4, 6, 7), code
	refusals := int(s.a.RNRRetry)
	if s.a.RNRRetry == 7 {
		refusals = choose(s, 9, 18)
	}
	for _, f := range s.copies(s.a, 2) {
		s.step(f.post)
		s.wait(time.Duration(refusals)*pause - pause/4)
		s.step(*f.receive)
		s.expectCompletions([]*flight{f})
	}
	s.intact, s.a.CountWrites, s.b.CountWrites = true, false, false
}

// lostRequests drops one packet as often as the retries allow, or once more.
func lostRequests(s *stage) {
	s.onePacket()
	s.anyTimeout()
	s.a.RetryCnt = choose[uint8](s, 0, 1, 2, 3, 4, 6, 7)
	drop := scenario.Step{Node: s.a.Node, Fault: "drop", Count: int(s.a.RetryCnt)}
	s.step(scenario.Step{Settle: true})
	s.postReceives(s.all())
	if drop.Count == 0 || choose(s, false, true) {
		drop.Count++
		s.step(drop, s.victim.post, s.victim.completion("retry_exc_err"))
		s.expectState(s.a, "err")
		return
	}
	// Twice over, since progress must reload the count.
	s.step(drop, s.victim.post)
	s.expectCompletions(s.all())
	again := s.plain(s.a, scenario.Write)
	s.step(drop, again.post, again.completion(""))
}

// lostTail drops one packet several times on a QP that has early_resend, and no retry to spend.
func lostTail(s *stage) {
	if !s.target.EarlyResend {
		lostRequests(s)
		return
	}
	s.onePacket()
	s.a.EarlyResend, s.a.Timeout, s.a.RetryCnt = true, choose[uint8](s, 16, 21, 31), 0
	s.step(scenario.Step{Settle: true})
	s.postReceives(s.all())
	s.step(scenario.Step{Node: s.a.Node, Fault: "drop", Count: choose(s, 1, 2, 6)}, s.victim.post)
	s.expectCompletions(s.all())
}

// lostAroundRNR spends all retries, draws an RNR NAK, which reloads them, and spends them again.
func lostAroundRNR(s *stage) {
	s.onePacket()
	s.a.Timeout, s.b.MinRNRTimer, s.a.RetryCnt = 8, 14, choose[uint8](s, 1, 2, 7)
	retries := int(s.a.RetryCnt)
	drop := scenario.Step{Node: s.a.Node, Fault: "drop", Count: retries}
	s.step(scenario.Step{Settle: true}, drop, s.victim.post)
	// The NAK comes when the last timeout is over, and asks for a wait that is longer than a lull.
	s.wait(time.Duration(retries)*ackTimeout(s.a.Timeout) + 3*lull)
	s.step(drop, *s.victim.receive)
	s.expectCompletions(s.all())
}

func deadPeer(s *stage) {
	s.before, s.victim.receive, s.a.RetryCnt = nil, nil, choose[uint8](s, 0, 2, 7)
	s.step(scenario.Step{QP: s.b.Name, Modify: "err"})
	if s.anyTimeout(); choose(s, true, true, false) {
		s.fail(outcome{sender: "retry_exc_err", targetFails: true})
		return
	}
	// Without a timeout the sender waits for ever.
	s.alone()
	s.a.Timeout = 0
	s.step(s.victim.post, scenario.Step{Wait: time.Millisecond})
	s.expectState(s.a, "rts")
	s.step(scenario.Step{QP: s.a.Name, Modify: "err"}, s.victim.completion(flushed))
	s.ended = true
}

// latePeer sends to a QP that is in RESET, then in INIT, and at last in RTR.
func latePeer(s *stage) {
	s.a.Timeout, s.a.Fuse, s.b.Fuse, s.intact = 10, false, false, true
	modify := func(state string) { s.step(scenario.Step{QP: s.b.Name, Modify: state}) }
	flights := s.all()
	signalLast(flights)
	modify("reset")
	s.postSends(flights)
	s.wait(ackTimeout(s.a.Timeout) / 2)
	modify("init")
	s.postReceives(flights)
	s.wait(ackTimeout(s.a.Timeout))
	modify("rtr")
	s.step(scenario.Step{QP: s.b.Name, Event: "comm_est"})
	s.expectCompletions(flights)
	modify("rts")
}

// crowdTimesOut has many timers expire together, so that the first QPs fail while the rest are still due.
func crowdTimesOut(s *stage) {
	s.a.RetryCnt, s.ended = choose[uint8](s, 0, 0, 1), true
	var flights []*flight
	for _, ends := range s.others(choose(s, 8, 16, 24)) {
		s.step(scenario.Step{QP: ends[1].Name, Modify: "err"})
		flights = append(flights, s.plain(ends[0], scenario.Write))
	}
	s.postSends(flights)
	for _, f := range flights {
		s.step(f.completion("retry_exc_err"))
	}
}

// clockWraps is when that happens in a seed that begins with timersAcrossWrap.
const clockWraps = 1 << 16 * tick

// timersAcrossWrap has timers expire well before the clock's wrap, in each tick around it, and well after.
func timersAcrossWrap(s *stage) {
	s.a.Timeout, s.a.RetryCnt, s.ended = 8, choose[uint8](s, 0, 0, 1), true
	ticks := []int{-60, -30, -6, -5, -4, -3, -2, -1, 0, 30}
	var flights []*flight
	for _, ends := range s.others(len(ticks)) {
		s.step(scenario.Step{QP: ends[1].Name, Modify: "err"})
		flights = append(flights, s.plain(ends[0], scenario.Write))
	}
	for i, f := range flights {
		s.step(scenario.Step{Until: clockWraps + time.Duration(ticks[i])*tick - ackTimeout(s.a.Timeout)}, f.post)
	}
	for _, f := range flights {
		s.step(f.completion("retry_exc_err"))
	}
}

// timerRace holds back the answers to several QPs for about one short timeout,
// again and again. So timers expire as ACKs, doorbells and commands come.
func timerRace(s *stage) {
	s.onePacket()
	s.resize(min(s.victim.post.Bytes(), beatBytes))
	s.a.Timeout, s.ended = choose[uint8](s, 2, 2, 3), true
	pairs := append(s.others(choose(s, 1, 3, 5)), [2]*qp{s.a, s.b})
	timeout, stagger := ackTimeout(s.a.Timeout), s.upTo(400*time.Nanosecond)
	offset, command := s.upTo(time.Microsecond), choose(s, scenario.Step{}, scenario.Step{}, scenario.Step{Modify: "rts"}, scenario.Step{State: "rts"})
	for i := range 4 {
		var first, second []*flight
		for _, ends := range pairs {
			first, second = append(first, s.copies(ends[0], 1)...), append(second, s.copies(ends[0], 1)...)
			first[len(first)-1].pause, second[len(second)-1].pause = stagger, stagger
		}
		flights := slices.Concat(first, second)
		s.postReceives(flights)
		// A timer starts when the request leaves, and counts in ticks of a microsecond.
		hold := timeout + offset + time.Duration(i)*900*time.Nanosecond
		s.step(scenario.Step{Node: s.a.Node, Stall: "receive", Delay: hold})
		s.postSends(first)
		s.wait(hold - 2*time.Duration(len(pairs))*stagger - time.Microsecond)
		s.postSends(second)
		if command.Kind() != "" {
			command.QP = s.a.Name
			s.step(command)
		}
		s.expectCompletions(flights)
	}
}

// needlessResendFails has the bus fail a resend whose ACK has come in the meantime. That is nobody's error.
func needlessResendFails(s *stage) {
	s.onePacket()
	s.resize(1, 2, 3) // too long to come with its doorbell
	s.a.Timeout, s.a.RetryCnt, s.ended = 4, 1, true
	timeout, on := ackTimeout(s.a.Timeout), choose(s, "payload_read", "send_wqe")
	s.postReceives(s.all())
	s.step(scenario.Step{Node: s.a.Node, Stall: "receive", Delay: timeout * 3 / 2}, s.victim.post)
	s.wait(timeout * 3 / 4)
	s.step(hold(s.a.node, on, timeout), scenario.Step{Node: s.a.Node, DMA: "error", On: on})
	s.expectCompletions(s.all())
	s.carry([]*flight{s.plain(s.a, scenario.Write)})
}
