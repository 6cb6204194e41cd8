package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/cheggaaa/pb/v3"
	"github.com/spf13/cobra"

	"github.com/hcasim/hcasim/tb/forcmd"
)

func regressCommand() *cobra.Command {
	var (
		options forcmd.RegressOptions
		shard   forcmd.Shard
		first   uint64
		count   int
	)
	cmd := &cobra.Command{
		Use:   "regress",
		Short: "Run the seeded random regression",
		Long: `Each seed draws a configuration and traffic, error paths and teardown included,
and runs them under the checkers. A failing seed is shrunk to a short scenario
file, and saved under --out with its pcap, timeline and waveform.`,
		Example: `  hcasim regress --rtl rtl --seeds 200
  hcasim regress --seeds 20000 --shard 3/8 --junit results.xml`,
		Args: cobra.NoArgs,
	}
	flags := cmd.Flags()
	flags.IntVar(&count, "seeds", 100, "run `N` seeds")
	flags.Uint64Var(&first, "first-seed", 1, "start at seed `S`")
	only := flags.Uint64("seed", 0, "run only seed `N`")
	flags.Var(&shard, "shard", "run the Ith of N parts of the seeds, counting from 1")
	flags.IntVar(&options.Jobs, "jobs", runtime.GOMAXPROCS(0), "run `N` seeds at once")
	flags.StringVar(&options.Out, "out", "regress-out", "keep the files of failing seeds in `DIR`")
	flags.IntVar(&options.ShrinkRuns, "shrink", 300, "spend at most `N` runs on shrinking a failure")
	flags.BoolVar(&options.FailFast, "fail-fast", false, "start no more seeds after a failure")
	junit := addOutputFlag(cmd, "junit", "write JUnit XML to `FILE`")
	addModelFlags(cmd, &options.Sim)
	addThreadsFlag(cmd, &options.Sim, 1)
	cmd.MarkFlagsMutuallyExclusive("seed", "seeds")
	cmd.MarkFlagsMutuallyExclusive("seed", "first-seed")

	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if flags.Changed("seed") {
			first, count = *only, 1
		}
		written := outputs{junit}
		defer written.closeInto(&err)
		if err := written.open(options.Sim.RTL); err != nil {
			return err
		}
		if err := junit.draft(func(w io.Writer) error { return forcmd.WriteUnfinishedJUnit(w, nil, errUnfinished) }); err != nil {
			return err
		}
		if options.Seeds, err = shard.Seeds(first, count); err != nil {
			return err
		}
		return runRegression(cmd, options, junit.writer())
	}
	return cmd
}

var errUnfinished = errors.New("the regression was ended before it had run all its seeds")

func runRegression(cmd *cobra.Command, options forcmd.RegressOptions, junit io.Writer) error {
	progress := &seedProgress{stdout: cmd.OutOrStdout(), stderr: cmd.ErrOrStderr(), total: len(options.Seeds)}
	options.Report, options.Sim.Log = progress.add, progress
	if cores := runtime.GOMAXPROCS(0); options.Jobs >= cores {
		// With no processor idle, the Go runtime takes a thread's away at each call into a model.
		defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(cores + 1))
	}
	results, err := forcmd.RunRegression(cmd.Context(), options)
	progress.hideBar()
	if junit != nil {
		why := err
		if errors.Is(err, context.Canceled) {
			why = errUnfinished
		}
		if err := forcmd.WriteUnfinishedJUnit(junit, results, why); err != nil {
			return fmt.Errorf("--junit: %w", err)
		}
	}
	if err == nil || len(results) > 0 {
		progress.summarize()
	}
	if err == nil && progress.failed > 0 {
		return errCheckFailed
	}
	return err
}

// seedProgress prints failures as they come, and how far the run is: as a bar
// on a terminal, and otherwise as a line for each twentieth.
type seedProgress struct {
	mu                         sync.Mutex
	stdout, stderr             io.Writer
	bar                        *pb.ProgressBar
	total, done, failed, spent int
	took                       time.Duration
}

// Write prints the log's lines clear of the bar.
func (p *seedProgress) Write(text []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.hideBar()
	return p.stderr.Write(text)
}

func (p *seedProgress) add(result forcmd.SeedResult) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.done++
	p.took += result.Took
	if result.RetriesSpent {
		p.spent++
	}
	if result.Failure != nil {
		p.failed++
		p.hideBar()
		fmt.Fprintf(p.stdout, "FAIL seed %d: %s\n", result.Seed, strings.ReplaceAll(result.Failure.String(), "\n", "\n  "))
	}

	const lines = 20
	switch {
	case p.bar != nil:
		p.bar.Increment()
	case isTerminal(p.stderr):
		p.bar = pb.Full.New(p.total).SetWriter(p.stderr).Set(pb.CleanOnFinish, true).Set("prefix", "seeds")
		p.bar.Set("suffix", fmt.Sprintf("%d failed", p.failed)).SetCurrent(int64(p.done)).Start()
	case p.done*lines/p.total > (p.done-1)*lines/p.total:
		fmt.Fprintf(p.stderr, "%d of %d seeds run, %d failed\n", p.done, p.total, p.failed)
	}
}

func (p *seedProgress) hideBar() {
	if p.bar != nil {
		p.bar.Finish()
		p.bar = nil
	}
}

func (p *seedProgress) summarize() {
	text := fmt.Sprintf("%d passed, %d failed", p.done-p.failed, p.failed)
	if p.done < p.total {
		text += fmt.Sprintf(", %d not run", p.total-p.done)
	}
	if p.done > 0 {
		text += fmt.Sprintf("; %.2f s a seed", p.took.Seconds()/float64(p.done))
	}
	if p.spent > 0 {
		text += fmt.Sprintf("; in %d the link used up a QP's retries", p.spent)
	}
	fmt.Fprintln(p.stdout, text)
}
