package driver

import (
	"fmt"
	"time"

	"github.com/hcasim/hcasim/internal/layout"
)

// Op is what a request asks for, or what a completion reports.
type Op uint8

// The operations of a SendWR. A completion reports SendWithImm and SendWithInv as Send, and
// WriteWithImm and WriteThenSend as Write.
const (
	Send Op = iota
	SendWithImm
	Write
	WriteWithImm
	Read
	CompareSwap
	FetchAdd
	// WriteThenSend is a helper, not an operation on the wire. It queues a write
	// and a send of the four bytes of Imm, both or neither, and the receiver sees
	// an ordinary message. Success gives one completion; a failure can give two,
	// with the same ID. On a QP connected with Attr.Fuse it is one WriteWithImm.
	// See [QP.SendSlots] and [WC.Notice].
	WriteThenSend
	// SendWithInv is a Send, on RC, that also invalidates the peer's type 2 window
	// with the key Invalidate. It does not wait for earlier Reads unless it has Fence.
	SendWithInv
	// BindMW binds a memory window as Bind says, and LocalInv invalidates the type 2
	// window with the key Invalidate. They work on RC and UC and send nothing. Each
	// waits until all earlier requests have finished, and later ones wait for it.
	BindMW
	LocalInv
	// Flush, on RC, completes once the QP's earlier writes to the range that Remote and Flush name are placed.
	// The peer's QP and region must have AccessFlushGlobal.
	Flush
	// AtomicWrite, on RC, is a Write of 8 bytes to an aligned word, which is never seen in part or before
	// earlier writes. It completes once the word is visible. Like a Flush it counts towards MaxRdAtomic, and ignores Level.
	AtomicWrite
)

// The operations that only a target's completions report.
const (
	// Recv is a receive that a send has filled.
	Recv Op = 128 + iota
	// RecvRDMAWithImm is an incoming write with immediate.
	RecvRDMAWithImm
	// RemoteWrite is an incoming plain write; see Target.NotifyWrites.
	RemoteWrite
	// RemoteRead is an incoming READ; see Target.NotifyReads.
	RemoteRead
	// RemoteAtomic is an incoming atomic; see Target.NotifyReads.
	RemoteAtomic
)

// operation is what the driver knows of an Op that can be posted.
type operation struct {
	work       layout.Work
	completion Op
}

var operations = [...]operation{
	Send:          {layout.WorkSend, Send},
	SendWithImm:   {layout.WorkSendImm, Send},
	Write:         {layout.WorkWrite, Write},
	WriteWithImm:  {layout.WorkWriteImm, Write},
	Read:          {layout.WorkRead, Read},
	CompareSwap:   {layout.WorkCmpSwap, CompareSwap},
	FetchAdd:      {layout.WorkFetchAdd, FetchAdd},
	WriteThenSend: {layout.WorkWrite, Write},
	SendWithInv:   {layout.WorkSendInv, Send},
	BindMW:        {layout.WorkBindMW, BindMW},
	LocalInv:      {layout.WorkLocalInv, LocalInv},
	Flush:         {layout.WorkFlush, Flush},
	AtomicWrite:   {layout.WorkAtomicWrite, AtomicWrite},
}

func (op Op) traits() layout.WorkTraits { return operations[op].work.Traits() }

// opNames has the names that are not those of a WQE's opcode.
var opNames = map[Op]string{
	WriteThenSend: "write_send", Recv: "recv", RecvRDMAWithImm: "recv_rdma_with_imm",
	RemoteWrite: "remote_write", RemoteRead: "remote_read", RemoteAtomic: "remote_atomic",
}

// String returns a name such as "write_imm".
func (op Op) String() string {
	if name, ok := opNames[op]; ok {
		return name
	}
	if int(op) < len(operations) {
		return operations[op].work.String()
	}
	return fmt.Sprintf("op(%d)", uint8(op))
}

// Level is what a send completion promises.
type Level uint8

const (
	// Transmit promises that the peer's adapter has the message; its memory may
	// not yet. On UC and UD it promises only that the message has left.
	Transmit = Level(layout.LevelTransmit)
	// Inject promises only that the buffer is reusable. An inline request on RC
	// then completes without waiting for the peer; its slot stays held until it is
	// acknowledged, and a later failure raises EventInjectFailed. Other requests
	// complete as for Transmit.
	Inject = Level(layout.LevelInject)
	// Delivery promises that the data is visible in the peer's memory. It needs
	// RC, a MaxRdAtomic above 0, and a peer QP that allows remote reads; but see Attr.DeliverByFlush.
	Delivery = Level(layout.LevelDelivery)
)

// String returns the level's name in lower case.
func (l Level) String() string { return layout.Level(l).String() }

