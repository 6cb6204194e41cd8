package driver_test

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb"
)

const everyKind = driver.Counted(math.MaxUint8)

// unconnected returns an end on each of two nodes.
func unconnected(t *testing.T, config driver.QPConfig) (a, b *tb.End) {
	t.Helper()
	sim := tb.Start(t)
	return sim.Nodes[0].NewEnd(config), sim.Nodes[1].NewEnd(config)
}

func attach(t *testing.T, e *tb.End, unit driver.CountUnit, kinds driver.Counted) *driver.CompCounter {
	t.Helper()
	c := must(e.Device.CreateCompCounter(unit))
	require.NoError(t, e.QP.Attach(c, kinds))
	return c
}

// attachEach gives each kind of operation a counter of its own. The function returns those that have moved.
func attachEach(t *testing.T, e *tb.End, unit driver.CountUnit) func() map[string]driver.Counts {
	t.Helper()
	counters := map[string]*driver.CompCounter{}
	for kind := driver.CountSend; kind != 0; kind <<= 1 {
		counters[kind.String()] = attach(t, e, unit, kind)
	}
	return func() map[string]driver.Counts {
		moved := map[string]driver.Counts{}
		for kind, c := range counters {
			if counts := must(c.Read()); counts != (driver.Counts{}) {
				moved[kind] = counts
			}
		}
		return moved
	}
}

func TestEachKindOfOperationHasItsCounter(t *testing.T) {
	for unit, want := range map[driver.CountUnit]struct{ send, recv, read, write, atomic uint64 }{
		driver.CountRequests: {2, 3, 1, 3, 2},
		driver.CountBytes:    {3005, 3705, 5000, 800, 16},
	} {
		a, b := unconnected(t, driver.QPConfig{})
		initiator, target := attachEach(t, a, unit), attachEach(t, b, unit)
		a.Connect(b)
		remote := b.Buffer(zeros(5000)).Remote()
		of := func(length int) []driver.SGE { return a.Buffer(zeros(length)).SGEs() }
		for id := range uint64(3) {
			receive(t, b, id, 4000)
		}
		post(t, a,
			driver.SendWR{Op: driver.Send, Local: of(3000), Unsignaled: true},
			driver.SendWR{Op: driver.SendWithImm, Inline: []byte("hello"), Level: driver.Inject},
			driver.SendWR{Op: driver.Write, Local: of(100), Remote: remote, Level: driver.Delivery, Unsignaled: true},
			driver.SendWR{Op: driver.Write, Unsignaled: true},
			driver.SendWR{Op: driver.WriteWithImm, Local: of(700), Remote: remote, Unsignaled: true},
			driver.SendWR{Op: driver.Read, Local: of(5000), Remote: remote, Unsignaled: true},
			driver.SendWR{Op: driver.FetchAdd, Local: of(8), Remote: remote, Unsignaled: true},
			driver.SendWR{Op: driver.CompareSwap, Local: of(8), Remote: remote, Unsignaled: true})
		sleep(t, a, aWhile)
		assert.Equal(t, map[string]driver.Counts{
			"send": {Done: want.send}, "read": {Done: want.read}, "write": {Done: want.write}, "atomic": {Done: want.atomic},
		}, initiator())
		assert.Equal(t, map[string]driver.Counts{
			"recv": {Done: want.recv}, "remote_read": {Done: want.read}, "remote_write": {Done: want.write}, "remote_atomic": {Done: want.atomic},
		}, target())
		assert.Equal(t, 2*8+8, counter(a, driver.Counter(layout.CounterCompCounterUpdates)), "two at each creation, and one for each request")
	}
}

