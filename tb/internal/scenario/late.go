package scenario

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hcasim/hcasim/driver"
)

// findLate returns what is not there from the start: the QPs that a step
// creates, their peers, and the CQs and SRQs that only such QPs use.
func (r *run) findLate() map[subject]bool {
	late := map[subject]bool{}
	for i := range r.Steps {
		if r.Steps[i].Modify != "create" {
			continue
		}
		qp := r.names.qps[r.subjects[i].qp]
		late[qp.subject()] = true
		if peer := r.names.qps[qp.Peer]; peer != nil {
			late[peer.subject()] = true
		}
	}
	for _, qp := range r.names.qps {
		for _, queue := range qp.declaredQueues() {
			soFar, seen := late[queue]
			late[queue] = late[qp.subject()] && (soFar || !seen)
		}
	}
	return late
}

func (qp *QP) subject() subject { return subject{node: qp.Node, qp: qp.Name} }

// declaredQueues returns the CQs and the SRQ that the QP names.
func (qp *QP) declaredQueues() []subject {
	queues := []subject{{node: qp.Node, cq: qp.SendCQ}, {node: qp.Node, cq: qp.RecvCQ}, {node: qp.Node, srq: qp.SRQ}}
	return slices.DeleteFunc(slices.Compact(queues), func(s subject) bool { return s.cq == "" && s.srq == "" })
}

// checkExists refuses a step about something that is not there yet, or no longer.
func (r *run) checkExists(step *Step, who subject) error {
	switch p := r.pairByName[who.qp]; {
	case r.hostByName[who.node] != nil && r.hostByName[who.node].crashed && step.Command != "restart" && !step.isFault():
		return fmt.Errorf("node %s has crashed; restart it first", who.node)
	case step.region() != "":
	case p != nil && p.destroyed:
		return fmt.Errorf("QP %s has been destroyed", p.Name)
	case p != nil && p.qp != nil && step.Modify == "create":
		return fmt.Errorf("QP %s has been created already", p.Name)
	case p != nil && p.qp == nil && step.Modify != "create":
		return fmt.Errorf("QP %s is created only by a later step", p.Name)
	case who.cq != "" && r.cqByName[who.cq] == nil, who.srq != "" && r.srqByName[who.srq] == nil:
		return fmt.Errorf("%s exists only while one of its QPs does", cmp.Or(who.cq, who.srq))
	}
	return nil
}

// create makes a QP and its peer, with all that they need, and connects them.
func (r *run) create(ctx context.Context, p *pair) error {
	ends := slices.DeleteFunc(r.ends(p), func(end *pair) bool { return end.qp != nil })
	made := map[subject]bool{}
	for _, end := range ends {
		made[end.subject()] = true
		for _, queue := range end.declaredQueues() {
			if r.cqByName[queue.cq] != nil || r.srqByName[queue.srq] != nil {
				continue
			}
			made[queue] = true
			if err := r.addDeclared(queue); err != nil {
				return err
			}
		}
		if err := r.addQP(end); err != nil {
			return err
		}
	}
	return r.start(ctx, ends, func(who subject) bool { return made[who] })
}

// ends returns a QP, and its peer if that is another.
func (r *run) ends(p *pair) []*pair {
	if peer := r.pairByName[p.Peer]; peer != nil && peer != p {
		return []*pair{p, peer}
	}
	return []*pair{p}
}

// destroy closes a QP. One that a step has created takes with it all that came with it and is no longer used.
func (r *run) destroy(p *pair) error {
	p.destroyed = true
	p.forget()
	p.host.numbers.queues.free(int(p.qp.Number()))
	if err := p.qp.Close(); err != nil || !r.late[p.subject()] {
		return err
	}
	var err error
	for _, q := range []*queue{p.send.queue, p.recv.queue} {
		if !q.declared {
			err = cmp.Or(err, r.closeQueue(q))
		}
	}
	gone := map[subject]bool{}
	for _, queue := range p.declaredQueues() {
		if r.late[queue] && !slices.ContainsFunc(r.pairs, func(p *pair) bool { return !p.destroyed && slices.Contains(p.declaredQueues(), queue) }) {
			gone[queue], err = true, cmp.Or(err, r.closeDeclared(queue))
		}
	}
	if ends := r.ends(p); ends[len(ends)-1].destroyed {
		gone[p.subject()], gone[ends[len(ends)-1].subject()] = true, true
	}
	for _, request := range r.requests {
		if gone[request.who] {
			_, local := r.release(request, "local")
			_, remote := r.release(request, "remote")
			if errors.Is(local, driver.ErrBusy) {
				local = nil // a window outlives the QP that has bound it, and keeps its region
			}
			err = cmp.Or(err, local, remote)
		}
	}
	return err
}

func (r *run) closeDeclared(who subject) error {
	if q := r.cqByName[who.cq]; q != nil {
		delete(r.cqByName, who.cq)
		return r.closeQueue(q)
	}
	srq := r.srqByName[who.srq]
	delete(r.srqByName, who.srq)
	r.hostByName[who.node].numbers.queues.free(srq.Number())
	return srq.Close()
}

func (r *run) closeQueue(q *queue) error {
	r.queues = slices.DeleteFunc(r.queues, func(other *queue) bool { return other == q })
	q.host.numbers.cqs.free(q.cq.Number())
	return q.cq.Close()
}
