package driver

import (
	"cmp"
	"math"

	"github.com/hcasim/hcasim/internal/layout"
)

// PostSend queues requests, with one doorbell. It stops at the first that it
// cannot queue, and returns a *PostError; those before it stand.
//
// The driver refuses only what it cannot put into a WQE. Keys, lengths and
// whether the QP's type has the operation are the adapter's to judge, and come
// back as an error completion. In SQE and ERR a post succeeds and is flushed.
func (qp *QP) PostSend(wrs ...SendWR) error { return qp.postSend(wrs, false) }

// PostSendAll is PostSend for requests that must be queued all or not at all.
func (qp *QP) PostSendAll(wrs ...SendWR) error { return qp.postSend(wrs, true) }

// SendSlots returns how many send slots a request takes: 2 for a WriteThenSend
// unless the QP has been connected with fusing, and otherwise 1.
func (qp *QP) SendSlots(op Op) int {
	if op == WriteThenSend && !qp.fused.Load() {
		return 2
	}
	return 1
}

func (qp *QP) postSend(wrs []SendWR, allOrNone bool) error {
	q := &qp.send
	q.mu.Lock()
	defer q.mu.Unlock()
	var refused error
	start, used := q.tail, 0
	for i := range wrs {
		if err := qp.checkSend(&wrs[i]); err != nil {
			refused = &PostError{Index: i, Err: err}
			break
		}
		used = qp.queue(&wrs[i])
	}
	if refused != nil && allOrNone {
		q.tail = start
	}
	if q.tail == start {
		return refused
	}
	// A push costs a register write for each word. Behind other work it would gain nothing.
	var push []byte
	if q.tail == start+1 && q.polled == start && used <= layout.LineBytes && !qp.device.config.NoDoorbellPush {
		push = q.ring.slot(start)[:(used+wordBytes-1)&^(wordBytes-1)]
	}
	return cmp.Or(doorbellError(qp.ringSendDoorbell(push)), refused)
}

func (qp *QP) ringSendDoorbell(push []byte) error {
	d := qp.device
	d.sendBell.Lock()
	defer d.sendBell.Unlock()
	if err := d.writeWords(layout.RegPush, push); err != nil {
		return err
	}
	bell := layout.SendDoorbell{QPN: qp.number, Tail: qp.send.tail, Pushed: push != nil}
	return d.bus.WriteRegister(layout.RegSendDoorbell, bell.Word())
}

func (qp *QP) checkOp(op Op, level Level) error {
	switch {
	case int(op) >= len(operations):
		return errorf(ErrInvalid, "%v cannot be posted to a send queue", op)
	case level > Delivery:
		return errorf(ErrInvalid, "completion level %d is not Transmit, Inject or Delivery", uint8(level))
	case op.traits().Immediate && !qp.device.identity.Immediate:
		return errorf(ErrUnsupported, "this adapter was built without immediate data, so it has no %v; WriteThenSend works on every build", op)
	case op.traits().Confirmed:
		return qp.device.needsFlush(op.String())
	case op.traits().IsLocal, op.traits().Invalidates:
		return qp.device.needsWindows(op.String())
	}
	return nil
}

func (qp *QP) checkSend(wr *SendWR) error {
	if qp.life.over() {
		return errQPClosed
	}
	if state := qp.knownState(); state < RTS {
		return errorf(ErrInvalid, "QP %#x is in %v and takes no sends; connect it first", qp.number, state)
	}
	if err := qp.checkOp(wr.Op, wr.Level); err != nil {
		return err
	}
	if err := qp.checkPayload(wr); err != nil {
		return err
	}
	if qp.config.Type == UD && wr.Op.traits().UD {
		if err := qp.checkDestination(&wr.To); err != nil {
			return err
		}
	}
	if slots := qp.SendSlots(wr.Op); qp.send.room() < slots {
		return qp.send.full(qp.number, slots)
	}
	return nil
}

func (qp *QP) checkPayload(wr *SendWR) error {
	switch c, op := &qp.config, wr.Op.traits(); {
	case op.IsLocal:
		return checkLocalWork(wr)
	case wr.Op == Flush:
		return checkFlush(wr)
	case wr.Inline != nil && op.Fetches:
		return errorf(ErrInvalid, "a %v has no payload to put inline", wr.Op)
	case wr.Inline != nil && len(wr.Local) > 0:
		return errorf(ErrInvalid, "a request has either Inline or Local, not both")
	case len(wr.Inline) > c.MaxInline:
		return errorf(ErrInlineTooLong, "inline data is %d bytes; this QP takes %d (create it with more SGEs or a larger MaxInline, up to %d)",
			len(wr.Inline), c.MaxInline, maxInline)
	case op.Atomic && len(wr.Local) != 1:
		return errorf(ErrInvalid, "a %v takes one SGE, of 8 bytes; this one has %d", wr.Op, len(wr.Local))
	case len(wr.Local) > c.SendSGEs:
		return errorf(ErrInvalid, "the request has %d SGEs; this QP takes %d (create it with more, up to %d)",
			len(wr.Local), c.SendSGEs, layout.MaxSGEs)
	}
	return nil
}

