// Package scenario reads, writes and runs scenario files: work for simulated
// adapters, and what must come of it. docs/scenarios.md describes the format.
//
// The struct tags are the grammar. `key` names a field in the file, `range`
// bounds a number, `in` lists a word's values, `with` lists the kinds of step
// that take a key, `hex` has a number written in hexadecimal, and `text` keeps
// a string from being read in lower case. In a list, @NAME stands for the values
// of that enum in hca/layouts.yaml.
package scenario

import (
	"slices"
	"time"
)

// FormatVersion is the newest format that this package reads.
const FormatVersion = 1

// Scenario is one file. Start from New, so that the defaults are in place.
type Scenario struct {
	File string // where it was read from, for messages

	Version int            `key:"version" range:"1 1000"`
	Name    string         `key:"name" text:"as typed"`
	Seed    uint64         `key:"seed"`
	Params  map[string]int `key:"params"`
	// IP is the version of the nodes' first addresses; 0 means 4.
	IP   int  `key:"ip" in:"4 6"`
	Host Host `key:"host"`
	Link Link `key:"link"`
	// QP holds the attributes of every QP that does not give its own.
	QP Attrs `key:"qp"`

	// Nodes, if empty, stands for a and b.
	Nodes   []Node   `key:"nodes"`
	CQs     []CQ     `key:"cqs"`
	SRQs    []SRQ    `key:"srqs"`
	Windows []Window `key:"windows"`
	// Regions are for a scripted peer.
	Regions []Region `key:"regions"`
	// QPs, if empty, stands for one on each of the first two nodes, named after
	// its node and connected to the other.
	QPs          []QP          `key:"qps"`
	CompCounters []CompCounter `key:"comp_counters"`
	Steps        []Step        `key:"steps"`
}

// New returns a scenario without steps, with every default.
func New() *Scenario {
	return &Scenario{
		Seed: 1,
		Host: Host{Preset: "pcie", Memory: "shared"},
		QP: Attrs{
			Type: RC, MTU: 1024, Depth: 64, SGEs: 4, MaxInline: 64,
			Timeout: 14, RetryCnt: 7, RNRRetry: 7, MinRNRTimer: 12,
			MaxRdAtomic: 16, MaxDestRdAtomic: 16, QKey: 0x11111111, HopLimit: 64,
			RemoteWrite: true, RemoteRead: true, RemoteAtomic: true, ImmNeedsRecv: true,
		},
	}
}

// Host describes every node's bus and memory.
type Host struct {
	Preset string `key:"preset" in:"pcie pcix"`
	// Latency, if set, replaces the preset's DMA read latency.
	Latency time.Duration `key:"latency"`
	Stalls  float64       `key:"stalls" range:"0 0.9"`
	// Memory is where payload lies: in memory shared with the simulator, or in
	// the process's own, served by DMA messages.
	Memory string `key:"memory" in:"shared messages"`
	// RandomInit starts registers and RAMs with seeded junk.
	RandomInit bool `key:"random_init"`
	// Addresses scatters the rings and the payload memory over the bus, and
	// Numbers the QPs, CQs, SRQs, regions and PDs over their tables.
	Addresses string `key:"addresses" in:"scattered"`
	Numbers   string `key:"numbers" in:"scattered"`
	// ReadLimit, if set, replaces the driver's bound on the READs and atomics of one adapter.
	ReadLimit int `key:"read_limit" range:"1 65535"`
	// EventQueue is how many events the event queue holds; 0 means all that can come.
	EventQueue int   `key:"event_queue" range:"1 131072"`
	Start      Start `key:"start"`
	// NoOverloadControl is that of driver.Config.
	NoOverloadControl bool  `key:"no_overload_control"`
	DCQCN             DCQCN `key:"dcqcn"`
}

