package cosim

import (
	"fmt"
	"io"

	"github.com/hcasim/hcasim/cosim/internal/model"
	"github.com/hcasim/hcasim/cosim/internal/wire"
)

// remoteAccesses is the DMA to memory that only a node's owner can reach,
// gathered into one message for each window.
type remoteAccesses struct {
	accesses []*wire.Dma_Access
	purposes []purpose
	// bytes bounds the size of the message and of its result.
	bytes     int
	requested bool
}

// purpose is what an access is for. A write has only its time.
type purpose struct {
	due  uint64
	read *transit
	into []byte
}

func (s *simulation) askClient(n *node, access *wire.Dma_Access, t *transit, into []byte) {
	const fullBatch, accessBytes = 1 << 20, 32
	r := &n.remote
	p := purpose{due: t.due, into: into}
	if into != nil {
		p.read = t
	}
	r.accesses, r.purposes = append(r.accesses, access), append(r.purposes, p)
	if r.bytes += accessBytes + len(access.Data) + len(into); r.bytes > fullBatch {
		s.requestDMA(n)
		s.collectDMA(n)
	}
}

// requestDMA sends the gathered accesses. A client answers in the order asked,
// so collectDMA must be called for nodes in the same order.
func (s *simulation) requestDMA(n *node) {
	if r := &n.remote; len(r.accesses) > 0 {
		r.requested = true
		n.owner.owed.Add(1)
		n.owner.send(s.clock.time(s.now), &wire.Response{News: &wire.Response_Dma{
			Dma: &wire.Dma{Node: uint32(n.number), Accesses: r.accesses},
		}})
	}
}

func (s *simulation) collectDMA(n *node) {
	r := &n.remote
	if !r.requested {
		return
	}
	if c := n.owner; c.broken == nil {
		s.timeout.Reset(clientTimeout)
		select {
		case result := <-c.results:
			c.broken = s.applyResult(n, result)
		case <-c.gone:
			c.broken = fmt.Errorf("%w during DMA", io.EOF)
		case <-s.timeout.C:
			c.broken = fmt.Errorf("it did not answer DMA within %v", clientTimeout)
		case <-s.stopped:
			c.broken = errClosed
		}
		s.timeout.Stop()
	}
	clear(r.accesses)
	*r = remoteAccesses{accesses: r.accesses[:0], purposes: r.purposes[:0]}
}

var errBadResult = fmt.Errorf("%w: a DmaResult does not fit its Dma", wire.ErrMalformed)

func (s *simulation) applyResult(n *node, result *wire.DmaResult) error {
	r := &n.remote
	data := result.Data
	for _, p := range r.purposes {
		if len(data) < len(p.into) {
			return errBadResult
		}
		data = data[copy(p.into, data):]
	}
	if len(data) != 0 {
		return errBadResult
	}
	for _, i := range result.Failed {
		if int(i) >= len(r.purposes) {
			return errBadResult
		}
		// A write has been answered by now, as a posted write on PCI Express would have been.
		p := r.purposes[i]
		if p.read != nil {
			p.read.record.Flags |= model.Failed | model.Stray
		}
		s.reportStray(StrayAccess{Node: n.number, Time: s.clock.time(p.due), Address: r.accesses[i].Address, Write: p.read == nil})
	}
	return nil
}
