package driver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hcasim/hcasim/hca"
	"github.com/hcasim/hcasim/internal/layout"
)

const (
	pageBytes = 4096
	// maxDepth leaves 16-bit ring indexes room to be compared by their signed difference.
	maxDepth = 1 << (layout.MaxLogDepth - 1)
	maxPDs   = 1 << 16
	maxMTU   = 4096
)

// Config is what Open needs to know.
type Config struct {
	// Address is the port's own. Only its IP is required. AddAddress gives it more.
	Address Address
	// Link turns on pause frames and DCQCN. If the adapter lacks them, Open fails with ErrUnsupported.
	Link hca.Link
	// Carrier, if set, is the source of port events.
	Carrier hca.Carrier
	// NoDoorbellPush makes the adapter fetch every WQE from memory. Otherwise a
	// lone WQE of up to 64 bytes for an idle queue travels with its doorbell.
	NoDoorbellPush bool
	// NoOverloadControl leaves the adapter as it is after reset: requests may fill the whole receive buffer,
	// a dropped tail waits for its sender's timer, and all completions keep one order.
	NoOverloadControl bool
	// CommandTimeout is how long, on the adapter's clock, a command may take
	// before the device is given up; 0 means 10 ms. Commands wait for DMA in flight,
	// and for a sixteenth of this for a MAC that takes no frames.
	CommandTimeout time.Duration
	// ReadLimit bounds the READs and atomics that all QPs together have outstanding, so that
	// no peer is flooded. 0 means 256, or no bound if the adapter has none; below 0 is no bound.
	ReadLimit int
	// EventQueueSize is how many events can wait, for tests of their loss; 0 means all that can come.
	EventQueueSize int
	// Start is for tests of the adapter. If that lacks start values, Open fails with ErrUnsupported.
	Start Start
}

// DeviceAttr holds an adapter's capabilities and limits.
type DeviceAttr struct {
	// Immediate is the one capability flag for immediate data.
	Immediate bool
	// Management says that the adapter can have a QP 1, which package cm needs.
	Management bool
	// Flush says that the adapter has Flush and AtomicWrite.
	Flush bool
	// EarlyResend says that QPConfig may ask for it.
	EarlyResend bool
	// Resize says that CQs and SRQs can be resized.
	Resize bool
	// MaxAddresses is the size of the GID table. If it is 1 there is none, and so no IPv6, VLANs or flow labels.
	MaxAddresses int
	// Congestion says that the adapter has pause frames, DCQCN and rate limits.
	Congestion bool
	// DataWidth is the width of the data path in bits.
	DataWidth int

	MaxQPs, MaxCQs, MaxSRQs, MaxMRs, MaxPDs int
	// MaxCompCounters is 0 if the adapter has no completion counters.
	MaxCompCounters int
	// MaxMWs is 0 if the adapter has no memory windows, and so no BindMW, LocalInv or SendWithInv.
	MaxMWs int
	// MaxDepth bounds send, receive and shared receive queues.
	MaxDepth  int
	MaxCQSize int
	MaxSGEs   int
	// MaxRdAtomic bounds the READs and atomics outstanding on a QP, in each direction.
	MaxRdAtomic int
	// MaxMessage and MaxMTU are in bytes.
	MaxMessage, MaxMTU int
	// MaxInline is the most inline data that a QP of each type can be created for.
	MaxInline map[QPType]int
}

// Device is one open adapter.
type Device struct {
	bus      hca.Bus
	config   Config
	identity layout.Identity
	sizes    layout.Sizes
	life     lifetime

	// addresses is the GID table. It changes by replacement, under control.
	addresses atomic.Pointer[[]Address]

	// control serialises commands, and the creation and closing of objects.
	control sync.Mutex
	// broken is set once a command has failed to finish.
	broken       error
	pds          table[PD]
	mrs          table[MR]
	mws          table[MW]
	cqs          table[CQ]
	srqs         table[SRQ]
	qps          table[QP]
	compCounters table[CompCounter]
	routes       datagramRoutes
	// management is QP 1, if there is one.
	management *QP
	// keyTag goes into the upper bits of the next region's key, and windowTag into those of the next window's.
	keyTag, windowTag uint32
	nextIOAddress     uint64

	events eventQueue
	// status holds a status block for each QP.
	status dmaMemory
	// counts is the page of the completion counters, from when the first is created.
	counts dmaMemory
	// sendBell keeps other send doorbells from coming between a push and its own.
	sendBell sync.Mutex
}

// Open starts an adapter. One that an earlier driver has left running is reset
// first, if it has a soft reset. The device owns the bus from then on,
// and closes it even if Open fails.
func Open(bus hca.Bus, config Config) (*Device, error) {
	config.CommandTimeout = cmp.Or(config.CommandTimeout, 10*time.Millisecond)
	d := &Device{bus: bus, config: config, life: newLifetime(context.Background()), nextIOAddress: firstIOAddress}
	if err := d.start(); err != nil {
		return nil, errors.Join(fmt.Errorf("opening the adapter: %w", err), bus.Close())
	}
	return d, nil
}

