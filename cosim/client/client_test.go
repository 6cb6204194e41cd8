package client

import (
	"context"
	"io"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/hcasim/hcasim/cosim/internal/socket"
	"github.com/hcasim/hcasim/cosim/internal/wire"
)

const page = 4096

func sharedFile(t testing.TB, size int64) int {
	fd, err := unix.MemfdCreate("test", unix.MFD_CLOEXEC)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, unix.Close(fd)) })
	require.NoError(t, unix.Ftruncate(fd, size))
	return fd
}

func encode(t testing.TB, response *wire.Response) []byte {
	framed, err := new(wire.Encoder).Encode(response)
	require.NoError(t, err)
	return framed
}

// FuzzClient has a server say anything after its welcome, and then go.
func FuzzClient(f *testing.F) {
	dma := func(node uint32, access *wire.Dma_Access) []byte {
		return encode(f, &wire.Response{News: &wire.Response_Dma{Dma: &wire.Dma{Node: node, Accesses: []*wire.Dma_Access{access}}}})
	}
	const address = 1 << 44
	f.Add(dma(0, &wire.Dma_Access{Address: address, ReadLength: 8, Data: []byte{1}}))
	f.Add(dma(0, &wire.Dma_Access{Address: address + 1, Data: make([]byte, 8)}))
	f.Add(dma(0, &wire.Dma_Access{Address: address, ReadLength: math.MaxUint32}))
	f.Add(dma(9, &wire.Dma_Access{}))
	f.Add(encode(f, &wire.Response{Id: 1, Error: &wire.Error{Code: 99}}))
	f.Add(encode(f, &wire.Response{News: &wire.Response_Frame{Frame: &wire.Frame{Port: 3}}}))
	f.Add([]byte{0xff, 0xff, 0xff, 0xff})

	f.Fuzz(func(t *testing.T, stream []byte) {
		near, far, err := socket.Pair()
		require.NoError(t, err)
		defer func() { assert.NoError(t, far.Close()) }()
		_, _, err = far.WriteMsgUnix(encode(t, &wire.Response{News: &wire.Response_Welcome{
			Welcome: &wire.Welcome{Version: wire.Version, Nodes: 1, SharedBytes: page},
		}}), unix.UnixRights(sharedFile(t, page)), nil)
		require.NoError(t, err)
		c, err := New(t.Context(), near)
		require.NoError(t, err)

		go func() {
			decoder, request := wire.NewDecoder(far), new(wire.Request)
			for request.Run.GetDurationNs() == 0 {
				if _, err := decoder.Request(request); err != nil {
					return
				}
				if request.GetAttach() != nil || request.GetMap() != nil {
					answer, _ := new(wire.Encoder).Encode(&wire.Response{Id: request.Id})
					_, _ = far.Write(answer)
				}
			}
			_, _ = far.Write(stream)
			_ = far.CloseWrite()
		}()
		a, err := c.Attach(0)
		require.NoError(t, err)
		memory, err := c.arena.allocate(page)
		require.NoError(t, err)
		memory[8] = 0x55
		_, err = a.Map(memory[:8])
		require.NoError(t, err)
		_ = c.Sleep(t.Context(), time.Second)
		go func() { _, _ = io.Copy(io.Discard, far) }()

		<-c.readerDone
		assert.Error(t, a.Yield())
		assert.EqualValues(t, 0x55, memory[8], "DMA went beyond the mapping")
		assert.NoError(t, c.Close())
	})
}

func TestSilentServerDoesNotHoldDial(t *testing.T) {
	near, far, err := socket.Pair()
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	_, err = New(ctx, near)
	assert.ErrorIs(t, err, context.DeadlineExceeded)
	assert.NoError(t, far.Close())
}

func TestArenaReusesFreedRoom(t *testing.T) {
	a, err := newArena(sharedFile(t, 4*page), 4*page)
	require.NoError(t, err)
	var blocks [4][]byte
	for i := range blocks {
		blocks[i], err = a.allocate(1 + i)
		require.NoError(t, err)
		blocks[i][0] = 1
	}
	a.release(blocks[0])
	a.release(blocks[2])
	_, err = a.allocate(2 * page)
	require.ErrorContains(t, err, "no such room left")

	a.release(blocks[1])
	joined, err := a.allocate(3 * page)
	require.NoError(t, err)
	assert.Equal(t, make([]byte, 3*page), joined)
	assert.EqualValues(t, 1, blocks[3][0])
	assert.NoError(t, a.close())
}
