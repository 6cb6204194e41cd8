// Package hostmem has what both ends of the socket need to serve DMA: a table
// of mappings, and copies whose order and grain a polling program can rely on.
package hostmem

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"sort"
)

const (
	// PageBytes is the size of a page of bus addresses. No burst crosses one.
	PageBytes = 4096
	// MaxMappings limits one table.
	MaxMappings = 1 << 20
)

// Mapping is a range of bus addresses that an adapter can reach.
type Mapping struct {
	Address, Length uint64
	// Memory is nil where only the other end has the bytes.
	Memory  []byte
	Watched bool
}

// Last returns the address of its last byte.
func (m Mapping) Last() uint64 { return m.Address + m.Length - 1 }

// Table holds mappings, no two of which share a page. So a burst meets at most one.
type Table struct{ sorted []Mapping }

// search returns the index of the first mapping that ends in the page of address, or later.
func (t *Table) search(address uint64) int {
	return sort.Search(len(t.sorted), func(i int) bool { return t.sorted[i].Last()/PageBytes >= address/PageBytes })
}

// Add refuses a mapping that is empty, wraps or shares a page with another.
func (t *Table) Add(m Mapping) error {
	if m.Length == 0 {
		return errors.New("cannot map 0 bytes")
	}
	if m.Length-1 > math.MaxUint64-m.Address {
		return fmt.Errorf("%d bytes at %#x pass the end of the address space", m.Length, m.Address)
	}
	if len(t.sorted) == MaxMappings {
		return fmt.Errorf("an adapter can have at most %d mappings", MaxMappings)
	}
	if other, found := t.Within(m.Address, m.Last()); found {
		return fmt.Errorf("%d bytes at %#x share a page with the mapping at %#x", m.Length, m.Address, other.Address)
	}
	t.sorted = slices.Insert(t.sorted, t.search(m.Address), m)
	return nil
}

// Remove takes out the mapping that starts at address.
func (t *Table) Remove(address uint64) (Mapping, error) {
	i := t.search(address)
	if i == len(t.sorted) || t.sorted[i].Address != address {
		return Mapping{}, fmt.Errorf("no mapping starts at %#x", address)
	}
	m := t.sorted[i]
	t.sorted = slices.Delete(t.sorted, i, i+1)
	return m, nil
}

// InPage returns the mapping that has bytes in the page of address.
func (t *Table) InPage(address uint64) (Mapping, bool) { return t.Within(address, address) }

// Within returns the lowest mapping that has bytes in the pages from first to last.
func (t *Table) Within(first, last uint64) (Mapping, bool) {
	i := t.search(first)
	if i == len(t.sorted) || t.sorted[i].Address/PageBytes > last/PageBytes {
		return Mapping{}, false
	}
	return t.sorted[i], true
}

// Clear empties the table and returns what it held.
func (t *Table) Clear() []Mapping {
	all := t.sorted
	t.sorted = nil
	return all
}
