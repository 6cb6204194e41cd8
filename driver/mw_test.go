package driver_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/driver/bounce"
	"github.com/hcasim/hcasim/tb"
)

const bindable = driver.AccessLocalWrite | driver.AccessMWBind

// b lends five bytes for one write, and a gives them back with its answer.
func ExampleMW() {
	tb.Run(func(t tb.T) {
		a, b := tb.ConnectedPair(t)
		memory := must(b.PD.Register([]byte("[.....]"), driver.AccessLocalWrite|driver.AccessMWBind))
		loan := must(b.PD.AllocMW(driver.MWType2)).Bind(memory, 1, 5, driver.AccessRemoteWrite)
		require.NoError(t, b.QP.PostRecv(driver.RecvWR{}))
		require.NoError(t, b.QP.PostSend(driver.SendWR{Op: driver.BindMW, Bind: loan}))
		require.NoError(t, must(b.SendCQ.Wait(t.Context())).Err())

		require.NoError(t, a.QP.PostSend(
			driver.SendWR{Op: driver.Write, Inline: []byte("hello"), Remote: loan.Remote()},
			driver.SendWR{Op: driver.SendWithInv, Invalidate: loan.Key},
		))
		wc := must(b.RecvCQ.Wait(t.Context()))
		fmt.Println(string(memory.Bytes()), wc.HasInvalidated && wc.Invalidated == loan.Key)
	})
	// Output: [hello] true
}

func TestABoundWindowKeepsItsRegionAndItsPD(t *testing.T) {
	a, _ := tb.ConnectedPair(t)
	first, second := must(a.PD.Alloc(64, bindable)), must(a.PD.Alloc(64, bindable))
	mw := must(a.PD.AllocMW(driver.MWType1))
	bindTo := func(mr *driver.MR) {
		post(t, a, driver.SendWR{Op: driver.BindMW, Bind: mw.Bind(mr, 0, 64, driver.AccessRemoteRead)})
		succeed(t, a.SendCQ, 0)
	}
	bindTo(first)
	assert.ErrorIs(t, first.Close(), driver.ErrBusy)
	assert.ErrorIs(t, first.Reregister(a.PD, zeros(8), 0, 0), driver.ErrBusy)
	bindTo(first)

	// A reregistration that is refused leaves the region open to binds.
	require.ErrorIs(t, second.Reregister(a.PD, nil, 1, driver.AccessAll), driver.ErrInvalid)
	bindTo(second)
	assert.NoError(t, first.Close())
	assert.ErrorContains(t, second.Close(), fmt.Sprintf("the window with the key %#x is bound", mw.Key()))
	require.NoError(t, mw.Close())
	require.NoError(t, mw.Close())
	assert.NoError(t, second.Close())

	pd := must(a.Device.AllocPD())
	must(pd.AllocMW(driver.MWType2))
	assert.ErrorIs(t, pd.Close(), driver.ErrBusy)
}

func TestOnlyAKeysLowByteChangesWithABind(t *testing.T) {
	mw := must(tb.Start(t).Nodes[0].PD.AllocMW(driver.MWType1))
	first := mw.Key()
	for i := range uint32(257) {
		require.Equal(t, first|(i+1)%256, mw.Bind(nil, 0, 0, 0).Key)
	}
}

func TestWhatTheDriverRefusesOfWindows(t *testing.T) {
	a, _ := tb.ConnectedPair(t)
	for text, err := range map[string]error{
		"the window's type is 3":       errOf(a.PD.AllocMW(3)),
		"a bind_mw has no payload":     a.QP.PostSend(driver.SendWR{Op: driver.BindMW, Inline: []byte{}}),
		"a local_inv has no payload":   a.QP.PostSend(driver.SendWR{Op: driver.LocalInv, Local: make([]driver.SGE, 1)}),
		"cannot have the access flags": a.QP.PostSend(driver.SendWR{Op: driver.BindMW, Bind: driver.Bind{Access: driver.AccessMWBind}}),
		"0x20 are unknown":             errOf(a.PD.Alloc(8, driver.AccessZeroBased)),
		"no payload to send":           must(bounce.New(a.QP, 0)).Post(t.Context(), driver.SendWR{Op: driver.LocalInv}, nil),
	} {
		assert.ErrorIs(t, err, driver.ErrInvalid, text)
		assert.ErrorContains(t, err, text)
	}
	for range a.Device.Query().MaxMWs {
		must(a.PD.AllocMW(driver.MWType2))
	}
	assert.ErrorIs(t, errOf(a.PD.AllocMW(driver.MWType2)), driver.ErrExhausted)
}

func TestAnAdapterWithoutWindowsSaysSo(t *testing.T) {
	bus := takeOver(t, tb.Start(t, tb.WithoutMonitors()).Nodes[0])
	bus.hideCapabilities()
	device := open(t, bus)
	assert.Zero(t, device.Query().MaxMWs)
	pd, cq := must(device.AllocPD()), must(device.CreateCQ(1))
	assert.NoError(t, must(pd.Alloc(8, bindable)).Close(), "programs ask for the right before they know")

	qp := must(pd.CreateQP(driver.QPConfig{SendCQ: cq, RecvCQ: cq}))
	require.NoError(t, driver.Connect(qp, qp, driver.DefaultAttr()))
	errs := []error{errOf(pd.AllocMW(driver.MWType1))}
	for _, op := range []driver.Op{driver.BindMW, driver.LocalInv, driver.SendWithInv} {
		errs = append(errs, qp.PostSend(driver.SendWR{Op: op}))
	}
	for _, err := range errs {
		assert.ErrorIs(t, err, driver.ErrUnsupported)
		assert.ErrorContains(t, err, "no memory windows")
	}
}
