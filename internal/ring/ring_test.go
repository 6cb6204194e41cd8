package ring

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestRingNeverHandsOutAByteTwice(t *testing.T) {
	const size = 100
	type piece struct{ offset, length, taken int }
	r, dice := Space{Size: size}, rand.New(rand.NewPCG(1, 2))
	var owned [size]bool
	var held []piece
	for range 5000 {
		length := dice.IntN(1 + size>>dice.IntN(4))
		for !r.Fits(length) {
			require.NotEmpty(t, held, "an empty ring must fit %d bytes", length)
			clear(owned[held[0].offset:][:held[0].length])
			r.Release(held[0].taken)
			held = held[1:]
		}
		offset, taken := r.Take(length)
		require.NotContains(t, owned[offset:][:length], true)
		for i := range length {
			owned[offset+i] = true
		}
		held = append(held, piece{offset, length, taken})
	}
}
