package scenario

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func waysOf(t *testing.T, most int, s *Scenario) *Result {
	t.Helper()
	result, err := Run(t.Context(), s, Options{Ways: true, MostWays: most})
	require.NoError(t, err)
	require.Nil(t, result.Failure)
	return result
}

func TestAWaySumsUpEveryBurst(t *testing.T) {
	// Each has more packets than the timeline keeps in flight.
	const packets = 10_000
	size := fmt.Sprint(packets * 256)
	for _, way := range waysOf(t, 0, steps(t, "qp: {mtu: 256}", "node: b, post: recv, size: "+size,
		"node: a, post: send, size: "+size, "node: a, post: write, size: "+size, "node: a, post: read, size: "+size, "settle: true")).Ways {
		most := map[string]int{}
		for _, stage := range way.Stages {
			most[stage.Name] = max(most[stage.Name], stage.Count)
		}
		for _, name := range []string{"payload read", "frame out", "frame in", "placement"} {
			assert.GreaterOrEqual(t, most[name], packets, "%s of %v", name, way)
		}
	}
}

func TestWaysBeyondTheLimitAreCounted(t *testing.T) {
	result := waysOf(t, 3, steps(t, "", "node: b, post: recv, size: 8, count: 5", "node: a, post: write_send, size: 100, count: 5", "settle: true"))
	require.Len(t, result.Ways, 1, "the second has only one of its two WQEs within the limit")
	assert.Equal(t, 4, result.Omitted)
	last := result.Ways[0].Stages[len(result.Ways[0].Stages)-1]
	assert.Equal(t, "send, success", last.Detail)
}
