package cosim

import (
	"container/heap"
	"slices"

	"github.com/hcasim/hcasim/cosim/internal/model"
)

// transit is something on its way to a host or an outside port, or from an
// outside port to the switch. The kind of its record says what.
type transit struct {
	due, order uint64
	port       *port
	record     model.Record
	data       []byte
}

// agenda holds transits in order of time, and of scheduling within a cycle.
type agenda struct {
	queue     transitHeap
	spare     []*transit
	scheduled uint64
}

func (a *agenda) add(due uint64, p *port, record model.Record, data []byte) {
	var t *transit
	if last := len(a.spare) - 1; last >= 0 {
		t, a.spare = a.spare[last], a.spare[:last]
	} else {
		t = new(transit)
	}
	a.scheduled++
	*t = transit{due: due, order: a.scheduled, port: p, record: record, data: append(t.data[:0], data...)}
	heap.Push(&a.queue, t)
}

func (a *agenda) next() uint64 {
	if len(a.queue) == 0 {
		return model.Never
	}
	return a.queue[0].due
}

func (a *agenda) pop() *transit { return heap.Pop(&a.queue).(*transit) }

func (a *agenda) recycle(t *transit) { a.spare = append(a.spare, t) }

func (a *agenda) remove(unwanted func(*transit) bool) {
	a.queue = slices.DeleteFunc(a.queue, unwanted)
	heap.Init(&a.queue)
}

type transitHeap []*transit

func (h transitHeap) Len() int      { return len(h) }
func (h transitHeap) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *transitHeap) Push(t any)   { *h = append(*h, t.(*transit)) }

func (h transitHeap) Less(i, j int) bool {
	return h[i].due < h[j].due || h[i].due == h[j].due && h[i].order < h[j].order
}

func (h *transitHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
