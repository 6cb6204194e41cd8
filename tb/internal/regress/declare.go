package regress

import (
	"fmt"
	"slices"

	"github.com/hcasim/hcasim/tb/internal/scenario"
)

// qp is a QP of the scenario. It grows to just the size that its work needs,
// so that its queues get full.
type qp struct {
	scenario.QP
	node     int
	peer     *qp
	receives *receiveQueue
	// cq takes both its sends and its receives. If it is nil, each has a CQ of its own.
	cq *completionQueue
	// slots counts the send slots that the round uses.
	slots int
	// writes and reads count what the peer has done.
	writes, reads uint64
	// counters has its completion counter for each kind of operation.
	counters [len(counting{})]*compCounter
	// fenceNext is set after a READ whose notification could be overtaken.
	fenceNext bool
	draining  bool
}

type receiveQueue struct {
	srq string // empty for a QP's own
	pd  int
	// entries counts what the round puts in the queue or its CQ; depth and sges are the most so far.
	entries, depth, sges int
}

func (q *receiveQueue) add(count, sges int) {
	q.entries += count
	q.depth, q.sges = max(q.depth, q.entries), max(q.sges, sges)
}

type completionQueue struct {
	scenario.CQ
	entries int // of the round
}

func (q *completionQueue) add(count int) {
	if q != nil {
		q.entries += count
		q.Size = max(q.Size, q.entries)
	}
}

// connect makes the QPs of a pair.
func (c *compiler) connect(p pair) (ends [2]*qp) {
	ends[0] = c.addQP(p[0])
	if ends[1] = ends[0]; !p[0].self {
		ends[1] = c.addQP(p[1])
	}
	ends[0].peer, ends[1].peer, ends[0].Peer = ends[1], ends[0], ends[1].Name
	c.advance(ends, p)
	return ends
}

// create makes a pair for this round alone.
func (c *compiler) create(p pair) [2]*qp {
	ends := c.connect(p)
	if c.recycles {
		c.step(scenario.Step{QP: ends[0].Name, Modify: "create"})
		c.made = append(c.made, slices.Compact(slices.Clone(ends[:]))...)
	}
	return ends
}

// destroyMade ends a round. Its steps may have destroyed some of the QPs already.
func (c *compiler) destroyMade(steps []scenario.Step) {
	if len(c.made) > 0 && !steps[len(steps)-1].Settle {
		c.step(scenario.Step{Settle: true})
	}
	for _, q := range c.made {
		if !slices.ContainsFunc(steps, func(s scenario.Step) bool { return s.QP == q.Name && s.Modify == "destroy" }) {
			c.step(scenario.Step{QP: q.Name, Modify: "destroy"})
		}
	}
	c.made = nil
}

func (c *compiler) addQP(e end) *qp {
	node := nodeName(e.node)
	q := &qp{QP: scenario.QP{Name: fmt.Sprintf("%s%d", node, len(c.qps)+1), Node: node, Attrs: e.Attrs}, node: e.node, receives: &receiveQueue{}}
	if e.srq {
		q.receives = c.pool("pool_"+node, q)
	}
	switch e.cq {
	case oneCQ:
		q.cq = c.sharedCQ("cq_"+q.Name, node)
	case nodesCQ:
		q.cq = c.sharedCQ("cq_"+node, node)
	}
	c.qps = append(c.qps, q)
	return q
}

// pool returns the SRQ with a name. Its first user gives it its PD and its least sizes.
func (c *compiler) pool(name string, user *qp) *receiveQueue {
	if c.srqs[name] == nil {
		c.srqs[name] = &receiveQueue{srq: name, pd: user.PD, depth: user.Depth, sges: user.SGEs}
	}
	return c.srqs[name]
}

func (c *compiler) sharedCQ(name, node string) *completionQueue {
	if c.cqs[name] == nil {
		c.cqs[name] = &completionQueue{CQ: scenario.CQ{Name: name, Node: node, Size: 1}}
	}
	return c.cqs[name]
}

func (c *compiler) declare() {
	nodes := 2
	for _, q := range c.qps {
		nodes = max(nodes, q.node+1)
		if pool := q.receives; pool.srq == "" {
			q.SGEs = max(q.SGEs, pool.sges)
		} else if q.SRQ = pool.srq; c.srqs[pool.srq] != nil {
			c.out.SRQs = append(c.out.SRQs, scenario.SRQ{Name: pool.srq, Node: q.Node, Depth: pool.depth, SGEs: pool.sges, PD: pool.pd})
			delete(c.srqs, pool.srq)
		}
		if q.cq != nil {
			if q.SendCQ, q.RecvCQ = q.cq.Name, q.cq.Name; c.cqs[q.cq.Name] != nil {
				c.out.CQs = append(c.out.CQs, q.cq.CQ)
				delete(c.cqs, q.cq.Name)
			}
		}
		// The QP's own receive CQ is sized by its depth.
		q.Depth = max(q.Depth, q.receives.depth)
		c.out.QPs = append(c.out.QPs, q.QP)
	}
	if nodes > 2 {
		for node := range nodes {
			c.out.Nodes = append(c.out.Nodes, scenario.Node{Name: nodeName(node)})
		}
	}
	c.out.Steps = slices.DeleteFunc(c.out.Steps, func(s scenario.Step) bool { return s.Node >= nodeName(nodes) })

	c.sizeResizes()

	// One plain pair needs no declaration.
	if qps := c.out.QPs; len(qps) == 2 && qps[0].Peer == qps[1].Name && qps[0].Node == "a" && qps[1].Node == "b" &&
		qps[0].Attrs == qps[1].Attrs && c.out.SRQs == nil && c.out.CQs == nil && c.out.CompCounters == nil {
		c.out.QP, c.out.QPs = qps[0].Attrs, nil
		for i := range c.out.Steps {
			if s := &c.out.Steps[i]; s.QP != "" {
				s.Node, s.QP = s.QP[:1], ""
			}
		}
	}
}
