package launch

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime/debug"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/hcasim/hcasim/internal/shortage"
)

// stderrVariable tells a guarded process the descriptor of its real standard error.
const stderrVariable = "HCASIM_GUARDED_STDERR"

// MemoryLimit returns the lower of ulimit -v and ulimit -d in bytes, or 0 if neither is set.
func MemoryLimit() uint64 {
	least := uint64(unix.RLIM_INFINITY)
	for _, resource := range []int{unix.RLIMIT_AS, unix.RLIMIT_DATA} {
		var limit unix.Rlimit
		if unix.Getrlimit(resource, &limit) == nil {
			least = min(least, limit.Cur)
		}
	}
	if least == unix.RLIM_INFINITY {
		return 0
	}
	return least
}

// Guard runs work, and returns its status. A Go program that is refused memory dumps
// its stacks, and nothing in it can prevent that. So under a memory limit the work is
// done by a second process, whose dump this one turns into the shortage that it tells of.
func Guard(work func() int) (int, error) {
	limit := MemoryLimit()
	if limit == 0 {
		return work(), nil
	}
	descriptor, err := strconv.Atoi(os.Getenv(stderrVariable))
	if err != nil {
		return supervise()
	}
	syscall.CloseOnExec(descriptor)
	os.Stderr = os.NewFile(uintptr(descriptor), "/dev/stderr")
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(int64(limit / 2)) // The rest is for stacks, models and the hosts' memory.
	}
	if err := os.Unsetenv(stderrVariable); err != nil {
		return 0, err
	}
	return work(), nil
}

func supervise() (int, error) {
	stderr, err := syscall.Dup(syscall.Stderr) // left open for the child
	if err != nil {
		return 0, err
	}
	dump, dumping := io.Pipe()
	lack := make(chan error)
	go func() { lack <- sift(dump, os.Stderr) }()
	status, err := standIn(context.Background(), &exec.Cmd{
		Path: self, Args: os.Args, Env: append(os.Environ(), fmt.Sprint(stderrVariable, "=", stderr)),
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: dumping,
	}, nil)
	_ = dumping.Close()
	if lack := <-lack; lack != nil && status != 0 {
		return 0, lack
	}
	return status, err
}

// sift passes lines on until one tells of a shortage, which it returns.
func sift(from io.Reader, to io.Writer) error {
	for lines, more := bufio.NewReader(from), true; more; {
		line, end := lines.ReadString('\n')
		if lack := shortage.In(line); lack != nil {
			_, _ = io.Copy(io.Discard, lines)
			return lack
		}
		fmt.Fprint(to, line)
		more = end == nil
	}
	return nil
}
