package transport

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/tb/internal/probe"
)

const (
	// The tests' windows lie so far into their regions, and are so long.
	windowOffset, windowBytes = 512, 4 * mtu
	bindable                  = driver.AccessLocalWrite | driver.AccessMWBind
	remoteRights              = driver.AccessRemoteWrite | driver.AccessRemoteRead | driver.AccessRemoteAtomic
)

// newWindowPeer is newPeer with a region that peers can reach only through windows.
func newWindowPeer(t *testing.T, service driver.QPType) *peer {
	t.Helper()
	p := newPeer(t, service)
	p.region = p.regionWith(p.PD, bindable)
	return p
}

func (p *peer) regionWith(pd *driver.PD, access driver.Access) *driver.MR {
	p.t.Helper()
	mr, err := pd.Alloc(2*windowBytes, access)
	require.NoError(p.t, err)
	copy(mr.Bytes(), filled(2*windowBytes))
	return mr
}

func (p *peer) otherPD() *driver.PD {
	p.t.Helper()
	pd, err := p.Device.AllocPD()
	require.NoError(p.t, err)
	return pd
}

func (p *peer) window(pd *driver.PD, kind driver.MWType) *driver.MW {
	p.t.Helper()
	mw, err := pd.AllocMW(kind)
	require.NoError(p.t, err)
	return mw
}

func bindWR(bind driver.Bind) driver.SendWR { return driver.SendWR{Op: driver.BindMW, Bind: bind} }
func localInv(key uint32) driver.SendWR     { return driver.SendWR{Op: driver.LocalInv, Invalidate: key} }

// perform posts a request that sends nothing, and checks its completion.
func (p *peer) perform(wr driver.SendWR, status driver.Status) {
	p.t.Helper()
	p.want(p.post(wr))
	if wc := p.wantStatuses(p.SendCQ, status)[0]; status == driver.Success {
		assert.Equal(p.t, wr.Op, wc.Op)
	}
}

// bound returns a new window that the QP has bound.
func (p *peer) bound(kind driver.MWType, access driver.Access) (*driver.MW, driver.Bind) {
	p.t.Helper()
	mw := p.window(p.PD, kind)
	bind := mw.Bind(p.region, windowOffset, windowBytes, access)
	p.perform(bindWR(bind), driver.Success)
	return mw, bind
}

// through returns a packet for so many bytes at an offset in a window. A write carries one packet of them.
func through(bind driver.Bind, op roce.Opcode, psn roce.PSN, offset, length int) roce.Frame {
	f := roce.Frame{Opcode: op, PSN: psn, AckReq: op.Service() == roce.RC, Address: bind.Remote().Addr + uint64(offset), RKey: bind.Key, Length: uint32(length)}
	if op.IsWrite() {
		f.Payload = pattern(min(length, mtu))
	}
	return f
}

func sendInv(key uint32, psn roce.PSN) roce.Frame {
	return roce.Frame{Opcode: roce.SendOnlyInvalidate, PSN: psn, AckReq: true, RKey: key, Payload: pattern(8)}
}

// wantRefused shows that a packet draws the access NAK and changes no memory, and makes a fresh QP.
func (p *peer) wantRefused(f roce.Frame) {
	p.t.Helper()
	before := string(p.region.Bytes())
	p.want(p.send(f), fmt.Sprintf("NAK 0x62 %d", f.PSN))
	p.wantEvent(driver.EventQPAccessErr)
	assert.Equal(p.t, before, string(p.region.Bytes()))
	p.newQP(driver.RC)
}

