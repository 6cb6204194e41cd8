//go:build verbs

package main

// #include "back.h"
import "C"

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/hcasim/hcasim/driver"
)

// A source is a CQ, SRQ or QP, as far as its events go.
type source struct {
	// element is the verbs struct.
	element unsafe.Pointer
	// channel is nil unless this is a CQ that has one.
	async, channel *eventQueue
	reported       C.struct_hcasim_events
	// injectFailure is the event that IBV_EVENT_QP_FATAL has no room for.
	injectFailure atomic.Pointer[driver.Event]
}

type queuedEvent struct {
	// from is nil for an event of the whole device, or of its port.
	from *source
	kind C.enum_ibv_event_type
}

// An eventQueue is a completion channel, or a context's asynchronous events. A
// byte waits in the program's socket for as long as the queue holds an event.
type eventQueue struct {
	program, library int
	adapter          *adapter
	async            bool
	pending          []queuedEvent
}

// router hands the adapter's events to their queues. Its lock guards all
// sources and queues, and is never held during a wait for the adapter.
type router struct {
	mu sync.Mutex
	// sources is keyed by the driver's object. armable holds the CQs that have a channel.
	sources map[any]*source
	armable map[*driver.CQ]*source
	queues  map[*eventQueue]bool
}

var events = router{sources: map[any]*source{}, armable: map[*driver.CQ]*source{}, queues: map[*eventQueue]bool{}}

var portEvents = map[driver.EventKind]C.enum_ibv_event_type{driver.EventPortErr: C.IBV_EVENT_PORT_ERR, driver.EventPortActive: C.IBV_EVENT_PORT_ACTIVE}

// run routes an adapter's events until the context ends, or until the adapter has gone. It then wakes all who wait for one.
func (r *router) run(ctx context.Context, a *adapter) {
	var routing error
	waiting := a.Bus().Wait(ctx, func() bool {
		routing = r.route(a)
		return routing != nil
	})
	if ctx.Err() != nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	a.bus.tell(errors.Join(waiting, routing))
	a.failed.Store(true)
	a.show()
	r.announce(a, C.IBV_EVENT_DEVICE_FATAL)
	for queue := range r.queues {
		if queue.adapter == a {
			_ = unix.Shutdown(queue.library, unix.SHUT_WR) // fails only if the program has closed its end
		}
	}
}

// announce gives an event of the device or its port to each of its contexts.
func (r *router) announce(a *adapter, kind C.enum_ibv_event_type) {
	for queue := range r.queues {
		if queue.async && queue.adapter == a {
			queue.push(queuedEvent{kind: kind})
		}
	}
}

func (r *router) route(a *adapter) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for cq, from := range r.armable {
		// A CQ that has failed says so in an asynchronous event.
		for ok, _ := cq.TakeEvent(); ok; ok, _ = cq.TakeEvent() {
			from.channel.push(queuedEvent{from: from})
		}
	}
	for {
		event, ok, err := a.TakeEvent()
		if !ok {
			return err
		}
		if kind, ofPort := portEvents[event.Kind]; ofPort {
			a.show()
			r.announce(a, kind)
			continue
		}
		if p := provider.Load(); p != nil {
			go p.Notice(event) // its lock can be held during a wait
		}
		for _, object := range []any{event.QP, event.CQ, event.SRQ} {
			from := r.sources[object]
			if from == nil {
				continue
			}
			if event.Kind == driver.EventInjectFailed {
				from.injectFailure.Store(new(event))
			}
			from.async.push(queuedEvent{from, eventTypes[event.Kind]})
		}
	}
}

// adopt starts routing the events of a driver object.
func (r *router) adopt(object any, from *source) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.sources[object] = from
	if cq, ok := object.(*driver.CQ); ok && from.channel != nil {
		r.armable[cq] = from
	}
}

