package driver

import (
	"cmp"
	"context"
	"encoding/binary"
	"math/bits"
	"strings"
	"sync"

	"github.com/hcasim/hcasim/hca"
	"github.com/hcasim/hcasim/internal/layout"
)

// CountUnit says what a successful operation adds to a CompCounter.
type CountUnit uint8

const (
	// CountRequests adds 1.
	CountRequests CountUnit = iota
	// CountBytes adds the length that a completion would report.
	CountBytes
)

// Counted is a set of kinds of operation. The first six are those of ibv_qp_attach_comp_cntr.
type Counted uint8

// The remote kinds are the peer's requests. A write with immediate is a remote
// write, and also a receive if it takes one. A remote read of no bytes is not counted.
const (
	CountSend         Counted = 1 << layout.CountedSend
	CountRecv         Counted = 1 << layout.CountedRecv
	CountRead         Counted = 1 << layout.CountedRead
	CountRemoteRead   Counted = 1 << layout.CountedRemoteRead
	CountWrite        Counted = 1 << layout.CountedWrite
	CountRemoteWrite  Counted = 1 << layout.CountedRemoteWrite
	CountAtomic       Counted = 1 << layout.CountedAtomic
	CountRemoteAtomic Counted = 1 << layout.CountedRemoteAtomic

	sendQueueKinds = CountSend | CountRead | CountWrite | CountAtomic
)

// String returns names such as "send|remote_write".
func (c Counted) String() string {
	var names []string
	for ; c != 0; c &= c - 1 {
		names = append(names, layout.Counted(bits.TrailingZeros8(uint8(c))).String())
	}
	return cmp.Or(strings.Join(names, "|"), "nothing")
}

// Counts is the value of a CompCounter. Both numbers wrap at 2^64.
type Counts struct {
	// Done counts the successful operations, signaled or not, or their bytes.
	Done uint64
	// Errors counts work requests that fail or are flushed, and a peer's request that fails the QP.
	Errors uint64
}

// CompCounter is a completion counter, which the adapter keeps current in host
// memory for any number of QPs. An operation is counted after its data is
// visible, and before its completion is. Only a polled completion frees send slots.
type CompCounter struct {
	device *Device
	number uint16
	unit   CountUnit
	life   lifetime
	// users counts attachments. Device.control guards it.
	users int
	// mu keeps a read from outlasting the memory.
	mu sync.Mutex
}

var errCounterClosed = errorf(ErrClosed, "the completion counter is closed")

func (d *Device) maxCompCounters() int {
	if !d.identity.CompCounters {
		return 0
	}
	return layout.CompCounters - 1
}

// CreateCompCounter makes a counter whose counts are 0.
func (d *Device) CreateCompCounter(unit CountUnit) (*CompCounter, error) {
	d.control.Lock()
	defer d.control.Unlock()
	switch {
	case d.life.over():
		return nil, errDeviceClosed
	case !d.identity.CompCounters:
		return nil, errorf(ErrUnsupported, "this adapter has no completion counters; Target.CountWrites and CountReads work on every build")
	case unit > CountBytes:
		return nil, errorf(ErrInvalid, "unit %d is not CountRequests or CountBytes", uint8(unit))
	}
	number, err := d.compCounters.vacancy()
	if err != nil {
		return nil, err
	}
	if err := d.mapCounters(); err != nil {
		return nil, err
	}
	c := &CompCounter{device: d, number: number, unit: unit}
	for _, bit := range []int{layout.CompCounterDoneBit, layout.CompCounterErrorsBit} {
		if err := d.commandWith(layout.CommandSetCount, c.word(bit), 0); err != nil {
			return nil, err
		}
	}
	c.life = newLifetime(d.life.ctx)
	d.compCounters.set(number, c)
	return c, nil
}

// mapCounters gives the adapter the page of all counters, once.
func (d *Device) mapCounters() (err error) {
	if d.counts.bytes != nil {
		return nil
	}
	if d.counts, err = d.alloc(layout.CompCounters*layout.CompCounterBytes, hca.Watched); err != nil {
		return err
	}
	return d.commandWith(layout.CommandMapCounters, 0, d.counts.address)
}

// commandWith runs a command whose mailbox is one word.
func (d *Device) commandWith(opcode layout.Command, number uint16, word uint64) error {
	return d.command(layout.CommandWord{Opcode: opcode, Number: number}, binary.LittleEndian.AppendUint64(nil, word))
}

// word returns the number of the word of the page that has a field of the counter.
func (c *CompCounter) word(bit int) uint16 {
	return uint16((int(c.number)*layout.CompCounterBytes + bit/8) / wordBytes)
}

// Number returns the adapter's number for the counter.
func (c *CompCounter) Number() int { return int(c.number) }

