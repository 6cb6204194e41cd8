package cosim_test

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/cosim/client"
	"github.com/hcasim/hcasim/hca"
)

// eachMemory runs a test with both kinds of host memory.
func eachMemory(t *testing.T, test func(*testing.T, *stage)) {
	for name, messages := range map[string]bool{"shared": false, "messages": true} {
		t.Run(name, func(t *testing.T) { test(t, newStage(t, cosim.Config{MessageMemory: messages})) })
	}
}

// foreign returns a page that is not from Alloc.
func foreign(t *testing.T) []byte {
	page, err := unix.Mmap(-1, 0, os.Getpagesize(), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, unix.Munmap(page)) })
	return page
}

func TestHostLatencies(t *testing.T) {
	for name, oneWay := range map[string]time.Duration{"pcie": 252, "pcix": 500} {
		host, err := cosim.HostPreset(name)
		require.NoError(t, err)
		s := newStage(t, cosim.Config{Host: host})
		_, address := s.a.alloc(8, hca.Data)
		s.a.start(regRead, burst{address: address, beats: 1})
		s.a.start(regWrite, burst{address: address, beats: 1})
		s.settle()

		doorbell, read := s.all(cosim.RegisterWrite)[0], s.last(cosim.ReadDone)
		assert.Equal(t, oneWay, doorbell.Time-doorbell.Start)
		assert.Equal(t, host.ReadLatency, read.Time-read.Start)
		assert.Equal(t, oneWay, s.last(cosim.WriteLanded).Time-s.last(cosim.WriteIssued).Time)
		assert.Greater(t, s.last(cosim.WriteAnswered).Time, s.last(cosim.WriteLanded).Time)

		before := s.Now()
		assert.Equal(t, address, s.a.get(regAddress))
		assert.InDelta(t, 2*oneWay, s.Now()-before, 8)
	}
}

func TestWaitEndsInTheCycleOfAWatchedWrite(t *testing.T) {
	eachMemory(t, func(t *testing.T, s *stage) {
		s.b.load(pattern(64))
		ring, address := s.b.alloc(64, hca.Watched)
		s.b.start(regWrite, burst{address: address, beats: 8})
		require.NoError(t, s.a.Wait(t.Context(), func() bool { return ring[63] != 0 }))
		assert.Equal(t, pattern(64), ring)
		assert.True(t, s.last(cosim.WriteLanded).Watched)
		assert.Equal(t, s.last(cosim.WriteLanded).Time+4, s.client.Now())
	})
}

func TestAnyMemoryCanBeMapped(t *testing.T) {
	s := newStage(t, cosim.Config{})
	page := foreign(t)
	source, target := page[8:72], page[1000:1064]
	copy(source, pattern(64))
	from, err := s.a.Map(source)
	require.NoError(t, err)
	to, err := s.a.Map(target)
	require.NoError(t, err)
	assert.EqualValues(t, 1000, to%4096)

	s.a.start(regRead, burst{address: from, beats: 8})
	s.settle()
	s.a.start(regWrite, burst{address: to, beats: 8})
	s.settle()
	assert.Equal(t, pattern(64), target)

	clear(target)
	require.NoError(t, s.a.Unmap(to))
	s.a.start(regWrite, burst{address: to, beats: 8})
	s.settle()
	assert.Equal(t, make([]byte, 64), target)
	assert.ErrorContains(t, s.a.Unmap(to), "already released")
	assert.ErrorContains(t, s.a.Free(from), "not from Alloc")
}

func TestAllocatedMemoryIsZeroAndOutlivesFreeWhileMapped(t *testing.T) {
	s := newStage(t, cosim.Config{})
	memory, address := s.a.alloc(4096, hca.Data)
	assert.Equal(t, make([]byte, 4096), memory)
	copy(memory, pattern(4096))
	alias, err := s.a.Map(memory[16:32])
	require.NoError(t, err)
	require.NoError(t, s.a.Free(address))

	s.a.start(regRead, burst{address: alias, beats: 2})
	s.settle()
	assert.Equal(t, pattern(32)[16:], s.last(cosim.ReadDone).Data)

	require.NoError(t, s.a.Unmap(alias))
	assert.Equal(t, make([]byte, 4096), memory)
	_, err = s.a.Map(memory)
	assert.ErrorContains(t, err, "after it was freed")
	_, _, err = s.a.Alloc(-1, hca.Data)
	assert.ErrorContains(t, err, "cannot allocate -1 bytes")
}

func TestOnlyStrobedBytesAreWritten(t *testing.T) {
	eachMemory(t, func(t *testing.T, s *stage) {
		s.a.load(pattern(16))
		memory, address := s.a.alloc(16, hca.Data)
		s.a.start(regWrite, burst{address: address, beats: 2, holes: 0b1001_1001})
		s.settle()
		assert.Equal(t, []byte{0, 2, 3, 0, 0, 6, 7, 0, 0, 10, 11, 0, 0, 14, 15, 0}, memory)
		write := s.last(cosim.WriteLanded)
		assert.Equal(t, address+1, write.Address)
		assert.Equal(t, []byte{1, 1, 0, 0, 1, 1, 0, 0, 1, 1, 0, 0, 1, 1}, write.Strobes)
	})
}

