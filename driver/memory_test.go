package driver_test

import (
	"slices"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/tb"
)

func TestReregistrationWaitsForDMAOnTheOldTerms(t *testing.T) {
	a, b := tb.ConnectedPair(t)
	before, after := zeros(8), zeros(8)
	mr := must(b.PD.RegisterAt(before, 0x1000, driver.AccessLocalWrite|driver.AccessRemoteWrite))
	write := driver.SendWR{Op: driver.Write, Inline: filled(8, 1), Remote: mr.Remote()}
	delayPayload(t, b, 200*time.Microsecond)
	post(t, a, write)
	succeed(t, a.SendCQ, 0)
	require.Equal(t, zeros(8), before)

	require.NoError(t, mr.Reregister(b.PD, after, 0x1000, driver.AccessLocalWrite|driver.AccessRemoteWrite))
	assert.Equal(t, filled(8, 1), before)
	write.Inline = filled(8, 2)
	post(t, a, write)
	succeed(t, a.SendCQ, 0)

	require.NoError(t, mr.Reregister(b.PD, nil, 0x1000, driver.AccessRemoteRead))
	assert.Equal(t, slices.Concat(filled(8, 1), filled(8, 2)), slices.Concat(before, after))
	post(t, a, write)
	next(t, a.SendCQ, 0, driver.RemAccessErr)
}

func TestReregistrationMovesARegionOrChangesNothing(t *testing.T) {
	a, b := tb.ConnectedPair(t)
	mr, other := b.Buffer(zeros(8)), must(b.Device.AllocPD())
	write := driver.SendWR{Op: driver.Write, Inline: filled(8, 1), Remote: mr.Remote()}
	for name, err := range map[string]error{
		"another device":      mr.Reregister(a.PD, nil, mr.Addr(), driver.AccessAll),
		"bad rights":          mr.Reregister(other, zeros(8), 0, driver.AccessRemoteWrite),
		"misaligned atomics":  mr.Reregister(other, zeros(8), 1, driver.AccessAll),
		"an address too high": mr.Reregister(other, nil, 1<<64-4, 0),
	} {
		assert.ErrorIs(t, err, driver.ErrInvalid, name)
	}
	post(t, a, write)
	succeed(t, a.SendCQ, 0)

	require.NoError(t, mr.Reregister(other, nil, mr.Addr(), driver.AccessAll))
	assert.Equal(t, filled(8, 1), mr.Bytes())
	assert.ErrorIs(t, other.Close(), driver.ErrBusy)
	post(t, a, write)
	next(t, a.SendCQ, 0, driver.RemAccessErr)

	require.NoError(t, mr.Close())
	assert.NoError(t, other.Close())
	assert.ErrorIs(t, mr.Reregister(b.PD, nil, 0, 0), driver.ErrClosed)
}

// heap allocates Go memory, so many bytes past the start of a page.
type heap struct {
	skew int
	lent [][]byte
}

func (h *heap) Alloc(size int) ([]byte, error) {
	const page = 4096
	memory := zeros(size + 2*page)
	h.lent = append(h.lent, memory[int(-uintptr(unsafe.Pointer(&memory[0]))%page)+h.skew:][:size])
	return h.lent[len(h.lent)-1], nil
}

func (h *heap) Free(memory []byte) {
	h.lent = slices.DeleteFunc(h.lent, func(lent []byte) bool { return &lent[0] == &memory[0] })
}

func TestAnAllocatorProvidesTheRings(t *testing.T) {
	var rings heap
	a, b := pair(t, driver.QPConfig{Allocator: &rings}, driver.QPConfig{})
	require.Len(t, rings.lent, 2)
	received := receive(t, b, 1, 100)
	post(t, a, driver.SendWR{Op: driver.Write}, driver.SendWR{Inline: []byte("in my ring")})
	succeed(t, b.RecvCQ, 1)
	assert.Contains(t, string(rings.lent[0]), string(received.Bytes()[:10]))
	require.NoError(t, a.QP.Close())
	assert.Empty(t, rings.lent)

	rings.skew = 64
	assert.ErrorIs(t, errOf(a.PD.CreateSRQ(driver.SRQConfig{Allocator: &rings})), driver.ErrInvalid)
	assert.Empty(t, rings.lent)
}

func TestARegionShrinksWithinItsOwnAllocation(t *testing.T) {
	a, b := tb.ConnectedPair(t)
	mr := must(b.PD.Alloc(1<<20, driver.AccessAll))
	copy(mr.Bytes()[8192:], "kept")
	require.NoError(t, mr.Reregister(b.PD, mr.Bytes()[8192:8200], mr.Addr(), driver.AccessAll))
	later := must(b.PD.Alloc(1<<20, driver.AccessAll))
	post(t, a, driver.SendWR{Op: driver.Write, Inline: []byte("more"), Remote: mr.RemoteAt(4), Level: driver.Delivery})
	succeed(t, a.SendCQ, 0)
	assert.Equal(t, "keptmore", string(mr.Bytes()))
	assert.False(t, slices.ContainsFunc(later.Bytes(), func(b byte) bool { return b != 0 }))
}
