package cm_test

import (
	"net/netip"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/cosim/client"
	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/driver/cm"
)

func TestTheDialersAddressVectorServesBothQPs(t *testing.T) {
	n := start(t, cm.ListenConfig{})
	for _, vlan := range []uint16{10, 20} {
		for _, node := range n.Nodes {
			require.NoError(t, node.Device.AddAddress(driver.Address{IP: client.IPv6(node.Index), VLAN: vlan}))
		}
	}
	to := netip.AddrPortFrom(client.IPv6(1), server.Port())
	_, err := n.dial(to)
	assert.ErrorIs(t, err, syscall.ECONNREFUSED, "the port's listener has the IPv4 address")

	listener, err := n.Listen(to, cm.ListenConfig{Answer: func(cm.Request) (cm.Offer, error) { return cm.Offer{QP: n.qp(1)}, nil }})
	require.NoError(t, err)
	attr := driver.DefaultAttr()
	dial := func(way driver.Address) (*cm.Conn, error) {
		attr.Dest = way
		return n.Dial(t.Context(), to, cm.Offer{QP: n.qp(0), Attr: &attr})
	}
	_, err = dial(driver.Address{VLAN: 30})
	assert.ErrorIs(t, err, syscall.EADDRNOTAVAIL)
	_, err = dial(driver.Address{ServiceLevel: 8})
	assert.ErrorIs(t, err, driver.ErrInvalid)

	dialed, err := dial(driver.Address{VLAN: 20, ServiceLevel: 3, FlowLabel: 0x12345, TrafficClass: 0x68})
	require.NoError(t, err)
	accepted, err := listener.Accept(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []netip.AddrPort{to, dialed.Local}, []netip.AddrPort{accepted.Local, accepted.Remote})
	for node, c := range []*cm.Conn{dialed, accepted} {
		assert.Equal(t, driver.Address{
			IP: client.IPv6(1 - node), MAC: [6]byte(client.MAC(1 - node)), Source: client.IPv6(node), VLAN: 20, Tagged: true,
			ServiceLevel: 3, FlowLabel: 0x12345, TrafficClass: 0x68, HopLimit: 64,
		}, query(t, c.QP).Dest)
	}
	require.NoError(t, dialed.Disconnect(t.Context()))
}
