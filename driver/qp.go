package driver

import (
	"cmp"
	"strings"
	"sync/atomic"

	"github.com/hcasim/hcasim/internal/layout"
)

const defaultDepth = 64

// QPType is a transport service.
type QPType uint8

// The services: reliable connection, unreliable connection and unreliable datagram.
const (
	RC = QPType(layout.ServiceRC)
	UC = QPType(layout.ServiceUC)
	UD = QPType(layout.ServiceUD)
)

// String returns "RC", "UC" or "UD".
func (t QPType) String() string { return strings.ToUpper(layout.Service(t).String()) }

// QPConfig is what is fixed when a QP is created. Only the CQs are required.
type QPConfig struct {
	Type           QPType
	SendCQ, RecvCQ *CQ
	// SRQ, if set, takes the place of the QP's own receive queue.
	SRQ *SRQ
	// SendDepth and RecvDepth are the slots of the two queues; 0 means 64.
	SendDepth, RecvDepth int
	// SendSGEs, RecvSGEs and MaxInline are the least that a request may have.
	// QP.Config returns what the QP really takes; see InlineLimit.
	SendSGEs, RecvSGEs, MaxInline int
	// DatagramMTU is the longest message of a UD QP; 0 means 4096.
	DatagramMTU int
	// Target chooses how an RC or UC QP learns of its peer's one-sided requests.
	Target Target
	// Management makes a UD QP the port's QP 1, whose Q_Key must be 0x80010000. It counts towards MaxQPs.
	Management bool
	// EarlyResend has an RC QP send a lost tail again after a few round trips, and
	// not only after its Timeout. That uses up none of its RetryCnt.
	EarlyResend bool
	// Allocator, if set, provides the rings of the two queues.
	Allocator Allocator
}

func (c *QPConfig) validate(d *Device) error {
	switch {
	case c.Type != RC && c.Type != UC && c.Type != UD:
		return errorf(ErrInvalid, "QP type %d is not RC, UC or UD", uint8(c.Type))
	case c.SendCQ == nil || c.RecvCQ == nil:
		return errorf(ErrInvalid, "a QP needs a SendCQ and a RecvCQ, which may be the same")
	case c.SendCQ.device != d || c.RecvCQ.device != d || c.SRQ != nil && c.SRQ.pd.device != d:
		return errorf(ErrInvalid, "a QP's CQs and SRQ must be of its own device")
	case c.SendCQ.life.over() || c.RecvCQ.life.over():
		return errCQClosed
	case c.SRQ != nil && c.SRQ.closed:
		return errSRQClosed
	case c.Type == UD && c.Target != Target{}:
		return errorf(ErrInvalid, "a UD QP takes no writes or reads, so it has no Target options")
	}
	if c.EarlyResend {
		if err := d.checkEarlyResend(c.Type); err != nil {
			return err
		}
	}
	if c.Management {
		if err := d.checkManagement(c.Type); err != nil {
			return err
		}
	}
	return cmp.Or(
		c.SendCQ.failure(), c.RecvCQ.failure(),
		inRange("the send depth", c.SendDepth, 1, maxDepth),
		inRange("the receive depth", c.RecvDepth, 1, maxDepth),
		inRange("the send SGE count", c.SendSGEs, 0, layout.MaxSGEs),
		inRange("the receive SGE count", c.RecvSGEs, 0, layout.MaxSGEs),
		inRange("MaxInline", c.MaxInline, 0, maxInline),
		validMTU("the datagram MTU", c.DatagramMTU),
	)
}

// QP is a queue pair.
type QP struct {
	device *Device
	pd     *PD
	number uint16
	config QPConfig
	life   lifetime
	send   sendQueue
	// recv is the SRQ's queue if there is one.
	recv *recvQueue

	// attr is as last stored, but for State. Device.control guards it.
	attr Attr
	// attached holds its completion counters. Device.control guards it.
	attached []attachment
	// state is the last that the driver knows of. The adapter can move on to SQE or ERR.
	state         atomic.Uint32
	fused         atomic.Bool
	notifyDrained atomic.Bool
	// muted hides the events that the driver's own way to RESET raises.
	muted atomic.Bool
}

