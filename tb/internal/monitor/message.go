package monitor

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/internal/ethernet"
	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/probe"
)

// message is a request as it reaches the responder.
type message struct {
	head, tail probe.Packet
	sourceQP   uint32
	reception  reception
	first, end probe.Seq
	whole      bool
	// number is its MSN; write counts the writes up to it.
	number, write int
	length        int
	since         time.Duration
	buffer        buffer
	pieces        pieces
	atomic        *atomic
	invalidation  *change
	// Most messages have one packet, which then needs no allocations of its own.
	only struct {
		piece
		pieces [1]*piece
		sges   [1]layout.SGE
	}

	// unsure says that a UC or UD message may have been dropped, and wantsRoom that a full CQ would be a reason.
	unsure, wantsRoom bool

	// counting says that the message is among those that a completion counter waits for.
	counting bool

	// The rest is for READs and atomics.
	*answer
}

func (m *message) String() string {
	return fmt.Sprintf("the %v of %d bytes at PSN %d", m.kind(), m.length, m.first.PSN())
}

// fetched returns the bytes that the message's response brings back.
func (m *message) fetched() int {
	if m.head.Opcode.IsConfirmed() {
		return 0
	}
	return m.length
}

// kind returns the kind of CQE that would report the message.
func (m *message) kind() layout.Entry {
	switch op := m.head.Opcode; {
	case op.IsSend():
		return layout.EntryRecv
	case op.IsWrite() && m.tail.Opcode.Has(roce.ImmDt):
		return layout.EntryWriteImm
	case op.IsWrite():
		return layout.EntryRemoteWrite
	case op == roce.ReadRequest, op == roce.Flush: // which is like an empty READ to all that counts or reports
		return layout.EntryRemoteRead
	}
	return layout.EntryRemoteAtomic
}

// reported reports whether a whole message makes a CQE.
func (m *message) reported(c *layout.QPContext) bool {
	switch m.kind() {
	case layout.EntryRecv, layout.EntryWriteImm:
		return true
	case layout.EntryRemoteWrite:
		return c.NotifyWrites
	}
	return c.NotifyReads && m.length > 0
}

// mismatch describes how a CQE differs from the message, or returns "".
func (m *message) mismatch(cqe *layout.CQE) string {
	immediate, datagram := m.tail.Opcode.Has(roce.ImmDt), m.head.Opcode.Has(roce.DETH)
	switch {
	case cqe.Kind != m.kind(), int(cqe.Length) != m.length, cqe.HasImmediate != immediate, cqe.HasGRH != datagram:
		return mismatch(
			field{"kind", cqe.Kind, m.kind()},
			field{"length", int(cqe.Length), m.length},
			field{"has_immediate", cqe.HasImmediate, immediate},
			field{"has_grh", cqe.HasGRH, datagram},
		)
	case immediate && cqe.Immediate != m.tail.Imm:
		return mismatch(field{"immediate", cqe.Immediate, m.tail.Imm})
	case cqe.HasInvalidated != m.tail.Opcode.Has(roce.IETH):
		return mismatch(field{"has_invalidated", cqe.HasInvalidated, !cqe.HasInvalidated})
	case cqe.HasInvalidated && binary.BigEndian.Uint32(cqe.Immediate[:]) != m.tail.RKey:
		return mismatch(field{"invalidated key", binary.BigEndian.Uint32(cqe.Immediate[:]), m.tail.RKey})
	case datagram && cqe.SourceQPN != m.sourceQP:
		return mismatch(field{"source QP", cqe.SourceQPN, m.sourceQP})
	case reception{cqe.GIDIndex, cqe.ServiceLevel, cqe.IPv6} != m.reception:
		return mismatch(
			field{"GID index", cqe.GIDIndex, m.reception.gidIndex},
			field{"service level", cqe.ServiceLevel, m.reception.serviceLevel},
			field{"ipv6", cqe.IPv6, m.reception.ipv6},
		)
	}
	return ""
}

// reception is what a CQE says of the way that a datagram came. It is zero for other messages.
type reception struct {
	gidIndex, serviceLevel uint8
	ipv6                   bool
}

func (n *node) receptionOf(f *roce.Frame) reception {
	index, _ := n.GIDIndex(f)
	return reception{uint8(index), f.Priority, f.DstIP.Is6()}
}

