package ibcm

import (
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/internal/mad"
)

// Receive takes a datagram from the QP 1 of another port, with the way back to that.
func (a *Agent) Receive(from driver.Address, datagram []byte) {
	a.Counters.Received++
	m, err := mad.Decode(datagram)
	if err != nil {
		a.drop(fmt.Errorf("from %v: %w", from.IP, err))
		return
	}
	var news bool
	if m.Kind == mad.REQ || m.Kind == mad.SIDRReq {
		news = a.requested(from, &m)
	} else if c := a.find(from, &m); c != nil {
		news = c.receive(&m)
	} else {
		a.answerStray(from, &m)
	}
	if !news {
		a.Counters.Duplicates++
	}
}

func (a *Agent) drop(why error) {
	if a.Counters.Malformed++; a.Dropped != nil {
		a.Dropped(fmt.Errorf("dropped malformed datagram %d, %w", a.Counters.Malformed, why))
	}
}

// find returns the connection that a message other than a request is for.
func (a *Agent) find(from driver.Address, m *mad.Message) *Conn {
	c := a.byID[m.RemoteID]
	switch {
	case m.Kind == mad.SIDRRep:
		c = a.byID[m.LocalID]
	case m.Kind == mad.REJ && m.Status == ReasonTimeout && m.RemoteID == 0 && len(m.Info) >= 8:
		// The peer has given up before it learnt this side's ID.
		c = a.byPeerID[peerKey{from.IP, binary.BigEndian.Uint64(m.Info), m.LocalID}]
	}
	if c == nil || !c.cameBy(from) || (c.Type == driver.UD) != (m.Kind == mad.SIDRRep) || c.state != requestSent && c.peerID != m.LocalID {
		return nil
	}
	return c
}

// answerStray ends the wait of a peer whose connection this side has forgotten.
func (a *Agent) answerStray(from driver.Address, m *mad.Message) {
	if m.Kind == mad.DREQ {
		a.send(from, mad.Message{Kind: mad.DREP, Transaction: m.Transaction, LocalID: m.RemoteID, RemoteID: m.LocalID})
	}
}

// requested reports whether the request is new.
func (a *Agent) requested(from driver.Address, m *mad.Message) bool {
	if c := a.byPeerID[peerKey{from.IP, m.GUID, m.LocalID}]; c != nil {
		c.repeatAnswer(requestReceived, mad.AboutREQ)
		return false
	}
	c := &Conn{
		Type: driver.QPType(m.Transport & 1), MTU: 128 << m.Path.MTU, TrafficClass: m.Path.TrafficClass, AckTimeout: m.Path.AckTimeout,
		VLAN: from.VLAN, ServiceLevel: m.Path.ServiceLevel & 7,
		agent: a, state: requestReceived, own: from.Source, peer: from.IP, service: m.Service, transaction: m.Transaction, peerTag: uint32(m.Transaction >> 32),
		retryCount: m.RetryCount, timeout: m.LocalTimeout, retries: m.Retries,
	}
	if a.FlowLabels {
		c.FlowLabel = m.Path.FlowLabel
	}
	if m.Kind == mad.SIDRReq {
		c.Type, c.MTU, c.timeout, c.retries = driver.UD, MaxMTU, a.Timeout, a.Retries
	}
	remote, local, private, known := m.Annex()
	c.Remote, c.Local = remote, local
	c.learn(m, private)

	listener, reason := a.judge(c, m, known)
	if listener == nil {
		refusal := c.rejection(reason, nil)
		if m.Kind == mad.SIDRReq && reason == ReasonNoListener {
			refusal.Status = SIDRNoListener
		}
		a.send(c.way(), refusal)
		return true
	}
	a.add(c).register()
	if !listener(c) {
		a.Counters.Overflows++
		c.forget()
	}
	return true
}

