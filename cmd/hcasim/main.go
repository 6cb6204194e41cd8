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
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/hcasim/hcasim/internal/launch"
	"github.com/hcasim/hcasim/internal/shortage"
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
	status, err := launch.Guard(func() int { return execute(untilSignalled(), os.Args[1:], os.Stdout, os.Stderr) })
	if err != nil {
		status = report(os.Stderr, err)
	}
	launch.Exit(status)
}

// untilSignalled ends with the first signal to stop, which lets a command save what it has. A second one ends the process.
func untilSignalled() context.Context {
	// A closed pipe is then a failed write like any other.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	signals := []os.Signal{syscall.SIGINT, syscall.SIGTERM}
	if !launch.IgnoredAtStart(syscall.SIGHUP) {
		signals = append(signals, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(context.Background(), signals...)
	// A closing terminal and timeout(1) each send theirs twice.
	context.AfterFunc(ctx, func() { time.AfterFunc(500*time.Millisecond, stop) })
	return ctx
}

// execute runs a command line and returns its exit status.
func execute(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	running, stop := context.WithCancel(ctx)
	defer stop()
	out := &checkedOutput{to: stdout, stop: stop}
	root := rootCommand(stdout)
	root.SetArgs(append([]string{}, args...)) // cobra takes nil for os.Args
	root.SetOut(out)
	root.SetErr(stderr)

	err := root.ExecuteContext(running)
	var status exitStatus
	switch {
	case out.err != nil && ctx.Err() == nil:
		return report(stderr, out.err)
	case err == nil, errors.As(err, &status):
		return int(status)
	case ctx.Err() != nil && !shortage.Is(err):
		fmt.Fprintln(stderr, "hcasim: interrupted")
		return int(errInterrupted)
	default:
		return report(stderr, err)
	}
}

// report prints an error of input or set-up, and returns the status for it.
func report(stderr io.Writer, err error) int {
	text := err.Error()
	if shortage.Is(err) {
		text = strings.ReplaceAll(text, "\n", "; ")
	}
	if limit := launch.MemoryLimit(); limit > 0 && errors.Is(err, syscall.ENOMEM) {
		text += fmt.Sprintf("; ulimit allows %d MiB", limit>>20)
	}
	fmt.Fprintln(stderr, "hcasim:", text)
	return int(errBadInput)
}

// rootCommand takes standard output as it is, for a program that exec runs.
func rootCommand(stdout io.Writer) *cobra.Command {
	root := &cobra.Command{
		Use:   "hcasim",
		Short: "An RDMA adapter in SystemVerilog, simulated with its driver",
		Long: `hcasim simulates a RoCEv2 adapter's RTL together with its verbs driver.

Exit status: 0 passed, 1 a check failed, 2 bad input or set-up, 130 interrupted.`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w (see '%s --help')", err, cmd.CommandPath())
	})
	root.AddCommand(
		benchCommand(),
		execCommand(stdout),
		faultCommand(),
		headersCommand(),
		infoCommand(),
		regressCommand(),
		runCommand(),
		serveCommand(),
		statusCommand(),
	)
	return root
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "unknown"
}
