// Package probe gives meaning to what crosses the adapters' ports. From register
// writes, DMA bursts and frames it learns the queues that software has set up
// and the requests in them. It knows the layouts and nothing of the RTL, so it
// works on any adapter that keeps to them.
package probe

import (
	"slices"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/internal/ethernet"
	"github.com/hcasim/hcasim/internal/layout"
)

// The AXI IDs of the adapter's bursts.
const (
	ReadSendWQE = int(layout.ReadIDSendWQE)
	ReadPayload = int(layout.ReadIDPayload)
	ReadScatter = int(layout.ReadIDScatter)
	ReadAtomic  = int(layout.ReadIDAtomic)

	WritePayload = int(layout.WriteIDPayload)
	WriteReport  = int(layout.WriteIDReport)
)

// A Sighting is an event at an adapter's port, with what it concerns. It is
// valid only during the call that gets it; what it points to lasts.
type Sighting struct {
	*cosim.Event
	Adapter *Adapter
	// QP is set for a QP's command, send doorbell, WQE fetch, frame, CQE or
	// status block, if the QP is known.
	QP *QP
	// Requests are those that a doorbell announces, a read fetches or a CQE
	// finishes, oldest first; or the one to which a frame belongs.
	Requests []*Request
	// Receives are those that a doorbell announces, a read fetches or a CQE completes.
	Receives []*Receive
	// Learned are the requests whose WQEs cross a port for the first time.
	Learned []*Request

	// RecvQueue is set for a receive doorbell and the fetch of a receive.
	RecvQueue *RecvQueue
	// InRing says that a fetch stays within one ring of WQEs.
	InRing bool

	Command *layout.CommandWord
	// CQE is set, with CQ, for each event of the write that carries it.
	CQE *layout.CQE
	CQ  *CQ
	// Frame is nil, and FrameErr says why, if a frame does not decode.
	Frame    *roce.Frame
	FrameErr error
	// Pause is set if that is because it is a pause frame.
	Pause *ethernet.Pause

	// Cause says why a packet is sent again, refused or dropped, or a request has
	// failed. The monitor sets it for the listeners after it.
	Cause string
}

// Probe follows every adapter of one simulation.
type Probe struct {
	adapters  [cosim.MaxNodes]*Adapter
	listeners []func(*Sighting)

	// Reused for each event.
	sighting Sighting
	frame    roce.Frame
	cqe      layout.CQE
	command  layout.CommandWord
}

// Listen adds a function that gets every sighting. Call it before the first event.
func (p *Probe) Listen(listener func(*Sighting)) { p.listeners = append(p.listeners, listener) }

// Adapters returns those that have an owner.
func (p *Probe) Adapters() []*Adapter {
	return slices.DeleteFunc(slices.Clone(p.adapters[:]), func(a *Adapter) bool { return a == nil })
}

// Peer returns the QP to which a way leads, if it is on a simulated adapter.
func (p *Probe) Peer(way Way) *QP {
	if a := p.AdapterAt(way); a != nil {
		return a.QP(a.Addressed(way.QPN))
	}
	return nil
}

// AdapterAt returns the adapter that has the address at the end of a way, or nil.
func (p *Probe) AdapterAt(way Way) *Adapter {
	for _, a := range p.adapters {
		if a != nil && a.Has(way.To, way.From.VLAN) {
			return a
		}
	}
	return nil
}

// Observe is a cosim.Config.Observer.
func (p *Probe) Observe(e *cosim.Event) {
	if e.Port >= cosim.MaxNodes {
		return
	}
	if e.Kind == cosim.Attached {
		p.adapters[e.Port] = newAdapter(e.Port)
	}
	a := p.adapters[e.Port]
	if a == nil || p.restarting(a, e) || e.Kind == cosim.Settled && a.Congestion.holds(e.Time) {
		return
	}
	s := &p.sighting
	*s = Sighting{Event: e, Adapter: a, Requests: s.Requests[:0], Receives: s.Receives[:0], Learned: s.Learned[:0]}

	switch e.Kind {
	case cosim.RegisterWrite:
		p.registerWrite(s)
	case cosim.RegisterRead:
		a.registerRead(s)
	case cosim.ReadDone:
		a.fetched(s)
	case cosim.WriteIssued, cosim.WriteLanded:
		p.reported(s)
	case cosim.FrameSent, cosim.FrameDelivered:
		p.crossed(s)
	}
	a.followCongestion(s)
	for _, listener := range p.listeners {
		listener(s)
	}
	switch e.Kind {
	case cosim.Settled:
		a.settle(e.Time)
	case cosim.Detached:
		p.adapters[e.Port] = nil
	}
}

// restarting passes over what happens during a soft reset, whose end is like a new owner.
func (p *Probe) restarting(a *Adapter, e *cosim.Event) bool {
	switch {
	case e.Kind == cosim.RegisterWrite && e.Address == layout.RegReset && a.Identity.SoftReset:
		a.Resetting = true
	case a.Resetting && e.Kind == cosim.RegisterRead && e.Address == layout.RegStatus && !layout.DeviceStatusFromWord(e.Value).Busy:
		p.Observe(&cosim.Event{Kind: cosim.Attached, Port: e.Port, Time: e.Time, Start: e.Time})
		fresh := p.adapters[e.Port]
		fresh.Identity, fresh.Sizes, fresh.Restarted = a.Identity, a.Sizes, true
	}
	return a.Resetting && e.Kind != cosim.Detached
}

// reported decodes a write to a completion ring or a status block.
func (p *Probe) reported(s *Sighting) {
	a := s.Adapter
	if s.ID != WriteReport {
		return
	}
	a.move.writes(s.Address)
	cq := a.cqAt(s.Address)
	if cq == nil || len(s.Data) != layout.CQEBytes {
		s.QP = a.statusBlocks[s.Address&^(layout.StatusBlockBytes-1)]
		return
	}
	p.cqe = layout.GetCQE(s.Data)
	s.CQE, s.CQ = &p.cqe, cq
	if s.Kind == cosim.WriteLanded {
		done := a.completing[s.Serial]
		s.QP, s.Requests, s.Receives = done.qp, append(s.Requests, done.requests...), append(s.Receives, done.receives...)
		delete(a.completing, s.Serial)
		return
	}
	cq.Entries++
	a.complete(s)
	a.completing[s.Serial] = completion{s.QP, append([]*Request(nil), s.Requests...), append([]*Receive(nil), s.Receives...)}
}
