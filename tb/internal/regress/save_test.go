package regress

import (
	"context"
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
	require.NoError(t, os.MkdirAll(filepath.Join(dir, waveFile, "in the way"), 0o700))

	f := &Failure{Rule: "cqe"}
	err = o.save(t.Context(), s, f)
	require.Contains(t, f.String(), ": scenario.yaml, wire.pcap, timeline.json\n")
	require.ErrorContains(t, err, "seed 1 has no waveform")
	require.ErrorContains(t, err, waveFile)
	for _, name := range []string{pcapFile, timelineFile} {
		text, err := os.ReadFile(filepath.Join(dir, name))
		require.NoError(t, err)
		require.Greater(t, len(text), 100, name)
	}

	interrupted, interrupt := context.WithCancel(t.Context())
	interrupt()
	f = &Failure{Rule: "cqe"}
	require.ErrorIs(t, o.save(interrupted, s, f), context.Canceled)
	require.Contains(t, f.String(), ": scenario.yaml\n")
	require.NoFileExists(t, filepath.Join(dir, pcapFile), "that is the earlier run's")
}
