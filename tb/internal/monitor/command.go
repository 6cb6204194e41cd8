package monitor

import (
	"time"

	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/probe"
)

// command is the latest command. It takes effect at some time between its start
// and the first sign of its end: the busy bit read as clear, or a rest.
type command struct {
	layout.CommandWord
	running bool
	started time.Duration
	queue   *queue
	ring    *ring
	// For fail_qp, the last request that it must flush.
	last *probe.Request
	// For set_count and add_count, the mailbox's first word.
	operand uint64
	// For query_qp, whether the QP was at rest when it began.
	still bool
}

func (n *node) startCommand(s *probe.Sighting) {
	n.endCommand()
	c := &n.command
	*c = command{CommandWord: *s.Command, running: true, started: s.Time}
	switch c.Opcode {
	case layout.CommandWriteMR:
		context, _ := n.Region(c.Number)
		n.regions.add(c.Number, context, s.Time)
		n.keyRegistered(context.Key)
		n.regionStored(context.Key)
	case layout.CommandWriteMW:
		n.allocateWindow(c.Number, n.Window())
	case layout.CommandDropMW:
		n.regions.freeWindow(c.Number, false)
	case layout.CommandDropMR:
		n.regions.drop(c.Number, s.Time)
	case layout.CommandWriteCQ:
		if n.ring(n.CQ(c.Number)); c.Number == layout.EventQueue {
			n.irq = interrupt{high: n.irq.high, floor: n.CQ(c.Number).Entries}
		}
	case layout.CommandDropCQ:
		for cq, ring := range n.rings {
			if cq.Number == c.Number {
				c.ring = ring
			}
		}
	case layout.CommandWriteRQ:
		for rq := range n.pools {
			if rq.Number == c.Number {
				delete(n.pools, rq)
			}
		}
	case layout.CommandArmSRQ:
		if pool := n.pool(n.RecvQueue(c.Number)); pool != nil {
			pool.arm(int(c.Argument))
		}
	case layout.CommandResizeCQ:
		if ring := n.ring(n.CQ(c.Number)); ring != nil {
			ring.resize(int(layout.GetCQContext(n.Mailbox()).Capacity))
		}
	case layout.CommandMoveRQ:
	case layout.CommandMapCounters, layout.CommandAttachCounters, layout.CommandSetCount, layout.CommandAddCount:
		n.startCounterCommand(s)
	case layout.CommandQueryQP:
		c.queue = n.queues[s.QP]
		c.still = c.queue != nil && !c.queue.isActive
	case layout.CommandQueryMW, layout.CommandSync:
	default:
		n.upset = true
		if c.Opcode == layout.CommandResetQP {
			c.queue = n.acting(uint32(c.Number))
			n.queue(s.QP)
		} else if c.queue = n.queue(s.QP); c.queue != nil {
			c.queue.commanded(c)
		}
	}
}

// commanded follows a command that stores a QP's context.
func (q *queue) commanded(c *command) {
	if q.stored.SendCQ != q.Context.SendCQ || q.stored.RecvCQ != q.Context.RecvCQ {
		q.blind = q.cqBroken()
	}
	q.send.recontext(&q.stored)
	q.recv.recontext(&q.stored)
	q.stored, q.counts.unsure = q.Context, true
	switch c.Opcode {
	case layout.CommandStartRecv:
		q.recv.start()
	case layout.CommandStartSend:
		q.send.start()
	case layout.CommandDrainQP:
		q.send.draining = true
	case layout.CommandResumeQP:
		q.send.drained, q.send.resumed, q.send.flushingAgain = false, true, false
	case layout.CommandFailQP:
		q.failed("software moved it to ERR")
		q.explained, q.recv.nakOwed = true, nil
		if waiting := q.Unfinished(); len(waiting) > 0 {
			c.last = waiting[len(waiting)-1]
		}
	}
}

// changing reports whether a command for the QP is under way.
func (q *queue) changing() bool {
	c := &q.node.command
	return c.running && c.queue == q && c.Opcode != layout.CommandQueryQP
}

// endCommand demands what the end of a command promises.
func (n *node) endCommand() {
	c, q := &n.command, n.command.queue
	if !c.running {
		return
	}
	c.running = false
	n.regions.commandEnded(c.Opcode, n.now)
	switch {
	case c.changesCount() && !n.compCounters.changed:
		n.fail(ruleCQE, "ended %v without having written the count", c.Opcode)
	case c.ring != nil:
		c.ring.dropped = true
		delete(n.rings, c.ring.CQ)
	case c.Opcode == layout.CommandDropMW:
		n.regions.freeWindow(c.Number, true)
	case q == nil:
	case c.Opcode == layout.CommandResetQP:
		if q.retired = q.Gone; q.retired {
			q.send.forgetAll()
		}
	case c.Opcode == layout.CommandResumeQP:
		q.send.draining = false
		q.send.flushing = q.send.flushing && (q.Reliable() || q.send.flushingAgain)
	case c.Opcode != layout.CommandFailQP || q.cqBroken():
	case c.last != nil && q.send.needsFlush(c.last):
		q.failOn(ruleCQE, c.last, "ended %v before %v was flushed", c.Opcode, c.last)
	case q.status.flushing > 0:
		q.fail(ruleCQE, "ended %v before its flushed completions were in memory", c.Opcode)
	}
}
