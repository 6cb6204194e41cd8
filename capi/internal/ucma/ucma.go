//go:build verbs

// Package ucma answers the commands that librdmacm writes to /dev/infiniband/rdma_cm, as Linux would.
// The protocol is package ibcm's. Here are the IDs, their addresses and their event channels.
package ucma

// #include <rdma/rdma_user_cm.h>
import "C"

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"syscall"
	"time"
	"unsafe"

	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/internal/ibcm"
)

// Clock is the time that the program lives in: the wall's or the simulation's.
type Clock interface {
	// Go starts a goroutine that waits for the adapter.
	Go(work func())
	Sleep(d time.Duration)
	// The context's cause is context.DeadlineExceeded once d has passed.
	WithTimeout(d time.Duration) (context.Context, context.CancelFunc)
}

// Service is the connection manager of one process.
type Service struct {
	clock      Clock
	takeVacant func(netip.Addr) (*driver.Device, error)
	note       func(string)

	// mu serialises the program's calls. Once there is a host, its lock guards the rest too, as handlers hold only that.
	mu    sync.Mutex
	host  *ibcm.Host
	agent *ibcm.Agent
	// guid is in network order.
	guid     uint64
	channels map[uint64]*channel
	ids      map[C.__u32]*id
}

// New starts nothing yet. takeVacant opens the adapter with an address, and fails unless no process has that.
// note is told what a verbose library would say.
func New(clock Clock, takeVacant func(netip.Addr) (*driver.Device, error), note func(string)) *Service {
	return &Service{clock: clock, takeVacant: takeVacant, note: note, channels: map[uint64]*channel{}, ids: map[C.__u32]*id{}}
}

// NeedsAdapter asks for the command again, with a device. It has the addresses that the command names.
type NeedsAdapter struct{ Local, Remote netip.Addr }

func (*NeedsAdapter) Error() string { return "the command needs an adapter" }

func errorf(cause syscall.Errno, format string, args ...any) error {
	return fmt.Errorf("%s: %w", fmt.Sprintf(format, args...), cause)
}

// locked calls f with every lock. It returns the adapter's failure, which most commands outlive.
func (s *Service) locked(f func()) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.host == nil {
		f()
		return nil
	}
	return s.host.Do(f)
}

func config(guid uint64) ibcm.Config {
	return ibcm.Config{GUID: guid, Timeout: ibcm.DefaultTimeout, Retries: ibcm.MaxRetries, ForgiveRestarts: true}
}

func (s *Service) start(device *driver.Device) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.host != nil {
		return nil
	}
	host, err := ibcm.Open(config(binary.BigEndian.Uint64(bytesOf(&s.guid))), device)
	if err != nil {
		return err
	}
	s.host, s.agent = host, host.Agents()[0]
	s.agent.Dropped = func(err error) { s.note(err.Error()) }
	s.clock.Go(s.serve)
	s.clock.Go(s.watchPeers)
	return nil
}

// serve ends only when the adapter has gone.
func (s *Service) serve() {
	_ = s.host.Wait(context.Background(), func() bool { return false }) // the verbs library says why
	_ = s.locked(func() {
		for _, handle := range slices.Sorted(maps.Keys(s.ids)) {
			if i := s.ids[handle]; i.stage != idle {
				i.report(eventDeviceRemoval, 0, nil)
			}
		}
	})
}

// A call is one command.
type call struct {
	*Service
	channel *channel
	fd      int
	in      []byte
	// room is how long an answer may be.
	room int
}

func bytesOf[T any](value *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(value)), unsafe.Sizeof(*value))
}

// at returns the program's memory at an address.
func at(address C.__u64, size int) []byte {
	return unsafe.Slice(*(**byte)(unsafe.Pointer(&address)), size)
}

// answer gives an older library the part that it knows.
func answer[T any](c *call, to C.__u64, response *T) error {
	if to == 0 {
		return errorf(syscall.EFAULT, "the command has no place for its answer")
	}
	copy(at(to, c.room), bytesOf(response))
	return nil
}

