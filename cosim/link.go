package cosim

import (
	"cmp"
	"errors"
	"time"

	"github.com/hcasim/hcasim/cosim/internal/clock"
	"github.com/hcasim/hcasim/cosim/internal/fabric"
	"github.com/hcasim/hcasim/cosim/internal/wire"
	"github.com/hcasim/hcasim/internal/ethernet"
)

// Link describes the switch, and the wire of each of its ports.
type Link struct {
	// Gbps is the rate; 0 means 100. Each frame is charged 24 more bytes.
	Gbps float64
	// Delay is the time of flight from one port to another; 0 means 500 ns.
	Delay time.Duration
	// VLAN is that of the hosts' addresses; 0 means none. The switch carries every VLAN.
	VLAN int
	// QueueBytes limits what may wait for one port; 0 queues without loss.
	QueueBytes int
	// PFC has the switch send and obey 802.1Qbb pause frames, for all priorities, and Pause
	// those of 802.3. ECN has it mark frames. Clients are told, and set up their adapters alike.
	PFC, Pause, ECN bool
	Faults          LinkFaults
}

// Wire is one adapter's own rate and delay. Where it has zeros, those of the Link hold.
type Wire struct {
	Gbps float64
	// Delay is the time of flight of the frames to that adapter.
	Delay time.Duration
}

// PauseThreshold returns the depth in bytes at which a queue of the switch pauses its senders.
func (c Config) PauseThreshold() int { return c.withDefaults().fabric().Thresholds().Pause }

func (c Config) wireOf(node int) Wire {
	own := c.NodeWires[node]
	return Wire{Gbps: cmp.Or(own.Gbps, c.Link.Gbps), Delay: cmp.Or(own.Delay, c.Link.Delay)}
}

func (w Wire) validate(whose string) error {
	return errors.Join(within(whose+" rate in Gb/s", w.Gbps, 0.1, 1600), within(whose+" delay", w.Delay, 1, time.Second))
}

func (c Config) validateLink() error {
	const slowestPausingClock = 50
	l := c.Link
	errs := []error{
		Wire{l.Gbps, l.Delay}.validate("the link's"),
		within("the link's queue limit", l.QueueBytes, 0, fabric.LargestQueue),
		within("the link's VLAN", l.VLAN, 0, ethernet.MaxVLAN),
		l.Faults.validate(),
	}
	if l.PFC && l.Pause {
		errs = append(errs, errors.New("the link has both PFC and plain pause; choose one"))
	}
	if l.PFC || l.Pause {
		errs = append(errs, within("with pause frames, the clock in MHz", c.ClockMHz, slowestPausingClock, 1000))
	}
	for node := range c.NodeWires {
		errs = append(errs, within("a node with its own wire", node, 0, c.Nodes-1), c.wireOf(node).validate("node "+PortName(node)+"'s"))
	}
	return errors.Join(errs...)
}

func (c Config) fabric() fabric.Config {
	mhz, l := clock.MHz(c.ClockMHz), c.Link
	config := fabric.Config{
		Clock: mhz, Wire: fabric.Wire{Gbps: l.Gbps, Delay: mhz.Cycles(l.Delay)}, Wires: map[int]fabric.Wire{}, Adapters: c.Nodes,
		QueueBytes: l.QueueBytes, PFC: l.PFC, Pause: l.Pause, ECN: l.ECN, ReportDepths: c.Observer != nil, Seed: c.Seed,
	}
	for node := range c.NodeWires {
		w := c.wireOf(node)
		config.Wires[node] = fabric.Wire{Gbps: w.Gbps, Delay: mhz.Cycles(w.Delay)}
	}
	return config
}

// network is what a client is told.
func (c Config) network() *wire.Network {
	n := &wire.Network{Ipv6: c.IP == 6, Vlan: uint32(c.Link.VLAN), Pfc: c.Link.PFC, Pause: c.Link.Pause, Ecn: c.Link.ECN}
	n.MarkBytes = uint32(c.fabric().Thresholds().MarkAll)
	for node := range c.Nodes {
		w := c.wireOf(node)
		n.Wires = append(n.Wires, &wire.Wire{Gbps: w.Gbps, DelayNs: uint64(w.Delay)})
	}
	return n
}
