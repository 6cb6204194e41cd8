package transport

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb"
)

const (
	stallLimit = 20 * time.Microsecond
	longStall  = 10 * stallLimit
)

var impatient = tb.WithDriver(driver.Config{CommandTimeout: 16 * stallLimit})

// stallMAC holds a node's MAC, once what has been posted has had a head start, and returns when that will end.
func stallMAC(t *testing.T, n *tb.Node, headStart, duration time.Duration) time.Duration {
	t.Helper()
	require.NoError(t, n.Device.Sleep(t.Context(), headStart))
	require.NoError(t, n.Sim.Server.AddStall(cosim.Stall{Node: n.Index, Channel: cosim.Transmit, Duration: duration}))
	return n.Sim.Server.Now() + duration
}

func counterOf(t *testing.T, n *tb.Node, c driver.Counter) uint64 {
	t.Helper()
	value, err := n.Device.Counter(c)
	require.NoError(t, err)
	return value
}

func wantSuccesses(t *testing.T, cq *driver.CQ, count int) {
	t.Helper()
	for id := range uint64(count) {
		wc, err := cq.Wait(t.Context())
		require.NoError(t, err)
		require.NoError(t, wc.Err())
		require.Equal(t, id, wc.ID)
	}
}

// No timer runs, so whatever a purge lost would be missed for ever.
func TestCommandsPassAStalledMACAndNothingIsLost(t *testing.T) {
	const messages, size = 40, 3000
	for i, service := range []driver.QPType{driver.RC, driver.UC, driver.UD, driver.RC, driver.RC} {
		t.Run(fmt.Sprint(service, i), func(t *testing.T) {
			a, b := tb.ConnectedPair(t, impatient, tb.WithQP(driver.QPConfig{Type: service}),
				tb.WithAttr(func(a *driver.Attr) { a.Timeout = 0 }))
			source, received, fetched := a.Buffer(pattern(messages*size)), b.Buffer(filled(messages*(size+driver.GRHBytes))), b.Buffer(filled(messages*size))
			header, to := 0, driver.Destination{}
			if service == driver.UD {
				header, to = driver.GRHBytes, a.To(b)
			}
			for n := range messages {
				require.NoError(t, b.QP.PostRecv(driver.RecvWR{ID: uint64(n), Local: []driver.SGE{received.SGE(n*(size+header), size+header)}}))
			}
			for n := range messages {
				require.NoError(t, a.QP.PostSend(driver.SendWR{ID: uint64(n), Local: []driver.SGE{source.SGE(n*size, size)}, To: to}))
				if service == driver.RC {
					require.NoError(t, b.QP.PostSend(driver.SendWR{
						ID: uint64(n), Op: driver.Read, Local: []driver.SGE{fetched.SGE(n*size, size)}, Remote: source.RemoteAt(n * size),
					}))
				}
			}

			end := stallMAC(t, a.Node, 3*time.Microsecond+time.Duration(i)*28, longStall)
			require.NoError(t, a.Device.Sleep(t.Context(), stallLimit/2))
			_, err := a.QP.Report()
			require.NoError(t, err)
			assert.Zero(t, counterOf(t, a.Node, driver.TxPurged), "a query needs no barrier")
			require.NoError(t, a.Buffer(nil).Close())
			require.NoError(t, a.NewEnd(driver.QPConfig{}).QP.Close())
			require.NoError(t, a.Device.Sync())
			require.Less(t, a.Sim.Server.Now(), end)
			assert.Positive(t, counterOf(t, a.Node, driver.TxPurged))

			wantSuccesses(t, a.SendCQ, messages)
			wantSuccesses(t, b.RecvCQ, messages)
			for n := range messages {
				require.Equal(t, source.Bytes()[n*size:][:size], received.Bytes()[n*(size+header)+header:][:size])
			}
			if service == driver.RC {
				wantSuccesses(t, b.SendCQ, messages)
				assert.Equal(t, source.Bytes(), fetched.Bytes())
			}
		})
	}
}

func TestAPurgedAcknowledgeIsSentLater(t *testing.T) {
	for key, last := range map[uint32]string{0: "ACK 102", 1: "NAK 0x62 102"} {
		p := startPeer(t, nodeA, impatient)
		p.newQP(driver.RC)
		stallMAC(t, p.Node, 0, 2*longStall)
		third := p.write(102, pattern(1))
		third.RKey ^= key
		p.want(p.send(p.write(100, nil)))
		p.want(p.send(p.write(101, nil)))
		p.want(p.send(third))
		require.NoError(t, p.Device.Sync())
		frames := p.listen(2 * longStall)
		assert.Equal(t, []string{"ACK 100", last}, []string{brief(frames[0]), brief(frames[len(frames)-1])})
	}
}

func TestAQPThatIsResetDuringAStallSendsOnlyTheFrameThatHadBegun(t *testing.T) {
	p := startPeer(t, nodeA, impatient)
	p.newQP(driver.RC)
	stallMAC(t, p.Node, 0, 2*longStall)
	p.want(p.post(p.wr(driver.Write, 16*mtu), p.wr(driver.Write, 16*mtu)))
	for range 9 { // more lives than there are epochs
		require.NoError(t, p.QP.SetState(driver.Reset))
		p.connect()
	}
	p.want(p.post(p.wr(driver.Send, 1)))
	p.want(p.listen(2*longStall), "WRITE First 100", "SEND Only 100")
}

func TestACommandWaitsForTheMACUpToTheLimit(t *testing.T) {
	for stall, limit := range map[time.Duration]layout.StallLimit{stallLimit: {Ticks: 22}, longStall: {}} {
		p := startPeer(t, nodeA)
		p.newQP(driver.RC)
		require.NoError(t, p.Bus.WriteRegister(layout.RegStallLimit, limit.Word()))
		require.NoError(t, p.QP.PostSend(p.wr(driver.Write, 4*mtu)))
		end := stallMAC(t, p.Node, 0, stall)
		p.listen(stall / 2)
		require.NoError(t, p.Device.Sync())
		assert.Greater(t, p.Sim.Server.Now(), end)
		assert.Zero(t, p.counter(driver.TxPurged))
	}
}
