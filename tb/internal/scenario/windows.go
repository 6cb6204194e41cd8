package scenario

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/hcasim/hcasim/driver"
)

// Window is a memory window. It is there from the start, unless a step allocates it before any other names it.
type Window struct {
	Line int
	Name string `key:"name"`
	Node string `key:"node"`
	Type int    `key:"type" in:"1 2"`
	PD   int    `key:"pd" range:"0 255"`
}

// memoryWindow is a Window at run time.
type memoryWindow struct {
	*Window
	// mw stays when it is freed, for its keys. It is nil until the window is first allocated.
	mw    *driver.MW
	freed bool
}

// Local reports whether the request is a bind or a local invalidate, which sends nothing.
func (o Op) Local() bool { return o.traits().IsLocal }

func (o Op) invalidates() bool { return o == LocalInv || o == SendInv }

// windowName returns the window that a step allocates, frees or names, or "".
func (s *Step) windowName() string {
	return cmp.Or(s.Window, s.Allocate, s.Free, valueOf(s.PeerSends).Window)
}

// ---- Checking and planning

func (s *Scenario) declareWindows(n *names) error {
	n.windows = map[string]*Window{}
	for _, w := range s.Windows {
		err := cmp.Or(declare(n.windows, "window", w.Name, &w), n.checkNode(w.Node), firstBroken(rule{w.Type == 0, "a window needs a type, 1 or 2"}))
		if err != nil {
			return s.errorf(w.Line, "%v", err)
		}
	}
	return nil
}

// checkWindowStep checks what a step has to do with windows, if anything.
func (n *names) checkWindowStep(s *Step, who subject) error {
	op, qp := s.Post, n.qps[who.qp]
	toScript := qp != nil && qp.Scripted && op != "" && !op.Local()
	err := firstBroken(
		rule{s.Window == "" && (op.Local() || op == SendInv && !toScript), "say which window, with the key window"},
		rule{s.Window != "" && toScript, "a scripted peer has no windows"},
		rule{s.Window != "" && !op.Local() && !op.Remote() && op != SendInv, "window goes only with bind_mw, local_inv, send_inv, writes, reads and atomics"},
		rule{s.OldKey && (s.Window == "" || op == BindMW), "old_key goes only with a request that uses or invalidates a window"},
		rule{op != BindMW && (s.Denies != nil || s.ZeroBased), "denies and zero_based go only with bind_mw"},
		rule{op.Local() && s.Inline || op == LocalInv && s.Size != nil || op == BindMW && len(s.Size) > 1, "bind_mw takes one size, local_inv none, and neither is inline"},
		rule{s.Window != "" && op.Remote() && (s.Target != "" || s.RemoteAlign != nil || s.BadRemote != "" && s.BadRemote != BadStale),
			"a window's bind chooses the remote memory, so there is no target or remote_align, and bad_remote can only be stale"},
		rule{s.Reregister != "" && s.ID == nil, "say which request's region, with the key id"},
	)
	if err != nil || s.windowName() == "" {
		return err
	}
	w, err := find(n.windows, "window", s.windowName())
	if err != nil {
		return err
	}
	node := who.node
	if op != "" && !op.Local() {
		node = valueOf(n.qps[cmp.Or(s.To, qp.Peer)]).Node
	}
	return firstBroken(rule{w.Node != node, fmt.Sprintf("window %s is on node %s, and this step needs one on node %s", w.Name, w.Node, node)})
}

// throughWindow notes a bind, or gives a write, read or atomic the memory of the bind whose key it uses.
func (p *plan) throughWindow(r *Request) error {
	name := r.Step.Window
	if r.Step.Post == BindMW {
		p.binds[name] = append(p.binds[name], r)
	}
	if !r.Step.Post.Remote() {
		return nil
	}
	binds := p.binds[name]
	if r.Step.OldKey && len(binds) > 0 {
		binds = binds[:len(binds)-1]
	}
	// An unbind has no memory, and a request after it aims at what the window had.
	for len(binds) > 0 && binds[len(binds)-1].Step.Bytes() == 0 {
		binds = binds[:len(binds)-1]
	}
	if len(binds) == 0 {
		return fmt.Errorf("no earlier step binds window %s to memory under that key", name)
	}
	r.bind = binds[len(binds)-1]
	if r.bind.bound == nil {
		r.bind.bound = &target{buffer: r.bind.local[0]}
		p.targets = append(p.targets, r.bind.bound)
	}
	r.bind.holdsWords = r.bind.holdsWords || r.Step.Post.Atomic() || r.Step.Post == AtomicWrite
	r.target, r.ownRemote = r.bind.bound, false
	return nil
}

