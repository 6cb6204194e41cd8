// Package pin stands in for a kernel's pinning of a C program's pages.
//
// A process cannot hold on to pages that it unmaps, but it can notice that they
// have gone. A held mapping is given the memory policy MPOL_LOCAL, which asks for
// what the kernel does anyway. Whatever is mapped at that address later starts
// without a policy, however it came about: by mmap, or inside malloc.
package pin

import (
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

var pageBytes = uintptr(os.Getpagesize())

type span struct{ start, end uintptr }

func spanOf(memory []byte) span {
	start := uintptr(unsafe.Pointer(unsafe.SliceData(memory)))
	return span{start, start + uintptr(len(memory))}
}

func (s span) overlaps(other span) bool { return s.start < other.end && other.start < s.end }

// Check refuses the memory that a kernel would not pin, with the kernel's errno.
func Check(address, length uintptr, writable bool) error {
	switch {
	case length > math.MaxInt || address+length < address:
		return fmt.Errorf("%d bytes at %#x pass the end of the address space: %w", length, address, unix.EINVAL)
	case length == 0 && address%pageBytes == 0:
		return fmt.Errorf("0 bytes at %#x touch no page: %w", address, unix.EINVAL)
	}
	_, err := mappings(span{address, address + max(length, 1)}, writable)
	return err
}

// mappings returns the whole mappings that cover memory.
func mappings(memory span, writable bool) (found []span, err error) {
	maps, err := os.ReadFile("/proc/self/maps")
	if err != nil {
		return nil, err
	}
	next := memory.start
	for line := range strings.Lines(string(maps)) {
		var mapping span
		var rights string
		if _, err := fmt.Sscanf(line, "%x-%x %4s", &mapping.start, &mapping.end, &rights); err != nil {
			return nil, fmt.Errorf("/proc/self/maps: %w", err)
		}
		if mapping.start <= next && next < mapping.end && (strings.HasPrefix(rights, "rw") || rights[0] == 'r' && !writable) {
			found, next = append(found, mapping), mapping.end
		}
		if next >= memory.end {
			return found, nil
		}
	}
	return nil, fmt.Errorf("the memory at %#x is unmapped or lacks the rights: %w", next, unix.EFAULT)
}

// Holds is the memory that a process has lent to its adapters. The zero value holds none.
// Marks belong to the process, so it needs one Holds for all of them.
type Holds struct {
	mu   sync.Mutex
	held map[Place]*hold
}

// A Place is where an adapter sees a hold.
type Place struct {
	Node int
	Bus  uint64
}

type hold struct {
	memory span
	// marked is false where the kernel or a sandbox has no memory policies.
	marked bool
	// replaced has the mappings that came later, and were then marked for another hold.
	replaced []span
}

// Hold starts to watch over memory.
func (h *Holds) Hold(at Place, memory []byte) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	added := &hold{memory: spanOf(memory), marked: true}
	// To mark less than a whole mapping would split it, and make the program's mremap fail.
	covering, err := mappings(added.memory, false)
	if err != nil {
		return err
	}
	for _, mapping := range covering {
		policy := policyAt(max(mapping.start, added.memory.start))
		for _, older := range h.held {
			if policy == policyDefault && older.marked && older.memory.overlaps(mapping) && !slices.Contains(older.replaced, mapping) {
				older.replaced = append(older.replaced, mapping)
			}
		}
		// A policy of the program's own serves as the mark. Ours is renewed: in shared
		// memory it belongs to the pages, and another mapping may have covered only some.
		if policy == policyDefault || policy == policyLocal {
			added.marked = mark(mapping) && added.marked
		}
	}
	if h.held == nil {
		h.held = map[Place]*hold{}
	}
	h.held[at] = added
	return nil
}

// Release ends a hold. The mark stays, as other holds may depend on it.
func (h *Holds) Release(at Place) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.held, at)
}

// Intact reports whether part of a hold is still the memory that was held, and
// can be read or written without a fault. Memory that is not held is Go's, and intact.
func (h *Holds) Intact(at Place, part []byte, write bool) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	held, wanted := h.held[at], spanOf(part)
	if held == nil {
		return true
	}
	for page := wanted.start &^ (pageBytes - 1); page < wanted.end; page += pageBytes {
		if held.marked && policyAt(page) == policyDefault || !accessible(page, write) {
			return false
		}
	}
	return !slices.ContainsFunc(held.replaced, wanted.overlaps)
}

// From linux/mempolicy.h.
const (
	policyDefault, policyLocal = 0, 4
	policyOfAddress            = 2
)

func mark(mapping span) bool {
	_, _, errno := unix.Syscall6(unix.SYS_MBIND, mapping.start, mapping.end-mapping.start, policyLocal, 0, 0, 0)
	return errno == 0
}

// policyAt gives the default for an address that is not mapped.
func policyAt(address uintptr) (policy int32) {
	_, _, _ = unix.Syscall6(unix.SYS_GET_MEMPOLICY, uintptr(unsafe.Pointer(&policy)), 0, 0, address, policyOfAddress, 0)
	return policy
}

// accessible spares the copy a signal, whose handler may be the program's. Before
// Linux 5.14, which refuses the advice even for no bytes, Go's handler has to do.
func accessible(page uintptr, write bool) bool {
	advice := uintptr(unix.MADV_POPULATE_READ)
	if write {
		advice = unix.MADV_POPULATE_WRITE
	}
	populates := func(length uintptr) bool {
		_, _, errno := unix.Syscall(unix.SYS_MADVISE, page, length, advice)
		return errno == 0
	}
	return populates(pageBytes) || !populates(0)
}
