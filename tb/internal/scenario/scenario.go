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

	"github.com/hcasim/hcasim/internal/layout"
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
	NoOverloadControl bool `key:"no_overload_control"`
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

// Op is what a post step asks for.
type Op string

// The work requests.
const (
	Recv      Op = "recv"
	Send      Op = "send"
	SendImm   Op = "send_imm"
	Write     Op = "write"
	WriteImm  Op = "write_imm"
	WriteSend Op = "write_send"
	Read      Op = "read"
	FetchAdd  Op = "fetch_add"
	SendInv   Op = "send_inv"
	BindMW    Op = "bind_mw"
	LocalInv  Op = "local_inv"
	CmpSwap   Op = "cmp_swap"

	Flush       Op = "flush"
	AtomicWrite Op = "atomic_write"
)

// traits takes a write_send for the write with immediate that it stands for.
func (o Op) traits() layout.WorkTraits {
	if o == WriteSend {
		o = WriteImm
	}
	for _, work := range layout.WorkValues {
		if work.String() == string(o) {
			return work.Traits()
		}
	}
	return layout.WorkTraits{}
}

// Writes reports whether the request puts its payload in a remote region.
func (o Op) Writes() bool { return o.traits().Write }

// Atomic reports whether the request is one of the two atomics.
func (o Op) Atomic() bool { return o.traits().Atomic }

// Fetches reports whether the request brings remote data to its own buffer.
func (o Op) Fetches() bool { return o.traits().Fetches }

// Remote reports whether the request names a remote region.
func (o Op) Remote() bool { return o.Writes() || o.Fetches() || o == Flush }

// Confirmed reports whether the request is a flush or an atomic write, which complete only once their data is visible.
func (o Op) Confirmed() bool { return o.traits().Confirmed }

// HasImm reports whether the request carries the four bytes of imm.
func (o Op) HasImm() bool { return o.traits().Immediate }

// Flaw is a way in which a request's memory is made unusable.
type Flaw string

// The flaws.
const (
	BadKey    Flaw = "key"    // the key names no region
	BadRange  Flaw = "range"  // the region ends one byte early
	BadPD     Flaw = "pd"     // the region is in another protection domain
	BadRights Flaw = "rights" // the region can only be read, and only locally
	BadStale  Flaw = "stale"  // the region has been deregistered

	BadRight   Flaw = "right"   // the region has every right but the one that is needed
	BadStart   Flaw = "start"   // the region starts one byte late
	BadTag     Flaw = "tag"     // one of the key's upper bits is wrong
	BadAddress Flaw = "address" // one of the address's upper bits is wrong
	BadWrap    Flaw = "wrap"    // the address and the length add up to 2^64 or more
)

