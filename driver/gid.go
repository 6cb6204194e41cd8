package driver

import (
	"cmp"
	"encoding/binary"
	"net/netip"
	"slices"

	"github.com/hcasim/hcasim/internal/layout"
)

// Addresses returns the port's GID table, with the defaults filled in. The first entry is Config.Address.
func (d *Device) Addresses() []Address { return slices.Clone(d.own()) }

func (d *Device) own() []Address { return *d.addresses.Load() }

// AddAddress gives the port another IP address, or the same on another VLAN, for
// as long as the device is open. Its MAC is the port's.
func (d *Device) AddAddress(address Address) error {
	d.control.Lock()
	defer d.control.Unlock()
	if d.life.over() {
		return errDeviceClosed
	}
	address.MAC = cmp.Or(address.MAC, d.config.Address.MAC)
	address, err := address.complete()
	switch own := d.own(); {
	case err != nil:
		return err
	case !d.identity.GIDTable:
		return noGIDTable("a second address")
	case address.MAC != d.config.Address.MAC:
		return errorf(ErrInvalid, "the port's MAC is %x, for all its addresses, and not %x", d.config.Address.MAC, address.MAC)
	case slices.ContainsFunc(own, func(a Address) bool { return a.IP == address.IP && a.VLAN == address.VLAN }):
		return errorf(ErrInvalid, "the port has the address %s already", address.name())
	case len(own) == layout.MaxGIDs:
		return errorf(ErrExhausted, "all %d entries of the GID table are in use", layout.MaxGIDs)
	}
	return d.storeAddress(d.own(), address)
}

func noGIDTable(wanted string) error {
	return errorf(ErrUnsupported, "this adapter has no GID table, which %s needs", wanted)
}

func (d *Device) maxAddresses() int {
	if d.identity.GIDTable {
		return layout.MaxGIDs
	}
	return 1
}

// startAddresses gives the port its first address. That stands in the ip register too, if it can.
func (d *Device) startAddresses() error {
	address := d.config.Address
	if err := d.bus.WriteRegister(layout.RegMAC, layout.PortMAC{MAC: address.MAC}.Word()); err != nil {
		return err
	}
	if address.plain() {
		if err := d.bus.WriteRegister(layout.RegIP, layout.PortIP{IP: address.IP.As4()}.Word()); err != nil {
			return err
		}
	} else if !d.identity.GIDTable {
		return noGIDTable("the address " + address.name())
	}
	return d.storeAddress(nil, address)
}

// storeAddress makes the entry that follows those in own.
func (d *Device) storeAddress(own []Address, address Address) error {
	if d.identity.GIDTable {
		word := layout.GIDWord{Index: uint8(len(own)), Valid: true, HasTag: address.Tagged, VLAN: address.VLAN}
		if err := d.storeRoute(routeTo(address.IP), layout.RegStoreGID, word.Word()); err != nil {
			return err
		}
	}
	d.addresses.Store(new(append(slices.Clip(own), address)))
	return nil
}

// ReplyAddress returns the way back to a datagram's sender, as ibv_init_ah_from_wc
// does. header is the start of the completed receive's memory. The MAC is the default one.
func (d *Device) ReplyAddress(wc WC, header []byte) (Address, error) {
	own := d.own()
	switch {
	case !wc.HasGRH:
		return Address{}, errorf(ErrInvalid, "only the completion of a datagram's receive has a way back")
	case len(header) < GRHBytes:
		return Address{}, errorf(ErrInvalid, "the header area has %d bytes, and only %d were passed", GRHBytes, len(header))
	case int(wc.GIDIndex) >= len(own):
		return Address{}, errorf(ErrInvalid, "the completion is for entry %d of the GID table, which has %d", wc.GIDIndex, len(own))
	}
	to := own[wc.GIDIndex]
	back := Address{Source: to.IP, VLAN: to.VLAN, ServiceLevel: wc.ServiceLevel}
	if wc.IPv6 {
		first := binary.BigEndian.Uint32(header)
		back.IP, back.TrafficClass, back.FlowLabel = netip.AddrFrom16([16]byte(header[8:])), uint8(first>>20), first&maxFlowLabel
	} else {
		const ipv4At = GRHBytes - 20
		back.IP, back.TrafficClass = netip.AddrFrom4([4]byte(header[ipv4At+12:])), header[ipv4At+1]
	}
	return back.complete()
}
