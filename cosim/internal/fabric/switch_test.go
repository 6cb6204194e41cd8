package fabric

import (
	"bytes"
	"math/bits"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/cosim/internal/aim"
	"github.com/hcasim/hcasim/cosim/internal/clock"
	"github.com/hcasim/hcasim/internal/ethernet"
)

// At 100 Gb/s and 250 MHz, such a frame holds a wire for 20 cycles.
const frameBytes, frameCycles, delay = 1000 - ethernet.OverheadBytes, 20, 125

// bench is a switch with four adapters, and all that it has given out.
type bench struct {
	*Switch
	sent       []Sent
	deliveries []Delivery
}

func newBench(queueBytes int) *bench {
	b := &bench{Switch: New(Config{Clock: 250, Wire: Wire{Gbps: 100, Delay: delay}, QueueBytes: queueBytes, Seed: 1})}
	for adapter := range 4 {
		b.PlugAdapter(adapter, 64)
	}
	return b
}

func frameTo(to, from int) []byte {
	destination, source := ethernet.MAC(ethernet.Host(to)), ethernet.MAC(ethernet.Host(from))
	return slices.Concat(destination[:], source[:], make([]byte, frameBytes-12))
}

// send has a frame's last bit come in at a cycle.
func (b *bench) send(from, to int, cycle uint64) {
	b.Accept(from, cycle, b.config.Clock.Picoseconds(cycle-frameCycles), frameTo(to, from))
}

func (b *bench) advance(end uint64) {
	sent, deliveries := b.Advance(end)
	for _, frame := range sent {
		frame.Data = bytes.Clone(frame.Data)
		b.sent = append(b.sent, frame)
	}
	for _, frame := range deliveries {
		frame.Data = bytes.Clone(frame.Data)
		b.deliveries = append(b.deliveries, frame)
	}
}

func (b *bench) arrivals() (cycles []uint64) {
	for _, frame := range b.deliveries {
		cycles = append(cycles, frame.Cycle)
	}
	return cycles
}

func TestFramesWaitInTheQueueUntilTheirWireIsFree(t *testing.T) {
	b := newBench(0)
	for from := range 3 {
		b.send(from, 3, 100)
	}
	b.send(3, 0, 100)
	b.advance(101)
	assert.Equal(t, []uint64{100 + delay, 100 + delay}, b.arrivals(), "one for each port")
	assert.EqualValues(t, 120, b.Next())
	b.advance(140)
	assert.Len(t, b.deliveries, 3, "a frame left before its cycle")
	b.advance(141)
	assert.Equal(t, []uint64{120 + delay, 140 + delay}, b.arrivals()[2:])
	assert.Equal(t, uint64(clock.Never), b.Next())
}

func TestNarrowAdapterDrainsItsQueueSlowly(t *testing.T) {
	b := newBench(0)
	b.PlugAdapter(4, 8)
	b.send(0, 4, 100)
	b.send(1, 4, 100)
	b.advance(1000)
	assert.Equal(t, []uint64{100 + delay, 100 + frameBytes/8 + delay}, b.arrivals())
}

func TestFullQueueDropsTheTail(t *testing.T) {
	for limit, want := range map[int]int{1: 1, frameBytes - 1: 1, frameBytes: 2, 2 * frameBytes: 3} {
		b := newBench(limit)
		for from := range 3 {
			b.send(from, 3, 100)
		}
		b.advance(1000)
		assert.Len(t, b.deliveries, want, "with room for %d bytes", limit)
		for i, frame := range b.sent {
			assert.Equal(t, i >= want, frame.Fault == Overflow)
		}
	}
}

func TestUnplugLosesWhatWaitsForAPort(t *testing.T) {
	b := newBench(0)
	b.send(0, 3, 100)
	b.send(1, 3, 100)
	b.advance(101)
	b.Unplug(3, 101)
	b.PlugAdapter(3, 64)
	b.advance(1000)
	assert.Len(t, b.deliveries, 1)
}

func TestOutsidePortsArePacedFloodedAndLearned(t *testing.T) {
	b := newBench(0)
	peer, err := b.PlugOutside()
	require.NoError(t, err)
	bystander, err := b.PlugOutside()
	require.NoError(t, err)
	reached := func(send func()) (ports []int) {
		b.deliveries = nil
		send()
		b.advance(b.Next() + 1000)
		for _, frame := range b.deliveries {
			ports = append(ports, frame.Port)
		}
		return ports
	}
	assert.Equal(t, []int{peer, bystander}, reached(func() { b.send(0, 40, 100) }))
	assert.Equal(t, []int{0, 1, 2, 3, bystander}, reached(func() { b.Offer(peer, 2000, frameTo(41, 40)) }))
	assert.Equal(t, []int{peer}, reached(func() { b.send(0, 40, 4000) }))
	reached(func() {
		b.Offer(peer, 6000, frameTo(0, 40))
		b.Offer(peer, 6000, frameTo(1, 40))
	})
	assert.Equal(t, []uint64{6020 + delay, 6040 + delay}, b.arrivals())
	b.Unplug(peer, 7500)
	assert.Equal(t, []int{bystander}, reached(func() { b.send(0, 40, 8000) }))

	for err == nil {
		_, err = b.PlugOutside()
	}
	assert.Len(t, b.ports, 4+maxOutsidePorts)
}

func TestAimedFaults(t *testing.T) {
	for fault, want := range map[Fault][]uint64{
		Drop:      {100 + delay, 300 + delay},
		Duplicate: {100 + delay, 200 + delay, 220 + delay, 300 + delay},
		Delay:     {100 + delay, 450 + delay, 300 + delay},
		Corrupt:   {100 + delay, 200 + delay, 300 + delay},
	} {
		b := newBench(0)
		b.AddFault(AimedFault{Aim: aim.Aim{Skip: 1, Count: 1}, Fault: fault, Delay: time.Microsecond})
		for i := range uint64(3) {
			b.send(0, 1, 100*(i+1))
		}
		b.advance(1000)
		assert.Equal(t, want, b.arrivals())
		assert.Equal(t, []Fault{0, fault, 0}, []Fault{b.sent[0].Fault, b.sent[1].Fault, b.sent[2].Fault})
		flipped := 0
		for _, frame := range b.deliveries {
			for i, sent := range b.sent[frame.Serial-1].Data {
				flipped += bits.OnesCount8(sent ^ frame.Data[i])
			}
		}
		assert.Equal(t, bits.OnesCount8(uint8(fault&Corrupt)), flipped)
	}
}

func TestWindowsChangeNothing(t *testing.T) {
	run := func(window uint64) *bench {
		b, dice := newBench(3000), rand.New(rand.NewPCG(2, 2))
		b.SetChances(Chances{Drop: 0.1, Duplicate: 0.1, Reorder: 0.1, Corrupt: 0.1})
		for cycle := uint64(frameCycles); cycle < 5000; cycle++ {
			if dice.IntN(15) == 0 {
				b.send(1+dice.IntN(3), 0, cycle)
			}
			if cycle%window == 0 {
				b.advance(cycle + 1)
			}
		}
		b.advance(10000)
		return b
	}
	each, few := run(1), run(delay)
	assert.True(t, slices.ContainsFunc(each.sent, func(frame Sent) bool { return frame.Fault&Overflow != 0 }))
	assert.Equal(t, each.sent, few.sent)
	assert.Equal(t, each.deliveries, few.deliveries)
}
