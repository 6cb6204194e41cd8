package tb_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/cosim/client"
	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/tb"
)

// impatient gives up after eight timeouts of 66 µs.
var impatient = tb.WithAttr(func(attr *driver.Attr) { attr.Timeout = 4 })

func outcomeOfWrite(t *testing.T, from *tb.End) driver.Status {
	t.Helper()
	require.NoError(t, from.QP.PostSend(driver.SendWR{Op: driver.Write}))
	wc, err := from.SendCQ.Wait(t.Context())
	require.NoError(t, err)
	return wc.Status
}

func portEvent(t *testing.T, e *tb.End, kind driver.EventKind) time.Duration {
	t.Helper()
	event, err := e.Device.WaitEvent(t.Context())
	require.NoError(t, err)
	require.Equal(t, kind, event.Kind)
	return event.Time
}

func TestALinkThatGoesDownRaisesPortEventsAndLosesBothDirections(t *testing.T) {
	a, b := tb.ConnectedPair(t, impatient)
	server := a.Sim.Server
	require.NoError(t, server.AddOutage(cosim.Outage{Node: 0, Skip: 2, Duration: 200 * time.Microsecond}))
	for range 2 {
		require.Equal(t, driver.Success, outcomeOfWrite(t, a))
	}
	require.True(t, a.Device.LinkUp())
	require.NoError(t, a.QP.PostSend(driver.SendWR{Op: driver.Write, Unsignaled: true}))
	down := portEvent(t, a, driver.EventPortErr)
	assert.False(t, a.Device.LinkUp())
	assert.Equal(t, []cosim.Outage{{Node: 0}}, server.Outages())
	require.Equal(t, driver.Success, outcomeOfWrite(t, b), "retries outlast it")
	assert.Greater(t, server.Now()-down, 200*time.Microsecond)
	assert.InDelta(t, 200*time.Microsecond, portEvent(t, a, driver.EventPortActive)-down, float64(time.Microsecond))
	require.Equal(t, driver.Success, outcomeOfWrite(t, a))
	_, told, err := b.Device.TakeEvent()
	require.NoError(t, err)
	assert.False(t, told, "its own link was up")

	// A flap between two looks, and one that is shorter than a cycle.
	require.NoError(t, server.AddOutage(cosim.Outage{Node: 1}))
	require.NoError(t, server.EndOutage(cosim.Outage{Node: 1}))
	require.NoError(t, server.AddOutage(cosim.Outage{Node: 1, Skip: 1, Duration: 1}))
	for range 2 {
		require.Equal(t, driver.Success, outcomeOfWrite(t, b))
	}
	for range 2 {
		portEvent(t, b, driver.EventPortErr)
		portEvent(t, b, driver.EventPortActive)
	}
}

func TestAPartitionPartsTwoNodesAndNoOthers(t *testing.T) {
	sim := tb.Start(t, impatient, tb.WithSim(cosim.Config{Nodes: 3}))
	toB, _ := sim.Connect(0, 1)
	toA, _ := sim.Connect(1, 0)
	toC, _ := sim.Connect(0, 2)
	require.NoError(t, sim.Server.AddOutage(cosim.Outage{Kind: cosim.Partition, Node: 0, Peer: 1}))
	assert.Equal(t, driver.RetryExcErr, outcomeOfWrite(t, toB))
	assert.Equal(t, driver.RetryExcErr, outcomeOfWrite(t, toA))
	assert.Equal(t, driver.Success, outcomeOfWrite(t, toC))
	assert.True(t, toB.Device.LinkUp())
	require.NoError(t, sim.Server.EndOutage(cosim.Outage{Kind: cosim.Partition, Node: 1, Peer: 0}))
	again, _ := sim.Connect(0, 1)
	assert.Equal(t, driver.Success, outcomeOfWrite(t, again))

	require.ErrorContains(t, sim.Server.AddOutage(cosim.Outage{Kind: cosim.Partition}), "two different nodes")
	require.ErrorContains(t, sim.Server.AddOutage(cosim.Outage{Node: 3}), "from 0 to 2")
}

func TestANodeCrashesInMidMessageAndRestarts(t *testing.T) {
	a, b := tb.ConnectedPair(t, impatient)
	require.NoError(t, a.Sim.Server.AddOutage(cosim.Outage{Kind: cosim.Crash, Node: 1, Skip: 3}))
	source := b.Buffer(make([]byte, 100_000))
	require.NoError(t, a.QP.PostSend(driver.SendWR{Op: driver.Read, Local: a.Buffer(make([]byte, 100_000)).SGEs(), Remote: source.Remote()}))
	_, err := b.RecvCQ.Wait(t.Context())
	require.ErrorIs(t, err, client.ErrCrashed)
	require.ErrorIs(t, b.QP.PostRecv(driver.RecvWR{}), client.ErrCrashed)
	wc, err := a.SendCQ.Wait(t.Context())
	require.NoError(t, err)
	assert.Equal(t, driver.RetryExcErr, wc.Status)
	assert.EqualValues(t, 3, a.Sim.Server.Stats().Nodes[0].FramesReceived)

	dead := b.Device
	b.Restart()
	require.ErrorIs(t, dead.Close(), client.ErrCrashed)
	a, b = a.Sim.Connect(0, 1)
	assert.Equal(t, driver.Success, outcomeOfWrite(t, a), "the old driver's end has not touched the new one")
	b.Crash()
	assert.Equal(t, driver.RetryExcErr, outcomeOfWrite(t, a))
}
