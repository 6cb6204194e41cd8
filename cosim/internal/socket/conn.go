package socket

import (
	"cmp"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const readBytes = 64 << 10

// Handler takes what arrives on a Conn, in one goroutine at a time.
type Handler interface {
	// Receive gets the next bytes, which it must not keep. An error ends the reading.
	Receive(data []byte) error
	// End is called once, when the reading has ended: with io.EOF if the peer has stopped sending.
	End(why error)
}

// Conn is one end of a connection. It sends without allocating, and without the
// SIGPIPE that would end a C program whose peer has gone.
//
// An end whose peer is elsewhere has a goroutine that reads. When both are in one
// process, whoever sends also reads at the other end: a thread takes longer to
// wake than a small message does to simulate.
type Conn struct {
	socket socketFile
	raw    syscall.RawConn
	// peer is the other end, if it is in this process.
	peer *Conn
	// Assist, if set, has the caller do a little of the peer's work, and reports whether there is more.
	Assist func() bool
	// Excused, if set, reports whether a peer that leaves no room has a reason, which starts the timeout anew.
	Excused func() bool

	// What is being sent, and the step that raw takes to send it.
	outgoing, rights []byte
	sendErr          error
	sendStep         func(fd uintptr) (done bool)

	// reading guards the rest.
	reading  sync.Mutex
	handler  Handler
	ended    bool
	buffer   []byte
	got      int
	readErr  error
	readStep func(fd uintptr) (done bool)
	// A file can come with the first byte.
	pastFirst bool
	passed    atomic.Pointer[os.File]
	// inHand is set while bytes may have left the socket and not yet have reached the handler.
	inHand atomic.Bool
}

// socketFile is a net.UnixConn, or an os.File that the runtime does not poll.
type socketFile interface {
	io.Closer
	syscall.Conn
	SetWriteDeadline(time.Time) error
}

// Adopt takes over a connection to another process.
func Adopt(conn *net.UnixConn) *Conn { return newConn(conn) }

func newConn(socket socketFile) *Conn {
	c := &Conn{socket: socket, buffer: make([]byte, readBytes)}
	c.raw, _ = socket.SyscallConn() // It fails only for nil.
	c.sendStep, c.readStep = c.trySend, c.tryRead
	return c
}

// Local returns both ends of a new connection.
func Local() (near, far *Conn, err error) {
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	near, far = newConn(os.NewFile(uintptr(fds[0]), "socket pair")), newConn(os.NewFile(uintptr(fds[1]), "socket pair"))
	near.peer, far.peer = far, near
	return near, far, nil
}

// Start gives what arrives to a handler. Of a local pair, both ends must be
// started before either sends anything or closes.
func (c *Conn) Start(handler Handler) {
	if c.handler = handler; c.peer == nil {
		go func() {
			for c.read() > 0 { //nolint:revive // The condition does the work.
			}
		}()
	}
}

// read passes some bytes to the handler, and returns how many; 0 once the reading has ended.
func (c *Conn) read() int {
	c.reading.Lock()
	if c.ended {
		c.reading.Unlock()
		return 0
	}
	err := cmp.Or(c.raw.Read(c.readStep), c.readErr)
	got := c.got
	if err == nil {
		err = c.handler.Receive(c.buffer[:got])
	}
	c.ended = err != nil
	c.inHand.Store(false)
	c.reading.Unlock()
	if err != nil {
		c.handler.End(err)
		return 0
	}
	return got
}

func (c *Conn) tryRead(fd uintptr) (done bool) {
	c.inHand.Store(true)
	err := error(unix.EINTR)
	for errors.Is(err, unix.EINTR) {
		if c.pastFirst {
			c.got, err = unix.Read(int(fd), c.buffer)
		} else {
			c.got, err = c.readFirst(int(fd))
		}
	}
	if errors.Is(err, unix.EAGAIN) {
		c.inHand.Store(false)
		return false
	}
	if c.readErr = os.NewSyscallError("read", err); err == nil && c.got == 0 {
		c.readErr = io.EOF
	}
	return true
}

func (c *Conn) readFirst(fd int) (int, error) {
	control := make([]byte, unix.CmsgSpace(4))
	got, controlBytes, flags, _, err := unix.Recvmsg(fd, c.buffer, control, unix.MSG_CMSG_CLOEXEC)
	if err != nil {
		return 0, err
	}
	c.pastFirst = true
	messages, _ := unix.ParseSocketControlMessage(control[:controlBytes]) // The kernel made them.
	for _, message := range messages {
		fds, _ := unix.ParseUnixRights(&message)
		for _, fd := range fds {
			c.keepFile(os.NewFile(uintptr(fd), "passed file"))
		}
	}
	if flags&unix.MSG_CTRUNC != 0 && len(messages) == 0 {
		return 0, unix.EMFILE
	}
	return got, nil
}

func (c *Conn) keepFile(file *os.File) {
	if old := c.passed.Swap(file); old != nil {
		_ = old.Close() // It was never used.
	}
}

// Drained reports whether the handler has had all that the peer has sent so far.
func (c *Conn) Drained() bool {
	var unread int
	_ = c.raw.Control(func(fd uintptr) { unread, _ = unix.IoctlGetInt(int(fd), unix.SIOCINQ) }) // A closed socket has nothing.
	return unread == 0 && !c.inHand.Load()
}

// PeerProcess returns the ID of the process at the other end, or 0 if that is this one or is in another PID namespace.
func (c *Conn) PeerProcess() (pid int) {
	_ = c.raw.Control(func(fd uintptr) {
		if peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil && int(peer.Pid) != os.Getpid() {
			pid = int(peer.Pid)
		}
	})
	return pid
}

// TakeFile returns the file that came with the first byte, if one did.
func (c *Conn) TakeFile() *os.File { return c.passed.Swap(nil) }

// Send writes all of a message, unless the peer leaves no room for it within the
// timeout. It is for one goroutine at a time.
func (c *Conn) Send(message []byte, timeout time.Duration) error {
	c.outgoing = message
	for c.sendErr = nil; len(c.outgoing) > 0; {
		before := len(c.outgoing)
		if err := cmp.Or(c.sendSome(timeout), c.sendErr); err != nil {
			return err
		}
		if c.peer != nil && !c.peer.readAll(before-len(c.outgoing)) {
			return unix.EPIPE
		}
	}
	return nil
}

// readAll reads what a local peer has just sent, unless the reading ends.
func (c *Conn) readAll(unread int) bool {
	for got := c.read(); got > 0; got = c.read() {
		if unread -= got; unread <= 0 {
			return true
		}
	}
	return false
}

// SendWithFile is Send, with a file beside the first byte.
func (c *Conn) SendWithFile(message []byte, file *os.File, timeout time.Duration) error {
	c.rights = unix.UnixRights(int(file.Fd()))
	return c.Send(message, timeout)
}

func (c *Conn) sendSome(timeout time.Duration) error {
	if c.peer != nil {
		return c.raw.Write(c.sendStep)
	}
	// Counted in steps, of which a stop of this very process uses up only one.
	step := min(timeout, time.Second)
	for waited := step; ; waited += step {
		if err := c.socket.SetWriteDeadline(time.Now().Add(step)); err != nil {
			return err
		}
		switch err := c.raw.Write(c.sendStep); {
		case !errors.Is(err, os.ErrDeadlineExceeded):
			return err
		case c.Excused != nil && c.Excused():
			waited = 0
		case waited >= timeout:
			return err
		}
	}
}

// trySend sends until the socket is full. A local one is empty when it starts.
func (c *Conn) trySend(fd uintptr) (done bool) {
	for len(c.outgoing) > 0 {
		sent, err := unix.SendmsgN(int(fd), c.outgoing, c.rights, nil, unix.MSG_NOSIGNAL|unix.MSG_DONTWAIT)
		switch {
		case err == nil:
			c.outgoing, c.rights = c.outgoing[sent:], nil
		case errors.Is(err, unix.EAGAIN):
			return c.peer != nil
		case !errors.Is(err, unix.EINTR):
			c.sendErr = os.NewSyscallError("sendmsg", err)
			return true
		}
	}
	return true
}

// CloseWrite tells the peer that nothing more will come.
func (c *Conn) CloseWrite() {
	// It fails only if the connection has ended, which the peer knows.
	_ = c.raw.Control(func(fd uintptr) { _ = unix.Shutdown(int(fd), unix.SHUT_WR) })
	if c.peer != nil {
		c.peer.end(io.EOF)
	}
}

// Close ends the reading at both ends. It may be called from Handler.End.
func (c *Conn) Close() {
	_ = c.socket.Close() // Nothing is lost with a socket.
	c.keepFile(nil)
	if c.peer != nil {
		c.end(net.ErrClosed)
		c.peer.end(io.EOF)
	}
}

// end tells the handler of a local connection what a goroutine would have read.
func (c *Conn) end(why error) {
	c.reading.Lock()
	already := c.ended
	c.ended = true
	c.reading.Unlock()
	if !already {
		c.handler.End(why)
	}
}
