package main

import (
	"os"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const source = "module m;\n" +
	"  localparam int N = A + 1;\n" +
	"  assign y = a[i + 1] && b; // a || b\n" +
	"`ifndef SYNTHESIS\n" +
	"  assign check = a == b;\n" +
	"`endif\n" +
	"  always_ff @(posedge clk) q <= q + 1;\n" +
	"endmodule\n"

func TestOnlyLogicIsMutated(t *testing.T) {
	all := mutantsOf("m.sv", source)
	require.Len(t, all, 2)
	assert.Equal(t, "m.sv:3\n    - assign y = a[i + 1] && b;\n    + assign y = a[i + 1] || b;", all[0].String())
	assert.Contains(t, all[1].apply(source), "`endif\n  always_ff @(posedge clk) q <= q - 1;\nendmodule")
}

func TestModulesTakeTurns(t *testing.T) {
	all, modules, err := candidates(fstest.MapFS{
		"a.sv": {Data: []byte(source)}, "sub/b.sv": {Data: []byte(source)}, "pkg.sv": {Data: []byte("package p;\n x = a + b;\n")},
	})
	require.NoError(t, err)
	assert.Equal(t, 2, modules)
	var files []string
	for _, m := range all {
		files = append(files, m.File)
	}
	assert.Equal(t, []string{"a.sv", "sub/b.sv", "a.sv", "sub/b.sv"}, files)
}

func TestJournalRetriesSurvivorsOfAnotherRegression(t *testing.T) {
	dir, sources, mutants := t.TempDir(), fstest.MapFS{"m.sv": {Data: []byte(source)}}, mutantsOf("m.sv", source)
	known := func(seeds int) (found []bool) {
		j, err := openJournal(dir, sources, os.Args[0], seeds)
		require.NoError(t, err)
		for i, outcome := range []string{caught, survived} {
			_, ok := j.find(mutants[i])
			found = append(found, ok)
			require.NoError(t, j.add(mutants[i], verdict{Outcome: outcome}))
		}
		return found
	}
	assert.Equal(t, []bool{false, false}, known(10))
	assert.Equal(t, []bool{true, true}, known(10))
	assert.Equal(t, []bool{true, false}, known(20))
	sources["m.sv"].Data = []byte(source + "\n")
	assert.Equal(t, []bool{false, false}, known(20))
}
