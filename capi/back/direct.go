//go:build verbs

package main

// #include "back.h"
import "C"

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime/cgo"
	"syscall"
	"time"
	"unsafe"

	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/driver/bounce"
)

// This file has the calls of hcasimdv.h.

func targetOf(attr *C.struct_hcasimdv_qp_init_attr) (driver.Target, error) {
	flags := attr.target_flags
	take := func(flag C.uint32_t) (set bool) {
		set, flags = flags&flag != 0, flags&^flag
		return set
	}
	target := driver.Target{
		ImmWithoutRecv: take(C.HCASIMDV_TARGET_IMM_WITHOUT_RECV),
		NotifyWrites:   take(C.HCASIMDV_TARGET_NOTIFY_WRITES), NotifyReads: take(C.HCASIMDV_TARGET_NOTIFY_READS),
		CountWrites: take(C.HCASIMDV_TARGET_COUNT_WRITES), CountReads: take(C.HCASIMDV_TARGET_COUNT_READS),
	}
	if flags != 0 || attr.comp_mask != 0 {
		return target, unsupported("target flags %#x and comp_mask %#x", flags, attr.comp_mask)
	}
	return target, nil
}

func levelOf(flags C.uint) (driver.Level, error) {
	switch flags & (C.HCASIMDV_SEND_INJECT_COMPLETE | C.HCASIMDV_SEND_DELIVERY_COMPLETE) {
	case 0:
		return driver.Transmit, nil
	case C.HCASIMDV_SEND_INJECT_COMPLETE:
		return driver.Inject, nil
	case C.HCASIMDV_SEND_DELIVERY_COMPLETE:
		return driver.Delivery, nil
	}
	return 0, invalid("a request has one completion level, not both")
}

var targetOpcodes = map[driver.Op]C.enum_ibv_wc_opcode{
	driver.RemoteWrite:  C.HCASIMDV_WC_REMOTE_WRITE,
	driver.RemoteRead:   C.HCASIMDV_WC_REMOTE_READ,
	driver.RemoteAtomic: C.HCASIMDV_WC_REMOTE_ATOMIC,
}

func countOf(which C.uint32_t) driver.Count { return driver.Count(min(which, math.MaxUint8)) }

func bytesAt(data unsafe.Pointer, length C.size_t) ([]byte, error) {
	if length > math.MaxInt || length > 0 && data == nil {
		return nil, invalid("%d bytes at %p", length, data)
	}
	return unsafe.Slice((*byte)(data), length), nil
}

//export hcasim_inline_limit
func hcasim_inline_limit(sges, bytes C.uint32_t, limit *C.uint32_t) C.int {
	if *limit = C.uint32_t(driver.InlineLimit(int(sges), int(bytes))); *limit == 0 {
		return errno(invalid("%d SGEs or %d inline bytes are more than the device takes", sges, bytes))
	}
	return 0
}

//export hcasim_query_send
func hcasim_query_send(key *C.struct_ibv_qp, in *C.struct_ibv_send_wr, out *C.struct_hcasimdv_send_attr) C.int {
	qp, err := qps.get(key)
	if err != nil {
		return errno(err)
	}
	wr, err := qp.operation(in)
	if err != nil {
		return errno(err)
	}
	inline, err := qp.MaxInline(wr)
	if err == nil {
		*out = C.struct_hcasimdv_send_attr{
			max_inline: C.uint32_t(inline), slots: C.uint32_t(qp.SendSlots(wr.Op)), free_slots: C.uint32_t(qp.SendRoom()),
		}
	}
	return errno(err)
}

//export hcasim_query_inject_failure
func hcasim_query_inject_failure(key *C.struct_ibv_qp, out *C.struct_hcasimdv_inject_failure) C.int {
	qp, err := qps.get(key)
	if err != nil {
		return errno(err)
	}
	event := qp.injectFailure.Load()
	if event == nil {
		return C.ENOENT
	}
	*out = C.struct_hcasimdv_inject_failure{wr_id: C.uint64_t(event.ID), status: C.enum_ibv_wc_status(event.Status)}
	return 0
}

