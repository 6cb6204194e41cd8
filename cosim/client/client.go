// Package client connects a driver to a simulator. It is pure Go.
package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hcasim/hcasim/cosim/internal/socket"
	"github.com/hcasim/hcasim/cosim/internal/wire"
	"github.com/hcasim/hcasim/hca"
	"github.com/hcasim/hcasim/internal/ethernet"
)

// MAC returns the Ethernet address that the switch expects of an adapter: 02:00:00:00:00:01 for index 0.
func MAC(index int) net.HardwareAddr {
	mac := ethernet.MAC(ethernet.Host(index))
	return mac[:]
}

// IP returns the customary address of an adapter: 192.0.2.1 for index 0.
func IP(index int) netip.Addr { return netip.AddrFrom4([4]byte{192, 0, 2, ethernet.Host(index)}) }

// IPv6 returns the customary IPv6 address of an adapter: 2001:db8::1 for index 0.
func IPv6(index int) netip.Addr {
	return netip.AddrFrom16([16]byte{0x20, 0x01, 0x0d, 0xb8, 15: ethernet.Host(index)})
}

// Client is one connection. It can own several adapters. Its methods, and those
// of its adapters and ports, are safe for concurrent use.
type Client struct {
	conn    *socket.Conn
	welcome *wire.Welcome
	arena   arena

	// From the server's latest message.
	now, wakes atomic.Uint64
	// heard counts them.
	heard      atomic.Uint64
	interrupts atomic.Uint32

	// sendMu guards the request that is being put together, and the socket's sending side.
	sendMu       sync.Mutex
	request      wire.Request
	run          wire.Run
	cancel       wire.Cancel
	cancelAction wire.Request_Cancel
	encoder      wire.Encoder

	mu       sync.Mutex
	calls    map[uint64]*call
	spare    []*call
	lastID   uint64
	adapters map[uint32]*Adapter
	ports    map[uint32]*Port
	// linksDown and crashed are from the server's latest message.
	linksDown, crashed uint32

	// underWay counts calls without an answer: while there is one, time may be moving.
	underWay atomic.Int32
	// stirs counts what the program has done that could end another goroutine's wait.
	stirs      atomic.Uint64
	stallGrace atomic.Int64
	// emptyYields counts the yields since anything happened.
	emptyYields atomic.Uint32

	// clock, once it runs, decides whose wait ends next. maker is the goroutine whose descendants share it.
	clock atomic.Pointer[Clock]
	maker int

	// lost ends with the connection, and has the reason as its cause.
	lost       context.Context
	lose       context.CancelCauseFunc
	readerDone chan struct{}
	close      func() error
}

// Dial connects to the server at a Unix socket.
func Dial(ctx context.Context, path string) (*Client, error) {
	conn, err := dial(ctx, path)
	if err != nil {
		return nil, err
	}
	return New(ctx, conn)
}

func dial(ctx context.Context, path string) (*net.UnixConn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", path)
	if err != nil {
		return nil, disconnected(fmt.Errorf("%w (start one with: hcasim serve --socket %s)", err, path))
	}
	return conn.(*net.UnixConn), nil
}

// New greets the server at the other end of conn, which the client then owns.
// The context bounds only the greeting.
func New(ctx context.Context, conn *net.UnixConn) (*Client, error) {
	return NewInternal(ctx, socket.Adopt(conn))
}

// NewInternal is New for package cosim, which alone can make its argument.
func NewInternal(ctx context.Context, conn *socket.Conn) (*Client, error) {
	c := &Client{
		conn: conn, maker: currentGoroutine(), readerDone: make(chan struct{}),
		calls: map[uint64]*call{}, adapters: map[uint32]*Adapter{}, ports: map[uint32]*Port{},
	}
	c.lost, c.lose = context.WithCancelCause(context.Background())
	c.close = sync.OnceValue(c.shutDown)
	c.SetStallGrace(500 * time.Millisecond)
	conn.Start(&receiver{Client: c})

	k, err := c.begin(&wire.Request{Action: &wire.Request_Hello{Hello: &wire.Hello{Version: wire.Version}}}, runLimits{})
	if err == nil && !c.awaitServer(k, ctx.Done()) {
		c.lose(disconnected(cmp.Or(context.Cause(ctx), errSilent)))
		err = context.Cause(c.lost)
	}
	if err != nil {
		return nil, errors.Join(err, c.release())
	}
	return c, nil
}

// Nodes returns the number of adapters that the server has.
func (c *Client) Nodes() int { return int(c.welcome.Nodes) }

// FreeRunning reports whether time moves by itself.
func (c *Client) FreeRunning() bool { return c.welcome.FreeRunning }

// IP returns an adapter's first address in this simulation: that of [IP] or of [IPv6].
func (c *Client) IP(index int) netip.Addr {
	if c.welcome.GetNetwork().GetIpv6() {
		return IPv6(index)
	}
	return IP(index)
}

// VLAN returns the VLAN that the adapters' addresses are to be on, or 0 for none.
func (c *Client) VLAN() uint16 { return uint16(c.welcome.GetNetwork().GetVlan()) }

// Link returns what the driver of an adapter must be told, as driver.Config.Link.
func (c *Client) Link(index int) hca.Link {
	network := c.welcome.GetNetwork()
	link := hca.Link{Pause: network.GetPause(), ECN: network.GetEcn(), MarkBytes: int(network.GetMarkBytes())}
	if network.GetPfc() {
		link.PFC = 1<<ethernet.Priorities - 1
	}
	if wires := network.GetWires(); index >= 0 && index < len(wires) {
		link.Gbps, link.RoundTrip = wires[index].Gbps, time.Duration(wires[index].DelayNs)
	}
	return link
}

// ClockFile returns the file by which programs join the server's clock, or "" if they keep the wall's.
func (c *Client) ClockFile() string { return c.welcome.ClockFile }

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
	a.follow(c.linksDown, c.crashed, c.Now())
	return a, nil
}

// Close gives up all adapters and ports, and unmaps all memory from Alloc.
func (c *Client) Close() error { return c.close() }

func (c *Client) shutDown() error {
	c.lose(disconnected(errors.New("the client is closed")))
	// The server hangs up once the adapters are free for others.
	c.conn.CloseWrite()
	select {
	case <-c.readerDone:
	case <-time.After(cancelTimeout):
	}
	return c.release()
}

func (c *Client) release() error {
	c.conn.Close()
	if <-c.readerDone; c.arena.shared == nil {
		return nil
	}
	return c.arena.close()
}
