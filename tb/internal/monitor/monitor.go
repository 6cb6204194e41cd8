// Package monitor judges a simulation by what crosses the adapters' ports.
// docs/checkers.md has the rules. It shares no logic with the RTL or the driver.
//
// No port shows when an adapter acts on what it was given, only that it has done
// so once it comes to rest. So the monitor keeps two bounds. What the adapter may
// have done permits an action, and is checked when the action shows. What it must
// have done is demanded at the next rest. No rule counts cycles.
package monitor

import (
	"fmt"
	"sync"
	"time"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/tb/internal/probe"
)

const (
	ruleFrame      = "frame"
	ruleRequest    = "request"
	ruleSequence   = "sequence"
	ruleResend     = "resend"
	ruleTimer      = "timer"
	ruleRetries    = "retries"
	ruleResponse   = "response"
	ruleRefusal    = "refusal"
	rulePayload    = "payload"
	rulePlacement  = "placement"
	ruleDataFirst  = "data-before-cqe"
	ruleProtection = "protection"
	ruleCQE        = "cqe"
	ruleCause      = "cause"
	ruleOverrun    = "overrun"
	ruleEvent      = "event"
	ruleInterrupt  = "interrupt"
	ruleProgress   = "progress"
	ruleCounter    = "counter"
	rulePause      = "pause"
	ruleCNP        = "cnp"
	ruleRate       = "rate"
	ruleReport     = "report"
)

// Rules lists every value of Violation.Rule.
var Rules = []string{
	ruleFrame, ruleRequest, ruleSequence, ruleResend, ruleTimer, ruleRetries, ruleResponse, ruleRefusal,
	rulePayload, rulePlacement, ruleDataFirst, ruleProtection, ruleCQE, ruleCause, ruleOverrun, ruleEvent,
	ruleInterrupt, ruleProgress, ruleCounter, ruleReport, rulePause, ruleCNP, ruleRate,
}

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

func (v *Violation) Error() string { return fmt.Sprintf("%s (rule %q, at %v)", v.Text, v.Rule, v.Time) }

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

// Monitor watches one simulation. Its methods are safe for concurrent use.
type Monitor struct {
	mu        sync.Mutex
	probe     probe.Probe
	nodes     [cosim.MaxNodes]*node
	now       time.Duration
	violation *Violation
	bins      Bins

	// bursts counts those that each port has begun and not finished, across a soft reset too.
	bursts       [cosim.MaxNodes]int
	retriesSpent bool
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
	m.now = e.Time
	if m.probe.Observe(e); e.Port < cosim.MaxNodes {
		m.followReset(e)
	}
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
// rule broken, a working peer, and a frame hit by the link for each of its tries.
func (m *Monitor) RetriesSpent() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.retriesSpent && m.violation == nil
}

func (m *Monitor) see(s *probe.Sighting) {
	switch s.Kind {
	case cosim.Attached:
		m.nodes[s.Port] = newNode(m, s.Adapter)
	case cosim.Detached:
		m.nodes[s.Port] = nil
	default:
		m.nodes[s.Port].see(s)
	}
}

func (m *Monitor) report(v *Violation) {
	if m.violation == nil {
		m.violation = v
	}
}

func (n *node) violation(rule, format string, args ...any) *Violation {
	return &Violation{Rule: rule, Time: n.now, Text: n.String() + " " + fmt.Sprintf(format, args...), Port: n.Port, QP: None, WQE: None}
}

// violation describes a fault of the QP. The request may be nil.
func (q *queue) violation(rule string, r *probe.Request, format string, args ...any) *Violation {
	v := q.node.violation(rule, "")
	v.Text, v.QP = q.String()+" "+fmt.Sprintf(format, args...), int(q.Number)
	if r != nil {
		v.WQE = int(r.Index)
	}
	return v
}

func (n *node) fail(rule, format string, args ...any) { n.report(n.violation(rule, format, args...)) }

func (q *queue) fail(rule, format string, args ...any) { q.failOn(rule, nil, format, args...) }

func (q *queue) failOn(rule string, r *probe.Request, format string, args ...any) {
	q.node.report(q.violation(rule, r, format, args...))
}

// stalled reports work that the adapter has left undone at a rest.
func (q *queue) stalled(arrow Arrow, r *probe.Request, format string, args ...any) {
	v := q.violation(ruleProgress, r, "went idle %s", fmt.Sprintf(format, args...))
	v.Arrow = arrow
	q.node.report(v)
}
