package verilate

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func sourcesOf(t *testing.T, files map[string]string) (Sources, string) {
	dir := filepath.Join(t.TempDir(), "my rtl")
	for name, text := range files {
		require.NoError(t, WriteFiles(dir, map[string][]byte{name: []byte(text)}))
	}
	sources, err := ReadSources(dir)
	require.NoError(t, err)
	return sources, dir
}

type lineCounter struct{ atomic.Int32 }

func (c *lineCounter) Write(p []byte) (int, error) {
	c.Add(1)
	return len(p), nil
}

func TestSimultaneousBuildsAreOne(t *testing.T) {
	t.Setenv("HCASIM_CACHE", filepath.Join(t.TempDir(), "a cache"))
	sources, _ := sourcesOf(t, map[string]string{
		"a_top.sv":    "module top #(parameter int N = 1) (output int value); assign value = N * b_pkg::B; endmodule",
		"b_pkg.sv":    "package b_pkg; localparam int B = c_pkg::C + 1; endpackage",
		"c/c_pkg.sv":  "`include \"six.svh\"\npackage c_pkg; localparam int C = `SIX; endpackage",
		"inc/six.svh": "`define SIX 6",
	})
	var builds lineCounter
	spec := Spec{Sources: sources, Top: "top", Params: map[string]int{"N": 6}, Log: &builds, Extra: map[string][]byte{
		"main.cpp": []byte("#include \"Vtop.h\"\nint main() { Vtop top; top.eval(); printf(\"%d\", top.value); }"),
	}}
	var builders sync.WaitGroup
	for range 3 {
		builders.Go(func() {
			program, err := Build(t.Context(), spec)
			assert.NoError(t, err)
			// Another builder's fork may hold the file open for writing just now.
			assert.Eventually(t, func() bool {
				output, _ := exec.Command(program).Output()
				return string(output) == "42"
			}, time.Minute, 10*time.Millisecond)
		})
	}
	builders.Wait()
	assert.EqualValues(t, 1, builds.Load())
}

func TestKeyCoversEveryInput(t *testing.T) {
	const text = "module top #(\n  parameter int unsigned N = 512,  // width = 3,\n  parameter bit M = 1\n); endmodule"
	sources, _ := sourcesOf(t, map[string]string{"top.sv": text})
	edited, _ := sourcesOf(t, map[string]string{"top.sv": text + " "})
	keys := map[string]bool{}
	specs := []Spec{
		{Sources: sources}, {Sources: edited}, {Sources: sources, Top: "other"}, {Sources: sources, Quick: true},
		{Sources: sources, Shared: true}, {Sources: sources, Params: map[string]int{"N": 1}},
		{Sources: sources, Flags: []string{"--trace"}}, {Sources: sources, Extra: map[string][]byte{"a.h": nil}},
	}
	for _, spec := range specs {
		key, err := spec.key()
		require.NoError(t, err)
		keys[key] = true
	}
	assert.Len(t, keys, len(specs))
	assert.Equal(t, map[string]int{"M": 0}, sources.WithoutDefaults("top", map[string]int{"N": 512, "M": 0}))
}

func TestSyntaxErrorNamesTheUsersFile(t *testing.T) {
	t.Setenv("HCASIM_CACHE", t.TempDir())
	sources, dir := sourcesOf(t, map[string]string{"sub/top.sv": "module top;\n  wire wire;\nendmodule\n"})
	_, err := Build(t.Context(), Spec{Sources: sources, Top: "top"})
	assert.ErrorContains(t, err, "%Error: "+dir+"/sub/top.sv:2:8: syntax error")
}

func TestMissingToolNamesItsPackage(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	_, err := Build(t.Context(), Spec{})
	assert.ErrorContains(t, err, "sudo apt-get install verilator")
}

func TestBadDirectories(t *testing.T) {
	dir := t.TempDir()
	_, err := ReadSources(dir)
	assert.ErrorContains(t, err, "holds no .sv file")
	_, err = ReadSources(filepath.Join(dir, "absent"))
	assert.ErrorIs(t, err, os.ErrNotExist)

	huge := filepath.Join(dir, "huge.sv")
	require.NoError(t, os.WriteFile(huge, nil, 0o600))
	require.NoError(t, os.Truncate(huge, maxSourceBytes+1))
	_, err = ReadSources(dir)
	assert.ErrorContains(t, err, "larger than 64 MiB")
	_, err = ReadSources(huge)
	assert.ErrorContains(t, err, "is a file")
}

func TestCacheKeepsOnlyWholeAndRecentFiles(t *testing.T) {
	t.Setenv("HCASIM_CACHE", t.TempDir())
	write := func(path string) error { return os.WriteFile(path, nil, 0o600) }
	get := func(digit string, build func(string) error) (string, error) {
		return cached(t.Context(), strings.Repeat(digit, 24), build)
	}
	old, err := get("0", write)
	require.NoError(t, err)
	require.NoError(t, os.Chtimes(old, time.Time{}, time.Now().Add(-2*keepUnused)))

	for range 2 {
		_, err = get("1", func(path string) error {
			require.NoError(t, write(path))
			return context.Canceled
		})
		require.ErrorIs(t, err, context.Canceled, "half a build must not be found")
	}
	assert.NoFileExists(t, old)
}
