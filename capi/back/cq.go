//go:build verbs

package main

// #include "back.h"
import "C"

import (
	"encoding/binary"
	"unsafe"

	"github.com/hcasim/hcasim/driver"
)

type completionQueue struct {
	*driver.CQ
	source
}

func (cq *completionQueue) Close() error { return events.closed(cq.CQ, cq.CQ.Close()) }

// parent may be null. Its allocator is not used: the adapter reports only in memory that the simulator shares.
//
//export hcasim_create_cq
func hcasim_create_cq(out *C.struct_ibv_cq, parent *C.struct_ibv_pd) C.int {
	context, err := contextOf(out.context)
	if err != nil {
		return errno(err)
	}
	cq := &completionQueue{source: source{element: unsafe.Pointer(out), async: context.async}}
	var needs []C.uint32_t
	if channel := (*C.struct_hcasim_channel)(unsafe.Pointer(out.channel)); channel != nil {
		if cq.channel, err = channels.getFor(out.context, channel); err != nil {
			return errno(err)
		}
		needs = append(needs, channel.handle)
	}
	if parent != nil {
		if _, err := pds.getFor(out.context, parent); err != nil {
			return errno(err)
		}
		needs = append(needs, parent.handle)
	}
	if cq.CQ, err = context.adapter.CreateCQ(int(out.cqe)); err != nil {
		return errno(err)
	}
	events.adopt(cq.CQ, &cq.source)
	cqs.add(out, cq, needs...)
	return 0
}

//export hcasim_destroy_cq
func hcasim_destroy_cq(key *C.struct_ibv_cq, reported *C.struct_hcasim_events) C.int {
	cq, err := cqs.destroy(key)
	if err == nil {
		*reported = cq.reported
	}
	return errno(err)
}

//export hcasim_resize_cq
func hcasim_resize_cq(key *C.struct_ibv_cq, size C.int) C.int {
	cq, err := cqs.get(key)
	if err == nil {
		err = cq.Resize(int(size))
	}
	return errno(err)
}

//export hcasim_arm_cq
func hcasim_arm_cq(key *C.struct_ibv_cq, solicitedOnly C.bool) C.int {
	cq, err := cqs.get(key)
	if err == nil {
		err = cq.Arm(bool(solicitedOnly))
	}
	return errno(err)
}

// timestamp, if not null, gets that of the last completion.
//
//export hcasim_poll_cq
func hcasim_poll_cq(key *C.struct_ibv_cq, count C.int, first *C.struct_ibv_wc, timestamp *C.uint64_t) C.int {
	cq, err := cqs.get(key)
	if err != nil {
		return -errno(err)
	}
	var batch [16]driver.WC
	out, found := unsafe.Slice(first, max(count, 0)), 0
	// Only the first look waits for the adapter.
	n, err := firstLook(cq.CQ, batch[:min(len(batch), len(out))])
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
	if err == nil && cq.async.adapter.failed.Load() {
		err = errFailed
	}
	return -errno(err)
}

// firstLook leaves it to the front to let simulated time pass, since only that knows whether the program is waiting.
func firstLook(cq *driver.CQ, wcs []driver.WC) (int, error) {
	if simulator.ClockFile() != "" {
		return cq.Take(wcs)
	}
	return cq.Poll(wcs)
}

// These are what Mellanox's RoCE adapters put into the sl of a datagram's
// completion. UCX reads it to know where in the header area the address stands.
const networkIPv6, networkIPv4 = 1, 2

func completion(wc *driver.WC) C.struct_ibv_wc {
	opcode, ofTarget := targetOpcodes[wc.Op]
	if !ofTarget {
		opcode = completionOpcodes[wc.Op]
	}
	out := C.struct_ibv_wc{
		wr_id: C.uint64_t(wc.ID), status: C.enum_ibv_wc_status(wc.Status), opcode: opcode,
		byte_len: C.uint32_t(wc.Len), qp_num: C.uint32_t(wc.QPN), src_qp: C.uint32_t(wc.SrcQPN),
	}
	if wc.HasImm {
		out.wc_flags |= C.IBV_WC_WITH_IMM
		out.anon0 = wc.Imm
	}
	if wc.HasInvalidated {
		out.wc_flags |= C.IBV_WC_WITH_INV
		binary.NativeEndian.PutUint32(out.anon0[:], wc.Invalidated)
	}
	if wc.HasGRH {
		out.wc_flags |= C.IBV_WC_GRH
		if out.sl = networkIPv4; wc.IPv6 {
			out.sl = networkIPv6
		}
	}
	if wc.NoRecv {
		out.wc_flags |= C.HCASIMDV_WC_NO_RECV
	}
	return out
}
