package ibcm

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"slices"
	"syscall"
	"time"

	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/internal/mad"
)

// The reasons of a REJ that this package gives, and the statuses of a SIDR_REP.
const (
	ReasonTimeout      = 4
	ReasonNoListener   = 8
	ReasonBadTransport = 9
	ReasonStale        = 10
	ReasonBadGID       = 12
	ReasonBadMTU       = 26
	ReasonConsumer     = 28

	SIDRNoListener = 1
	SIDRRejected   = 2
)

type state uint8

const (
	requestSent state = iota
	requestReceived
	replySent
	replyReceived
	established
	disconnectSent
	disconnectReceived
	// timeWait keeps the IDs from use, and answers what the peer repeats.
	timeWait
	forgotten
)

func (s state) String() string {
	return [...]string{
		"waiting for a reply", "requested", "waiting for the peer to be ready", "answered", "established",
		"disconnecting", "disconnected", "closed", "closed",
	}[s]
}

// open reports whether the peer has yet to say its last word.
func (s state) open() bool { return s < disconnectReceived }

// EventKind says what has become of a connection.
type EventKind uint8

// The events. Rejected, Unreachable and Disconnected each end a connection; so does Established on UD.
const (
	// Replied asks the side that connected to ready its QP, and to call Establish.
	Replied EventKind = iota
	Established
	Rejected
	Unreachable
	Disconnected
	// Expired ends the time-wait after a connection: no packet of it is left on the network.
	Expired
)

// Event is what a Handler is told.
type Event struct {
	Kind EventKind
	// Status is the reason for Rejected.
	Status uint16
	// Silent marks an end that the peer has not answered.
	Silent  bool
	Private []byte
}

// Offer is what one side tells the other. The depths are its own: the peer's initiator depth meets its responder resources.
type Offer struct {
	QPN, QKey                          uint32
	ResponderResources, InitiatorDepth uint8
	// RetryCount holds for both QPs, and counts only in a request. RNRRetryCount is for the peer's QP.
	RetryCount, RNRRetryCount uint8
	FlowControl, SRQ          uint8
	Private                   []byte
}

// Conn is one connection, or for UD one look-up of a QP.
type Conn struct {
	Type          driver.QPType
	Local, Remote netip.AddrPort
	Own, Peer     Offer
	// MTU is in bytes. It and the next five are chosen by the side that connects.
	MTU                                    int
	TrafficClass, ServiceLevel, AckTimeout uint8
	FlowLabel                              uint32
	VLAN                                   uint16
	// Handler may call the connection's methods. Without one, events are dropped.
	Handler func(Event)

	agent *Agent
	state state
	// The datagrams go from own to peer.
	own, peer                      netip.Addr
	id, peerID                     uint32
	peerGUID, service, transaction uint64
	// peerTag is that of the agent that asked for the connection, unless this one did.
	peerTag      uint32
	psn, peerPSN uint32
	retryCount   uint8
	// reads are the bounds as agreed so far: on this side's READs, and on the peer's.
	reads, peerReads uint8

	// last is the message to repeat, after a timeout or for a duplicate.
	last                          mad.Message
	timeout, retries, retriesLeft uint8
	patient                       bool
	// deadline is 0 while no timer runs.
	wait, deadline time.Duration
}

func (c *Conn) pick(connected, datagram mad.Kind) mad.Kind {
	if c.Type == driver.UD {
		return datagram
	}
	return connected
}

func (c *Conn) message(kind mad.Kind) mad.Message {
	m := mad.Message{Kind: kind, Transaction: c.transaction, LocalID: c.id, RemoteID: c.peerID, Service: c.service}
	if kind == mad.SIDRRep {
		m.LocalID = c.peerID
	}
	return m
}

// offer makes the message that carries Own.
func (c *Conn) offer(kind mad.Kind) mad.Message {
	m, own := c.message(kind), &c.Own
	m.GUID, m.QPN, m.QKey, m.PSN, m.Private = c.agent.GUID, own.QPN, own.QKey, c.psn, slices.Clone(own.Private)
	m.ResponderResources, m.InitiatorDepth, m.RNRRetryCount = own.ResponderResources, own.InitiatorDepth, min(own.RNRRetryCount, 7)
	m.FlowControl, m.SRQ = min(own.FlowControl, 1), min(own.SRQ, 1)
	c.reads, c.peerReads = own.InitiatorDepth, own.ResponderResources
	return m
}

// learn takes in the peer's offer.
func (c *Conn) learn(m *mad.Message, private []byte) {
	c.Peer = Offer{
		QPN: m.QPN, QKey: m.QKey, ResponderResources: m.ResponderResources, InitiatorDepth: m.InitiatorDepth,
		RetryCount: m.RetryCount, RNRRetryCount: m.RNRRetryCount, FlowControl: m.FlowControl, SRQ: m.SRQ, Private: private,
	}
	c.peerID, c.peerGUID, c.peerPSN = m.LocalID, m.GUID, m.PSN
	c.reads, c.peerReads = m.ResponderResources, m.InitiatorDepth
}

func (c *Conn) key(number uint32) peerKey { return peerKey{c.peer, c.peerGUID, number} }

func (c *Conn) tell(event Event) {
	if c.Handler != nil {
		c.Handler(event)
	}
}

func (c *Conn) send(m mad.Message) {
	c.last = m
	c.agent.send(c.way(), m)
}

