package fabric

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/cosim/internal/clock"
	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/internal/ethernet"
)

const testQueue = 64 << 10

func congested(change func(*Config)) *bench {
	config := Config{Clock: 250, Wire: Wire{Gbps: 100, Delay: delay}, QueueBytes: testQueue, Adapters: 4, Seed: 1}
	change(&config)
	b := &bench{Switch: New(config)}
	for adapter := range config.Adapters {
		b.PlugAdapter(adapter, 64)
	}
	return b
}

func packetTo(to int, trafficClass uint8, ipv6 bool) []byte {
	f := roce.Frame{DstMAC: ethernet.MAC(ethernet.Host(to)), SrcIP: netip.MustParseAddr("192.0.2.1"), TOS: trafficClass, Payload: make([]byte, 916)}
	if ipv6 {
		f.SrcIP, f.Tagged, f.Payload = netip.MustParseAddr("2001:db8::1"), true, f.Payload[24:]
	}
	f.DstIP = f.SrcIP
	return f.Encode()
}

func (b *bench) give(from int, cycle uint64, frame []byte) {
	b.Accept(from, cycle, b.config.Clock.Picoseconds(cycle-frameCycles), frame)
}

// incast has the other adapters send to the first at the full rate, and stop when a pause frame reaches them.
// It returns the most that has waited for that port.
func (b *bench) incast(cycles, window uint64, frame []byte) (deepest int) {
	pausedUntil, seen := make([]uint64, b.config.Adapters), 0
	var pauses []Delivery
	b.config.ReportDepths = true
	for cycle := uint64(frameCycles); cycle < cycles; cycle++ {
		for ; len(pauses) > 0 && pauses[0].Cycle <= cycle; pauses = pauses[1:] {
			pause, _ := ethernet.DecodePause(pauses[0].Data)
			pausedUntil[pauses[0].Port] = cycle + b.config.Clock.CycleAt(b.config.Wire.PauseTime(pause.Quanta[ethernet.Priority(frame)]))
		}
		for from := 1; from < len(pausedUntil) && cycle%frameCycles == 0; from++ {
			if cycle >= pausedUntil[from] {
				b.give(from, cycle, frame)
			}
		}
		if cycle%window != 0 && cycle != cycles-1 {
			continue
		}
		b.advance(cycle + 1)
		b.Depths(cycle+1, func(d Depth) { deepest = max(deepest, d.Bytes) })
		for ; seen < len(b.deliveries); seen++ {
			if b.deliveries[seen].Own {
				pauses = append(pauses, b.deliveries[seen])
			}
		}
	}
	return deepest
}

func (b *bench) deliveredTo(port int) (frames []Delivery) {
	for _, frame := range b.deliveries {
		if frame.Port == port {
			frames = append(frames, frame)
		}
	}
	return frames
}

func TestPausesKeepAnIncastLosslessAndItsWireBusy(t *testing.T) {
	const cycles = 20_000
	for name, change := range map[string]func(*Config){
		"PFC":                       func(c *Config) { c.PFC = true },
		"plain":                     func(c *Config) { c.Pause = true },
		"more than the queue holds": func(c *Config) { c.PFC, c.Adapters = true, 16 },
	} {
		b := congested(change)
		deepest := b.incast(cycles, 1, packetTo(0, 3<<5, false))
		for _, frame := range b.sent {
			require.Zero(t, frame.Fault, name)
		}
		assert.InDelta(t, cycles/frameCycles, len(b.deliveredTo(0)), 5, name)
		assert.Greater(t, deepest, b.thresholds.Pause, name)
		assert.Equal(t, b.config.Adapters == 4, deepest <= testQueue, name)

		pause, ok := ethernet.DecodePause(b.deliveredTo(1)[0].Data)
		require.True(t, ok, name)
		if b.config.PFC {
			assert.Equal(t, ethernet.PauseFor(1<<3, ethernet.LongestPause), pause, name)
		} else {
			assert.Equal(t, ethernet.PlainPause(ethernet.LongestPause), pause, name)
		}
	}
}

