// Package ibcm is the InfiniBand connection manager. An [Agent] is the protocol
// of one port, and a [Host] runs agents on their adapters' QP 1. Package
// driver/cm and the library for librdmacm are fronts over it.
//
// It changes no QP: it says what each should be given. Where the specification
// leaves a choice it takes Linux's.
package ibcm

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"syscall"
	"time"

	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/internal/mad"
)

// Timeouts are exponents, as on the wire.
const (
	// DefaultTimeout is 1.07 s for each answer.
	DefaultTimeout = 18
	// MaxRetries is the most that a REQ can name.
	MaxRetries = 15
	// DefaultAckTimeout is 0.54 s, for the QPs. Time-wait lasts as long.
	DefaultAckTimeout = 17
	// slowness makes the wait that an MRA asks for 64 times the usual one.
	slowness    = 6
	maxExponent = 31
)

func duration(exponent uint8) time.Duration { return 4096 * time.Nanosecond << exponent }

// A Link carries an agent's datagrams, and has its clock and its GID table.
type Link interface {
	Send(to driver.Address, datagram []byte)
	Addresses() []driver.Address
	Now() time.Duration
}

// Config describes a port.
type Config struct {
	// IP is its first address.
	IP   netip.Addr
	GUID uint64
	// FlowLabels says that it can send them. If not, it ignores the one in a request.
	FlowLabels bool
	// Timeout and Retries hold for the connections that this port asks for.
	Timeout, Retries uint8
	// ForgiveRestarts serves a request that is stale only because its port has a new agent, which
	// numbers its QPs as the last one did. The old connection is still ended.
	ForgiveRestarts bool
}

// Counters count datagrams.
type Counters struct {
	// Sent includes Resent, which are those that followed a timeout.
	Sent, Resent uint64
	// Received includes the three below.
	Received uint64
	// Malformed are no message of the connection manager.
	Malformed uint64
	// Duplicates had come before, or fit the state of no connection.
	Duplicates uint64
	// Overflows are requests that found the backlog full.
	Overflows uint64
}

// peerKey is one of a peer's communication IDs or QPs.
type peerKey struct {
	ip     netip.Addr
	guid   uint64
	number uint32
}

// Agent is the connection manager of one port. It is not safe for concurrent use.
type Agent struct {
	Config
	Counters Counters
	// Dropped, if set, is told why a datagram was malformed.
	Dropped func(error)

	link   Link
	random *rand.Rand
	// tag is the upper half of every transaction ID, and tells this agent from others.
	tag   uint32
	ports map[uint64][]*Binding
	// conns are in the order of their making, which keeps a run repeatable.
	conns               []*Conn
	byID                map[uint32]*Conn
	byPeerID, byPeerQPN map[peerKey]*Conn
}

// NewAgent draws IDs, PSNs and ports from the clock, so that a peer can tell it from the port's earlier agents.
func NewAgent(config Config, link Link) *Agent {
	random := rand.New(rand.NewPCG(config.GUID, uint64(link.Now())))
	return &Agent{
		Config: config, link: link, random: random, tag: random.Uint32(),
		ports: map[uint64][]*Binding{}, byID: map[uint32]*Conn{}, byPeerID: map[peerKey]*Conn{}, byPeerQPN: map[peerKey]*Conn{},
	}
}

// A Binding holds a port.
type Binding struct {
	Space mad.Space
	// IP is one of the port's addresses, an unspecified one for all of its version, or none for all.
	IP   netip.Addr
	Port uint16

	agent    *Agent
	shared   bool
	listener Listener
}

// MaxBacklog bounds the requests that a listener keeps for its program.
const MaxBacklog = 1024

// A Listener is given each new request, and sets its Handler. It may answer at
// once or later. If it has no room it returns false, and the peer asks again.
type Listener func(*Conn) bool

// Bind takes a port, or for 0 a free one. Bindings can have the same if no address is common
// to them, or if all are shared, until one listens.
func (a *Agent) Bind(space mad.Space, address netip.AddrPort, shared bool) (*Binding, error) {
	const first, count = 32768, 28232
	port := address.Port()
	if port == 0 {
		start := a.random.IntN(count)
		for i := 0; port == 0 || len(a.ports[space.Service(port)]) > 0; i++ {
			if i == count {
				return nil, fmt.Errorf("all %d ports for outgoing connections are in use: %w", count, syscall.EADDRNOTAVAIL)
			}
			port = uint16(first + (start+i)%count)
		}
	}
	b := &Binding{Space: space, IP: address.Addr(), Port: port, agent: a, shared: shared}
	others := a.ports[b.service()]
	if slices.ContainsFunc(others, func(other *Binding) bool { return b.overlaps(other) && (!shared || !other.shared) }) {
		return nil, b.inUse()
	}
	a.ports[b.service()] = append(others, b)
	return b, nil
}

func (b *Binding) service() uint64 { return b.Space.Service(b.Port) }

func (b *Binding) overlaps(other *Binding) bool {
	return other != b && (covers(b.IP, other.IP) || covers(other.IP, b.IP))
}

func (b *Binding) inUse() error {
	return fmt.Errorf("port %d of %v: %w", b.Port, b.agent.IP, syscall.EADDRINUSE)
}

