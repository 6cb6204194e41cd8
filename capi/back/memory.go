//go:build verbs

package main

// #include "back.h"
import "C"

import (
	"cmp"
	"errors"
	"os"
	"unsafe"

	"github.com/hcasim/hcasim/capi/internal/pin"
	"github.com/hcasim/hcasim/cosim/client"
	"github.com/hcasim/hcasim/driver"
)

// pinningBus lets DMA reach the program's memory only while that is what was registered.
type pinningBus struct{ *client.Adapter }

var holds pin.Holds

func (b *pinningBus) place(address uint64) pin.Place { return pin.Place{Node: b.Index(), Bus: address} }

func newPinningBus(adapter *client.Adapter) *pinningBus {
	bus := &pinningBus{Adapter: adapter}
	adapter.SetGuard(func(address uint64, part []byte, write bool) bool {
		return holds.Intact(bus.place(address), part, write)
	})
	return bus
}

func (b *pinningBus) Map(memory []byte) (uint64, error) {
	address, err := b.Adapter.Map(memory)
	if err != nil {
		return 0, err
	}
	if err := holds.Hold(b.place(address), memory); err != nil {
		return 0, errors.Join(err, b.Adapter.Unmap(address))
	}
	setRegion(address, memory)
	return address, nil
}

func (b *pinningBus) Unmap(address uint64) error {
	setRegion(address, nil)
	defer holds.Release(b.place(address))
	return b.Adapter.Unmap(address)
}

// A region remembers what a later ibv_rereg_mr may leave out.
type region struct {
	*driver.MR
	registration
}

type registration struct {
	pd      *domain
	address unsafe.Pointer
	length  C.size_t
	iova    uint64
	flags   C.uint
}

const (
	// A device may ignore the flags from relaxed ordering up, and huge pages are a hint.
	ignoredAccess = 1<<30 - C.IBV_ACCESS_OPTIONAL_FIRST | C.IBV_ACCESS_HUGETLB
)

// apply makes the kernel's checks, and passes the registration to the driver in its terms.
func (r registration) apply(register func(memory []byte, iova uint64, access driver.Access) error) error {
	address := uintptr(r.address)
	switch {
	case (uint64(address)-r.iova)%uint64(os.Getpagesize()) != 0:
		return invalid("address %#x and I/O address %#x have different offsets in their pages", address, r.iova)
	case r.flags&(C.IBV_ACCESS_ON_DEMAND|C.IBV_ACCESS_FLUSH_PERSISTENT) != 0:
		return unsupported("the adapter has no on-demand paging, and grants no FLUSH to persistence")
	case r.flags&C.IBV_ACCESS_ZERO_BASED != 0:
		r.iova = 0
	}
	if err := pin.Check(address, uintptr(r.length), r.flags&(C.IBV_ACCESS_LOCAL_WRITE|C.IBV_ACCESS_MW_BIND) != 0); err != nil {
		return err
	}
	return register(unsafe.Slice((*byte)(r.address), r.length), r.iova, driver.Access(r.flags&^(ignoredAccess|C.IBV_ACCESS_ZERO_BASED)))
}

func (r *region) describe(out *C.struct_ibv_mr) {
	out.length, out.lkey, out.rkey = r.length, C.uint32_t(r.Key()), C.uint32_t(r.Key())
}

//export hcasim_reg_mr
func hcasim_reg_mr(out *C.struct_ibv_mr, iova C.uint64_t, flags C.uint) C.int {
	pd, err := pds.get(out.pd)
	if err != nil {
		return errno(err)
	}
	mr := &region{registration: registration{pd, out.addr, out.length, uint64(iova), flags}}
	err = mr.apply(func(memory []byte, iova uint64, access driver.Access) (err error) {
		mr.MR, err = pd.RegisterAt(memory, iova, access)
		return err
	})
	if err == nil {
		mr.describe(out)
		mrs.add(out, mr)
	}
	return errno(err)
}

// wanted has the PD, address and length, as far as changes names them.
//
//export hcasim_rereg_mr
func hcasim_rereg_mr(key *C.struct_ibv_mr, changes C.int, wanted *C.struct_ibv_mr, flags C.uint) C.int {
	mr, err := mrs.get(key)
	if err != nil {
		return errno(err)
	}
	next := mr.registration
	if changes&C.IBV_REREG_MR_CHANGE_TRANSLATION != 0 {
		next.address, next.length, next.iova = wanted.addr, wanted.length, uint64(uintptr(wanted.addr))
	}
	if changes&C.IBV_REREG_MR_CHANGE_ACCESS != 0 {
		next.flags = flags
	}
	if changes&C.IBV_REREG_MR_CHANGE_PD != 0 {
		if next.pd, err = pds.getFor(key.context, wanted.pd); err != nil {
			return errno(err)
		}
	}
	err = next.apply(func(memory []byte, iova uint64, access driver.Access) error {
		if changes&C.IBV_REREG_MR_CHANGE_TRANSLATION == 0 {
			memory = nil
		}
		return mr.Reregister(next.pd.PD, memory, iova, access)
	})
	if err == nil {
		mr.registration = next
	}
	return errno(err)
}

//export hcasim_import_mr
func hcasim_import_mr(out *C.struct_ibv_mr) C.int {
	pd, badPD := pds.get(out.pd)
	mr, badMR := mrs.get(out)
	if err := cmp.Or(badPD, badMR); err != nil {
		return errno(err)
	}
	if mr.pd.PD != pd.PD {
		return errno(invalid("the region with handle %d belongs to another PD", out.handle))
	}
	mr.describe(out)
	return 0
}

//export hcasim_dereg_mr
func hcasim_dereg_mr(mr *C.struct_ibv_mr) C.int {
	_, err := mrs.destroy(mr)
	return errno(err)
}
