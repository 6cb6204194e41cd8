package driver_test

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/tb"
)

func TestEveryOperation(t *testing.T) {
	for name, nodes := range map[string]int{"two adapters": 2, "loopback": 1} {
		t.Run(name, func(t *testing.T) {
			var wire tap
			a, b := tb.ConnectedPair(t, wire.on(cosim.Config{Nodes: nodes}))
			data := random(2500, 1)
			src, dst, back := a.Buffer(data), b.Buffer(zeros(2500)), a.Buffer(zeros(2500))
			word, old := b.Buffer(binary.LittleEndian.AppendUint64(nil, 516)), a.Buffer(zeros(16))
			message := receive(t, b, 10, 2500)
			post(t, a,
				driver.SendWR{ID: 0, Op: driver.Send, Local: src.SGEs()},
				driver.SendWR{ID: 1, Op: driver.Write, Local: src.SGEs(), Remote: dst.Remote()},
				driver.SendWR{ID: 2, Op: driver.Read, Local: back.SGEs(), Remote: dst.Remote()},
				driver.SendWR{ID: 3, Op: driver.CompareSwap, Local: []driver.SGE{old.SGE(0, 8)}, Remote: word.Remote(), Compare: 516, Swap: 7},
				driver.SendWR{ID: 4, Op: driver.FetchAdd, Local: []driver.SGE{old.SGE(8, 8)}, Remote: word.Remote(), Add: 3},
			)
			for id, op := range []driver.Op{driver.Send, driver.Write, driver.Read, driver.CompareSwap, driver.FetchAdd} {
				wc := succeed(t, a.SendCQ, uint64(id))
				assert.Equal(t, driver.WC{ID: wc.ID, Op: op, Len: []int{2500, 2500, 2500, 8, 8}[id], QPN: a.QP.Number(), Time: wc.Time}, wc)
			}
			wc := succeed(t, b.RecvCQ, 10)
			assert.Equal(t, driver.WC{ID: 10, Op: driver.Recv, Len: 2500, QPN: b.QP.Number(), Time: wc.Time}, wc)
			for _, arrived := range []*driver.MR{message, dst, back} {
				assert.Equal(t, data, arrived.Bytes())
			}
			assert.Equal(t, []byte{4, 2, 0, 0, 0, 0, 0, 0, 7, 0, 0, 0, 0, 0, 0, 0}, old.Bytes())
			assert.EqualValues(t, 10, binary.LittleEndian.Uint64(word.Bytes()))
			assert.Equal(t, nodes == 1, len(wire.frames(a)) == 0, "only loopback stays off the link")
		})
	}
}

func TestDatagram(t *testing.T) {
	sim := tb.Start(t, tb.WithQP(driver.QPConfig{Type: driver.UD, DatagramMTU: 256}))
	_, b := sim.Connect(0, 1)
	a, neighbour := sim.Connect(0, 0)
	for _, to := range []*tb.End{b, neighbour} {
		buffer := receive(t, to, 1, driver.GRHBytes+256)
		post(t, a, driver.SendWR{Local: a.Buffer(random(256, 1)).SGEs(), To: a.To(to)})
		wc := succeed(t, to.RecvCQ, 1)
		assert.Equal(t, driver.WC{ID: 1, Op: driver.Recv, Len: 296, QPN: to.QP.Number(), SrcQPN: a.QP.Number(), HasGRH: true, Time: wc.Time}, wc)
		assert.Equal(t, []byte{192, 0, 2, 1}, buffer.Bytes()[32:36])
		assert.Equal(t, random(256, 1), buffer.Bytes()[driver.GRHBytes:])
		succeed(t, a.SendCQ, 0)
	}

	closed, foreign, wide := a.To(b), a.To(b), a.To(b)
	require.NoError(t, closed.AH.Close())
	foreign.AH, wide.QPN = must(must(a.Device.AllocPD()).CreateAH(b.Device.Address())), 1<<24
	for text, to := range map[string]driver.Destination{"needs an address handle": {}, "is closed": closed, "another PD": foreign, "16777216": wide} {
		assert.ErrorContains(t, a.QP.PostSend(driver.SendWR{To: to}), text)
	}
	post(t, a, driver.SendWR{Local: a.Buffer(zeros(257)).SGEs(), To: a.To(b)})
	next(t, a.SendCQ, 0, driver.LocLenErr)
}

