package driver

import (
	"encoding/binary"
	"net/netip"
	"slices"

	"github.com/hcasim/hcasim/internal/layout"
)

// A way is an address as the adapter takes it. The route counts only if the path is routed.
type way struct {
	path  layout.Path
	route layout.Route
}

func routeTo(ip netip.Addr) layout.Route {
	gid := ip.As16()
	return layout.Route{SubnetPrefix: [8]byte(gid[:]), InterfaceID: [8]byte(gid[8:])}
}

// wayTo picks the source for a completed address. The GID table only grows, so the choice never changes.
// No address gives no way.
func (d *Device) wayTo(to Address) (way, error) {
	if !to.IP.IsValid() {
		return way{}, nil
	}
	own := d.own()
	index := slices.IndexFunc(own, func(a Address) bool {
		return a.IP.Is4() == to.IP.Is4() && a.VLAN == to.VLAN && (!to.Source.IsValid() || a.IP == to.Source)
	})
	switch {
	case !d.identity.GIDTable && (to.IP.Is6() || to.VLAN != 0):
		return way{}, noGIDTable("the way to " + to.name())
	case !d.identity.GIDTable && to.FlowLabel != 0:
		return way{}, noGIDTable("a flow label")
	case index < 0 && to.Source.IsValid():
		return way{}, errorf(ErrInvalid, "the source %s is no address of the port; AddAddress gives it one", Address{IP: to.Source, VLAN: to.VLAN}.name())
	case index < 0:
		return way{}, errorf(ErrInvalid, "the port has no address of the IP version and VLAN of %s; AddAddress gives it one", to.name())
	}
	gid, route := to.IP.As16(), routeTo(to.IP)
	route.FlowLabel, route.ServiceLevel, route.GIDIndex = to.FlowLabel, to.ServiceLevel, uint8(index)
	return way{route: route, path: layout.Path{
		MAC: to.MAC, TrafficClass: to.TrafficClass, HopLimit: to.HopLimit, IP: [4]byte(gid[12:]),
		Routed: index != 0 || !own[0].plain() || to.FlowLabel != 0,
	}}, nil
}

// pathTo returns the path to a QP at an address that wayTo has accepted before.
func (d *Device) pathTo(to Address, qpn uint32) layout.Path {
	way, _ := d.wayTo(to)
	if to.IP.IsValid() {
		way.path.QPN = qpn
	}
	return way.path
}

// offerRoute fills the route register for a command whose context has a path to an address.
func (d *Device) offerRoute(to Address) error {
	way, err := d.wayTo(to)
	if err != nil || !way.path.Routed {
		return err
	}
	return d.writeWords(layout.RegRoute, encode(layout.RouteBytes, way.route.Put))
}

// storeRoute fills the route register, and writes one of the two that store it. The caller holds d.control.
func (d *Device) storeRoute(route layout.Route, register uint32, word uint64) error {
	if d.broken != nil {
		return d.broken
	}
	if err := d.writeWords(layout.RegRoute, encode(layout.RouteBytes, route.Put)); err != nil {
		return err
	}
	return d.bus.WriteRegister(register, word)
}

// datagramRoutes numbers the routes that the adapter keeps for address handles, which share
// them by value. A route outlasts its handles, since posted sends still name it. Device.control guards it.
type datagramRoutes struct {
	kept map[layout.Route]*datagramRoute
	// free holds the numbers that have been reclaimed.
	free []uint16
}

type datagramRoute struct {
	number  uint16
	handles int
}

// holdRoute returns a route with one more handle.
func (d *Device) holdRoute(route layout.Route) (*datagramRoute, error) {
	r := &d.routes
	if r.kept[route] == nil {
		if len(r.kept) == int(d.sizes.QPs) {
			d.reclaimRoutes()
		}
		number := uint16(len(r.kept))
		if number == d.sizes.QPs {
			return nil, errorf(ErrExhausted, "all %d routes of the adapter are in use, by address handles or by sends whose slots no poll has freed", number)
		}
		if len(r.free) > 0 {
			number = r.free[0]
		}
		if err := d.storeRoute(route, layout.RegStoreRoute, layout.RouteWord{Number: number}.Word()); err != nil {
			return nil, err
		}
		r.kept[route], r.free = &datagramRoute{number: number}, r.free[min(1, len(r.free)):]
	}
	r.kept[route].handles++
	return r.kept[route], nil
}

// reclaimRoutes frees the routes that neither a handle nor a send queue names.
func (d *Device) reclaimRoutes() {
	named := make([]bool, d.sizes.QPs)
	for _, qp := range d.qps.all() {
		if qp.config.Type == UD {
			qp.send.markRoutes(named)
		}
	}
	r := &d.routes
	for route, kept := range r.kept {
		if kept.handles == 0 && !named[kept.number] {
			r.free = append(r.free, kept.number)
			delete(r.kept, route)
		}
	}
	slices.Sort(r.free) // the map's order would make runs differ
}

func (q *sendQueue) markRoutes(named []bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for index := q.head; index != q.tail; index++ {
		path := layout.GetDatagramWQE(q.ring.slot(index)).Path
		if number := int(binary.LittleEndian.Uint16(path.IP[:])); path.Routed && number < len(named) {
			named[number] = true
		}
	}
}