// DCQCN holds parameters of driver.DCQCN. Each that is set replaces the driver's.
type DCQCN struct {
	CNPInterval  time.Duration `key:"cnp_interval"`
	FirstAlpha   float64       `key:"first_alpha" range:"0 1"`
	LogGain      *int          `key:"log_gain" range:"0 15"`
	AlphaPeriod  time.Duration `key:"alpha_period"`
	MinMbps      int           `key:"min_mbps" range:"1 1000000"`
	RoundTime    time.Duration `key:"round_time"`
	RoundKiB     int           `key:"round_kib" range:"1 65535"`
	FastRounds   *int          `key:"fast_rounds" range:"0 15"`
	AdditiveMbps int           `key:"additive_mbps" range:"1 65535"`
	HyperMbps    int           `key:"hyper_mbps" range:"1 65535"`
	IdleRounds   *int          `key:"idle_rounds" range:"0 255"`
}

// Start holds the first values of the numbers that wrap, as driver.Start does.
type Start struct {
	SendIndex uint16 `key:"send_index"`
	RecvIndex uint16 `key:"recv_index"`                 // of SRQs too
	CQIndex   uint32 `key:"cq_index" range:"0 1048575"` // of the event queue too
	MSN       uint32 `key:"msn" range:"0 16777215"`
	KeyTag    uint32 `key:"key_tag" hex:""`
	Time      uint64 `key:"time" hex:""`
}

// Link holds the chance of each fault, for every frame, and describes the wires and the switch.
type Link struct {
	Drop      float64 `key:"drop" range:"0 1"`
	Duplicate float64 `key:"duplicate" range:"0 1"`
	Reorder   float64 `key:"reorder" range:"0 1"`
	Corrupt   float64 `key:"corrupt" range:"0 1"`

	Gbps  float64       `key:"gbps" range:"0.1 1600"`
	Delay time.Duration `key:"delay"`
	// VLAN is that of the nodes' first addresses.
	VLAN int `key:"vlan" range:"0 4094"`
	// Queue is how many bytes may wait for each port of the switch.
	Queue int `key:"queue" range:"1 1073741824"`
	// These set up the switch and the adapters alike.
	PFC   bool `key:"pfc"`
	Pause bool `key:"pause"`
	ECN   bool `key:"ecn"`
}

// Lossy reports whether chance can do anything to any frame.
func (l Link) Lossy() bool { return l.Drop+l.Duplicate+l.Reorder+l.Corrupt > 0 }

// Node is one host with its adapter.
type Node struct {
	Line   int
	Name   string         `key:"name"`
	Params map[string]int `key:"params"` // on top of the scenario's
	// Gbps and Delay, if set, replace the link's for this node's wire.
	Gbps  float64       `key:"gbps" range:"0.1 1600"`
	Delay time.Duration `key:"delay"`
}

// CQ is a completion queue of a chosen size, which QPs can share.
type CQ struct {
	Line int
	Name string `key:"name"`
	Node string `key:"node"`
	Size int    `key:"size" range:"1 262144"`
}

// SRQ is a shared receive queue.
type SRQ struct {
	Line  int
	Name  string `key:"name"`
	Node  string `key:"node"`
	Depth int    `key:"depth" range:"1 16384"` // 0 means the depth in Scenario.QP
	SGEs  int    `key:"sges" range:"1 32"`     // likewise
	PD    int    `key:"pd" range:"0 255"`
}

// QP is one queue pair. In Go, start its Attrs from Scenario.QP.
type QP struct {
	Line int
	Name string `key:"name"`
	Node string `key:"node"`
	// Peer is the QP that this one is connected to, or where a UD QP sends by
	// default. One side is enough. A peer on the same node makes a loopback.
	Peer   string `key:"peer"`
	SendCQ string `key:"send_cq"` // empty means a CQ of its own, sized to match
	RecvCQ string `key:"recv_cq"`
	SRQ    string `key:"srq"`
	Script
	Attrs
}

// Service is a QP type.
type Service string

// The QP types.
const (
	RC Service = "rc"
	UC Service = "uc"
	UD Service = "ud"
)

