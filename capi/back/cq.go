//go:build verbs

package main

// #include "back.h"
import "C"

import (
	"unsafe"

	"github.com/hcasim/hcasim/driver"
)

type completionQueue struct {
	*driver.CQ
	source
}

func (cq *completionQueue) Close() error { return events.closed(cq.CQ, cq.CQ.Close()) }

//export hcasim_create_cq
func hcasim_create_cq(out *C.struct_ibv_cq) C.int {
	cq := &completionQueue{source: source{element: unsafe.Pointer(out)}}
	var err error
	if cq.async, err = contexts.get(out.context, out.context); err != nil {
		return errno(err)
	}
	if out.channel != nil {
		if cq.channel, err = channels.get(out.channel, out.context); err != nil {
			return errno(err)
		}
	}
	if cq.CQ, err = device.CreateCQ(int(out.cqe)); err != nil {
		return errno(err)
	}
	out.handle = C.uint32_t(cq.Number())
	events.adopt(cq.CQ, &cq.source)
	cqs.add(out, out.context, cq)
	return 0
}

//export hcasim_destroy_cq
func hcasim_destroy_cq(key *C.struct_ibv_cq, reported *C.struct_hcasim_events) C.int {
	cq, err := cqs.destroy(key, key.context)
	if err == nil {
		*reported = cq.reported
	}
	return errno(err)
}

//export hcasim_arm_cq
func hcasim_arm_cq(key *C.struct_ibv_cq, solicitedOnly C.bool) C.int {
	cq, err := cqs.get(key, key.context)
	if err == nil {
		err = cq.Arm(bool(solicitedOnly))
	}
	return errno(err)
}

// timestamp, if not null, gets that of the last completion.
//
//export hcasim_poll_cq
func hcasim_poll_cq(key *C.struct_ibv_cq, count C.int, first *C.struct_ibv_wc, timestamp *C.uint64_t) C.int {
	cq, err := cqs.get(key, key.context)
	if err != nil {
		return -errno(err)
	}
	var batch [16]driver.WC
	out, found := unsafe.Slice(first, max(count, 0)), 0
	// Only the first look waits for the adapter.
	n, err := cq.Poll(batch[:min(len(batch), len(out))])
	for n > 0 {
		for i := range n {
			out[found+i] = completion(&batch[i])
		}
		if found += n; timestamp != nil {
			*timestamp = C.uint64_t(batch[n-1].Time)
		}
		if n < len(batch) || err != nil {
			break
		}
		n, err = cq.Take(batch[:min(len(batch), len(out)-found)])
	}
	if found > 0 {
		return C.int(found)
	}
	if err == nil && events.failed.Load() {
		err = errFailed
	}
	return -errno(err)
}

func completion(wc *driver.WC) C.struct_ibv_wc {
	out := C.struct_ibv_wc{
		wr_id: C.uint64_t(wc.ID), status: C.enum_ibv_wc_status(wc.Status), opcode: completionOpcodes[wc.Op],
		byte_len: C.uint32_t(wc.Len), qp_num: C.uint32_t(wc.QPN), src_qp: C.uint32_t(wc.SrcQPN),
	}
	if wc.HasImm {
		out.wc_flags |= C.IBV_WC_WITH_IMM
		out.anon0 = wc.Imm
	}
	if wc.HasGRH {
		out.wc_flags |= C.IBV_WC_GRH
	}
	return out
}
