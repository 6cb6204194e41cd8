// Package fabric is the Ethernet switch between adapters and outside peers. It
// takes frames and port numbers, and gives deliveries. Times are cycles unless
// they say picoseconds.
package fabric

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/hcasim/hcasim/cosim/internal/agenda"
	"github.com/hcasim/hcasim/cosim/internal/clock"
	"github.com/hcasim/hcasim/internal/ethernet"
)

const (
	// FirstOutsidePort follows the numbers that adapters can have.
	FirstOutsidePort = 16
	// LargestQueue is what "without loss" comes to.
	LargestQueue = 1 << 30

	maxOutsidePorts = 64
	maxLearned      = 4096
)

// Config describes the way from any port to any other.
type Config struct {
	Clock clock.MHz
	Gbps  float64
	// Delay is the time from leaving an egress queue to arriving.
	Delay uint64
	// QueueBytes limits each egress queue; 0 means LargestQueue.
	QueueBytes int
	Seed       uint64
}

// Sent is a frame as it came into the switch, with what then befell it.
type Sent struct {
	Port int
	// Its last beat came in Cycle, and its first bit was on the wire at Start picoseconds.
	Cycle, Start uint64
	Serial       uint64
	Data         []byte
	Fault        Fault
	// Held is for how long the Delay fault holds it.
	Held uint64
}

// Delivery is a frame whose first beat reaches Port in Cycle, as the faults left it.
type Delivery struct {
	Port          int
	Cycle, Serial uint64
	Data          []byte
}

// Switch stores and forwards, with a queue for each way out.
type Switch struct {
	config  Config
	chances Chances
	aimed   []*AimedFault

	// ports are those plugged in, in order of number.
	ports       []*port
	dice        [FirstOutsidePort]*rand.Rand
	outsideUsed int
	learned     map[[6]byte]*port

	incoming agenda.Agenda[Sent]
	frames   uint64

	// What Advance returns, and the memory of frames that are done with.
	sent       []Sent
	deliveries []Delivery
	spare      [][]byte
}

type port struct {
	number int
	// beatBytes is how much an adapter takes in a cycle; 0 for an outside port.
	beatBytes int
	dice      *rand.Rand
	// sendFree is when an outside port's wire to the switch comes free, in picoseconds.
	sendFree uint64
	egress   queue
}

func (p *port) outside() bool { return p.number >= FirstOutsidePort }

// New returns a switch with nothing plugged in.
func New(config Config) *Switch {
	config.QueueBytes = cmp.Or(config.QueueBytes, LargestQueue)
	s := &Switch{config: config, learned: map[[6]byte]*port{}}
	for number := range s.dice {
		s.dice[number] = s.newDice(number)
	}
	return s
}

func (s *Switch) newDice(port int) *rand.Rand {
	return rand.New(rand.NewPCG(s.config.Seed, uint64(port)<<32|2))
}

func (s *Switch) find(number int) (index int, found bool) {
	return slices.BinarySearchFunc(s.ports, number, func(p *port, number int) int { return p.number - number })
}

func (s *Switch) port(number int) *port {
	if i, found := s.find(number); found {
		return s.ports[i]
	}
	return nil
}

// PlugAdapter brings up the port of the adapter with this index.
func (s *Switch) PlugAdapter(index, beatBytes int) {
	place, _ := s.find(index)
	s.ports = slices.Insert(s.ports, place, &port{number: index, beatBytes: beatBytes, dice: s.dice[index]})
}

// PlugOutside adds a port for any other peer, and returns its number. Numbers are not reused.
func (s *Switch) PlugOutside() (int, error) {
	if adapters, _ := s.find(FirstOutsidePort); len(s.ports)-adapters == maxOutsidePorts {
		return 0, fmt.Errorf("the switch has no more than %d outside ports", maxOutsidePorts)
	}
	number := FirstOutsidePort + s.outsideUsed
	s.outsideUsed++
	s.ports = append(s.ports, &port{number: number, dice: s.newDice(number)})
	return number, nil
}

// Unplug takes a port down, with the frames that wait for it or are still coming from it.
func (s *Switch) Unplug(number int) {
	s.ports = slices.DeleteFunc(s.ports, func(p *port) bool { return p.number == number })
	maps.DeleteFunc(s.learned, func(_ [6]byte, p *port) bool { return p.number == number })
	s.incoming.Remove(func(frame Sent) bool { return frame.Port == number })
}

// Accept copies a frame that an adapter's MAC has paced: its last beat came in
// cycle, and its first bit was on the wire at start picoseconds.
func (s *Switch) Accept(from int, cycle, start uint64, frame []byte) {
	s.incoming.Add(cycle, Sent{Port: from, Cycle: cycle, Start: start, Data: s.clone(frame)})
}

