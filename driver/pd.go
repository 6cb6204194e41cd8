package driver

// PD is a protection domain. A QP can reach only the regions of its own PD.
type PD struct {
	device *Device
	number uint16
	// Device.control guards these.
	users  int
	closed bool
}

// AllocPD makes a protection domain.
func (d *Device) AllocPD() (*PD, error) {
	d.control.Lock()
	defer d.control.Unlock()
	if d.life.over() {
		return nil, errDeviceClosed
	}
	number, err := d.pds.vacancy()
	if err != nil {
		return nil, err
	}
	pd := &PD{device: d, number: number}
	d.pds.set(number, pd)
	return pd, nil
}

// Device returns the PD's adapter.
func (pd *PD) Device() *Device { return pd.device }

func (pd *PD) usable() error {
	if pd.closed || pd.device.life.over() {
		return errorf(ErrClosed, "the PD is closed")
	}
	return nil
}

// Close frees the PD. It fails with ErrBusy while anything made from it is open.
func (pd *PD) Close() error {
	pd.device.control.Lock()
	defer pd.device.control.Unlock()
	if pd.closed || pd.device.life.over() {
		return nil
	}
	if pd.users > 0 {
		return errorf(ErrBusy, "the PD still has %d regions, windows, QPs, SRQs or address handles; close them first", pd.users)
	}
	pd.closed = true
	pd.device.pds.set(pd.number, nil)
	return nil
}
