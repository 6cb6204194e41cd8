package transport

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/cosim/client"
	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/hca"
	"github.com/hcasim/hcasim/internal/ethernet"
	"github.com/hcasim/hcasim/tb"
)

// pauser is two adapters on a switch that passes pause frames on, and a port from which a test sends them to both.
type pauser struct {
	*tb.Sim
	t    *testing.T
	port *client.Port
	// paused is when a last got a pause frame, and sent when it last began any other.
	paused, sent time.Duration
}

func newPauser(t *testing.T, link hca.Link, options ...tb.Option) *pauser {
	t.Helper()
	p := &pauser{t: t}
	p.Sim = tb.Start(t, append(options, tb.WithDriver(driver.Config{Link: link, CommandTimeout: 16 * stallLimit}),
		tb.WithSim(cosim.Config{Observer: func(e *cosim.Event) {
			switch _, isPause := ethernet.DecodePause(e.Data); {
			case e.Port == nodeA && e.Kind == cosim.FrameDelivered && isPause:
				p.paused = e.Time
			case e.Port == nodeA && e.Kind == cosim.FrameSent:
				p.sent = e.Start
			}
		}}))...)
	var err error
	p.port, err = p.Client.OpenPort()
	require.NoError(t, err)
	return p
}

func (p *pauser) pause(frame ethernet.Pause) {
	p.t.Helper()
	require.NoError(p.t, p.port.Send(frame.Frame([6]byte{2, 5: 0x77})))
	require.NoError(p.t, p.Client.Sleep(p.t.Context(), time.Microsecond))
}

func (p *pauser) connect(service driver.QPType, priority uint8) (a, b *tb.End) {
	p.t.Helper()
	a, b = p.Nodes[0].NewEnd(driver.QPConfig{Type: service}), p.Nodes[1].NewEnd(driver.QPConfig{Type: service})
	attr := driver.DefaultAttr()
	attr.Timeout = 0
	for from, to := range [...]*tb.End{b, a} {
		far := to.QP.Endpoint()
		far.Address.TrafficClass = priority << 5
		require.NoError(p.t, [...]*tb.End{a, b}[from].QP.Connect(far, attr))
	}
	return a, b
}

func TestAPauseLastsItsQuantaAtItsPriority(t *testing.T) {
	const mine, other = 1 << 3, 1 << 4
	pfc := hca.Link{PFC: mine | other}
	for _, c := range []struct {
		name  string
		link  hca.Link
		frame ethernet.Pause
		lasts time.Duration
	}{
		{"short", pfc, ethernet.PauseFor(mine, 500), 2560},
		{"longest", pfc, ethernet.PauseFor(mine|other, ethernet.LongestPause), 335_539},
		{"slow link", hca.Link{PFC: mine, Gbps: 2.5}, ethernet.PauseFor(mine, 100), 20_480},
		{"plain", hca.Link{Pause: true}, ethernet.PlainPause(4000), 20_480},
		{"another priority", pfc, ethernet.PauseFor(other, 4000), 0},
		{"a lossy priority", hca.Link{PFC: other}, ethernet.PauseFor(mine, 4000), 0},
		{"plain, with PFC", pfc, ethernet.PlainPause(4000), 0},
		{"PFC, with plain", hca.Link{Pause: true}, ethernet.PauseFor(mine, 4000), 0},
		{"off", hca.Link{}, ethernet.PlainPause(4000), 0},
	} {
		t.Run(c.name, func(t *testing.T) {
			p := newPauser(t, c.link)
			a, _ := p.connect(driver.UC, 3)
			p.pause(c.frame)
			require.NoError(t, a.QP.PostSend(driver.SendWR{Op: driver.Write}))
			wantSuccesses(t, a.SendCQ, 1)
			// A frame that has been taken back, or was never held, is fetched first.
			late := 500 * time.Nanosecond
			if c.lasts == 0 || c.lasts > 64*time.Microsecond {
				late = 2500 * time.Nanosecond
			}
			assert.GreaterOrEqual(t, p.sent-p.paused, c.lasts)
			assert.Less(t, p.sent-p.paused, c.lasts+late)
		})
	}
}

