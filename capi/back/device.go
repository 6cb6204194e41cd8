//go:build verbs

// Command back is the Go half of the libibverbs library, built as a shared
// object. It translates the calls of ../verbs/back.h into those of the driver.
package main

// #cgo CFLAGS: -I${SRCDIR}/../verbs
// #include "back.h"
import "C"

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"unsafe"

	"github.com/hcasim/hcasim/cosim/client"
	"github.com/hcasim/hcasim/driver"
)

func main() {}

// The front sets these through hcasim_start and hcasim_attach, while no other call is under way.
var (
	verbose   bool
	simulator *client.Client
	adapters  []*adapter
	// device is the first adapter's. It stands for all in what they can do.
	device *driver.Device
	// detach undoes attach.
	detach func() error
)

// An adapter is one of the process's devices.
type adapter struct {
	*driver.Device
	bus   *tellingBus
	shown *C.struct_hcasim_adapter
	// failed is set once the adapter has gone, or its RTL has stopped moving.
	failed atomic.Bool
}

var errFailed = errors.New("the adapter has failed")

// show updates what the front reads.
func (a *adapter) show() {
	(*atomic.Int32)(unsafe.Pointer(&a.shown.failed)).Store(int32(flag(a.failed.Load())))
	(*atomic.Int32)(unsafe.Pointer(&a.shown.link_down)).Store(int32(flag(a.failed.Load() || !a.LinkUp())))
}

// errno turns an error into what a verb returns.
func errno(err error) C.int {
	if err == nil {
		return 0
	}
	if verbose {
		say(err)
	}
	// An errno of the socket, such as EPIPE, would mean nothing to a caller of verbs.
	if number, ok := errors.AsType[syscall.Errno](err); ok && !errors.Is(err, client.ErrDisconnected) {
		return C.int(number)
	}
	return C.EIO
}

// say avoids os.Stderr, which on a broken pipe would end even a program that ignores SIGPIPE.
func say(err error) { _, _ = syscall.Write(syscall.Stderr, fmt.Appendln(nil, "hcasim:", err)) }

func invalid(format string, args ...any) error {
	return fmt.Errorf("%s: %w", fmt.Sprintf(format, args...), syscall.EINVAL)
}

func unsupported(format string, args ...any) error {
	return fmt.Errorf("%s: %w", fmt.Sprintf(format, args...), syscall.EOPNOTSUPP)
}

// The first call returns once Go's runtime has started.
//
//export hcasim_start
func hcasim_start(explain C.bool) C.int {
	verbose = bool(explain)
	return 0
}

// formerNode is the one that this process or its parent has given up, or negative.
//
//export hcasim_attach
func hcasim_attach(socket, nodeName *C.char, formerNode C.int, host *C.struct_hcasim_host) C.int {
	err := attach(C.GoString(socket), C.GoString(nodeName), int(formerNode), host)
	if err == nil {
		return 0
	}
	say(err)
	if errors.Is(err, client.ErrNoFreeAdapter) {
		return C.EBUSY
	}
	return C.ENODEV
}

//export hcasim_detach
func hcasim_detach() C.int { return errno(detach()) }

func attach(socket, nodeName string, formerNode int, host *C.struct_hcasim_host) (err error) {
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: socket})
	if err != nil {
		return fmt.Errorf("no simulator at HCASIM_SOCKET: %w", err)
	}
	if simulator, err = client.New(context.Background(), conn); err != nil {
		return err
	}
	defer func() {
		if err != nil {
			_ = simulator.Close() // the first error is the one to tell
		}
	}()
	if err := chooseClock((*atomic.Int32)(unsafe.Pointer(host.duties))); err != nil {
		return err
	}
	if host.socket, err = descriptor(conn); err != nil {
		return err
	}
	taken, err := takeAdapters(simulator, int(host.devices), nodeName, formerNode)
	if err != nil {
		return err
	}
	adapters = nil
	for i, bus := range taken {
		a := &adapter{bus: &tellingBus{Bus: newPinningBus(bus)}, shown: &host.adapters[i]}
		if a.Device, err = openNode(a.bus, bus); err != nil {
			return err
		}
		a.shown.node, adapters = C.int(bus.Index()), append(adapters, a)
		for index, address := range a.Addresses() {
			a.shown.gids[index] = address.IP.As16()
		}
		a.show()
	}
	device = adapters[0].Device
	describe(host, device.Query(), len(device.Addresses()))

	ctx, stop := context.WithCancel(context.Background())
	var routing sync.WaitGroup
	for _, a := range adapters {
		routing.Add(1)
		clock.Go(func() {
			defer routing.Done()
			events.run(ctx, a)
		})
	}
	detach = func() (err error) {
		stop()
		routing.Wait()
		for _, a := range adapters {
			err = errors.Join(err, a.Close())
		}
		return errors.Join(err, simulator.Close())
	}
	return nil
}

