package main

import (
	"errors"
	"maps"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/scenarios"
	"github.com/hcasim/hcasim/tb/forcmd"
)

type runFlags struct {
	config         cosim.Config
	pcap, timeline *outputFile
	json           *bool
}

func runCommand() *cobra.Command {
	var flags runFlags
	cmd := &cobra.Command{
		Use:   "run [FILE...]",
		Short: "Run scenario files, or the built-in one",
		Long: `Runs each scenario on fresh adapters, checks every completion and byte, and prints
each request's way from doorbell to CQE in simulated time. Flags override the file.`,
		Example: "  hcasim run\n  hcasim run --param DATA_WIDTH=64 --pcap link.pcap scenarios/late-receive.yaml",
		RunE:    flags.run,
	}
	addModelFlags(cmd, &flags.config)
	addThreadsFlag(cmd, &flags.config, runtime.GOMAXPROCS(0))
	addSeedFlag(cmd, &flags.config)
	addHostFlags(cmd, &flags.config)
	addLinkFlags(cmd, &flags.config)
	addWaveFlags(cmd, &flags.config)
	flags.pcap, flags.timeline, flags.json = addPcapFlag(cmd), addTimelineFlag(cmd), addJSONFlag(cmd)
	return cmd
}

func (f *runFlags) run(cmd *cobra.Command, files []string) (err error) {
	if len(files) > 1 && f.pcap.path+f.timeline.path+f.config.Wave.Path != "" {
		return errors.New("--pcap, --wave and --timeline take one scenario at a time")
	}
	list, err := loadScenarios(files)
	if err != nil {
		return err
	}
	options := forcmd.ScenarioOptions{Config: f.config, Ways: true, FindArrows: f.config.RTL != ""}
	if !*f.json {
		options.MostWays = mostWays
	}
	written := outputs{f.pcap, f.timeline, waveFile(f.config.Wave.Path)}
	defer written.closeInto(&err)
	if err := written.open(append(files, f.config.RTL)...); err != nil {
		return err
	}
	options.Config.Pcap, options.Timeline = f.pcap.writer(), f.timeline.writer()

	out := cmd.OutOrStdout()
	var results []*forcmd.ScenarioResult
	var outcome error
	for _, s := range list {
		f.override(cmd, s)
		result, err := forcmd.RunScenario(cmd.Context(), s, options)
		if err != nil {
			outcome = err // the results so far still count
			break
		}
		if !result.Passed {
			outcome = errCheckFailed
		}
		if results = append(results, result); !*f.json {
			printResult(out, result, len(results) > 1)
		}
	}
	if *f.json && results != nil {
		if err := printJSON(out, results); err != nil {
			return err
		}
	}
	return outcome
}

// loadScenarios reports every bad file, not only the first.
func loadScenarios(files []string) ([]*forcmd.Scenario, error) {
	if len(files) == 0 {
		s, err := forcmd.ParseScenario("tour.yaml", scenarios.Tour)
		return []*forcmd.Scenario{s}, err
	}
	list, errs := make([]*forcmd.Scenario, len(files)), make([]error, len(files))
	for i, file := range files {
		list[i], errs[i] = forcmd.LoadScenario(file)
	}
	return list, errors.Join(errs...)
}

// override puts the flags that were given on top of a scenario.
func (f *runFlags) override(cmd *cobra.Command, s *forcmd.Scenario) {
	given, faults := cmd.Flags().Changed, f.config.Link.Faults
	if given("seed") {
		s.Seed = f.config.Seed
	}
	if given("host") {
		s.Host.Preset = cmd.Flag("host").Value.String()
	}
	for flag, chance := range map[string]struct {
		to   *float64
		from float64
	}{
		"stalls":    {&s.Host.Stalls, f.config.Host.Stall},
		"drop":      {&s.Link.Drop, faults.Drop},
		"duplicate": {&s.Link.Duplicate, faults.Duplicate},
		"reorder":   {&s.Link.Reorder, faults.Reorder},
		"corrupt":   {&s.Link.Corrupt, faults.Corrupt},
	} {
		if given(flag) {
			*chance.to = chance.from
		}
	}
	if s.Params != nil {
		maps.Copy(s.Params, f.config.Params)
	}
}
