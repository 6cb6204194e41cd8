package regress

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/tb/internal/scenario"
)

func TestWithoutAWaveformTheOtherTracesAreKept(t *testing.T) {
	s, err := scenario.Parse("one.yaml", []byte("steps: [{node: a, post: write, size: 8}, {settle: true}]"))
	require.NoError(t, err)
	o := Options{Out: t.TempDir()}
	dir := filepath.Join(o.Out, "seed-1")
	require.NoError(t, os.MkdirAll(filepath.Join(dir, waveFile), 0o700))

	err = o.save(t.Context(), s, &Failure{Rule: "cqe"})
	require.ErrorContains(t, err, "seed 1 has no waveform")
	require.ErrorContains(t, err, waveFile)
	for _, name := range []string{pcapFile, timelineFile} {
		text, err := os.ReadFile(filepath.Join(dir, name))
		require.NoError(t, err)
		require.Greater(t, len(text), 100, name)
	}
}
