package driver

import "cmp"

// Endpoint is what a peer must be told in order to connect to a QP.
type Endpoint struct {
	Address Address
	QPN     uint32
	// Immediate and Flush are capability flags of the QP's adapter.
	Immediate, Flush bool
}

// Endpoint describes the QP to a peer.
func (qp *QP) Endpoint() Endpoint {
	return Endpoint{Address: qp.device.Address(), QPN: qp.Number(), Immediate: qp.device.identity.Immediate, Flush: qp.device.identity.Flush}
}

// DefaultAttr returns the customary attributes for Connect: every access right,
// MTU 1024, PSNs of 0, a 67 ms timeout with 7 retries, endless RNR retries
// 0.64 ms apart, 16 reads each way, and Q_Key 0x11111111.
func DefaultAttr() Attr {
	return Attr{
		Access: AccessAll, Port: 1, QKey: 0x11111111, PathMTU: 1024,
		Timeout: 14, RetryCnt: 7, RNRRetry: 7, MinRNRTimer: 12, MaxRdAtomic: 16, MaxDestRdAtomic: 16,
	}
}

// Connect takes the QP from RESET or INIT to RTS, with the attributes that apply
// to its type. Dest and DestQPN come from peer, which a UD QP ignores, and Fuse
// holds only if both adapters have immediate data, and DeliverByFlush if both have FLUSH. A bad attribute changes nothing.
func (qp *QP) Connect(peer Endpoint, attr Attr) error {
	qp.device.control.Lock()
	defer qp.device.control.Unlock()
	if qp.life.over() {
		return errQPClosed
	}
	if state := qp.knownState(); state != Reset && state != Init {
		return errorf(ErrInvalid, "QP %#x is in %v; move it to RESET before connecting it again", qp.number, state)
	}
	attr.Dest, attr.DestQPN = peer.Address, peer.QPN
	attr.Port, attr.Fuse = cmp.Or(attr.Port, 1), attr.Fuse && peer.Immediate
	attr.DeliverByFlush = attr.DeliverByFlush && peer.Flush

	kind := qp.config.Type
	toRTR := transitions[[2]State{Init, RTR}]
	steps := []Mask{
		inInit[kind],
		toRTR.required[kind] | toRTR.optional[kind]&(AttrFuse|AttrDeliverByFlush),
		transitions[[2]State{RTR, RTS}].required[kind],
	}
	final, err := qp.attr.with(attr, steps[0]|steps[1]|steps[2])
	if err == nil {
		_, err = qp.device.wayTo(final.Dest)
	}
	if err != nil {
		return err
	}
	for i, state := range []State{Init, RTR, RTS} {
		attr.State = state
		if err := qp.modify(attr, AttrState|steps[i]); err != nil {
			return err
		}
	}
	return nil
}

// Connect joins two QPs of one type, on one adapter or two. attr is as a sees
// it: b gets the PSNs, and the two bounds on reads, the other way round.
func Connect(a, b *QP, attr Attr) error {
	if a.config.Type != b.config.Type {
		return errorf(ErrInvalid, "a QP of type %v cannot be connected to one of type %v", a.config.Type, b.config.Type)
	}
	if err := a.Connect(b.Endpoint(), attr); err != nil || a == b {
		return err
	}
	attr.SQPSN, attr.RQPSN = attr.RQPSN, attr.SQPSN
	attr.MaxRdAtomic, attr.MaxDestRdAtomic = attr.MaxDestRdAtomic, attr.MaxRdAtomic
	return b.Connect(a.Endpoint(), attr)
}
