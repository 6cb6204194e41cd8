package driver

import (
	"cmp"
	"errors"
	"fmt"
	"math"

	"github.com/hcasim/hcasim/hca"
	"github.com/hcasim/hcasim/internal/layout"
)

// Access is a set of rights, numbered as in verbs. Local reading is always allowed.
type Access uint32

// The rights. A region with AccessRemoteWrite or AccessRemoteAtomic needs AccessLocalWrite too.
const (
	AccessLocalWrite Access = 1 << iota
	AccessRemoteWrite
	AccessRemoteRead
	AccessRemoteAtomic
	// AccessMWBind lets memory windows be bound to a region.
	AccessMWBind
	// AccessZeroBased is for a bind: peers address the window's first byte as 0.
	AccessZeroBased
	// AccessFlushGlobal lets the peer of a QP send a Flush, and a region be named in one.
	AccessFlushGlobal Access = 1 << 8

	// AccessAll is every right to read and change the memory.
	AccessAll = AccessLocalWrite | AccessRemoteWrite | AccessRemoteRead | AccessRemoteAtomic
)

func (a Access) known() error {
	if unknown := a &^ (AccessAll | AccessFlushGlobal); unknown != 0 {
		return errorf(ErrInvalid, "access flags %#x are unknown", uint32(unknown))
	}
	return nil
}

func (a Access) validForRegion() error {
	if a&(AccessRemoteWrite|AccessRemoteAtomic) != 0 && a&AccessLocalWrite == 0 {
		return errorf(ErrInvalid, "a region that peers may change needs AccessLocalWrite too")
	}
	return (a &^ AccessMWBind).known()
}

// SGE is one piece of a gather or scatter list.
type SGE struct {
	// Addr is an I/O address within the region that Key names.
	Addr uint64
	Len  uint32
	Key  uint32
}

// Remote is a place in a peer's region.
type Remote struct {
	Addr uint64
	Key  uint32
}

// firstIOAddress lies above 32 bits, so that a truncated address fails.
const firstIOAddress = 0x10_0000_0000

// MR is a registered memory region.
type MR struct {
	pd     *PD
	number uint16
	memory []byte
	key    uint32
	addr   uint64
	bus    uint64
	access Access
	// release gives the memory back to the bus. It is nil once the region is closed.
	release func() error
}

// Register makes any memory reachable by the adapter. The region's I/O address
// depends only on the registrations before it and on the offset within the page.
func (pd *PD) Register(memory []byte, access Access) (*MR, error) {
	return pd.register(access, nil, func(mr *MR) error { return mr.mapMemory(memory) })
}

// RegisterAt is Register with an I/O address of the caller's choice.
func (pd *PD) RegisterAt(memory []byte, addr uint64, access Access) (*MR, error) {
	if err := checkIOAddress(addr, memory); err != nil {
		return nil, err
	}
	return pd.register(access, &addr, func(mr *MR) error { return mr.mapMemory(memory) })
}

func checkIOAddress(addr uint64, memory []byte) error {
	if uint64(len(memory)) > math.MaxUint64-addr {
		return errorf(ErrInvalid, "%d bytes at I/O address %#x reach the end of the address space", len(memory), addr)
	}
	return nil
}

// Alloc registers new, zeroed, page-aligned memory from the bus, which a
// simulator reaches fastest. Closing the region frees the memory: its bytes
// must not be touched afterwards.
func (pd *PD) Alloc(size int, access Access) (*MR, error) {
	if err := inRange("the region's size", size, 0, math.MaxInt); err != nil {
		return nil, err
	}
	return pd.register(access, nil, func(mr *MR) error {
		memory, err := pd.device.alloc(max(size, 1), hca.Data)
		if err != nil {
			return err
		}
		mr.memory, mr.bus = memory.bytes[:size:size], memory.address
		mr.release = func() error { return pd.device.free(memory) }
		return nil
	})
}

func (mr *MR) mapMemory(memory []byte) error {
	mr.memory, mr.release = memory, func() error { return nil }
	if len(memory) == 0 {
		return nil
	}
	bus := mr.pd.device.bus
	address, err := bus.Map(memory)
	if err != nil {
		return fmt.Errorf("mapping %d bytes for DMA: %w", len(memory), err)
	}
	mr.bus, mr.release = address, func() error { return bus.Unmap(address) }
	return nil
}

// register makes a region of the memory that obtain puts into it.
func (pd *PD) register(access Access, addr *uint64, obtain func(*MR) error) (*MR, error) {
	d := pd.device
	d.control.Lock()
	defer d.control.Unlock()
	if err := cmp.Or(pd.usable(), access.validForRegion(), d.grants(access)); err != nil {
		return nil, err
	}
	number, err := d.mrs.vacancy()
	if err != nil {
		return nil, err
	}
	mr := &MR{pd: pd, number: number, key: d.newKey(number), access: access}
	if err := obtain(mr); err != nil {
		return nil, err
	}
	if addr != nil {
		mr.addr = *addr
	} else {
		mr.addr = d.nextIOAddress + mr.bus%pageBytes
		// A page stays unused between regions.
		d.nextIOAddress = (mr.addr + uint64(len(mr.memory)) + 2*pageBytes - 1) &^ (pageBytes - 1)
	}
	if err := mr.store(access); err != nil {
		return nil, cmp.Or(err, mr.release())
	}
	pd.users++
	d.mrs.set(number, mr)
	return mr, nil
}

