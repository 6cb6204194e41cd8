package verilate

import (
	"cmp"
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
	t.Setenv("TMPDIR", filepath.Join(filepath.Dir(os.Getenv("HCASIM_CACHE")), "a temp"))
	require.NoError(t, os.Mkdir(os.Getenv("TMPDIR"), 0o700))
	// One build tries, on Verilator itself, the habits that the other tests try on Select.
	_, dir := sourcesOf(t, map[string]string{
		"a top#1.sv":       "module top #(parameter int N = 1) (output int value); timed u(.a(N * b_pkg::B `PLUS), .b(value)); endmodule",
		"timed.v":          "\ufeff`timescale 1ns/1ns\r\nmodule timed(input [31:0] a, output [31:0] b);\r\nassign #1 b = a;\r\nendmodule",
		"b_pkg.sv":         "`define FILE \"one.svh\"\n`include `FILE\npackage b_pkg; localparam int B = c_pkg::C + `ONE; endpackage",
		"c/c_pkg.sv":       "`include \"deep/six.inc\"\npackage c_pkg; localparam int C = `SIX; endpackage",
		"inc/deep/six.inc": "`define SIX 6",
		"inc/one.svh":      "`define ONE 1",
		"tb/tb.sv":         "`include \"uvm_macros.svh\"\nmodule tb; top dut(); initial ##1 no such syntax; endmodule",
	})
	sources, err := ReadSources(dir, "PLUS=+ $bits(\"a\") + 50")
	require.NoError(t, err)
	var builds lineCounter
	spec := Spec{Sources: sources, Top: "top", Params: map[string]int{"N": 6}, Log: &builds, Extra: map[string][]byte{
		"main.cpp": []byte("#include \"Vtop.h\"\nint main() { Vtop top; top.eval(); printf(\"%d %d\", top.value, top.contextp()->timeprecision()); }"),
	}}
	var builders sync.WaitGroup
	for range 3 {
		builders.Go(func() {
			program, err := Build(t.Context(), spec)
			assert.NoError(t, err)
			// Another builder's fork may hold the file open for writing just now.
			assert.Eventually(t, func() bool {
				output, _ := exec.Command(program).Output()
				return string(output) == "100 -12"
			}, time.Minute, 10*time.Millisecond)
		})
	}
	builders.Wait()
	assert.EqualValues(t, 1, builds.Load())
}

func keyOf(t *testing.T, spec Spec) string {
	t.Helper()
	spec.Top = cmp.Or(spec.Top, "top")
	j, err := spec.plan()
	require.NoError(t, err)
	return j.key().String()
}

func TestKeyCoversEveryInput(t *testing.T) {
	const text = "module top #(\n  parameter int unsigned N = 512,  // width = 3,\n  parameter bit M = 1\n); endmodule module other; endmodule"
	sources, dir := sourcesOf(t, map[string]string{"top.sv": text})
	edited, _ := sourcesOf(t, map[string]string{"top.sv": text + " "})
	defined, err := ReadSources(dir, "X=1")
	require.NoError(t, err)
	var keys []string
	differs := func(what any, spec Spec) {
		key := keyOf(t, spec)
		assert.NotContains(t, keys, key, "%v", what)
		keys = append(keys, key)
	}
	for i, spec := range []Spec{
		{Sources: sources}, {Sources: edited}, {Sources: defined}, {Sources: sources, Top: "other"}, {Sources: sources, Quick: true},
		{Sources: sources, Shared: true}, {Sources: sources, Params: map[string]int{"N": 1}},
		{Sources: sources, Flags: []string{"--trace"}}, {Sources: sources, Extra: map[string][]byte{"a.h": nil}},
	} {
		differs(i, spec)
	}

	beside, _ := sourcesOf(t, map[string]string{"top.sv": "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"), "tb.sv": "module tb; endmodule"})
	assert.Equal(t, keys[0], keyOf(t, Spec{Sources: beside, Params: map[string]int{"N": 512}}), "none of that changes the model")

	for _, name := range []string{"CXXFLAGS", "CPPFLAGS", "LDFLAGS", "LDLIBS", "OPT", "USER_CPPFLAGS", "CPATH"} {
		t.Setenv(name, "-fsanitize=address")
		differs(name, Spec{Sources: sources})
	}
}

func TestADefaultThatAMacroChoosesIsNotAssumed(t *testing.T) {
	sources, _ := sourcesOf(t, map[string]string{
		"top.sv": "module top #(\n`ifdef A\nparameter N = 1,\n`else\nparameter N = 2,\n`endif\nparameter M = 3); endmodule",
	})
	design, err := sources.Select("top")
	require.NoError(t, err)
	for _, n := range []int{1, 2} {
		assert.Equal(t, map[string]int{"N": n}, design.withoutDefaults(map[string]int{"N": n, "M": 3}))
	}
}

func TestSyntaxErrorNamesTheUsersFile(t *testing.T) {
	t.Setenv("HCASIM_CACHE", t.TempDir())
	sources, dir := sourcesOf(t, map[string]string{"a sub/top.sv": "module top;\n  wire wire;\nendmodule\n"})
	_, err := Build(t.Context(), Spec{Sources: sources, Top: "top"})
	assert.ErrorContains(t, err, "%Error: "+dir+"/a sub/top.sv:2:8: syntax error")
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
