package driver

import (
	"cmp"
	"encoding/binary"
	"sync/atomic"
	"unsafe"

	"github.com/hcasim/hcasim/hca"
	"github.com/hcasim/hcasim/internal/layout"
)

// loadWord reads an aligned little-endian word that the adapter may be writing.
// Later loads are not moved ahead of it.
func loadWord(memory []byte) uint64 { return littleEndian(wordAt(memory).Load()) }

func wordAt(memory []byte) *atomic.Uint64 {
	return (*atomic.Uint64)(unsafe.Pointer(&memory[:wordBytes][0]))
}

// littleEndian converts between the host's byte order and the adapter's.
func littleEndian(word uint64) uint64 {
	var bytes [wordBytes]byte
	binary.NativeEndian.PutUint64(bytes[:], word)
	return binary.LittleEndian.Uint64(bytes[:])
}

// completionRing is the memory of a CQ or of the event queue. Its owner locks it.
type completionRing struct {
	device   *Device
	number   uint16
	memory   dmaMemory
	logDepth uint8
	// consumed is the index of the next entry to take.
	consumed uint32
	// seen is where the last search for the end of the entries stopped, and never before consumed.
	seen uint32

	// next has the memory that a resize under way has given the adapter.
	next *completionRing
	// origin is the index that the first slot had after the last resize. carried holds entries before it, until all are taken.
	origin  uint32
	carried []byte
}

func (d *Device) newCompletionRing(number uint16, capacity int, first uint32) (completionRing, error) {
	r := completionRing{device: d, number: number, logDepth: log2Ceil(2 * capacity), consumed: first, seen: first}
	var err error
	if r.memory, err = d.alloc(layout.CQEBytes<<r.logDepth, hca.Watched); err != nil {
		return r, err
	}
	// Each slot must look as if the lap before had filled it.
	for index := first - 1<<r.logDepth; index != first; index++ {
		if r.owner(index) {
			(&layout.CQE{Owner: true}).Put(r.slot(index))
		}
	}
	queue := layout.CQContext{Base: r.memory.address, Capacity: uint32(capacity), LogDepth: r.logDepth, Index: first}
	err = d.command(layout.CommandWord{Opcode: layout.CommandWriteCQ, Number: number}, encode(layout.CQContextBytes, queue.Put))
	if err != nil {
		return r, cmp.Or(err, d.free(r.memory))
	}
	return r, nil
}

func (r *completionRing) destroy() error {
	return cmp.Or(
		r.device.command(layout.CommandWord{Opcode: layout.CommandDropCQ, Number: r.number}, nil),
		r.device.free(r.memory),
	)
}

func (r *completionRing) slot(index uint32) []byte {
	position := index - r.origin
	if back := -position; back-1 < uint32(len(r.carried)/layout.CQEBytes) {
		return r.carried[len(r.carried)-int(back)*layout.CQEBytes:][:layout.CQEBytes]
	}
	return r.memory.bytes[(position&(1<<r.logDepth-1))*layout.CQEBytes:][:layout.CQEBytes]
}

func (r *completionRing) owner(index uint32) bool { return (index-r.origin)>>r.logDepth&1 == 0 }

// written reports whether the entry with this index has arrived.
func (r *completionRing) written(index uint32) bool {
	word := loadWord(r.slot(index)[layout.CQEOwnerBit/64*wordBytes:])
	return word>>(layout.CQEOwnerBit%64)&1 != 0 == r.owner(index)
}

// ready reports whether there is an entry to take. Entries land in order, so the
// first in the next ring shows that this one is complete.
func (r *completionRing) ready() bool {
	if r.next != nil && r.next.written(0) {
		r.move()
	}
	return r.written(r.consumed)
}

// take consumes the next entry, if there is one. The adapter learns of it from the next doorbell.
func (r *completionRing) take() (layout.CQE, bool) {
	if !r.ready() {
		return layout.CQE{}, false
	}
	if r.consumed == r.origin {
		r.carried = nil
	}
	if r.seen == r.consumed {
		r.seen++
	}
	r.consumed++
	return layout.GetCQE(r.slot(r.consumed - 1)), true
}

// end returns the index after the last entry that has arrived.
func (r *completionRing) end() uint32 {
	for r.written(r.seen) {
		r.seen++
	}
	return r.seen
}

func (r *completionRing) ringDoorbell(arm layout.Arm) error {
	bell := layout.CQDoorbell{CQ: r.number, Consumed: r.consumed, Arm: arm}
	if arm != layout.ArmNone {
		bell.Seen = r.end()
	}
	return r.device.bus.WriteRegister(layout.RegCQDoorbell, bell.Word())
}

// remove takes out the entries that unwanted picks. The others move towards the
// newest, so that the room comes free at the end that the doorbell can return.
func (r *completionRing) remove(unwanted func(layout.CQE) bool) error {
	removed := uint32(0)
	for index := r.end(); index != r.consumed; {
		index--
		entry := layout.GetCQE(r.slot(index))
		if unwanted(entry) {
			removed++
		} else if removed > 0 {
			entry.Owner = r.owner(index + removed)
			entry.Put(r.slot(index + removed))
		}
	}
	if removed == 0 {
		return nil
	}
	if r.origin-r.consumed < removed {
		r.carried = nil
	}
	r.consumed += removed
	return r.ringDoorbell(layout.ArmNone)
}

// workRing is the memory of a send or receive queue.
type workRing struct {
	memory             dmaMemory
	logDepth, logLines uint8
}

func (d *Device) newWorkRing(slots, wqeBytes int, from Allocator) (workRing, error) {
	r := workRing{
		logDepth: log2Ceil(max(slots, layout.MinRingBytes/wqeBytes)),
		logLines: log2Ceil(wqeBytes / layout.LineBytes),
	}
	var err error
	r.memory, err = d.allocFrom(from, wqeBytes<<r.logDepth)
	return r, err
}

// context returns the mailbox that makes this the ring of a receive queue.
func (r *workRing) context(pd *PD, first uint16) []byte {
	queue := layout.RQContext{Base: r.memory.address, PD: pd.number, LogDepth: r.logDepth, LogLines: r.logLines, Index: first}
	return encode(layout.RQContextBytes, queue.Put)
}

func (r *workRing) slots() int { return 1 << r.logDepth }

func (r *workRing) position(index uint16) int { return int(index) & (r.slots() - 1) }

func (r *workRing) slot(index uint16) []byte {
	size := layout.LineBytes << r.logLines
	return r.memory.bytes[r.position(index)*size:][:size]
}

// wqeSize rounds up to a size that a WQE can have.
func wqeSize(bytes int) int { return 1 << log2Ceil(max(bytes, layout.LineBytes)) }

// sgesWithin returns how many SGEs fit into so many bytes of a WQE.
func sgesWithin(bytes int) int { return min(bytes/layout.SGEBytes, layout.MaxSGEs) }

// putSGEs writes a list and returns the sum of its lengths.
func putSGEs(to []byte, sges []SGE) (length uint64) {
	for i, sge := range sges {
		piece := layout.SGE{Address: sge.Addr, Length: sge.Len, Key: sge.Key}
		piece.Put(to[i*layout.SGEBytes:])
		length += uint64(sge.Len)
	}
	return length
}
