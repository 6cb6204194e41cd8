package cm_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/driver/cm"
	"github.com/hcasim/hcasim/hca"
	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/internal/mad"
	"github.com/hcasim/hcasim/tb"
)

// timeout is 4.096 µs times 2^8.
const timeout = 1048576 * time.Nanosecond

var server = netip.MustParseAddrPort("192.0.2.2:7471")

// A network is two adapters under one manager. Node b listens.
type network struct {
	*cm.Manager
	*tb.Sim
	t        *testing.T
	kind     driver.QPType
	listener *cm.Listener
	requests []cm.Request
	// answer, if set, changes what the listener answers.
	answer func(*cm.Offer) error

	mu   sync.Mutex
	wire []string
}

func messageIn(frame []byte) (mad.Message, bool) {
	f, err := roce.Decode(frame)
	if err != nil || f.DestQP != 1 {
		return mad.Message{}, false
	}
	m, err := mad.Decode(f.Payload)
	return m, err == nil
}

func start(t *testing.T, config cm.ListenConfig) *network {
	t.Helper()
	n := &network{t: t, kind: config.Type}
	n.Sim = tb.Start(t, tb.WithSim(cosim.Config{Observer: func(e *cosim.Event) {
		if m, ok := messageIn(e.Data); ok && e.Kind == cosim.FrameSent {
			n.mu.Lock()
			defer n.mu.Unlock()
			n.wire = append(n.wire, m.Kind.String())
		}
	}}))
	n.Client.SetStallGrace(0)
	n.Manager = open(t, n.Nodes...)
	config.Answer = func(r cm.Request) (offer cm.Offer, err error) {
		n.requests, offer.QP = append(n.requests, r), n.qp(1)
		if n.answer != nil {
			err = n.answer(&offer)
		}
		return offer, err
	}
	var err error
	n.listener, err = n.Listen(server, config)
	require.NoError(t, err)
	return n
}

func open(t *testing.T, nodes ...*tb.Node) *cm.Manager {
	t.Helper()
	var devices []*driver.Device
	for _, node := range nodes {
		devices = append(devices, node.Device)
	}
	manager, err := cm.Open(cm.Config{Timeout: time.Millisecond, Attempts: 4}, devices...)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, manager.Close()) })
	return manager
}

func (n *network) qp(node int) *driver.QP {
	return n.Nodes[node].NewEnd(driver.QPConfig{Type: n.kind}).QP
}

func (n *network) dial(to netip.AddrPort) (*cm.Conn, error) {
	return n.Dial(n.t.Context(), to, cm.Offer{QP: n.qp(0)})
}

func (n *network) connect() (dialed, accepted *cm.Conn) {
	n.t.Helper()
	dialed, err := n.dial(server)
	require.NoError(n.t, err)
	accepted, err = n.listener.Accept(n.t.Context())
	require.NoError(n.t, err)
	return dialed, accepted
}

func (n *network) spoil(fault cosim.Fault, kind mad.Kind, count int) {
	n.t.Helper()
	for node := range n.Nodes {
		require.NoError(n.t, n.Server.AddFrameFault(cosim.FrameFault{From: node, Fault: fault, Count: count, Match: func(frame []byte) bool {
			m, ok := messageIn(frame)
			return ok && m.Kind == kind
		}}))
	}
}

// sent returns the messages since its last call, once nothing more can happen.
func (n *network) sent() string {
	n.t.Helper()
	require.ErrorIs(n.t, n.Serve(n.t.Context()), hca.ErrStalled)
	n.mu.Lock()
	defer n.mu.Unlock()
	defer func() { n.wire = nil }()
	return strings.Join(n.wire, " ")
}

func query(t *testing.T, qp *driver.QP) driver.Attr {
	t.Helper()
	attr, err := qp.Query()
	require.NoError(t, err)
	return attr
}

