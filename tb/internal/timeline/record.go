// Package timeline follows each work request from its doorbell to its CQE, by
// what crosses the adapters' ports, and writes that as a trace for Perfetto.
package timeline

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/probe"
)

// The names of the stages, in the order in which a request passes them.
const (
	Doorbell  = "doorbell"
	WQEFetch  = "WQE fetch"
	Gather    = "payload read"
	FrameOut  = "frame out"
	FrameIn   = "frame in"
	Placement = "placement"
	CQE       = "CQE"
	// Other is whatever else crosses a port: commands, events and counts.
	Other = "other"
)

// maxStages bounds the memory of a recording, and keeps its trace one that Perfetto can open.
const maxStages = 500_000

// A Stage is one thing that crossed a port.
type Stage struct {
	Name, Detail string
	Port         int
	Start, End   time.Duration
	// Request is nil if the stage belongs to none.
	Request *probe.Request

	span probe.Span // of a payload burst
}

// A Journey is the stages of one request, in order of their start.
type Journey struct {
	Request *probe.Request
	Stages  []Stage
}

// Recording holds the stages of one simulation. Read it once that has ended.
type Recording struct {
	probe  *probe.Probe
	stages []Stage
	// cut is when the recording became full, or 0.
	cut time.Duration

	requests []*probe.Request
	frames   map[uint64]*probe.Request // by serial
	// arrived holds, for each QP, the requests that it may yet report.
	arrived map[*probe.QP][]*probe.Request
	// targets holds the remote memory of the requests that have reached it.
	targets map[*probe.Request][]probe.Span
	claims  []claim
}

// A claim says that a request's payload crosses the bus at some addresses.
type claim struct {
	request *probe.Request
	name    string
	port    int
	spans   []probe.Span
	since   time.Duration
}

// Record starts a recording. Call it before the probe's first event.
func Record(p *probe.Probe) *Recording {
	r := &Recording{
		probe:  p,
		frames: map[uint64]*probe.Request{}, arrived: map[*probe.QP][]*probe.Request{}, targets: map[*probe.Request][]probe.Span{},
	}
	p.Listen(r.see)
	return r
}

func (r *Recording) see(s *probe.Sighting) {
	if len(r.stages) >= maxStages {
		r.cut = cmp.Or(r.cut, s.Time)
		return
	}
	switch s.Kind {
	case cosim.RegisterWrite:
		r.registerWrite(s)
	case cosim.ReadDone:
		r.read(s)
	case cosim.WriteLanded:
		r.written(s)
	case cosim.FrameSent:
		r.sent(s)
	case cosim.FrameDelivered:
		r.delivered(s)
	}
}

func (r *Recording) add(s *probe.Sighting, name string, request *probe.Request, detail string) *Stage {
	if s.Failed {
		detail += ", bus error"
	}
	// A frame's first bit reaches the wire after its last beat has left the port, if the link is busy.
	start, end := min(s.Start, s.Time), max(s.Start, s.Time)
	r.stages = append(r.stages, Stage{Name: name, Detail: detail, Port: s.Port, Start: start, End: end, Request: request})
	return &r.stages[len(r.stages)-1]
}

func (r *Recording) registerWrite(s *probe.Sighting) {
	r.requests = append(r.requests, s.Requests...)
	for _, request := range s.Requests {
		detail := fmt.Sprintf("WQE %d", request.Index)
		if request.Pushed {
			detail += ", pushed"
		}
		r.add(s, Doorbell, request, detail)
	}
	switch {
	case len(s.Receives) > 0:
		r.add(s, Doorbell, nil, s.Receives[len(s.Receives)-1].String())
	case s.Command != nil:
		r.add(s, Other, nil, fmt.Sprintf("%v %#x", s.Command.Opcode, s.Command.Number))
	}
}

func (r *Recording) read(s *probe.Sighting) {
	for _, request := range s.Requests {
		r.add(s, WQEFetch, request, request.String())
	}
	switch {
	case len(s.Requests) > 0:
	case len(s.Receives) > 0:
		r.add(s, WQEFetch, nil, s.Receives[0].String())
	case s.ID == probe.ReadPayload || s.ID == probe.ReadAtomic:
		r.addBurst(s, Gather)
	default:
		r.add(s, WQEFetch, nil, fmt.Sprintf("%d bytes at %#x", s.Length, s.Address))
	}
}

func (r *Recording) addBurst(s *probe.Sighting, name string) {
	r.add(s, name, nil, fmt.Sprintf("%d bytes at %#x", s.Length, s.Address)).span = probe.Span{Address: s.Address, Length: s.Length}
}

func (r *Recording) written(s *probe.Sighting) {
	cqe := s.CQE
	switch {
	case s.ID == probe.WritePayload:
		r.addBurst(s, Placement)
	case cqe == nil:
		r.add(s, Other, nil, "status block")
	case cqe.Kind == layout.EntryEvent:
		r.add(s, Other, nil, fmt.Sprintf("event %v %#x", cqe.Cause, cqe.Number))
	case cqe.Kind == layout.EntrySend && len(s.Requests) > 0:
		r.add(s, CQE, s.Requests[len(s.Requests)-1], fmt.Sprintf("send, %v", cqe.Status))
	case cqe.Status != layout.StatusSuccess:
		r.add(s, CQE, nil, fmt.Sprintf("%v, %v", cqe.Kind, cqe.Status))
	default:
		detail := fmt.Sprintf("%v, %d bytes", cqe.Kind, cqe.Length)
		if cqe.HasImmediate {
			detail += fmt.Sprintf(", imm %#x", cqe.Immediate)
		}
		request := r.reported(s)
		r.add(s, CQE, request, detail)
		if request != nil && cqe.Kind == layout.EntryRecv && len(s.Receives) > 0 {
			r.claim(request, Placement, s.Port, probe.Cut(s.Receives[0].Spans, 0, int(cqe.Length)))
		}
	}
}

