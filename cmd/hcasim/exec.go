package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/cosim/client"
	"github.com/hcasim/hcasim/internal/launch"
)

func execCommand() *cobra.Command {
	flags := simulatorFlags{config: cosim.Config{FreeRunning: true}}
	cmd := &cobra.Command{
		Use:   "exec [flags] -- COMMAND...",
		Short: "Run libibverbs programs against the RTL",
		Long: `Exec starts a simulator, or joins the one whose socket HCASIM_SOCKET names, and
runs the command with a libibverbs library preloaded. Each process that opens
the device hcasim0 gets an adapter of its own. Exec exits with the command's status.`,
		Example: `  hcasim exec -- ibv_devinfo
  hcasim exec --pcap ping.pcap -- sh -c 'ibv_rc_pingpong -g 0 & sleep 1; ibv_rc_pingpong -g 0 localhost; wait'`,
	}
	cmd.Flags().SetInterspersed(false)
	flags.add(cmd)

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return errors.New("no command to run; for example: hcasim exec -- ibv_devinfo")
		}
		program, err := launch.NewProgram(cmd.Context(), args, cmd.InOrStdin(), cmd.OutOrStdout(), cmd.ErrOrStderr())
		if err != nil {
			return err
		}
		defer program.Close()

		if socket := os.Getenv(launch.SocketVariable); socket != "" {
			return execJoined(cmd, program, socket)
		}
		socket := filepath.Join(program.TempDir(), "socket")
		return flags.simulate(cmd, socket, func(server *cosim.Server) error {
			return execResult(program.Run(socket, server.Done()))
		})
	}
	return cmd
}

// execJoined runs the program on the simulator at a socket.
func execJoined(cmd *cobra.Command, program *launch.Program, socket string) (err error) {
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		err = fmt.Errorf("--%s has no effect on the simulator that %s names; give it to 'hcasim serve', or unset the variable",
			flag.Name, launch.SocketVariable)
	})
	if err != nil {
		return err
	}
	if err := checkJoinable(cmd.Context(), socket); err != nil {
		return fmt.Errorf("%s: %w", launch.SocketVariable, err)
	}
	// The command may change its directory.
	if socket, err = filepath.Abs(socket); err != nil {
		return err
	}
	return execResult(program.Run(socket, nil))
}

func checkJoinable(ctx context.Context, socket string) error {
	simulator, err := client.Dial(ctx, socket)
	if err != nil {
		return err
	}
	if !simulator.FreeRunning() {
		err = errors.New("that simulator runs in lockstep, and libibverbs programs need a free-running one")
	}
	return errors.Join(err, simulator.Close())
}

func execResult(status int, err error) error {
	if err == nil && status != 0 {
		return exitStatus(status)
	}
	return err
}