func TestAWindowServesItsRangeWithItsRights(t *testing.T) {
	p := newWindowPeer(t, driver.RC)
	for _, c := range []struct {
		kind driver.MWType
		base driver.Access
	}{{driver.MWType1, 0}, {driver.MWType2, 0}, {driver.MWType2, driver.AccessZeroBased}} {
		copy(p.region.Bytes(), filled(2*windowBytes))
		_, bind := p.bound(c.kind, remoteRights|c.base)
		add := through(bind, roce.FetchAdd, 102, 0, 0)
		add.SwapAdd = 1
		frames := p.send(through(bind, roce.WriteOnly, 100, windowBytes-9, 9), through(bind, roce.ReadRequest, 101, windowBytes-10, 10), add)
		p.want(frames, "ACK 100", "READ Response Only 101", "Atomic Acknowledge 102")
		assert.Equal(t, holding(10, 1, pattern(9)), frames[1].Payload)
		expected := holding(2*windowBytes, windowOffset+windowBytes-9, pattern(9))
		expected[windowOffset]++
		assert.Equal(t, expected, p.region.Bytes())
		p.wantRefused(through(bind, roce.WriteOnly, 103, windowBytes-8, 9))

		for op, right := range map[roce.Opcode]driver.Access{
			roce.WriteOnly: driver.AccessRemoteWrite, roce.ReadRequest: driver.AccessRemoteRead, roce.FetchAdd: driver.AccessRemoteAtomic,
		} {
			_, bind = p.bound(c.kind, right|c.base)
			require.Len(t, p.send(through(bind, op, 100, 0, 8)), 1)
			p.wantRefused(through(bind, op, 101, -8, 8))
			_, bind = p.bound(c.kind, remoteRights&^right|c.base)
			p.wantRefused(through(bind, op, 100, 0, 8))
		}
	}
}

func TestWhomAWindowServes(t *testing.T) {
	p := newWindowPeer(t, driver.RC)
	_, shared := p.bound(driver.MWType1, remoteRights)
	_, own := p.bound(driver.MWType2, remoteRights)
	p.newQP(driver.RC)
	p.want(p.send(through(shared, roce.WriteOnly, 100, 0, 8)), "ACK 100")
	p.wantRefused(through(own, roce.WriteOnly, 101, 8, 8))

	// Its key is no local key.
	p.want(p.post(driver.SendWR{Local: []driver.SGE{{Addr: shared.Addr, Len: 8, Key: shared.Key}}}))
	p.wantStatuses(p.SendCQ, driver.LocProtErr)

	qp, err := p.otherPD().CreateQP(p.QP.Config())
	require.NoError(t, err)
	p.QP = qp
	p.connect()
	p.wantRefused(through(shared, roce.WriteOnly, 100, 8, 8))
}

func TestAKeyEndsWithItsBinding(t *testing.T) {
	p := newWindowPeer(t, driver.RC)
	for _, c := range []struct {
		kind driver.MWType
		end  func(*driver.MW, driver.Bind)
	}{
		{driver.MWType1, func(mw *driver.MW, _ driver.Bind) { p.perform(bindWR(mw.Bind(nil, 0, 0, 0)), driver.Success) }},
		{driver.MWType1, func(_ *driver.MW, b driver.Bind) { p.perform(bindWR(driver.Bind{Key: b.Key}), driver.Success) }},
		{driver.MWType1, func(mw *driver.MW, _ driver.Bind) {
			p.perform(bindWR(mw.Bind(p.region, windowOffset, windowBytes, remoteRights)), driver.Success)
		}},
		{driver.MWType1, func(mw *driver.MW, _ driver.Bind) { require.NoError(t, mw.Close()) }},
		{driver.MWType2, func(mw *driver.MW, _ driver.Bind) { require.NoError(t, mw.Close()) }},
		{driver.MWType2, func(_ *driver.MW, b driver.Bind) { p.perform(localInv(b.Key), driver.Success) }},
	} {
		mw, bind := p.bound(c.kind, remoteRights)
		p.want(p.send(through(bind, roce.WriteOnly, 100, 0, 8)), "ACK 100")
		c.end(mw, bind)
		p.wantRefused(through(bind, roce.WriteOnly, 101, 8, 8))
	}
}

