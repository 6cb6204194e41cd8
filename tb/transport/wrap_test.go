package transport

import (
	"math"
	"slices"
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

// newPeerAt is newPeer for RC, with start values.
func newPeerAt(t *testing.T, start driver.Start, changes ...func(*driver.Attr)) *peer {
	t.Helper()
	p := startPeer(t, nodeA, tb.WithDriver(driver.Config{Start: start}))
	p.newQP(driver.RC, changes...)
	return p
}

func (p *peer) register(offset uint32) uint64 {
	p.t.Helper()
	word, err := p.Bus.ReadRegister(offset)
	require.NoError(p.t, err)
	return word
}

// heads returns the QP's oldest send WQE and its next receive, which the driver does not show.
func (p *peer) heads() (send, recv uint16) {
	p.t.Helper()
	_, err := p.QP.Report()
	require.NoError(p.t, err)
	return uint16(p.register(layout.RegQPReport)), uint16(p.register(layout.RegQPReport + layout.SendReportBytes))
}

func TestTheMSNWraps(t *testing.T) {
	p := newPeerAt(t, driver.Start{MSN: math.MaxUint32 - 1})
	frames := p.want(p.send(p.write(101, nil), p.write(100, nil), p.readAt(101, 0, 1), p.fetchAdd(102, 0)),
		"NAK 0x60 100", "ACK 100", "READ Response Only 101", "Atomic Acknowledge 102")
	for i, msn := range []uint32{0xfffffe, 0xffffff, 0, 1} {
		assert.Equal(t, msn, frames[i].MSN, brief(frames[i]))
	}
}

func TestSendIndexesWrap(t *testing.T) {
	for _, first := range []uint16{0x7ffe, 0xfffe} {
		p := newPeerAt(t, driver.Start{SendIndex: first})
		inject := driver.SendWR{Inline: pattern(4), Level: driver.Inject}
		require.Len(t, p.post(inject, inject, inject, p.wr(driver.Read, 4), p.wr(driver.Write, 1)), 5)
		p.wantStatuses(p.SendCQ, driver.Success, driver.Success, driver.Success)
		assert.Equal(t, 256-5, p.QP.SendRoom(), "no slot is free before its ACK")

		p.want(p.send(nak(roce.NakSequence, 101)), "SEND Only 101", "SEND Only 102", "READ Request 103", "WRITE Only 104")
		assert.Equal(t, 256-4, p.QP.SendRoom())
		p.want(p.send(response(roce.ReadResponseOnly, 103, pattern(4)), ack(104)))
		p.wantStatuses(p.SendCQ, driver.Success, driver.Success)
		send, _ := p.heads()
		assert.Equal(t, first+5, send)

		require.NoError(t, p.QP.SetState(driver.Reset))
		p.connect()
		require.Len(t, p.post(p.wr(driver.Send, 1), p.wr(driver.Send, 1), p.wr(driver.Send, 1)), 3)
		require.NoError(t, p.QP.SetState(driver.Err))
		p.wantStatuses(p.SendCQ, driver.WRFlushErr, driver.WRFlushErr, driver.WRFlushErr)
		send, _ = p.heads()
		assert.Equal(t, first+3, send)
	}
}

func TestReceiveIndexesWrap(t *testing.T) {
	for _, shared := range []bool{false, true} {
		p := newPeerAt(t, driver.Start{RecvIndex: 0xfffe, SRQIndex: 0xffff})
		post, end := p.QP.PostRecv, uint16(1)
		if shared {
			srq, err := p.PD.CreateSRQ(driver.SRQConfig{})
			require.NoError(t, err)
			p.End = p.NewEnd(driver.QPConfig{SRQ: srq})
			p.connect()
			require.NoError(t, srq.SetLimit(1))
			post, end = srq.PostRecv, 2
		}
		var sends []roce.Frame
		for i := range 3 {
			require.NoError(t, post(driver.RecvWR{ID: uint64(i), Local: []driver.SGE{p.region.SGE(i, 1)}}))
			sends = append(sends, p.request(roce.SendOnly, roce.PSN(100+i), 0, []byte{byte(i)}))
		}
		p.listen(moment)
		p.send(sends...)
		p.want(p.send(p.request(roce.SendOnly, 103, 0, nil)), "NAK 0x2c 103")
		assert.EqualValues(t, 2, p.wantStatuses(p.RecvCQ, driver.Success, driver.Success, driver.Success)[2].ID)
		assert.Equal(t, pattern(3), p.region.Bytes()[:3])
		_, recv := p.heads()
		assert.Equal(t, end, recv)
		_, limited, err := p.Device.TakeEvent()
		require.NoError(t, err)
		assert.Equal(t, shared, limited)
	}
}

func TestCompletionAndEventIndexesWrap(t *testing.T) {
	for _, first := range []uint32{1<<19 - 2, 1<<20 - 2} {
		var owners [2][]bool // of CQEs, and of events
		a, b := tb.ConnectedPair(t, tb.WithDriver(driver.Config{Start: driver.Start{CQIndex: first, EventIndex: first + 1}}),
			tb.WithQP(driver.QPConfig{SendDepth: 2}), tb.WithSim(cosim.Config{Observer: func(e *cosim.Event) {
				if e.Kind == cosim.WriteLanded && e.Port == nodeA && e.ID == int(layout.WriteIDReport) {
					cqe := layout.GetCQE(e.Data)
					ring := &owners[cqe.Kind/layout.EntryEvent]
					*ring = append(*ring, cqe.Owner)
				}
			}}))
		for id := range uint64(7) {
			assert.Empty(t, take(t, a.SendCQ))
			require.NoError(t, a.SendCQ.Arm(false))
			require.NoError(t, a.QP.PostSend(driver.SendWR{ID: id, Op: driver.Write}))
			require.NoError(t, b.Device.Sleep(t.Context(), moment))
			assert.True(t, a.Bus.Interrupt())
			require.NoError(t, a.SendCQ.WaitEvent(t.Context()))
			assert.Equal(t, id, take(t, a.SendCQ)[0].ID)
			require.NoError(t, b.Device.Sleep(t.Context(), moment))
			assert.False(t, a.Bus.Interrupt())
		}
		assert.Equal(t, []bool{false, false, true, true, true, true, false}, owners[0])
		assert.Equal(t, append([]bool{false}, slices.Repeat([]bool{true}, 6)...), owners[1])
	}
}

func TestKeyTagsWrapAndSkipZero(t *testing.T) {
	p := newPeerAt(t, driver.Start{KeyTag: math.MaxUint32 - 1})
	next := p.Buffer(filled(4))
	regions := uint32(p.Device.Query().MaxMRs)
	assert.Equal(t, []uint32{math.MaxUint32 / regions, 1}, []uint32{p.region.Key() / regions, next.Key() / regions})
	p.want(p.send(p.write(100, pattern(4))), "ACK 100")
	p.region = next
	p.want(p.send(p.write(101, pattern(4))), "ACK 101")
}

func TestTimersRunAcrossTheClocksWraps(t *testing.T) {
	const timeout, lead = 8, 1500 * 1024 // The wrap falls within the second timeout.
	for _, wrap := range []uint64{1 << 32, 1 << 42, 1 << 63, 0} {
		p := newPeerAt(t, driver.Start{Time: wrap - lead}, func(a *driver.Attr) { a.Timeout = timeout })
		p.want(p.post(p.wr(driver.Send, 1)), "SEND Only 100")
		for range 3 {
			p.want(p.listen(roce.AckTimeout(timeout) - 2*moment))
			p.want(p.listen(2*moment), "SEND Only 100")
		}
		p.want(p.send(ack(100)))
		now, err := p.Device.Now()
		require.NoError(t, err)
		assert.InDelta(t, p.Sim.Server.Now(), now, float64(time.Microsecond))
		assert.InDelta(t, now, p.wantStatuses(p.SendCQ, driver.Success)[0].Time, float64(2*moment))
		assert.InDelta(t, now-lead, p.register(layout.RegTime)-wrap, float64(2*time.Microsecond))
	}
}

func TestEveryCounterIsInTheLargerWindow(t *testing.T) {
	p := newPeer(t, driver.RC)
	p.want(p.send(p.write(101, pattern(4)), p.write(100, nil), p.write(100, nil)), "NAK 0x60 100", "ACK 100", "ACK 100")
	for i := range uint32(layout.RegAllCountersWords) {
		var want uint64
		if int(i) < len(layout.CounterValues) {
			want = p.counter(driver.Counter(i))
		}
		assert.Equal(t, want, p.register(layout.RegAllCounters+8*i), "counter %d", i)
	}
}