func descriptor(conn syscall.Conn) (number C.int, err error) {
	raw, err := conn.SyscallConn()
	if err == nil {
		err = raw.Control(func(fd uintptr) { number = C.int(fd) })
	}
	return number, err
}

const (
	// The vendor is a locally administered OUI, so that no program takes the device for one it knows.
	vendorID, partID = 0x020000, 0x4843
	// Four lanes of 25 Gb/s, up, in the codes of the InfiniBand PortInfo.
	width4X, speed25G, linkUp = 2, 32, 5
	port                      = 1
)

func describe(host *C.struct_hcasim_host, limits driver.DeviceAttr, gids int) {
	host.pacing = pacingCaps(limits)
	host.direct = C.struct_hcasimdv_device_attr{
		caps:          C.uint32_t(flag(limits.Immediate))*C.HCASIMDV_CAP_IMMEDIATE | C.uint32_t(flag(limits.Flush))*C.HCASIMDV_CAP_FLUSH,
		max_inline_rc: C.uint32_t(limits.MaxInline[driver.RC]), max_inline_uc: C.uint32_t(limits.MaxInline[driver.UC]),
		max_inline_ud: C.uint32_t(limits.MaxInline[driver.UD]),
	}
	host.device = C.struct_ibv_device_attr{
		vendor_id: vendorID, vendor_part_id: partID,
		device_cap_flags: C.IBV_DEVICE_CURR_QP_STATE_MOD | C.IBV_DEVICE_SYS_IMAGE_GUID | C.IBV_DEVICE_RC_RNR_NAK_GEN,
		atomic_cap:       C.IBV_ATOMIC_HCA,
		max_mr_size:      math.MaxInt64, page_size_cap: C.uint64_t(os.Getpagesize()),
		max_qp: C.int(limits.MaxQPs), max_qp_wr: C.int(limits.MaxDepth),
		max_sge: C.int(limits.MaxSGEs), max_sge_rd: C.int(limits.MaxSGEs),
		max_cq: C.int(limits.MaxCQs), max_cqe: C.int(limits.MaxCQSize),
		max_mr: C.int(limits.MaxMRs), max_pd: C.int(limits.MaxPDs), max_ah: math.MaxInt32,
		max_qp_rd_atom: C.int(limits.MaxRdAtomic), max_qp_init_rd_atom: C.int(limits.MaxRdAtomic),
		max_res_rd_atom: C.int(limits.MaxRdAtomic * limits.MaxQPs),
		max_srq:         C.int(limits.MaxSRQs), max_srq_wr: C.int(limits.MaxDepth), max_srq_sge: C.int(limits.MaxSGEs),
		max_pkeys: 1, phys_port_cnt: 1,
	}
	if host.device.max_mw = C.int(limits.MaxMWs); limits.MaxMWs > 0 {
		host.device.device_cap_flags |= C.IBV_DEVICE_MEM_WINDOW | C.IBV_DEVICE_MEM_WINDOW_TYPE_2B
	}
	if host.max_counters = C.uint32_t(limits.MaxCompCounters); limits.Resize {
		host.device.device_cap_flags |= C.IBV_DEVICE_SRQ_RESIZE
	}
	firmware := unsafe.Slice((*byte)(unsafe.Pointer(&host.device.fw_ver)), len(host.device.fw_ver))
	copy(firmware, fmt.Sprintf("RTL, %d bits wide", limits.DataWidth))
	host.port = C.struct_ibv_port_attr{
		state: C.IBV_PORT_ACTIVE, phys_state: linkUp, active_width: width4X, active_speed: speed25G,
		max_mtu: mtuCode(limits.MaxMTU), active_mtu: mtuCode(limits.MaxMTU), max_msg_sz: C.uint32_t(limits.MaxMessage),
		gid_tbl_len: C.int(gids), pkey_tbl_len: 1, max_vl_num: 1,
		link_layer: C.IBV_LINK_LAYER_ETHERNET, port_cap_flags: C.IBV_PORT_IP_BASED_GIDS, flags: C.IBV_QPF_GRH_REQUIRED,
	}
}

//export hcasim_read_clock
func hcasim_read_clock(key *C.struct_ibv_context, nanoseconds *C.uint64_t) C.int {
	open, err := contextOf(key)
	if err != nil {
		return errno(err)
	}
	now, err := open.adapter.Now()
	*nanoseconds = C.uint64_t(now)
	return errno(err)
}
