package ofi

import (
	"cmp"
	"syscall"

	"github.com/hcasim/hcasim/driver"
)

// Entry is a completion.
type Entry struct {
	Context uintptr
	Flags   Flags
	Len     int
	Data    uint32
	Status  driver.Status
}

// CQ gathers the completions of its endpoints. Each of those has CQs of its own on
// the adapter, which its queues cannot overrun. While this one is full they are
// left alone, so posts are refused and peers are held back.
type CQ struct {
	queue[Entry]
	domain *Domain
	size   int
}

// NewCQ makes a queue of size entries, or for 0 of 1024.
func (d *Domain) NewCQ(size int) *CQ {
	d.provider.mu.Lock()
	defer d.provider.mu.Unlock()
	return &CQ{queue: queue[Entry]{bell: d.provider.newBell()}, domain: d, size: cmp.Or(size, 1024)}
}

// Read takes up to count entries, and stops before one that has failed. With none to take it gives
// EAGAIN, or libfabric's EAVAIL if ReadError has the next.
func (cq *CQ) Read(count int) (entries []Entry, err error) {
	err = cq.provider.poll(func() error {
		if len(cq.items) == 0 {
			return cq.provider.empty()
		}
		if cq.items[0].Status != driver.Success {
			return errAvailable
		}
		n := 0
		for n < min(count, len(cq.items)) && cq.items[n].Status == driver.Success {
			n++
		}
		entries = cq.take(n)
		return nil
	})
	return entries, err
}

// ReadError takes the next entry if that has failed, and otherwise gives EAGAIN.
func (cq *CQ) ReadError() (entry Entry, err error) {
	err = cq.provider.do(func() error {
		if len(cq.items) == 0 || cq.items[0].Status == driver.Success {
			return syscall.EAGAIN
		}
		entry = cq.take(1)[0]
		return nil
	})
	return entry, err
}

func (cq *CQ) take(n int) []Entry {
	taken, wasFull := cq.items[:n], cq.room() == 0
	if cq.keep(cq.items[n:]); wasFull {
		cq.provider.progress()
	}
	return taken
}

func (cq *CQ) room() int { return max(cq.size-len(cq.items), 0) }

// A sink is where the completions of one kind go. Without a CQ they are dropped.
type sink struct {
	cq        *CQ
	selective bool
}

// wants reports whether a request with these flags gets an entry when it succeeds.
func (s sink) wants(flags Flags) bool { return s.cq != nil && (!s.selective || flags.has(Completion)) }

func (s sink) report(entry Entry, wanted bool) {
	if s.cq != nil && (wanted || entry.Status != driver.Success) {
		s.cq.push(entry)
	}
}

// drain gives the completions of the adapter's CQ to complete, while each of the sinks has room.
func (p *Provider) drain(from *driver.CQ, complete func(*driver.WC), sinks ...sink) {
	wcs := &p.batch
	for {
		room := len(wcs)
		for _, s := range sinks {
			if s.cq != nil {
				room = min(room, s.cq.room())
			}
		}
		n, err := from.Take(wcs[:room])
		for i := range n {
			complete(&wcs[i])
		}
		if p.fail(err); n == 0 {
			return
		}
	}
}
