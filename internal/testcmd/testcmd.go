// Package testcmd helps tests that run the hcasim command as a user would.
package testcmd

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/internal/captures"
)

// Patience bounds a command. It leaves room for building the model and the library.
const Patience = 10 * time.Minute

// Hcasim is the path of the command, in a folder outside the checkout.
var Hcasim string

// Main is the TestMain of a package that uses this one.
func Main(m *testing.M) {
	os.Exit(func() int {
		dir, err := os.MkdirTemp("", "hcasim-test")
		if err != nil {
			fmt.Fprintln(os.Stderr, err)
			return 2
		}
		defer func() { _ = os.RemoveAll(dir) }()
		Hcasim = filepath.Join(dir, "hcasim")
		build := exec.Command("go", "build", "-o", Hcasim, "github.com/hcasim/hcasim/cmd/hcasim")
		if output, err := build.CombinedOutput(); err != nil {
			fmt.Fprintf(os.Stderr, "building hcasim: %v\n%s", err, output)
			return 2
		}
		return m.Run()
	}())
}

// Command is a process in a group of its own, which ends with the test at the latest.
type Command struct {
	*exec.Cmd
	t      testing.TB
	output lockedBuffer
}

// New prepares a command that runs in an empty folder. The test's log gets its output if the test fails.
func New(t testing.TB, words ...string) *Command {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	c := &Command{Cmd: exec.CommandContext(ctx, words[0], words[1:]...), t: t}
	c.Dir, c.Stdout, c.Stderr = t.TempDir(), &c.output, &c.output
	c.Env = append(os.Environ(), "HCASIM_SOCKET=")
	c.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	c.Cancel = func() error { return syscall.Kill(-c.Process.Pid, syscall.SIGKILL) }
	c.WaitDelay = 5 * time.Second
	t.Cleanup(func() {
		cancel()
		if c.Process != nil && c.ProcessState == nil {
			_ = c.Wait() // killed just now
		}
		if t.Failed() {
			t.Logf("output of %q:\n%s", words, c.Text())
		}
	})
	return c
}

// Text returns what the command has printed so far, on both streams.
func (c *Command) Text() string { return c.output.String() }

// StartUntil starts the command, and waits until it has printed text.
func (c *Command) StartUntil(text string) {
	c.t.Helper()
	require.NoError(c.t, c.Start())
	require.Eventually(c.t, func() bool { return strings.Contains(c.Text(), text) || Ended(c.Process.Pid) }, Patience, 5*time.Millisecond)
	require.Contains(c.t, c.Text(), text)
}

// Ended reports whether a process has ended, and leaves its status to be collected.
func Ended(pid int) bool {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return err != nil || bytes.Contains(stat, []byte(") Z "))
}

// Status starts the command if need be, waits for it and returns its exit status.
func (c *Command) Status() int {
	c.t.Helper()
	if c.Process == nil {
		require.NoError(c.t, c.Start())
	}
	if err := c.Wait(); err != nil {
		require.ErrorAs(c.t, err, new(*exec.ExitError))
	}
	return c.ProcessState.ExitCode()
}

// Succeed runs the command, requires status 0 and returns the output.
func (c *Command) Succeed() string {
	c.t.Helper()
	require.Zero(c.t, c.Status(), "exit status")
	return c.Text()
}

// Serve starts `hcasim serve`, and returns it with the path of its socket.
func Serve(t *testing.T, flags ...string) (*Command, string) {
	t.Helper()
	server := New(t, append([]string{Hcasim, "serve", "--socket", "socket"}, flags...)...)
	server.StartUntil("serving")
	return server, filepath.Join(server.Dir, "socket")
}

// Frames returns the RoCEv2 frames of a pcap, which must all be sound.
func Frames(t *testing.T, path string) []roce.Frame {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	var frames []roce.Frame
	for _, packet := range captures.Parse(t, data) {
		if frame, err := roce.Decode(packet); !errors.Is(err, roce.ErrForeign) {
			require.NoError(t, err)
			frames = append(frames, frame)
		}
	}
	return frames
}

type lockedBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}
