package client

import (
	"cmp"
	"context"
	"errors"
	"time"
)

// runLimits is wire.Run as a value.
type runLimits struct {
	duration, began time.Duration
	untilWake       bool
	seenWakes       uint64
}

// letRun lets time pass until a limit is met, ctx ends, or patience, if not 0, has passed in wall time.
func (c *Client) letRun(ctx context.Context, limits runLimits, patience time.Duration) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	k, err := c.begin(nil, limits)
	if err != nil {
		return err
	}
	return c.finishRun(ctx, k, patience)
}

// finishRun is letRun for a run that has begun.
func (c *Client) finishRun(ctx context.Context, k *call, patience time.Duration) (err error) {
	if c.await(k, ctx.Done(), patience) {
		_, err = c.end(k)
		return err
	}
	c.sendMu.Lock()
	c.cancel.Id = k.id
	c.cancelAction.Cancel = &c.cancel
	c.request.Action = &c.cancelAction
	err = c.flush()
	c.sendMu.Unlock()
	if err != nil {
		return c.sendFailed(err)
	}
	if c.await(k, nil, cancelTimeout) {
		_, err = c.end(k)
	}
	return cmp.Or(context.Cause(c.lost), ctx.Err(), err)
}

// Sleep lets d of simulated time pass.
func (c *Client) Sleep(ctx context.Context, d time.Duration) error {
	if d <= 0 {
		return context.Cause(c.lost)
	}
	defer c.stirs.Add(1)
	return c.letRun(ctx, runLimits{duration: d}, 0)
}

// SetStallGrace sets for how long, in wall time, a wait that cannot finish gives
// other goroutines to change that before it fails. The default is half a second.
// A program that drives the adapters from one goroutine loses nothing by 0.
func (c *Client) SetStallGrace(d time.Duration) { c.stallGrace.Store(int64(d)) }

// wait blocks until ready returns true or an error. It looks again after a wake on any adapter or port.
func (c *Client) wait(ctx context.Context, ready func() (bool, error)) error {
	limits := runLimits{untilWake: true, began: c.Now()}
	var stalled error
	for {
		limits.seenWakes = c.wakes.Load()
		stirs := c.stirs.Load()
		if done, err := ready(); done || err != nil {
			return err
		}
		if stalled != nil {
			return stalled
		}
		err := c.letRun(ctx, limits, 0)
		if err == nil {
			continue
		}
		stall, ok := errors.AsType[*StallError](err)
		if !ok {
			return err
		}
		if stall.Cause == OverBudget || !c.stirredWithinGrace(ctx, stirs) {
			stalled = cmp.Or(ctx.Err(), err)
		}
	}
}

// stirredWithinGrace reports whether anything has been done since stirs was read, or is within the grace.
func (c *Client) stirredWithinGrace(ctx context.Context, stirs uint64) bool {
	if c.clock.Load() != nil {
		return c.stirs.Load() != stirs // The others have had their turns.
	}
	// Counted in steps, so that it stretches when the machine is too busy to run the other goroutines.
	const step = time.Millisecond
	grace := time.Duration(c.stallGrace.Load())
	for waited := time.Duration(0); waited < grace && ctx.Err() == nil; waited += step {
		if c.stirs.Load() != stirs || c.lost.Err() != nil {
			return true
		}
		time.Sleep(step)
	}
	return false
}

// yield lets time pass until the next wake, but not for long. Unless time follows the wall, each
// yield that brings nothing doubles the next, so that a poll loop outlasts a timeout.
func (c *Client) yield() error {
	const shortest, doublings = time.Microsecond, 10
	limits := runLimits{untilWake: true, seenWakes: c.wakes.Load()}
	if c.FreeRunning() && c.ClockFile() == "" {
		return c.letRun(context.Background(), limits, time.Millisecond)
	}
	limits.duration = shortest << min(c.emptyYields.Add(1)-1, doublings)
	return c.letRun(context.Background(), limits, 0)
}