func TestAnySliceCanBeRegistered(t *testing.T) {
	a, b := tb.ConnectedPair(t, tb.WithQP(driver.QPConfig{SendSGEs: 3}))
	data, whole := random(9000, 1), filled(9100, 0xEE)
	src, empty := must(a.PD.RegisterAt(data[3:], 0, 0)), must(a.PD.Register(nil, 0))
	dst := must(b.PD.RegisterAt(whole[51:][:8997], 1<<63+5, driver.AccessLocalWrite|driver.AccessRemoteWrite))
	assert.Zero(t, src.Addr())
	post(t, a, driver.SendWR{
		Op: driver.Write, Level: driver.Delivery, Remote: driver.Remote{Addr: 1<<63 + 5, Key: dst.Key()},
		Local: []driver.SGE{src.SGE(0, 4000), empty.SGE(0, 0), src.SGE(4000, 4997)},
	})
	succeed(t, a.SendCQ, 0)
	assert.Equal(t, slices.Concat(filled(51, 0xEE), data[3:], filled(52, 0xEE)), whole)

	part := must(a.PD.Register(a.Buffer(zeros(8192)).Bytes()[4100:], 0))
	assert.EqualValues(t, 4, part.Addr()%4096, "the I/O address keeps the offset within the page")
}

func TestRegionsGuardTheirMemory(t *testing.T) {
	a, b := tb.ConnectedPair(t)
	memory := b.Buffer(zeros(16)).Bytes()
	register := func(pd *driver.PD, access driver.Access) *driver.MR { return must(pd.Register(memory[:8], access)) }
	stale := register(b.PD, driver.AccessAll)
	require.NoError(t, stale.Close())
	good, result := register(b.PD, driver.AccessAll), a.Buffer(zeros(8)).SGEs()
	for _, wr := range []driver.SendWR{
		{Op: driver.Write, Remote: stale.Remote()},
		{Op: driver.Write, Remote: good.RemoteAt(1)},
		{Op: driver.Write, Remote: good.RemoteAt(-1)},
		{Op: driver.Write, Remote: register(must(b.Device.AllocPD()), driver.AccessAll).Remote()},
		{Op: driver.Write, Remote: register(b.PD, driver.AccessAll&^driver.AccessRemoteWrite).Remote()},
		{Op: driver.Read, Remote: register(b.PD, driver.AccessAll&^driver.AccessRemoteRead).Remote()},
		{Op: driver.FetchAdd, Add: 1, Remote: register(b.PD, driver.AccessAll&^driver.AccessRemoteAtomic).Remote()},
	} {
		wr.Local = result
		if wr.Op == driver.Write {
			wr.Local, wr.Inline = nil, filled(8, 1)
		}
		post(t, a, wr)
		next(t, a.SendCQ, 0, driver.RemAccessErr)
		nextEvent(t, b, driver.EventQPAccessErr)
		reconnect(t, a, b)
	}
	assert.Equal(t, zeros(16), memory)

	post(t, a, driver.SendWR{Op: driver.Read, Local: must(a.PD.Alloc(8, 0)).SGEs(), Remote: good.Remote()})
	next(t, a.SendCQ, 0, driver.LocProtErr)
}

func TestAListStopsAtItsFirstBadRequest(t *testing.T) {
	a, b := tb.ConnectedPair(t)
	one, three := make([]driver.SGE, 1), make([]driver.SGE, 3)
	for text, bad := range map[string]driver.SendWR{
		"has 3 SGEs; this QP takes 2": {Local: three},
		"either Inline or Local":      {Local: one, Inline: zeros(1)},
		"a read has no payload":       {Op: driver.Read, Inline: []byte{}},
		"takes one SGE":               {Op: driver.FetchAdd},
		"recv cannot be posted":       {Op: driver.Recv},
		"op(77) cannot be posted":     {Op: 77},
		"level 3":                     {Level: 3},
	} {
		list := []driver.SendWR{{ID: 1, Op: driver.Write}, bad, {ID: 2, Op: driver.Write}}
		for _, err := range []error{a.QP.PostSendAll(list...), a.QP.PostSend(list...)} {
			var refused *driver.PostError
			require.ErrorAs(t, err, &refused)
			assert.Equal(t, 1, refused.Index)
			assert.ErrorIs(t, err, syscall.EINVAL)
			assert.ErrorContains(t, err, text)
		}
		succeed(t, a.SendCQ, 1)
		quiet(t, a)
	}

	err := b.QP.PostRecv(driver.RecvWR{ID: 1}, driver.RecvWR{Local: make([]driver.SGE, 4)}, driver.RecvWR{ID: 3})
	assert.EqualError(t, err, "request at index 1: the receive has 4 SGEs; this queue takes 3 (create it with more, up to 32)")
	assert.Equal(t, 1, must(b.QP.Report()).RecvsAvailable)
}

