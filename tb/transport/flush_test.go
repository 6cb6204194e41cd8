package transport

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb"
)

func allowFlush(a *driver.Attr) { a.Access |= driver.AccessFlushGlobal }

func flushable(t *testing.T, n *tb.Node, size int, access driver.Access) *driver.MR {
	t.Helper()
	mr, err := n.PD.Alloc(size, access|driver.AccessFlushGlobal)
	require.NoError(t, err)
	copy(mr.Bytes(), filled(size))
	return mr
}

// newFlushPeer is newPeer with a QP and a region that take FLUSH.
func newFlushPeer(t *testing.T, changes ...func(*driver.Attr)) *peer {
	t.Helper()
	p := newPeer(t, driver.RC, append([]func(*driver.Attr){allowFlush}, changes...)...)
	p.region = flushable(t, p.Node, 4096, driver.AccessAll)
	return p
}

func (p *peer) flush(psn roce.PSN, length int) roce.Frame {
	f := p.request(roce.Flush, psn, length, nil)
	f.Placement = 1
	return f
}

func (p *peer) atomicWrite(psn roce.PSN, word string) roce.Frame {
	return p.request(roce.AtomicWrite, psn, len(word), []byte(word))
}

// hitNextWrite aims a fault at the next burst of payload that a node writes.
func hitNextWrite(t *testing.T, n *tb.Node, fault cosim.DMAFault) {
	t.Helper()
	fault.Node, fault.Direction, fault.IDs = n.Index, cosim.Writes, []int{int(layout.WriteIDPayload)}
	require.NoError(t, n.Sim.Server.AddDMAFault(fault))
}

func TestFlushAndAtomicWriteAreAnsweredOnceTheDataIsVisible(t *testing.T) {
	p := newFlushPeer(t)
	hitNextWrite(t, p.Node, cosim.DMAFault{Delay: 3 * moment / 2})
	p.want(p.send(p.write(100, pattern(64)), p.flush(101, 64)), "ACK 100")
	answer := p.want(p.listen(moment), "READ Response Only 101")
	assert.Empty(t, answer[0].Payload)
	assert.EqualValues(t, 2, answer[0].MSN)

	hitNextWrite(t, p.Node, cosim.DMAFault{Delay: 3 * moment / 2})
	p.want(p.send(p.atomicWrite(102, "8 bytes.")))
	p.want(p.listen(moment), "READ Response Only 102")
	assert.Equal(t, holding(4096, 0, append([]byte("8 bytes."), pattern(64)[8:]...)), p.region.Bytes())
	assert.EqualValues(t, 1, p.counter(driver.Flushes))
	assert.EqualValues(t, 1, p.counter(driver.AtomicWrites))
}

func TestADuplicateFlushOrAtomicWriteIsOnlyAnswered(t *testing.T) {
	p := newFlushPeer(t)
	requests := []roce.Frame{p.atomicWrite(100, "original"), p.flush(101, 8)}
	p.want(p.send(requests...), "READ Response Only 100", "READ Response Only 101")
	copy(p.region.Bytes(), "replaced")
	p.want(p.send(requests...), "READ Response Only 100", "READ Response Only 101")
	assert.Equal(t, "replaced", string(p.region.Bytes()[:8]))
}

func TestAFlushOfAWholeRegionIgnoresItsRange(t *testing.T) {
	p := newFlushPeer(t)
	f := p.flush(100, 1<<31)
	f.Selectivity, f.Address = 1, 0
	p.want(p.send(f), "READ Response Only 100")
}

