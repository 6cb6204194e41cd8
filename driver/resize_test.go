package driver_test

import (
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb"
)

func postWrites(t *testing.T, e *tb.End, first, count int) {
	t.Helper()
	for id := range count {
		post(t, e, driver.SendWR{ID: uint64(first + id), Op: driver.Write})
	}
}

func sequence(first, count int) (list []uint64) {
	for id := range count {
		list = append(list, uint64(first+id))
	}
	return list
}

func TestAResizedCQKeepsItsEntriesAndHoldsExactlyItsSize(t *testing.T) {
	sim := tb.Start(t, tb.WithDriver(driver.Config{Start: driver.Start{CQIndex: 1<<20 - 6}}))
	cq := must(sim.Nodes[0].Device.CreateCQ(4))
	a := sim.Nodes[0].NewEnd(driver.QPConfig{SendCQ: cq})
	a.Connect(sim.Nodes[1].NewEnd(driver.QPConfig{}))
	postWrites(t, a, 0, 4)
	sleep(t, a, aWhile)
	succeed(t, cq, 0)
	require.ErrorIs(t, cq.Resize(2), driver.ErrInvalid, "it holds three")
	require.ErrorIs(t, cq.Resize(0), driver.ErrInvalid)
	require.NoError(t, cq.Resize(3))
	require.NoError(t, cq.Resize(40))
	postWrites(t, a, 4, 37)
	sleep(t, a, aWhile)
	require.Equal(t, sequence(1, 40), ids(drain(t, cq)))

	require.NoError(t, cq.Resize(5))
	assert.Equal(t, 5, cq.Size())
	postWrites(t, a, 0, 6)
	nextEvent(t, a, driver.EventCQError)
	require.ErrorIs(t, cq.Resize(50), driver.ErrCQFailed)
	assert.Equal(t, sequence(0, 5), ids(drain(t, cq)))
}

func TestAResizedCQStaysArmedAndForgetsAQP(t *testing.T) {
	a, b := tb.ConnectedPair(t)
	other := a.NewEnd(driver.QPConfig{SendCQ: a.SendCQ})
	other.Connect(b.NewEnd(driver.QPConfig{}))
	for id := range 3 {
		postWrites(t, a, id, 1)
		postWrites(t, other, 100, 1)
	}
	sleep(t, a, aWhile)
	require.NoError(t, a.SendCQ.Arm(false))
	require.NoError(t, a.SendCQ.Resize(8))
	require.False(t, must(a.SendCQ.TakeEvent()))
	postWrites(t, other, 100, 1)
	require.NoError(t, a.SendCQ.WaitEvent(t.Context()))
	postWrites(t, a, 3, 1)
	sleep(t, a, aWhile)
	require.NoError(t, other.QP.Close())
	assert.Equal(t, sequence(0, 4), ids(drain(t, a.SendCQ)))
}

func TestACQIsResizedBesideAPollerUnderTraffic(t *testing.T) {
	const writes, window = 1500, 32
	a, _ := tb.ConnectedPair(t)
	require.NoError(t, a.Sim.Server.AddDMAFault(cosim.DMAFault{
		Direction: cosim.Writes, IDs: []int{int(layout.WriteIDReport)}, Count: cosim.Always, Delay: time.Microsecond,
	}))
	var resizer sync.WaitGroup
	defer resizer.Wait()
	resizer.Go(func() {
		for i := range 30 {
			assert.NoError(t, a.SendCQ.Resize(window+i%3*100))
		}
	})
	postWrites(t, a, 0, window)
	for id := range writes {
		succeed(t, a.SendCQ, uint64(id))
		postWrites(t, a, id+window, 1)
	}
}

