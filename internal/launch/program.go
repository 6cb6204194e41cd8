// Package launch runs a program on the simulator, with the C library preloaded.
package launch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/hcasim/hcasim/capi"
	"github.com/hcasim/hcasim/internal/cache"
)

// SocketVariable is the environment variable that tells the library where the simulator is.
const SocketVariable = "HCASIM_SOCKET"

// Program is a command to run with the library preloaded.
type Program struct {
	// Path is the command's file.
	Path string
	// Addresses, if any, give it a network of its own that has only these.
	Addresses []netip.Addr
	// ClockFile, if any, is that of the simulated clock that it runs on.
	ClockFile string
	// Devices is the number of adapters that each process sees.
	Devices int

	args           []string
	stdin          io.Reader
	stdout, stderr io.Writer
	temp, library  string
}

// NewProgram finds the command and the library.
func NewProgram(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) (*Program, error) {
	path, err := exec.LookPath(args[0])
	if err != nil && !errors.Is(err, exec.ErrDot) { // The user's own PATH has the dot.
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
	p := &Program{Path: path, args: args, stdin: stdin, stdout: stdout, stderr: stderr, temp: temp, library: library}
	if !preloadable(library) {
		p.library = filepath.Join(temp, "lib", filepath.Base(library))
		if err := os.Symlink(filepath.Dir(library), filepath.Dir(p.library)); err != nil {
			p.Close()
			return nil, err
		}
	}
	return p, nil
}

// LD_PRELOAD is split at these characters, and has no way to escape them.
func preloadable(path string) bool { return !strings.ContainsAny(path, " :") }

// tempDir passes over a TMPDIR in which a socket's path would be too long.
func tempDir() (string, error) {
	parent := cache.TempParent()
	if len(parent) > len(unix.RawSockaddrUnix{}.Path)-32 {
		parent = "/tmp"
	}
	return os.MkdirTemp(parent, "hcasim")
}

// TempDir returns a private folder, with a path short enough for a socket, that lasts until Close.
func (p *Program) TempDir() string { return p.temp }

// Close removes the temporary folder.
func (p *Program) Close() { _ = os.RemoveAll(p.temp) }

// Run runs the command against the simulator at socket, as env(1) would but for
// staying its parent, and returns its status as a shell would. The simulator closes failed if it fails.
func (p *Program) Run(ctx context.Context, socket string, failed <-chan struct{}) (int, error) {
	preload := p.library
	if p.ClockFile != "" {
		preload = joinList(preload, filepath.Join(filepath.Dir(p.library), capi.ClockName))
	}
	settings := []string{
		SocketVariable + "=" + socket,
		"LD_PRELOAD=" + joinList(os.Getenv("LD_PRELOAD"), preload),
		fmt.Sprint("HCASIM_DEVICES=", max(p.Devices, 1)),
		"HCASIM_CLOCK=" + p.ClockFile,
		"FI_PROVIDER_PATH=" + joinList(os.Getenv("FI_PROVIDER_PATH"), filepath.Dir(p.library)),
		// AddressSanitizer refuses to start behind a preloaded library, though this one hides nothing from it.
		"ASAN_OPTIONS=" + joinList("verify_asan_link_order=0", os.Getenv("ASAN_OPTIONS")),
	}
	run := func(cmd *exec.Cmd) (int, error) {
		cmd.Stdin, cmd.Stdout, cmd.Stderr = p.stdin, p.stdout, p.stderr
		return standIn(ctx, cmd, failed)
	}
	if p.Addresses != nil {
		status, err := run(confinement{p.Addresses, settings, p.Path, p.args}.command())
		return status, explainRefusal(err)
	}
	env := append(os.Environ(), settings...)
	status, err := run(&exec.Cmd{Path: p.Path, Args: p.args, Env: env})
	if errors.Is(err, syscall.ENOEXEC) {
		return run(&exec.Cmd{Path: shell, Args: asScript(p.Path, p.args), Env: env})
	}
	return status, err
}

const shell = "/bin/sh"

// asScript gives a file without a #! line to the shell, as execvp does.
func asScript(path string, args []string) []string {
	return slices.Concat([]string{shell, path}, args[1:])
}

func joinList(first, second string) string { return strings.Trim(first+":"+second, ":") }
