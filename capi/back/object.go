//go:build verbs

package main

// #include "back.h"
import "C"

import (
	"errors"
	"io"
	"sync"

	"github.com/hcasim/hcasim/driver"
)

// A registry finds the Go object that stands behind a verbs struct.
type registry[Struct any, Object io.Closer] struct {
	noun    string
	mu      sync.RWMutex
	entries map[*Struct]entry[Object]
}

type entry[Object any] struct {
	object Object
	owner  *C.struct_ibv_context
}

func newRegistry[Struct any, Object io.Closer](noun string) *registry[Struct, Object] {
	return &registry[Struct, Object]{noun: noun, entries: map[*Struct]entry[Object]{}}
}

var (
	contexts = newRegistry[C.struct_ibv_context, *eventQueue]("context")
	channels = newRegistry[C.struct_ibv_comp_channel, *eventQueue]("completion channel")
	pds      = newRegistry[C.struct_ibv_pd, *driver.PD]("PD")
	mrs      = newRegistry[C.struct_ibv_mr, *driver.MR]("region")
	ahs      = newRegistry[C.struct_ibv_ah, *driver.AH]("address handle")
	cqs      = newRegistry[C.struct_ibv_cq, *completionQueue]("CQ")
	srqs     = newRegistry[C.struct_ibv_srq, *sharedQueue]("SRQ")
	qps      = newRegistry[C.struct_ibv_qp, *queuePair]("QP")
)

func (r *registry[Struct, Object]) add(key *Struct, owner *C.struct_ibv_context, object Object) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.entries[key] = entry[Object]{object, owner}
}

// get never looks into the struct, which may be null or freed.
func (r *registry[Struct, Object]) get(key *Struct, owner *C.struct_ibv_context) (object Object, err error) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	found, ok := r.entries[key]
	if !ok || found.owner != owner {
		return object, invalid("the %s is missing, destroyed or of another context", r.noun)
	}
	return found.object, nil
}

// destroy succeeds even when the adapter has gone, so that a program can clean up.
func (r *registry[Struct, Object]) destroy(key *Struct, owner *C.struct_ibv_context) (Object, error) {
	object, err := r.get(key, owner)
	if err != nil {
		return object, err
	}
	if err := object.Close(); errors.Is(err, driver.ErrBusy) {
		return object, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.entries, key)
	return object, nil
}

func (r *registry[Struct, Object]) destroyAll(owner *C.struct_ibv_context) (err error) {
	var keys []*Struct
	r.mu.RLock()
	for key, found := range r.entries {
		if found.owner == owner {
			keys = append(keys, key)
		}
	}
	r.mu.RUnlock()
	for _, key := range keys {
		_, failure := r.destroy(key, owner)
		err = errors.Join(err, failure)
	}
	return err
}

//export hcasim_open_context
func hcasim_open_context(context *C.struct_ibv_context) C.int {
	queue, err := events.newQueue(true)
	if err != nil {
		return errno(err)
	}
	// No command travels on cmd_fd, but programs expect to be able to duplicate it.
	context.async_fd, context.cmd_fd = C.int(queue.program), C.int(queue.program)
	contexts.add(context, context, queue)
	return 0
}

// As in the kernel, closing a context ends whatever was made from it.
//
//export hcasim_close_context
func hcasim_close_context(context *C.struct_ibv_context) C.int {
	return errno(errors.Join(
		qps.destroyAll(context), srqs.destroyAll(context), cqs.destroyAll(context), channels.destroyAll(context),
		ahs.destroyAll(context), mrs.destroyAll(context), pds.destroyAll(context), contexts.destroyAll(context)))
}