// totals counts the whole messages: all, the writes, and the READs and atomics that count.
type totals struct{ messages, writes, reads int }

// accept adds a packet to the open message, or starts one. It returns the message, and the packet's piece if it has one.
func (q *responder) accept(a *arrival, packet probe.Packet, seq probe.Seq) (*message, *piece) {
	if q.open == nil {
		q.open = q.begin(a, packet, seq)
	}
	m := q.open
	m.tail, m.end, m.whole = packet, max(m.end, seq+1), a.Opcode.Last()
	var p *piece
	if a.Opcode.IsSend() || a.Opcode.IsWrite() {
		if p = &m.only.piece; seq != m.first {
			p = new(piece)
		}
		*p = piece{buffer: m.buffer, offset: m.length, data: a.payload(), seq: seq, since: a.time}
		m.pieces.add(p)
		m.length += len(p.data)
		q.permit(a, &q.lane, p, p.data)
	}
	if a.Opcode.IsSend() {
		q.longestSend = max(q.longestSend, m.length)
	}
	if q.expected = m.end; m.whole {
		q.open = nil
		q.finish(a, m)
	}
	return m, p
}

// payload returns a copy of what the packet puts in memory.
func (a *arrival) payload() []byte {
	if !a.Opcode.Has(roce.DETH) {
		return bytes.Clone(a.Payload)
	}
	format := ethernet.FormatOf(a.raw)
	return slices.Concat(make([]byte, layout.GRHBytes-format.IPBytes()), a.raw[format.IPAt():format.UDPAt()], a.Payload)
}

func (q *responder) begin(a *arrival, head probe.Packet, seq probe.Seq) *message {
	m := &message{head: head, sourceQP: a.SrcQP, first: seq, end: seq + 1, number: q.messages + 1, since: a.time}
	m.pieces = m.only.pieces[:0]
	if head.Opcode.Has(roce.DETH) {
		m.reception = q.node.receptionOf(a.Frame)
	}
	if namesRegion(head) {
		m.only.sges[0] = layout.SGE{Address: head.Address, Length: uint32(targetBytes(head)), Key: head.RKey}
		m.buffer = buffer{m.only.sges[:], q.Context.PD, rightFor(head), q.Number}
	}
	switch {
	case head.Opcode.Has(roce.AtomicETH):
		m.length, m.atomic = atomicBytes, q.newAtomic(head)
	case head.Opcode == roce.ReadRequest:
		m.length, m.end = int(head.Length), seq+probe.Seq(roce.Packets(int(head.Length), q.MTU()))
	case head.Opcode.IsWrite():
		for len(q.unplaced) > 0 && q.unplaced[0].whole && q.unplaced[0].pieces.landed() {
			q.unplaced = rest(q.unplaced)
		}
		q.unplaced = append(q.unplaced, m)
	}
	return m
}

// finish says what must come of a message that has arrived whole.
func (q *responder) finish(a *arrival, m *message) {
	q.messages++
	q.countLater(m)
	kind := m.kind()
	switch kind {
	case layout.EntryRecv:
		if m.tail.Opcode.Has(roce.IETH) {
			m.invalidation = q.invalidation(m.tail.RKey, uint16(m.number))
			m.invalidation.propose()
		}
	case layout.EntryWriteImm, layout.EntryRemoteWrite:
		q.writes++
		m.write = q.writes
	default:
		q.reads += min(m.length, 1)
	}
	if isRecorded(m.head.Opcode) {
		q.record(a, m)
	}
	switch {
	case !m.reported(&q.Context):
	case kind == layout.EntryRemoteRead:
		q.readsDue = append(q.readsDue, m)
	default:
		q.due = append(q.due, m)
	}
}

// checkPlaced demands that the oldest writes, while owed holds, are in memory.
func (q *responder) checkPlaced(owed func(*message) bool, promise string) {
	for ; len(q.unplaced) > 0 && q.unplaced[0].whole && owed(q.unplaced[0]); q.unplaced = rest(q.unplaced) {
		m := q.unplaced[0]
		if !q.Gone && (q.Reliable() || !m.unsure && q.node.regions.doubt(m.buffer, m.since) == "") {
			q.checkLanded(m.pieces, nil, m, promise)
		}
	}
}
