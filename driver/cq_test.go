package driver_test

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/hca"
	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb"
)

func TestAPollingLoopMakesProgress(t *testing.T) {
	a, _ := tb.ConnectedPair(t, tb.WithQP(driver.QPConfig{SendDepth: 3}))
	wcs := make([]driver.WC, 4)
	for id := range uint64(20) {
		post(t, a, driver.SendWR{ID: id, Op: driver.Write})
		for polls := 0; must(a.SendCQ.Poll(wcs)) == 0; polls++ {
			require.Less(t, polls, 1000)
		}
		require.Equal(t, id, wcs[0].ID)
	}
}

func TestAWaitEnds(t *testing.T) {
	a, b := tb.ConnectedPair(t)
	a.Sim.Client.SetStallGrace(0)
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	assert.ErrorIs(t, errOf(a.SendCQ.Wait(cancelled)), context.Canceled)
	assert.ErrorIs(t, errOf(a.SendCQ.Wait(t.Context())), hca.ErrStalled)
	assert.ErrorIs(t, a.SendCQ.WaitEvent(t.Context()), hca.ErrStalled)
	assert.ErrorIs(t, errOf(a.Device.WaitEvent(t.Context())), hca.ErrStalled)
	exchange(t, a, b)
}

func TestArming(t *testing.T) {
	const solicitedOnly, anyCompletion = true, false
	a, b := tb.ConnectedPair(t)
	arm := func(modes ...bool) {
		for _, mode := range modes {
			require.NoError(t, b.RecvCQ.Arm(mode))
		}
	}
	fires := func(wr driver.SendWR) bool {
		receive(t, b, 0, 0)
		post(t, a, wr)
		sleep(t, a, aWhile)
		return must(b.RecvCQ.TakeEvent())
	}
	plain, solicited := driver.SendWR{}, driver.SendWR{Solicited: true}

	assert.False(t, fires(solicited), "not armed")
	arm(anyCompletion)
	sleep(t, a, aWhile)
	assert.False(t, must(b.RecvCQ.TakeEvent()), "a completion from before the arming")
	assert.True(t, fires(plain))
	assert.False(t, fires(plain), "arming is one-shot")

	arm(solicitedOnly)
	assert.False(t, fires(plain))
	assert.True(t, fires(solicited))
	arm(solicitedOnly)
	assert.True(t, fires(driver.SendWR{Op: driver.WriteWithImm, Solicited: true}))
	arm(solicitedOnly)
	assert.True(t, fires(driver.SendWR{Op: driver.WriteThenSend, Solicited: true}), "four bytes for an empty receive are an error")
	assert.Len(t, drain(t, b.RecvCQ), 7, "events leave the completions in the queue")

	reconnect(t, a, b)
	arm(solicitedOnly, anyCompletion)
	assert.True(t, fires(plain), "any replaces solicited")
	arm(anyCompletion, solicitedOnly)
	assert.True(t, fires(plain), "solicited does not replace any")
	assert.False(t, must(b.RecvCQ.TakeEvent()))
}

// Whenever the arming falls, a completion is either found by the poll after it or raises the event.
func TestArmingLosesNoCompletionOnItsWay(t *testing.T) {
	a, _ := tb.ConnectedPair(t)
	raised := 0
	for delay := aWhile / 20; delay < aWhile/8; delay += aWhile / 500 {
		post(t, a, driver.SendWR{Op: driver.Write})
		sleep(t, a, delay)
		require.NoError(t, a.SendCQ.Arm(false))
		if len(drain(t, a.SendCQ)) == 1 {
			// Use the arming up.
			post(t, a, driver.SendWR{Op: driver.Write})
		} else {
			raised++
		}
		require.NoError(t, a.SendCQ.WaitEvent(t.Context()), "armed after %v", delay)
		require.Len(t, drain(t, a.SendCQ), 1, "the event follows its completion")
	}
	assert.Greater(t, raised, 5)
	assert.Less(t, raised, 35, "the sweep must pass the completion")
}

func TestTheInterruptStaysHighUntilTheEventIsTaken(t *testing.T) {
	a, _ := tb.ConnectedPair(t)
	require.NoError(t, a.SendCQ.Arm(false))
	assert.False(t, a.Bus.Interrupt())
	post(t, a, driver.SendWR{Op: driver.Write})
	require.NoError(t, a.Bus.Wait(t.Context(), a.Bus.Interrupt))
	sleep(t, a, aWhile)
	assert.True(t, a.Bus.Interrupt())
	assert.True(t, must(a.SendCQ.TakeEvent()))
	sleep(t, a, aWhile)
	assert.False(t, a.Bus.Interrupt())
}

