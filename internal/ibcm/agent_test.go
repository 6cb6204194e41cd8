package ibcm

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/internal/mad"
)

// These tests reach the states that need a program which answers late, or a peer that lies. Package cm tests the rest on the RTL.

const testPort = 7

// A side is an agent whose datagrams wait in out, and whose clock the test sets.
type side struct {
	*Agent
	now      time.Duration
	out      [][]byte
	requests []*Conn
	events   []Event
}

func (s *side) Send(_ driver.Address, datagram []byte) { s.out = append(s.out, datagram) }
func (s *side) Now() time.Duration                     { return s.now }
func (s *side) record(e Event)                         { s.events = append(s.events, e) }

func (s *side) Addresses() []driver.Address { return []driver.Address{{IP: s.IP}} }

func (s *side) receive(from netip.Addr, datagram []byte) {
	s.Receive(driver.Address{IP: from, Source: s.IP}, datagram)
}

func newSide(t testing.TB, host byte) *side {
	t.Helper()
	return newSideAt(t, host, 0)
}

func newSideAt(t testing.TB, host byte, now time.Duration) *side {
	t.Helper()
	s := &side{now: now}
	s.Agent = NewAgent(Config{IP: netip.AddrFrom4([4]byte{192, 0, 2, host}), GUID: uint64(host), Timeout: 8, Retries: 2}, s)
	for _, space := range []mad.Space{mad.TCP, mad.UDP} {
		binding, err := s.Bind(space, netip.AddrPortFrom(s.IP, testPort), false)
		require.NoError(t, err)
		require.NoError(t, binding.Listen(func(c *Conn) bool {
			c.Handler, s.requests = s.record, append(s.requests, c)
			return true
		}))
	}
	return s
}

func (s *side) dial(t testing.TB, to *side, kind driver.QPType, qpn uint32) *Conn {
	t.Helper()
	binding, err := s.Bind(map[driver.QPType]mad.Space{driver.RC: mad.TCP, driver.UD: mad.UDP}[kind], netip.AddrPort{}, false)
	require.NoError(t, err)
	c := &Conn{Type: kind, Remote: netip.AddrPortFrom(to.IP, testPort), Own: Offer{QPN: qpn}, AckTimeout: 10, Handler: s.record}
	require.NoError(t, binding.Connect(c))
	return c
}

// pass delivers what s has sent, which must be of these kinds.
func (s *side) pass(t testing.TB, to *side, kinds ...mad.Kind) (messages []mad.Message) {
	t.Helper()
	var sent []mad.Kind
	for _, datagram := range s.out {
		m, err := mad.Decode(datagram)
		require.NoError(t, err)
		sent, messages = append(sent, m.Kind), append(messages, m)
		to.receive(s.IP, datagram)
	}
	s.out = nil
	require.Equal(t, kinds, sent)
	return messages
}

func (s *side) after(d time.Duration) *side {
	s.now += d
	s.Tick()
	return s
}

func (s *side) saw(t testing.TB, kinds ...EventKind) {
	t.Helper()
	var seen []EventKind
	for _, e := range s.events {
		seen = append(seen, e.Kind)
	}
	s.events = nil
	require.Equal(t, kinds, seen)
}

func connected(t testing.TB, qpn uint32) (a, b *side, active, passive *Conn) {
	t.Helper()
	a, b = newSide(t, 1), newSide(t, 2)
	active = a.dial(t, b, driver.RC, qpn)
	a.pass(t, b, mad.REQ)
	require.NoError(t, b.requests[0].Accept(Offer{QPN: qpn}))
	b.pass(t, a, mad.REP)
	require.NoError(t, active.Establish())
	a.pass(t, b, mad.RTU)
	a.saw(t, Replied)
	b.saw(t, Established)
	return a, b, active, b.requests[0]
}

