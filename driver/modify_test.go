package driver_test

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/tb"
)

// The masks that Linux requires for INIT, RTR and RTS, as numbers so that they share nothing with the driver's table.
var requiredMasks = map[driver.QPType]map[driver.State]driver.Mask{
	driver.RC: {driver.Init: 0x39, driver.RTR: 0x129181, driver.RTS: 0x12E01},
	driver.UC: {driver.Init: 0x39, driver.RTR: 0x101181, driver.RTS: 0x10001},
	driver.UD: {driver.Init: 0x71, driver.RTR: 0x1, driver.RTS: 0x10001},
}

func attrFor(state driver.State, peer *tb.End) driver.Attr {
	attr := driver.DefaultAttr()
	attr.State, attr.Dest, attr.DestQPN = state, peer.Device.Address(), peer.QP.Number()
	return attr
}

// walk takes a QP from any state to RESET, and on to the one given.
func walk(t *testing.T, e, peer *tb.End, to driver.State) {
	t.Helper()
	require.NoError(t, e.QP.SetState(driver.Reset))
	for state := driver.Init; state <= min(to, driver.RTS); state++ {
		require.NoError(t, e.QP.Modify(attrFor(state, peer), requiredMasks[e.QP.Config().Type][state]))
	}
	if to > driver.RTS {
		require.NoError(t, e.QP.SetState(to))
	}
}

func TestStateTable(t *testing.T) {
	allowed := map[driver.State]string{
		driver.Reset: "RESET INIT", driver.Init: "RESET INIT RTR ERR", driver.RTR: "RESET RTS ERR",
		driver.RTS: "RESET RTS SQD ERR", driver.SQD: "RESET RTS SQD ERR", driver.Err: "RESET ERR",
	}
	forTypes(t, allTypes, func(t *testing.T, kind driver.QPType) {
		a, b := tb.ConnectedPair(t, tb.WithQP(driver.QPConfig{Type: kind}))
		for from := range driver.Err + 1 {
			if from == driver.SQE {
				continue
			}
			var reached []string
			for to := range driver.Err + 2 {
				walk(t, a, b, from)
				mask := driver.AttrState
				if to == from+1 {
					mask |= requiredMasks[kind][to]
				}
				if err := a.QP.Modify(attrFor(to, b), mask); err != nil {
					assert.ErrorContains(t, err, fmt.Sprintf("cannot go from %v to %v", from, to))
					inState(t, a, from)
					continue
				}
				inState(t, a, to)
				reached = append(reached, to.String())
			}
			assert.Equal(t, "["+allowed[from]+"]", fmt.Sprint(reached), "from %v", from)
		}
	})
}

func TestModifyRefusesMissingAndSurplusAttributes(t *testing.T) {
	optional := map[driver.QPType]map[driver.State]driver.Mask{
		driver.RC: {driver.RTR: 0x18 | driver.AttrFuse | driver.AttrDeliverByFlush, driver.RTS: 0x4800A},
		driver.UC: {driver.RTR: 0x18 | driver.AttrFuse, driver.RTS: 0x4000A},
		driver.UD: {driver.RTR: 0x50, driver.RTS: 0x42},
	}
	forTypes(t, allTypes, func(t *testing.T, kind driver.QPType) {
		a, b := tb.ConnectedPair(t, tb.WithQP(driver.QPConfig{Type: kind}))
		require.NoError(t, a.QP.SetState(driver.Reset))
		for state := driver.Init; state <= driver.RTS; state++ {
			attr, before := attrFor(state, b), must(a.QP.Query())
			attr.CurState = state - 1
			required := requiredMasks[kind][state]
			for bit := driver.Mask(2); bit != 0; bit <<= 1 {
				if bit&optional[kind][state] == 0 {
					err := a.QP.Modify(attr, required^bit)
					require.ErrorIs(t, err, driver.ErrInvalid, "%v with %v changed", state, bit)
					require.ErrorContains(t, err, bit.String())
				}
			}
			assert.Equal(t, before, must(a.QP.Query()))
			require.NoError(t, a.QP.Modify(attr, required|optional[kind][state]))
		}
		exchange(t, a, b)
	})
}