func TestABindIsRefused(t *testing.T) {
	p := newWindowPeer(t, driver.RC)
	strange, plain, readOnly := p.regionWith(p.otherPD(), bindable), p.regionWith(p.PD, driver.AccessAll), p.regionWith(p.PD, driver.AccessMWBind)
	in := func(mr *driver.MR, access driver.Access) func(*driver.Bind) {
		return func(b *driver.Bind) { b.RegionKey, b.Addr, b.Access = mr.Key(), mr.Addr(), access }
	}
	span := func(offset int, length uint64, access driver.Access) func(*driver.Bind) {
		return func(b *driver.Bind) { b.Addr, b.Len, b.Access = p.region.Addr()+uint64(offset), length, access }
	}
	const size, atomic, zeroBased = 2 * windowBytes, driver.AccessRemoteAtomic, driver.AccessZeroBased
	// Each row has a bind that is refused, and the nearest that is not.
	cases := []struct {
		name      string
		kind      driver.MWType
		bad, good func(*driver.Bind)
	}{
		{"no such window", driver.MWType1, func(b *driver.Bind) { b.Key ^= 1 << 30 }, func(b *driver.Bind) { b.Key ^= 0xff }},
		{"no such region", driver.MWType2, func(b *driver.Bind) { b.RegionKey ^= 1 << 30 }, in(p.region, remoteRights)},
		{"a region of another PD", driver.MWType1, in(strange, 0), in(p.region, 0)},
		{"a region without the right to bind", driver.MWType2, in(plain, driver.AccessRemoteRead), in(readOnly, driver.AccessRemoteRead)},
		{"writes without local write", driver.MWType1, in(readOnly, driver.AccessRemoteWrite), in(p.region, driver.AccessRemoteWrite)},
		{"atomics without local write", driver.MWType2, in(readOnly, atomic), in(p.region, atomic)},
		{"before the region", driver.MWType1, span(-1, 8, 0), span(0, 8, 0)},
		{"beyond the region", driver.MWType2, span(1, size, 0), span(0, size, 0)},
		{"beyond 32 bits", driver.MWType2, span(0, 1<<32+8, 0), span(size-1, 1, 0)},
		{"round the address space", driver.MWType1, span(8, math.MaxUint64-3, 0), span(8, 4, 0)},
		{"type 1 from zero", driver.MWType1, span(0, 8, zeroBased), span(0, 8, 0)},
		{"type 2 without bytes", driver.MWType2, span(0, 0, 0), span(0, 1, 0)},
		{"words that are not aligned", driver.MWType2, span(4, 64, atomic|zeroBased), span(4, 64, atomic)},
	}
	for _, c := range cases {
		t.Log(c.name)
		mw := p.window(p.PD, c.kind)
		bad := mw.Bind(p.region, 0, 64, remoteRights)
		good := bad
		c.bad(&bad)
		c.good(&good)
		p.want(p.post(bindWR(bad), driver.SendWR{}))
		p.wantStatuses(p.SendCQ, driver.MWBindErr, driver.WRFlushErr)
		p.wantState(driver.Err)
		p.newQP(driver.RC)
		p.perform(bindWR(good), driver.Success)
	}
	assert.EqualValues(t, len(cases), p.counter(driver.WindowErrors))
	assert.EqualValues(t, len(cases), p.counter(driver.Binds))

	p.perform(bindWR(p.window(p.otherPD(), driver.MWType1).Bind(p.region, 0, 8, 0)), driver.MWBindErr)
}

// A refusal leaves the window as it was.
func TestAWindowOfType2IsBoundOnce(t *testing.T) {
	p := newWindowPeer(t, driver.UC)
	mw, bind := p.bound(driver.MWType2, remoteRights)
	again := mw.Bind(p.region, 0, 8, remoteRights)
	p.perform(bindWR(again), driver.MWBindErr)
	p.wantState(driver.SQE)
	require.NoError(t, p.QP.SetState(driver.RTS))
	p.want(p.send(through(bind, roce.UC|roce.WriteOnly, 100, 0, 8)))

	p.want(p.post(localInv(bind.Key), bindWR(again)))
	p.wantStatuses(p.SendCQ, driver.Success, driver.Success)
	p.want(p.send(through(bind, roce.UC|roce.WriteOnly, 101, 8, 8), through(again, roce.UC|roce.WriteOnly, 102, 0, 8)))
	expected := holding(2*windowBytes, windowOffset, pattern(8))
	copy(expected, pattern(8))
	assert.Equal(t, expected, p.region.Bytes())
	assert.EqualValues(t, 1, p.counter(driver.DropInvalid))
}

// badKeys returns keys that no invalidation takes.
func (p *peer) badKeys() []uint32 {
	p.t.Helper()
	_, first := p.bound(driver.MWType1, remoteRights)
	closed := p.window(p.PD, driver.MWType2)
	require.NoError(p.t, closed.Close())
	good := p.window(p.PD, driver.MWType2).Key()
	return []uint32{first.Key, closed.Key(), p.region.Key(), p.window(p.otherPD(), driver.MWType2).Key(), good ^ 1, good ^ 1<<30}
}