func TestEdgesOfAMapping(t *testing.T) {
	// The mapping is bytes 10 to 19 of its page.
	for _, c := range []struct {
		register  uint32
		burst     burst
		strayFrom uint64
	}{
		{regRead, burst{address: 8, beats: 2}, 0},
		{regRead, burst{address: 19, beats: 1}, 0},
		{regRead, burst{address: 7, beats: 2}, 7},
		{regRead, burst{address: 16, beats: 2}, 20},
		{regRead, burst{address: 4096, beats: 1}, 4096},
		{regWrite, burst{address: 8, beats: 1, holes: 0b11}, 0},
		{regWrite, burst{address: 8, beats: 1, holes: 0b01}, 9},
		{regWrite, burst{address: 16, beats: 1, holes: 0xf0}, 0},
		{regWrite, burst{address: 16, beats: 1, holes: 0xe0}, 20},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			eachMemory(t, func(t *testing.T, s *stage) {
				s.a.load(pattern(16))
				memory, _ := s.a.alloc(32, hca.Data)
				address, err := s.a.Map(memory[10:20])
				require.NoError(t, err)
				b, page := c.burst, address-10
				b.address += page
				s.a.start(c.register, b)
				s.settle()
				if c.strayFrom == 0 {
					assert.Zero(t, s.a.get(regErrors))
					assert.Empty(t, s.StrayAccesses())
					return
				}
				assert.EqualValues(t, 1, s.a.get(regErrors))
				require.Len(t, s.StrayAccesses(), 1)
				assert.Contains(t, s.StrayAccesses()[0].String(), fmt.Sprintf("unmapped address %#x", page+c.strayFrom))
				assert.Equal(t, make([]byte, 32), memory)
			})
		})
	}
}

func TestInaccessiblePageIsReportedAndKillsNobody(t *testing.T) {
	s := newStage(t, cosim.Config{})
	page := foreign(t)
	address, err := s.a.Map(page)
	require.NoError(t, err)
	require.NoError(t, unix.Mprotect(page, unix.PROT_NONE))
	s.a.start(regRead, burst{address: address, beats: 1})
	s.a.start(regWrite, burst{address: address, beats: 1})
	s.settle()
	assert.True(t, s.last(cosim.ReadDone).Failed)
	assert.Len(t, s.StrayAccesses(), 2)
}

func TestAimedBusError(t *testing.T) {
	s := newStage(t, cosim.Config{})
	s.a.load(pattern(8))
	memory, address := s.a.alloc(64, hca.Data)
	require.NoError(t, s.AddDMAFault(cosim.DMAFault{
		Direction: cosim.Writes, Address: address + 16, Length: 48, Skip: 1, Count: 2, Error: true,
	}))
	for offset := uint64(0); offset < 48; offset += 8 {
		s.a.start(regWrite, burst{address: address + offset, beats: 1})
	}
	s.settle()
	good := pattern(8)
	assert.Equal(t, slices.Concat(good, good, good, make([]byte, 16), good), memory[:48])
	assert.EqualValues(t, 2, s.a.get(regErrors))
	assert.Empty(t, s.StrayAccesses())
}

func TestAimedDelayHoldsOnlyItsID(t *testing.T) {
	s := newStage(t, cosim.Config{})
	_, address := s.a.alloc(8, hca.Data)
	require.NoError(t, s.AddDMAFault(cosim.DMAFault{IDs: []int{1}, Delay: time.Second}))
	for _, id := range []int{0, 1, 1, 2} {
		s.a.start(regRead, burst{address: address, beats: 1, id: id})
	}
	s.settle()
	var order []uint64
	for _, read := range s.all(cosim.ReadDone) {
		order = append(order, read.Serial)
		assert.Equal(t, read.ID == 1, read.Time > time.Second)
	}
	assert.Equal(t, []uint64{1, 4, 2, 3}, order)
}

// exercise keeps every port of two puppets busy, with idle stretches between.
func exercise(t *testing.T, config cosim.Config) (events []cosim.Event, pcap []byte) {
	var capture bytes.Buffer
	config.Pcap, config.Host.Stall = &capture, 0.4
	config.Link.Faults = cosim.LinkFaults{Drop: 0.1, Duplicate: 0.1, Reorder: 0.3, Corrupt: 0.1}
	s := newStage(t, config)
	for index, p := range []puppet{s.a, s.b} {
		memory, address := p.alloc(128, hca.Watched)
		copy(memory, frame(1-index, 128))
		p.load(memory)
		for i := range 40 {
			p.start(regWrite, burst{address: address, beats: 16, id: i % 2})
			p.start(regSend, burst{beats: 2 + i%14})
		}
		require.NoError(t, p.Yield())
		p.set(regAlarm, 30_000)
	}
	s.settle()
	_, address := s.a.alloc(128, hca.Data)
	for i := range 40 {
		s.a.start(regRead, burst{address: address, beats: 16, id: i % 4})
	}
	s.settle()
	require.NoError(t, s.Close())
	return s.all(), capture.Bytes()
}

