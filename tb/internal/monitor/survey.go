package monitor

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/probe"
)

// A Survey is what the ports have shown of an adapter's queues. The tags are the format of hcasim status --json.
type Survey struct {
	// QPs holds those that are not in RESET.
	QPs []QPSurvey `json:"qps"`
	CQs []CQSurvey `json:"cqs"`
}

// QPSurvey describes a QP.
type QPSurvey struct {
	Number uint32 `json:"qpn"`
	Type   string `json:"type"`
	State  string `json:"state"`
	// PeerIP and PeerQPN are set once an RC or UC QP is connected.
	PeerIP  string `json:"peer_ip,omitempty"`
	PeerQPN uint32 `json:"peer_qpn,omitempty"`
	// Sends counts the requests that no CQE has finished, and Receives those of its queue or SRQ.
	Sends     int  `json:"sends"`
	SendSlots int  `json:"send_slots"`
	Receives  int  `json:"receives"`
	SRQ       *int `json:"srq,omitempty"`
	SendCQ    int  `json:"send_cq"`
	RecvCQ    int  `json:"recv_cq"`
	// Why says what it waits for, or why it has failed.
	Why string `json:"why,omitempty"`
}

// CQSurvey describes a CQ.
type CQSurvey struct {
	Number int `json:"cq"`
	// Entries counts those that have not been polled.
	Entries int  `json:"entries"`
	Size    int  `json:"size"`
	Failed  bool `json:"failed,omitempty"`
}

// Survey describes the adapter at a port. One without an owner has nothing.
func (m *Monitor) Survey(port int) Survey {
	m.mu.Lock()
	defer m.mu.Unlock()
	n, survey := m.nodes[port], Survey{QPs: []QPSurvey{}, CQs: []CQSurvey{}}
	if n == nil {
		return survey
	}
	for _, qp := range n.QPs() {
		if q := n.queues[qp]; q != nil && qp.Context.State != layout.StateReset {
			survey.QPs = append(survey.QPs, q.survey())
		}
	}
	for _, r := range slices.SortedFunc(maps.Values(n.rings), func(a, b *ring) int { return int(a.Number) - int(b.Number) }) {
		if r.Number != layout.EventQueue && !r.dropped {
			survey.CQs = append(survey.CQs, CQSurvey{Number: int(r.Number), Entries: r.Entries - r.consumed, Size: int(r.Context.Capacity), Failed: r.broken})
		}
	}
	return survey
}

func (q *queue) survey() QPSurvey {
	c := &q.Context
	state := c.State
	if q.failure != "" {
		state = layout.StateErr
	} else if q.send.flushing && !q.send.resumed {
		state = layout.StateSQE
	}
	s := QPSurvey{
		Number: q.OnWire(), Type: strings.ToUpper(c.Service.String()), State: stateName(state),
		Sends: len(q.Unfinished()), SendSlots: 1 << c.SQLogDepth, SendCQ: int(c.SendCQ), RecvCQ: int(c.RecvCQ),
	}
	// What has become of its peer since all was acknowledged holds up nothing.
	if s.Sends > 0 || q.failure != "" || !q.Reliable() {
		s.Why = q.finding() + q.brakes()
	}
	if to := q.Way().To; c.Service != layout.ServiceUD && q.recv.started {
		s.PeerIP, s.PeerQPN = to.String(), c.Path.QPN
	}
	if rq := q.RecvQueue(); rq != nil {
		s.Receives = rq.Waiting()
	}
	if c.RQ != q.Number {
		s.SRQ = new(int(c.RQ))
	}
	return s
}

// brakes says what keeps back the packets that the QP has yet to send, each behind a semicolon.
func (q *queue) brakes() (text string) {
	n := q.node
	if q.failure != "" || !slices.ContainsFunc(q.Unfinished(), func(r *probe.Request) bool { return !r.Known || r.Sent < r.PSNs() }) {
		return ""
	}
	var paused time.Duration
	for priority, pause := range n.Congestion.Pauses {
		if pause.Until > n.now && q.mayUse(priority) {
			paused = max(paused, pause.Until)
		}
	}
	if paused != 0 {
		text += fmt.Sprintf("; a pause frame holds it until %v", paused)
	}
	if n.stall.until > n.now {
		text += fmt.Sprintf("; the MAC takes no frames until %v", n.stall.until)
	}
	if rate := q.Pacing.BitsPerSecond(); rate != 0 {
		text += fmt.Sprintf("; its rate is limited to %.0f kb/s", rate/1000)
	}
	return text
}
