package client

import (
	"context"
	"errors"
	"math"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/hcasim/hcasim/cosim/internal/hostmem"
	"github.com/hcasim/hcasim/cosim/internal/socket"
	"github.com/hcasim/hcasim/cosim/internal/wire"
)

const page = 4096

func sharedFile(t testing.TB, size int64) *os.File {
	fd, err := unix.MemfdCreate("test", unix.MFD_CLOEXEC)
	require.NoError(t, err)
	require.NoError(t, unix.Ftruncate(fd, size))
	return os.NewFile(uintptr(fd), "test")
}

// scriptedServer grants all that it is asked until a sleep, which it answers with a stream before it goes.
type scriptedServer struct {
	t       testing.TB
	conn    *socket.Conn
	stream  []byte
	decoder wire.Decoder
}

func (s *scriptedServer) Receive(data []byte) error {
	s.decoder.Feed(data)
	var request wire.Request
	if message, whole, err := s.decoder.Next(); !whole {
		return err
	} else if err := wire.DecodeRequest(message, &request); err != nil {
		return err
	}
	switch {
	case request.GetHello() != nil:
		file := sharedFile(s.t, page)
		return errors.Join(s.conn.SendWithFile(encode(s.t, &wire.Response{Id: request.Id, News: &wire.Response_Welcome{
			Welcome: &wire.Welcome{Version: wire.Version, Nodes: 1, SharedBytes: page},
		}}), file, time.Minute), file.Close())
	case request.GetAttach() != nil, request.GetMap() != nil:
		return s.conn.Send(encode(s.t, &wire.Response{Id: request.Id}), time.Minute)
	case request.Run.DurationNs != 0:
		go func() {
			_ = s.conn.Send(s.stream, time.Minute) // The client may hang up half-way.
			s.conn.CloseWrite()
		}()
	}
	return nil
}

func (*scriptedServer) End(error) {}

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
		near, far, err := socket.Local()
		require.NoError(t, err)
		far.Start(&scriptedServer{t: t, conn: far, stream: stream})
		defer far.Close()
		c, err := NewInternal(t.Context(), near)
		require.NoError(t, err)

		a, err := c.Attach(0)
		require.NoError(t, err)
		memory, err := c.arena.allocate(page)
		require.NoError(t, err)
		memory[8] = 0x55
		_, err = a.Map(memory[:8])
		require.NoError(t, err)
		_ = c.Sleep(t.Context(), time.Second)

		<-c.readerDone
		assert.Error(t, a.Yield())
		assert.EqualValues(t, 0x55, memory[8], "DMA went beyond the mapping")
		assert.NoError(t, c.Close())
	})
}

func TestSilentServerDoesNotHoldDial(t *testing.T) {
	t.Chdir(t.TempDir())
	listener, err := socket.Listen("socket")
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	_, err = Dial(ctx, "socket")
	assert.ErrorIs(t, err, context.DeadlineExceeded)
	assert.NoError(t, listener.Close())
}

func TestArenaReusesFreedRoom(t *testing.T) {
	shared, err := hostmem.OpenShared(sharedFile(t, 4*page))
	require.NoError(t, err)
	a := &arena{shared: shared}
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

func TestChurnTakesNoMoreAddressSpace(t *testing.T) {
	shared, err := hostmem.NewShared()
	require.NoError(t, err)
	a := &arena{shared: shared}
	for range 1000 {
		memory, err := a.allocate(1 << 20)
		require.NoError(t, err)
		a.release(memory)
	}
	assert.EqualValues(t, 1<<20, a.reached)
	assert.NoError(t, a.close())
}
