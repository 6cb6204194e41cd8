package client

import (
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"sort"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// arena hands out the memory that client and server share, in whole pages.
type arena struct {
	memory []byte

	mu sync.Mutex
	// blocks are in use, and in order.
	blocks []block
	// cursor is where the search for room starts.
	cursor int
	// The memory is unmapped once the arena is closed and has no pins.
	pins   int
	closed bool
}

// block lives as long as a mapping of any part of it does.
type block struct{ offset, end, users int }

func newArena(fd int, size uint64) (*arena, error) {
	var info unix.Stat_t
	if err := unix.Fstat(fd, &info); err != nil || size > math.MaxInt || int64(size) > info.Size {
		return nil, errors.New("the shared memory is smaller than the server says")
	}
	memory, err := unix.Mmap(fd, 0, int(size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_NORESERVE)
	if err != nil {
		return nil, fmt.Errorf("cannot map %d GiB of shared address space: %w", size>>30, err)
	}
	return &arena{memory: memory}, nil
}

// allocate returns zeroed memory with one user.
func (a *arena) allocate(size int) ([]byte, error) {
	if size <= 0 || size > len(a.memory) {
		return nil, fmt.Errorf("cannot allocate %d bytes; the size must be from 1 to %d", size, len(a.memory))
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	page := os.Getpagesize()
	rounded := (size + page - 1) / page * page
	for _, offset := range []int{a.cursor, 0} {
		i := a.search(offset)
		for ; i < len(a.blocks) && a.blocks[i].offset < offset+rounded; i++ {
			offset = a.blocks[i].end
		}
		if offset+rounded <= len(a.memory) {
			a.cursor = offset + rounded
			a.blocks = slices.Insert(a.blocks, i, block{offset, a.cursor, 1})
			return a.memory[offset : offset+size : offset+size], nil
		}
	}
	return nil, fmt.Errorf("cannot allocate %d bytes: the %d GiB of shared memory have no such room left", size, len(a.memory)>>30)
}

// search returns the index of the first block that ends after offset.
func (a *arena) search(offset int) int {
	return sort.Search(len(a.blocks), func(i int) bool { return a.blocks[i].end > offset })
}

func (a *arena) offsetOf(memory []byte) (int, bool) {
	offset := uintptr(unsafe.Pointer(unsafe.SliceData(memory))) - uintptr(unsafe.Pointer(unsafe.SliceData(a.memory)))
	return int(offset), len(memory) > 0 && offset < uintptr(len(a.memory))
}

// retain adds a user to the block that holds memory and returns its offset, or nil for memory from elsewhere.
func (a *arena) retain(memory []byte) (*uint64, error) {
	offset, inside := a.offsetOf(memory)
	if !inside {
		return nil, nil
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	i := a.search(offset)
	if i == len(a.blocks) || offset < a.blocks[i].offset || offset+len(memory) > a.blocks[i].end {
		return nil, errors.New("cannot map memory from Alloc after it was freed")
	}
	a.blocks[i].users++
	return new(uint64(offset)), nil
}

// release undoes allocate or retain.
func (a *arena) release(memory []byte) {
	offset, inside := a.offsetOf(memory)
	a.mu.Lock()
	defer a.mu.Unlock()
	if !inside || a.closed {
		return
	}
	i := a.search(offset)
	b := &a.blocks[i]
	if b.users--; b.users > 0 {
		return
	}
	if pages := a.memory[b.offset:b.end]; unix.Madvise(pages, unix.MADV_REMOVE) != nil {
		clear(pages)
	}
	a.blocks = slices.Delete(a.blocks, i, i+1)
}

// pin keeps the memory mapped until unpin. It reports false if it is too late.
func (a *arena) pin() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.closed {
		a.pins++
	}
	return !a.closed
}

func (a *arena) unpin() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.pins--; a.closed && a.pins == 0 {
		_ = unix.Munmap(a.memory) // Close has returned, so there is nobody to tell.
	}
}

func (a *arena) close() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.closed = true; a.pins > 0 {
		return nil
	}
	return unix.Munmap(a.memory)
}
