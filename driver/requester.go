package driver

import (
	"cmp"
	"math"

	"github.com/hcasim/hcasim/internal/layout"
)

// defaultReadLimit is enough for the highest rate of READs, and a third of the requests that this adapter can queue.
const defaultReadLimit = 256

// startReadLimit bounds the READs and atomics of all QPs together.
func (d *Device) startReadLimit() error {
	limit := d.config.ReadLimit
	switch {
	case limit > math.MaxUint16:
		return errorf(ErrInvalid, "ReadLimit is %d; it must be at most %d", limit, math.MaxUint16)
	case limit > 0 && !d.identity.SendLimits:
		return errorf(ErrUnsupported, "this adapter does not announce send_limits, so it has no read limit")
	case limit < 0 || !d.identity.SendLimits:
		return nil
	}
	reads := uint16(cmp.Or(limit, defaultReadLimit))
	// The period gives a peer 128 cycles for each READ.
	return d.bus.WriteRegister(layout.RegReadLimit, layout.ReadLimit{Reads: reads, Period: reads/2 + reads%2}.Word())
}

func (d *Device) checkEarlyResend(service QPType) error {
	switch {
	case service != RC:
		return errorf(ErrInvalid, "a %v QP sends nothing again, so it takes no EarlyResend", service)
	case !d.identity.EarlyResend:
		return errorf(ErrUnsupported, "this adapter does not announce early_resend")
	}
	return nil
}

// hasWideWindow reports whether the queue holds more requests than the ordinary window lets out, and the adapter can help that.
func (qp *QP) hasWideWindow() bool {
	return qp.device.identity.SendLimits && qp.config.SendDepth > layout.SendWindow
}
