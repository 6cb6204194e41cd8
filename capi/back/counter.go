//go:build verbs

package main

// #include "back.h"
import "C"

import (
	"cmp"
	"sync/atomic"

	"github.com/hcasim/hcasim/driver"
)

type compCounter struct {
	*driver.CompCounter
	adapter *adapter
	// seen is the sum of the counts that the last read found.
	seen atomic.Uint64
}

var compCounters = newKind[*compCounter]("completion counter", func(s *C.struct_hcasim_counter) header { return header{s.context, &s.handle} })

//export hcasim_create_counter
func hcasim_create_counter(out *C.struct_hcasim_counter, unit C.uint32_t) C.int {
	open, err := contextOf(out.context)
	if err != nil {
		return errno(err)
	}
	if unit > C.uint32_t(driver.CountBytes) {
		return errno(invalid("completion counter type %d is not IBV_COMP_CNTR_TYPE_WRS or IBV_COMP_CNTR_TYPE_BYTES", unit))
	}
	made, err := open.adapter.CreateCompCounter(driver.CountUnit(unit))
	if err == nil {
		compCounters.add(out, &compCounter{CompCounter: made, adapter: open.adapter})
	}
	return errno(err)
}

//export hcasim_destroy_counter
func hcasim_destroy_counter(key *C.struct_hcasim_counter) C.int {
	_, err := compCounters.destroy(key)
	return errno(err)
}

//export hcasim_attach_counter
func hcasim_attach_counter(key *C.struct_ibv_qp, counterKey *C.struct_hcasim_counter, operations C.uint32_t) C.int {
	qp, badQP := qps.get(key)
	counter, badCounter := compCounters.getFor(key.context, counterKey)
	if err := cmp.Or(badQP, badCounter); err != nil {
		return errno(err)
	}
	kinds := driver.Counted(operations)
	if operations&C.HCASIMDV_COMP_CNTR_OP_ATOMIC != 0 {
		kinds |= driver.CountAtomic
	}
	if operations&C.HCASIMDV_COMP_CNTR_OP_REMOTE_ATOMIC != 0 {
		kinds |= driver.CountRemoteAtomic
	}
	return errno(qp.Attach(counter.CompCounter, kinds))
}

// A read that finds nothing new is an empty poll: it gives the adapter time to work.
//
//export hcasim_read_counter
func hcasim_read_counter(key *C.struct_hcasim_counter, ofErrors C.bool, out *C.uint64_t) C.int {
	counter, err := compCounters.get(key)
	if err != nil {
		return errno(err)
	}
	counts, err := counter.Read()
	if *out = C.uint64_t(counts.Done); ofErrors {
		*out = C.uint64_t(counts.Errors)
	}
	if sum := counts.Done + counts.Errors; err == nil && counter.seen.Swap(sum) == sum && simulator.ClockFile() == "" {
		err = counter.adapter.Bus().Yield()
	}
	if err == nil && counter.adapter.failed.Load() {
		err = errFailed
	}
	return errno(err)
}

//export hcasim_set_counter
func hcasim_set_counter(key *C.struct_hcasim_counter, ofErrors C.bool, value C.uint64_t) C.int {
	counter, err := compCounters.get(key)
	switch {
	case err != nil:
		return errno(err)
	case bool(ofErrors):
		return errno(counter.SetErrors(uint64(value)))
	}
	return errno(counter.Set(uint64(value)))
}

//export hcasim_add_counter
func hcasim_add_counter(key *C.struct_hcasim_counter, ofErrors C.bool, amount C.uint64_t) C.int {
	counter, err := compCounters.get(key)
	switch {
	case err != nil:
		return errno(err)
	case bool(ofErrors):
		return errno(counter.AddErrors(uint64(amount)))
	}
	return errno(counter.Add(uint64(amount)))
}
