package scenario

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestALargeBufferIsGuardedWithoutACopy(t *testing.T) {
	var a arena
	for _, length := range []int{5, largeBytes + 3, 7, largeBytes} {
		a.reserve(length, new(1), nil, 0).region = "r"
	}
	a.fill(make([]byte, a.size()), 0, 0)
	stream := make([]byte, a.size())
	_, _ = rand.NewChaCha8([32]byte{}).Read(stream)
	require.True(t, bytes.Equal(stream, a.live), "the bytes depend on the seed alone")
	require.NoError(t, a.check())
	big := a.buffers[1]
	assert.Nil(t, big.large.copy)
	assert.Less(t, len(a.expected), largeBytes)

	for at, want := range map[int]string{
		big.offset - 1: "guard byte 1 before", big.offset + 1000: "byte 1000 of", big.offset + big.length: "guard byte 1 after",
		a.buffers[2].offset + 6: "byte 6 of", a.size() - 1: "guard byte 64 after",
	} {
		a.live[at]++
		assert.ErrorContains(t, a.check(), want)
		a.live[at]--
	}
	assert.NoError(t, a.check())
}
