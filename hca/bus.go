// Package hca is the contract between the adapter and its software: the Bus
// that a driver runs on, and in layouts.yaml the one description of registers,
// WQEs, CQEs and contexts.
package hca

import (
	"context"
	"errors"
	"time"
)

// ErrStalled is wrapped by the error of a wait that can never finish: nothing
// is left that could change what the caller waits for.
var ErrStalled = errors.New("the wait cannot finish")

// Use says what memory from Bus.Alloc is for.
type Use uint8

const (
	// Data is memory that no wait depends on: work queues and payload.
	Data Use = iota
	// Watched is memory in which the adapter reports: completion rings and
	// status blocks. A write to it makes Bus.Wait look at its condition again.
	Watched
)

// Bus is a host's connection to one adapter. All methods are safe for
// concurrent use. Once the adapter is unreachable, every method says why.
type Bus interface {
	// ReadRegister reads a 64-bit register, after all earlier writes.
	ReadRegister(offset uint32) (uint64, error)
	// WriteRegister posts a write to a 64-bit register. Writes arrive in order,
	// and after the caller's earlier stores to memory. It does not allocate.
	WriteRegister(offset uint32, value uint64) error

	// Alloc returns zeroed, page-aligned memory that the adapter can reach, and
	// its bus address.
	Alloc(size int, use Use) (memory []byte, address uint64, err error)
	// Free releases the memory that Alloc returned with this address.
	Free(address uint64) error
	// Map lets the adapter reach any memory, including part of what Alloc
	// returned. The bus address keeps the offset within the 4 KiB page.
	Map(memory []byte) (address uint64, err error)
	// Unmap undoes one Map. No DMA uses the mapping after it returns.
	Unmap(address uint64) error

	// Wait blocks until ready returns true. It calls ready first, and again
	// after each write to Watched memory and each rise of the interrupt. ready
	// may write registers, but must not read them, wait or sleep.
	Wait(ctx context.Context, ready func() bool) error
	// Yield tells the bus that a poll found nothing, so that the adapter gets
	// a short time to work. It does not allocate.
	Yield() error
	// Sleep lets d pass on the adapter's clock.
	Sleep(ctx context.Context, d time.Duration) error
	// Interrupt reports the level of the adapter's interrupt line.
	Interrupt() bool

	// Close releases all memory and gives up the adapter.
	Close() error
}

// Carrier is the state of a port's link. The MAC knows it, and the adapter does not.
type Carrier interface {
	// LinkChanges counts how often the link has gone down or come up, and gives the
	// time of the latest. The link is down while the count is odd. A change makes
	// Bus.Wait look at its condition again.
	LinkChanges() (count int, latest time.Duration)
}
