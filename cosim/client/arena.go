package client

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"sort"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/hcasim/hcasim/cosim/internal/hostmem"
)

// arena hands out the memory that client and server share, in whole pages.
type arena struct {
	shared *hostmem.Shared

	mu sync.Mutex
	// blocks are in use, and in order.
	blocks []block
	// The search for room starts at cursor. To go beyond reached, the highest offset
	// yet used, takes more address space; free counts the unused bytes below it.
	cursor, reached, free uint64
	// The memory is unmapped once the arena is closed and has no pins.
	pins   int
	closed bool
}

// block lives as long as a mapping of any part of it does.
type block struct {
	offset uint64
	pages  []byte
	users  int
}

func (b *block) end() uint64 { return b.offset + uint64(len(b.pages)) }

// allocate returns zeroed memory with one user.
func (a *arena) allocate(size int) ([]byte, error) {
	if size <= 0 {
		return nil, fmt.Errorf("cannot allocate %d bytes; the size must be from 1 to %d", size, a.shared.Size())
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	page := uint64(os.Getpagesize())
	rounded := (uint64(size) + page - 1) / page * page
	index, offset := a.findRoom(a.cursor, rounded)
	// Starting over is slow among many blocks, so it must promise something.
	if offset+rounded > a.reached && a.free >= max(rounded, a.reached/8) || offset+rounded > a.shared.Size() {
		index, offset = a.findRoom(0, rounded)
	}
	if offset+rounded > a.shared.Size() {
		return nil, fmt.Errorf("the %d KiB of shared memory have no such room left as %d bytes: %w", a.shared.Size()>>10, size, unix.ENOMEM)
	}
	pages, err := a.shared.Use(offset, rounded)
	if err != nil {
		return nil, err
	}
	a.cursor = offset + rounded
	reached := max(a.reached, a.cursor)
	a.reached, a.free = reached, a.free+reached-a.reached-rounded
	a.blocks = slices.Insert(a.blocks, index, block{offset, pages, 1})
	return pages[:size:size], nil
}

// findRoom returns the first gap of a size from an offset on, and the index of the block behind it.
func (a *arena) findRoom(from, size uint64) (index int, offset uint64) {
	for index, offset = a.search(from), from; index < len(a.blocks) && a.blocks[index].offset < offset+size; index++ {
		offset = a.blocks[index].end()
	}
	return index, offset
}

// search returns the index of the first block that ends after offset.
func (a *arena) search(offset uint64) int {
	return sort.Search(len(a.blocks), func(i int) bool { return a.blocks[i].end() > offset })
}

// retain adds a user to the block that holds memory and returns its offset, or nil for memory from elsewhere.
func (a *arena) retain(memory []byte) (*uint64, error) {
	offset, inside := a.shared.Offset(memory)
	if !inside {
		return nil, nil
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	i := a.search(offset)
	if i == len(a.blocks) || offset < a.blocks[i].offset || offset+uint64(len(memory)) > a.blocks[i].end() {
		return nil, errors.New("cannot map memory from Alloc after it was freed")
	}
	a.blocks[i].users++
	return &offset, nil
}

// release undoes allocate or retain.
func (a *arena) release(memory []byte) {
	offset, inside := a.shared.Offset(memory)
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
	if unix.Madvise(b.pages, unix.MADV_REMOVE) != nil {
		clear(b.pages)
	}
	a.shared.Release(b.pages)
	a.free += uint64(len(b.pages))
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
		_ = a.shared.Close() // Close has returned, so there is nobody to tell.
	}
}

func (a *arena) close() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.closed = true; a.pins > 0 {
		return nil
	}
	return a.shared.Close()
}
