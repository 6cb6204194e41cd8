package hostmem

import (
	"math"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func (s *Shared) mappedBytes() (sum int) {
	for _, v := range s.views {
		sum += len(v.memory)
	}
	return sum
}

func newShared(t *testing.T) *Shared {
	s, err := NewShared()
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, s.Close()) })
	return s
}

func TestOnlyWhatIsUsedTakesAddressSpace(t *testing.T) {
	s := newShared(t)
	high, err := s.Use(s.Size()-8, 8)
	require.NoError(t, err)
	assert.Equal(t, viewBytes, s.mappedBytes())
	offset, inside := s.Offset(high[3:])
	assert.True(t, inside)
	assert.Equal(t, s.Size()-5, offset)

	// Ever larger buffers, each freed before the next, take only the last one's.
	for views := uint64(1); views <= 8; views++ {
		memory, err := s.Use(0, views*viewBytes)
		require.NoError(t, err)
		s.Release(memory)
	}
	assert.Equal(t, 9*viewBytes, s.mappedBytes())

	_, err = s.Use(s.Size()-8, 9)
	assert.ErrorContains(t, err, "not within the shared memory")
}

func TestViewsThatOverlapShowTheSameBytes(t *testing.T) {
	s := newShared(t)
	small, err := s.Use(viewBytes-4, 4)
	require.NoError(t, err)
	across, err := s.Use(viewBytes-4, 8)
	require.NoError(t, err)
	copy(across, "two view")
	assert.Equal(t, "two ", string(small))
}

func TestBothEndsInOneProcessShareViews(t *testing.T) {
	server := newShared(t)
	fd, err := unix.Dup(int(server.File().Fd()))
	require.NoError(t, err)
	client, err := OpenShared(os.NewFile(uintptr(fd), "passed"))
	require.NoError(t, err)
	theirs, err := client.Use(0, 8)
	require.NoError(t, err)
	ours, err := server.Use(0, 8)
	require.NoError(t, err)
	assert.Same(t, &theirs[0], &ours[0])
	require.NoError(t, client.Close())
	ours[0]++ // still mapped
}

func TestMappingCanEndWithTheAddressSpace(t *testing.T) {
	var table Table
	require.NoError(t, table.Add(Mapping{Address: math.MaxUint64 - 7, Length: 8}))
	top, found := table.InPage(math.MaxUint64)
	assert.True(t, found)
	assert.Equal(t, uint64(math.MaxUint64), top.Last())
	assert.ErrorContains(t, table.Add(Mapping{Address: math.MaxUint64 - 7, Length: 9}), "pass the end")
}
