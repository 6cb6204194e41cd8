package transport

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/hca"
	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb"
)

// borrowedBus leaves the closing to the bus's first driver.
type borrowedBus struct{ hca.Bus }

func (borrowedBus) Close() error { return nil }

// takeOver opens a second driver as if the first had crashed, and gives the peer a QP and a region of that one.
func (p *peer) takeOver() {
	p.t.Helper()
	device, err := driver.Open(borrowedBus{p.Bus}, driver.Config{Address: p.Device.Address(), CommandTimeout: 16 * stallLimit})
	require.NoError(p.t, err)
	p.t.Cleanup(func() { assert.NoError(p.t, device.Close()) })
	pd, err := device.AllocPD()
	require.NoError(p.t, err)
	cq, err := device.CreateCQ(16)
	require.NoError(p.t, err)
	qp, err := pd.CreateQP(driver.QPConfig{SendCQ: cq, RecvCQ: cq})
	require.NoError(p.t, err)
	p.End = &tb.End{Node: &tb.Node{Sim: p.Sim, Bus: p.Bus, Device: device, PD: pd}, QP: qp, SendCQ: cq, RecvCQ: cq}
	p.region = p.Buffer(pattern(4 * mtu))
	p.connect()
}

// wantWorking has a message go each way.
func (p *peer) wantWorking() {
	p.t.Helper()
	assert.Equal(p.t, pattern(mtu), p.want(p.post(p.wr(driver.Send, mtu)), "SEND Only 100")[0].Payload)
	received := p.postRecv(1, 8)
	p.want(p.send(ack(100), p.request(roce.SendOnly, 100, 0, pattern(8))), "ACK 100")
	p.wantStatuses(p.SendCQ, driver.Success, driver.Success)
	assert.Equal(p.t, pattern(8), received)
}

func TestADriverTakesOverWithDMAOnItsWay(t *testing.T) {
	const delay = 4 * moment
	for name, fault := range map[string]cosim.DMAFault{
		"send WQE": {Direction: cosim.Reads, IDs: []int{int(layout.ReadIDSendWQE)}},
		"payload":  {Direction: cosim.Reads, IDs: []int{int(layout.ReadIDPayload)}},
		"receive":  {Direction: cosim.Reads, IDs: []int{int(layout.ReadIDScatter)}},
		"atomic":   {Direction: cosim.Reads, IDs: []int{int(layout.ReadIDAtomic)}},
		"data":     {Direction: cosim.Writes, IDs: []int{int(layout.WriteIDPayload)}},
		"CQE":      {Direction: cosim.Writes, IDs: []int{int(layout.WriteIDReport)}},
	} {
		t.Run(name, func(t *testing.T) {
			p := startPeer(t, nodeA)
			p.newQP(driver.RC)
			p.postRecv(1, 8)
			fault.Delay = delay
			require.NoError(t, p.Sim.Server.AddDMAFault(fault))
			began := p.Sim.Server.Now()
			require.NoError(t, p.QP.PostSend(p.wr(driver.Write, 8*mtu), p.wr(driver.Write, 8*mtu)))
			p.send(p.request(roce.SendOnly, 100, 0, filled(8)), p.fetchAdd(101, 1))

			p.takeOver()
			assert.Greater(t, p.Sim.Server.Now(), began+delay)
			p.want(p.listen(delay))
			p.wantWorking()
		})
	}
}

func TestASoftResetForgetsEverything(t *testing.T) {
	p := startPeer(t, nodeA, tb.WithDriver(driver.Config{Start: driver.Start{Time: 1 << 40}}))
	p.newQP(driver.RC)
	p.newQP(driver.RC, func(a *driver.Attr) { a.Timeout = 5 })
	p.Buffer(nil) // so that the next driver does not use the next number again
	oldQP, oldRegion := p.QP.Number(), p.Buffer(filled(8))
	p.want(p.post(p.wr(driver.Send, 1)), "SEND Only 100")
	require.NoError(t, p.RecvCQ.Arm(false))
	p.postRecv(1, 0)
	p.want(p.send(p.request(roce.SendOnly, 100, 0, nil)), "ACK 100")
	require.True(t, p.Bus.Interrupt())

	require.NoError(t, p.Bus.WriteRegister(layout.RegReset, 0))
	assert.True(t, layout.DeviceStatusFromWord(p.register(layout.RegStatus)).Busy)
	p.want(p.listen(10 * moment))
	assert.False(t, p.Bus.Interrupt())
	for _, offset := range []uint32{layout.RegStatus, layout.RegMAC, layout.RegIP, layout.RegTimeOffset, layout.RegStallLimit, layout.RegCounters} {
		assert.Zero(t, p.register(offset), "register %#x", offset)
	}

	p.takeOver()
	p.wantWorking()
	toOldQP, toOldRegion := p.write(101, nil), p.write(101, pattern(8))
	toOldQP.DestQP, toOldRegion.RKey, toOldRegion.Address = oldQP, oldRegion.Key(), oldRegion.Addr()
	p.want(p.send(toOldQP))
	p.want(p.send(toOldRegion), "NAK 0x62 101")
}

