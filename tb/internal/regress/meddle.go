package regress

import (
	"cmp"
	"slices"
	"time"

	"github.com/hcasim/hcasim/tb/internal/scenario"
)

// A meddle is a command or a doorbell that comes right behind a post. It
// changes no completion, but races with the traffic.
type meddle struct {
	scenario.Step
	// atTarget aims it at the QP that receives the message, not the one that sends it.
	atTarget bool
}

var meddles = []meddle{
	{scenario.Step{State: "rts"}, false},
	{scenario.Step{State: "rts"}, true},
	{scenario.Step{State: "rts", Overtakes: true}, false},
	{scenario.Step{Modify: "rts"}, false},
	{scenario.Step{Modify: "rts", Overtakes: true}, false},
	{scenario.Step{Modify: "rts"}, true},
	{scenario.Step{Modify: "sqd"}, false},
	{scenario.Step{Modify: "sqd"}, false},
	{scenario.Step{Modify: "sqd", Overtakes: true}, false},
	{scenario.Step{Arm: "any", CQ: "send"}, false},
	{scenario.Step{Arm: "solicited", CQ: "send"}, false},
	{scenario.Step{Arm: "any"}, true},
	{scenario.Step{Arm: "solicited"}, true},
	{scenario.Step{Arm: "solicited"}, true},
	{scenario.Step{Arm: "limit", Limit: 1}, true},
	{scenario.Step{Arm: "limit", Limit: 3}, true},
	// A resize is to so much more than the queue needs, less one.
	{scenario.Step{Resize: 1, CQ: "send"}, false},
	{scenario.Step{Resize: 40, CQ: "send"}, false},
	{scenario.Step{Resize: 1, CQ: "recv"}, true},
	{scenario.Step{Resize: 300, CQ: "recv"}, true},
	{scenario.Step{Resize: 1}, true},
	{scenario.Step{Resize: 300}, true},
	{scenario.Step{Add: 1}, false},
	{scenario.Step{Add: 1 << 33}, true},
}

func (c *compiler) meddleWith(f *flight) {
	step, q := f.meddle.Step, f.from
	if f.meddle.atTarget {
		q = f.to
	}
	switch step.QP = q.Name; {
	case step.Arm == "limit":
		if pool := q.receives; pool.srq != "" {
			c.step(scenario.Step{SRQ: pool.srq, Arm: "limit", Limit: min(step.Limit, pool.depth)})
		}
	case step.Add > 0:
		c.addToCount(q, step.Add)
	case step.Resize > 0 && !c.target.Resize:
	case step.Resize > 0 && step.CQ == "" && q.receives.srq != "":
		c.step(scenario.Step{SRQ: q.receives.srq, Resize: step.Resize})
	case step.Resize > 0:
		c.step(scenario.Step{QP: q.Name, CQ: cmp.Or(step.CQ, "recv"), Resize: step.Resize})
	case step.Arm != "":
		c.step(step)
	case f.meddle.Kind() == "", q.Timeout < 8: // it may have spent its retries by now
	case q.draining:
		c.resume(q)
	default:
		q.draining = step.Modify == "sqd"
		c.step(step)
	}
}

// sizeResizes adds to each resize what its queue needs, which is known only after the last round.
func (c *compiler) sizeResizes() {
	for i := range c.out.Steps {
		s := &c.out.Steps[i]
		if s.Resize == 0 {
			continue
		}
		q := c.qps[slices.IndexFunc(c.qps, func(q *qp) bool { return q.Name == s.QP || s.SRQ != "" && q.SRQ == s.SRQ })]
		switch s.Resize--; {
		case s.SRQ == "" && q.cq != nil:
			s.Resize += q.cq.Size
		case s.SRQ != "", s.CQ == "recv" && q.SRQ != "":
			s.Resize += q.receives.depth
		default:
			s.Resize += q.Depth
		}
	}
}

// resume takes a QP out of SQD, if a meddle has left it there.
func (c *compiler) resume(q *qp) {
	if q.draining {
		q.draining = false
		c.wait(3 * time.Microsecond)
		c.step(scenario.Step{QP: q.Name, Modify: "rts"})
	}
}

// drain stops a QP's send queue until its started messages have finished, and lets it go on.
func (c *compiler) drain(q *qp) {
	c.step(scenario.Step{QP: q.Name, Modify: "sqd"}, scenario.Step{QP: q.Name, Event: "sq_drained"})
	q.draining = true
	c.resume(q)
}

// arm arms the CQs of the last message, and returns the steps that wait for their events.
func (c *compiler) arm(how string, flights []*flight) (events []scenario.Step) {
	if how == "" || len(flights) == 0 {
		return nil
	}
	f := flights[len(flights)-1]
	armed := func(q *qp, cq string) {
		c.step(scenario.Step{QP: q.Name, CQ: cq, Arm: how})
		events = append(events, scenario.Step{QP: q.Name, CQ: cq, Event: "completion"})
	}
	if how == "any" {
		armed(f.from, "send")
		if f.from.cq != nil && f.from.cq == f.to.cq {
			return events
		}
	}
	if f.arrival != nil && (how == "any" || f.receive != nil) {
		f.post.Solicited = f.post.Solicited || how == "solicited"
		armed(f.to, "")
	}
	return events
}
