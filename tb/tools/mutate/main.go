// Command mutate is `make mutate`. It plants faults in a copy of the RTL, and
// has `hcasim regress --rtl` look for one at a time.
package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hcasim/hcasim/internal/verilate"
)

// runLimit ends a regression that hangs, which would be a fault of its own.
const runLimit = 30 * time.Minute

type campaign struct {
	command, dir, plant string
	draw                uint64
	count, seeds, jobs  int
	list, skipHarmless  bool

	out     io.Writer
	reasons map[string]string
	files   map[string][]byte
	journal journal
}

func main() {
	c := campaign{out: os.Stdout, reasons: readReasons(harmless)}
	flag.StringVar(&c.command, "hcasim", "build/hcasim", "the command to run")
	flag.StringVar(&c.dir, "dir", "build/mutate", "where results are kept, so that a run can be resumed")
	flag.Uint64Var(&c.draw, "draw", 1, "the seed of the choice of mutants; a new number gives fresh ones")
	flag.IntVar(&c.count, "count", 72, "how many mutants to try; the kinds take turns")
	flag.IntVar(&c.seeds, "seeds", 200, "how many seeds a mutant must survive")
	flag.IntVar(&c.jobs, "jobs", 1, "how many mutants to try at once")
	flag.BoolVar(&c.list, "list", false, "only print the draw")
	flag.BoolVar(&c.skipHarmless, "skip-harmless", false, "run no seeds on the mutants that harmless.txt explains")
	flag.StringVar(&c.plant, "plant", "", "only write the RTL with the mutant of this `id`, for hcasim regress --rtl")
	rtl := flag.String("rtl", "rtl", "the sources")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := c.run(ctx, *rtl)
	if ctx.Err() != nil {
		err = errors.New("stopped; the same command goes on from here")
	}
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "mutate:", err)
		os.Exit(1)
	}
}

func (c *campaign) run(ctx context.Context, rtl string) error {
	if c.count < 1 || c.seeds < 1 || c.jobs < 1 {
		return errors.New("-count, -seeds and -jobs must be at least 1")
	}
	sources, err := verilate.ReadSources(rtl)
	if err != nil {
		return err
	}
	c.files = sources.Files
	d, err := readDesign(c.files)
	if err != nil {
		return err
	}
	all := d.mutants()
	if c.plant != "" {
		return c.writeOne(all)
	}
	hand, err := c.choose(ctx, shuffled(all, c.draw))
	if err != nil {
		return err
	}
	fmt.Fprintf(c.out, "draw %d: %d of %d possible mutants\n", c.draw, len(hand), len(all))
	if c.list {
		for _, m := range hand {
			fmt.Fprintln(c.out, m)
		}
		return nil
	}
	verdicts, err := c.judgeAll(ctx, hand)
	if err != nil {
		return err
	}
	return report(c.out, hand, verdicts, c.reasons)
}

func (c *campaign) writeOne(all []mutant) error {
	i := slices.IndexFunc(all, func(m mutant) bool { return m.id() == c.plant })
	if i < 0 {
		return fmt.Errorf("-plant: this RTL has no mutant %q", c.plant)
	}
	dir := filepath.Join(c.dir, c.plant)
	fmt.Fprintf(c.out, "%v\n%s regress --rtl %s\n", all[i], c.command, filepath.Join(dir, "rtl"))
	return write(dir, all[i].plantedIn(c.files))
}

func (c *campaign) judgeAll(ctx context.Context, hand []mutant) (_ []verdict, err error) {
	if c.journal, err = openJournal(c.dir, c.files, c.command, c.seeds); err != nil {
		return nil, err
	}
	files := switched(c.files, hand)
	if err := write(c.dir, files); err != nil {
		return nil, err
	}
	// A regression that fails anyway would catch everything.
	base, err := c.judge(ctx, "none-"+digest(fmt.Append(nil, hand)), 0)
	if err != nil {
		return nil, err
	}
	if base.Outcome != survived {
		return nil, fmt.Errorf("the RTL must first pass with no mutant switched on: %s", base.Detail)
	}

	verdicts := make([]verdict, len(hand))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(c.jobs)
	for i, m := range hand {
		group.Go(func() (err error) {
			if verdicts[i], err = c.judge(ctx, m.id(), i+1); err == nil {
				fmt.Fprintf(c.out, "[%d/%d] %s %v\n    %s\n", i+1, len(hand), verdicts[i].Outcome, m, verdicts[i].Detail)
			}
			return err
		})
	}
	return verdicts, group.Wait()
}

var failedSeed = regexp.MustCompile(`(?m)^FAIL (seed .*)`)

// judge runs the regression with one mutant switched on, unless the journal has the result.
func (c *campaign) judge(ctx context.Context, id string, number int) (verdict, error) {
	if v, ok := c.journal.find(id); ok {
		return v, nil
	}
	if c.skipHarmless && c.reasons[id] != "" {
		return verdict{survived, "not run, since it is harmless"}, nil
	}
	limited, cancel := context.WithTimeout(ctx, runLimit)
	defer cancel()
	cmd := exec.CommandContext(limited, c.command, "regress", "--rtl", filepath.Join(c.dir, "rtl"), "--seeds", strconv.Itoa(c.seeds),
		"--jobs", "1", "--fail-fast", "--shrink", "0", "--out", "")
	cmd.Env = append(os.Environ(), fmt.Sprintf("%s=%d", switchVariable, number))
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	cmd.WaitDelay = 10 * time.Second
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := cmd.Run()

	var v verdict
	switch failure := failedSeed.FindSubmatch(stdout.Bytes()); {
	case ctx.Err() != nil || cmd.ProcessState == nil:
		return v, errors.Join(ctx.Err(), err)
	case err == nil:
		v = verdict{survived, strings.TrimSpace(stdout.String())}
	case cmd.ProcessState.ExitCode() == 1 && failure != nil:
		v = verdict{caught, string(failure[1])}
	default:
		v = verdict{undecided, fmt.Sprintf("%v\n%s", err, &stderr)}
	}
	return v, c.journal.add(id, v)
}
