package driver

import (
	"cmp"
	"context"
	"math/bits"
	"sync/atomic"
)

// table numbers the objects of one kind. Changes need Device.control; lookups
// need no lock.
type table[T any] struct {
	plural string
	first  int
	slots  []atomic.Pointer[T]
	// next goes round, so that a number rests as long as it can before reuse.
	next int
}

func newTable[T any](plural string, first, size int) table[T] {
	return table[T]{plural: plural, first: first, slots: make([]atomic.Pointer[T], size)}
}

func (t *table[T]) size() int { return len(t.slots) }

// vacancy finds an unused number.
func (t *table[T]) vacancy() (uint16, error) {
	for range t.slots {
		i := t.next
		t.next = (i + 1) % len(t.slots)
		if t.slots[i].Load() == nil {
			return uint16(t.first + i), nil
		}
	}
	return 0, errorf(ErrExhausted, "all %d %s of the adapter are in use", len(t.slots), t.plural)
}

func (t *table[T]) set(number uint16, object *T) { t.slots[int(number)-t.first].Store(object) }

// get returns nil for a number that is unused or out of range.
func (t *table[T]) get(number uint16) *T {
	i := int(number) - t.first
	if i < 0 || i >= len(t.slots) {
		return nil
	}
	return t.slots[i].Load()
}

func (t *table[T]) all() []*T {
	var objects []*T
	for i := range t.slots {
		if object := t.slots[i].Load(); object != nil {
			objects = append(objects, object)
		}
	}
	return objects
}

func (t *table[T]) closeAll(closeOne func(*T) error) error {
	var first error
	for _, object := range t.all() {
		first = cmp.Or(first, closeOne(object))
	}
	return first
}

// NumberFrom is for tests of the adapter. It has the next QP, CQ, SRQ, region,
// window and PD each take the first free number from n on, with n cut to its table's width.
func (d *Device) NumberFrom(n int) {
	d.control.Lock()
	defer d.control.Unlock()
	d.qps.searchFrom(n)
	d.cqs.searchFrom(n)
	d.srqs.searchFrom(n)
	d.mrs.searchFrom(n)
	d.pds.searchFrom(n)
	if d.identity.Windows {
		d.mws.searchFrom(n)
	}
}

func (t *table[T]) searchFrom(n int) { t.next = (n - t.first) & (1<<log2Ceil(t.size()) - 1) % t.size() }

// lifetime ends when its object is closed.
type lifetime struct {
	ctx context.Context
	end context.CancelFunc
}

func newLifetime(parent context.Context) lifetime {
	ctx, end := context.WithCancel(parent)
	return lifetime{ctx, end}
}

func (l lifetime) over() bool { return l.ctx.Err() != nil }

// wait calls try until it succeeds or fails. try must fail once life is over.
func (d *Device) wait(ctx context.Context, life lifetime, try func() (bool, error)) error {
	done, err := try()
	if done || err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(life.ctx, cancel)()
	busErr := d.bus.Wait(ctx, func() bool {
		if !done && err == nil {
			done, err = try()
		}
		return done || err != nil
	})
	if !done && err == nil && life.over() {
		done, err = try()
	}
	if done || err != nil {
		return err
	}
	return busErr
}

// log2Ceil returns the least n for which 1<<n is at least size.
func log2Ceil(size int) uint8 { return uint8(bits.Len(uint(max(size, 1) - 1))) }
