//go:build verbs

package main

// #include "back.h"
import "C"

import (
	"cmp"
	"fmt"
	"math"
	"math/bits"
	"os"
	"sync/atomic"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/hcasim/hcasim/driver"
)

type queuePair struct {
	*driver.QP
	source
	// direct marks a QP from hcasimdv_create_qp.
	signalAll, direct bool
	// path is as the program gave it, with the fields that mean nothing to RoCEv2.
	path atomic.Pointer[C.struct_ibv_ah_attr]
	// rateLimit, in kb/s, and access are as the program gave them.
	rateLimit, access atomic.Uint32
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

// depth keeps a request for no slots from getting the driver's default.
func depth(slots C.uint32_t) int { return max(int(slots), 1) }

func typeOf(code C.enum_ibv_qp_type) (driver.QPType, error) {
	switch code {
	case C.IBV_QPT_RC:
		return driver.RC, nil
	case C.IBV_QPT_UC:
		return driver.UC, nil
	case C.IBV_QPT_UD:
		return driver.UD, nil
	case C.IBV_QPT_RAW_PACKET, C.IBV_QPT_XRC_SEND, C.IBV_QPT_XRC_RECV, C.IBV_QPT_DRIVER:
		return 0, unsupported("QP type %d; the adapter has RC, UC and UD", code)
	}
	return 0, invalid("verbs have no QP type %d", code)
}

// direct is null for an ordinary QP.
//
//export hcasim_create_qp
func hcasim_create_qp(out *C.struct_ibv_qp, init *C.struct_ibv_qp_init_attr, direct *C.struct_hcasimdv_qp_init_attr) C.int {
	qpType, badType := typeOf(out.qp_type)
	target, badTarget := targetOf(cmp.Or(direct, &C.struct_hcasimdv_qp_init_attr{}))
	pd, badPD := pds.getFor(out.context, out.pd)
	context, badContext := contextOf(out.context)
	sendCQ, badSendCQ := cqs.getFor(out.context, out.send_cq)
	recvCQ, badRecvCQ := cqs.getFor(out.context, out.recv_cq)
	if err := cmp.Or(badType, badTarget, badPD, badContext, badSendCQ, badRecvCQ); err != nil {
		return errno(err)
	}
	wanted := &init.cap
	config := driver.QPConfig{
		Type: qpType, Target: target, Allocator: pd.allocator, SendCQ: sendCQ.CQ, RecvCQ: recvCQ.CQ,
		SendDepth: depth(wanted.max_send_wr), RecvDepth: depth(wanted.max_recv_wr),
		SendSGEs: int(wanted.max_send_sge), RecvSGEs: int(wanted.max_recv_sge), MaxInline: int(wanted.max_inline_data),
	}
	// Verbs have no attribute for it, and programs that gain from it are not written for this adapter.
	config.EarlyResend = qpType == driver.RC && os.Getenv("HCASIM_EARLY_RESEND") == "1"
	if out.srq != nil {
		srq, err := srqs.getFor(out.context, out.srq)
		if err != nil {
			return errno(err)
		}
		if qpType == driver.UC {
			return errno(invalid("verbs allow an SRQ only for RC and UD"))
		}
		config.SRQ = srq.SRQ
	}
	made, err := pd.CreateQP(config)
	if err != nil {
		return errno(err)
	}
	qp := &queuePair{
		QP: made, source: source{element: unsafe.Pointer(out), async: context.async},
		signalAll: init.sq_sig_all != 0, direct: direct != nil,
	}
	*wanted = qp.capacities()
	out.qp_num = C.uint32_t(made.Number())
	events.adopt(made, &qp.source)
	qps.add(out, qp, out.pd.handle)
	return 0
}

//export hcasim_destroy_qp
func hcasim_destroy_qp(key *C.struct_ibv_qp, reported *C.struct_hcasim_events) C.int {
	qp, err := qps.destroy(key)
	if err == nil {
		*reported = qp.reported
	}
	return errno(err)
}

// The codes count from 1 for 256 bytes.
func mtuBytes(code C.enum_ibv_mtu) int { return 128 << min(code, 16) }
func mtuCode(bytes int) C.enum_ibv_mtu { return C.enum_ibv_mtu(bits.Len(uint(bytes >> 8))) }

func stateOf(state C.enum_ibv_qp_state) driver.State { return driver.State(min(state, math.MaxUint8)) }

// maskOf refuses an alternate path and any bit beyond the standard ones, as Linux does on a device without them.
func (qp *queuePair) maskOf(flags C.int) (driver.Mask, error) {
	const standard = C.IBV_QP_DEST_QPN<<1 - 1
	var direct driver.Mask
	if qp.direct && flags&C.HCASIMDV_QP_FUSE != 0 {
		flags, direct = flags&^C.HCASIMDV_QP_FUSE, driver.AttrFuse
	}
	if qp.direct && flags&C.HCASIMDV_QP_DELIVER_BY_FLUSH != 0 {
		flags, direct = flags&^C.HCASIMDV_QP_DELIVER_BY_FLUSH, direct|driver.AttrDeliverByFlush
	}
	if lacking := flags &^ (standard &^ C.IBV_QP_ALT_PATH); lacking != 0 {
		return 0, unsupported("attributes %#x; the adapter has no alternate path", uint32(lacking))
	}
	return driver.Mask(flags) | direct, nil
}

// checkQKey keeps the controlled Q_Keys, with their top bit set, for privileged programs.
func checkQKey(key C.uint32_t) error {
	if key>>31 == 0 {
		return nil
	}
	var capabilities [2]unix.CapUserData
	err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &capabilities[0])
	if err == nil && capabilities[0].Effective&(1<<unix.CAP_NET_RAW) == 0 {
		return fmt.Errorf("the controlled Q_Key %#x needs CAP_NET_RAW: %w", key, syscall.EPERM)
	}
	return err
}