func TestALocalInvalidateIsRefused(t *testing.T) {
	p := newWindowPeer(t, driver.RC)
	for _, key := range p.badKeys() {
		p.perform(localInv(key), driver.MWBindErr)
		p.newQP(driver.RC)
	}
	// Any QP of the PD may invalidate a window, also one that is not bound.
	_, bind := p.bound(driver.MWType2, remoteRights)
	p.newQP(driver.RC)
	p.perform(localInv(bind.Key), driver.Success)
	p.perform(localInv(bind.Key), driver.Success)
	assert.EqualValues(t, 2, p.counter(driver.LocalInvalidations))

	p.newQP(driver.UD)
	p.perform(localInv(bind.Key), driver.LocQPOpErr)
}

func TestASendWithInvalidate(t *testing.T) {
	p := newWindowPeer(t, driver.RC)
	_, bind := p.bound(driver.MWType2, remoteRights)
	first := p.request(roce.SendFirst, 100, 0, pattern(mtu))
	last := sendInv(bind.Key, 101)
	last.Opcode = roce.SendLastInvalidate

	// Without a receive, and out of sequence, it takes nothing back.
	p.want(p.send(sendInv(bind.Key, 100)), "NAK 0x2c 100")
	p.want(p.send(last))
	require.ErrorIs(t, p.region.Close(), driver.ErrBusy)

	received := p.postRecv(1, mtu+8)
	p.want(p.send(first, last), "ACK 101")
	wc := p.wantStatuses(p.RecvCQ, driver.Success)[0]
	assert.Equal(t, driver.WC{ID: 1, Op: driver.Recv, Len: mtu + 8, QPN: wc.QPN, Invalidated: bind.Key, HasInvalidated: true, Time: wc.Time}, wc)
	assert.Equal(t, append(pattern(mtu), pattern(8)...), received)

	// A duplicate must not take back the window's next binding, even under the same key.
	p.perform(bindWR(bind), driver.Success)
	p.want(p.send(last), "ACK 101")
	p.postRecv(2, 8)
	frames := p.send(through(bind, roce.WriteOnly, 102, 0, 8), sendInv(bind.Key, 103), through(bind, roce.WriteOnly, 104, 8, 8))
	assert.Equal(t, "NAK 0x62 104", brief(frames[len(frames)-1]))
	p.wantStatuses(p.RecvCQ, driver.Success)
	assert.Equal(t, holding(2*windowBytes, windowOffset, pattern(8)), p.region.Bytes())
	assert.EqualValues(t, 2, p.counter(driver.RemoteInvalidations))
}

func TestASendWithInvalidateOfABadKey(t *testing.T) {
	p := newWindowPeer(t, driver.RC)
	_, others := p.bound(driver.MWType2, remoteRights)
	for _, key := range append(p.badKeys(), others.Key) {
		p.newQP(driver.RC)
		received := p.postRecv(1, 8)
		p.want(p.send(sendInv(key, 100)), "NAK 0x62 100")
		p.wantStatuses(p.RecvCQ, driver.LocAccessErr)
		assert.Equal(t, filled(8), received)
	}

	p.newQP(driver.RC)
	p.postRecv(1, mtu+8)
	p.postRecv(2, 8)
	last := sendInv(others.Key, 101)
	last.Opcode = roce.SendLastInvalidate
	p.want(p.send(p.request(roce.SendFirst, 100, 0, pattern(mtu)), last), "NAK 0x62 101")
	p.wantStatuses(p.RecvCQ, driver.LocAccessErr, driver.WRFlushErr)
}

func TestASendWithInvalidateOnTheWire(t *testing.T) {
	p := newPeer(t, driver.RC)
	wr := p.wr(driver.SendWithInv, mtu+1)
	wr.Invalidate, wr.Solicited = 0x01020304, true
	frames := p.post(wr, driver.SendWR{Op: driver.SendWithInv, Inline: []byte{1}, Invalidate: 5})
	p.want(frames, "SEND First 100", "SEND Last with Invalidate 101", "SEND Only with Invalidate 102")
	assert.Equal(t, []uint32{0x01020304, 5}, []uint32{frames[1].RKey, frames[2].RKey})
	assert.True(t, frames[1].Solicited)
	p.send(ack(102))
	assert.Equal(t, driver.Send, p.wantStatuses(p.SendCQ, driver.Success, driver.Success)[0].Op)

	p.newQP(driver.UC)
	p.perform(driver.SendWR{Op: driver.SendWithInv}, driver.LocQPOpErr)
}