func TestASlowProgramAsksForPatienceOnce(t *testing.T) {
	a, b := newSide(t, 1), newSide(t, 2)
	c := a.dial(t, b, driver.RC, 5)
	a.after(duration(8)).pass(t, b, mad.REQ, mad.REQ)
	require.Len(t, b.requests, 1)
	mra := b.out[0]
	b.pass(t, a, mad.MRA)
	a.after(duration(14)).pass(t, b)
	a.receive(b.IP, mra)
	a.after(duration(10)).pass(t, b, mad.REQ)
	b.pass(t, a, mad.MRA)

	require.NoError(t, b.requests[0].Accept(Offer{}))
	b.after(duration(8)).pass(t, a, mad.REP, mad.REP)
	a.pass(t, b, mad.MRA)
	b.after(duration(14)).pass(t, a)
	require.NoError(t, c.Establish())
	a.pass(t, b, mad.RTU)
	b.saw(t, Established)
}

func TestGivingUpReachesAPeerThatHasNotAnswered(t *testing.T) {
	a, b := newSide(t, 1), newSide(t, 2)
	a.dial(t, b, driver.RC, 5).Close()
	a.pass(t, b, mad.REQ, mad.REJ)
	assert.Equal(t, uint16(ReasonTimeout), b.events[0].Status)
	b.saw(t, Rejected)
	assert.Error(t, b.requests[0].Accept(Offer{}))
}

func TestTheDREPWaitsForTheProgramAndTimeWaitEnds(t *testing.T) {
	a, b, active, passive := connected(t, 5)
	active.Disconnect()
	a.after(duration(8)).pass(t, b, mad.DREQ, mad.DREQ)
	b.saw(t, Disconnected)
	b.pass(t, a)
	passive.Disconnect()
	b.pass(t, a, mad.DREP)
	a.after(duration(10)-1).saw(t, Disconnected)
	a.after(1).saw(t, Expired)
	assert.Empty(t, a.conns)
	assert.False(t, a.Timed())
}

func TestCrossedDisconnects(t *testing.T) {
	a, b, active, passive := connected(t, 5)
	active.Disconnect()
	passive.Disconnect()
	a.pass(t, b, mad.DREQ)
	b.pass(t, a, mad.DREQ, mad.DREP)
	a.pass(t, b, mad.DREP)
	a.saw(t, Disconnected)
	b.saw(t, Disconnected)
}

func TestAReplyFromAQPThatIsConnectedIsStale(t *testing.T) {
	a, _, _, _ := connected(t, 5)
	reborn := newSideAt(t, 2, time.Second)
	a.dial(t, reborn, driver.RC, 6)
	a.pass(t, reborn, mad.REQ)
	require.NoError(t, reborn.requests[0].Accept(Offer{QPN: 5}))
	reborn.pass(t, a, mad.REP)
	assert.EqualValues(t, ReasonStale, a.pass(t, reborn, mad.DREQ, mad.REJ)[1].Status)
	reborn.pass(t, a, mad.DREP)
	a.saw(t, Rejected, Disconnected)
}

func TestARestartCanBeForgiven(t *testing.T) {
	for _, c := range []struct {
		forgives, restarts bool
		answers            []mad.Kind
	}{{false, true, []mad.Kind{mad.DREQ, mad.REJ}}, {true, false, []mad.Kind{mad.DREQ, mad.REJ}}, {true, true, []mad.Kind{mad.DREQ}}} {
		a, b, _, _ := connected(t, 5)
		if b.ForgiveRestarts = c.forgives; c.restarts {
			a = newSideAt(t, 1, time.Second)
		}
		a.dial(t, b, driver.RC, 5)
		a.pass(t, b, mad.REQ)
		b.pass(t, a, c.answers...)
		assert.Len(t, b.requests, 3-len(c.answers))
	}
}

func TestOnlyThePeerCanEndAConnection(t *testing.T) {
	a, b, active, _ := connected(t, 5)
	active.Disconnect()
	genuine, err := mad.Decode(a.out[0])
	require.NoError(t, err)
	b.receive(netip.MustParseAddr("192.0.2.9"), genuine.Encode())
	for _, change := range []func(*mad.Message){
		func(m *mad.Message) { m.QPN++ }, func(m *mad.Message) { m.LocalID++ }, func(m *mad.Message) { m.RemoteID++ },
	} {
		forged := genuine
		change(&forged)
		b.receive(a.IP, forged.Encode())
	}
	b.saw(t)
	assert.EqualValues(t, 4, b.Counters.Duplicates)
}

