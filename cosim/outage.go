package cosim

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hcasim/hcasim/cosim/internal/fabric"
)

// OutageKind says what an Outage takes away.
type OutageKind uint8

const (
	// LinkDown loses every frame from and to a node. Its driver gets a port event at each end of the outage.
	LinkDown OutageKind = iota
	// Partition loses every frame between two nodes, and tells neither.
	Partition
	// Crash takes an adapter's power for an instant. All its state and DMA are lost, nothing more leaves it,
	// and its owner's calls fail with client.ErrCrashed. To restart the node, attach to it again.
	Crash
)

// Outage is a failure of a link, a path or a node. Frames that the switch has already taken still arrive.
type Outage struct {
	Kind OutageKind
	// Peer is the other node of a Partition.
	Node, Peer int
	// Skip, unless 0, lets this many frames from Node pass first, counting from now. The next is the first to be lost.
	Skip int
	// Duration ends a LinkDown or a Partition; with 0 it lasts until EndOutage.
	Duration time.Duration
}

// String describes the outage while it lasts.
func (o Outage) String() string {
	switch node := PortName(o.Node); o.Kind {
	case Partition:
		return fmt.Sprintf("%s is cut off from %s", node, PortName(o.Peer))
	case Crash:
		return node + " has crashed"
	default:
		return node + "'s link is down"
	}
}

func (o Outage) validate(nodes int) error {
	errs := []error{within("an outage's kind", o.Kind, LinkDown, Crash), within("an outage's node", o.Node, 0, nodes-1), validateAim(o.Skip, 0, o.Duration)}
	switch {
	case o.Kind == Partition && o.Peer == o.Node:
		errs = append(errs, errors.New("a partition needs two different nodes"))
	case o.Kind == Partition:
		errs = append(errs, within("a partition's peer", o.Peer, 0, nodes-1))
	case o.Kind == Crash && o.Duration != 0:
		errs = append(errs, errors.New("a crash has no duration; the node restarts when a client attaches to it"))
	}
	return errors.Join(errs...)
}

func (o Outage) peer() int {
	if o.Kind == Partition {
		return o.Peer
	}
	return fabric.Everyone
}

// AddOutage begins an outage, now or at a later frame.
func (s *Server) AddOutage(o Outage) error {
	return s.change(o.validate(s.config.Nodes), func() {
		m := s.machine
		m.fabric.AddOutage(fabric.Outage{Port: o.Node, Peer: o.peer(), Skip: o.Skip, Cycles: m.clock.Cycles(o.Duration), Crash: o.Kind == Crash}, m.now)
		s.desk.followOutages()
	})
}

// EndOutage brings a node's link up, or heals a partition. It also forgets such outages that have not begun.
func (s *Server) EndOutage(o Outage) error {
	invalid := o.validate(s.config.Nodes)
	if o.Kind == Crash {
		invalid = errors.New("a crash has no end; attach to the node again")
	}
	return s.change(invalid, func() {
		s.machine.fabric.EndOutages(o.Node, o.peer())
		s.machine.watchdog.Progressed()
		s.desk.followOutages()
	})
}

// Outages returns the links that are down, and the partitions, each once.
func (s *Server) Outages() (current []Outage) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, o := range s.machine.fabric.Outages() {
		outage := Outage{Kind: LinkDown, Node: o.Port}
		if o.Peer != fabric.Everyone {
			outage = Outage{Kind: Partition, Node: min(o.Port, o.Peer), Peer: max(o.Port, o.Peer)}
		}
		if !o.Crash && !slices.Contains(current, outage) {
			current = append(current, outage)
		}
	}
	return current
}

// followOutages tells each owner at once of a crash or a change of its link, so that it misses none.
func (d *desk) followOutages() {
	crashed, down := d.machine.fabric.TakeCrashes(), d.machine.fabric.LinksDown()
	changed := down ^ d.linksDown
	if d.linksDown = down; crashed|changed == 0 {
		return
	}
	for node, owner := range d.owners {
		bit := uint32(1) << node
		switch {
		case owner == nil || (crashed|changed)&bit == 0:
			continue
		case crashed&bit != 0:
			owner.crashed |= bit
			d.detach(node)
		default:
			owner.linksDown = owner.linksDown&^bit | down&bit
			owner.wakes++
		}
		d.answer(owner, 0, 0, nil)
	}
}
