package regress

import (
	"context"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/tb/internal/scenario"
)

func firstSeeds(t *testing.T, count int) []uint64 {
	t.Helper()
	seeds, err := new(Shard).Seeds(1, count)
	require.NoError(t, err)
	return seeds
}

func TestFixedSeeds(t *testing.T) {
	for _, c := range []struct {
		params cosim.Params
		seeds  int
	}{{nil, 30}, {cosim.Params{"DATA_WIDTH": 64}, 5}, {cosim.Params{"IMMEDIATE": 0}, 3}} {
		results, err := Run(t.Context(), Options{Sim: cosim.Config{Params: c.params}, Seeds: firstSeeds(t, c.seeds), Jobs: 2})
		require.NoError(t, err)
		require.Len(t, results, c.seeds)
		for _, r := range results {
			assert.Nil(t, r.Failure, "hcasim regress --seed %d, with the parameters [%v]: %v", r.Seed, c.params, r.Failure)
		}
	}
}

// Each file in testdata is the shrunk scenario of a fault that the regression has found.
func TestFaultsFound(t *testing.T) {
	files, err := filepath.Glob("testdata/*.yaml")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			s, err := scenario.Load(file)
			require.NoError(t, err)
			result, err := scenario.Run(t.Context(), s, scenario.Options{})
			require.NoError(t, err)
			assert.Nil(t, result.Failure)
		})
	}
}

func TestAnInterruptKeepsTheResultsSoFar(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	results, err := Run(ctx, Options{Seeds: firstSeeds(t, 1000), Jobs: 1, Report: func(r Result) {
		if r.Seed == 2 {
			interrupt()
		}
	}})
	require.ErrorIs(t, err, context.Canceled)
	require.Len(t, results, 2)
	assert.Nil(t, results[1].Failure)
}
