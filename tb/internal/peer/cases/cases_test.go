package cases

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/tb/internal/scenario"
)

var today = Adapter{Immediate: true, StrictTransport: true, QPs: 1024}

func TestPlansAreValid(t *testing.T) {
	for n := range uint64(2 * Hands) {
		adapter := Adapter{Immediate: n%3 > 0, StrictTransport: n%5 > 0, QPs: 32}
		plan, s := Draw(n, adapter), scenario.New()
		plan.Compile(s)
		require.NoError(t, s.Validate(), "plan %d", n)
		assert.LessOrEqual(t, len(s.QPs), maxQPs)
	}
}
