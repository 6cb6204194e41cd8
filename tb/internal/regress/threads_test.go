package regress

import (
	"flag"
	"hash/maphash"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/tb/internal/probe"
	"github.com/hcasim/hcasim/tb/internal/scenario"
)

var threadSeeds = flag.Int("thread-seeds", 6, "the number of seeds that TestThreadsChangeNoEvent runs twice")

// Every event is compared: each burst, frame and register access, with its cycle and its bytes.
func TestThreadsChangeNoEvent(t *testing.T) {
	o := Options{Seeds: firstSeeds(t, *threadSeeds)}
	targets, err := o.survey(t.Context())
	require.NoError(t, err)
	key := maphash.MakeSeed()
	var evaluated, parallel uint64
	digest := func(seed uint64, threads int) uint64 {
		var hash maphash.Hash
		hash.SetSeed(key)
		s := draw(seed, targets.of(seed)).compile()
		result, err := scenario.Run(t.Context(), s, scenario.Options{
			Config: cosim.Config{Threads: threads, Patience: new(Options).patience(s)},
			Listen: func(e *probe.Sighting) {
				maphash.WriteComparable(&hash, [...]uint64{
					uint64(e.Kind), uint64(e.Port), uint64(e.Time), uint64(e.Start), e.Serial, uint64(e.ID), e.Address, e.Value, uint64(e.Fault),
				})
				_, _ = hash.Write(e.Data)
			},
		})
		require.NoError(t, err)
		assert.True(t, result.Failure == nil || retriesSpent(s, result), "seed %d on %d threads: %v", seed, threads, result.Failure)
		for _, node := range result.Stats.Nodes {
			if threads > 1 {
				evaluated, parallel = evaluated+node.Evaluated, parallel+node.Parallel
			}
		}
		return hash.Sum64()
	}
	for _, seed := range o.Seeds {
		assert.Equal(t, digest(seed, 1), digest(seed, 2), "seed %d", seed)
	}
	// A busy machine may have no core for the second thread during a few seeds.
	if *threadSeeds >= 100 {
		require.Positive(t, parallel, "the second thread never ran")
	}
	t.Logf("the second thread took %d of %d cycles", parallel, evaluated)
}
