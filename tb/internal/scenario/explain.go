package scenario

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/monitor"
	"github.com/hcasim/hcasim/tb/internal/probe"
	"github.com/hcasim/hcasim/tb/internal/wave"
)

// An Explanation says where to look for the cause of a failure.
type Explanation struct {
	// Rule is the failure's kind. The fields down to Time place the first wrong event, as far as
	// that is known; of a hang, they place the oldest unfinished work and the last event at a port.
	Rule string        `json:"rule"`
	Node string        `json:"node,omitempty"`
	QP   string        `json:"qp,omitempty"`
	QPN  *int          `json:"qpn,omitempty"`
	WQE  *int          `json:"wqe,omitempty"`
	Time time.Duration `json:"time_ns"`
	// Cause is that of an error completion.
	Cause   string   `json:"cause,omitempty"`
	Modules []string `json:"modules"`

	// Hang is set if work has stopped, and Owed is then the step that the ports did not show.
	Hang bool   `json:"hang,omitempty"`
	Owed string `json:"owed,omitempty"`
	// The rest comes from a waveform. Stuck holds the blocked arrows, the likeliest cause first.
	// If none is blocked, Latest is the one that moved last.
	Stuck  []wave.Arrow `json:"stuck,omitempty"`
	Latest *wave.Arrow  `json:"latest,omitempty"`
	// Signals is the file that lists signals for GTKWave.
	Signals string `json:"signals,omitempty"`
	// Problem says why the waveform was of no use.
	Problem string `json:"problem,omitempty"`

	port int
}

// A witness keeps what a failure's own text lacks.
type witness struct {
	moved time.Duration
	// errors holds each work queue's first error CQE since its last success.
	errors map[queueKey]*errorCQE
}

type queueKey struct {
	port, qpn int
	send      bool
}

type errorCQE struct {
	wqe   int
	time  time.Duration
	cause string
}

func newWitness(p *probe.Probe) *witness {
	w := &witness{errors: map[queueKey]*errorCQE{}}
	p.Listen(func(s *probe.Sighting) {
		if w.moved = s.Time; s.Kind != cosim.WriteIssued || s.CQE == nil || s.QP == nil || s.CQE.Kind == layout.EntryEvent {
			return
		}
		queue := queueKey{s.Port, int(s.QP.Number), s.CQE.Kind == layout.EntrySend}
		if s.CQE.Status == layout.StatusSuccess {
			delete(w.errors, queue)
		} else if w.errors[queue] == nil {
			w.errors[queue] = &errorCQE{int(s.CQE.WQEIndex), s.Time, s.Cause}
		}
	})
	return w
}

var modelFailure = regexp.MustCompile(`\b([a-p]) at (\d+) ns: `)

func (r *run) explain(f *Failure, w *witness) *Explanation {
	e := &Explanation{Rule: f.Kind, Time: f.Time, port: monitor.None}
	qpn, wqe, modules := monitor.None, monitor.None, ""
	var violation *monitor.Violation
	switch c := f.completion; {
	case errors.As(r.monitor.Err(), &violation):
		e.port, qpn, wqe = violation.Port, violation.QP, violation.WQE
		e.Hang, e.Owed = violation.Arrow != "", string(violation.Arrow)
	case f.Kind == FailedStall:
		e.Hang, e.Time = true, w.moved
		if stuck := r.monitor.Stuck(); len(stuck) > 0 {
			e.port, qpn, wqe, e.Owed = stuck[0].Port, stuck[0].QP, stuck[0].WQE, string(stuck[0].Arrow)
		}
	case f.Kind == FailedRTL:
		if at := modelFailure.FindStringSubmatch(f.Text); at != nil {
			e.port = int(at[1][0] - 'a')
			e.Time, _ = time.ParseDuration(at[2] + "ns") // they are digits
		}
		modules = suspectsOfRTL(f.Text)
	case c != nil:
		e.port, qpn = r.pairByName[c.QP].host.port, int(c.QPN)
		send := c.Request != nil && c.Request.Step.Post != Recv
		if first := w.errors[queueKey{e.port, qpn, send}]; first != nil && c.step().failing() {
			wqe, e.Time, e.Cause = first.wqe, first.time, first.cause
		}
	}
	for _, module := range strings.Fields(cmp.Or(modules, suspects[e.Owed], suspects[f.Kind])) {
		e.Modules = append(e.Modules, "hca_"+module)
	}
	if e.port >= 0 && e.port < len(r.hosts) {
		e.Node = r.hosts[e.port].name
		if p := r.hosts[e.port].pairs[uint32(qpn)]; p != nil {
			e.QP = p.Name
		}
	}
	if qpn != monitor.None {
		e.QPN = &qpn
	}
	if wqe != monitor.None {
		e.WQE = &wqe
	}
	return e
}

