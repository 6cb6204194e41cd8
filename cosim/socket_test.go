package cosim_test

import (
	"encoding/binary"
	"io"
	"math"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/cosim/client"
	"github.com/hcasim/hcasim/cosim/internal/wire"
	"github.com/hcasim/hcasim/hca"
)

// socketPath is shorter than a test's own directory, which can pass the limit for sockets.
func socketPath(t testing.TB) string {
	dir, err := os.MkdirTemp("", "cosim")
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(dir)) })
	return filepath.Join(dir, "socket")
}

func encode(t testing.TB, requests ...*wire.Request) (stream []byte) {
	for _, request := range requests {
		framed, err := new(wire.Encoder).Encode(request)
		require.NoError(t, err)
		stream = append(stream, framed...)
	}
	return stream
}

func hello(version uint32) *wire.Request {
	return &wire.Request{Action: &wire.Request_Hello{Hello: &wire.Hello{Version: version}}}
}

var attachNext = &wire.Request{Id: 1, Action: &wire.Request_Attach{Attach: &wire.Attach{NextFree: true}}}

func mapping(m *wire.Map) *wire.Request {
	return &wire.Request{Id: 2, Action: &wire.Request_Map{Map: m}}
}

// responses reads what a server sends to a client that the test plays.
type responses struct {
	conn    io.Reader
	decoder wire.Decoder
}

func (r *responses) Response(response *wire.Response) error {
	for buffer := make([]byte, 4096); ; {
		if message, whole, err := r.decoder.Next(); err != nil {
			return err
		} else if whole {
			return wire.DecodeResponse(message, response)
		}
		size, err := r.conn.Read(buffer)
		if err != nil {
			return err
		}
		r.decoder.Feed(buffer[:size])
	}
}

// converse sends a stream to the server, and returns the errors that it answers with before it hangs up.
func converse(t testing.TB, path string, stream []byte) string {
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: path})
	require.NoError(t, err)
	defer func() { assert.NoError(t, conn.Close()) }()
	require.NoError(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	// The server may have hung up already.
	_, _ = conn.Write(stream)
	_ = conn.CloseWrite()

	var messages strings.Builder
	for decoder, response := (&responses{conn: conn}), new(wire.Response); ; {
		if err := decoder.Response(response); err != nil {
			require.NotErrorIs(t, err, os.ErrDeadlineExceeded)
			return messages.String()
		}
		messages.WriteString(response.GetError().GetMessage() + "\n")
	}
}

// badStreams maps what the server must say to what makes it say so. Each client owns adapter 1 by then.
func badStreams(t testing.TB) map[string][]byte {
	after := func(requests ...*wire.Request) []byte {
		return encode(t, append([]*wire.Request{hello(wire.Version), attachNext}, requests...)...)
	}
	post := func(node, offset uint32) *wire.Request {
		return &wire.Request{WriteNodes: []uint32{node}, WriteOffsets: []uint32{offset}, WriteValues: []uint64{1}}
	}
	return map[string][]byte{
		"the first request must be Hello":        encode(t, attachNext),
		"the client speaks version 99":           encode(t, hello(99)),
		"its length is 1195725856 bytes":         []byte("GET / HTTP/1.1\r\n\r\n"),
		"the limit is 16777216":                  binary.BigEndian.AppendUint32(after(), wire.MaxMessageBytes+1),
		"invalid wire-format data":               append(after(), 0, 0, 0, 2, 0xff, 0xff),
		"unexpected EOF":                         append(after(), 0, 0, 0, 9, 8),
		"a second Hello":                         after(hello(wire.Version)),
		"does not own adapter 0":                 after(post(0, 0)),
		"does not own adapter 4294967295":        after(post(math.MaxUint32, 0)),
		"register offset 0x1000":                 after(post(1, 4096)),
		"differ in length":                       after(&wire.Request{WriteNodes: []uint32{1}}),
		"both a run and an action":               after(&wire.Request{Run: &wire.Run{UntilWake: true}, Action: attachNext.Action}),
		"a DmaResult came without a Dma":         after(&wire.Request{Action: &wire.Request_DmaResult{DmaResult: &wire.DmaResult{}}}),
		"are not within the shared memory":       after(mapping(&wire.Map{Node: 1, Length: 2, SharedOffset: new(uint64(math.MaxUint64))})),
		"pass the end of the address space":      after(mapping(&wire.Map{Node: 1, Address: math.MaxUint64, Length: 2})),
		"share a page with the mapping at 0xfff": after(mapping(&wire.Map{Node: 1, Address: 0xfff, Length: 1}), mapping(&wire.Map{Node: 1, Length: 1})),
		"the frame has 1 bytes": after(
			&wire.Request{Id: 2, Action: &wire.Request_OpenPort{OpenPort: &wire.OpenPort{}}},
			&wire.Request{Id: 3, Action: &wire.Request_Send{Send: &wire.Frame{Port: cosim.MaxNodes, Data: []byte{0}}}}),
	}
}

