package cosim

import (
	"sync"

	"github.com/hcasim/hcasim/cosim/internal/wire"
)

// letter is something to act on between two windows: a session's start, request
// or end, or a frame from an uplink.
type letter struct {
	session *session
	request *wire.Request
	bytes   int
	ended   error

	port  int
	frame []byte
}

// inbox never blocks a sender. A reader of a socket that waited for the
// simulation could hold back the DMA result that the simulation is waiting for.
type inbox struct {
	mu      sync.Mutex
	letters []letter
	spare   []*wire.Request
	closed  bool
	// rang wakes the server's loop.
	rang chan struct{}
	// ring, if set, wakes a loop that waits for programs instead.
	ring func()
}

func newInbox() *inbox { return &inbox{rang: make(chan struct{}, 1)} }

// put is leave, and wakes the loop.
func (in *inbox) put(l letter) bool {
	defer in.wake()
	return in.leave(l)
}

func (in *inbox) wake() {
	if in.ring != nil {
		in.ring()
	}
	select {
	case in.rang <- struct{}{}:
	default:
	}
}

// leave adds a letter for the next turn, whoever takes it. It reports false once the simulation has stopped.
func (in *inbox) leave(l letter) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	if !in.closed {
		in.letters = append(in.letters, l)
	}
	return !in.closed
}

func (in *inbox) empty() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return len(in.letters) == 0
}

// blank returns a request to decode into.
func (in *inbox) blank() *wire.Request {
	in.mu.Lock()
	defer in.mu.Unlock()
	if last := len(in.spare) - 1; last >= 0 {
		request := in.spare[last]
		in.spare = in.spare[:last]
		return request
	}
	return new(wire.Request)
}

// exchange takes back the letters that have been dealt with, and returns the new ones.
func (in *inbox) exchange(done []letter) []letter {
	const maxSpare, maxSpareBytes = 64, 64 << 10
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, l := range done {
		if l.request != nil && l.bytes <= maxSpareBytes && len(in.spare) < maxSpare {
			in.spare = append(in.spare, l.request)
		}
	}
	clear(done)
	fresh := in.letters
	in.letters = done[:0]
	return fresh
}

// close returns the letters that nobody will act on.
func (in *inbox) close() []letter {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.closed = true
	return in.letters
}
