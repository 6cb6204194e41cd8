package main

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestInfoPrintsLimitsAndTheInlineTable(t *testing.T) {
	out := succeed(t, "info")
	for _, line := range []string{`Data path +512 bits`, `Immediate data +yes`, `QP 1, .* +yes`, `Queue pairs +1024`, `Inline data +992 bytes on RC, 992 on UC, 992 on UD`,
		`FLUSH .* +yes`, `Resizing .* +yes`, `Pause frames, .* +yes`, `Early resends +yes`, `IP addresses +8`, `Memory windows +512`,
		`1 to 2 +32`, `15 to 30 +480`, `31 to 32 +992`} {
		assert.Regexp(t, "(?m)^"+line+"$", out)
	}
}

func TestInfoAsksTheBuild(t *testing.T) {
	var info map[string]any
	require.NoError(t, json.Unmarshal([]byte(succeed(t, "info", "--json", "--param", "IMMEDIATE=0")), &info))
	assert.Equal(t, []any{false, 512.0, 1024.0}, []any{info["immediate"], info["data_width"], info["max_qps"]})
	assert.Len(t, info["inline_by_sges"], 5)
}
