package regress

import (
	"iter"
	"reflect"
	"slices"

	"github.com/hcasim/hcasim/tb/internal/peer/cases"
	"github.com/hcasim/hcasim/tb/internal/scenario"
)

// shrinker looks for a smaller plan that still fails.
type shrinker struct {
	best  *plan
	fails func(*plan) bool
	// runs is how many more plans may be tried.
	runs int
	// tried holds their scenarios: many changes to a plan make no difference.
	tried map[string]bool
}

// shrink returns the smallest failing plan that it finds in so many runs.
func shrink(p *plan, runs int, fails func(*plan) bool) *plan {
	s := &shrinker{best: p, fails: fails, runs: runs, tried: map[string]bool{textOf(p): true}}
	for before := (*plan)(nil); s.best != before && s.runs > 0; {
		before = s.best
		s.cutWork()
		s.calmSurroundings()
		s.simplifyPairs()
		s.simplifyMessages()
	}
	return s.best
}

// cost is how many ordinary runs a plan counts for, so that shrinking a marathon ends too.
func (p *plan) cost() int {
	const requestsARun, bytesARun = 10_000, 2 << 20
	requests, bytes := 0, 0
	for _, pair := range p.pairs {
		requests += pair[0].sends + pair[1].writes
	}
	for _, m := range p.allMessages() {
		bytes += m.post.Bytes()
	}
	return 1 + requests/requestsARun + bytes/bytesARun
}

func textOf(p *plan) string {
	text, _ := p.compile().Marshal() // a plan holds nothing that YAML cannot
	return string(text)
}

// try keeps a change if the plan still fails with it.
func (s *shrinker) try(change func(*plan)) bool {
	candidate := s.best.clone()
	if change(candidate); s.runs <= 0 || reflect.DeepEqual(candidate, s.best) {
		return false
	}
	text := textOf(candidate)
	if text != textOf(s.best) {
		if s.tried[text] {
			return false
		}
		s.tried[text] = true
		if s.runs -= candidate.cost(); !s.fails(candidate) {
			return false
		}
	}
	s.best = candidate
	return true
}

// cut removes ever smaller pieces of a list, from its end on.
func cut[T any](s *shrinker, list func(*plan) *[]T) {
	for size := len(*list(s.best)); size > 0; size /= 2 {
		for end := len(*list(s.best)); end > 0; end -= size {
			s.try(func(p *plan) { *list(p) = slices.Delete(*list(p), max(0, end-size), end) })
		}
	}
}

func (s *shrinker) cutWork() {
	cut(s, func(p *plan) *[]cases.Move { return &p.script.Moves })
	cut(s, func(p *plan) *[]round { return &p.rounds })
	for i := range s.best.rounds {
		s.try(func(p *plan) { p.rounds[i].episode = nil })
		s.try(func(p *plan) { p.rounds[i].jam = nil })
		s.try(func(p *plan) { p.rounds[i].restart = nil })
		s.try(func(p *plan) { p.rounds[i].late = 0 })
		s.try(func(p *plan) { p.rounds[i].at = 0 })
		s.try(func(p *plan) { p.rounds[i].blackout = 0 })
		cut(s, func(p *plan) *[]scenario.Step { return &p.rounds[i].holds })
		s.try(func(p *plan) { p.rounds[i].drain, p.rounds[i].arm = false, "" })
		cut(s, func(p *plan) *[]message { return &p.rounds[i].messages })
		cut(s, func(p *plan) *[]scenario.Step { return &p.rounds[i].faults })
		s.try(func(p *plan) { p.flatten(i, func(e *episode) []message { return e.before }) })
		s.try(func(p *plan) { p.flatten(i, func(e *episode) []message { return e.reuse }) })
		if s.best.rounds[i].episode != nil {
			cut(s, func(p *plan) *[]message { return &p.rounds[i].episode.reuse })
			cut(s, func(p *plan) *[]message { return &p.rounds[i].episode.after })
			cut(s, func(p *plan) *[]message { return &p.rounds[i].episode.before })
		}
	}
}

// flatten turns a round into some ordinary messages of its episode, on the same pair.
func (p *plan) flatten(i int, part func(*episode) []message) {
	e := p.rounds[i].episode
	// What such an episode sends on UC or UD need not arrive.
	if e == nil || e.inPlace || e.kind.anyLink && e.pair.service() != scenario.RC {
		return
	}
	p.rounds[i] = round{messages: part(e)}
	for j := range p.rounds[i].messages {
		p.rounds[i].messages[j].pair = len(p.pairs)
	}
	p.pairs = append(p.pairs, e.pair)
}

func (s *shrinker) calmSurroundings() {
	calm := scenario.New()
	for _, change := range []func(*plan){
		func(p *plan) { calm.Host.EventQueue = p.host.EventQueue; p.host, p.link = calm.Host, calm.Link },
		func(p *plan) { p.link = calm.Link },
		func(p *plan) { p.recycles = p.target.QPs < roomyQPs },
		func(p *plan) { p.stallLimit = nil },
		func(p *plan) { p.congestion = congestion{} },
		func(p *plan) { p.congestion.ecn = false },
		func(p *plan) { p.host.DCQCN = scenario.DCQCN{} },
		func(p *plan) { p.counting = counting{} },
		func(p *plan) { p.addressing.ip = 0 },
		func(p *plan) { p.addressing.vlan = 0 },
		func(p *plan) { p.link.Gbps, p.link.Delay = 0, 0 },
		func(p *plan) { p.link.Drop = 0 },
		func(p *plan) { p.link.Duplicate = 0 },
		func(p *plan) { p.link.Reorder = 0 },
		func(p *plan) { p.link.Corrupt = 0 },
		func(p *plan) { p.host.Stalls = 0 },
		func(p *plan) { p.host.Preset, p.host.Latency = calm.Host.Preset, 0 },
		func(p *plan) { p.host.ReadLimit = 0 },
		func(p *plan) { p.host.RandomInit = false },
		func(p *plan) { p.host.NoOverloadControl = false },
		func(p *plan) { p.host.Addresses = "" },
		func(p *plan) { p.host.Numbers = "" },
		func(p *plan) { p.host.Start = scenario.Start{} },
		func(p *plan) { p.host.Start = scenario.Start{SendIndex: p.host.Start.SendIndex} },
		func(p *plan) { p.host.Memory = calm.Host.Memory },
	} {
		s.try(change)
	}
}

