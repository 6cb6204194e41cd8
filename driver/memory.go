package driver

import (
	"fmt"
	"unsafe"

	"github.com/hcasim/hcasim/hca"
)

// An Allocator puts the rings of work queues into memory of the caller's choice.
// Its methods must not call the driver.
type Allocator interface {
	// Alloc returns size bytes that start on a page, or nil to leave this ring to the driver.
	Alloc(size int) ([]byte, error)
	// Free takes back what Alloc returned, once the adapter is done with it.
	Free(memory []byte)
}

// dmaMemory is an allocation that the adapter can reach.
type dmaMemory struct {
	bytes   []byte
	address uint64
	// from is nil for memory of the bus.
	from Allocator
}

func (d *Device) alloc(size int, use hca.Use) (dmaMemory, error) {
	bytes, address, err := d.bus.Alloc(size, use)
	if err != nil {
		return dmaMemory{}, fmt.Errorf("allocating %d bytes for DMA: %w", size, err)
	}
	return dmaMemory{bytes: bytes, address: address}, nil
}

// allocFrom asks the allocator first, if there is one.
func (d *Device) allocFrom(from Allocator, size int) (memory dmaMemory, err error) {
	if from != nil {
		if memory.bytes, err = from.Alloc(size); err != nil {
			return dmaMemory{}, fmt.Errorf("the allocator has refused %d bytes: %w", size, err)
		}
	}
	switch start := uintptr(unsafe.Pointer(unsafe.SliceData(memory.bytes))); {
	case memory.bytes == nil:
		return d.alloc(size, hca.Data)
	case len(memory.bytes) != size || start%pageBytes != 0:
		err = errorf(ErrInvalid, "the allocator gave %d bytes at %#x; the ring needs %d, at the start of a page", len(memory.bytes), start, size)
	default:
		memory.address, err = d.bus.Map(memory.bytes)
	}
	if err != nil {
		from.Free(memory.bytes)
		return dmaMemory{}, err
	}
	clear(memory.bytes)
	memory.from = from
	return memory, nil
}

func (d *Device) free(memory dmaMemory) error {
	switch {
	case memory.bytes == nil:
		return nil
	case memory.from == nil:
		return d.bus.Free(memory.address)
	}
	defer memory.from.Free(memory.bytes)
	return d.bus.Unmap(memory.address)
}
