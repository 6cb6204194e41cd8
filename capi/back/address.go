//go:build verbs

package main

// #include "back.h"
import "C"

import (
	"net/netip"
	"unsafe"

	"github.com/hcasim/hcasim/cosim/client"
	"github.com/hcasim/hcasim/driver"
)

// addressOf gives a peer the Ethernet address of the adapter whose IP address
// ends in the same byte. The port of an outside peer corrects it.
func addressOf(attr *C.struct_ibv_ah_attr) (driver.Address, error) {
	ip := netip.AddrFrom16(attr.grh.dgid).Unmap()
	switch {
	case attr.is_global == 0:
		return driver.Address{}, invalid("RoCE needs a global route; give the program GID index 0")
	case attr.port_num != port || attr.grh.sgid_index != 0:
		return driver.Address{}, invalid("the device has only port 1 and GID index 0, not port %d and index %d", attr.port_num, attr.grh.sgid_index)
	case !ip.Is4():
		return driver.Address{}, invalid("GID %v is not an IPv4 address", ip)
	case ip.IsMulticast():
		return driver.Address{}, unsupported("multicast")
	}
	return driver.Address{
		IP: ip, MAC: [6]byte(client.MAC(int(ip.As4()[3]) - 1)),
		TrafficClass: uint8(attr.grh.traffic_class), HopLimit: uint8(attr.grh.hop_limit),
	}, nil
}

//export hcasim_resolve_mac
func hcasim_resolve_mac(attr *C.struct_ibv_ah_attr, mac *C.uint8_t) C.int {
	address, err := addressOf(attr)
	*(*[6]byte)(unsafe.Pointer(mac)) = address.MAC
	return errno(err)
}

//export hcasim_create_ah
func hcasim_create_ah(out *C.struct_ibv_ah, attr *C.struct_ibv_ah_attr) C.int {
	pd, err := pds.getFor(out.context, out.pd)
	if err != nil {
		return errno(err)
	}
	address, err := addressOf(attr)
	if err != nil {
		return errno(err)
	}
	ah, err := pd.CreateAH(address)
	if err == nil {
		ahs.add(out, ah)
	}
	return errno(err)
}

//export hcasim_destroy_ah
func hcasim_destroy_ah(ah *C.struct_ibv_ah) C.int {
	_, err := ahs.destroy(ah)
	return errno(err)
}
