package probe

import (
	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/internal/ethernet"
	"github.com/hcasim/hcasim/internal/layout"
)

// Service returns the service that an opcode belongs to.
func Service(op roce.Opcode) layout.Service { return layout.Service(op >> 5) }

// crossed finds the QP of a frame and, at the requester, its request.
func (p *Probe) crossed(s *Sighting) {
	if p.frame, s.FrameErr = roce.Decode(s.Data); s.FrameErr != nil {
		if pause, ok := ethernet.DecodePause(s.Data); ok {
			s.Pause = &pause
		}
		return
	}
	f := &p.frame
	s.Frame = f
	var request *Request
	switch {
	case f.Opcode == roce.CNP:
		s.QP = s.Adapter.notified(s)
	case s.Kind == cosim.FrameDelivered:
		s.QP = s.Adapter.receiver(f)
		if s.QP != nil && f.Opcode.IsResponse() {
			request = s.QP.RequestAt(s.QP.Next.Near(f.PSN))
		} else if s.QP != nil {
			s.QP.Heard = true
		}
	case f.Opcode.IsResponse():
		s.QP = s.Adapter.sender(f, func(qp *QP) bool { return qp.Heard })
	default:
		s.QP = s.Adapter.sender(f, func(qp *QP) bool { return len(qp.started) > 0 })
		if s.QP != nil {
			request = s.QP.sent(f)
		}
	}
	if request != nil {
		s.Requests = append(s.Requests, request)
	}
}

// receiver returns the QP whose addresses and service a frame has.
func (a *Adapter) receiver(f *roce.Frame) *QP {
	qp := a.QP(a.Addressed(f.DestQP))
	if _, own := a.GIDIndex(f); qp == nil || !own || Service(f.Opcode) != qp.Context.Service {
		return nil
	}
	if qp.Context.Service != layout.ServiceUD && !qp.Way().Brings(f) {
		return nil
	}
	return qp
}

// sender returns the QP that a frame comes from. Of a QP's two lives it takes
// the later one if that is active.
func (a *Adapter) sender(f *roce.Frame, active func(*QP) bool) *QP {
	candidates := a.senders[destination{f.DstIP, f.VLAN, f.DestQP, Service(f.Opcode)}]
	if qp := a.QP(a.Addressed(f.SrcQP)); qp != nil && Service(f.Opcode) == layout.ServiceUD {
		candidates = []*QP{qp}
		if qp.previous != nil {
			candidates = []*QP{qp.previous, qp}
		}
	}
	for i := len(candidates) - 1; i >= 0; i-- {
		if i == 0 || active(candidates[i]) {
			return candidates[i]
		}
	}
	return nil
}

// sent returns the request of a packet that the QP has sent, or nil.
func (q *QP) sent(f *roce.Frame) *Request {
	seq := q.Next.Near(f.PSN)
	if !q.Reliable() {
		q.Next = seq + 1
		return q.sentOnce(f, seq)
	}
	r := q.RequestAt(seq)
	if r == nil {
		return nil
	}
	end := seq + 1
	if r.Control.Opcode == layout.WorkRead {
		end = r.End()
	}
	q.Next, r.Sent = max(q.Next, end), max(r.Sent, int(end-r.First))
	return r
}

// sentOnce follows a UC or UD QP, which goes on after a request has failed
// part-way or been flushed.
func (q *QP) sentOnce(f *roce.Frame, seq Seq) *Request {
	for len(q.started) > 0 {
		r := q.started[0]
		if r.Status != layout.StatusSuccess && (q.resumed || r.Packet(r.Sent) != PacketOf(f)) {
			q.started = q.started[1:]
			continue
		}
		r.First = seq - Seq(r.Sent)
		if r.Sent++; r.Sent == r.PSNs() {
			q.started = q.started[1:]
		}
		return r
	}
	return nil
}