// judge returns the listener for a request, or the reason to refuse it.
func (a *Agent) judge(c *Conn, m *mad.Message, knownAnnex bool) (Listener, uint16) {
	bound, connects := a.ports[m.Service], m.Kind == mad.REQ
	at := slices.IndexFunc(bound, func(b *Binding) bool { return b.listener != nil && covers(b.IP, c.own) })
	switch {
	case connects && c.endsStale():
		return nil, ReasonStale
	case at < 0:
		return nil, ReasonNoListener
	case m.Transport > uint8(driver.UC):
		return nil, ReasonBadTransport
	case connects && (m.Path.RemoteGID != c.own.As16() || m.Path.LocalGID != c.peer.As16()):
		return nil, ReasonBadGID
	case c.MTU < 256 || c.MTU > MaxMTU:
		return nil, ReasonBadMTU
	case !knownAnnex || c.Local.Addr() != c.own:
		return nil, ReasonConsumer
	}
	return bound[at].listener, 0
}

// endsStale looks for another connection with the peer's QP. The peer must have lost that, so it is
// disconnected. It reports whether that is a reason to refuse this one.
func (c *Conn) endsStale() bool {
	stale := c.agent.byPeerQPN[c.key(c.Peer.QPN)]
	if stale == nil {
		return false
	}
	stale.Disconnect()
	return !c.agent.ForgiveRestarts || c.peerTag == stale.peerTag || c.peerTag == 0 || stale.peerTag == 0
}

func (c *Conn) register() {
	c.agent.byPeerID[c.key(c.peerID)] = c
	if c.Type != driver.UD {
		c.agent.byPeerQPN[c.key(c.Peer.QPN)] = c
	}
}

// repeatAnswer meets a request or reply that has come again. While the program has yet to answer it, an MRA asks for patience.
func (c *Conn) repeatAnswer(unanswered state, about mad.Subject) {
	switch {
	case c.state == unanswered && c.Type != driver.UD:
		m := c.message(mad.MRA)
		m.About, m.ServiceTimeout = about, min(c.timeout+slowness, maxExponent)
		c.send(m)
	case c.last.Kind == mad.REJ, c.last.Kind == mad.SIDRRep, c.last.Kind == mad.RTU && c.state == established:
		c.send(c.last)
	}
}

// receive reports whether the message has changed anything.
func (c *Conn) receive(m *mad.Message) bool {
	switch kind, state := m.Kind, c.state; {
	case kind == mad.REP && state == requestSent:
		c.replied(m)
	case kind == mad.REP:
		c.repeatAnswer(replyReceived, mad.AboutREP)
		return false
	case kind == mad.RTU && state == replySent:
		c.enter(established)
		c.tell(Event{Kind: Established})
	case kind == mad.MRA && (state == requestSent && m.About == mad.AboutREQ || state == replySent && m.About == mad.AboutREP):
		return c.bePatient(duration(m.ServiceTimeout) + duration(c.AckTimeout))
	case kind == mad.REJ && state.open():
		c.end(Event{Kind: Rejected, Status: m.Status, Private: m.Private})
	case kind == mad.DREQ && m.QPN == c.Own.QPN:
		return c.disconnected(m)
	case kind == mad.DREP && state == disconnectSent:
		c.end(Event{Kind: Disconnected})
	case kind == mad.SIDRRep && state == requestSent && m.Status != 0:
		c.end(Event{Kind: Rejected, Status: m.Status, Private: m.Private})
	case kind == mad.SIDRRep && state == requestSent:
		c.learn(m, m.Private)
		c.end(Event{Kind: Established, Private: m.Private})
	default:
		return false
	}
	return true
}

// bePatient heeds only the first MRA, so that no peer can make a wait endless.
func (c *Conn) bePatient(wait time.Duration) bool {
	if c.patient {
		return false
	}
	c.patient = true
	c.startTimer(wait)
	return true
}

func (c *Conn) replied(m *mad.Message) {
	c.learn(m, m.Private)
	c.enter(replyReceived)
	if c.endsStale() {
		c.send(c.rejection(ReasonStale, nil))
		c.end(Event{Kind: Rejected, Status: ReasonStale})
		return
	}
	c.register()
	c.tell(Event{Kind: Replied, Private: m.Private})
}

// disconnected takes a DREQ. The DREP waits for the program, unless that has disconnected too.
func (c *Conn) disconnected(m *mad.Message) bool {
	switch c.state {
	case replySent, established, disconnectSent:
		crossed := c.state == disconnectSent
		c.transaction = m.Transaction
		c.enter(disconnectReceived)
		if crossed {
			c.Disconnect()
		}
		c.tell(Event{Kind: Disconnected})
		return true
	case timeWait:
		c.agent.answerStray(c.way(), m)
	}
	return false
}
