package monitor

import (
	"time"

	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/probe"
)

// records bounds how full an adapter's pool of records can be: it holds no more than the RC requests
// that have been sent and are not known to be finished.
type records struct {
	count int
	// quarter and half are when it may last have been so full, or 0.
	quarter, half time.Duration
}

// recorded follows a change in the number of such requests.
func (n *node) recorded(change int) {
	p := &n.records
	most, size := max(p.count, p.count+change), max(layout.RecordsPerQP*int(n.Sizes.QPs), layout.MinRecords)
	if p.count += change; most >= size/4 {
		p.quarter = n.now
	}
	if most >= size/2 {
		p.half = n.now
	}
}

// window is how many PSNs the QP may have unacknowledged.
func (q *requester) window() probe.Seq {
	if q.Context.WideWindow && q.Adapter.Identity.SendLimits {
		return layout.WideWindow
	}
	return layout.SendWindow
}

// share is the fewest unfinished requests that the QP can have been held to since one was rung.
// Once held, it waits for its oldest to finish, however the pool empties.
func (q *requester) share(r *probe.Request) int {
	n := q.node
	n.recorded(0)
	switch p := &n.records; {
	case !n.Identity.SendLimits:
	case p.half > 0 && p.half >= r.Rung, n.Loopback: // no port shows the requests that loop back
		return layout.LeastShare
	case p.quarter > 0 && p.quarter >= r.Rung:
		return layout.ReducedShare
	}
	return int(q.window())
}
