//go:build verbs

package ucma

// #include <rdma/rdma_user_cm.h>
import "C"

import (
	"io"
	"maps"
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// The numbers of enum rdma_cm_event_type.
const (
	eventAddrResolved, eventAddrError, eventRouteResolved = 0, 1, 2
	eventConnectRequest, eventConnectResponse             = 4, 5
	eventUnreachable, eventRejected, eventEstablished     = 7, 8, 9
	eventDisconnected, eventDeviceRemoval                 = 10, 11
	eventTimewaitExit                                     = 15
)

type event struct {
	response C.struct_rdma_ucm_event_resp
	// owner is the ID that counts the event. For a request that is the listener, and child is the new ID.
	owner, child *id
}

// A channel is one open of the file. A byte waits in the program's socket for as long as it has an event.
type channel struct {
	library *os.File
	pending []event
}

func inode(fd int) (uint64, error) {
	var status unix.Stat_t
	err := unix.Fstat(fd, &status)
	return status.Ino, err
}

// Open makes a channel of a pair of sockets, and owns the library's end unless it fails.
func (s *Service) Open(program, library int, guid uint64) error {
	name, err := inode(program)
	if err != nil {
		return err
	}
	if err := unix.SetNonblock(library, true); err != nil {
		return err
	}
	opened := &channel{library: os.NewFile(uintptr(library), "rdma_cm")}
	_ = s.locked(func() { s.guid, s.channels[name] = guid, opened })
	go s.closeAfter(name, opened)
	return nil
}

// closeAfter ends a channel's IDs once the program has closed its last descriptor for it.
func (s *Service) closeAfter(name uint64, closed *channel) {
	_, _ = io.Copy(io.Discard, closed.library) // any end is the end
	_ = s.locked(func() {
		for _, handle := range slices.Sorted(maps.Keys(s.ids)) {
			if i := s.ids[handle]; i != nil && i.channel == closed {
				i.destroy(-1)
			}
		}
		if s.channels[name] == closed {
			delete(s.channels, name)
		}
	})
	_ = closed.library.Close()
}

func (s *Service) channelOf(fd int) (*channel, error) {
	name, err := inode(fd)
	if found := s.channels[name]; err == nil && found != nil {
		return found, nil
	}
	return nil, errorf(syscall.EBADF, "descriptor %d is no event channel of this process", fd)
}

// push can fail only if the program has closed its end.
func (c *channel) push(events ...event) {
	if raw, err := c.library.SyscallConn(); err == nil && len(c.pending) == 0 && len(events) > 0 {
		_ = raw.Control(func(fd uintptr) { _ = unix.Send(int(fd), []byte{0}, unix.MSG_NOSIGNAL) })
	}
	c.pending = append(c.pending, events...)
}

// keep leaves fewer events. With the last one goes the byte in the program's socket, fd.
func (c *channel) keep(fd int, rest []event) {
	if c.pending = rest; len(rest) == 0 {
		_, _, _ = unix.Recvfrom(fd, []byte{0}, unix.MSG_DONTWAIT)
	}
}

// take removes an ID's events.
func (c *channel) take(fd int, owner *id) (taken []event) {
	c.keep(fd, slices.DeleteFunc(c.pending, func(e event) bool {
		if e.owner == owner {
			taken = append(taken, e)
		}
		return e.owner == owner
	}))
	return taken
}

func (c *call) getEvent(command *C.struct_rdma_ucm_get_event) error {
	if len(c.channel.pending) == 0 {
		return syscall.EAGAIN
	}
	next := c.channel.pending[0]
	if err := answer(c, command.response, &next.response); err != nil {
		return err
	}
	c.channel.keep(c.fd, c.channel.pending[1:])
	next.owner.reported++
	if next.child != nil {
		next.owner.backlog++
	}
	return nil
}

// migrate is written to the new channel, and names the old one.
func (c *call) migrate(command *C.struct_rdma_ucm_migrate_id) error {
	former, err := c.channelOf(int(command.fd))
	if err != nil {
		return err
	}
	i, err := c.lookUp(former, command.id)
	if err != nil {
		return err
	}
	moved := former.take(int(command.fd), i)
	for _, e := range moved {
		if e.child != nil {
			e.child.channel = c.channel
		}
	}
	i.channel = c.channel
	c.channel.push(moved...)
	return answer(c, command.response, &C.struct_rdma_ucm_migrate_resp{events_reported: i.reported})
}
