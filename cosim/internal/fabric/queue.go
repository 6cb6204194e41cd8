package fabric

// queue holds the frames that wait for one port's wire. Its times are picoseconds.
type queue struct {
	// frames before head have left.
	frames []queued
	head   int
	bytes  int

	// last is the latest frame to have left, which holds the wire until free.
	last queued
	free uint64
}

type queued struct {
	data []byte
	// It can start to leave at ready, and then takes so long.
	ready, takes uint64
	serial, held uint64
}

func (q *queue) push(frame queued) {
	if 2*q.head >= len(q.frames) {
		q.frames, q.head = append(q.frames[:0], q.frames[q.head:]...), 0
	}
	q.frames = append(q.frames, frame)
	q.bytes += len(frame.data)
}

// next returns when the first frame starts to leave, if one waits.
func (q *queue) next() (start uint64, waits bool) {
	if q.head == len(q.frames) {
		return 0, false
	}
	return max(q.frames[q.head].ready, q.free), true
}

func (q *queue) pop() queued {
	start, _ := q.next()
	q.last = q.frames[q.head]
	q.head++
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
