package cosim

import (
	"fmt"
	"io"
	"time"

	"github.com/hcasim/hcasim/cosim/internal/host"
	"github.com/hcasim/hcasim/cosim/internal/wire"
)

// Ask implements host.Remote, with a message to the adapter's owner.
func (d *desk) Ask(node int, accesses []host.Access) {
	dma := &wire.Dma{Node: uint32(node)}
	for _, access := range accesses {
		if access.Write {
			dma.Accesses = append(dma.Accesses, &wire.Dma_Access{Address: access.Address, Data: access.Data})
		} else {
			dma.Accesses = append(dma.Accesses, &wire.Dma_Access{Address: access.Address, ReadLength: uint32(len(access.Data))})
		}
	}
	d.owners[node].owed.Add(1)
	d.owners[node].send(d.machine.time(), &wire.Response{News: &wire.Response_Dma{Dma: dma}})
}

// Await implements host.Remote. An owner that fails it is dismissed after this window.
func (d *desk) Await(node int, accesses []host.Access) {
	c := d.owners[node]
	defer d.dmaTimeout.Stop()
	// Counted in steps, of which a stop of this very process uses up only one.
	const step = time.Second
	for waited := time.Duration(0); c.broken == nil; {
		d.dmaTimeout.Reset(step)
		select {
		case result := <-c.results:
			c.broken = applyResult(result, accesses)
			return
		case <-c.gone:
			c.broken = fmt.Errorf("%w during DMA", io.EOF)
		case <-d.stopped:
			c.broken = errClosed
		case <-d.dmaTimeout.C:
			if waited += step; d.bearsWith(c) {
				waited = 0
			} else if waited >= clientTimeout {
				c.broken = fmt.Errorf("it did not answer DMA within %v", clientTimeout)
			}
		}
	}
}

var errBadResult = fmt.Errorf("%w: a DmaResult does not fit its Dma", wire.ErrMalformed)

func applyResult(result *wire.DmaResult, accesses []host.Access) error {
	data := result.Data
	for _, access := range accesses {
		if access.Write {
			continue
		}
		if len(data) < len(access.Data) {
			return errBadResult
		}
		data = data[copy(access.Data, data):]
	}
	if len(data) != 0 {
		return errBadResult
	}
	for _, i := range result.Failed {
		if int(i) >= len(accesses) {
			return errBadResult
		}
		accesses[i].Failed = true
	}
	return nil
}
