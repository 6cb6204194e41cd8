//go:build verbs

package main

// #include "back.h"
import "C"

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

type openContext struct {
	// file is that of the command descriptor. A context shares it, and so its objects, with those imported from it.
	file    fileID
	async   *eventQueue
	adapter *adapter
	listed  *C.struct_ibv_device
}

type fileID struct{ device, inode uint64 }

func fileOf(fd C.int) (fileID, error) {
	var stat unix.Stat_t
	if err := unix.Fstat(int(fd), &stat); err != nil {
		return fileID{}, invalid("descriptor %d: %v", fd, err)
	}
	return fileID{stat.Dev, stat.Ino}, nil
}

func contextOf(key *C.struct_ibv_context) (*openContext, error) {
	objects.RLock()
	defer objects.RUnlock()
	if found := objects.contexts[key]; found != nil {
		return found, nil
	}
	return nil, invalid("the context is closed, or was opened before a fork")
}

// openOn returns any context of a file, or nil.
func openOn(file fileID) *openContext {
	objects.RLock()
	defer objects.RUnlock()
	for _, open := range objects.contexts {
		if open.file == file {
			return open
		}
	}
	return nil
}

func addContext(context *C.struct_ibv_context, file fileID, on *adapter) error {
	async, err := events.newQueue(on, true)
	if err != nil {
		return err
	}
	context.async_fd = C.int(async.program)
	objects.Lock()
	defer objects.Unlock()
	objects.contexts[context] = &openContext{file, async, on, context.device}
	return nil
}

// No command travels on cmd_fd. It is only a name for the context.
//
//export hcasim_open_context
func hcasim_open_context(context *C.struct_ibv_context, index C.int) C.int {
	fd, err := unix.MemfdCreate("uverbs0", unix.MFD_CLOEXEC)
	if err != nil {
		return errno(fmt.Errorf("making a descriptor for the context: %w", err))
	}
	context.cmd_fd = C.int(fd)
	file, err := fileOf(context.cmd_fd)
	if err == nil {
		err = addContext(context, file, adapters[index])
	}
	if err != nil {
		err = errors.Join(err, unix.Close(fd))
	}
	return errno(err)
}

//export hcasim_import_context
func hcasim_import_context(context *C.struct_ibv_context) C.int {
	file, err := fileOf(context.cmd_fd)
	if err != nil {
		return errno(err)
	}
	origin := openOn(file)
	if origin == nil {
		return errno(unsupported("descriptor %d is not of a context of this process, and each process is a host of its own", context.cmd_fd))
	}
	context.device = origin.listed
	return errno(addContext(context, file, origin.adapter))
}

// As in the kernel, closing a context ends whatever was made from it. PDs and
// regions, which can be imported, last as long as any context of the same file.
//
//export hcasim_close_context
func hcasim_close_context(key *C.struct_ibv_context) C.int {
	objects.destroying.Lock()
	defer objects.destroying.Unlock()
	context, err := contextOf(key)
	if err != nil {
		return errno(err)
	}
	objects.Lock()
	delete(objects.contexts, key)
	objects.Unlock()

	shared := openOn(context.file) != nil
	destroyAll(func(o *object) bool {
		if !shared {
			return o.context.file == context.file
		}
		_, isDomain := o.value.(*domain)
		_, isRegion := o.value.(*region)
		return o.context == context && !isDomain && !isRegion
	})
	// These fail only if the program has closed the descriptors itself.
	_, _ = context.async.Close(), unix.Close(int(key.cmd_fd))
	return 0
}
