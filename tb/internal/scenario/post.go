package scenario

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/hcasim/hcasim/driver"
)

var levels = map[string]driver.Level{"inject": driver.Inject, "delivery": driver.Delivery}

// operations has the driver's operations, whose names are those of the file.
var operations = func() map[Op]driver.Op {
	byName := map[Op]driver.Op{}
	for op := range driver.Recv {
		byName[Op(op.String())] = op
	}
	return byName
}()

// workQueue is what posting needs of a send queue, a receive queue or an SRQ.
type workQueue struct {
	// room counts the requests that fit.
	room func() int
	post func([]*Request) error
	// completesOn holds the CQs whose polling makes room.
	completesOn []*queue
}

// post gives the driver a step's requests, with one doorbell for as many as fit.
func (r *run) post(ctx context.Context, step *Step, who subject, requests []*Request) error {
	w := r.workQueue(step, who)
	if step.Refused {
		return refuse(w, requests)
	}
	bus := r.hostByName[who.node].bus
	bus.field = step.Corrupt
	defer func() { bus.field, bus.keeping = "", false }()
	overtaken := r.step+1 < len(r.Steps) && r.Steps[r.step+1].Overtakes

	for len(requests) > 0 {
		if w.room() == 0 {
			if err := r.await(ctx, w.completesOn, func() (bool, error) { return w.room() > 0, nil }); err != nil {
				return fmt.Errorf("waiting for room for %v: %w", requests[0], err)
			}
		}
		n := min(w.room(), len(requests))
		if step.Corrupt != "" {
			n = 1
		}
		bus.keeping = overtaken && n == len(requests)
		if err := w.post(requests[:n]); err != nil {
			return err
		}
		requests = requests[n:]
	}
	return nil
}

func refuse(w workQueue, requests []*Request) error {
	for i, request := range requests {
		switch err := w.post(requests[i : i+1]); {
		case err == nil:
			return failf(FailedStep, "expected the driver to refuse %v, and it took it", request)
		case !errors.As(err, new(*driver.PostError)):
			return err
		}
	}
	return nil
}

func (r *run) workQueue(step *Step, who subject) workQueue {
	p := r.pairByName[who.qp]
	switch {
	case step.Post != Recv:
		return workQueue{
			room:        func() int { return p.qp.SendRoom() / p.qp.SendSlots(operations[step.Post]) },
			post:        func(requests []*Request) error { return r.postSends(p, requests) },
			completesOn: []*queue{p.send.queue},
		}
	case p != nil:
		return workQueue{p.qp.RecvRoom, r.recvPoster(p.qp.PostRecv), []*queue{p.recv.queue}}
	}
	srq := r.srqByName[who.srq]
	w := workQueue{room: srq.RecvRoom, post: r.recvPoster(srq.PostRecv)}
	for _, p := range r.pairs {
		if p.SRQ == who.srq {
			w.completesOn = append(w.completesOn, p.recv.queue)
		}
	}
	return w
}

func (r *run) recvPoster(post func(...driver.RecvWR) error) func([]*Request) error {
	return func(requests []*Request) error {
		wrs := make([]driver.RecvWR, len(requests))
		for i, request := range requests {
			wrs[i] = driver.RecvWR{ID: uint64(request.serial), Local: r.sges(request)}
		}
		return post(wrs...)
	}
}

func (r *run) postSends(p *pair, requests []*Request) error {
	wrs := make([]driver.SendWR, len(requests))
	for i, request := range requests {
		var err error
		if wrs[i], err = r.sendWR(p, request); err != nil {
			return err
		}
	}
	if err := p.qp.PostSendAll(wrs...); err != nil {
		return err
	}
	for i, request := range requests {
		clear(wrs[i].Inline) // it is reusable at once
		slots := p.qp.SendSlots(wrs[i].Op)
		request.life, request.fused = p.life, request.Step.Post == WriteSend && slots == 1
		p.life.outstanding = append(p.life.outstanding, request)
		for range slots {
			p.wqes = append(p.wqes, request)
		}
		if request.target != nil {
			request.target.posted(request)
		}
		if p.far == nil {
			r.pairByName[request.to].inbox.add(request)
		}
	}
	return nil
}

func (r *run) sendWR(p *pair, request *Request) (wr driver.SendWR, err error) {
	step := request.Step
	wr = driver.SendWR{
		ID: uint64(request.serial), Op: operations[step.Post], Remote: request.remote.Remote, Imm: step.immBytes(),
		Add: step.Add, Compare: step.Compare, Swap: step.Swap,
		Level: levels[step.Level], Unsignaled: !step.IsSignaled(), Solicited: step.Solicited, Fence: step.Fence,
	}
	if step.Post == Flush {
		wr.Flush = driver.FlushScope{Len: uint32(step.remoteBytes()), WholeRegion: step.WholeRegion}
	}
	if step.Inline {
		wr.Inline = append([]byte{}, request.Payload...)
	} else {
		wr.Local = r.sges(request)
	}
	if p.far != nil {
		p.far.address(&wr, p, step)
	} else if p.Type == UD {
		to := r.pairByName[request.to]
		if to.qp == nil {
			return wr, fmt.Errorf("QP %s is created only by a later step", to.Name)
		}
		wr.To = driver.Destination{QPN: to.qp.Number(), QKey: *cmp.Or(step.QKey, &to.QKey)}
		wr.To.AH, err = p.handle(to.host)
	}
	if step.Window != "" {
		r.nameWindow(&wr, request)
	}
	return wr, err
}

func (r *run) sges(request *Request) []driver.SGE {
	d := r.domainOf(request.who)
	sges := make([]driver.SGE, len(request.local))
	for i, b := range request.local {
		w := request.last
		if i < len(sges)-1 {
			w = d.view(b)
		}
		sges[i] = driver.SGE{Addr: w.Addr, Len: uint32(b.length), Key: w.Key}
	}
	return sges
}

// immBytes returns Imm in wire order.
func (s *Step) immBytes() (imm [4]byte) {
	if s.Imm != nil {
		binary.BigEndian.PutUint32(imm[:], *s.Imm)
	}
	return imm
}
