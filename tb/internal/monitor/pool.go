package monitor

import (
	"math"
	"slices"
	"time"

	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/probe"
)

// pool is what the monitor keeps about a receive queue.
type pool struct {
	*probe.RecvQueue
	node *node
	// open holds the receives that have been fetched and not completed, and done this spell's latest completed ones.
	open, done []*probe.Receive
	// shortest is the shortest of all that this spell has completed.
	shortest *probe.Receive
	// spare receives are surely there to be taken. A doorbell counts from the next rest.
	spare int
	// holders may have taken a receive that they have not completed.
	holders map[*queue]bool
	// blind is set once receives have been taken or completed unseen.
	blind bool
	rung  time.Duration
	// next is the receive that a QP's own queue must complete next.
	next uint16

	// An SRQ's event may come at mayLimit, and must at limit, for messages that have arrived after armed.
	limit, mayLimit, arms int
	armed                 time.Duration
	taken                 bool

	isActive bool
}

// pool returns the state of a receive queue, or nil for nil, and has it looked at when the spell ends.
func (n *node) pool(rq *probe.RecvQueue) *pool {
	if rq == nil {
		return nil
	}
	p := n.pools[rq]
	if p == nil {
		p = &pool{RecvQueue: rq, node: n, holders: map[*queue]bool{}, next: rq.Context.Index}
		n.pools[rq] = p
	}
	if !p.isActive {
		p.isActive, n.activePools = true, append(n.activePools, p)
	}
	return p
}

func (q *queue) pool() *pool { return q.node.pool(q.RecvQueue()) }

// take follows a packet that asks for a receive, and reports whether there may be none.
func (q *queue) take(holds bool) bool {
	p := q.pool()
	if p == nil {
		return true
	}
	if p.spare--; holds {
		p.holders[q] = true
	}
	return p.spare < 0 || p.blind
}

func (p *pool) fetched(r *probe.Receive) {
	if !slices.Contains(p.open, r) {
		p.open = append(p.open, r)
	}
}

func (p *pool) completed(r *probe.Receive) {
	const kept = 2 * layout.WideWindow
	if i := slices.Index(p.open, r); i >= 0 {
		p.open, p.done = slices.Delete(p.open, i, i+1), append(p.done[max(0, len(p.done)-kept):], r)
		if p.shortest == nil || r.Control.Length < p.shortest.Control.Length {
			p.shortest = r
		}
	}
}

// fault returns a wanted status that a receive may give a message of some length, and why.
func (n *node) fault(r *probe.Receive, length int, wanted func(layout.Status) bool) (layout.Status, string) {
	// It is fetched for each packet, so one fetch that has failed does not hide what another has found.
	if r.Unreadable && wanted(layout.StatusLocQPOpErr) {
		return layout.StatusLocQPOpErr, "the receive's WQE is corrupt or cannot be read"
	}
	// A fault of the receive itself can strike before the message has grown too long.
	for _, length := range [...]int{length, 0} {
		if status, why := n.receiveFlaw(r, length); status != layout.StatusSuccess && wanted(status) {
			return status, why
		}
	}
	return layout.StatusSuccess, ""
}

// receiveFlaw returns the status that a receive, as it has been read, gives a message of some length, and why.
func (n *node) receiveFlaw(r *probe.Receive, length int) (layout.Status, string) {
	c, b := r.Control, receiveBuffer(r)
	room := layout.LineBytes<<r.Queue.Context.LogLines - layout.RecvWQEBytes
	switch {
	case !r.Known:
		return layout.StatusSuccess, ""
	case c.Opcode != layout.WorkRecv || c.IsInline || c.SGECount > layout.MaxSGEs || int(c.SGECount)*layout.SGEBytes > room:
		return layout.StatusLocQPOpErr, "the receive's WQE is corrupt"
	case length > int(c.Length):
		return layout.StatusLocLenErr, "the receive holds " + count(int(c.Length), "byte") + ", and the message has more"
	}
	if why := n.regions.doubt(b, r.Rung); why != "" {
		return layout.StatusLocProtErr, "in the receive, " + why
	}
	if b.length() < int(c.Length) {
		return layout.StatusLocQPOpErr, "the receive's SGEs are shorter than its length"
	}
	return layout.StatusSuccess, ""
}

// anyFault looks among the receives that this spell has dealt with for one that could give a message a status.
func (p *pool) anyFault(length int, wanted func(layout.Status) bool) (layout.Status, string) {
	if p != nil {
		for _, r := range slices.Concat(p.open, p.done) {
			if status, why := p.node.fault(r, length, wanted); status != layout.StatusSuccess {
				return status, why
			}
		}
	}
	return layout.StatusSuccess, ""
}

// mayHaveBeenShort reports whether a receive that this spell has dealt with cannot hold a message.
func (p *pool) mayHaveBeenShort(length int) bool {
	status, _ := p.anyFault(length, tooShort)
	return status != layout.StatusSuccess || p != nil && p.shortest != nil && int(p.shortest.Control.Length) < length
}

func tooShort(s layout.Status) bool  { return s == layout.StatusLocLenErr }
func unusable(s layout.Status) bool  { return s != layout.StatusLocLenErr }
func anyStatus(_ layout.Status) bool { return true }

func (p *pool) arm(limit int) {
	p.limit, p.mayLimit, p.arms = limit, max(p.mayLimit, limit), p.arms+1
	p.armed, p.taken = math.MaxInt64, false
}

// limitReached judges an SRQ's event.
func (p *pool) limitReached() {
	switch {
	case p.arms == 0:
		p.node.fail(ruleEvent, "raised %v for SRQ %d, which is not armed", layout.EventSRQLimit, p.Number)
	case p.spare >= p.mayLimit && !p.blind:
		p.node.fail(ruleEvent, "raised %v for SRQ %d, which holds %d receives; its limit is %d", layout.EventSRQLimit, p.Number, p.spare, p.mayLimit)
	}
	p.arms, p.limit = p.arms-1, 0
}

func (p *pool) settle() {
	n := p.node
	if p.taken && p.Waiting() < p.limit && !n.upset && !n.deaf() {
		n.fail(ruleEvent, "has not raised %v for SRQ %d, which holds %d receives; its limit is %d", layout.EventSRQLimit, p.Number, p.Waiting(), p.limit)
	}
	if p.armed = min(p.armed, n.now); p.limit > 0 {
		p.arms, p.mayLimit = 1, p.limit
	} else {
		p.arms = min(p.arms, 1)
	}
	p.spare, p.done, p.shortest = p.Waiting()-len(p.holders)-n.loopTakers(p), nil, nil
	p.taken, p.isActive = false, false
}
