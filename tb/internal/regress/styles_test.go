package regress

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/probe"
	"github.com/hcasim/hcasim/tb/internal/scenario"
)

func TestStylesReachWhatTheyAreFor(t *testing.T) {
	for seed, counter := range map[uint64]layout.Counter{
		19: layout.CounterRxCNPs, 29: layout.CounterRxCNPs, 143: layout.CounterDeferredReads,
		// In these an adapter rests with a deferred READ that it must count or report later.
		703: layout.CounterDeferredReads, 1643: layout.CounterDeferredReads, 2363: layout.CounterDeferredReads,
	} {
		o := Options{Seeds: []uint64{seed}}
		targets, err := o.survey(t.Context())
		require.NoError(t, err)
		var counted uint64
		result, err := o.play(t.Context(), draw(seed, targets.of(seed)).compile(), scenario.Options{Listen: func(s *probe.Sighting) {
			if s.Address == layout.RegAllCounters+8*uint64(counter) {
				counted += s.Value
			}
		}})
		require.NoError(t, err)
		assert.Nil(t, result.Failure, "seed %d", seed)
		assert.Positive(t, counted, "%v in seed %d", counter, seed)
	}
}