// Listen takes the requests for the port from now on.
func (b *Binding) Listen(listener Listener) error {
	if slices.ContainsFunc(b.agent.ports[b.service()], b.overlaps) {
		return b.inUse()
	}
	b.shared, b.listener = false, listener
	return nil
}

// Close frees the port. Its connections go on.
func (b *Binding) Close() {
	ports := b.agent.ports
	if ports[b.service()] = slices.DeleteFunc(ports[b.service()], func(other *Binding) bool { return other == b }); len(ports[b.service()]) == 0 {
		delete(ports, b.service())
	}
}

func (a *Agent) send(to driver.Address, m mad.Message) {
	a.Counters.Sent++
	a.link.Send(to, m.Encode())
}

func (a *Agent) newTransaction() uint64 { return uint64(a.tag)<<32 | uint64(a.random.Uint32()) }

// add gives a connection its ID and first PSN.
func (a *Agent) add(c *Conn) *Conn {
	for c.id == 0 || a.byID[c.id] != nil {
		c.id = a.random.Uint32()
	}
	c.agent, c.psn = a, a.random.Uint32()>>8
	a.conns, a.byID[c.id] = append(a.conns, c), c
	return c
}

// Timed reports whether anything depends on a call of Tick.
func (a *Agent) Timed() bool {
	return slices.ContainsFunc(a.conns, func(c *Conn) bool { return c.deadline != 0 && (c.state != timeWait || c.Handler != nil) })
}

// Tick resends what is due, gives up what has no retry left, and ends time-waits.
func (a *Agent) Tick() {
	now := a.link.Now()
	for _, c := range slices.Clone(a.conns) {
		if c.deadline != 0 && c.deadline <= now {
			c.expire()
		}
	}
}

// Peers returns the ports that owe this one a message, now or when their connections end.
func (a *Agent) Peers() (peers []netip.Addr) {
	for _, c := range a.conns {
		if c.state.open() && !slices.Contains(peers, c.peer) {
			peers = append(peers, c.peer)
		}
	}
	return peers
}

// Bereave is for a peer whose program has died, and whose port heir now has. The heir
// sends what closing that program's connections would have, and is asked again for overdue
// answers. It returns how many questions are on their way.
func (a *Agent) Bereave(heir *Agent) (asked uint64) {
	for _, c := range a.conns {
		back := c.way()
		back.IP, back.Source = back.Source, back.IP
		switch {
		case !heir.Has(c.peer) || !c.state.open():
		case c.state == requestSent || c.state == disconnectSent:
			c.send(c.last)
			asked++
		case c.state == established:
			heir.send(back, mad.Message{Kind: mad.DREQ, Transaction: c.transaction, LocalID: c.peerID, RemoteID: c.id, QPN: c.Own.QPN})
		default:
			heir.send(back, mad.Message{
				Kind: mad.REJ, Transaction: c.transaction, LocalID: c.peerID, RemoteID: c.id, About: mad.AboutOther, Status: ReasonConsumer,
			})
		}
	}
	return asked
}

func fits(private []byte, limit int, what mad.Kind) error {
	if len(private) > limit {
		return fmt.Errorf("private data is %d bytes, and a %v takes %d: %w", len(private), what, limit, syscall.EINVAL)
	}
	return nil
}

// Connect sends a REQ, or for UD a SIDR_REQ. The caller fills in the exported fields of c, but for Peer.
// Local's address and VLAN may be left for [Agent.Source] to pick.
func (b *Binding) Connect(c *Conn) error {
	a, kind := b.agent, c.pick(mad.REQ, mad.SIDRReq)
	if err := fits(c.Own.Private, kind.PrivateBytes()-mad.AnnexBytes, kind); err != nil {
		return err
	}
	own, _, err := a.Source(driver.Address{IP: c.Remote.Addr(), Source: c.Local.Addr(), VLAN: c.VLAN})
	if err != nil {
		return err
	}
	a.add(c)
	c.own, c.VLAN = own.IP, own.VLAN
	c.Local, c.peer, c.service = netip.AddrPortFrom(own.IP, b.Port), c.Remote.Addr(), b.Space.Service(c.Remote.Port())
	c.transaction, c.timeout, c.retries = a.newTransaction(), a.Timeout, a.Retries
	c.MTU, c.retryCount = cmp.Or(c.MTU, MaxMTU), min(c.Own.RetryCount, 7)

	m := c.offer(kind)
	m.Private = mad.WithAnnex(c.Local, c.peer, m.Private)
	m.RemoteTimeout, m.LocalTimeout, m.Retries = c.timeout, c.timeout, c.retries
	m.Transport, m.RetryCount, m.PKey = uint8(c.Type), c.retryCount, PKey
	m.Path = mad.Path{
		LocalLID: permissiveLID, RemoteLID: permissiveLID, LocalGID: c.own.As16(), RemoteGID: c.peer.As16(),
		MTU: MTUCode(c.MTU), Rate: Rate, TrafficClass: c.TrafficClass, HopLimit: HopLimit, AckTimeout: c.AckTimeout,
		ServiceLevel: c.ServiceLevel, FlowLabel: c.FlowLabel,
	}
	c.ask(requestSent, m)
	return nil
}
