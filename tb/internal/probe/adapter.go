package probe

import (
	"encoding/binary"
	"fmt"
	"maps"
	"slices"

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

	qps     map[uint16]*QP
	rqs     map[uint16]*RecvQueue
	cqs     map[uint16]*CQ
	regions map[uint32]layout.MRContext // by key
	keys    map[uint16]uint32           // by region number

	pages        map[uint64]any // to the *QP, *RecvQueue or *CQ whose ring is there
	statusBlocks map[uint64]*QP
	// senders finds the source of an RC or UC frame, which names none.
	senders map[destination][]*QP
	// gone holds reset QPs whose last frames may still be on their way out.
	gone       []*QP
	completing map[uint64]completion // by burst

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
	// Entries counts the entries that the adapter has begun to write.
	Entries int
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
		Port: port,
		qps:  map[uint16]*QP{}, rqs: map[uint16]*RecvQueue{}, cqs: map[uint16]*CQ{},
		regions: map[uint32]layout.MRContext{}, keys: map[uint16]uint32{},
		pages: map[uint64]any{}, statusBlocks: map[uint64]*QP{},
		senders: map[destination][]*QP{}, completing: map[uint64]completion{},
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

// QPs returns the QPs in order of number. A destroyed QP looks like one in RESET.
func (a *Adapter) QPs() []*QP {
	qps := make([]*QP, 0, len(a.qps))
	for _, number := range slices.Sorted(maps.Keys(a.qps)) {
		qps = append(qps, a.qps[number])
	}
	return qps
}

// CQ returns the CQ with a number, or nil.
func (a *Adapter) CQ(number uint16) *CQ { return a.cqs[number] }

// Region returns the region with a number.
func (a *Adapter) Region(number uint16) (layout.MRContext, bool) {
	key, ok := a.keys[number]
	return a.regions[key], ok
}

// Translate returns the bus addresses of a range of a region. It checks the key
// and the bounds, not the rights.
func (a *Adapter) Translate(key uint32, address uint64, length int) (Span, bool) {
	r, ok := a.regions[key]
	if !ok || address < r.First || address > r.Limit || uint64(length) > r.Limit-address {
		return Span{}, false
	}
	return Span{address + r.Displacement, length}, true
}

// spans translates a WQE's SGEs, up to the first that is bad.
func (a *Adapter) spans(sges []byte, count uint8) []Span {
	var spans []Span
	for ; count > 0 && len(sges) >= layout.SGEBytes; count, sges = count-1, sges[layout.SGEBytes:] {
		sge := layout.GetSGE(sges)
		if sge.Length == 0 {
			continue
		}
		span, ok := a.Translate(sge.Key, sge.Address, int(sge.Length))
		if !ok {
			break
		}
		spans = append(spans, span)
	}
	return spans
}

func (p *Probe) registerWrite(s *Sighting) {
	a := s.Adapter
	switch offset := s.Address; {
	case offset == layout.RegMAC:
		a.MAC = layout.PortMACFromWord(s.Value).MAC
	case offset == layout.RegIP:
		a.IP = layout.PortIPFromWord(s.Value).IP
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
		a.cqs[number] = cq
		a.claimPages(cq.ring(), cq)
	case layout.CommandDropCQ:
		// Its pages stay claimed: entries may be on their way.
		delete(a.cqs, number)
	case layout.CommandWriteRQ:
		rq := &RecvQueue{Adapter: a, Number: number, Context: layout.GetRQContext(a.mailbox[:]), posted: map[uint16]*Receive{}}
		a.rqs[number] = rq
		a.claimPages(rq.ring().Span, rq)
	case layout.CommandArmSRQ, layout.CommandSync:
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
	if cq, ok := a.pages[address>>PageShift].(*CQ); ok && cq.ring().Contains(address) && a.statusBlocks[address] == nil {
		return cq
	}
	return nil
}

func (c *CQ) ring() Span { return Span{c.Context.Base, layout.CQEBytes << c.Context.LogDepth} }

func (c *CQ) String() string {
	if c.Number == layout.EventQueue {
		return "the event queue"
	}
	return fmt.Sprintf("CQ %d", c.Number)
}

// fetched decodes the WQEs that a read has brought.
func (a *Adapter) fetched(s *Sighting) {
	if s.ID != ReadSendWQE && s.ID != ReadScatter || s.Failed {
		return
	}
	switch owner := a.pages[s.Address>>PageShift].(type) {
	case *QP:
		owner = owner.acting()
		s.QP = owner
		owner.ring().each(s, func(index uint16, wqe []byte) {
			if r := owner.request(index); r != nil {
				owner.decode(r, wqe)
				s.Requests = append(s.Requests, r)
			}
		})
	case *RecvQueue:
		owner.ring().each(s, func(index uint16, wqe []byte) {
			if r := owner.posted[index]; r != nil {
				r.decode(wqe)
				s.Receives = append(s.Receives, r)
			}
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

// each visits the WQEs that start within a read and stand in their own slot.
func (r workRing) each(s *Sighting, visit func(index uint16, wqe []byte)) {
	offset := int(s.Address - r.Address)
	for at := -offset & (r.slotBytes - 1); at+layout.RecvWQEBytes <= len(s.Data) && offset+at < r.Length; at += r.slotBytes {
		wqe := s.Data[at:min(at+r.slotBytes, len(s.Data))]
		if index := layout.GetWQEControl(wqe).Index; int(index)*r.slotBytes%r.Length == offset+at {
			visit(index, wqe)
		}
	}
}

// complete finds what a CQE is about.
func (a *Adapter) complete(s *Sighting) {
	cqe := s.CQE
	if cqe.Kind == layout.EntryEvent && (cqe.Cause == layout.EventSRQLimit || cqe.Cause == layout.EventCQError || cqe.Cause == layout.EventCompletion) {
		return
	}
	qp := a.qps[cqe.Number].acting()
	if s.QP = qp; qp == nil {
		return
	}
	switch {
	case cqe.Kind == layout.EntrySend, cqe.Kind == layout.EntryEvent && cqe.Cause == layout.EventInjectFailed:
		s.Requests = qp.finish(s.Requests, cqe)
	case cqe.Kind != layout.EntryEvent && cqe.HasWQE:
		if rq := qp.RecvQueue(); rq != nil && rq.posted[cqe.WQEIndex] != nil {
			s.Receives = append(s.Receives, rq.posted[cqe.WQEIndex])
			delete(rq.posted, cqe.WQEIndex)
		}
	}
}

func (a *Adapter) settle() {
	for _, qp := range a.gone {
		a.forgetSender(qp)
		if now := a.qps[qp.Number]; now.previous == qp {
			now.previous = nil
		}
	}
	a.gone = nil
}
