package bench

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func sample(rate, cycles, lead, latency float64) Result {
	r := Result{Section: "adapter", Title: "Title", Tables: []Table{{Title: "Latency", Columns: []string{"bytes", "SEND"}, senses: []sense{lowerIsBetter}}}}
	r.add(Figure{Name: "Rate", Value: rate, Unit: "Gb/s", AtLeast: new(1.0)})
	r.add(Figure{Name: "Added", Value: cycles, Unit: "cycles"})
	r.add(Figure{Name: "Lead", Value: lead, AtLeast: new(1.0), difference: true})
	r.Tables[0].add(8, latency)
	r.Tables[0].add(16, notApplicable)
	return r
}

func TestOnlyAWorseMeasureIsALoss(t *testing.T) {
	lost := func(now Result, tolerance float64) bool {
		now.against(sample(100, 60, 10, 2000), tolerance)
		return now.Comparison.Lost()
	}
	assert.False(t, lost(sample(100, 60, 10, 2000), 0))
	assert.False(t, lost(sample(101, 59, 5, 1996), 0))
	assert.True(t, lost(sample(99.9, 60, 10, 2000), 0))
	assert.True(t, lost(sample(100, 61, 10, 2000), 1))
	assert.True(t, lost(sample(100, 60, 10, 2004), 0))
	assert.False(t, lost(sample(99.9, 60, 10, 2004), 1))
	assert.True(t, lost(sample(100, 60, 10, notApplicable), 100), "a measure has gone")
}

func TestChangesArePrinted(t *testing.T) {
	now := sample(101, 63, 10, 2000)
	now.against(sample(100, 60, 10, 2000), 0)
	var text strings.Builder
	require.NoError(t, now.Print(&text))
	assert.Contains(t, text.String(), `
  Against the saved run: 2 changed, 2 unchanged
  Saved  Now  Change        Measure
  100    101  +1.00%        Rate, Gb/s
  60     63   +5.00%  LOST  Added, cycles
`)
}

func TestSavedRunsAreChecked(t *testing.T) {
	read := func(text string) ([]Result, error) {
		file := filepath.Join(t.TempDir(), "saved.json")
		require.NoError(t, os.WriteFile(file, []byte(text), 0o600))
		return ReadSaved(file)
	}
	_, err := read("The adapter, in simulated time\n")
	require.ErrorContains(t, err, "saved.json is not the output of hcasim bench --json")
	_, err = read(`[{"section": "simulator", "figures": [{"name": "Speed", "value": 1}]}, {"section": "adapter"}]`)
	require.ErrorContains(t, err, "holds no benchmark in simulated time")

	text, err := json.Marshal([]Result{sample(1, 2, 3, 4)})
	require.NoError(t, err)
	saved, err := read("\ufeff" + string(text) + "\r\n")
	require.NoError(t, err)
	_, err = Run(t.Context(), Options{Saved: saved, Sections: []string{"sizes"}})
	assert.ErrorContains(t, err, `"sizes" cannot be compared; of the benchmarks in simulated time, the saved run has adapter`)
}