func (n *network) transfer(from, to *cm.Conn) {
	n.t.Helper()
	node := n.Nodes[to.Local.Addr().As4()[3]-1]
	buffer := node.Buffer(make([]byte, 100))
	require.NoError(n.t, to.QP.PostRecv(driver.RecvWR{Local: buffer.SGEs()}))
	require.NoError(n.t, n.Client.Sleep(n.t.Context(), time.Microsecond))
	require.NoError(n.t, from.QP.PostSend(driver.SendWR{Inline: []byte("hello"), To: from.To}))
	wc, err := to.QP.Config().RecvCQ.Wait(n.t.Context())
	require.NoError(n.t, errors.Join(err, wc.Err()))
	assert.Equal(n.t, "hello", string(buffer.Bytes()[wc.Len-5:wc.Len]))
}

func TestEachTypeConnectsWithPrivateDataOfItsFullLength(t *testing.T) {
	for kind, c := range map[driver.QPType]struct {
		request, reply int
		wire           string
	}{
		driver.RC: {56, 196, "REQ REP RTU DREQ DREP"}, driver.UC: {56, 196, "REQ REP RTU DREQ DREP"}, driver.UD: {180, 136, "SIDR_REQ SIDR_REP"},
	} {
		t.Run(kind.String(), func(t *testing.T) {
			n := start(t, cm.ListenConfig{Type: kind})
			request, reply := bytes.Repeat([]byte{1}, c.request), bytes.Repeat([]byte{2}, c.reply)
			n.answer = func(offer *cm.Offer) error { offer.Private = reply; return nil }
			offer := cm.Offer{QP: n.qp(0), Private: append(request, 1)}
			_, err := n.Dial(t.Context(), server, offer)
			assert.ErrorContains(t, err, fmt.Sprintf("private data is %d bytes", c.request+1))

			offer.Private = request
			dialed, err := n.Dial(t.Context(), server, offer)
			require.NoError(t, err)
			accepted, err := n.listener.Accept(t.Context())
			require.NoError(t, err)
			assert.Equal(t, []cm.Request{{Remote: dialed.Local, Private: request}}, n.requests)
			assert.Equal(t, []any{reply, request, dialed.Local, server}, []any{dialed.Private, accepted.Private, accepted.Remote, accepted.Local})
			n.transfer(dialed, accepted)
			if kind != driver.UD {
				n.transfer(accepted, dialed)
			}
			require.NoError(t, dialed.Disconnect(t.Context()))
			assert.Equal(t, c.wire, n.sent())
		})
	}
}

func TestTheQPsGetWhatWasAgreed(t *testing.T) {
	n := start(t, cm.ListenConfig{})
	own, theirs := driver.DefaultAttr(), driver.DefaultAttr()
	own.PathMTU, own.Timeout, own.RetryCnt, own.RNRRetry, own.Dest.TrafficClass = 512, 11, 3, 2, 0x60
	own.MaxRdAtomic, own.MaxDestRdAtomic, theirs.MaxRdAtomic, theirs.MaxDestRdAtomic, theirs.RNRRetry = 9, 5, 7, 4, 6
	n.answer = func(offer *cm.Offer) error { offer.Attr = &theirs; return nil }
	dialed, err := n.Dial(t.Context(), server, cm.Offer{QP: n.qp(0), Attr: &own})
	require.NoError(t, err)
	accepted, err := n.listener.Accept(t.Context())
	require.NoError(t, err)

	agreed := func(a driver.Attr) []int {
		return []int{a.PathMTU, a.Timeout, a.RetryCnt, int(a.Dest.TrafficClass), a.RNRRetry, a.MaxRdAtomic, a.MaxDestRdAtomic}
	}
	a, b := query(t, dialed.QP), query(t, accepted.QP)
	assert.Equal(t, []int{512, 11, 3, 0x60, 6, 4, 5}, agreed(a))
	assert.Equal(t, []int{512, 11, 3, 0x60, 2, 5, 4}, agreed(b))
	assert.Equal(t, []uint32{a.SQPSN, a.RQPSN}, []uint32{b.RQPSN, b.SQPSN})
}

