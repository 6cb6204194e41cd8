package driver_test

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/cosim/client"
	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb"
)

func TestEveryServiceWorksOverTaggedIPv6(t *testing.T) {
	forTypes(t, allTypes, func(t *testing.T, kind driver.QPType) {
		var wire tap
		sim := tb.Start(t, wire.on(cosim.Config{IP: 6, Link: cosim.Link{VLAN: 4094}}), tb.WithQP(driver.QPConfig{Type: kind}))
		a, b := sim.Connect(0, 1)
		exchange(t, a, b)
		near, far := sim.Connect(0, 0)
		exchange(t, near, far)

		frames := wire.frames(a)
		require.Len(t, frames, 1, "loopback stays off the wire")
		assert.Equal(t, []any{client.IPv6(0), client.IPv6(1), uint16(4094)}, []any{frames[0].SrcIP, frames[0].DstIP, frames[0].VLAN})
	})
}

func TestEachEntryOfTheGIDTableSendsAndReceives(t *testing.T) {
	a, b := tb.ConnectedPair(t, tb.WithQP(driver.QPConfig{Type: driver.UD}))
	for entry := 1; entry < layout.MaxGIDs; entry++ {
		for _, e := range []*tb.End{a, b} {
			ip := netip.AddrFrom16([16]byte{0x20, 0x01, 0x0d, 0xb8, 5: byte(entry), 15: byte(e.Index + 1)})
			require.NoError(t, e.Device.AddAddress(driver.Address{IP: ip, VLAN: uint16(entry / 2)}))
		}
	}
	assert.ErrorIs(t, a.Device.AddAddress(driver.Address{IP: client.IPv6(0)}), driver.ErrExhausted)

	for entry, to := range b.Device.Addresses() {
		to.Source = a.Device.Addresses()[entry].IP
		buffer := receive(t, b, 1, driver.GRHBytes)
		post(t, a, driver.SendWR{To: driver.Destination{AH: must(a.PD.CreateAH(to)), QPN: b.QP.Number(), QKey: driver.DefaultAttr().QKey}})
		wc := succeed(t, b.RecvCQ, 1)
		back := must(b.Device.ReplyAddress(wc, buffer.Bytes()))
		assert.Equal(t, []any{uint8(entry), to.Source, to.IP, to.VLAN}, []any{wc.GIDIndex, back.IP, back.Source, back.VLAN})
	}
}

func TestAPostedSendKeepsTheRouteOfAClosedHandle(t *testing.T) {
	var wire tap
	a, b := tb.ConnectedPair(t, wire.on(cosim.Config{}), tb.WithQP(driver.QPConfig{Type: driver.UD}))
	labelled := func(label int) (*driver.AH, error) {
		to := b.Device.Address()
		to.FlowLabel = uint32(label)
		return a.PD.CreateAH(to)
	}
	send := func(ah *driver.AH) { post(t, a, driver.SendWR{To: driver.Destination{AH: ah, QPN: b.QP.Number()}}) }
	require.NoError(t, a.QP.SetState(driver.SQD))
	first := must(labelled(1))
	send(first)
	require.NoError(t, first.Close())

	routes := a.Device.Query().MaxQPs
	for label := 2; label <= routes; label++ {
		must(labelled(label))
	}
	_, err := labelled(routes + 1)
	assert.ErrorIs(t, err, driver.ErrExhausted)
	must(labelled(routes)) // a handle like another shares its route
	must(labelled(0))      // and a plain one needs none

	require.NoError(t, a.QP.SetState(driver.RTS))
	succeed(t, a.SendCQ, 0)
	send(must(labelled(routes + 1)))
	succeed(t, a.SendCQ, 0)
	frames := wire.frames(a)
	assert.Equal(t, []int{0xc000 | 1, 0xc000 | (routes + 1)}, []int{int(frames[0].SrcPort), int(frames[1].SrcPort)})
}

func TestADrainedQPCanMoveToAnotherNetwork(t *testing.T) {
	var wire tap
	a, b := tb.ConnectedPair(t, wire.on(cosim.Config{}))
	exchange(t, a, b)
	for _, e := range []*tb.End{a, b} {
		require.NoError(t, e.Device.AddAddress(driver.Address{IP: client.IPv6(e.Index), VLAN: 5}))
		require.NoError(t, e.QP.SetState(driver.SQD))
		nextEvent(t, e, driver.EventSQDrained)
		require.NoError(t, e.QP.Modify(driver.Attr{Dest: driver.Address{IP: client.IPv6(1 - e.Index), VLAN: 5}}, driver.AttrDest))
		require.NoError(t, e.QP.SetState(driver.RTS))
	}
	exchange(t, a, b)
	assert.Equal(t, client.IPv6(1), wire.frames(a)[1].DstIP)
}

func TestBadAddressesAreRefusedByName(t *testing.T) {
	node := tb.Start(t).Nodes[0]
	qp := node.NewEnd(driver.QPConfig{}).QP
	ipv4, ipv6 := client.IP(1), client.IPv6(1)
	for text, address := range map[string]driver.Address{
		"no address of the IP version and VLAN of 2001:db8::2;":        {IP: ipv6},
		"no address of the IP version and VLAN of 192.0.2.2 on VLAN 9": {IP: ipv4, VLAN: 9},
		"the source 192.0.2.2 is no address of the port":               {IP: ipv4, Source: ipv4},
		"of another IP version":                                        {IP: ipv4, Source: ipv6},
		"has a zone":                                                   {IP: ipv6.WithZone("eth0")},
		"names no single port":                                         {IP: netip.IPv6Unspecified()},
		"the VLAN is 4095":                                             {IP: ipv4, VLAN: 4095},
		"the service level is 8":                                       {IP: ipv4, ServiceLevel: 8},
		"the flow label is 1048576":                                    {IP: ipv4, FlowLabel: 1 << 20},
	} {
		for _, err := range []error{errOf(node.PD.CreateAH(address)), qp.Connect(driver.Endpoint{Address: address}, driver.DefaultAttr())} {
			assert.ErrorIs(t, err, driver.ErrInvalid)
			assert.ErrorContains(t, err, text)
		}
	}
	assert.Equal(t, driver.Reset, must(qp.Query()).State)
	assert.ErrorContains(t, node.Device.AddAddress(node.Device.Address()), "already")
	assert.ErrorContains(t, node.Device.AddAddress(driver.Address{IP: ipv6, MAC: [6]byte{2}}), "the port's MAC")
}

func TestAnAdapterWithoutAGIDTableSaysSo(t *testing.T) {
	node := tb.Start(t, tb.WithoutMonitors()).Nodes[0]
	open := func(address driver.Address) (*driver.Device, error) {
		bus := takeOver(t, node)
		bus.hideCapabilities()
		return driver.Open(bus, driver.Config{Address: address})
	}
	errs := []error{errOf(open(driver.Address{IP: client.IPv6(0)})), errOf(open(driver.Address{IP: client.IP(0), VLAN: 1}))}
	device := must(open(driver.Address{IP: client.IP(0)}))
	defer func() { assert.NoError(t, device.Close()) }()
	assert.Equal(t, 1, device.Query().MaxAddresses)
	pd := must(device.AllocPD())
	for _, err := range append(errs,
		device.AddAddress(driver.Address{IP: client.IP(9)}),
		errOf(pd.CreateAH(driver.Address{IP: client.IPv6(1)})),
		errOf(pd.CreateAH(driver.Address{IP: client.IP(1), FlowLabel: 1})),
	) {
		assert.ErrorIs(t, err, driver.ErrUnsupported)
		assert.ErrorContains(t, err, "no GID table")
	}
}
