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
	"github.com/hcasim/hcasim/internal/shortage"
	"github.com/hcasim/hcasim/internal/verilate"
	"github.com/hcasim/hcasim/tb/internal/monitor"
	"github.com/hcasim/hcasim/tb/internal/scenario"
)

// Options describe a regression.
type Options struct {
	// Sim chooses the model: RTL, Defines, Params, QuickBuild and Coverage count.
	// Its Log gets the builds, and some of what the RTL prints.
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
	// NoCongestion draws the seeds as for an adapter without congestion control.
	NoCongestion bool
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
	// Explanation says where to look; it is nil if the scenario could not be started.
	Explanation *scenario.Explanation
	// saved names the files that are in Dir.
	saved string
}

func (f *Failure) String() string {
	text := f.Message
	if f.Explanation != nil {
		text += "\n" + f.Explanation.String()
	}
	if f.ShrunkSteps < f.Steps {
		text += fmt.Sprintf("\nshrunk from %d steps to %d", f.Steps, f.ShrunkSteps)
	}
	if f.Dir != "" {
		text += fmt.Sprintf("\nsaved in %s: %s\nreplay: %s", f.Dir, f.saved, f.Replay)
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
	release, err := verilate.Hold(o.Sim.RTL)
	if err != nil {
		return nil, err
	}
	defer release()
	targets, err := o.survey(ctx)
	if err != nil {
		return nil, err
	}
	printed := newPrints(o.Sim.Log, len(o.Seeds))
	defer printed.finish()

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
			result, err := o.runSeed(running, seed, targets.of(seed), printed.of(seed), func() {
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
	err = group.Wait()
	slices.SortFunc(results, func(a, b Result) int { return cmp.Compare(a.Seed, b.Seed) })
	return results, cmp.Or(ctx.Err(), err)
}

// runSeed calls failed as soon as it knows of a failure. It returns that even
// with an error, so that an interrupt during the shrinking loses nothing.
func (o *Options) runSeed(ctx context.Context, seed uint64, t target, log io.Writer, failed func()) (Result, error) {
	start, whole := time.Now(), draw(seed, t)
	result, err := o.play(ctx, whole.compile(), scenario.Options{Config: cosim.Config{Log: log}})
	if err != nil {
		return Result{}, fmt.Errorf("seed %d could not be run: %w", seed, err)
	}
	if result.Seed, result.Took = seed, time.Since(start); result.Failure == nil {
		return result, nil
	}
	failed()

	steps, runs := result.Failure.ShrunkSteps, o.ShrinkRuns
	if strings.Contains(result.Failure.Message, "a loop in the RTL does not end") {
		runs = min(runs, 8) // Each takes the watchdog a second.
	}
	shrunk := shrink(whole, runs, func(p *plan) bool {
		var again Result
		if err == nil {
			again, err = o.play(ctx, p.compile(), scenario.Options{})
		}
		if again.Failure == nil || again.Failure.Rule != result.Failure.Rule {
			return false
		}
		result.Failure = again.Failure
		return true
	})
	if result.Failure.Steps = steps; o.Out != "" {
		err = cmp.Or(err, o.save(ctx, shrunk.compile(), result.Failure))
	}
	return result, err
}

// play runs a scenario. Its error is one that says nothing of the adapter: an interrupt,
// a failed build or a shortage. Whatever else keeps a scenario from being set up is a failure.
func (o *Options) play(ctx context.Context, s *scenario.Scenario, with scenario.Options) (Result, error) {
	outputs := with.Config
	with.Config = o.Sim
	with.Config.Wave, with.Config.Pcap, with.Config.Log, with.Config.Patience = outputs.Wave, outputs.Pcap, outputs.Log, o.patience(s)
	outcome, err := scenario.Run(ctx, s, with)
	if ctx.Err() != nil || shortage.Is(err) || errors.As(err, new(verilate.Error)) {
		return Result{}, cmp.Or(ctx.Err(), err)
	}
	if err != nil {
		return Result{Failure: &Failure{Rule: failedSetUp, Message: fmt.Sprint(err), ShrunkSteps: len(s.Steps)}}, nil
	}
	result := Result{Bins: outcome.Monitor.Bins()}
	switch f := outcome.Failure; {
	case f == nil:
	case retriesSpent(s, outcome):
		result.RetriesSpent = true
	default:
		result.Failure = &Failure{Rule: f.Kind, Message: f.Text, Time: f.Explanation.Time, Explanation: f.Explanation, ShrunkSteps: len(s.Steps)}
	}
	return result, nil
}

// retriesSpent reports whether a scenario has failed only because its link lost every try of a request.
func retriesSpent(s *scenario.Scenario, failed *scenario.Result) bool {
	kind := failed.Failure.Kind
	return kind != scenario.FailedMemory && kind != scenario.FailedRTL && s.Link.Lossy() && failed.Monitor.RetriesSpent()
}

// failedSetUp is the rule of a scenario that could not be started.
const failedSetUp = "set-up"

// patience is in busy cycles. The longest that a seed repeats itself is when a QP sends
// all its messages eight times to a dead peer, which takes longer on a slow data path.
func (o *Options) patience(s *scenario.Scenario) uint64 {
	width := cmp.Or(s.Params["DATA_WIDTH"], o.Sim.Params["DATA_WIDTH"], 512)
	cycles := uint64(max(100_000, 40_000*512/float64(width)/(1-s.Host.Stalls)))
	if s.Host.DCQCN != (scenario.DCQCN{}) {
		cycles += recoveryCycles
	}
	return cycles
}

// recoveryCycles outlasts the longest recovery with an incast seed's parameters. Visits to many QPs keep an adapter busy throughout, with nothing to send.
const recoveryCycles = 800_000