//export hcasim_modify_qp
func hcasim_modify_qp(key *C.struct_ibv_qp, in *C.struct_ibv_qp_attr, flags C.int) C.int {
	qp, err := qps.get(key)
	if err != nil {
		return errno(err)
	}
	limits := flags&C.IBV_QP_RATE_LIMIT != 0
	mask, err := qp.maskOf(flags &^ C.IBV_QP_RATE_LIMIT)
	if err == nil && limits {
		err = qp.checkRateLimit(in, mask)
	}
	if err == nil && mask&driver.AttrQKey != 0 {
		err = checkQKey(in.qkey)
	}
	if err != nil {
		return errno(err)
	}
	attr := driver.Attr{
		State: stateOf(in.qp_state), CurState: stateOf(in.cur_qp_state), NotifyDrained: in.en_sqd_async_notify != 0,
		// Programs often give a QP the flags of their region.
		Access:    driver.Access(in.qp_access_flags) & (driver.AccessAll | driver.AccessFlushGlobal),
		PKeyIndex: int(in.pkey_index), Port: int(in.port_num), QKey: uint32(in.qkey),
		DestQPN: uint32(in.dest_qp_num), PathMTU: mtuBytes(in.path_mtu), SQPSN: uint32(in.sq_psn), RQPSN: uint32(in.rq_psn),
		Timeout: int(in.timeout), RetryCnt: int(in.retry_cnt), RNRRetry: int(in.rnr_retry), MinRNRTimer: int(in.min_rnr_timer),
		MaxRdAtomic: int(in.max_rd_atomic), MaxDestRdAtomic: int(in.max_dest_rd_atomic),
		PathMigState: int(in.path_mig_state), Fuse: true, DeliverByFlush: true,
	}
	if mask&driver.AttrDest != 0 {
		if attr.Dest, err = addressOf(key.context, &in.ah_attr); err != nil {
			return errno(err)
		}
	}
	if err := qp.Modify(attr, mask); err != nil {
		return errno(err)
	}
	if mask&driver.AttrAccess != 0 {
		qp.access.Store(uint32(in.qp_access_flags))
	}
	if mask&driver.AttrDest != 0 {
		qp.path.Store(new(in.ah_attr))
	} else if mask&driver.AttrState != 0 && attr.State == driver.Reset {
		qp.path.Store(nil)
		qp.injectFailure.Store(nil)
		qp.rateLimit.Store(0)
		qp.access.Store(0)
	}
	if limits {
		return errno(qp.limitRate(in.rate_limit, 0))
	}
	return 0
}

//export hcasim_query_qp
func hcasim_query_qp(key *C.struct_ibv_qp, out *C.struct_ibv_qp_attr, signalAll *C.int) C.int {
	qp, err := qps.get(key)
	if err != nil {
		return errno(err)
	}
	attr, badAttr := qp.Query()
	report, badReport := qp.Report()
	if err := cmp.Or(badAttr, badReport); err != nil {
		return errno(err)
	}
	*out = C.struct_ibv_qp_attr{
		qp_state: C.enum_ibv_qp_state(attr.State), cur_qp_state: C.enum_ibv_qp_state(attr.State), cap: qp.capacities(),
		qp_access_flags: C.uint(qp.access.Load()), port_num: C.uint8_t(attr.Port), qkey: C.uint32_t(attr.QKey),
		dest_qp_num: C.uint32_t(attr.DestQPN), path_mtu: mtuCode(attr.PathMTU), path_mig_state: C.enum_ibv_mig_state(attr.PathMigState),
		sq_psn: C.uint32_t(report.NextPSN), rq_psn: C.uint32_t(report.ExpectedPSN),
		sq_draining: flag(report.Draining && attr.State == driver.SQD), en_sqd_async_notify: flag(attr.NotifyDrained),
		rate_limit: C.uint32_t(qp.rateLimit.Load()), timeout: C.uint8_t(attr.Timeout), retry_cnt: C.uint8_t(attr.RetryCnt),
		rnr_retry: C.uint8_t(attr.RNRRetry), min_rnr_timer: C.uint8_t(attr.MinRNRTimer),
		max_rd_atomic: C.uint8_t(attr.MaxRdAtomic), max_dest_rd_atomic: C.uint8_t(attr.MaxDestRdAtomic),
	}
	if path := qp.path.Load(); path != nil {
		out.ah_attr = *path
	}
	*signalAll = C.int(flag(qp.signalAll))
	return 0
}

func flag(set bool) C.uint8_t {
	if set {
		return 1
	}
	return 0
}
