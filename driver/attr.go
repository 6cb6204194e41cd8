package driver

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/hcasim/hcasim/internal/layout"
)

// State is a QP state, numbered as in verbs.
type State uint8

// The states. Only the adapter enters SQE, after a send error on UC or UD.
const (
	Reset = State(layout.StateReset)
	Init  = State(layout.StateInit)
	RTR   = State(layout.StateRTR)
	RTS   = State(layout.StateRTS)
	SQD   = State(layout.StateSQD)
	SQE   = State(layout.StateSQE)
	Err   = State(layout.StateErr)
)

// String returns the state's name in capitals.
func (s State) String() string { return strings.ToUpper(layout.State(s).String()) }

// Attr holds the attributes of a QP that can change. They mean what they do in verbs.
type Attr struct {
	State State
	// CurState makes Modify fail unless the QP is in this state.
	CurState State
	// NotifyDrained asks for EventSQDrained, on the way to SQD.
	NotifyDrained bool
	// Access is what the peer may do.
	Access Access
	// PKeyIndex must be 0 and Port 1: there is one partition and one port.
	PKeyIndex, Port int
	QKey            uint32
	// Dest and DestQPN name the peer.
	Dest    Address
	DestQPN uint32
	// PathMTU is in bytes: 256, 512, 1024, 2048 or 4096.
	PathMTU int
	// SQPSN and RQPSN are cut to 24 bits.
	SQPSN, RQPSN uint32
	// Timeout makes the ACK timeout 4.096 µs times 2^Timeout; 0 turns it off.
	Timeout int
	// RetryCnt and RNRRetry are from 0 to 7. An RNRRetry of 7 is endless.
	RetryCnt, RNRRetry int
	// MinRNRTimer is the code, from 0 to 31, of the wait that this QP's RNR NAKs ask for.
	MinRNRTimer int
	// MaxRdAtomic and MaxDestRdAtomic bound the outstanding reads and atomics,
	// as requester and as responder.
	MaxRdAtomic, MaxDestRdAtomic int
	// PathMigState is from 0 to 2. It is only kept: there is no path to migrate to.
	PathMigState int
	// Fuse sends WriteThenSend as one WriteWithImm, if this adapter has immediate
	// data. Give it to Modify only if the peer's has too; Connect sees to that.
	Fuse bool
	// DeliverByFlush confirms the Delivery of a write with a FLUSH in place of an empty READ, if this adapter has that.
	// The peer's QP and region must then have AccessFlushGlobal, and need not allow reads. Give it to Modify only
	// if the peer's adapter has FLUSH too; Connect sees to that.
	DeliverByFlush bool
}

// Mask says which attributes Modify sets. The bits are those of ibv_qp_attr_mask.
type Mask uint32

// Each bit stands for the field of Attr with its name.
const (
	AttrState           Mask = 1 << 0
	AttrCurState        Mask = 1 << 1
	AttrNotifyDrained   Mask = 1 << 2
	AttrAccess          Mask = 1 << 3
	AttrPKeyIndex       Mask = 1 << 4
	AttrPort            Mask = 1 << 5
	AttrQKey            Mask = 1 << 6
	AttrDest            Mask = 1 << 7
	AttrPathMTU         Mask = 1 << 8
	AttrTimeout         Mask = 1 << 9
	AttrRetryCnt        Mask = 1 << 10
	AttrRNRRetry        Mask = 1 << 11
	AttrRQPSN           Mask = 1 << 12
	AttrMaxRdAtomic     Mask = 1 << 13
	AttrMinRNRTimer     Mask = 1 << 15
	AttrSQPSN           Mask = 1 << 16
	AttrMaxDestRdAtomic Mask = 1 << 17
	AttrPathMigState    Mask = 1 << 18
	AttrDestQPN         Mask = 1 << 20
	AttrDeliverByFlush  Mask = 1 << 28
	AttrFuse            Mask = 1 << 31
)

const maxQPN, psnMask = 1<<24 - 1, 1<<24 - 1

// attribute checks one field of a request and copies it.
type attribute struct {
	bit  Mask
	name string
	set  func(to, from *Attr) error
}

func unchecked[T any](bit Mask, name string, field func(*Attr) *T) attribute {
	return attribute{bit, name, func(to, from *Attr) error {
		*field(to) = *field(from)
		return nil
	}}
}

