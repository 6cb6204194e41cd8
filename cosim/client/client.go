// Package client connects a driver to a simulator. It is pure Go.
package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hcasim/hcasim/cosim/internal/wire"
)

// MAC returns the Ethernet address that the switch expects of an adapter: 02:00:00:00:00:01 for index 0.
func MAC(index int) net.HardwareAddr { return net.HardwareAddr{2, 0, 0, 0, 0, byte(index + 1)} }

// IP returns the customary address of an adapter: 192.0.2.1 for index 0.
func IP(index int) netip.Addr { return netip.AddrFrom4([4]byte{192, 0, 2, byte(index + 1)}) }

// Client is one connection. It can own several adapters. Its methods, and those
// of its adapters and ports, are safe for concurrent use.
type Client struct {
	conn    *net.UnixConn
	welcome *wire.Welcome
	arena   *arena

	// From the server's latest message.
	now, wakes atomic.Uint64
	interrupts atomic.Uint32

	// sendMu guards the request that is being put together, and the socket's sending side.
	sendMu       sync.Mutex
	request      wire.Request
	run          wire.Run
	cancel       wire.Cancel
	cancelAction wire.Request_Cancel
	encoder      wire.Encoder
	sender       *sender

	mu       sync.Mutex
	calls    map[uint64]*call
	spare    []*call
	lastID   uint64
	adapters map[uint32]*Adapter
	ports    map[uint32]*Port

	// underWay counts calls without an answer: while there is one, time may be moving.
	underWay atomic.Int32
	// stirs counts what the program has done that could end another goroutine's wait.
	stirs      atomic.Uint64
	stallGrace atomic.Int64
	// emptyYields counts the yields since anything happened.
	emptyYields atomic.Uint32

	// lost ends with the connection, and has the reason as its cause.
	lost       context.Context
	lose       context.CancelCauseFunc
	readerDone chan struct{}
	close      func() error
}

// Dial connects to the server at a Unix socket.
func Dial(ctx context.Context, path string) (*Client, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", path)
	if err != nil {
		return nil, disconnected(fmt.Errorf("%w (start one with: hcasim serve --socket %s)", err, path))
	}
	return New(ctx, conn.(*net.UnixConn))
}

// New greets the server at the other end of conn, which the client then owns.
// The context bounds only the greeting.
func New(ctx context.Context, conn *net.UnixConn) (*Client, error) {
	c := &Client{
		conn: conn, readerDone: make(chan struct{}),
		calls: map[uint64]*call{}, adapters: map[uint32]*Adapter{}, ports: map[uint32]*Port{},
	}
	c.lost, c.lose = context.WithCancelCause(context.Background())
	c.close = sync.OnceValue(c.shutDown)
	c.SetStallGrace(500 * time.Millisecond)

	ctx, cancel := context.WithTimeoutCause(ctx, serverTimeout, errSilent)
	defer cancel()
	keep := context.AfterFunc(ctx, func() { _ = conn.Close() })
	decoder, err := c.greet()
	if !keep() {
		err = context.Cause(ctx)
	}
	if err != nil {
		_ = conn.Close()
		if c.arena != nil {
			err = errors.Join(err, c.arena.close())
		}
		return nil, disconnected(err)
	}
	go c.read(decoder)
	return c, nil
}

func (c *Client) greet() (_ *wire.Decoder, err error) {
	if c.sender, err = newSender(c.conn); err != nil {
		return nil, err
	}
	c.request.Action = &wire.Request_Hello{Hello: &wire.Hello{Version: wire.Version}}
	if err := c.flush(); err != nil {
		return nil, err
	}
	// The descriptor comes with the first byte.
	first, control := make([]byte, 1), make([]byte, unix.CmsgSpace(4))
	size, controlSize, _, _, err := c.conn.ReadMsgUnix(first, control)
	if err != nil {
		return nil, fmt.Errorf("the server did not answer Hello: %w", err)
	}
	var fds []int
	if messages, _ := syscall.ParseSocketControlMessage(control[:controlSize]); len(messages) == 1 {
		fds, _ = syscall.ParseUnixRights(&messages[0]) // Without one, the welcome is refused below.
	}
	for _, fd := range fds {
		defer func() { _ = unix.Close(fd) }()
	}

	decoder := wire.NewDecoder(io.MultiReader(bytes.NewReader(first[:size]), c.conn))
	var response wire.Response
	if err := decoder.Response(&response); err != nil {
		return nil, fmt.Errorf("the server did not answer Hello: %w", err)
	}
	if response.Error != nil {
		return nil, errorOf(response.Error)
	}
	if c.welcome = response.GetWelcome(); c.welcome.GetVersion() != wire.Version || len(fds) != 1 {
		return nil, fmt.Errorf("%w: the answer to Hello is no Welcome of version %d with shared memory", wire.ErrMalformed, wire.Version)
	}
	c.arena, err = newArena(fds[0], c.welcome.SharedBytes)
	return decoder, err
}

// Nodes returns the number of adapters that the server has.
func (c *Client) Nodes() int { return int(c.welcome.Nodes) }

// FreeRunning reports whether time moves by itself.
func (c *Client) FreeRunning() bool { return c.welcome.FreeRunning }

// Now returns the simulated time of the server's latest message.
func (c *Client) Now() time.Duration { return time.Duration(c.now.Load()) }

// Attach resets and takes the adapter with this index.
func (c *Client) Attach(index int) (*Adapter, error) {
	if index < 0 || index >= c.Nodes() {
		return nil, fmt.Errorf("there is no adapter %d: the simulator has %d, counted from 0", index, c.Nodes())
	}
	return c.attach(&wire.Attach{Node: uint32(index)})
}

// AttachNext resets and takes the first free adapter.
func (c *Client) AttachNext() (*Adapter, error) { return c.attach(&wire.Attach{NextFree: true}) }

func (c *Client) attach(attach *wire.Attach) (*Adapter, error) {
	index, err := c.ask(&wire.Request{Action: &wire.Request_Attach{Attach: attach}})
	if err != nil {
		return nil, err
	}
	// Each adapter has addresses of its own, all beyond 32 bits, so that a mix-up is a stray access.
	a := &Adapter{client: c, index: uint32(index), nextAddress: (index + 1) << 44, allocated: map[uint64]bool{}}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.adapters[a.index] = a
	return a, nil
}

// Close gives up all adapters and ports, and unmaps all memory from Alloc.
func (c *Client) Close() error { return c.close() }

func (c *Client) shutDown() error {
	c.lose(disconnected(errors.New("the client is closed")))
	// The server hangs up once the adapters are free for others.
	_ = c.conn.CloseWrite()
	select {
	case <-c.readerDone:
	case <-time.After(cancelTimeout):
	}
	_ = c.conn.Close()
	<-c.readerDone
	return c.arena.close()
}