func TestARequestThatCannotBeServedSaysWhy(t *testing.T) {
	for _, c := range []struct {
		reason uint16
		change func(*mad.Message)
	}{
		{ReasonNoListener, func(m *mad.Message) { m.Service++ }},
		{ReasonBadTransport, func(m *mad.Message) { m.Transport = 2 }},
		{ReasonBadTransport, func(m *mad.Message) { m.Transport = 3 }},
		{ReasonNoListener, func(m *mad.Message) { m.Transport, m.Service = 3, 1 }},
		{ReasonBadGID, func(m *mad.Message) { m.Path.RemoteGID[0] = 0x20 }},
		{ReasonBadMTU, func(m *mad.Message) { m.Path.MTU = 0 }},
		{ReasonBadMTU, func(m *mad.Message) { m.Path.MTU = 6 }},
		{ReasonConsumer, func(m *mad.Message) { m.Private[1] = 6 << 4 }},
	} {
		a, b := newSide(t, 1), newSide(t, 2)
		a.dial(t, b, driver.RC, 5)
		m, err := mad.Decode(a.out[0])
		require.NoError(t, err)
		c.change(&m)
		b.receive(a.IP, m.Encode())
		assert.Equal(t, c.reason, b.pass(t, a, mad.REJ)[0].Status)
		assert.Empty(t, b.conns)
	}
}

// Each triple of the input picks one of the datagrams sent so far, and changes a byte of it or lets the programs act.
// Whatever comes, the agents send only sound messages, count the malformed, and in the end keep nothing.
func FuzzAgents(f *testing.F) {
	random := rand.NewChaCha8([32]byte{})
	for range 200 {
		script := make([]byte, 300)
		_, _ = random.Read(script) // never fails
		f.Add(script)
	}
	f.Fuzz(func(t *testing.T, script []byte) {
		sides := []*side{newSide(t, 1), newSide(t, 2)}
		sides[0].dial(t, sides[1], driver.RC, 5)
		sides[1].dial(t, sides[0], driver.UD, 5)
		for step := range slices.Chunk(script[:len(script)/3*3], 3) {
			from, to := sides[step[0]&1], sides[^step[0]&1]
			datagram := slices.Clone(from.out[max(0, len(from.out)-1-int(step[0]>>1&3))])
			switch step[0] >> 3 & 7 {
			case 0:
				act(t, from, to, step[1], step[2])
			case 1, 2:
				datagram[step[1]%48] = step[2]
			case 3:
				datagram[step[1]] = step[2]
			}
			malformed := to.Counters.Malformed
			if _, err := mad.Decode(datagram); err != nil {
				malformed++
			}
			to.receive(from.IP, datagram)
			require.Equal(t, malformed, to.Counters.Malformed)
		}
		for _, s := range sides {
			for _, c := range slices.Clone(s.conns) {
				c.Close()
			}
			for _, datagram := range s.after(16 * duration(maxExponent)).out {
				_, err := mad.Decode(datagram)
				require.NoError(t, err)
			}
			require.Zero(t, len(s.conns)+len(s.byID)+len(s.byPeerID)+len(s.byPeerQPN))
		}
	})
}

func act(t *testing.T, s, peer *side, which, what byte) {
	t.Helper()
	if len(s.conns) == 0 || what%8 == 0 {
		s.dial(t, peer, driver.RC, uint32(which%2))
		return
	}
	// A call in the wrong state fails, and that is all.
	switch c := s.conns[int(which)%len(s.conns)]; what % 8 {
	case 1, 2:
		_ = c.Accept(Offer{QPN: uint32(what >> 7)})
	case 3, 4:
		_ = c.Establish()
	case 5:
		c.Disconnect()
	case 6:
		_ = c.Reject(ReasonConsumer, nil)
	default:
		s.after(duration(8))
	}
}
