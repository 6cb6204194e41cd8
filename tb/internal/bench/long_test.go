//go:build long

package bench

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAdapterMeetsItsTargets(t *testing.T) { requireTargets(t, "adapter") }

func TestIncastMeetsItsTargets(t *testing.T) { requireTargets(t, "incast") }

func TestImmediateBeatsTheHelper(t *testing.T) { requireTargets(t, "immediate") }

// The bare loop fails unless its adapters send the very frames that were recorded.
func TestBareLoopReplaysTheSameTraffic(t *testing.T) {
	r := &run{ctx: t.Context(), step: func(string, ...any) {}}
	require.NoError(t, r.againstBareLoop("Ping-pong", pingPongs(setup{}, 10), 0))
	require.NoError(t, r.againstBareLoop("Writes", writes(setup{}, largest, 2), 0))
}