func TestTheAdapterJudgesOperationsAndLengths(t *testing.T) {
	sim := tb.Start(t)
	mr := sim.Nodes[0].Buffer(zeros(16))
	for _, c := range []struct {
		kind   driver.QPType
		wr     driver.SendWR
		status driver.Status
	}{
		{driver.UC, driver.SendWR{Op: driver.Read}, driver.LocQPOpErr},
		{driver.UC, driver.SendWR{Level: driver.Delivery}, driver.LocQPOpErr},
		{driver.UD, driver.SendWR{Op: driver.Write}, driver.LocQPOpErr},
		{driver.RC, driver.SendWR{Op: driver.FetchAdd, Local: mr.SGEs()}, driver.LocLenErr},
		{driver.RC, driver.SendWR{Local: []driver.SGE{mr.SGE(0, math.MaxUint32), mr.SGE(0, 9)}}, driver.LocLenErr},
	} {
		a := sim.Nodes[0].NewEnd(driver.QPConfig{Type: c.kind})
		a.Connect(sim.Nodes[1].NewEnd(driver.QPConfig{Type: c.kind}))
		post(t, a, c.wr)
		next(t, a.SendCQ, 0, c.status)
	}
}

// Reports, case 9.
func TestASendSlotIsFreedByPolling(t *testing.T) {
	const depth = 21
	a, _ := tb.ConnectedPair(t, tb.WithQP(driver.QPConfig{SendDepth: depth}))
	require.Equal(t, depth, a.QP.Config().SendDepth)
	writes := slices.Repeat([]driver.SendWR{{Op: driver.Write, Unsignaled: true}}, depth)
	writes[depth-1] = driver.SendWR{ID: 1, Op: driver.Write}
	post(t, a, writes...)
	sleep(t, a, aWhile)
	require.Zero(t, must(a.QP.Report()).SendsPending)

	err := a.QP.PostSend(writes[0])
	assert.ErrorIs(t, err, syscall.ENOMEM)
	assert.ErrorContains(t, err, "poll its CQ")
	assert.ErrorIs(t, a.QP.WaitSendRoom(t.Context(), 1), driver.ErrQueueFull)
	assert.Equal(t, []uint64{1}, ids(drain(t, a.SendCQ)))
	assert.Equal(t, depth, a.QP.SendRoom())

	writes[depth-1].Unsignaled = true
	post(t, a, writes...)
	assert.ErrorContains(t, a.QP.PostSend(writes[0]), "all are unsignaled")
}

func TestQueuesHoldExactlyTheirDepth(t *testing.T) {
	for _, depth := range []int{1, 100, 16384} {
		a, b := tb.ConnectedPair(t, tb.WithQP(driver.QPConfig{SendDepth: depth, RecvDepth: depth}), tb.WithoutMonitors())
		sends, receives := make([]driver.SendWR, depth+1), make([]driver.RecvWR, depth+1)
		for i := range sends {
			sends[i].ID, receives[i].ID = uint64(i), uint64(i)
		}
		require.Equal(t, depth, b.QP.RecvRoom())
		for _, err := range []error{b.QP.PostRecv(receives...), a.QP.PostSend(sends...)} {
			var refused *driver.PostError
			require.ErrorAs(t, err, &refused)
			assert.Equal(t, depth, refused.Index)
			assert.ErrorIs(t, err, driver.ErrQueueFull)
		}
		require.Zero(t, b.QP.RecvRoom())
		for id := range uint64(depth) {
			succeed(t, b.RecvCQ, id)
			succeed(t, a.SendCQ, id)
		}
		exchange(t, a, b)
	}
}

func TestLongestListsInBothDirections(t *testing.T) {
	a, b := tb.ConnectedPair(t, tb.WithQP(driver.QPConfig{SendSGEs: 32, RecvSGEs: 32}))
	src, dst := a.Buffer(random(32*50, 1)), b.Buffer(zeros(32*50))
	var gather, scatter []driver.SGE
	var want []byte
	for i := range 32 {
		gather, scatter = append(gather, src.SGE(i*50, 50)), append(scatter, dst.SGE((31-i)*50, 50))
		want = append(want, src.Bytes()[(31-i)*50:][:50]...)
	}
	require.NoError(t, b.QP.PostRecv(driver.RecvWR{Local: scatter}))
	post(t, a, driver.SendWR{Local: gather})
	succeed(t, b.RecvCQ, 0)
	assert.Equal(t, want, dst.Bytes())
}

