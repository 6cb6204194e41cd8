//go:build long

package transport

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/cosim/client"
	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/hca"
	"github.com/hcasim/hcasim/tb"
	"github.com/hcasim/hcasim/tb/internal/rig"
)

// lean leaves out both, so that one model serves the two tests.
var lean = cosim.Config{QuickBuild: true, Params: cosim.Params{"CONGESTION": 0, "GID_TABLE": 0}}

func TestAnAdapterWithoutCongestionControlWorksAndSaysSo(t *testing.T) {
	a, b := tb.ConnectedPair(t, tb.WithSim(lean))
	assert.False(t, a.Device.Query().Congestion)
	require.ErrorContains(t, a.QP.SetRateLimit(driver.RateLimit{Kbps: 1000}), "no congestion control, and so no rate limits")
	_, err := a.PD.CreateQP(driver.QPConfig{SendCQ: a.SendCQ, RecvCQ: a.RecvCQ, EarlyResend: true})
	require.ErrorIs(t, err, driver.ErrUnsupported)
	assert.Greater(t, streamGbps(t, a, b, driver.Write, 100), 80.0)
	for _, link := range []hca.Link{{PFC: 1}, {Pause: true}, {ECN: true}} {
		_, err := rig.Start(t.Context(), rig.Config{Sim: lean, Driver: driver.Config{Link: link}})
		require.ErrorIs(t, err, driver.ErrUnsupported)
	}
}

func TestAnAdapterWithoutAGIDTableWorksAndSaysSo(t *testing.T) {
	a, b := tb.ConnectedPair(t, tb.WithSim(lean))
	assert.Equal(t, 1, a.Device.Query().MaxAddresses)
	require.ErrorContains(t, a.Device.AddAddress(driver.Address{IP: client.IPv6(nodeA)}), "no GID table")
	assert.Greater(t, streamGbps(t, a, b, driver.Read, 100), 80.0)
	for _, change := range []func(*cosim.Config){func(c *cosim.Config) { c.IP = 6 }, func(c *cosim.Config) { c.Link.VLAN = 7 }} {
		config := lean
		change(&config)
		_, err := rig.Start(t.Context(), rig.Config{Sim: config})
		require.ErrorIs(t, err, driver.ErrUnsupported)
	}
}
