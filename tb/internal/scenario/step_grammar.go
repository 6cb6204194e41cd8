package scenario

import (
	"time"

	"github.com/hcasim/hcasim/internal/layout"
)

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
	// Byte confines the error of a read to one beat: that which holds this byte of the burst, or else the last.
	Byte *int `key:"byte" range:"0 4095" with:"dma"`
	// Overtakes has the step's command written just before the doorbell of the post before it.
	Overtakes bool `key:"overtakes" with:"state modify resize"`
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