func TestALostOrRepeatedMessageChangesNothing(t *testing.T) {
	for _, c := range []struct {
		fault cosim.Fault
		kind  mad.Kind
		wire  string
	}{
		{cosim.Drop, mad.REQ, "REQ REQ REP RTU DREQ DREP"},
		{cosim.Drop, mad.REP, "REQ REP REQ REP RTU DREQ DREP"},
		{cosim.Drop, mad.RTU, "REQ REP RTU REP RTU DREQ DREP"},
		{cosim.Drop, mad.DREQ, "REQ REP RTU DREQ DREQ DREP"},
		{cosim.Drop, mad.DREP, "REQ REP RTU DREQ DREP DREQ DREP"},
		{cosim.Duplicate, mad.REQ, "REQ REP RTU DREQ DREP"},
		{cosim.Duplicate, mad.REP, "REQ REP RTU RTU DREQ DREP"},
		{cosim.Duplicate, mad.RTU, "REQ REP RTU DREQ DREP"},
		{cosim.Duplicate, mad.DREQ, "REQ REP RTU DREQ DREP DREP"},
		{cosim.Duplicate, mad.DREP, "REQ REP RTU DREQ DREP"},
		{cosim.Drop, mad.SIDRReq, "SIDR_REQ SIDR_REQ SIDR_REP"},
		{cosim.Drop, mad.SIDRRep, "SIDR_REQ SIDR_REP SIDR_REQ SIDR_REP"},
	} {
		t.Run(fmt.Sprint(c.fault, c.kind), func(t *testing.T) {
			var config cm.ListenConfig
			if c.kind >= mad.SIDRReq {
				config.Type = driver.UD
			}
			n := start(t, config)
			n.spoil(c.fault, c.kind, 1)
			dialed, accepted := n.connect()
			n.transfer(dialed, accepted)
			require.NoError(t, dialed.Disconnect(t.Context()))
			assert.Equal(t, c.wire, n.sent())
			assert.Len(t, n.requests, 1)
		})
	}
}

func TestADisconnectFlushesThePeer(t *testing.T) {
	n := start(t, cm.ListenConfig{})
	dialed, accepted := n.connect()
	require.NoError(t, dialed.QP.PostRecv(driver.RecvWR{}))
	require.NoError(t, accepted.Close())
	require.NoError(t, dialed.Wait(t.Context()))
	wc, err := dialed.QP.Config().RecvCQ.Wait(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "wr_flush_err", wc.Status.String())
	assert.Equal(t, driver.Err, query(t, accepted.QP).State)
	assert.NoError(t, errors.Join(accepted.Close(), dialed.Disconnect(t.Context())))
}

func TestRefusals(t *testing.T) {
	for kind, c := range map[driver.QPType]struct{ nobody, program, room int }{driver.RC: {8, 28, 148}, driver.UD: {1, 2, 136}} {
		n := start(t, cm.ListenConfig{Type: kind})
		offer, began := cm.Offer{QP: n.qp(0)}, n.Client.Now()
		refusal := func(to netip.AddrPort) *cm.RejectError {
			_, err := n.Dial(t.Context(), to, offer)
			require.ErrorIs(t, err, syscall.ECONNREFUSED)
			refused, _ := errors.AsType[*cm.RejectError](err)
			return refused
		}
		assert.Equal(t, c.nobody, refusal(netip.AddrPortFrom(server.Addr(), 9)).Reason)
		assert.Less(t, n.Client.Now()-began, 20*time.Microsecond)

		why := bytes.Repeat([]byte{3}, c.room)
		n.answer = func(*cm.Offer) error { return &cm.RejectError{Private: why} }
		n.spoil(cosim.Drop, mad.REJ, 1)
		assert.Equal(t, &cm.RejectError{Reason: c.program, Private: why}, refusal(server))
		assert.Len(t, n.requests, 1, "a repeated request gets the same refusal")

		n.answer = func(offer *cm.Offer) error { offer.QP = nil; return nil }
		assert.Equal(t, c.program, refusal(server).Reason)
		_, err := n.listener.Accept(t.Context())
		assert.ErrorContains(t, err, "the offer has no QP")

		n.answer = nil
		_, err = n.Dial(t.Context(), server, offer)
		assert.NoError(t, err, "the QP is as it was")
	}
}

