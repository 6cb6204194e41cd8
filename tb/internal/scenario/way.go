package scenario

import (
	"fmt"
	"slices"
	"time"

	"github.com/hcasim/hcasim/tb/internal/timeline"
)

// Way is what became of one request, from its doorbell to its CQE.
type Way struct {
	QP     string  `json:"qp"`
	Op     Op      `json:"op"`
	ID     uint64  `json:"id"`
	Bytes  int     `json:"bytes"`
	Inline bool    `json:"inline"`
	Stages []Stage `json:"stages"`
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

// ways returns the way of each send request, in the order of the doorbells.
func (r *run) ways(recording *timeline.Recording) []Way {
	ways := []Way{}
	seen := map[*pair]int{}
	index := map[*Request]int{} // a write_send has two WQEs
	for _, journey := range recording.Journeys() {
		qp := journey.Request.QP
		p := r.hosts[qp.Adapter.Port].pairs[uint32(qp.Number)]
		request := p.wqes[seen[p]]
		seen[p]++
		if _, known := index[request]; !known {
			index[request] = len(ways)
			ways = append(ways, Way{QP: p.Name, Op: request.Step.Post, ID: request.ID, Bytes: request.Step.Bytes(), Inline: request.Step.Inline})
		}
		for _, stage := range journey.Stages {
			ways[index[request]].add(stage, r.hosts[stage.Port].name)
		}
	}
	return ways
}

func (w *Way) add(stage timeline.Stage, node string) {
	// On a loopback, one node has the CQEs of both ends.
	at := slices.IndexFunc(w.Stages, func(s Stage) bool { return s.Name == stage.Name && s.Node == node && s.Name != timeline.CQE })
	if at < 0 {
		at = slices.IndexFunc(w.Stages, func(s Stage) bool { return s.Start > stage.Start })
		if at < 0 {
			at = len(w.Stages)
		}
		w.Stages = slices.Insert(w.Stages, at, Stage{Name: stage.Name, Node: node, Start: stage.Start})
	}
	s := &w.Stages[at]
	s.End, s.Count, s.Detail = max(s.End, stage.End), s.Count+1, stage.Detail
}

func (w Way) String() string {
	inline := ""
	if w.Inline {
		inline = " inline"
	}
	return fmt.Sprintf("%s: %s, id %d, %d bytes%s", w.QP, w.Op, w.ID, w.Bytes, inline)
}
