package cosim_test

import (
	"context"
	"encoding/binary"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/cosim/client"
	"github.com/hcasim/hcasim/hca"
)

func TestIdleTimeIsSkipped(t *testing.T) {
	for _, mhz := range []int{250, 322} {
		s := newStage(t, cosim.Config{ClockMHz: mhz})
		s.a.set(regAlarm, uint64(time.Hour))
		assert.Zero(t, s.Now(), "time moved before any wait")
		require.NoError(t, s.a.Wait(t.Context(), s.a.Interrupt))
		assert.InDelta(t, time.Hour+504, s.Now(), 12)
		assert.Less(t, s.Stats().Evaluated(), uint64(30))
		assert.False(t, s.b.Interrupt())
	}
}

func TestPollLoopOutlastsATimer(t *testing.T) {
	s := newStage(t, cosim.Config{})
	s.a.set(regAlarm, uint64(67*time.Millisecond))
	yields := 0
	for ; !s.a.Interrupt(); yields++ {
		require.NoError(t, s.a.Yield())
	}
	assert.Less(t, yields, 100)
	assert.InDelta(t, 67*time.Millisecond+504, s.Now(), 12)
}

func TestDoorbellAndYieldAllocateNothing(t *testing.T) {
	a := attach(t, connect(t, startServer(t, cosim.Config{RTL: puppetRTL})))
	_, address := a.alloc(64, hca.Watched)
	a.start(regWrite, burst{address: address, beats: 8})
	assert.Zero(t, testing.AllocsPerRun(200, func() {
		if a.WriteRegister(regWrite, 0) != nil || a.Yield() != nil {
			t.Fail()
		}
	}))
}

func TestWaitsThatCannotFinish(t *testing.T) {
	t.Run("stuck", func(t *testing.T) {
		s := newStage(t, cosim.Config{})
		s.b.set(regVice, spin)
		err := s.waitForever()
		requireStall(t, err, client.Stuck)
		assert.ErrorContains(t, err, "the RTL of b has stopped moving")
		requireStall(t, s.a.Sleep(t.Context(), time.Hour), client.Stuck)
		assert.Zero(t, s.a.get(regErrors), "the other adapter can still be asked")
	})
	t.Run("repeating", func(t *testing.T) {
		s := newStage(t, cosim.Config{Patience: 5000})
		s.a.load(frame(1, 64))
		s.a.set(regVice, resendForever)
		s.a.start(regSend, burst{beats: 8})
		requireStall(t, s.waitForever(), client.Repeating)
	})
	t.Run("over budget", func(t *testing.T) {
		s := newStage(t, cosim.Config{WaitBudget: time.Millisecond})
		require.NoError(t, s.a.Sleep(t.Context(), time.Second))
		s.a.set(regAlarm, uint64(time.Minute))
		requireStall(t, s.waitForever(), client.OverBudget)
		assert.Equal(t, time.Second+time.Millisecond, s.Now())
	})
	t.Run("but a delayed burst is awaited", func(t *testing.T) {
		s := newStage(t, cosim.Config{Patience: 1000})
		s.a.load(pattern(8))
		ring, address := s.a.alloc(8, hca.Watched)
		require.NoError(t, s.AddDMAFault(cosim.DMAFault{Delay: 100 * time.Microsecond}))
		s.a.set(regVice, spin)
		s.a.start(regWrite, burst{address: address, beats: 1})
		require.NoError(t, s.a.Wait(t.Context(), func() bool { return ring[7] != 0 }))
	})
}

func TestContextEndsAWait(t *testing.T) {
	for _, config := range []cosim.Config{{FreeRunning: true}, {NoSkip: true}} {
		s := newStage(t, config)
		s.a.set(regAlarm, uint64(time.Hour))
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		assert.ErrorIs(t, s.a.Wait(ctx, s.a.Interrupt), context.DeadlineExceeded)
		cancel()
		assert.Zero(t, s.a.get(regErrors))
	}
}

func TestAnotherGoroutineCanEndAWait(t *testing.T) {
	for _, freeRunning := range []bool{false, true} {
		s := newStage(t, cosim.Config{FreeRunning: freeRunning})
		s.client.SetStallGrace(time.Minute)
		var waiters sync.WaitGroup
		for range 4 {
			waiters.Go(func() { assert.NoError(t, s.b.Wait(t.Context(), s.b.Interrupt)) })
		}
		waiters.Go(func() {
			assert.ErrorIs(t, s.waitForever(), client.ErrDisconnected)
		})
		time.Sleep(20 * time.Millisecond)
		s.b.set(regAlarm, 1000)
		require.NoError(t, s.a.Close())
		waiters.Wait()
	}
}

func TestFreeRunningSkipsNoFasterThanTheWall(t *testing.T) {
	s := newStage(t, cosim.Config{FreeRunning: true})
	began := time.Now()
	s.a.set(regAlarm, uint64(50*time.Millisecond))
	require.Eventually(t, s.a.Interrupt, time.Minute, time.Millisecond, "nobody waits, yet time must move")
	assert.GreaterOrEqual(t, time.Since(began), 50*time.Millisecond)
	assert.Less(t, s.Stats().Evaluated(), uint64(30))
}

func TestIdleClockFollowsTheWall(t *testing.T) {
	s := newStage(t, cosim.Config{FreeRunning: true})
	s.a.get(regErrors)
	// The adapter may have been busy for part of a sleep, but not for all of them.
	require.Eventually(t, func() bool {
		before := s.Now()
		time.Sleep(20 * time.Millisecond)
		s.a.get(regErrors)
		return s.client.Now()-before > 15*time.Millisecond
	}, time.Minute, time.Millisecond)
	assert.Less(t, s.Stats().Evaluated(), uint64(100_000))
}

func TestWaveformKeepsToItsWindow(t *testing.T) {
	path := filepath.Join(t.TempDir(), "wave.fst")
	from, to := 51*time.Microsecond, 52*time.Microsecond
	traced := newStage(t, cosim.Config{Wave: cosim.Wave{Path: path, From: from, To: to}})
	plain := newStage(t, cosim.Config{})
	for _, s := range []*stage{traced, plain} {
		s.sendFrames(60)
		require.NoError(t, s.Close())
	}
	assert.Equal(t, plain.all(), traced.all())

	// An FST file starts with a block that has its first and last times, here in picoseconds.
	wave, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.EqualValues(t, 1000*from, binary.BigEndian.Uint64(wave[9:]))
	assert.EqualValues(t, 1000*(to-2), binary.BigEndian.Uint64(wave[17:]))
}

func TestCoverageIsWrittenAtClose(t *testing.T) {
	dir := t.TempDir()
	s := newStage(t, cosim.Config{Coverage: dir, QuickBuild: true})
	s.sendFrames(1)
	require.NoError(t, s.Close())
	files, err := filepath.Glob(filepath.Join(dir, "*.dat"))
	require.NoError(t, err)
	require.Len(t, files, 1)
	text, err := os.ReadFile(files[0])
	require.NoError(t, err)
	assert.Regexp(t, `rtl/hca_top.sv.*' [1-9]`, string(text))
}