func TestASenderThatIgnoresPausesLosesFrames(t *testing.T) {
	b := congested(func(c *Config) { c.PFC = true })
	for i := range uint64(300) {
		b.give(1, 100+i*frameCycles, packetTo(0, 0, false))
		b.give(2, 100+i*frameCycles, packetTo(0, 0, false))
	}
	b.advance(100_000)
	assert.Less(t, len(b.deliveredTo(0)), 500)
	assert.Equal(t, uint64(clock.Never), b.Next(), "a pause is renewed for ever")
}

func TestTheSwitchObeysAPauseForItsPriorityAndTime(t *testing.T) {
	b := congested(func(c *Config) { c.PFC = true })
	b.give(0, 100, ethernet.PauseFor(1<<3, 1000).Frame([6]byte{2}))
	b.give(0, 110, ethernet.PlainPause(5000).Frame([6]byte{2}))
	b.give(1, 200, packetTo(0, 3<<5, false))
	b.give(1, 300, packetTo(0, 4<<5, false))
	b.advance(10_000)
	assert.Equal(t, []uint64{300 + delay, 100 + 1280 + delay}, b.arrivals())
}

func TestALongPauseIsRenewedAndEndsWithItsCause(t *testing.T) {
	b := congested(func(c *Config) { c.PFC, c.Wires = true, map[int]Wire{0: {Gbps: 0.1, Delay: delay}} })
	for i := range uint64(40) {
		b.give(1, 100+i*frameCycles, packetTo(0, 0, false))
	}
	b.advance(100_000)
	require.Len(t, b.deliveredTo(1), 3, "one each 168 µs")
	b.Unplug(0, 100_000)
	b.advance(200_000)
	pause, _ := ethernet.DecodePause(b.deliveredTo(1)[3].Data)
	assert.Equal(t, ethernet.PauseFor(1, 0), pause)
	assert.Equal(t, uint64(clock.Never), b.Next())
}

func TestOnlyADeepQueueMarksAndOnlyWhatMayBeMarked(t *testing.T) {
	for _, ipv6 := range []bool{false, true} {
		for _, ecn := range []uint8{ethernet.NotECT, ethernet.ECT0, 0b01} {
			b := congested(func(c *Config) { c.ECN = true })
			b.incast(1000, 1, packetTo(0, 0xfc|ecn, ipv6))
			b.advance(10_000)
			var classes []uint8
			for _, frame := range b.deliveries {
				f, err := roce.Decode(frame.Data)
				require.NoError(t, err, "the checksum and the ICRC must hold")
				classes = append(classes, f.TOS)
			}
			deep := 0xfc | ecn
			if ecn != ethernet.NotECT {
				deep |= ethernet.CE
			}
			assert.Equal(t, []uint8{0xfc | ecn, deep, 0xfc | ecn}, []uint8{classes[0], classes[len(classes)/2], classes[len(classes)-1]})
		}
	}
}

func TestEverySenderOfALossyIncastGetsSomeFramesThrough(t *testing.T) {
	b := congested(func(c *Config) { c.ECN = true })
	b.incast(20_000, 1, packetTo(0, ethernet.ECT0, false))
	var passed [4]int
	for _, frame := range b.sent {
		if frame.Fault == 0 {
			passed[frame.Port]++
		}
	}
	assert.InEpsilon(t, passed[1], passed[3], 0.25)
}

func TestTheChanceOfAMarkRisesWithTheDepth(t *testing.T) {
	const draws = 100_000
	s, p := congested(func(*Config) {}), &port{markDice: rand.New(rand.NewPCG(1, 1))}
	limits := s.thresholds
	for depth, want := range map[int]float64{limits.MarkSome: 0, (limits.MarkSome + limits.MarkAll) / 2: markChance / 2, limits.MarkAll: 1} {
		marked := 0
		for range draws {
			if s.marks(p, depth) {
				marked++
			}
		}
		assert.InDelta(t, want*draws, marked, 100, "at %d bytes", depth)
	}
}

