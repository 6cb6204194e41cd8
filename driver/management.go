package driver

import "github.com/hcasim/hcasim/internal/layout"

// checkManagement says why the device cannot have this QP as its QP 1.
func (d *Device) checkManagement(kind QPType) error {
	switch {
	case !d.identity.Management:
		return errorf(ErrUnsupported, "this adapter has no QP 1, and so no connection manager")
	case kind != UD:
		return errorf(ErrInvalid, "QP 1 is of type UD, not %v", kind)
	case d.management != nil:
		return errorf(ErrBusy, "the adapter has its QP 1 already; close that first")
	}
	return nil
}

// setManagement names QP 1, or with nil takes it away. The QP is in RESET.
func (d *Device) setManagement(qp *QP) error {
	var port layout.PortManagement
	if d.management = qp; qp != nil {
		port.QPN = qp.number
	}
	return d.bus.WriteRegister(layout.RegManagement, port.Word())
}
