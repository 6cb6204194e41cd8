//go:build verbs

package main

// #include "back.h"
import "C"

import (
	"context"
	"io"
	"math"
	"sync"
	"unsafe"

	"github.com/hcasim/hcasim/capi/internal/ofi"
	"github.com/hcasim/hcasim/driver"
)

//export hcasim_fi_open_cq
func hcasim_fi_open_cq(out, domain *C.struct_hcasim_fi, size C.size_t) C.int {
	return open(out, domain, func(d *ofi.Domain) (io.Closer, error) { return d.NewCQ(sizeOf(size)), nil })
}

//export hcasim_fi_open_eq
func hcasim_fi_open_eq(out, fabric *C.struct_hcasim_fi) C.int {
	return open(out, fabric, func(plain) (io.Closer, error) { return provider.Load().NewEQ(), nil })
}

func entryOut(e ofi.Entry) C.struct_hcasim_fi_entry {
	return C.struct_hcasim_fi_entry{
		context: C.uintptr_t(e.Context), flags: C.uint64_t(e.Flags), length: C.uint64_t(e.Len), data: C.uint64_t(e.Data),
		error: C.int(ofi.Errno(e.Status)), status: C.int(e.Status),
	}
}

// count has the room, and gets the number of entries.
//
//export hcasim_fi_read_cq
func hcasim_fi_read_cq(key *C.struct_hcasim_fi, first *C.struct_hcasim_fi_entry, count *C.size_t) C.int {
	return with(key, func(cq *ofi.CQ) error {
		out := unsafe.Slice(first, *count)
		entries, err := cq.Read(len(out))
		for i, e := range entries {
			out[i] = entryOut(e)
		}
		*count = C.size_t(len(entries))
		return err
	})
}

//export hcasim_fi_read_cq_error
func hcasim_fi_read_cq_error(key *C.struct_hcasim_fi, out *C.struct_hcasim_fi_entry) C.int {
	return with(key, func(cq *ofi.CQ) error {
		entry, err := cq.ReadError()
		*out = entryOut(entry)
		return err
	})
}

//export hcasim_fi_signal
func hcasim_fi_signal(key *C.struct_hcasim_fi) C.int {
	return with(key, func(cq *ofi.CQ) error {
		cq.Signal()
		return nil
	})
}

func readEvent(key *C.struct_hcasim_fi, out *C.struct_hcasim_fi_event, read func(*ofi.EQ) (ofi.Event, error)) C.int {
	return with(key, func(eq *ofi.EQ) error {
		e, err := read(eq)
		*out = C.struct_hcasim_fi_event{
			kind: C.uint32_t(e.Kind), owner: C.uintptr_t(e.Owner), error: C.int(e.Err), cause: C.int(e.Cause),
			request: C.uint64_t(e.Request), remote: addressOut(e.Remote),
		}
		out.length = C.size_t(copy(unsafe.Slice((*byte)(&out.data[0]), len(out.data)), e.Data))
		return err
	})
}

//export hcasim_fi_read_eq
func hcasim_fi_read_eq(key *C.struct_hcasim_fi, room C.size_t, peek C.bool, out *C.struct_hcasim_fi_event) C.int {
	return readEvent(key, out, func(eq *ofi.EQ) (ofi.Event, error) { return eq.Read(sizeOf(room), bool(peek)) })
}

//export hcasim_fi_read_eq_error
func hcasim_fi_read_eq_error(key *C.struct_hcasim_fi, peek C.bool, out *C.struct_hcasim_fi_event) C.int {
	return readEvent(key, out, func(eq *ofi.EQ) (ofi.Event, error) { return eq.ReadError(bool(peek)) })
}

//export hcasim_fi_write_eq
func hcasim_fi_write_eq(key *C.struct_hcasim_fi, kind C.uint32_t, data unsafe.Pointer, length C.size_t) C.int {
	return with(key, func(eq *ofi.EQ) error {
		if length > C.HCASIM_FI_EVENT_BYTES {
			return invalid("the event has %d bytes, and the EQ takes %d", length, C.HCASIM_FI_EVENT_BYTES)
		}
		return withData(data, length, func(bytes []byte) error {
			eq.Write(uint32(kind), bytes)
			return nil
		})
	})
}

