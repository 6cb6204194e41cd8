package monitor

import (
	"fmt"
	"slices"

	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/probe"
)

// A refusal is a reason to fail an RC request, or to drop a UC or UD one.
type refusal struct {
	seq probe.Seq
	nak roce.Syndrome
	// event reports it, unless inReceive says that a receive's CQE does.
	event     layout.Event
	inReceive bool
	why       string
	key       uint32
	// lacksWindows marks the refusal of a SEND with Invalidate by an adapter that has had no window.
	lacksWindows bool
	// certain is clear if the adapter may also accept the packet.
	certain bool
}

// A verdict is what the transport rules say of a request packet that is next in sequence.
type verdict struct {
	*refusal
	// A packet that takes a receive, or a place in the CQ, waits for that before its length and key are looked at.
	takes, notifies bool
}

func invalid(event layout.Event, format string, args ...any) *refusal {
	return &refusal{nak: roce.NakInvalidRequest, event: event, why: fmt.Sprintf(format, args...), certain: true}
}

// judge applies the rules in their order. open is the message that is under way, or nil.
func (q *queue) judge(c *layout.QPContext, p probe.Packet, open *message) verdict {
	op, immediate := p.Opcode, p.Opcode.Has(roce.ImmDt)
	atomic, read, flush := op.Has(roce.AtomicETH), op == roce.ReadRequest, op == roce.Flush
	switch {
	case !op.Valid() || immediate && !q.Adapter.Identity.Immediate || op.IsConfirmed() && !q.Adapter.Identity.Flush:
		return verdict{refusal: invalid(layout.EventQPReqErr, "the QP does not know %v", op)}
	case op.Has(roce.IETH) && !q.node.takesInvalidations():
		r := invalid(layout.EventQPReqErr, "the adapter has had no window, and does not know %v", op)
		r.lacksWindows = true
		return verdict{refusal: r}
	case op.First() && open != nil:
		return verdict{refusal: invalid(layout.EventQPReqErr, "%v comes within another message", op)}
	case !op.First() && (open == nil || op.IsSend() != open.head.Opcode.IsSend()):
		return verdict{refusal: invalid(layout.EventQPReqErr, "%v has no first packet", op)}
	case op.IsWrite() && !c.RemoteWrite, read && !c.RemoteRead, atomic && !c.RemoteAtomic, flush && !c.RemoteFlush, op == roce.AtomicWrite && !c.RemoteAtomicWrite:
		return verdict{refusal: invalid(layout.EventQPAccessErr, "the QP does not allow %s", rightFor(p))}
	case flush && (p.Placement != probe.PlaceGlobal || p.Selectivity > 1):
		return verdict{refusal: invalid(layout.EventQPAccessErr, "the adapter has no FLUSH of placement %#x and selectivity %d", p.Placement, p.Selectivity)}
	case isRecorded(op) && c.MaxDestRdAtomic == 0:
		return verdict{refusal: invalid(layout.EventQPAccessErr, "its max_dest_rd_atomic is 0")}
	}

	v := verdict{takes: op.IsSend() && op.First() || op.IsWrite() && immediate && !c.ImmWithoutRecv}
	switch {
	case op.IsWrite():
		v.notifies = op.Last() && (immediate && c.ImmWithoutRecv || !immediate && c.NotifyWrites)
	case !op.IsSend():
		v.notifies = c.NotifyReads && (atomic || read && p.Length > 0)
	}
	head, left := p, int(p.Length)
	if open != nil {
		head, left = open.head, int(open.head.Length)-open.length
	}
	if why := badLength(p, left, 128<<c.MTU); why != "" {
		v.refusal = invalid(layout.EventQPAccessErr, "%s", why)
	} else if op.Has(roce.IETH) {
		v.refusal = q.judgeInvalidation(p.RKey, q.recv.messages+1)
	} else if namesRegion(head) {
		b := q.target(head)
		if why := q.node.regions.denial(b, b.sges[0]); why != "" {
			v.refusal = refusedKey(why, head.RKey, v.takes)
		} else if op == roce.AtomicWrite && slices.ContainsFunc(q.node.regions.spans(b, 0, atomicBytes), isMisaligned) {
			v.refusal = refusedKey("its word is not aligned on the bus", head.RKey, false)
		}
	}
	return v
}

func isMisaligned(word probe.Span) bool { return word.Address%atomicBytes != 0 }

