package ibcm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/hcasim/hcasim/driver"
)

// ErrClosed is the use of a host after its Close.
var ErrClosed = fmt.Errorf("the connection manager is %w", driver.ErrClosed)

// Host runs an agent on each of its adapters. It has no goroutine, since a
// lockstep simulation moves whenever any waits: the callers of Wait do its work.
// Its lock guards the agents, and is held while their handlers run.
type Host struct {
	ports []*port

	mu     sync.Mutex
	closed bool
	// calm ends when anything may have changed, which wakes the callers of Wait.
	calm context.Context
	stir context.CancelFunc

	// inbox has the completions that have been taken and not yet delivered. Its lock is never held during a wait.
	inboxMu sync.Mutex
	inbox   []arrival
}

type arrival struct {
	port *port
	wc   driver.WC
	// err is the failure of the CQ, in place of a completion.
	err error
}

// Open takes QP 1 of each device. A wait on the first one's bus must notice them all,
// as it does for the adapters of one simulation. Each agent gets its own IP, and GUID unless config has one.
func Open(config Config, devices ...*driver.Device) (*Host, error) {
	h := &Host{}
	h.calm, h.stir = context.WithCancel(context.Background())
	for _, device := range devices {
		p, own := &port{device: device}, config
		h.ports = append(h.ports, p)
		own.IP, own.GUID = device.Address().IP, cmp.Or(config.GUID, GUID(device.Address().MAC))
		own.FlowLabels = device.Query().MaxAddresses > 1
		if err := p.open(); err != nil {
			return nil, errors.Join(fmt.Errorf("starting the connection manager of %v: %w", own.IP, err), h.Close())
		}
		p.agent = NewAgent(own, p)
	}
	return h, nil
}

// Agents returns one for each device. They may be used only inside Do, Wait and handlers.
func (h *Host) Agents() (agents []*Agent) {
	for _, p := range h.ports {
		agents = append(agents, p.agent)
	}
	return agents
}

func (h *Host) failure() error {
	if h.closed {
		return ErrClosed
	}
	for _, p := range h.ports {
		if p.failed != nil {
			return fmt.Errorf("QP 1 of %v: %w", p.agent.IP, p.failed)
		}
	}
	return nil
}

// Err returns why the host can do no more, or nil.
func (h *Host) Err() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.failure()
}

func (h *Host) wake() {
	h.stir()
	h.calm, h.stir = context.WithCancel(context.Background())
}

// Do calls f under the lock, even if an adapter has failed. It then returns that failure.
func (h *Host) Do(f func()) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	defer h.wake()
	f()
	return h.failure()
}

// collect reports whether the inbox has anything. No time passes.
func (h *Host) collect() bool {
	h.inboxMu.Lock()
	defer h.inboxMu.Unlock()
	var wcs [16]driver.WC
	for _, p := range h.ports {
		n, err := p.arrived.Take(wcs[:])
		if err != nil {
			h.inbox = append(h.inbox, arrival{port: p, err: err})
		}
		for _, wc := range wcs[:n] {
			h.inbox = append(h.inbox, arrival{port: p, wc: wc})
		}
	}
	return len(h.inbox) > 0
}

// work delivers what has arrived and serves the timers. It reports whether any runs.
func (h *Host) work() bool {
	h.collect()
	h.inboxMu.Lock()
	arrivals := h.inbox
	h.inbox = nil
	h.inboxMu.Unlock()
	for _, a := range arrivals {
		a.port.failed = cmp.Or(a.port.failed, a.err)
		a.port.deliver(a.wc)
	}
	for _, p := range h.ports {
		if p.agent.Timed() || len(arrivals) > 0 {
			p.agent.Tick()
			h.wake()
		}
	}
	return slices.ContainsFunc(h.ports, func(p *port) bool { return p.agent.Timed() })
}

// Wait does the agents' work until done, which it calls under the lock, returns true.
func (h *Host) Wait(ctx context.Context, done func() bool) error {
	for {
		calm, timed, over, err := h.turn(done)
		if over || err != nil {
			return err
		}
		if err := cmp.Or(h.rest(ctx, calm, timed), ctx.Err()); err != nil {
			return err
		}
	}
}

func (h *Host) turn(done func() bool) (calm context.Context, timed, over bool, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.failure() == nil {
		timed = h.work()
	}
	if done() {
		return nil, false, true, nil
	}
	return h.calm, timed, false, h.failure()
}

// rest lets time pass until a datagram comes. A bus has no wait that also ends at a time, so timers are polled.
func (h *Host) rest(ctx, calm context.Context, timed bool) error {
	bus := h.ports[0].device.Bus()
	if timed && h.collect() {
		return nil
	}
	if timed {
		return bus.Yield()
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(calm, cancel)()
	if err := bus.Wait(ctx, h.collect); calm.Err() == nil {
		return err
	}
	return nil
}

// Close gives up each QP 1, and ends the waits. It says nothing to the peers.
func (h *Host) Close() (err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.closed = true
	h.wake()
	for _, p := range h.ports {
		err = errors.Join(err, p.close())
		p.failed = ErrClosed
	}
	return err
}
