package scenario

import (
	"cmp"
	"fmt"
	"slices"
)

// Request is one work request of a post step.
type Request struct {
	Step *Step
	ID   uint64
	// Payload is what a send or a write carries.
	Payload []byte

	// serial is its place among the run's requests, and the ID that the driver
	// gets: those in the file need not be unique.
	serial int
	who    subject
	to     string // the QP that it goes to, or "" for a scripted peer
	local  []*buffer
	target *target
	// ownLocal and ownRemote give the last SGE and the target a region apart from
	// the arena's, to be spoiled or deregistered.
	ownLocal, ownRemote bool
	last, remote        view
	// bind is the request whose window it goes through, and bound a bind's memory once any does.
	bind  *Request
	bound *target
	// holdsWords marks a bind that an atomic goes through, whether it allows that or not.
	holdsWords bool

	// life is set once a send request is posted.
	life *life
	// original is what an atomic fetches, unless its target is mixed.
	original [atomicBytes]byte
	// fused marks a write_send that went out as one write with immediate.
	fused bool
	// filled is set once the request's own buffers have been checked, and arrived
	// once the peer has reported it.
	filled, arrived bool
}

func (r *Request) String() string {
	return fmt.Sprintf("%s's %s %d", cmp.Or(r.who.srq, r.who.qp), r.Step.Post, r.ID)
}

// gather joins the request's buffers as they are in one of the arena's two memories.
func (r *Request) gather(part func(*buffer) []byte) []byte {
	if len(r.local) == 1 {
		return part(r.local[0])
	}
	var all []byte
	for _, b := range r.local {
		all = append(all, part(b)...)
	}
	return all
}

// accept takes the first n bytes of the request's buffers as they are now.
func (r *Request) accept(n int) {
	r.filled = true
	for _, b := range r.local {
		n -= copy(b.expected(), b.live()[:min(n, b.length)])
	}
}

// loosen lets the adapter have changed every byte that the request grants it.
func (r *Request) loosen() {
	for _, b := range r.local {
		b.loose = b.length
	}
	if r.Step.BadLocal == "" {
		return
	}
	if last := r.local[len(r.local)-1]; r.Step.BadLocal == BadRange {
		last.loose = max(0, last.length-1)
	} else {
		last.loose = 0
	}
}

// plan is every request of a scenario, with its memory. It is made before the
// first step because registering memory takes simulated time, and posting must not.
type plan struct {
	requests []*Request
	subjects []subject    // by step
	about    [][]*Request // by step: what it posts, or whose region it deregisters
	arenas   map[string]*arena
	targets  []*target
	regions  map[string]*buffer
	binds    map[string][]*Request // by window
}

// label is a shared target's name.
type label struct{ node, name string }

func (s *Scenario) newPlan(n *names) (*plan, error) {
	p := &plan{subjects: make([]subject, len(s.Steps)), about: make([][]*Request, len(s.Steps)), arenas: map[string]*arena{}}
	for name := range n.nodes {
		p.arenas[name] = &arena{}
	}
	p.binds = map[string][]*Request{}
	users := map[label][]*Request{}
	var labels []label
	for i := range s.Steps {
		step := &s.Steps[i]
		if step.timed() {
			continue
		}
		who, err := n.subject(step)
		if err != nil {
			return nil, s.errorf(step.Line, "%v", err)
		}
		p.subjects[i] = who
		if step.Overtakes && (i == 0 || s.Steps[i-1].Post == "" || p.subjects[i-1].node != who.node) {
			return nil, s.errorf(step.Line, "the step before must be a post on node %s, whose doorbell this one overtakes", who.node)
		}
		if step.region() != "" {
			r := p.deregistered(step, n, who)
			if r == nil {
				return nil, s.errorf(step.Line, "no earlier request with id %d has a %s buffer here", *step.ID, step.region())
			}
			p.about[i] = []*Request{r}
		}
		if step.Post == "" {
			continue
		}
		for k := range step.Times() {
			r := p.add(step, k, n, who)
			p.about[i] = append(p.about[i], r)
			if step.Window != "" {
				if err := p.throughWindow(r); err != nil {
					return nil, s.errorf(step.Line, "%v", err)
				}
			}
			if !step.Post.Remote() || r.to == "" || step.Window != "" {
				continue
			}
			l := label{n.qps[r.to].Node, step.Target}
			if l.name == "" {
				p.addTarget(l.node, r)
			} else if users[l] = append(users[l], r); len(users[l]) == 1 {
				labels = append(labels, l)
			}
		}
	}
	for _, l := range labels {
		p.addTarget(l.node, users[l]...)
	}
	return p, nil
}

// add makes the kth request of a post step.
func (p *plan) add(step *Step, k int, n *names, who subject) *Request {
	r := &Request{Step: step, ID: step.firstID() + uint64(k), serial: len(p.requests), who: who}
	r.ownLocal, r.ownRemote = step.BadLocal != "" || step.Straddle, step.BadRemote != "" || step.Straddle && step.Target == ""
	if step.Post != Recv {
		r.to = cmp.Or(step.To, n.qps[who.qp].Peer)
	}
	for i, length := range step.Lengths() {
		var align *int
		if len(step.Align) > 0 {
			align = &step.Align[min(i, len(step.Align)-1)]
		}
		r.local = append(r.local, p.arenas[who.node].reserve(length, align, r, i))
	}
	p.requests = append(p.requests, r)
	return r
}

// addTarget gives requests one piece of remote memory, long enough for each.
func (p *plan) addTarget(node string, users ...*Request) {
	t := &target{shared: users[0].Step.Target != ""}
	length := 0
	var align *int
	for _, r := range users {
		length, align, r.target = max(length, r.Step.remoteBytes()), cmp.Or(align, r.Step.RemoteAlign), t
	}
	t.buffer = p.arenas[node].reserve(length, align, users[0], -1)
	p.targets = append(p.targets, t)
}

// region says which of a request's regions a step deregisters or reregisters, or returns "".
func (s *Step) region() string { return cmp.Or(s.Deregister, s.Reregister) }

// deregistered returns the request whose region a step takes away or changes, or nil.
func (p *plan) deregistered(step *Step, n *names, who subject) *Request {
	shared := subject{node: who.node}
	if qp := n.qps[who.qp]; qp != nil {
		shared.srq = qp.SRQ
	}
	for _, r := range slices.Backward(p.requests) {
		switch {
		case r.ID != *step.ID || r.who != who && r.who != shared:
		case step.region() == "local" && len(r.local) > 0:
			r.ownLocal = true
			return r
		case step.region() == "remote" && r.Step.Post.Remote() && r.bind == nil:
			r.ownRemote = true
			return r
		}
	}
	return nil
}

// fill makes the payloads, once the arenas have their memory.
func (p *plan) fill() {
	for _, t := range p.targets {
		if t.shared {
			clear(t.live())
			clear(t.expected())
		}
	}
	for _, r := range p.requests {
		if op := r.Step.Post; op != Recv && !op.Fetches() && !op.Local() {
			r.Payload = r.gather((*buffer).payload)
		}
	}
}
