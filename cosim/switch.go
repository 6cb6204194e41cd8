package cosim

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/hcasim/hcasim/cosim/internal/model"
)

const (
	// overheadBytes are the preamble, the FCS and the gap.
	overheadBytes   = 24
	maxOutsidePorts = 64
	maxLearned      = 4096
	// largestQueue is what "without loss" comes to.
	largestQueue = 1 << 30
	reorderDelay = 2 * time.Microsecond
)

// port is one place on the switch.
type port struct {
	number int
	owner  *session
	// An adapter's port has node; an outside port has deliver until it is removed.
	node    *node
	deliver func(frame []byte)
	chance  *rand.Rand
	// When the wires from and to the port come free, in picoseconds.
	sendFree, receiveFree uint64
}

type ethernetSwitch struct {
	link        Link
	outside     []*port
	portsAdded  int
	learned     map[[6]byte]*port
	frameFaults []*FrameFault
	frames      uint64
	capture     *capture
	targets     []*port
	damaged     []byte
}

func (s *simulation) newPort(number int) port {
	return port{number: number, chance: rand.New(rand.NewPCG(s.config.Seed, uint64(number)<<32|2))}
}

func (s *simulation) addPort(owner *session, deliver func([]byte)) (*port, error) {
	if len(s.outside) == maxOutsidePorts {
		return nil, fmt.Errorf("the switch has no more than %d outside ports", maxOutsidePorts)
	}
	p := s.newPort(MaxNodes + s.portsAdded)
	p.owner, p.deliver = owner, deliver
	s.portsAdded++
	s.outside = append(s.outside, &p)
	return &p, nil
}

func (s *simulation) removePort(p *port) {
	if p.deliver = nil; p.owner != nil {
		p.owner.wakes++
	}
	s.outside = slices.DeleteFunc(s.outside, func(other *port) bool { return other == p })
	maps.DeleteFunc(s.learned, func(_ [6]byte, other *port) bool { return other == p })
	s.agenda.remove(func(t *transit) bool { return t.port == p })
}

// wireTime returns the picoseconds for which a frame holds a wire.
func (s *simulation) wireTime(frameBytes int) uint64 {
	return uint64(math.Round(float64(frameBytes+overheadBytes) * (8000 / s.link.Gbps)))
}

// sendFromOutside paces an outside port as the MAC paces an adapter.
func (s *simulation) sendFromOutside(p *port, frame []byte) {
	if p.deliver == nil {
		return
	}
	start := max(p.sendFree, s.clock.picoseconds(s.now))
	p.sendFree = start + s.wireTime(len(frame))
	s.agenda.add(s.clock.cycleAt(p.sendFree), p, model.Record{Kind: model.FrameOut, Start: start}, frame)
	s.progressed()
}

func (s *simulation) deliverOutside(t *transit) {
	s.observe(t.due, Event{Kind: FrameDelivered, Port: t.port.number, Serial: t.record.Serial, Length: len(t.data), Data: t.data})
	t.port.deliver(t.data)
}

// forward takes a frame whose last beat left in this cycle, and whose first bit at start picoseconds.
func (s *simulation) forward(from *port, cycle, start uint64, frame []byte) {
	s.frames++
	s.capture.add(start, frame)
	s.noteFrame(frame)
	fault, held := s.chooseFault(from, frame)

	forwarded := frame
	if fault&Corrupt != 0 {
		s.damaged = append(s.damaged[:0], frame...)
		forwarded = s.damaged
		corrupt(forwarded, from.chance)
	}
	copies := 1
	if fault&Drop != 0 {
		copies = 0
	} else if fault&Duplicate != 0 {
		copies = 2
	}
	// On a slow link the bits lag behind the beats, and the last beat must not arrive before the last bit.
	left := s.clock.picoseconds(cycle)
	ready := max(left, start+s.wireTime(len(frame))-min(left-min(start, left), s.wireTime(len(frame))))
	for _, to := range s.route(from, frame) {
		for range copies {
			if !s.enqueue(to, ready, held, forwarded) {
				fault |= Overflow
			}
		}
	}
	if held > 0 {
		s.heldUntil = max(s.heldUntil, cycle+held)
	}
	s.observe(cycle, Event{
		Kind: FrameSent, Port: from.number, Start: time.Duration(start / 1000), Serial: s.frames,
		Length: len(frame), Data: frame, Fault: fault,
	})
}