func TestQPsOfEveryTypeShareACounterUnderLoss(t *testing.T) {
	const messages = 40
	sim := tb.Start(t, tb.WithAttr(func(attr *driver.Attr) { attr.Timeout = 4 }))
	sent, received := must(sim.Nodes[0].Device.CreateCompCounter(driver.CountRequests)), must(sim.Nodes[1].Device.CreateCompCounter(driver.CountBytes))
	var senders []func()
	for _, kind := range []driver.QPType{driver.UC, driver.UD, driver.RC, driver.RC} {
		a, b := sim.Nodes[0].NewEnd(driver.QPConfig{Type: kind}), sim.Nodes[1].NewEnd(driver.QPConfig{Type: kind})
		require.NoError(t, a.QP.Attach(sent, driver.CountSend))
		require.NoError(t, b.QP.Attach(received, driver.CountRecv))
		a.Connect(b)
		wr, into := driver.SendWR{Inline: zeros(10), To: a.To(b), Unsignaled: true}, b.Buffer(zeros(50)).SGEs()
		senders = append(senders, func() {
			for range messages {
				require.NoError(t, b.QP.PostRecv(driver.RecvWR{Local: into}))
				post(t, a, wr)
			}
		})
	}
	senders[0]()
	senders[1]()
	require.Equal(t, driver.Counts{Done: 2 * messages}, must(sent.Wait(t.Context(), 2*messages)))
	require.NoError(t, sim.Client.Sleep(t.Context(), aWhile))
	require.NoError(t, sim.Server.AddFrameFault(cosim.FrameFault{From: 0, Skip: 20, Count: 3, Fault: cosim.Drop}))
	require.NoError(t, sim.Server.AddFrameFault(cosim.FrameFault{From: 1, Skip: 30, Count: 100, Fault: cosim.Drop}))
	senders[2]()
	senders[3]()
	require.Equal(t, driver.Counts{Done: 4 * messages}, must(sent.Wait(t.Context(), 4*messages)))
	require.NoError(t, sim.Client.Sleep(t.Context(), aWhile))
	assert.Equal(t, driver.Counts{Done: messages * (4*10 + driver.GRHBytes)}, must(received.Read()))
	assert.Equal(t, driver.Counts{Done: 4 * messages}, must(sent.Read()))
}

func TestACountFollowsItsData(t *testing.T) {
	a, b := unconnected(t, driver.QPConfig{})
	read, written := attach(t, a, driver.CountRequests, driver.CountRead), attach(t, b, driver.CountRequests, driver.CountRemoteWrite)
	a.Connect(b)
	delayPayload(t, a, 40*time.Microsecond)
	delayPayload(t, b, 40*time.Microsecond)
	source, target, back := a.Buffer(random(3000, 1)), b.Buffer(zeros(3000)), a.Buffer(zeros(3000))
	post(t, a, driver.SendWR{Op: driver.Write, Local: source.SGEs(), Remote: target.Remote()},
		driver.SendWR{Op: driver.Read, Local: back.SGEs(), Remote: target.Remote()})
	must(written.Wait(t.Context(), 1))
	assert.Equal(t, source.Bytes(), target.Bytes())
	must(read.Wait(t.Context(), 1))
	assert.Equal(t, source.Bytes(), back.Bytes())
}

func TestFailedAndFlushedOperationsAreErrors(t *testing.T) {
	a, b := unconnected(t, driver.QPConfig{})
	initiator, target := attachEach(t, a, driver.CountBytes), attachEach(t, b, driver.CountBytes)
	a.Connect(b)
	local, remote := a.Buffer(zeros(8)).SGEs(), b.Buffer(zeros(8)).Remote()
	receive(t, b, 1, 8)
	receive(t, b, 2, 8)
	post(t, a, driver.SendWR{Op: driver.Write, Local: local, Remote: remote, Unsignaled: true},
		driver.SendWR{Op: driver.Write, Local: local, Remote: driver.Remote{Addr: remote.Addr, Key: remote.Key ^ 1<<30}},
		driver.SendWR{Op: driver.Send, Local: local})
	sleep(t, a, aWhile)
	// These are never sent.
	post(t, a, driver.SendWR{Op: driver.Read, Local: local, Remote: remote}, driver.SendWR{Op: driver.FetchAdd, Local: local, Remote: remote},
		driver.SendWR{Op: driver.Send, Inline: zeros(3), Unsignaled: true})
	sleep(t, a, aWhile)
	assert.Equal(t, map[string]driver.Counts{"write": {Done: 8, Errors: 1}, "send": {Errors: 2}, "read": {Errors: 1}, "atomic": {Errors: 1}}, initiator())
	assert.Equal(t, map[string]driver.Counts{"remote_write": {Done: 8, Errors: 1}, "recv": {Errors: 2}}, target())
}

