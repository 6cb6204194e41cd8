// Command synth maps the adapter to UltraScale+ with Yosys and reports what each
// module costs. It fails if there is a latch. `make synth` runs it.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/hcasim/hcasim/internal/verilate"
)

const patience = 2 * time.Hour

// pipelines are the instances whose stages each get a row.
var pipelines = []string{"u_transmit", "u_receive", "u_cqe_writer"}

type options struct {
	rtl, dir           string
	abc9, paths, again bool
}

func main() {
	var o options
	flag.StringVar(&o.rtl, "rtl", "rtl", "the RTL's `directory`")
	flag.StringVar(&o.dir, "dir", "build/synth", "`directory` for scripts, logs and netlists")
	flag.BoolVar(&o.abc9, "abc9", false, "map LUTs with ABC9, as synth_xilinx does by itself")
	widths := flag.String("widths", "64,512", "values of DATA_WIDTH")
	flag.BoolVar(&o.paths, "paths", false, "name the signals on each module's longest whole path")
	flag.BoolVar(&o.again, "again", false, "report on the netlists of the last run")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	ctx, cancel := context.WithTimeout(ctx, patience)
	var err error
	for width := range strings.SplitSeq(*widths, ",") {
		err = errors.Join(err, o.run(ctx, width))
	}
	cancel()
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "synth:", err)
		os.Exit(1)
	}
}

func (o options) run(ctx context.Context, widthText string) error {
	width, err := strconv.Atoi(widthText)
	if err != nil {
		return fmt.Errorf("-widths: %q is not a number", widthText)
	}
	dir := filepath.Join(o.dir, widthText)
	if !o.again {
		sources, err := verilate.ReadSources(o.rtl)
		if err != nil {
			return err
		}
		fmt.Fprintf(os.Stderr, "synthesizing DATA_WIDTH=%d in %s, which takes several minutes\n", width, dir)
		if err := synthesize(ctx, sources, width, o.abc9, dir); err != nil {
			return err
		}
	}
	text, err := os.ReadFile(filepath.Join(dir, "netlist.json"))
	if err != nil {
		return err
	}
	n, err := readNetlist(text)
	if err != nil {
		return err
	}
	fmt.Printf("\nDATA_WIDTH=%d\n\n", width)
	return report(os.Stdout, n, o.paths)
}

func blockOf(path string) string {
	if outer, _, _ := strings.Cut(path, "."); !slices.Contains(pipelines, outer) {
		path = outer
	}
	return strings.ReplaceAll(strings.TrimPrefix(path, "u_"), ".u_", ".")
}

func report(w io.Writer, n *netlist, paths bool) error {
	blocks, err := n.measure(blockOf)
	if err != nil {
		return err
	}
	var total usage
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "Module\tLUTs\tof them RAM\tFlip-flops\tBlock RAMs\tUltraRAMs\tDSPs\tDepth\tWhole path")
	line := func(name string, u *usage) {
		fmt.Fprintf(table, "%s\t%d\t%d\t%d\t%g\t%d\t%d\t%d\t%d\n",
			name, u.LUTs+u.RAMLUTs, u.RAMLUTs, u.FlipFlops, u.BlockRAMs, u.UltraRAMs, u.DSPs, u.Depth, u.WholeDepth)
	}
	names := slices.Sorted(maps.Keys(blocks))
	for _, name := range names {
		u := blocks[name]
		if *u == (usage{}) {
			continue
		}
		line(name, u)
		total.LUTs += u.LUTs
		total.RAMLUTs += u.RAMLUTs
		total.FlipFlops += u.FlipFlops
		total.BlockRAMs += u.BlockRAMs
		total.UltraRAMs += u.UltraRAMs
		total.DSPs += u.DSPs
		total.Latches += u.Latches
		total.Depth = max(total.Depth, u.Depth)
		total.WholeDepth = max(total.WholeDepth, u.WholeDepth)
	}
	line("total", &total)
	if err := table.Flush(); err != nil {
		return err
	}
	if paths {
		labels := n.labels()
		for _, name := range names {
			if u := blocks[name]; u.WholeDepth > 0 {
				fmt.Fprintf(w, "\n%s, %d levels: %s\n", name, u.WholeDepth, strings.Join(n.whole.path(u.deepest, labels), " > "))
			}
		}
	}
	if total.Latches > 0 {
		return fmt.Errorf("the netlist has %d latches", total.Latches)
	}
	fmt.Fprintln(w, "\nNo latches.")
	return nil
}
