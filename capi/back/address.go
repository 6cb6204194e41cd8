//go:build verbs

package main

// #include "back.h"
import "C"

import (
	"cmp"
	"errors"
	"math"
	"net/netip"
	"unsafe"

	"github.com/hcasim/hcasim/cosim/client"
	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/hca"
	"github.com/hcasim/hcasim/internal/ethernet"
)

// openNode opens an adapter with its node's addresses, on the simulation's VLAN: first that
// of the simulation's IP version, and then, if the adapter has a GID table, the other.
func openNode(bus hca.Bus, of *client.Adapter) (*driver.Device, error) {
	node := of.Index()
	first := driver.Address{IP: simulator.IP(node), VLAN: simulator.VLAN()}
	opened, err := driver.Open(bus, driver.Config{Address: first, Link: simulator.Link(node), Carrier: of})
	if err != nil || opened.Query().MaxAddresses == 1 {
		return opened, err
	}
	second := driver.Address{IP: client.IPv6(node), VLAN: first.VLAN}
	if first.IP.Is6() {
		second.IP = client.IP(node)
	}
	if err := opened.AddAddress(second); err != nil {
		return nil, errors.Join(err, opened.Close())
	}
	return opened, nil
}

// addressOf gives a peer the Ethernet address of the adapter whose IP address
// ends in the same byte. The port of an outside peer corrects it.
func addressOf(context *C.struct_ibv_context, attr *C.struct_ibv_ah_attr) (driver.Address, error) {
	open, err := contextOf(context)
	if err != nil {
		return driver.Address{}, err
	}
	ip, own := netip.AddrFrom16(attr.grh.dgid).Unmap(), open.adapter.Addresses()
	switch {
	case attr.is_global == 0:
		return driver.Address{}, invalid("RoCE needs a global route; give the program GID index 0")
	case attr.port_num != port || int(attr.grh.sgid_index) >= len(own):
		return driver.Address{}, invalid("the device has only port 1 and GID indexes up to %d, not port %d and index %d",
			len(own)-1, attr.port_num, attr.grh.sgid_index)
	case ip.IsMulticast():
		return driver.Address{}, unsupported("multicast")
	}
	source := own[attr.grh.sgid_index]
	if source.IP.Is4() != ip.Is4() {
		return driver.Address{}, invalid("GID %v is of another IP version than %v, which has index %d", ip, source.IP, attr.grh.sgid_index)
	}
	// As in Linux, the priority is the low three bits of the service level.
	address := driver.Address{
		IP: ip, MAC: ethernet.MAC(attr.grh.dgid[15]), Source: source.IP, VLAN: source.VLAN, ServiceLevel: uint8(attr.sl & 7),
		TrafficClass: uint8(attr.grh.traffic_class), HopLimit: uint8(attr.grh.hop_limit),
	}
	// An adapter without a GID table has one address, and no use for a flow label, which is only a hint.
	if len(own) > 1 {
		address.FlowLabel = uint32(attr.grh.flow_label & C.IB_GRH_FLOWLABEL_MASK)
	}
	return address, nil
}

//export hcasim_resolve_mac
func hcasim_resolve_mac(context *C.struct_ibv_context, attr *C.struct_ibv_ah_attr, mac *C.uint8_t, vlan *C.uint16_t) C.int {
	address, err := addressOf(context, attr)
	*(*[6]byte)(unsafe.Pointer(mac)) = address.MAC
	if vlan != nil {
		*vlan = C.uint16_t(cmp.Or(address.VLAN, math.MaxUint16))
	}
	return errno(err)
}

//export hcasim_create_ah
func hcasim_create_ah(out *C.struct_ibv_ah, attr *C.struct_ibv_ah_attr) C.int {
	pd, err := pds.getFor(out.context, out.pd)
	if err != nil {
		return errno(err)
	}
	address, err := addressOf(out.context, attr)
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
