package timeline

import (
	"cmp"
	"slices"
	"time"

	"github.com/hcasim/hcasim/tb/internal/probe"
)

// maxStages bounds the memory of a recording, and keeps its trace one that Perfetto can open.
const maxStages = 500_000

// A Journey is the stages of one request, in order of their start.
type Journey struct {
	Request *probe.Request
	Stages  []Stage
}

// Recording holds the stages of one simulation. Read it once that has ended.
type Recording struct {
	kept []*crossing
	// latest, if set, holds them until they are first read.
	latest *latest
	// dropped counts the earliest stages that made way for later ones.
	dropped int
	// cut is when the recording became full, or 0.
	cut    time.Duration
	gauges *gauges
}

// Record starts a recording that ends when it is full. Call it before the probe's first event.
func Record(p *probe.Probe) *Recording {
	r := &Recording{gauges: recordGauges(p, maxStages, false)}
	t := &tracker{probe: p, seen: func(c *crossing) { r.kept = append(r.kept, c) }}
	p.Listen(func(s *probe.Sighting) {
		if len(r.kept) < maxStages {
			t.see(s)
		} else {
			r.cut = cmp.Or(r.cut, s.Time)
		}
	})
	return r
}

// Cut returns when the recording became full, or 0 if it reaches to the end.
func (r *Recording) Cut() time.Duration { return r.cut }

// stages returns all in order of their start, with the causes that the monitor has given.
func (r *Recording) stages() []Stage {
	if r.latest != nil {
		r.kept, r.dropped = r.latest.replay()
		r.latest = nil
	}
	stages := make([]Stage, len(r.kept))
	for i, c := range r.kept {
		if stages[i] = c.stage(); c.cause != "" {
			stages[i].Detail += "; cause: " + c.cause
		}
	}
	slices.SortStableFunc(stages, func(a, b Stage) int { return cmp.Compare(a.Start, b.Start) })
	return stages
}

// Journeys returns every request's stages, in the order of the doorbells.
func (r *Recording) Journeys() []Journey {
	journeys, index := []Journey{}, map[*probe.Request]int{}
	for _, stage := range r.stages() {
		if stage.Request == nil {
			continue
		}
		i, known := index[stage.Request]
		if !known {
			i, index[stage.Request] = len(journeys), len(journeys)
			journeys = append(journeys, Journey{Request: stage.Request})
		}
		journeys[i].Stages = append(journeys[i].Stages, stage)
	}
	return journeys
}
