package ofi

import (
	"context"
	"slices"
	"syscall"

	"github.com/hcasim/hcasim/driver"
)

// Counter is one of the adapter's completion counters. Its descriptor is readable while it has news.
type Counter struct {
	*bell
	usage
	domain *Domain
	kept   *driver.CompCounter
	// now is as last read from the adapter's page, and seen as the program last had it.
	now, seen driver.Counts
	// knownErrors is the error count that the program has been told of, or has set.
	knownErrors uint64
}

// NewCounter makes a counter of operations, or of their bytes.
func (d *Domain) NewCounter(unit driver.CountUnit) (c *Counter, err error) {
	p := d.provider
	err = p.do(func() error {
		kept, err := p.device.CreateCompCounter(unit)
		if err == nil {
			c = &Counter{bell: p.newBell(), domain: d, kept: kept}
			p.counters = append(p.counters, c)
		}
		return err
	})
	return c, err
}

// countedKinds has what the adapter counts for each flag of a binding. Its atomics all fetch, so they count as reads.
var countedKinds = map[Flags]driver.Counted{
	Send: driver.CountSend, Recv: driver.CountRecv,
	Write: driver.CountWrite, Read: driver.CountRead | driver.CountAtomic,
	RemoteWrite: driver.CountRemoteWrite, RemoteRead: driver.CountRemoteRead | driver.CountRemoteAtomic,
}

var countable = []Flags{Send, Recv, Write, Read, RemoteWrite, RemoteRead}

// BindCounter has the adapter count the operations that flags name.
func (ep *Endpoint) BindCounter(c *Counter, flags Flags) error {
	return ep.bind(c.domain, func() error {
		kinds, err := kindsIn(flags, countable...)
		if slices.ContainsFunc(kinds, func(kind Flags) bool { return ep.counters[kind] != nil }) {
			return errorf(syscall.EINVAL, "the endpoint has a counter for those operations already")
		}
		for _, kind := range kinds {
			ep.counters[kind] = c
			c.users++
		}
		return err
	})
}

func (ep *Endpoint) attachCounters() error {
	for _, kind := range countable {
		if c := ep.counters[kind]; c != nil {
			if err := ep.qp.Attach(c.kept, countedKinds[kind]); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *Counter) progress() {
	now, err := c.kept.Read()
	if c.provider.fail(err); err == nil && now != c.now {
		c.now = now
		c.set(true)
	}
}

// look gives EAGAIN unless there is news, which it takes.
func (c *Counter) look() error {
	if c.set(false); c.now == c.seen {
		return syscall.EAGAIN
	}
	c.seen = c.now
	return nil
}

// Read returns the count of successes, or of errors. If nothing has changed, the adapter first gets a short time to work.
func (c *Counter) Read(errors bool) (value uint64) {
	_ = c.provider.poll(func() error { // the call has no way to fail
		if value = c.now.Done; errors {
			value, c.knownErrors = c.now.Errors, c.now.Errors
		}
		return c.look()
	})
	return value
}

// Change adds to a count, or replaces it.
func (c *Counter) Change(errors, add bool, value uint64) error {
	change := map[[2]bool]func(uint64) error{
		{false, false}: c.kept.Set, {false, true}: c.kept.Add, {true, false}: c.kept.SetErrors, {true, true}: c.kept.AddErrors,
	}[[2]bool{errors, add}]
	return c.provider.do(func() error {
		err := change(value)
		if c.progress(); errors {
			c.knownErrors = c.now.Errors
		}
		return err
	})
}

// WaitFor returns when the count has reached threshold. It gives ETIMEDOUT when the context
// ends, and libfabric's EAVAIL for errors that the program has not been told of.
func (c *Counter) WaitFor(ctx context.Context, threshold uint64) error {
	return c.provider.do(func() error {
		known := c.knownErrors
		err := c.provider.await(ctx, func() bool { return c.now.Done >= threshold || c.now.Errors != known })
		if err == nil && c.now.Done < threshold {
			c.knownErrors, err = c.now.Errors, errAvailable
		}
		return err
	})
}

// TryWait returns nil if the program may block on the descriptor. It gives EAGAIN, once, for a change since the last Read.
func (c *Counter) TryWait() error {
	return c.provider.do(func() error {
		if c.provider.catchUp(); c.look() == nil {
			return syscall.EAGAIN
		}
		return c.provider.failed
	})
}

// Close fails while an endpoint is bound to the counter.
func (c *Counter) Close() error {
	p := c.provider
	return p.do(func() error {
		if err := c.idle("counter"); err != nil {
			return err
		}
		c.close()
		p.counters = slices.DeleteFunc(p.counters, func(other *Counter) bool { return other == c })
		return c.kept.Close()
	})
}
