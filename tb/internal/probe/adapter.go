package probe

import (
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/internal/layout"
)

// Adapter is what one owner has told an adapter. A new owner gets a new one.
type Adapter struct {
	Port int
	MAC  [6]byte
	IP   [4]byte
	// Loopback is set once a request has been addressed to the adapter itself.
	// Such frames cross no port.
	Loopback bool
	// Identity and Sizes are what software has read, or those of a default build.
	Identity layout.Identity
	Sizes    layout.Sizes
	// TimeOffset is how far its clock is ahead of the simulation's.
	TimeOffset uint64
	// Management is the number of the QP that the wire knows as QP 1, or 0.
	Management uint16
	Overload   layout.Overload
	Congestion Congestion
	// Rested is when it last settled.
	Rested time.Duration
	// Resetting says that it is in a soft reset, and Restarted that it has come out of one and has not settled since.
	Resetting, Restarted bool

	qps     map[uint16]*QP
	rqs     map[uint16]*RecvQueue
	cqs     map[uint16]*CQ
	regions map[uint32]layout.MRContext // by key
	keys    map[uint16]uint32           // by region number

	pages        map[uint64]any // to the *QP, *RecvQueue or *CQ whose ring is there
	statusBlocks map[uint64]*QP
	// senders finds the source of an RC or UC frame, which names none.
	senders     map[destination][]*QP
	connections int
	// gone holds reset QPs whose last frames may still be on their way out.
	gone       []*QP
	completing map[uint64]completion // by burst

	addresses addresses

	move move

	mailbox [layout.RegMailboxWords * 8]byte
	push    [layout.RegPushWords * 8]byte
}

type completion struct {
	qp       *QP
	requests []*Request
	receives []*Receive
}

// CQ is a completion queue or the event queue.
type CQ struct {
	Number  uint16
	Context layout.CQContext
	// Entries is the index after the last entry that the adapter has begun to write. It does not wrap.
	Entries int
	// Origin is the index of the ring's first slot on its first lap: 0 until the CQ is resized.
	Origin int
	// Left is the ring before a resize that has not ended.
	Left Span
}

// Span is a range of bus addresses.
type Span struct {
	Address uint64
	Length  int
}

// End returns the address after the span's last byte.
func (s Span) End() uint64 { return s.Address + uint64(s.Length) }

// Contains reports whether an address is in the span.
func (s Span) Contains(address uint64) bool { return address-s.Address < uint64(s.Length) }

// Cut returns the spans that hold length bytes of a list, from an offset on.
func Cut(list []Span, offset, length int) []Span {
	var cut []Span
	for _, s := range list {
		skip := min(offset, s.Length)
		n := min(s.Length-skip, length)
		if n > 0 {
			cut = append(cut, Span{s.Address + uint64(skip), n})
		}
		offset, length = offset-skip, length-n
	}
	return cut
}

// PageShift turns a bus address into the number of its 4 KiB page.
const PageShift = 12

func newAdapter(port int) *Adapter {
	return &Adapter{
		Congestion: congestionAfterReset(), Port: port, Identity: layout.Identity{Immediate: true}, Sizes: layout.Sizes{QPs: 1024, DataWidth: 512},
		qps: map[uint16]*QP{}, rqs: map[uint16]*RecvQueue{}, cqs: map[uint16]*CQ{},
		regions: map[uint32]layout.MRContext{}, keys: map[uint16]uint32{},
		pages: map[uint64]any{}, statusBlocks: map[uint64]*QP{},
		senders: map[destination][]*QP{}, completing: map[uint64]completion{},
		addresses: addresses{stored: map[uint16]layout.Route{}, indexes: map[layout.Route]uint32{}},
	}
}

func (a *Adapter) String() string { return cosim.PortName(a.Port) }

// QP returns the QP with a number, or nil.
func (a *Adapter) QP(number uint32) *QP {
	if number > 0xffff {
		return nil
	}
	return a.qps[uint16(number)]
}

// Addressed returns the adapter's own number for the QP with a number on the wire, or 0, which none has.
func (a *Adapter) Addressed(number uint32) uint32 {
	switch number {
	case layout.ManagementQPN:
		return uint32(a.Management)
	case uint32(a.Management):
		return 0
	}
	return number
}

// QPs returns the QPs in order of number. A destroyed QP looks like one in RESET.
func (a *Adapter) QPs() []*QP {
	qps := make([]*QP, 0, len(a.qps))
	for _, number := range slices.Sorted(maps.Keys(a.qps)) {
		qps = append(qps, a.qps[number])
	}
	return qps
}

// Mailbox returns what has been written for the next command.
func (a *Adapter) Mailbox() []byte { return a.mailbox[:] }

// CQ returns the CQ with a number, or nil.
func (a *Adapter) CQ(number uint16) *CQ { return a.cqs[number] }

// RecvQueue returns the receive queue with a number, or nil.
func (a *Adapter) RecvQueue(number uint16) *RecvQueue { return a.rqs[number] }

// Region returns the region with a number.
func (a *Adapter) Region(number uint16) (layout.MRContext, bool) {
	key, ok := a.keys[number]
	return a.regions[key], ok
}

