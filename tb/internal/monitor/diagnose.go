package monitor

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/hcasim/hcasim/cosim/client"
	"github.com/hcasim/hcasim/hca"
	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/probe"
)

const maxFindings = 8

// explained is a stall with its diagnosis.
type explained struct {
	error
	findings []string
}

func (e *explained) Error() string {
	return e.error.Error() + "\n  " + strings.Join(e.findings, "\n  ")
}
func (e *explained) Unwrap() error { return e.error }

// Explain adds to the error of a wait that cannot finish what the adapters are
// waiting for, one finding a line. It returns other errors as they are.
func (m *Monitor) Explain(err error) error {
	if !errors.Is(err, hca.ErrStalled) || errors.As(err, new(*explained)) {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()

	var findings []string
	if m.violation != nil {
		findings = append(findings, m.violation.Error())
	}
	stall := new(client.StallError)
	stuck := errors.As(err, &stall) && stall.Cause == client.Stuck
	for _, a := range m.probe.Adapters() {
		findings = append(findings, m.nodes[a.Port].findings(stuck)...)
	}
	switch extra := len(findings) - maxFindings; {
	case extra > 0:
		findings = append(findings[:maxFindings], fmt.Sprintf("and %d more", extra))
	case len(findings) == 0:
		findings = []string{"no QP has a send request outstanding, so no more completions will come"}
	}
	return &explained{err, findings}
}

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
		n := m.nodes[a.Port]
		if c := &n.command; c.running {
			all = append(all, Stuck{ArrowCommand, a.Port, None, None, fmt.Sprintf("has not ended %v %#x", c.Opcode, c.Number)})
		}
		for _, qp := range a.QPs() {
			if q := n.queues[qp]; q != nil {
				all = append(all, q.stuck()...)
			}
		}
	}
	return all
}

func (q *queue) stuck() (all []Stuck) {
	add := func(arrow Arrow, wqe int, text string) {
		all = append(all, Stuck{arrow, q.node.Port, int(q.Number), wqe, text})
	}
	switch recv := &q.recv; {
	case !recv.followed() || q.failure != "":
	case recv.acked < recv.ackOwed:
		add(ArrowRespond, None, fmt.Sprintf("has not answered PSN %d", (recv.ackOwed-1).PSN()))
	case len(recv.due) > 0:
		add(ArrowReceive, None, fmt.Sprintf("has written no CQE for %v", recv.due[0]))
	}
	if i := slices.IndexFunc(q.Unfinished(), q.send.needsFlush); i >= 0 {
		r, arrow := q.Unfinished()[i], ArrowComplete
		switch {
		case q.failure != "":
			arrow = ArrowFlush
		case !r.Known:
			arrow = ArrowFetch
		case q.Reliable() && q.send.acked < min(q.Next, r.End()):
			arrow = ArrowRespond
		case r.Sent < r.PSNs():
			arrow = ArrowSend
		}
		add(arrow, int(r.Index), q.progress())
	}
	return all
}

// Bus returns a bus whose waits explain themselves.
func (m *Monitor) Bus(bus hca.Bus) hca.Bus { return explainingBus{bus, m} }

type explainingBus struct {
	hca.Bus
	monitor *Monitor
}

func (b explainingBus) Wait(ctx context.Context, ready func() bool) error {
	return b.monitor.Explain(b.Bus.Wait(ctx, ready))
}

func (n *node) findings(stuck bool) []string {
	var findings []string
	if n.stray != nil {
		findings = append(findings, n.stray.String())
	}
	if stuck && !n.resting {
		finding := fmt.Sprintf("%v: the RTL has stopped moving", n.Adapter)
		if n.lastActed > 0 {
			finding += fmt.Sprintf("; its last action was a %v at %v", n.lastAction, n.lastActed)
		}
		findings = append(findings, finding)
	}
	for _, qp := range n.QPs() {
		q := n.queues[qp]
		if q == nil {
			continue
		}
		if finding := q.finding(); finding != "" {
			findings = append(findings, fmt.Sprintf("%v %s", qp, finding))
		}
	}
	return findings
}

func (q *queue) finding() string {
	var parts []string
	add := func(format string, args ...any) { parts = append(parts, fmt.Sprintf(format, args...)) }
	obstacle := q.obstacle()
	switch {
	case q.failure != "":
		add("has failed: %s", q.failure)
	case q.send.rnrNAKs > 0:
		add("has had %s", count(q.send.rnrNAKs, "RNR NAK"))
	case len(q.Unfinished()) > 0:
		add("%s", q.progress())
	case obstacle != "":
		add("has sent %v", q.send.latest)
	}
	if obstacle != "" {
		add("%s", obstacle)
	}
	if q.recv.unreceived > 0 {
		add("has dropped %s with no receive posted", count(q.recv.unreceived, "message"))
	}
	return strings.Join(parts, "; ")
}

