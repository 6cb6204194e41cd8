package client

import (
	"errors"
	"fmt"
	"io"
	"syscall"
	"time"

	"github.com/hcasim/hcasim/cosim/internal/hostmem"
	"github.com/hcasim/hcasim/cosim/internal/wire"
)

// receiver takes the server's messages until the connection ends. It serves DMA
// itself, so that memory changes while the program does anything at all.
type receiver struct {
	*Client
	decoder  wire.Decoder
	response wire.Response
}

func (r *receiver) Receive(data []byte) error {
	for r.decoder.Feed(data); ; {
		message, whole, err := r.decoder.Next()
		if !whole {
			return err
		}
		if err := wire.DecodeResponse(message, &r.response); err != nil {
			return err
		}
		if err := r.take(&r.response); err != nil {
			return err
		}
	}
}

func (r *receiver) End(why error) {
	if errors.Is(why, io.EOF) || errors.Is(why, syscall.ECONNRESET) {
		why = errServerGone
	}
	r.lose(disconnected(why))
	r.conn.Close()
	close(r.readerDone)
}

func (c *Client) take(response *wire.Response) error {
	c.heard.Add(1)
	if response.Error != nil && (response.Id == 0 || c.welcome == nil) {
		return errorOf(response.Error)
	}
	if c.welcome == nil {
		if err := c.takeWelcome(response.GetWelcome()); err != nil {
			return err
		}
	}
	switch news := response.News.(type) {
	case *wire.Response_Dma:
		// The wakes that this message counts are not yet visible, so it leaves the state alone.
		return c.serveDMA(news.Dma)
	case *wire.Response_Frame:
		c.mu.Lock()
		if port := c.ports[news.Frame.Port]; port != nil {
			port.frames = append(port.frames, news.Frame.Data)
		}
		c.mu.Unlock()
		return nil
	}
	// Whoever sees the wake must see its cause.
	c.mu.Lock()
	defer c.mu.Unlock()
	if response.LinksDown != c.linksDown || response.Crashed != c.crashed {
		c.linksDown, c.crashed = response.LinksDown, response.Crashed
		for _, a := range c.adapters {
			a.follow(c.linksDown, c.crashed, time.Duration(response.NowNs))
		}
	}
	c.now.Store(response.NowNs)
	c.interrupts.Store(response.Interrupts)
	if c.wakes.Swap(response.Wakes) != response.Wakes {
		c.emptyYields.Store(0)
	}

	if k := c.calls[response.Id]; k != nil {
		delete(c.calls, k.id)
		c.underWay.Add(-1)
		k.value, k.err = response.Value, errorOf(response.Error)
		k.answered <- struct{}{}
	}
	return nil
}

func (c *Client) takeWelcome(welcome *wire.Welcome) (err error) {
	file := c.conn.TakeFile()
	if file == nil {
		return errNoWelcome
	}
	if c.arena.shared, err = hostmem.OpenShared(file); err != nil {
		return err
	}
	if welcome.GetVersion() != wire.Version || welcome.SharedBytes != c.arena.shared.Size() {
		return errNoWelcome
	}
	c.welcome = welcome
	return nil
}

var errNoWelcome = fmt.Errorf("%w: the answer to Hello is no Welcome of version %d with shared memory", wire.ErrMalformed, wire.Version)
