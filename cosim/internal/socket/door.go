package socket

import (
	"errors"
	"net"
	"os"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"
)

// Door is a listener that can tell whether anybody is waiting to be let in.
type Door struct {
	listener *net.UnixListener
	// file is the same socket. A listener cannot wait for a caller without accepting it.
	file *os.File
	raw  syscall.RawConn
	// inHand is set while a caller may have left the socket and not yet have been passed on.
	inHand atomic.Bool
}

// OpenDoor is Listen for a Door.
func OpenDoor(path string) (*Door, error) {
	listener, err := Listen(path)
	if err != nil {
		return nil, err
	}
	file, err := listener.File()
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	raw, _ := file.SyscallConn() // It fails only for nil.
	return &Door{listener: listener, file: file, raw: raw}, nil
}

// Admit waits for the next caller, and passes it on. It returns net.ErrClosed after Close.
func (d *Door) Admit(take func(*Conn)) error {
	if d.raw.Read(hasCaller) != nil {
		return net.ErrClosed
	}
	d.inHand.Store(true)
	defer d.inHand.Store(false)
	conn, err := d.listener.AcceptUnix()
	if err == nil {
		take(Adopt(conn))
	}
	return err
}

// Drained reports whether all who have connected so far have been passed on.
func (d *Door) Drained() bool {
	var waits bool
	_ = d.raw.Control(func(fd uintptr) { waits = hasCaller(fd) }) // Nobody waits at a closed one.
	return !waits && !d.inHand.Load()
}

func hasCaller(fd uintptr) bool {
	for {
		if ready, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0); !errors.Is(err, unix.EINTR) {
			return ready != 0
		}
	}
}

// Close removes the socket.
func (d *Door) Close() error { return errors.Join(d.listener.Close(), d.file.Close()) }
