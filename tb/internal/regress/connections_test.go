package regress

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/internal/mad"
	"github.com/hcasim/hcasim/tb/internal/probe"
	"github.com/hcasim/hcasim/tb/internal/scenario"
)

func TestSeedsLoseEachMessageOfTheConnectionManager(t *testing.T) {
	adapter, answered := ask(t.Context(), cosim.Config{})
	require.True(t, answered)
	lost := map[string]bool{}
	want := map[string]bool{"REQ": true, "REP": true, "RTU": true, "DREQ": true, "DREP": true}
	for seed := uint64(13); seed < 400 && len(lost) < len(want); seed += 20 {
		result, err := scenario.Run(t.Context(), draw(seed, adapter).compile(), scenario.Options{Listen: func(s *probe.Sighting) {
			if s.Kind == cosim.FrameSent && s.Fault == cosim.Drop && s.Frame != nil && s.Frame.DestQP == 1 {
				m, _ := mad.Decode(s.Frame.Payload)
				lost[m.Kind.String()] = true
			}
		}})
		require.NoError(t, err)
		assert.Nil(t, result.Failure, "seed %d", seed)
	}
	assert.Equal(t, want, lost)
}
