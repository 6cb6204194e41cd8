package client

import (
	"errors"
	"net"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// sender writes to a socket without allocating, and without the SIGPIPE that
// would end a C program whose simulator has gone.
type sender struct {
	raw  syscall.RawConn
	step func(fd uintptr) (done bool)
	rest []byte
	err  error
}

func newSender(conn *net.UnixConn) (s *sender, err error) {
	s = new(sender)
	s.step = func(fd uintptr) bool {
		for len(s.rest) > 0 {
			sent, err := unix.SendmsgN(int(fd), s.rest, nil, nil, unix.MSG_NOSIGNAL)
			if err != nil && !errors.Is(err, unix.EINTR) {
				s.err = err
				return !errors.Is(err, unix.EAGAIN)
			}
			s.rest = s.rest[sent:]
		}
		s.err = nil
		return true
	}
	s.raw, err = conn.SyscallConn()
	return s, err
}

func (s *sender) send(message []byte) error {
	s.rest = message
	if err := s.raw.Write(s.step); err != nil {
		return err
	}
	return os.NewSyscallError("sendmsg", s.err)
}
