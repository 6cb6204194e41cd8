//go:build long

package transport

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/hca"
	"github.com/hcasim/hcasim/tb"
	"github.com/hcasim/hcasim/tb/internal/rig"
)

func TestAnAdapterWithoutCongestionControlWorksAndSaysSo(t *testing.T) {
	config := cosim.Config{QuickBuild: true, Params: cosim.Params{"CONGESTION": 0}}
	a, b := tb.ConnectedPair(t, tb.WithSim(config))
	assert.False(t, a.Device.Query().Congestion)
	require.ErrorContains(t, a.QP.SetRateLimit(driver.RateLimit{Kbps: 1000}), "no congestion control, and so no rate limits")
	assert.Greater(t, streamGbps(t, a, b, driver.Write, 100), 80.0)
	for _, link := range []hca.Link{{PFC: 1}, {Pause: true}, {ECN: true}} {
		_, err := rig.Start(t.Context(), rig.Config{Sim: config, Driver: driver.Config{Link: link}})
		require.ErrorIs(t, err, driver.ErrUnsupported)
	}
}
