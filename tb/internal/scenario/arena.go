package scenario

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
)

const (
	pageBytes = 4096
	// guardBytes is the least distance between buffers: one beat of the widest bus.
	guardBytes = 64
)

// arena is all the payload memory of one node: buffers, with guard bytes
// between them. Reserve every buffer, then fill it.
type arena struct {
	buffers []*buffer // in order of address
	end     int

	live []byte // what the adapter reaches
	// expected starts as a copy of live, and follows each change that a check has accepted.
	expected []byte
}

type buffer struct {
	arena          *arena
	offset, length int
	// request and sge name it in messages. The remote buffer has an sge of -1.
	request *Request
	sge     int
	// region is the name of a declared one, which has no request.
	region string
	// loose counts the leading bytes that the last check leaves out, because the
	// adapter may have changed them.
	loose int
}

// reserve places a buffer at an offset within a page, or if that is nil, at a
// multiple of guardBytes.
func (a *arena) reserve(length int, align *int, request *Request, sge int) *buffer {
	offset := a.end + guardBytes
	if align == nil {
		offset += -offset & (guardBytes - 1)
	} else {
		offset += (*align - offset) & (pageBytes - 1)
	}
	b := &buffer{arena: a, offset: offset, length: length, request: request, sge: sge}
	a.buffers, a.end = append(a.buffers, b), offset+length
	return b
}

func (a *arena) size() int { return a.end + guardBytes }

// fill takes page-aligned memory of the arena's size, and fills it with bytes
// that depend on nothing but the seed and the node.
func (a *arena) fill(memory []byte, seed uint64, node int) {
	var key [32]byte
	binary.LittleEndian.PutUint64(key[:], seed)
	key[8] = byte(node)
	_, _ = rand.NewChaCha8(key).Read(memory) // never fails
	a.live, a.expected = memory, bytes.Clone(memory)
}

// check finds the first byte that has changed although nothing may change it.
func (a *arena) check() error {
	from := 0
	for i, b := range a.buffers {
		to := a.size()
		if i+1 < len(a.buffers) {
			to = (b.offset + b.length + a.buffers[i+1].offset) / 2
		}
		for _, span := range [][2]int{{from, b.offset}, {b.offset + b.loose, to}} {
			if at := firstDifference(a.live[span[0]:span[1]], a.expected[span[0]:span[1]]); at >= 0 {
				at += span[0]
				return fmt.Errorf("%s must not change: expected %#02x, actual %#02x", b.describe(at-b.offset), a.expected[at], a.live[at])
			}
		}
		from = to
	}
	return nil
}

// describe names a byte by its distance from the buffer's first.
func (b *buffer) describe(at int) string {
	switch {
	case at < 0:
		return fmt.Sprintf("guard byte %d before %v", -at, b)
	case at >= b.length:
		return fmt.Sprintf("guard byte %d after %v", at-b.length+1, b)
	default:
		return fmt.Sprintf("byte %d of %v", at, b)
	}
}

func (b *buffer) String() string {
	switch {
	case b.region != "":
		return "region " + b.region
	case b.sge < 0:
		return fmt.Sprintf("the remote buffer of %v", b.request)
	case len(b.request.local) > 1:
		return fmt.Sprintf("SGE %d of %v", b.sge, b.request)
	default:
		return fmt.Sprintf("the buffer of %v", b.request)
	}
}

func (b *buffer) in(memory []byte) []byte {
	return memory[b.offset : b.offset+b.length : b.offset+b.length]
}

func (b *buffer) live() []byte     { return b.in(b.arena.live) }
func (b *buffer) expected() []byte { return b.in(b.arena.expected) }

// firstDifference returns the first index at which two slices of one length differ, or -1.
func firstDifference(a, b []byte) int {
	if bytes.Equal(a, b) {
		return -1
	}
	at := 0
	for a[at] == b[at] {
		at++
	}
	return at
}
