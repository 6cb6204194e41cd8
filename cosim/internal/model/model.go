// Package model builds the RTL together with the C++ models of its ports, loads
// the result, and runs it. The C++ does only what must be done every cycle: it
// takes and gives whole bursts, frames and register accesses as records.
package model

/*
#cgo CFLAGS: -Wall -Werror
#cgo LDFLAGS: -ldl
#include <dlfcn.h>
#include <stdlib.h>
#include "abi.h"

// dlerror is per thread, so one call does it all.
static const hcasim_library *load(const char *path, const char **error) {
	void *object = dlopen(path, RTLD_NOW | RTLD_LOCAL);
	const hcasim_library *library = object ? dlsym(object, "hcasim_entry_points") : NULL;
	*error = library ? NULL : dlerror();
	return library;
}

static const char *open_model(const hcasim_library *l, void **model, const hcasim_node **nodes, const hcasim_options *o,
		const char *wave) {
	return l->open(model, nodes, o, wave);
}

static const char *run_model(const hcasim_library *l, void *model, const hcasim_record *inputs, uint32_t count,
		const uint8_t *data, uint64_t end) {
	return l->run(model, inputs, count, data, end);
}

static const char *finish_model(const hcasim_library *l, void *model, const char *coverage) {
	return l->finish(model, coverage);
}

static void close_model(const hcasim_library *l, void *model) { l->close(model); }
*/
import "C"

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"syscall"
	"unsafe"

	"github.com/hcasim/hcasim/internal/ethernet"
)

// model is the adapters of one Library.
type model struct {
	library Library
	// members has the index of each.
	members                []int
	wavePath, coveragePath string

	entries *C.hcasim_library
	handle  unsafe.Pointer
	nodes   *[MaxNodes]C.hcasim_node
	inputs  []Record
	data    []byte
}

// Verilator's random generator is reseeded through a global.
var opening sync.Mutex

// open loads the library, which then stays loaded, and makes adapters that are switched off.
func (m *model) open(options Options) error {
	path, wave := C.CString(m.library.path), C.CString(m.wavePath)
	defer C.free(unsafe.Pointer(path))
	defer C.free(unsafe.Pointer(wave))
	opening.Lock()
	defer opening.Unlock()

	why := new(*C.char)
	if m.entries = C.load(path, why); m.entries == nil {
		return fmt.Errorf("cannot load the model: %s", C.GoString(*why))
	}
	flag := map[bool]C.uint8_t{true: 1}
	mirror := &C.hcasim_options{
		seed: C.uint64_t(options.Seed), clock_mhz: C.uint64_t(options.Clock),
		wave_from: C.uint64_t(options.WaveFrom), wave_to: C.uint64_t(options.WaveTo),
		stall: C.double(options.Stall), frame_overhead_bytes: ethernet.OverheadBytes,
		threads:     C.uint32_t(max(options.Threads, 1)),
		random_init: flag[options.RandomInit], no_skip: flag[options.NoSkip], echo_data: flag[options.EchoData],
	}
	for _, node := range m.members {
		mirror.nodes |= 1 << node
		mirror.gbps[node] = C.double(options.Gbps[node])
	}
	handle, nodes := new(unsafe.Pointer), new(*C.hcasim_node)
	err := errorOf(C.open_model(m.entries, handle, nodes, mirror, wave))
	m.handle, m.nodes = *handle, (*[MaxNodes]C.hcasim_node)(unsafe.Pointer(*nodes))
	if err != nil && m.handle != nil {
		m.free()
	}
	return err
}

func errorOf(trouble *C.char) error {
	if trouble == nil {
		return nil
	}
	if text := C.GoString(trouble); text != C.HCASIM_NO_MEMORY {
		return errors.New(text)
	}
	return fmt.Errorf("the adapters' model: %w", syscall.ENOMEM)
}

func (m *model) beatBytes() int { return int(m.entries.beat_bytes) }

func (m *model) status(node int) Status { return *(*Status)(unsafe.Pointer(&m.nodes[node])) }

func (m *model) failure(node int) error { return errorOf(m.nodes[node].failure) }

// push copies an input for the next run.
func (m *model) push(record Record, data []byte) {
	record.dataOffset, record.dataBytes = uint32(len(m.data)), uint32(len(data))
	m.inputs = append(m.inputs, record)
	m.data = append(m.data, data...)
}

// run simulates the cycles before end, and appends what crossed the ports, adapter by adapter.
func (m *model) run(end uint64, outputs []Output) ([]Output, error) {
	trouble := C.run_model(m.entries, m.handle,
		(*C.hcasim_record)(unsafe.Pointer(unsafe.SliceData(m.inputs))), C.uint32_t(len(m.inputs)),
		(*C.uint8_t)(unsafe.SliceData(m.data)), C.uint64_t(end))
	m.inputs, m.data = m.inputs[:0], m.data[:0]
	if trouble != nil {
		return outputs, errorOf(trouble)
	}
	for _, index := range m.members {
		node := &m.nodes[index]
		data := unsafe.Slice((*byte)(node.data), node.data_bytes)
		records := unsafe.Slice((*Record)(unsafe.Pointer(node.records)), node.record_count)
		for i := range records {
			outputs = append(outputs, Output{&records[i], data[records[i].dataOffset:][:records[i].dataBytes]})
		}
	}
	return outputs, nil
}

// close finishes the waveform and the coverage file, and frees the adapters.
func (m *model) close() error {
	if m.handle == nil {
		return nil
	}
	path := C.CString(m.coveragePath)
	defer C.free(unsafe.Pointer(path))
	err := errorOf(C.finish_model(m.entries, m.handle, path))
	m.free()
	return cmp.Or(err, m.checkFiles())
}

func (m *model) free() {
	C.close_model(m.entries, m.handle)
	m.handle, m.nodes = nil, nil
}