// enter stops the timer. The peer may use its QP again as soon as the connection is over.
func (c *Conn) enter(next state) {
	c.state, c.deadline = next, 0
	if key := c.key(c.Peer.QPN); !next.open() && c.agent.byPeerQPN[key] == c {
		delete(c.agent.byPeerQPN, key)
	}
}

func (c *Conn) startTimer(wait time.Duration) { c.wait, c.deadline = wait, c.agent.link.Now()+wait }

// ask sends a message that is repeated until it is answered.
func (c *Conn) ask(next state, m mad.Message) {
	c.enter(next)
	c.send(m)
	c.retriesLeft = c.retries
	c.startTimer(duration(c.timeout))
}

// linger enters time-wait. A connection that never was, or a look-up, has no event at its end, and
// stays for as long as the peer may repeat its request.
func (c *Conn) linger() {
	wait := duration(c.AckTimeout)
	if c.state < established {
		c.Handler, wait = nil, duration(c.timeout)*time.Duration(c.retries+1)
	}
	c.enter(timeWait)
	c.startTimer(wait)
}

// end enters time-wait, with a last event.
func (c *Conn) end(event Event) {
	handler := c.Handler
	c.linger()
	if handler != nil {
		handler(event)
	}
}

func (c *Conn) forget() {
	a := c.agent
	c.enter(forgotten)
	a.conns = slices.DeleteFunc(a.conns, func(other *Conn) bool { return other == c })
	delete(a.byID, c.id)
	if key := c.key(c.peerID); a.byPeerID[key] == c {
		delete(a.byPeerID, key)
	}
}

func (c *Conn) expire() {
	switch {
	case c.state == timeWait:
		c.forget()
		c.tell(Event{Kind: Expired})
	case c.retriesLeft > 0:
		c.retriesLeft--
		c.agent.Counters.Resent++
		c.send(c.last)
		c.startTimer(c.wait)
	case c.state == disconnectSent:
		c.end(Event{Kind: Disconnected, Silent: true})
	default:
		c.giveUp()
		c.end(Event{Kind: Unreachable, Silent: true})
	}
}

// giveUp tells a peer that may have heard this side, unheard itself, not to wait.
func (c *Conn) giveUp() {
	if c.Type != driver.UD {
		m := c.rejection(ReasonTimeout, nil)
		m.Info = binary.BigEndian.AppendUint64(nil, c.agent.GUID)
		c.send(m)
	}
}

func (c *Conn) rejection(reason uint16, private []byte) mad.Message {
	m := c.message(c.pick(mad.REJ, mad.SIDRRep))
	m.Status, m.Private = reason, slices.Clone(private)
	switch {
	case c.Type == driver.UD:
		m.Status = SIDRRejected
	case c.state == requestReceived:
		m.About = mad.AboutREQ
	case c.state == replyReceived:
		m.About = mad.AboutREP
	default:
		m.About = mad.AboutOther
	}
	return m
}

func (c *Conn) cannot(verb string) error {
	return fmt.Errorf("cannot %s the connection with %v, which is %v: %w", verb, c.Remote, c.state, syscall.EINVAL)
}

// Accept answers a request. The QP should be ready to receive.
func (c *Conn) Accept(own Offer) error {
	kind := c.pick(mad.REP, mad.SIDRRep)
	if c.state != requestReceived {
		return c.cannot("accept")
	}
	if err := fits(own.Private, kind.PrivateBytes(), kind); err != nil {
		return err
	}
	if c.Own = own; kind == mad.REP {
		c.ask(replySent, c.offer(kind))
	} else {
		c.send(c.offer(kind))
		c.linger()
	}
	return nil
}

// Reject refuses a request or a reply, or takes back its own. No event follows.
func (c *Conn) Reject(reason uint16, private []byte) error {
	m := c.rejection(reason, private)
	if c.state >= established || c.Type == driver.UD && c.state != requestReceived {
		return c.cannot("reject")
	}
	if err := fits(private, m.Kind.PrivateBytes(), m.Kind); err != nil {
		return err
	}
	c.send(m)
	c.linger()
	return nil
}

// Establish answers a reply. The QP should be ready to send.
func (c *Conn) Establish() error {
	if c.state != replyReceived {
		return c.cannot("establish")
	}
	c.enter(established)
	c.send(c.message(mad.RTU))
	return nil
}

// Notify takes a packet on the QP for the RTU that it has overtaken.
func (c *Conn) Notify() error {
	switch c.state {
	case replySent:
		c.enter(established)
		c.tell(Event{Kind: Established})
		return nil
	case established:
		return syscall.EISCONN
	}
	return c.cannot("establish")
}

// Disconnect sends a DREQ, or answers the peer's. In any other state it does nothing.
func (c *Conn) Disconnect() {
	switch c.state {
	case established:
		c.transaction = c.agent.newTransaction()
		m := c.message(mad.DREQ)
		m.QPN = c.Peer.QPN
		c.ask(disconnectSent, m)
	case disconnectReceived:
		c.send(c.message(mad.DREP))
		c.linger()
	}
}

// Close ends the connection in whatever state, with one message at most. No event follows.
func (c *Conn) Close() {
	c.Handler = nil
	switch c.state {
	case requestSent:
		c.giveUp()
	case requestReceived, replySent, replyReceived:
		c.send(c.rejection(ReasonConsumer, nil))
	default:
		c.Disconnect()
	}
	if c.state < timeWait {
		c.linger()
	}
}
