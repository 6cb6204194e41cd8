package launch

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"
)

// grace is how long a program has to end by itself once its simulator has failed.
const grace = 2 * time.Second

// interrupted says that Ctrl-C has ended a child.
var interrupted bool

// Exit ends this process with a status. If Ctrl-C ended its child, it ends this
// one in the same way: only then does a shell give up its script or its loop.
func Exit(status int) {
	if interrupted && status == 128+int(syscall.SIGINT) {
		actByDefault(syscall.SIGINT)
	}
	os.Exit(status)
}

// standIn runs a child as if it were this process, and returns its status as a shell
// would. The child gets the signals, and does not outlive this process. Soon after
// failed is closed it is killed, as it may be spinning on memory that no adapter will write.
func standIn(ctx context.Context, cmd *exec.Cmd, failed <-chan struct{}) (int, error) {
	signals, err := newCatcher()
	if err != nil {
		return 0, err
	}
	defer signals.close()
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = new(syscall.SysProcAttr)
	}
	cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
	runtime.LockOSThread() // Pdeathsig comes when the thread ends.
	defer runtime.UnlockOSThread()
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	signals.catchAll()
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()

	// A signal or kill fails only if the child has just ended.
	var overdue <-chan time.Time
	var sentInterrupt bool
	for {
		select {
		case a := <-signals.arrivals:
			s := syscall.Signal(a.Signal)
			if !a.reachedChild() {
				sentInterrupt = sentInterrupt || s == syscall.SIGINT
				_ = cmd.Process.Signal(s)
			}
			if s == syscall.SIGTSTP && !IgnoredAtStart(s) {
				actByDefault(s) // The shell waits for this process to stop.
			}
		case <-failed:
			failed, overdue = nil, time.After(grace)
		case <-overdue:
			_ = cmd.Process.Kill()
		case err := <-ended:
			exit, ok := errors.AsType[*exec.ExitError](err)
			if !ok {
				return 0, err
			}
			if status, ok := exit.Sys().(syscall.WaitStatus); ok && status.Signaled() {
				interrupted = status.Signal() == syscall.SIGINT && !sentInterrupt && hasTerminal()
				return 128 + int(status.Signal()), nil
			}
			return exit.ExitCode(), nil
		}
	}
}

func hasTerminal() bool {
	terminal, err := os.Open("/dev/tty")
	return err == nil && terminal.Close() == nil
}
