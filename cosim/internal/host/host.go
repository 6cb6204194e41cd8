// Package host is the computers that the adapters sit in: their memory, the
// time that the bus takes, and its faults. It takes what left an adapter's host
// ports, and says what has reached a host, whom that wakes, and what goes back.
// Times are cycles.
package host

import (
	"math/rand/v2"
	"slices"

	"github.com/hcasim/hcasim/cosim/internal/agenda"
	"github.com/hcasim/hcasim/cosim/internal/aim"
	"github.com/hcasim/hcasim/cosim/internal/hostmem"
	"github.com/hcasim/hcasim/cosim/internal/model"
)

// Config describes every host.
type Config struct {
	// OneWay is the time to or from a host, and ReadLatency that of a read, there and back.
	OneWay, ReadLatency uint64
	// Late is the chance that a burst takes up to one ReadLatency longer.
	Late float64
	Seed uint64
	// BeatBytes has the width of each adapter's bus.
	BeatBytes []int
	Remote    Remote
	// Stray hears of each access outside what can be reached, with the address of its first such byte.
	Stray func(node int, cycle, address uint64, write bool)
}

// Arrival is a burst, a register's value or a change of the interrupt, with
// Cycle the time at which it reaches the host.
type Arrival struct {
	model.Record
	Data []byte
}

// Wakes reports whether a program on the host may be waiting for it.
func (a *Arrival) Wakes() bool {
	return a.Flags&model.Watched != 0 || a.Kind == model.Interrupt && a.Value != 0
}

// Fault aims a bus error or a delay at chosen bursts.
type Fault struct {
	aim.Aim
	Reads, Writes bool
	// IDs, and Address with Length, narrow the choice unless they are empty.
	IDs             []int
	Address, Length uint64
	Error           bool
	Delay           uint64
	// OneBeat confines the error of a read to the beat with this Byte of the burst, or else the last.
	OneBeat bool
	Byte    uint64
}

func (f *Fault) chooses(burst *model.Record) bool {
	last := burst.Address + max(uint64(burst.Length), 1) - 1
	return (f.Reads && burst.Kind == model.ReadIssued || f.Writes && burst.Kind == model.WriteIssued) &&
		(len(f.IDs) == 0 || slices.Contains(f.IDs, int(burst.ID))) &&
		(f.Length == 0 || burst.Address < f.Address+f.Length && f.Address <= last)
}

// Hosts is one host for each adapter.
type Hosts struct {
	config Config
	hosts  []host
	onWay  agenda.Agenda[*Arrival]
	// arrived is what Advance returned last.
	arrived, spare []*Arrival
}

type host struct {
	mappings hostmem.Table
	faults   []*Fault
	lateness *rand.Rand
	// When each ID's latest burst reaches the host.
	lastRead, lastWrite [model.DMAIDs]uint64
	remote              batch
	heeded              bool
}

// New returns hosts that have mapped nothing.
func New(config Config) *Hosts {
	h := &Hosts{config: config, hosts: make([]host, len(config.BeatBytes))}
	for node := range h.hosts {
		h.hosts[node].lateness = rand.New(rand.NewPCG(config.Seed, uint64(node)<<32|1))
	}
	return h
}

// Mappings returns what an adapter can reach, which the caller may change between windows.
func (h *Hosts) Mappings(node int) *hostmem.Table { return &h.hosts[node].mappings }

// Heed says whether a program may be waiting for any write by an adapter, as one that spins on its memory is.
func (h *Hosts) Heed(node int, heeded bool) { h.hosts[node].heeded = heeded }

// Forget drops what is on its way from an adapter.
func (h *Hosts) Forget(node int) {
	h.onWay.Remove(func(a *Arrival) bool { return int(a.Node) == node })
	clear(h.hosts[node].lastRead[:])
	clear(h.hosts[node].lastWrite[:])
}

// AddFault applies to the adapter's bursts from now on.
func (h *Hosts) AddFault(node int, fault Fault) {
	h.hosts[node].faults = append(h.hosts[node].faults, &fault)
}

