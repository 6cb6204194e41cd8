package regress

import (
	"fmt"
	"slices"
	"time"

	"github.com/hcasim/hcasim/tb/internal/scenario"
)

// keyKinds are the episodes that change what a key allows. Those with windows do nothing on an adapter that has none.
var keyKinds = []*kind{
	{play: withWindows(lend), services: rc, takes: scenario.Op.Remote, company: true},
	{play: withWindows(lend), services: rc, takes: scenario.Op.Remote, company: true},
	{play: withWindows(bindsAmongSends), services: rc, company: true},
	{play: withWindows(bindsAmongSends), services: uc},
	{play: withWindows(refusedByWindow), services: rc, takes: noReceive},
	{play: withWindows(refusedLocally), services: rc, company: true},
	{play: withWindows(refusedLocally), services: uc},
	{play: withWindows(refusedInvalidation), services: rc, takes: isSend},
	{play: withWindows(windowStorm), services: []scenario.Service{scenario.RC, scenario.RC, scenario.UC}, takes: scenario.Op.Remote, anyLink: true, solo: true},
	{play: reregisterStorm, services: every, company: true, anyLink: true},
}

// withWindows frees an episode's windows at its end, so that their numbers are used again.
func withWindows(play func(*stage)) func(*stage) {
	return func(s *stage) {
		if !s.target.Windows {
			s.ended = true
			return
		}
		first := len(s.out.Steps)
		play(s)
		for _, step := range s.out.Steps[first:] {
			if name := step.Allocate; name != "" && !slices.ContainsFunc(s.out.Steps[first:], func(s scenario.Step) bool { return s.Free == name }) {
				s.step(scenario.Step{Free: name})
			}
		}
	}
}

// window allocates one on a QP's node, in the QP's PD or so many further on.
func (s *stage) window(q *qp, kind, pdsOn int) string {
	w := scenario.Window{Name: fmt.Sprintf("w%d", len(s.out.Windows)+1), Node: q.Node, Type: kind, PD: q.PD + pdsOn}
	s.out.Windows = append(s.out.Windows, w)
	s.step(scenario.Step{Allocate: w.Name})
	return w.Name
}

func (s *stage) bind(q *qp, window string, size int) *flight {
	return s.flight(q, message{post: scenario.Step{Post: scenario.BindMW, Window: window, Size: []int{size}}})
}

func (s *stage) localInv(q *qp, window string) *flight {
	return s.flight(q, message{post: scenario.Step{Post: scenario.LocalInv, Window: window}})
}

// sendInv is fenced, as it must be behind a READ of its window.
func (s *stage) sendInv(q *qp, window string) *flight {
	post := scenario.Step{Post: scenario.SendInv, Window: window, Fence: true, Solicited: choose(s, false, true)}
	post.Size = []int{choose(s, 0, 16, 16, q.MTU, 2*q.MTU+1)}
	post.Inline = post.Bytes() == 16 && choose(s, false, true)
	return s.flight(q, message{post: post, receive: scenario.Step{Post: scenario.Recv}})
}

// aimAt sends the victim, and all copies of it, through a window. It returns a bind that just allows it.
func (s *stage) aimAt(window string, kind int) *flight {
	s.ensureBytes(2)
	post := &s.victim.post
	post.Window, post.RemoteAlign, post.Straddle, post.Signaled = window, nil, false, nil
	bind := s.bind(s.b, window, post.Bytes()+choose(s, 0, 0, 1, 5000))
	bind.post.ZeroBased, bind.post.Straddle = kind == 2 && choose(s, false, true), choose(s, false, false, true)
	if bind.post.Denies = rightsBut(post.Post); !post.Post.Atomic() {
		bind.post.Align = []int{choose(s, 0, 1, 63, pageBytes-1)}
	}
	return bind
}

// rightsBut returns the remote rights that an operation does not need.
func rightsBut(op scenario.Op) []string {
	switch {
	case op.Writes():
		return []string{"read", "atomic"}
	case op.Atomic():
		return []string{"write", "read"}
	}
	return []string{"write", "atomic"}
}