func (d *Device) start() error {
	address, err := d.config.Address.complete()
	if err != nil {
		return err
	}
	d.config.Address = address
	if err := d.identify(); err != nil {
		return err
	}
	if d.config.Start.needsAdapter() && !d.identity.StartValues {
		return errorf(ErrUnsupported, "this adapter has no start values; of Config.Start it takes only KeyTag")
	}
	if err := d.takeOver(); err != nil {
		return err
	}
	qps := int(d.sizes.QPs)
	d.pds = newTable[PD]("PDs", 0, maxPDs)
	d.mrs = newTable[MR]("memory regions", 0, int(d.sizes.MRs))
	d.cqs = newTable[CQ]("CQs", layout.EventQueue+1, int(d.sizes.CQs)-1)
	d.srqs = newTable[SRQ]("SRQs", 0, qps)
	d.qps = newTable[QP]("QPs", qps, qps)
	d.compCounters = newTable[CompCounter]("completion counters", 1, d.maxCompCounters())
	d.routes.kept = map[layout.Route]*datagramRoute{}
	// Adapters start from different keys, so that using the wrong side's key fails.
	d.keyTag = cmp.Or(d.config.Start.KeyTag, uint32(address.IP.As16()[15])<<8)
	if err := d.startWindows(); err != nil {
		return err
	}

	err = cmp.Or(d.startAddresses(), d.startLink())
	err = cmp.Or(err, d.startReadLimit())
	if offset := d.config.Start.timeOffset(); offset != 0 {
		err = cmp.Or(err, d.bus.WriteRegister(layout.RegTimeOffset, offset))
	}
	if d.identity.Recall && !d.config.NoOverloadControl {
		err = cmp.Or(err, d.bus.WriteRegister(layout.RegOverload, layout.Overload{Recalls: true, Bypass: true}.Word()))
	}
	if d.identity.CommandsPassFrames {
		err = cmp.Or(err, d.bus.WriteRegister(layout.RegStallLimit, d.stallLimit().Word()))
	}
	if err != nil {
		return err
	}
	if d.status, err = d.alloc(qps*layout.StatusBlockBytes, hca.Watched); err != nil {
		return err
	}
	return d.startEvents()
}

func (d *Device) identify() error {
	word, err := d.bus.ReadRegister(layout.RegIdentity)
	if err != nil {
		return err
	}
	d.identity = layout.IdentityFromWord(word)
	if d.identity.Magic != layout.Magic || d.identity.Version != layout.InterfaceVersion {
		return errorf(ErrAdapter, "its identity is %#x, version %d; this driver needs %#x, version %d",
			d.identity.Magic, d.identity.Version, layout.Magic, layout.InterfaceVersion)
	}
	if word, err = d.bus.ReadRegister(layout.RegSizes); err != nil {
		return err
	}
	d.sizes = layout.SizesFromWord(word)
	if d.sizes.QPs == 0 || d.sizes.CQs == 0 || d.sizes.MRs == 0 {
		return errorf(ErrAdapter, "it reports %d QPs, %d CQs and %d regions", d.sizes.QPs, d.sizes.CQs, d.sizes.MRs)
	}
	return nil
}

// Query returns the adapter's capabilities and limits.
func (d *Device) Query() DeviceAttr {
	inline := InlineLimit(layout.MaxSGEs, 0)
	return DeviceAttr{
		Immediate: d.identity.Immediate, Management: d.identity.Management, DataWidth: int(d.sizes.DataWidth),
		MaxQPs: d.qps.size(), MaxCQs: d.cqs.size(), MaxSRQs: d.srqs.size(), MaxMRs: d.mrs.size(), MaxPDs: d.pds.size(),
		MaxDepth: maxDepth, MaxCQSize: d.maxCQSize(), MaxSGEs: layout.MaxSGEs, MaxRdAtomic: layout.MaxReads,
		Flush: d.identity.Flush, EarlyResend: d.identity.EarlyResend, Resize: d.identity.Resize, Congestion: d.identity.Congestion, MaxCompCounters: d.compCounters.size(),
		MaxAddresses: d.maxAddresses(), MaxMessage: layout.MaxMessageBytes, MaxMTU: maxMTU, MaxMWs: d.mws.size(),
		MaxInline: map[QPType]int{RC: inline, UC: inline, UD: inline},
	}
}

func (d *Device) maxCQSize() int {
	const largest = 1 << (layout.MaxLogCQDepth - 1)
	if d.identity.LargeCQs {
		return largest
	}
	return largest / 2
}

// Bus returns the device's bus, for a wait on several queues; see [CQ.Take].
func (d *Device) Bus() hca.Bus { return d.bus }

// Address returns the port's first address, with its defaults filled in.
func (d *Device) Address() Address { return d.config.Address }

// QPs returns the open queue pairs in order of number.
func (d *Device) QPs() []*QP { return d.qps.all() }

// Now reads the clock that stamps completions.
func (d *Device) Now() (time.Duration, error) {
	nanoseconds, err := d.read(layout.RegTime)
	if err != nil {
		return 0, err
	}
	return d.sinceStart(nanoseconds), nil
}

// Sleep lets time pass on the adapter's clock.
func (d *Device) Sleep(ctx context.Context, duration time.Duration) error {
	if d.life.over() {
		return errDeviceClosed
	}
	return d.bus.Sleep(ctx, duration)
}

// Sync returns once the DMA that the adapter has begun, and the completions
// that follow from it, have reached memory.
func (d *Device) Sync() error {
	d.control.Lock()
	defer d.control.Unlock()
	if d.life.over() {
		return errDeviceClosed
	}
	return d.command(layout.CommandWord{Opcode: layout.CommandSync}, nil)
}

var errDeviceClosed = errorf(ErrClosed, "the device is closed")

// Close closes every object of the device, and then the bus. It releases all
// memory even if the adapter no longer answers, and returns the first error.
func (d *Device) Close() error {
	d.control.Lock()
	defer d.control.Unlock()
	if d.life.over() {
		return nil
	}
	d.life.end()
	return cmp.Or(
		d.qps.closeAll((*QP).close),
		d.srqs.closeAll((*SRQ).close),
		d.mws.closeAll((*MW).close),
		d.mrs.closeAll((*MR).close),
		d.cqs.closeAll((*CQ).close),
		d.compCounters.closeAll((*CompCounter).close),
		d.stopEvents(),
		d.free(d.counts),
		d.free(d.status),
		d.bus.Close(),
	)
}
