// Package socket has the Unix sockets between a simulator and its clients.
package socket

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"strings"
	"syscall"
)

const maxPathBytes = 107

// Listen makes a socket that only this user can reach. It replaces one that a
// dead process has left, and nothing else. Closing the listener removes it.
func Listen(path string) (*net.UnixListener, error) {
	switch {
	case path == "" || strings.HasPrefix(path, "@") || strings.ContainsRune(path, 0):
		return nil, fmt.Errorf("socket %q must be the path of a file; an abstract socket is open to every user", path)
	case len(path) > maxPathBytes:
		return nil, fmt.Errorf("socket %s has a path of %d bytes; the limit is %d", path, len(path), maxPathBytes)
	}
	if err := removeStale(path); err != nil {
		return nil, err
	}
	// The file takes the descriptor's mode, so there is no moment in which others can connect.
	config := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) error {
		var err error
		return errors.Join(raw.Control(func(fd uintptr) { err = syscall.Fchmod(int(fd), 0o600) }), err)
	}}
	listener, err := config.Listen(context.Background(), "unix", path)
	if err != nil {
		return nil, err
	}
	return listener.(*net.UnixListener), nil
}

func removeStale(path string) error {
	info, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if info.Mode().Type() != fs.ModeSocket {
		return fmt.Errorf("%s exists and is not a socket", path)
	}
	conn, err := net.Dial("unix", path)
	if errors.Is(err, syscall.ECONNREFUSED) {
		return os.Remove(path)
	} else if err != nil {
		return err
	}
	return errors.Join(fmt.Errorf("another server is listening on %s", path), conn.Close())
}