// registers returns those that do not read as zero, but for the clock.
func (p *peer) registers() map[uint32]uint64 {
	p.t.Helper()
	values := map[uint32]uint64{}
	for offset := uint32(0); offset < layout.RegAllCounters+8*layout.RegAllCountersWords; offset += 8 {
		if value := p.register(offset); value != 0 && offset != layout.RegTime {
			values[offset] = value
		}
	}
	return values
}

func TestASoftResetLeavesNoTraceInAnyRegister(t *testing.T) {
	p := startPeer(t, nodeA)
	reset := func() map[uint32]uint64 {
		require.NoError(t, p.Bus.WriteRegister(layout.RegReset, 0))
		p.want(p.listen(10 * moment))
		return p.registers()
	}
	fresh := reset()
	for offset := range fresh {
		assert.Contains(t, []uint32{
			layout.RegIdentity, layout.RegSizes, layout.RegMWSizes,
			layout.RegFlowControl, layout.RegDCQCN, layout.RegDCQCNDecrease, layout.RegDCQCNIncrease,
		}, offset)
	}

	p.takeOver()
	p.wantWorking()
	require.NoError(t, p.QP.SetRateLimit(driver.RateLimit{Kbps: 1_000_000}))
	p.region = p.regionWith(p.PD, bindable)
	p.bound(driver.MWType2, remoteRights)
	require.ErrorIs(t, p.region.Close(), driver.ErrBusy)
	for _, offset := range []uint32{
		layout.RegOverload, layout.RegReadLimit, layout.RegFlowControl, layout.RegDCQCN, layout.RegDCQCNDecrease, layout.RegDCQCNIncrease,
	} {
		require.NoError(t, p.Bus.WriteRegister(offset, p.register(offset)^1))
	}
	for _, offset := range []uint32{layout.RegQPReport, layout.RegMWReport, layout.RegRateReport} {
		require.NotZero(t, p.register(offset), "register %#x", offset)
	}
	assert.Equal(t, fresh, reset())
}

// The bus keeps the reset waiting for longer than a pause lasts.
func TestNoPauseIsRenewedOnceASoftResetIsAskedFor(t *testing.T) {
	const messages, stall = 32, 400 * time.Microsecond
	a, b := tb.ConnectedPair(t, tb.WithSim(cosim.Config{Link: cosim.Link{PFC: true}}), tb.WithQP(driver.QPConfig{Type: driver.UC}))
	source, target := a.Buffer(pattern(4096)), b.Buffer(filled(4096))
	require.NoError(t, a.Sim.Server.AddStall(cosim.Stall{Node: b.Index, Channel: cosim.WriteAddress, Duration: stall}))
	for range messages {
		require.NoError(t, a.QP.PostSend(driver.SendWR{Op: driver.Write, Local: source.SGEs(), Remote: target.Remote()}))
	}
	require.NoError(t, a.Device.Sleep(t.Context(), stall/10))
	pauses := counterOf(t, b.Node, driver.TxPauses)
	require.Positive(t, pauses)

	require.NoError(t, b.Bus.WriteRegister(layout.RegReset, 0))
	require.NoError(t, a.Device.Sleep(t.Context(), 3*stall/4))
	assert.Equal(t, pauses, counterOf(t, b.Node, driver.TxPauses))
	require.NoError(t, a.Device.Sleep(t.Context(), stall))
}

func TestASoftResetLeavesFramesWhole(t *testing.T) {
	for _, stall := range []time.Duration{0, 2 * longStall} {
		for step := range time.Duration(8) {
			p := startPeer(t, nodeA)
			p.newQP(driver.RC)
			require.NoError(t, p.QP.PostSend(p.wr(driver.Write, 16*mtu), p.wr(driver.Write, 16*mtu)))
			end := stallMAC(t, p.Node, 2*time.Microsecond+12*step, max(stall, 1))
			p.takeOver()
			if stall > 0 {
				require.Less(t, p.Sim.Server.Now(), end, "the reset does not wait for the MAC")
			}
			frames := p.listen(stall + moment)
			require.NotEmpty(t, frames)
			require.Less(t, len(frames), 32)
			for i, f := range frames {
				require.EqualValues(t, 100+i, f.PSN)
			}
			p.wantWorking()
		}
	}
}