// CreateQP makes a queue pair in RESET.
func (pd *PD) CreateQP(config QPConfig) (*QP, error) {
	d := pd.device
	d.control.Lock()
	defer d.control.Unlock()
	if config.SRQ != nil {
		config.RecvDepth, config.RecvSGEs = 0, 0
	}
	config.SendDepth = cmp.Or(config.SendDepth, defaultDepth)
	config.RecvDepth = cmp.Or(config.RecvDepth, defaultDepth)
	config.DatagramMTU = cmp.Or(config.DatagramMTU, maxMTU)
	if err := cmp.Or(pd.usable(), config.validate(d)); err != nil {
		return nil, err
	}
	number, err := d.qps.vacancy()
	if err != nil {
		return nil, err
	}
	qp := &QP{device: d, pd: pd, number: number, config: config, life: newLifetime(d.life.ctx)}
	if err := qp.build(); err != nil {
		qp.life.end()
		return nil, cmp.Or(err, qp.freeRings())
	}
	qp.countUses(1)
	d.qps.set(number, qp)
	return qp, nil
}

// build makes the queues, and puts their actual sizes into the configuration.
func (qp *QP) build() (err error) {
	c := &qp.config
	c.MaxInline = InlineLimit(c.SendSGEs, c.MaxInline)
	c.SendSGEs = sgesWithin(c.MaxInline)
	if err := qp.send.init(qp); err != nil {
		return err
	}
	if c.SRQ != nil {
		qp.recv, c.RecvDepth = c.SRQ.queue, 0
	} else {
		if qp.recv, err = qp.device.newRecvQueue(qp.number, c.RecvDepth, c.RecvDepth, c.RecvSGEs, c.Allocator); err != nil {
			return err
		}
		c.RecvSGEs = qp.recv.sges
	}
	qp.enter(Reset)
	if err := qp.store(layout.CommandResetQP, Attr{}); err != nil {
		return err
	}
	if err := qp.restartQueues(); err != nil || !c.Management {
		return err
	}
	return qp.device.setManagement(qp)
}

func (qp *QP) countUses(change int) {
	qp.pd.users += change
	qp.config.SendCQ.users += change
	qp.config.RecvCQ.users += change
	if qp.config.SRQ != nil {
		qp.config.SRQ.users += change
	}
}

// Number returns the QP number that peers address.
func (qp *QP) Number() uint32 {
	if qp.config.Management {
		return layout.ManagementQPN
	}
	return uint32(qp.number)
}

// PD returns the QP's protection domain.
func (qp *QP) PD() *PD { return qp.pd }

// Config returns the configuration with the QP's actual sizes and inline limit,
// which are never less than were asked for.
func (qp *QP) Config() QPConfig { return qp.config }

func (qp *QP) cqFor(kind layout.Entry) *CQ {
	if kind == layout.EntrySend {
		return qp.config.SendCQ
	}
	return qp.config.RecvCQ
}

var errQPClosed = errorf(ErrClosed, "the QP is closed")

// Close destroys the QP, even under traffic. Its requests and unpolled
// completions are discarded, and once Close returns no DMA is made for it.
func (qp *QP) Close() error {
	qp.device.control.Lock()
	defer qp.device.control.Unlock()
	if qp.life.over() {
		return nil
	}
	return qp.close()
}

func (qp *QP) close() error {
	d := qp.device
	qp.life.end()
	qp.countUses(-1)
	defer d.qps.set(qp.number, nil)
	err := cmp.Or(qp.halt(), qp.detachCounters())
	if qp.config.Management {
		err = cmp.Or(err, d.setManagement(nil))
	}
	return cmp.Or(err, d.dropEvents(func(e Event) bool { return e.QP == qp }), qp.freeRings())
}

func (qp *QP) freeRings() error {
	err := qp.device.free(qp.send.ring.memory)
	if qp.config.SRQ == nil && qp.recv != nil {
		err = cmp.Or(err, qp.device.free(qp.recv.ring.memory))
	}
	return err
}

// halt brings the adapter's QP to RESET, and removes what it has left in the CQs.
func (qp *QP) halt() error {
	was := qp.knownState()
	qp.enter(Reset)
	if was == Reset {
		return nil
	}
	err := qp.device.collectEvents()
	if qp.config.SRQ != nil && was != Init {
		qp.muted.Store(true)
		defer qp.muted.Store(false)
		// Nor is that flush an error for the counters. restartQueues gives them back.
		err = cmp.Or(err, qp.storeAttachments(nil), qp.returnSharedReceive())
	}
	if resetErr := qp.store(layout.CommandResetQP, Attr{}); resetErr != nil {
		// The rings may be in use still, or gone with the bus.
		return resetErr
	}
	return cmp.Or(err, qp.config.SendCQ.forget(qp), qp.config.RecvCQ.forget(qp), qp.device.collectEvents())
}

