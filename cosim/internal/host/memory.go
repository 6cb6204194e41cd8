package host

import (
	"bytes"

	"github.com/hcasim/hcasim/cosim/internal/hostmem"
	"github.com/hcasim/hcasim/cosim/internal/model"
)

// junk is what a read gets for bytes that it should not use.
var junk = bytes.Repeat([]byte{0xa5}, hostmem.PageBytes)

// reach returns the mapping that a burst uses. Each piece of the burst, cut at
// multiples of grain, must overlap it. Otherwise the burst is failed and reported.
func (h *Hosts) reach(burst *Arrival, grain uint64) (mapping hostmem.Mapping, ok bool) {
	if burst.Flags&(model.Failed|model.OneBeat) == model.Failed || burst.Length == 0 {
		return mapping, false
	}
	first, last := burst.Address, burst.Address+uint64(burst.Length)-1
	mapping, ok = h.hosts[burst.Node].mappings.InPage(first)
	outside := first
	if ok && first/grain >= mapping.Address/grain && first <= mapping.Last() {
		if last/grain <= mapping.Last()/grain {
			return mapping, true
		}
		outside = mapping.Last() + 1
	}
	burst.Flags |= model.Failed | model.Stray
	h.config.Stray(int(burst.Node), burst.Cycle, outside, burst.Kind == model.WriteIssued)
	return mapping, false
}

// read samples memory for a burst.
func (h *Hosts) read(burst *Arrival) {
	burst.Data = append(burst.Data, junk[:burst.Length]...)
	mapping, ok := h.reach(burst, uint64(h.config.BeatBytes[burst.Node]))
	if !ok {
		return
	}
	first := max(burst.Address, mapping.Address)
	wanted := burst.Data[first-burst.Address:]
	wanted = wanted[:min(uint64(len(wanted)), mapping.Last()-first+1)]
	if mapping.Memory != nil {
		copy(wanted, mapping.Memory[first-mapping.Address:])
	} else {
		h.addRemote(burst, Access{Address: first, Data: wanted})
	}
}

// write makes the strobed bytes of a burst visible.
func (h *Hosts) write(burst *Arrival) {
	mapping, ok := h.reach(burst, 1)
	if !ok {
		return
	}
	if mapping.Watched {
		burst.Flags |= model.Watched
	}
	data, strobes := burst.Data[:burst.Length], burst.Data[burst.Length:]
	for first := 0; first < len(data); {
		end := len(data)
		if hole := bytes.IndexByte(strobes[min(first, len(strobes)):], 0); hole >= 0 {
			end = first + hole
		}
		if end > first {
			h.store(burst, mapping, burst.Address+uint64(first), data[first:end])
		}
		first = end + 1
	}
}

func (h *Hosts) store(burst *Arrival, mapping hostmem.Mapping, address uint64, data []byte) {
	if mapping.Memory == nil {
		h.addRemote(burst, Access{Address: address, Data: data, Write: true})
		return
	}
	// A program sees shared memory at once, so a CQE there must not overtake data that goes by message.
	h.flushRemote(int(burst.Node))
	hostmem.Store(mapping.Memory[address-mapping.Address:][:len(data)], data)
}