func TestABindKeepsItsPlaceInTheQueue(t *testing.T) {
	p := newWindowPeer(t, driver.RC)
	bind := p.window(p.PD, driver.MWType2).Bind(p.region, 0, 8, remoteRights)
	quiet := bindWR(bind)
	quiet.Unsignaled = true
	p.want(p.post(driver.SendWR{}, quiet, driver.SendWR{}, localInv(bind.Key)), "SEND Only 100")
	assert.Zero(t, p.counter(driver.Binds))
	p.want(p.send(ack(100)), "SEND Only 101")
	// Going back does not bind again, which a window of type 2 would refuse.
	p.want(p.send(nak(roce.NakSequence, 101)), "SEND Only 101")
	p.want(p.send(through(bind, roce.WriteOnly, 100, 0, 8), ack(101)), "ACK 100")
	p.wantStatuses(p.SendCQ, driver.Success, driver.Success, driver.Success)

	// Behind a request that fails, it is flushed and not made.
	p.want(p.post(driver.SendWR{}, bindWR(bind)), "SEND Only 102")
	p.send(nak(roce.NakRemoteOp, 102))
	p.wantStatuses(p.SendCQ, driver.RemOpErr, driver.WRFlushErr)
	assert.EqualValues(t, 1, p.counter(driver.Binds))
	assert.NoError(t, p.region.Close())
}

// The bus holds back one access through the window, and the invalidation comes meanwhile.
func TestAnInvalidationWaitsForTheDMAOfItsKey(t *testing.T) {
	const held = 4 * moment
	p := newWindowPeer(t, driver.RC)
	for _, access := range []struct {
		op    roce.Opcode
		burst cosim.DMAFault
	}{
		{roce.WriteOnly, cosim.DMAFault{Direction: cosim.Writes, IDs: []int{probe.WritePayload}}},
		{roce.ReadRequest, cosim.DMAFault{Direction: cosim.Reads, IDs: []int{probe.ReadPayload}}},
		{roce.FetchAdd, cosim.DMAFault{Direction: cosim.Reads, IDs: []int{probe.ReadAtomic}}},
	} {
		for _, remote := range []bool{false, true} {
			p.newQP(driver.RC)
			_, bind := p.bound(driver.MWType2, remoteRights)
			p.postRecv(1, 8)
			access.burst.Delay = held
			require.NoError(t, p.Sim.Server.AddDMAFault(access.burst))
			p.send(through(bind, access.op, 100, 0, 8))
			cq := p.SendCQ
			if remote {
				cq = p.RecvCQ
				p.send(sendInv(bind.Key, 101))
			} else {
				p.post(localInv(bind.Key))
			}
			p.wantStatuses(cq)
			p.listen(held)
			p.wantStatuses(cq, driver.Success)
			p.wantState(driver.RTS)
		}
	}
}

func TestAWindowGoesUnderAMessage(t *testing.T) {
	p := newWindowPeer(t, driver.RC)
	_, bind := p.bound(driver.MWType2, remoteRights)
	p.want(p.send(through(bind, roce.WriteFirst, 100, 0, 2*mtu)), "ACK 100")
	p.perform(localInv(bind.Key), driver.Success)
	p.wantRefused(roce.Frame{Opcode: roce.WriteLast, PSN: 101, AckReq: true, Payload: pattern(mtu)})

	// A READ that has had its answer is nobody's error when it comes again, but it reads nothing.
	_, bind = p.bound(driver.MWType2, remoteRights)
	read := through(bind, roce.ReadRequest, 100, 0, 8)
	p.want(p.send(read), "READ Response Only 100")
	p.want(p.send(read), "READ Response Only 100")
	p.perform(localInv(bind.Key), driver.Success)
	p.want(p.send(read))
	p.want(p.send(roce.Frame{Opcode: roce.WriteOnly, PSN: 101, AckReq: true}), "ACK 101")
}

