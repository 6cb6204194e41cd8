package driver

import "github.com/hcasim/hcasim/internal/layout"

// Placement is how far a Flush takes the data, numbered as in verbs. The two can be combined.
type Placement uint8

const (
	// FlushGlobal makes the data visible to all readers of the peer's memory.
	FlushGlobal Placement = 1 << iota
	// FlushPersistent makes it survive a loss of power. This adapter asks for it, and does not grant it.
	FlushPersistent
)

// FlushScope is the operand of a Flush.
type FlushScope struct {
	// Len counts the bytes from the request's Remote on. With WholeRegion only Remote's key matters.
	Len         uint32
	WholeRegion bool
	// Placement is FlushGlobal if it is zero.
	Placement Placement
}

func (d *Device) needsFlush(what string) error {
	if !d.identity.Flush {
		return errorf(ErrUnsupported, "this adapter has no FLUSH and ATOMIC WRITE, which %s needs", what)
	}
	return nil
}

// grants refuses the rights that the adapter cannot give.
func (d *Device) grants(access Access) error {
	if access&AccessFlushGlobal != 0 {
		return d.needsFlush("AccessFlushGlobal")
	}
	return nil
}

func checkFlush(wr *SendWR) error {
	switch {
	case wr.Inline != nil || len(wr.Local) > 0:
		return errorf(ErrInvalid, "a flush has no payload; give its length in Flush.Len")
	case wr.Flush.Placement&^(FlushGlobal|FlushPersistent) != 0:
		return errorf(ErrInvalid, "placement %#x is not FlushGlobal, FlushPersistent or both", uint8(wr.Flush.Placement))
	}
	return nil
}

func putFlush(slot []byte, control layout.WQEControl, wr *SendWR) {
	scope := &wr.Flush
	(&layout.FlushWQE{
		Control: control, Key: wr.Remote.Key, RemoteAddress: wr.Remote.Addr, Length: scope.Len, WholeRegion: scope.WholeRegion,
		Visible: scope.Placement != FlushPersistent, Persistent: scope.Placement&FlushPersistent != 0,
	}).Put(slot)
}