func TestAWQEThatCannotBeReadAgainIsAnErrorOfTheFirstCounter(t *testing.T) {
	a, b := unconnected(t, driver.QPConfig{})
	reads, writes := attach(t, a, driver.CountRequests, driver.CountRead), attach(t, a, driver.CountRequests, driver.CountWrite)
	a.Connect(b)
	require.NoError(t, a.Sim.Server.AddDMAFault(cosim.DMAFault{Direction: cosim.Reads, IDs: []int{int(layout.ReadIDScatter)}, Error: true}))
	post(t, a, driver.SendWR{ID: 1, Op: driver.Write}, driver.SendWR{ID: 2, Op: driver.Write})
	assert.Equal(t, driver.Counts{Errors: 1}, must(reads.Wait(t.Context(), 1)), "an error ends a wait")
	succeed(t, a.SendCQ, 1)
	succeed(t, a.SendCQ, 2)
	assert.Equal(t, driver.Counts{Done: 1}, must(writes.Read()))
}

func TestABusErrorOnACountFailsItsQP(t *testing.T) {
	a, b := unconnected(t, driver.QPConfig{})
	attach(t, b, driver.CountRequests, driver.CountRemoteWrite)
	a.Connect(b)
	require.NoError(t, a.Sim.Server.AddDMAFault(cosim.DMAFault{Node: 1, Direction: cosim.Writes, IDs: []int{int(layout.WriteIDReport)}, Error: true}))
	post(t, a, driver.SendWR{Op: driver.Write})
	assert.Equal(t, b.QP, nextEvent(t, b, driver.EventQPFatal).QP)
}

func TestCountsAreChangedUnderTrafficAndWrap(t *testing.T) {
	a, b := unconnected(t, driver.QPConfig{})
	c := attach(t, a, driver.CountRequests, driver.CountWrite)
	a.Connect(b)
	require.NoError(t, c.Set(math.MaxUint64-9))
	require.NoError(t, c.SetErrors(7))
	require.NoError(t, c.AddErrors(1<<40))
	assert.Equal(t, driver.Counts{Done: math.MaxUint64 - 9, Errors: 1<<40 + 7}, must(c.Read()))
	for range 6 {
		for range 10 {
			post(t, a, driver.SendWR{Op: driver.Write, Unsignaled: true})
		}
		require.NoError(t, c.Add(1000))
	}
	sleep(t, a, aWhile)
	assert.EqualValues(t, 6050, must(c.Read()).Done)
}

func TestAnAttachmentLastsAsLongAsItsQP(t *testing.T) {
	a, b := unconnected(t, driver.QPConfig{})
	c := attach(t, a, driver.CountRequests, driver.CountSend|driver.CountWrite)
	other := must(a.Device.CreateCompCounter(driver.CountBytes))
	require.ErrorIs(t, a.QP.Attach(other, driver.CountWrite|driver.CountRead), driver.ErrBusy)
	require.ErrorIs(t, a.QP.Attach(other, 0), driver.ErrInvalid)
	require.ErrorIs(t, b.QP.Attach(other, driver.CountRead), driver.ErrInvalid, "of another device")
	a.Connect(b)
	require.ErrorIs(t, a.QP.Attach(other, driver.CountRead), driver.ErrInvalid, "in RTS")
	exchange(t, a, b)
	reconnect(t, a, b)
	exchange(t, a, b)
	require.ErrorIs(t, c.Close(), driver.ErrBusy)

	number := a.QP.Number()
	require.NoError(t, a.QP.Close())
	a.Device.NumberFrom(int(number))
	a = a.NewEnd(driver.QPConfig{})
	require.Equal(t, number, a.QP.Number())
	reconnect(t, a, b)
	exchange(t, a, b)
	assert.Equal(t, driver.Counts{Done: 2}, must(c.Read()))
	require.NoError(t, c.Close())
	_, err := c.Read()
	require.ErrorIs(t, err, driver.ErrClosed)
}

