package main

import (
	_ "embed"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
)

const leastCaughtPercent = 90

// harmless explains the mutants that change no behaviour: a line has an id and the reason.
//
//go:embed harmless.txt
var harmless string

func readReasons(explanations string) map[string]string {
	reasons := map[string]string{}
	for line := range strings.Lines(explanations) {
		id, reason, _ := strings.Cut(strings.TrimSpace(line), " ")
		reasons[id] = reason
	}
	return reasons
}

type tally struct{ caught, missed, harmless int }

func (t *tally) add(other tally) {
	t.caught, t.missed, t.harmless = t.caught+other.caught, t.missed+other.missed, t.harmless+other.harmless
}

func (t tally) enough() bool { return 100*t.caught >= leastCaughtPercent*(t.caught+t.missed) }

func (t tally) String() string {
	share := "-"
	if t.caught+t.missed > 0 {
		share = fmt.Sprintf("%.1f%%", 100*float64(t.caught)/float64(t.caught+t.missed))
	}
	return fmt.Sprintf("%d\t%d\t%d\t%d\t%s\t", t.caught+t.missed+t.harmless, t.caught, t.missed, t.harmless, share)
}

// report lists the mutants that were not caught, and counts each kind. It
// fails if too few of those that change behaviour were caught.
func report(out io.Writer, hand []mutant, verdicts []verdict, reasons map[string]string) error {
	tallies := map[string]tally{}
	for i, m := range hand {
		t := tallies[m.kind]
		switch outcome, reason := verdicts[i].Outcome, reasons[m.id()]; {
		case outcome == caught:
			if t.caught++; reason != "" {
				fmt.Fprintf(out, "\ncaught, though harmless.txt lists it: %v\n", m)
			}
		case outcome == survived && reason != "":
			t.harmless++
			fmt.Fprintf(out, "\nharmless: %v\n    %s\n", m, reason)
		default:
			t.missed++
			fmt.Fprintf(out, "\n%s: %v\n", outcome, m)
		}
		tallies[m.kind] = t
	}

	fmt.Fprintln(out)
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintln(table, "kind\tdrawn\tcaught\tmissed\tharmless\tcaught, of those not harmless\t")
	var structural tally
	for _, kind := range kinds {
		if kind == kindOperator {
			fmt.Fprintf(table, "all structural\t%v\n", structural)
		} else {
			structural.add(tallies[kind])
		}
		fmt.Fprintf(table, "%s\t%v\n", kind, tallies[kind])
	}
	if err := table.Flush(); err != nil {
		return err
	}
	all := structural
	if all.add(tallies[kindOperator]); !structural.enough() || !all.enough() {
		return fmt.Errorf("less than %d%% were caught", leastCaughtPercent)
	}
	return nil
}
