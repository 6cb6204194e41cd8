package model

// #include "abi.h"
import "C"

import "unsafe"

const (
	// MaxNodes bounds the index of an adapter.
	MaxNodes = C.HCASIM_MAX_NODES
	// DMAIDs is the number of AXI IDs in each direction.
	DMAIDs = C.HCASIM_DMA_IDS
)

// Kind says what a Record is; abi.h describes each.
type Kind uint8

// The kinds of record.
const (
	PowerOn       Kind = C.HCASIM_POWER_ON
	PowerOff      Kind = C.HCASIM_POWER_OFF
	Hold          Kind = C.HCASIM_HOLD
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
	printed       Kind = C.HCASIM_PRINTED
)

// The flags of a record.
const (
	Failed  uint8 = C.HCASIM_FAILED
	Stray   uint8 = C.HCASIM_STRAY
	Watched uint8 = C.HCASIM_WATCHED
	Holes   uint8 = C.HCASIM_HOLES
	OneBeat uint8 = C.HCASIM_ONE_BEAT
)

// The channels, as the ID of a Hold.
const (
	LiteB   uint8 = C.HCASIM_LITE_B
	DMAAW   uint8 = C.HCASIM_DMA_AW
	DMAW    uint8 = C.HCASIM_DMA_W
	DMAB    uint8 = C.HCASIM_DMA_B
	DMAAR   uint8 = C.HCASIM_DMA_AR
	DMAR    uint8 = C.HCASIM_DMA_R
	LinkIn  uint8 = C.HCASIM_LINK_IN
	LinkOut uint8 = C.HCASIM_LINK_OUT
)

// Record is hcasim_record: a burst, frame or register access on its way to or from an adapter.
type Record struct {
	Cycle, Start, Serial, Address, Value uint64
	Length                               uint32
	dataOffset, dataBytes                uint32
	Kind                                 Kind
	Node, ID, Flags                      uint8
}

// Status is the start of hcasim_node.
type Status struct{ Cycle, Next, Evaluated, Busy, Still, Helped uint64 }

// These fail to compile if a mirror's size is not its original's.
var (
	_ [C.sizeof_hcasim_record]byte                   = [unsafe.Sizeof(Record{})]byte{}
	_ [unsafe.Offsetof(C.hcasim_node{}.records)]byte = [unsafe.Sizeof(Status{})]byte{}
)

// Output is a record from an adapter. Both parts are valid until the next Run.
type Output struct {
	*Record
	Data []byte
}
