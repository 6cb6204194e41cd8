package transport

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/hcasim/hcasim/hca/roce"
)

const page = 4096

// around returns each boundary with its two neighbours.
func around(boundaries ...int) (values []int) {
	for _, b := range boundaries {
		values = append(values, b-1, b, b+1)
	}
	slices.Sort(values)
	return slices.Compact(values)
}

func list(values ...int) string { return strings.ReplaceAll(fmt.Sprint(values), " ", ", ") }

func atEachWidth(t *testing.T, test func(t *testing.T, head string, beat int)) {
	for _, width := range []int{64, 128, 256, 512} {
		t.Run(fmt.Sprint(width), func(t *testing.T) {
			test(t, fmt.Sprintf("host: {stalls: 0.2}\nparams: {DATA_WIDTH: %d}\n", width), width/8)
		})
	}
}

// The short form has each pair of length, source and destination alignment for
// each operation; the long form has each triple.
func TestSweepLengthsAndAlignments(t *testing.T) {
	atEachWidth(t, func(t *testing.T, head string, beat int) {
		const mtu = 256
		lengths := around(1, 4, beat, 2*beat, mtu, 2*mtu, page)
		aligns := slices.Concat(around(1, beat, page-beat), []int{page - 1})
		s := newScript("%sqp: {mtu: %d}", head, mtu)
		for _, op := range []string{"write", "send", "read"} {
			for i, length := range lengths {
				for j, source := range aligns {
					for k := range scaled(1, len(aligns)) {
						destination := aligns[(i+j+k)%len(aligns)]
						keys := fmt.Sprintf("size: %d, align: %d", length, source)
						if op != "send" {
							keys += fmt.Sprintf(", remote_align: %d", destination)
						}
						s.transfer("a", "b", op, keys, fmt.Sprintf("size: %d, align: %d", length+j%2, destination))
					}
				}
			}
		}
		s.play(t)
	})
}

// Headers of each size put the payload, its padding and the ICRC at every place in a beat.
func TestSweepEveryLengthOfAFramesLastBeats(t *testing.T) {
	atEachWidth(t, func(t *testing.T, head string, beat int) {
		s := newScript(`%sqp: {max_inline: 200}
qps: [{name: a, node: a, peer: b}, {name: b, node: b}, {name: uda, node: a, peer: udb, type: ud}, {name: udb, node: b, type: ud}]`, head)
		for length := range beat + 9 {
			keys := fmt.Sprintf("size: %d, align: %d, inline: %t", length, length*7%beat, length%3 == 0)
			for _, op := range []string{"send", "send_imm", "write", "write_imm"} {
				s.transfer("a", "b", op, keys, fmt.Sprintf("size: %d", length))
			}
			s.transfer("a", "b", "read", fmt.Sprintf("size: %d", length), "")
			s.transfer("uda", "udb", []string{"send", "send_imm"}[length%2], keys, fmt.Sprintf("size: %d, align: %d", length+40, length))
		}
		s.play(t)
	})
}

func TestSweepGatherScatterAndInline(t *testing.T) {
	atEachWidth(t, func(t *testing.T, head string, beat int) {
		const mtu = 256
		s := newScript("%sqp: {mtu: %d, sges: 32, max_inline: 992}", head, mtu)
		pieces := slices.Concat(around(1, beat, mtu), []int{3})
		for _, count := range []int{2, 3, 7, 31, 32} {
			for shift := range pieces {
				sizes, aligns := make([]int, count), make([]int, count)
				for i := range sizes {
					sizes[i], aligns[i] = pieces[(i*3+shift)%len(pieces)], (page-beat+i*29+shift)%page
				}
				keys := fmt.Sprintf("size: %s, align: %s", list(sizes...), list(aligns...))
				slices.Reverse(sizes)
				s.transfer("a", "b", []string{"send", "write", "read"}[(shift+count)%3], keys, fmt.Sprintf("size: %s, align: %s", list(sizes...), list(aligns...)))
			}
		}
		// An inline WQE has a head of 32 bytes, and grows by lines of 64.
		for i, length := range slices.Concat(around(32, 96, 224, mtu, 480, 2*mtu, 3*mtu), []int{991, 992}) {
			op := []string{"send_imm", "write"}[i%2]
			s.transfer("a", "b", op, fmt.Sprintf("size: %d, inline: true", length), fmt.Sprintf("size: %d, align: %d", length, page-i-1))
		}
		s.play(t)
	})
}

func TestSegmentationAtEachMTU(t *testing.T) {
	for _, mtu := range []int{256, 512, 1024, 2048, 4096} {
		s := newScript("host: {stalls: 0.2}\nqp: {mtu: %d}", mtu)
		var written, read []int
		for i, length := range append(around(mtu, 2*mtu), 0) {
			for _, op := range []string{"send", "write_imm", "read"} {
				s.transfer("a", "b", op, fmt.Sprintf("size: %d, align: %d", length, page-1-i), fmt.Sprintf("size: %d, align: %d", length, i))
			}
			var payloads []int
			for n := range roce.Packets(length, mtu) {
				payloads = append(payloads, min(mtu, length-n*mtu))
			}
			written, read = slices.Concat(written, payloads, payloads), append(read, payloads...)
		}
		var requests, responses []int
		for _, f := range s.play(t).frames {
			if f.Opcode.IsSend() || f.Opcode.IsWrite() {
				requests = append(requests, len(f.Payload))
			} else if f.Opcode.IsReadResponse() {
				responses = append(responses, len(f.Payload))
			}
		}
		assert.Equal(t, written, requests, "MTU %d", mtu)
		assert.Equal(t, read, responses, "MTU %d", mtu)
	}
}