// reported returns the oldest request that fits a target's CQE.
func (r *Recording) reported(s *probe.Sighting) *probe.Request {
	cqe, length := s.CQE, s.CQE.Length
	if cqe.HasGRH {
		length -= layout.GRHBytes
	}
	waiting := r.arrived[s.QP]
	i := slices.IndexFunc(waiting, func(request *probe.Request) bool {
		return request.Control.Opcode.Target() == cqe.Kind && request.Control.Length == length &&
			(!cqe.HasImmediate || request.Immediate == cqe.Immediate)
	})
	if i < 0 {
		return nil
	}
	request := waiting[i]
	r.arrived[s.QP] = slices.Delete(waiting, i, i+1)
	return request
}

func (r *Recording) claim(request *probe.Request, name string, port int, spans []probe.Span) {
	if len(spans) > 0 {
		r.claims = append(r.claims, claim{request, name, port, spans, request.Rung})
	}
}

func describe(s *probe.Sighting) string {
	if s.Frame == nil {
		return s.FrameErr.Error()
	}
	return s.Frame.String()
}

func (r *Recording) sent(s *probe.Sighting) {
	var request *probe.Request
	switch f := s.Frame; {
	case len(s.Requests) > 0:
		request = s.Requests[0]
		r.claim(request, Gather, s.Port, payloadIn(request.Spans, request, f))
	case s.QP != nil && f.Opcode.IsResponse():
		if peer := r.probe.Peer(s.QP.Context.Path); peer != nil {
			request = peer.RequestAt(peer.Next.Near(f.PSN))
		}
		if request != nil && request.Fetches() {
			r.claim(request, Gather, s.Port, payloadIn(r.targets[request], request, f))
		}
	}
	detail := describe(s)
	if s.Fault != 0 {
		detail += fmt.Sprintf(" (link: %v)", s.Fault)
	}
	r.frames[s.Serial] = request
	r.add(s, FrameOut, request, detail)
}

// payloadIn returns the part of a message's memory that a packet carries.
func payloadIn(spans []probe.Span, request *probe.Request, f *roce.Frame) []probe.Span {
	if f.Opcode == roce.AtomicAcknowledge {
		return spans
	}
	return probe.Cut(spans, f.PSN.Sub(request.First.PSN())*request.QP.MTU(), len(f.Payload))
}

func (r *Recording) delivered(s *probe.Sighting) {
	request := r.frames[s.Serial]
	if len(s.Requests) > 0 {
		request = s.Requests[0]
	}
	r.add(s, FrameIn, request, describe(s))
	if _, known := r.targets[request]; request == nil || s.QP == nil || known || s.Frame.Opcode.IsResponse() {
		return
	}

	var target []probe.Span
	if span, ok := s.Adapter.Translate(request.Key, request.RemoteAddress, int(request.Control.Length)); ok && request.Control.Opcode.Target() != layout.EntryRecv {
		target = []probe.Span{span}
	}
	r.targets[request] = target
	if request.Control.Opcode != layout.WorkRead {
		r.claim(request, Placement, s.Port, target)
	}
	if request.Fetches() {
		r.claim(request, Placement, request.QP.Adapter.Port, request.Spans)
	}
	if kind, c := request.Control.Opcode.Target(), &s.QP.Context; kind <= layout.EntryWriteImm || c.NotifyWrites || c.NotifyReads {
		// After a loss, RC messages first show up out of order.
		waiting := r.arrived[s.QP]
		at := len(waiting)
		for s.QP.Reliable() && at > 0 && waiting[at-1].First > request.First {
			at--
		}
		r.arrived[s.QP] = slices.Insert(waiting, at, request)
	}
}

// attribute gives each payload burst to the earliest claim on its first byte.
// The adapter moves payload in order, so that holds even for a reused buffer.
func (r *Recording) attribute() {
	type place struct {
		name    string
		port    int
		address uint64
	}
	unclaimed := map[place][]*Stage{}
	for i := range r.stages {
		if stage := &r.stages[i]; stage.span.Length > 0 && stage.Request == nil {
			at := place{stage.Name, stage.Port, stage.span.Address}
			unclaimed[at] = append(unclaimed[at], stage)
		}
	}
	for _, c := range r.claims {
		for _, span := range c.spans {
			for at := (place{c.name, c.port, span.Address}); span.Contains(at.address); {
				bursts := unclaimed[at]
				for len(bursts) > 0 && bursts[0].Start < c.since {
					bursts = bursts[1:]
				}
				if len(bursts) == 0 {
					break
				}
				bursts[0].Request, unclaimed[at] = c.request, bursts[1:]
				at.address = bursts[0].span.End()
			}
		}
	}
	r.claims = nil
}

// sorted returns all stages in order of their start.
func (r *Recording) sorted() []Stage {
	r.attribute()
	slices.SortStableFunc(r.stages, func(a, b Stage) int { return cmp.Compare(a.Start, b.Start) })
	return r.stages
}

// Journeys returns every request's stages, in the order of the doorbells.
func (r *Recording) Journeys() []Journey {
	stages := map[*probe.Request][]Stage{}
	for _, stage := range r.sorted() {
		if stage.Request != nil {
			stages[stage.Request] = append(stages[stage.Request], stage)
		}
	}
	journeys := make([]Journey, len(r.requests))
	for i, request := range r.requests {
		journeys[i] = Journey{request, stages[request]}
	}
	return journeys
}
