package fabric

import (
	"cmp"
	"math/bits"
	"slices"

	"github.com/hcasim/hcasim/internal/ethernet"
)

const (
	// nominalQueue is what the thresholds of a queue without a limit follow from.
	nominalQueue = 256 << 10
	// longestFrame has a payload of 4096 bytes behind RoCE's longest headers.
	longestFrame = 4200
	// reaction is what a sender may take to act on a pause frame, in picoseconds.
	reaction = 100_000
	// markChance is the chance of a mark just below Thresholds.MarkAll.
	markChance = 0.01
)

// switchAddress is the source of the switch's pause frames.
var switchAddress = [6]byte{0: 2, 4: 0xff}

// Thresholds are depths of a queue in bytes; with PFC, of one priority's part of it.
type Thresholds struct {
	// Above Pause its senders are paused, and at Resume they go on.
	Pause, Resume int
	// The chance of a mark rises from none at MarkSome to markChance at MarkAll. From there on it is certain.
	MarkSome, MarkAll int
}

// Thresholds puts Pause at half of the queue. It goes lower, to a quarter at least, if the rest
// could not hold what all other adapters send before a pause reaches them. Marks come well before that.
func (c Config) Thresholds() Thresholds {
	size, underWay := cmp.Or(c.QueueBytes, nominalQueue), 0
	for adapter := range c.Adapters {
		underWay += c.bytesInFlight(c.wire(adapter)) + longestFrame
	}
	underWay -= underWay / max(c.Adapters, 1)
	pause := min(max(size-underWay, size/4), size/2)
	return Thresholds{Pause: pause, Resume: pause / 2, MarkSome: size / 50, MarkAll: min(size/4, pause*5/8)}
}

// bytesInFlight is what a wire carries while a pause frame travels and is acted on.
func (c Config) bytesInFlight(w Wire) int {
	return int(float64(c.Clock.Picoseconds(w.Delay)+reaction) * w.Gbps / 8000)
}

func (c Config) lossless() bool { return c.PFC || c.Pause }

// pausing is a port's part in flow control.
type pausing struct {
	// holds has, for each lane of the port's queue, the senders that it keeps paused. congested has a bit for each such lane.
	holds     [ethernet.Priorities][]*port
	congested uint8
	// holders counts, for each priority, the queues that keep this port paused. Its pause is renewed at renewal.
	holders [ethernet.Priorities]int
	renewal uint64
	// headroom is, for each priority, how many more bytes from this port can wait for queues that are full.
	headroom [ethernet.Priorities]int
}

// newPausing leaves headroom for the frame that draws a pause, one that delays the pause frame,
// one that has begun when it arrives, and one for a MAC's own buffer.
func (c Config) newPausing(w Wire) pausing {
	p := pausing{renewal: never}
	if c.lossless() {
		for priority := range p.headroom {
			p.headroom[priority] = c.bytesInFlight(w) + 4*longestFrame
		}
	}
	return p
}

func (s *Switch) laneOf(frame []byte) int {
	if s.config.PFC {
		return ethernet.Priority(frame)
	}
	return 0
}

// obey acts on a pause frame from a port, if it is of the kind that the switch is set up for.
func (s *Switch) obey(from *port, pause ethernet.Pause, now uint64) {
	if pause.Plain != s.config.Pause {
		return
	}
	s.settle(from, now)
	for priority, quanta := range pause.Quanta {
		if pause.Covers(priority) {
			from.egress.lanes[priority].pausedUntil = now + from.PauseTime(quanta)
		}
	}
}

// congest follows a frame that has joined a lane. Once that is too deep, everyone with a frame in it is paused.
func (s *Switch) congest(to *port, index int, now uint64) {
	l := &to.egress.lanes[index]
	frames := l.waiting()
	switch newest := frames[len(frames)-1:]; {
	case to.congested>>index&1 != 0:
		frames = newest
	case l.bytes <= s.thresholds.Pause && !newest[0].inHeadroom:
		return
	}
	to.congested |= 1 << index
	for i := range frames {
		if from := frames[i].from; !slices.Contains(to.holds[index], from) {
			to.holds[index] = append(to.holds[index], from)
			if from.holders[index]++; from.holders[index] == 1 {
				s.renew(from, now)
			}
		}
	}
}

// relieve lets the senders go on whose lanes have drained. While other lanes keep the queue full, that is only once it is empty.
func (s *Switch) relieve(p *port, now uint64) {
	for rest := p.congested; rest != 0; rest &= rest - 1 {
		index := bits.TrailingZeros8(rest)
		if left := p.egress.lanes[index].bytes; left == 0 || left <= s.thresholds.Resume && p.egress.bytes <= s.queueBytes {
			s.release(p, index, now)
		}
	}
}

// release gives a lane's senders their headroom back, which they may need again at once, and ends their pauses.
func (s *Switch) release(p *port, index int, now uint64) {
	frames := p.egress.lanes[index].waiting()
	for i := range frames {
		frames[i].leaveHeadroom()
	}
	for _, from := range p.holds[index] {
		if from.holders[index]--; from.holders[index] == 0 {
			s.sendPause(from, 1<<index, 0, now)
		}
		if from.holders == [ethernet.Priorities]int{} {
			from.renewal = never
		}
	}
	p.holds[index] = p.holds[index][:0]
	p.congested &^= 1 << index
}

// renew pauses a port for every priority that is held, and will do so again when half of that time is over.
func (s *Switch) renew(p *port, now uint64) {
	var classes uint8
	for priority, holders := range p.holders {
		if holders > 0 {
			classes |= 1 << priority
		}
	}
	s.sendPause(p, classes, ethernet.LongestPause, now)
	p.renewal = now + p.PauseTime(ethernet.LongestPause)/2
}

func (s *Switch) sendPause(to *port, classes uint8, quanta uint16, now uint64) {
	pause := ethernet.PauseFor(classes, quanta)
	if s.config.Pause {
		pause = ethernet.PlainPause(quanta)
	}
	s.frames++
	data := pause.Frame(switchAddress)
	to.egress.push(queued{data: data, lane: controlLane, ready: now, takes: s.leaveTime(to, len(data)), serial: s.frames})
}

// marks decides for a frame that leaves, by what waits behind it.
func (s *Switch) marks(p *port, depth int) bool {
	t := s.thresholds
	if depth <= t.MarkSome {
		return false
	}
	return depth >= t.MarkAll || p.markDice.Float64() < markChance*float64(depth-t.MarkSome)/float64(t.MarkAll-t.MarkSome)
}

// dropsEarly decides for a frame that finds the last quarter of a lossy queue in use. With tail drop alone, senders that
// are in step would always lose the same frames, and only the lucky ones would ever see a mark.
func (s *Switch) dropsEarly(p *port, depth int) bool {
	from := s.queueBytes - s.queueBytes/4
	return s.config.ECN && !s.config.lossless() && depth > from && p.markDice.IntN(s.queueBytes-from+1) < depth-from
}
