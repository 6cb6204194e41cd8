package cosim

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/hcasim/hcasim/cosim/internal/hostmem"
	"github.com/hcasim/hcasim/cosim/internal/model"
	"github.com/hcasim/hcasim/cosim/internal/wire"
)

const (
	dmaIDs    = 4
	maxStrays = 64
)

// junk is what a read gets for bytes that it should not use.
var junk = bytes.Repeat([]byte{0xa5}, hostmem.PageBytes)

// node is one adapter and its host.
type node struct {
	port
	group     *group
	beatBytes uint64
	// As in model.Status.
	next, busy, still uint64
	stats             NodeStats

	posted   int
	mappings hostmem.Table
	faults   []*DMAFault
	lateness *rand.Rand
	// When each ID's latest burst reaches the host.
	lastRead, lastWrite [dmaIDs]uint64
	// sampled holds the reads that reached the host in this window, in order.
	sampled []*transit
	remote  remoteAccesses
	// interruptChanged is news that a free-running client has yet to hear.
	interruptChanged bool
}

func (n *node) push(record model.Record, data []byte) {
	record.Node = uint8(n.number)
	n.group.model.Push(record, data)
	n.group.pushed = true
	n.next = min(n.next, record.Cycle)
}

func (n *node) setInterrupt(level bool) {
	n.owner.interrupts &^= 1 << n.number
	if level {
		n.owner.interrupts |= 1 << n.number
		n.owner.wakes++
	}
	n.interruptChanged = true
}

// announceInterrupts serves clients that look at the line without waiting. In
// lockstep, time moves only for one that is about to get an answer.
func (s *simulation) announceInterrupts() {
	for _, n := range s.nodes {
		if n.interruptChanged && s.config.FreeRunning {
			s.answer(n.owner, 0, 0, nil)
		}
		n.interruptChanged = false
	}
}

// issue decides when a burst reaches the host, and whether a fault hits it.
func (s *simulation) issue(n *node, burst *model.Output, direction Direction, lastOfID *uint64) {
	record, due := burst.Record, burst.Cycle+s.oneWay
	if stall := s.config.Host.Stall; stall > 0 && n.lateness.Float64() < stall {
		due += 1 + n.lateness.Uint64N(s.readLatency)
	}
	for _, fault := range n.faults {
		if !fault.chooses(direction, record) || !strike(&fault.Skip, &fault.Count) {
			continue
		}
		if fault.Error {
			record.Flags |= model.Failed
		}
		if fault.Delay > 0 {
			due += s.clock.cycles(fault.Delay)
			s.heldUntil = max(s.heldUntil, due)
		}
	}
	*lastOfID = max(due, *lastOfID)
	s.agenda.add(*lastOfID, &n.port, record, burst.Data)
}

func (f *DMAFault) chooses(direction Direction, burst model.Record) bool {
	last := burst.Address + max(uint64(burst.Length), 1) - 1
	return (f.Direction == ReadsAndWrites || f.Direction == direction) &&
		(len(f.IDs) == 0 || slices.Contains(f.IDs, int(burst.ID))) &&
		(f.Length == 0 || burst.Address < f.Address+f.Length && f.Address <= last)
}

// reach returns the mapping that a burst uses. Each piece of the burst, cut at
// multiples of grain, must overlap it. Otherwise the burst is failed and reported.
func (s *simulation) reach(n *node, t *transit, grain uint64) (mapping hostmem.Mapping, ok bool) {
	burst := &t.record
	if burst.Flags&model.Failed != 0 || burst.Length == 0 {
		return mapping, false
	}
	first, last := burst.Address, burst.Address+uint64(burst.Length)-1
	mapping, ok = n.mappings.InPage(first)
	outside := first
	if ok && first/grain >= mapping.Address/grain && first < mapping.End() {
		if last/grain <= (mapping.End()-1)/grain {
			return mapping, true
		}
		outside = mapping.End()
	}
	burst.Flags |= model.Failed | model.Stray
	s.reportStray(StrayAccess{Node: n.number, Time: s.clock.time(t.due), Address: outside, Write: burst.Kind == model.WriteIssued})
	return mapping, false
}

func (s *simulation) reportStray(stray StrayAccess) {
	if len(s.strays) < maxStrays {
		s.strays = append(s.strays, stray)
		fmt.Fprintln(s.config.Log, stray)
	}
}

// sampleRead reads memory for a burst that has reached the host.
func (s *simulation) sampleRead(n *node, t *transit) {
	t.data = append(t.data, junk[:t.record.Length]...)
	n.sampled = append(n.sampled, t)
	mapping, ok := s.reach(n, t, n.beatBytes)
	if !ok {
		return
	}
	first := max(t.record.Address, mapping.Address)
	wanted := t.data[first-t.record.Address:]
	wanted = wanted[:min(uint64(len(wanted)), mapping.End()-first)]
	if mapping.Memory != nil {
		copy(wanted, mapping.Memory[first-mapping.Address:])
	} else {
		s.askClient(n, &wire.Dma_Access{Address: first, ReadLength: uint32(len(wanted))}, t, wanted)
	}
}

// returnReads sends the data of this window's reads on its way back.
func (s *simulation) returnReads(n *node) {
	for _, t := range n.sampled {
		t.record.Kind, t.record.Cycle = model.ReadData, t.due+s.readLatency-s.oneWay
		n.push(t.record, t.data)
		s.agenda.recycle(t)
	}
	n.sampled = n.sampled[:0]
}

// landWrite makes a write visible and answers it. It reports whether the memory is watched.
func (s *simulation) landWrite(n *node, t *transit) bool {
	burst := &t.record
	mapping, ok := s.reach(n, t, 1)
	if ok {
		data, strobes := t.data[:burst.Length], t.data[burst.Length:]
		for first := 0; first < len(data); {
			end := len(data)
			if hole := bytes.IndexByte(strobes[min(first, len(strobes)):], 0); hole >= 0 {
				end = first + hole
			}
			if end > first {
				s.store(n, mapping, t, burst.Address+uint64(first), data[first:end])
			}
			first = end + 1
		}
		s.progressed()
	}
	watched := ok && mapping.Watched
	if watched {
		burst.Flags |= model.Watched
		n.owner.wakes++
	}
	s.observeRecord(WriteLanded, t.due, *burst, t.data)
	burst.Kind, burst.Cycle = model.WriteResponse, t.due+1
	n.push(*burst, nil)
	return watched
}

func (s *simulation) store(n *node, mapping hostmem.Mapping, t *transit, address uint64, data []byte) {
	if mapping.Memory == nil {
		s.askClient(n, &wire.Dma_Access{Address: address, Data: bytes.Clone(data)}, t, nil)
		return
	}
	// A client sees shared memory at once, so a CQE there must not overtake data that goes by message.
	s.requestDMA(n)
	s.collectDMA(n)
	hostmem.Store(mapping.Memory[address-mapping.Address:][:len(data)], data)
}