// Offer copies a frame from an outside port, whose wire takes it in cycle or as
// soon after as it is free. A port that is not plugged in loses it.
func (s *Switch) Offer(from int, cycle uint64, frame []byte) {
	if p := s.port(from); p != nil {
		start := max(p.sendFree, s.config.Clock.Picoseconds(cycle))
		p.sendFree = start + s.wireTime(len(frame))
		s.Accept(from, s.config.Clock.CycleAt(p.sendFree), start, frame)
	}
}

// Next returns the first cycle in which a frame comes in or leaves a queue.
func (s *Switch) Next() uint64 {
	next := s.incoming.Next()
	for _, p := range s.ports {
		if start, waits := p.egress.next(); waits {
			next = min(next, s.config.Clock.CycleAt(start))
		}
	}
	return next
}

// Advance does what falls in the cycles before end. No delivery is due less than
// Config.Delay after the cycle that gave it. The results are valid until the next call.
func (s *Switch) Advance(end uint64) ([]Sent, []Delivery) {
	for i := range s.sent {
		s.spare = append(s.spare, s.sent[i].Data)
	}
	for i := range s.deliveries {
		s.spare = append(s.spare, s.deliveries[i].Data)
	}
	s.sent, s.deliveries = s.sent[:0], s.deliveries[:0]
	if s.Next() >= end {
		return nil, nil
	}
	for s.incoming.Next() < end {
		s.sent = append(s.sent, s.forward(s.incoming.Pop()))
	}
	for _, p := range s.ports {
		s.drain(p, s.config.Clock.Picoseconds(end-1))
	}
	return s.sent, s.deliveries
}

func (s *Switch) clone(frame []byte) []byte {
	var memory []byte
	if last := len(s.spare) - 1; last >= 0 {
		memory, s.spare = s.spare[last], s.spare[:last]
	}
	return append(memory[:0], frame...)
}

// wireTime returns the picoseconds for which a frame holds a wire.
func (s *Switch) wireTime(frameBytes int) uint64 {
	return uint64(math.Round(float64(frameBytes+ethernet.OverheadBytes) * (8000 / s.config.Gbps)))
}

// forward decides a frame's fate, and queues it for each port that it goes to.
func (s *Switch) forward(frame Sent) Sent {
	from := s.port(frame.Port)
	s.frames++
	frame.Serial = s.frames
	frame.Fault, frame.Held = s.chooseFault(from, frame.Data)
	var damage flip
	if frame.Fault&Corrupt != 0 {
		damage = chooseFlip(frame.Data, from.dice)
	}
	// On a slow link the bits lag behind the beats, and the last beat must not arrive before the last bit.
	left, takes := s.config.Clock.Picoseconds(frame.Cycle), s.wireTime(len(frame.Data))
	ready := max(left, frame.Start+takes-min(left-min(frame.Start, left), takes))

	known := s.route(from, frame.Data)
	for _, to := range s.ports {
		// A frame for an unknown address floods the outside ports, and one from outside the adapters as well.
		if flooded := known == nil && (to.outside() || from.outside()); to == from || to != known && !flooded {
			continue
		}
		for range frame.Fault.copies() {
			if !s.enqueue(to, ready, &frame, damage) {
				frame.Fault |= Overflow
			}
		}
	}
	return frame
}

// route learns an outside sender's address, and returns the destination's port if it is known.
func (s *Switch) route(from *port, frame []byte) *port {
	destination, source := [6]byte(frame), [6]byte(frame[6:])
	if multicast := source[0]&1 != 0; from.outside() && !multicast {
		if len(s.learned) == maxLearned {
			clear(s.learned)
		}
		s.learned[source] = from
	}
	for _, p := range s.ports {
		if !p.outside() && destination == ethernet.MAC(ethernet.Host(p.number)) {
			return p
		}
	}
	return s.learned[destination]
}

// enqueue reports false if the port's queue is full at ready picoseconds.
func (s *Switch) enqueue(to *port, ready uint64, frame *Sent, damage flip) bool {
	s.drain(to, ready)
	if to.egress.depth(ready) > s.config.QueueBytes {
		return false
	}
	takes := s.wireTime(len(frame.Data))
	if !to.outside() {
		beats := (len(frame.Data) + to.beatBytes - 1) / to.beatBytes
		takes = max(takes, s.config.Clock.Picoseconds(uint64(beats)))
	}
	data := s.clone(frame.Data)
	data[damage.offset] ^= damage.mask
	to.egress.push(queued{data: data, ready: ready, takes: takes, serial: frame.Serial, held: frame.Held})
	return true
}

// drain lets frames leave that start by this picosecond. One that a fault holds
// is held on its way, so that later ones overtake it.
func (s *Switch) drain(p *port, picosecond uint64) {
	for start, waits := p.egress.next(); waits && start <= picosecond; start, waits = p.egress.next() {
		frame := p.egress.pop()
		s.deliveries = append(s.deliveries, Delivery{
			Port: p.number, Cycle: s.config.Clock.CycleAt(start) + s.config.Delay + frame.held, Serial: frame.serial, Data: frame.data,
		})
	}
}