// denied reports whether the request's key must not let it change its target.
func (r *Request) denied() bool {
	if r.Step.BadRemote != "" || r.bind == nil {
		return r.Step.BadRemote != ""
	}
	bind := r.bind.Step
	return bind.BadLocal != "" || r.Step.remoteBytes() > bind.Bytes() || bind.windowRights()&r.Step.Post.remoteRight() == 0
}

func (s *Step) windowRights() (access driver.Access) {
	for name, right := range remoteRights {
		if right != driver.AccessFlushGlobal && !slices.Contains(s.Denies, name) { // no window serves a FLUSH
			access |= right
		}
	}
	return access
}

// ---- Running

// buildWindows allocates those that are there from the start.
func (r *run) buildWindows() error {
	r.windows, r.latestBind = map[string]*memoryWindow{}, map[string]driver.Remote{}
	late := map[string]bool{}
	for i := range slices.Backward(r.Steps) {
		late[r.Steps[i].windowName()] = r.Steps[i].Allocate != ""
	}
	for _, declared := range r.Windows {
		w := &memoryWindow{Window: &declared, freed: true}
		r.windows[w.Name] = w
		err := r.hostByName[w.Node].addDomain(w.PD)
		if err == nil && !late[w.Name] {
			err = r.allocate(w)
		}
		if err != nil {
			return fmt.Errorf("window %s: %w", w.Name, err)
		}
	}
	return nil
}

func (r *run) allocate(w *memoryWindow) (err error) {
	if !w.freed {
		return fmt.Errorf("window %s is allocated already", w.Name)
	}
	h := r.hostByName[w.Node]
	h.numbers.windows.next()
	w.mw, err = h.domains[w.PD].AllocMW(driver.MWType(w.Type))
	w.freed = err != nil
	return err
}

func (r *run) free(w *memoryWindow) error {
	if w.freed {
		return fmt.Errorf("window %s is not allocated", w.Name)
	}
	w.freed = true
	r.hostByName[w.Node].numbers.windows.free(int(w.mw.Key() >> 8))
	return w.mw.Close()
}

// forgetWindows follows a node's restart.
func (r *run) forgetWindows(h *host) {
	for _, w := range r.windows {
		w.freed = w.freed || w.Node == h.name
	}
}

// nameWindow gives a work request its window's key, and what else it needs of the window.
func (r *run) nameWindow(wr *driver.SendWR, request *Request) {
	step, w := request.Step, r.windows[request.Step.Window]
	if step.Post == BindMW {
		wr.Local, wr.Bind = nil, w.mw.Bind(nil, 0, step.Bytes(), step.windowRights())
		if wr.Bind.RegionKey, wr.Bind.Addr = request.last.Key, request.last.Addr; step.ZeroBased {
			wr.Bind.Access |= driver.AccessZeroBased
		}
		wr.Bind.Access |= r.hostByName[w.Node].flushRight()
		request.remote.Remote, r.latestBind[w.Name] = wr.Bind.Remote(), wr.Bind.Remote()
		return
	}
	key := w.mw.Key()
	if step.OldKey {
		key = key&^0xff | (key-1)&0xff
	}
	if request.remote.Key = key; step.Post.invalidates() {
		wr.Invalidate = key
	} else {
		wr.Remote = driver.Remote{Addr: request.bind.remote.Addr, Key: key}
	}
}

// reregister changes a region of a request's own while the adapter may be using it.
func (r *run) reregister(step *Step, request *Request) error {
	v, d, g := request.last, r.domainOf(request.who), request.localGrant()
	if step.Reregister == "remote" {
		to := r.pairByName[request.to]
		v, d, g = request.remote, to.host.domains[to.PD], request.remoteGrant()
	}
	if v.own == nil {
		return errors.New("that request's key names no region of its own")
	}
	pd := d.PD
	if g.flaw = step.Flaw; g.flaw == BadPD {
		pd = d.host.otherPD
	}
	// A region that was not made for atomics may not be aligned for them.
	return v.own.Reregister(pd, nil, v.own.Addr(), g.access()&^(driver.AccessRemoteAtomic&^g.right))
}
