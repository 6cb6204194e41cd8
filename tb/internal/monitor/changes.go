package monitor

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/probe"
)

// A change is a bind, a local invalidate or the invalidation that a SEND asks for.
type change struct {
	queue *queue
	// request is a local change's. A remote one has none.
	request *probe.Request
	remote  bool
	key     uint32
	// window is nil if the key has none, or the WQE is malformed.
	window *window
	// order is its place among the changes of one side of its QP, and wraps.
	order uint16
	// The adapter acts on it, if at all, between from and until.
	from, until time.Duration
	// made is set once it is known to have succeeded.
	made bool
}

func (c *change) binds() bool { return !c.remote && c.request.Control.Opcode == layout.WorkBindMW }

func (c *change) counter() layout.Counter {
	switch {
	case c.remote:
		return layout.CounterRemoteInvalidations
	case c.binds():
		return layout.CounterBinds
	}
	return layout.CounterLocalInvalidations
}

// before reports whether the adapter surely acts on one change before another. Nil stands for the window's allocation.
func (c *change) before(other *change) bool {
	switch {
	case c == nil || c.until <= other.from:
		return c != other
	case other.until <= c.from:
		return false
	}
	return c.queue == other.queue && c.remote == other.remote && int16(c.order-other.order) < 0
}

// mayMeet reports whether the window may have a binding when the adapter acts on the change.
func (c *change) mayMeet(b *binding) bool {
	if b.madeBy == c || b.madeBy != nil && c.before(b.madeBy) {
		return false
	}
	return b.endedBy == nil || !b.endedBy.before(c)
}

// ---- The rules

// objection says why a window with some binding refuses the change, or returns "".
func (c *change) objection(b *binding) string {
	switch w := c.window; {
	case w.PD != c.queue.Context.PD:
		return "is in another PD"
	case c.binds() && w.Kind == layout.MWKindType1 && c.request.Bind.ZeroBased:
		return "is of type 1, and cannot be zero-based"
	case c.binds() && w.Kind == layout.MWKindType1:
	case c.binds() && c.request.Bind.Length == 0:
		return "is of type 2, and cannot be bound to no bytes"
	case c.binds() && b.bound:
		return "is of type 2, and still bound"
	case c.binds():
	case w.Kind == layout.MWKindType1:
		return "is of type 1, and cannot be invalidated"
	case b.Key != c.key:
		return fmt.Sprintf("now has the key %#x", b.Key)
	case c.remote && b.bound && b.qpn != c.queue.Number:
		return fmt.Sprintf("serves only QP %#x", b.qpn)
	}
	return ""
}

// regionObjection says why a region cannot take a bind, or returns "".
func (c *change) regionObjection(r *region) string {
	bind, first := &c.request.Bind, c.request.Bind.Address
	if bind.ZeroBased {
		first = 0
	}
	switch {
	case r == nil || r.dead:
		return fmt.Sprintf("no region has the key %#x", bind.RegionKey)
	case r.PD != c.queue.Context.PD:
		return "the region is in another PD"
	case !r.Bindable:
		return "the region does not allow windows"
	case (bind.RemoteWrite || bind.RemoteAtomic) && !r.LocalWrite:
		return "the region lacks local write"
	case bind.Address < r.First || bind.Address > r.Limit || bind.Length > r.Limit-bind.Address:
		return fmt.Sprintf("%d bytes at %#x reach outside the region", bind.Length, bind.Address)
	case bind.RemoteAtomic && (bind.Address+r.Displacement-first)%atomicBytes != 0:
		return "the window's words would not be aligned in memory"
	}
	return ""
}

func (c *change) needsRegion() bool { return c.binds() && c.request.Bind.Length > 0 }

// outlook says why the change may fail, or returns "", and whether it must.
func (c *change) outlook() (why string, must bool) {
	w := c.window
	if w == nil {
		return fmt.Sprintf("no window has the key %#x", c.key), true
	}
	must = true
	for _, b := range w.bindings {
		if c.mayMeet(b) {
			objection := w.explain(c.key, c.objection(b))
			why, must = cmp.Or(why, objection), must && objection != ""
		}
	}
	if c.needsRegion() {
		r := c.queue.node.regions.byKey[c.request.Bind.RegionKey]
		objection := c.regionObjection(r)
		if objection == "" && !r.steady(c.from) {
			objection = "the region has been deregistered or changed"
		}
		why, must = cmp.Or(why, objection), must || !slices.ContainsFunc(w.bindings, func(b *binding) bool { return b.madeBy == c })
	}
	if w.freed {
		why = cmp.Or(why, w.explain(c.key, "has been freed"))
	}
	return why, must
}

