package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/cheggaaa/pb/v3"
	"github.com/spf13/cobra"

	"github.com/hcasim/hcasim/tb/forcmd"
)

// plotted are the benchmarks that --plots draws. It adds the first if none is named.
var plotted = []string{"sizes", "incast"}

func isPlotted(section string) bool { return slices.Contains(plotted, section) }

type benchFlags struct {
	options      forcmd.BenchOptions
	json         *bool
	plots, saved string
	check        bool
}

func benchCommand() *cobra.Command {
	var flags benchFlags
	var list strings.Builder
	for _, section := range forcmd.BenchSections() {
		fmt.Fprintf(&list, "\n  %-11s %s%s", section.Name, section.Title, map[bool]string{true: " (only when named)"}[section.OnRequest])
	}
	cmd := &cobra.Command{
		Use:   "bench [BENCHMARK...]",
		Short: "Measure the adapter and the simulator",
		Long:  "Runs the named benchmarks, or all, and prints each figure beside its target and its limit.\n" + list.String(),
		Example: "  hcasim bench adapter\n  hcasim bench --plots . sizes\n" +
			"  hcasim bench --json adapter sizes >saved.json\n  hcasim bench --rtl rtl --compare saved.json",
		RunE: flags.run,
	}
	addModelFlags(cmd, &flags.options.Config)
	addSeedFlag(cmd, &flags.options.Config)
	flags.json = addJSONFlag(cmd)
	cmd.Flags().StringVar(&flags.plots, "plots", "", "draw latency.svg and bandwidth.svg of sizes, and incast.svg of incast, in `DIR`")
	cmd.Flags().StringVar(&flags.options.Against, "against", "", "for the benchmark of that name: the other hcasim `COMMAND`, such as a release's")
	cmd.Flags().BoolVar(&flags.check, "check", false, "exit with status 1 if a target is missed")
	cmd.Flags().StringVar(&flags.saved, "compare", "", "show what differs from the output of --json in `FILE`, and exit with status 1 on a loss")
	cmd.Flags().Float64Var(&flags.options.Tolerance, "tolerance", 0, "with --compare, allow a loss of `PERCENT`")
	return cmd
}

func (f *benchFlags) run(cmd *cobra.Command, sections []string) (err error) {
	if tolerance := f.options.Tolerance; tolerance < 0 || math.IsNaN(tolerance) {
		return fmt.Errorf("--tolerance must be 0 or more, not %v", tolerance)
	}
	if cmd.Flags().Changed("compare") {
		if f.options.Saved, err = forcmd.ReadSavedBench(f.saved); err != nil {
			return fmt.Errorf("--compare: %w", err)
		}
	} else if cmd.Flags().Changed("tolerance") {
		return errors.New("--tolerance needs --compare")
	}
	if f.plots != "" {
		if err := os.MkdirAll(f.plots, 0o777); err != nil {
			return fmt.Errorf("--plots: %w", err)
		}
		if len(sections) > 0 && !slices.ContainsFunc(sections, isPlotted) {
			sections = append(sections, plotted[0])
		}
	}
	progress := benchProgress{stderr: cmd.ErrOrStderr()}
	var outputErr, verdict error
	f.options.Sections, f.options.Progress = sections, progress.show
	f.options.Report = func(result forcmd.BenchResult) {
		progress.hide()
		if !*f.json {
			outputErr = cmp.Or(outputErr, result.Print(cmd.OutOrStdout()))
		}
		if f.plots != "" && isPlotted(result.Section) {
			outputErr = cmp.Or(outputErr, forcmd.WritePlots(f.plots, result))
		}
		if result.Comparison.Lost() {
			verdict = errCheckFailed
		}
		for _, figure := range result.Figures {
			if f.check && figure.Missed {
				verdict = errCheckFailed
			}
		}
	}
	results, err := forcmd.RunBench(cmd.Context(), f.options)
	progress.hide()
	if *f.json && results != nil {
		outputErr = cmp.Or(outputErr, printJSON(cmd.OutOrStdout(), results))
	}
	return cmp.Or(err, outputErr, verdict)
}

// benchProgress is a bar on a terminal, and elsewhere a line for each new step.
type benchProgress struct {
	stderr io.Writer
	bar    *pb.ProgressBar
	step   string
}

func (p *benchProgress) show(step string, done, total int) {
	if isTerminal(p.stderr) {
		if p.bar == nil {
			p.bar = pb.Simple.New(total).SetWriter(p.stderr).Set(pb.CleanOnFinish, true).Start()
		}
		p.bar.Set("suffix", step).SetCurrent(int64(done))
	} else if step != p.step {
		fmt.Fprintf(p.stderr, "[%d/%d] %s\n", done+1, total, step)
	}
	p.step = step
}

func (p *benchProgress) hide() {
	if p.bar != nil {
		p.bar.Finish()
		p.bar = nil
	}
}
