package cosim

import (
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hcasim/hcasim/cosim/client"
	"github.com/hcasim/hcasim/cosim/internal/hostmem"
	"github.com/hcasim/hcasim/cosim/internal/socket"
	"github.com/hcasim/hcasim/cosim/internal/wire"
)

const (
	// A client that leaves the server waiting for this long is dropped, unless it is stopped.
	clientTimeout = 30 * time.Second
	// maxQueuedBytes limits a client's requests that the simulation has not yet looked at.
	maxQueuedBytes = 64 << 20
	// letterBytes is charged for each of them, however small.
	letterBytes = 256
)

// session is one client's connection.
type session struct {
	conn *socket.Conn
	// pid is the client's process, or 0 if that is this one or is out of sight.
	pid int

	// The receiving side puts requests in the inbox and DMA results here, and closes gone when it ends.
	inbox   *inbox
	decoder wire.Decoder
	results chan *wire.DmaResult
	gone    chan struct{}
	owed    atomic.Int32
	queued  atomic.Int64
	// takesTurns marks a client that moves time itself, so that its requests need wake nobody.
	takesTurns bool
	// silence drops one that does not say Hello.
	silence *time.Timer
	// console is Config.Console. begun is set by the first request, and consults if that is a line for it.
	console  func(line string) (string, error)
	begun    bool
	consults atomic.Bool
	// lastWord is taken by the console's reply or by hangUp, whichever comes first.
	lastWord atomic.Bool

	// The rest belongs to whoever takes the turn. shared is nil before Hello.
	shared   *hostmem.Shared
	encoder  wire.Encoder
	response wire.Response
	wakes    uint64
	// These have a bit for each node.
	interrupts, linksDown, crashed uint32
	// broken is why the session must be dismissed before the next window.
	broken error
}

func (s *Server) startSession(conn *socket.Conn, takesTurns bool) *session {
	c := &session{
		conn: conn, pid: conn.PeerProcess(), inbox: s.inbox, console: s.config.Console,
		results: make(chan *wire.DmaResult, MaxNodes), gone: make(chan struct{}), takesTurns: takesTurns,
	}
	c.silence = time.AfterFunc(forever, func() {
		if c.isStopped() {
			c.silence.Reset(clientTimeout)
			return
		}
		c.inbox.put(letter{session: c, ended: fmt.Errorf("it did not say Hello within %v", clientTimeout)})
	})
	c.silence.Reset(clientTimeout)
	conn.Start(c)
	return c
}

// Receive implements socket.Handler.
func (c *session) Receive(data []byte) error {
	for c.decoder.Feed(data); ; {
		message, whole, err := c.decoder.Next()
		if !whole {
			return err
		}
		if err := c.queue(message); err != nil {
			return err
		}
	}
}

func (c *session) queue(message []byte) error {
	c.silence.Stop()
	l := letter{session: c, request: c.inbox.blank(), bytes: len(message) + letterBytes}
	if err := wire.DecodeRequest(message, l.request); err != nil {
		return err
	}
	if line, is := l.request.Action.(*wire.Request_Console); is && !c.begun {
		return c.consult(l.request.Id, line.Console)
	}
	c.begun = true
	if result := l.request.GetDmaResult(); result != nil {
		if c.owed.Add(-1) < 0 {
			return fmt.Errorf("%w: a DmaResult came without a Dma", wire.ErrMalformed)
		}
		c.results <- result
	}
	if c.queued.Add(int64(l.bytes)) > maxQueuedBytes {
		return fmt.Errorf("more than %d MiB of requests are waiting", maxQueuedBytes>>20)
	}
	if c.takesTurns && c.inbox.leave(l) || !c.takesTurns && c.inbox.put(l) {
		return nil
	}
	return errClosed
}

// End implements socket.Handler.
func (c *session) End(why error) {
	c.silence.Stop()
	close(c.gone)
	c.inbox.put(letter{session: c, ended: c.decoder.Ended(why)})
}

// greet answers the first request with the shared memory.
func (c *session) greet(request *wire.Request, config Config) (err error) {
	if request.GetHello() == nil {
		return fmt.Errorf("%w: the first request must be Hello", wire.ErrMalformed)
	}
	if version := request.GetHello().Version; version != wire.Version {
		return fmt.Errorf("the client speaks version %d of the protocol and the server version %d; use one release for both",
			version, wire.Version)
	}
	if c.shared, err = hostmem.NewShared(); err != nil {
		return fmt.Errorf("cannot make shared memory: %w", err)
	}
	welcome, err := c.encoder.Encode(&wire.Response{Id: request.Id, News: &wire.Response_Welcome{Welcome: &wire.Welcome{
		Version: wire.Version, Nodes: uint32(config.Nodes), FreeRunning: config.FreeRunning, SharedBytes: c.shared.Size(),
		ClockFile: config.Programs.Path,
		Network:   config.network(),
	}}})
	if err != nil {
		return err
	}
	return c.conn.SendWithFile(welcome, c.shared.File(), clientTimeout)
}

// lost returns an error for a node that has crashed under the client.
func (c *session) lost(node uint32) error {
	if c.crashed>>node&1 == 0 {
		return nil
	}
	return fmt.Errorf("%s: %w", PortName(int(node)), client.ErrCrashed)
}

// send adds the state that every response carries. A failure breaks the session.
func (c *session) send(now time.Duration, response *wire.Response) {
	if c.broken != nil {
		return
	}
	response.NowNs, response.Wakes, response.Interrupts = uint64(now), c.wakes, c.interrupts
	response.LinksDown, response.Crashed = c.linksDown, c.crashed
	c.broken = c.write(response, clientTimeout)
}

func (c *session) write(response *wire.Response, timeout time.Duration) error {
	framed, err := c.encoder.Encode(response)
	if err != nil {
		return err
	}
	return c.conn.Send(framed, timeout)
}

// hangUp tells a broken session's client why, if it still listens, and releases the connection.
func (c *session) hangUp(log io.Writer) {
	switch why := c.broken; {
	case errors.Is(why, client.ErrRTL), errors.Is(why, io.EOF), errors.Is(why, errClosed):
	case errors.Is(why, syscall.EPIPE), errors.Is(why, syscall.ECONNRESET):
		fmt.Fprintln(log, "a client went away without closing its connection")
	default:
		fmt.Fprintln(log, "dropped a client:", why)
	}
	if !c.lastWord.Swap(true) {
		_ = c.write(&wire.Response{Error: wireError(c.broken)}, 100*time.Millisecond)
	}
	c.conn.Close()
	if c.shared != nil {
		_ = c.shared.Close() // There is nobody left to tell.
	}
}

// wireError keeps what a client can test for with errors.Is.
func wireError(err error) *wire.Error {
	if err == nil {
		return nil
	}
	errno, _ := errors.AsType[syscall.Errno](err)
	result := &wire.Error{Message: err.Error(), Errno: uint32(errno)}
	switch {
	case errors.Is(err, client.ErrRTL):
		result.Code = wire.Error_RTL_FAILED
	case errors.Is(err, client.ErrCrashed):
		result.Code = wire.Error_CRASHED
	case errors.Is(err, client.ErrNoFreeAdapter):
		result.Code = wire.Error_NO_FREE_ADAPTER
	}
	return result
}
