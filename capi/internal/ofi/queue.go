package ofi

import (
	"context"
	"encoding/binary"
	"fmt"
	"syscall"

	"golang.org/x/sys/unix"
)

// A bell is a wait descriptor. It is readable while it is set.
type bell struct {
	provider *Provider
	// fd is an eventfd, or negative until the program asks for one.
	fd int
	on bool
}

func (p *Provider) newBell() *bell {
	b := &bell{provider: p, fd: -1}
	p.bells[b] = true
	return b
}

func (b *bell) set(on bool) {
	if on {
		b.provider.wake()
	}
	if on = on || b.provider.failed != nil; on != b.on {
		b.on = on
		b.show()
	}
}

// show fails only if there is no descriptor, or the program has read or closed it.
func (b *bell) show() {
	word := binary.NativeEndian.AppendUint64(nil, 1)
	switch {
	case b.fd < 0:
	case b.on:
		_, _ = unix.Write(b.fd, word)
	default:
		_, _ = unix.Read(b.fd, word)
	}
}

// Descriptor returns the wait descriptor, which lasts as long as its object.
func (b *bell) Descriptor() (int, error) {
	b.provider.mu.Lock()
	defer b.provider.mu.Unlock()
	if b.fd < 0 {
		fd, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
		if err != nil {
			return -1, fmt.Errorf("making a wait descriptor: %w", err)
		}
		b.fd = fd
		b.show()
	}
	return b.fd, nil
}

func (b *bell) close() {
	delete(b.provider.bells, b)
	if b.fd >= 0 {
		_ = unix.Close(b.fd) // fails only if the program has closed it
	}
	b.fd = -1
}

// A queue is what CQs and EQs have in common.
type queue[T any] struct {
	*bell
	usage
	items []T
	// signals counts the calls of Signal, and heard is as it was when a wait last ended.
	signals, heard uint64
}

func (q *queue[T]) keep(items []T) {
	q.items = items
	q.set(len(items) > 0 || q.signals != q.heard)
}

func (q *queue[T]) push(item T) { q.keep(append(q.items, item)) }

// Wait returns when the queue has something. It gives ETIMEDOUT when the context ends, and ECANCELED after a Signal.
func (q *queue[T]) Wait(ctx context.Context) error {
	return q.provider.do(func() error {
		heard := q.heard
		err := q.provider.await(ctx, func() bool { return len(q.items) > 0 || q.signals != heard })
		if err == nil && len(q.items) == 0 {
			err = syscall.ECANCELED
		}
		q.heard = q.signals
		q.keep(q.items)
		return err
	})
}

// Signal ends the waits under way, or else the next.
func (q *queue[T]) Signal() {
	q.provider.mu.Lock()
	defer q.provider.mu.Unlock()
	q.signals++
	q.keep(q.items)
}

// TryWait returns nil if the program may block on the descriptor, and EAGAIN if it must read first or there has been a Signal.
func (q *queue[T]) TryWait() error {
	return q.provider.do(func() error {
		q.provider.catchUp()
		signaled := q.heard != q.signals
		q.heard = q.signals
		if q.keep(q.items); signaled || len(q.items) > 0 {
			return syscall.EAGAIN
		}
		return q.provider.failed
	})
}

// Close fails while an endpoint is bound to the queue.
func (q *queue[T]) Close() error {
	return q.provider.do(func() error {
		err := q.idle("queue")
		if err == nil {
			q.close()
		}
		return err
	})
}
