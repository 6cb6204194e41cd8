// Package verilate compiles RTL and C++ with Verilator, and caches the result
// under a hash of everything that went into it.
package verilate

import (
	"context"
	"errors"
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

	"github.com/hcasim/hcasim/internal/activity"
	"github.com/hcasim/hcasim/internal/cache"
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
	// Edits are made in turn to each file that Verilator writes.
	Edits []Edit
	// RuntimeFlags are more arguments for g++, for Verilator's own library alone.
	RuntimeFlags string
	// Shared makes a shared object in place of a program.
	Shared bool
	// Quick compiles sooner, to run slower.
	Quick bool
	// Sparse runs in each cycle only what can change, if package activity can follow the design.
	Sparse bool
	// Log, if set, gets a line when the cache lacks the result.
	Log io.Writer
}

const product = "product"

// cores is read before a program can raise it for reasons of its own.
var cores = runtime.GOMAXPROCS(0)

// An Error says that a build failed, for whatever reason: nothing was simulated.
type Error struct{ error }

func (e Error) Unwrap() error { return e.error }

// Build returns the path of the program or shared object, building it if the
// cache lacks it. Processes that ask at once share one build.
func Build(ctx context.Context, spec Spec) (string, error) {
	j, err := spec.plan()
	if err != nil {
		return "", Error{err}
	}
	entry, err := cache.Get(ctx, j.key(), func(w *cache.Workshop) ([]string, error) {
		return []string{filepath.Join("obj", product)}, j.build(ctx, w)
	})
	if err != nil {
		return "", Error{err}
	}
	return filepath.Join(entry, product), nil
}

// A job is a Spec worked out into files and arguments.
type job struct {
	Spec
	files     map[string][]byte
	arguments []string
}

var identifier = regexp.MustCompile(`^[A-Za-z_]\w*$`)

const howToInstall = "On Debian or Ubuntu, run: sudo apt-get install verilator g++ make zlib1g-dev liblz4-dev"

func (s Spec) plan() (*job, error) {
	for name := range s.Params {
		if !identifier.MatchString(name) {
			return nil, fmt.Errorf("%q is not the name of a parameter", name)
		}
	}
	for _, tool := range []string{"verilator", "g++", "make"} {
		if _, err := exec.LookPath(tool); err != nil {
			return nil, fmt.Errorf("%s is not installed, or not on PATH. %s", tool, howToInstall)
		}
	}
	design, err := s.Sources.with(s.Extra).Select(s.Top)
	if err != nil {
		return nil, err
	}
	s.Params = design.withoutDefaults(s.Params)
	j := &job{Spec: s, files: design.Files, arguments: s.verilatorFlags()}
	for _, define := range design.Defines {
		j.arguments = append(j.arguments, "-D"+define)
	}
	for _, dir := range design.IncludeDirs {
		j.arguments = append(j.arguments, "-I"+dir)
	}
	for _, name := range slices.Sorted(maps.Keys(s.Extra)) {
		if j.files[name] = s.Extra[name]; path.Ext(name) == ".cpp" {
			j.arguments = append(j.arguments, name)
		}
	}
	j.arguments = append(j.arguments, design.Units...)
	return j, nil
}

func (j *job) key() *cache.Key {
	key := cache.NewKey("model", j.files)
	key.Words(j.arguments...)
	key.Words(j.makeFlags()...)
	for _, edit := range j.edits() {
		key.Words(edit.Pattern.String(), edit.Replacement)
	}
	if j.Sparse {
		key.Words(activity.Version())
	}
	key.Compiler("g++")
	// The command is a script, which runs verilator_bin.
	key.Tools("make", "verilator", "verilator_bin")
	if root := os.Getenv("VERILATOR_ROOT"); root != "" {
		key.Tools(filepath.Join(root, "bin", "verilator_bin"))
	}
	key.Variables("VERILATOR_ROOT", "VERILATOR_BIN", "VERILATOR_TEST_FLAGS",
		// What verilated.mk takes from the environment.
		"CXXFLAGS", "CPPFLAGS", "LDFLAGS", "LDLIBS", "LOADLIBES", "LIBS", "SC_LIBS", "OPT", "M32", "USER_CPPFLAGS", "USER_LDFLAGS", "USER_LDLIBS")
	return key
}

