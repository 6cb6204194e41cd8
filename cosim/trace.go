package cosim

import (
	"cmp"
	"slices"

	"github.com/hcasim/hcasim/cosim/internal/model"
)

// tracer gathers the events of one window, which do not arise in order of time.
type tracer struct {
	observer func(*Event)
	events   []Event
	order    []*Event
	bytes    []byte
}

func (t *tracer) keep(data []byte) []byte {
	if len(data) == 0 {
		return nil
	}
	t.bytes = append(t.bytes, data...)
	return slices.Clip(t.bytes[len(t.bytes)-len(data):])
}

func (t *tracer) flush() {
	for i := range t.events {
		t.order = append(t.order, &t.events[i])
	}
	slices.SortStableFunc(t.order, func(a, b *Event) int { return cmp.Compare(a.Time, b.Time) })
	for _, event := range t.order {
		t.observer(event)
	}
	t.events, t.order, t.bytes = t.events[:0], t.order[:0], t.bytes[:0]
}

// observe copies an event of this cycle. One without a duration starts then too.
func (s *simulation) observe(cycle uint64, event Event) {
	t := &s.trace
	if t.observer == nil {
		return
	}
	event.Time = s.clock.time(cycle)
	if event.Start == 0 && event.Kind != FrameSent && event.Kind != RegisterWrite && event.Kind != RegisterRead {
		event.Start = event.Time
	}
	event.Data, event.Strobes = t.keep(event.Data), t.keep(event.Strobes)
	t.events = append(t.events, event)
}

func (s *simulation) observeRecord(kind EventKind, cycle uint64, r model.Record, data []byte) {
	if s.trace.observer == nil {
		return
	}
	event := Event{
		Kind: kind, Port: int(r.Node), Start: s.clock.time(r.Start), Serial: r.Serial, ID: int(r.ID),
		Address: r.Address, Length: int(r.Length), Value: r.Value, Data: data,
		Watched: r.Flags&model.Watched != 0, Failed: r.Flags&model.Failed != 0, Stray: r.Flags&model.Stray != 0,
	}
	if r.Flags&model.Holes != 0 && data != nil {
		event.Data, event.Strobes = data[:r.Length], data[r.Length:]
	}
	s.observe(cycle, event)
}
