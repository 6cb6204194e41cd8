package roce

import (
	"fmt"
	"time"
)

// Opcode is the first byte of the BTH: a service in bits 7:5 and an operation
// in bits 4:0. RC is zero, so an operation by itself is its RC opcode, and
// UC|SendOnly is the UC one.
type Opcode uint8

// The services.
const (
	RC Opcode = 0x00
	UC Opcode = 0x20
	UD Opcode = 0x60
)

// The operations.
const (
	SendFirst Opcode = iota
	SendMiddle
	SendLast
	SendLastImm
	SendOnly
	SendOnlyImm
	WriteFirst
	WriteMiddle
	WriteLast
	WriteLastImm
	WriteOnly
	WriteOnlyImm
	ReadRequest
	ReadResponseFirst
	ReadResponseMiddle
	ReadResponseLast
	ReadResponseOnly
	Acknowledge
	AtomicAcknowledge
	CompareSwap
	FetchAdd
	_
	SendLastInvalidate
	SendOnlyInvalidate
)

// CNP is the congestion notification packet, which belongs to no service.
const CNP Opcode = 0x81

// Headers is a set of the headers that can follow the BTH.
type Headers uint8

// The extension headers, in the order in which they stand in a packet.
const (
	DETH Headers = 1 << iota
	RETH
	AtomicETH
	AETH
	AtomicAckETH
	ImmDt
	IETH
)

type operation struct {
	name        string
	headers     Headers
	first, last bool
}

var operations = [32]operation{
	SendFirst:          {"SEND First", 0, true, false},
	SendMiddle:         {"SEND Middle", 0, false, false},
	SendLast:           {"SEND Last", 0, false, true},
	SendLastImm:        {"SEND Last with Immediate", ImmDt, false, true},
	SendOnly:           {"SEND Only", 0, true, true},
	SendOnlyImm:        {"SEND Only with Immediate", ImmDt, true, true},
	WriteFirst:         {"WRITE First", RETH, true, false},
	WriteMiddle:        {"WRITE Middle", 0, false, false},
	WriteLast:          {"WRITE Last", 0, false, true},
	WriteLastImm:       {"WRITE Last with Immediate", ImmDt, false, true},
	WriteOnly:          {"WRITE Only", RETH, true, true},
	WriteOnlyImm:       {"WRITE Only with Immediate", RETH | ImmDt, true, true},
	ReadRequest:        {"READ Request", RETH, true, true},
	ReadResponseFirst:  {"READ Response First", AETH, true, false},
	ReadResponseMiddle: {"READ Response Middle", 0, false, false},
	ReadResponseLast:   {"READ Response Last", AETH, false, true},
	ReadResponseOnly:   {"READ Response Only", AETH, true, true},
	Acknowledge:        {"Acknowledge", AETH, true, true},
	AtomicAcknowledge:  {"Atomic Acknowledge", AETH | AtomicAckETH, true, true},
	CompareSwap:        {"Compare and Swap", AtomicETH, true, true},
	FetchAdd:           {"Fetch and Add", AtomicETH, true, true},
	SendLastInvalidate: {"SEND Last with Invalidate", IETH, false, true},
	SendOnlyInvalidate: {"SEND Only with Invalidate", IETH, true, true},
}

// Service returns RC, UC, UD or a value that is none of them.
func (o Opcode) Service() Opcode { return o & 0xe0 }

// Operation returns the opcode without its service.
func (o Opcode) Operation() Opcode { return o & 0x1f }

// Valid reports whether the opcode's service has its operation.
func (o Opcode) Valid() bool {
	op := o.Operation()
	switch o.Service() {
	case RC:
		return operations[op].name != ""
	case UC:
		return op <= WriteOnlyImm
	case UD:
		return op == SendOnly || op == SendOnlyImm
	default:
		return false
	}
}

// Headers returns the extension headers of a valid opcode, and none otherwise.
func (o Opcode) Headers() Headers {
	if !o.Valid() {
		return 0
	}
	headers := operations[o.Operation()].headers
	if o.Service() == UD {
		headers |= DETH
	}
	return headers
}

// Has reports whether packets with this opcode carry one of the headers.
func (o Opcode) Has(h Headers) bool { return o.Headers()&h != 0 }

// First reports whether the packet starts a message; Only packets do.
func (o Opcode) First() bool { return o.Valid() && operations[o.Operation()].first }

// Last reports whether the packet ends a message; Only packets do.
func (o Opcode) Last() bool { return o.Valid() && operations[o.Operation()].last }

// IsSend reports whether the packet is part of a SEND.
func (o Opcode) IsSend() bool { return o.within(SendFirst, SendOnlyImm) || o.Has(IETH) }

// IsWrite reports whether the packet is part of an RDMA WRITE.
func (o Opcode) IsWrite() bool { return o.within(WriteFirst, WriteOnlyImm) }

// IsReadResponse reports whether the packet is part of the answer to a READ.
func (o Opcode) IsReadResponse() bool { return o.within(ReadResponseFirst, ReadResponseOnly) }

// IsResponse reports whether a responder sends the packet.
func (o Opcode) IsResponse() bool { return o.within(ReadResponseFirst, AtomicAcknowledge) }

func (o Opcode) within(low, high Opcode) bool {
	return o.Valid() && low <= o.Operation() && o.Operation() <= high
}

func (o Opcode) String() string {
	if o == CNP {
		return "CNP"
	}
	if !o.Valid() {
		return fmt.Sprintf("opcode %#02x", uint8(o))
	}
	return [...]string{"RC ", "UC ", "", "UD "}[o>>5] + operations[o.Operation()].name
}

// Syndrome is the first byte of the AETH.
type Syndrome uint8

// The syndromes. RNRNak takes a timer code in its low five bits.
const (
	Ack               Syndrome = 0x1f // carries no credit information
	RNRNak            Syndrome = 0x20
	NakSequence       Syndrome = 0x60
	NakInvalidRequest Syndrome = 0x61
	NakRemoteAccess   Syndrome = 0x62
	NakRemoteOp       Syndrome = 0x63
)

// IsAck reports whether the syndrome is an ACK, with any credit count.
func (s Syndrome) IsAck() bool { return s&0xe0 == 0 }

// IsRNR reports whether the syndrome is a receiver-not-ready NAK.
func (s Syndrome) IsRNR() bool { return s&0xe0 == RNRNak }

// RNRDelay returns the least time that an RNR NAK tells the requester to wait.
func (s Syndrome) RNRDelay() time.Duration {
	const unit = 10 * time.Microsecond
	code := s & 0x1f
	switch code {
	case 0:
		return unit << 16
	case 1:
		return unit
	default: // 2, 3, 4, 6, 8, 12 and so on
		return unit * time.Duration(2+code&1) << (code/2 - 1)
	}
}

func (s Syndrome) String() string {
	switch {
	case s.IsAck():
		return "ACK"
	case s.IsRNR():
		return fmt.Sprintf("RNR NAK (%v)", s.RNRDelay())
	case NakSequence <= s && s <= NakRemoteOp:
		return "NAK (" + [...]string{"PSN sequence", "invalid request", "remote access", "remote operation"}[s&3] + ")"
	default:
		return fmt.Sprintf("syndrome %#02x", uint8(s))
	}
}

// AckTimeout returns the local ACK timeout for a QP's timeout attribute. Code
// 0 turns the timer off, and gives 0.
func AckTimeout(code uint8) time.Duration {
	if code == 0 {
		return 0
	}
	return 4096 * time.Nanosecond << code
}
