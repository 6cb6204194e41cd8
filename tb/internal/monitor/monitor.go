// Package monitor judges a simulation by what crosses the adapters' ports.
//
// The wire monitor holds each frame against the transport rules and the WQE
// that it comes from. The scoreboard holds each CQE against the messages that
// have arrived and the memory writes that have landed. Neither shares logic with
// the RTL or the driver.
//
// An adapter may drop any frame for lack of room, which no port shows. So a
// frame that has arrived permits an action but never demands one, and whatever
// is reported is a fault.
package monitor

import (
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/probe"
)

// The rules. docs/regression.md says what each demands.
const (
	ruleFrame      = "frame"
	ruleRequest    = "request"
	ruleSequence   = "sequence"
	ruleResend     = "resend"
	ruleResponse   = "response"
	rulePayload    = "payload"
	ruleCQE        = "cqe"
	ruleRetries    = "retries"
	rulePlacement  = "placement"
	ruleDataFirst  = "data-before-cqe"
	ruleProtection = "protection"
	ruleEvent      = "event"
	ruleCounter    = "counter"
	ruleInterrupt  = "interrupt"
)

// A Violation is a rule that an adapter has broken.
type Violation struct {
	Rule string
	Time time.Duration
	Text string
	// Port is the adapter's. QP is a QP's number and WQE an index in its send queue, or None.
	Port, QP, WQE int
	// Arrow is set if work has stopped on its way.
	Arrow Arrow
}

// None is the QP or WQE of a finding that concerns none.
const None = -1

// An Arrow is a step of the work, from one thing that the ports show to the next.
type Arrow string

// The arrows.
const (
	ArrowFetch    Arrow = "doorbell->fetch"
	ArrowSend     Arrow = "fetch->wire"
	ArrowRespond  Arrow = "wire->response"
	ArrowComplete Arrow = "response->cqe"
	ArrowReceive  Arrow = "receive->cqe"
	ArrowCommand  Arrow = "command"
	ArrowFlush    Arrow = "flush"
)

// Stuck is work that a wait that cannot finish has left on an arrow.
type Stuck struct {
	Arrow         Arrow
	Port, QP, WQE int
	Text          string
}

// Stuck returns the work that has not finished.
func (m *Monitor) Stuck() []Stuck {
	m.mu.Lock()
	defer m.mu.Unlock()
	var all []Stuck
	for _, a := range m.probe.Adapters() {
		for _, qp := range a.QPs() {
			if q := m.nodes[a.Port].queues[qp]; q != nil && len(q.Unfinished()) > 0 {
				r, arrow := q.Unfinished()[0], ArrowComplete
				switch {
				case !r.Known:
					arrow = ArrowFetch
				case r.Sent < r.PSNs():
					arrow = ArrowSend
				case q.Reliable() && q.send.acked < r.End():
					arrow = ArrowRespond
				}
				all = append(all, Stuck{arrow, a.Port, int(q.Number), int(r.Index), q.progress()})
			}
		}
	}
	return all
}

// Rules lists every value of Violation.Rule.
var Rules = []string{
	ruleFrame, ruleRequest, ruleSequence, ruleResend, ruleResponse, rulePayload, ruleCQE, ruleRetries, rulePlacement,
	ruleDataFirst, ruleProtection, ruleEvent, ruleCounter, ruleInterrupt,
}

func (v *Violation) Error() string { return fmt.Sprintf("%s (rule %q, at %v)", v.Text, v.Rule, v.Time) }

// Monitor watches one simulation. Its methods are safe for concurrent use.
type Monitor struct {
	mu        sync.Mutex
	probe     probe.Probe
	nodes     [cosim.MaxNodes]*node
	now       time.Duration
	violation *Violation
	bins      Bins

	retriesSpent bool
	// outsiders is set once a port that is no adapter has sent a frame.
	outsiders bool
}

// node is what the monitor keeps about one adapter.
type node struct {
	*probe.Adapter
	monitor *Monitor

	queues map[*probe.QP]*queue
	// active holds the QPs that have been busy since the adapter last settled.
	active        []*queue
	read, written history
	regions       regions
	armings       map[*probe.CQ]*arming
	tally         tally
	interrupt     bool
	// Of the events that have landed, the first announced can raise the interrupt no more.
	landed, announced int
	// damaged is set by a bus error or a failed CQ, after which any QP may fail
	// before a port shows it.
	damaged bool
	// stranger is set while a frame for a QP that was not ready may still be inside.
	stranger bool
	stray    *cosim.StrayAccess
	// last is the adapter's own latest action.
	last cosim.Event
}

// queue is what the monitor keeps about one life of a QP.
type queue struct {
	*probe.QP
	node *node
	send requester
	recv responder

	sourcePort uint16
	// Each of these, once true, gives a word of the status block a use.
	countsWrites, countsReads, completedEarly bool
	// lost counts its frames that the link has dropped, spoiled or held back.
	lost int
	// failure says why the QP has left working order, if it has.
	failure      string
	injectFailed bool
	isActive     bool
}

// New returns a monitor that has seen nothing yet.
func New() *Monitor {
	m := &Monitor{bins: Bins{}}
	m.probe.Listen(m.see)
	return m
}

// Probe returns the monitor's probe, for more listeners.
func (m *Monitor) Probe() *probe.Probe { return &m.probe }

