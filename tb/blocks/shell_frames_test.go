package blocks

import (
	"encoding/binary"
	"math/bits"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/internal/ethernet"
)

const shellBufferBytes = 1024

// roceFrame has random bytes, but for those that make it RoCE.
func (s *shellBench) roceFrame(size int) []byte {
	frame := make([]byte, max(size, 38))
	for i := range frame {
		frame[i] = byte(s.random.Uint32())
	}
	copy(frame[12:], []byte{0x08, 0x00, 0x45})
	frame[20], frame[21], frame[23] = frame[20]&0xc0, 0, 17
	binary.BigEndian.PutUint16(frame[36:], 4791)
	return frame[:size]
}

func (s *shellBench) otherFrame(size int) []byte {
	frame := s.roceFrame(size)
	frame[13] = 0x06
	return frame
}

// send queues a frame, and returns its beats. Lanes past its end hold junk or, for a runt, what would have made it RoCE.
func (st *shellStream) send(frame []byte) []transfer {
	first := len(st.transfers)
	for at := 0; at < len(frame); at += 8 {
		lanes := []byte{0xa5, 0xa5, 0xa5, 0xa5, 0xa5, 0xa5, 0xa5, 0xa5}
		copy(lanes, frame[at:cap(frame)])
		st.transfers = append(st.transfers, transfer{data: binary.LittleEndian.Uint64(lanes), keep: 1<<min(8, len(frame)-at) - 1})
	}
	st.transfers[len(st.transfers)-1].last = 1
	return st.transfers[first:]
}

// frames collects whole frames, and demands that they have no gaps. A reset makes it forget an unfinished one.
func (s *shellBench) frames(clock *shellClock, name string) (*[][]byte, *shellStream) {
	var whole [][]byte
	var frame []byte
	sink := s.sink(clock, name)
	clock.peers = append(clock.peers, func(wasReset bool) {
		if wasReset {
			frame = nil
		}
		require.True(s.t, frame == nil || s.get(name+"_valid") == 1, "a frame on %s has a gap", name)
		for _, beat := range sink.transfers {
			frame = append(frame, binary.LittleEndian.AppendUint64(nil, beat.data)[:bits.OnesCount64(beat.keep)]...)
			if beat.last == 1 {
				whole, frame = append(whole, frame), nil
			}
		}
		sink.transfers = nil
	})
	return &whole, sink
}

func (s *shellBench) drain(sources ...*shellStream) {
	s.t.Helper()
	for _, source := range sources {
		s.until("the shell to take all", func() bool { return len(source.transfers) == 0 })
	}
	s.run(3000)
}

// among returns those of the frames that are also in the list.
func among(frames, list [][]byte) [][]byte {
	return slices.DeleteFunc(slices.Clone(frames), func(frame []byte) bool {
		return !slices.ContainsFunc(list, func(other []byte) bool { return slices.Equal(frame, other) })
	})
}

func TestShellSortsFramesAndDropsBadOnes(t *testing.T) {
	onUnrelatedClocks(t, func(t *testing.T, s *shellBench) {
		mac, bad := s.source(s.rx, "rx"), s.count(s.rx, "rx_bad_pulse")
		roce, _ := s.frames(s.adapter, "adapter_rx")
		other, _ := s.frames(s.host, "pass_rx")
		var wantRoCE, wantOther [][]byte
		send := func(frame []byte, isRoCE bool) {
			if mac.send(frame); isRoCE {
				wantRoCE = append(wantRoCE, frame)
			} else {
				wantOther = append(wantOther, frame)
			}
			s.until("room", func() bool { return len(*roce)+len(*other)+4 > len(wantRoCE)+len(wantOther) })
		}
		for at := range 42 {
			frame := s.roceFrame(60 + at)
			frame[at] ^= 1 << (at % 6)
			send(frame, !slices.Contains([]int{12, 13, 14, 20, 21, 23, 36, 37}, at))
			send(s.roceFrame(1+at), 1+at >= 38)
			if at < 8 {
				send(ethernet.PlainPause(1).Frame([6]byte{2}), true)
				mac.send(s.roceFrame(64))[at].bad = 1
				mac.send(s.otherFrame(64))[at].bad = 1
			}
		}
		s.drain(mac)
		assert.Equal(t, wantRoCE, *roce)
		assert.Equal(t, wantOther, *other)
		assert.Equal(t, 16, *bad)
	})
}

