package monitor

import (
	"fmt"
	"slices"

	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/probe"
)

// This file follows binds and local invalidates through their send queue.

// learnLocal follows the WQE of a bind or a local invalidate.
func (q *requester) learnLocal(r *probe.Request) {
	c := q.newChange(r.Bind.Key, r.Index)
	if c.request = r; !q.wellFormed(r) {
		c.window = nil
	}
	c.propose()
	q.node.keyRegistered(c.key)
}

func (q *queue) wellFormed(r *probe.Request) bool {
	status, _ := q.flaw(r)
	return status == layout.StatusSuccess
}

// changeOf returns the change of a request, or nil if that is none or is over.
func (q *requester) changeOf(r *probe.Request) *change {
	if at := slices.IndexFunc(q.changes, func(c *change) bool { return c.request == r }); at >= 0 {
		return q.changes[at]
	}
	return nil
}

// localsBefore yields the unfinished binds and local invalidates in front of a request.
func (q *requester) localsBefore(r *probe.Request) func(func(*change) bool) {
	return func(yield func(*change) bool) {
		for _, c := range q.changes {
			if !c.remote && c.until == never && !c.request.Finished && int16(c.order-r.Index) < 0 && !yield(c) {
				return
			}
		}
	}
}

// passLocals judges a packet of a request, which shows that the changes in front of it have been made.
func (q *requester) passLocals(r *probe.Request) {
	if q.flushing {
		return
	}
	for c := range q.localsBefore(r) {
		if q.Reliable() && q.followed() && q.acked < c.request.First {
			q.failOn(ruleSequence, r, "sent %v, though %v must wait for PSN %d", r, c.request, q.acked.PSN())
		}
		c.confirm(fmt.Sprintf("went on after %v", c.request))
	}
}

// behindLocal reports whether an RC request waits for a change that waits for an acknowledgement.
func (q *requester) behindLocal(r *probe.Request) bool {
	for c := range q.localsBefore(r) {
		if q.acked < c.request.First {
			return true
		}
	}
	return false
}

// localRefused says why a request may end with MW_BIND_ERR, or returns "".
func (q *requester) localRefused(r *probe.Request) string {
	c := q.changeOf(r)
	if c == nil || c.made || !q.wellFormed(r) {
		return ""
	}
	why, _ := c.outlook()
	c.withdraw()
	q.node.tally.least[layout.CounterWindowErrors]++
	return why
}

// settleLocals demands that a working QP at rest has made each change that waits for nothing.
func (q *requester) settleLocals() {
	if len(q.changes) == 0 || q.Context.State != layout.StateRTS || q.flushing || len(q.waits) > 0 {
		return
	}
	for _, r := range q.Unfinished() {
		switch {
		case !r.Known:
			return
		case r.Local() && r.Control.Signaled:
			q.stalled(ArrowComplete, r, "without the CQE for %v", r)
		case r.Local():
			q.changeOf(r).complete(fmt.Sprintf("has not failed %v", r))
		case q.Reliable() && (!q.followed() || r.End() > q.sure), r.Sent < r.PSNs() && !r.Loops():
			return
		}
	}
}
