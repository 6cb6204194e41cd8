package ofi

import (
	"cmp"
	"encoding/binary"
	"syscall"

	"github.com/hcasim/hcasim/driver"
)

// Receives is a receive context: an endpoint's own, or a shared one.
type Receives struct {
	usage
	domain *Domain
	config QueueConfig
	// srq is nil for an endpoint's own context, whose receives go to its QP.
	srq *driver.SRQ
	// posted has the receives by their IDs. The adapter has yet to hear of those in batch.
	posted map[uint64]receive
	batch  batch[driver.RecvWR]
	lastID uint64
}

type recvQueue interface {
	PostRecv(...driver.RecvWR) error
}

type receive struct {
	context uintptr
	flags   Flags
	lent    loan
}

func (d *Domain) newReceives(config QueueConfig, queue recvQueue) *Receives {
	return &Receives{
		domain: d, config: config, posted: map[uint64]receive{},
		batch: batch[driver.RecvWR]{provider: d.provider, post: queue.PostRecv},
	}
}

// NewReceives makes a shared receive context. A completion goes to the CQ of the endpoint that took the receive.
func (d *Domain) NewReceives(config QueueConfig) (*Receives, error) {
	srq, err := d.pd.CreateSRQ(driver.SRQConfig{Depth: config.Size, SGEs: config.Pieces})
	r := d.newReceives(config, srq)
	r.srq = srq
	return r, err
}

// PostRecv queues a receive. It gives EAGAIN until the completion of others has made room.
func (r *Receives) PostRecv(buffers []Buffer, context uintptr, flags Flags) error {
	return r.domain.provider.do(func() error { return r.post(buffers, context, flags) })
}

// PostRecv is that of the endpoint's own receive context.
func (ep *Endpoint) PostRecv(buffers []Buffer, context uintptr, flags Flags) error {
	return ep.provider.do(func() error {
		switch {
		case ep.qp == nil:
			return errorf(errBadState, "the endpoint is not enabled")
		case ep.receives.srq != nil:
			return errorf(syscall.EINVAL, "the endpoint takes its receives from a shared context; post them there")
		case ep.sinks[Recv].cq == nil && ep.counters[Recv] == nil:
			return errorf(errNoCQ, "the endpoint has no CQ for FI_RECV")
		}
		return ep.receives.post(buffers, context, flags)
	})
}

func (r *Receives) post(buffers []Buffer, context uintptr, flags Flags) error {
	p, err := r.domain.provider, r.add(buffers, context, flags)
	if err != nil || !flags.has(More) {
		p.fail(r.batch.ring())
	}
	return cmp.Or(p.failed, err)
}

// room asks the driver about a shared queue, whose ring can come round to a slow receive.
func (r *Receives) room() int {
	if r.srq != nil {
		return r.srq.RecvRoom() - len(r.batch.requests)
	}
	return r.config.Size - len(r.posted)
}

func (r *Receives) add(buffers []Buffer, context uintptr, flags Flags) error {
	if _, err := r.domain.lengthOf(buffers, r.config.Pieces); err != nil {
		return err
	}
	if r.room() <= 0 {
		return syscall.EAGAIN
	}
	sges, lent, err := r.domain.inPlace(buffers, driver.AccessLocalWrite)
	if err != nil {
		return err
	}
	r.lastID++
	r.posted[r.lastID] = receive{context, flags, lent}
	r.batch.add(driver.RecvWR{ID: r.lastID, Local: sges})
	return nil
}

// discard comes after the queue has gone.
func (r *Receives) discard() {
	r.batch.forget()
	for _, posted := range r.posted {
		posted.lent.end()
	}
}

// Close destroys a shared context, with its receives. It fails while an endpoint is bound to it.
func (r *Receives) Close() error {
	return r.domain.provider.do(func() error {
		if err := r.idle("shared receive context"); err != nil {
			return err
		}
		defer r.discard()
		return r.srq.Close()
	})
}

var arrivals = map[driver.Op]Flags{
	driver.Recv:            Msg | Recv,
	driver.RecvRDMAWithImm: RMA | RemoteWrite,
	driver.RemoteWrite:     RMA | RemoteWrite,
	driver.RemoteRead:      RMA | RemoteRead,
	driver.RemoteAtomic:    Atomic | RemoteRead,
}

// arrive takes a completion of the QP's receive CQ.
func (ep *Endpoint) arrive(wc *driver.WC) {
	entry := Entry{Flags: arrivals[wc.Op], Len: wc.Len, Status: wc.Status}
	if wc.Status == driver.Success {
		// A packet has overtaken the peer's last word on the connection.
		ep.establish(nil)
	} else {
		entry.Flags, entry.Len = Msg|Recv, 0
	}
	if wc.HasImm {
		entry.Flags, entry.Data = entry.Flags|RemoteCQData, binary.BigEndian.Uint32(wc.Imm[:])
	}
	to, wanted := cmp.Or(ep.sinks[entry.Flags&(RemoteWrite|RemoteRead)], ep.sinks[Recv]), true
	if !wc.NoRecv {
		taken := ep.receives.posted[wc.ID]
		delete(ep.receives.posted, wc.ID)
		taken.lent.end()
		entry.Context, wanted = taken.context, !entry.Flags.has(Recv) || to.wants(taken.flags)
	}
	to.report(entry, wanted)
}
