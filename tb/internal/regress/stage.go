package regress

import (
	"slices"
	"time"

	"github.com/hcasim/hcasim/tb/internal/scenario"
)

const flushed = "wr_flush_err"

// stage is an episode that is being compiled. The sender is a, the target b.
type stage struct {
	*compiler
	a, b          *qp
	before, after []*flight
	victim        *flight
	reuse         []message
	variant       int
	// ended is set if the pair cannot be used again, and intact if it needs no reconnecting for that.
	ended, intact bool
	// predicts is set if the episode expects completions.
	predicts bool
}

// cast makes an episode's QPs and flights. That comes before the round's other
// traffic, which would be over by the time that the commands are.
func (c *compiler) cast(e *episode) *stage {
	p := e.pair
	if !e.kind.anyLink {
		for i := range p {
			p[i].ImmNeedsRecv, p[i].NotifyWrites, p[i].NotifyReads = true, false, false
		}
	}
	s := &stage{compiler: c, reuse: e.reuse, variant: e.variant, predicts: !e.kind.anyLink}
	var ends [2]*qp
	if e.inPlace {
		ends = c.mainPair(0)
	} else {
		ends = s.create(p)
	}
	s.a, s.b = ends[0], ends[1]
	s.before, s.victim, s.after = s.flights(e.before), s.flights([]message{e.victim})[0], s.flights(e.after)
	return s
}

// others makes up to so many more pairs like the episode's own, as far as the adapters have room.
func (s *stage) others(count int) (pairs [][2]*qp) {
	room := s.room() - 1
	p := pair{{node: s.a.node, Attrs: s.a.Attrs}, {node: s.b.node, Attrs: s.b.Attrs}}
	if p.loops() {
		room = (room - 1) / 2
	}
	for range min(count, room) {
		pairs = append(pairs, s.create(p))
	}
	return pairs
}

// flights leaves out what would blur which request has failed: an early
// completion, and a post that makes two WQEs.
func (s *stage) flights(messages []message) []*flight {
	var flights []*flight
	for _, m := range messages {
		if m.post.Post == scenario.WriteSend {
			m.post.Post, m.post.Imm = scenario.Write, nil
		}
		if m.post.Level == "inject" && s.predicts {
			m.post.Level = ""
		}
		m.post.Target = ""
		flights = append(flights, s.flight([]*qp{s.a, s.b}[m.from], m))
	}
	return flights
}

// end shows that the pair works again.
func (s *stage) end() {
	s.step(scenario.Step{Settle: true})
	if s.ended || len(s.reuse) == 0 || s.lossy() && s.a.Type != scenario.RC {
		return
	}
	if !s.intact {
		s.step(scenario.Step{QP: s.a.Name, Modify: "reconnect"})
	}
	s.a.writes, s.a.reads, s.b.writes, s.b.reads = 0, 0, 0, 0
	if s.intact {
		s.a.CountWrites, s.a.CountReads, s.b.CountWrites, s.b.CountReads = false, false, false, false
	}
	flights := s.flights(s.reuse)
	signalLast(flights)
	s.postReceives(flights)
	s.postSends(flights)
	s.expect(flights)
}

// choose uses up a part of the variant.
func choose[T any](s *stage, choices ...T) T {
	choice := choices[s.variant%len(choices)]
	s.variant /= len(choices)
	return choice
}

// upTo uses up a part of the variant, for a time.
func (s *stage) upTo(most time.Duration) time.Duration {
	const steps = 1 << 12
	part := s.variant % steps
	s.variant /= steps
	return most * time.Duration(part) / steps
}

// plain returns a flight of an empty request.
func (s *stage) plain(from *qp, op scenario.Op) *flight {
	return s.flight(from, message{post: scenario.Step{Post: op}, receive: scenario.Step{Post: scenario.Recv}})
}

// copies returns so many flights like the victim.
func (s *stage) copies(from *qp, count int) (flights []*flight) {
	m := message{post: s.victim.post, receive: scenario.Step{Post: scenario.Recv}}
	m.post.Straddle = false
	for range count {
		flights = append(flights, s.flight(from, m))
	}
	return flights
}

// carry sends flights that succeed.
func (s *stage) carry(flights []*flight) {
	s.postReceives(flights)
	s.postSends(flights)
	s.expectCompletions(flights)
}

func (s *stage) all() []*flight { return slices.Concat(s.before, []*flight{s.victim}, s.after) }

