package main

import (
	"encoding/json"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/hcasim/hcasim/cosim"
)

// The flag groups that commands share. Each fills in its part of a
// cosim.Config; cosim.NewServer checks the values.

// addModelFlags adds --rtl, --define, --param and --quick-build, and has builds announced on stderr.
func addModelFlags(cmd *cobra.Command, config *cosim.Config) {
	config.Log = stderrOf{cmd}
	cmd.Flags().StringVar(&config.RTL, "rtl", "", "simulate the RTL at `PATH`, a directory or a file list, instead of the built-in adapter")
	cmd.Flags().StringArrayVar(&config.Defines, "define", nil, "define a macro for the RTL, as `NAME[=VALUE]` (repeatable)")
	cmd.Flags().Var(&config.Params, "param", "set a parameter of hca_top, such as DATA_WIDTH=256 (repeatable)")
	cmd.Flags().BoolVar(&config.QuickBuild, "quick-build", false, "compile the model sooner, to run slower")
}

// stderrOf looks the writer up late: a command has none until it has a parent.
type stderrOf struct{ cmd *cobra.Command }

func (s stderrOf) Write(p []byte) (int, error) { return s.cmd.ErrOrStderr().Write(p) }

func addThreadsFlag(cmd *cobra.Command, config *cosim.Config, threads int) {
	cmd.Flags().IntVar(&config.Threads, "threads", threads, "step busy adapters on up to `N` threads; results are the same")
}

func addSeedFlag(cmd *cobra.Command, config *cosim.Config) {
	cmd.Flags().Uint64Var(&config.Seed, "seed", 1, "seed `N` for stalls and random faults")
}

// addLinkFlags adds --drop, --duplicate, --reorder and --corrupt.
func addLinkFlags(cmd *cobra.Command, config *cosim.Config) {
	flags, faults := cmd.Flags(), &config.Link.Faults
	flags.Float64Var(&faults.Drop, "drop", 0, "`CHANCE`, from 0 to 1, that the link drops a frame")
	flags.Float64Var(&faults.Duplicate, "duplicate", 0, "`CHANCE` that the link duplicates a frame")
	flags.Float64Var(&faults.Reorder, "reorder", 0, "`CHANCE` that the link lets later frames overtake one")
	flags.Float64Var(&faults.Corrupt, "corrupt", 0, "`CHANCE` that the link flips a bit of a frame")
}

// addSwitchFlags adds those that are named after a scenario's link keys.
func addSwitchFlags(cmd *cobra.Command, link *cosim.Link) {
	flags := cmd.Flags()
	flags.Float64Var(&link.Gbps, "gbps", 100, "the `RATE` of each wire in Gb/s")
	flags.DurationVar(&link.Delay, "delay", 500*time.Nanosecond, "the `TIME` of flight from one adapter to another")
	flags.IntVar(&link.QueueBytes, "queue", 0, "let at most `BYTES` wait for each port of the switch")
	flags.BoolVar(&link.PFC, "pfc", false, "turn on priority flow control, in the switch and the adapters")
	flags.BoolVar(&link.Pause, "pause", false, "turn on plain pause frames instead")
	flags.BoolVar(&link.ECN, "ecn", false, "turn on ECN marking in the switch, and DCQCN in the adapters")
}

// addHostFlags adds --host and --stalls.
func addHostFlags(cmd *cobra.Command, config *cosim.Config) {
	cmd.Flags().Var(&hostPreset{name: "pcie", host: &config.Host}, "host", "the hosts' DMA read latency: pcie (500 ns) or pcix (1 µs)")
	cmd.Flags().Float64Var(&config.Host.Stall, "stalls", 0, "`CHANCE`, from 0 to 0.9, that a bus channel pauses in a cycle")
}

type hostPreset struct {
	name string
	host *cosim.Host
}

func (p *hostPreset) String() string { return p.name }
func (p *hostPreset) Type() string   { return "PRESET" }

func (p *hostPreset) Set(name string) error {
	host, err := cosim.HostPreset(name)
	p.name, p.host.ReadLatency = name, host.ReadLatency
	return err
}

// addWaveFlags adds --wave and its window.
func addWaveFlags(cmd *cobra.Command, config *cosim.Config) {
	flags := cmd.Flags()
	flags.StringVar(&config.Wave.Path, "wave", "", "write an FST waveform to `FILE`")
	flags.DurationVar(&config.Wave.From, "wave-from", 0, "start the waveform at this simulated `TIME`, such as 12us")
	flags.DurationVar(&config.Wave.To, "wave-to", 0, "end the waveform at this simulated `TIME`")
}

func addJSONFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("json", false, "print JSON")
}

func printJSON(w io.Writer, value any) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}