// Step does one thing. Exactly one field of the first group is set.
type Step struct {
	Line int

	// Who: an SRQ, a CQ, a QP, or by itself a node, which stands for its first QP.
	Node string `key:"node" with:"post expect fault dma stall stall_limit command arm event modify state counter deregister reregister peer_sends peer_gets holds resize link partition heal"`
	QP   string `key:"qp" with:"post expect arm event modify state counter deregister reregister peer_sends peer_gets holds resize"`
	SRQ  string `key:"srq" with:"post arm event deregister reregister resize"`
	// CQ is a declared CQ, or "send" or "recv" for one of the QP's.
	CQ string `key:"cq" with:"arm event resize"`

	Post   Op            `key:"post" in:"@work write_send"`
	Expect string        `key:"expect" in:"send rdma_write rdma_read fetch_add cmp_swap flush atomic_write bind_mw local_inv recv recv_rdma_with_imm remote_write remote_read remote_atomic"`
	Wait   time.Duration `key:"wait"`
	// Until waits for a time on the simulation's clock, unless that has passed.
	Until time.Duration `key:"until"`
	// Settle polls every CQ until the adapters are idle. What it finds needs no expect step.
	Settle bool `key:"settle"`
	// Fault aims a link fault at frames that Node is going to send.
	Fault string `key:"fault" in:"drop duplicate reorder corrupt"`
	// DMA aims a fault at bursts that Node's adapter is going to start.
	DMA string `key:"dma" in:"error delay"`
	// Stall holds one of Node's channels for Delay, from now on.
	Stall string `key:"stall" in:"read_address read_data write_address write_data write_response transmit receive registers"`
	// Link takes Node's link down, for Delay if that is set, or brings it up. Partition parts Node from another in the same way, and Heal joins them.
	Link      string `key:"link" in:"down up"`
	Partition string `key:"partition"`
	Heal      string `key:"heal"`
	// StallLimit sets Node's register of that name.
	StallLimit *uint16 `key:"stall_limit"`
	// Command has Node's adapter finish its DMA, lose its power, or be taken over by a new driver.
	Command string `key:"command" in:"sync crash restart"`
	// Arm arms a CQ, or sets an SRQ's limit.
	Arm string `key:"arm" in:"any solicited limit"`
	// Event waits for an event of the QP, SRQ, CQ or port.
	Event string `key:"event" in:"@event port_err port_active"`
	// Modify moves the QP to a state. "reconnect" resets it and its peer, and connects them again.
	// "create" makes both, which until then do not exist. "disconnect" ends a connection of the manager.
	Modify string `key:"modify" in:"init rtr sqd rts err reset reconnect create destroy disconnect"`
	// State waits until the QP is in a state.
	State string `key:"state" in:"@state"`
	// Counter waits until the QP's remote_writes or remote_reads, or one of the
	// adapter's counters, has reached Value or AtLeast.
	Counter string `key:"counter"`
	// CompCounter waits until that completion counter has reached Value or AtLeast, and Errors; or changes it by Set or Add.
	CompCounter string `key:"comp_counter"`
	// Resize gives a CQ another size, or an SRQ another depth.
	Resize int `key:"resize" range:"1 262144"`
	// Deregister takes away the local or remote region of the earlier request with this ID.
	Deregister string `key:"deregister" in:"local remote"`
	// Reregister stores that region again, under its key: as it is, or with a Flaw.
	Reregister string `key:"reregister" in:"local remote"`
	// Allocate and Free name a window.
	Allocate string `key:"allocate"`
	Free     string `key:"free"`
	// PeerSends and PeerGets play the QP's scripted peer. Holds checks memory that it has changed.
	PeerSends *Frame    `key:"peer_sends"`
	PeerGets  *Frame    `key:"peer_gets"`
	Holds     *Contents `key:"holds"`

	ID *uint64 `key:"id" with:"post expect deregister reregister"`
	// Size has one length for each SGE. In an expect step, and as the range of a flush, the sum counts.
	Size []int   `key:"size" range:"0 1073741824" with:"post expect"`
	Imm  *uint32 `key:"imm" hex:"" with:"post expect"` // most significant byte first on the wire

	Inline    bool   `key:"inline" with:"post"`
	Signaled  *bool  `key:"signaled" with:"post"` // nil means true
	Solicited bool   `key:"solicited" with:"post"`
	Fence     bool   `key:"fence" with:"post"`
	Level     string `key:"level" in:"inject transmit delivery" with:"post"`
	// Align has the offset within a 4 KiB page of each SGE; the last goes for the rest.
	Align       []int `key:"align" range:"0 4095" with:"post"`
	RemoteAlign *int  `key:"remote_align" range:"0 4095" with:"post"`
	// Straddle gives the last SGE and the target regions of their own, whose I/O
	// and bus addresses cross a multiple of 4 GiB or another such boundary.
	Straddle bool `key:"straddle" with:"post"`
	// Target is a label. Requests to one node with the same label use the same
	// remote address; without one, each has remote memory of its own.
	Target  string  `key:"target" with:"post"`
	Add     uint64  `key:"add" with:"post comp_counter"`
	Compare uint64  `key:"compare" with:"post"`
	Swap    uint64  `key:"swap" with:"post"`
	To      string  `key:"to" with:"post"`          // UD: another QP than the peer
	QKey    *uint32 `key:"qkey" hex:"" with:"post"` // UD: another Q_Key than the destination's

	// WholeRegion has a flush name all of its target's region.
	WholeRegion bool `key:"whole_region" with:"post"`

	BadLocal  Flaw `key:"bad_local" in:"key range pd rights stale right start tag address wrap" with:"post"` // of the last SGE
	BadRemote Flaw `key:"bad_remote" in:"key range pd rights stale right start tag address wrap" with:"post"`
	// Window is bound, invalidated, or gives a write, read or atomic its target and
	// key. The key is that of the latest bind, or with OldKey of the one before.
	Window string `key:"window" with:"post"`
	OldKey bool   `key:"old_key" with:"post"`
	// Denies and ZeroBased are for a bind, whose buffer is the window's memory.
	Denies    []string `key:"denies" in:"write read atomic" with:"post"`
	ZeroBased bool     `key:"zero_based" with:"post"`
	Flaw      Flaw     `key:"flaw" in:"pd rights right" with:"reregister"`
	// Corrupt spoils a field of the WQE in host memory, before the adapter reads it.
	Corrupt string `key:"corrupt" in:"opcode index sge_count next_opcode queue spare_sge inline level length too_long" with:"post"`
	// Refused says that the driver must refuse the post.
	Refused bool `key:"refused" with:"post"`

	Status string `key:"status" in:"@status" with:"expect"`
	// Value is what an atomic fetched, or a counter's exact value.
	Value   *uint64 `key:"value" with:"expect counter comp_counter"`
	AtLeast uint64  `key:"at_least" with:"counter comp_counter"`
	Errors  *uint64 `key:"errors" with:"comp_counter"`
	Set     *uint64 `key:"set" with:"comp_counter"`
	Limit   int     `key:"limit" range:"1 16384" with:"arm"`

	// On is the kind of burst that a DMA fault is for.
	On    string        `key:"on" in:"send_wqe recv_wqe payload_read atomic_read payload_write cqe_write" with:"dma"`
	Delay time.Duration `key:"delay" with:"dma stall link partition"`
	// Within, if set, is the longest that a command may take.
	Within time.Duration `key:"within" with:"command"`
	// Skip is how many frames or bursts pass before the fault strikes.
	Skip int `key:"skip" range:"0 1000000000" with:"fault dma link partition command"`

	// Count repeats a post or expect with IDs counting up, or makes a fault
	// strike that many in a row. 0 means 1.
	Count int `key:"count" range:"1 1000000" with:"post expect fault dma"`
}