// resize gives the victim other buffers.
func (s *stage) resize(sizes ...int) {
	f, before := s.victim, s.victim.post.Bytes()
	f.post.Size, f.post.Align, f.post.Inline = sizes, nil, false
	s.a.SGEs = max(s.a.SGEs, len(sizes))
	if f.arrival != nil {
		f.arrival.Size = []int{f.arrival.Bytes() - before + f.post.Bytes()}
	}
	if f.receive != nil {
		lengthen(f.receive, f.arrival.Bytes())
	}
}

// ensureBytes has the victim move at least so many bytes by DMA, some of them through its last SGE.
func (s *stage) ensureBytes(least int) {
	if post := &s.victim.post; post.Inline || post.Bytes() < least || post.Lengths()[len(post.Lengths())-1] == 0 {
		s.resize(max(least, post.Bytes()))
	}
}

// spare posts receives that no message takes, at times more than one turn of
// flushing, and returns the step that expects them flushed.
func (s *stage) spare(q *qp) scenario.Step {
	post := scenario.Step{QP: q.Name, Post: scenario.Recv, Count: choose(s, 0, 0, 0, 16, 17, 40)}
	post.ID = s.ids(post.Times())
	q.receives.add(post.Times(), 0)
	s.step(post)
	return scenario.Step{QP: q.Name, Expect: "recv", ID: post.ID, Count: post.Count, Status: flushed}
}

func (s *stage) expectReceive(q *qp, id *uint64, status string) {
	s.step(scenario.Step{QP: q.Name, Expect: "recv", ID: id, Status: status})
}

func (s *stage) expectState(q *qp, state string) { s.step(scenario.Step{QP: q.Name, State: state}) }

// An outcome is how the victim fails.
type outcome struct {
	sender string
	// The target fails too if it reports a status for the victim's receive, an
	// event, or at least that.
	receive, event string
	targetFails    bool
}

// fail posts everything, and expects success up to the victim and flushes after it.
func (s *stage) fail(o outcome) {
	s.postReceives(append(slices.Clone(s.before), s.victim))
	spareA := s.spare(s.a)
	s.postSends(s.all())

	s.expectCompletions(s.before)
	s.step(s.victim.completion(o.sender))
	for _, f := range s.after {
		s.step(f.completion(flushed))
	}
	last := s.flight(s.a, message{post: scenario.Step{Post: scenario.Send, Signaled: new(false)}})
	s.step(last.post, last.completion(flushed))
	if s.a.Type == scenario.RC {
		s.step(spareA)
		s.expectState(s.a, "err")
	} else {
		s.expectState(s.a, "sqe")
	}

	if o.receive == "" && o.event == "" && !o.targetFails {
		s.expectState(s.b, "rts")
		return
	}
	s.expectTargetFailure(o)
}

func (s *stage) expectTargetFailure(o outcome) {
	if o.event != "" {
		s.step(scenario.Step{QP: s.b.Name, Event: o.event})
	}
	switch receive := s.victim.receive; {
	case receive == nil:
	case o.receive == "":
		s.expectReceive(s.b, receive.ID, flushed)
	default:
		s.expectReceive(s.b, receive.ID, o.receive)
	}
	s.step(s.spare(s.b))
	s.expectState(s.b, "err")
}

// alone takes the other messages out of the episode.
func (s *stage) alone() {
	s.before, s.after = nil, nil
	s.victim.post.Signaled = nil
	if s.victim.post.Level == "delivery" {
		s.victim.post.Level = ""
	}
}

// failAtTarget is fail for an error that the target finds. A UC or UD sender never learns of it.
func (s *stage) failAtTarget(o outcome) {
	if s.a.Type == scenario.RC {
		s.fail(o)
		return
	}
	s.alone()
	s.postReceives(s.all())
	s.step(s.victim.post, s.victim.completion(""))
	s.expectTargetFailure(o)
}

// lose has the target drop a UC or UD victim, and shows that its receive is still there.
func (s *stage) lose(counter string) {
	s.alone()
	s.postReceives(s.all())
	s.step(s.victim.post, s.victim.completion(""))
	if counter != "" {
		s.step(scenario.Step{Node: s.b.Node, Counter: counter, AtLeast: 1})
	}
	s.wait(lull)
	if s.intact = true; s.victim.receive != nil {
		next := s.plain(s.a, scenario.Send)
		next.arrival.ID = s.victim.receive.ID
		s.step(next.post)
		s.expectCompletions([]*flight{next})
	}
}
