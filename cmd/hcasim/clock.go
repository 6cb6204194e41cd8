package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/hcasim/hcasim/cosim"
)

// clockFlags are --clock and its costs. They are also the value of --clock.
type clockFlags struct {
	simulated          bool
	postCost, pollCost time.Duration
}

func (f *clockFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.Var(f, "clock", "the programs' clocks, sleeps and timeouts: wall, or simulated")
	flags.DurationVar(&f.postCost, "post-cost", 40*time.Nanosecond, "with --clock simulated, the `TIME` that a call which posts takes")
	flags.DurationVar(&f.pollCost, "poll-cost", 20*time.Nanosecond, "with --clock simulated, the `TIME` that a poll which finds completions takes")
}

func (f *clockFlags) Type() string { return "CLOCK" }

func (f *clockFlags) String() string {
	if f.simulated {
		return "simulated"
	}
	return "wall"
}

func (f *clockFlags) Set(name string) error {
	if f.simulated = name == "simulated"; !f.simulated && name != "wall" {
		return errors.New("use wall or simulated")
	}
	return nil
}

// config puts the clock's file beside the simulator's socket.
func (f *clockFlags) config(cmd *cobra.Command, socket string) (cosim.ProgramClock, error) {
	if f.simulated {
		path, err := filepath.Abs(socket + ".clock")
		return cosim.ProgramClock{Path: path, PostCost: f.postCost, PollCost: f.pollCost}, err
	}
	for _, name := range []string{"post-cost", "poll-cost"} {
		if cmd.Flags().Changed(name) {
			return cosim.ProgramClock{}, fmt.Errorf("--%s needs --clock simulated", name)
		}
	}
	return cosim.ProgramClock{}, nil
}
