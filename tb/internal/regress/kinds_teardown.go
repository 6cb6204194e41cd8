package regress

import (
	"time"

	"github.com/hcasim/hcasim/tb/internal/scenario"
)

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
	if on == "payload_read" {
		s.failRead(s.b, on, s.victim.post.Bytes())
	} else {
		s.step(scenario.Step{Settle: true}, scenario.Step{Node: s.b.Node, DMA: "error", On: on})
	}
	s.postReceives(s.all())
	s.step(s.victim.post)
	// No response may look as if the write before it had landed.
	if behind := choose(s, "", scenario.Read, scenario.FetchAdd); behind != "" && on == "payload_write" {
		s.step(s.flight(s.a, message{post: scenario.Step{Post: behind, Size: []int{wordBytes}, Count: choose(s, 0, 3)}}).post)
	}
	// Nor may a message behind a failed atomic inherit its error.
	if on == "atomic_read" {
		behind := s.plain(s.a, scenario.Send)
		s.postReceives([]*flight{behind})
		s.step(behind.post)
		s.expectReceive(s.b, behind.receive.ID, flushed)
	}
	s.step(scenario.Step{Settle: true})
	s.expectState(s.b, "err")
}

// fetchBusError fails the sender's read of a scatter list, or its write of what it has fetched.
func fetchBusError(s *stage) {
	s.before = nil
	s.ensureBytes(1)
	o, on := outcome{sender: "loc_prot_err"}, choose(s, "payload_write", "recv_wqe")
	if on == "recv_wqe" {
		o.sender = "loc_qp_op_err"
	}
	s.step(scenario.Step{Settle: true}, scenario.Step{Node: s.a.Node, DMA: "error", On: on})
	s.fail(o)
}

// reportBusError fails the write of a CQE, or of a count.
func reportBusError(s *stage) {
	s.alone()
	q := choose(s, s.a, s.b)
	s.b.CountWrites, s.ended = true, true
	s.step(scenario.Step{Settle: true}, scenario.Step{Node: q.Node, DMA: "error", On: "cqe_write"}, s.victim.post)
	if q == s.a {
		s.step(scenario.Step{QP: q.Name, CQ: "send", Event: "cq_error"})
	}
	s.step(scenario.Step{QP: q.Name, Event: "qp_fatal"})
	s.expectState(q, "err")
	s.step(scenario.Step{QP: q.Name, Modify: "destroy"})
}

// busErrorStorm fails a burst somewhere in the middle of a storm.
func busErrorStorm(s *stage) {
	on := choose(s, "send_wqe", "recv_wqe", "payload_read", "payload_read", "atomic_read", "payload_write", "payload_write")
	s.step(scenario.Step{Settle: true})
	s.step(scenario.Step{Node: choose(s, s.a, s.b).Node, DMA: "error", On: on, Skip: choose(s, 0, 1, 2, 3, 5, 9)})
	s.ended = true
	flights := s.all()
	s.postReceives(flights)
	s.postSends(flights)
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
	s.wait(s.upTo(choose(s, 2*time.Microsecond, 5*time.Microsecond, 20*time.Microsecond)))
	switch post := &s.victim.post; {
	case way != "local" && way != "remote":
		s.step(scenario.Step{QP: q.Name, Modify: way})
		s.ended = way == "destroy"
	case post.Bytes() > 0 && (way == "local" && !post.Inline || way == "remote" && post.Post.Remote()):
		s.step(scenario.Step{QP: s.a.Name, ID: post.ID, Deregister: way})
	}
}
