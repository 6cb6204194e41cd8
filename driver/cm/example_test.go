package cm_test

import (
	"bytes"
	"fmt"
	"net/netip"

	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/driver/cm"
	"github.com/hcasim/hcasim/tb"
)

func Example() {
	tb.Run(func(t tb.T) {
		nodes := tb.Start(t).Nodes
		client, server := nodes[0].NewEnd(driver.QPConfig{}), nodes[1].NewEnd(driver.QPConfig{})
		manager, err := cm.Open(cm.Config{}, client.Device, server.Device)
		require.NoError(t, err)

		listener, err := manager.Listen(netip.MustParseAddrPort("192.0.2.2:7471"), cm.ListenConfig{
			Answer: func(cm.Request) (cm.Offer, error) { return cm.Offer{QP: server.QP, Private: []byte("welcome")}, nil },
		})
		require.NoError(t, err)
		dialed, err := manager.Dial(t.Context(), listener.Addr(), cm.Offer{QP: client.QP})
		require.NoError(t, err)
		accepted, err := listener.Accept(t.Context())
		require.NoError(t, err)
		fmt.Printf("%s, says %v to %v\n", bytes.TrimRight(dialed.Private, "\x00"), dialed.Remote, accepted.Remote.Addr())

		require.NoError(t, dialed.Disconnect(t.Context()))
		require.NoError(t, manager.Close())
	})
	// Output: welcome, says 192.0.2.2:7471 to 192.0.2.1
}