func TestASilentPeerTimesOutOnTheAdaptersClock(t *testing.T) {
	n := start(t, cm.ListenConfig{})
	dialed, _ := n.connect()
	n.sent()
	require.NoError(t, n.Server.AddFrameFault(cosim.FrameFault{From: 0, Fault: cosim.Drop, Count: cosim.Always}))
	began := n.Client.Now()
	_, err := n.dial(server)
	assert.ErrorIs(t, err, syscall.ETIMEDOUT)
	assert.InDelta(t, 6*timeout, n.Client.Now()-began, float64(2*timeout), "each of four waits may be polled a millisecond late")
	assert.ErrorIs(t, dialed.Disconnect(t.Context()), syscall.ETIMEDOUT)
	assert.Equal(t, "REQ REQ REQ REQ REJ DREQ DREQ DREQ DREQ", n.sent())
	assert.EqualValues(t, 6, n.Counters()[0].Resent)
}

func TestAFullBacklogDropsRequests(t *testing.T) {
	n := start(t, cm.ListenConfig{Backlog: 1})
	_, err := n.dial(server)
	require.NoError(t, err)
	_, err = n.dial(server)
	assert.ErrorIs(t, err, syscall.ETIMEDOUT)
	assert.EqualValues(t, 4, n.Counters()[1].Overflows)

	_, err = n.listener.Accept(t.Context())
	require.NoError(t, err)
	waiting, err := n.dial(server)
	require.NoError(t, err)
	n.sent()
	require.NoError(t, n.listener.Close())
	assert.NoError(t, waiting.Wait(t.Context()), "it ends with its listener")
	_, err = n.listener.Accept(t.Context())
	assert.ErrorIs(t, err, driver.ErrClosed)
}

// A program forgets a connection, and uses its QP for another.
func TestAStaleConnectionIsRefusedAndEnded(t *testing.T) {
	n := start(t, cm.ListenConfig{})
	dialed, accepted := n.connect()
	require.NoError(t, dialed.QP.SetState(driver.Reset))
	_, err := n.Dial(t.Context(), server, cm.Offer{QP: dialed.QP})
	assert.ErrorContains(t, err, "still had a connection with this QP (reason 10)")
	require.NoError(t, accepted.Wait(t.Context()))
	assert.Equal(t, driver.Err, query(t, accepted.QP).State)

	_, err = n.Dial(t.Context(), server, cm.Offer{QP: dialed.QP})
	assert.NoError(t, err)
}

func TestMalformedDatagramsAreDroppedAndCounted(t *testing.T) {
	n := start(t, cm.ListenConfig{})
	sender := n.Nodes[0].NewEnd(driver.QPConfig{Type: driver.UD, MaxInline: mad.Bytes})
	require.NoError(t, sender.QP.Connect(driver.Endpoint{}, driver.Attr{QKey: 0x80010000}))
	ah, err := sender.PD.CreateAH(n.Nodes[1].Device.Address())
	require.NoError(t, err)
	const count = 300 // more than QP 1 has receives
	for i := range count {
		datagram := mad.Message{Kind: mad.REQ}.Encode()[:min(i, mad.Bytes)]
		if i >= mad.Bytes {
			datagram[i%4] = 0xff
		}
		require.NoError(t, sender.QP.PostSend(driver.SendWR{Inline: datagram, To: driver.Destination{AH: ah, QPN: 1, QKey: 1 << 31}}))
		_, err := sender.SendCQ.Wait(t.Context())
		require.NoError(t, err)
		n.Counters()
	}
	assert.Empty(t, n.sent())
	assert.Equal(t, cm.Counters{Received: count, Malformed: count}, n.Counters()[1])
	n.connect()
}

