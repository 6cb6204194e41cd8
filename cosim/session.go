package cosim

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hcasim/hcasim/cosim/client"
	"github.com/hcasim/hcasim/cosim/internal/wire"
)

const (
	// sharedBytes is address space; only pages that a client uses take memory.
	sharedBytes = 16 << 30
	// A client that leaves the server waiting for this long is dropped.
	clientTimeout = 30 * time.Second
	// maxQueuedBytes limits a client's requests that the simulation has not yet looked at.
	maxQueuedBytes = 64 << 20
	// letterBytes is charged for each of them, however small.
	letterBytes = 256
)

// session is one client's connection.
type session struct {
	conn   *net.UnixConn
	shared []byte
	// The reader passes DMA results here, and closes gone when it ends.
	results chan *wire.DmaResult
	gone    chan struct{}
	owed    atomic.Int32
	queued  atomic.Int64

	// The rest belongs to the simulation.
	encoder    wire.Encoder
	response   wire.Response
	wakes      uint64
	interrupts uint32
	// broken is why the session must be dismissed before the next window.
	broken    error
	dismissed bool
}

// serve greets a client, then reads its requests until it goes or breaks the protocol.
func (s *Server) serve(conn *net.UnixConn) {
	c := &session{conn: conn, results: make(chan *wire.DmaResult, MaxNodes), gone: make(chan struct{})}
	defer close(c.gone)
	decoder := wire.NewDecoder(conn)

	interrupt := context.AfterFunc(s.stopped, func() { _ = conn.CloseRead() })
	err := c.greet(decoder, s.sim.config)
	interrupt()
	if err == nil && !s.inbox.put(letter{session: c}) {
		err = context.Cause(s.stopped)
	}
	if err != nil {
		c.hangUp(err, s.sim.config.Log)
		return
	}
	s.inbox.put(letter{session: c, ended: c.read(decoder, s.inbox)})
}

func (c *session) greet(decoder *wire.Decoder, config Config) error {
	var request wire.Request
	if err := c.conn.SetDeadline(time.Now().Add(clientTimeout)); err != nil {
		return err
	}
	if _, err := decoder.Request(&request); err != nil {
		return err
	}
	if request.GetHello() == nil {
		return fmt.Errorf("%w: the first request must be Hello", wire.ErrMalformed)
	}
	if version := request.GetHello().Version; version != wire.Version {
		return fmt.Errorf("the client speaks version %d of the protocol and the server version %d; use one release for both",
			version, wire.Version)
	}

	fd, err := unix.MemfdCreate("hcasim", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return os.NewSyscallError("memfd_create", err)
	}
	defer func() { _ = unix.Close(fd) }()
	if err := c.share(fd); err != nil {
		return fmt.Errorf("cannot make %d GiB of shared address space: %w", sharedBytes>>30, err)
	}
	welcome, err := c.encoder.Encode(&wire.Response{Id: request.Id, News: &wire.Response_Welcome{Welcome: &wire.Welcome{
		Version: wire.Version, Nodes: uint32(config.Nodes), FreeRunning: config.FreeRunning, SharedBytes: sharedBytes,
	}}})
	if err != nil {
		return err
	}
	if _, _, err := c.conn.WriteMsgUnix(welcome, unix.UnixRights(fd), nil); err != nil {
		return err
	}
	return c.conn.SetDeadline(time.Time{})
}

// share seals the size: if the client could shrink the file, DMA would kill the server.
func (c *session) share(fd int) (err error) {
	if err := unix.Ftruncate(fd, sharedBytes); err != nil {
		return err
	}
	if _, err := unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK|unix.F_SEAL_GROW|unix.F_SEAL_SEAL); err != nil {
		return err
	}
	c.shared, err = unix.Mmap(fd, 0, sharedBytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_NORESERVE)
	return err
}

func (c *session) read(decoder *wire.Decoder, in *inbox) error {
	for {
		request := in.blank()
		size, err := decoder.Request(request)
		if err != nil {
			return err
		}
		if result := request.GetDmaResult(); result != nil {
			if c.owed.Add(-1) < 0 {
				return fmt.Errorf("%w: a DmaResult came without a Dma", wire.ErrMalformed)
			}
			c.results <- result
		}
		size += letterBytes
		if c.queued.Add(int64(size)) > maxQueuedBytes {
			return fmt.Errorf("more than %d MiB of requests are waiting", maxQueuedBytes>>20)
		}
		if !in.put(letter{session: c, request: request, bytes: size}) {
			return errClosed
		}
	}
}

// send adds the state that every response carries. A failure breaks the session.
func (c *session) send(now time.Duration, response *wire.Response) {
	if c.broken != nil {
		return
	}
	response.NowNs, response.Wakes, response.Interrupts = uint64(now), c.wakes, c.interrupts
	c.broken = c.write(response, clientTimeout)
}

func (c *session) write(response *wire.Response, timeout time.Duration) error {
	framed, err := c.encoder.Encode(response)
	if err != nil {
		return err
	}
	if err := c.conn.SetWriteDeadline(time.Now().Add(timeout)); err != nil {
		return err
	}
	_, err = c.conn.Write(framed)
	return err
}

// hangUp tells the client why, if it still listens, and releases the connection.
func (c *session) hangUp(why error, log io.Writer) {
	reason := &wire.Error{Message: why.Error()}
	switch {
	case errors.Is(why, client.ErrRTL):
		reason.Code = wire.Error_RTL_FAILED
	case errors.Is(why, io.EOF), errors.Is(why, errClosed):
	case errors.Is(why, unix.EPIPE), errors.Is(why, unix.ECONNRESET):
		fmt.Fprintln(log, "a client went away without closing its connection")
	default:
		fmt.Fprintln(log, "dropped a client:", why)
	}
	_ = c.write(&wire.Response{Error: reason}, 100*time.Millisecond)
	_ = c.conn.Close()
	if c.shared != nil {
		_ = unix.Munmap(c.shared)
	}
	c.shared, c.broken, c.dismissed = nil, why, true
}
