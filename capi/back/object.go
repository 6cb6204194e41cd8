//go:build verbs

package main

// #include "back.h"
import "C"

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"syscall"

	"github.com/hcasim/hcasim/driver"
)

// An object is what a handle names.
type object struct {
	value   io.Closer
	context *openContext
	// needs keeps alive what the driver does not know that this object uses. users counts the other way.
	needs []*object
	users int
}

// objects holds those of every kind, as the kernel does. No handle is used twice, so a stale one names nothing.
var objects = struct {
	sync.RWMutex
	contexts map[*C.struct_ibv_context]*openContext
	byHandle map[C.uint32_t]*object
	last     C.uint32_t
	// destroying is held while an object is closed, and lookups go on.
	destroying sync.Mutex
}{contexts: map[*C.struct_ibv_context]*openContext{}, byHandle: map[C.uint32_t]*object{}}

// A kind ties the verbs structs of one type to their values.
type kind[Struct any, Value io.Closer] struct {
	noun   string
	header func(*Struct) header
}

type header struct {
	context *C.struct_ibv_context
	handle  *C.uint32_t
}

var (
	pds      = newKind[*domain]("PD", func(s *C.struct_ibv_pd) header { return header{s.context, &s.handle} })
	tds      = newKind[threadDomain]("thread domain", func(s *C.struct_hcasim_td) header { return header{s.base.context, &s.handle} })
	mrs      = newKind[*region]("region", func(s *C.struct_ibv_mr) header { return header{s.context, &s.handle} })
	mws      = newKind[*driver.MW]("window", func(s *C.struct_ibv_mw) header { return header{s.context, &s.handle} })
	ahs      = newKind[*driver.AH]("address handle", func(s *C.struct_ibv_ah) header { return header{s.context, &s.handle} })
	channels = newKind[*eventQueue]("channel", func(s *C.struct_hcasim_channel) header { return header{s.base.context, &s.handle} })
	cqs      = newKind[*completionQueue]("CQ", func(s *C.struct_ibv_cq) header { return header{s.context, &s.handle} })
	srqs     = newKind[*sharedQueue]("SRQ", func(s *C.struct_ibv_srq) header { return header{s.context, &s.handle} })
	qps      = newKind[*queuePair]("QP", func(s *C.struct_ibv_qp) header { return header{s.context, &s.handle} })
	senders  = newKind[sender]("sender", func(s *C.struct_hcasimdv_sender) header { return header{s.context, &s.handle} })
)

func newKind[Value io.Closer, Struct any](noun string, header func(*Struct) header) kind[Struct, Value] {
	return kind[Struct, Value]{noun, header}
}

// add gives a struct its handle. needs has the handles of objects that must outlive it, or zeros.
func (k kind[Struct, Value]) add(s *Struct, value Value, needs ...C.uint32_t) {
	objects.Lock()
	defer objects.Unlock()
	added := &object{value: value, context: objects.contexts[k.header(s).context]}
	for _, handle := range needs {
		if needed := objects.byHandle[handle]; needed != nil {
			needed.users++
			added.needs = append(added.needs, needed)
		}
	}
	objects.last++
	objects.byHandle[objects.last], *k.header(s).handle = added, objects.last
}

// get returns the value of a struct for use in its own context.
func (k kind[Struct, Value]) get(s *Struct) (Value, error) {
	return k.find(s, k.header(s).context, syscall.EINVAL)
}

// getFor returns the value of a struct, which may be null, for use in a verb of this context.
func (k kind[Struct, Value]) getFor(context *C.struct_ibv_context, s *Struct) (value Value, err error) {
	if s == nil {
		return value, invalid("the %s is missing", k.noun)
	}
	return k.find(s, context, syscall.EINVAL)
}

func (k kind[Struct, Value]) find(s *Struct, context *C.struct_ibv_context, unknown syscall.Errno) (value Value, err error) {
	objects.RLock()
	defer objects.RUnlock()
	handle := *k.header(s).handle
	found, asker, maker := objects.byHandle[handle], objects.contexts[context], objects.contexts[k.header(s).context]
	if found == nil || asker == nil || maker == nil || found.context.file != asker.file {
		return value, fmt.Errorf("the %s with handle %d is destroyed, or not of this context: %w", k.noun, handle, unknown)
	}
	value, ok := found.value.(Value)
	if !ok {
		return value, invalid("handle %d is not that of a %s", handle, k.noun)
	}
	return value, nil
}

// destroy gives ENOENT for an unknown handle, where other verbs give EINVAL. So does Linux.
func (k kind[Struct, Value]) destroy(s *Struct) (Value, error) {
	objects.destroying.Lock()
	defer objects.destroying.Unlock()
	value, err := k.find(s, k.header(s).context, syscall.ENOENT)
	if err != nil {
		return value, err
	}
	return value, destroyHandle(*k.header(s).handle)
}

// destroyHandle succeeds even when the adapter has gone, so that a program can clean up.
func destroyHandle(handle C.uint32_t) error {
	objects.RLock()
	doomed := objects.byHandle[handle]
	users := doomed.users
	objects.RUnlock()
	if users > 0 {
		return fmt.Errorf("%d objects use the one with handle %d; destroy them first: %w", users, handle, driver.ErrBusy)
	}
	if err := doomed.value.Close(); errors.Is(err, driver.ErrBusy) {
		return err
	}
	objects.Lock()
	defer objects.Unlock()
	delete(objects.byHandle, handle)
	for _, needed := range doomed.needs {
		needed.users--
	}
	return nil
}

// destroyAll goes from the newest object to the oldest. It takes a second round
// for a PD to which an older region has been moved, and a counter that an older QP has.
func destroyAll(doomed func(*object) bool) {
	for range 2 {
		objects.RLock()
		handles := slices.DeleteFunc(slices.Sorted(maps.Keys(objects.byHandle)),
			func(handle C.uint32_t) bool { return !doomed(objects.byHandle[handle]) })
		objects.RUnlock()
		for _, handle := range slices.Backward(handles) {
			_ = destroyHandle(handle) // what another context still uses goes when that is closed
		}
	}
}
