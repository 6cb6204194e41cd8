//go:build verbs

package main

// #include "back.h"
//
// // Go cannot call through a pointer.
// static inline void call_log(hcasim_fi_log *log, _GoString_ reason) { log(_GoStringPtr(reason)); }
import "C"

import (
	"io"
	"math"
	"net/netip"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/hcasim/hcasim/capi/internal/ofi"
	"github.com/hcasim/hcasim/driver"
)

// This file and the others named fabric have the calls of ../fabric/back.h.

var (
	provider     atomic.Pointer[ofi.Provider]
	providerLog  *C.hcasim_fi_log
	providerLock sync.Mutex

	fids = newKind[io.Closer]("libfabric object", func(s *C.struct_hcasim_fi) header { return header{s.context, &s.handle} })
)

// fabricErrno logs the reason. A bare number, such as EAGAIN, is an ordinary answer and has none.
func fabricErrno(err error) C.int {
	if bare, ok := err.(syscall.Errno); ok || err == nil { //nolint:errorlint // as above
		return C.int(bare)
	}
	C.call_log(providerLog, err.Error()+"\x00")
	return errno(err)
}

// with calls f with the value of an object, which must be a T.
func with[T any](key *C.struct_hcasim_fi, f func(T) error) C.int {
	found, err := fids.get(key)
	if err != nil {
		return fabricErrno(err)
	}
	value, ok := found.(T)
	if !ok {
		return fabricErrno(invalid("the call does not apply to this kind of object"))
	}
	return fabricErrno(f(value))
}

// open makes an object from its parent, which then cannot be closed before it.
func open[Parent any](out, parent *C.struct_hcasim_fi, create func(Parent) (io.Closer, error)) C.int {
	return with(parent, func(from Parent) error {
		value, err := create(from)
		if err == nil {
			out.context = parent.context
			fids.add(out, value, parent.handle)
		}
		return err
	})
}

func sizeOf(size C.size_t) int { return int(min(size, math.MaxInt)) }

func addressIn(address *C.struct_hcasim_fi_address) netip.AddrPort {
	var ip [16]byte
	for i := range ip {
		ip[i] = byte(address.ip[i])
	}
	return netip.AddrPortFrom(netip.AddrFrom16(ip).Unmap(), uint16(address.port))
}

func addressOut(address netip.AddrPort) C.struct_hcasim_fi_address {
	out := C.struct_hcasim_fi_address{port: C.uint16_t(address.Port())}
	for i, b := range address.Addr().As16() {
		out.ip[i] = C.uint8_t(b)
	}
	return out
}

// The front holds a context by now, and keeps it.
//
//export hcasim_fi_start
func hcasim_fi_start(log *C.hcasim_fi_log, out *C.struct_hcasim_fi_limits) C.int {
	providerLock.Lock()
	defer providerLock.Unlock()
	providerLog = log // libfabric may have been unloaded since the last call
	if provider.Load() == nil {
		host, err := connections.Host(device)
		if err != nil {
			return fabricErrno(err)
		}
		provider.Store(ofi.New(device, host, clock.duties))
	}
	p := provider.Load()
	limits := p.Limits()
	*out = C.struct_hcasim_fi_limits{
		ipv4: addressOut(netip.AddrPortFrom(p.IP(true), 0)), ipv6: addressOut(netip.AddrPortFrom(p.IP(false), 0)),
		// The connection manager has a QP and two CQs, as an endpoint does.
		endpoints: C.size_t(max(min(limits.MaxQPs, limits.MaxCQs/2)-1, 0)), regions: C.size_t(limits.MaxMRs),
		depth: C.size_t(limits.MaxDepth), pieces: C.size_t(limits.MaxSGEs), message: C.size_t(limits.MaxMessage),
		inject: C.size_t(limits.MaxInline[driver.RC]), connection_data: ofi.MaxConnectionData,
		counters: C.size_t(limits.MaxCompCounters), immediate: C.bool(limits.Immediate), atomic_write: C.bool(limits.Flush),
	}
	return 0
}

// A plain object, which is a fabric or an alias, only keeps account of its users and its parent.
type plain struct{}

func (plain) Close() error { return nil }

// A fabric has no parent, and comes with its context.
//
//export hcasim_fi_open_plain
func hcasim_fi_open_plain(out, parent *C.struct_hcasim_fi) C.int {
	if parent == nil {
		fids.add(out, plain{})
		return 0
	}
	return open(out, parent, func(any) (io.Closer, error) { return plain{}, nil })
}

//export hcasim_fi_open_domain
func hcasim_fi_open_domain(out, fabric *C.struct_hcasim_fi, virtual C.bool) C.int {
	return open(out, fabric, func(plain) (io.Closer, error) { return provider.Load().NewDomain(bool(virtual)) })
}

//export hcasim_fi_open_region
func hcasim_fi_open_region(out, domain *C.struct_hcasim_fi, memory *C.struct_iovec, access C.uint64_t, key *C.uint64_t) C.int {
	return open(out, domain, func(d *ofi.Domain) (io.Closer, error) {
		bytes, err := bytesAt(memory.iov_base, memory.iov_len)
		if err != nil {
			return nil, err
		}
		region, err := d.Register(bytes, ofi.Flags(access))
		if err == nil {
			*key = C.uint64_t(region.Key())
		}
		return region, err
	})
}

//export hcasim_fi_close
func hcasim_fi_close(key *C.struct_hcasim_fi) C.int {
	_, err := fids.destroy(key)
	return fabricErrno(err)
}
