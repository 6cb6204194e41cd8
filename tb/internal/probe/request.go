package probe

import (
	"bytes"
	"fmt"
	"time"

	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/internal/layout"
)

// Request is one send WQE.
type Request struct {
	QP    *QP
	Index uint16
	// Posted is when the host wrote the doorbell, and Rung when that arrived.
	Posted, Rung time.Duration
	// Pushed says that the WQE came with the doorbell.
	Pushed bool

	// Known is set once the WQE has crossed a port. The fields down to First then hold.
	Known bool
	layout.SendWQE
	SwapAdd, Compare uint64
	Bind             layout.BindWQE
	Flush            layout.FlushWQE
	QKey             uint32
	Path             layout.Path
	// SGEs holds the local buffers that are not empty and Spans their bus addresses, or Inline the payload.
	SGEs   []layout.SGE
	Spans  []Span
	Inline []byte
	// First is its first PSN. On UC and UD that is known once it has been sent.
	First Seq

	// Unreadable is set once a fetch has failed, or found another index.
	Unreadable bool
	// Sent counts the PSNs that have been sent at least once.
	Sent int
	// Finished is set by its own CQE, which gives Status, or by a later one, at Ended.
	Finished bool
	Ended    time.Duration
	Status   layout.Status
	// Early is set by an inject completion, which does not finish it.
	Early bool
	// successesBefore is its QP's count of them when it was finished.
	successesBefore int

	// packets counts the PSNs of the message itself, and psns adds that of a delivery completion.
	packets, psns int
}

func (r *Request) decode(wqe []byte) {
	r.Known, r.SendWQE, r.Path = true, layout.GetSendWQE(wqe), r.QP.Context.Path
	if r.Local() && len(wqe) >= layout.BindWQEBytes {
		r.Bind = layout.GetBindWQE(wqe)
		return
	}
	head := layout.SendWQEBytes
	switch {
	case r.QP.Context.Service == layout.ServiceUD:
		datagram := layout.GetDatagramWQE(wqe)
		r.QKey, r.Path = datagram.QKey, r.QP.Adapter.addresses.addressed(datagram.Path)
	case r.Control.Opcode == layout.WorkFlush:
		r.Flush = layout.GetFlushWQE(wqe)
	case r.Atomic() && len(wqe) >= layout.AtomicWQEBytes:
		atomic := layout.GetAtomicWQE(wqe)
		r.SwapAdd, r.Compare, head = atomic.SwapAdd, atomic.Compare, layout.AtomicWQEBytes
	}
	if r.packets = 1; !r.Atomic() && r.QP.Context.Service != layout.ServiceUD {
		r.packets = roce.Packets(int(r.Control.Length), r.QP.MTU())
	}
	if r.psns = r.packets; r.Trails() {
		r.psns++
	}
	if !r.Control.IsInline {
		r.SGEs, r.Spans = r.QP.Adapter.list(wqe[head:], r.Control.SGECount)
	} else if int(r.Control.Length) <= len(wqe)-head {
		r.Inline = bytes.Clone(wqe[head:][:r.Control.Length])
	}
}

func (r *Request) String() string {
	if !r.Known {
		return fmt.Sprintf("WQE %d", r.Index)
	}
	inline := ""
	if r.Control.IsInline {
		inline = " inline"
	}
	return fmt.Sprintf("WQE %d (%v, %d bytes%s)", r.Index, r.Control.Opcode, r.Control.Length, inline)
}

// Atomic reports whether the request is one of the two atomics.
func (r *Request) Atomic() bool {
	return r.Control.Opcode == layout.WorkCmpSwap || r.Control.Opcode == layout.WorkFetchAdd
}

// Fetches reports whether the request brings data to its local buffers.
func (r *Request) Fetches() bool { return r.Control.Opcode == layout.WorkRead || r.Atomic() }

// Confirmed reports whether the request is a FLUSH or an ATOMIC WRITE, which an empty READ response answers.
func (r *Request) Confirmed() bool {
	return r.Control.Opcode == layout.WorkFlush || r.Control.Opcode == layout.WorkAtomicWrite
}

// Trails reports whether an empty READ or a FLUSH follows the request, for a delivery completion.
func (r *Request) Trails() bool {
	return r.Control.Level == layout.LevelDelivery && !r.Fetches() && !r.Confirmed() && !r.Local()
}

// Local reports whether the request is a bind or a local invalidate, which has no packet and no PSN.
func (r *Request) Local() bool {
	return r.Control.Opcode == layout.WorkBindMW || r.Control.Opcode == layout.WorkLocalInv
}

// Loops reports whether the request is addressed to its own adapter.
func (r *Request) Loops() bool { return r.Known && !r.Local() && r.QP.Adapter.loops(r.Path) }

// Way returns where a known request goes.
func (r *Request) Way() Way { return r.QP.Adapter.Way(r.Path) }

