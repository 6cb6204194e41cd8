package hostmem

import (
	"encoding/binary"
	"math/bits"
	"sync/atomic"
	"unsafe"
)

// Store copies data so that whoever sees its last byte sees all of it, and all
// earlier stores. No aligned word of memory is ever seen half written.
func Store(memory, data []byte) {
	size := len(data)
	if size == 0 {
		return
	}
	start := addressOf(memory[:size])
	last := size - grain(start+uintptr(size), size)
	copyWords(memory, data[:last], start)
	switch word := unsafe.Pointer(&memory[last]); size - last {
	case 8:
		atomic.StoreUint64((*uint64)(word), binary.NativeEndian.Uint64(data[last:]))
	case 4:
		atomic.StoreUint32((*uint32)(word), binary.NativeEndian.Uint32(data[last:]))
	default:
		fence.Add(1)
		copyWords(memory[last:], data[last:], uintptr(word))
	}
}

// fence stands in for the atomic stores of one and two bytes, which Go lacks.
var fence atomic.Uint32

// Load fills into from memory. It reads each aligned word of memory at once.
func Load(into, memory []byte) { copyWords(into, memory[:len(into)], addressOf(memory)) }

func addressOf(memory []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(memory))) }

// grain returns the widest word, of up to 8 and up to size bytes, to which address is aligned.
func grain(address uintptr, size int) int {
	return 1 << min(bits.TrailingZeros(uint(address)|8), bits.Len(uint(size))-1)
}

// copyWords copies upwards, in the words of the side that starts at address.
// The built-in copy makes no promise about its grain.
func copyWords(to, from []byte, address uintptr) {
	to = to[:len(from)]
	for i := 0; i < len(from); {
		target, source := unsafe.Pointer(&to[i]), unsafe.Pointer(&from[i])
		size := grain(address+uintptr(i), len(from)-i)
		switch size {
		case 8:
			size = (len(from) - i) &^ 7
			for j := 0; j < size; j += 8 {
				*(*uint64)(unsafe.Add(target, j)) = *(*uint64)(unsafe.Add(source, j))
			}
		case 4:
			*(*uint32)(target) = *(*uint32)(source)
		case 2:
			*(*uint16)(target) = *(*uint16)(source)
		default:
			to[i] = from[i]
		}
		i += size
	}
}