// Kind returns the key that says what the step does, such as "post", or "" if
// it has none.
func (s *Step) Kind() string {
	kinds := s.kinds()
	if len(kinds) == 0 {
		return ""
	}
	return kinds[0]
}

// timed reports whether the step only lets time pass, and so has no subject.
func (s *Step) timed() bool { return s.Wait > 0 || s.Until > 0 || s.Settle }

func (s *Step) firstID() uint64 {
	if s.ID == nil {
		return 0
	}
	return *s.ID
}

// Times returns Count with its default.
func (s *Step) Times() int { return max(1, s.Count) }

// IsSignaled returns Signaled with its default.
func (s *Step) IsSignaled() bool { return s.Signaled == nil || *s.Signaled }

// Lengths returns Size with its default, which for an atomic or an atomic write is 8 bytes. A flush has no buffers.
func (s *Step) Lengths() []int {
	if s.Post == Flush {
		return nil
	}
	if s.Size == nil && (s.Post.Atomic() || s.Post == AtomicWrite) {
		return []int{8}
	}
	return s.Size
}

// Bytes returns the sum of Lengths.
func (s *Step) Bytes() int { return sum(s.Lengths()) }

func sum(lengths []int) int {
	total := 0
	for _, length := range lengths {
		total += length
	}
	return total
}

// remoteBytes returns how much remote memory the request names.
func (s *Step) remoteBytes() int {
	if s.Post.Atomic() {
		return atomicBytes
	}
	if s.Post == Flush {
		return sum(s.Size)
	}
	return s.Bytes()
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