func TestWindowsChangeNoPauseAndNoMark(t *testing.T) {
	for _, wires := range []map[int]Wire{nil, {1: {Gbps: 10, Delay: delay}}} {
		run := func(window uint64) *bench {
			b := congested(func(c *Config) { c.PFC, c.ECN, c.Wires = true, true, wires })
			b.incast(10_000, window, packetTo(0, ethernet.ECT0, false))
			return b
		}
		each, few := run(1), run(delay)
		assert.Equal(t, each.sent, few.sent)
		assert.Equal(t, each.deliveries, few.deliveries)
	}
}

func TestEachWireHasItsOwnRateAndDelay(t *testing.T) {
	b := congested(func(c *Config) { c.Wires = map[int]Wire{0: {Gbps: 25, Delay: 1000}} })
	for _, to := range []int{0, 1} {
		b.send(2, to, 100)
		b.send(3, to, 100)
	}
	b.advance(10_000)
	assert.ElementsMatch(t, []uint64{100 + 1000, 100 + 4*frameCycles + 1000, 100 + delay, 100 + frameCycles + delay}, b.arrivals())
}

// flood has the other adapters send to the first at the full rate, each frame at one of these priorities that is not paused.
func (b *bench) flood(from, until uint64, priorities ...uint8) {
	dice := rand.New(rand.NewPCG(1, 1))
	for cycle := from; cycle < until; cycle += frameCycles {
		paused := make([][ethernet.Priorities]bool, b.config.Adapters)
		for _, frame := range b.deliveries {
			if frame.Own && frame.Cycle <= cycle {
				pause, _ := ethernet.DecodePause(frame.Data)
				for priority, quanta := range pause.Quanta {
					if pause.Covers(priority) {
						paused[frame.Port][priority] = quanta != 0
					}
				}
			}
		}
		for sender := 1; sender < len(paused); sender++ {
			if open := slices.DeleteFunc(slices.Clone(priorities), func(p uint8) bool { return paused[sender][p] }); len(open) > 0 {
				b.give(sender, cycle, packetTo(0, open[dice.IntN(len(open))]<<5, false))
			}
		}
		b.advance(cycle + 1)
	}
}

func (b *bench) lost() (frames int) {
	for _, frame := range b.sent {
		if frame.Fault != 0 {
			frames++
		}
	}
	return frames
}

func TestAnIncastAtManyPrioritiesLosesNothing(t *testing.T) {
	const cycles = 20_000
	for _, adapters := range []int{4, 16} {
		b := congested(func(c *Config) { c.PFC, c.Adapters = true, adapters })
		b.flood(100, cycles, 0, 1, 2, 3, 4, 5, 6, 7)
		assert.Zero(t, b.lost(), "%d adapters", adapters)
		assert.InDelta(t, cycles/frameCycles, len(b.deliveredTo(0)), 10)
	}
}

func TestAPausedPriorityThatFillsTheQueueStopsNoOther(t *testing.T) {
	b := congested(func(c *Config) { c.PFC, c.Adapters = true, 16 })
	b.give(0, 100, ethernet.PauseFor(1<<3, ethernet.LongestPause).Frame([6]byte{2}))
	b.flood(200, 2000, 3)
	require.Greater(t, b.port(0).egress.bytes, testQueue)
	b.flood(2000, 20_000, 5)
	assert.Zero(t, b.lost())
	assert.Greater(t, len(b.deliveredTo(0)), 18_000/frameCycles*3/4)
}

// A MAC takes a frame's beats at once, however long its bits then need on the wire.
func TestAFrameOnASlowWireHoldsUpNoneThatIsWholeBeforeIt(t *testing.T) {
	const slowCycles = 100 * frameCycles
	b := congested(func(c *Config) { c.Wires = map[int]Wire{1: {Gbps: 1, Delay: delay}} })
	b.send(1, 0, 100)
	b.send(2, 0, 200)
	b.send(2, 0, 5000)
	b.advance(10_000)
	assert.Equal(t, []uint64{200 + delay, 100 + slowCycles - 2*frameCycles + delay, 5000 + delay}, b.arrivals())
}