func TestOnlyTheSeedChangesARun(t *testing.T) {
	events, pcap := exercise(t, cosim.Config{Seed: 7})
	assert.True(t, slices.IsSortedFunc(events, func(a, b cosim.Event) int { return int(a.Time - b.Time) }))
	for name, config := range map[string]cosim.Config{
		"again":          {Seed: 7},
		"message memory": {Seed: 7, MessageMemory: true},
		"no skipping":    {Seed: 7, NoSkip: true},
		"random init":    {Seed: 7, RandomInit: true},
		"two threads":    {Seed: 7, Threads: 2},
	} {
		otherEvents, otherPcap := exercise(t, config)
		assert.Equal(t, events, otherEvents, name)
		assert.Equal(t, pcap, otherPcap, name)
	}
	_, otherPcap := exercise(t, cosim.Config{Seed: 8})
	assert.NotEqual(t, pcap, otherPcap)
}

func TestStallsReorderAcrossIDsOnly(t *testing.T) {
	events, _ := exercise(t, cosim.Config{Seed: 1})
	for _, kind := range []cosim.EventKind{cosim.ReadDone, cosim.WriteLanded} {
		var latest uint64
		latestOfID, overtaken := map[int]uint64{}, 0
		for _, e := range events {
			if e.Kind != kind || e.Port != 0 {
				continue
			}
			assert.Greater(t, e.Serial, latestOfID[e.ID])
			if e.Serial < latest {
				overtaken++
			}
			latest, latestOfID[e.ID] = max(latest, e.Serial), e.Serial
		}
		assert.Positive(t, overtaken, kind)
	}
}

func TestRandomInitFollowsTheSeed(t *testing.T) {
	junk := func(config cosim.Config) uint64 { return newStage(t, config).b.get(regUnreset) }
	assert.Zero(t, junk(cosim.Config{Seed: 1}))
	first := junk(cosim.Config{Seed: 1, RandomInit: true})
	assert.Equal(t, first, junk(cosim.Config{Seed: 1, RandomInit: true}))
	assert.NotEqual(t, first, junk(cosim.Config{Seed: 2, RandomInit: true}))
}

func TestBrokenBusRulesReachTheCaller(t *testing.T) {
	for _, c := range []struct {
		vice     uint64
		register uint32
		burst    burst
		want     string
	}{
		{dropValid, regRead, burst{beats: 1}, "m_axi_ar: valid fell before ready"},
		{moveAddress, regRead, burst{beats: 1}, "m_axi_ar: the payload changed"},
		{narrowBeats, regRead, burst{beats: 1}, "m_axi_ar: the beats are not of full width"},
		{fixedBurst, regWrite, burst{beats: 1}, "m_axi_aw: the burst type is not INCR"},
		{0, regRead, burst{address: 4095, beats: 2}, "m_axi_ar: the burst crosses a 4 KiB boundary"},
		{0, regWrite, burst{address: 4088, beats: 2}, "m_axi_aw: the burst crosses a 4 KiB boundary"},
		{0, regWrite, burst{address: 1, beats: 1}, "m_axi_w: a strobe is set below awaddr"},
		{earlyLast, regWrite, burst{beats: 2}, "m_axi_w: wlast does not match awlen"},
		{frameGap, regSend, burst{beats: 4}, "m_axis: there is a gap in a frame"},
		{keepHole, regSend, burst{beats: 4}, "m_axis: tkeep is empty or has holes"},
		{0, regSend, burst{beats: 1}, "m_axis: a frame is shorter than an Ethernet header"},
		{extraResponse, regRead, burst{beats: 1}, "s_axil_b: a response came without a write"},
		{extraData, regRead, burst{beats: 1}, "s_axil_r: data came without a read"},
		{failAssertion, regRead, burst{beats: 1}, "the puppet was told to fail"},
		{failAssertion, regRead, burst{beats: 1}, puppetRTL + "/hca_top.sv:"},
	} {
		t.Run(c.want, func(t *testing.T) {
			s := newStage(t, cosim.Config{Host: cosim.Host{Stall: 0.5}})
			s.b.set(regVice, c.vice)
			for range 20 {
				s.b.start(c.register, c.burst)
			}
			err := s.waitForever()
			require.ErrorIs(t, err, client.ErrRTL)
			assert.ErrorContains(t, err, "b at ")
			assert.ErrorContains(t, err, c.want)
			<-s.Done()
			assert.EqualError(t, s.Err(), err.Error())
			assert.ErrorIs(t, s.a.WriteRegister(regAddress, 0), client.ErrRTL)
		})
	}
}

func TestNoSkipCatchesFalseIdle(t *testing.T) {
	s := newStage(t, cosim.Config{NoSkip: true})
	s.a.set(regVice, lieAboutIdle)
	assert.ErrorContains(t, s.a.Sleep(t.Context(), time.Millisecond), "idle_o: an output changed")
}
