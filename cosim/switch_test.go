package cosim_test

import (
	"bytes"
	"math/bits"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/gopacket/gopacket/pcapgo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/cosim/client"
)

// sendFrames has a send frames to b, the first of 2 beats and each later one a beat longer.
func (s *stage) sendFrames(count int) {
	s.a.load(frame(1, 2048))
	for i := range count {
		s.a.start(regSend, burst{beats: 2 + i})
	}
	s.settle()
}

// delivered numbers the frames of sendFrames from 0, as they arrived.
func (s *stage) delivered() (numbers []int) {
	for _, e := range s.all(cosim.FrameDelivered) {
		numbers = append(numbers, len(e.Data)/8-2)
	}
	return numbers
}

func (s *stage) openPort() *client.Port {
	port, err := s.client.OpenPort()
	require.NoError(s.t, err)
	return port
}

func TestLinkRateAndDelay(t *testing.T) {
	var pcap bytes.Buffer
	s := newStage(t, cosim.Config{Link: cosim.Link{Gbps: 3, Delay: 2 * time.Microsecond}, Pcap: &pcap})
	s.a.load(frame(1, 104))
	for range 31 {
		s.a.start(regSend, burst{beats: 13})
	}
	s.settle()
	require.NoError(t, s.Close())

	// 104 bytes and 24 more take 341 1/3 ns, which is no whole number of cycles.
	sent, arrived := s.all(cosim.FrameSent), s.all(cosim.FrameDelivered)
	assert.InDelta(t, 10240, sent[30].Start-sent[0].Start, 1)
	reader, err := pcapgo.NewReader(&pcap)
	require.NoError(t, err)
	for i := range sent {
		assert.InDelta(t, 2341, arrived[i].Time-sent[i].Start, 8)
		data, info, err := reader.ReadPacketData()
		require.NoError(t, err)
		assert.Equal(t, frame(1, 104), data)
		assert.Equal(t, data, arrived[i].Data)
		assert.EqualValues(t, sent[i].Start, info.Timestamp.UnixNano())
	}
}

func TestAimedFrameFaults(t *testing.T) {
	odd := func(frame []byte) bool { return len(frame)/8%2 == 1 }
	for name, c := range map[string]struct {
		fault cosim.FrameFault
		want  []int
	}{
		"drop the third":  {cosim.FrameFault{Skip: 2, Fault: cosim.Drop}, []int{0, 1, 3, 4}},
		"drop two":        {cosim.FrameFault{Count: 2, Fault: cosim.Drop}, []int{2, 3, 4}},
		"drop by content": {cosim.FrameFault{Match: odd, Count: cosim.Always, Fault: cosim.Drop}, []int{0, 2, 4}},
		"another sender":  {cosim.FrameFault{From: 1, Fault: cosim.Drop}, []int{0, 1, 2, 3, 4}},
		"duplicate":       {cosim.FrameFault{Skip: 1, Fault: cosim.Duplicate}, []int{0, 1, 1, 2, 3, 4}},
		"delay":           {cosim.FrameFault{Skip: 1, Fault: cosim.Delay, Delay: time.Second}, []int{0, 2, 3, 4, 1}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStage(t, cosim.Config{})
			require.NoError(t, s.AddFrameFault(c.fault))
			s.sendFrames(5)
			assert.Equal(t, c.want, s.delivered())
		})
	}
}

func TestRandomFaultsHappenAsReported(t *testing.T) {
	s := newStage(t, cosim.Config{Seed: 3})
	require.NoError(t, s.SetLinkFaults(cosim.LinkFaults{Drop: 0.2, Duplicate: 0.2, Reorder: 0.2, Corrupt: 0.2}))
	s.sendFrames(250)
	assert.False(t, slices.IsSorted(s.delivered()), "no frame was overtaken")

	copies := map[uint64][][]byte{}
	for _, e := range s.all(cosim.FrameDelivered) {
		copies[e.Serial] = append(copies[e.Serial], e.Data)
	}
	hits := map[cosim.Fault]int{}
	for _, sent := range s.all(cosim.FrameSent) {
		has := func(f cosim.Fault) int { return bits.OnesCount8(uint8(sent.Fault & f)) }
		for _, f := range []cosim.Fault{cosim.Drop, cosim.Duplicate, cosim.Delay, cosim.Corrupt} {
			hits[f] += has(f)
		}
		assert.Len(t, copies[sent.Serial], 1+has(cosim.Duplicate)-has(cosim.Drop))
		for _, data := range copies[sent.Serial] {
			flipped := 0
			for i := range data {
				flipped += bits.OnesCount8(data[i] ^ sent.Data[i])
			}
			assert.Equal(t, has(cosim.Corrupt), flipped)
		}
	}
	for fault, count := range hits {
		assert.InDelta(t, 45, count, 20, fault)
	}
}

