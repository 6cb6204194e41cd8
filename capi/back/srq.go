//go:build verbs

package main

// #include "back.h"
import "C"

import (
	"cmp"
	"unsafe"

	"github.com/hcasim/hcasim/driver"
)

type sharedQueue struct {
	*driver.SRQ
	source
}

func (s *sharedQueue) Close() error { return events.closed(s.SRQ, s.SRQ.Close()) }

func (s *sharedQueue) putSizes(attr *C.struct_ibv_srq_attr) {
	attr.max_wr, attr.max_sge = C.uint32_t(s.Config().Depth), C.uint32_t(s.Config().SGEs)
}

//export hcasim_create_srq
func hcasim_create_srq(out *C.struct_ibv_srq, attr *C.struct_ibv_srq_attr) C.int {
	pd, badPD := pds.getFor(out.context, out.pd)
	context, badContext := contextOf(out.context)
	if err := cmp.Or(badPD, badContext); err != nil {
		return errno(err)
	}
	if attr.max_wr == 0 {
		return errno(invalid("an SRQ needs room for at least one receive"))
	}
	made, err := pd.CreateSRQ(driver.SRQConfig{Depth: int(attr.max_wr), SGEs: int(attr.max_sge), Allocator: pd.allocator})
	if err != nil {
		return errno(err)
	}
	srq := &sharedQueue{made, source{element: unsafe.Pointer(out), async: context.async}}
	srq.putSizes(attr)
	events.adopt(made, &srq.source)
	srqs.add(out, srq, out.pd.handle)
	return 0
}

//export hcasim_destroy_srq
func hcasim_destroy_srq(key *C.struct_ibv_srq, reported *C.struct_hcasim_events) C.int {
	srq, err := srqs.destroy(key)
	if err == nil {
		*reported = srq.reported
	}
	return errno(err)
}

//export hcasim_arm_srq
func hcasim_arm_srq(key *C.struct_ibv_srq, limit C.uint32_t) C.int {
	srq, err := srqs.get(key)
	if err == nil {
		err = srq.SetLimit(int(limit))
	}
	return errno(err)
}

//export hcasim_query_srq
func hcasim_query_srq(key *C.struct_ibv_srq, attr *C.struct_ibv_srq_attr) C.int {
	srq, err := srqs.get(key)
	if err != nil {
		return errno(err)
	}
	limit, err := srq.Limit()
	srq.putSizes(attr)
	attr.srq_limit = C.uint32_t(limit)
	return errno(err)
}