func TestNotificationsSurviveACQThatShrinksUnderThem(t *testing.T) {
	const reads, length = 16, 32_000
	a, b := pair(t, driver.QPConfig{}, driver.QPConfig{Target: driver.Target{NotifyReads: true}},
		tb.WithAttr(func(attr *driver.Attr) { attr.MinRNRTimer, attr.PathMTU = 1, 4096 }), tb.WithSim(cosim.Config{Link: cosim.Link{Gbps: 10}}))
	read := driver.SendWR{Op: driver.Read, Local: a.Buffer(zeros(length)).SGEs(), Remote: b.Buffer(zeros(length)).Remote()}
	for range reads {
		post(t, a, read)
	}
	sleep(t, a, aWhile/4)
	require.NoError(t, b.RecvCQ.Resize(3), "all are accepted, and their answers have hardly begun")
	for range reads {
		succeed(t, a.SendCQ, 0)
	}
	post(t, a, read)
	sleep(t, a, aWhile)
	assert.NotZero(t, counter(b, driver.Counter(layout.CounterTxRNRNAKs)), "the new size pushes back")
	for range reads + 1 {
		require.Equal(t, length, succeed(t, b.RecvCQ, 0).Len)
	}
}

func TestAResizedSRQKeepsItsReceives(t *testing.T) {
	sim := tb.Start(t, tb.WithDriver(driver.Config{Start: driver.Start{SRQIndex: 1<<16 - 3}}), tb.WithAttr(func(attr *driver.Attr) { attr.Timeout = 6 }))
	srq := must(sim.Nodes[1].PD.CreateSRQ(driver.SRQConfig{Depth: 4}))
	cq := must(sim.Nodes[1].Device.CreateCQ(2048))
	connect := func() *tb.End {
		a := sim.Nodes[0].NewEnd(driver.QPConfig{SendDepth: 2048})
		a.Connect(sim.Nodes[1].NewEnd(driver.QPConfig{SRQ: srq, RecvCQ: cq}))
		return a
	}
	slow, fast := connect(), connect()
	long, short := sim.Nodes[1].Buffer(zeros(20_000)), sim.Nodes[1].Buffer(zeros(8))
	require.NoError(t, srq.PostRecv(driver.RecvWR{ID: 9999, Local: long.SGEs()}))
	fill := func(first, count int) {
		for _, id := range sequence(first, count) {
			require.NoError(t, srq.PostRecv(driver.RecvWR{ID: id, Local: short.SGEs()}))
		}
	}
	fill(0, 3)
	require.ErrorIs(t, srq.PostRecv(driver.RecvWR{}), driver.ErrQueueFull)
	require.ErrorIs(t, srq.Resize(3), driver.ErrInvalid, "it holds four")

	// The first receive is taken, and its message stops halfway until it is sent again.
	message := random(20_000, 1)
	require.NoError(t, sim.Server.AddFrameFault(cosim.FrameFault{Skip: 1, Count: 19_999 / must(slow.QP.Query()).PathMTU, Fault: cosim.Drop}))
	post(t, slow, driver.SendWR{Local: slow.Buffer(message).SGEs()})
	sleep(t, slow, aWhile)

	require.NoError(t, srq.Resize(1500))
	assert.Equal(t, 1496, srq.RecvRoom())
	fill(3, 1197)
	for range 1198 {
		post(t, fast, driver.SendWR{Inline: zeros(8), Unsignaled: true})
	}
	require.NoError(t, srq.Resize(1300), "under traffic")
	for id := range uint64(1198) {
		succeed(t, cq, id)
	}
	require.NoError(t, srq.SetLimit(5))
	require.ErrorIs(t, srq.Resize(4), driver.ErrInvalid, "below its limit")
	require.NoError(t, srq.Resize(5), "with a receive that is older than so short a ring")
	assert.Equal(t, 5, srq.Config().Depth)

	succeed(t, cq, 9999)
	assert.Equal(t, message, long.Bytes())
	post(t, fast, driver.SendWR{Inline: zeros(8)})
	succeed(t, cq, 1198)
	nextEvent(t, &tb.End{Node: sim.Nodes[1]}, driver.EventSRQLimit)
}
