package capi

import (
	"cmp"
	"context"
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
	"github.com/hcasim/hcasim/internal/cache"
)

// The front is preloaded, and loads the back from its own folder. libfabric loads the provider, which needs the front.
const (
	providerName = "libhcasim-fi.so"
	frontName    = "libhcasim-verbs.so"
	backName     = "libhcasim-driver.so"
)

// ClockName is the library beside the front that is preloaded too under a simulated clock.
const ClockName = "libhcasim-clock.so"

// providerHeader comes with libfabric-dev. Without that the library lacks the provider, and is built again once it is there.
const providerHeader = "rdma/providers/fi_prov.h"

// Find returns the path of the library to preload. It takes the one in lib
// beside the executable, or else the one in the cache, which it builds if need be.
func Find(ctx context.Context, log io.Writer) (string, error) {
	l, err := load()
	if err != nil {
		return "", err
	}
	if executable, err := os.Executable(); err == nil {
		folder := l.shippedIn(filepath.Dir(executable))
		if whole, err := cache.Whole(folder); whole || err != nil {
			return filepath.Join(folder, frontName), err
		}
		if _, err := os.Stat(folder); err == nil {
			fmt.Fprintf(log, "hcasim: the library in %s is damaged; unpack the archive again\n", folder)
		}
	}
	folder, err := cache.Get(ctx, l.localKey(), func(w *cache.Workshop) ([]string, error) {
		fmt.Fprintln(log, "hcasim: building the libibverbs library, once")
		products, err := l.build(ctx, w)
		if errors.Is(err, errNoLibfabric) {
			fmt.Fprintln(log, "hcasim:", err)
			err = nil
		}
		return products, err
	})
	if err != nil {
		return "", fmt.Errorf("building the libibverbs library: %w", err)
	}
	return filepath.Join(folder, frontName), nil
}

// Prebuild puts the library where an hcasim executable in dir finds it.
func Prebuild(ctx context.Context, dir string) error {
	l, err := load()
	if err != nil {
		return err
	}
	return cache.Install(l.shippedIn(dir), func(w *cache.Workshop) ([]string, error) { return l.build(ctx, w) })
}

// A library is the sources, without their tests, and the commands that build them.
type library struct {
	sources                      map[string][]byte
	compiler                     []string
	front, clock, back, provider []string
}

func load() (*library, error) {
	shared := []string{"-std=gnu2x", "-D_GNU_SOURCE", "-O2", "-g", "-fPIC", "-fvisibility=hidden", "-fexceptions", "-shared", "-pthread", "-o"}
	l := &library{
		sources:  map[string][]byte{},
		compiler: strings.Fields(cmp.Or(strings.TrimSpace(os.Getenv("CC")), "gcc")),
		front:    slices.Concat(shared, []string{frontName}),
		provider: slices.Concat(shared, []string{providerName}),
		// It starts first, since other libraries read clocks as they start. Its hooks take the null pointers that the kernel does.
		clock: slices.Concat(shared, []string{ClockName, "-fno-delete-null-pointer-checks", "-Wl,-z,initfirst,-z,now"}),
		back:  []string{"go", "build", "-tags=verbs", "-buildmode=c-shared", "-trimpath", "-buildvcs=false", "-o", backName, "./capi/back"},
	}
	err := fs.WalkDir(hcasim.LibrarySources, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || strings.HasSuffix(path, "_test.go") || strings.Contains(path, "/testdata/") {
			return err
		}
		if strings.HasPrefix(path, "capi/verbs/") || strings.HasPrefix(path, "capi/rdmacm/") {
			switch filepath.Ext(path) {
			case ".c":
				l.front = append(l.front, path)
			case ".map":
				l.front = append(l.front, "-Wl,--version-script="+path)
			}
		}
		if strings.HasPrefix(path, "capi/fabric/") && filepath.Ext(path) == ".c" {
			l.provider = append(l.provider, path)
		}
		if strings.HasPrefix(path, "capi/clock/") && filepath.Ext(path) == ".c" {
			l.clock = append(l.clock, path)
		}
		l.sources[path], err = hcasim.LibrarySources.ReadFile(path)
		return err
	})
	l.front, l.clock = append(l.front, "-ldl"), append(l.clock, "-ldl")
	l.provider = append(l.provider, "-L.", "-l:"+frontName, "-Wl,-rpath,$ORIGIN", "-lfabric")
	return l, err
}