// badLength judges a packet's payload. Of a WRITE, left bytes have not come yet.
func badLength(p probe.Packet, left, mtu int) string {
	op := p.Opcode
	switch data := op.IsSend() || op.IsWrite(); {
	case !data && p.Payload > 0:
		return fmt.Sprintf("%v has a payload", op)
	case op == roce.Flush:
	case op == roce.AtomicWrite && (p.Payload != atomicBytes || p.Length != atomicBytes):
		return fmt.Sprintf("%v has %d bytes and names %d, not 8", op, p.Payload, p.Length)
	case (op.Has(roce.AtomicETH) || op == roce.AtomicWrite) && p.Address%atomicBytes != 0:
		return fmt.Sprintf("the atomic's address %#x is not a multiple of 8", p.Address)
	case op.Has(roce.RETH) && p.Length > layout.MaxMessageBytes:
		return fmt.Sprintf("a message of %d bytes is too long", p.Length)
	case !data:
	case p.Payload > mtu, !op.Last() && p.Payload < mtu, !op.First() && p.Payload == 0:
		return fmt.Sprintf("%v has %d bytes, and the MTU is %d", op, p.Payload, mtu)
	case op.IsWrite() && (p.Payload > left || op.Last() != (p.Payload == left)):
		return fmt.Sprintf("%v has %d bytes, and %d of the write are left", op, p.Payload, left)
	}
	return ""
}

// targetBytes is the length of the remote memory that a message's first packet names.
func targetBytes(head probe.Packet) int {
	if head.Opcode.Has(roce.AtomicETH) {
		return atomicBytes
	}
	return int(head.Length)
}

// namesRegion reports whether the key in a message's first packet is looked at.
func namesRegion(head probe.Packet) bool { return targetBytes(head) > 0 || head.Opcode == roce.Flush }

// target returns the memory that a message's first packet names.
func (q *queue) target(head probe.Packet) buffer {
	return q.remote(head.RKey, head.Address, targetBytes(head), rightFor(head))
}

// isRecorded reports whether a request has a response of its own, and counts towards max_dest_rd_atomic.
func isRecorded(op roce.Opcode) bool {
	return op == roce.ReadRequest || op.Has(roce.AtomicETH) || op.IsConfirmed()
}

func rightFor(head probe.Packet) right {
	switch op := head.Opcode; {
	case op == roce.Flush && head.Selectivity == 1:
		return flushRegion
	case op == roce.Flush:
		return flushRange
	case op.IsWrite():
		return remoteWrite
	case op == roce.ReadRequest:
		return remoteRead
	}
	return remoteAtomic
}

// flaw returns the status with which a send WQE must fail before any packet, and why.
func (q *queue) flaw(r *probe.Request) (layout.Status, string) {
	c, work := r.Control, r.Control.Opcode
	slot, head := layout.LineBytes<<q.Context.SQLogLines, layout.SendWQEBytes
	if r.Atomic() {
		head = layout.AtomicWQEBytes
	}
	asks := r.Fetches() || r.Confirmed() || r.Trails()
	ofWindows := q.Adapter.Identity.Windows && (r.Local() || work == layout.WorkSendInv)
	var why string
	switch ud := q.Context.Service == layout.ServiceUD; {
	case work > layout.WorkFetchAdd && !ofWindows && (!r.Confirmed() || !q.Adapter.Identity.Flush) || c.Level > layout.LevelDelivery:
		why = "the WQE has an unknown opcode or level"
	case (work == layout.WorkSendImm || work == layout.WorkWriteImm) && !q.Adapter.Identity.Immediate:
		why = "the adapter has no immediate data"
	case asks && !q.Reliable(), ud && (work <= layout.WorkWriteImm || r.Local()), work == layout.WorkSendInv && !q.Reliable():
		why = fmt.Sprintf("%v does not have this operation", q.Context.Service)
	case asks && q.Context.MaxRdAtomic == 0 && r.Sent == 0:
		why = "max_rd_atomic is 0"
	case (r.Local() || work == layout.WorkFlush) && (c.IsInline || c.SGECount > 0 || c.Length > 0):
		why = "it has a payload"
	case c.IsInline && (r.Fetches() || c.SGECount > 0 || int(c.Length) > slot-head):
		why = "its inline data does not fit the WQE"
	case !c.IsInline && (c.SGECount > layout.MaxSGEs || int(c.SGECount)*layout.SGEBytes > slot-head):
		why = "its SGEs do not fit the WQE"
	case c.Length > layout.MaxMessageBytes, ud && int(c.Length) > q.MTU():
		return layout.StatusLocLenErr, fmt.Sprintf("a message of %d bytes is too long", c.Length)
	case (r.Atomic() || work == layout.WorkAtomicWrite) && c.Length != atomicBytes:
		return layout.StatusLocLenErr, fmt.Sprintf("an atomic takes 8 bytes, not %d", c.Length)
	default:
		return layout.StatusSuccess, ""
	}
	return layout.StatusLocQPOpErr, why
}
