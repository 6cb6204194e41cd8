// Package verilate compiles RTL and C++ with Verilator, and caches the result
// under a hash of everything that went into it.
package verilate

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// Spec describes one build.
type Spec struct {
	Sources Sources
	// Top names the top module. Its C++ class is Vtop.
	Top    string
	Params map[string]int
	// Extra maps file names to C++ sources and headers, or to more SystemVerilog.
	Extra map[string][]byte
	// Flags are more arguments for Verilator.
	Flags []string
	// RuntimeFlags are more arguments for g++, for Verilator's own library alone.
	RuntimeFlags string
	// Shared makes a shared object in place of a program.
	Shared bool
	// Quick compiles sooner, to run slower.
	Quick bool
	// Log, if set, gets a line when the cache lacks the result.
	Log io.Writer
}

const product = "product"

var identifier = regexp.MustCompile(`^[A-Za-z_]\w*$`)

// Build returns the path of the program or shared object, building it if the
// cache lacks it. Processes that ask at once share one build.
func Build(ctx context.Context, spec Spec) (string, error) {
	for name := range spec.Params {
		if !identifier.MatchString(name) {
			return "", fmt.Errorf("%q is not the name of a parameter", name)
		}
	}
	spec.Params = spec.Sources.WithoutDefaults(spec.Top, spec.Params)
	key, err := spec.key()
	if err != nil {
		return "", err
	}
	return cached(ctx, key, func(result string) error { return spec.build(ctx, result) })
}

func (s Spec) files() map[string][]byte {
	files := map[string][]byte{}
	maps.Copy(files, s.Sources.Files)
	maps.Copy(files, s.Extra)
	return files
}

func (s Spec) key() (string, error) {
	hash := sha256.New()
	for _, tool := range []string{"verilator", "g++", "make"} {
		identity, err := identify(tool)
		if err != nil {
			return "", err
		}
		fmt.Fprintln(hash, identity)
	}
	fmt.Fprintf(hash, "%q %q %q\n", os.Getenv("VERILATOR_ROOT"), s.verilatorFlags(), s.makeFlags())
	files := s.files()
	for _, name := range slices.Sorted(maps.Keys(files)) {
		fmt.Fprintf(hash, "%q %d\n", name, len(files[name]))
		hash.Write(files[name])
	}
	return fmt.Sprintf("%x", hash.Sum(nil)[:12]), nil
}

const howToInstall = "On Debian or Ubuntu, run: sudo apt-get install verilator g++ make zlib1g-dev liblz4-dev"

var missingHeader = regexp.MustCompile(`(zlib|lz4)\.h: No such file`)

// identify tells versions of a tool apart by its file: asking Verilator for its
// version takes longer than a small simulation.
func identify(tool string) (string, error) {
	file, err := exec.LookPath(tool)
	if err != nil {
		return "", fmt.Errorf("%s is not installed, or not on PATH. %s", tool, howToInstall)
	}
	if file, err = filepath.EvalSymlinks(file); err != nil {
		return "", err
	}
	info, err := os.Stat(file)
	if err != nil {
		return "", err
	}
	return fmt.Sprint(file, info.Size(), info.ModTime().Unix()), nil
}

func (s Spec) verilatorFlags() []string {
	flags := []string{
		"--cc", "--exe", "--prefix", "Vtop", "--top-module", s.Top, "--Mdir", "obj", "-o", product,
		"--assert", "-Wno-fatal", "-O3", "--x-assign", "fast", "--x-initial", "unique",
		"--output-split", "15000", "--output-split-cfuncs", "2000", "-CFLAGS", "-std=gnu++17 -I..",
	}
	if runtime.GOARCH == "amd64" {
		// Wide temporaries are zeroed in every cycle, and g++ would start a slow "rep stos" for each.
		// Each eval also looks up thread-local state, which descriptors make cheaper in a shared object.
		flags = append(flags, "-CFLAGS", "-mstringop-strategy=libcall -mtls-dialect=gnu2")
	}
	if s.Shared {
		flags = append(flags, "-CFLAGS", "-fPIC -fvisibility=hidden -fno-plt", "-LDFLAGS", "-shared")
	}
	return slices.Concat(flags, s.parameterFlags("-G"), s.Flags)
}

func (s Spec) parameterFlags(prefix string) []string {
	var flags []string
	for _, name := range slices.Sorted(maps.Keys(s.Params)) {
		flags = append(flags, fmt.Sprintf("%s%s=%d", prefix, name, s.Params[name]))
	}
	return flags
}

func (s Spec) makeFlags() []string {
	optimize := "-O2"
	if s.Quick {
		optimize = "-Og"
	}
	// verilated.mk names the compiler that Verilator was packaged with, which need not be here.
	return []string{
		"-s", "-C", "obj", "-f", "Vtop.mk", "CXX=g++", "LINK=g++", "AR=ar",
		"OPT_FAST=" + optimize, "OPT_GLOBAL=-O2 " + s.RuntimeFlags,
	}
}

// build works on a copy with relative paths, so that an edit during the build
// cannot spoil the cache, and ccache knows the files that an edit left alone.
func (s Spec) build(ctx context.Context, result string) error {
	if s.Log != nil {
		what := strings.Join(append([]string{s.Top}, s.parameterFlags("")...), " ")
		fmt.Fprintf(s.Log, "building %s with Verilator; later runs find it cached\n", what)
	}
	dir, err := os.MkdirTemp("", "hcasim-build-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()

	files := s.files()
	if err := WriteFiles(dir, files); err != nil {
		return err
	}
	arguments := s.verilatorFlags()
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if isHeader(name) {
			arguments = append(arguments, "-I"+path.Dir(name))
		} else if path.Ext(name) == ".cpp" {
			arguments = append(arguments, name)
		}
	}
	if err := s.run(ctx, dir, "verilator", append(arguments, Ordered(files)...)); err != nil {
		return err
	}
	arguments = append(s.makeFlags(), "-j", strconv.Itoa(runtime.GOMAXPROCS(0)), "OBJCACHE=")
	if _, err := exec.LookPath("ccache"); err == nil {
		arguments = append(arguments, "OBJCACHE=ccache")
	}
	if err := s.run(ctx, dir, "make", arguments); err != nil {
		return err
	}
	built, err := os.ReadFile(filepath.Join(dir, "obj", product))
	if err != nil {
		return err
	}
	return os.WriteFile(result, built, 0o700)
}

func (s Spec) run(ctx context.Context, dir, tool string, arguments []string) error {
	cmd := exec.CommandContext(ctx, tool, arguments...)
	cmd.Dir = dir
	// The flags of a make that runs us are not for this one.
	cmd.Env = append(os.Environ(), "MAKEFLAGS=", "MFLAGS=")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = time.Second
	output, err := cmd.CombinedOutput()
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	why := s.Sources.Locate(excerpt(string(output)))
	if missingHeader.Match(output) {
		why += "\n" + howToInstall
	}
	return fmt.Errorf("%s could not build %s (%w):\n%s", tool, s.Top, err, why)
}

// excerpt keeps a screenful from the first error on, which warnings would otherwise bury.
func excerpt(output string) string {
	const most = 40
	lines := strings.Split(strings.TrimSpace(output), "\n")
	if first := slices.IndexFunc(lines, func(line string) bool {
		return strings.HasPrefix(line, "%Error") || strings.Contains(line, "error: ")
	}); first > 0 {
		lines = lines[first:]
	}
	if len(lines) > most {
		lines = append(lines[:most], fmt.Sprintf("(%d more lines)", len(lines)-most))
	}
	return strings.Join(lines, "\n")
}
