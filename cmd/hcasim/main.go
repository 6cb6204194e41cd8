// Command hcasim drives a simulated RDMA adapter. See README.md.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"
)

// exitStatus is the error of a command that has said all there is to say and
// only has to end with this status. Every other error is printed, and is bad
// input or set-up.
type exitStatus int

const (
	errCheckFailed exitStatus = 1
	errBadInput    exitStatus = 2
	errInterrupted exitStatus = 128 + exitStatus(syscall.SIGINT)
)

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first Ctrl-C lets a command save what it has; a second one ends it.
	context.AfterFunc(ctx, stop)
	os.Exit(execute(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

// execute runs a command line and returns its exit status.
func execute(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	root := rootCommand()
	root.SetArgs(append([]string{}, args...)) // cobra takes nil for os.Args
	root.SetOut(stdout)
	root.SetErr(stderr)

	err := root.ExecuteContext(ctx)
	var status exitStatus
	switch {
	case err == nil, errors.As(err, &status):
		return int(status)
	case ctx.Err() != nil:
		fmt.Fprintln(stderr, "hcasim: interrupted")
		return int(errInterrupted)
	default:
		fmt.Fprintln(stderr, "hcasim:", err)
		return int(errBadInput)
	}
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "hcasim",
		Short: "An RDMA adapter in SystemVerilog, simulated with its driver",
		Long: `hcasim simulates a RoCEv2 adapter's RTL together with its verbs driver.

Exit status: 0 passed, 1 a check failed, 2 bad input or set-up.`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w (see '%s --help')", err, cmd.CommandPath())
	})
	root.AddCommand(
		benchCommand(),
		execCommand(),
		infoCommand(),
		regressCommand(),
		runCommand(),
		serveCommand(),
	)
	return root
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "unknown"
}
