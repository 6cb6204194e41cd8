package client

import (
	"fmt"
	"runtime/debug"

	"github.com/hcasim/hcasim/cosim/internal/hostmem"
	"github.com/hcasim/hcasim/cosim/internal/wire"
)

// serveDMA makes the accesses of one message, in order, and answers it.
func (c *Client) serveDMA(dma *wire.Dma) error {
	c.mu.Lock()
	a := c.adapters[dma.Node]
	c.mu.Unlock()
	if a == nil {
		return fmt.Errorf("%w: DMA for adapter %d, which this client does not own", wire.ErrMalformed, dma.Node)
	}
	readBytes := 0
	for _, access := range dma.Accesses {
		if readBytes += int(access.ReadLength); readBytes > wire.MaxMessageBytes/2 {
			return fmt.Errorf("%w: a Dma reads more than a result can hold", wire.ErrMalformed)
		}
	}
	result := &wire.DmaResult{Data: make([]byte, readBytes)}
	rest := result.Data
	a.mu.Lock()
	for i, access := range dma.Accesses {
		// Once the caller has been told of a lost connection, it may reuse its memory.
		if c.lost.Err() != nil || !a.access(access, rest[:access.ReadLength]) {
			result.Failed = append(result.Failed, uint32(i))
		}
		rest = rest[access.ReadLength:]
	}
	a.mu.Unlock()
	// If this fails, the next read tells why.
	_ = c.tell(&wire.Request{Action: &wire.Request_DmaResult{DmaResult: result}})
	return nil
}

// access reports false for memory that is not mapped, here or in the process.
func (a *Adapter) access(access *wire.Dma_Access, into []byte) bool {
	size := uint64(max(len(into), len(access.Data)))
	mapping, ok := a.mappings.InPage(access.Address)
	offset := access.Address - mapping.Address
	if !ok || size == 0 || offset >= uint64(len(mapping.Memory)) || size > uint64(len(mapping.Memory))-offset {
		return false
	}
	memory := mapping.Memory[offset:][:size]
	if a.guard != nil && !a.guard(mapping.Address, memory, len(access.Data) > 0) {
		return false
	}
	return transfer(memory, into, access.Data)
}

// SetGuard is for memory that Go does not own, which can be unmapped or replaced
// while the adapter has it. Before each DMA to memory from Map, allow is given the
// address that Map returned and the bytes concerned. If it returns false, the
// access fails as one to an unmapped address does. It must not call the adapter.
func (a *Adapter) SetGuard(allow func(mapping uint64, part []byte, write bool) bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.guard = allow
}

// transfer reads memory into a buffer, or else writes data to it. A system call
// would turn a fault into an error too, but the kernel's copy tears words.
func transfer(memory, into, data []byte) (ok bool) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() { ok = recover() == nil }()
	hostmem.Load(into, memory)
	hostmem.Store(memory, data)
	return true
}
