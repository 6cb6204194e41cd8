package client

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

// Clock gives simulated time to several goroutines: the one that made the client, and its descendants.
//
// Time moves only while all of them are blocked, on the simulation or on each other. Those that
// the simulation wakes at one instant run one after another, in the order in which they began to wait.
type Clock struct {
	client  *Client
	family  family
	started sync.WaitGroup

	mu sync.Mutex
	// sleepers are in the order of their calls.
	sleepers []*sleeper
	// joined tells the conductor that there is a new one, or that a turn has ended.
	joined chan struct{}
}

// sleeper is a goroutine that waits for its turn. That is due once the call has its answer or stop has closed.
type sleeper struct {
	id       uint64
	answered chan struct{}
	stop     <-chan struct{}
	turn     chan struct{}
}

func (s *sleeper) due() bool {
	return s.answered == nil || len(s.answered) > 0 || isClosed(s.stop)
}

// Clock starts the client's clock, or returns the one that runs. It needs a lockstep server in this
// process. Start it before the goroutines that are to share it.
func (c *Client) Clock() (*Clock, error) {
	if c.conn.Assist == nil {
		return nil, errors.New("a clock for goroutines needs a lockstep simulation in this process")
	}
	clock := &Clock{client: c, family: family{root: c.maker}, joined: make(chan struct{}, 1)}
	if c.clock.CompareAndSwap(nil, clock) {
		clock.family.found()
		go clock.conduct()
	}
	return c.clock.Load(), nil
}

// Now returns the simulated time.
func (c *Clock) Now() time.Duration { return c.client.Now() }

// Sleep lets d of simulated time pass, unless ctx ends first.
func (c *Clock) Sleep(ctx context.Context, d time.Duration) error { return c.client.Sleep(ctx, d) }

// Go calls f in a new goroutine, once the others are blocked. One from a go statement would race with its parent.
func (c *Clock) Go(f func()) {
	c.client.mu.Lock()
	c.client.lastID++
	s := &sleeper{id: c.client.lastID}
	c.client.mu.Unlock()
	c.started.Go(func() {
		c.awaitTurn(s)
		defer c.endTurn()
		f()
	})
}

// Wait blocks until the functions given to Go have returned.
func (c *Clock) Wait() {
	c.endTurn()
	c.started.Wait()
}

// endTurn orders what the caller has done before all later turns, as awaitTurn does. The
// conductor would see that it has ended, but that counts for nothing in Go's memory model.
func (c *Clock) endTurn() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.announce()
}

func (c *Clock) announce() {
	select {
	case c.joined <- struct{}{}:
	default:
	}
}

// WithDeadline is WithTimeout for a simulated time.
func (c *Clock) WithDeadline(parent context.Context, at time.Duration) (context.Context, context.CancelFunc) {
	return c.WithTimeout(parent, at-c.Now())
}

// WithTimeout is context.WithTimeout in simulated time. The context's Deadline, which is on the wall, is its parent's.
func (c *Clock) WithTimeout(parent context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(parent)
	deadline := c.Now() + min(d, longestTimeout)
	if d <= 0 {
		cancel(context.DeadlineExceeded)
	} else if k, err := c.client.begin(nil, runLimits{duration: d}); err != nil {
		cancel(err)
	} else {
		go func() {
			err := c.client.finishRun(ctx, k, 0)
			// An adapter that is stuck ends sleeps, but brings no deadline nearer.
			for errors.As(err, new(*StallError)) && c.Now() < min(deadline, longestTimeout) {
				err = c.client.letRun(ctx, runLimits{duration: deadline - c.Now()}, 0)
			}
			cancel(cmp.Or(context.Cause(c.client.lost), context.DeadlineExceeded))
		}()
	}
	return timeout{ctx, context.WithoutCancel(ctx)}, func() { cancel(nil) }
}

// longestTimeout is the end of simulated time.
const longestTimeout = 2400 * time.Hour

// timeout is a context whose error can be DeadlineExceeded. values hides the one inside from its children, which would take its error.
type timeout struct {
	context.Context
	values context.Context
}

func (t timeout) Value(key any) any { return t.values.Value(key) }

func (t timeout) Err() error {
	if errors.Is(context.Cause(t.Context), context.DeadlineExceeded) {
		return context.DeadlineExceeded
	}
	return t.Context.Err()
}

func (c *Clock) awaitTurn(s *sleeper) {
	s.turn = make(chan struct{})
	c.mu.Lock()
	at, _ := slices.BinarySearchFunc(c.sleepers, s.id, func(other *sleeper, id uint64) int { return cmp.Compare(other.id, id) })
	c.sleepers = slices.Insert(c.sleepers, at, s)
	c.mu.Unlock()
	c.announce()
	select {
	case <-s.turn:
	case <-c.client.lost.Done():
	}
}

// conduct gives out turns and moves time, until the client ends.
func (c *Clock) conduct() {
	for c.client.lost.Err() == nil {
		c.settle()
		for c.client.lost.Err() == nil && len(c.joined) == 0 && !c.giveTurn() {
			if !c.client.conn.Assist() {
				// Whoever is not due now is not waiting for the server.
				if !c.giveTurn() {
					c.rest(longestTimeout)
				}
				break
			}
		}
	}
}

// giveTurn reports whether any was due. It gives the goroutine a moment, in which most come back.
func (c *Clock) giveTurn() bool {
	c.mu.Lock()
	i := slices.IndexFunc(c.sleepers, (*sleeper).due)
	if i >= 0 {
		close(c.sleepers[i].turn)
		c.sleepers = slices.Delete(c.sleepers, i, i+1)
	}
	c.mu.Unlock()
	if i >= 0 {
		c.rest(100 * time.Microsecond)
	}
	return i >= 0
}

// settle returns when all are blocked.
func (c *Clock) settle() {
	for pause := 20 * time.Microsecond; c.client.lost.Err() == nil; pause = min(2*pause, 10*time.Millisecond) {
		c.rest(0)
		if c.family.blocked() {
			return
		}
		c.rest(pause)
	}
}

// rest ends early when a goroutine begins to wait.
func (c *Clock) rest(pause time.Duration) {
	select {
	case <-c.joined:
	case <-c.client.lost.Done():
	case <-time.After(pause):
	}
}
