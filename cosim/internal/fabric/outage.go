package fabric

import "slices"

// Everyone is the Peer of an outage that takes a port's link down.
const Everyone = -1

// Outage loses every frame between two ports, in both directions. Frames that the switch has taken still arrive.
type Outage struct {
	Port, Peer int
	// Skip, unless 0, lets so many frames from Port pass. The outage begins with the next.
	Skip int
	// Cycles is how long it lasts; 0 is until EndOutages.
	Cycles uint64
	// Crash has TakeCrashes report it, which ends it. The link seems to stay up.
	Crash bool
}

type outage struct {
	Outage
	// shown is set once it has been under way between two calls of Advance, so that its beginning was seen.
	begun, shown bool
	until        uint64
}

func (o *outage) begin(cycle uint64) {
	if o.begun, o.until = true, never; o.Cycles > 0 {
		o.until = cycle + o.Cycles
	}
}

func (o *outage) between(a, b int) bool {
	return o.Port == a && (o.Peer == b || o.Peer == Everyone) || o.Port == b && (o.Peer == a || o.Peer == Everyone)
}

// AddOutage applies to frames that come in from this cycle on.
func (s *Switch) AddOutage(added Outage, cycle uint64) {
	o := &outage{Outage: added, shown: added.Skip == 0}
	if s.outages = append(s.outages, o); added.Skip == 0 {
		o.begin(cycle)
	}
}

// EndOutages ends those of a port and a peer, and forgets those that have not begun.
func (s *Switch) EndOutages(port, peer int) {
	s.outages = slices.DeleteFunc(s.outages, func(o *outage) bool {
		return !o.Crash && (o.Port == port && o.Peer == peer || o.Port == peer && o.Peer == port)
	})
}

// Outages returns those under way.
func (s *Switch) Outages() (current []Outage) {
	for _, o := range s.outages {
		if o.begun {
			current = append(current, o.Outage)
		}
	}
	return current
}

// TakeCrashes ends the crashes of each port on which one has begun, and returns a bit for each such port.
func (s *Switch) TakeCrashes() (ports uint32) {
	for _, o := range s.outages {
		if o.Crash && o.begun {
			ports |= 1 << o.Port
		}
	}
	if ports != 0 {
		s.outages = slices.DeleteFunc(s.outages, func(o *outage) bool { return o.Crash && ports>>o.Port&1 != 0 })
	}
	return ports
}

// LinksDown returns a bit for each adapter whose link is down.
func (s *Switch) LinksDown() (ports uint32) {
	for _, o := range s.outages {
		if o.begun && o.Peer == Everyone && !o.Crash {
			ports |= 1 << o.Port
		}
	}
	return ports
}

// countFrame begins the outages that have waited for this frame.
func (s *Switch) countFrame(from int, cycle uint64) {
	for _, o := range s.outages {
		if o.begun || o.Port != from {
			continue
		}
		if o.Skip--; o.Skip < 0 {
			o.begin(cycle)
		}
	}
}

// severed reports whether a frame that comes in cycle cannot get from one port to another, which may be Everyone.
func (s *Switch) severed(from, to int, cycle uint64) bool {
	return slices.ContainsFunc(s.outages, func(o *outage) bool {
		return o.begun && cycle < o.until && (to != Everyone && o.between(from, to) || o.Port == from && o.Peer == Everyone)
	})
}

func (s *Switch) nextOutageEnd() uint64 {
	next := uint64(never)
	for _, o := range s.outages {
		if o.begun {
			next = min(next, o.until)
		}
	}
	return next
}

// expireOutages removes those that end before a cycle, but not in the window that began them.
func (s *Switch) expireOutages(end uint64) {
	s.outages = slices.DeleteFunc(s.outages, func(o *outage) bool { return o.shown && o.until < end })
	for _, o := range s.outages {
		if o.begun {
			o.shown, o.until = true, max(o.until, end)
		}
	}
}