func TestFullQueueDrops(t *testing.T) {
	for limit, want := range map[int]int{0: 50, 4000: 12} {
		s := newStage(t, cosim.Config{Link: cosim.Link{QueueBytes: limit}})
		port := s.openPort()
		for range 50 {
			require.NoError(t, port.Send(frame(1, 1000)))
		}
		s.settle()
		// The puppet drains 16 Gb/s of the 100 that come.
		assert.InDelta(t, want, len(s.delivered()), 1)
		overflows := 0
		for _, e := range s.all(cosim.FrameSent) {
			overflows += bits.OnesCount8(uint8(e.Fault & cosim.Overflow))
		}
		assert.Equal(t, 50, overflows+len(s.delivered()))
	}
}

func TestSixteenAdapters(t *testing.T) {
	s := newStage(t, cosim.Config{Nodes: cosim.MaxNodes})
	puppets := []puppet{s.a, s.b}
	for len(puppets) < cosim.MaxNodes {
		puppets = append(puppets, attach(t, s.client))
	}
	for i, p := range puppets {
		p.load(frame((i+5)%cosim.MaxNodes, 64))
		p.start(regSend, burst{beats: 8})
	}
	s.settle()
	require.Len(t, s.all(cosim.FrameDelivered), cosim.MaxNodes)
	for i, e := range s.all(cosim.FrameDelivered) {
		assert.Equal(t, (i+5)%cosim.MaxNodes, e.Port)
	}
	_, err := s.client.AttachNext()
	assert.ErrorIs(t, err, client.ErrNoFreeAdapter)
}

func TestOutsidePortsAreFloodedUntilLearned(t *testing.T) {
	s := newStage(t, cosim.Config{})
	peer, bystander := s.openPort(), s.openPort()
	toPeer := frame(40, 64)
	s.a.load(toPeer)
	s.a.start(regSend, burst{beats: 8})
	got, err := peer.Receive(t.Context())
	require.NoError(t, err)
	assert.Equal(t, toPeer, got)
	assert.Equal(t, [][]byte{toPeer}, bystander.Drain())

	fromPeer := frame(0, 15)
	copy(fromPeer[6:], toPeer[:6])
	require.NoError(t, peer.Send(fromPeer))
	s.settle()
	assert.Equal(t, fromPeer, s.last(cosim.FrameDelivered).Data)
	s.a.start(regSend, burst{beats: 8})
	s.settle()
	assert.Len(t, peer.Drain(), 1)
	assert.Empty(t, bystander.Drain())
	assert.Zero(t, s.Stats().Nodes[1].FramesReceived)

	assert.ErrorContains(t, peer.Send(make([]byte, 13)), "the frame has 13 bytes")
	require.NoError(t, peer.Close())
	assert.ErrorContains(t, peer.Send(fromPeer), "does not own port")
}

func TestUplinkCanAnswerFromDeliver(t *testing.T) {
	s := newStage(t, cosim.Config{})
	var uplink *cosim.Uplink
	uplink, err := s.Plug(func(received []byte) {
		copy(received, client.MAC(1))
		assert.NoError(t, uplink.Send(received))
	})
	require.NoError(t, err)
	s.a.load(frame(40, 64))
	s.a.start(regSend, burst{beats: 8})
	s.settle()
	assert.Equal(t, 1, s.last(cosim.FrameDelivered).Port)
	assert.Equal(t, uplink.Port(), s.last(cosim.FrameSent).Port)
	require.NoError(t, uplink.Close())
	assert.ErrorIs(t, uplink.Send(frame(1, 64)), net.ErrClosed)
}
