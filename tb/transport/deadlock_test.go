package transport

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/hca"
	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/internal/ethernet"
)

// An invalidation is the one thing that makes the receive side wait for the transmit side.
// These tests close that wait into a circle.

// invalidateBehind posts requests that cannot leave, and then has a SEND with Invalidate wait for a READ response behind them.
func (p *peer) invalidateBehind(bind driver.Bind, wrs ...driver.SendWR) {
	p.t.Helper()
	p.postRecv(1, 8)
	require.NoError(p.t, p.QP.PostSend(wrs...))
	for _, f := range []roce.Frame{through(bind, roce.ReadRequest, firstPSN, 0, 8), sendInv(bind.Key, firstPSN+1)} {
		p.want(p.listen(4 * time.Microsecond))
		require.NoError(p.t, p.far.Send(p.encode(f)))
	}
	p.want(p.listen(2 * time.Microsecond))
	require.Zero(p.t, p.counter(driver.RemoteInvalidations))
}

// The SEND waits for a READ response, that for requests, those for the completer, and that for the ACK's turn behind the SEND.
func TestAnInvalidationPassesAnAckBehindIt(t *testing.T) {
	const ahead = 85
	p := newWindowPeer(t, driver.RC)
	_, bind := p.bound(driver.MWType2, remoteRights)
	p.want(p.post(p.wr(driver.Write, 8)), "WRITE Only 100")
	stallMAC(t, p.Node, 0, moment/2)
	p.invalidateBehind(bind, slices.Repeat([]driver.SendWR{p.wr(driver.Write, 8)}, ahead)...)
	assert.Len(t, p.send(ack(firstPSN)), ahead+2)
	p.wantStatuses(p.RecvCQ, driver.Success)
	p.wantStatuses(p.SendCQ, driver.Success)
}

// A peer in the same state would never end its pause while we kept it paused.
func TestAnInvalidationThatWaitsOutAPausePausesNobody(t *testing.T) {
	const behind = 80
	p := peerOn(t, hca.Link{Pause: true}, driver.RC)
	small := p.region
	p.region = p.regionWith(p.PD, bindable)
	_, bind := p.bound(driver.MWType2, remoteRights)
	pause := func(quanta uint16) {
		require.NoError(t, p.far.Send(ethernet.PlainPause(quanta).Frame(p.far.Address.MAC)))
	}

	pause(ethernet.LongestPause)
	p.invalidateBehind(bind, slices.Repeat([]driver.SendWR{p.wr(driver.Write, mtu)}, 24)...)
	p.region = small
	for i := range behind {
		require.NoError(t, p.far.Send(p.encode(p.write(roce.PSN(firstPSN+2+i), pattern(mtu)))))
	}
	require.NoError(t, p.Sim.Client.Sleep(t.Context(), moment))
	assert.Zero(t, p.counter(driver.TxPauses))

	pause(0)
	require.NoError(t, p.Sim.Client.Sleep(t.Context(), moment))
	p.wantStatuses(p.RecvCQ, driver.Success)
}
