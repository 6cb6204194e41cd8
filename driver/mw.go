package driver

import (
	"cmp"
	"math"
	"slices"
	"sync/atomic"

	"github.com/hcasim/hcasim/internal/layout"
)

// MWType is the type of a memory window, numbered as in verbs.
type MWType uint8

const (
	// MWType1 serves every QP of its PD. It can be bound again at any time, and a
	// bind of no bytes unbinds it.
	MWType1 = MWType(layout.MWKindType1)
	// MWType2 serves only the QP that has bound it, which makes it type 2B of the
	// standard. It must be invalidated, by LocalInv or by the peer's SendWithInv,
	// before it is bound again.
	MWType2 = MWType(layout.MWKindType2)
)

// userKeyBits is the width of the part of a window's key that a bind chooses.
const userKeyBits = 8

// MW is a memory window: a remote key for part of a region, which work requests
// give out and take back without a command.
type MW struct {
	pd     *PD
	number uint16
	// index is the key without its low byte, which is that of binds.
	index uint32
	binds atomic.Uint32
	// regions has a bit for each region, by number, to which a bind has been posted.
	regions []atomic.Uint32
	// Device.control guards closed.
	closed bool
}

// Bind is what a BindMW request asks for. [MW.Bind] fills it in.
type Bind struct {
	// Key is the window's, with the low byte that it is to have.
	Key uint32
	// RegionKey names a region with AccessMWBind, and Addr is an I/O address in it.
	RegionKey uint32
	Addr, Len uint64
	// Access holds the remote rights, which the region need not have itself; writes
	// and atomics need its AccessLocalWrite. Type 2 also takes AccessZeroBased.
	Access Access
}

// Remote returns what a peer needs to reach the window's first byte.
func (b Bind) Remote() Remote {
	if b.Access&AccessZeroBased != 0 {
		return Remote{Key: b.Key}
	}
	return Remote{Addr: b.Addr, Key: b.Key}
}

func (d *Device) needsWindows(what string) error {
	if d.identity.Windows {
		return nil
	}
	return errorf(ErrUnsupported, "this adapter has no memory windows, so it has no %s", what)
}

func (d *Device) startWindows() error {
	var sizes layout.MWSizes
	if d.identity.Windows {
		word, err := d.bus.ReadRegister(layout.RegMWSizes)
		if err != nil {
			return err
		}
		if sizes = layout.MWSizesFromWord(word); sizes.Windows == 0 {
			return errorf(ErrAdapter, "it announces memory windows, and reports that it has none")
		}
	}
	d.mws = newTable[MW]("memory windows", 0, int(sizes.Windows))
	// Half the key space away from the regions, so that a stale key of one kind is not soon a key of the other.
	d.windowTag = (d.keyTag<<log2Ceil(d.mrs.size()) + 1<<31) >> (userKeyBits + log2Ceil(d.mws.size()))
	return nil
}

// AllocMW makes a memory window that is not bound.
func (pd *PD) AllocMW(kind MWType) (*MW, error) {
	d := pd.device
	d.control.Lock()
	defer d.control.Unlock()
	if err := cmp.Or(pd.usable(), d.needsWindows("AllocMW"), inRange("the window's type", int(kind), 1, 2)); err != nil {
		return nil, err
	}
	number, err := d.mws.vacancy()
	if err != nil {
		return nil, err
	}
	mw := &MW{pd: pd, number: number, index: d.newWindowIndex(number), regions: make([]atomic.Uint32, (d.mrs.size()+31)/32)}
	window := layout.MWContext{Key: mw.Key(), PD: pd.number, Kind: layout.MWKind(kind)}
	if err := d.command(layout.CommandWord{Opcode: layout.CommandWriteMW, Number: number}, encode(layout.MWContextBytes, window.Put)); err != nil {
		return nil, err
	}
	pd.users++
	d.mws.set(number, mw)
	return mw, nil
}

// newWindowIndex gives each window 256 keys of which no region has one.
func (d *Device) newWindowIndex(number uint16) uint32 {
	shift, regions := log2Ceil(d.mws.size()), d.mrs.all()
	for {
		d.windowTag = max((d.windowTag+1)&(math.MaxUint32>>(userKeyBits+shift)), 1)
		index := d.windowTag<<shift | uint32(number)
		if !slices.ContainsFunc(regions, func(mr *MR) bool { return mr.key>>userKeyBits == index }) {
			return index
		}
	}
}

// windowWith returns the window that has a key, whatever its low byte, or nil.
func (d *Device) windowWith(key uint32) *MW {
	index := key >> userKeyBits
	if mw := d.mws.get(uint16(index) & uint16(d.mws.size()-1)); mw != nil && mw.index == index {
		return mw
	}
	return nil
}

