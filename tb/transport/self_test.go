package transport

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/tb/internal/probe"
)

// newSelfPeer starts an adapter with an RC QP that is connected to itself, and has no timer to fall back on.
func newSelfPeer(t *testing.T, access driver.Access) *peer {
	t.Helper()
	p := startPeer(t, nodeA)
	p.End = p.NewEnd(driver.QPConfig{})
	attr := driver.DefaultAttr()
	attr.Access, attr.Timeout = access, 0
	require.NoError(t, p.QP.Connect(p.QP.Endpoint(), attr))
	return p
}

func (p *peer) ownWR(op driver.Op, size int) driver.SendWR {
	wr := p.wr(op, size)
	wr.Remote = p.region.RemoteAt(8 << 10)
	return wr
}

func TestAQPThatRefusesItsOwnRequestSaysWhy(t *testing.T) {
	for name, c := range map[string]struct {
		bad    func(*peer) driver.SendWR
		status driver.Status
	}{
		"right": {func(p *peer) driver.SendWR { return p.ownWR(driver.FetchAdd, 8) }, driver.RemInvReqErr},
		"key":   {func(p *peer) driver.SendWR { return p.wr(driver.Write, 4) }, driver.RemAccessErr},
		"short receive": {func(p *peer) driver.SendWR {
			p.postRecv(1, 3)
			return p.wr(driver.Send, 4)
		}, driver.RemInvReqErr},
		"receive's key": {func(p *peer) driver.SendWR {
			require.NoError(p.t, p.QP.PostRecv(driver.RecvWR{Local: []driver.SGE{{Len: 4, Key: 1}}}))
			return p.wr(driver.Send, 4)
		}, driver.RemOpErr},
	} {
		t.Run(name, func(t *testing.T) {
			p := newSelfPeer(t, driver.AccessRemoteRead|driver.AccessRemoteWrite)
			copy(p.region.Bytes()[8<<10:], pattern(5*mtu))
			read := p.ownWR(driver.Read, 5*mtu)
			// The second refusal, of the last request, must not get ahead of the first.
			p.want(p.post(read, c.bad(p), p.wr(driver.Write, 1)))
			p.wantStatuses(p.SendCQ, driver.Success, c.status, driver.WRFlushErr)
			assert.Equal(t, pattern(5*mtu), p.region.Bytes()[:5*mtu])
			p.wantState(driver.Err)
			p.post(read)
			p.wantStatuses(p.SendCQ, driver.WRFlushErr)
		})
	}
}

func TestAQPWhoseOwnRequestMeetsABusError(t *testing.T) {
	p := newSelfPeer(t, driver.AccessAll)
	require.NoError(t, p.Sim.Server.AddDMAFault(cosim.DMAFault{Node: nodeA, Direction: cosim.Reads, IDs: []int{probe.ReadPayload}, Error: true}))
	p.post(p.ownWR(driver.Read, 8))
	p.wantStatuses(p.SendCQ, driver.RemOpErr)

	// A write is acknowledged before it fails, so its NAK finds no request to fail.
	p = newSelfPeer(t, driver.AccessAll)
	require.NoError(t, p.Sim.Server.AddDMAFault(cosim.DMAFault{Node: nodeA, Direction: cosim.Writes, IDs: []int{probe.WritePayload}, Error: true}))
	p.post(p.ownWR(driver.Write, 8))
	p.wantEvent(driver.EventQPFatal)
	p.listen(time.Millisecond)
	p.post(p.ownWR(driver.Write, 8))
	p.wantStatuses(p.SendCQ, driver.Success, driver.WRFlushErr)
}
