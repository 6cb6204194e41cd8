package client

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hcasim/hcasim/cosim/internal/wire"
)

const (
	// serverTimeout is longer than the server waits for another client's DMA.
	serverTimeout = 2 * time.Minute
	// cancelTimeout is how long a caller that has given up waits for the server to agree.
	cancelTimeout = 2 * time.Second
)

var (
	errSilent     = fmt.Errorf("the server has not answered for %v", serverTimeout)
	errServerGone = errors.New("the server has gone")
)

// call is a request that awaits its answer. They are reused, so that a poll allocates nothing.
type call struct {
	id       uint64
	answered chan struct{}
	timer    *time.Timer
	value    uint64
	err      error
}

// flush sends the request that has been put together. The caller holds sendMu.
func (c *Client) flush() error {
	r := &c.request
	framed, err := c.encoder.Encode(r)
	*r = wire.Request{WriteNodes: r.WriteNodes[:0], WriteOffsets: r.WriteOffsets[:0], WriteValues: r.WriteValues[:0]}
	if err != nil {
		return err
	}
	return c.conn.Send(framed, serverTimeout)
}

// tell sends an action that has no answer.
func (c *Client) tell(request *wire.Request) error {
	c.sendMu.Lock()
	defer c.sendMu.Unlock()
	c.request.Action = request.Action
	return c.flush()
}

// sendFailed gives the reader a moment to hear the server's last words, which explain more.
func (c *Client) sendFailed(err error) error {
	select {
	case <-c.lost.Done():
	case <-time.After(cancelTimeout):
		c.lose(disconnected(err))
	}
	return context.Cause(c.lost)
}

// begin sends the action of request, or else run, behind the posted writes.
func (c *Client) begin(request *wire.Request, limits runLimits) (*call, error) {
	if err := context.Cause(c.lost); err != nil {
		return nil, err
	}
	c.mu.Lock()
	var k *call
	if last := len(c.spare) - 1; last >= 0 {
		k, c.spare = c.spare[last], c.spare[:last]
	} else {
		k = &call{answered: make(chan struct{}, 1), timer: time.NewTimer(serverTimeout)}
		k.timer.Stop()
	}
	c.lastID++
	k.id, c.calls[c.lastID] = c.lastID, k
	c.mu.Unlock()

	c.sendMu.Lock()
	c.underWay.Add(1)
	c.request.Id = k.id
	if request != nil {
		c.request.Action = request.Action
	} else {
		c.run = wire.Run{DurationNs: uint64(limits.duration), UntilWake: limits.untilWake, SeenWakes: limits.seenWakes, BeganNs: uint64(limits.began)}
		c.request.Run = &c.run
	}
	err := c.flush()
	c.sendMu.Unlock()
	if err != nil {
		return nil, c.sendFailed(err)
	}
	return k, nil
}

// await reports whether the call has ended within the timeout, if there is one, and before stop closed.
func (c *Client) await(k *call, stop <-chan struct{}, timeout time.Duration) bool {
	clock := c.clock.Load()
	if clock != nil {
		clock.awaitTurn(&sleeper{id: k.id, answered: k.answered, stop: stop})
	} else {
		c.assist(k, stop)
	}
	if len(k.answered) > 0 {
		<-k.answered
		return true
	} else if clock != nil {
		return false
	}
	if timeout != 0 {
		k.timer.Reset(timeout)
		defer k.timer.Stop()
	}
	select {
	case <-k.answered:
		return true
	case <-c.lost.Done():
	case <-stop:
	case <-k.timer.C:
	}
	return false
}

// awaitServer is await until the server has been silent for serverTimeout. That is counted
// in parts, so that a stop in a debugger uses up only one.
func (c *Client) awaitServer(k *call, stop <-chan struct{}) bool {
	const parts = 4
	for silent := 0; silent < parts && c.lost.Err() == nil && !isClosed(stop); silent++ {
		heard := c.heard.Load()
		if c.await(k, stop, serverTimeout/parts) {
			return true
		}
		if c.heard.Load() != heard {
			silent = -1
		}
	}
	return false
}

func isClosed(stop <-chan struct{}) bool {
	select {
	case <-stop:
		return true
	default:
		return false
	}
}

// assist moves time for a lockstep server in this process, for as long as the call needs that.
func (c *Client) assist(k *call, stop <-chan struct{}) {
	for c.conn.Assist != nil && len(k.answered) == 0 && c.lost.Err() == nil && c.conn.Assist() {
		if isClosed(stop) {
			return
		}
	}
}

// end returns the result of a call that was answered.
func (c *Client) end(k *call) (uint64, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.spare = append(c.spare, k)
	return k.value, k.err
}

// ask sends an action and returns its answer.
func (c *Client) ask(request *wire.Request) (uint64, error) {
	c.stirs.Add(1)
	k, err := c.begin(request, runLimits{})
	if err != nil {
		return 0, err
	}
	if !c.awaitServer(k, nil) {
		c.lose(disconnected(errSilent))
		return 0, context.Cause(c.lost)
	}
	return c.end(k)
}
