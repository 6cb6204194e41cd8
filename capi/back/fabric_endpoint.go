//go:build verbs

package main

// #include "back.h"
import "C"

import (
	"fmt"
	"io"
	"math"
	"net/netip"
	"unsafe"

	"github.com/hcasim/hcasim/capi/internal/ofi"
	"github.com/hcasim/hcasim/driver"
)

// named is an endpoint, active or passive.
type named interface {
	SetName(netip.AddrPort) error
	Name() netip.AddrPort
}

// bindable is an endpoint of either kind, or a domain.
type bindable interface{ BindEQ(*ofi.EQ) error }

func queueConfig(in *C.struct_hcasim_fi_queue) ofi.QueueConfig {
	return ofi.QueueConfig{Size: sizeOf(in.size), Pieces: sizeOf(in.pieces)}
}

//export hcasim_fi_open_receives
func hcasim_fi_open_receives(out, domain *C.struct_hcasim_fi, config *C.struct_hcasim_fi_queue) C.int {
	return open(out, domain, func(d *ofi.Domain) (io.Closer, error) { return d.NewReceives(queueConfig(config)) })
}

//export hcasim_fi_open_endpoint
func hcasim_fi_open_endpoint(out, domain *C.struct_hcasim_fi, config *C.struct_hcasim_fi_endpoint) C.int {
	return open(out, domain, func(d *ofi.Domain) (io.Closer, error) {
		return d.NewEndpoint(ofi.EndpointConfig{
			Owner: uintptr(config.owner), Transmit: queueConfig(&config.transmit), Receive: queueConfig(&config.receive),
			InjectSize: sizeOf(config.inject_size), TrafficClass: uint8(config.traffic_class),
			RxCQData: bool(config.rx_cq_data), Request: uint64(config.request),
		})
	})
}

//export hcasim_fi_open_listener
func hcasim_fi_open_listener(out, fabric *C.struct_hcasim_fi, owner C.uintptr_t) C.int {
	return open(out, fabric, func(plain) (io.Closer, error) { return provider.Load().NewListener(uintptr(owner)), nil })
}

// To bind a listener to an endpoint is to hand its address over.
//
//export hcasim_fi_bind
func hcasim_fi_bind(key, other *C.struct_hcasim_fi, flags C.uint64_t) C.int {
	return with(key, func(to bindable) error {
		object, err := fids.get(other)
		if err != nil {
			return err
		}
		if eq, ok := object.(*ofi.EQ); ok {
			return to.BindEQ(eq)
		}
		if ep, ok := to.(*ofi.Endpoint); ok {
			switch object := object.(type) {
			case *ofi.CQ:
				return ep.BindCQ(object, ofi.Flags(flags))
			case *ofi.Counter:
				return ep.BindCounter(object, ofi.Flags(flags))
			case *ofi.Receives:
				return ep.BindReceives(object)
			case *ofi.Listener:
				return object.Bequeath(ep)
			}
		}
		return invalid("the endpoint cannot be bound to this kind of object")
	})
}

//export hcasim_fi_enable
func hcasim_fi_enable(key *C.struct_hcasim_fi) C.int { return with(key, (*ofi.Endpoint).Enable) }

//export hcasim_fi_set_name
func hcasim_fi_set_name(key *C.struct_hcasim_fi, name *C.struct_hcasim_fi_address) C.int {
	return with(key, func(ep named) error { return ep.SetName(addressIn(name)) })
}

//export hcasim_fi_get_name
func hcasim_fi_get_name(key *C.struct_hcasim_fi, out *C.struct_hcasim_fi_address) C.int {
	return with(key, func(ep named) error {
		*out = addressOut(ep.Name())
		return nil
	})
}

//export hcasim_fi_get_peer
func hcasim_fi_get_peer(key *C.struct_hcasim_fi, out *C.struct_hcasim_fi_address) C.int {
	return with(key, func(ep *ofi.Endpoint) error {
		peer, err := ep.Peer()
		*out = addressOut(peer)
		return err
	})
}

//export hcasim_fi_set_backlog
func hcasim_fi_set_backlog(key *C.struct_hcasim_fi, backlog C.int) C.int {
	return with(key, func(l *ofi.Listener) error { return l.SetBacklog(int(backlog)) })
}

