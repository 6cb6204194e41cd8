package activity_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/internal/verilate"
)

// run builds the design with its harness, in a cache of its own so that the log says how.
func run(t *testing.T, sparse bool, defines ...string) (lines []string, log string) {
	t.Setenv("HCASIM_CACHE", t.TempDir())
	sources, err := verilate.ReadSources("testdata", defines...)
	require.NoError(t, err)
	harness, err := os.ReadFile("testdata/hazards.cpp")
	require.NoError(t, err)
	var said strings.Builder
	program, err := verilate.Build(t.Context(), verilate.Spec{
		Sources: sources, Top: "hazards", Extra: map[string][]byte{"main.cpp": harness}, Sparse: sparse, Log: &said,
	})
	require.NoError(t, err)
	output, err := exec.CommandContext(t.Context(), program).Output()
	require.NoError(t, err)
	return strings.Split(string(output), "\n"), said.String()
}

func TestRewrittenModelGivesVerilatorsOutputsAndPrints(t *testing.T) {
	expected, _ := run(t, false)
	actual, log := run(t, true)
	assert.NotContains(t, log, "slower")
	require.Contains(t, strings.Join(expected, "\n"), "an even word")
	for i := range min(len(expected), len(actual)) {
		require.Equal(t, expected[i], actual[i], "line %d", i+1)
	}
	assert.Len(t, actual, len(expected))
}

func TestWhatCannotBeFollowedRunsAsVerilatorWroteIt(t *testing.T) {
	lines, log := run(t, true, "FOREIGN_CODE")
	assert.Regexp(t, `will run all of hazards in every cycle, which is slower, because of "std::puts"`, log)
	assert.Contains(t, lines, "from C")
}
