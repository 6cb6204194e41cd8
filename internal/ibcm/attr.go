package ibcm

import (
	"math/bits"

	"github.com/hcasim/hcasim/driver"
)

// What every path has.
const (
	PKey     = 0xffff
	HopLimit = 64
	// Rate is the code for 100 Gb/s.
	Rate = 16
	// DatagramQKey is that of the UD QPs in the UDP port space.
	DatagramQKey = 0x01234567
	// MaxMTU is in bytes.
	MaxMTU = 4096

	// permissiveLID stands where RoCE has no LID.
	permissiveLID = 0xffff
)

// MTUCode counts from 1 for 256 bytes.
func MTUCode(bytes int) uint8 { return uint8(bits.Len(uint(bytes >> 8))) }

// Attr returns what the connection's RC or UC QP needs, by what has been agreed so far.
func (c *Conn) Attr() driver.Attr {
	attr := driver.Attr{
		Port: 1, Access: driver.AccessRemoteWrite,
		Dest: c.way(), DestQPN: c.Peer.QPN,
		PathMTU: c.MTU, RQPSN: c.psn, SQPSN: c.peerPSN,
		Timeout: int(c.AckTimeout), RetryCnt: int(c.retryCount), RNRRetry: int(c.Peer.RNRRetryCount),
		MaxRdAtomic: int(c.reads), MaxDestRdAtomic: int(c.peerReads),
	}
	if c.peerReads > 0 {
		attr.Access |= driver.AccessRemoteRead | driver.AccessRemoteAtomic
	}
	return attr
}

// Mask returns the attributes that take the connection's QP to INIT, RTR or RTS.
func (c *Conn) Mask(to driver.State) (driver.Mask, error) {
	var mask, reliable driver.Mask
	switch {
	case to == driver.Init:
		return InitMask, nil
	case c.state == requestSent || c.state > established:
		return 0, c.cannot("ready a QP for")
	case to == driver.RTR:
		mask = driver.AttrDest | driver.AttrPathMTU | driver.AttrDestQPN | driver.AttrRQPSN
		reliable = driver.AttrMaxDestRdAtomic | driver.AttrMinRNRTimer
	case to == driver.RTS:
		mask, reliable = driver.AttrSQPSN, driver.AttrTimeout|driver.AttrRetryCnt|driver.AttrRNRRetry|driver.AttrMaxRdAtomic
	default:
		return 0, c.cannot("take a QP to " + to.String() + " for")
	}
	if c.Type == driver.RC {
		mask |= reliable
	}
	return driver.AttrState | mask, nil
}

// InitMask takes an RC or UC QP to INIT.
const InitMask = driver.AttrState | driver.AttrAccess | driver.AttrPKeyIndex | driver.AttrPort

// DatagramInitMask takes a UD QP to INIT.
const DatagramInitMask = driver.AttrState | driver.AttrQKey | driver.AttrPKeyIndex | driver.AttrPort
