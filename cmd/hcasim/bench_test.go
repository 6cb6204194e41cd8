package main

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/tb/forcmd"
)

func TestBenchFailsOnALossAgainstASavedRun(t *testing.T) {
	var saved []forcmd.BenchResult
	require.NoError(t, json.Unmarshal([]byte(succeed(t, "bench", "--json", "inline")), &saved))
	*saved[0].Tables[0].Rows[0][1] -= 4 // as if it had once been a cycle faster
	text, err := json.Marshal(saved)
	require.NoError(t, err)
	file := tempFile(t, "saved.json", string(text))

	o := hcasim(t, "bench", "--compare", file)
	assert.Equal(t, 1, o.status, o.stderr)
	assert.Regexp(t, `Against the saved run: 1 changed, \d+ unchanged\n.*\n.* LOST  Write with immediate on the pcie host.*: gather, 0 bytes\n`, o.stdout)
	assert.NotContains(t, succeed(t, "bench", "--compare", file, "--tolerance", "1"), "LOST")
	assert.Equal(t, 2, hcasim(t, "bench", "--compare", file, "--tolerance", "NaN").status)
}