func TestBadArguments(t *testing.T) {
	n := start(t, cm.ListenConfig{})
	listen := func(address string) error {
		_, err := n.Listen(netip.MustParseAddrPort(address), cm.ListenConfig{Answer: func(cm.Request) (cm.Offer, error) { return cm.Offer{}, nil }})
		return err
	}
	dial := func(ctx context.Context, address string, offer cm.Offer) error {
		_, err := n.Dial(ctx, netip.MustParseAddrPort(address), offer)
		return err
	}
	ready, _ := n.Connect(0, 1)
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	_, twice := cm.Open(cm.Config{}, n.Nodes[0].Device)
	for i, c := range [][2]error{
		{listen("192.0.2.2:7471"), syscall.EADDRINUSE},
		{listen("192.0.2.3:1"), syscall.EADDRNOTAVAIL},
		{listen("[2001:db8::2]:1"), syscall.EADDRNOTAVAIL},
		{listen("[::ffff:192.0.2.1]:7471"), nil},
		{dial(t.Context(), "[2001:db8::2]:1", cm.Offer{QP: n.qp(0)}), syscall.EAFNOSUPPORT},
		{dial(t.Context(), "192.0.2.2:7471", cm.Offer{QP: ready.QP}), driver.ErrInvalid},
		{dial(t.Context(), "192.0.2.2:7471", cm.Offer{QP: n.qp(0), Attr: &driver.Attr{PathMTU: 1000}}), driver.ErrInvalid},
		{dial(cancelled, "192.0.2.9:1", cm.Offer{QP: n.qp(0)}), context.Canceled},
		{twice, driver.ErrBusy},
	} {
		assert.ErrorIs(t, c[0], c[1], "case %d", i)
	}
}

func TestAnAdapterConnectsToItself(t *testing.T) {
	n := start(t, cm.ListenConfig{})
	dialed, err := n.Dial(t.Context(), server, cm.Offer{QP: n.qp(1)})
	require.NoError(t, err)
	accepted, err := n.listener.Accept(t.Context())
	require.NoError(t, err)
	n.transfer(dialed, accepted)
	assert.Empty(t, n.sent())
}

func TestOneSeedGivesOneRun(t *testing.T) {
	run := func() []any {
		n := start(t, cm.ListenConfig{})
		n.spoil(cosim.Drop, mad.REP, 2)
		dialed, _ := n.connect()
		return []any{dialed.Local, query(t, dialed.QP).SQPSN, n.Client.Now()}
	}
	first := run()
	assert.Equal(t, first, run())
}

func TestManyDialAtOnceBetweenTwoManagers(t *testing.T) {
	const count = 20
	sim := tb.Start(t, tb.WithSim(cosim.Config{FreeRunning: true}))
	var managers []*cm.Manager
	var qps [2][]*driver.QP
	for i, node := range sim.Nodes {
		manager, err := cm.Open(cm.Config{}, node.Device)
		require.NoError(t, err)
		managers = append(managers, manager)
		for range count {
			qps[i] = append(qps[i], node.NewEnd(driver.QPConfig{}).QP)
		}
	}
	listener, err := managers[1].Listen(server, cm.ListenConfig{Answer: func(r cm.Request) (cm.Offer, error) {
		return cm.Offer{QP: qps[1][r.Private[0]]}, nil
	}})
	require.NoError(t, err)

	var serving, dialing sync.WaitGroup
	serving.Go(func() { assert.ErrorIs(t, managers[1].Serve(t.Context()), driver.ErrClosed) })
	for i, qp := range qps[0] {
		dialing.Go(func() {
			c, err := managers[0].Dial(t.Context(), server, cm.Offer{QP: qp, Private: []byte{byte(i)}})
			if assert.NoError(t, err) {
				assert.NoError(t, c.Disconnect(t.Context()))
			}
		})
	}
	var accepted []*driver.QP
	for range count {
		c, err := listener.Accept(t.Context())
		require.NoError(t, err)
		require.NoError(t, c.Wait(t.Context()))
		accepted = append(accepted, c.QP)
	}
	dialing.Wait()
	assert.False(t, slices.ContainsFunc(qps[1], func(qp *driver.QP) bool { return !slices.Contains(accepted, qp) }))
	assert.NoError(t, errors.Join(managers[0].Close(), managers[1].Close()))
	serving.Wait()
}