func (qp *QP) checkDestination(to *Destination) error {
	switch {
	case to.AH == nil:
		return errorf(ErrInvalid, "a send on a UD QP needs an address handle in To")
	case to.AH.closed.Load():
		return errorf(ErrClosed, "the address handle is closed")
	case to.AH.pd != qp.pd:
		return errorf(ErrInvalid, "the address handle belongs to another PD than the QP")
	}
	return inRange("the destination QP number", int(to.QPN), 0, maxQPN)
}

// queue writes the WQEs of a checked request, and returns the bytes used in the last.
func (qp *QP) queue(wr *SendWR) int {
	if wr.Op != WriteThenSend {
		return qp.writeWQE(wr, &operations[wr.Op])
	}
	if qp.fused.Load() {
		return qp.writeWQE(wr, &operations[WriteWithImm])
	}
	write := *wr
	write.Unsignaled, write.Solicited = true, false
	if write.Level == Delivery {
		// The send's delivery implies that of everything before it.
		write.Level = Transmit
	}
	qp.writeWQE(&write, &operations[Write])
	notice := SendWR{ID: wr.ID, Inline: write.Imm[:], Level: wr.Level, Unsignaled: wr.Unsignaled, Solicited: wr.Solicited}
	used := qp.writeWQE(&notice, &operations[Send])
	q := &qp.send
	last := q.at(q.tail - 1)
	last.op, last.length = Write, q.at(q.tail-2).length
	return used
}

// writeWQE fills the slot at the tail, and returns the bytes used.
func (qp *QP) writeWQE(wr *SendWR, op *operation) int {
	q := &qp.send
	slot, head := q.ring.slot(q.tail), layout.SendWQEBytes
	if op.work.Traits().Atomic {
		head = layout.AtomicWQEBytes
	}
	// A sum beyond 32 bits is still too long once cut, and the adapter fails it.
	length := min(putSGEs(slot[head:], wr.Local)+uint64(copy(slot[head:], wr.Inline)), math.MaxUint32)
	wqe := layout.SendWQE{
		Control: layout.WQEControl{
			Opcode: op.work, Level: layout.Level(wr.Level), Signaled: !wr.Unsignaled, Solicited: wr.Solicited, Fence: wr.Fence,
			SGECount: uint8(len(wr.Local)), IsInline: wr.Inline != nil, Index: q.tail, Length: uint32(length),
		},
		Key: wr.Remote.Key, RemoteAddress: wr.Remote.Addr,
	}
	if op.work.Traits().Immediate {
		wqe.Immediate = wr.Imm
	}
	if op.work.Traits().Invalidates {
		wqe.Key = wr.Invalidate
	}
	switch {
	case op.work.Traits().IsLocal:
		head = layout.BindWQEBytes
		qp.device.putLocalWork(slot, wqe.Control, wr)
	case op.work == layout.WorkFlush:
		putFlush(slot, wqe.Control, wr)
	case op.work == layout.WorkCmpSwap:
		(&layout.AtomicWQE{Head: wqe, SwapAdd: wr.Swap, Compare: wr.Compare}).Put(slot)
	case op.work == layout.WorkFetchAdd:
		(&layout.AtomicWQE{Head: wqe, SwapAdd: wr.Add}).Put(slot)
	case qp.config.Type == UD && wr.To.AH != nil:
		path := wr.To.AH.pathTo(wr.To.QPN)
		(&layout.DatagramWQE{Control: wqe.Control, Immediate: wqe.Immediate, QKey: wr.To.QKey, Path: path}).Put(slot)
	default:
		wqe.Put(slot)
	}
	*q.at(q.tail) = postedSend{
		id: wr.ID, length: uint32(length), op: op.completion, signaled: !wr.Unsignaled,
		early: wr.Level == Inject && wr.Inline != nil && qp.config.Type == RC && !op.work.Traits().Confirmed,
	}
	q.tail++
	return head + len(wr.Local)*layout.SGEBytes + len(wr.Inline)
}
