package ofi

import (
	"net/netip"
	"slices"
	"syscall"
	"unsafe"
)

// The kinds of event, numbered as in libfabric.
const (
	connectionRequest = 1 + iota
	connected
	shutdown
)

// Event is an entry of an EQ.
type Event struct {
	Kind uint32
	// Owner names the endpoint or listener, as the caller did when it made that. It is 0 in an event from Write.
	Owner uintptr
	// Data is the peer's connection data, or all of an event from Write.
	Data []byte
	// Err and Cause are set in an error entry.
	Err   syscall.Errno
	Cause Cause
	// Request numbers a connection request from Remote.
	Request uint64
	Remote  netip.AddrPort
}

// A Cause is the provider's own number for an error entry: a reason of the connection manager's REJ, or one of these.
type Cause int

// The causes that are no REJ. To the last two, the driver's event or status is added.
const (
	causeSilence Cause = 1 << 16
	causeOwnQP   Cause = 2 << 16
	causeEvent   Cause = 3 << 16
	causeInject  Cause = 4 << 16
)

// EQ is an event queue. It has no bound, but for each listener's backlog.
type EQ struct{ queue[Event] }

// NewEQ makes an event queue.
func (p *Provider) NewEQ() *EQ {
	p.mu.Lock()
	defer p.mu.Unlock()
	return &EQ{queue[Event]{bell: p.newBell()}}
}

// size is the least room that a reader must have: connection data may be cut, and the two pointers before it may not.
func (e *Event) size() int {
	if e.Owner == 0 {
		return len(e.Data)
	}
	return 2 * int(unsafe.Sizeof(e.Owner))
}

// Read returns the next event, for a reader with room for so many bytes. It fails as CQ.Read does.
func (eq *EQ) Read(room int, peek bool) (event Event, err error) {
	err = eq.provider.poll(func() error {
		switch {
		case len(eq.items) == 0:
			return eq.provider.empty()
		case eq.items[0].Err != 0:
			return errAvailable
		case room < eq.items[0].size():
			return errorf(errTooSmall, "the event needs %d bytes, and the buffer has %d", eq.items[0].size(), room)
		}
		event = eq.take(peek)
		return nil
	})
	return event, err
}

// ReadError returns the next event if that is an error entry, and otherwise gives EAGAIN.
func (eq *EQ) ReadError(peek bool) (event Event, err error) {
	err = eq.provider.poll(func() error {
		if len(eq.items) == 0 || eq.items[0].Err == 0 {
			return syscall.EAGAIN
		}
		event = eq.take(peek)
		return nil
	})
	return event, err
}

func (eq *EQ) take(peek bool) Event {
	event := eq.items[0]
	if !peek {
		eq.keep(eq.items[1:])
	}
	return event
}

// Write adds an event of the program's own.
func (eq *EQ) Write(kind uint32, data []byte) {
	eq.provider.mu.Lock()
	defer eq.provider.mu.Unlock()
	eq.push(Event{Kind: kind, Data: slices.Clone(data)})
}

func (eq *EQ) bindTo(place **EQ) error {
	if *place != nil {
		return errorf(syscall.EINVAL, "the object has an EQ already")
	}
	*place = eq
	eq.users++
	return nil
}

// unbind discards the events of an owner that is being closed, and refuses the requests among them.
func (eq *EQ) unbind(owner uintptr) {
	eq.users--
	eq.keep(slices.DeleteFunc(eq.items, func(e Event) bool {
		if e.Owner == owner {
			eq.provider.dismiss(e.Request)
		}
		return e.Owner == owner
	}))
}
