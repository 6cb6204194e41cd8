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
	pd, badPD := pds.get(out.pd, out.context)
	async, badContext := contexts.get(out.context, out.context)
	if err := cmp.Or(badPD, badContext); err != nil {
		return errno(err)
	}
	made, err := pd.CreateSRQ(driver.SRQConfig{Depth: depth(attr.max_wr), SGEs: int(attr.max_sge)})
	if err != nil {
		return errno(err)
	}
	srq := &sharedQueue{made, source{element: unsafe.Pointer(out), async: async}}
	srq.putSizes(attr)
	out.handle = C.uint32_t(made.Number())
	events.adopt(made, &srq.source)
	srqs.add(out, out.context, srq)
	return 0
}

//export hcasim_destroy_srq
func hcasim_destroy_srq(key *C.struct_ibv_srq, reported *C.struct_hcasim_events) C.int {
	srq, err := srqs.destroy(key, key.context)
	if err == nil {
		*reported = srq.reported
	}
	return errno(err)
}

//export hcasim_arm_srq
func hcasim_arm_srq(key *C.struct_ibv_srq, limit C.uint32_t) C.int {
	srq, err := srqs.get(key, key.context)
	if err == nil {
		err = srq.SetLimit(int(limit))
	}
	return errno(err)
}

//export hcasim_query_srq
func hcasim_query_srq(key *C.struct_ibv_srq, attr *C.struct_ibv_srq_attr) C.int {
	srq, err := srqs.get(key, key.context)
	if err != nil {
		return errno(err)
	}
	limit, err := srq.Limit()
	srq.putSizes(attr)
	attr.srq_limit = C.uint32_t(limit)
	return errno(err)
}
