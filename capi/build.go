package capi

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/hcasim/hcasim"
	"github.com/hcasim/hcasim/internal/verilate"
)

// The front is preloaded, and loads the back from its own folder.
const (
	frontName = "libhcasim-verbs.so"
	backName  = "libhcasim-driver.so"
)

// Find returns the path of the library to preload. It takes the one in lib
// beside the executable, or else the one in the cache, which it builds if need be.
func Find(ctx context.Context, log io.Writer) (string, error) {
	sources, name, err := load()
	if err != nil {
		return "", err
	}
	if executable, err := os.Executable(); err == nil {
		if folder := filepath.Join(filepath.Dir(executable), "lib", name); complete(folder) {
			return filepath.Join(folder, frontName), nil
		}
	}
	cache, err := verilate.CacheDir()
	if err != nil {
		return "", err
	}
	folder := filepath.Join(cache, name)
	if !complete(folder) {
		fmt.Fprintln(log, "hcasim: building the libibverbs library, once")
		if err := install(ctx, sources, folder); err != nil {
			return "", fmt.Errorf("building the libibverbs library: %w", err)
		}
	}
	return filepath.Join(folder, frontName), nil
}

// Prebuild puts the library where an hcasim executable in dir finds it.
func Prebuild(ctx context.Context, dir string) error {
	sources, name, err := load()
	if err != nil {
		return err
	}
	return install(ctx, sources, filepath.Join(dir, "lib", name))
}

// load returns the sources without their tests, and a folder name that changes
// with them, so that an executable never takes another version's library.
func load() (map[string][]byte, string, error) {
	sources, hash := map[string][]byte{}, sha256.New()
	err := fs.WalkDir(hcasim.LibrarySources, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || strings.HasSuffix(path, "_test.go") || strings.Contains(path, "/testdata/") {
			return err
		}
		data, err := hcasim.LibrarySources.ReadFile(path)
		sources[path] = data
		fmt.Fprintf(hash, "%s %d %s", path, len(data), data)
		return err
	})
	return sources, fmt.Sprintf("verbs-%s-%.8x", runtime.GOARCH, hash.Sum(nil)), err
}

func complete(folder string) bool {
	_, front := os.Stat(filepath.Join(folder, frontName))
	_, back := os.Stat(filepath.Join(folder, backName))
	return front == nil && back == nil
}

// install builds aside and renames, so two builds at once do each other no harm.
func install(ctx context.Context, sources map[string][]byte, folder string) error {
	compiler := strings.Fields(cmp.Or(strings.TrimSpace(os.Getenv("CC")), "gcc"))
	if err := checkTools(ctx, compiler); err != nil {
		return err
	}
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return err
	}
	work, err := os.MkdirTemp(folder, "build")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(work) }() // what stays behind is never used
	if err := verilate.WriteFiles(work, sources); err != nil {
		return err
	}
	var front []string
	for name := range sources {
		if strings.HasPrefix(name, "capi/verbs/") && strings.HasSuffix(name, ".c") {
			front = append(front, name)
		}
	}
	slices.Sort(front)

	compiler = append(compiler, "-std=gnu2x", "-D_GNU_SOURCE", "-O2", "-g", "-fPIC", "-fvisibility=hidden", "-fexceptions",
		"-shared", "-pthread", "-o", frontName)
	if err := run(ctx, work, append(append(compiler, front...), "-ldl")...); err != nil {
		return err
	}
	if err := run(ctx, work, "go", "build", "-tags=verbs", "-buildmode=c-shared", "-trimpath", "-buildvcs=false",
		"-o", backName, "./capi/back"); err != nil {
		return err
	}
	return errors.Join(
		os.Rename(filepath.Join(work, backName), filepath.Join(folder, backName)),
		os.Rename(filepath.Join(work, frontName), filepath.Join(folder, frontName)))
}

func checkTools(ctx context.Context, compiler []string) error {
	if _, err := exec.LookPath("go"); err != nil {
		return errors.New("it needs Go, which is not on PATH; install Go from go.dev, or use a release archive, which has the library")
	}
	if _, err := exec.LookPath(compiler[0]); err != nil {
		return fmt.Errorf("it needs the C compiler %s; run: sudo apt-get install gcc", compiler[0])
	}
	probe := slices.Concat(compiler, []string{"-E", "-include", "infiniband/verbs.h", "-x", "c", "-o", os.DevNull, os.DevNull})
	if err := run(ctx, "", probe...); err != nil {
		return fmt.Errorf("it needs infiniband/verbs.h; run: sudo apt-get install libibverbs-dev\n%w", err)
	}
	return nil
}

func run(ctx context.Context, dir string, words ...string) error {
	cmd := exec.CommandContext(ctx, words[0], words[1:]...)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), "CGO_ENABLED=1", "GOWORK=off", "GOFLAGS=-mod=mod", "GOOS="+runtime.GOOS, "GOARCH="+runtime.GOARCH)
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", words[0], err, output)
	}
	return nil
}