func TestBadAttributeChangesNothing(t *testing.T) {
	sim := tb.Start(t)
	a, b := sim.Nodes[0].NewEnd(driver.QPConfig{}), sim.Nodes[1].NewEnd(driver.QPConfig{})
	for text, spoil := range map[string]func(*driver.Attr){
		"RetryCnt is 20; it must be from 0 to 7": func(a *driver.Attr) { a.RetryCnt = 20 },
		"RNRRetry is 8":                          func(a *driver.Attr) { a.RNRRetry = 8 },
		"Timeout is 32":                          func(a *driver.Attr) { a.Timeout = 32 },
		"MinRNRTimer is -1":                      func(a *driver.Attr) { a.MinRNRTimer = -1 },
		"MaxRdAtomic is 17":                      func(a *driver.Attr) { a.MaxRdAtomic = 17 },
		"MaxDestRdAtomic is 17":                  func(a *driver.Attr) { a.MaxDestRdAtomic = 17 },
		"PathMTU is 1500":                        func(a *driver.Attr) { a.PathMTU = 1500 },
		"Port is 2":                              func(a *driver.Attr) { a.Port = 2 },
		"PKeyIndex is 1":                         func(a *driver.Attr) { a.PKeyIndex = 1 },
		"flags 0x10 are unknown":                 func(a *driver.Attr) { a.Access = 0x10 },
	} {
		attr := driver.DefaultAttr()
		spoil(&attr)
		assert.ErrorContains(t, a.QP.Connect(b.QP.Endpoint(), attr), text)
	}
	assert.ErrorContains(t, a.QP.Connect(driver.Endpoint{Address: b.Device.Address(), QPN: 1 << 24}, driver.DefaultAttr()), "DestQPN is 16777216")
	assert.ErrorContains(t, a.QP.Connect(driver.Endpoint{}, driver.DefaultAttr()), "IPv4")
	assert.ErrorContains(t, driver.Connect(a.QP, b.NewEnd(driver.QPConfig{Type: driver.UC}).QP, driver.DefaultAttr()), "type RC cannot be connected")
	inState(t, a, driver.Reset)

	walk(t, a, b, driver.RTR)
	attr := attrFor(driver.RTS, b)
	attr.CurState = driver.Init
	assert.ErrorContains(t, a.QP.Modify(attr, 0x12E01|driver.AttrCurState), "is in RTR, not INIT")
	assert.ErrorContains(t, a.QP.Connect(b.QP.Endpoint(), attr), "move it to RESET")
	attr.RetryCnt = 20
	assert.ErrorIs(t, a.QP.Modify(attr, 0x12E01), driver.ErrInvalid)
	inState(t, a, driver.RTR)
}

func TestAttributesReachTheWireAndTheQuery(t *testing.T) {
	var wire tap
	sim := tb.Start(t, wire.on(cosim.Config{}))
	a, b := sim.Nodes[0].NewEnd(driver.QPConfig{}), sim.Nodes[1].NewEnd(driver.QPConfig{})
	attr := driver.Attr{
		Access: driver.AccessRemoteWrite, PathMTU: 256, SQPSN: 0x7ffffff, RQPSN: 77,
		Timeout: 9, RetryCnt: 3, RNRRetry: 2, MinRNRTimer: 5, MaxRdAtomic: 4, MaxDestRdAtomic: 6,
	}
	peer := b.QP.Endpoint()
	peer.Address = driver.Address{IP: netip.MustParseAddr("::ffff:192.0.2.2"), TrafficClass: 0x68, HopLimit: 9}
	require.NoError(t, a.QP.Connect(peer, attr))
	back := attr
	back.SQPSN, back.RQPSN = attr.RQPSN, attr.SQPSN
	require.NoError(t, b.QP.Connect(a.QP.Endpoint(), back))

	attr.State, attr.CurState, attr.Port, attr.SQPSN, attr.DestQPN = driver.RTS, driver.RTS, 1, 0xffffff, b.QP.Number()
	attr.Dest = driver.Address{IP: b.Device.Address().IP, MAC: b.Device.Address().MAC, TrafficClass: 0x68, HopLimit: 9}
	assert.Equal(t, attr, must(a.QP.Query()))

	post(t, a, driver.SendWR{Op: driver.Write, Local: a.Buffer(zeros(300)).SGEs(), Remote: b.Buffer(zeros(300)).Remote()})
	succeed(t, a.SendCQ, 0)
	frames := wire.frames(a)
	require.Len(t, frames, 2)
	assert.EqualValues(t, 0xffffff, frames[0].PSN)
	assert.Len(t, frames[0].Payload, 256)
	assert.Equal(t, [2]uint8{0x68, 9}, [2]uint8{frames[0].TOS, frames[0].TTL})
	assert.Equal(t, driver.Report{State: driver.RTS, UnackedPSN: 1, NextPSN: 1, ExpectedPSN: 77}, must(a.QP.Report()))
}

func TestPostsByState(t *testing.T) {
	a, b := tb.ConnectedPair(t)
	for _, state := range []driver.State{driver.Reset, driver.Init, driver.RTR} {
		walk(t, a, b, state)
		assert.ErrorContains(t, a.QP.PostSend(driver.SendWR{}), fmt.Sprintf("is in %v and takes no sends", state))
		assert.Equal(t, state == driver.Reset, a.QP.PostRecv(driver.RecvWR{}) != nil, "a receive in %v", state)
	}

	walk(t, a, b, driver.Init)
	early := receive(t, a, 1, 2)
	require.NoError(t, a.QP.Connect(b.QP.Endpoint(), driver.DefaultAttr()))
	post(t, b, driver.SendWR{Inline: []byte("ok")})
	succeed(t, a.RecvCQ, 1)
	assert.Equal(t, "ok", string(early.Bytes()))
}

