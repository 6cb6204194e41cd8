package probe

import (
	"encoding/binary"
	"net/netip"
	"slices"

	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/internal/layout"
)

// GID is one of a port's addresses.
type GID struct {
	IP     netip.Addr
	VLAN   uint16
	Tagged bool
}

// Takes reports whether a frame is for the address. A tag of VLAN 0 only carries a priority.
func (g GID) Takes(f *roce.Frame) bool { return g.IP == f.DstIP && g.VLAN == f.VLAN }

// Way is all that a path says of its frames.
type Way struct {
	layout.Path
	From         GID
	To           netip.Addr
	FlowLabel    uint32
	ServiceLevel uint8
}

// Brings reports whether a frame has come back along the way.
func (w Way) Brings(f *roce.Frame) bool { return w.From.Takes(f) && f.SrcIP == w.To }

// addresses follows the GID table and the routes. Software overwrites a route, but the paths
// that the probe hands out must last: in a routed one, IP is the index of its route in kept.
type addresses struct {
	register [layout.RouteBytes]byte
	gids     [layout.MaxGIDs]GID
	stored   map[uint16]layout.Route
	kept     []layout.Route
	indexes  map[layout.Route]uint32
}

func gidOf(route layout.Route) netip.Addr {
	return netip.AddrFrom16([16]byte(append(route.SubnetPrefix[:], route.InterfaceID[:]...))).Unmap()
}

// write follows the route register and the two after it.
func (t *addresses) write(offset, value uint64) {
	switch offset {
	case layout.RegStoreRoute:
		t.stored[layout.RouteWordFromWord(value).Number] = layout.GetRoute(t.register[:])
	case layout.RegStoreGID:
		word := layout.GIDWordFromWord(value)
		if t.gids[word.Index] = (GID{}); word.Valid {
			t.gids[word.Index] = GID{IP: gidOf(layout.GetRoute(t.register[:])), Tagged: word.HasTag}
		}
		if word.Valid && word.HasTag {
			t.gids[word.Index].VLAN = word.VLAN
		}
	default:
		binary.LittleEndian.PutUint64(t.register[offset&^7-layout.RegRoute:], value)
	}
}

func (t *addresses) keep(path layout.Path, route layout.Route) layout.Path {
	index, known := t.indexes[route]
	if !known {
		index, t.kept = uint32(len(t.kept)), append(t.kept, route)
		t.indexes[route] = index
	}
	binary.LittleEndian.PutUint32(path.IP[:], index)
	return path
}

// connected returns the lasting form of the path in a command's context.
func (t *addresses) connected(path layout.Path) layout.Path {
	if !path.Routed {
		return path
	}
	return t.keep(path, layout.GetRoute(t.register[:]))
}

// addressed returns the lasting form of the path in a WQE.
func (t *addresses) addressed(path layout.Path) layout.Path {
	if !path.Routed {
		return path
	}
	return t.keep(path, t.stored[binary.LittleEndian.Uint16(path.IP[:])])
}

// Way spells out a path of one of the adapter's QPs or requests.
func (a *Adapter) Way(path layout.Path) Way {
	if !path.Routed {
		return Way{Path: path, From: GID{IP: netip.AddrFrom4(a.IP)}, To: netip.AddrFrom4(path.IP)}
	}
	route := a.addresses.kept[binary.LittleEndian.Uint32(path.IP[:])]
	return Way{path, a.addresses.gids[route.GIDIndex], gidOf(route), route.FlowLabel, route.ServiceLevel}
}

// GIDIndex returns the first entry of the GID table that a frame is for, or 0, and whether the frame is for the port.
func (a *Adapter) GIDIndex(f *roce.Frame) (index int, own bool) {
	index = slices.IndexFunc(a.addresses.gids[:], func(g GID) bool { return g.Takes(f) })
	plain := !f.Tagged && a.IP != [4]byte{} && f.DstIP == netip.AddrFrom4(a.IP)
	return max(index, 0), f.DstMAC == a.MAC && (index >= 0 || plain)
}

// Has reports whether the port has an address on a VLAN.
func (a *Adapter) Has(ip netip.Addr, vlan uint16) bool {
	_, own := a.GIDIndex(&roce.Frame{DstMAC: a.MAC, DstIP: ip, Tagged: vlan != 0, VLAN: vlan})
	return own
}

// loops reports whether a path's frames stay inside the adapter.
func (a *Adapter) loops(path layout.Path) bool {
	if path.Routed {
		return path.MAC == a.MAC
	}
	return path.IP == a.IP
}
