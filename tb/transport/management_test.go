package transport

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb"
)

const managementQKey = 0x80010000

func toQP1(change func(*roce.Frame)) roce.Frame {
	f := roce.Frame{Opcode: roce.UD | roce.SendOnly, DestQP: 1, SrcQP: 1, QKey: managementQKey, Payload: pattern(256)}
	change(&f)
	return f
}

func (p *peer) makeQP1() {
	p.t.Helper()
	p.End = p.NewEnd(driver.QPConfig{Type: driver.UD, Management: true})
	p.connect(func(attr *driver.Attr) { attr.QKey = managementQKey })
}

func TestQP1IsOffUntilItIsMade(t *testing.T) {
	p := newPeer(t, driver.UD, func(attr *driver.Attr) { attr.QKey = managementQKey })
	p.postRecv(1, 300)
	good := toQP1(func(*roce.Frame) {})
	p.want(p.send(good))
	p.wantStatuses(p.RecvCQ)

	p.makeQP1()
	_, err := p.PD.CreateQP(p.QP.Config())
	assert.ErrorIs(t, err, driver.ErrBusy)
	assert.ErrorContains(t, p.QP.Modify(driver.Attr{QKey: 1}, driver.AttrQKey), "the Q_Key of QP 1 is 0x80010000")
	p.postRecv(2, 300)
	p.want(p.send(good))
	p.wantStatuses(p.RecvCQ, driver.Success)

	require.NoError(t, p.QP.Close())
	p.want(p.send(good))
	assert.EqualValues(t, 2, p.counter(driver.Counter(layout.CounterDropNotReady)))
}

func TestQP1TakesOnlyItsOwnDatagrams(t *testing.T) {
	p := startPeer(t, nodeA)
	p.makeQP1()
	inner, err := p.Bus.ReadRegister(layout.RegManagement)
	require.NoError(t, err)
	buffer := p.postRecv(1, 300)
	for _, c := range []struct {
		counter layout.Counter
		change  func(*roce.Frame)
	}{
		{layout.CounterDropMismatch, func(f *roce.Frame) { f.QKey = 0x00010000 }},
		{layout.CounterDropMismatch, func(f *roce.Frame) { f.Opcode = roce.SendOnly }},
		{layout.CounterDropMalformed, func(f *roce.Frame) { f.PKey = 0x8001 }},
		{layout.CounterDropNotReady, func(f *roce.Frame) { f.DestQP = uint32(inner) }},
		{layout.CounterDropNotReady, func(f *roce.Frame) { f.DestQP = 1<<16 | 1 }},
	} {
		before := p.counter(driver.Counter(c.counter))
		p.want(p.send(toQP1(c.change)))
		assert.Equal(t, before+1, p.counter(driver.Counter(c.counter)), c.counter)
	}
	p.want(p.send(toQP1(func(f *roce.Frame) { f.PKey, f.SrcQP = 0x7fff, 9 }))) // a limited member
	wc := p.wantStatuses(p.RecvCQ, driver.Success)[0]
	assert.Equal(t, []uint32{1, 9}, []uint32{wc.QPN, wc.SrcQPN})
	assert.Equal(t, pattern(256), buffer[driver.GRHBytes:wc.Len])
}

func TestQP1SendsUnderItsOwnNumberAndQKey(t *testing.T) {
	p := startPeer(t, nodeA)
	p.makeQP1()
	for _, to := range []driver.Address{p.far.Address, p.Device.Address()} {
		ah, err := p.PD.CreateAH(to)
		require.NoError(t, err)
		p.postRecv(1, 300)
		frames := p.post(driver.SendWR{Inline: pattern(8), To: driver.Destination{AH: ah, QPN: 1, QKey: 5}})
		if to.IP == p.far.Address.IP {
			require.Len(t, frames, 1)
			assert.Equal(t, []uint32{1, 1, managementQKey, roce.DefaultPKey}, []uint32{frames[0].DestQP, frames[0].SrcQP, frames[0].QKey, uint32(frames[0].PKey)})
		}
	}
	assert.EqualValues(t, 1, p.wantStatuses(p.RecvCQ, driver.Success)[0].SrcQPN, "through the loopback")
}

// The entries start just before each place where a slot or an owner bit that is cut short would show.
func TestTheLargestCQ(t *testing.T) {
	for _, first := range []uint32{1<<18 - 2, 1<<19 - 2, 1<<20 - 2} {
		sim := tb.Start(t, tb.WithDriver(driver.Config{Start: driver.Start{CQIndex: first}}))
		cq, err := sim.Nodes[nodeA].Device.CreateCQ(262144)
		require.NoError(t, err)
		a := sim.Nodes[nodeA].NewEnd(driver.QPConfig{SendCQ: cq})
		a.Connect(sim.Nodes[nodeB].NewEnd(driver.QPConfig{}))
		for id := range uint64(4) {
			require.NoError(t, a.QP.PostSend(driver.SendWR{ID: id, Op: driver.Write}))
			wc, err := cq.Wait(t.Context())
			require.NoError(t, err)
			assert.Equal(t, id, wc.ID)
		}
	}
}
