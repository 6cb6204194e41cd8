package main

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
)

// neverFull names the queues that are sized for a bound which no traffic reaches.
var neverFull = map[string]bool{
	"u_receive.u_loopback.u_backlog.full":        true, // deeper than the longest frame, behind which it drains
	"u_cqe_writer.u_entry_writer.u_answers.full": true, // an answer leaves as it comes
	"u_wqe_fetch.u_progress.full":                true, // the scheduler is faster than the completer
}

// fills holds, for each cover statement of each instance, how many runs reached it.
type fills map[string]int

// add counts one run. Its adapters count as one.
func (f fills) add(run points) {
	reached := map[string]int{}
	for at, count := range run {
		if _, name, found := strings.Cut(at.instance, "hca_top."); found {
			reached[name] |= int(min(count, 1))
		}
	}
	for name, once := range reached {
		f[name] += once
	}
}

// report prints how many seeds drove each FIFO, ring and table to full and to empty.
func (f fills) report(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "queue\tseeds")
	var missed []string
	reachable := 0
	for _, name := range slices.Sorted(maps.Keys(f)) {
		if neverFull[name] {
			continue
		}
		if reachable++; f[name] == 0 {
			missed = append(missed, name)
		}
		fmt.Fprintf(table, "%s\t%d\n", name, f[name])
	}
	if err := table.Flush(); err != nil {
		return err
	}
	fmt.Fprintf(w, "full and empty: %d of %d\n\n", reachable-len(missed), reachable)
	switch {
	case reachable == 0:
		return errors.New("the seeds have left no counts of cover statements")
	case len(missed) > 0:
		return fmt.Errorf("no seed has reached %s", strings.Join(missed, ", "))
	}
	return nil
}
