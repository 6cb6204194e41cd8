package fabric

import "github.com/hcasim/hcasim/internal/ethernet"

// Depth is how many bytes wait for Port from Cycle on.
type Depth struct {
	Port  int
	Cycle uint64
	Bytes int
}

// Depths takes the changes that Advance has made in the cycles before end. A switch
// that has no limit, pause or marking reports none.
func (s *Switch) Depths(end uint64, see func(Depth)) {
	for s.depths.Next() < end {
		see(s.depths.Pop())
	}
}

func (s *Switch) noteDepth(p *port, picosecond uint64) {
	if c := &s.config; c.ReportDepths && (c.QueueBytes != 0 || c.lossless() || c.ECN) {
		// On a slow link a frame is queued ahead of its time. A port's changes keep their order all the same.
		p.noted = max(p.noted, c.Clock.CycleAt(picosecond))
		s.depths.Add(p.noted, Depth{Port: p.number, Cycle: p.noted, Bytes: p.egress.bytes})
	}
}

// leaveTime returns the picoseconds that a frame takes to leave by a port: on its wire, and into its adapter.
func (s *Switch) leaveTime(to *port, frameBytes int) uint64 {
	if to.outside() {
		return to.time(frameBytes)
	}
	beats := (frameBytes + to.beatBytes - 1) / to.beatBytes
	return max(to.time(frameBytes), s.config.Clock.Picoseconds(uint64(beats)))
}

// enqueue reports false if there is no room for the frame at ready picoseconds.
func (s *Switch) enqueue(from, to *port, ready uint64, frame *Sent, damage flip) bool {
	s.settle(to, ready)
	depth := to.egress.depth(ready)
	full := depth > s.queueBytes || s.dropsEarly(to, depth)
	if full && from.headroom < len(frame.Data) {
		return false
	}
	if full {
		from.headroom -= len(frame.Data)
	}
	data, index := s.clone(frame.Data), s.laneOf(frame.Data)
	data[damage.offset] ^= damage.mask
	to.egress.push(index, queued{
		data: data, ready: ready, takes: s.leaveTime(to, len(data)), serial: frame.Serial, held: frame.Held, from: from, inHeadroom: full,
	})
	if s.config.lossless() {
		s.congest(to, index, ready)
	}
	if _, start := to.egress.next(); start > ready {
		s.noteDepth(to, ready)
	}
	return true
}

// due returns the picosecond at which a port next sends a frame or renews a pause.
func (p *port) due() uint64 {
	_, start := p.egress.next()
	return min(start, p.renewal)
}

// settle does what falls due at a port by this picosecond. With flow control one port's
// frames make another send, so then all ports move, in order of time.
func (s *Switch) settle(p *port, picosecond uint64) {
	for {
		due := p.due()
		if s.config.lossless() {
			due = never
			for _, other := range s.ports {
				if at := other.due(); at < due {
					p, due = other, at
				}
			}
		}
		switch {
		case due > picosecond:
			return
		case due == p.renewal:
			s.renew(p, due)
		default:
			s.leave(p)
		}
	}
}

// leave sends a port's next frame. One that a fault holds is held on its way, so that later ones overtake it.
func (s *Switch) leave(p *port) {
	index, start := p.egress.next()
	frame := p.egress.pop(index, start)
	if frame.inHeadroom {
		frame.from.headroom += len(frame.data)
	}
	if s.config.ECN && s.marks(p, p.egress.lanes[index].bytes) {
		ethernet.Mark(frame.data)
	}
	s.deliveries = append(s.deliveries, Delivery{
		Port: p.number, Cycle: s.config.Clock.CycleAt(start) + p.Delay + frame.held, Serial: frame.serial, Data: frame.data,
		Own: index == controlLane, Start: start,
	})
	if start > frame.ready || p.egress.bytes > 0 {
		s.noteDepth(p, start)
	}
	s.relieve(p, start)
}

// discard gives back all that a port's queue holds of other ports.
func (s *Switch) discard(p *port, now uint64) {
	for index := range ethernet.Priorities {
		for _, frame := range p.egress.lanes[index].waiting() {
			if frame.inHeadroom {
				frame.from.headroom += len(frame.data)
			}
		}
		s.release(p, index, now)
	}
	if p.egress.bytes > 0 {
		p.egress = queue{}
		s.noteDepth(p, now)
	}
}
