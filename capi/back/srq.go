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

//export hcasim_modify_srq
func hcasim_modify_srq(key *C.struct_ibv_srq, attr *C.struct_ibv_srq_attr, mask C.int) C.int {
	srq, err := srqs.get(key)
	switch depth, limit := int(attr.max_wr), int(attr.srq_limit); {
	case err != nil:
	case mask == C.IBV_SRQ_LIMIT:
		err = srq.SetLimit(limit)
	case mask == C.IBV_SRQ_MAX_WR:
		err = srq.Resize(depth)
	default:
		err = srq.resizeAndLimit(depth, limit)
	}
	return errno(err)
}

// resizeAndLimit changes both or neither. The old limit must not stand in the way of the new depth.
func (s *sharedQueue) resizeAndLimit(depth, limit int) error {
	if limit > depth {
		return invalid("the SRQ's limit is %d, above its new depth of %d", limit, depth)
	}
	old, err := s.Limit()
	if err == nil && old > depth {
		err = s.SetLimit(limit)
	}
	if err == nil {
		err = s.Resize(depth)
	}
	switch {
	case old > depth && err != nil:
		return cmp.Or(s.SetLimit(old), err)
	case old > depth || err != nil:
		return err
	}
	return s.SetLimit(limit)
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