// returnSharedReceive frees the slot of an SRQ's receive that the QP may hold,
// which only a flush can tell. The flush goes to a CQ of its own if one is to be
// had, so that it cannot overrun or wake a CQ that other QPs use.
func (qp *QP) returnSharedReceive() error {
	if err := qp.device.offerRoute(qp.attr.Dest); err != nil {
		return err
	}
	failed := qp.context(qp.attr)
	failed.State = layout.StateErr
	sink, err := qp.device.createCQ(qp.config.SendDepth + qp.recv.depth)
	if err != nil {
		return qp.command(layout.CommandFailQP, failed)
	}
	failed.SendCQ, failed.RecvCQ = sink.ring.number, sink.ring.number
	return cmp.Or(
		qp.command(layout.CommandFailQP, failed),
		sink.forget(qp),
		sink.close(),
	)
}

// restartQueues empties the queues of a QP that the adapter has in RESET.
func (qp *QP) restartQueues() error {
	qp.send.restart(qp.device.config.Start.SendIndex)
	qp.fused.Store(false)
	if qp.config.SRQ != nil {
		return qp.storeAttachments(qp.attached)
	}
	return qp.recv.restart(qp.pd, qp.device.config.Start.RecvIndex)
}

// store runs a command that gives the QP new attributes.
func (qp *QP) store(command layout.Command, attr Attr) error {
	if err := qp.device.offerRoute(attr.Dest); err != nil {
		return err
	}
	err := qp.command(command, qp.context(attr))
	if err == nil {
		qp.attr = attr
	}
	return err
}

func (qp *QP) command(command layout.Command, context layout.QPContext) error {
	return qp.device.command(layout.CommandWord{Opcode: command, Number: qp.number}, encode(layout.QPContextBytes, context.Put))
}

func (qp *QP) context(attr Attr) layout.QPContext {
	c, ring := &qp.config, &qp.send.ring
	mtu := cmp.Or(attr.PathMTU, c.DatagramMTU)
	return layout.QPContext{
		SQBase: ring.memory.address, SQLogDepth: ring.logDepth, SQLogLines: ring.logLines,
		StatusAddress: qp.statusBlock().address,
		PD:            qp.pd.number, SendCQ: c.SendCQ.ring.number, RecvCQ: c.RecvCQ.ring.number, RQ: qp.recv.number,
		State: layout.State(attr.State), Service: layout.Service(c.Type),
		Path: qp.device.pathTo(attr.Dest, attr.DestQPN), MTU: log2Ceil(mtu / 128), QKey: attr.QKey,
		RemoteWrite:  attr.Access&AccessRemoteWrite != 0,
		RemoteRead:   attr.Access&AccessRemoteRead != 0,
		RemoteAtomic: attr.Access&AccessRemoteAtomic != 0,
		RemoteFlush:  attr.Access&AccessFlushGlobal != 0, DeliversByFlush: attr.DeliverByFlush,
		RemoteAtomicWrite: attr.Access&AccessRemoteWrite != 0 && qp.device.identity.Flush,
		ImmWithoutRecv:    c.Target.ImmWithoutRecv,
		NotifyWrites:      c.Target.NotifyWrites, NotifyReads: c.Target.NotifyReads,
		CountWrites: c.Target.CountWrites, CountReads: c.Target.CountReads, CountsSends: qp.counted()&sendQueueKinds != 0,
		WideWindow: qp.hasWideWindow(), EarlyResend: c.EarlyResend,
		SQPSN: attr.SQPSN, Timeout: uint8(attr.Timeout), RetryCnt: uint8(attr.RetryCnt), RNRRetry: uint8(attr.RNRRetry),
		RQPSN: attr.RQPSN, MinRNRTimer: uint8(attr.MinRNRTimer),
		MaxRdAtomic: uint8(attr.MaxRdAtomic), MaxDestRdAtomic: uint8(attr.MaxDestRdAtomic),
		SQIndex: qp.device.config.Start.SendIndex, MSN: qp.device.config.Start.MSN,
	}
}

func (qp *QP) statusBlock() dmaMemory {
	d := qp.device
	offset := (int(qp.number) - d.qps.first) * layout.StatusBlockBytes
	return dmaMemory{bytes: d.status.bytes[offset:][:layout.StatusBlockBytes], address: d.status.address + uint64(offset)}
}