// Read returns the counts from host memory. No time passes, so it can be called
// in the condition of hca.Bus.Wait.
func (c *CompCounter) Read() (Counts, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.life.over() {
		return Counts{}, errCounterClosed
	}
	page := c.device.counts.bytes
	// In this order, Done has all that succeeded before the errors.
	failed := loadWord(page[c.word(layout.CompCounterErrorsBit)*wordBytes:])
	return Counts{Done: loadWord(page[c.word(layout.CompCounterDoneBit)*wordBytes:]), Errors: failed}, nil
}

// Wait waits until Done has reached threshold or Errors is not 0, and returns the counts.
func (c *CompCounter) Wait(ctx context.Context, threshold uint64) (counts Counts, err error) {
	err = c.device.wait(ctx, c.life, func() (reached bool, err error) {
		counts, err = c.Read()
		return counts.Done >= threshold || counts.Errors != 0, err
	})
	return counts, err
}

// Set replaces Done. Like the other changes, the adapter makes it between two
// operations, and it is visible on return.
func (c *CompCounter) Set(value uint64) error {
	return c.change(layout.CommandSetCount, layout.CompCounterDoneBit, value)
}

// SetErrors replaces Errors.
func (c *CompCounter) SetErrors(value uint64) error {
	return c.change(layout.CommandSetCount, layout.CompCounterErrorsBit, value)
}

// Add adds to Done. No operation that completes meanwhile is lost.
func (c *CompCounter) Add(amount uint64) error {
	return c.change(layout.CommandAddCount, layout.CompCounterDoneBit, amount)
}

// AddErrors adds to Errors.
func (c *CompCounter) AddErrors(amount uint64) error {
	return c.change(layout.CommandAddCount, layout.CompCounterErrorsBit, amount)
}

func (c *CompCounter) change(opcode layout.Command, bit int, amount uint64) error {
	c.device.control.Lock()
	defer c.device.control.Unlock()
	if c.life.over() {
		return errCounterClosed
	}
	return c.device.commandWith(opcode, c.word(bit), amount)
}

// Close destroys the counter. It fails with ErrBusy while it is attached to a QP.
func (c *CompCounter) Close() error {
	c.device.control.Lock()
	defer c.device.control.Unlock()
	if c.life.over() {
		return nil
	}
	if c.users > 0 {
		return errorf(ErrBusy, "completion counter %d is still attached; close its QPs first", c.number)
	}
	return c.close()
}

func (c *CompCounter) close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.life.end()
	c.device.compCounters.set(c.number, nil)
	return nil
}

// attachment is a counter, and the operations of one QP that it counts.
type attachment struct {
	counter *CompCounter
	kinds   Counted
}

// Attach has a counter count some kinds of the QP's operations, until the QP is
// closed. The QP must be in RESET or INIT, and each kind can have one counter.
func (qp *QP) Attach(counter *CompCounter, kinds Counted) error {
	qp.device.control.Lock()
	defer qp.device.control.Unlock()
	switch state := qp.knownState(); {
	case qp.life.over():
		return errQPClosed
	case counter == nil || counter.device != qp.device:
		return errorf(ErrInvalid, "a QP's completion counter must be of its own device")
	case counter.life.over():
		return errCounterClosed
	case kinds == 0:
		return errorf(ErrInvalid, "a completion counter must be attached for at least one kind of operation")
	case state != Reset && state != Init:
		return errorf(ErrInvalid, "QP %#x is in %v; attach completion counters in RESET or INIT", qp.number, state)
	case kinds&qp.counted() != 0:
		return errorf(ErrBusy, "QP %#x has a completion counter for %v already", qp.number, kinds&qp.counted())
	}
	counter.users++
	qp.attached = append(qp.attached, attachment{counter, kinds})
	return qp.storeAttachments(qp.attached)
}

func (qp *QP) counted() (kinds Counted) {
	for _, a := range qp.attached {
		kinds |= a.kinds
	}
	return kinds
}

func (qp *QP) detachCounters() error {
	err := qp.storeAttachments(nil)
	for _, a := range qp.attached {
		a.counter.users--
	}
	qp.attached = nil
	return err
}

// storeAttachments replaces those that the adapter has. It leaves a QP without counters alone.
func (qp *QP) storeAttachments(attached []attachment) error {
	if len(qp.attached) == 0 {
		return nil
	}
	var all layout.Attachments
	for _, a := range attached {
		for _, kind := range layout.CountedValues {
			if a.kinds>>kind&1 != 0 {
				all.Counters |= uint64(a.counter.number) << (8 * kind)
			}
		}
		if a.counter.unit == CountBytes {
			all.InBytes |= uint8(a.kinds)
		}
	}
	return qp.device.command(layout.CommandWord{Opcode: layout.CommandAttachCounters, Number: qp.number}, encode(layout.AttachmentsBytes, all.Put))
}
