// Package rig starts a simulation and opens a driver on each of its adapters.
package rig

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/cosim/client"
	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/hca"
)

// Config describes a rig. The zero value is two default adapters.
type Config struct {
	Sim cosim.Config
	// Driver is for every node. Its address is replaced by the node's customary one, and a zero Link by the simulator's.
	Driver driver.Config
	// WrapBus, if set, comes between each node's driver and its adapter.
	WrapBus func(node int, bus hca.Bus) hca.Bus
}

// Rig is a running simulation, with one client that owns every adapter.
type Rig struct {
	Server *cosim.Server
	Client *client.Client
	Nodes  []*Node

	config Config
}

// Node is one adapter with its driver.
type Node struct {
	Index int
	// Bus is the one that the driver uses.
	Bus    hca.Bus
	Device *driver.Device
	PD     *driver.PD

	adapter *client.Adapter
}

// Start builds or finds the models, and opens every adapter. The context bounds only the build.
func Start(ctx context.Context, config Config) (*Rig, error) {
	server, err := cosim.NewServer(ctx, config.Sim)
	if err != nil {
		return nil, err
	}
	r := &Rig{Server: server, config: config}
	if err := r.open(config); err != nil {
		return nil, cmp.Or(err, r.Close())
	}
	return r, nil
}

func (r *Rig) open(config Config) (err error) {
	if r.Client, err = r.Server.Connect(); err != nil {
		return err
	}
	// All are attached first, so that they clear their tables side by side.
	for index := range r.Client.Nodes() {
		node := &Node{Index: index}
		if err := r.Attach(node); err != nil {
			return err
		}
		r.Nodes = append(r.Nodes, node)
	}
	for _, node := range r.Nodes {
		if err := node.open(r.Client, config.Driver); err != nil {
			return fmt.Errorf("%s: %w", cosim.PortName(node.Index), err)
		}
	}
	return nil
}

// Attach gives a node an adapter that has just been reset, and no driver.
func (r *Rig) Attach(n *Node) (err error) {
	if n.adapter, err = r.Client.Attach(n.Index); err != nil {
		return err
	}
	if n.Bus, n.Device, n.PD = n.adapter, nil, nil; r.config.WrapBus != nil {
		n.Bus = r.config.WrapBus(n.Index, n.Bus)
	}
	return nil
}

// Restart opens a new driver on a node that has crashed. The old one's memory lasts as long as the client.
func (r *Rig) Restart(n *Node) error {
	if err := r.Attach(n); err != nil {
		return err
	}
	return n.open(r.Client, r.config.Driver)
}

// Carrier returns the state of the node's link.
func (n *Node) Carrier() hca.Carrier { return n.adapter }

func (n *Node) open(simulator *client.Client, config driver.Config) (err error) {
	config.Address = driver.Address{IP: simulator.IP(n.Index), VLAN: simulator.VLAN(), MAC: [6]byte(client.MAC(n.Index))}
	config.Carrier = n.adapter
	config.Link = cmp.Or(config.Link, simulator.Link(n.Index))
	if n.Device, err = driver.Open(n.Bus, config); err != nil {
		return err
	}
	n.PD, err = n.Device.AllocPD()
	return err
}

// Close closes the devices, which frees their memory, then ends the simulation
// and finishes its files. It returns the first error.
func (r *Rig) Close() error {
	var first error
	for _, node := range r.Nodes {
		if node.Device == nil {
			continue
		}
		if err := node.Device.Close(); err != nil && first == nil && !errors.Is(err, client.ErrCrashed) {
			first = fmt.Errorf("closing %s: %w", cosim.PortName(node.Index), err)
		}
	}
	if r.Client != nil {
		first = cmp.Or(first, r.Client.Close())
	}
	return cmp.Or(first, r.Server.Close())
}

// CreateQP makes a QP in the node's PD. For each CQ that config lacks, it makes
// one that holds a completion for every slot of its work queue.
func (n *Node) CreateQP(config driver.QPConfig) (qp *driver.QP, err error) {
	const defaultDepth = 64
	receives := config.RecvDepth
	if config.SRQ != nil {
		receives = config.SRQ.Config().Depth
	}
	if config.SendCQ == nil {
		if config.SendCQ, err = n.Device.CreateCQ(cmp.Or(config.SendDepth, defaultDepth)); err != nil {
			return nil, err
		}
	}
	if config.RecvCQ == nil {
		if config.RecvCQ, err = n.Device.CreateCQ(cmp.Or(receives, defaultDepth)); err != nil {
			return nil, err
		}
	}
	return n.PD.CreateQP(config)
}
