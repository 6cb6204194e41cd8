package client

import (
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"unsafe"

	"golang.org/x/sys/unix"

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
	if _, shared := a.client.arena.offsetOf(memory); !shared {
		if err := copyThroughKernel(memory, into, access.Data); !errors.Is(err, unix.ENOSYS) && !errors.Is(err, unix.EPERM) {
			return err == nil
		}
	}
	return copyDirectly(memory, into, access.Data)
}

var pid = os.Getpid()

// copyThroughKernel reads memory into a buffer, or else writes data to it. The
// memory may be a C program's, and unmapped or read-only: that is an error here,
// where a plain copy would raise a signal whose handler is not ours.
func copyThroughKernel(memory, into, data []byte) error {
	base, size := uintptr(unsafe.Pointer(&memory[0])), len(memory)
	remote := []unix.RemoteIovec{{Base: base, Len: size - 1}, {Base: base + uintptr(size-1), Len: 1}}
	local, transfer := data, unix.ProcessVMWritev
	if len(into) > 0 {
		local, transfer, remote = into, unix.ProcessVMReadv, []unix.RemoteIovec{{Base: base, Len: size}}
	}
	vector := []unix.Iovec{{Base: &local[0]}}
	vector[0].SetLen(len(local))
	done, err := transfer(pid, vector, remote, 0)
	if err == nil && done != size {
		return unix.EFAULT
	}
	return err
}

// copyDirectly also serves where a sandbox forbids the system calls.
func copyDirectly(memory, into, data []byte) (ok bool) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() { ok = recover() == nil }()
	copy(into, memory)
	hostmem.Store(memory, data)
	return true
}
