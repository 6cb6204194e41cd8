package timeline_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/tb/internal/scenario"
)

// curves returns the values of each counter of a trace, by node, name and unit.
func curves(t *testing.T, text string) map[string][]float64 {
	t.Helper()
	s, err := scenario.Parse("curves.yaml", []byte(text))
	require.NoError(t, err)
	var out bytes.Buffer
	_, err = scenario.Run(t.Context(), s, scenario.Options{Timeline: &out})
	require.NoError(t, err)
	var file struct {
		TraceEvents []struct {
			event
			Args map[string]any
		}
	}
	require.NoError(t, json.Unmarshal(out.Bytes(), &file))
	all := map[string][]float64{}
	for _, e := range file.TraceEvents {
		for unit, value := range e.Args {
			if name := fmt.Sprintf("%c %s %s", 'a'+e.PID-1, e.Name, unit); e.Ph == "C" {
				all[name] = append(all[name], value.(float64))
			}
		}
	}
	return all
}

func TestQueuesPausesAndRatesAreCurves(t *testing.T) {
	const steps = "steps: [{node: a, post: write, size: 500000}, {settle: true}]"
	assert.Empty(t, curves(t, steps))

	limited := curves(t, "qp: {rate_limit: 20000000}\n"+steps)["a QP 0x400 Gb/s"]
	require.Greater(t, len(limited), 10)
	assert.InDelta(t, 20, limited[5], 2)
	assert.Zero(t, limited[len(limited)-1])

	paused := curves(t, "link: {pfc: true, queue: 65536}\nnodes: [a, {name: b, gbps: 25}]\n"+steps)
	require.Greater(t, len(paused["a priority 0 paused"]), 4)
	assert.Equal(t, []float64{1, 0, 1, 0}, paused["a priority 0 paused"][:4])
	assert.InDelta(t, 48<<10, slices.Max(paused["b switch queue bytes"]), 16<<10)
}
