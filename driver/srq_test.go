package driver_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/tb"
)

// shared is two connections whose targets share an SRQ and a CQ.
type shared struct {
	srq      *driver.SRQ
	cq       *driver.CQ
	from, to [2]*tb.End
	// memory has sharedBytes for each receive ID below the SRQ's depth.
	memory *driver.MR
}

const sharedBytes = 2048

func newShared(t *testing.T, kind driver.QPType, depth int) *shared {
	t.Helper()
	sim := tb.Start(t)
	target := sim.Nodes[1]
	s := &shared{
		srq: must(target.PD.CreateSRQ(driver.SRQConfig{Depth: depth})), cq: must(target.Device.CreateCQ(depth)),
		memory: target.Buffer(zeros(depth * sharedBytes)),
	}
	for i := range s.to {
		s.from[i] = sim.Nodes[0].NewEnd(driver.QPConfig{Type: kind})
		s.to[i] = target.NewEnd(driver.QPConfig{Type: kind, SRQ: s.srq, SendCQ: s.cq, RecvCQ: s.cq})
		s.from[i].Connect(s.to[i])
	}
	return s
}

func (s *shared) post(t *testing.T, list ...uint64) {
	t.Helper()
	for _, id := range list {
		require.NoError(t, s.srq.PostRecv(driver.RecvWR{ID: id, Local: []driver.SGE{s.memory.SGE(int(id)*sharedBytes, sharedBytes)}}))
	}
}

// begin leaves the first connection's target holding a receive, for want of the message's second packet.
func (s *shared) begin(t *testing.T) {
	t.Helper()
	a := s.from[0]
	drop(t, a, 1, 1)
	post(t, a, driver.SendWR{Local: a.Buffer(random(sharedBytes, 9)).SGEs()})
	sleep(t, a, aWhile)
}

func TestSRQServesSeveralQPs(t *testing.T) {
	forTypes(t, allTypes, func(t *testing.T, kind driver.QPType) {
		s := newShared(t, kind, 3)
		assert.Equal(t, driver.SRQConfig{Depth: 3, SGEs: 3}, s.srq.Config())
		assert.ErrorContains(t, s.to[0].QP.PostRecv(driver.RecvWR{}), "post them there")
		s.post(t, 0, 1, 2)
		assert.ErrorIs(t, s.srq.PostRecv(driver.RecvWR{}), driver.ErrQueueFull)
		for i := range 8 {
			a, b, id := s.from[i%2], s.to[i%2], i%3
			post(t, a, driver.SendWR{Inline: random(20, byte(i)), To: a.To(b)})
			assert.Equal(t, b.QP.Number(), succeed(t, s.cq, uint64(id)).QPN)
			assert.Equal(t, random(20, byte(i)), s.memory.Bytes()[id*sharedBytes+headroom(kind):][:20])
			s.post(t, uint64(id))
		}
	})
}

func TestSRQReceivesCompleteOutOfOrder(t *testing.T) {
	s := newShared(t, driver.RC, 2)
	s.post(t, 0)
	s.begin(t)
	for range 200 {
		s.post(t, 1)
		post(t, s.from[1], driver.SendWR{})
		succeed(t, s.cq, 1)
		succeed(t, s.from[1].SendCQ, 0)
	}
	succeed(t, s.cq, 0)
	assert.Equal(t, random(sharedBytes, 9), s.memory.Bytes()[:sharedBytes])
}

func TestSRQNeverOverwritesAHeldReceive(t *testing.T) {
	s := newShared(t, driver.UC, 32)
	s.post(t, 0)
	s.begin(t)
	passed := 0
	for room := s.srq.RecvRoom(); room > 0; room = s.srq.RecvRoom() {
		s.post(t, slices.Repeat([]uint64{1}, room)...)
		post(t, s.from[1], make([]driver.SendWR, room)...)
		for range room {
			succeed(t, s.cq, 1)
			succeed(t, s.from[1].SendCQ, 0)
		}
		passed += room
		require.Less(t, passed, 1024)
	}
	assert.Equal(t, 1023, passed)
	assert.ErrorContains(t, s.srq.PostRecv(driver.RecvWR{}), "has come round to receive 0")
	require.NoError(t, s.to[0].QP.SetState(driver.Reset))
	assert.Equal(t, 32, s.srq.RecvRoom())
	quiet(t, s.to[0])
}

func TestSRQLimit(t *testing.T) {
	s := newShared(t, driver.RC, 8)
	s.post(t, 0, 1, 2, 3, 4)
	assert.ErrorContains(t, s.srq.SetLimit(9), "from 0 to 8")
	require.NoError(t, s.srq.SetLimit(3))
	for id, fires := range []bool{false, false, true, false} {
		post(t, s.from[id%2], driver.SendWR{})
		succeed(t, s.cq, uint64(id))
		if fires {
			assert.Same(t, s.srq, nextEvent(t, s.to[0], driver.EventSRQLimit).SRQ)
		}
		quiet(t, s.to[0])
		assert.Equal(t, id < 2, must(s.srq.Limit()) == 3)
	}
}

func TestAQPInErrFlushesOnlyTheReceiveItHolds(t *testing.T) {
	s := newShared(t, driver.RC, 4)
	s.post(t, 0, 1)
	s.begin(t)
	require.NoError(t, s.to[0].QP.SetState(driver.Err))
	assert.Same(t, s.to[0].QP, nextEvent(t, s.to[0], driver.EventLastWQE).QP)
	next(t, s.cq, 0, driver.WRFlushErr)
	post(t, s.from[1], driver.SendWR{})
	succeed(t, s.cq, 1)
}

func TestClosingAQPReturnsItsSRQSlotsAndDisturbsNoCQ(t *testing.T) {
	s := newShared(t, driver.RC, 4)
	s.post(t, 0, 1, 2)
	b := s.to[0]
	post(t, s.from[0], driver.SendWR{})
	sleep(t, b, aWhile)
	s.begin(t)
	// A flush of these would overrun the CQ.
	drop(t, b, 0, cosim.Always)
	post(t, b, slices.Repeat([]driver.SendWR{{Op: driver.Write, Unsignaled: true}}, 20)...)
	sleep(t, b, aWhile)
	require.NoError(t, s.cq.Arm(false))
	require.Equal(t, 1, s.srq.RecvRoom())

	require.NoError(t, b.QP.Close())
	b.Sim.Server.ClearFaults()
	assert.Equal(t, 3, s.srq.RecvRoom(), "one receive was unpolled and one was held")
	quiet(t, s.to[1])
	assert.False(t, must(s.cq.TakeEvent()))
	post(t, s.from[1], driver.SendWR{})
	succeed(t, s.cq, 2)
}
