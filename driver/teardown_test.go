package driver_test

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/tb"
)

// transfer is a stream of requests with one buffer at each end.
type transfer struct {
	a, b          *tb.End
	local, remote *driver.MR
}

const transferRequests, transferBytes = 8, 8 << 10

func newTransfer(sim *tb.Sim, seed byte) transfer {
	a, b := sim.Connect(0, 1)
	return transfer{a, b, a.Buffer(random(transferRequests*transferBytes, seed)), b.Buffer(random(transferRequests*transferBytes, seed+1))}
}

// start posts sends, writes and reads by turns, each to its own part of the buffers.
func (x transfer) start(t *testing.T) {
	t.Helper()
	for i := range transferRequests {
		op, offset := []driver.Op{driver.Send, driver.Write, driver.Read}[i%3], i*transferBytes
		if op == driver.Send {
			require.NoError(t, x.b.QP.PostRecv(driver.RecvWR{Local: []driver.SGE{x.remote.SGE(offset, transferBytes)}}))
		}
		post(t, x.a, driver.SendWR{
			ID: uint64(i), Op: op, Local: []driver.SGE{x.local.SGE(offset, transferBytes)}, Remote: x.remote.RemoteAt(offset),
		})
	}
}

// Freed memory is unmapped, so the helper fails these tests if a ring or a
// buffer sees DMA after its Close. Buffers that stay mapped are compared.
func TestTeardownUnderTraffic(t *testing.T) {
	closeAll := func(e *tb.End) error { return errors.Join(e.QP.Close(), e.SendCQ.Close(), e.RecvCQ.Close()) }
	for name, c := range map[string]struct {
		tearDown func(transfer) error
		// still is the buffer that must see no more writes, if it stays mapped.
		still func(transfer) *driver.MR
	}{
		"close the requester":     {func(x transfer) error { return errors.Join(closeAll(x.a), x.local.Close()) }, nil},
		"close the responder":     {func(x transfer) error { return errors.Join(closeAll(x.b), x.remote.Close()) }, nil},
		"close the local region":  {func(x transfer) error { return x.local.Close() }, nil},
		"close the remote region": {func(x transfer) error { return x.remote.Close() }, nil},
		"reset the requester":     {func(x transfer) error { return x.a.QP.SetState(driver.Reset) }, func(x transfer) *driver.MR { return x.local }},
		"reset the responder":     {func(x transfer) error { return x.b.QP.SetState(driver.Reset) }, func(x transfer) *driver.MR { return x.remote }},
		"fail the responder":      {func(x transfer) error { return x.b.QP.SetState(driver.Err) }, func(x transfer) *driver.MR { return x.remote }},
	} {
		for _, after := range []time.Duration{600, 2900, 5100, 7700} {
			t.Run(fmt.Sprint(name, " after ", after), func(t *testing.T) {
				sim := tb.Start(t, tb.WithSim(cosim.Config{Seed: uint64(after), Host: cosim.Host{Stall: 0.2}}))
				victim, bystander := newTransfer(sim, 1), newTransfer(sim, 3)
				victim.start(t)
				bystander.start(t)
				sleep(t, victim.a, after)
				require.Less(t, len(drain(t, victim.a.SendCQ)), transferRequests, "the traffic must still be running")

				require.NoError(t, c.tearDown(victim))
				var snapshot []byte
				if c.still != nil {
					snapshot = slices.Clone(c.still(victim).Bytes())
				}
				for id := range uint64(transferRequests) {
					succeed(t, bystander.a.SendCQ, id)
				}
				sleep(t, bystander.a, aWhile)
				assert.True(t, bytes.Equal(bystander.local.Bytes(), bystander.remote.Bytes()), "the other QP's data")
				if c.still != nil {
					assert.True(t, bytes.Equal(snapshot, c.still(victim).Bytes()), "memory changed after the call")
				}
			})
		}
	}
}

func TestDeregistrationWaitsForDelayedDMA(t *testing.T) {
	a, b := tb.ConnectedPair(t)
	memory := zeros(64)
	dst := must(b.PD.Register(memory, driver.AccessAll))
	write := driver.SendWR{Op: driver.Write, Inline: filled(8, 1), Remote: dst.Remote()}
	delayPayload(t, b, 200*time.Microsecond)
	post(t, a, write)
	succeed(t, a.SendCQ, 0)
	require.Equal(t, zeros(64), memory)

	require.NoError(t, dst.Close())
	assert.Equal(t, filled(8, 1), memory[:8])
	post(t, a, write)
	next(t, a.SendCQ, 0, driver.RemAccessErr)
}

func TestAKeyIsRefusedOnceItsNumberIsReused(t *testing.T) {
	a, b := tb.ConnectedPair(t, tb.WithoutMonitors())
	memory := b.Buffer(zeros(8)).Bytes()
	stale := must(b.PD.RegisterAt(memory, 0, driver.AccessAll))
	require.NoError(t, stale.Close())
	for range b.Device.Query().MaxMRs - 2 {
		must(b.PD.Register(nil, 0))
	}
	last := must(b.PD.RegisterAt(memory, 0, driver.AccessAll))
	require.ErrorIs(t, errOf(b.PD.Register(nil, 0)), driver.ErrExhausted)

	post(t, a,
		driver.SendWR{ID: 1, Op: driver.Write, Inline: filled(8, 1), Remote: last.Remote()},
		driver.SendWR{ID: 2, Op: driver.Write, Inline: filled(8, 2), Remote: stale.Remote()},
	)
	succeed(t, a.SendCQ, 1)
	next(t, a.SendCQ, 2, driver.RemAccessErr)
	sleep(t, a, aWhile)
	assert.Equal(t, filled(8, 1), memory)
}
