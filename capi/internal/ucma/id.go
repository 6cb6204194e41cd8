//go:build verbs

package ucma

// #include <rdma/rdma_user_cm.h>
import "C"

import (
	"encoding/binary"
	"net/netip"
	"slices"
	"syscall"

	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/internal/ibcm"
	"github.com/hcasim/hcasim/internal/mad"
)

// A stage is how far an ID has come.
type stage uint8

const (
	idle stage = iota
	bound
	resolved
	routed
	listening
	connecting
)

func (s stage) String() string {
	return [...]string{"new", "bound", "resolved", "ready to connect", "listening", "connecting or connected"}[s]
}

// An id is a struct rdma_cm_id.
type id struct {
	service *Service
	channel *channel
	handle  C.__u32
	// uid is the library's name for it. A listener's child has none until it is accepted, and so no events.
	uid      C.__u64
	reported C.__u32
	space    mad.Space
	kind     driver.QPType
	options

	stage         stage
	local, remote netip.AddrPort
	binding       *ibcm.Binding
	// backlog is how many more requests may wait for the program to fetch them.
	backlog int
	conn    *ibcm.Conn
}

// options are inherited from a listener.
type options struct {
	trafficClass     uint8
	ackTimeout       *uint8
	shared, onlyIPv6 bool
}

// add takes the lowest free handle, since the library indexes a table by it.
func (s *Service) add(i *id) *id {
	for s.ids[i.handle] != nil {
		i.handle++
	}
	i.service, s.ids[i.handle] = s, i
	return i
}

// lookUp insists on one of the stages, if any are given.
func (s *Service) lookUp(on *channel, handle C.__u32, stages ...stage) (*id, error) {
	i := s.ids[handle]
	switch {
	case i == nil:
		return nil, errorf(syscall.ENOENT, "the connection manager has no ID %d", handle)
	case i.channel != on:
		return nil, errorf(syscall.EINVAL, "ID %d is of another event channel", handle)
	case len(stages) > 0 && !slices.Contains(stages, i.stage):
		return nil, errorf(syscall.EINVAL, "ID %d is %v, and this call needs one that is %v", handle, i.stage, stages[0])
	}
	return i, nil
}

func (c *call) find(handle C.__u32, stages ...stage) (*id, error) {
	return c.lookUp(c.channel, handle, stages...)
}

func (c *call) create(command *C.struct_rdma_ucm_create_id) error {
	// The numbers are those of enum ibv_qp_type.
	kind, known := map[C.__u8]driver.QPType{2: driver.RC, 3: driver.UC, 4: driver.UD}[command.qp_type]
	switch command.ps {
	case C.RDMA_PS_TCP:
		kind = driver.RC
	case C.RDMA_PS_UDP, C.RDMA_PS_IPOIB:
		kind = driver.UD
	case C.RDMA_PS_IB:
		if !known {
			return errorf(syscall.EOPNOTSUPP, "QP type %d; the adapter has RC, UC and UD", command.qp_type)
		}
	default:
		return errorf(syscall.EINVAL, "there is no port space %#x", command.ps)
	}
	i := c.add(&id{channel: c.channel, uid: command.uid, space: mad.Space(command.ps), kind: kind})
	return answer(c, command.response, &C.struct_rdma_ucm_create_id_resp{id: i.handle})
}

func (c *call) destroy(command *C.struct_rdma_ucm_destroy_id) error {
	i, err := c.find(command.id)
	if err != nil {
		return err
	}
	i.destroy(c.fd)
	return answer(c, command.response, &C.struct_rdma_ucm_destroy_id_resp{events_reported: i.reported})
}

// destroy also refuses the requests that the program has not fetched.
func (i *id) destroy(fd int) {
	delete(i.service.ids, i.handle)
	if i.binding != nil {
		i.binding.Close()
	}
	if i.conn != nil {
		i.conn.Close()
	}
	for _, e := range i.channel.take(fd, i) {
		if e.child != nil {
			e.child.destroy(fd)
		}
	}
}

func (c *call) setOption(command *C.struct_rdma_ucm_set_option) error {
	i, err := c.find(command.id)
	if err != nil {
		return err
	}
	size, known := map[C.__u32]C.__u32{
		C.RDMA_OPTION_ID_TOS: 1, C.RDMA_OPTION_ID_REUSEADDR: 4, C.RDMA_OPTION_ID_AFONLY: 4, C.RDMA_OPTION_ID_ACK_TIMEOUT: 1,
	}[command.optname]
	if !known || command.level != C.RDMA_OPTION_ID {
		return errorf(syscall.ENOSYS, "the connection manager has no option %d at level %d", command.optname, command.level)
	}
	if command.optlen != size || command.optval == 0 {
		return errorf(syscall.EINVAL, "option %d takes %d bytes, not %d", command.optname, size, command.optlen)
	}
	value := at(command.optval, int(size))
	switch command.optname {
	case C.RDMA_OPTION_ID_TOS:
		i.trafficClass = value[0]
	case C.RDMA_OPTION_ID_REUSEADDR:
		i.shared = binary.NativeEndian.Uint32(value) != 0
	case C.RDMA_OPTION_ID_AFONLY:
		i.onlyIPv6 = binary.NativeEndian.Uint32(value) != 0
	case C.RDMA_OPTION_ID_ACK_TIMEOUT:
		if i.kind != driver.RC || value[0] > 31 {
			return errorf(syscall.EINVAL, "an ACK timeout is from 0 to 31, and only for RC; this is %d on %v", value[0], i.kind)
		}
		i.ackTimeout = new(value[0])
	}
	return nil
}