func TestErrFlushesInOrderAndResetStartsAfresh(t *testing.T) {
	a, b := tb.ConnectedPair(t)
	receive(t, a, 1, 8)
	receive(t, a, 2, 8)
	post(t, a, driver.SendWR{ID: 3}, driver.SendWR{ID: 4, Unsignaled: true})
	sleep(t, a, aWhile)
	require.NoError(t, a.QP.SetState(driver.Err))
	assert.Equal(t, []uint64{1, 2}, ids(drain(t, a.RecvCQ)))
	assert.Equal(t, []uint64{3, 4}, ids(drain(t, a.SendCQ)))

	post(t, a, driver.SendWR{ID: 5, Unsignaled: true})
	receive(t, a, 6, 8)
	assert.EqualError(t, next(t, a.SendCQ, 5, driver.WRFlushErr).Err(), "request 5 on QP 0x400 failed with wr_flush_err")
	next(t, a.RecvCQ, 6, driver.WRFlushErr)

	reconnect(t, a, b)
	exchange(t, a, b)
	exchange(t, b, a)
	quiet(t, a, b)
}

func TestAQPThatFailsInRTRFlushesSends(t *testing.T) {
	a, b := tb.ConnectedPair(t)
	walk(t, b, a, driver.RTR)
	post(t, a, driver.SendWR{Op: driver.Write})
	succeed(t, a.SendCQ, 0)
	assert.Same(t, b.QP, nextEvent(t, b, driver.EventCommEst).QP)

	post(t, a, driver.SendWR{Op: driver.Write, Inline: zeros(8), Remote: driver.Remote{Key: 1}})
	next(t, a.SendCQ, 0, driver.RemAccessErr)
	assert.Same(t, b.QP, nextEvent(t, b, driver.EventQPAccessErr).QP)
	post(t, b, driver.SendWR{ID: 1})
	next(t, b.SendCQ, 1, driver.WRFlushErr)
	assert.ErrorContains(t, a.QP.SetState(driver.RTS), "cannot go from ERR to RTS")
}

func TestSQDFinishesStartedMessagesAndHoldsNewOnes(t *testing.T) {
	a, b := tb.ConnectedPair(t)
	src, dst := a.Buffer(random(256<<10, 1)), b.Buffer(zeros(256<<10))
	post(t, a, driver.SendWR{ID: 1, Op: driver.Write, Local: src.SGEs(), Remote: dst.Remote()})
	sleep(t, a, 3*time.Microsecond)
	require.NoError(t, a.QP.SetState(driver.SQD))
	post(t, a, driver.SendWR{ID: 2, Op: driver.Write})
	assert.True(t, must(a.QP.Report()).Draining)

	assert.Same(t, a.QP, nextEvent(t, a, driver.EventSQDrained).QP)
	succeed(t, a.SendCQ, 1)
	quiet(t, a)
	assert.Equal(t, src.Bytes(), dst.Bytes())
	assert.False(t, must(a.QP.Report()).Draining)

	require.NoError(t, a.QP.Modify(driver.Attr{Timeout: 10}, driver.AttrTimeout))
	require.NoError(t, a.QP.SetState(driver.RTS))
	succeed(t, a.SendCQ, 2)

	require.NoError(t, a.QP.Modify(driver.Attr{State: driver.SQD}, driver.AttrState))
	quiet(t, a)
}

func TestSQEKeepsReceivingAndResumes(t *testing.T) {
	forTypes(t, allTypes[1:], func(t *testing.T, kind driver.QPType) {
		a, b := tb.ConnectedPair(t, tb.WithQP(driver.QPConfig{Type: kind}))
		post(t, a, driver.SendWR{ID: 1, Local: []driver.SGE{{Len: 8, Key: 1}}, To: a.To(b)}, driver.SendWR{ID: 2, To: a.To(b)})
		next(t, a.SendCQ, 1, driver.LocProtErr)
		next(t, a.SendCQ, 2, driver.WRFlushErr)
		inState(t, a, driver.SQE)
		exchange(t, b, a)
		require.NoError(t, a.QP.SetState(driver.RTS))
		exchange(t, a, b)
	})
}

func TestAccessCanBeWithdrawnInRTS(t *testing.T) {
	a, b := tb.ConnectedPair(t)
	write := driver.SendWR{Op: driver.Write, Inline: zeros(8), Remote: b.Buffer(zeros(8)).Remote()}
	post(t, a, write)
	succeed(t, a.SendCQ, 0)
	require.NoError(t, b.QP.Modify(driver.Attr{Access: driver.AccessRemoteRead}, driver.AttrAccess))
	post(t, a, write)
	next(t, a.SendCQ, 0, driver.RemInvReqErr)
}

func TestReportExplainsAWaitingQP(t *testing.T) {
	a, b := tb.ConnectedPair(t)
	receive(t, a, 1, 0)
	post(t, a, driver.SendWR{Op: driver.Write, Unsignaled: true}, driver.SendWR{})
	sleep(t, a, 1500*time.Microsecond)
	assert.Equal(t, driver.Report{
		State: driver.RTS, SendsPending: 1, SendSlotsUsed: 2, SignaledSlots: 1,
		UnackedPSN: 1, NextPSN: 2, RNRNAKs: 3, RNRWait: true, RecvsAvailable: 1,
	}, must(a.QP.Report()))
	assert.Equal(t, driver.Report{State: driver.RTS, ExpectedPSN: 1}, must(b.QP.Report()))
}
