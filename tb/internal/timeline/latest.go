package timeline

import (
	"slices"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/probe"
)

// TestStages is how many stages a test keeps.
const TestStages = 5_000

// latest is a ring of sightings. Most are overwritten unread, so they are only
// copied, and made into stages when the recording is read.
type latest struct {
	// blocks holds the ring, in parts that are made as it fills.
	blocks     [][]copied
	size, seen int
	// stages counts those of all sightings so far.
	stages int
}

const blockSize = 256

// copied is a sighting with all that the next event would overwrite.
type copied struct {
	probe.Sighting
	lookup
	event   cosim.Event
	request [1]*probe.Request
	frame   roce.Frame
	cqe     layout.CQE
	command layout.CommandWord
}

// RecordLatest starts a recording that keeps only the last n stages.
func RecordLatest(p *probe.Probe, n int) *Recording {
	ring := &latest{size: n}
	p.Listen(func(s *probe.Sighting) {
		if stages := stagesOf(s); stages > 0 || s.Cause != "" {
			ring.stages += stages
			ring.slot(ring.seen).copy(p, s)
			ring.seen++
		}
	})
	return &Recording{latest: ring, gauges: recordGauges(p, 2*n, true)}
}

func stagesOf(s *probe.Sighting) int {
	switch s.Kind {
	case cosim.RegisterWrite:
		if s.Command != nil || len(s.Receives) > 0 {
			return 1
		}
		return len(s.Requests)
	case cosim.ReadDone:
		return max(1, len(s.Requests))
	case cosim.WriteLanded, cosim.FrameSent, cosim.FrameDelivered:
		return 1
	}
	return 0
}

func (l *latest) slot(serial int) *copied {
	i := serial % l.size
	if i/blockSize == len(l.blocks) {
		l.blocks = append(l.blocks, make([]copied, blockSize))
	}
	return &l.blocks[i/blockSize][i%blockSize]
}

func (c *copied) copy(p *probe.Probe, s *probe.Sighting) {
	c.Sighting, c.event, c.lookup = *s, *s.Event, look(p, s)
	c.Event, c.event.Data, c.event.Strobes = &c.event, nil, nil
	c.Requests, c.Receives, c.Learned = append(c.request[:0], s.Requests...), slices.Clone(s.Receives), nil
	switch {
	case s.Frame != nil:
		c.frame, c.Frame = *s.Frame, &c.frame
		c.frame.Payload = noPayload[:len(s.Frame.Payload)]
	case s.CQE != nil:
		c.cqe, c.CQE = *s.CQE, &c.cqe
	case s.Command != nil:
		c.command, c.Command = *s.Command, &c.command
	}
}

// replay returns the last stages, and the number of those before them.
func (l *latest) replay() (kept []*crossing, dropped int) {
	t := &tracker{seen: func(c *crossing) { kept = append(kept, c) }}
	for serial := max(0, l.seen-l.size); serial < l.seen; serial++ {
		c := l.slot(serial)
		t.follow(&c.Sighting, c.lookup)
	}
	kept = kept[max(0, len(kept)-l.size):]
	return kept, l.stages - len(kept)
}