// SendWR is a request for a send queue. The zero value is an empty, signaled Send.
type SendWR struct {
	// ID comes back in the completion.
	ID uint64
	Op Op
	// Local is the memory to send, or to fill for a Read. An atomic takes one SGE
	// of 8 bytes, for the old value in host order.
	Local []SGE
	// Inline, if not nil, is the payload in place of Local. It is copied during
	// the post, so it needs no registration and is reusable at once.
	Inline []byte
	// Remote is the target of a write, read or atomic.
	Remote Remote
	// Imm is the immediate data: four opaque bytes in wire order.
	Imm [4]byte
	// Add is the operand of FetchAdd; Compare and Swap are those of CompareSwap.
	Add, Compare, Swap uint64
	// Invalidate is the key that a LocalInv or a SendWithInv takes back.
	Invalidate uint32
	// Bind is the operand of BindMW.
	Bind Bind
	// Flush is the operand of Flush.
	Flush FlushScope
	// To is the destination on a UD QP.
	To Destination

	Level Level
	// Unsignaled asks for no completion on success. The slot is freed when a
	// later completion of the same queue is polled.
	Unsignaled bool
	// Solicited wakes a receiver that has armed its CQ for solicited completions.
	Solicited bool
	// Fence holds the request until earlier reads and atomics have completed.
	Fence bool
}

// Destination is where a datagram goes.
type Destination struct {
	AH  *AH
	QPN uint32
	// QKey must match the destination's. With bit 31 set, the sending QP's own is used.
	QKey uint32
}

// RecvWR is a request for a receive queue.
type RecvWR struct {
	// ID comes back in the completion.
	ID uint64
	// Local is the memory to fill. A write with immediate needs none. On UD the
	// first GRHBytes take the network header.
	Local []SGE
}

// GRHBytes is the size of the header area that starts every UD receive: the
// packet's IPv6 header, or 20 zeros and its IPv4 header.
const GRHBytes = layout.GRHBytes

// Status is the outcome of a request, numbered as in verbs.
type Status uint8

// String returns the verbs name in lower case, such as "wr_flush_err".
func (s Status) String() string { return layout.Status(s).String() }

// WC is a work completion. If it has failed, only ID, Status, QPN and Time are
// sure to be set, and Op tells no more than the queue.
type WC struct {
	ID     uint64
	Status Status
	Op     Op
	// Len counts the bytes sent, received, written or read. On UD a receive's includes GRHBytes.
	Len int
	// QPN is the local QP, and SrcQPN the sender of a datagram.
	QPN, SrcQPN uint32
	// Imm is valid if HasImm is set. It never counts towards Len.
	Imm    [4]byte
	HasImm bool
	// Invalidated is valid if HasInvalidated is set: the key that the peer's SendWithInv has taken back.
	Invalidated    uint32
	HasInvalidated bool
	// HasGRH says that the buffer starts with the header area.
	HasGRH bool
	// With HasGRH: IPv6 says which header that is, GIDIndex to which of [Device.Addresses]
	// the datagram came, and ServiceLevel what priority its VLAN tag had.
	IPv6                   bool
	GIDIndex, ServiceLevel uint8
	// NoRecv marks a target's completion that used no receive, and so has no ID.
	NoRecv bool
	// Time is the adapter's clock when it made the completion.
	Time time.Duration
}

// Err returns nil for a success, and otherwise an error that names the request and its status.
func (wc WC) Err() error {
	if wc.Status == Success {
		return nil
	}
	return fmt.Errorf("request %d on QP %#x failed with %v", wc.ID, wc.QPN, wc.Status)
}

// Notice is the four bytes of a WriteThenSend, as its receiver finds them.
type Notice struct {
	Value [4]byte
	// Immediate says that they came in the completion. Otherwise they came in
	// the buffer, and look like any other message of four bytes.
	Immediate bool
}

// Notice returns the four bytes that a WriteThenSend delivered, fused or not.
// buffer is the memory of the completed receive.
func (wc WC) Notice(buffer []byte) (Notice, error) {
	const size = len(wc.Imm)
	switch {
	case wc.Status != Success:
		return Notice{}, wc.Err()
	case wc.Op == RecvRDMAWithImm:
		return Notice{Value: wc.Imm, Immediate: true}, nil
	case wc.Op != Recv || wc.HasImm || wc.HasInvalidated:
		return Notice{}, errorf(ErrInvalid, "a notice is a write with immediate or a plain message; this completion is neither")
	case wc.Len != size:
		return Notice{}, errorf(ErrInvalid, "a message of %d bytes is no notice, which has %d", wc.Len, size)
	case len(buffer) < size:
		return Notice{}, errorf(ErrInvalid, "the notice is in the receive's buffer, but only %d of its %d bytes were passed", len(buffer), size)
	}
	return Notice{Value: [size]byte(buffer)}, nil
}
