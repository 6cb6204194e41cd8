// Package timeline follows each work request from its doorbell to its CQE, by
// what crosses the adapters' ports. It sums that up for each request, or writes
// all of it as a trace for Perfetto.
package timeline

import (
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

// A Stage is one thing that crossed a port.
type Stage struct {
	Name, Detail string
	Port         int
	Start, End   time.Duration
	// Request is nil if the stage belongs to none.
	Request *probe.Request
}

// A crossing is a Stage, or several of one name, whose text is made only if someone reads it.
type crossing struct {
	name        string
	port, count int
	start, end  time.Duration
	detail      func() string
	failed      bool
	// cause is the monitor's word on a resend, a refusal or an error.
	cause   string
	request *probe.Request
	receipt *receipt
}

// add makes the crossing stand for a later one too.
func (c *crossing) add(later *crossing) {
	sum := *later
	if c.count > 0 {
		sum.start, sum.end, sum.count = min(c.start, later.start), max(c.end, later.end), c.count+later.count
	}
	*c = sum
}

func (c *crossing) stage() Stage {
	s := Stage{Name: c.name, Detail: c.detail(), Port: c.port, Start: c.start, End: c.end, Request: c.request}
	if c.failed {
		s.Detail += ", bus error"
	}
	if c.receipt != nil {
		s.Request = c.receipt.request
	}
	return s
}

// A tracker finds the request of each crossing. It keeps only what is in flight.
type tracker struct {
	probe *probe.Probe
	// seen gets each crossing at once, and owned when its request is known. Either may be nil.
	seen, owned func(*crossing)

	frames recent[uint64, *probe.Request] // by serial
	// arrived holds, for each QP, the requests that it may yet report.
	arrived queues[*probe.QP, *probe.Request]
	// targets holds the remote memory of the requests that have reached it.
	targets recent[*probe.Request, *[]probe.Span]
	// causes keeps the cause of an error CQE, by the write's serial, until that has landed.
	causes recent[place, string]
	payloads
}

// see returns the request of a frame or a CQE, if it has one.
func (t *tracker) see(s *probe.Sighting) *probe.Request { return t.follow(s, look(t.probe, s)) }

// A lookup is what the probe knows of a frame at the time, and may not know later.
type lookup struct {
	// answered is the request of a response that is sent, and target the memory that an arriving request names.
	answered *probe.Request
	target   probe.Span
}

func look(p *probe.Probe, s *probe.Sighting) (l lookup) {
	switch f := s.Frame; {
	case f == nil || s.QP == nil:
	case s.Kind == cosim.FrameSent && f.Opcode.IsResponse():
		if peer := p.Peer(s.QP.Way()); peer != nil {
			l.answered = peer.RequestAt(peer.Next.Near(f.PSN))
		}
	case s.Kind == cosim.FrameDelivered && f.Opcode.Has(roce.AtomicETH):
		l.target, _ = s.Adapter.Translate(f.RKey, f.Address, 8)
	case s.Kind == cosim.FrameDelivered && f.Opcode.Has(roce.RETH):
		l.target, _ = s.Adapter.Translate(f.RKey, f.Address, int(f.Length))
	}
	return l
}

func (t *tracker) follow(s *probe.Sighting, l lookup) *probe.Request {
	switch s.Kind {
	case cosim.RegisterWrite:
		t.registerWrite(s)
	case cosim.ReadDone:
		t.fetched(s)
	case cosim.WriteIssued:
		if s.Cause != "" {
			t.causes.put(place{s.Port, s.Serial}, s.Cause)
		}
	case cosim.WriteLanded:
		s.Cause = t.causes.get(place{s.Port, s.Serial})
		return t.written(s)
	case cosim.FrameSent:
		return t.sent(s, l.answered)
	case cosim.FrameDelivered:
		return t.delivered(s, l.target)
	}
	return nil
}

func (t *tracker) add(s *probe.Sighting, name string, request *probe.Request, detail func() string) *crossing {
	// A frame's first bit reaches the wire after its last beat has left the port, if the link is busy.
	c := &crossing{
		name: name, port: s.Port, count: 1, start: min(s.Start, s.Time), end: max(s.Start, s.Time),
		detail: detail, failed: s.Failed, cause: s.Cause,
	}
	if t.seen != nil {
		t.seen(c)
	}
	t.give(c, request)
	return c
}

func (t *tracker) give(c *crossing, request *probe.Request) {
	if c.request = request; request != nil && t.owned != nil {
		t.owned(c)
	}
}

func (t *tracker) registerWrite(s *probe.Sighting) {
	for _, request := range s.Requests {
		t.add(s, Doorbell, request, func() string {
			if request.Pushed {
				return fmt.Sprintf("WQE %d, pushed", request.Index)
			}
			return fmt.Sprintf("WQE %d", request.Index)
		})
	}
	switch {
	case len(s.Receives) > 0:
		t.add(s, Doorbell, nil, s.Receives[len(s.Receives)-1].String)
	case s.Command != nil:
		command := *s.Command
		t.add(s, Other, nil, func() string { return fmt.Sprintf("%v %#x", command.Opcode, command.Number) })
	}
}

func (t *tracker) fetched(s *probe.Sighting) {
	for _, request := range s.Requests {
		t.add(s, WQEFetch, request, request.String)
	}
	switch {
	case len(s.Requests) > 0:
	case len(s.Receives) > 0:
		t.add(s, WQEFetch, nil, s.Receives[0].String)
		t.awaitReceive(s.Port, s.Receives[0])
	case s.ID == probe.ReadPayload || s.ID == probe.ReadAtomic:
		t.gathered(s)
	default:
		t.burst(s, WQEFetch)
	}
}

func (t *tracker) written(s *probe.Sighting) (request *probe.Request) {
	switch {
	case s.ID == probe.WritePayload:
		t.placed(s)
		return nil
	case s.CQE == nil:
		t.add(s, Other, nil, func() string { return "status block" })
		return nil
	}
	cqe, name := *s.CQE, CQE
	if cqe.Kind == layout.EntryEvent {
		name = Other
	}
	switch {
	case len(s.Requests) > 0: // also the event for an inject request that has failed
		request = s.Requests[len(s.Requests)-1]
	case name == CQE && cqe.Status == layout.StatusSuccess:
		request = t.reported(s)
	}
	if len(s.Receives) > 0 {
		t.received(s.Receives[0], request)
	}
	t.add(s, name, request, func() string { return describeCQE(cqe) })
	return request
}

func describeCQE(cqe layout.CQE) string {
	switch {
	case cqe.Kind == layout.EntryEvent:
		return fmt.Sprintf("event %v %#x", cqe.Cause, cqe.Number)
	case cqe.Kind == layout.EntrySend || cqe.Status != layout.StatusSuccess:
		return fmt.Sprintf("%v, %v", cqe.Kind, cqe.Status)
	case cqe.HasImmediate:
		return fmt.Sprintf("%v, %d bytes, imm %#x", cqe.Kind, cqe.Length, cqe.Immediate)
	}
	return fmt.Sprintf("%v, %d bytes", cqe.Kind, cqe.Length)
}

// reported returns the oldest request that fits a target's CQE.
func (t *tracker) reported(s *probe.Sighting) *probe.Request {
	cqe, length := s.CQE, s.CQE.Length
	if cqe.HasGRH {
		length -= layout.GRHBytes
	}
	waiting := t.arrived.get(s.QP)
	i := slices.IndexFunc(waiting, func(request *probe.Request) bool {
		return request.Control.Opcode.Target() == cqe.Kind && request.Control.Length == length &&
			(!cqe.HasImmediate || request.Immediate == cqe.Immediate)
	})
	if i < 0 {
		return nil
	}
	request := waiting[i]
	copy(waiting[1:], waiting[:i])
	t.arrived.set(s.QP, waiting[1:])
	return request
}

// noPayload lends its length to a frame whose bytes are gone.
var noPayload [1 << 16]byte

func describeFrame(s *probe.Sighting, fault cosim.Fault) func() string {
	if s.Pause != nil {
		return s.Pause.String
	}
	frame, err := roce.Frame{}, s.FrameErr
	if s.Frame != nil {
		frame = *s.Frame
		frame.Payload = noPayload[:len(frame.Payload)]
	}
	return func() string {
		text := fmt.Sprint(err)
		if err == nil {
			text = frame.String()
		}
		if fault != 0 {
			text += fmt.Sprintf(" (link: %v)", fault)
		}
		return text
	}
}

func (t *tracker) sent(s *probe.Sighting, answered *probe.Request) (request *probe.Request) {
	switch f := s.Frame; {
	case len(s.Requests) > 0:
		request = s.Requests[0]
		t.carried(request, s.Port, payloadIn(request.Spans, request, f))
	case s.QP != nil && f.Opcode.IsResponse():
		request = answered
		if target := t.targets.get(request); target != nil && request.Fetches() {
			t.targets.put(request, target)
			t.carried(request, s.Port, payloadIn(*target, request, f))
		}
	}
	t.frames.put(s.Serial, request)
	t.add(s, FrameOut, request, describeFrame(s, s.Fault))
	return request
}

// payloadIn returns the part of a message's memory that a packet carries.
func payloadIn(spans []probe.Span, request *probe.Request, f *roce.Frame) []probe.Span {
	if f.Opcode == roce.AtomicAcknowledge {
		return spans
	}
	return probe.Cut(spans, f.PSN.Sub(request.First.PSN())*request.QP.MTU(), len(f.Payload))
}

func (t *tracker) delivered(s *probe.Sighting, named probe.Span) *probe.Request {
	request := t.frames.get(s.Serial)
	if len(s.Requests) > 0 {
		request = s.Requests[0]
	}
	t.add(s, FrameIn, request, describeFrame(s, 0))
	if request != nil && s.QP != nil && !s.Frame.Opcode.IsResponse() && (s.Frame.Opcode.First() || t.targets.get(request) != nil) {
		target := t.targets.get(request)
		if target == nil {
			target = new(t.arrive(s, request, named))
		}
		t.targets.put(request, target)
	}
	return request
}

// arrive follows the first packet of a request that reaches its target, and returns the memory that it names there.
func (t *tracker) arrive(s *probe.Sighting, request *probe.Request, named probe.Span) (target []probe.Span) {
	kind, context := request.Control.Opcode.Target(), &s.QP.Context
	if named.Length > 0 {
		target = []probe.Span{named}
	}
	if kind != layout.EntryRemoteRead {
		t.await(s.Port, &claim{request: request, spans: target})
	}
	if request.Fetches() {
		t.await(request.QP.Adapter.Port, &claim{request: request, spans: probe.Cut(request.Spans, 0, int(request.Control.Length))})
	}
	if kind == layout.EntryRemoteWrite && !context.NotifyWrites || request.Fetches() && !context.NotifyReads {
		return target
	}
	// After a loss, RC messages first show up out of order.
	waiting := t.arrived.get(s.QP)
	at := len(waiting)
	for s.QP.Reliable() && at > 0 && waiting[at-1].First > request.First {
		at--
	}
	t.arrived.set(s.QP, slices.Insert(waiting, at, request))
	return target
}