//export hcasim_find_notice
func hcasim_find_notice(in *C.struct_ibv_wc, buffer unsafe.Pointer, length C.size_t, out *C.struct_hcasimdv_notice) C.int {
	received, err := bytesAt(buffer, length)
	if err != nil {
		return errno(err)
	}
	wc := driver.WC{
		ID: uint64(in.wr_id), QPN: uint32(in.qp_num), Status: driver.Status(in.status),
		Len: int(in.byte_len), Imm: in.anon0, HasImm: in.wc_flags&C.IBV_WC_WITH_IMM != 0,
	}
	switch in.opcode {
	case C.IBV_WC_RECV:
		wc.Op = driver.Recv
	case C.IBV_WC_RECV_RDMA_WITH_IMM:
		wc.Op = driver.RecvRDMAWithImm
	}
	notice, err := wc.Notice(received)
	*(*[4]byte)(unsafe.Pointer(&out.value)), out.immediate = notice.Value, C.bool(notice.Immediate)
	return errno(err)
}

//export hcasim_read_count
func hcasim_read_count(key *C.struct_ibv_qp, which C.uint32_t, out *C.uint64_t) C.int {
	qp, err := qps.get(key)
	if err != nil {
		return errno(err)
	}
	value, err := qp.Count(countOf(which))
	*out = C.uint64_t(value)
	return errno(err)
}

//export hcasim_wait_count
func hcasim_wait_count(wait *C.struct_hcasim_wait, key *C.struct_ibv_qp, which C.uint32_t, goal C.uint64_t, out *C.uint64_t) C.int {
	qp, err := qps.get(key)
	return begin(wait, err, func(ctx context.Context) error {
		value, err := qp.WaitCount(ctx, countOf(which), uint64(goal))
		if out != nil {
			*out = C.uint64_t(value)
		}
		return err
	})
}

//export hcasim_wait_send_room
func hcasim_wait_send_room(wait *C.struct_hcasim_wait, key *C.struct_ibv_qp, slots C.uint32_t) C.int {
	qp, err := qps.get(key)
	return begin(wait, err, func(ctx context.Context) error { return qp.WaitSendRoom(ctx, int(slots)) })
}

type sender struct {
	*bounce.Sender
	qp *queuePair
}

//export hcasim_create_sender
func hcasim_create_sender(out *C.struct_hcasimdv_sender, key *C.struct_ibv_qp, bufferBytes C.size_t) C.int {
	qp, err := qps.get(key)
	if err != nil {
		return errno(err)
	}
	made, err := bounce.New(qp.QP, int(bufferBytes))
	if err == nil {
		senders.add(out, sender{made, qp}, key.handle)
	}
	return errno(err)
}

//export hcasim_destroy_sender
func hcasim_destroy_sender(key *C.struct_hcasimdv_sender) C.int {
	_, err := senders.destroy(key)
	return errno(err)
}

//export hcasim_sender_post
func hcasim_sender_post(wait *C.struct_hcasim_wait, key *C.struct_hcasimdv_sender, in *C.struct_ibv_send_wr, data unsafe.Pointer, length C.size_t) C.int {
	s, err := senders.get(key)
	return begin(wait, err, func(ctx context.Context) error {
		wr, badRequest := s.qp.sendRequest(in, key.context)
		payload, badPayload := bytesAt(data, length)
		if err := errors.Join(badRequest, badPayload); err != nil {
			return err
		}
		return s.Post(ctx, wr, payload)
	})
}

//export hcasim_sender_flush
func hcasim_sender_flush(wait *C.struct_hcasim_wait, key *C.struct_hcasimdv_sender) C.int {
	s, err := senders.get(key)
	return begin(wait, err, s.Flush)
}

// begin starts work in the background, unless it is refused.
func begin(wait *C.struct_hcasim_wait, refused error, work func(context.Context) error) C.int {
	if refused != nil {
		return errno(refused)
	}
	timeout := time.Duration(wait.timeout) * time.Millisecond
	done := make(chan error, 1)
	wait.job = C.uintptr_t(cgo.NewHandle(done))
	go func() {
		ctx, cancel := context.Background(), func() {}
		if timeout >= 0 {
			ctx, cancel = clock.WithTimeout(timeout)
		}
		err := work(ctx)
		if errors.Is(err, context.Canceled) {
			err = context.Cause(ctx)
		}
		cancel()
		done <- err
	}()
	return hcasim_await(wait)
}

//export hcasim_await
func hcasim_await(wait *C.struct_hcasim_wait) C.int {
	job := cgo.Handle(wait.job)
	select {
	case <-time.After(20 * time.Millisecond):
		return C.EINPROGRESS
	case err := <-job.Value().(chan error):
		job.Delete()
		if errors.Is(err, context.DeadlineExceeded) {
			err = fmt.Errorf("%w: %w", err, syscall.ETIMEDOUT)
		}
		return errno(err)
	}
}