// WaveAround returns the settings for the waveform of a failure.
func WaveAround(at time.Duration, file string) cosim.Wave {
	const before, after = 20 * time.Microsecond, 2 * time.Microsecond
	return cosim.Wave{Path: file, From: max(0, at-before), To: at + after}
}

// look adds what a waveform shows. The failure stands even if that goes wrong.
func (e *Explanation) look(ctx context.Context, s *Scenario, o Options) {
	var err error
	switch window := o.Config.Wave; {
	case window.Path != "":
		err = e.read(window, true)
	case o.FindArrows && e.Hang:
		err = e.repeat(ctx, s, o.Config)
	}
	if err != nil {
		e.Problem = err.Error()
	}
}

func (e *Explanation) repeat(ctx context.Context, s *Scenario, config cosim.Config) error {
	dir, err := os.MkdirTemp("", "hcasim-hang-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	config.Wave, config.Pcap = WaveAround(e.Time, filepath.Join(dir, "wave.fst")), nil
	if config, err = newRun(s).prepare(config); err != nil {
		return err
	}
	if err := cosim.Prebuild(ctx, config); err != nil { // which says why this takes a while
		return err
	}
	config.Log = io.Discard // the rest has been said once
	if _, err := newRun(s).execute(ctx, Options{Config: config}); err != nil {
		return err
	}
	return e.read(config.Wave, false)
}

const mostArrows = 6

// read finds the arrows of a hang, and may leave a list of signals beside the waveform.
func (e *Explanation) read(window cosim.Wave, list bool) error {
	w, err := wave.Read(window.Path)
	if err != nil {
		return err
	}
	view := wave.View{File: filepath.Base(window.Path), Time: e.Time}
	if e.port != monitor.None && !e.Hang {
		view.Node = cosim.PortName(e.port)
	}
	if e.Hang && window.From <= e.Time && (window.To == 0 || window.To >= e.Time) {
		standstill, err := w.Standstill()
		if err != nil {
			return err
		}
		e.Stuck, e.Latest = standstill.Stuck[:min(len(standstill.Stuck), mostArrows)], standstill.Latest
		view.Arrows = e.blame()
	}
	if !list {
		return nil
	}
	for _, module := range e.Modules {
		view.Instances = append(view.Instances, instance(module))
	}
	file := strings.TrimSuffix(window.Path, ".fst") + ".gtkw"
	if err := os.WriteFile(file, []byte(w.GTKW(view)), 0o666); err != nil {
		return err
	}
	e.Signals = file
	return nil
}

// blame puts the stage that holds up an arrow first among the modules, and returns the arrows to show.
func (e *Explanation) blame() []wave.Arrow {
	if e.Latest != nil {
		return []wave.Arrow{*e.Latest}
	}
	if len(e.Stuck) > 0 && e.Stuck[0].Stage() != "" {
		stage := "hca_" + e.Stuck[0].Stage()
		e.Modules = slices.Insert(slices.DeleteFunc(e.Modules, func(m string) bool { return m == stage }), 0, stage)
	}
	return e.Stuck
}

// String returns a few lines, without a newline after the last.
func (e *Explanation) String() string {
	var lines []string
	add := func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }
	add("rule %q: %s", e.Rule, e.event())
	if e.Cause != "" {
		add("cause: %s", e.Cause)
	}
	for i, a := range e.Stuck {
		label, state := "also stuck", "valid and not ready"
		if i == 0 {
			label = "stuck"
		}
		if !a.Offered {
			state = "not ready"
		}
		add("%s in %s: %v; %s since %v", label, a.Node, a, state, a.Since)
	}
	if a := e.Latest; a != nil {
		add("no arrow is stuck; the last to move was in %s: %v, at %v", a.Node, a, a.Since)
	}
	add("look at: %s", strings.Join(e.Modules, ", "))
	if e.Problem != "" {
		add("no waveform to go by: %s", e.Problem)
	} else if e.Signals != "" {
		add("signals: %s", e.Signals)
	}
	return strings.Join(lines, "\n")
}

func (e *Explanation) event() string {
	var place []string
	if e.Node != "" {
		place = append(place, "node "+e.Node)
	}
	if e.QP != "" {
		place = append(place, fmt.Sprintf("QP %s (%#x)", e.QP, *e.QPN))
	} else if e.QPN != nil {
		place = append(place, fmt.Sprintf("QP %#x", *e.QPN))
	}
	if e.WQE != nil {
		place = append(place, fmt.Sprintf("WQE %d", *e.WQE))
	}
	text := fmt.Sprintf("first wrong at %v", e.Time)
	if e.Hang {
		text = fmt.Sprintf("nothing moved after %v", e.Time)
	}
	if e.Owed != "" {
		place = append(place, "owing "+e.Owed)
	}
	return strings.Join(append([]string{text}, place...), ", ")
}
