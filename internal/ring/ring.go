// Package ring keeps account of a bounce buffer.
package ring

// Space hands out unbroken pieces of a buffer, which come back in the same order.
type Space struct {
	Size int
	// next is where the free space starts, and used how much lies before it.
	next, used int
}

// skip is the end of the buffer that a piece of this length must pass over.
func (r *Space) skip(length int) int {
	if r.next+length <= r.Size {
		return 0
	}
	return r.Size - r.next
}

// Fits reports whether Take can give a piece of this length.
func (r *Space) Fits(length int) bool { return r.used+r.skip(length)+length <= r.Size }

// Take returns the offset of a piece that fits, and the amount to release for it.
func (r *Space) Take(length int) (offset, taken int) {
	taken = r.skip(length) + length
	offset = (r.next + r.skip(length)) % r.Size
	r.next, r.used = (offset+length)%r.Size, r.used+taken
	return offset, taken
}

// Release gives back the oldest piece.
func (r *Space) Release(taken int) {
	r.used -= taken
	if r.used == 0 {
		r.next = 0
	}
}