// allPairs visits the plan's pairs, the episodes' too.
func (p *plan) allPairs() iter.Seq[*pair] {
	return func(yield func(*pair) bool) {
		for i := range p.pairs {
			if !yield(&p.pairs[i]) {
				return
			}
		}
		for _, r := range p.rounds {
			for i := range r.pairs {
				if !yield(&r.pairs[i]) {
					return
				}
			}
			if r.episode != nil && !yield(&r.episode.pair) {
				return
			}
		}
	}
}

func (s *shrinker) simplifyPairs() {
	plain := scenario.New().QP
	changes := []func(*end){
		func(e *end) { e.Depth, e.SGEs, e.MaxInline = plain.Depth, plain.SGEs, plain.MaxInline },
		func(e *end) { e.PSN, e.QKey, e.Fuse = 0, plain.QKey, false },
		func(e *end) { e.Timeout, e.MinRNRTimer = plain.Timeout, plain.MinRNRTimer },
		func(e *end) { e.MaxRdAtomic, e.MaxDestRdAtomic = plain.MaxRdAtomic, plain.MaxDestRdAtomic },
		func(e *end) { e.ImmNeedsRecv, e.NotifyWrites, e.NotifyReads = true, false, false },
		func(e *end) { e.CountWrites, e.CountReads = false, false },
		func(e *end) { e.EarlyResend = false },
		func(e *end) { e.DeliverByFlush = false },
		func(e *end) { e.srq = false },
		func(e *end) { e.cq, e.PD, e.TrafficClass, e.HopLimit = ownCQs, 0, 0, plain.HopLimit },
		func(e *end) { e.IP, e.VLAN = 0, 0 },
		func(e *end) { e.ServiceLevel, e.FlowLabel = 0, 0 },
		func(e *end) { e.sends = 0 },
		func(e *end) { e.writes = 0 },
		func(e *end) {
			if e.Type != scenario.UD { // where it bounds the messages
				e.MTU = plain.MTU
			}
		},
	}
	for _, change := range changes {
		s.try(func(p *plan) {
			for pair := range p.allPairs() {
				change(&pair[0])
				change(&pair[1])
			}
		})
	}
	s.try(func(p *plan) {
		for pair := range p.allPairs() {
			pair[0].node, pair[1].node, pair[0].self = 0, 1, false
		}
	})
}

// allMessages lists the plan's messages, the episodes' too.
func (p *plan) allMessages() []*message {
	var all []*message
	add := func(list []message) {
		for i := range list {
			all = append(all, &list[i])
		}
	}
	for _, r := range p.rounds {
		add(r.messages)
		if e := r.episode; e != nil {
			add(e.before)
			add(e.after)
			add(e.reuse)
			all = append(all, &e.victim)
		}
	}
	return all
}

func joined(s *scenario.Step) {
	if len(s.Size) > 1 {
		s.Size, s.Align = []int{s.Bytes()}, s.Align[:min(1, len(s.Align))]
	}
}

var messageChanges = []func(*message){
	func(m *message) { m.pause = 0 },
	func(m *message) { m.meddle = meddle{} },
	func(m *message) { m.post.Count = 0 },
	func(m *message) { m.post.Straddle, m.receive.Straddle = false, false },
	func(m *message) { m.receive.Size, m.receive.Align = nil, nil },
	func(m *message) { joined(&m.receive) },
	func(m *message) { joined(&m.post) },
	func(m *message) { m.post.Align = nil },
	func(m *message) { m.post.RemoteAlign = nil },
	func(m *message) { m.post.Target = "" },
	func(m *message) { m.post.Signaled, m.post.Solicited, m.post.Fence = nil, false, false },
	func(m *message) { m.post.Level = "" },
	func(m *message) { m.post.Inline = false },
}

func (s *shrinker) simplifyMessages() {
	count := len(s.best.allMessages())
	for _, change := range messageChanges {
		all := s.try(func(p *plan) {
			for _, m := range p.allMessages() {
				change(m)
			}
		})
		for i := 0; i < count && !all; i++ {
			s.try(func(p *plan) { change(p.allMessages()[i]) })
		}
	}
	for i := range count {
		// Take off half, then a quarter of what is left, and so on.
		for part := 2; part <= 16; {
			fewer := s.try(func(p *plan) { post := &p.allMessages()[i].post; post.Count -= post.Count / part })
			if !s.try(func(p *plan) { shorten(&p.allMessages()[i].post, part) }) && !fewer {
				part *= 2
			}
		}
	}
}

func shorten(s *scenario.Step, part int) {
	s.Size = slices.Clone(s.Size)
	for i := range s.Size {
		s.Size[i] -= s.Size[i] / part
	}
}