// size is at least 1.
//
//export hcasim_fi_explain
func hcasim_fi_explain(ofEQ C.bool, cause C.int, text *C.char, size C.size_t) C.int {
	sentence := ofi.Explain(driver.Status(min(C.uint(cause), math.MaxUint8)))
	if ofEQ {
		sentence = ofi.Cause(cause).String()
	}
	out := unsafe.Slice((*byte)(unsafe.Pointer(text)), size)
	out[copy(out[:size-1], sentence)] = 0
	return 0
}

// A waitable object has a wait descriptor.
type waitable interface {
	Descriptor() (int, error)
	TryWait() error
}

//export hcasim_fi_descriptor
func hcasim_fi_descriptor(key *C.struct_hcasim_fi, out *C.int) C.int {
	return with(key, func(w waitable) error {
		fd, err := w.Descriptor()
		*out = C.int(fd)
		return err
	})
}

//export hcasim_fi_try_wait
func hcasim_fi_try_wait(key *C.struct_hcasim_fi) C.int { return with(key, waitable.TryWait) }

// beginWait is begin for a libfabric object.
func beginWait[T any](wait *C.struct_hcasim_wait, key *C.struct_hcasim_fi, work func(context.Context, T) error) (status C.int) {
	refused := with(key, func(value T) error {
		status = begin(wait, nil, func(ctx context.Context) error { return work(ctx, value) })
		return nil
	})
	return refused | status
}

// A fabricQueue is a CQ or an EQ.
type fabricQueue interface{ Wait(context.Context) error }

// interrupts has a context.CancelFunc for each wait on a queue that is under way.
var interrupts sync.Map

//export hcasim_fi_wait
func hcasim_fi_wait(wait *C.struct_hcasim_wait, key *C.struct_hcasim_fi) C.int {
	return beginWait(wait, key, func(ctx context.Context, q fabricQueue) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		interrupts.Store(wait, cancel)
		defer interrupts.Delete(wait)
		return q.Wait(ctx)
	})
}

// The wait ends as if its time were up. ESRCH says that it has ended, or has yet to begin.
//
//export hcasim_fi_interrupt
func hcasim_fi_interrupt(wait *C.struct_hcasim_wait) C.int {
	found, _ := interrupts.Load(wait)
	cancel, ok := found.(context.CancelFunc)
	if !ok {
		return C.ESRCH
	}
	cancel()
	return 0
}

//export hcasim_fi_open_counter
func hcasim_fi_open_counter(out, domain *C.struct_hcasim_fi, bytes C.bool) C.int {
	unit := driver.CountRequests
	if bytes {
		unit = driver.CountBytes
	}
	return open(out, domain, func(d *ofi.Domain) (io.Closer, error) { return d.NewCounter(unit) })
}

//export hcasim_fi_read_counter
func hcasim_fi_read_counter(key *C.struct_hcasim_fi, errors C.bool, out *C.uint64_t) C.int {
	return with(key, func(c *ofi.Counter) error {
		*out = C.uint64_t(c.Read(bool(errors)))
		return nil
	})
}

//export hcasim_fi_change_counter
func hcasim_fi_change_counter(key *C.struct_hcasim_fi, errors, add C.bool, value C.uint64_t) C.int {
	return with(key, func(c *ofi.Counter) error { return c.Change(bool(errors), bool(add), uint64(value)) })
}

//export hcasim_fi_wait_counter
func hcasim_fi_wait_counter(wait *C.struct_hcasim_wait, key *C.struct_hcasim_fi, threshold C.uint64_t) C.int {
	return beginWait(wait, key, func(ctx context.Context, c *ofi.Counter) error { return c.WaitFor(ctx, uint64(threshold)) })
}
