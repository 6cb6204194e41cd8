package monitor

import (
	"fmt"
	"maps"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/probe"
)

// A Bin is a kind of request and something that befell it.
type Bin struct {
	Service layout.Service
	Opcode  layout.Work
	Size    string
	Fault   string
}

func (b Bin) String() string { return fmt.Sprintf("%v %v %s %s", b.Service, b.Opcode, b.Size, b.Fault) }

// Bins counts how often each bin was hit.
type Bins map[Bin]int

// The size classes.
const (
	sizeEmpty  = "empty"
	sizeInline = "inline"
	sizeOne    = "one-packet"
	sizeMany   = "many-packets"
)

// What can befall a request, beside the link's faults.
const (
	faultNone  = "success"
	faultRNR   = "rnr"
	faultError = "error"
	faultFlush = "flush"
)

var linkFaults = []cosim.Fault{cosim.Drop, cosim.Duplicate, cosim.Delay, cosim.Corrupt}

var binned = []layout.Work{
	layout.WorkWrite, layout.WorkWriteImm, layout.WorkSend, layout.WorkSendImm, layout.WorkRead, layout.WorkCmpSwap, layout.WorkFetchAdd,
	layout.WorkFlush, layout.WorkAtomicWrite,
}

// Faults lists the values of Bin.Fault.
var Faults = []string{
	faultNone, cosim.Drop.String(), cosim.Duplicate.String(), cosim.Delay.String(), cosim.Corrupt.String(),
	faultRNR, faultError, faultFlush,
}

// Reachable lists every bin that the transport rules allow.
func Reachable() []Bin {
	var all []Bin
	for _, service := range []layout.Service{layout.ServiceRC, layout.ServiceUC, layout.ServiceUD} {
		for _, opcode := range binned {
			for _, size := range []string{sizeEmpty, sizeInline, sizeOne, sizeMany} {
				for _, fault := range Faults {
					if b := (Bin{service, opcode, size, fault}); b.Reachable() {
						all = append(all, b)
					}
				}
			}
		}
	}
	return all
}

// Reachable reports whether the transport rules allow the bin.
func (b Bin) Reachable() bool {
	send := b.Opcode == layout.WorkSend || b.Opcode == layout.WorkSendImm
	switch {
	case b.Fault == faultRNR && (b.Service != layout.ServiceRC || !send && b.Opcode != layout.WorkWriteImm):
		return false
	case b.Service == layout.ServiceUD:
		return send && b.Size != sizeMany
	case b.Opcode == layout.WorkRead:
		return b.Service == layout.ServiceRC && b.Size != sizeInline
	case b.Opcode == layout.WorkFlush:
		return b.Service == layout.ServiceRC && b.Size == sizeEmpty
	case b.Opcode == layout.WorkAtomicWrite:
		return b.Service == layout.ServiceRC && (b.Size == sizeInline || b.Size == sizeOne)
	case b.Opcode > layout.WorkRead:
		return b.Service == layout.ServiceRC && b.Size == sizeOne
	}
	return true
}

// Bins returns the bins hit so far.
func (m *Monitor) Bins() Bins {
	m.mu.Lock()
	defer m.mu.Unlock()
	return maps.Clone(m.bins)
}

func (b Bins) hit(r *probe.Request, fault string) {
	if !r.Known {
		return
	}
	size := sizeMany
	switch length := int(r.Control.Length); {
	case length == 0:
		size = sizeEmpty
	case r.Control.IsInline:
		size = sizeInline
	case length <= r.QP.MTU():
		size = sizeOne
	}
	b[Bin{r.QP.Context.Service, r.Control.Opcode, size, fault}]++
}

func (b Bins) hitFrame(r *probe.Request, faults cosim.Fault) {
	for _, fault := range linkFaults {
		if faults&fault != 0 {
			b.hit(r, fault.String())
		}
	}
}
