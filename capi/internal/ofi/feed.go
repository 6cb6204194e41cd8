package ofi

import (
	"math"
	"slices"

	"github.com/hcasim/hcasim/driver"
)

// A sink is where the completions of one kind go. Without a CQ they are dropped.
type sink struct {
	cq        *CQ
	selective bool
}

// wants reports whether a request with these flags gets an entry when it succeeds.
func (s sink) wants(flags Flags) bool { return s.cq != nil && (!s.selective || flags.has(Completion)) }

func (s sink) report(entry Entry, wanted bool) {
	if s.cq != nil && (wanted || entry.Status != driver.Success) {
		s.cq.push(entry)
	}
}

// A feed is one of the adapter's CQs, whose completions complete turns into entries for the sinks.
type feed struct {
	from     *driver.CQ
	complete func(*driver.WC)
	sinks    []sink
}

func (f *feed) room() int {
	room := math.MaxInt
	for _, s := range f.sinks {
		if s.cq != nil {
			room = min(room, s.cq.room())
		}
	}
	return room
}

// drain takes up to so many of a feed's completions, and reports whether there were as many.
func (p *Provider) drain(f *feed, most int) bool {
	for most > 0 {
		n, err := f.from.Take(p.batch[:min(most, len(p.batch))])
		for i := range n {
			f.complete(&p.batch[i])
		}
		if p.fail(err); n == 0 {
			return false
		}
		most -= n
	}
	return true
}

// drainInTurn empties the feeds as far as their sinks have room. One that has used up the room goes
// last, so that a busy endpoint cannot keep the others out of a full CQ.
func (p *Provider) drainInTurn() {
	for i := 0; i < len(p.feeds); {
		f := p.feeds[i]
		if room := f.room(); room > 0 && p.drain(f, room) {
			p.feeds = append(slices.Delete(p.feeds, i, i+1), f)
		} else {
			i++
		}
	}
}