// Attrs are a QP's attributes.
type Attrs struct {
	Type            Service `key:"type" in:"rc uc ud"`
	MTU             int     `key:"mtu" in:"256 512 1024 2048 4096"`
	Depth           int     `key:"depth" range:"1 16384"`
	SGEs            int     `key:"sges" range:"1 32"`
	MaxInline       int     `key:"max_inline" range:"0 1024"`
	PSN             uint32  `key:"psn" range:"0 16777215"` // of the first packet that it sends
	Timeout         uint8   `key:"timeout" range:"0 31"`
	RetryCnt        uint8   `key:"retry_cnt" range:"0 7"`
	RNRRetry        uint8   `key:"rnr_retry" range:"0 7"`
	MinRNRTimer     uint8   `key:"min_rnr_timer" range:"0 31"`
	MaxRdAtomic     uint8   `key:"max_rd_atomic" range:"0 16"`
	MaxDestRdAtomic uint8   `key:"max_dest_rd_atomic" range:"0 16"`
	QKey            uint32  `key:"qkey" hex:""`
	TrafficClass    uint8   `key:"traffic_class"`
	HopLimit        uint8   `key:"hop_limit" range:"1 255"`
	ServiceLevel    uint8   `key:"service_level" range:"0 7"`
	FlowLabel       uint32  `key:"flow_label" range:"0 1048575" hex:""`
	// IP and VLAN, if set, replace the scenario's. Every node then has such an address too.
	IP   int `key:"ip" in:"4 6"`
	VLAN int `key:"vlan" range:"1 4094"`
	// EarlyResend is for RC; other types ignore it.
	EarlyResend bool `key:"early_resend"`
	// RateLimit is in kb/s, and Burst in bytes.
	RateLimit int `key:"rate_limit" range:"125 1000000000"`
	Burst     int `key:"burst" range:"1 1048575"`
	// Connect has the QP and its peer connected over the wire, by the connection manager.
	Connect string `key:"connect" in:"cm"`
	// PD numbers the node's protection domains. Each reaches all buffers.
	PD int `key:"pd" range:"0 255"`

	// What the QP lets its peer do.
	RemoteWrite  bool `key:"remote_write"`
	RemoteRead   bool `key:"remote_read"`
	RemoteAtomic bool `key:"remote_atomic"`
	RemoteFlush  bool `key:"remote_flush"`

	// How the QP is told of it.
	ImmNeedsRecv bool `key:"imm_needs_recv"`
	NotifyWrites bool `key:"notify_writes"`
	NotifyReads  bool `key:"notify_reads"`
	CountWrites  bool `key:"count_writes"`
	CountReads   bool `key:"count_reads"`

	// Fuse sends a write_send as one write with immediate if both ends can.
	Fuse bool `key:"fuse"`
	// DeliverByFlush confirms a write's delivery with a FLUSH if both ends can. The peer then needs RemoteFlush.
	DeliverByFlush bool `key:"deliver_by_flush"`
}

// AllNodes returns Nodes with its default.
func (s *Scenario) AllNodes() []Node {
	if len(s.Nodes) == 0 {
		return []Node{{Name: "a"}, {Name: "b"}}
	}
	return s.Nodes
}

// AllQPs returns QPs with its default, and with Peer set on both sides.
func (s *Scenario) AllQPs() []QP {
	qps := slices.Clone(s.QPs)
	if nodes := s.AllNodes(); len(qps) == 0 && len(nodes) >= 2 {
		a, b := nodes[0].Name, nodes[1].Name
		qps = []QP{{Name: a, Node: a, Peer: b, Attrs: s.QP}, {Name: b, Node: b, Attrs: s.QP}}
	}
	index := make(map[string]int, len(qps))
	for i, qp := range qps {
		index[qp.Name] = i
	}
	for _, qp := range qps {
		if i, ok := index[qp.Peer]; ok && qps[i].Peer == "" {
			qps[i].Peer = qp.Name
		}
	}
	return qps
}