// ---- A change's life

func (q *queue) newChange(key uint32, order uint16) *change {
	c := &change{queue: q, key: key, order: order, from: q.node.now, until: never}
	if w := q.node.regions.window(key); w != nil && !w.gone {
		c.window = w
	}
	return c
}

// propose follows a change that the adapter may act on from now on.
func (c *change) propose() {
	c.queue.changes = append(c.queue.changes, c)
	c.queue.node.tally.count(false, c.counter(), layout.CounterWindowErrors)
	if w := c.window; w != nil {
		w.pending = append(w.pending, c)
		c.aim()
	}
}

// aim adds the bindings that the change may make, of the regions as they are now.
func (c *change) aim() {
	add := func(context layout.MRContext, bound bool) {
		context.Key = c.key
		if !slices.ContainsFunc(c.window.bindings, func(b *binding) bool { return b.madeBy == c && b.MRContext == context }) {
			c.window.bindings = append(c.window.bindings, &binding{region: region{MRContext: context}, bound: bound, qpn: c.queue.Number, madeBy: c})
		}
	}
	if !c.needsRegion() {
		add(layout.MRContext{}, false)
		return
	}
	bind := &c.request.Bind
	for r := c.queue.node.regions.byKey[bind.RegionKey]; r != nil; r = r.older {
		first := bind.Address
		if bind.ZeroBased {
			first = 0
		}
		if c.regionObjection(r) == "" {
			add(layout.MRContext{
				First: first, Limit: first + bind.Length, Displacement: bind.Address + r.Displacement - first,
				RemoteWrite: bind.RemoteWrite, RemoteRead: bind.RemoteRead, RemoteAtomic: bind.RemoteAtomic, RemoteFlush: bind.RemoteFlush,
			}, true)
		}
	}
}

// regionStored follows a region that pending binds may find.
func (n *node) regionStored(key uint32) {
	for _, w := range n.regions.windows {
		for _, c := range w.pending {
			if c.needsRegion() && c.request.Bind.RegionKey == key {
				c.aim()
			}
		}
	}
}

// close follows the proof that the adapter will not act on the change from now on. It may have done so.
func (c *change) close() {
	if c.until != never {
		return
	}
	c.until = c.queue.node.now
	if w := c.window; w != nil {
		w.pending, w.calm = slices.DeleteFunc(w.pending, func(other *change) bool { return other == c }), c.until
	}
}

// withdraw follows the proof that the change, which may be nil, has not been made.
func (c *change) withdraw() {
	if c == nil || c.until != never {
		return
	}
	c.close()
	c.queue.node.tally.most[c.counter()]--
	if w := c.window; w != nil {
		w.bindings = slices.DeleteFunc(w.bindings, func(b *binding) bool { return b.madeBy == c })
	}
}

// confirm follows the proof, by some deed of the QP, that the change has been made.
func (c *change) confirm(deed string) {
	if c.made {
		return
	}
	if why, must := c.outlook(); must {
		c.queue.failOn(ruleProtection, c.request, "%s, though %s", deed, why)
		return
	}
	c.made = true
	c.close()
	t := &c.queue.node.tally
	t.least[c.counter()]++
	t.most[layout.CounterWindowErrors]--
	for _, b := range c.window.bindings {
		if b.madeBy != c && b.endedBy == nil && b.madeBy.before(c) {
			b.endedBy = c
		}
	}
}

// complete follows the completion of a change, which may be nil: no DMA may use the bindings before it any more.
func (c *change) complete(deed string) {
	if c == nil {
		return
	}
	if c.confirm(deed); !c.made {
		return
	}
	for _, b := range c.window.bindings {
		b.dead = b.dead || b.endedBy == c
	}
	c.window.forget()
	c.queue.changes = slices.DeleteFunc(c.queue.changes, func(other *change) bool { return other == c })
}

// settleChanges gives up, at a rest, on the changes of which no port will tell.
func (q *queue) settleChanges() {
	q.changes = slices.DeleteFunc(q.changes, func(c *change) bool {
		if q.Gone || q.failure != "" || c.remote && q.unfollowed() || !c.remote && c.request.Finished {
			c.close()
		}
		return c.until != never && (!c.made || q.Gone)
	})
}
