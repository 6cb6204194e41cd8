package scenario

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
)

const (
	pageBytes = 4096
	// guardBytes is the least distance between buffers: one beat of the widest bus.
	guardBytes = 64
	// largeBytes is the size from which a buffer is copied only if a check needs its bytes.
	largeBytes = 1 << 20
)

// arena is all the payload memory of one node: buffers, with guard bytes
// between them. Reserve every buffer, then fill it.
type arena struct {
	buffers []*buffer // in order of address
	end     int

	live []byte // what the adapter reaches
	// expected starts as a copy of live without the large buffers, and follows each change that a check has accepted.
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
	// at is its place in the arena's expected, where a large one takes no room.
	at    int
	large *large
}

// large stands for the expected bytes of a large buffer.
type large struct {
	// source makes its initial bytes again, and sum is their checksum.
	source rand.ChaCha8
	sum    uint32
	copy   []byte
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
	source, done := rand.NewChaCha8(key), 0
	generate := func(end int) []byte {
		part := memory[done:end]
		_, _ = source.Read(part) // never fails
		done = end
		return part
	}
	room := len(memory)
	for _, b := range a.buffers {
		if b.length >= largeBytes {
			room -= b.length
		}
	}
	a.live, a.expected = memory, make([]byte, 0, room)
	for _, b := range a.buffers {
		if b.at = len(a.expected) + b.offset - done; b.length >= largeBytes {
			a.expected = append(a.expected, generate(b.offset)...)
			b.large = &large{source: *source}
			b.large.sum = crc32.ChecksumIEEE(generate(b.offset + b.length))
		}
	}
	a.expected = append(a.expected, generate(len(memory))...)
}

// check finds the first byte that has changed although nothing may change it.
func (a *arena) check() error {
	from := 0
	for i, b := range a.buffers {
		end, to, after := b.offset+b.length, a.size(), b.at+b.length
		if i+1 < len(a.buffers) {
			to = (end + a.buffers[i+1].offset) / 2
		}
		var inside []byte
		if b.large != nil {
			after = b.at
		}
		if b.loose < b.length && (b.large == nil || b.large.copy != nil || crc32.ChecksumIEEE(b.live()) != b.large.sum) {
			inside = b.expected()[b.loose:]
		}
		for _, part := range []struct {
			offset   int
			expected []byte
		}{{from, a.expected[b.at-(b.offset-from) : b.at]}, {b.offset + b.loose, inside}, {end, a.expected[after:][:to-end]}} {
			live := a.live[part.offset:][:len(part.expected)]
			if at := firstDifference(live, part.expected); at >= 0 {
				return fmt.Errorf("%s must not change: expected %#02x, actual %#02x", b.describe(part.offset+at-b.offset), part.expected[at], live[at])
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

func (b *buffer) live() []byte { return b.arena.live[b.offset:][:b.length:b.length] }

func (b *buffer) expected() []byte {
	if b.large == nil {
		return b.arena.expected[b.at:][:b.length:b.length]
	}
	if b.large.copy == nil {
		b.large.copy = b.head(b.length)
	}
	return b.large.copy
}

// head returns up to n of the first expected bytes.
func (b *buffer) head(n int) []byte {
	if b.large == nil || b.large.copy != nil {
		return b.expected()[:min(n, b.length)]
	}
	head, source := make([]byte, n), b.large.source
	_, _ = source.Read(head) // never fails
	return head
}

// payload returns the bytes of a buffer that is only read. A large one stands for
// itself: the last check finds any change to it.
func (b *buffer) payload() []byte {
	if b.large != nil {
		return b.live()
	}
	return b.expected()
}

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
