package bounce

// ring hands out unbroken pieces of a buffer, which come back in the same order.
type ring struct {
	size int
	// next is where the free space starts, and used how much lies before it.
	next, used int
}

// skip is the end of the buffer that a piece of this length must pass over.
func (r *ring) skip(length int) int {
	if r.next+length <= r.size {
		return 0
	}
	return r.size - r.next
}

func (r *ring) fits(length int) bool { return r.used+r.skip(length)+length <= r.size }

// take returns the offset of a piece that fits, and the amount to release for it.
func (r *ring) take(length int) (offset, taken int) {
	taken = r.skip(length) + length
	offset = (r.next + r.skip(length)) % r.size
	r.next, r.used = (offset+length)%r.size, r.used+taken
	return offset, taken
}

func (r *ring) release(taken int) {
	r.used -= taken
	if r.used == 0 {
		r.next = 0
	}
}
