package driver

import "github.com/hcasim/hcasim/internal/layout"

const maxInline = layout.MaxWQELines*layout.LineBytes - layout.SendWQEBytes

// InlineLimit returns the inline limit of a QP of any type that is created with
// these values of SendSGEs and MaxInline, or 0 if they are beyond the device's.
//
// Inline data stands where the SGEs would, so the limit is the WQE's size less
// its 32-byte head. The size is 32 + max(16 × sges, inline), rounded up to a
// power of two from 64 to 1024.
func InlineLimit(sges, inline int) int {
	if sges < 0 || sges > layout.MaxSGEs || inline < 0 || inline > maxInline {
		return 0
	}
	return wqeSize(layout.SendWQEBytes+max(sges*layout.SGEBytes, inline)) - layout.SendWQEBytes
}

// MaxInline returns the most inline data that a request like wr can carry on
// this QP, whatever payload wr has now. It is 0 for a request without a payload. The
// error is for a request that the QP cannot carry out at any size.
func (qp *QP) MaxInline(wr SendWR) (int, error) {
	if err := qp.checkOp(wr.Op, wr.Level); err != nil {
		return 0, err
	}
	op, kind := wr.Op.traits(), qp.config.Type
	switch {
	case kind == UD && !op.UD, kind == UC && !op.UC:
		return 0, errorf(ErrInvalid, "%v has no %v", kind, wr.Op)
	case kind != RC && wr.Level == Delivery:
		return 0, errorf(ErrInvalid, "%v has no delivery completions", kind)
	case op.Fetches, op.IsLocal, wr.Op == Flush:
		return 0, nil
	case wr.Op == AtomicWrite:
		return wordBytes, nil
	case kind == UD:
		return min(qp.config.MaxInline, qp.config.DatagramMTU), nil
	}
	return qp.config.MaxInline, nil
}