// bystander starts a server with a client on adapter 0, and returns a check that neither has come to harm.
func bystander(t testing.TB) (path string, unharmed func(testing.TB)) {
	server, err := cosim.NewServer(t.Context(), cosim.Config{RTL: puppetRTL})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, server.Close()) })
	path = socketPath(t)
	require.NoError(t, server.Listen(path))
	c, err := client.Dial(t.Context(), path)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, c.Close()) })
	a, err := c.Attach(0)
	require.NoError(t, err)
	require.NoError(t, a.WriteRegister(regAddress, 42))

	return path, func(t testing.TB) {
		value, err := a.ReadRegister(regAddress)
		require.NoError(t, err)
		require.EqualValues(t, 42, value)
		b, err := c.Attach(1)
		require.NoError(t, err, "the other client's adapter must be free again")
		require.NoError(t, b.Close())
	}
}

func TestBadMessagesHarmOnlyTheirSender(t *testing.T) {
	path, unharmed := bystander(t)
	for want, stream := range badStreams(t) {
		assert.Contains(t, converse(t, path, stream), want)
		unharmed(t)
	}
}

func FuzzServer(f *testing.F) {
	for _, stream := range badStreams(f) {
		f.Add(stream)
	}
	f.Add(encode(f, hello(wire.Version), attachNext, &wire.Request{Id: 2, Run: &wire.Run{DurationNs: math.MaxUint64}}))
	f.Fuzz(func(t *testing.T, stream []byte) {
		server := startServer(t, cosim.Config{RTL: puppetRTL})
		path := socketPath(t)
		require.NoError(t, server.Listen(path))
		converse(t, path, stream)
		// A stream can tell the puppet to break a bus rule, which rightly ends the simulation.
		if server.Err() == nil {
			require.NoError(t, attach(t, connect(t, server)).Close())
		}
	})
}

// TestClientThatFailsItsDMA plays a client that leaves, or answers wrongly, with a read under way.
func TestClientThatFailsItsDMA(t *testing.T) {
	path, unharmed := bystander(t)
	for name, result := range map[string]*wire.DmaResult{
		"leaves": nil, "short": {Data: make([]byte, 7)}, "long": {Data: make([]byte, 9)}, "index": {Data: make([]byte, 8), Failed: []uint32{1}},
	} {
		conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: path})
		require.NoError(t, err)
		_, err = conn.Write(encode(t, hello(wire.Version), attachNext, mapping(&wire.Map{Node: 1, Length: 8}), &wire.Request{
			Id: 3, WriteNodes: []uint32{1, 1}, WriteOffsets: []uint32{regShape, regRead}, WriteValues: []uint64{0, 0}, Run: &wire.Run{UntilWake: true},
		}))
		require.NoError(t, err)
		decoder, response := &responses{conn: conn}, new(wire.Response)
		for response.GetDma() == nil {
			require.NoError(t, decoder.Response(response))
		}
		if result == nil {
			require.NoError(t, conn.CloseWrite())
		} else {
			_, err = conn.Write(encode(t, &wire.Request{Action: &wire.Request_DmaResult{DmaResult: result}}))
			require.NoError(t, err)
		}
		require.NoError(t, decoder.Response(response))
		assert.Regexp(t, "during DMA|does not fit its Dma", response.GetError().GetMessage(), name)
		require.NoError(t, conn.Close())
		unharmed(t)
	}
}

// A program that polls sees a CQE in shared memory at once, so the data must be in place by then.
func TestSharedWriteWaitsForEarlierDMAMessages(t *testing.T) {
	path, _ := bystander(t)
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: path})
	require.NoError(t, err)
	defer func() { assert.NoError(t, conn.Close()) }()
	_, err = conn.Write(encode(t, hello(wire.Version)))
	require.NoError(t, err)
	control := make([]byte, unix.CmsgSpace(4))
	_, _, _, _, err = conn.ReadMsgUnix(make([]byte, 256), control)
	require.NoError(t, err)
	shared := os.NewFile(uintptr(binary.NativeEndian.Uint32(control[unix.CmsgLen(0):])), "shared memory")
	defer func() { assert.NoError(t, shared.Close()) }()
	_, err = shared.WriteAt([]byte{0xff}, 0)
	require.NoError(t, err)

	_, err = conn.Write(encode(t, attachNext, mapping(&wire.Map{Node: 1, Length: 8}),
		mapping(&wire.Map{Node: 1, Address: 4096, Length: 8, SharedOffset: new(uint64(0)), Watched: true}), &wire.Request{
			Id: 3, Run: &wire.Run{UntilWake: true}, WriteNodes: []uint32{1, 1, 1, 1},
			WriteOffsets: []uint32{regShape, regWrite, regAddress, regWrite}, WriteValues: []uint64{0xff00, 0, 4096, 0},
		}))
	require.NoError(t, err)
	decoder, response := &responses{conn: conn}, new(wire.Response)
	firstByteAt := func(reached func() bool) byte {
		for !reached() {
			require.NoError(t, decoder.Response(response))
		}
		var first [1]byte
		_, err := shared.ReadAt(first[:], 0)
		require.NoError(t, err)
		return first[0]
	}
	assert.EqualValues(t, 0xff, firstByteAt(func() bool { return response.GetDma() != nil }))
	_, err = conn.Write(encode(t, &wire.Request{Action: &wire.Request_DmaResult{DmaResult: &wire.DmaResult{}}}))
	require.NoError(t, err)
	assert.Zero(t, firstByteAt(func() bool { return response.Id == 3 }))
}