// Key returns the key of the latest [MW.Bind], or before that the window's first.
func (mw *MW) Key() uint32 { return mw.keyOf(mw.binds.Load()) }

func (mw *MW) keyOf(bind uint32) uint32 { return mw.index<<userKeyBits | uint32(uint8(bind)) }

// Bind describes a bind to part of a region under the window's next key, as
// ibv_inc_rkey gives it. Nothing happens until a BindMW request carries it, and the
// adapter checks it then. A nil region goes with a length of 0.
func (mw *MW) Bind(mr *MR, offset, length int, access Access) Bind {
	bind := Bind{Key: mw.keyOf(mw.binds.Add(1)), Len: uint64(length), Access: access}
	if mr != nil {
		bind.RegionKey, bind.Addr = mr.key, mr.addr+uint64(offset)
	}
	return bind
}

// Close frees the window, even if it is bound and under traffic. Once it returns,
// no DMA is made through it and its keys are refused.
func (mw *MW) Close() error {
	mw.pd.device.control.Lock()
	defer mw.pd.device.control.Unlock()
	return mw.close()
}

func (mw *MW) close() error {
	if mw.closed {
		return nil
	}
	d := mw.pd.device
	mw.closed = true
	mw.pd.users--
	d.mws.set(mw.number, nil)
	return d.command(layout.CommandWord{Opcode: layout.CommandDropMW, Number: mw.number}, nil)
}

func checkLocalWork(wr *SendWR) error {
	if len(wr.Local) > 0 || wr.Inline != nil {
		return errorf(ErrInvalid, "a %v has no payload", wr.Op)
	}
	if unknown := wr.Bind.Access &^ (AccessAll | AccessFlushGlobal | AccessZeroBased); wr.Op == BindMW && unknown != 0 {
		return errorf(ErrInvalid, "a window cannot have the access flags %#x", uint32(unknown))
	}
	return nil
}

// putLocalWork writes the WQE of a BindMW or a LocalInv.
func (d *Device) putLocalWork(slot []byte, control layout.WQEControl, wr *SendWR) {
	wqe := layout.BindWQE{Control: control, Key: wr.Invalidate}
	if b := &wr.Bind; wr.Op == BindMW {
		wqe = layout.BindWQE{
			Control: control, Key: b.Key, RegionKey: b.RegionKey, Address: b.Addr, Length: b.Len,
			RemoteWrite: b.Access&AccessRemoteWrite != 0, RemoteRead: b.Access&AccessRemoteRead != 0,
			RemoteAtomic: b.Access&AccessRemoteAtomic != 0, RemoteFlush: b.Access&AccessFlushGlobal != 0,
			ZeroBased: b.Access&AccessZeroBased != 0,
		}
		if mw, region := d.windowWith(b.Key), d.regionNumber(b.RegionKey); mw != nil {
			mw.regions[region/32].Or(1 << (region % 32))
		}
	}
	wqe.Put(slot)
}

func (d *Device) regionNumber(key uint32) uint16 { return uint16(key) & uint16(d.mrs.size()-1) }

// withoutWindows fails with ErrBusy while a window is bound to the region. Only the
// adapter knows that, since binds and invalidations need leave no completion.
func (mr *MR) withoutWindows() error {
	d := mr.pd.device
	for _, mw := range d.mws.all() {
		if mw.regions[mr.number/32].Load()>>(mr.number%32)&1 == 0 {
			continue
		}
		if err := d.command(layout.CommandWord{Opcode: layout.CommandQueryMW, Number: mw.number}, nil); err != nil {
			return err
		}
		word, err := d.read(layout.RegMWReport)
		if err != nil {
			return err
		}
		if report := layout.MWReportFromWord(word); report.Bound && d.regionNumber(uint32(report.Region)) == mr.number {
			return errorf(ErrBusy, "the window with the key %#x is bound to the region; invalidate, unbind or close it first", report.Key)
		}
	}
	return nil
}

// stopBinds makes sure that no window is bound to the region, or will be by a request
// that is on its way: a window would outlive the memory. If one is, nothing changes.
func (mr *MR) stopBinds() error {
	if mr.access&AccessMWBind == 0 || len(mr.pd.device.mws.all()) == 0 {
		return nil
	}
	// The first look spares the binds under way on a region that is going to stay.
	if err := mr.withoutWindows(); err != nil {
		return err
	}
	if err := mr.store(mr.access &^ AccessMWBind); err != nil {
		return err
	}
	if err := mr.withoutWindows(); err != nil {
		return cmp.Or(mr.store(mr.access), err)
	}
	return nil
}
