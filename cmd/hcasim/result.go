package main

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/hcasim/hcasim/tb/forcmd"
)

// mostWays is how many WQEs of a scenario are printed as text.
const mostWays = 100

func printResult(w io.Writer, result *forcmd.ScenarioResult, gap bool) {
	if gap {
		fmt.Fprintln(w)
	}
	fmt.Fprintln(w, strings.TrimSuffix(result.File+": "+result.Name, ": "))
	for _, way := range result.Ways {
		printWay(w, way)
	}
	if result.Omitted > 0 {
		fmt.Fprintf(w, "\n%d more requests are left out here; --json and --timeline hold more.\n", result.Omitted)
	}
	if result.TimelineCut > 0 {
		fmt.Fprintf(w, "\nThe timeline is cut short: it was full at %v.\n", result.TimelineCut)
	}
	if result.Passed {
		fmt.Fprintf(w, "\nPASS: %d completions in %v of simulated time\n", len(result.Completions), result.Time)
		return
	}
	fmt.Fprintf(w, "\nFAIL at %v: %v\n", result.Failure.Time, result.Failure)
	for line := range strings.Lines(result.Failure.Explanation.String() + "\n") {
		fmt.Fprint(w, "  ", line)
	}
}

// printWay gives times in nanoseconds from the host's write to the doorbell.
func printWay(w io.Writer, way forcmd.Way) {
	if len(way.Stages) == 0 {
		return
	}
	posted := way.Stages[0].Start
	fmt.Fprintf(w, "\n%v, posted at %v\n", way, posted)
	digits, nodeWidth := 0, 0
	for _, s := range way.Stages {
		digits, nodeWidth = max(digits, len(fmt.Sprint(int64(s.End-posted)))), max(nodeWidth, len(s.Node))
	}
	since := func(t time.Duration) int64 { return (t - posted).Nanoseconds() }
	for _, s := range way.Stages {
		detail := s.Detail
		if s.Count > 1 {
			detail = fmt.Sprintf("%d times, last: %s", s.Count, detail)
		}
		fmt.Fprintf(w, "  %*d to %*d ns  %-*s  %-12s  %s\n", digits, since(s.Start), digits, since(s.End), nodeWidth, s.Node, s.Name, detail)
	}
	for _, r := range way.Reasons {
		text := r.Text
		if r.Count > 1 {
			text = fmt.Sprintf("%d times, first: %s", r.Count, text)
		}
		fmt.Fprintf(w, "  %*s at %*d ns  %-*s  %-12s  %s\n", digits, "", digits, since(r.Time), nodeWidth, r.Node, "why", text)
	}
}
