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

var sameSeeds = flag.Int("same-seeds", 6, "the number of seeds that each test of sameness runs twice")

var digestKey = maphash.MakeSeed()

// digest plays a seed, and sums up every event: each burst, frame and register access, with its cycle and its bytes.
func digest(t *testing.T, s *scenario.Scenario, config cosim.Config) (uint64, *scenario.Result) {
	var hash maphash.Hash
	hash.SetSeed(digestKey)
	config.Patience = new(Options).patience(s)
	result, err := scenario.Run(t.Context(), s, scenario.Options{Config: config, Listen: func(e *probe.Sighting) {
		maphash.WriteComparable(&hash, [...]uint64{
			uint64(e.Kind), uint64(e.Port), uint64(e.Time), uint64(e.Start), e.Serial, uint64(e.ID), e.Address, e.Value, uint64(e.Fault),
		})
		_, _ = hash.Write(e.Data)
	}})
	require.NoError(t, err)
	assert.True(t, result.Failure == nil || retriesSpent(s, result), "%s: %v", s.Name, result.Failure)
	return hash.Sum64(), result
}

func TestThreadsChangeNoEvent(t *testing.T) {
	o := Options{Seeds: firstSeeds(t, *sameSeeds)}
	targets, err := o.survey(t.Context())
	require.NoError(t, err)
	var evaluated, parallel uint64
	for _, seed := range o.Seeds {
		one, _ := digest(t, draw(seed, targets.of(seed)).compile(), cosim.Config{Threads: 1})
		two, result := digest(t, draw(seed, targets.of(seed)).compile(), cosim.Config{Threads: 2})
		assert.Equal(t, one, two, "seed %d", seed)
		for _, node := range result.Stats.Nodes {
			evaluated, parallel = evaluated+node.Evaluated, parallel+node.Parallel
		}
	}
	// A busy machine may have no core for the second thread during a few seeds.
	if *sameSeeds >= 100 {
		require.Positive(t, parallel, "the second thread never ran")
	}
	t.Logf("the second thread took %d of %d cycles", parallel, evaluated)
}

// A quick build is Verilator's own code, which runs the whole design in every cycle.
func TestSleepingBlocksChangeNoEvent(t *testing.T) {
	o := Options{Seeds: firstSeeds(t, *sameSeeds)}
	targets, err := o.survey(t.Context())
	require.NoError(t, err)
	for _, seed := range o.Seeds {
		play := func(quick bool) uint64 {
			s := draw(seed, targets.of(seed)).compile()
			s.Host.RandomInit = false // Junk is dealt to a model's variables in turn, and the two have different ones.
			sum, _ := digest(t, s, cosim.Config{QuickBuild: quick})
			return sum
		}
		assert.Equal(t, play(true), play(false), "seed %d", seed)
	}
}
