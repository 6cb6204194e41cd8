//go:build verbs

package main

// #include "back.h"
import "C"

import (
	"cmp"
	"math"
	"math/bits"
	"unsafe"

	"github.com/hcasim/hcasim/driver"
)

type queuePair struct {
	*driver.QP
	source
	signalAll bool
}

func (qp *queuePair) Close() error { return events.closed(qp.QP, qp.QP.Close()) }

func (qp *queuePair) capacities() C.struct_ibv_qp_cap {
	config := qp.Config()
	return C.struct_ibv_qp_cap{
		max_send_wr: C.uint32_t(config.SendDepth), max_recv_wr: C.uint32_t(config.RecvDepth),
		max_send_sge: C.uint32_t(config.SendSGEs), max_recv_sge: C.uint32_t(config.RecvSGEs),
		max_inline_data: C.uint32_t(config.MaxInline),
	}
}

var qpTypes = map[C.enum_ibv_qp_type]driver.QPType{C.IBV_QPT_RC: driver.RC, C.IBV_QPT_UC: driver.UC, C.IBV_QPT_UD: driver.UD}

// depth keeps a request for no slots from getting the driver's default.
func depth(slots C.uint32_t) int { return max(int(slots), 1) }

//export hcasim_create_qp
func hcasim_create_qp(out *C.struct_ibv_qp, wanted *C.struct_ibv_qp_cap, signalAll C.bool) C.int {
	qpType, ok := qpTypes[out.qp_type]
	if !ok {
		return errno(unsupported("QP type %d; the adapter has RC, UC and UD", out.qp_type))
	}
	pd, badPD := pds.get(out.pd, out.context)
	async, badContext := contexts.get(out.context, out.context)
	sendCQ, badSendCQ := cqs.get(out.send_cq, out.context)
	recvCQ, badRecvCQ := cqs.get(out.recv_cq, out.context)
	if err := cmp.Or(badPD, badContext, badSendCQ, badRecvCQ); err != nil {
		return errno(err)
	}
	config := driver.QPConfig{
		Type: qpType, SendCQ: sendCQ.CQ, RecvCQ: recvCQ.CQ,
		SendDepth: depth(wanted.max_send_wr), RecvDepth: depth(wanted.max_recv_wr),
		SendSGEs: int(wanted.max_send_sge), RecvSGEs: int(wanted.max_recv_sge), MaxInline: int(wanted.max_inline_data),
	}
	if out.srq != nil {
		srq, err := srqs.get(out.srq, out.context)
		if err != nil {
			return errno(err)
		}
		config.SRQ = srq.SRQ
	}
	made, err := pd.CreateQP(config)
	if err != nil {
		return errno(err)
	}
	qp := &queuePair{made, source{element: unsafe.Pointer(out), async: async}, bool(signalAll)}
	*wanted = qp.capacities()
	out.qp_num, out.handle = C.uint32_t(made.Number()), C.uint32_t(made.Number())
	events.adopt(made, &qp.source)
	qps.add(out, out.context, qp)
	return 0
}

//export hcasim_destroy_qp
func hcasim_destroy_qp(key *C.struct_ibv_qp, reported *C.struct_hcasim_events) C.int {
	qp, err := qps.destroy(key, key.context)
	if err == nil {
		*reported = qp.reported
	}
	return errno(err)
}

// The codes count from 1 for 256 bytes.
func mtuBytes(code C.enum_ibv_mtu) int { return 128 << min(code, 16) }
func mtuCode(bytes int) C.enum_ibv_mtu { return C.enum_ibv_mtu(bits.Len(uint(bytes >> 8))) }

func stateOf(state C.enum_ibv_qp_state) driver.State { return driver.State(min(state, math.MaxUint8)) }

//export hcasim_modify_qp
func hcasim_modify_qp(key *C.struct_ibv_qp, in *C.struct_ibv_qp_attr, flags C.int) C.int {
	qp, err := qps.get(key, key.context)
	if err != nil {
		return errno(err)
	}
	mask := driver.Mask(flags)
	if mask&driver.AttrFuse != 0 {
		return errno(invalid("attribute mask %#x has an unknown bit", uint32(mask)))
	}
	attr := driver.Attr{
		State: stateOf(in.qp_state), CurState: stateOf(in.cur_qp_state), NotifyDrained: in.en_sqd_async_notify != 0,
		// Programs often give a QP the flags of their region.
		Access:    driver.Access(in.qp_access_flags) & driver.AccessAll,
		PKeyIndex: int(in.pkey_index), Port: int(in.port_num), QKey: uint32(in.qkey),
		DestQPN: uint32(in.dest_qp_num), PathMTU: mtuBytes(in.path_mtu), SQPSN: uint32(in.sq_psn), RQPSN: uint32(in.rq_psn),
		Timeout: int(in.timeout), RetryCnt: int(in.retry_cnt), RNRRetry: int(in.rnr_retry), MinRNRTimer: int(in.min_rnr_timer),
		MaxRdAtomic: int(in.max_rd_atomic), MaxDestRdAtomic: int(in.max_dest_rd_atomic),
	}
	if mask&driver.AttrDest != 0 {
		if attr.Dest, err = addressOf(&in.ah_attr); err != nil {
			return errno(err)
		}
	}
	return errno(qp.Modify(attr, mask))
}

//export hcasim_query_qp
func hcasim_query_qp(key *C.struct_ibv_qp, out *C.struct_ibv_qp_attr, signalAll *C.int) C.int {
	qp, err := qps.get(key, key.context)
	if err != nil {
		return errno(err)
	}
	attr, err := qp.Query()
	if err != nil {
		return errno(err)
	}
	*out = C.struct_ibv_qp_attr{
		qp_state: C.enum_ibv_qp_state(attr.State), cur_qp_state: C.enum_ibv_qp_state(attr.State), cap: qp.capacities(),
		qp_access_flags: C.uint(attr.Access), port_num: C.uint8_t(attr.Port), qkey: C.uint32_t(attr.QKey),
		ah_attr: addressAttr(attr.Dest), dest_qp_num: C.uint32_t(attr.DestQPN), path_mtu: mtuCode(attr.PathMTU),
		sq_psn: C.uint32_t(attr.SQPSN), rq_psn: C.uint32_t(attr.RQPSN),
		timeout: C.uint8_t(attr.Timeout), retry_cnt: C.uint8_t(attr.RetryCnt),
		rnr_retry: C.uint8_t(attr.RNRRetry), min_rnr_timer: C.uint8_t(attr.MinRNRTimer),
		max_rd_atomic: C.uint8_t(attr.MaxRdAtomic), max_dest_rd_atomic: C.uint8_t(attr.MaxDestRdAtomic),
	}
	if qp.signalAll {
		*signalAll = 1
	}
	if attr.State != driver.SQD {
		return 0
	}
	report, err := qp.Report()
	if report.Draining {
		out.sq_draining = 1
	}
	return errno(err)
}
