//go:build verbs

package ucma

// #include <rdma/rdma_user_cm.h>
import "C"

import (
	"encoding/binary"
	"net/netip"
	"syscall"

	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/internal/ibcm"
)

const port = 1

// addressOf returns an invalid address for a struct of zeros.
func addressOf(from *C.struct_sockaddr_in6) (netip.AddrPort, error) {
	bytes := bytesOf(from)
	var ip netip.Addr
	switch from.sin6_family {
	case syscall.AF_UNSPEC:
	case syscall.AF_INET:
		ip = netip.AddrFrom4([4]byte(bytes[4:]))
	case syscall.AF_INET6:
		ip = netip.AddrFrom16([16]byte(bytes[8:]))
	default:
		return netip.AddrPort{}, errorf(syscall.EAFNOSUPPORT, "address family %d", from.sin6_family)
	}
	return netip.AddrPortFrom(ip, binary.BigEndian.Uint16(bytes[2:])), nil
}

func socketAddress(address netip.AddrPort) (to C.struct_sockaddr_in6) {
	bytes, ip := bytesOf(&to), address.Addr()
	binary.BigEndian.PutUint16(bytes[2:], address.Port())
	if ip.Is4() {
		to.sin6_family = syscall.AF_INET
		copy(bytes[4:], ip.AsSlice())
	} else if ip.Is6() {
		to.sin6_family = syscall.AF_INET6
		copy(bytes[8:], ip.AsSlice())
	}
	return to
}

// specific reports whether an address names an adapter. Linux binds the others to none.
func specific(ip netip.Addr) bool { return ip.IsValid() && !ip.IsUnspecified() && !ip.IsLoopback() }

// take binds an ID. The IPv6 wildcard takes IPv4 too, as on Linux.
func (i *id) take(local netip.AddrPort, remote netip.Addr) (err error) {
	agent, ip := i.service.agent, local.Addr()
	switch {
	case agent == nil && specific(ip):
		return &NeedsAdapter{ip, remote}
	case agent == nil:
		return &NeedsAdapter{Remote: remote}
	case specific(ip) && !agent.Has(ip):
		return errorf(syscall.EADDRNOTAVAIL, "this process has the adapter at %v, not %v; HCASIM_NODE picks another", agent.IP, ip)
	}
	var scope netip.Addr
	switch {
	case specific(ip):
		scope = ip
	case ip.Is4():
		scope = netip.IPv4Unspecified()
	case ip.Is6() && (i.onlyIPv6 || ip.IsLoopback()):
		scope = netip.IPv6Unspecified()
	}
	if i.binding, err = agent.Bind(i.space, netip.AddrPortFrom(scope, local.Port()), i.shared); err == nil {
		i.stage, i.local = bound, netip.AddrPortFrom(ip, i.binding.Port)
	}
	return err
}

func (c *call) bind(command *C.struct_rdma_ucm_bind_ip) error {
	i, err := c.find(command.id, idle)
	if err != nil {
		return err
	}
	local, err := addressOf(&command.addr)
	if err != nil {
		return err
	}
	if !local.Addr().IsValid() {
		return errorf(syscall.EINVAL, "the address has no family")
	}
	return i.take(local, netip.Addr{})
}

// resolveAddress needs no ARP or neighbour discovery: the driver knows each node's Ethernet address, and the port of an outside peer finds its own.
func (c *call) resolveAddress(command *C.struct_rdma_ucm_resolve_ip) error {
	i, err := c.find(command.id, idle, bound)
	if err != nil {
		return err
	}
	local, badLocal := addressOf(&command.src_addr)
	remote, badRemote := addressOf(&command.dst_addr)
	switch {
	case badLocal != nil || badRemote != nil || !remote.Addr().IsValid():
		return errorf(syscall.EINVAL, "the addresses must be of the family AF_INET or AF_INET6")
	case i.stage == idle:
		if err := i.take(local, remote.Addr()); err != nil {
			return err
		}
	}
	way := driver.Address{IP: remote.Addr()}
	if specific(i.local.Addr()) {
		if way.Source = i.local.Addr(); way.Source.Is4() != way.IP.Is4() {
			return errorf(syscall.EINVAL, "the ID is bound to %v, which is of another family than %v", way.Source, way.IP)
		}
	}
	source, _, err := c.agent.Source(way)
	if err != nil {
		return err
	}
	own := source.IP
	if !specific(remote.Addr()) {
		remote = netip.AddrPortFrom(own, remote.Port())
	}
	if !ibcm.Subnet(own).Contains(remote.Addr()) {
		i.report(eventAddrError, -int(syscall.ENETUNREACH), nil)
		return nil
	}
	i.stage, i.local, i.remote = resolved, netip.AddrPortFrom(own, i.binding.Port), remote
	i.report(eventAddrResolved, 0, nil)
	return nil
}

func (c *call) resolveRoute(command *C.struct_rdma_ucm_resolve_route) error {
	i, err := c.find(command.id, resolved)
	if err == nil {
		i.stage = routed
		i.report(eventRouteResolved, 0, nil)
	}
	return err
}

func gid(ip netip.Addr) (gid [16]C.__u8) {
	bytes := ip.As16()
	copy(bytesOf(&gid), bytes[:])
	return gid
}

func (c *call) queryRoute(command *C.struct_rdma_ucm_query) error {
	const exactly, noIndex = 2, ^C.__u32(0)
	i, err := c.find(command.id)
	if err != nil {
		return err
	}
	route := C.struct_rdma_ucm_query_route_resp{src_addr: socketAddress(i.local), dst_addr: socketAddress(i.remote), ibdev_index: noIndex}
	path := &route.ib_route[0]
	if specific(i.local.Addr()) {
		route.node_guid, route.port_num = C.__u64(c.guid), port
		path.sgid, path.dgid, path.pkey = gid(i.local.Addr()), gid(i.remote.Addr()), ibcm.PKey
	}
	if i.stage == routed || i.stage == connecting {
		conn := i.connection()
		route.num_paths, path.numb_path, path.reversible = 1, 1, 1
		path.sl = C.__u8(conn.ServiceLevel)
		binary.BigEndian.PutUint32(bytesOf(&path.flow_label), conn.FlowLabel)
		path.hop_limit, path.traffic_class = ibcm.HopLimit, C.__u8(conn.TrafficClass)
		path.mtu, path.rate, path.packet_life_time = C.__u32(ibcm.MTUCode(conn.MTU)), ibcm.Rate, C.__u8(max(conn.AckTimeout, 1)-1)
		path.mtu_selector, path.rate_selector, path.packet_life_time_selector = exactly, exactly, exactly
	}
	return answer(c, command.response, &route)
}
