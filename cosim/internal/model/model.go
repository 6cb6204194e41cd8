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

static const hcasim_result *open_model(const hcasim_library *l, void **model, const hcasim_options *o, const char *wave) {
	return l->open(model, o, wave);
}

static const hcasim_result *run_model(const hcasim_library *l, void *model, const hcasim_record *inputs, uint32_t count,
		const uint8_t *data, uint64_t end) {
	return l->run(model, inputs, count, data, end);
}

static int close_model(const hcasim_library *l, void *model, const char *coverage) {
	return l->close(model, coverage);
}
*/
import "C"

import (
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"sync"
	"unsafe"
)

// Never is the cycle of what will not happen.
const Never = math.MaxUint64

// Kind says what a Record is; abi.h describes each.
type Kind uint8

// The kinds of record.
const (
	PowerOn       Kind = C.HCASIM_POWER_ON
	PowerOff      Kind = C.HCASIM_POWER_OFF
	RegisterWrite Kind = C.HCASIM_REGISTER_WRITE
	RegisterRead  Kind = C.HCASIM_REGISTER_READ
	ReadData      Kind = C.HCASIM_READ_DATA
	WriteResponse Kind = C.HCASIM_WRITE_RESPONSE
	FrameIn       Kind = C.HCASIM_FRAME_IN
	ReadIssued    Kind = C.HCASIM_READ_ISSUED
	WriteIssued   Kind = C.HCASIM_WRITE_ISSUED
	FrameOut      Kind = C.HCASIM_FRAME_OUT
	Interrupt     Kind = C.HCASIM_INTERRUPT
	Settled       Kind = C.HCASIM_SETTLED
)

// The flags of a record.
const (
	Failed  uint8 = C.HCASIM_FAILED
	Stray   uint8 = C.HCASIM_STRAY
	Watched uint8 = C.HCASIM_WATCHED
	Holes   uint8 = C.HCASIM_HOLES
)

// Record is hcasim_record.
type Record struct {
	Cycle, Start, Serial, Address, Value uint64
	Length                               uint32
	dataOffset, dataBytes                uint32
	Kind                                 Kind
	Node, ID, Flags                      uint8
}

// Status is hcasim_node.
type Status struct{ Next, Evaluated, Busy, Still uint64 }

// These fail to compile if a mirror's size is not its original's.
var (
	_ [C.sizeof_hcasim_record]byte = [unsafe.Sizeof(Record{})]byte{}
	_ [C.sizeof_hcasim_node]byte   = [unsafe.Sizeof(Status{})]byte{}
)

// Output is a record from the model. Data is valid until the next Run.
type Output struct {
	Record
	Data []byte
}

// Options configures the adapters of one Model.
type Options struct {
	// Nodes has a bit for the index of each.
	Nodes              uint32
	Seed               uint64
	ClockMHz           int
	Stall, Gbps        float64
	RandomInit, NoSkip bool
	// EchoData has inputs come back with their data.
	EchoData bool
	// WavePath gets the cycles from WaveFrom up to WaveTo, if the library was built for it.
	WavePath         string
	WaveFrom, WaveTo uint64
	// CoveragePath is written by Close, if the library was built for it.
	CoveragePath string
	// Log gets what the RTL prints.
	Log io.Writer
}

// Model is some adapters of one Library. It is not safe for concurrent use.
type Model struct {
	library Library
	entries *C.hcasim_library
	handle  unsafe.Pointer
	options Options
	inputs  []Record
	data    []byte
	status  []Status
}

// Verilator's random generator is reseeded through a global.
var opening sync.Mutex

// Open loads the library, which then stays loaded, and makes adapters that are switched off.
func (l Library) Open(options Options) (*Model, error) {
	path, wave := C.CString(l.path), C.CString(options.WavePath)
	defer C.free(unsafe.Pointer(path))
	defer C.free(unsafe.Pointer(wave))
	opening.Lock()
	defer opening.Unlock()

	why := new(*C.char)
	m := &Model{library: l, options: options, entries: C.load(path, why)}
	if m.entries == nil {
		return nil, fmt.Errorf("cannot load the model (delete the file to have it rebuilt): %s", C.GoString(*why))
	}
	flag := map[bool]C.uint8_t{true: 1}
	handle, mirror := new(unsafe.Pointer), &C.hcasim_options{
		seed: C.uint64_t(options.Seed), clock_mhz: C.uint64_t(options.ClockMHz),
		wave_from: C.uint64_t(options.WaveFrom), wave_to: C.uint64_t(options.WaveTo),
		stall: C.double(options.Stall), gbps: C.double(options.Gbps), nodes: C.uint32_t(options.Nodes),
		random_init: flag[options.RandomInit], no_skip: flag[options.NoSkip], echo_data: flag[options.EchoData],
	}
	result := C.open_model(m.entries, handle, mirror, wave)
	m.handle = *handle
	m.status = unsafe.Slice((*Status)(unsafe.Pointer(result.nodes)), 16)
	if err := m.report(result); err != nil {
		return nil, errors.Join(err, m.Close())
	}
	return m, nil
}

// BeatBytes returns the width of the data ports.
func (m *Model) BeatBytes() int { return int(m.entries.beat_bytes) }

// Status returns an adapter's state after the last Run.
func (m *Model) Status(node int) Status { return m.status[node] }

// Push copies an input for the next Run.
func (m *Model) Push(record Record, data []byte) {
	record.dataOffset, record.dataBytes = uint32(len(m.data)), uint32(len(data))
	m.inputs = append(m.inputs, record)
	m.data = append(m.data, data...)
}

// Run simulates the cycles before end and appends what crossed the ports, in
// order for each adapter. After an error, only Close may be called.
func (m *Model) Run(end uint64, outputs []Output) ([]Output, error) {
	result := C.run_model(m.entries, m.handle,
		(*C.hcasim_record)(unsafe.Pointer(unsafe.SliceData(m.inputs))), C.uint32_t(len(m.inputs)),
		(*C.uint8_t)(unsafe.SliceData(m.data)), C.uint64_t(end))
	m.inputs, m.data = m.inputs[:0], m.data[:0]

	data := unsafe.Slice((*byte)(result.data), result.data_bytes)
	for _, record := range unsafe.Slice((*Record)(unsafe.Pointer(result.records)), result.record_count) {
		outputs = append(outputs, Output{record, data[record.dataOffset:][:record.dataBytes]})
	}
	return outputs, m.report(result)
}

// report passes on what the RTL printed. Before a failure, that is the assertion's own message.
func (m *Model) report(result *C.hcasim_result) error {
	if result.failure != nil {
		message := C.GoString(result.failure) + "\n" + C.GoString(result.printed)
		return errors.New(m.library.sources.Locate(strings.TrimSpace(message)))
	}
	if result.printed != nil {
		fmt.Fprint(m.options.Log, C.GoString(result.printed))
	}
	return nil
}

// Close finishes the waveform and the coverage file, and frees the adapters.
func (m *Model) Close() error {
	path := C.CString(m.options.CoveragePath)
	defer C.free(unsafe.Pointer(path))
	m.status = nil
	if C.close_model(m.entries, m.handle, path) == 0 {
		return fmt.Errorf("cannot finish %s", strings.TrimSpace(m.options.WavePath+" "+m.options.CoveragePath))
	}
	return nil
}
