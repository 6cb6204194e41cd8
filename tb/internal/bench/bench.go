// Package bench measures the adapter in simulated time and the simulator in
// real time, and sets each figure beside its target.
package bench

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/hcasim/hcasim/cosim"
)

// A Section is one group of measurements.
type Section struct {
	Name, Title string
	// OnRequest marks one that needs more than the simulator does.
	OnRequest bool
	// exact marks one in simulated time.
	exact   bool
	steps   int
	measure func(*run) error
}

// Sections lists all, in the order in which they run.
func Sections() []Section {
	return []Section{
		{Name: "adapter", Title: "The adapter, in simulated time", steps: 16, measure: measureAdapter, exact: true},
		{Name: "inline", Title: "Inline against DMA gather", steps: 2, measure: measureInline, exact: true},
		{Name: "immediate", Title: "Write with immediate against write-then-send", steps: len(tableSizes), measure: measureImmediate, exact: true},
		{Name: "sizes", Title: "Latency and bandwidth by message size", steps: len(curveSizes), measure: measureSizes, exact: true},
		{Name: "perftest", Title: "What perftest measures, with software that takes no time", steps: 1, measure: measurePerftest, exact: true},
		{Name: "incast", Title: "15 senders into one adapter, with 256 KiB of queue", steps: len(incasts), measure: measureIncast, exact: true},
		{Name: "simulator", Title: "The simulator, in real time", steps: 6*rounds + monitorSteps, measure: measureSimulator},
		{Name: "turnaround", Title: "From an RTL edit to the first result", steps: 3, measure: measureTurnaround},
		{Name: "against", Title: "hcasim run against another build of it", OnRequest: true, steps: 2 * rounds, measure: measureAgainst},
		{Name: "cocotb", Title: "The simulator against cocotb", OnRequest: true, steps: 2, measure: measureCocotb},
	}
}

// Options says what to measure.
type Options struct {
	// Config gives the RTL, its parameters, the seed and the log.
	Config cosim.Config
	// Sections names those to run; none means all that are not OnRequest.
	Sections []string
	// Saved, from ReadSaved, is a run to compare with; no Sections then means all of its own.
	Saved []Result
	// Tolerance is how much worse than that a measure may be, in percent.
	Tolerance float64
	// Against is the other hcasim command, for the section of that name.
	Against string
	// Progress, if set, is called as each step begins.
	Progress func(step string, done, total int)
	// Report, if set, is called with each section's result.
	Report func(Result)
}

// run is the state of one section.
type run struct {
	ctx    context.Context
	config cosim.Config
	// other is Options.Against.
	other string
	step  func(format string, arguments ...any)
	Result
}

// Run measures the sections. With an error, it returns those that were finished.
func Run(ctx context.Context, options Options) ([]Result, error) {
	sections, err := choose(options.Sections, options.Saved)
	if err != nil {
		return nil, err
	}
	done, total := 0, 0
	for _, section := range sections {
		total += section.steps
	}
	var results []Result
	for _, section := range sections {
		r := &run{ctx: ctx, config: options.Config, other: options.Against, Result: Result{Section: section.Name, Title: section.Title}}
		r.step = func(format string, arguments ...any) {
			if options.Progress != nil {
				options.Progress(section.Name+": "+fmt.Sprintf(format, arguments...), done, total)
			}
			done++
		}
		if err := section.measure(r); err != nil {
			return results, fmt.Errorf("%s: %w", section.Name, err)
		}
		if i := slices.IndexFunc(options.Saved, func(saved Result) bool { return saved.Section == section.Name }); i >= 0 {
			r.against(options.Saved[i], options.Tolerance)
		}
		if results = append(results, r.Result); options.Report != nil {
			options.Report(r.Result)
		}
	}
	return results, nil
}

func choose(names []string, saved []Result) (_ []Section, err error) {
	var known []string
	for _, section := range Sections() {
		known = append(known, section.Name)
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("there is no benchmark %q; choose from %s", name, strings.Join(known, ", "))
		}
	}
	if saved != nil {
		if names, err = comparedSections(names, saved); err != nil {
			return nil, err
		}
	}
	return slices.DeleteFunc(Sections(), func(s Section) bool {
		return !slices.Contains(names, s.Name) && (len(names) > 0 || s.OnRequest)
	}), nil
}