// newKey gives each registration other upper bits, never only zeros, and none of a window's keys.
func (d *Device) newKey(number uint16) uint32 {
	shift := log2Ceil(d.mrs.size())
	for {
		d.keyTag = max((d.keyTag+1)&(math.MaxUint32>>shift), 1)
		if key := d.keyTag<<shift | uint32(number); d.windowWith(key) == nil {
			return key
		}
	}
}

func (mr *MR) store(access Access) error {
	region := layout.MRContext{
		First: mr.addr, Limit: mr.addr + uint64(len(mr.memory)), Displacement: mr.bus - mr.addr,
		Key: mr.key, PD: mr.pd.number,
		LocalWrite: access&AccessLocalWrite != 0, RemoteWrite: access&AccessRemoteWrite != 0,
		RemoteRead: access&AccessRemoteRead != 0, RemoteAtomic: access&AccessRemoteAtomic != 0,
		Bindable: access&AccessMWBind != 0 && mr.pd.device.identity.Windows, RemoteFlush: access&AccessFlushGlobal != 0,
	}
	if region.RemoteAtomic && len(mr.memory) > 0 && region.Displacement%wordBytes != 0 {
		return errorf(ErrInvalid, "for atomics, I/O address %#x must be aligned as the memory is, %d bytes past a multiple of 8",
			mr.addr, mr.bus%wordBytes)
	}
	return mr.pd.device.command(layout.CommandWord{Opcode: layout.CommandWriteMR, Number: mr.number},
		encode(layout.MRContextBytes, region.Put))
}

// Reregister gives the region another PD, I/O address and rights at one instant,
// and other memory unless that is nil. The key stays. Once it returns, no DMA is
// made on the old terms, and replaced memory is released as by Close. A bad
// argument changes nothing, nor does ErrBusy, for a region to which a window is
// bound. No other call on the region may be under way.
func (mr *MR) Reregister(pd *PD, memory []byte, addr uint64, access Access) error {
	d := mr.pd.device
	d.control.Lock()
	defer d.control.Unlock()
	switch {
	case mr.release == nil:
		return errorf(ErrClosed, "the region is closed")
	case pd.device != d:
		return errorf(ErrInvalid, "a region cannot move to a PD of another device")
	}
	if err := cmp.Or(pd.usable(), access.validForRegion(), d.grants(access)); err != nil {
		return err
	}
	next := *mr
	next.pd, next.addr, next.access = pd, addr, access
	undo, releaseOld := func() error { return nil }, func() error { return nil }
	if memory != nil {
		if err := next.mapMemory(memory); err != nil {
			return err
		}
		undo, releaseOld = next.release, mr.release
	}
	err := checkIOAddress(addr, next.memory)
	if err == nil {
		err = mr.replaceWith(&next)
	}
	if err != nil {
		return cmp.Or(err, undo())
	}
	mr.pd.users--
	pd.users++
	*mr = next
	return cmp.Or(d.command(layout.CommandWord{Opcode: layout.CommandSync}, nil), releaseOld())
}

// replaceWith stores the region's next terms, or leaves the adapter with its present ones.
func (mr *MR) replaceWith(next *MR) error {
	if err := mr.stopBinds(); err != nil {
		return err
	}
	if err := next.store(next.access); err != nil {
		return cmp.Or(err, mr.store(mr.access))
	}
	return nil
}

// Bytes returns the region's memory.
func (mr *MR) Bytes() []byte { return mr.memory }

// Addr returns the I/O address of the first byte.
func (mr *MR) Addr() uint64 { return mr.addr }

// Key returns the region's key, which is both its L_Key and its R_Key.
func (mr *MR) Key() uint32 { return mr.key }

// SGE describes part of the region. The adapter checks the bounds.
func (mr *MR) SGE(offset, length int) SGE {
	return SGE{Addr: mr.addr + uint64(offset), Len: uint32(min(uint64(length), math.MaxUint32)), Key: mr.key}
}

// SGEs describes the whole region.
func (mr *MR) SGEs() []SGE { return []SGE{mr.SGE(0, len(mr.memory))} }

// Remote returns what a peer needs to reach the first byte.
func (mr *MR) Remote() Remote { return mr.RemoteAt(0) }

// RemoteAt returns what a peer needs to reach the byte at offset.
func (mr *MR) RemoteAt(offset int) Remote { return Remote{Addr: mr.addr + uint64(offset), Key: mr.key} }

// Close deregisters the region, even under traffic. Once it returns, no DMA
// touches the memory and the key is refused. It fails with ErrBusy while a
// window is bound to the region.
func (mr *MR) Close() error {
	mr.pd.device.control.Lock()
	defer mr.pd.device.control.Unlock()
	if mr.release == nil {
		return nil
	}
	// An adapter that no longer answers must not keep the memory.
	if err := mr.stopBinds(); errors.Is(err, ErrBusy) {
		return err
	}
	return mr.close()
}

func (mr *MR) close() error {
	d, release := mr.pd.device, mr.release
	mr.release = nil
	mr.pd.users--
	d.mrs.set(mr.number, nil)
	return cmp.Or(d.command(layout.CommandWord{Opcode: layout.CommandDropMR, Number: mr.number}, nil), release())
}