//export hcasim_fi_listen
func hcasim_fi_listen(key *C.struct_hcasim_fi) C.int {
	return with(key, func(l *ofi.Listener) error {
		err := l.Listen()
		if name := l.Name(); err == nil && verbose {
			say(fmt.Errorf("listening at %v, port %d", name.Addr(), name.Port()))
		}
		return err
	})
}

func withData(data unsafe.Pointer, length C.size_t, f func([]byte) error) error {
	bytes, err := bytesAt(data, length)
	if err != nil {
		return err
	}
	return f(bytes)
}

//export hcasim_fi_connect
func hcasim_fi_connect(key *C.struct_hcasim_fi, to *C.struct_hcasim_fi_address, data unsafe.Pointer, length C.size_t) C.int {
	return with(key, func(ep *ofi.Endpoint) error {
		return withData(data, length, func(bytes []byte) error { return ep.Connect(addressIn(to), bytes) })
	})
}

//export hcasim_fi_accept
func hcasim_fi_accept(key *C.struct_hcasim_fi, data unsafe.Pointer, length C.size_t) C.int {
	return with(key, func(ep *ofi.Endpoint) error { return withData(data, length, ep.Accept) })
}

//export hcasim_fi_reject
func hcasim_fi_reject(request C.uint64_t, data unsafe.Pointer, length C.size_t) C.int {
	return fabricErrno(withData(data, length, func(bytes []byte) error { return provider.Load().Reject(uint64(request), bytes) }))
}

//export hcasim_fi_shutdown
func hcasim_fi_shutdown(key *C.struct_hcasim_fi) C.int { return with(key, (*ofi.Endpoint).Shutdown) }

// With nullIsEmpty, a piece without an address has no bytes, whatever its length.
func buffersOf(in *C.struct_hcasim_fi_request, nullIsEmpty bool) (buffers []ofi.Buffer, err error) {
	if limit := provider.Load().Limits().MaxSGEs; sizeOf(in.count) > limit || in.count > 0 && in.iov == nil {
		return nil, invalid("a list of %d buffers at %p; the adapter takes %d", in.count, in.iov, limit)
	}
	buffers = make([]ofi.Buffer, in.count)
	for i, piece := range unsafe.Slice(in.iov, in.count) {
		if nullIsEmpty && piece.iov_base == nil {
			continue
		}
		if buffers[i].Bytes, err = bytesAt(piece.iov_base, piece.iov_len); err != nil {
			return nil, err
		}
		if in.descriptors != nil {
			// A descriptor is a number, which Go must not take for a pointer.
			buffers[i].Descriptor = unsafe.Slice((*uintptr)(unsafe.Pointer(in.descriptors)), in.count)[i]
		}
	}
	return buffers, nil
}

//export hcasim_fi_post
func hcasim_fi_post(key *C.struct_hcasim_fi, in *C.struct_hcasim_fi_request) C.int {
	return with(key, func(ep *ofi.Endpoint) error {
		buffers, err := buffersOf(in, false)
		if err != nil {
			return err
		}
		if in.key > math.MaxUint32 {
			return invalid("the key %#x is longer than mr_key_size, which is 4", in.key)
		}
		return ep.Post(&ofi.Request{
			Op: ofi.Op(in.op), Flags: ofi.Flags(in.flags), Context: uintptr(in.context), Silent: bool(in.silent), Buffers: buffers,
			Remote: driver.Remote{Addr: uint64(in.address), Key: uint32(in.key)},
			Data:   uint32(in.data), Operand: uint64(in.operand), Compare: uint64(in.compare),
		})
	})
}

// A receiver is an endpoint or a shared receive context.
type receiver interface {
	PostRecv(buffers []ofi.Buffer, context uintptr, flags ofi.Flags) error
}

//export hcasim_fi_post_recv
func hcasim_fi_post_recv(key *C.struct_hcasim_fi, in *C.struct_hcasim_fi_request) C.int {
	return with(key, func(r receiver) error {
		// Programs post such receives for empty messages, and other providers take them.
		buffers, err := buffersOf(in, true)
		if err != nil {
			return err
		}
		return r.PostRecv(buffers, uintptr(in.context), ofi.Flags(in.flags))
	})
}
