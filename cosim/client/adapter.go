package client

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/hcasim/hcasim/cosim/internal/hostmem"
	"github.com/hcasim/hcasim/cosim/internal/wire"
	"github.com/hcasim/hcasim/hca"
)

var errAdapterClosed = disconnected(errors.New("the adapter is closed"))

// Adapter is the hca.Bus of one simulated adapter.
type Adapter struct {
	client          *Client
	index           uint32
	closed, crashed atomic.Bool
	// linkChanges counts them, and linkChanged is the time of the latest.
	linkChanges, linkChanged atomic.Int64

	// mu guards the rest. DMA holds it, so nobody may wait for the server with it.
	mu       sync.Mutex
	mappings hostmem.Table
	// allocated has the addresses of the mappings that Alloc made.
	allocated map[uint64]bool
	// Bus addresses are never reused, so DMA through a stale one is caught.
	nextAddress uint64
	placed      *uint64
	guard       func(mapping uint64, part []byte, write bool) bool
}

var _ hca.Bus = (*Adapter)(nil)

// Index returns the adapter's number on the switch.
func (a *Adapter) Index() int { return int(a.index) }

func (a *Adapter) unreachable() error {
	if a.client.lost.Err() != nil {
		return context.Cause(a.client.lost)
	}
	if a.closed.Load() {
		return errAdapterClosed
	}
	if a.crashed.Load() {
		return errCrashed
	}
	return nil
}

// follow takes the adapter's bits from a message of the server. A later owner of its number changes nothing.
func (a *Adapter) follow(linksDown, crashed uint32, now time.Duration) {
	switch {
	case a.crashed.Load():
	case crashed>>a.index&1 != 0:
		a.crashed.Store(true)
	case int64(linksDown>>a.index&1) != a.linkChanges.Load()%2:
		a.linkChanged.Store(int64(now))
		a.linkChanges.Add(1)
	}
}

// LinkChanges implements hca.Carrier.
func (a *Adapter) LinkChanges() (count int, latest time.Duration) {
	return int(a.linkChanges.Load()), time.Duration(a.linkChanged.Load())
}

func (a *Adapter) ask(request *wire.Request) (uint64, error) {
	if err := a.unreachable(); err != nil {
		return 0, err
	}
	return a.client.ask(request)
}

// ReadRegister implements hca.Bus. The round trip takes simulated time.
func (a *Adapter) ReadRegister(offset uint32) (uint64, error) {
	return a.ask(&wire.Request{Action: &wire.Request_ReadRegister{ReadRegister: &wire.ReadRegister{Node: a.index, Offset: offset}}})
}

// WriteRegister implements hca.Bus. While time stands still, the write waits to
// travel with the request that will move it.
func (a *Adapter) WriteRegister(offset uint32, value uint64) error {
	const fullBatch = 1024
	if err := wire.CheckRegister(offset); err != nil {
		return err
	}
	c := a.client
	c.sendMu.Lock()
	if err := a.unreachable(); err != nil {
		c.sendMu.Unlock()
		return err
	}
	r := &c.request
	r.WriteNodes, r.WriteOffsets, r.WriteValues = append(r.WriteNodes, a.index), append(r.WriteOffsets, offset), append(r.WriteValues, value)
	var err error
	if c.FreeRunning() || c.underWay.Load() > 0 || len(r.WriteNodes) == fullBatch {
		err = c.flush()
	}
	c.sendMu.Unlock()
	c.stirs.Add(1)
	c.emptyYields.Store(0)
	if err != nil {
		return c.sendFailed(err)
	}
	return nil
}

// Alloc implements hca.Bus, with memory that the server shares.
func (a *Adapter) Alloc(size int, use hca.Use) (memory []byte, address uint64, err error) {
	if err := a.unreachable(); err != nil {
		return nil, 0, err
	}
	if memory, err = a.client.arena.allocate(size); err != nil {
		return nil, 0, err
	}
	defer a.client.arena.release(memory)
	if address, err = a.add(memory, use == hca.Watched, true); err != nil {
		return nil, 0, err
	}
	return memory, address, nil
}

// Map implements hca.Bus. Memory that is not from Alloc is served by DMA messages.
func (a *Adapter) Map(memory []byte) (uint64, error) { return a.add(memory, false, false) }

