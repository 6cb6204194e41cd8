package cosim_test

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/hca"
)

func TestStallHoldsOnlyItsChannel(t *testing.T) {
	const duration = 40 * time.Microsecond
	for channel, c := range map[cosim.Channel]struct {
		register   uint32
		held, free cosim.EventKind
	}{
		cosim.ReadAddress:   {regRead, cosim.ReadIssued, cosim.RegisterWrite},
		cosim.ReadData:      {regRead, cosim.ReadDone, cosim.ReadIssued},
		cosim.WriteAddress:  {regWrite, cosim.WriteIssued, cosim.RegisterWrite},
		cosim.WriteData:     {regWrite, cosim.WriteIssued, cosim.RegisterWrite},
		cosim.WriteResponse: {regWrite, cosim.WriteAnswered, cosim.WriteLanded},
		cosim.Transmit:      {regSend, cosim.FrameSent, cosim.RegisterWrite},
		cosim.Receive:       {regSend, cosim.FrameDelivered, cosim.FrameSent},
		// The puppet takes no write before it has answered the last.
		cosim.RegisterResponse: {regRead, cosim.RegisterWrite, cosim.Stalled},
	} {
		t.Run(channel.String(), func(t *testing.T) {
			// The stall is longer than the watchdog would bear without its excuse.
			s := newStage(t, cosim.Config{Patience: 1000})
			s.a.load(frame(1, 64))
			_, address := s.a.alloc(64, hca.Data)
			began := s.Now()
			for node := range 2 {
				require.NoError(t, s.AddStall(cosim.Stall{Node: node, Channel: channel, Duration: duration}))
			}
			s.a.start(c.register, burst{address: address, beats: 8})
			s.settle()
			assert.Less(t, s.last(c.free).Time, began+time.Microsecond)
			assert.InDelta(t, began+duration+50, s.last(c.held).Time, 50)
			assert.Equal(t, cosim.Event{Kind: cosim.Stalled, Port: 1, Time: began, Start: began, ID: int(channel), Value: uint64(duration)},
				s.last(cosim.Stalled))
		})
	}
}

func TestMemoryCanBePlacedAtTheEdges(t *testing.T) {
	s := newStage(t, cosim.Config{})
	s.a.load(pattern(8))
	_, usual := s.a.alloc(8, hca.Data)
	for _, page := range []uint64{1<<32 - 4096, math.MaxUint64 - 8191, usual + 3*4096} {
		s.a.PlaceNext(page)
		memory, address := s.a.alloc(8192, hca.Data)
		require.Equal(t, page, address)
		s.a.start(regWrite, burst{address: address + 8184, beats: 1})
		s.settle()
		assert.Equal(t, pattern(8), memory[8184:])
	}
	_, next := s.a.alloc(8, hca.Data)
	assert.Equal(t, usual+6*4096, next, "it must step over the placed one, and keep a page from it")

	s.a.PlaceNext(usual)
	_, _, err := s.a.Alloc(8, hca.Data)
	assert.ErrorContains(t, err, "share a page")
}