// ClearFaults forgets all faults. What they have delayed stays delayed.
func (h *Hosts) ClearFaults() {
	for node := range h.hosts {
		h.hosts[node].faults = nil
	}
}

// Send starts a register's value or a change of the interrupt on its way.
func (h *Hosts) Send(record *model.Record) { h.add(*record, record.Cycle+h.config.OneWay, nil) }

// Issue starts a burst on its way. If a fault delays it, it returns until when.
func (h *Hosts) Issue(burst model.Record, data []byte) (heldUntil uint64) {
	host, due := &h.hosts[burst.Node], burst.Cycle+h.config.OneWay
	if h.config.Late > 0 && host.lateness.Float64() < h.config.Late {
		due += 1 + host.lateness.Uint64N(h.config.ReadLatency)
	}
	for _, fault := range host.faults {
		if !fault.chooses(&burst) || !fault.Hits() {
			continue
		}
		if fault.Error {
			burst.Flags |= model.Failed
		}
		if fault.OneBeat {
			burst.Flags, burst.Value = burst.Flags|model.OneBeat, min(fault.Byte, uint64(burst.Length)-1)
		}
		if fault.Delay > 0 {
			due += fault.Delay
			heldUntil = due
		}
	}
	lastOfID := &host.lastWrite[burst.ID]
	if burst.Kind == model.ReadIssued {
		lastOfID = &host.lastRead[burst.ID]
	}
	*lastOfID = max(due, *lastOfID)
	h.add(burst, *lastOfID, data)
	return heldUntil
}

func (h *Hosts) add(record model.Record, due uint64, data []byte) {
	var a *Arrival
	if last := len(h.spare) - 1; last >= 0 {
		a, h.spare = h.spare[last], h.spare[:last]
	} else {
		a = new(Arrival)
	}
	record.Cycle = due
	*a = Arrival{record, append(a.Data[:0], data...)}
	h.onWay.Add(due, a)
}

// Next returns the first cycle in which something reaches a host.
func (h *Hosts) Next() uint64 { return h.onWay.Next() }

// Advance lets things reach their hosts in the cycles before end, but stops after
// the first cycle with something that a program may be waiting for. It returns
// them, valid until the next call, and the cycle before which it stopped.
//
// Remote memory has only been asked by then, so that its owners can work while
// the adapters do. Reads have their data once Complete has returned.
func (h *Hosts) Advance(end uint64) (arrivals []*Arrival, stopped uint64) {
	h.spare, h.arrived = append(h.spare, h.arrived...), h.arrived[:0]
	for h.onWay.Next() < end {
		a := h.onWay.Pop()
		switch a.Kind {
		case model.ReadIssued:
			h.read(a)
		case model.WriteIssued:
			h.write(a)
		}
		if h.arrived = append(h.arrived, a); a.Wakes() || a.Kind == model.RegisterRead || a.Kind == model.WriteIssued && h.hosts[a.Node].heeded {
			end = a.Cycle + 1
		}
	}
	for node := range h.hosts {
		h.askRemote(node)
	}
	return h.arrived, end
}

// Complete waits for remote memory.
func (h *Hosts) Complete() {
	for node := range h.hosts {
		h.awaitRemote(node)
	}
}

// Answer returns what goes back to the adapter for a burst that has arrived.
func (h *Hosts) Answer(burst *Arrival) (answer model.Record, data []byte) {
	answer = burst.Record
	if burst.Kind == model.WriteIssued {
		answer.Kind, answer.Cycle = model.WriteResponse, burst.Cycle+1
		return answer, nil
	}
	if burst.Flags&model.Stray != 0 {
		answer.Flags, answer.Value = burst.Flags&^model.OneBeat, 0
	}
	answer.Kind, answer.Cycle = model.ReadData, burst.Cycle+h.config.ReadLatency-h.config.OneWay
	return answer, burst.Data
}
