package model

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"syscall"

	"github.com/hcasim/hcasim/cosim/internal/clock"
)

// NodeName returns "a" for adapter 0, and so on.
func NodeName(node int) string { return string(rune('a' + node)) }

// Options configures the adapters and the models of their ports.
type Options struct {
	Seed               uint64
	Clock              clock.MHz
	Stall              float64
	Gbps               [MaxNodes]float64
	RandomInit, NoSkip bool
	// Threads is the most that step adapters at once.
	Threads int
	// EchoData has inputs come back with their data.
	EchoData bool
	// WavePath gets the cycles from WaveFrom up to WaveTo, and CoverageDir a
	// file for each library. The libraries must be built for them.
	WavePath         string
	WaveFrom, WaveTo uint64
	CoverageDir      string
	// Log gets what the RTL prints, a line at a time, with node and time.
	Log io.Writer
}

// Failure is the error of RTL that has failed an assertion or broken a rule of a port.
type Failure string

func (f Failure) Error() string { return string(f) }

// Adapters is all the adapters of a simulation, of any builds. It is not safe for concurrent use.
type Adapters struct {
	options Options
	models  []*model
	nodes   []node
	outputs []Output
}

type node struct {
	model  *model
	status Status
	// line is what it has printed since the last newline.
	line string
}

// Open makes an adapter of each library, switched off.
func Open(libraries []Library, options Options) (*Adapters, error) {
	a := &Adapters{options: options}
	for index, library := range libraries {
		i := slices.IndexFunc(a.models, func(m *model) bool { return m.library.path == library.path })
		if i < 0 {
			i, a.models = len(a.models), append(a.models, &model{library: library})
		}
		a.models[i].members = append(a.models[i].members, index)
		a.nodes = append(a.nodes, node{model: a.models[i], status: Status{Next: clock.Never}})
	}
	for _, m := range a.models {
		err := m.prepareFiles(options)
		if err == nil {
			err = m.open(options)
		}
		if err != nil {
			return nil, errors.Join(err, a.Close())
		}
	}
	return a, nil
}

// BeatBytes returns the width of an adapter's data ports.
func (a *Adapters) BeatBytes(node int) int { return a.nodes[node].model.beatBytes() }

// Status returns an adapter's state.
func (a *Adapters) Status(node int) Status { return a.nodes[node].status }

// Next returns the first cycle in which some adapter has something to do.
func (a *Adapters) Next() uint64 {
	next := uint64(clock.Never)
	for i := range a.nodes {
		next = min(next, a.nodes[i].status.Next)
	}
	return next
}

// Push copies an input for the record's Node.
func (a *Adapters) Push(record Record, data []byte) {
	n := &a.nodes[record.Node]
	n.model.push(record, data)
	n.status.Next = min(n.status.Next, record.Cycle)
}

// Run simulates the cycles before end. It returns what crossed the ports, in
// order of time, and the busy cycles of the busiest adapter. After an error, only
// Close may be called.
func (a *Adapters) Run(end uint64) (outputs []Output, busy uint64, err error) {
	a.outputs = a.outputs[:0]
	for _, m := range a.models {
		if !a.options.NoSkip && !slices.ContainsFunc(m.members, func(i int) bool { return a.nodes[i].status.Next < end }) {
			continue
		}
		if a.outputs, err = m.run(end, a.outputs); err != nil {
			return nil, 0, err
		}
		for _, i := range m.members {
			status := m.status(i)
			busy = max(busy, status.Busy-a.nodes[i].status.Busy)
			a.nodes[i].status = status
		}
	}
	slices.SortStableFunc(a.outputs, func(x, y Output) int {
		return cmp.Or(cmp.Compare(x.Cycle, y.Cycle), cmp.Compare(x.Node, y.Node))
	})
	culprit, err := a.firstFailure()
	lastWords := a.showPrints(culprit)
	a.outputs = slices.DeleteFunc(a.outputs, func(out Output) bool { return out.Kind == printed })
	if err != nil && !errors.Is(err, syscall.ENOMEM) {
		err = a.blame(culprit, err, lastWords)
	}
	return a.outputs, busy, err
}

// showPrints shows what the RTL has printed. It returns, in place of showing it, what the culprit printed as it failed.
func (a *Adapters) showPrints(culprit int) string {
	var lastWords strings.Builder
	for _, out := range a.outputs {
		switch {
		case out.Kind != printed:
		case int(out.Node) == culprit && out.Cycle == a.nodes[culprit].status.Cycle:
			lastWords.Write(out.Data)
		default:
			a.print(int(out.Node), out.Cycle, string(out.Data))
		}
	}
	return lastWords.String()
}

// firstFailure returns the adapter that failed in the earliest cycle, or -1.
func (a *Adapters) firstFailure() (culprit int, err error) {
	culprit = -1
	for i := range a.nodes {
		n := &a.nodes[i]
		if failure := n.model.failure(i); failure != nil && (err == nil || n.status.Cycle < a.nodes[culprit].status.Cycle) {
			culprit, err = i, failure
		}
	}
	return culprit, err
}

// blame adds what the RTL printed as it failed, which ends with an assertion's own message.
func (a *Adapters) blame(culprit int, err error, lastWords string) Failure {
	const mostBytes = 2000
	n := &a.nodes[culprit]
	message := fmt.Sprintf("%s at %d ns: %v\n%s", NodeName(culprit), a.options.Clock.Time(n.status.Cycle).Nanoseconds(), err,
		lastWords[max(len(lastWords)-mostBytes, 0):])
	return Failure(n.model.library.sources.Locate(strings.ToValidUTF8(strings.TrimSpace(message), "?")))
}

func (a *Adapters) print(node int, cycle uint64, text string) {
	const longestLine = 4096
	n := &a.nodes[node]
	for piece := range strings.Lines(text) {
		if n.line += piece; strings.HasSuffix(piece, "\n") || len(n.line) > longestLine {
			line := n.model.library.sources.Locate(strings.TrimSuffix(n.line, "\n"))
			fmt.Fprintf(a.options.Log, "%s at %v: %s\n", NodeName(node), a.options.Clock.Time(cycle), line)
			n.line = ""
		}
	}
}

// Close finishes the waveforms and coverage files, and frees the adapters.
func (a *Adapters) Close() error {
	for i, n := range a.nodes {
		if n.line != "" {
			a.print(i, n.status.Cycle, "\n")
		}
	}
	var errs []error
	for _, m := range a.models {
		errs = append(errs, m.close())
	}
	return errors.Join(errs...)
}
