package cosim

import (
	"cmp"
	"slices"

	"github.com/hcasim/hcasim/cosim/internal/clock"
	"github.com/hcasim/hcasim/cosim/internal/hostmem"
	"github.com/hcasim/hcasim/cosim/internal/model"
)

// tracer gathers the events of one window, which do not arise in order of time.
// It does not copy their data, so it must be flushed before the next window.
type tracer struct {
	observer func(*Event)
	clock    clock.MHz
	events   []Event
	order    []*Event
}

// add takes an event of this cycle. One without a duration starts then too.
func (t *tracer) add(cycle uint64, event Event) {
	if t.observer == nil {
		return
	}
	event.Time = t.clock.Time(cycle)
	if event.Start == 0 && event.Kind != FrameSent && event.Kind != RegisterWrite && event.Kind != RegisterRead {
		event.Start = event.Time
	}
	if event.Data = slices.Clip(event.Data); len(event.Data) == 0 {
		event.Data = nil
	}
	t.events = append(t.events, event)
}

func (t *tracer) addRecord(kind EventKind, r *model.Record, data []byte) {
	if t.observer == nil {
		return
	}
	event := Event{
		Kind: kind, Port: int(r.Node), Start: t.clock.Time(r.Start), Serial: r.Serial, ID: int(r.ID),
		Address: r.Address, Length: int(r.Length), Value: r.Value, Data: data,
		Watched: r.Flags&model.Watched != 0, Failed: r.Flags&model.Failed != 0, Stray: r.Flags&model.Stray != 0,
	}
	if r.Flags&model.OneBeat != 0 {
		event.Value, event.Byte = 0, new(int(r.Value))
	}
	if r.Flags&model.Holes != 0 && data != nil {
		event.Data, event.Strobes = data[:r.Length], slices.Clip(data[r.Length:])
	}
	t.add(r.Cycle, event)
}

func (t *tracer) addMapping(cycle uint64, kind EventKind, node int, m hostmem.Mapping) {
	t.add(cycle, Event{Kind: kind, Port: node, Address: m.Address, Length: int(m.Length), Watched: m.Watched})
}

func (t *tracer) flush() {
	for i := range t.events {
		t.order = append(t.order, &t.events[i])
	}
	slices.SortStableFunc(t.order, func(a, b *Event) int { return cmp.Compare(a.Time, b.Time) })
	for _, event := range t.order {
		t.observer(event)
	}
	t.events, t.order = t.events[:0], t.order[:0]
}
