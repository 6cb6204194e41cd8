package tb_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/cosim/client"
	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/hca"
	"github.com/hcasim/hcasim/tb"
)

func ExampleSim_Clock() {
	tb.Run(func(t tb.T) {
		a, b := tb.ConnectedPair(t)
		clock := a.Sim.Clock()
		began := clock.Now()
		require.NoError(t, b.QP.PostRecv(driver.RecvWR{}))

		clock.Go(func() {
			assert.NoError(t, clock.Sleep(t.Context(), 2500*time.Millisecond))
			assert.NoError(t, a.QP.PostSend(driver.SendWR{Op: driver.Send}))
		})
		for err := context.DeadlineExceeded; err != nil; {
			ctx, cancel := clock.WithTimeout(t.Context(), time.Second)
			_, err = b.RecvCQ.Wait(ctx)
			cancel()
			fmt.Println((clock.Now() - began).Round(time.Millisecond), err)
		}
		clock.Wait()
	})
	// Output:
	// 1s context deadline exceeded
	// 2s context deadline exceeded
	// 2.5s <nil>
}

func TestAContextEndsAtItsSimulatedDeadline(t *testing.T) {
	clock := tb.Start(t).Clock()
	deadline := clock.Now() + time.Hour
	ctx, cancel := clock.WithDeadline(t.Context(), deadline)
	defer cancel()
	child, cancelChild := clock.WithTimeout(ctx, math.MaxInt64)
	defer cancelChild()
	plainChild, cancelPlain := context.WithCancel(ctx)
	defer cancelPlain()

	require.NoError(t, clock.Sleep(ctx, time.Hour-4*time.Nanosecond))
	require.NoError(t, ctx.Err())
	for _, c := range []context.Context{ctx, child, plainChild} {
		<-c.Done()
		assert.Equal(t, context.DeadlineExceeded, c.Err())
		assert.Equal(t, context.DeadlineExceeded, context.Cause(c))
	}
	assert.Equal(t, deadline, clock.Now())

	past, cancelPast := clock.WithDeadline(t.Context(), deadline)
	defer cancelPast()
	assert.Equal(t, context.DeadlineExceeded, past.Err())
}

func TestACancelledDeadlineMovesNoTime(t *testing.T) {
	a, _ := tb.ConnectedPair(t)
	clock := a.Sim.Clock()
	ctx, cancel := clock.WithTimeout(t.Context(), time.Hour)
	cancel()
	assert.Equal(t, context.Canceled, ctx.Err())
	_, err := a.RecvCQ.Wait(t.Context())
	assert.ErrorIs(t, err, hca.ErrStalled)
	assert.Less(t, clock.Now(), time.Second)
}

// The goroutines here are plain ones, and meet on a channel and on the driver's lock.
func TestTimeWaitsForAGoroutineThatComputes(t *testing.T) {
	a, _ := tb.ConnectedPair(t)
	clock := a.Sim.Clock()
	ctx, cancel := clock.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	began, computed := clock.Now(), make(chan time.Duration)
	var all sync.WaitGroup
	all.Go(func() {
		for wall := time.Now(); time.Since(wall) < 50*time.Millisecond; { //nolint:revive // It computes.
		}
		computed <- a.Sim.Server.Now()
	})
	for range 3 {
		all.Go(func() {
			_, err := a.QP.Query()
			assert.NoError(t, err)
		})
	}
	assert.Equal(t, began, <-computed)
	all.Wait()
	assert.NoError(t, ctx.Err())
}

func TestTimeDoesNotWaitForWhatAnEarlierTestHasLeft(t *testing.T) {
	t.Run("earlier", func(*testing.T) {
		go func() {
			for t.Context().Err() == nil {
				time.Sleep(time.Millisecond)
			}
		}()
	})
	t.Run("later", func(t *testing.T) { assert.NoError(t, tb.Start(t).Clock().Sleep(t.Context(), time.Second)) })
}

// crowdedRun has clients share one lossy connection, each with pauses and a timeout of its own.
func crowdedRun(t *testing.T, name string, seed uint64) (pcap []byte, log []string) {
	var capture bytes.Buffer
	config := cosim.Config{Seed: seed, Pcap: &capture, Link: cosim.Link{Faults: cosim.LinkFaults{Drop: 0.15}}}
	t.Run(name, func(t *testing.T) {
		a, b := tb.ConnectedPair(t, tb.WithSim(config), tb.WithAttr(func(attr *driver.Attr) { attr.Timeout = 3 }))
		clock, target := a.Sim.Clock(), b.Buffer(make([]byte, 8))
		for client := range 4 {
			clock.Go(func() {
				for round := range 4 {
					write := driver.SendWR{ID: uint64(client), Op: driver.Write, Inline: []byte{byte(client), byte(round)}, Remote: target.Remote()}
					assert.NoError(t, a.QP.PostSend(write))
					ctx, cancel := clock.WithTimeout(t.Context(), 10*time.Microsecond)
					wc, err := a.SendCQ.Wait(ctx)
					cancel()
					log = append(log, fmt.Sprintln(clock.Now(), client, wc.ID, err))
					assert.NoError(t, clock.Sleep(t.Context(), time.Duration(client%2)*time.Microsecond))
				}
			})
		}
		clock.Wait()
	})
	return capture.Bytes(), log
}

func TestGoroutinesOnAClockRepeatWithTheSeed(t *testing.T) {
	pcap, log := crowdedRun(t, "first", 5)
	require.Contains(t, fmt.Sprint(log), "<nil>")
	require.Contains(t, fmt.Sprint(log), "deadline exceeded")
	for range 3 {
		otherPcap, otherLog := crowdedRun(t, "again", 5)
		assert.Equal(t, log, otherLog)
		assert.True(t, bytes.Equal(pcap, otherPcap), "another pcap")
	}
	_, otherLog := crowdedRun(t, "another seed", 6)
	assert.NotEqual(t, log, otherLog)
}

func TestOutagesMeetGoroutinesOnAClock(t *testing.T) {
	a, b := tb.ConnectedPair(t)
	clock := a.Sim.Clock()
	began := clock.Now()
	var log []string
	note := func(what any) { log = append(log, fmt.Sprint((clock.Now()-began).Round(time.Millisecond), " ", what)) }
	clock.Go(func() {
		for {
			event, err := b.Device.WaitEvent(t.Context())
			if err != nil {
				note(errors.Is(err, client.ErrCrashed))
				return
			}
			note(event.Kind)
		}
	})
	require.NoError(t, clock.Sleep(t.Context(), time.Second))
	require.NoError(t, a.Sim.Server.AddOutage(cosim.Outage{Node: 1, Duration: time.Second}))
	require.NoError(t, clock.Sleep(t.Context(), 2*time.Second))
	b.Crash()
	clock.Wait()
	assert.Equal(t, []string{"1s port_err", "2s port_active", "3s true"}, log)

	b.Restart()
	a, _ = a.Sim.Connect(0, 1)
	assert.Equal(t, driver.Success, outcomeOfWrite(t, a))
}

func TestAFreeRunningSimulationHasNoClock(t *testing.T) {
	_, err := tb.Start(t, tb.WithSim(cosim.Config{FreeRunning: true})).Client.Clock()
	assert.ErrorContains(t, err, "lockstep")
}
