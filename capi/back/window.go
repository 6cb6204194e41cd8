//go:build verbs

package main

// #include "back.h"
//
// // Go cannot name the members of a union.
// static inline struct ibv_mw *window_of(struct ibv_send_wr *wr) { return wr->bind_mw.mw; }
// static inline uint32_t new_key_of(struct ibv_send_wr *wr) { return wr->bind_mw.rkey; }
// static inline struct ibv_mw_bind_info *bind_info_of(struct ibv_send_wr *wr) { return &wr->bind_mw.bind_info; }
import "C"

import (
	"math"

	"github.com/hcasim/hcasim/driver"
)

//export hcasim_alloc_mw
func hcasim_alloc_mw(out *C.struct_ibv_mw) C.int {
	pd, err := pds.get(out.pd)
	if err != nil {
		return errno(err)
	}
	mw, err := pd.AllocMW(driver.MWType(min(out._type, math.MaxUint8)))
	if err == nil {
		out.rkey = C.uint32_t(mw.Key())
		mws.add(out, mw, out.pd.handle)
	}
	return errno(err)
}

//export hcasim_dealloc_mw
func hcasim_dealloc_mw(mw *C.struct_ibv_mw) C.int {
	_, err := mws.destroy(mw)
	return errno(err)
}

// bindOf takes only the low byte of the new key from the request, as Linux's providers do.
func bindOf(in *C.struct_ibv_send_wr, context *C.struct_ibv_context) (driver.Bind, error) {
	mw, err := mws.getFor(context, C.window_of(in))
	if err != nil {
		return driver.Bind{}, err
	}
	info := C.bind_info_of(in)
	bind := driver.Bind{
		Key: mw.Key()&^math.MaxUint8 | uint32(C.new_key_of(in))&math.MaxUint8, Addr: uint64(info.addr), Len: uint64(info.length),
		// Programs often give a window the flags of its region.
		Access: driver.Access(info.mw_access_flags) &^ (ignoredAccess | driver.AccessMWBind),
	}
	if info.mr == nil && info.length == 0 {
		return bind, nil
	}
	mr, err := mrs.getFor(context, info.mr)
	if err == nil {
		bind.RegionKey = mr.Key()
	}
	return bind, err
}
