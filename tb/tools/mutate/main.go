// Command mutate is `make mutate`. It plants one fault at a time in a copy of
// the RTL, and has `hcasim regress --rtl` look for it.
package main

import (
	"bytes"
	"context"
	_ "embed"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing/fstest"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	leastCaughtPercent = 90
	// runLimit ends a regression that hangs, which would be a fault of its own.
	runLimit = 30 * time.Minute
)

// harmless explains the mutants that change no behaviour: a line has an id and the reason.
//
//go:embed harmless.txt
var harmless string

type campaign struct {
	command, dir       string
	count, seeds, jobs int
	sources            fstest.MapFS
	journal            *journal
}

func main() {
	var c campaign
	flag.StringVar(&c.command, "hcasim", "build/hcasim", "the command to run")
	flag.StringVar(&c.dir, "dir", "build/mutate", "where results are kept, so that a run can be resumed")
	flag.IntVar(&c.count, "count", 40, "how many mutants to try at least; every module gets one")
	flag.IntVar(&c.seeds, "seeds", 200, "how many seeds a mutant must survive")
	flag.IntVar(&c.jobs, "jobs", 1, "how many mutants to try at once")
	rtl := flag.String("rtl", "rtl", "the sources")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := c.run(ctx, *rtl)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "mutate:", err)
		os.Exit(1)
	}
}

func (c *campaign) run(ctx context.Context, rtl string) (err error) {
	if c.count < 1 || c.jobs < 1 {
		return errors.New("-count and -jobs must be at least 1")
	}
	if c.sources, err = snapshot(rtl); err != nil {
		return err
	}
	all, modules, err := candidates(c.sources)
	if err != nil {
		return err
	}
	if c.journal, err = openJournal(c.dir, c.sources, c.command, c.seeds); err != nil {
		return err
	}
	// A regression that fails anyway would catch everything.
	if base, err := c.judge(ctx, mutant{}); err != nil || base.Outcome != survived {
		return errors.Join(err, fmt.Errorf("the RTL must first pass as it is: %s", base.Detail))
	}

	var tried []mutant
	for want := max(c.count, modules); len(tried) < want; {
		batch := all[:min(len(all), want-len(tried))]
		if all = all[len(batch):]; len(batch) == 0 {
			return fmt.Errorf("the RTL has only %d mutants that build", len(tried))
		}
		if err := c.judgeAll(ctx, batch); err != nil {
			return err
		}
		for _, m := range batch {
			if v, _ := c.journal.find(m); v.Outcome != unbuildable {
				tried = append(tried, m)
			}
		}
	}
	return c.report(tried)
}

func (c *campaign) judgeAll(ctx context.Context, batch []mutant) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(c.jobs)
	for _, m := range batch {
		group.Go(func() error {
			v, err := c.judge(ctx, m)
			if err == nil {
				fmt.Printf("%s %s %v\n    %s\n", v.Outcome, m.id(), m, v.Detail)
			}
			return err
		})
	}
	return group.Wait()
}

// judge runs the regression on a mutant, unless the journal has the result. The zero mutant is the RTL as it is.
func (c *campaign) judge(ctx context.Context, m mutant) (v verdict, err error) {
	if v, ok := c.journal.find(m); ok {
		return v, nil
	}
	dir := filepath.Join(c.dir, "rtl-"+m.id())
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	if err := errors.Join(os.RemoveAll(dir), os.CopyFS(dir, c.sources)); err != nil {
		return v, err
	}
	if m.File != "" {
		if err := os.WriteFile(filepath.Join(dir, m.File), []byte(m.apply(string(c.sources[m.File].Data))), 0o666); err != nil {
			return v, err
		}
	}

	ctx, cancel := context.WithTimeout(ctx, runLimit)
	defer cancel()
	cmd := exec.CommandContext(ctx, c.command, "regress", "--rtl", dir, "--seeds", strconv.Itoa(c.seeds),
		"--quick-build", "--fail-fast", "--shrink", "0", "--out", "")
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	cmd.WaitDelay = 10 * time.Second
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	runErr := cmd.Run()
	first, _, _ := strings.Cut(stdout.String(), "\n")
	_, refusal, refused := strings.Cut(stderr.String(), "%Error")
	switch status := cmd.ProcessState.ExitCode(); {
	case ctx.Err() != nil:
		return v, fmt.Errorf("mutant %s: %w", m.id(), ctx.Err())
	case status == 0:
		v = verdict{Outcome: survived, Detail: first}
	case status == 1:
		v = verdict{Outcome: caught, Detail: strings.TrimPrefix(first, "FAIL ")}
	case refused:
		refusal, _, _ = strings.Cut(refusal, "\n")
		v = verdict{Outcome: unbuildable, Detail: "%Error" + refusal}
	default:
		return v, fmt.Errorf("mutant %s: %w\n%s", m.id(), runErr, &stderr)
	}
	return v, c.journal.add(m, v)
}

func (c *campaign) report(tried []mutant) error {
	reasons := map[string]string{}
	for line := range strings.Lines(harmless) {
		id, reason, _ := strings.Cut(strings.TrimSpace(line), " ")
		reasons[id] = reason
	}
	count := 0
	for _, m := range tried {
		switch v, _ := c.journal.find(m); {
		case v.Outcome == caught:
			count++
		case reasons[m.id()] != "":
			fmt.Printf("\nharmless: %v\n    %s\n", m, reasons[m.id()])
		default:
			fmt.Printf("\nunexplained: %s %v\n", m.id(), m)
		}
	}
	fmt.Printf("\ncaught %d of %d mutants, %.1f%%\n", count, len(tried), 100*float64(count)/float64(len(tried)))
	if 100*count < leastCaughtPercent*len(tried) {
		return fmt.Errorf("less than %d%% were caught", leastCaughtPercent)
	}
	return nil
}
