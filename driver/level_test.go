package driver_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/tb"
)

// tenThousandCycles is at the default 250 MHz.
const tenThousandCycles = 40 * time.Microsecond

// Reports, case 11.
func TestWhatEachLevelPromises(t *testing.T) {
	for _, level := range []driver.Level{driver.Inject, driver.Transmit, driver.Delivery} {
		t.Run(level.String(), func(t *testing.T) {
			a, b := tb.ConnectedPair(t)
			src, dst := a.Buffer(random(8192, 1)), b.Buffer(zeros(8192))
			delayPayload(t, b, tenThousandCycles)
			receive(t, b, 0, 0)
			for i, op := range []driver.Op{driver.Write, driver.WriteWithImm} {
				post(t, a, driver.SendWR{Op: op, Level: level, Local: []driver.SGE{src.SGE(4096*i, 4096)}, Remote: dst.RemoteAt(4096 * i)})
			}
			for _, end := range []int{4096, 8192} {
				succeed(t, a.SendCQ, 0)
				assert.Equal(t, level == driver.Delivery, slices.Equal(src.Bytes()[:end], dst.Bytes()[:end]),
					"only a delivery completion waits for the first %d bytes", end)
			}
			succeed(t, b.RecvCQ, 0)
			assert.Equal(t, src.Bytes(), dst.Bytes())
		})
	}
}

func TestDeliveryOfEveryKindOfMessage(t *testing.T) {
	for _, op := range []driver.Op{driver.Send, driver.SendWithImm, driver.WriteWithImm, driver.WriteThenSend} {
		t.Run(op.String(), func(t *testing.T) {
			var wire tap
			a, b := pair(t, driver.QPConfig{}, driver.QPConfig{Target: driver.Target{NotifyReads: true}}, wire.on(cosim.Config{}), quickRetries)
			dst, buffer := b.Buffer(zeros(24)), receive(t, b, 1, 24)
			delayPayload(t, b, aWhile/2)
			drop(t, a, 1, 1)
			post(t, a, driver.SendWR{Op: op, Level: driver.Delivery, Inline: random(24, 1), Remote: dst.Remote()})
			succeed(t, a.SendCQ, 0)
			if op == driver.Send || op == driver.SendWithImm {
				dst = buffer
			}
			assert.Equal(t, random(24, 1), dst.Bytes())

			succeed(t, b.RecvCQ, 1)
			quiet(t, a, b)
			frames := wire.frames(a)
			last := frames[len(frames)-1]
			assert.Equal(t, roce.ReadRequest, last.Opcode)
			assert.Zero(t, last.Length)
		})
	}
}

func TestDeliveryNeedsReads(t *testing.T) {
	for status, change := range map[driver.Status]func(*driver.Attr){
		driver.LocQPOpErr:   func(attr *driver.Attr) { attr.MaxRdAtomic = 0 },
		driver.RemInvReqErr: func(attr *driver.Attr) { attr.Access = driver.AccessRemoteWrite },
	} {
		a, _ := tb.ConnectedPair(t, tb.WithAttr(change))
		post(t, a, driver.SendWR{Op: driver.Write, Level: driver.Delivery})
		next(t, a.SendCQ, 0, status)
	}
}

func TestInjectCompletesEarlyAndHoldsItsSlot(t *testing.T) {
	const depth = 16
	a, b := tb.ConnectedPair(t, tb.WithQP(driver.QPConfig{SendDepth: depth}))
	for id := range uint64(depth) {
		post(t, a, driver.SendWR{ID: id, Level: driver.Inject, Inline: random(20, byte(id))})
		succeed(t, a.SendCQ, id)
	}
	// The peer has no receive, so it has acknowledged nothing.
	sleep(t, a, time.Millisecond)
	assert.Zero(t, a.QP.SendRoom())
	assert.ErrorContains(t, a.QP.PostSend(driver.SendWR{}), "inject requests hold theirs")

	for id := range uint64(depth) {
		buffer := receive(t, b, id, 20)
		require.NoError(t, a.QP.WaitSendRoom(t.Context(), int(id)+1))
		assert.EqualValues(t, id+1, a.QP.SendRoom())
		succeed(t, b.RecvCQ, id)
		assert.Equal(t, random(20, byte(id)), buffer.Bytes())
	}
	quiet(t, a, b)
}

func TestInjectWithoutInlineDataCompletesAsTransmit(t *testing.T) {
	a, b := tb.ConnectedPair(t)
	post(t, a,
		driver.SendWR{ID: 1, Level: driver.Inject, Local: a.Buffer(zeros(8)).SGEs()},
		driver.SendWR{ID: 2, Level: driver.Inject, Inline: zeros(8)},
	)
	quiet(t, a)
	receive(t, b, 0, 8)
	succeed(t, a.SendCQ, 1)
	succeed(t, a.SendCQ, 2)
	assert.Equal(t, 63, a.QP.SendRoom(), "the second kept its place in the order, and is not acknowledged")
}

func TestInjectOnUnreliableServicesHoldsNoSlot(t *testing.T) {
	forTypes(t, allTypes[1:], func(t *testing.T, kind driver.QPType) {
		a, b := tb.ConnectedPair(t, tb.WithQP(driver.QPConfig{Type: kind}))
		post(t, a, driver.SendWR{Level: driver.Inject, Inline: zeros(8), To: a.To(b)})
		succeed(t, a.SendCQ, 0)
		assert.Equal(t, 64, a.QP.SendRoom())
	})
}

func TestAFailureAfterAnInjectCompletionRaisesAnEvent(t *testing.T) {
	a, _ := tb.ConnectedPair(t)
	post(t, a,
		driver.SendWR{ID: 41, Op: driver.Write, Level: driver.Inject, Inline: []byte{}},
		driver.SendWR{ID: 42, Op: driver.Write, Level: driver.Inject, Inline: zeros(8), Remote: driver.Remote{Key: 1}},
		driver.SendWR{ID: 43, Op: driver.Write},
	)
	sleep(t, a, aWhile)
	succeed(t, a.SendCQ, 41)
	succeed(t, a.SendCQ, 42)
	next(t, a.SendCQ, 43, driver.WRFlushErr)
	// These reuse the failed request's slot before its event is taken.
	post(t, a, make([]driver.SendWR, 64)...)
	assert.Equal(t, "inject_failed on QP 0x400: request 42, rem_access_err", nextEvent(t, a, driver.EventInjectFailed).String())
	inState(t, a, driver.Err)
}

// After 2^15 ordinary requests, an old value of send_released could pass for a new one.
func TestInjectHoldsItsSlotOnAnOldQueue(t *testing.T) {
	const depth, requests = 1024, 33 * 1024
	a, b := tb.ConnectedPair(t, tb.WithQP(driver.QPConfig{SendDepth: depth}), tb.WithoutMonitors())
	writes := slices.Repeat([]driver.SendWR{{Op: driver.Write, Unsignaled: true}}, depth)
	writes[depth-1].Unsignaled = false
	for range requests / depth {
		post(t, a, writes...)
		succeed(t, a.SendCQ, 0)
	}
	post(t, a, driver.SendWR{Level: driver.Inject, Inline: zeros(8)})
	succeed(t, a.SendCQ, 0)
	assert.Equal(t, depth-1, a.QP.SendRoom())
	receive(t, b, 0, 8)
	require.NoError(t, a.QP.WaitSendRoom(t.Context(), depth))
}