// No timer runs, so whatever was taken back and not made again would be missed for ever.
func TestOtherPrioritiesAndCommandsPassAPausedOne(t *testing.T) {
	const messages, size = 20, 3000
	for i, link := range []hca.Link{{PFC: 0xff, Patience: 5 * time.Microsecond}, {Pause: true}} {
		for _, service := range []driver.QPType{driver.RC, driver.UC} {
			t.Run(fmt.Sprint(service, i), func(t *testing.T) {
				p := newPauser(t, link)
				a, b := p.connect(service, 3)
				c, d := p.connect(driver.RC, 0)
				source, written, fetched := a.Buffer(pattern(messages*size)), b.Buffer(filled(messages*size)), b.Buffer(filled(messages*size))
				for n := range messages {
					wr := driver.SendWR{ID: uint64(n), Op: driver.Write, Local: []driver.SGE{source.SGE(n*size, size)}, Remote: written.RemoteAt(n * size)}
					require.NoError(t, a.QP.PostSend(wr))
					if wr.Op, wr.Local, wr.Remote = driver.Read, []driver.SGE{fetched.SGE(n*size, size)}, source.RemoteAt(n*size); service == driver.RC {
						require.NoError(t, b.QP.PostSend(wr))
					}
				}
				require.NoError(t, p.Client.Sleep(t.Context(), 2*time.Microsecond))
				frame := ethernet.PauseFor(1<<3, ethernet.LongestPause)
				frame.Plain, frame.Quanta[0] = link.Pause, map[bool]uint16{true: ethernet.LongestPause}[link.Pause]
				p.pause(frame)
				if link.Pause {
					require.NoError(t, a.Device.Sync())
				} else {
					streamGbps(t, c, d, driver.Write, 8)
					streamGbps(t, c, d, driver.Read, 8)
				}
				assert.Less(t, p.Client.Now()-p.paused, 2*stallLimit)
				purged := counterOf(t, a.Node, driver.TxPurged)
				assert.Positive(t, purged)
				require.NoError(t, p.Client.Sleep(t.Context(), 2*stallLimit))
				assert.Equal(t, purged, counterOf(t, a.Node, driver.TxPurged), "its frames are made over and over")

				frame.Quanta = [ethernet.Priorities]uint16{}
				p.pause(frame)
				wantSuccesses(t, a.SendCQ, messages)
				if service == driver.RC {
					wantSuccesses(t, b.SendCQ, messages)
					assert.Equal(t, source.Bytes(), fetched.Bytes())
				}
				assert.Less(t, p.Client.Now()-p.paused, stallLimit)
				require.NoError(t, p.Client.Sleep(t.Context(), moment))
				assert.Equal(t, source.Bytes(), written.Bytes())
			})
		}
	}
}

// UC would not send again what the receive buffer had dropped. The long stall outlasts a pause, which must be renewed.
func TestHeadroomHoldsAllThatArrivesAfterAPause(t *testing.T) {
	for _, c := range []struct {
		size, count  int
		delay, stall time.Duration
	}{{0, 2000, 3 * time.Microsecond, 40 * time.Microsecond}, {4096, 100, 3 * time.Microsecond, 40 * time.Microsecond}, {4096, 100, 0, 400 * time.Microsecond}} {
		a, b := tb.ConnectedPair(t, tb.WithSim(cosim.Config{Link: cosim.Link{PFC: true, Delay: c.delay, QueueBytes: 64 << 10}}),
			tb.WithQP(driver.QPConfig{Type: driver.UC, SendDepth: c.count, RecvDepth: c.count}), tb.WithAttr(func(a *driver.Attr) { a.PathMTU = 4096 }))
		source, target := a.Buffer(pattern(c.size)), b.Buffer(filled(c.size))
		sends := make([]driver.SendWR, c.count)
		for i := range sends {
			require.NoError(t, b.QP.PostRecv(driver.RecvWR{ID: uint64(i), Local: target.SGEs()}))
			sends[i] = driver.SendWR{ID: uint64(i), Op: driver.Send, Local: source.SGEs()}
		}
		require.NoError(t, a.Device.Sleep(t.Context(), 20*time.Microsecond))
		require.NoError(t, a.Sim.Server.AddStall(cosim.Stall{Node: b.Index, Channel: cosim.WriteAddress, Duration: c.stall}))
		require.NoError(t, a.QP.PostSend(sends...))
		wantSuccesses(t, b.RecvCQ, c.count)
		assert.Greater(t, counterOf(t, b.Node, driver.TxPauses), 1+uint64(c.stall/(168*time.Microsecond)))
		assert.Zero(t, counterOf(t, b.Node, driver.DropOverflow))
	}
}