// progress says how far the oldest request that could still make a CQE has come.
func (q *queue) progress() string {
	waiting := q.Unfinished()
	i := slices.IndexFunc(waiting, func(r *probe.Request) bool { return !r.Known || r.Control.Signaled && !r.Early })
	if i < 0 {
		full := ""
		if len(waiting) == 1<<q.Context.SQLogDepth {
			full = ", which fill its send queue"
		}
		return fmt.Sprintf("holds %s%s; only polling the CQE of a later, signaled request frees a slot", count(len(waiting), "unsignaled request"), full)
	}
	if j := slices.IndexFunc(waiting[:i], func(r *probe.Request) bool { return q.Reliable() && r.End() > q.send.acked }); j >= 0 {
		i = j
	}
	switch r := waiting[i]; {
	case q.Context.State != layout.StateRTS && r.Sent == 0:
		return fmt.Sprintf("is in %s, so %v waits", stateName(q.Context.State), r)
	case !r.Known:
		return fmt.Sprintf("got the doorbell for %v at %v, and has not fetched it", r, r.Rung)
	case q.hidden():
		return fmt.Sprintf("has fetched %v, and not completed it", r)
	case q.Reliable() && q.send.acked < q.Next && q.send.acked < r.End():
		return fmt.Sprintf("waits for the response to PSN %d of %v%s", q.send.acked.PSN(), r, q.whyNoResend())
	case r.Sent < r.PSNs():
		return fmt.Sprintf("has fetched %v, and sent %d of its %s", r, r.Sent, count(r.PSNs(), "packet"))
	default:
		return fmt.Sprintf("has finished %v on the wire, and written no CQE", r)
	}
}

func (q *queue) whyNoResend() string {
	text := ""
	if q.lost > 0 {
		text = fmt.Sprintf("; the link has hit %d of its frames", q.lost)
	}
	if q.Context.Timeout == 0 {
		text += "; its timeout is 0, so it never resends"
	}
	return text
}

// obstacle says what keeps the QP's latest request from being accepted, if anything does.
func (q *queue) obstacle() string {
	r := q.send.latest
	if waiting := q.Unfinished(); len(waiting) > 0 && waiting[0].Loops() {
		r = waiting[0]
	}
	if r == nil {
		return ""
	}
	m, way := q.node.Monitor, r.Way()
	target, peer := m.probe.AdapterAt(way), m.probe.Peer(way)
	switch {
	case target == nil && q.send.acked > probe.Seq(q.Context.SQPSN):
		return ""
	case target == nil:
		return fmt.Sprintf("no adapter has the address %v", onVLAN(way.To, way.From.VLAN))
	case target.MAC != r.Path.MAC:
		return fmt.Sprintf("it sends to MAC %x, but %v has %x", r.Path.MAC, target, target.MAC)
	case peer == nil:
		return fmt.Sprintf("%v has no QP %#x", target, r.Path.QPN)
	case peer.Context.State < layout.StateRTR:
		return fmt.Sprintf("%v is in %s, and takes no packets before RTR", peer, stateName(peer.Context.State))
	}
	return q.disagreement(r, m.nodes[target.Port].queues[peer])
}

// disagreement compares the QP with a peer that has been ready.
func (q *queue) disagreement(r *probe.Request, peer *queue) string {
	theirs, datagram := &peer.Context, q.Context.Service == layout.ServiceUD
	rq := peer.RecvQueue()
	empty := rq != nil && rq.Waiting() == 0
	switch {
	case theirs.Service != q.Context.Service:
		return fmt.Sprintf("it is %v, but %v is %v", q.Context.Service, peer.QP, theirs.Service)
	case datagram && r.QKey>>31 == 0 && r.QKey != theirs.QKey:
		return fmt.Sprintf("it sends Q_Key %#x, but %v has %#x", r.QKey, peer.QP, theirs.QKey)
	case !datagram && (peer.Way().To != q.Way().From.IP || peer.Way().From.VLAN != q.Way().From.VLAN || theirs.Path.QPN != uint32(q.Number)):
		return fmt.Sprintf("%v is connected to QP %#x at %v, not to it", peer.QP, theirs.Path.QPN, onVLAN(peer.Way().To, peer.Way().From.VLAN))
	case !datagram && peer.Way().From.IP != q.Way().To:
		return fmt.Sprintf("it sends to %v, but %v is connected from %v", q.Way().To, peer.QP, peer.Way().From.IP)
	case q.Reliable() && theirs.RQPSN != q.Context.SQPSN:
		return fmt.Sprintf("it started at PSN %d, but %v expects %d first", q.Context.SQPSN, peer.QP, theirs.RQPSN)
	case peer.failure != "" && q.failure == "":
		return fmt.Sprintf("%v is in ERR", peer.QP)
	case empty && (q.send.rnrNAKs > 0 || r.Loops() && !r.Fetches() && r.Control.Opcode != layout.WorkWrite):
		return fmt.Sprintf("%v has no receive posted", peer.Adapter)
	case q.send.rnrNAKs > 0 && (theirs.ImmWithoutRecv || theirs.NotifyWrites || theirs.NotifyReads):
		return fmt.Sprintf("%v may have no room in CQ %d", peer.Adapter, theirs.RecvCQ)
	}
	return ""
}

func onVLAN(ip netip.Addr, vlan uint16) string {
	if vlan == 0 {
		return ip.String()
	}
	return fmt.Sprintf("%v on VLAN %d", ip, vlan)
}

func stateName(state layout.State) string { return strings.ToUpper(state.String()) }

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
