// Package agenda keeps things in the order in which they fall due.
package agenda

import (
	"slices"
	"sort"

	"github.com/hcasim/hcasim/cosim/internal/clock"
)

// Agenda gives out the earliest item first, and of those due together the one
// added first. It is a sorted list, since nearly every item belongs at the end.
type Agenda[T any] struct {
	// entries before head have been popped.
	entries []entry[T]
	head    int
}

type entry[T any] struct {
	due  uint64
	item T
}

// Add allocates nothing once the agenda has reached its usual size.
func (a *Agenda[T]) Add(due uint64, item T) {
	if 2*a.head >= len(a.entries) {
		a.compact()
	}
	waiting := a.entries[a.head:]
	place := sort.Search(len(waiting), func(i int) bool { return waiting[i].due > due })
	a.entries = slices.Insert(a.entries, a.head+place, entry[T]{due, item})
}

func (a *Agenda[T]) compact() { a.entries, a.head = slices.Delete(a.entries, 0, a.head), 0 }

// Next returns when the first item is due, or clock.Never.
func (a *Agenda[T]) Next() uint64 {
	if a.head == len(a.entries) {
		return clock.Never
	}
	return a.entries[a.head].due
}

// Pop takes the first item. There must be one.
func (a *Agenda[T]) Pop() T {
	a.head++
	return a.entries[a.head-1].item
}

// Remove drops the unwanted items.
func (a *Agenda[T]) Remove(unwanted func(T) bool) {
	a.compact()
	a.entries = slices.DeleteFunc(a.entries, func(e entry[T]) bool { return unwanted(e.item) })
}
