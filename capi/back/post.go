//go:build verbs

package main

// #include "back.h"
//
// // Go cannot name the members of a union.
// typedef __typeof__(((struct ibv_send_wr *)0)->wr.rdma) rdma_part;
// typedef __typeof__(((struct ibv_send_wr *)0)->wr.atomic) atomic_part;
// typedef __typeof__(((struct ibv_send_wr *)0)->wr.ud) datagram_part;
// typedef struct { char *address; uint32_t length, key; } inline_part;
import "C"

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"unsafe"

	"github.com/hcasim/hcasim/driver"
)

// A driver.SGE is laid out as an ibv_sge, so lists pass without a copy.
var _ [unsafe.Sizeof(driver.SGE{})]byte = [C.sizeof_struct_ibv_sge]byte{}

func sgeList(first *C.struct_ibv_sge, count C.int) ([]driver.SGE, error) {
	if count < 0 || count > 0 && first == nil {
		return nil, invalid("a list of %d SGEs at %p", count, first)
	}
	return unsafe.Slice((*driver.SGE)(unsafe.Pointer(first)), count), nil
}

// operation translates a request's opcode and flags.
func (qp *queuePair) operation(in *C.struct_ibv_send_wr) (wr driver.SendWR, err error) {
	op, ok := sendOps[in.opcode]
	if qp.direct && in.opcode == C.HCASIMDV_WR_WRITE_THEN_SEND {
		op, ok = driver.WriteThenSend, true
	}
	switch {
	case !ok:
		return wr, invalid("opcode %d is not one of the adapter's", in.opcode)
	case in.send_flags&C.IBV_SEND_IP_CSUM != 0:
		return wr, invalid("the adapter has no checksum offload")
	}
	wr = driver.SendWR{
		ID: uint64(in.wr_id), Op: op, Imm: in.anon0, Invalidate: binary.NativeEndian.Uint32(in.anon0[:]),
		Unsignaled: in.send_flags&C.IBV_SEND_SIGNALED == 0 && !qp.signalAll,
		Solicited:  in.send_flags&C.IBV_SEND_SOLICITED != 0,
		Fence:      in.send_flags&C.IBV_SEND_FENCE != 0,
	}
	// A weaker promise than was asked for must not pass in silence.
	if wr.Level, err = levelOf(in.send_flags); wr.Level != driver.Transmit && !qp.direct {
		err = invalid("a completion level needs a QP from hcasimdv_create_qp")
	}
	return wr, err
}

func (qp *queuePair) sendRequest(in *C.struct_ibv_send_wr, context *C.struct_ibv_context) (wr driver.SendWR, err error) {
	if wr, err = qp.operation(in); err != nil {
		return wr, err
	}
	// These have no payload, whatever list and flags a reused struct still holds.
	switch wr.Op {
	case driver.LocalInv:
		return wr, nil
	case driver.Flush:
		wr.Remote, wr.Flush, err = flushOf((*C.struct_hcasim_flush)(unsafe.Pointer(&in.wr)))
		return wr, err
	case driver.BindMW:
		wr.Bind, err = bindOf(in, context)
		return wr, err
	}
	if wr.Local, err = sgeList(in.sg_list, in.num_sge); err != nil {
		return wr, err
	}

	switch union := unsafe.Pointer(&in.wr); wr.Op {
	case driver.Send, driver.SendWithImm:
		if qp.Config().Type == driver.UD {
			part := (*C.datagram_part)(union)
			wr.To = driver.Destination{QPN: uint32(part.remote_qpn), QKey: uint32(part.remote_qkey)}
			wr.To.AH, err = ahs.getFor(context, part.ah)
		}
	case driver.CompareSwap, driver.FetchAdd:
		part := (*C.atomic_part)(union)
		wr.Remote = driver.Remote{Addr: uint64(part.remote_addr), Key: uint32(part.rkey)}
		wr.Add, wr.Compare, wr.Swap = uint64(part.compare_add), uint64(part.compare_add), uint64(part.swap)
		return wr, nil
	default:
		part := (*C.rdma_part)(union)
		wr.Remote = driver.Remote{Addr: uint64(part.remote_addr), Key: uint32(part.rkey)}
	}

	// The flag means nothing on a request that carries no payload.
	if err == nil && in.send_flags&C.IBV_SEND_INLINE != 0 && wr.Op != driver.Read {
		// The driver never sees this list, and Linux's providers hold it to the QP's limit.
		if limit := qp.Config().SendSGEs; len(wr.Local) > limit {
			return wr, invalid("the inline request has %d SGEs; this QP takes %d", len(wr.Local), limit)
		}
		wr.Local = nil
		wr.Inline, err = gather(unsafe.Slice((*C.inline_part)(unsafe.Pointer(in.sg_list)), in.num_sge), qp.Config().MaxInline)
	}
	return wr, err
}

