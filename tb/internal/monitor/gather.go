package monitor

import (
	"slices"
	"time"

	"github.com/hcasim/hcasim/tb/internal/probe"
)

// sources holds what entitles the adapter to read payload.
type sources struct {
	list []source
	// The next search starts at hint. The list is weeded when it reaches weedAt.
	hint, weedAt int
	history      history
}

// A source is the buffer of a request that is being sent, or of a READ that is being answered.
type source struct {
	*queue
	buffer  buffer
	spans   []probe.Span
	request *probe.Request
	read    *message
}

func (s *source) alive() bool {
	if s.request != nil {
		return !s.retired && !s.Forgotten(s.request)
	}
	return !s.retired && s.read.onRecord && s.read.asked >= s.node.Rested
}

func (n *node) addSource(s source) {
	t := &n.sources
	if len(t.list) >= t.weedAt {
		t.list = slices.DeleteFunc(t.list, func(s source) bool { return !s.alive() })
		t.hint, t.weedAt = 0, 2*len(t.list)+16
	}
	t.list = append(t.list, s)
}

func (s *source) allows(read probe.Span) bool {
	return s.alive() && s.node.readable(s.buffer, read)
}

// readable reports whether a read starts within a buffer, and ends in the beat of its last byte or before.
func (n *node) readable(b buffer, read probe.Span) bool {
	beat := max(int(n.Sizes.DataWidth)/8, 1)
	return n.regions.reaches(b, probe.Span{Address: read.Address, Length: max(1, read.Length-beat+1)})
}

// gathered judges a read of payload.
func (n *node) gathered(s *probe.Sighting) {
	t, read := &n.sources, probe.Span{Address: s.Address, Length: s.Length}
	if looped := n.loopReads(read, s.Failed); !looped && !t.allow(read) && !n.excused(probe.Span{Address: s.Address, Length: 1}, remoteRead) {
		n.fail(ruleProtection, "read %d bytes at %#x, which no request, key and right entitle it to", s.Length, s.Address)
	}
	if !s.Failed {
		n.remember(&t.history, s.Start, s.Address, s.Data)
		return
	}
	for i := range t.list {
		switch source := &t.list[i]; {
		case !source.allows(read):
		case source.request != nil:
			source.send.hurt = append(source.send.hurt, source.request)
		default:
			source.recvHurt = true
		}
	}
	n.hurtUnfollowed()
}

func (t *sources) allow(read probe.Span) bool {
	near := func(span probe.Span) bool { return span.Contains(read.Address) }
	for i := range t.list {
		at := (t.hint + i) % len(t.list)
		if s := &t.list[at]; slices.ContainsFunc(s.spans, near) && s.allows(read) {
			t.hint = at
			return true
		}
	}
	// The spans lack what was not registered when the WQE was fetched.
	return slices.ContainsFunc(t.list, func(s source) bool { return s.allows(read) })
}

// checkGathered demands that a frame's payload is what the adapter has read from memory since a time.
func (q *queue) checkGathered(s *probe.Sighting, r *probe.Request, spans []probe.Span, since time.Duration) {
	switch g := q.node.sources.history.find(spans, s.Frame.Payload, since); {
	case g == nil:
	case g.wrong:
		q.failOn(rulePayload, r, "sent %#02x for %v, where it read %#02x, in %v", g.want, g, g.got, s.Frame)
	default:
		q.failOn(rulePayload, r, "has not read %v of the payload of %v since %v", g, s.Frame, since)
	}
}

// excused reports whether a QP whose packets cannot be followed might have been asked for an access.
func (n *node) excused(span probe.Span, rights ...right) bool {
	for _, q := range n.queues {
		for _, wanted := range rights {
			pd := q.Context.PD
			if rq := q.RecvQueue(); wanted == localWrite && rq != nil && q.unfollowed() && n.regions.anyAllows(span, rq.Context.PD, wanted) {
				return true
			}
			if q.unfollowed() && n.regions.anyAllows(span, pd, wanted) {
				return true
			}
		}
	}
	return false
}

// hurtUnfollowed lets a bus error count against each QP whose bursts cannot be told apart.
func (n *node) hurtUnfollowed() {
	for _, q := range n.queues {
		if q.unfollowed() {
			q.sendHurt, q.recvHurt = true, true
		}
	}
}

func (q *queue) unfollowed() bool {
	return !q.retired && (q.Blurred || q.send.confused || q.recv.confused)
}

// hidden reports whether the QP's frames cannot be followed at the ports.
func (q *queue) hidden() bool { return q.Loops() || q.Blurred }