// PSNs counts the request's PSNs, with that of the READ that asks for a delivery completion. It is 1 until the WQE is known.
func (r *Request) PSNs() int {
	if r.Local() {
		return 0
	}
	return max(r.psns, 1)
}

// End returns the PSN after the request's last.
func (r *Request) End() Seq { return r.First + Seq(r.PSNs()) }

// NeedsResponse reports whether only its own response acknowledges a PSN of the request.
func (r *Request) NeedsResponse(seq Seq) bool {
	return r.Fetches() || r.Confirmed() || int(seq-r.First) == r.packets
}

// Packet is what the transport rules fix of a request packet.
type Packet struct {
	Opcode           roce.Opcode
	Payload          int
	Solicited        bool
	Address          uint64
	RKey, Length     uint32
	SwapAdd, Compare uint64
	Imm              [4]byte
	// Placement and Selectivity are a FLUSH's.
	Placement, Selectivity uint8
}

// The bits of a FLUSH's placement.
const (
	PlaceGlobal = 1 << iota
	PlacePersistent
)

// PacketOf returns those parts of a frame.
func PacketOf(f *roce.Frame) Packet {
	p := Packet{f.Opcode, len(f.Payload), f.Solicited, f.Address, f.RKey, f.Length, f.SwapAdd, f.Compare, f.Imm, f.Placement, f.Selectivity}
	if f.Opcode == roce.ReadRequest && f.Length == 0 {
		p.Address, p.RKey = 0, 0 // nobody looks at them
	}
	return p
}

// Packet returns the packet that has the request's nth PSN.
func (r *Request) Packet(n int) Packet {
	work, offset := r.Control.Opcode, n*r.QP.MTU()
	left := int(r.Control.Length) - offset
	switch {
	case n == r.packets && r.QP.Context.DeliversByFlush && r.Control.Length > 0 && (work == layout.WorkWrite || work == layout.WorkWriteImm):
		return Packet{Opcode: roce.Flush, Address: r.RemoteAddress, RKey: r.Key, Length: r.Control.Length, Placement: PlaceGlobal}
	case work == layout.WorkFlush:
		return r.flushPacket()
	case work == layout.WorkAtomicWrite:
		return Packet{Opcode: roce.AtomicWrite, Payload: left, Address: r.RemoteAddress, RKey: r.Key, Length: r.Control.Length}
	case n == r.packets, work == layout.WorkRead && left == 0:
		return Packet{Opcode: roce.ReadRequest}
	case work == layout.WorkRead:
		return Packet{Opcode: roce.ReadRequest, Address: r.RemoteAddress + uint64(offset), RKey: r.Key, Length: uint32(left)}
	case work == layout.WorkCmpSwap:
		return Packet{Opcode: roce.CompareSwap, Address: r.RemoteAddress, RKey: r.Key, SwapAdd: r.SwapAdd, Compare: r.Compare}
	case work == layout.WorkFetchAdd:
		return Packet{Opcode: roce.FetchAdd, Address: r.RemoteAddress, RKey: r.Key, SwapAdd: r.SwapAdd, Compare: r.Compare}
	}

	last := n == r.packets-1
	p := Packet{Opcode: r.dataOpcode(n == 0, last), Payload: min(left, r.QP.MTU())}
	p.Solicited = last && r.Control.Solicited && work != layout.WorkWrite
	if p.Opcode.Has(roce.RETH) {
		p.Address, p.RKey, p.Length = r.RemoteAddress, r.Key, r.Control.Length
	}
	if p.Opcode.Has(roce.IETH) {
		p.RKey = r.Key
	}
	if p.Opcode.Has(roce.ImmDt) {
		p.Imm = r.Immediate
	}
	return p
}

func (r *Request) flushPacket() Packet {
	p := Packet{Opcode: roce.Flush, Address: r.RemoteAddress, RKey: r.Key, Length: r.Flush.Length}
	if r.Flush.Visible {
		p.Placement |= PlaceGlobal
	}
	if r.Flush.Persistent {
		p.Placement |= PlacePersistent
	}
	if r.Flush.WholeRegion {
		p.Selectivity = 1
	}
	return p
}

// dataOpcode uses the fact that the WRITE opcodes stand in the order of the SEND ones.
func (r *Request) dataOpcode(first, last bool) roce.Opcode {
	work := r.Control.Opcode
	op := roce.SendMiddle
	switch {
	case first && last && work == layout.WorkSendInv:
		op = roce.SendOnlyInvalidate
	case last && work == layout.WorkSendInv:
		op = roce.SendLastInvalidate
	case first && last:
		op = roce.SendOnly
	case first:
		op = roce.SendFirst
	case last:
		op = roce.SendLast
	}
	if last && (work == layout.WorkSendImm || work == layout.WorkWriteImm) {
		op++
	}
	if work == layout.WorkWrite || work == layout.WorkWriteImm {
		op += roce.WriteFirst
	}
	return roce.Opcode(r.QP.Context.Service)<<5 | op
}