// Window returns the context that a write_mw has just stored.
func (a *Adapter) Window() layout.MWContext { return layout.GetMWContext(a.mailbox[:]) }

// Translate returns the bus addresses of a range of a region. It checks the key
// and the bounds, not the rights.
func (a *Adapter) Translate(key uint32, address uint64, length int) (Span, bool) {
	r, ok := a.regions[key]
	if !ok || address < r.First || address > r.Limit || uint64(length) > r.Limit-address {
		return Span{}, false
	}
	return Span{address + r.Displacement, length}, true
}

// list decodes a WQE's SGEs, and translates them up to the first that is bad.
func (a *Adapter) list(data []byte, count uint8) (sges []layout.SGE, spans []Span) {
	sound := true
	for ; count > 0 && len(data) >= layout.SGEBytes; count, data = count-1, data[layout.SGEBytes:] {
		sge := layout.GetSGE(data)
		if sge.Length == 0 {
			continue
		}
		span, ok := a.Translate(sge.Key, sge.Address, int(sge.Length))
		if sges, sound = append(sges, sge), sound && ok; sound {
			spans = append(spans, span)
		}
	}
	return sges, spans
}

func (p *Probe) registerWrite(s *Sighting) {
	a := s.Adapter
	switch offset := s.Address; {
	case offset == layout.RegMAC:
		a.MAC = layout.PortMACFromWord(s.Value).MAC
	case offset == layout.RegIP:
		a.IP = layout.PortIPFromWord(s.Value).IP
	case offset == layout.RegTimeOffset && a.Identity.StartValues:
		a.TimeOffset = s.Value &^ 1023
	case offset == layout.RegOverload && a.Identity.Recall:
		a.Overload = layout.OverloadFromWord(s.Value)
	case offset == layout.RegManagement && a.Identity.Management:
		a.Management = layout.PortManagementFromWord(s.Value).QPN
	case offset >= layout.RegRoute && offset <= layout.RegStoreGID && a.Identity.GIDTable:
		a.addresses.write(offset, s.Value)
	case offset == layout.RegCommand:
		p.command = layout.CommandWordFromWord(s.Value)
		s.Command = &p.command
		a.run(s)
	case offset == layout.RegSendDoorbell:
		a.ringSend(s, layout.SendDoorbellFromWord(s.Value))
	case offset == layout.RegRecvDoorbell:
		a.ringRecv(s, layout.RecvDoorbellFromWord(s.Value))
	case offset-layout.RegMailbox <= uint64(len(a.mailbox)-8):
		binary.LittleEndian.PutUint64(a.mailbox[offset-layout.RegMailbox:], s.Value)
	case offset-layout.RegPush <= uint64(len(a.push)-8):
		binary.LittleEndian.PutUint64(a.push[offset-layout.RegPush:], s.Value)
	}
}

func (a *Adapter) registerRead(s *Sighting) {
	switch s.Address {
	case layout.RegIdentity:
		a.Identity = layout.IdentityFromWord(s.Value)
	case layout.RegStatus:
		if !layout.DeviceStatusFromWord(s.Value).Busy {
			a.move.end()
		}
	case layout.RegSizes:
		a.Sizes = layout.SizesFromWord(s.Value)
	}
}

func (a *Adapter) run(s *Sighting) {
	number := s.Command.Number
	switch s.Command.Opcode {
	case layout.CommandWriteMR:
		a.dropRegion(number)
		region := layout.GetMRContext(a.mailbox[:])
		a.regions[region.Key], a.keys[number] = region, region.Key
	case layout.CommandDropMR:
		a.dropRegion(number)
	case layout.CommandWriteCQ:
		cq := &CQ{Number: number, Context: layout.GetCQContext(a.mailbox[:])}
		a.cqs[number], cq.Entries = cq, int(cq.Context.Index)
		a.claimPages(cq.ring(), cq)
	case layout.CommandDropCQ:
		// Its pages stay claimed: entries may be on their way.
		delete(a.cqs, number)
	case layout.CommandWriteRQ:
		rq := &RecvQueue{Adapter: a, Number: number, Context: layout.GetRQContext(a.mailbox[:]), posted: map[uint16]*Receive{}}
		a.rqs[number], rq.tail = rq, rq.Context.Index
		a.claimPages(rq.ring().Span, rq)
	case layout.CommandResizeCQ:
		a.resizeCQ(a.cqs[number], layout.GetCQContext(a.mailbox[:]))
	case layout.CommandMoveRQ:
		a.moveRQ(a.rqs[number], layout.GetRQContext(a.mailbox[:]))
	case layout.CommandMapCounters, layout.CommandAttachCounters, layout.CommandSetCount, layout.CommandAddCount:
	case layout.CommandArmSRQ, layout.CommandSync:
	case layout.CommandWriteMW, layout.CommandDropMW, layout.CommandQueryMW:
	case layout.CommandQueryQP:
		s.QP = a.qps[number]
	default:
		s.QP = a.store(number, s.Command.Opcode, layout.GetQPContext(a.mailbox[:]))
	}
}