// The doorbell's bound on receive lengths must cover a short receive for as long as it is queued.
func TestAShortReceiveAmongLongOnes(t *testing.T) {
	a, b := tb.ConnectedPair(t, tb.WithQP(driver.QPConfig{Type: driver.UD, RecvDepth: 16}))
	to, buffer := a.To(b), b.Buffer(zeros(driver.GRHBytes+20))
	const short = 15
	refill := func(id uint64) {
		length := len(buffer.Bytes())
		if id == short {
			length--
		}
		require.NoError(t, b.QP.PostRecv(driver.RecvWR{ID: id, Local: []driver.SGE{buffer.SGE(0, length)}}))
	}
	for id := range uint64(16) {
		refill(id)
	}
	for id := range uint64(20) {
		post(t, a, driver.SendWR{Inline: zeros(20), To: to})
		if id == short {
			post(t, a, driver.SendWR{Inline: zeros(19), To: to})
		}
		succeed(t, b.RecvCQ, id)
		refill(id + 16)
	}
	assert.Equal(t, 1, counter(b, driver.DropInvalid))
}

func TestDoorbellPush(t *testing.T) {
	for name, c := range map[string]struct {
		off            bool
		inline, listed int
		pushed         bool
	}{
		"lone and small": {false, 32, 1, true},
		"odd length":     {false, 5, 1, true},
		"two lines":      {false, 33, 1, false},
		"a list":         {false, 8, 2, false},
		"turned off":     {true, 8, 1, false},
	} {
		t.Run(name, func(t *testing.T) {
			var wire tap
			a, b := tb.ConnectedPair(t, wire.on(cosim.Config{}), tb.WithQP(driver.QPConfig{MaxInline: 64}), tb.WithDriver(driver.Config{NoDoorbellPush: c.off}))
			dst := b.Buffer(zeros(c.inline))
			for round := range byte(3) {
				wire.clear()
				data := random(c.inline, round)
				post(t, a, slices.Repeat([]driver.SendWR{{Op: driver.Write, Inline: data, Remote: dst.Remote()}}, c.listed)...)
				for range c.listed {
					succeed(t, a.SendCQ, 0)
				}
				require.NoError(t, b.Device.Sync())
				assert.Equal(t, data, dst.Bytes())
				assert.Equal(t, c.pushed, len(wire.of(a, cosim.ReadIssued)) == 0)
			}
		})
	}
}

func TestPostAndPollAllocateNothing(t *testing.T) {
	const runs = 50
	a, b := tb.ConnectedPair(t, tb.WithQP(driver.QPConfig{SendDepth: 256, RecvDepth: 256}), tb.WithoutMonitors())
	src, dst := a.Buffer(zeros(64)), b.Buffer(zeros(64))
	var failure error
	assert.Zero(t, testing.AllocsPerRun(runs-1, func() {
		var stack [8]byte
		into := []driver.SGE{dst.SGE(0, 64)}
		failure = cmp.Or(failure,
			b.QP.PostRecv(driver.RecvWR{Local: into}, driver.RecvWR{Local: into}),
			a.QP.PostSend(driver.SendWR{Op: driver.SendWithImm, Inline: stack[:], Level: driver.Inject}),
			a.QP.PostSendAll(driver.SendWR{Op: driver.WriteThenSend, Local: src.SGEs(), Remote: dst.Remote()}),
		)
	}), "post")
	require.NoError(t, failure)
	sleep(t, a, 5*aWhile)

	polled := 0
	assert.Zero(t, testing.AllocsPerRun(runs-1, func() {
		var wcs [2]driver.WC
		sends, sendErr := a.SendCQ.Poll(wcs[:])
		receives, recvErr := b.RecvCQ.Poll(wcs[:1])
		_, waitErr := b.RecvCQ.Wait(t.Context())
		polled, failure = polled+sends+receives+1, cmp.Or(failure, sendErr, recvErr, waitErr)
	}), "poll")
	assert.Equal(t, 4*runs, polled)

	assert.Zero(t, testing.AllocsPerRun(runs, func() {
		var wcs [1]driver.WC
		failure = cmp.Or(failure, errOf(a.SendCQ.Poll(wcs[:])))
	}), "poll of an empty CQ")
	require.NoError(t, failure)
}
