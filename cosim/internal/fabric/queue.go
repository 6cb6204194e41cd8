package fabric

import (
	"math/bits"

	"github.com/hcasim/hcasim/internal/ethernet"
)

// controlLane holds the switch's own pause frames. It is never paused, and goes first.
const controlLane = ethernet.Priorities

// queue holds the frames that wait for one port's wire: with PFC in a lane for each priority, and otherwise
// all in lane 0. The oldest frame that is not paused leaves first. Its times are picoseconds.
type queue struct {
	lanes [controlLane + 1]lane
	// occupied has a bit for each lane with a frame.
	occupied uint16
	bytes    int

	// last is the latest frame to have left, which holds the wire until free.
	last queued
	free uint64
}

type lane struct {
	// frames before head have left.
	frames      []queued
	head        int
	bytes       int
	pausedUntil uint64
}

type queued struct {
	data []byte
	// It can start to leave at ready, and then takes so long.
	ready, takes uint64
	serial, held uint64
	from         *port
	lane         int
	// inHeadroom is set if it found the queue full, and counts against its sender's port.
	inHeadroom bool
}

func (f *queued) leaveHeadroom() {
	if f.inHeadroom {
		f.from.headroom[f.lane] += len(f.data)
		f.inHeadroom = false
	}
}

func (l *lane) waiting() []queued { return l.frames[l.head:] }

func (q *queue) push(frame queued) {
	l := &q.lanes[frame.lane]
	if 2*l.head >= len(l.frames) {
		l.frames, l.head = append(l.frames[:0], l.waiting()...), 0
	}
	l.frames = append(l.frames, frame)
	l.bytes += len(frame.data)
	q.bytes += len(frame.data)
	q.occupied |= 1 << frame.lane
}

// next returns the lane whose frame leaves first, and when that starts. If none waits, that is never.
func (q *queue) next() (index int, start uint64) {
	start = never
	var serial uint64
	for rest := q.occupied; rest != 0; rest &= rest - 1 {
		i := bits.TrailingZeros16(rest)
		l := &q.lanes[i]
		first := &l.frames[l.head]
		if at := max(first.ready, q.free, l.pausedUntil); at < start || at == start && (first.serial < serial || i == controlLane) {
			index, start, serial = i, at, first.serial
		}
	}
	return index, start
}

// pop takes what next has named.
func (q *queue) pop(index int, start uint64) queued {
	l := &q.lanes[index]
	q.last = l.frames[l.head]
	if l.head++; l.head == len(l.frames) {
		q.occupied &^= 1 << index
	}
	l.bytes -= len(q.last.data)
	q.bytes -= len(q.last.data)
	q.free = start + q.last.takes
	return q.last
}

// depth returns the bytes that have not left by now: those that wait, and the rest of the frame on the wire.
func (q *queue) depth(now uint64) int {
	if now >= q.free {
		return q.bytes
	}
	return q.bytes + int(uint64(len(q.last.data))*min(q.free-now, q.last.takes)/q.last.takes)
}
