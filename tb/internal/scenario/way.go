package scenario

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/hcasim/hcasim/tb/internal/timeline"
)

// mostWays bounds the memory of a result, at some 2 KB for each WQE.
const mostWays = 100_000

// Way is what became of one request, from its doorbell to its CQE.
type Way struct {
	QP     string  `json:"qp"`
	Op     Op      `json:"op"`
	ID     uint64  `json:"id"`
	Bytes  int     `json:"bytes"`
	Inline bool    `json:"inline"`
	Stages []Stage `json:"stages"`
	// Reasons says why it waited, was sent again or failed.
	Reasons []Reason `json:"reasons,omitempty"`
}

// Stage sums up all that crossed one port of one node for a request.
type Stage struct {
	Name string `json:"stage"`
	Node string `json:"node"`
	// Start and End are on the simulation's clock.
	Start time.Duration `json:"start_ns"`
	End   time.Duration `json:"end_ns"`
	// Count is the number of frames or bursts, and Detail describes the last.
	Count  int    `json:"count"`
	Detail string `json:"detail"`
}

// Reason is something that held a request up or ended it.
type Reason struct {
	Kind string `json:"kind"`
	Node string `json:"node"`
	// Count is the number of those alike. Time and Text are the first one's.
	Count int           `json:"count"`
	Time  time.Duration `json:"time_ns"`
	Text  string        `json:"text"`
}

// ways returns the ways of the first send requests, in the order of the doorbells, and counts the others.
func (r *run) ways(summary *timeline.Summary) (ways []Way, omitted int) {
	ways = []Way{}
	seen := map[*pair]int{}
	index := map[*Request]int{} // a write_send has two WQEs
	for _, wqe := range summary.Ways {
		qp := wqe.Request.QP
		p := r.hosts[qp.Adapter.Port].pairs[uint32(qp.Number)]
		if p == nil { // the connection manager's
			continue
		}
		request := p.wqes[seen[p]]
		seen[p]++
		if _, known := index[request]; !known {
			index[request] = len(ways)
			ways = append(ways, Way{QP: request.who.qp, Op: request.Step.Post, ID: request.ID, Bytes: request.Step.Bytes(), Inline: request.Step.Inline})
		}
		r.addTo(&ways[index[request]], wqe)
	}
	if !summary.Full() {
		return ways, 0
	}
	for _, p := range r.pairs {
		if p.host.pairs[p.qp.Number()] != p { // a later QP has its number, and its WQEs
			continue
		}
		rest := p.wqes[seen[p]:]
		omitted += len(slices.Compact(slices.Clone(rest)))
		if len(rest) > 0 && seen[p] > 0 && rest[0] == p.wqes[seen[p]-1] { // half of a way is no way
			ways[index[rest[0]]].Stages = nil
		}
	}
	return slices.DeleteFunc(ways, func(w Way) bool { return w.Stages == nil }), omitted
}

func (r *run) addTo(w *Way, wqe *timeline.Way) {
	for _, sum := range wqe.Sums() {
		node := r.hosts[sum.Port].name
		at := slices.IndexFunc(w.Stages, func(s Stage) bool { return s.Name == sum.Name && s.Node == node && s.Name != timeline.CQE })
		if at < 0 {
			at, w.Stages = len(w.Stages), append(w.Stages, Stage{Name: sum.Name, Node: node, Start: sum.Start})
		}
		s := &w.Stages[at]
		s.End, s.Count, s.Detail = max(s.End, sum.End), s.Count+sum.Count, sum.Detail
	}
	for _, reason := range wqe.Reasons {
		w.Reasons = append(w.Reasons, Reason{reason.Kind, r.hosts[reason.Port].name, reason.Count, reason.Time, reason.Text})
	}
	slices.SortStableFunc(w.Stages, func(a, b Stage) int { return cmp.Compare(a.Start, b.Start) })
	slices.SortStableFunc(w.Reasons, func(a, b Reason) int { return cmp.Compare(a.Time, b.Time) })
}

func (w Way) String() string {
	inline := ""
	if w.Inline {
		inline = " inline"
	}
	return fmt.Sprintf("%s: %s, id %d, %d bytes%s", w.QP, w.Op, w.ID, w.Bytes, inline)
}