func TestABadFlushOrAtomicWriteIsRefused(t *testing.T) {
	const invalid, denied = "NAK 0x61 100", "NAK 0x62 100"
	p := newFlushPeer(t)
	plain, readOnly := p.Buffer(filled(8)), flushable(t, p.Node, 8, driver.AccessRemoteRead)
	shifted, err := p.PD.RegisterAt(p.region.Bytes()[60:], 0x1000, driver.AccessLocalWrite|driver.AccessRemoteWrite)
	require.NoError(t, err)
	flush, write := p.flush(100, 8), p.atomicWrite(100, "8 bytes.")
	for _, c := range []struct {
		name   string
		frame  roce.Frame
		change func(*roce.Frame, *driver.Attr)
		nak    string
	}{
		{"a QP without the right", flush, func(_ *roce.Frame, a *driver.Attr) { a.Access = driver.AccessAll }, invalid},
		{"no place for its answer", flush, func(_ *roce.Frame, a *driver.Attr) { a.MaxDestRdAtomic = 0 }, invalid},
		{"persistence", flush, func(f *roce.Frame, _ *driver.Attr) { f.Placement = 3 }, invalid},
		{"no placement", flush, func(f *roce.Frame, _ *driver.Attr) { f.Placement = 0 }, invalid},
		{"a reserved selectivity", flush, func(f *roce.Frame, _ *driver.Attr) { f.Selectivity = 2 }, invalid},
		{"a payload", flush, func(f *roce.Frame, _ *driver.Attr) { f.Payload = pattern(4) }, invalid},
		{"a byte too far", flush, func(f *roce.Frame, _ *driver.Attr) { f.Length = 4097 }, denied},
		{"empty, with a bad key", flush, func(f *roce.Frame, _ *driver.Attr) { f.Length, f.RKey = 0, f.RKey^1<<20 }, denied},
		{"a whole region without the right", flush, func(f *roce.Frame, _ *driver.Attr) { f.RKey, f.Selectivity = plain.Key(), 1 }, denied},
		{"a QP that takes no writes", write, func(_ *roce.Frame, a *driver.Attr) { a.Access &^= driver.AccessRemoteWrite }, invalid},
		{"misaligned", write, func(f *roce.Frame, _ *driver.Attr) { f.Address += 4 }, invalid},
		{"four bytes", write, func(f *roce.Frame, _ *driver.Attr) { f.Payload, f.Length = f.Payload[:4], 4 }, invalid},
		{"another length in the RETH", write, func(f *roce.Frame, _ *driver.Attr) { f.Length = 16 }, invalid},
		{"misaligned only on the bus", write, func(f *roce.Frame, _ *driver.Attr) { f.RKey, f.Address = shifted.Key(), shifted.Addr() }, denied},
		{"a region that takes no writes", write, func(f *roce.Frame, _ *driver.Attr) { f.RKey, f.Address = readOnly.Key(), readOnly.Addr() }, denied},
	} {
		require.NoError(t, p.QP.Close())
		p.newQP(driver.RC, allowFlush, func(a *driver.Attr) { c.change(&c.frame, a) })
		frames := p.send(c.frame)
		require.Len(t, frames, 1, c.name)
		assert.Equal(t, c.nak, brief(frames[0]), c.name)
		p.wantEvent(driver.EventQPAccessErr)
	}
	assert.Equal(t, filled(4096), p.region.Bytes())
}

func TestAFlushBehindAFailedWriteIsRefused(t *testing.T) {
	p := newFlushPeer(t)
	hitNextWrite(t, p.Node, cosim.DMAFault{Error: true})
	frames := p.send(p.write(100, pattern(8)), p.flush(101, 8))
	require.NotEmpty(t, frames)
	assert.Equal(t, roce.NakRemoteOp, frames[len(frames)-1].Syndrome)
	for _, f := range frames {
		assert.Equal(t, roce.Acknowledge, f.Opcode)
	}
}