// again returns another flight like a bind.
func (s *stage) again(f *flight) *flight { return s.flight(f.from, message{post: f.post}) }

// lend has the target bind a window for some requests, and one side or the other take it back, lap after lap.
func lend(s *stage) {
	kind := choose(s, 1, 2, 2)
	window := s.window(s.b, kind, 0)
	bind := s.aimAt(window, kind)
	s.before, s.after = nil, nil
	for lap := range choose(s, 1, 2, 4) {
		if lap > 0 {
			bind = s.again(bind)
		}
		// The peer may be told of a key by the next request, with no completion between.
		lent := []*flight{bind}
		if choose(s, false, true) {
			bind.post.Signaled, lent = new(false), append(lent, s.plain(s.b, scenario.Send))
		} else {
			bind.post.Signaled = nil
		}
		s.carry(lent)
		uses, remote := s.copies(s.a, choose(s, 1, 3)), kind == 2 && choose(s, true, true, false)
		if remote {
			uses = append(uses, s.sendInv(s.a, window))
		}
		if s.carry(uses); kind == 2 && !remote {
			s.carry([]*flight{s.localInv(s.b, window)})
		}
	}
	s.intact = true
}

// bindsAmongSends puts binds and invalidations between the sender's other requests, whose loss makes it go back.
func bindsAmongSends(s *stage) {
	first, second, bound := s.window(s.a, 1, 0), s.window(s.a, 2, 0), false
	var flights []*flight
	for _, f := range s.all() {
		flights = append(flights, f)
		for range choose(s, 0, 1, 1, 3) {
			var local *flight
			switch {
			case choose(s, false, false, true):
				local = s.bind(s.a, first, choose(s, 0, 64))
			case bound:
				local, bound = s.localInv(s.a, second), false
			default:
				local, bound = s.bind(s.a, second, 64), true
			}
			local.post.Signaled = choose(s, nil, new(false))
			flights = append(flights, local)
		}
	}
	signalLast(flights)
	s.carry(flights)
	s.intact = true
}

// refusedByWindow has the victim use a key that does not allow it, or no longer does.
func refusedByWindow(s *stage) {
	kind := choose(s, 1, 2)
	window := s.window(s.b, kind, 0)
	bind, post := s.aimAt(window, kind), &s.victim.post
	then := []*flight{bind}
	way := choose(s, "right", "range", "freed", "ended", "ended", "rebound")
	switch {
	case way == "right":
		bind.post.Denies = slices.DeleteFunc([]string{"write", "read", "atomic"}, func(right string) bool { return slices.Contains(bind.post.Denies, right) })
		bind.post.Align = nil
	case way == "range":
		bind.post.Size = []int{post.Bytes() - 1}
	case way == "freed":
	case kind == 1 && way == "ended":
		then = append(then, s.bind(s.b, window, 0))
	case kind == 1:
		then, post.OldKey = append(then, s.again(bind)), true
	case way == "rebound":
		then, post.OldKey = append(then, s.localInv(s.b, window), s.again(bind)), true
	case choose(s, false, true):
		then = append(then, s.localInv(s.b, window))
	default:
		// It follows the SEND back to back.
		s.before = append(s.before, s.sendInv(s.a, window))
	}
	if s.carry(then); way == "freed" {
		s.step(scenario.Step{Free: window})
	}
	post.BadRemote = scenario.BadStale
	s.fail(outcome{sender: "rem_access_err", event: "qp_access_err"})
}