func TestNewOwnerFindsAResetAdapter(t *testing.T) {
	s := newStage(t, cosim.Config{})
	_, address := s.a.alloc(8, hca.Data)
	require.NoError(t, s.AddDMAFault(cosim.DMAFault{Delay: time.Millisecond}))
	s.a.start(regRead, burst{address: address, beats: 1})
	s.a.set(regAlarm, 0)
	require.NoError(t, s.a.Wait(t.Context(), s.a.Interrupt))

	other := connect(t, s.Server)
	_, err := other.Attach(0)
	require.ErrorIs(t, err, client.ErrNoFreeAdapter)
	require.NoError(t, s.client.Close())
	assert.ErrorIs(t, s.a.Yield(), client.ErrDisconnected)

	s.a = attach(t, other)
	assert.Zero(t, s.a.get(regAddress))
	assert.False(t, s.a.Interrupt())
	s.a.start(regRead, burst{address: address, beats: 1})
	s.settle()
	assert.True(t, s.last(cosim.ReadDone).Stray, "the old mapping must be gone")
	assert.Len(t, s.all(cosim.ReadDone), 1)
}

func TestListen(t *testing.T) {
	path := socketPath(t)
	stale, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	require.NoError(t, err)
	stale.SetUnlinkOnClose(false)
	require.NoError(t, stale.Close())

	server := startServer(t, cosim.Config{RTL: puppetRTL})
	require.NoError(t, server.Listen(path))
	info, err := os.Stat(path)
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode().Perm())

	file := path + ".txt"
	require.NoError(t, os.WriteFile(file, []byte("precious"), 0o600))
	assert.ErrorContains(t, server.Listen(file), "is not a socket")
	assert.FileExists(t, file)
	assert.ErrorContains(t, server.Listen(path), "another server is listening")
	assert.ErrorContains(t, server.Listen("@hcasim"), "open to every user")
	assert.ErrorContains(t, server.Listen(path+strings.Repeat("x", 100)), "the limit is 107")

	require.NoError(t, server.Close())
	assert.NoFileExists(t, path)
	_, err = client.Dial(t.Context(), path)
	assert.ErrorContains(t, err, "hcasim serve --socket")
}

type fullDisk struct{ room int }

func (d *fullDisk) Write(p []byte) (int, error) {
	if d.room -= len(p); d.room < 0 {
		return 0, io.ErrShortWrite
	}
	return len(p), nil
}

func TestLostPcapIsReported(t *testing.T) {
	server, err := cosim.NewServer(t.Context(), cosim.Config{RTL: puppetRTL, Pcap: &fullDisk{room: 30}})
	require.NoError(t, err)
	c := connect(t, server)
	port, err := c.OpenPort()
	require.NoError(t, err)
	require.NoError(t, port.Send(frame(1, 64)))
	require.NoError(t, c.Sleep(t.Context(), time.Microsecond))
	assert.ErrorContains(t, server.Close(), "pcap: ")
}

func TestBadConfig(t *testing.T) {
	for want, config := range map[string]cosim.Config{
		"the number of nodes is 17":         {Nodes: 17},
		"the chance of a drop is NaN":       {Link: cosim.Link{Faults: cosim.LinkFaults{Drop: math.NaN()}}},
		"DATA_WIDTH is 100":                 {NodeParams: map[int]cosim.Params{1: {"DATA_WIDTH": 100}}},
		"not found in the design: COLOUR":   {Params: cosim.Params{"COLOUR": 1}},
		`"X;Y" is not the name`:             {Params: cosim.Params{"X;Y": 1}},
		"waveform: open /nonexistent/w.fst": {Wave: cosim.Wave{Path: "/nonexistent/w.fst"}},
		"the waveform's start is 2s":        {Wave: cosim.Wave{From: 2 * time.Second, To: time.Second}},
	} {
		config.RTL = puppetRTL
		_, err := cosim.NewServer(t.Context(), config)
		assert.ErrorContains(t, err, want)
	}
	server := startServer(t, cosim.Config{RTL: puppetRTL})
	assert.False(t, slices.Contains([]error{
		server.AddFrameFault(cosim.FrameFault{}), server.AddFrameFault(cosim.FrameFault{From: 2, Fault: cosim.Drop}),
		server.AddDMAFault(cosim.DMAFault{}), server.AddDMAFault(cosim.DMAFault{Node: 2, Error: true}),
		server.AddStall(cosim.Stall{}), server.AddStall(cosim.Stall{Channel: 99, Duration: 1}),
		server.SetLinkFaults(cosim.LinkFaults{Corrupt: 2}),
	}, nil), "a bad fault was accepted")
}
