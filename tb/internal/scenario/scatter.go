package scenario

import (
	"math/bits"
	"math/rand/v2"

	"github.com/hcasim/hcasim/driver"
)

// Scattered is the value of Host.Addresses and Host.Numbers that draws them from the seed.
const Scattered = "scattered"

// Each use of the seed has a stream of its own, so that changing one key leaves the rest as it was.
const (
	forAddresses = iota
	forFlaws
	forNumbers // and up, one for each table

	forGaps = 255
)

func newStream(seed uint64, port, use int) *rand.Rand {
	return rand.New(rand.NewPCG(seed, uint64(port)<<8|uint64(use)))
}

// placer draws the addresses of one node at which a lost carry or a cut width shows.
type placer struct {
	*rand.Rand
	taken map[uint64]bool
}

// boundary returns an odd multiple of 4 GiB or of another power of two, or 0 for
// the end of the address space. It returns none twice.
func (p *placer) boundary() uint64 {
	for {
		bit := 32
		switch p.IntN(10) {
		case 0:
			bit = 64
		case 1, 2, 3:
			bit = 13 + p.IntN(64-13)
		}
		if boundary := (p.Uint64() | 1) << bit; !p.taken[boundary] {
			p.taken[boundary] = true
			return boundary
		}
	}
}

// busPage returns where a mapping that touches so many pages starts. A boundary
// lies inside it, often behind the first page, since a ring may get no further.
func (p *placer) busPage(pages int) uint64 {
	boundary, before := p.boundary(), pages
	if boundary != 0 && pages > 1 {
		before = []int{1, 1, pages - 1, 1 + p.IntN(pages-1)}[p.IntN(4)]
	}
	return boundary - uint64(before)*pageBytes
}

// ioAddress returns where a region starts that has a boundary inside it or at its
// end, or lies at either end of the address space. Its low bits are as given.
func (p *placer) ioAddress(length int, low uint64) uint64 {
	const lowBits = atomicBytes - 1
	boundary := p.boundary()
	delete(p.taken, boundary) // regions may overlap
	switch {
	case boundary != 0:
		return (boundary-uint64(1+p.IntN(max(1, length))))&^lowBits | low&lowBits
	case p.IntN(3) == 0:
		return low & lowBits
	}
	last := ^uint64(length) // a region's end is an address too
	return last - (last-low)&lowBits
}

// numbering chooses the numbers in one of an adapter's tables. A number that has
// come free is used again at once. Others tend to differ in one bit from an
// earlier one, so that two objects share an entry if that bit is lost.
type numbering struct {
	// Rand is nil if the driver is left to choose.
	*rand.Rand
	device      *driver.Device
	size        int
	used, freed []int
}

// next chooses for the object that is about to be made.
func (n *numbering) next() {
	if n.Rand == nil {
		return
	}
	number := []int{0, n.size - 1, n.IntN(n.size), n.IntN(n.size)}[n.IntN(4)]
	if last := len(n.freed) - 1; last >= 0 {
		number, n.freed = n.freed[last], n.freed[:last]
	} else if len(n.used) > 0 && n.IntN(4) > 0 {
		number = n.used[n.IntN(len(n.used))] ^ 1<<anyBit(n.Rand, 0, bits.Len(uint(n.size-1)))
	}
	n.used = append(n.used, number)
	n.device.NumberFrom(number)
}

func (n *numbering) free(number int) { n.freed = append(n.freed, number%n.size) }

// anyBit returns a bit from first up to but not including end. The highest, which a cut width loses first, comes often.
func anyBit(r *rand.Rand, first, end int) int {
	if r.IntN(3) == 0 {
		return end - 1
	}
	return first + r.IntN(end-first)
}

// numbers holds a node's numberings. QPs and SRQs share one, as their receive queues share a table.
type numbers struct{ queues, cqs, regions, pds, windows numbering }

func (r *run) newNumbers(port int, device *driver.Device) numbers {
	attr := device.Query()
	table := func(use, size int) numbering {
		n := numbering{device: device, size: size}
		if r.Host.Numbers == Scattered && size > 0 {
			n.Rand = newStream(r.Seed, port, forNumbers+use)
		}
		return n
	}
	return numbers{table(0, attr.MaxQPs), table(1, attr.MaxCQs+1), table(2, attr.MaxMRs), table(3, attr.MaxPDs), table(4, attr.MaxMWs)}
}
