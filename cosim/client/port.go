package client

import (
	"context"
	"errors"

	"github.com/hcasim/hcasim/cosim/internal/wire"
)

// Port sends and receives frames as an outside peer. The switch learns its
// addresses from what it sends, and floods frames for unknown addresses to it.
type Port struct {
	client *Client
	number uint32
	// frames is guarded by the client's mu.
	frames [][]byte
}

// OpenPort adds a raw port to the switch.
func (c *Client) OpenPort() (*Port, error) {
	number, err := c.ask(&wire.Request{Action: &wire.Request_OpenPort{OpenPort: &wire.OpenPort{}}})
	if err != nil {
		return nil, err
	}
	p := &Port{client: c, number: uint32(number)}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ports[p.number] = p
	return p, nil
}

// Number returns the port's number on the switch.
func (p *Port) Number() int { return int(p.number) }

// Send puts a frame, without FCS, on the link.
func (p *Port) Send(frame []byte) error {
	if err := wire.CheckFrame(frame); err != nil {
		return err
	}
	_, err := p.client.ask(&wire.Request{Action: &wire.Request_Send{Send: &wire.Frame{Port: p.number, Data: frame}}})
	return err
}

// Receive waits for the next frame, as Adapter.Wait does.
func (p *Port) Receive(ctx context.Context) (frame []byte, err error) {
	c := p.client
	err = c.wait(ctx, func() (bool, error) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if len(p.frames) > 0 {
			frame, p.frames = p.frames[0], p.frames[1:]
			return true, nil
		}
		if c.ports[p.number] == nil {
			return false, disconnected(errors.New("the port is closed"))
		}
		return false, nil
	})
	return frame, err
}

// Drain returns the frames that have arrived, without letting time pass.
func (p *Port) Drain() [][]byte {
	p.client.mu.Lock()
	defer p.client.mu.Unlock()
	frames := p.frames
	p.frames = nil
	return frames
}

// Close removes the port. One that is already out of reach closes without an error.
func (p *Port) Close() error {
	c := p.client
	c.mu.Lock()
	open := c.ports[p.number] != nil
	delete(c.ports, p.number)
	c.mu.Unlock()
	if !open {
		return nil
	}
	_, err := c.ask(&wire.Request{Action: &wire.Request_ClosePort{ClosePort: &wire.ClosePort{Port: p.number}}})
	return unlessLost(err)
}
