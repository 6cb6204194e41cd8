package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/cosim/client"
	"github.com/hcasim/hcasim/internal/launch"
	"github.com/hcasim/hcasim/tb/forcmd"
)

func execCommand(stdout io.Writer) *cobra.Command {
	flags := simulatorFlags{config: cosim.Config{FreeRunning: true}}
	cmd := &cobra.Command{
		Use:   "exec [flags] -- COMMAND...",
		Short: "Run libibverbs programs against the RTL",
		Long: `Exec starts a simulator, or joins the one whose socket HCASIM_SOCKET names, and
runs the command with a libibverbs library preloaded. Each process that opens
the device hcasim0 gets an adapter of its own, or --devices of them. The variable HCASIM_NODE, such as b,
picks which. Exec passes signals on to the command, and exits with its status.

With --clock simulated, the programs' clocks, sleeps and timeouts are the
simulation's, so that a benchmark reports the design and not the simulator.`,
		Example: `  hcasim exec -- ibv_devinfo
  hcasim exec --netns --pcap ping.pcap -- sh -c 'ibv_rc_pingpong -g 0 & sleep 1; ibv_rc_pingpong -g 0 localhost; wait'`,
	}
	cmd.Flags().SetInterspersed(false)
	flags.add(cmd)
	netns := cmd.Flags().Bool("netns", false, "give the command a network of its own, which has the nodes' addresses and reaches nothing else")
	devices := cmd.Flags().Int("devices", 1, "give each process `N` adapters, hcasim0 and up; --nodes is then twice that unless it is given")
	socketFlag := cmd.Flags().String("socket", "", "also listen on the Unix socket `PATH`, for 'hcasim status' and 'hcasim fault' in another terminal")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return errors.New("no command to run; for example: hcasim exec -- ibv_devinfo")
		}
		if *devices < 1 || *devices > cosim.MaxNodes {
			return fmt.Errorf("--devices is %d; it must be from 1 to %d", *devices, cosim.MaxNodes)
		}
		if !cmd.Flags().Changed("nodes") {
			flags.config.Nodes = min(2**devices, cosim.MaxNodes)
		}
		program, err := launch.NewProgram(cmd.Context(), args, cmd.InOrStdin(), stdout, cmd.ErrOrStderr())
		if err != nil {
			return err
		}
		defer program.Close()

		run := func(socket string, nodes int, failed <-chan struct{}) error {
			if program.Devices = *devices; *devices > nodes {
				return fmt.Errorf("--devices is %d, and the simulator has only %d; start it with more --nodes", *devices, nodes)
			}
			if *netns {
				program.Addresses = addressesOf(nodes)
			}
			return execResult(program.Run(cmd.Context(), socket, failed))
		}
		if socket := os.Getenv(launch.SocketVariable); socket != "" {
			socket, nodes, err := join(cmd, socket, flags.clock.simulated, program)
			if err != nil {
				return err
			}
			if len(flags.faults) > 0 {
				if err := forcmd.SendFaults(cmd.Context(), socket, flags.faults); err != nil {
					return err
				}
			}
			return run(socket, nodes, nil)
		}
		socket := filepath.Join(program.TempDir(), "socket")
		flags.program = program.Path
		return flags.simulate(cmd, socket, func(server *cosim.Server) error {
			if *socketFlag != "" {
				if err := server.Listen(*socketFlag); err != nil {
					return fmt.Errorf("--socket: %w", err)
				}
			}
			program.ClockFile = flags.config.Programs.Path
			return run(socket, flags.config.Nodes, server.Done())
		})
	}
	return cmd
}

func addressesOf(nodes int) (addresses []netip.Addr) {
	for node := range nodes {
		addresses = append(addresses, client.IP(node), client.IPv6(node))
	}
	return addresses
}

// join checks the simulator at a socket, and returns a path to it that holds in any directory.
// The program gets that simulator's clock.
func join(cmd *cobra.Command, socket string, simulated bool, program *launch.Program) (path string, nodes int, err error) {
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		if !slices.Contains([]string{"clock", "netns", "devices", "fault"}, flag.Name) {
			err = fmt.Errorf("--%s has no effect on the simulator that %s names; give it to 'hcasim serve', or unset the variable",
				flag.Name, launch.SocketVariable)
		}
	})
	if err != nil {
		return "", 0, err
	}
	if nodes, program.ClockFile, err = describe(cmd.Context(), socket); err != nil {
		return "", 0, fmt.Errorf("%s: %w", launch.SocketVariable, err)
	}
	if cmd.Flags().Changed("clock") && simulated != (program.ClockFile != "") {
		return "", 0, fmt.Errorf("the simulator that %s names has another clock; give --clock to 'hcasim serve'", launch.SocketVariable)
	}
	path, err = filepath.Abs(socket)
	return path, nodes, err
}

func describe(ctx context.Context, socket string) (nodes int, clockFile string, err error) {
	simulator, err := client.Dial(ctx, socket)
	if err != nil {
		return 0, "", err
	}
	if !simulator.FreeRunning() {
		err = errors.New("that simulator runs in lockstep, and libibverbs programs need a free-running one")
	}
	return simulator.Nodes(), simulator.ClockFile(), errors.Join(err, simulator.Close())
}

func execResult(status int, err error) error {
	if err == nil && status != 0 {
		return exitStatus(status)
	}
	return err
}
