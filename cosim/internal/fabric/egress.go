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

// enqueue takes a frame that has come in at one picosecond, and may leave at ready. It reports false if there is no room.
func (s *Switch) enqueue(from, to *port, now, ready uint64, frame *Sent, damage flip) bool {
	// Where all wires are alike, frames keep the order in which they come in. Otherwise many may pass a slow one.
	if len(s.config.Wires) == 0 {
		now = ready
	}
	s.settle(to, now)
	depth, lane := to.egress.depth(now), s.laneOf(frame.Data)
	if full := depth > s.queueBytes || s.dropsEarly(to, depth); full && from.headroom[lane] < len(frame.Data) {
		return false
	}
	data := s.clone(frame.Data)
	data[damage.offset] ^= damage.mask
	entry := queued{data: data, ready: ready, takes: s.leaveTime(to, len(data)), serial: frame.Serial, held: frame.Held, from: from, lane: lane}
	if now < ready {
		to.arriving.Add(ready, entry)
	} else {
		s.join(to, entry)
	}
	return true
}

// join puts a frame that has been taken into its queue, at the time at which it is ready.
func (s *Switch) join(to *port, frame queued) {
	if frame.inHeadroom = s.config.lossless() && to.egress.depth(frame.ready) > s.queueBytes; frame.inHeadroom {
		frame.from.headroom[frame.lane] -= len(frame.data)
	}
	to.egress.push(frame)
	if s.config.lossless() {
		s.congest(to, frame.lane, frame.ready)
	}
	if _, start := to.egress.next(); start > frame.ready {
		s.noteDepth(to, frame.ready)
	}
}

// due returns the picosecond at which a port next sends a frame, renews a pause or has a frame join its queue.
func (p *port) due() uint64 {
	_, start := p.egress.next()
	return min(start, p.renewal, p.arriving.Next())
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
		switch _, start := p.egress.next(); {
		case due > picosecond:
			return
		case due == p.renewal:
			s.renew(p, due)
		case due == start:
			s.leave(p)
		default:
			s.join(p, p.arriving.Pop())
		}
	}
}

// leave sends a port's next frame. One that a fault holds is held on its way, so that later ones overtake it.
func (s *Switch) leave(p *port) {
	index, start := p.egress.next()
	frame := p.egress.pop(index, start)
	frame.leaveHeadroom()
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
		s.release(p, index, now)
	}
	if p.egress.bytes > 0 {
		p.egress = queue{}
		s.noteDepth(p, now)
	}
}
