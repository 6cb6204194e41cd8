package hostmem

import (
	"bytes"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCopiesTouchExactlyTheirBytes(t *testing.T) {
	data := []byte("the quick brown fox jumps over a lazy dog")
	for offset := range 9 {
		for size := range data {
			memory := make([]byte, 64)
			Store(memory[offset:], data[:size])
			require.Equal(t, slices.Concat(make([]byte, offset), data[:size], make([]byte, 64-offset-size)), memory)

			into := bytes.Repeat([]byte{0xEE}, size+1)
			Load(into[:size], memory[offset:])
			require.Equal(t, append(data[:size:size], 0xEE), into)
		}
	}
}

func TestGrainIsTheWidestAlignedWord(t *testing.T) {
	for _, c := range []struct{ address, size, want int }{
		{0, 100, 8}, {64, 8, 8}, {8, 7, 4}, {4, 100, 4}, {8, 3, 2}, {6, 100, 2}, {8, 1, 1}, {7, 100, 1},
	} {
		require.Equal(t, c.want, grain(uintptr(c.address), c.size), "%d bytes at %d", c.size, c.address)
	}
}
