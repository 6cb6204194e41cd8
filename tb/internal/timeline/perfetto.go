package timeline

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/tb/internal/probe"
)

// traceEvent is an entry of the Trace Event Format. Times are in microseconds.
type traceEvent struct {
	Name     string         `json:"name"`
	Category string         `json:"cat,omitempty"`
	Phase    string         `json:"ph"`
	Time     float64        `json:"ts"`
	Duration float64        `json:"dur,omitempty"`
	Process  int            `json:"pid"`
	Thread   int            `json:"tid"`
	Flow     int            `json:"bind_id,omitempty"`
	FlowIn   bool           `json:"flow_in,omitempty"`
	FlowOut  bool           `json:"flow_out,omitempty"`
	Args     map[string]any `json:"args,omitempty"`
}

var stageOrder = []string{Doorbell, WQEFetch, Gather, FrameOut, FrameIn, Placement, CQE, Other}

// A track shows one kind of stage of one adapter. Perfetto drops slices that
// overlap on a thread, so each track has as many threads as it needs.
type track struct {
	port int
	name string
}

// traceWriter writes a JSON array, and keeps the first error.
type traceWriter struct {
	out     *bufio.Writer
	written int64
	err     error
	// lanes holds when each thread of a track becomes free.
	lanes map[track][]time.Duration
	named [cosim.MaxNodes]bool
}

// WriteTo writes the trace: a process for each adapter, and a flow for each request.
func (r *Recording) WriteTo(w io.Writer) (int64, error) {
	type flow struct{ id, stages, written int }
	flows := map[*probe.Request]*flow{}
	stages := r.stages()
	for _, stage := range stages {
		if f := flows[stage.Request]; f != nil {
			f.stages++
		} else if stage.Request != nil {
			flows[stage.Request] = &flow{id: len(flows) + 1, stages: 1}
		}
	}

	t := &traceWriter{out: bufio.NewWriter(w), lanes: map[track][]time.Duration{}}
	t.print([]byte(`{"displayTimeUnit":"ns","traceEvents":[`))
	separator := "\n"
	emit := func(e traceEvent) {
		text, err := json.Marshal(e)
		if t.err == nil {
			t.err = err
		}
		t.print(append([]byte(separator), text...))
		separator = ",\n"
	}
	for _, stage := range stages {
		e := t.slice(stage, emit)
		if f := flows[stage.Request]; f != nil {
			f.written++
			e.Flow, e.FlowIn, e.FlowOut = f.id, f.written > 1, f.written < f.stages
			e.Args = map[string]any{"request": fmt.Sprintf("%v %v", stage.Request.QP, stage.Request)}
		}
		emit(e)
	}
	for _, e := range r.gauges.events() {
		emit(e)
	}
	mark := func(at time.Duration, format string, slices int) {
		emit(traceEvent{Name: fmt.Sprintf(format, slices), Phase: "i", Time: microseconds(at), Process: 1, Thread: 1})
	}
	if r.dropped > 0 {
		mark(r.kept[0].end, "the timeline starts here, without %d earlier slices", r.dropped)
	}
	if r.cut > 0 {
		mark(r.cut, "the timeline ends here, after %d slices", len(stages))
	}
	t.print([]byte("\n]}\n"))
	if t.err != nil {
		return t.written, t.err
	}
	return t.written, t.out.Flush()
}

func (t *traceWriter) print(text []byte) {
	if t.err == nil {
		var n int
		n, t.err = t.out.Write(text)
		t.written += int64(n)
	}
}

// slice puts a stage on a free thread, and names what is new.
func (t *traceWriter) slice(stage Stage, emit func(traceEvent)) traceEvent {
	process, on := stage.Port+1, track{stage.Port, stage.Name}
	if !t.named[stage.Port] {
		t.named[stage.Port] = true
		emit(traceEvent{Name: "process_name", Phase: "M", Process: process, Args: map[string]any{"name": "adapter " + cosim.PortName(stage.Port)}})
	}
	lane := slices.IndexFunc(t.lanes[on], func(free time.Duration) bool { return free < stage.Start })
	isNew := lane < 0
	if isNew {
		lane, t.lanes[on] = len(t.lanes[on]), append(t.lanes[on], 0)
	}
	// Thread numbers are unique in the trace, and sort as the stages do.
	thread := (process*len(stageOrder)+slices.Index(stageOrder, stage.Name))*maxStages + lane
	if isNew {
		emit(traceEvent{Name: "thread_name", Phase: "M", Process: process, Thread: thread, Args: map[string]any{"name": stage.Name}})
	}
	duration := max(stage.End-stage.Start, time.Nanosecond)
	t.lanes[on][lane] = stage.Start + duration
	return traceEvent{
		Name: stage.Detail, Category: stage.Name, Phase: "X",
		Time: microseconds(stage.Start), Duration: microseconds(duration), Process: process, Thread: thread,
	}
}

func microseconds(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }
