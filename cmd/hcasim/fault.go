package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/hcasim/hcasim/cosim/client"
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
		return consult(cmd.Context(), *socket, func(simulator *client.Client) error { return sendFaults(cmd.Context(), simulator, steps) })
	}
	return cmd
}

func addSocketFlag(cmd *cobra.Command) *string {
	return cmd.Flags().String("socket", os.Getenv(launch.SocketVariable), "the simulator's Unix socket `PATH` (default $HCASIM_SOCKET)")
}

// consult connects to a simulator for as long as ask runs.
func consult(ctx context.Context, socket string, ask func(*client.Client) error) error {
	if socket == "" {
		return errors.New("say which simulator, with --socket PATH or " + launch.SocketVariable)
	}
	simulator, err := client.Dial(ctx, socket)
	if err != nil {
		return err
	}
	return errors.Join(ask(simulator), simulator.Close())
}

func parseFaults(steps []string, nodes int) (faults []*forcmd.Fault, err error) {
	for _, step := range steps {
		fault, err := forcmd.ParseFault(step, nodes)
		if err != nil {
			return nil, fmt.Errorf("the fault %.200q: %w", step, err)
		}
		faults = append(faults, fault)
	}
	return faults, nil
}

func sendFaults(ctx context.Context, simulator *client.Client, steps []string) error {
	if _, err := parseFaults(steps, simulator.Nodes()); err != nil {
		return err
	}
	for _, step := range steps {
		if err := forcmd.SendFault(ctx, simulator, step); err != nil {
			return err
		}
	}
	return nil
}