// refusedLocally puts a bind or a local invalidate that fails in the victim's place.
func refusedLocally(s *stage) {
	kind, way := choose(s, 1, 2), choose(s, "region", "region", "pd", "freed", "type", "state", "state", "corrupt", "corrupt")
	window := s.window(s.a, kind, map[string]int{"pd": 1}[way])
	s.victim = s.bind(s.a, window, choose(s, 2, 64, 5000))
	switch post := &s.victim.post; {
	case way == "region":
		post.BadLocal = choose(s, flaws...)
	case way == "corrupt":
		if kind == 2 && choose(s, false, true) {
			s.before, s.victim = append(s.before, s.victim), s.localInv(s.a, window)
		}
		s.victim.post.Corrupt = choose(s, "inline", "inline", "level", "index", "queue")
		s.fail(outcome{sender: "loc_qp_op_err"})
		return
	case way == "freed":
		s.step(scenario.Step{Free: window})
	case way == "type" && kind == 1:
		post.ZeroBased = true
	case way == "type":
		post.Size = nil
	case way == "pd" && choose(s, false, true):
	case way == "state" && kind == 2 && choose(s, false, true):
		s.before = append(s.before, s.bind(s.a, window, 8))
	default:
		s.victim = s.localInv(s.a, window)
		s.victim.post.OldKey = way == "state" && kind == 2
	}
	s.fail(outcome{sender: "mw_bind_err"})
}

// refusedInvalidation has the victim name a key that its target cannot invalidate.
func refusedInvalidation(s *stage) {
	way := choose(s, "type", "pd", "freed", "key")
	window := s.window(s.b, map[bool]int{false: 2, true: 1}[way == "type"], map[string]int{"pd": 1}[way])
	if way == "freed" {
		s.step(scenario.Step{Free: window})
	}
	post := &s.victim.post
	post.Post, post.Imm, post.Window, post.OldKey = scenario.SendInv, nil, window, way == "key"
	s.fail(outcome{sender: "rem_access_err", receive: "loc_access_err"})
}

// windowStorm takes a window back while requests go through it, and the bus may hold one of them up.
func windowStorm(s *stage) {
	kind := choose(s, 1, 2, 2)
	window := s.window(s.b, kind, 0)
	bind := s.aimAt(window, kind)
	s.step(bind.post, scenario.Step{Settle: true})
	if on := choose(s, "", "payload_write", "payload_read", "atomic_read"); on != "" {
		s.step(scenario.Step{Node: s.b.Node, DMA: "delay", On: on, Delay: time.Microsecond + s.upTo(8*time.Microsecond), Skip: choose(s, 0, 1, 3)})
	}
	flights := s.copies(s.a, choose(s, 1, 4, 12))
	way := choose(s, "local", "local", "remote", "remote", "free")
	if way == "remote" && kind == 2 && s.a.Type == scenario.RC {
		last := s.sendInv(s.a, window)
		last.post.Fence = choose(s, false, true)
		flights = slices.Concat(flights, []*flight{last}, s.copies(s.a, choose(s, 0, 2)))
	}
	s.postReceives(flights)
	s.postSends(flights)
	s.wait(s.upTo(choose(s, 3*time.Microsecond, 10*time.Microsecond)))
	switch {
	case way == "free":
		s.step(scenario.Step{Free: window})
	case kind == 1:
		s.step(s.bind(s.b, window, choose(s, 0, 8)).post)
	case way == "local" || s.a.Type != scenario.RC:
		s.step(s.localInv(s.b, window).post)
	}
	s.step(scenario.Step{Settle: true})
}

// reregisterStorm stores one of the victim's regions again while it is in use, on the same terms or on worse.
func reregisterStorm(s *stage) {
	s.ensureBytes(1)
	flights, post := s.all(), &s.victim.post
	s.postReceives(flights)
	s.postSends(flights)
	s.wait(s.upTo(choose(s, 2*time.Microsecond, 5*time.Microsecond, 20*time.Microsecond)))
	step := scenario.Step{QP: s.a.Name, ID: post.ID, Reregister: "local", Flaw: choose(s, "", scenario.BadPD, scenario.BadRights, scenario.BadRight)}
	if post.Post.Remote() && choose(s, true, true, false) {
		step.Reregister = "remote"
	}
	s.step(step)
}
