// Package tb gives a Go test adapters to work with: the RTL, compiled by
// Verilator, each copy with a driver open on it.
//
//	a, b := tb.ConnectedPair(t)
//
// Everything is closed when the test ends. Monitors check the bus and the wire
// throughout, and explain a wait that cannot finish. A test that fails keeps its
// pcap and timeline, in a directory under $HCASIM_ARTIFACTS or else the
// system's temporary one, and logs their names.
//
// Simulated time moves only while the test waits or polls, so a test with one
// goroutine gives the same result on every run.
package tb

import (
	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/cosim/client"
	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/hca"
	"github.com/hcasim/hcasim/tb/internal/rig"
)

// Option changes what Start and ConnectedPair set up.
type Option func(*options)

type options struct {
	rig         rig.Config
	qp          driver.QPConfig
	attr        driver.Attr
	unmonitored bool
}

// WithSim describes the simulation: its nodes, RTL, parameters, hosts, link and outputs.
func WithSim(config cosim.Config) Option { return func(o *options) { o.rig.Sim = config } }

// WithDriver configures every node's driver, but for its address.
func WithDriver(config driver.Config) Option { return func(o *options) { o.rig.Driver = config } }

// WithQP configures the QPs that ConnectedPair and Sim.Connect make.
func WithQP(config driver.QPConfig) Option { return func(o *options) { o.qp = config } }

// WithAttr changes the attributes, at first driver.DefaultAttr, that QPs are connected with.
func WithAttr(change func(*driver.Attr)) Option { return func(o *options) { change(&o.attr) } }

// WithoutMonitors turns off the monitors, their explanations and the timeline.
func WithoutMonitors() Option { return func(o *options) { o.unmonitored = true } }

// Sim is a running simulation.
type Sim struct {
	// Server injects faults, and tells the time and what has crossed the ports.
	Server *cosim.Server
	// Client lets time pass, and opens raw ports on the switch.
	Client *client.Client
	Nodes  []*Node

	t       T
	options options
	rig     *rig.Rig
}

// Start runs a simulation until the test ends. It has two adapters and no QPs
// unless options say otherwise. The first use of a build compiles it.
func Start(t T, opts ...Option) *Sim {
	t.Helper()
	o := options{attr: driver.DefaultAttr()}
	for _, change := range opts {
		change(&o)
	}
	r := startRecorded(t, o)
	s := &Sim{Server: r.Server, Client: r.Client, t: t, options: o, rig: r}
	for _, node := range r.Nodes {
		s.Nodes = append(s.Nodes, &Node{Sim: s, Index: node.Index, Bus: node.Bus, Device: node.Device, PD: node.PD, node: node})
	}
	return s
}

// ConnectedPair starts two adapters, with one QP each, connected and in RTS.
// With a simulation of one node, both QPs are on that adapter.
func ConnectedPair(t T, opts ...Option) (a, b *End) {
	t.Helper()
	s := Start(t, opts...)
	return s.Connect(0, min(1, len(s.Nodes)-1))
}

// Connect makes a QP on each of two nodes, which may be the same, and connects them.
func (s *Sim) Connect(nodeA, nodeB int) (a, b *End) {
	s.t.Helper()
	if min(nodeA, nodeB) < 0 || max(nodeA, nodeB) >= len(s.Nodes) {
		s.t.Fatalf("cannot connect nodes %d and %d: the simulation has nodes 0 to %d", nodeA, nodeB, len(s.Nodes)-1)
	}
	a, b = s.Nodes[nodeA].NewEnd(s.options.qp), s.Nodes[nodeB].NewEnd(s.options.qp)
	a.Connect(b)
	return a, b
}

// Node is one adapter and its host.
type Node struct {
	Sim *Sim
	// Index is the node's port on the switch, by which faults name it.
	Index int
	// Bus is the driver's, for a look at registers and the interrupt.
	Bus    hca.Bus
	Device *driver.Device
	PD     *driver.PD

	node *rig.Node
}

// Crash takes the node's power: every call of its driver fails with client.ErrCrashed, and its peers hear nothing more.
// Sim.Server.AddOutage can aim a crash at a frame, take a link down, or part two nodes.
func (n *Node) Crash() {
	n.Sim.t.Helper()
	n.check("crashing", n.Sim.Server.AddOutage(cosim.Outage{Kind: cosim.Crash, Node: n.Index}))
}

// Restart gives a node that has crashed a new Bus, Device and PD. Its earlier ends stay dead.
func (n *Node) Restart() {
	n.Sim.t.Helper()
	n.check("restarting", n.Sim.rig.Restart(n.node))
	n.Bus, n.Device, n.PD = n.node.Bus, n.node.Device, n.node.PD
}

// Buffer returns a page-aligned region with every access right, holding a copy
// of data. Its bytes are valid until the test ends.
func (n *Node) Buffer(data []byte) *driver.MR {
	n.Sim.t.Helper()
	mr, err := n.PD.Alloc(len(data), driver.AccessAll)
	n.check("making a buffer", err)
	copy(mr.Bytes(), data)
	return mr
}

// NewEnd makes a QP in RESET. Each CQ that config lacks is made to match its work queue.
func (n *Node) NewEnd(config driver.QPConfig) *End {
	n.Sim.t.Helper()
	qp, err := n.node.CreateQP(config)
	n.check("creating a QP", err)
	return &End{Node: n, QP: qp, SendCQ: qp.Config().SendCQ, RecvCQ: qp.Config().RecvCQ}
}

func (n *Node) check(doing string, err error) {
	n.Sim.t.Helper()
	if err != nil {
		n.Sim.t.Fatalf("%s: %s: %v", cosim.PortName(n.Index), doing, err)
	}
}

// End is one end of a connection: a QP, its CQs and its node.
type End struct {
	*Node
	QP             *driver.QP
	SendCQ, RecvCQ *driver.CQ
}

// Connect takes two QPs from RESET or INIT to RTS, with the simulation's attributes.
func (e *End) Connect(peer *End) {
	e.Sim.t.Helper()
	e.check("connecting a QP", driver.Connect(e.QP, peer.QP, e.Sim.options.attr))
}

// To returns the destination for datagrams from this end to peer.
func (e *End) To(peer *End) driver.Destination {
	e.Sim.t.Helper()
	attr, err := peer.QP.Query()
	peer.check("querying a QP", err)
	ah, err := e.QP.PD().CreateAH(peer.Device.Address())
	e.check("creating an address handle", err)
	return driver.Destination{AH: ah, QPN: peer.QP.Number(), QKey: attr.QKey}
}
