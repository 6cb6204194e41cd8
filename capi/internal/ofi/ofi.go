// Package ofi gives libfabric's objects their meaning on the driver: an endpoint is
// an RC QP, which package ibcm connects. The C half, in capi/fabric, has the API's
// structs and function tables, and calls this one.
//
// Errors wrap the syscall.Errno that the call returns.
package ofi

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/internal/ibcm"
)

// Flags are libfabric's, and numbered as there.
type Flags uint64

// The flags of requests, completions, bindings and regions.
const (
	Msg              Flags = 1 << 1
	RMA              Flags = 1 << 2
	Atomic           Flags = 1 << 4
	Read             Flags = 1 << 8
	Write            Flags = 1 << 9
	Recv             Flags = 1 << 10
	Send             Flags = 1 << 11
	RemoteRead       Flags = 1 << 12
	RemoteWrite      Flags = 1 << 13
	RemoteCQData     Flags = 1 << 17
	More             Flags = 1 << 18
	Fence            Flags = 1 << 21
	Completion       Flags = 1 << 24
	Inject           Flags = 1 << 25
	InjectComplete   Flags = 1 << 26
	TransmitComplete Flags = 1 << 27
	DeliveryComplete Flags = 1 << 28
	Selective        Flags = 1 << 59
)

func (f Flags) has(some Flags) bool { return f&some != 0 }

// The error numbers that libfabric adds to the system's.
const (
	errTooSmall syscall.Errno = 257 + iota
	errBadState
	errAvailable
	errBadFlags
	errNoEQ
	errDomain
	errNoCQ
)

// A refusal has a reason for the log, and a number for the caller.
type refusal struct {
	reason string
	number syscall.Errno
}

func (r *refusal) Error() string { return r.reason }
func (r *refusal) Unwrap() error { return r.number }

func errorf(number syscall.Errno, format string, args ...any) error {
	return &refusal{fmt.Sprintf(format, args...), number}
}

// Provider is the state of one process.
type Provider struct {
	device *driver.Device
	limits driver.DeviceAttr
	host   *ibcm.Host

	// mu guards the provider and all its objects. The host's lock is taken first.
	mu sync.Mutex
	// changed wakes the calls that block, and blocked counts them.
	changed sync.Cond
	blocked int32
	// duties is nil unless the program's clock is simulated. That time stands still while
	// it counts more calls and goroutines than are waiting for the adapter.
	duties *atomic.Int32
	// failed is set once the adapter has gone, or has broken its contract.
	failed error
	// endpoints are those that have a QP, in the order of their making.
	endpoints []*Endpoint
	feeds     []*feed
	counters  []*Counter
	bells     map[*bell]bool
	// held are the queues with requests that wait for their doorbell.
	held []doorbell
	// requests are the peers' wishes to connect that nobody has answered, by their numbers.
	requests    map[uint64]*ibcm.Conn
	lastRequest uint64
	// batch spares each look at a CQ an allocation.
	batch [16]driver.WC
}

// New makes progress in the background for as long as the device works. Somebody must keep the host waiting.
func New(device *driver.Device, host *ibcm.Host, duties *atomic.Int32) *Provider {
	p := &Provider{device: device, limits: device.Query(), host: host, duties: duties, bells: map[*bell]bool{}, requests: map[uint64]*ibcm.Conn{}}
	p.changed.L = &p.mu

	// Progress can run commands, which the condition of a wait must not.
	stirred := make(chan struct{}, 1)
	go func() {
		for range stirred {
			_ = p.do(func() error { p.progress(); return nil })
			p.addDuties(-1)
		}
	}()
	p.addDuties(1)
	go func() {
		defer p.addDuties(-1)
		defer close(stirred)
		err := device.Bus().Wait(context.Background(), func() bool {
			p.addDuties(1)
			select {
			case stirred <- struct{}{}:
			default:
				p.addDuties(-1)
			}
			return false
		})
		_ = p.do(func() error { p.fail(err); return nil })
	}()
	return p
}

func (p *Provider) addDuties(n int32) {
	if p.duties != nil {
		p.duties.Add(n)
	}
}

// wake has the calls that block look again. It needs the lock.
func (p *Provider) wake() {
	p.addDuties(p.blocked)
	p.blocked = 0
	p.changed.Broadcast()
}

// Limits returns the adapter's.
func (p *Provider) Limits() driver.DeviceAttr { return p.limits }

// IP returns the adapter's address of a version, which is not valid if it has none.
func (p *Provider) IP(ipv4 bool) netip.Addr {
	for _, address := range p.device.Addresses() {
		if address.IP.Is4() == ipv4 {
			return address.IP
		}
	}
	return netip.Addr{}
}

func (p *Provider) do(f func() error) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return f()
}

// control is do for what touches connections. It must not call Conn.Notify with a handler set.
func (p *Provider) control(f func() error) (err error) {
	failure := p.host.Do(func() { err = p.do(f) })
	return cmp.Or(err, failure)
}

// fail wakes whoever waits. Their next read says why.
func (p *Provider) fail(err error) {
	if err == nil || p.failed != nil {
		return
	}
	p.failed = errorf(syscall.EIO, "the adapter has failed: %v", err)
	for b := range p.bells {
		b.set(true)
	}
	p.wake()
}

// progress moves completions from the adapter's queues to the program's.
func (p *Provider) progress() {
	p.drainInTurn()
	for _, c := range p.counters {
		c.progress()
	}
}

// catchUp comes before the program looks at a queue. One that looks has no more to post just now.
func (p *Provider) catchUp() {
	for len(p.held) > 0 {
		p.fail(p.held[0].ring())
	}
	p.progress()
}

// poll calls look. If that finds nothing, the adapter gets a short time to work, and look another turn.
// A simulated clock lets that time pass by itself.
func (p *Provider) poll(look func() error) error {
	try := func() error {
		p.catchUp()
		return look()
	}
	if err := p.do(try); err != syscall.EAGAIN || p.duties != nil { //nolint:errorlint // an empty queue gives the bare number
		return err
	}
	yielding := p.device.Bus().Yield()
	return p.do(func() error {
		p.fail(yielding)
		return try()
	})
}

// empty is the error of a queue that has nothing.
func (p *Provider) empty() error { return cmp.Or(p.failed, error(syscall.EAGAIN)) }

// await needs the lock, and gives it up while it waits.
func (p *Provider) await(ctx context.Context, ready func() bool) error {
	defer context.AfterFunc(ctx, func() {
		_ = p.do(func() error { p.wake(); return nil })
	})()
	for p.catchUp(); !ready(); p.changed.Wait() {
		if p.failed != nil {
			return p.failed
		}
		if ctx.Err() != nil {
			return syscall.ETIMEDOUT
		}
		p.blocked++
		p.addDuties(-1)
	}
	return nil
}

// usage counts the objects that are bound to one.
type usage struct{ users int }

func (u *usage) idle(noun string) error {
	if u.users > 0 {
		return fmt.Errorf("the %s has %d bindings; close its endpoints first: %w", noun, u.users, driver.ErrBusy)
	}
	return nil
}
