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
	err = cq.provider.poll(func() error {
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