// key changes with the sources, so that an executable never takes another version's library.
func (l *library) key() *cache.Key {
	key := cache.NewKey("verbs-"+runtime.GOARCH, l.sources)
	key.Words(slices.Concat(l.front, l.clock, l.back, l.provider)...)
	return key
}

func (l *library) shippedIn(dir string) string { return filepath.Join(dir, "lib", l.key().String()) }

// localKey adds this machine's tools.
func (l *library) localKey() *cache.Key {
	key := l.key()
	key.Words(l.compiler...)
	key.Tools(l.compiler[1:]...) // as in CC="ccache gcc"
	key.Compiler(l.compiler[0])
	key.Tools("go", "/usr/include/"+providerHeader, "/usr/local/include/"+providerHeader)
	key.Variables("CGO_CFLAGS", "CGO_CPPFLAGS", "CGO_LDFLAGS", "GOROOT", "GOTOOLCHAIN", "GOEXPERIMENT", "GOAMD64", "GOARM64", "GOFIPS140")
	return key
}

func (l *library) build(ctx context.Context, w *cache.Workshop) ([]string, error) {
	w.Env = append(w.Env, "CGO_ENABLED=1", "GOWORK=off", "GOFLAGS=-mod=mod", "GOOS="+runtime.GOOS, "GOARCH="+runtime.GOARCH)
	if err := l.checkTools(ctx, w); err != nil {
		return nil, err
	}
	if err := cache.WriteFiles(w.Dir, l.sources); err != nil {
		return nil, err
	}
	for _, words := range [][]string{slices.Concat(l.compiler, l.front), slices.Concat(l.compiler, l.clock), l.back} {
		if err := run(ctx, w, words); err != nil {
			return nil, err
		}
	}
	if err := l.include(ctx, w, "capi/fabric/provider.h"); errors.As(err, new(*exec.ExitError)) {
		return []string{frontName, ClockName, backName}, errNoLibfabric
	}
	return []string{frontName, ClockName, backName, providerName}, run(ctx, w, slices.Concat(l.compiler, l.provider))
}

var errNoLibfabric = errors.New("the libfabric provider needs the headers of libfabric 1.17 or later; to have it, run: sudo apt-get install libfabric-dev")

func (l *library) include(ctx context.Context, w *cache.Workshop, header string) error {
	return run(ctx, w, slices.Concat(l.compiler, []string{"-E", "-include", header, "-x", "c", "-o", os.DevNull, os.DevNull}))
}

func (l *library) checkTools(ctx context.Context, w *cache.Workshop) error {
	if _, err := exec.LookPath("go"); err != nil {
		return errors.New("it needs Go, which is not on PATH; install Go from go.dev, or use a release archive, which has the library")
	}
	if _, err := exec.LookPath(l.compiler[0]); err != nil {
		return fmt.Errorf("it needs the C compiler %s; run: sudo apt-get install gcc", l.compiler[0])
	}
	err := l.include(ctx, w, "infiniband/verbs.h")
	if errors.As(err, new(*exec.ExitError)) {
		return fmt.Errorf("it needs infiniband/verbs.h; run: sudo apt-get install libibverbs-dev\n%w", err)
	}
	return err
}

func run(ctx context.Context, w *cache.Workshop, words []string) error {
	if output, err := w.Run(ctx, words...); err != nil {
		return fmt.Errorf("%s: %w%s", words[0], err, strings.TrimRight("\n"+output, "\n"))
	}
	return nil
}