func TestEveryCounterCanBeMadeAndStartsAtZero(t *testing.T) {
	a, _ := unconnected(t, driver.QPConfig{})
	var last *driver.CompCounter
	for range a.Device.Query().MaxCompCounters {
		last = must(a.Device.CreateCompCounter(driver.CountRequests))
	}
	_, err := a.Device.CreateCompCounter(driver.CountRequests)
	require.ErrorIs(t, err, driver.ErrExhausted)
	require.NoError(t, last.SetErrors(5))
	require.NoError(t, last.Close())
	again := attach(t, a, driver.CountRequests, everyKind)
	require.NoError(t, again.AddErrors(1))
	assert.Equal(t, 255, again.Number())
	assert.Equal(t, driver.Counts{Errors: 1}, must(again.Read()))
}

// On an SRQ the driver's way to RESET leads through ERR, and that flush is none of the program's.
func TestDiscardedRequestsAreNoErrors(t *testing.T) {
	for _, shares := range []bool{false, true} {
		sim := tb.Start(t)
		var config driver.QPConfig
		if shares {
			config.SRQ = must(sim.Nodes[0].PD.CreateSRQ(driver.SRQConfig{}))
		}
		a, b := sim.Nodes[0].NewEnd(config), sim.Nodes[1].NewEnd(driver.QPConfig{})
		c := attach(t, a, driver.CountRequests, everyKind)
		for life := range uint64(2) {
			reconnect(t, a, b)
			exchange(t, a, b)
			post(t, a, driver.SendWR{}, driver.SendWR{}) // b has no receives
			sleep(t, a, aWhile)
			assert.Equal(t, driver.Counts{Done: life + 1}, must(c.Read()), "after %d resets, on an SRQ: %v", life, shares)
		}
		require.NoError(t, a.QP.Close())
		assert.Equal(t, driver.Counts{Done: 2}, must(c.Read()), "on an SRQ: %v", shares)
	}
}

func TestAQPOnAnSRQIsResetUnderCountedTraffic(t *testing.T) {
	forTypes(t, connectedTypes, func(t *testing.T, kind driver.QPType) {
		sim := tb.Start(t)
		srq := must(sim.Nodes[0].PD.CreateSRQ(driver.SRQConfig{}))
		a, b := sim.Nodes[0].NewEnd(driver.QPConfig{Type: kind, SRQ: srq}), sim.Nodes[1].NewEnd(driver.QPConfig{Type: kind})
		c := attach(t, a, driver.CountBytes, everyKind)
		here, there := a.Buffer(zeros(9000)), b.Buffer(zeros(9000))
		for delay := time.Duration(0); delay < 8*time.Microsecond; delay += 170 * time.Nanosecond {
			reconnect(t, a, b)
			for srq.RecvRoom() > 0 {
				require.NoError(t, srq.PostRecv(driver.RecvWR{Local: here.SGEs()}))
			}
			for range 4 {
				receive(t, b, 0, 9000)
				post(t, a, driver.SendWR{Local: here.SGEs()}, driver.SendWR{Op: driver.Write, Inline: zeros(8), Remote: there.Remote(), Unsignaled: true})
				post(t, b, driver.SendWR{Op: driver.Write, Inline: zeros(8), Remote: here.Remote()}, driver.SendWR{Local: there.SGEs()})
			}
			sleep(t, a, delay)
			require.NoError(t, a.QP.SetState(driver.Reset))
			require.NoError(t, b.QP.SetState(driver.Reset))
			sleep(t, a, aWhile)
		}
		counts := must(c.Read())
		assert.NotZero(t, counts.Done)
		assert.Zero(t, counts.Errors)
	})
}
