package host

import "github.com/hcasim/hcasim/cosim/internal/model"

// Access is one read or write of memory that only an adapter's owner can reach.
type Access struct {
	Address uint64
	// Data is what to write, or the room for what is read.
	Data          []byte
	Write, Failed bool
}

// Remote serves the mappings that have no Memory.
type Remote interface {
	// Ask starts the accesses, which are to be made in order.
	Ask(node int, accesses []Access)
	// Await waits until they are made, and fills in their Data and Failed. It is
	// called for nodes in the order in which they were asked.
	Await(node int, accesses []Access)
}

// batch gathers a node's remote accesses, so that a window needs one message.
type batch struct {
	accesses []Access
	// bursts has the burst of each access.
	bursts []*Arrival
	// bytes bounds the size of the message and of its result.
	bytes int
}

func (h *Hosts) addRemote(burst *Arrival, access Access) {
	const fullBatch, accessBytes = 1 << 20, 32
	b := &h.hosts[burst.Node].remote
	b.accesses, b.bursts = append(b.accesses, access), append(b.bursts, burst)
	if b.bytes += accessBytes + len(access.Data); b.bytes > fullBatch {
		h.flushRemote(int(burst.Node))
	}
}

func (h *Hosts) flushRemote(node int) {
	h.askRemote(node)
	h.awaitRemote(node)
}

func (h *Hosts) askRemote(node int) {
	if b := &h.hosts[node].remote; len(b.accesses) > 0 {
		h.config.Remote.Ask(node, b.accesses)
	}
}

func (h *Hosts) awaitRemote(node int) {
	b := &h.hosts[node].remote
	if len(b.accesses) == 0 {
		return
	}
	h.config.Remote.Await(node, b.accesses)
	for i, access := range b.accesses {
		if !access.Failed {
			continue
		}
		// A write is answered whatever becomes of it, as a posted write on PCI Express is.
		if !access.Write {
			b.bursts[i].Flags |= model.Failed | model.Stray
		}
		h.config.Stray(node, b.bursts[i].Cycle, access.Address, access.Write)
	}
	*b = batch{accesses: b.accesses[:0], bursts: b.bursts[:0]}
}
