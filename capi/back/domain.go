//go:build verbs

package main

// #include "back.h"
//
// // Go cannot call through a pointer. The resource type is 0: there is one kind, a work queue's ring.
// static inline void *parent_alloc(struct hcasim_parent *p, size_t size, size_t alignment) {
//   void *memory = p->attr.alloc(&p->base, p->attr.pd_context, size, alignment, 0);
//   errno = memory ? 0 : ENOMEM;
//   return memory == IBV_ALLOCATOR_USE_DEFAULT ? NULL : memory;
// }
// static inline void parent_free(struct hcasim_parent *p, void *memory) {
//   p->attr.free(&p->base, p->attr.pd_context, memory, 0);
// }
import "C"

import (
	"cmp"
	"os"
	"unsafe"

	"github.com/hcasim/hcasim/driver"
)

// A domain is a PD, or a parent domain, which stands for another's.
type domain struct {
	*driver.PD
	parent bool
	// allocator is nil unless the program has given the parent domain one.
	allocator driver.Allocator
}

func (d *domain) Close() error {
	if d.parent {
		return nil
	}
	return d.PD.Close()
}

// A threadDomain promises that one thread at a time uses its objects. The driver locks regardless.
type threadDomain struct{}

func (threadDomain) Close() error { return nil }

type programAllocator struct{ parent *C.struct_hcasim_parent }

func (a programAllocator) Alloc(size int) ([]byte, error) {
	memory, err := C.parent_alloc(a.parent, C.size_t(size), C.size_t(os.Getpagesize()))
	if memory == nil {
		return nil, err
	}
	return unsafe.Slice((*byte)(memory), size), nil
}

func (a programAllocator) Free(memory []byte) { C.parent_free(a.parent, unsafe.Pointer(&memory[0])) }

//export hcasim_alloc_pd
func hcasim_alloc_pd(out *C.struct_ibv_pd) C.int {
	open, err := contextOf(out.context)
	if err != nil {
		return errno(err)
	}
	pd, err := open.adapter.AllocPD()
	if err == nil {
		pds.add(out, &domain{PD: pd})
	}
	return errno(err)
}

//export hcasim_alloc_parent
func hcasim_alloc_parent(out *C.struct_hcasim_parent) C.int {
	pd, badPD := pds.getFor(out.base.context, out.attr.pd)
	var badTD error
	var thread C.uint32_t
	if td := (*C.struct_hcasim_td)(unsafe.Pointer(out.attr.td)); td != nil {
		_, badTD = tds.getFor(out.base.context, td)
		thread = td.handle
	}
	if err := cmp.Or(badPD, badTD); err != nil {
		return errno(err)
	}
	parent := &domain{PD: pd.PD, parent: true}
	if out.attr.alloc != nil {
		parent.allocator = programAllocator{out}
	}
	pds.add(&out.base, parent, out.attr.pd.handle, thread)
	return 0
}

//export hcasim_import_pd
func hcasim_import_pd(pd *C.struct_ibv_pd) C.int {
	_, err := pds.get(pd)
	return errno(err)
}

//export hcasim_dealloc_pd
func hcasim_dealloc_pd(pd *C.struct_ibv_pd) C.int {
	_, err := pds.destroy(pd)
	return errno(err)
}

//export hcasim_alloc_td
func hcasim_alloc_td(out *C.struct_hcasim_td) C.int {
	_, err := contextOf(out.base.context)
	if err == nil {
		tds.add(out, threadDomain{})
	}
	return errno(err)
}

//export hcasim_dealloc_td
func hcasim_dealloc_td(td *C.struct_hcasim_td) C.int {
	_, err := tds.destroy(td)
	return errno(err)
}
