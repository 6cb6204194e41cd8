// Package regress is the random regression. A seed draws a plan of work, the
// plan is compiled to a scenario that expects what the work must bring about, and
// the scenario runner plays that under the monitors.
package regress

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/tb/internal/monitor"
	"github.com/hcasim/hcasim/tb/internal/probe"
	"github.com/hcasim/hcasim/tb/internal/scenario"
)

// Options describe a regression.
type Options struct {
	// Sim chooses the model: RTL, Params, QuickBuild, Coverage and Log count.
	Sim   cosim.Config
	Seeds []uint64
	// Jobs is how many seeds run at once.
	Jobs int
	// Out is the directory for the files of failing seeds; "" keeps none.
	Out string
	// ShrinkRuns bounds the runs spent on shrinking one failure.
	ShrinkRuns int
	// FailFast starts no more seeds once one has failed.
	FailFast bool
	// Report, if set, gets each result as it comes, one at a time.
	Report func(Result)
}

// Result is what came of one seed.
type Result struct {
	Seed uint64
	// Took is the wall time of its first run, without shrinking.
	Took time.Duration
	// Failure is nil if it passed.
	Failure *Failure
	// RetriesSpent says that it ended early and rightly, with RETRY_EXC_ERR.
	RetriesSpent bool
	Bins         monitor.Bins
}

// Failure describes a failing seed, by its shrunk scenario.
type Failure struct {
	Rule, Message string
	// Time is when it failed, in simulated time.
	Time time.Duration
	// Steps counts the scenario's steps before and after shrinking.
	Steps, ShrunkSteps int
	// Dir holds its files, and Replay is the command that shows it again.
	Dir, Replay string
}

func (f *Failure) String() string {
	text := f.Message
	if f.ShrunkSteps < f.Steps {
		text += fmt.Sprintf("\nshrunk from %d steps to %d", f.Steps, f.ShrunkSteps)
	}
	if f.Dir != "" {
		text += fmt.Sprintf("\nsaved in %s: %s\nreplay: %s", f.Dir, strings.Join(savedFiles, ", "), f.Replay)
	}
	return text
}

// MaxJobs bounds Options.Jobs.
const MaxJobs = 1024

// leastSizes are the table sizes that every seed fits.
var leastSizes = map[string]int{"NUM_QPS": 32, "NUM_CQS": 128, "NUM_MRS": 128}

func (o *Options) validate() error {
	var errs []error
	if o.Jobs < 1 || o.Jobs > MaxJobs {
		errs = append(errs, fmt.Errorf("the number of jobs must be from 1 to %d, not %d", MaxJobs, o.Jobs))
	}
	if o.ShrinkRuns < 0 {
		errs = append(errs, fmt.Errorf("the runs for shrinking must be 0 or more, not %d", o.ShrinkRuns))
	}
	for name, value := range o.Sim.Params {
		if least := leastSizes[name]; value < least && least > 0 {
			errs = append(errs, fmt.Errorf("the regression needs %s of at least %d, not %d", name, least, value))
		}
	}
	return errors.Join(errs...)
}

// Run runs the seeds and returns their results in order of seed. An error is
// one of input or set-up, or the context's; the results so far come with it.
func Run(ctx context.Context, o Options) ([]Result, error) {
	if err := o.validate(); err != nil {
		return nil, err
	}
	if err := checkOut(o.Out); err != nil {
		return nil, err
	}
	if err := cosim.Prebuild(ctx, o.Sim); err != nil {
		return nil, err
	}

	var (
		mu      sync.Mutex
		results []Result
		stop    bool
	)
	stopped := func() bool {
		mu.Lock()
		defer mu.Unlock()
		return stop
	}
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(o.Jobs)
	for _, seed := range o.Seeds {
		if running.Err() != nil || stopped() {
			break
		}
		group.Go(func() error {
			if stopped() {
				return nil
			}
			result, err := o.runSeed(running, seed, func() {
				mu.Lock()
				defer mu.Unlock()
				stop = o.FailFast
			})
			mu.Lock()
			defer mu.Unlock()
			if err == nil || result.Failure != nil {
				if results = append(results, result); o.Report != nil {
					o.Report(result)
				}
			}
			return err
		})
	}
	err := group.Wait()
	slices.SortFunc(results, func(a, b Result) int { return cmp.Compare(a.Seed, b.Seed) })
	return results, cmp.Or(ctx.Err(), err)
}

// runSeed calls failed as soon as it knows of a failure. It returns that even
// with an error, so that an interrupt during the shrinking loses nothing.
func (o *Options) runSeed(ctx context.Context, seed uint64, failed func()) (Result, error) {
	start, whole := time.Now(), draw(seed, o.Sim.Params)
	result := o.play(ctx, whole.compile(), scenario.Options{})
	if result.Seed, result.Took = seed, time.Since(start); ctx.Err() != nil {
		return Result{}, ctx.Err()
	}
	if result.Failure == nil {
		return result, nil
	}
	failed()

	steps := result.Failure.ShrunkSteps
	shrunk := shrink(whole, o.ShrinkRuns, func(p *plan) bool {
		if ctx.Err() != nil {
			return false
		}
		again := o.play(ctx, p.compile(), scenario.Options{}).Failure
		if ctx.Err() != nil || again == nil || again.Rule != result.Failure.Rule {
			return false
		}
		result.Failure = again
		return true
	})
	result.Failure.Steps = steps
	if o.Out == "" {
		return result, nil
	}
	return result, o.save(ctx, shrunk.compile(), result.Failure)
}

// play runs a scenario. The model has been built, so if it cannot even be set
// up, that is the adapter's fault too.
func (o *Options) play(ctx context.Context, s *scenario.Scenario, with scenario.Options) Result {
	wave, pcap := with.Config.Wave, with.Config.Pcap
	with.Config = o.Sim
	with.Config.Wave, with.Config.Pcap, with.Config.Patience = wave, pcap, patience
	if wave.Path == "" {
		with.Config.Log = io.Discard // stray DMA is in the failure's own text
	}
	var moved time.Duration
	with.Listen = func(s *probe.Sighting) { moved = s.Time }
	outcome, err := scenario.Run(ctx, s, with)
	if err != nil {
		return Result{Failure: &Failure{Rule: failedSetUp, Message: err.Error(), ShrunkSteps: len(s.Steps)}}
	}
	result := Result{Bins: outcome.Monitor.Bins()}
	switch f := outcome.Failure; {
	case f == nil:
	case f.Kind != scenario.FailedMemory && f.Kind != scenario.FailedRTL && s.Link != scenario.Link{} && outcome.Monitor.RetriesSpent():
		result.RetriesSpent = true
	default:
		// A wait gives up long after the last thing worth a look.
		result.Failure = &Failure{Rule: f.Kind, Message: f.Text, Time: f.Time, ShrunkSteps: len(s.Steps)}
		if f.Kind == scenario.FailedStall {
			result.Failure.Time = moved
		}
	}
	return result
}

// failedSetUp is the rule of a scenario that could not be started.
const failedSetUp = "set-up"

// patience is in busy cycles. No seed repeats itself for nearly so long.
const patience = 100_000