func bounded(bit Mask, name string, low, high int, field func(*Attr) *int) attribute {
	return attribute{bit, name, func(to, from *Attr) error {
		*field(to) = *field(from)
		return inRange(name, *field(to), low, high)
	}}
}

var attributes = []attribute{
	unchecked(AttrState, "State", func(a *Attr) *State { return &a.State }),
	unchecked(AttrCurState, "CurState", func(a *Attr) *State { return &a.CurState }),
	unchecked(AttrNotifyDrained, "NotifyDrained", func(a *Attr) *bool { return &a.NotifyDrained }),
	{AttrAccess, "Access", func(to, from *Attr) error {
		to.Access = from.Access
		return to.Access.known()
	}},
	bounded(AttrPKeyIndex, "PKeyIndex", 0, 0, func(a *Attr) *int { return &a.PKeyIndex }),
	bounded(AttrPort, "Port", 1, 1, func(a *Attr) *int { return &a.Port }),
	unchecked(AttrQKey, "QKey", func(a *Attr) *uint32 { return &a.QKey }),
	{AttrDest, "Dest", func(to, from *Attr) (err error) {
		to.Dest, err = from.Dest.complete()
		return err
	}},
	{AttrDestQPN, "DestQPN", func(to, from *Attr) error {
		to.DestQPN = from.DestQPN
		return inRange("DestQPN", int(to.DestQPN), 0, maxQPN)
	}},
	{AttrPathMTU, "PathMTU", func(to, from *Attr) error {
		to.PathMTU = from.PathMTU
		return validMTU("PathMTU", to.PathMTU)
	}},
	unchecked(AttrSQPSN, "SQPSN", func(a *Attr) *uint32 { return &a.SQPSN }),
	unchecked(AttrRQPSN, "RQPSN", func(a *Attr) *uint32 { return &a.RQPSN }),
	bounded(AttrTimeout, "Timeout", 0, 31, func(a *Attr) *int { return &a.Timeout }),
	bounded(AttrRetryCnt, "RetryCnt", 0, 7, func(a *Attr) *int { return &a.RetryCnt }),
	bounded(AttrRNRRetry, "RNRRetry", 0, 7, func(a *Attr) *int { return &a.RNRRetry }),
	bounded(AttrMinRNRTimer, "MinRNRTimer", 0, 31, func(a *Attr) *int { return &a.MinRNRTimer }),
	bounded(AttrMaxRdAtomic, "MaxRdAtomic", 0, layout.MaxReads, func(a *Attr) *int { return &a.MaxRdAtomic }),
	bounded(AttrMaxDestRdAtomic, "MaxDestRdAtomic", 0, layout.MaxReads, func(a *Attr) *int { return &a.MaxDestRdAtomic }),
	bounded(AttrPathMigState, "PathMigState", 0, 2, func(a *Attr) *int { return &a.PathMigState }),
	unchecked(AttrDeliverByFlush, "DeliverByFlush", func(a *Attr) *bool { return &a.DeliverByFlush }),
	unchecked(AttrFuse, "Fuse", func(a *Attr) *bool { return &a.Fuse }),
}

// String joins the names of the attributes with "|".
func (m Mask) String() string {
	var names []string
	for _, a := range attributes {
		if m&a.bit != 0 {
			names = append(names, a.name)
			m &^= a.bit
		}
	}
	if m != 0 || names == nil {
		names = append(names, fmt.Sprintf("%#x", uint32(m)))
	}
	return strings.Join(names, "|")
}

// with returns a with the attributes in mask taken from changes.
func (a Attr) with(changes Attr, mask Mask) (Attr, error) {
	var err error
	for _, attribute := range attributes {
		if mask&attribute.bit != 0 {
			err = cmp.Or(err, attribute.set(&a, &changes))
		}
	}
	a.SQPSN &= psnMask
	a.RQPSN &= psnMask
	return a, err
}

func validMTU(what string, mtu int) error {
	if mtu < 256 || mtu > maxMTU || mtu&(mtu-1) != 0 {
		return errorf(ErrInvalid, "%s is %d; it must be 256, 512, 1024, 2048 or 4096", what, mtu)
	}
	return nil
}
