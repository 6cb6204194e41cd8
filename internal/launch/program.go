// Package launch runs a program on the simulator, with the C library preloaded.
package launch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hcasim/hcasim/capi"
)

// SocketVariable is the environment variable that tells the library where the simulator is.
const SocketVariable = "HCASIM_SOCKET"

// grace is how long a program has to end by itself once its simulator has failed.
const grace = 2 * time.Second

// Program is a command to run with the library preloaded.
type Program struct {
	cmd           *exec.Cmd
	temp, library string
}

// NewProgram finds the command and the library.
func NewProgram(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) (*Program, error) {
	if _, err := exec.LookPath(args[0]); err != nil {
		return nil, fmt.Errorf("cannot run %s: %w", args[0], errors.Unwrap(err))
	}
	library, err := capi.Find(ctx, stderr)
	if err != nil {
		return nil, err
	}
	temp, err := tempDir()
	if err != nil {
		return nil, err
	}
	p := &Program{cmd: exec.Command(args[0], args[1:]...), temp: temp, library: library}
	p.cmd.Stdin, p.cmd.Stdout, p.cmd.Stderr = stdin, stdout, stderr
	if !preloadable(library) {
		p.library = filepath.Join(temp, filepath.Base(library))
		if err := os.Symlink(library, p.library); err != nil {
			p.Close()
			return nil, err
		}
	}
	return p, nil
}

// LD_PRELOAD is split at these characters, and has no way to escape them.
func preloadable(path string) bool { return !strings.ContainsAny(path, " :") }

// tempDir passes over a TMPDIR in which a socket's path would be too long, or a library's unusable.
func tempDir() (string, error) {
	parent := os.TempDir()
	if len(parent) > len(unix.RawSockaddrUnix{}.Path)-32 || !preloadable(parent) || !filepath.IsAbs(parent) {
		parent = "/tmp"
	}
	return os.MkdirTemp(parent, "hcasim")
}

// TempDir returns a private folder, with a path short enough for a socket, that lasts until Close.
func (p *Program) TempDir() string { return p.temp }

// Close removes the temporary folder.
func (p *Program) Close() { _ = os.RemoveAll(p.temp) }

// Run runs the command against the simulator at socket, and returns its status
// as a shell would. Signals that ask this process to end go to the command.
// Once failed is closed the command is killed, as it may be spinning on memory
// that no adapter will write.
func (p *Program) Run(socket string, failed <-chan struct{}) (int, error) {
	p.cmd.Env = append(os.Environ(),
		SocketVariable+"="+socket,
		"LD_PRELOAD="+joinList(os.Getenv("LD_PRELOAD"), p.library),
		// AddressSanitizer refuses to start behind a preloaded library, though this one hides nothing from it.
		"ASAN_OPTIONS="+joinList("verify_asan_link_order=0", os.Getenv("ASAN_OPTIONS")))

	signals := make(chan os.Signal, 4)
	for _, s := range []os.Signal{syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGHUP} {
		if !signal.Ignored(s) { // as under nohup; the command inherits that
			signal.Notify(signals, s)
		}
	}
	defer signal.Stop(signals)
	if err := p.cmd.Start(); err != nil {
		return 0, err
	}
	ended := make(chan error, 1)
	go func() { ended <- p.cmd.Wait() }()

	// A signal or kill fails only if the command has just ended.
	var overdue <-chan time.Time
	for {
		select {
		case s := <-signals:
			if !fromKeyboard(s) {
				_ = p.cmd.Process.Signal(s)
			}
		case <-failed:
			failed, overdue = nil, time.After(grace)
		case <-overdue:
			_ = p.cmd.Process.Kill()
		case err := <-ended:
			return shellStatus(err)
		}
	}
}

func joinList(first, second string) string { return strings.Trim(first+":"+second, ":") }

// fromKeyboard reports whether the terminal has given the command this signal too.
func fromKeyboard(s os.Signal) bool {
	if s != syscall.SIGINT && s != syscall.SIGQUIT {
		return false
	}
	terminal, err := os.Open("/dev/tty")
	if err != nil {
		return false
	}
	defer func() { _ = terminal.Close() }()
	foreground, err := unix.IoctlGetUint32(int(terminal.Fd()), unix.TIOCGPGRP)
	return err == nil && int(foreground) == unix.Getpgrp()
}

func shellStatus(err error) (int, error) {
	exit, ok := errors.AsType[*exec.ExitError](err)
	if !ok {
		return 0, err
	}
	if status, ok := exit.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal()), nil
	}
	return exit.ExitCode(), nil
}
