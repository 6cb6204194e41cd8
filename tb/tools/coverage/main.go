// Command coverage is the second half of `make coverage`. It runs the regression
// on a model that counts lines, merges that with what the tests have left, and
// reports the RTL's lines, the bins of requests, and which queues got full and empty.
package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"text/tabwriter"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/rtl"
	"github.com/hcasim/hcasim/tb/internal/monitor"
	"github.com/hcasim/hcasim/tb/internal/regress"
)

const leastLinePercent = 95

func main() {
	dir := flag.String("dir", "build/coverage", "where the tests have left their counts, and the report goes")
	seeds := flag.Int("seeds", 1000, "how many seeds to run")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, *dir, *seeds)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "coverage:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, dir string, count int) error {
	seeds, err := new(regress.Shard).Seeds(1, count)
	if err != nil {
		return err
	}
	ofSeeds := filepath.Join(dir, "seeds")
	if err := errors.Join(os.RemoveAll(ofSeeds), os.MkdirAll(ofSeeds, 0o777)); err != nil {
		return err
	}
	bins, done := monitor.Bins{}, 0
	var failures []error
	_, err = regress.Run(ctx, regress.Options{
		Sim: cosim.Config{Coverage: ofSeeds, Log: os.Stderr}, Seeds: seeds, Jobs: runtime.GOMAXPROCS(0),
		Report: func(r regress.Result) {
			for bin, hits := range r.Bins {
				bins[bin] += hits
			}
			if r.Failure != nil {
				failures = append(failures, fmt.Errorf("seed %d failed: %v", r.Seed, r.Failure))
			}
			if done++; done%100 == 0 {
				fmt.Fprintf(os.Stderr, "%d of %d seeds run\n", done, len(seeds))
			}
		},
	})
	if err != nil {
		return err
	}
	merged, filled := points{}, fills{}
	err = errors.Join(eachRun(dir, merged.add), eachRun(ofSeeds, func(run points) {
		merged.add(run)
		filled.add(run)
	}))
	if err != nil {
		return err
	}
	return errors.Join(append(failures, reportBins(os.Stdout, bins), filled.report(os.Stdout), merged.write(os.Stdout, dir))...)
}

// reportBins prints a row for each kind of request, and a column for what can befall it.
func reportBins(w io.Writer, hits monitor.Bins) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprint(table, "type\topcode\tsize")
	for _, fault := range monitor.Faults {
		fmt.Fprintf(table, "\t%s", fault)
	}
	var last monitor.Bin
	var missed []monitor.Bin
	reachable := monitor.Reachable()
	for _, bin := range reachable {
		if hits[bin] == 0 {
			missed = append(missed, bin)
		}
		if bin.Fault = ""; bin == last {
			continue
		}
		last = bin
		fmt.Fprintf(table, "\n%v\t%v\t%s", bin.Service, bin.Opcode, bin.Size)
		for _, bin.Fault = range monitor.Faults {
			if bin.Reachable() {
				fmt.Fprintf(table, "\t%d", hits[bin])
			} else {
				fmt.Fprint(table, "\t-")
			}
		}
	}
	fmt.Fprintln(table)
	if err := table.Flush(); err != nil {
		return err
	}
	fmt.Fprintf(w, "bins: %d of %d\n\n", len(reachable)-len(missed), len(reachable))
	if len(missed) > 0 {
		return fmt.Errorf("no seed has hit %q", missed)
	}
	return nil
}

// write reports the lines, and leaves them in dir for lcov.
func (p points) write(w io.Writer, dir string) error {
	var lcov bytes.Buffer
	covered, total, walkErr := p.reportLines(rtl.Sources, w, &lcov)
	info := filepath.Join(dir, "lcov.info")
	if err := errors.Join(walkErr, os.WriteFile(info, lcov.Bytes(), 0o666)); err != nil {
		return err
	}
	if total == 0 {
		return fmt.Errorf("%s holds no counts", dir)
	}
	fmt.Fprintf(w, "lines: %d of %d, %.1f%% (also in %s)\n", covered, total, 100*float64(covered)/float64(total), info)
	if 100*covered < leastLinePercent*total {
		return fmt.Errorf("less than %d%% of the lines are covered", leastLinePercent)
	}
	return nil
}
