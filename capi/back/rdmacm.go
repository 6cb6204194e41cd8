//go:build verbs

package main

// #include "back.h"
import "C"

import (
	"errors"
	"net/netip"
	"sync"
	"syscall"
	"unsafe"

	"github.com/hcasim/hcasim/capi/internal/ucma"
	"github.com/hcasim/hcasim/cosim/client"
	"github.com/hcasim/hcasim/driver"
)

var connections = ucma.New(&clock, takeVacant, func(text string) {
	if verbose {
		say(errors.New(text))
	}
})

// toldOfLack has an adapter without QP 1 named once, however many addresses a stack tries.
var toldOfLack sync.Once

// nodeOf returns a negative number for an address that no node could have.
func nodeOf(ip netip.Addr) int {
	if node := int(ip.As16()[15]) - 1; node >= 0 && (client.IP(node) == ip || client.IPv6(node) == ip) {
		return node
	}
	return -1
}

// takeVacant opens the adapter that has an address, unless a process has it or there is none.
func takeVacant(ip netip.Addr) (*driver.Device, error) {
	node := nodeOf(ip)
	if node < 0 || node >= simulator.Nodes() {
		return nil, syscall.ENODEV
	}
	vacant, err := simulator.Attach(node)
	if err != nil {
		return nil, err
	}
	return openNode(vacant, vacant)
}

//export hcasim_cm_open
func hcasim_cm_open(program, library C.int, guid C.uint64_t) C.int {
	return errno(connections.Open(int(program), int(library), uint64(guid)))
}

// Until the front holds a context, a command that needs the adapter asks for one, and names the node that would suit.
//
//export hcasim_cm_command
func hcasim_cm_command(fd C.int, bytes unsafe.Pointer, size C.size_t, held *C.struct_ibv_context, node *C.int) C.int {
	var adapter *driver.Device
	if held != nil {
		adapter = device
	}
	err := connections.Command(int(fd), unsafe.Slice((*byte)(bytes), size), adapter)
	if wish, ok := errors.AsType[*ucma.NeedsAdapter](err); ok {
		*node = C.int(nodeOf(wish.Local))
		if !wish.Local.IsValid() && nodeOf(wish.Remote) == 0 {
			*node = 1 // the first is the peer's, even if that has yet to start
		}
		return C.HCASIM_NEEDS_ADAPTER
	}
	if errors.Is(err, driver.ErrUnsupported) && !verbose {
		toldOfLack.Do(func() { say(err) })
	}
	if bare, ok := err.(syscall.Errno); ok { //nolint:errorlint // one without a reason is an ordinary answer, and is not told
		return C.int(bare)
	}
	return errno(err)
}