// Whenever the region is closed, either that or the bind fails.
func TestARegionNeverGoesFromUnderAWindow(t *testing.T) {
	p := newWindowPeer(t, driver.RC)
	outcomes := map[driver.Status]bool{}
	for wait := time.Duration(0); wait < 6*time.Microsecond; wait += 150 * time.Nanosecond {
		mr, mw := p.regionWith(p.PD, bindable), p.window(p.PD, driver.MWType2)
		require.NoError(t, p.Sim.Server.AddDMAFault(cosim.DMAFault{Direction: cosim.Reads, IDs: []int{probe.ReadSendWQE}, Delay: wait + 1}))
		// Two requests do not travel with their doorbell.
		require.NoError(t, p.QP.PostSend(localInv(mw.Key()), bindWR(mw.Bind(mr, 0, 8, remoteRights))))
		err := mr.Close()
		p.listen(moment)
		status := take(t, p.SendCQ)[1].Status
		if outcomes[status] = true; status == driver.Success {
			require.ErrorIs(t, err, driver.ErrBusy)
			p.perform(bindWR(p.window(p.PD, driver.MWType1).Bind(mr, 0, 8, 0)), driver.Success)
		} else if p.newQP(driver.RC); err != nil {
			t.Fatalf("the bind has failed, and so has Close: %v", err)
		}
	}
	assert.Equal(t, map[driver.Status]bool{driver.Success: true, driver.MWBindErr: true}, outcomes)
}

// The SEND waits for a READ response, that for frames in loopback, and those for the room that the SEND holds.
func TestAnInvalidationPassesAFullLoopback(t *testing.T) {
	const long, ahead = 1 << 20, 110
	p := newWindowPeer(t, driver.RC)
	small := p.Buffer(filled(8))
	var err error
	p.region, err = p.PD.Alloc(long, bindable)
	require.NoError(t, err)
	bind := p.window(p.PD, driver.MWType2).Bind(p.region, 0, long, remoteRights)
	p.perform(bindWR(bind), driver.Success)
	p.postRecv(1, 8)
	from, to := p.Sim.Connect(nodeA, nodeA)
	data := pattern(long / 4)
	source, target := from.Buffer(data), to.Buffer(filled(len(data)))

	// Writes that cannot land keep the SEND in the receive buffer while that fills.
	require.NoError(t, p.Sim.Server.AddStall(cosim.Stall{Node: nodeA, Channel: cosim.WriteAddress, Duration: moment}))
	psn := roce.PSN(firstPSN + long/mtu)
	require.NoError(t, p.far.Send(p.encode(through(bind, roce.ReadRequest, firstPSN, 0, long))))
	for i := range ahead {
		require.NoError(t, p.far.Send(p.encode(through(driver.Bind{Key: small.Key(), Addr: small.Addr()}, roce.WriteOnly, psn.Add(i), 0, 8))))
	}
	require.NoError(t, p.far.Send(p.encode(sendInv(bind.Key, psn.Add(ahead)))))
	p.listen(5 * time.Microsecond)
	require.NoError(t, from.QP.PostSend(driver.SendWR{Op: driver.Write, Local: source.SGEs(), Remote: target.Remote(), Level: driver.Delivery}))

	wc, err := from.SendCQ.Wait(t.Context())
	require.NoError(t, err)
	require.NoError(t, wc.Err())
	assert.Equal(t, data, target.Bytes())
	assert.EqualValues(t, 1, p.counter(driver.RemoteInvalidations))
}

func TestFlushAndAtomicWriteThroughAWindow(t *testing.T) {
	p := newWindowPeer(t, driver.RC)
	flush := func(bind driver.Bind, psn roce.PSN, length int, selectivity uint8) roce.Frame {
		f := through(bind, roce.Flush, psn, 0, length)
		f.Placement, f.Selectivity = 1, selectivity
		return f
	}
	allowFlush := func(a *driver.Attr) { a.Access |= driver.AccessFlushGlobal }

	p.newQP(driver.RC, allowFlush)
	_, bind := p.bound(driver.MWType2, driver.AccessRemoteWrite|driver.AccessFlushGlobal)
	word := through(bind, roce.AtomicWrite, 100, 8, 8)
	word.Payload = pattern(8)
	frames := p.send(word, flush(bind, 101, windowBytes, 0), flush(bind, 102, windowBytes+1, 1))
	p.want(frames, "READ Response Only 100", "READ Response Only 101", "READ Response Only 102")
	assert.Equal(t, holding(2*windowBytes, windowOffset+8, pattern(8)), p.region.Bytes())
	p.wantRefused(flush(bind, 103, windowBytes+1, 0))

	p.newQP(driver.RC, allowFlush)
	_, bind = p.bound(driver.MWType2, remoteRights)
	p.wantRefused(flush(bind, 100, 8, 0))
}