// Reports, case 10.
func TestCQOverrun(t *testing.T) {
	const size = 5
	sim := tb.Start(t)
	other, otherPeer := sim.Connect(0, 1)
	cq := must(other.Device.CreateCQ(size))
	a := other.NewEnd(driver.QPConfig{SendCQ: cq})
	a.Connect(otherPeer.NewEnd(driver.QPConfig{}))
	require.Equal(t, size, cq.Size())

	post(t, a, slices.Repeat([]driver.SendWR{{Op: driver.Write}}, size)...)
	sleep(t, a, aWhile)
	require.Empty(t, events(t, a))
	post(t, a, driver.SendWR{Op: driver.Write})
	sleep(t, a, aWhile)
	assert.ElementsMatch(t, []string{fmt.Sprintf("cq_error on CQ %d", cq.Number()), "qp_fatal on QP 0x401"}, events(t, a))
	inState(t, a, driver.Err)

	assert.Len(t, drain(t, cq), size)
	assert.ErrorIs(t, errOf(cq.Wait(t.Context())), driver.ErrCQFailed)
	assert.ErrorIs(t, cq.Arm(false), driver.ErrCQFailed)
	assert.ErrorIs(t, cq.WaitEvent(t.Context()), driver.ErrCQFailed)
	assert.ErrorIs(t, errOf(a.PD.CreateQP(a.QP.Config())), driver.ErrCQFailed)
	exchange(t, other, otherPeer)
	assert.NoError(t, a.QP.Close())
	assert.NoError(t, cq.Close())
}

func TestResetRemovesOnlyItsOwnCompletions(t *testing.T) {
	sim := tb.Start(t)
	cq := must(sim.Nodes[0].Device.CreateCQ(8))
	config := driver.QPConfig{SendCQ: cq, RecvCQ: cq}
	kept, reset := sim.Nodes[0].NewEnd(config), sim.Nodes[0].NewEnd(config)
	peer := sim.Nodes[1].NewEnd(driver.QPConfig{})
	kept.Connect(sim.Nodes[1].NewEnd(driver.QPConfig{}))
	write := func(e *tb.End, id uint64) {
		post(t, e, driver.SendWR{ID: id, Op: driver.Write})
		sleep(t, e, aWhile)
	}
	// Rounds of 11 entries move the removal across the ring's end and its change of owner.
	for range 6 {
		reconnect(t, reset, peer)
		for id := range uint64(8) {
			write([]*tb.End{kept, reset, kept}[id%3], id)
		}
		require.NoError(t, reset.QP.SetState(driver.Reset))
		for id := range uint64(3) {
			write(kept, 10+id)
		}
		require.Equal(t, []uint64{0, 2, 3, 5, 6, 10, 11, 12}, ids(drain(t, cq)))
	}
	quiet(t, kept)
}

func TestClosingAnObjectDiscardsItsEvents(t *testing.T) {
	sim := tb.Start(t)
	a, _ := sim.Connect(0, 1)
	b, _ := sim.Connect(0, 1)
	require.NoError(t, a.QP.SetState(driver.SQD))
	require.NoError(t, b.QP.SetState(driver.SQD))
	sleep(t, a, aWhile)
	require.NoError(t, a.QP.Close())
	require.NoError(t, b.QP.SetState(driver.Reset))
	assert.Equal(t, []string{"sq_drained on QP 0x401"}, events(t, a))
}

// Doorbells rung behind the driver's back make the adapter complete what was never posted.
func TestACompletionOfNothingIsAnError(t *testing.T) {
	a, _ := tb.ConnectedPair(t, tb.WithoutMonitors())
	number := uint16(a.QP.Number())
	require.NoError(t, a.Bus.WriteRegister(layout.RegRecvDoorbell, layout.RecvDoorbell{RQ: number, Tail: 1}.Word()))
	// An empty slot 0 is a valid unsignaled write; slot 1 has the wrong index.
	require.NoError(t, a.Bus.WriteRegister(layout.RegSendDoorbell, layout.SendDoorbell{QPN: number, Tail: 2}.Word()))
	for _, cq := range []*driver.CQ{a.SendCQ, a.RecvCQ} {
		_, err := cq.Wait(t.Context())
		assert.ErrorIs(t, err, driver.ErrAdapter)
		assert.ErrorContains(t, err, "which is not outstanding")
	}
}

func TestABusErrorOnTheRingFailsTheCQ(t *testing.T) {
	a, _ := tb.ConnectedPair(t)
	require.NoError(t, a.Sim.Server.AddDMAFault(cosim.DMAFault{Node: a.Index, Direction: cosim.Writes, Error: true}))
	post(t, a, driver.SendWR{Op: driver.Write})
	assert.ErrorIs(t, errOf(a.SendCQ.Wait(t.Context())), driver.ErrCQFailed)
	assert.Same(t, a.SendCQ, nextEvent(t, a, driver.EventCQError).CQ)
}

func TestALostEventIsReported(t *testing.T) {
	a, _ := tb.ConnectedPair(t)
	require.NoError(t, a.Sim.Server.AddDMAFault(cosim.DMAFault{Node: a.Index, Direction: cosim.Writes, Error: true}))
	_ = a.QP.SetState(driver.SQD) // The event may be lost before the command ends, or after.
	sleep(t, a, aWhile)
	assert.ErrorContains(t, a.Device.Sync(), "event queue has overrun or met a bus error")
	assert.ErrorIs(t, a.Device.Close(), driver.ErrAdapter)
}