func flushOf(in *C.struct_hcasim_flush) (to driver.Remote, scope driver.FlushScope, err error) {
	scope = driver.FlushScope{Len: uint32(in.length), WholeRegion: in.selectivity == C.IBV_FLUSH_MR, Placement: driver.Placement(in.placement)}
	switch {
	case in.placement == 0 || in.selectivity > C.IBV_FLUSH_MR:
		err = invalid("a flush of type %#x and level %d", in.placement, in.selectivity)
	case in.length > math.MaxUint32 && !scope.WholeRegion:
		err = invalid("a flush of %d bytes; a range has less than 4 GiB", in.length)
	}
	return driver.Remote{Addr: uint64(in.address), Key: uint32(in.rkey)}, scope, err
}

func gather(parts []C.inline_part, limit int) ([]byte, error) {
	data := []byte{}
	for _, part := range parts {
		if int(part.length) > limit-len(data) {
			return nil, fmt.Errorf("the QP takes %d bytes: %w", limit, driver.ErrInlineTooLong)
		}
		data = append(data, unsafe.Slice((*byte)(unsafe.Pointer(part.address)), part.length)...)
	}
	return data, nil
}

// postList translates a list as far as it can, and posts that much. If a request
// fails either step, it is stored in *bad.
func postList[In, Out any](first *In, bad **In, translate func(*In) (Out, *In, error), post func(...Out) error) C.int {
	var (
		list       []*In
		requests   []Out
		unreadable error
	)
	for in := first; in != nil; {
		request, next, err := translate(in)
		list = append(list, in)
		if unreadable = err; err != nil {
			break
		}
		requests, in = append(requests, request), next
	}
	err := post(requests...)
	if refused, ok := errors.AsType[*driver.PostError](err); ok {
		*bad = list[refused.Index]
	} else if err == nil && unreadable != nil {
		*bad = list[len(requests)]
	}
	return errno(cmp.Or(err, unreadable))
}

//export hcasim_post_send
func hcasim_post_send(key *C.struct_ibv_qp, first *C.struct_ibv_send_wr, bad **C.struct_ibv_send_wr) C.int {
	qp, err := qps.get(key)
	if err != nil {
		return errno(err)
	}
	return postList(first, bad, func(in *C.struct_ibv_send_wr) (driver.SendWR, *C.struct_ibv_send_wr, error) {
		if in.opcode == C.IBV_WR_FLUSH {
			return driver.SendWR{}, nil, invalid("an ibv_send_wr cannot hold a flush; use ibv_wr_flush")
		}
		wr, err := qp.sendRequest(in, key.context)
		return wr, in.next, err
	}, qp.PostSend)
}

//export hcasim_post_batch
func hcasim_post_batch(key *C.struct_ibv_qp, first *C.struct_ibv_send_wr) C.int {
	qp, err := qps.get(key)
	if err != nil {
		return errno(err)
	}
	var requests []driver.SendWR
	for in := first; in != nil; in = in.next {
		wr, err := qp.sendRequest(in, key.context)
		if err != nil {
			return errno(err)
		}
		requests = append(requests, wr)
	}
	return errno(qp.PostSendAll(requests...))
}

func recvRequest(in *C.struct_ibv_recv_wr) (driver.RecvWR, *C.struct_ibv_recv_wr, error) {
	local, err := sgeList(in.sg_list, in.num_sge)
	return driver.RecvWR{ID: uint64(in.wr_id), Local: local}, in.next, err
}

//export hcasim_post_recv
func hcasim_post_recv(key *C.struct_ibv_qp, first *C.struct_ibv_recv_wr, bad **C.struct_ibv_recv_wr) C.int {
	qp, err := qps.get(key)
	if err != nil {
		return errno(err)
	}
	return postList(first, bad, recvRequest, qp.PostRecv)
}

//export hcasim_post_srq_recv
func hcasim_post_srq_recv(key *C.struct_ibv_srq, first *C.struct_ibv_recv_wr, bad **C.struct_ibv_recv_wr) C.int {
	srq, err := srqs.get(key)
	if err != nil {
		return errno(err)
	}
	return postList(first, bad, recvRequest, srq.PostRecv)
}