func (s Spec) verilatorFlags() []string {
	flags := []string{
		"--cc", "--exe", "--prefix", "Vtop", "--top-module", s.Top, "--Mdir", "obj", "-o", product,
		"--assert", "-Wno-fatal", "-O3", "--x-assign", "fast", "--x-initial", "unique",
		"--output-split", "15000", "--output-split-cfuncs", "2000", "-CFLAGS", "-std=gnu++17 -I..",
		// Some files may have a `timescale and delays. The harness drives the clock, in picoseconds.
		"--no-timing", "--timescale-override", "/1ps", "-Wno-TIMESCALEMOD",
		"-Werror-MODDUP",
	}
	if runtime.GOARCH == "amd64" {
		// Wide temporaries are zeroed in every cycle, and g++ would start a slow "rep stos" for each.
		flags = append(flags, "-CFLAGS", "-mstringop-strategy=libcall")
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
	// verilated.mk names the compiler that Verilator was packaged with, which need not be here.
	flags := []string{"-s", "-C", "obj", "-f", "Vtop.mk", "CXX=g++", "LINK=g++", "AR=ar"}
	if s.Quick {
		return append(flags, "OPT_FAST=-Og", "OPT_GLOBAL=-Og "+s.RuntimeFlags)
	}
	return append(flags, "OPT_FAST=-O2", "OPT_GLOBAL=-O2 "+s.RuntimeFlags)
}

// build works on a copy with relative paths, so that an edit during the build
// cannot spoil the cache, and ccache knows the files that an edit left alone.
func (j *job) build(ctx context.Context, w *cache.Workshop) error {
	if j.Log != nil {
		what := strings.Join(append([]string{j.Top}, j.parameterFlags("")...), " ")
		fmt.Fprintf(j.Log, "building %s with Verilator; later runs find it cached\n", what)
	}
	if err := cache.WriteFiles(w.Dir, j.files); err != nil {
		return err
	}
	if err := j.generate(ctx, w); err != nil {
		return err
	}
	return j.compile(ctx, w)
}

// generate leaves the model's C++ in obj: rewritten if that is asked for and possible, and otherwise Verilator's own.
func (j *job) generate(ctx context.Context, w *cache.Workshop) error {
	if !j.Sparse {
		return j.run(ctx, w, "verilator", j.arguments)
	}
	if err := j.run(ctx, w, "verilator", slices.Concat(j.arguments, activity.Flags)); err != nil {
		return err
	}
	dir := filepath.Join(w.Dir, "obj")
	err := activity.Rewrite(dir)
	if !errors.As(err, new(activity.Unknown)) {
		return err
	}
	if j.Log != nil {
		fmt.Fprintf(j.Log, "this model will run all of %s in every cycle, which is slower, because of %v\n", j.Top, err)
	}
	// The compiler would take minutes over functions that are not split.
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	return j.run(ctx, w, "verilator", j.arguments)
}

func (j *job) compile(ctx context.Context, w *cache.Workshop) error {
	if err := applyEdits(filepath.Join(w.Dir, "obj"), j.edits()); err != nil {
		return err
	}
	arguments := append(j.makeFlags(), "-j", strconv.Itoa(cores), "OBJCACHE=")
	// Reading the headers again for each file would cost a quick build more than a second core saves.
	if j.Quick && cores <= 2 {
		arguments = append(arguments, "VM_PARALLEL_BUILDS=0")
	}
	if _, err := exec.LookPath("ccache"); err == nil {
		arguments = append(arguments, "OBJCACHE=ccache")
	}
	return j.run(ctx, w, "make", arguments)
}

// hints are the ways out of some errors.
var hints = []struct {
	cause *regexp.Regexp
	text  string
}{
	{regexp.MustCompile(`(zlib|lz4)\.h: No such file`), howToInstall},
	{regexp.MustCompile(`ccache: error`), "Set CCACHE_DISABLE=1 to build without ccache."},
	{regexp.MustCompile(`Cannot find file containing (module|interface)`), "Put its file in the RTL directory, or name it in the file list."},
	{regexp.MustCompile(`Cannot find include file`), "Put it in the RTL directory, or name its folder with +incdir+ in a file list."},
	{regexp.MustCompile(`Define or directive not defined`), "Include the file that defines the macro, or give --define NAME=VALUE."},
	{regexp.MustCompile(`%Error-NOTIMING|%Error-UNSUPPORTED`), "Put what only another simulator can run under `ifndef VERILATOR."},
}

func (j *job) run(ctx context.Context, w *cache.Workshop, tool string, arguments []string) error {
	output, err := w.Run(ctx, append([]string{tool}, arguments...)...)
	if err == nil || ctx.Err() != nil {
		return err
	}
	if !errors.As(err, new(*exec.ExitError)) {
		return fmt.Errorf("%s could not build %s: %w", tool, j.Top, err)
	}
	why := j.Sources.Locate(excerpt(output))
	for _, hint := range hints {
		if hint.cause.MatchString(output) {
			why += "\n" + hint.text
		}
	}
	return fmt.Errorf("%s could not build %s (%w):\n%s", tool, j.Top, err, why)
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