// route floods a frame for an unknown address to the outside ports, and one
// from outside to the adapters as well.
func (s *simulation) route(from *port, frame []byte) []*port {
	destination, source := [6]byte(frame), [6]byte(frame[6:])
	if from.node == nil && source[0]&1 == 0 {
		if len(s.learned) == maxLearned {
			clear(s.learned)
		}
		s.learned[source] = from
	}
	known := s.learned[destination]
	if index := int(destination[5]) - 1; bytes.HasPrefix(frame, []byte{2, 0, 0, 0, 0}) &&
		index >= 0 && index < len(s.nodes) && s.nodes[index].owner != nil {
		known = &s.nodes[index].port
	}
	s.targets = s.targets[:0]
	if known != nil {
		s.targets = append(s.targets, known)
	} else {
		for _, n := range s.nodes {
			if from.node == nil && n.owner != nil {
				s.targets = append(s.targets, &n.port)
			}
		}
		s.targets = append(s.targets, s.outside...)
	}
	return slices.DeleteFunc(s.targets, func(to *port) bool { return to == from })
}

// enqueue reports false if the port's queue is full. A frame that is held
// gives up its place, so that later ones overtake it.
func (s *simulation) enqueue(to *port, ready, held uint64, frame []byte) bool {
	takes := s.wireTime(len(frame))
	if n := to.node; n != nil {
		takes = max(takes, s.clock.picoseconds((uint64(len(frame))+n.beatBytes-1)/n.beatBytes))
	}
	start := max(ready, to.receiveFree)
	waitingBytes := float64(start-ready) / float64(takes) * float64(len(frame))
	if waitingBytes > float64(cmp.Or(s.link.QueueBytes, largestQueue)) {
		return false
	}
	to.receiveFree = start + takes
	record := model.Record{
		Kind: model.FrameIn, Cycle: s.clock.cycleAt(start) + s.linkDelay + held, Serial: s.frames, Length: uint32(len(frame)),
	}
	if to.node != nil {
		to.node.push(record, frame)
	} else {
		s.agenda.add(record.Cycle, to, record, frame)
	}
	return true
}

// chooseFault returns what befalls a frame, and for how many cycles it is held.
func (s *simulation) chooseFault(from *port, frame []byte) (fault Fault, held uint64) {
	if chances := s.link.Faults; chances != (LinkFaults{}) {
		for bit, chance := range [...]float64{chances.Drop, chances.Duplicate, chances.Reorder, chances.Corrupt} {
			if from.chance.Float64() < chance {
				fault |= 1 << bit
			}
		}
		if fault&Delay != 0 {
			held = 1 + from.chance.Uint64N(s.clock.cycles(reorderDelay))
		}
	}
	for _, aimed := range s.frameFaults {
		if aimed.From == from.number && (aimed.Match == nil || aimed.Match(frame)) && strike(&aimed.Skip, &aimed.Count) {
			fault |= aimed.Fault
			if aimed.Fault&Delay != 0 {
				held += s.clock.cycles(cmp.Or(aimed.Delay, reorderDelay))
			}
		}
	}
	if fault&Drop != 0 {
		return Drop, 0
	}
	return fault, held
}

// corrupt flips a bit of the transport headers, payload or ICRC, so that only
// the ICRC can tell. A frame without those has any bit flipped.
func corrupt(frame []byte, chance *rand.Rand) {
	const ipLength, ipHeader, bth, congestionBits = 16, 14, 42, 46
	first, end := 0, len(frame)
	if len(frame) > congestionBits+1 {
		first = bth
		if packetEnd := ipHeader + int(binary.BigEndian.Uint16(frame[ipLength:])); packetEnd > congestionBits+1 {
			end = min(end, packetEnd)
		}
	}
	offset := first + chance.IntN(end-first)
	if offset == congestionBits {
		offset--
	}
	frame[offset] ^= 1 << chance.IntN(8)
}