type handler struct {
	run func(*call) error
	// sends marks the commands that fail once the adapter has.
	sends bool
}

// decoded gives a command its struct, in which the fields that an older library lacks are zero.
func decoded[T any](run func(*call, *T) error) func(*call) error {
	return func(c *call) error {
		var command T
		copy(bytesOf(&command), c.in)
		return run(c, &command)
	}
}

// The commands for AF_IB are missing, and the library does without once BIND has failed.
var handlers = map[C.__u32]handler{
	C.RDMA_USER_CM_CMD_CREATE_ID:     {run: decoded((*call).create)},
	C.RDMA_USER_CM_CMD_DESTROY_ID:    {run: decoded((*call).destroy)},
	C.RDMA_USER_CM_CMD_MIGRATE_ID:    {run: decoded((*call).migrate)},
	C.RDMA_USER_CM_CMD_SET_OPTION:    {run: decoded((*call).setOption)},
	C.RDMA_USER_CM_CMD_GET_EVENT:     {run: decoded((*call).getEvent)},
	C.RDMA_USER_CM_CMD_BIND_IP:       {run: decoded((*call).bind)},
	C.RDMA_USER_CM_CMD_RESOLVE_IP:    {run: decoded((*call).resolveAddress), sends: true},
	C.RDMA_USER_CM_CMD_RESOLVE_ROUTE: {run: decoded((*call).resolveRoute)},
	C.RDMA_USER_CM_CMD_QUERY_ROUTE:   {run: decoded((*call).queryRoute)},
	C.RDMA_USER_CM_CMD_INIT_QP_ATTR:  {run: decoded((*call).initQPAttr)},
	C.RDMA_USER_CM_CMD_LISTEN:        {run: decoded((*call).listen), sends: true},
	C.RDMA_USER_CM_CMD_CONNECT:       {run: decoded((*call).connect), sends: true},
	C.RDMA_USER_CM_CMD_ACCEPT:        {run: decoded((*call).accept), sends: true},
	C.RDMA_USER_CM_CMD_REJECT:        {run: decoded((*call).reject), sends: true},
	C.RDMA_USER_CM_CMD_NOTIFY:        {run: decoded((*call).notify)},
	C.RDMA_USER_CM_CMD_DISCONNECT:    {run: decoded((*call).disconnect), sends: true},
}

// Command carries out what the program has written to a channel. device is nil until
// a command has asked for it. EAGAIN means that there is no event: the caller waits for fd to be readable.
func (s *Service) Command(fd int, written []byte, device *driver.Device) error {
	var header C.struct_rdma_ucm_cmd_hdr
	in := written[copy(bytesOf(&header), written):]
	if len(written) < int(unsafe.Sizeof(header)) || int(header.in) > len(in) {
		return errorf(syscall.EINVAL, "a command of %d bytes is shorter than its header says", len(written))
	}
	handler, known := handlers[header.cmd]
	switch {
	case header.cmd == C.RDMA_USER_CM_CMD_BIND:
		return syscall.EAFNOSUPPORT
	case header.cmd == C.RDMA_USER_CM_CMD_JOIN_IP_MCAST:
		return errorf(syscall.EOPNOTSUPP, "the adapter has no multicast")
	case !known:
		return errorf(syscall.ENOSYS, "the connection manager has no command %d", header.cmd)
	}
	c := &call{Service: s, fd: fd, in: in[:header.in], room: int(header.out)}
	err := c.run(handler)
	if device == nil || !errors.As(err, new(*NeedsAdapter)) {
		return err
	}
	if err := s.start(device); err != nil {
		return err
	}
	return c.run(handler)
}

func (c *call) run(handler handler) (err error) {
	failure := c.locked(func() {
		if c.channel, err = c.channelOf(c.fd); err == nil {
			err = handler.run(c)
		}
	})
	if handler.sends && failure != nil {
		return cmp.Or(err, errorf(syscall.ENODEV, "%v", failure))
	}
	return err
}