func TestOnlyItsResponseFinishesAFlushOrAnAtomicWrite(t *testing.T) {
	p := newPeer(t, driver.RC, func(a *driver.Attr) { a.MaxRdAtomic = 1 })
	to := driver.Remote{Addr: 0x1122334455667788, Key: 0x99aabbcc}
	sent := p.post(
		driver.SendWR{Op: driver.Flush, Remote: to, Flush: driver.FlushScope{Len: 1 << 31, WholeRegion: true, Placement: driver.FlushPersistent}},
		driver.SendWR{Op: driver.AtomicWrite, Remote: to, Inline: []byte("8 bytes."), Level: driver.Inject},
		driver.SendWR{Op: driver.AtomicWrite, Remote: to, Inline: []byte("short")},
	)
	require.Len(t, sent, 1, "max_rd_atomic is 1")
	const afterBTH = 54
	p.want(sent, "FLUSH 100")
	assert.Equal(t, []byte("\x00\x00\x00\x12\x11\x22\x33\x44\x55\x66\x77\x88\x99\xaa\xbb\xcc\x80\x00\x00\x00"), sent[0].Encode()[afterBTH:][:20])

	p.want(p.send(ack(100)), "FLUSH 100")
	p.wantStatuses(p.SendCQ)
	sent = p.want(p.send(response(roce.ReadResponseOnly, 100, nil)), "ATOMIC WRITE 101")
	assert.Equal(t, "8 bytes.", string(sent[0].Payload))
	assert.Equal(t, driver.Flush, p.wantStatuses(p.SendCQ, driver.Success)[0].Op)
	p.want(p.send(response(roce.ReadResponseOnly, 101, nil)))
	assert.Equal(t, driver.AtomicWrite, p.wantStatuses(p.SendCQ, driver.Success, driver.LocLenErr)[0].Op)
}

func TestDeliveryByFlushNeedsNoRightToRead(t *testing.T) {
	const writable, slow = driver.AccessLocalWrite | driver.AccessRemoteWrite, 40 * time.Microsecond
	a, b := tb.ConnectedPair(t, tb.WithAttr(func(a *driver.Attr) { a.Access, a.DeliverByFlush = writable|driver.AccessFlushGlobal, true }))
	source, target := a.Buffer(pattern(3000)), flushable(t, b.Node, 3000, writable)
	hitNextWrite(t, b.Node, cosim.DMAFault{Delay: slow})
	require.NoError(t, a.QP.PostSend(driver.SendWR{Op: driver.Write, Local: source.SGEs(), Remote: target.Remote(), Level: driver.Delivery}))
	wantSuccesses(t, a.SendCQ, 1)
	assert.Equal(t, source.Bytes(), target.Bytes())
	assert.EqualValues(t, 1, counterOf(t, b.Node, driver.Flushes))
}

func TestDeliveryFallsBackToAReadForAPeerWithoutFlush(t *testing.T) {
	p := newPeer(t, driver.RC, func(a *driver.Attr) { a.DeliverByFlush = true })
	p.want(p.post(driver.SendWR{Op: driver.Write, Inline: pattern(8), Level: driver.Delivery}), "WRITE Only 100", "READ Request 101")
}

func TestAScriptedPeerSpeaksFlushAndAtomicWrite(t *testing.T) {
	s := newScript("nodes: [a]\nqps: [{name: q, node: a, scripted: true, remote_flush: true}]\n" +
		"regions: [{name: open, node: a, size: 64}, {name: shut, node: a, size: 64, denies: [flush]}]")
	s.do("qp: q, post: flush, size: 24, whole_region: true").do("qp: q, peer_gets: {op: flush, psn: 0, length: 24, placement: 1, selectivity: 1}")
	s.do("qp: q, peer_sends: {op: read_response_only, psn: 0}").do("qp: q, expect: flush")
	s.do("qp: q, peer_sends: {op: atomic_write, psn: 0, region: open, offset: 8, size: 8}").do("qp: q, peer_gets: {op: read_response_only, psn: 0}")
	s.do("qp: q, holds: {region: open, offset: 8, size: 8}")
	s.do("qp: q, peer_sends: {op: flush, psn: 1, region: open, length: 64}").do("qp: q, peer_gets: {op: read_response_only, psn: 1}")
	s.do("qp: q, peer_sends: {op: flush, psn: 2, region: shut}").do("qp: q, peer_gets: {op: ack, psn: 2, syndrome: 0x62}")
	s.do("qp: q, event: qp_access_err").play(t)
}