func TestShellSortsTaggedAndIPv6Frames(t *testing.T) {
	tag, ipv4, ipv6 := []byte{0x81, 0x00, 0x60, 0x07}, make([]byte, 22), make([]byte, 42)
	copy(ipv4, []byte{0x08, 0x00, 0x45})
	copy(ipv6, []byte{0x86, 0xdd, 0x60})
	ipv4[11], ipv6[8] = 17, 17
	s := startShell(t, [4]float64{1, 0.619, 0.237, 0.171})
	mac := s.source(s.rx, "rx")
	roce, _ := s.frames(s.adapter, "adapter_rx")
	other, _ := s.frames(s.host, "pass_rx")
	send := func(frame []byte, isRoCE bool) {
		*roce, *other = nil, nil
		mac.send(frame)
		s.until("the frame", func() bool { return len(*roce)+len(*other) > 0 })
		require.Equal(t, [][]byte{frame}, *map[bool]*[][]byte{true: roce, false: other}[isRoCE])
	}
	frameOf := func(headers ...[]byte) []byte {
		return slices.Concat(make([]byte, 12), slices.Concat(headers...), []byte{0xc0, 0x00, 0x12, 0xb7}, make([]byte, 20))
	}
	for _, format := range []struct {
		frame    []byte
		deciding []int // the bytes whose bit 4 matters
	}{
		{frameOf(tag, ipv4), []int{12, 13, 16, 17, 18, 24, 25, 27, 40, 41}},
		{frameOf(ipv6), []int{12, 13, 14, 20, 56, 57}},
		{frameOf(tag, ipv6), []int{12, 13, 16, 17, 18, 24, 60, 61}},
	} {
		for at := range format.frame {
			frame := slices.Clone(format.frame)
			frame[at] ^= 1 << 4
			send(frame, !slices.Contains(format.deciding, at))
			send(format.frame[:1+at], at >= slices.Max(format.deciding))
		}
	}
	send(frameOf(tag, tag, ipv4), false)
	send(ethernet.PauseFor(1<<3, 1).Frame([6]byte{2}), true)
}

func TestShellLosesWholeFramesWithoutRoom(t *testing.T) {
	for name, adapterRate := range map[string]float64{"a slow adapter": 0.213, "a fast adapter": 1} {
		t.Run(name, func(t *testing.T) {
			s := startShell(t, [4]float64{adapterRate, 0.577, 0.941, 1})
			mac, lost, otherLost := s.source(s.rx, "rx"), s.count(s.rx, "rx_lost"), s.count(s.rx, "rx_pass_lost")
			roce, _ := s.frames(s.adapter, "adapter_rx")
			other, reader := s.frames(s.host, "pass_rx")
			mac.eagerness, reader.eagerness = 1, 0
			var sent, otherSent [][]byte
			for range 60 {
				sent, otherSent = append(sent, s.roceFrame(60+s.random.IntN(300))), append(otherSent, s.otherFrame(64))
				mac.send(sent[len(sent)-1])
				mac.send(otherSent[len(otherSent)-1])
			}
			s.drain(mac)
			assert.Equal(t, among(sent, *roce), *roce)
			assert.Len(t, *roce, len(sent)-*lost)
			assert.Equal(t, adapterRate < 1, *lost > 0, "%d are lost", *lost)

			reader.eagerness = 1
			s.drain()
			assert.Equal(t, otherSent[:shellBufferBytes/64], *other)
			assert.Len(t, *other, len(otherSent)-*otherLost)
		})
	}
}