// Observe is a cosim.Config.Observer.
func (m *Monitor) Observe(e *cosim.Event) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.now, m.outsiders = e.Time, m.outsiders || e.Port >= cosim.MaxNodes && e.Kind == cosim.FrameSent
	m.probe.Observe(e)
}

// Err returns the first *Violation, or nil. Later ones mostly follow from it.
func (m *Monitor) Err() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.violation == nil {
		return nil
	}
	return m.violation
}

// RetriesSpent reports whether a request has failed with RETRY_EXC_ERR, with no
// rule broken and no cause but the link: its peer was working.
func (m *Monitor) RetriesSpent() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.retriesSpent && m.violation == nil
}

func (m *Monitor) fail(rule string, port, qp int, format string, args ...any) {
	if m.violation == nil {
		m.violation = &Violation{Rule: rule, Time: m.now, Text: fmt.Sprintf(format, args...), Port: port, QP: qp, WQE: None}
	}
}

func (n *node) fail(rule, format string, args ...any) {
	n.monitor.fail(rule, n.Port, None, "%v %s", n.Adapter, fmt.Sprintf(format, args...))
}

func (q *queue) fail(rule, format string, args ...any) {
	q.node.monitor.fail(rule, q.node.Port, int(q.Number), "%v %s", q.QP, fmt.Sprintf(format, args...))
}

func (m *Monitor) see(s *probe.Sighting) {
	if s.Kind == cosim.Attached {
		m.nodes[s.Port] = &node{Adapter: s.Adapter, monitor: m, queues: map[*probe.QP]*queue{}, armings: map[*probe.CQ]*arming{}}
	}
	n := m.nodes[s.Port]
	q := n.queue(s.QP)
	n.tally.see(s)
	switch s.Kind {
	case cosim.RegisterWrite:
		n.command(s, q)
	case cosim.RegisterRead:
		if s.Address == layout.RegStatus && !layout.DeviceStatusFromWord(s.Value).Busy {
			n.regions.commandEnded()
		}
		n.checkCounter(s)
	case cosim.ReadDone, cosim.WriteLanded:
		n.accessed(s)
		if s.CQ != nil && s.CQ.Number == layout.EventQueue {
			n.landed++
		}
	case cosim.WriteIssued:
		n.reported(s, q)
	case cosim.FrameSent:
		n.sent(s, q)
	case cosim.FrameDelivered:
		n.delivered(s, q)
	case cosim.Interrupt:
		if n.interrupt = s.Value != 0; n.interrupt {
			n.checkRise()
		}
	case cosim.Settled:
		n.checkInterrupt()
		n.settle()
	case cosim.Detached:
		m.nodes[s.Port] = nil
	}
	if s.Kind == cosim.ReadIssued || s.Kind == cosim.WriteIssued || s.Kind == cosim.FrameSent {
		n.last = cosim.Event{Kind: s.Kind, Time: s.Time}
	}
}

func (n *node) queue(qp *probe.QP) *queue {
	if qp == nil {
		return nil
	}
	q := n.queues[qp]
	if q == nil {
		q = &queue{QP: qp, node: n}
		n.queues[qp] = q
	}
	if !q.isActive {
		q.isActive, n.active = true, append(n.active, q)
	}
	return q
}

func (n *node) command(s *probe.Sighting, q *queue) {
	if s.Address == layout.RegCQDoorbell {
		n.armed(layout.CQDoorbellFromWord(s.Value))
	}
	if s.Command == nil {
		return
	}
	if q != nil {
		q.countsWrites, q.countsReads = q.countsWrites || q.Context.CountWrites, q.countsReads || q.Context.CountReads
	}
	switch s.Command.Opcode {
	case layout.CommandWriteMR:
		region, _ := n.Region(s.Command.Number)
		n.regions.add(s.Command.Number, region)
	case layout.CommandDropMR:
		n.regions.drop(s.Command.Number)
	case layout.CommandSync:
		n.regions.sync()
	case layout.CommandDropCQ:
		maps.DeleteFunc(n.armings, func(cq *probe.CQ, _ *arming) bool { return cq.Number == s.Command.Number })
	case layout.CommandResetQP:
		maps.DeleteFunc(n.queues, func(_ *probe.QP, q *queue) bool { return q.Gone && !q.isActive })
	case layout.CommandStartRecv:
		q.recv.start(q)
	case layout.CommandStartSend:
		q.send.start(q)
	case layout.CommandResumeQP:
		q.send.drained = false
	case layout.CommandFailQP:
		q.failed("software moved it to ERR")
	}
}

func (n *node) settle() {
	for _, q := range n.active {
		q.isActive = false
		q.send.settle()
		q.recv.settle()
	}
	n.announced = n.landed
	n.active, n.stranger = n.active[:0], false
}

func (q *queue) failed(format string, args ...any) {
	if q.failure == "" {
		q.failure = fmt.Sprintf(format, args...)
	}
}

// healthy reports whether the QP must still do all that it has begun.
func (q *queue) healthy() bool { return q.failure == "" && !q.Gone && !q.node.damaged }

// hidden reports whether the QP's frames cannot be followed at the ports.
func (q *queue) hidden() bool { return q.Loops() || q.Blurred }
