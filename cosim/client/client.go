// Package client connects a driver to a simulator. It is pure Go.
package client

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"time"

	"github.com/hcasim/hcasim/hca"
)

var (
	// ErrNoFreeAdapter is wrapped when the adapter asked for, or every adapter, has an owner.
	ErrNoFreeAdapter = errors.New("no adapter is free")
	// ErrDisconnected is wrapped once the server has gone or the client is closed.
	ErrDisconnected = errors.New("not connected to the simulator")
	// ErrRTL is wrapped once the RTL has failed an assertion or broken a bus rule.
	ErrRTL = errors.New("the RTL failed")
)

// StallCause says why a wait cannot finish.
type StallCause uint8

const (
	// Idle means that no adapter has work or a running timer.
	Idle StallCause = iota + 1
	// Stuck means that an adapter is not idle, yet none of its ports moves.
	Stuck
	// Repeating means that the adapters write no memory and only repeat frames.
	Repeating
	// OverBudget means that the wait has used up its simulated time.
	OverBudget
)

// StallError ends a lockstep wait that cannot finish. The adapters stay usable.
type StallError struct {
	Cause  StallCause
	Detail string
}

// Error gives the detail.
func (e *StallError) Error() string { return hca.ErrStalled.Error() + ": " + e.Detail }

// Unwrap returns hca.ErrStalled.
func (e *StallError) Unwrap() error { return hca.ErrStalled }

// MAC returns the Ethernet address that the switch expects of an adapter: 02:00:00:00:00:01 for index 0.
func MAC(index int) net.HardwareAddr { return net.HardwareAddr{2, 0, 0, 0, 0, byte(index + 1)} }

// IP returns the customary address of an adapter: 192.0.2.1 for index 0.
func IP(index int) netip.Addr { return netip.AddrFrom4([4]byte{192, 0, 2, byte(index + 1)}) }

// Client is one connection. It can own several adapters.
type Client struct{}

// Dial connects to the server at a Unix socket.
func Dial(ctx context.Context, path string) (*Client, error) { return nil, ErrDisconnected }

// Nodes returns the number of adapters that the server has.
func (c *Client) Nodes() int { return 0 }

// FreeRunning reports whether time moves by itself.
func (c *Client) FreeRunning() bool { return false }

// Now returns the simulated time of the server's latest message.
func (c *Client) Now() time.Duration { return 0 }

// Sleep lets d of simulated time pass.
func (c *Client) Sleep(ctx context.Context, d time.Duration) error { return ErrDisconnected }

// Attach resets and takes the adapter with this index.
func (c *Client) Attach(index int) (*Adapter, error) { return nil, ErrDisconnected }

// AttachNext resets and takes the first free adapter.
func (c *Client) AttachNext() (*Adapter, error) { return nil, ErrDisconnected }

// OpenPort adds a raw port to the switch.
func (c *Client) OpenPort() (*Port, error) { return nil, ErrDisconnected }

// Close gives up all adapters and ports, and unmaps all memory from Alloc.
func (c *Client) Close() error { return nil }

// Adapter is the hca.Bus of one simulated adapter.
type Adapter struct{ hca.Bus }

// Index returns the adapter's number on the switch.
func (a *Adapter) Index() int { return 0 }

// Port sends and receives frames as an outside peer. The switch learns its
// addresses from what it sends, and floods frames for unknown addresses to it.
type Port struct{}

// Number returns the port's number on the switch.
func (p *Port) Number() int { return 0 }

// Send puts a frame, without FCS, on the link.
func (p *Port) Send(frame []byte) error { return ErrDisconnected }

// Receive waits for the next frame, as Adapter.Wait does.
func (p *Port) Receive(ctx context.Context) ([]byte, error) { return nil, ErrDisconnected }

// Drain returns the frames that have arrived, without letting time pass.
func (p *Port) Drain() [][]byte { return nil }

// Close removes the port.
func (p *Port) Close() error { return nil }
