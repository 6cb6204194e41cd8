package roce

import (
	"fmt"
	"time"

	"github.com/hcasim/hcasim/internal/layout"
)

// Opcode is the first byte of the BTH: a service in bits 7:5 and an operation
// in bits 4:0. RC is zero, so an operation by itself is its RC opcode, and
// UC|SendOnly is the UC one.
type Opcode uint8

// The services.
const (
	RC = Opcode(layout.ServiceRC) << 5
	UC = Opcode(layout.ServiceUC) << 5
	UD = Opcode(layout.ServiceUD) << 5
)

// CNP is the congestion notification packet, which belongs to no service.
const CNP Opcode = 0x81

// Headers is a set of the headers that can follow the BTH.
type Headers uint8

// The extension headers, in the order in which they stand in a packet, except that the FETH comes first.
const (
	DETH Headers = 1 << iota
	RETH
	AtomicETH
	AETH
	AtomicAckETH
	ImmDt
	IETH
	FETH
)

// Service returns RC, UC, UD or a value that is none of them.
func (o Opcode) Service() Opcode { return o & 0xe0 }

// Operation returns the opcode without its service.
func (o Opcode) Operation() Opcode { return o & 0x1f }

// Valid reports whether the opcode's service has its operation.
func (o Opcode) Valid() bool { return o.traits() != layout.OpTraits{} }

// traits returns none for an opcode that is not valid.
func (o Opcode) traits() layout.OpTraits {
	t := layout.Op(o).Traits()
	if s := o.Service(); s == RC && t.RC || s == UC && t.UC || s == UD && t.UD {
		return t
	}
	return layout.OpTraits{}
}

var headersOf = func() (headers [256]Headers) {
	for i := range headers {
		o := Opcode(i)
		t := o.traits()
		for position, has := range []bool{t.UD && o.Service() == UD, t.RETH, t.Atomic, t.AETH, t.AtomicAck, t.Immediate, t.IETH, t.FETH} {
			headers[o] |= Headers(bit(has, position))
		}
	}
	return headers
}()

// Headers returns the extension headers of a valid opcode, and none otherwise.
func (o Opcode) Headers() Headers { return headersOf[o] }

// Has reports whether packets with this opcode carry one of the headers.
func (o Opcode) Has(h Headers) bool { return o.Headers()&h != 0 }

// First reports whether the packet starts a message; Only packets do.
func (o Opcode) First() bool { return o.traits().First }

// Last reports whether the packet ends a message; Only packets do.
func (o Opcode) Last() bool { return o.traits().Last }

// IsSend reports whether the packet is part of a SEND.
func (o Opcode) IsSend() bool { return o.traits().Send }

// IsWrite reports whether the packet is part of an RDMA WRITE.
func (o Opcode) IsWrite() bool { return o.traits().Write }

// IsConfirmed reports whether the packet is a FLUSH or an ATOMIC WRITE, which an empty READ response answers.
func (o Opcode) IsConfirmed() bool { return o.traits().Confirmed }

// IsReadResponse reports whether the packet is part of the answer to a READ.
func (o Opcode) IsReadResponse() bool { return o.traits().Data }

// IsResponse reports whether a responder sends the packet.
func (o Opcode) IsResponse() bool { return o.traits().Response }

func (o Opcode) String() string {
	if o == CNP {
		return "CNP"
	}
	if !o.Valid() {
		return fmt.Sprintf("opcode %#02x", uint8(o))
	}
	return [...]string{"RC ", "UC ", "", "UD "}[o>>5] + operationNames[o.Operation()]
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
