package driver

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/hcasim/hcasim/internal/layout"
)

// EventKind says what an asynchronous event reports. EventSQDrained comes only
// to a QP that entered SQD with Attr.NotifyDrained.
type EventKind uint8

// String returns a name such as "qp_fatal".
func (k EventKind) String() string { return cmp.Or(portEvents[k], layout.Event(k).String()) }

// Event is an asynchronous event. One of QP, CQ and SRQ is set, unless it is of the port.
type Event struct {
	Kind EventKind
	QP   *QP
	CQ   *CQ
	SRQ  *SRQ
	// ID and Status are those of the request, for EventInjectFailed.
	ID     uint64
	Status Status
	// Time is the adapter's clock when it raised the event.
	Time time.Duration
}

// String names the event and its object.
func (e Event) String() string {
	switch {
	case portEvents[e.Kind] != "":
		return e.Kind.String()
	case e.QP != nil && e.Kind == EventInjectFailed:
		return fmt.Sprintf("%v on QP %#x: request %d, %v", e.Kind, e.QP.number, e.ID, e.Status)
	case e.QP != nil:
		return fmt.Sprintf("%v on QP %#x", e.Kind, e.QP.number)
	case e.CQ != nil:
		return fmt.Sprintf("%v on CQ %d", e.Kind, e.CQ.Number())
	case e.SRQ != nil:
		return fmt.Sprintf("%v on SRQ %d", e.Kind, e.SRQ.Number())
	}
	return "no event"
}

// eventQueue sorts the adapter's events: completion events go to their CQs, and
// the rest wait here for the application.
type eventQueue struct {
	mu      sync.Mutex
	ring    completionRing
	pending []Event
	// linkChanges counts those that have their event, or came before the device was opened.
	linkChanges int
}

// startEvents sizes the ring for all that can happen between two calls of
// collectEvents. Whatever lets an object raise an event again makes such a call.
func (d *Device) startEvents() (err error) {
	const perQP, perCQ, perSRQ = 4, 3, 2
	if err := inRange("the event queue's size", d.config.EventQueueSize, 0, d.maxCQSize()); err != nil {
		return err
	}
	capacity := cmp.Or(d.config.EventQueueSize, perQP*d.qps.size()+perCQ*d.cqs.size()+perSRQ*d.srqs.size())
	d.events.linkChanges, _ = d.linkChanges()
	d.events.ring, err = d.newCompletionRing(layout.EventQueue, min(capacity, d.maxCQSize()), d.config.Start.EventIndex)
	return err
}

func (d *Device) stopEvents() error {
	// A collector that began before the device closed still reads the ring.
	d.events.mu.Lock()
	d.events.pending = nil
	d.events.mu.Unlock()
	return d.events.ring.destroy()
}

// collectEvents empties the ring, which lowers the interrupt.
func (d *Device) collectEvents() error {
	q := &d.events
	q.mu.Lock()
	defer q.mu.Unlock()
	d.collectPortEvents()
	if d.life.over() || !q.ring.written(q.ring.consumed) {
		return nil
	}
	for entry, ok := q.ring.take(); ok; entry, ok = q.ring.take() {
		if !d.dispatch(&entry) {
			return errorf(ErrAdapter, "the event queue has a %v entry with cause %v for number %#x, which fits no open object",
				entry.Kind, entry.Cause, entry.Number)
		}
	}
	return q.ring.ringDoorbell(layout.ArmNone)
}

// dispatch reports whether the entry made sense.
func (d *Device) dispatch(entry *layout.CQE) bool {
	if entry.Kind != layout.EntryEvent || !slices.Contains(layout.EventValues[:], entry.Cause) {
		return false
	}
	event := Event{Kind: EventKind(entry.Cause), Time: d.sinceStart(entry.Timestamp)}
	switch entry.Cause {
	case layout.EventCompletion:
		cq := d.cqs.get(entry.Number)
		if cq != nil {
			cq.events++
		}
		return cq != nil
	case layout.EventCQError:
		if event.CQ = d.cqs.get(entry.Number); event.CQ == nil {
			return false
		}
		event.CQ.failed.Store(true)
	case layout.EventSRQLimit:
		if event.SRQ = d.srqs.get(entry.Number); event.SRQ == nil {
			return false
		}
		event.SRQ.limit.Store(0)
	default:
		if event.QP = d.qps.get(entry.Number); event.QP == nil {
			return false
		}
		if !event.QP.accept(entry, &event) {
			return true
		}
	}
	d.events.pending = append(d.events.pending, event)
	return true
}

// accept completes an event of this QP, and reports whether the application wants it.
func (qp *QP) accept(entry *layout.CQE, event *Event) bool {
	switch {
	case event.Kind == EventSQDrained:
		return qp.notifyDrained.Load()
	case event.Kind == EventInjectFailed:
		event.ID, event.Status = qp.send.id(entry.WQEIndex), Status(entry.Status)
	case entry.Cause.Traits().Fatal:
		qp.noteFailure()
	}
	return !qp.muted.Load()
}

// dropEvents discards the events of an object that is being closed.
func (d *Device) dropEvents(about func(Event) bool) error {
	err := d.collectEvents()
	d.events.mu.Lock()
	defer d.events.mu.Unlock()
	d.events.pending = slices.DeleteFunc(d.events.pending, about)
	return err
}

// TakeEvent takes the oldest asynchronous event, if there is one. No time
// passes. Closing an object discards the events about it.
func (d *Device) TakeEvent() (event Event, ok bool, err error) {
	if d.life.over() {
		return Event{}, false, errDeviceClosed
	}
	if err := d.collectEvents(); err != nil {
		return Event{}, false, err
	}
	q := &d.events
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.pending) == 0 {
		return Event{}, false, nil
	}
	event, q.pending[0] = q.pending[0], Event{}
	q.pending = q.pending[1:]
	return event, true, nil
}

// WaitEvent returns the next asynchronous event.
func (d *Device) WaitEvent(ctx context.Context) (event Event, err error) {
	err = d.wait(ctx, d.life, func() (ok bool, err error) {
		event, ok, err = d.TakeEvent()
		return ok, err
	})
	return event, err
}