func TestShellPadsAndSendsWithoutGaps(t *testing.T) {
	onUnrelatedClocks(t, func(t *testing.T, s *shellBench) {
		senders := []*shellStream{s.source(s.adapter, "adapter_tx"), s.source(s.host, "pass_tx")}
		lost := []*int{s.count(s.adapter, "tx_lost"), s.count(s.host, "tx_pass_lost")}
		sent, _ := s.frames(s.tx, "tx")
		var want [2][][]byte
		for i, sender := range senders {
			for _, size := range []int{14, 16, 17, 55, 56, 57, 59, 60, 61, 64, 65, shellBufferBytes, 42, shellBufferBytes + 1, 700, 3000, 700, 15} {
				frame := s.otherFrame(size)
				if sender.send(frame); size <= shellBufferBytes {
					want[i] = append(want[i], slices.Concat(frame, make([]byte, max(0, 60-size))))
				}
			}
		}
		s.drain(senders...)
		assert.Len(t, *sent, len(want[0])+len(want[1]))
		for i := range senders {
			assert.Equal(t, want[i], among(*sent, want[i]))
			assert.Equal(t, 2, *lost[i])
		}
	})
}

func TestShellSendersTakeTurnsAtFullRate(t *testing.T) {
	const frames, beats = 40, 8
	s := startShell(t, [4]float64{1, 1, 1, 1})
	senders := []*shellStream{s.source(s.adapter, "adapter_tx"), s.source(s.host, "pass_tx")}
	sent, mac := s.frames(s.tx, "tx")
	mac.eagerness, senders[0].eagerness, senders[1].eagerness = 0, 1, 1
	var want [][]byte
	for i := range frames {
		want = append(want, s.otherFrame(8*beats))
		senders[i%2].send(want[i])
	}
	s.settle()
	mac.eagerness = 1
	s.run(1 + frames*beats)
	assert.Equal(t, want, *sent)
}

// upset resets clocks at random, for short and long times, and lets one stand still meanwhile.
func (s *shellBench) upset() {
	for range 1 + s.random.IntN(3) {
		s.clocks()[s.random.IntN(4)].resets = 1 << (2 * s.random.IntN(3))
		s.run(s.random.IntN(20))
	}
	c := s.clocks()[s.random.IntN(4)]
	rate := c.rate
	c.rate = 0
	s.run(s.random.IntN(60))
	c.rate = rate
	s.run(s.random.IntN(400))
}

func TestShellKeepsFramesWholeThroughResets(t *testing.T) {
	onUnrelatedClocks(t, func(t *testing.T, s *shellBench) {
		mac := s.source(s.rx, "rx")
		sources := []*shellStream{mac, mac, s.source(s.adapter, "adapter_tx"), s.source(s.host, "pass_tx")}
		roce, _ := s.frames(s.adapter, "adapter_rx")
		other, _ := s.frames(s.host, "pass_rx")
		out, _ := s.frames(s.tx, "tx")
		var sent [4][][]byte
		send := func(i int) {
			frame := []func(int) []byte{s.roceFrame, s.otherFrame}[i%2](60 + s.random.IntN(200))
			sources[i].send(frame)
			sent[i] = append(sent[i], frame)
		}
		for range 40 {
			for i := range 3 * len(sources) {
				if len(sources[i%4].transfers) < 100 {
					send(i % 4)
				}
			}
			s.run(60 + s.random.IntN(150)) // until frames are leaving
			s.upset()
		}
		s.drain(sources...)
		for i := range sources {
			send(i)
		}
		s.drain(sources...)

		own, passed := among(*out, sent[2]), among(*out, sent[3])
		assert.Len(t, *out, len(own)+len(passed))
		for i, got := range [][][]byte{*roce, *other, own, passed} {
			require.Equal(t, among(sent[i], got), got, "way %d", i)
			require.Greater(t, len(got), 4)
			assert.Less(t, len(got), len(sent[i]), "no reset has met a frame on way %d", i)
			assert.Equal(t, sent[i][len(sent[i])-1], got[len(got)-1])
		}
	})
}
