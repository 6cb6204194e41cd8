package scenario

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/hcasim/hcasim/driver"
)

// inbox holds the requests that a QP may yet report, so that each of its
// completions can be held against the request that caused it.
type inbox struct {
	streams []*stream
}

// stream is the requests of one sender that make one class of completion. A
// reliable sender's arrive in order and once. Any other's may be lost, repeated
// or overtaken.
type stream struct {
	from     *life
	class    driver.Op
	requests []*Request
	// next follows the request that was reported last.
	next int
}

// class is the same for all completions that keep their order.
func class(op driver.Op) driver.Op {
	if op == driver.RecvRDMAWithImm {
		return driver.Recv
	}
	return op
}

// reports returns the completions that a request can make at its target.
func (r *Request) reports() []driver.Op {
	switch op := r.Step.Post; {
	case op.Local():
	case op == Send, op == SendImm, op == SendInv:
		return []driver.Op{driver.Recv}
	case op == WriteImm, r.fused:
		return []driver.Op{driver.RecvRDMAWithImm}
	case op == WriteSend:
		return []driver.Op{driver.RemoteWrite, driver.Recv}
	case op == Write, op == AtomicWrite:
		return []driver.Op{driver.RemoteWrite}
	case op.Atomic():
		return []driver.Op{driver.RemoteAtomic}
	case r.Step.Bytes() > 0:
		return []driver.Op{driver.RemoteRead}
	}
	return nil
}

func (in *inbox) add(r *Request) {
	for _, op := range r.reports() {
		at := slices.IndexFunc(in.streams, func(s *stream) bool { return s.from == r.life && s.class == class(op) })
		if at < 0 {
			at, in.streams = len(in.streams), append(in.streams, &stream{from: r.life, class: class(op)})
		}
		in.streams[at].requests = append(in.streams[at].requests, r)
	}
}

// reset forgets what can no longer arrive once the QP has been reset.
func (in *inbox) reset() {
	in.streams = slices.DeleteFunc(in.streams, func(s *stream) bool { return s.from.reliable() })
}

// reported finds the request behind a successful completion of the receive queue, and checks its data.
func (in *inbox) reported(p *pair, c *Completion) error {
	var nearest *Request
	var wrongData error
	for _, s := range in.streams {
		if s.class != class(c.Op) {
			continue
		}
		candidates := len(s.requests)
		if s.from.reliable() {
			candidates = min(1, candidates-s.next)
		}
		for i := range candidates {
			at := (s.next + i) % len(s.requests)
			request := s.requests[at]
			if nearest = cmp.Or(nearest, request); !request.makes(c) {
				continue
			}
			err := request.checkArrived(c)
			if err == nil {
				s.next, request.arrived = at+1, request.arrived || s.class == driver.Recv
				return nil
			}
			wrongData = cmp.Or(wrongData, err)
		}
	}
	switch {
	case wrongData != nil:
		return wrongData
	case nearest == nil:
		return wrongCompletion(c, "a completion that no request has caused", "none")
	}
	expected := &Completion{WC: nearest.arrival(c.Op)}
	if p.Type == UD {
		return wrongCompletion(c, "a completion that fits no datagram", fmt.Sprintf("such as %v, for %v", expected, nearest))
	}
	return wrongCompletion(c, "a completion that does not fit its request", fmt.Sprintf("%v, for %v", expected, nearest))
}

// arrival returns what the request's target must report, in the class of op.
func (r *Request) arrival(op driver.Op) driver.WC {
	reports := r.reports()
	wc := driver.WC{Op: reports[slices.IndexFunc(reports, func(o driver.Op) bool { return class(o) == class(op) })]}
	wc.Len = r.Step.remoteBytes()
	if wc.Op == driver.Recv {
		wc.Len = len(r.message())
	}
	if wc.Op == driver.RecvRDMAWithImm || r.Step.Post == SendImm {
		wc.Imm, wc.HasImm = r.Step.immBytes(), true
	}
	if r.Step.Post == SendInv {
		wc.Invalidated, wc.HasInvalidated = r.remote.Key, true
	}
	if sender := r.life.pair; sender.Type == UD {
		wc.Len, wc.HasGRH, wc.SrcQPN = wc.Len+driver.GRHBytes, true, sender.qp.Number()
		if wc.IPv6, wc.GIDIndex = sender.network.ip == 6, uint8(sender.gidIndex); sender.network.vlan != 0 {
			wc.ServiceLevel = sender.ServiceLevel
		}
	}
	return wc
}

// makes reports whether a completion is the one that the request makes at its target.
func (r *Request) makes(c *Completion) bool {
	wc := r.arrival(c.Op)
	wc.ID, wc.QPN, wc.NoRecv, wc.Time = c.ID, c.QPN, c.NoRecv, c.Time
	return wc == c.WC
}

// message returns what the request puts into a receive.
func (r *Request) message() []byte {
	if r.Step.Post == WriteSend {
		imm := r.Step.immBytes()
		return imm[:]
	}
	return r.Payload
}
