package ibcm

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/internal/mad"
)

const (
	receives  = 256
	slotBytes = driver.GRHBytes + mad.Bytes
)

// A port is an adapter's QP 1, as the Link of an agent.
type port struct {
	agent          *Agent
	device         *driver.Device
	pd             *driver.PD
	sends, arrived *driver.CQ
	qp             *driver.QP
	slots          *driver.MR
	// failed is the first error of the adapter. Nothing is sent after it.
	failed error
}

// GUID derives a port's EUI-64 from its Ethernet address.
func GUID(mac [6]byte) uint64 {
	return binary.BigEndian.Uint64([]byte{mac[0] ^ 2, mac[1], mac[2], 0xff, 0xfe, mac[3], mac[4], mac[5]})
}

func (p *port) open() (err error) {
	if p.pd, err = p.device.AllocPD(); err != nil {
		return err
	}
	if p.sends, err = p.device.CreateCQ(1); err != nil {
		return err
	}
	if p.arrived, err = p.device.CreateCQ(receives); err != nil {
		return err
	}
	p.qp, err = p.pd.CreateQP(driver.QPConfig{
		Type: driver.UD, Management: true, SendCQ: p.sends, RecvCQ: p.arrived,
		SendDepth: 1, RecvDepth: receives, RecvSGEs: 1, MaxInline: mad.Bytes,
	})
	if err != nil {
		return err
	}
	if p.slots, err = p.pd.Alloc(receives*slotBytes, driver.AccessLocalWrite); err != nil {
		return err
	}
	if err := p.qp.Modify(driver.Attr{State: driver.Init, Port: 1, QKey: layout.ManagementQKey}, DatagramInitMask); err != nil {
		return err
	}
	all := make([]driver.RecvWR, receives)
	for slot := range all {
		all[slot] = p.receiveInto(slot)
	}
	return cmp.Or(p.qp.PostRecv(all...), p.qp.Connect(driver.Endpoint{}, driver.Attr{QKey: layout.ManagementQKey}))
}

func (p *port) close() error {
	return errors.Join(closeIfMade(p.qp), closeIfMade(p.slots), closeIfMade(p.arrived), closeIfMade(p.sends), closeIfMade(p.pd))
}

func closeIfMade[T any, Pointer interface {
	*T
	Close() error
}](object Pointer) error {
	if object == nil {
		return nil
	}
	return object.Close()
}

func (p *port) receiveInto(slot int) driver.RecvWR {
	return driver.RecvWR{ID: uint64(slot), Local: []driver.SGE{p.slots.SGE(slot*slotBytes, slotBytes)}}
}

// Send returns once the datagram has left, so a program may end right after its last word.
func (p *port) Send(to driver.Address, datagram []byte) {
	if p.failed == nil {
		p.failed = p.send(to, datagram)
	}
}

func (p *port) send(to driver.Address, datagram []byte) error {
	ah, err := p.pd.CreateAH(to)
	if errors.Is(err, driver.ErrExhausted) {
		return nil // the program's handles have every route, so the datagram is lost, and is sent again
	}
	if err != nil {
		return err
	}
	wr := driver.SendWR{Inline: datagram, To: driver.Destination{AH: ah, QPN: layout.ManagementQPN, QKey: layout.ManagementQKey}}
	if err := cmp.Or(p.qp.PostSend(wr), ah.Close()); err != nil {
		return err
	}
	wc, err := p.sends.Wait(context.Background())
	return cmp.Or(err, wc.Err())
}

func (p *port) Addresses() []driver.Address { return p.device.Addresses() }

func (p *port) Now() time.Duration {
	now, err := p.device.Now()
	p.failed = cmp.Or(p.failed, err)
	return now
}

// deliver hands a completed receive to the agent, and posts it again.
func (p *port) deliver(wc driver.WC) {
	if p.failed = cmp.Or(p.failed, wc.Err()); p.failed != nil {
		return
	}
	slot := p.slots.Bytes()[int(wc.ID)*slotBytes:][:wc.Len]
	if from, err := p.device.ReplyAddress(wc, slot); err == nil {
		p.agent.Receive(from, slot[driver.GRHBytes:])
	} else {
		p.agent.Counters.Received++
		p.agent.drop(fmt.Errorf("with no way back: %w", err))
	}
	p.failed = cmp.Or(p.failed, p.qp.PostRecv(p.receiveInto(int(wc.ID))))
}
