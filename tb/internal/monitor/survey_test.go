package monitor_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/hca"
	"github.com/hcasim/hcasim/internal/ethernet"
	"github.com/hcasim/hcasim/tb"
	"github.com/hcasim/hcasim/tb/internal/monitor"
)

func TestASurveySaysWhyAQPWaits(t *testing.T) {
	// Each case acts before a writes, or after.
	type act func(*testing.T, *tb.End)
	for name, c := range map[string]struct {
		before, after act
		want          string
	}{
		"its peer has gone since": {after: func(t *testing.T, b *tb.End) { require.NoError(t, b.QP.Close()) }, want: `^$`},
		"pause": {before: func(t *testing.T, a *tb.End) {
			port, err := a.Sim.Client.OpenPort()
			require.NoError(t, err)
			pause := ethernet.PlainPause(ethernet.LongestPause)
			require.NoError(t, port.Send(pause.Frame([6]byte{2, 5: 0x77})))
		}, want: `WQE 0 .*; a pause frame holds it until \d`},
		"stall": {before: func(t *testing.T, a *tb.End) {
			require.NoError(t, a.Sim.Server.AddStall(cosim.Stall{Channel: cosim.Transmit, Duration: 30 * time.Microsecond}))
		}, want: `WQE 0 .*; the MAC takes no frames until \d`},
		"rate": {before: func(t *testing.T, a *tb.End) {
			require.NoError(t, a.QP.SetRateLimit(driver.RateLimit{Kbps: 1_000_000}))
		}, want: `WQE 0 .*; its rate is limited to 1000000 kb/s`},
	} {
		t.Run(name, func(t *testing.T) {
			m := monitor.New()
			a, b := tb.ConnectedPair(t, tb.WithSim(cosim.Config{Observer: m.Observe}), tb.WithDriver(driver.Config{Link: hca.Link{Pause: true}}))
			if c.before != nil {
				c.before(t, a)
				require.NoError(t, a.Device.Sleep(t.Context(), 2*time.Microsecond))
			}
			source, target := a.Buffer(make([]byte, 20_000)), b.Buffer(make([]byte, 20_000))
			require.NoError(t, a.QP.PostSend(driver.SendWR{Op: driver.Write, Local: source.SGEs(), Remote: target.Remote()}))
			require.NoError(t, a.Device.Sleep(t.Context(), 15*time.Microsecond))
			if c.after != nil {
				c.after(t, b)
			}
			assert.Regexp(t, c.want, m.Survey(0).QPs[0].Why)
			_, err := a.SendCQ.Wait(t.Context())
			require.NoError(t, err)
		})
	}
}