// add maps memory. An empty slice gets an address at which nothing can be reached.
func (a *Adapter) add(memory []byte, watched, allocated bool) (uint64, error) {
	if err := a.unreachable(); err != nil {
		return 0, err
	}
	a.mu.Lock()
	request := &wire.Map{Node: a.index, Length: uint64(len(memory)), Watched: watched}
	mapping := hostmem.Mapping{Length: max(request.Length, 1), Memory: memory}
	if len(memory) > 0 {
		mapping.Address = uint64(uintptr(unsafe.Pointer(&memory[0])) % hostmem.PageBytes)
	}
	mapping.Address += a.choosePage(mapping.Address + mapping.Length)
	request.Address = mapping.Address
	err := a.mappings.Add(mapping)
	if err == nil {
		request.SharedOffset, err = a.client.arena.retain(memory)
		if err != nil {
			_, _ = a.mappings.Remove(request.Address)
		} else if allocated {
			a.allocated[request.Address] = true
		}
	}
	a.mu.Unlock()
	if err != nil || len(memory) == 0 {
		return request.Address, err
	}
	if _, err := a.ask(&wire.Request{Action: &wire.Request_Map{Map: request}}); err != nil {
		return 0, errors.Join(err, a.forget(request.Address))
	}
	return request.Address, nil
}

// PlaceNext has the next Alloc or Map start in the page at this bus address, as a
// test of the adapter's address arithmetic needs. That call fails if another
// mapping is in the way. Later ones get their usual addresses.
func (a *Adapter) PlaceNext(address uint64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.placed = new(address / hostmem.PageBytes * hostmem.PageBytes)
}

// choosePage returns the first page for a mapping that reaches so far from its start.
func (a *Adapter) choosePage(reach uint64) uint64 {
	const page = hostmem.PageBytes
	if placed := a.placed; placed != nil {
		a.placed = nil
		return *placed
	}
	// An unmapped page follows each mapping.
	after := func(last uint64) uint64 { return (last/page + 2) * page }
	for {
		first := a.nextAddress
		a.nextAddress = after(first + reach - 1)
		inTheWay, found := a.mappings.Within(first, a.nextAddress-1)
		if !found {
			return first
		}
		a.nextAddress = after(inTheWay.Last())
	}
}

// Free implements hca.Bus.
func (a *Adapter) Free(address uint64) error { return a.remove(address, true, "Alloc") }

// Unmap implements hca.Bus.
func (a *Adapter) Unmap(address uint64) error { return a.remove(address, false, "Map") }

func (a *Adapter) remove(address uint64, allocated bool, origin string) error {
	if err := a.unreachable(); err != nil {
		return err
	}
	a.mu.Lock()
	mapping, found := a.mappings.InPage(address)
	found = found && mapping.Address == address && a.allocated[address] == allocated
	a.mu.Unlock()
	if !found {
		return fmt.Errorf("bus address %#x is not from %s, or was already released", address, origin)
	}
	if len(mapping.Memory) > 0 {
		if _, err := a.ask(&wire.Request{Action: &wire.Request_Unmap{Unmap: &wire.Unmap{Node: a.index, Address: address}}}); err != nil {
			return err
		}
	}
	return a.forget(address)
}

func (a *Adapter) forget(address uint64) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	mapping, err := a.mappings.Remove(address)
	delete(a.allocated, address)
	a.client.arena.release(mapping.Memory)
	return err
}

// Wait implements hca.Bus. It also calls ready after a wake on the client's
// other adapters and ports, so one wait can watch them all.
func (a *Adapter) Wait(ctx context.Context, ready func() bool) error {
	return a.client.wait(ctx, func() (bool, error) {
		// Client.Close must not take the memory from under ready.
		if !a.client.arena.pin() {
			return false, a.unreachable()
		}
		defer a.client.arena.unpin()
		if err := a.unreachable(); err != nil {
			return false, err
		}
		return ready(), nil
	})
}

// Yield implements hca.Bus.
func (a *Adapter) Yield() error {
	if err := a.unreachable(); err != nil {
		return err
	}
	return a.client.yield()
}

// Sleep implements hca.Bus.
func (a *Adapter) Sleep(ctx context.Context, d time.Duration) error {
	if err := a.unreachable(); err != nil {
		return err
	}
	return a.client.Sleep(ctx, d)
}

// Interrupt implements hca.Bus.
func (a *Adapter) Interrupt() bool { return a.client.interrupts.Load()>>a.index&1 != 0 }

// Close implements hca.Bus. An adapter that is already out of reach closes without an error.
func (a *Adapter) Close() error {
	if a.closed.Swap(true) {
		return nil
	}
	c := a.client
	var err error
	if !a.crashed.Load() {
		_, err = c.ask(&wire.Request{Action: &wire.Request_Detach{Detach: &wire.Detach{Node: a.index}}})
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, mapping := range a.mappings.Clear() {
		c.arena.release(mapping.Memory)
	}
	return unlessLost(err)
}
