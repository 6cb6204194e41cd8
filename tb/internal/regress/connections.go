package regress

import "github.com/hcasim/hcasim/tb/internal/scenario"

// drawConnections has the connection manager make and end each round's pairs, on a link that loses its messages.
func (d drawer) drawConnections() {
	d.recycles = true
	d.link.Drop, d.link.Duplicate = pick(d, 0.05, 0.1), pick(d, 0, 0.1)
	for range d.between(4, 7) {
		d.pairs = nil
		for range d.between(1, 4) {
			d.pairs = append(d.pairs, managed(d.drawPair(scenario.RC)))
		}
		r := d.drawMixed(nil)
		r.pairs = d.pairs
		d.rounds = append(d.rounds, r)
	}
	d.pairs = nil
}

// managed gives both ends the path of the one that dials.
func managed(p pair) pair {
	for i := range p {
		a := &p[i].Attrs
		a.Connect, a.PSN, a.Fuse, a.HopLimit = scenario.ThroughCM, 0, false, scenario.New().QP.HopLimit
		a.Timeout, a.TrafficClass = p[0].Timeout, p[0].TrafficClass
	}
	return p
}