// closed is given what closing a driver object returned. Unless that left it
// open, it discards the object's events that the program has not fetched.
func (r *router) closed(object any, err error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	from := r.sources[object]
	if from == nil || errors.Is(err, driver.ErrBusy) {
		return err
	}
	delete(r.sources, object)
	from.async.discard(from)
	if cq, ok := object.(*driver.CQ); ok && from.channel != nil {
		delete(r.armable, cq)
		from.channel.discard(from)
	}
	return err
}

func (r *router) newQueue(a *adapter, async bool) (*eventQueue, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if a.failed.Load() {
		return nil, errFailed
	}
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("making a descriptor for events: %w", err)
	}
	queue := &eventQueue{program: fds[0], library: fds[1], adapter: a, async: async}
	r.queues[queue] = true
	return queue, nil
}

// take returns EAGAIN for an empty queue, and the front then waits on the socket.
func (r *router) take(queue *eventQueue) (queuedEvent, C.int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(queue.pending) == 0 {
		return queuedEvent{}, C.EAGAIN
	}
	event := queue.pending[0]
	queue.keep(queue.pending[1:])
	if event.from != nil && queue.async {
		event.from.reported.async++
	} else if event.from != nil {
		event.from.reported.completion++
	}
	return event, 0
}

func (q *eventQueue) push(event queuedEvent) { q.keep(append(q.pending, event)) }

func (q *eventQueue) discard(from *source) {
	q.keep(slices.DeleteFunc(q.pending, func(event queuedEvent) bool { return event.from == from }))
}

// keep replaces the pending events. The socket fails only if the program has closed its end.
func (q *eventQueue) keep(pending []queuedEvent) {
	token := []byte{0}
	if len(q.pending) == 0 && len(pending) > 0 {
		_ = unix.Send(q.library, token, unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL)
	} else if len(q.pending) > 0 && len(pending) == 0 {
		_, _, _ = unix.Recvfrom(q.program, token, unix.MSG_DONTWAIT)
	}
	q.pending = pending
}

func (q *eventQueue) Close() error {
	events.mu.Lock()
	defer events.mu.Unlock()
	delete(events.queues, q)
	err := errors.Join(unix.Close(q.library), unix.Close(q.program))
	// A CQ that an imported context still uses can outlive its own, and its events must not reach a later descriptor.
	q.library, q.program = -1, -1
	return err
}

//export hcasim_create_channel
func hcasim_create_channel(channel *C.struct_hcasim_channel) C.int {
	open, err := contextOf(channel.base.context)
	if err != nil {
		return errno(err)
	}
	queue, err := events.newQueue(open.adapter, false)
	if err != nil {
		return errno(err)
	}
	channel.base.fd = C.int(queue.program)
	channels.add(channel, queue)
	return 0
}

//export hcasim_destroy_channel
func hcasim_destroy_channel(channel *C.struct_hcasim_channel) C.int {
	_, err := channels.destroy(channel)
	return errno(err)
}

//export hcasim_next_cq_event
func hcasim_next_cq_event(channel *C.struct_hcasim_channel, cq **C.struct_ibv_cq) C.int {
	queue, err := channels.get(channel)
	if err != nil {
		return errno(err)
	}
	event, status := events.take(queue)
	if status == 0 {
		*cq = (*C.struct_ibv_cq)(event.from.element)
	}
	return status
}

//export hcasim_next_async_event
func hcasim_next_async_event(key *C.struct_ibv_context, out *C.struct_ibv_async_event) C.int {
	open, err := contextOf(key)
	if err != nil {
		return errno(err)
	}
	event, status := events.take(open.async)
	*out = C.struct_ibv_async_event{event_type: event.kind}
	if event.from != nil {
		*(*uintptr)(unsafe.Pointer(&out.element)) = uintptr(event.from.element)
	} else if event.kind != C.IBV_EVENT_DEVICE_FATAL {
		*(*C.int)(unsafe.Pointer(&out.element)) = port
	}
	return status
}
