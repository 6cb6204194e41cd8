//go:build verbs

package main

// #include "call.h"
//
// static void set_region(uint64_t name, uintptr_t start, size_t length) { TELL_CLOCK(set_region, name, (void *)start, length); }
import "C"

import (
	"context"
	"errors"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/hcasim/hcasim/capi/internal/ucma"
)

// wallClock is the time of the library's own waits, unless the program's clocks are simulated.
type wallClock struct{}

func (wallClock) Go(work func())        { go work() }
func (wallClock) Sleep(d time.Duration) { time.Sleep(d) }

func (wallClock) WithTimeout(d time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.Background(), d)
}

// simulatedClock counts its goroutines in the simulator's table. Time stands
// still unless the simulator owes an answer to each, and to each verb under way.
type simulatedClock struct{ duties *atomic.Int32 }

func (c simulatedClock) Go(work func()) {
	c.duties.Add(1)
	go func() {
		defer c.duties.Add(-1)
		work()
	}()
}

// Without a simulator the sleep ends at once, and the caller's next call of the adapter says why.
func (simulatedClock) Sleep(d time.Duration) { _ = simulator.Sleep(context.Background(), d) }

func (c simulatedClock) WithTimeout(d time.Duration) (context.Context, context.CancelFunc) {
	if d <= 0 {
		return wallClock{}.WithTimeout(0)
	}
	ctx, expire := context.WithCancelCause(context.Background())
	needed, release := context.WithCancel(context.Background())
	c.Go(func() {
		if simulator.Sleep(needed, d) == nil {
			expire(context.DeadlineExceeded)
		}
		<-needed.Done() // which holds time until the caller has noticed
	})
	return ctx, func() { release(); expire(nil) }
}

// clock is chosen with the adapter, before any of its uses.
var clock struct {
	ucma.Clock
	// duties is nil on the wall's clock.
	duties *atomic.Int32
}

// duties is nil in a process that has not joined a simulated clock.
func chooseClock(duties *atomic.Int32) error {
	switch clock.duties = duties; {
	case simulator.ClockFile() == "" && duties == nil:
		clock.Clock = wallClock{}
	case simulator.ClockFile() != "" && duties != nil:
		clock.Clock = simulatedClock{duties}
	default:
		return errors.New("this process and its simulator are on different clocks; " +
			"it needs the HCASIM_CLOCK and LD_PRELOAD that hcasim exec sets, and the simulator's PID namespace")
	}
	return nil
}

// setRegion tells a simulated clock which memory a program may be spinning on. Without memory it forgets a region.
func setRegion(busAddress uint64, memory []byte) {
	C.set_region(C.uint64_t(busAddress), C.uintptr_t(uintptr(unsafe.Pointer(unsafe.SliceData(memory)))), C.size_t(len(memory)))
}
