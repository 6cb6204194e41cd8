package driver

import (
	"cmp"

	"github.com/hcasim/hcasim/internal/layout"
)

// masks holds a set of attributes for each QP type.
type masks [UD + 1]Mask

// transition is one row of the verbs state table.
type transition struct {
	command            layout.Command
	required, optional masks
}

const (
	rcTimers       = AttrTimeout | AttrRetryCnt | AttrRNRRetry | AttrMaxRdAtomic
	rcResponder    = AttrMaxDestRdAtomic | AttrMinRNRTimer
	connectedPeer  = AttrDest | AttrPathMTU | AttrDestQPN | AttrRQPSN
	connectedInRTS = AttrCurState | AttrAccess | AttrPathMigState
	connectedInSQD = AttrPKeyIndex | AttrDest | AttrAccess | AttrPathMigState
)

var (
	inInit = masks{RC: AttrPKeyIndex | AttrPort | AttrAccess, UC: AttrPKeyIndex | AttrPort | AttrAccess, UD: AttrPKeyIndex | AttrPort | AttrQKey}
	inRTS  = masks{RC: connectedInRTS | AttrMinRNRTimer, UC: connectedInRTS, UD: AttrCurState | AttrQKey}

	transitions = map[[2]State]transition{
		{Reset, Init}: {command: layout.CommandUpdateQP, required: inInit},
		{Init, Init}:  {command: layout.CommandUpdateQP, optional: inInit},
		{Init, RTR}: {
			command:  layout.CommandStartRecv,
			required: masks{RC: connectedPeer | rcResponder, UC: connectedPeer},
			optional: masks{RC: AttrPKeyIndex | AttrAccess | AttrDeliverByFlush | AttrFuse, UC: AttrPKeyIndex | AttrAccess | AttrFuse, UD: AttrPKeyIndex | AttrQKey},
		},
		{RTR, RTS}: {
			command:  layout.CommandStartSend,
			required: masks{RC: AttrSQPSN | rcTimers, UC: AttrSQPSN, UD: AttrSQPSN},
			optional: inRTS,
		},
		{RTS, RTS}: {command: layout.CommandUpdateQP, optional: inRTS},
		{RTS, SQD}: {command: layout.CommandDrainQP, optional: masks{RC: AttrNotifyDrained, UC: AttrNotifyDrained, UD: AttrNotifyDrained}},
		{SQD, SQD}: {
			command:  layout.CommandUpdateQP,
			optional: masks{RC: connectedInSQD | AttrPort | rcTimers | rcResponder, UC: connectedInSQD, UD: AttrPKeyIndex | AttrQKey},
		},
		{SQD, RTS}: {command: layout.CommandResumeQP, optional: inRTS},
		{SQE, RTS}: {command: layout.CommandResumeQP, optional: masks{UC: AttrCurState | AttrAccess, UD: AttrCurState | AttrQKey}},
	}
)

func findTransition(from, to State) (transition, bool) {
	switch {
	case to == Reset:
		return transition{command: layout.CommandResetQP}, true
	case to == Err && from != Reset:
		return transition{command: layout.CommandFailQP}, true
	}
	t, ok := transitions[[2]State{from, to}]
	return t, ok
}

// Modify sets the attributes that mask names, by the state table of verbs. It
// refuses another transition, a missing or surplus attribute and a value out of
// range, and then changes nothing.
//
// When a move to ERR returns, the flushed completions are in their CQs. A move
// to RESET discards the QP's requests and its unpolled completions.
func (qp *QP) Modify(attr Attr, mask Mask) error {
	qp.device.control.Lock()
	defer qp.device.control.Unlock()
	if err := qp.refresh(); err != nil {
		return err
	}
	return qp.modify(attr, mask)
}

// SetState makes a transition that needs no attributes: to RESET, SQD or ERR, or
// back to RTS. A move to SQD asks for EventSQDrained.
func (qp *QP) SetState(state State) error {
	if state == SQD {
		return qp.Modify(Attr{State: SQD, NotifyDrained: true}, AttrState|AttrNotifyDrained)
	}
	return qp.Modify(Attr{State: state}, AttrState)
}

// refresh learns whether the adapter has failed the QP.
func (qp *QP) refresh() error {
	if qp.life.over() {
		return errQPClosed
	}
	if state := qp.knownState(); state == Reset || state == Init || state == Err {
		return nil
	}
	_, err := qp.queryAdapter()
	return err
}

func (qp *QP) modify(changes Attr, mask Mask) error {
	from, kind := qp.knownState(), qp.config.Type
	next := qp.attr
	next.State, next.CurState, next.NotifyDrained = from, from, false
	next, badValue := next.with(changes, mask)
	t, ok := findTransition(from, next.State)
	missing, surplus := t.required[kind]&^mask, mask&^(AttrState|t.required[kind]|t.optional[kind])
	switch {
	case !ok:
		return errorf(ErrInvalid, "QP %#x cannot go from %v to %v", qp.number, from, next.State)
	case missing != 0:
		return errorf(ErrInvalid, "%v to %v on %v also needs %v", from, next.State, kind, missing)
	case surplus != 0:
		return errorf(ErrInvalid, "%v to %v on %v does not take %v", from, next.State, kind, surplus)
	case next.CurState != from:
		return errorf(ErrInvalid, "QP %#x is in %v, not %v", qp.number, from, next.CurState)
	case badValue != nil:
		return badValue
	case qp.config.Management && mask&AttrQKey != 0 && next.QKey != layout.ManagementQKey:
		return errorf(ErrInvalid, "the Q_Key of QP 1 is %#x, not %#x", uint32(layout.ManagementQKey), next.QKey)
	case next.State == Reset:
		return cmp.Or(qp.halt(), qp.restartQueues())
	}
	if err := cmp.Or(qp.device.grants(next.Access), qp.device.collectEvents()); err != nil {
		return err
	}
	if t.command == layout.CommandDrainQP {
		qp.notifyDrained.Store(next.NotifyDrained)
	}
	next.Fuse = next.Fuse && qp.device.identity.Immediate
	next.DeliverByFlush = next.DeliverByFlush && qp.device.identity.Flush
	if err := qp.store(t.command, next); err != nil {
		return err
	}
	qp.fused.Store(next.Fuse)
	qp.enter(next.State)
	return nil
}

func (qp *QP) knownState() State { return State(qp.state.Load()) }

// enter records a state. When it returns, no post that the state forbids is under way.
func (qp *QP) enter(state State) {
	qp.send.mu.Lock()
	qp.state.Store(uint32(state))
	qp.send.mu.Unlock()
	switch {
	case qp.config.SRQ != nil:
	case qp.life.over():
		qp.recv.refuse(errQPClosed)
	case state == Reset:
		qp.recv.refuse(errRecvInReset)
	default:
		qp.recv.refuse(nil)
	}
}

var errRecvInReset = errorf(ErrInvalid, "a QP in RESET takes no receives; connect it or move it to INIT first")

// noteFailure is told of error completions and events. They matter in RTR, which
// refuses the sends that ERR must accept and flush.
func (qp *QP) noteFailure() { qp.state.CompareAndSwap(uint32(RTR), uint32(Err)) }
