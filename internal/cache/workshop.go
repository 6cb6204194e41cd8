package cache

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hcasim/hcasim/internal/shortage"
)

// roomToBuild is more than any build takes.
const roomToBuild = 256 << 20

// A Workshop is the temporary folder of one build. Its path is one that make can work in.
type Workshop struct {
	Dir string
	// Env is added to the environment of the programs that Run starts.
	Env []string
}

func newWorkshop(cache string) (*Workshop, error) {
	dir, err := os.MkdirTemp(tempParent(roomToBuild, cache), "hcasim-build-")
	temp := filepath.Join(dir, ".tmp")
	if err == nil {
		err = os.Mkdir(temp, 0o700)
	}
	if err != nil {
		return nil, fmt.Errorf("no place to build in: %w; set TMPDIR to a directory that you can write", err)
	}
	// The flags of a make that runs us are not for this one, and Run reads the messages.
	w := &Workshop{Dir: dir, Env: []string{"TMPDIR=" + temp, "MAKEFLAGS=", "MFLAGS=", "GNUMAKEFLAGS=", "MAKEFILES=", "LC_ALL=C"}}
	if home, err := os.UserCacheDir(); err != nil || makeWritable(home) != nil {
		// Go and ccache give up without a cache of their own.
		w.Env = append(w.Env, "XDG_CACHE_HOME="+filepath.Join(dir, ".cache"))
		if os.Getenv("CCACHE_DIR") == "" {
			w.Env = append(w.Env, "CCACHE_DISABLE=1")
		}
	}
	return w, nil
}

// plainPath has nothing that make, a shell or LD_PRELOAD would take apart.
var plainPath = regexp.MustCompile(`^/[\w./+@-]*$`)

// tempParent passes over a TMPDIR that is missing, read-only, short of room or oddly named.
// If no place has the room, it takes one that may still have enough.
func tempParent(room uint64, others ...string) string {
	for _, least := range []uint64{room, 0} {
		for _, dir := range slices.Concat([]string{os.TempDir()}, others, []string{"/tmp", "/var/tmp"}) {
			dir, err := filepath.EvalSymlinks(dir)
			if err == nil && plainPath.MatchString(dir) && unix.Access(dir+"/", unix.W_OK) == nil && roomIn(dir) > least {
				return dir
			}
		}
	}
	return os.TempDir()
}

// TempParent returns the folder for small temporary files: TMPDIR, if that is usable.
func TempParent() string { return tempParent(0) }

func roomIn(dir string) uint64 {
	var stat unix.Statfs_t
	if unix.Statfs(dir, &stat) != nil {
		return 0
	}
	return stat.Bavail * uint64(stat.Bsize)
}

// WriteFiles writes each file below dir.
func WriteFiles(dir string, files map[string][]byte) error {
	for name, text := range files {
		file := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
			return err
		}
		if err := os.WriteFile(file, text, 0o600); err != nil {
			return err
		}
	}
	return nil
}

// Run runs a program in the workshop, and ends it and its children with the context.
// With an error comes the program's output, unless the cause is a shortage or the context.
func (w *Workshop) Run(ctx context.Context, words ...string) (string, error) {
	cmd := exec.CommandContext(ctx, words[0], words[1:]...)
	cmd.Dir = w.Dir
	cmd.Env = append(cmd.Environ(), w.Env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = time.Second
	runtime.LockOSThread() // Pdeathsig comes when the thread ends.
	defer runtime.UnlockOSThread()

	output, err := cmd.CombinedOutput()
	if err == nil || ctx.Err() != nil {
		return "", context.Cause(ctx)
	}
	lack := shortage.In(string(output))
	if roomIn(w.Dir) < 64<<10 { // Verilator cuts its files short without a word.
		lack = syscall.ENOSPC
	}
	if lack != nil {
		return "", fmt.Errorf("%w (building in %s)", lack, filepath.Dir(w.Dir))
	}
	return string(output), err
}
