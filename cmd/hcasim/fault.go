package main

import (
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/hcasim/hcasim/internal/launch"
	"github.com/hcasim/hcasim/tb/forcmd"
)

func faultCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "fault STEP...",
		Short: "Aim faults at a running simulator",
		Long: `Gives faults, in the words of a scenario's steps, to the simulator of 'hcasim serve'
or 'hcasim exec'. If one of them is bad, it gives none.`,
		Example: `  hcasim fault '{node: a, fault: drop, skip: 2}'
  hcasim fault --socket hcasim.sock '{node: b, link: down, delay: 5ms}' '{node: a, partition: c}'`,
		Args: cobra.MinimumNArgs(1),
	}
	socket := addSocketFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, steps []string) error {
		if *socket == "" {
			return errNoSocket
		}
		return forcmd.SendFaults(cmd.Context(), *socket, steps)
	}
	return cmd
}

func addSocketFlag(cmd *cobra.Command) *string {
	return cmd.Flags().String("socket", os.Getenv(launch.SocketVariable), "the simulator's Unix socket `PATH` (default $HCASIM_SOCKET)")
}

var errNoSocket = errors.New("say which simulator, with --socket PATH or " + launch.SocketVariable)
