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
	never           = clock.Never
)

// Wire joins one port to the switch.
type Wire struct {
	Gbps float64
	// Delay is the time from leaving the port's queue to arriving. It stands for both directions,
	// so every round trip lasts as long as on a cable with half of it each way.
	Delay uint64
}

// time returns the picoseconds for which a frame holds the wire.
func (w Wire) time(frameBytes int) uint64 {
	return uint64(math.Round(float64(frameBytes+ethernet.OverheadBytes) * (8000 / w.Gbps)))
}

// PauseTime returns the picoseconds that a pause lasts.
func (w Wire) PauseTime(quanta uint16) uint64 {
	return uint64(math.Round(float64(quanta) * ethernet.QuantumBits * 1000 / w.Gbps))
}

// Config describes the switch and its wires.
type Config struct {
	Clock clock.MHz
	// Wire is that of every port that Wires lacks.
	Wire  Wire
	Wires map[int]Wire
	// QueueBytes limits each egress queue; 0 means LargestQueue.
	QueueBytes int
	// With PFC or Pause, the switch sends and obeys pause frames of that kind, and forwards none.
	// Adapters is how many may send to one port.
	PFC, Pause bool
	Adapters   int
	// ECN has frames marked that leave a deep queue.
	ECN bool
	// ReportDepths keeps what Depths takes.
	ReportDepths bool
	Seed         uint64
}

func (c Config) wire(port int) Wire { return cmp.Or(c.Wires[port], c.Wire) }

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
	// Own marks a pause frame of the switch, for which there is no Sent. Its first bit left at Start picoseconds.
	Own   bool
	Start uint64
}

// Switch stores and forwards, with a queue for each way out.
type Switch struct {
	config     Config
	queueBytes int
	thresholds Thresholds
	chances    Chances
	aimed      []*AimedFault
	outages    []*outage

	// ports are those plugged in, in order of number.
	ports       []*port
	dice        [FirstOutsidePort]*rand.Rand
	outsideUsed int
	learned     map[[6]byte]*port

	incoming agenda.Agenda[Sent]
	frames   uint64
	depths   agenda.Agenda[Depth]

	// What Advance returns, and the memory of frames that are done with.
	sent       []Sent
	deliveries []Delivery
	spare      [][]byte
}

type port struct {
	Wire
	pausing
	number int
	// beatBytes is how much an adapter takes in a cycle; 0 for an outside port.
	beatBytes      int
	dice, markDice *rand.Rand
	// sendFree is when an outside port's wire to the switch comes free, in picoseconds.
	sendFree uint64
	egress   queue
	// arriving has the frames for egress whose bits are still on a slow wire, by the picosecond at which they are ready.
	arriving agenda.Agenda[queued]
	// noted is the cycle of the latest Depth.
	noted uint64
}

func (p *port) outside() bool { return p.number >= FirstOutsidePort }

// New returns a switch with nothing plugged in.
func New(config Config) *Switch {
	s := &Switch{
		config: config, queueBytes: cmp.Or(config.QueueBytes, LargestQueue), thresholds: config.Thresholds(), learned: map[[6]byte]*port{},
	}
	for number := range s.dice {
		s.dice[number] = s.newDice(number)
	}
	return s
}

func (s *Switch) newDice(port int) *rand.Rand {
	return rand.New(rand.NewPCG(s.config.Seed, uint64(port)<<32|2))
}

func (s *Switch) newPort(number, beatBytes int, dice *rand.Rand) *port {
	wire := s.config.wire(number)
	return &port{
		Wire: wire, pausing: s.config.newPausing(wire), number: number, beatBytes: beatBytes,
		dice: dice, markDice: rand.New(rand.NewPCG(s.config.Seed, uint64(number)<<32|3)),
	}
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
	s.ports = slices.Insert(s.ports, place, s.newPort(index, beatBytes, s.dice[index]))
}

// PlugOutside adds a port for any other peer, and returns its number. Numbers are not reused.
func (s *Switch) PlugOutside() (int, error) {
	if adapters, _ := s.find(FirstOutsidePort); len(s.ports)-adapters == maxOutsidePorts {
		return 0, fmt.Errorf("the switch has no more than %d outside ports", maxOutsidePorts)
	}
	number := FirstOutsidePort + s.outsideUsed
	s.outsideUsed++
	s.ports = append(s.ports, s.newPort(number, 0, s.newDice(number)))
	return number, nil
}

// Unplug takes a port down, with the frames that wait for it or are still coming from it.
// The senders that it kept paused go on in this cycle.
func (s *Switch) Unplug(number int, cycle uint64) {
	if p := s.port(number); p != nil {
		s.discard(p, s.config.Clock.Picoseconds(cycle))
	}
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
		p.sendFree = start + p.time(len(frame))
		s.Accept(from, s.config.Clock.CycleAt(p.sendFree), start, frame)
	}
}

// Next returns the first cycle in which a frame comes in or leaves a queue, or an outage ends.
func (s *Switch) Next() uint64 {
	next := min(s.incoming.Next(), s.depths.Next(), s.nextOutageEnd())
	for _, p := range s.ports {
		if due := p.due(); due != never {
			next = min(next, s.config.Clock.CycleAt(due))
		}
	}
	return next
}

// Advance does what falls in the cycles before end. No delivery is due less than
// its wire's Delay after the cycle that gave it. The results are valid until the next call.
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
		s.settle(p, s.config.Clock.Picoseconds(end-1))
	}
	s.expireOutages(end)
	return s.sent, s.deliveries
}

func (s *Switch) clone(frame []byte) []byte {
	var memory []byte
	if last := len(s.spare) - 1; last >= 0 {
		memory, s.spare = s.spare[last], s.spare[:last]
	}
	return append(memory[:0], frame...)
}

// forward decides a frame's fate, and queues it for each port that it goes to.
func (s *Switch) forward(frame Sent) Sent {
	from := s.port(frame.Port)
	left := s.config.Clock.Picoseconds(frame.Cycle)
	if s.config.lossless() {
		s.settle(from, left) // pause frames have serials too, which must not depend on where a window ends
	}
	s.frames++
	frame.Serial = s.frames
	if s.countFrame(from.number, frame.Cycle); s.severed(from.number, Everyone, frame.Cycle) {
		frame.Fault = Drop
		return frame
	}
	if pause, ok := ethernet.DecodePause(frame.Data); ok && s.config.lossless() {
		s.obey(from, pause, left)
		return frame
	}
	frame.Fault, frame.Held = s.chooseFault(from, frame.Data)
	var damage flip
	if frame.Fault&Corrupt != 0 {
		damage = chooseFlip(frame.Data, from.dice)
	}
	// On a slow link the bits lag behind the beats, and the last beat must not arrive before the last bit.
	takes := from.time(len(frame.Data))
	ready := max(left, frame.Start+takes-min(left-min(frame.Start, left), takes))

	known := s.route(from, frame.Data)
	for _, to := range s.ports {
		// A frame for an unknown address floods the outside ports, and one from outside the adapters as well.
		if flooded := known == nil && (to.outside() || from.outside()); to == from || to != known && !flooded {
			continue
		}
		if s.severed(from.number, to.number, frame.Cycle) {
			if to == known {
				frame.Fault, frame.Held = Drop, 0
			}
			continue
		}
		for range frame.Fault.copies() {
			if !s.enqueue(from, to, left, ready, &frame, damage) {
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