func (a *Adapter) dropRegion(number uint16) {
	if key, ok := a.keys[number]; ok {
		delete(a.regions, key)
		delete(a.keys, number)
	}
}

func (a *Adapter) claimPages(ring Span, owner any) {
	const largestRing = 1 << layout.MaxLogDepth * layout.MaxWQELines * layout.LineBytes
	for offset := 0; offset < min(ring.Length, largestRing); offset += 1 << PageShift {
		a.pages[(ring.Address+uint64(offset))>>PageShift] = owner
	}
}

func (a *Adapter) cqAt(address uint64) *CQ {
	if cq, ok := a.pages[address>>PageShift].(*CQ); ok && (cq.ring().Contains(address) || cq.Left.Contains(address)) && a.statusBlocks[address] == nil {
		return cq
	}
	return nil
}

func (c *CQ) ring() Span { return ringOf(&c.Context) }

func ringOf(c *layout.CQContext) Span { return Span{c.Base, layout.CQEBytes << c.LogDepth} }

func (c *CQ) String() string {
	if c.Number == layout.EventQueue {
		return "the event queue"
	}
	return fmt.Sprintf("CQ %d", c.Number)
}

// fetched decodes the WQEs that a read has brought.
func (a *Adapter) fetched(s *Sighting) {
	if s.ID != ReadSendWQE && s.ID != ReadScatter {
		return
	}
	switch owner := a.pages[s.Address>>PageShift].(type) {
	case *QP:
		owner = owner.Acting()
		s.QP, s.InRing = owner, owner.ring().holds(s)
		owner.ring().each(s, owner.tail, func(index uint16, wqe []byte, whole bool) {
			r := owner.request(index)
			if r == nil {
				return
			}
			if r.Unreadable = r.Unreadable || !whole; wqe != nil {
				owner.decode(s, r, wqe)
				s.Requests = append(s.Requests, r)
			}
		})
	case *RecvQueue:
		ring, tail := a.ringAt(owner, s.Address)
		s.RecvQueue, s.InRing = owner, s.ID == ReadScatter && ring.holds(s)
		ring.each(s, tail, func(index uint16, wqe []byte, whole bool) {
			r := owner.posted[index]
			if r == nil {
				return
			}
			if r.Unreadable = r.Unreadable || !whole; wqe != nil {
				r.decode(wqe)
			}
			s.Receives = append(s.Receives, r)
		})
	}
}

// workRing is a ring of WQEs.
type workRing struct {
	Span
	slotBytes int
}

func newWorkRing(base uint64, logDepth, logLines uint8) workRing {
	slot := layout.LineBytes << logLines
	return workRing{Span{base, slot << logDepth}, slot}
}

func (r workRing) holds(s *Sighting) bool {
	return r.Contains(s.Address) && r.Contains(s.Address+uint64(s.Length)-1)
}

// each visits the slots that start within a read, with the index that each was last announced for. The
// WQE is nil if its first line has failed or shows another index. It is whole if no other line has failed either.
func (r workRing) each(s *Sighting, tail uint16, visit func(index uint16, wqe []byte, whole bool)) {
	fails := func(at, bytes int) bool { return s.Failed && (s.Byte == nil || at <= *s.Byte && *s.Byte < at+bytes) }
	offset, depth := int(s.Address-r.Address), r.Length/r.slotBytes
	for at := -offset & (r.slotBytes - 1); at+layout.RecvWQEBytes <= s.Length && offset+at < r.Length; at += r.slotBytes {
		index := tail - 1 - (tail-1-uint16((offset+at)/r.slotBytes))&uint16(depth-1)
		if fails(at, layout.LineBytes) || layout.GetWQEControl(s.Data[at:]).Index != index {
			visit(index, nil, false)
		} else {
			visit(index, s.Data[at:min(at+r.slotBytes, len(s.Data))], !fails(at, r.slotBytes))
		}
	}
}

// complete finds what a CQE is about.
func (a *Adapter) complete(s *Sighting) {
	cqe := s.CQE
	if cqe.Kind == layout.EntryEvent && (cqe.Cause == layout.EventSRQLimit || cqe.Cause == layout.EventCQError || cqe.Cause == layout.EventCompletion) {
		return
	}
	qp := a.qps[cqe.Number].Acting()
	if s.QP = qp; qp == nil {
		return
	}
	switch {
	case cqe.Kind == layout.EntrySend, cqe.Kind == layout.EntryEvent && cqe.Cause == layout.EventInjectFailed:
		s.Requests = qp.finish(s.Requests, cqe, s.Time)
	case cqe.Kind != layout.EntryEvent && cqe.HasWQE:
		if rq := qp.RecvQueue(); rq != nil && rq.posted[cqe.WQEIndex] != nil {
			s.Receives = append(s.Receives, rq.posted[cqe.WQEIndex])
			delete(rq.posted, cqe.WQEIndex)
		}
	}
}

func (a *Adapter) settle(now time.Duration) {
	a.Rested, a.Restarted = now, false
	a.move.end()
	for _, qp := range a.gone {
		a.forgetSender(qp)
		if now := a.qps[qp.Number]; now.previous == qp {
			now.previous = nil
		}
	}
	a.gone = nil
}
