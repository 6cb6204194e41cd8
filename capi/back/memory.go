//go:build verbs

package main

// #include "back.h"
import "C"

import (
	"fmt"
	"math"
	"os"
	"strings"
	"syscall"
	"unsafe"

	"github.com/hcasim/hcasim/driver"
)

//export hcasim_alloc_pd
func hcasim_alloc_pd(out *C.struct_ibv_pd) C.int {
	pd, err := device.AllocPD()
	if err == nil {
		pds.add(out, out.context, pd)
	}
	return errno(err)
}

//export hcasim_dealloc_pd
func hcasim_dealloc_pd(pd *C.struct_ibv_pd) C.int {
	_, err := pds.destroy(pd, pd.context)
	return errno(err)
}

const (
	// A device may ignore the flags from relaxed ordering up, and huge pages are a hint.
	ignoredAccess     = 1<<30 - C.IBV_ACCESS_OPTIONAL_FIRST | C.IBV_ACCESS_HUGETLB
	unsupportedAccess = C.IBV_ACCESS_MW_BIND | C.IBV_ACCESS_ON_DEMAND
)

//export hcasim_reg_mr
func hcasim_reg_mr(out *C.struct_ibv_mr, iova C.uint64_t, flags C.uint) C.int {
	if flags&unsupportedAccess != 0 {
		return errno(unsupported("memory windows and on-demand paging"))
	}
	if flags&C.IBV_ACCESS_ZERO_BASED != 0 {
		iova = 0
	}
	access := driver.Access(flags &^ (ignoredAccess | C.IBV_ACCESS_ZERO_BASED))
	pd, err := pds.get(out.pd, out.context)
	if err != nil {
		return errno(err)
	}
	if err := checkMapped(uint64(uintptr(out.addr)), uint64(out.length), access&driver.AccessLocalWrite != 0); err != nil {
		return errno(err)
	}
	mr, err := pd.RegisterAt(unsafe.Slice((*byte)(out.addr), out.length), uint64(iova), access)
	if err != nil {
		return errno(err)
	}
	out.lkey, out.rkey = C.uint32_t(mr.Key()), C.uint32_t(mr.Key())
	mrs.add(out, out.context, mr)
	return 0
}

// checkMapped refuses the memory that a kernel could not pin.
func checkMapped(address, length uint64, writable bool) error {
	if length > math.MaxInt64 || address+length < address {
		return invalid("%d bytes at %#x pass the end of the address space", length, address)
	}
	maps, err := os.ReadFile("/proc/self/maps")
	if err != nil {
		return err
	}
	next := address
	for line := range strings.Lines(string(maps)) {
		var start, end uint64
		var rights string
		if _, err := fmt.Sscanf(line, "%x-%x %4s", &start, &end, &rights); err != nil {
			return fmt.Errorf("/proc/self/maps: %w", err)
		}
		if start <= next && next < end && (strings.HasPrefix(rights, "rw") || rights[0] == 'r' && !writable) {
			next = end
		}
		if next-address >= length {
			return nil
		}
	}
	return fmt.Errorf("the memory at %#x is unmapped or lacks the rights: %w", next, syscall.EFAULT)
}

//export hcasim_dereg_mr
func hcasim_dereg_mr(mr *C.struct_ibv_mr) C.int {
	_, err := mrs.destroy(mr, mr.context)
	return errno(err)
}
