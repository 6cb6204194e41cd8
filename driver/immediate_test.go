package driver_test

import (
	"encoding/binary"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/tb"
)

var fused = tb.WithAttr(func(attr *driver.Attr) { attr.Fuse = true })

// Reports, case 1.
func TestWriteWithImmediateTakesAReceiveAndLeavesItsBuffer(t *testing.T) {
	for name, useSRQ := range map[string]bool{"own queue": false, "SRQ": true} {
		t.Run(name, func(t *testing.T) {
			sim := tb.Start(t)
			var config driver.QPConfig
			if useSRQ {
				config.SRQ = must(sim.Nodes[1].PD.CreateSRQ(driver.SRQConfig{}))
			}
			a, b := sim.Nodes[0].NewEnd(driver.QPConfig{}), sim.Nodes[1].NewEnd(config)
			a.Connect(b)
			postRecv := b.QP.PostRecv
			if useSRQ {
				postRecv = config.SRQ.PostRecv
			}
			src, dst, buffers := a.Buffer(random(1024, 1)), b.Buffer(zeros(1024)), b.Buffer(filled(256, 0xEE))
			for i := range 4 {
				require.NoError(t, postRecv(driver.RecvWR{ID: uint64(1 + i), Local: []driver.SGE{buffers.SGE(64*i, 64)}}))
				post(t, a, driver.SendWR{
					Op: driver.WriteWithImm, Local: []driver.SGE{src.SGE(256*i, 256)}, Remote: dst.RemoteAt(256 * i), Imm: [4]byte{3: byte(10 + i)},
				})
			}
			for i := range 4 {
				wc := succeed(t, b.RecvCQ, uint64(1+i))
				assert.Equal(t, driver.WC{
					ID: wc.ID, Op: driver.RecvRDMAWithImm, Len: 256, Imm: [4]byte{3: byte(10 + i)}, HasImm: true, QPN: b.QP.Number(), Time: wc.Time,
				}, wc)
				assert.Equal(t, driver.Write, succeed(t, a.SendCQ, 0).Op)
			}
			assert.Equal(t, src.Bytes(), dst.Bytes())
			assert.Equal(t, filled(256, 0xEE), buffers.Bytes())
		})
	}
}

// Reports, case 2.
func TestAReceiveNeedsNoBuffer(t *testing.T) {
	a, b := tb.ConnectedPair(t)
	src, dst, small := a.Buffer(random(65536, 1)), b.Buffer(zeros(65536)), b.Buffer(zeros(8))
	for _, sges := range [][]driver.SGE{nil, {small.SGE(0, 0)}, small.SGEs()} {
		require.NoError(t, b.QP.PostRecv(driver.RecvWR{Local: sges}))
		post(t, a, driver.SendWR{Op: driver.WriteWithImm, Local: src.SGEs(), Remote: dst.Remote()})
		assert.Equal(t, 65536, succeed(t, b.RecvCQ, 0).Len)
		succeed(t, a.SendCQ, 0)
	}
	require.NoError(t, b.QP.PostRecv(driver.RecvWR{}))
	post(t, a, driver.SendWR{Inline: zeros(1)})
	next(t, b.RecvCQ, 0, driver.LocLenErr)
	next(t, a.SendCQ, 0, driver.RemInvReqErr)
}

// Reports, case 3.
func TestImmediateIsNeverSwapped(t *testing.T) {
	forTypes(t, allTypes, func(t *testing.T, kind driver.QPType) {
		var wire tap
		a, b := tb.ConnectedPair(t, wire.on(cosim.Config{}), tb.WithQP(driver.QPConfig{Type: kind}))
		data, imm := random(16, 1), [4]byte{0x11, 0x22, 0x33, 0x44}
		for _, wr := range []driver.SendWR{{Inline: data}, {Local: a.Buffer(data).SGEs()}} {
			wire.clear()
			buffer := receive(t, b, 0, headroom(kind)+16)
			wr.Op, wr.Imm, wr.To = driver.SendWithImm, imm, a.To(b)
			post(t, a, wr)
			wc := succeed(t, b.RecvCQ, 0)
			assert.True(t, wc.HasImm)
			assert.EqualValues(t, 0x11223344, binary.BigEndian.Uint32(wc.Imm[:]))
			assert.Equal(t, headroom(kind)+16, wc.Len)
			assert.Equal(t, data, buffer.Bytes()[headroom(kind):])
			assert.Equal(t, driver.Send, succeed(t, a.SendCQ, 0).Op)

			frame := wire.of(a, cosim.FrameSent)[0].Data
			const payloadAndICRC = 16 + 4
			assert.Equal(t, imm[:], frame[len(frame)-payloadAndICRC-4:][:4])
		}
	})
}

func TestAnImmediateOfZeroIsStillAnImmediate(t *testing.T) {
	a, b := tb.ConnectedPair(t)
	receive(t, b, 1, 0)
	receive(t, b, 2, 0)
	post(t, a, driver.SendWR{Op: driver.SendWithImm}, driver.SendWR{Op: driver.Send, Imm: [4]byte{1, 2, 3, 4}})
	assert.True(t, succeed(t, b.RecvCQ, 1).HasImm)
	plain := succeed(t, b.RecvCQ, 2)
	assert.False(t, plain.HasImm)
	assert.Zero(t, plain.Imm)
}

func TestABuildWithoutImmediateData(t *testing.T) {
	var wire tap
	a, b := tb.ConnectedPair(t, wire.on(mixedBuilds))
	assert.True(t, a.Device.Query().Immediate)
	assert.False(t, b.Device.Query().Immediate)
	for _, op := range []driver.Op{driver.SendWithImm, driver.WriteWithImm} {
		exchange(t, a, b)
		exchange(t, b, a)
		err := b.QP.PostSend(driver.SendWR{Op: op})
		assert.ErrorIs(t, err, syscall.EOPNOTSUPP)
		assert.ErrorContains(t, err, "built without immediate data")
		assert.ErrorIs(t, errOf(b.QP.MaxInline(driver.SendWR{Op: op})), driver.ErrUnsupported)

		wire.clear()
		buffer, dst := receive(t, b, 1, 8), b.Buffer(zeros(8))
		post(t, a, driver.SendWR{Op: op, Inline: filled(8, 1), Remote: dst.Remote()})
		next(t, a.SendCQ, 0, driver.RemInvReqErr)
		next(t, b.RecvCQ, 1, driver.WRFlushErr)
		nextEvent(t, b, driver.EventQPReqErr)
		assert.Equal(t, roce.NakInvalidRequest, wire.frames(b)[0].Syndrome)
		assert.Equal(t, filled(8, 0xEE), buffer.Bytes())
		assert.Equal(t, zeros(8), dst.Bytes())
		reconnect(t, a, b)
	}
}

// One application, unchanged, on every pairing of builds.
func TestWriteThenSendIsPortable(t *testing.T) {
	twoMessages, oneMessage := []roce.Opcode{roce.WriteOnly, roce.SendOnly}, []roce.Opcode{roce.WriteOnlyImm}
	for name, c := range map[string]struct {
		sim      cosim.Config
		from, to int
		fuse     bool
		wire     []roce.Opcode
	}{
		"both have it, no opt-in": {cosim.Config{}, 0, 1, false, twoMessages},
		"both have it":            {cosim.Config{}, 0, 1, true, oneMessage},
		"the receiver lacks it":   {mixedBuilds, 0, 1, true, twoMessages},
		"the sender lacks it":     {mixedBuilds, 1, 0, true, twoMessages},
		"both lack it":            {cosim.Config{Params: cosim.Params{"IMMEDIATE": 0}}, 0, 1, true, twoMessages},
	} {
		t.Run(name, func(t *testing.T) {
			var wire tap
			a, b := tb.Start(t, wire.on(c.sim), tb.WithAttr(func(attr *driver.Attr) { attr.Fuse = c.fuse })).Connect(c.from, c.to)
			src, dst, buffer := a.Buffer(random(200, 1)), b.Buffer(zeros(200)), receive(t, b, 1, 4)
			value := [4]byte{1, 2, 3, 4}
			delayPayload(t, b, aWhile)
			post(t, a, driver.SendWR{ID: 2, Op: driver.WriteThenSend, Local: src.SGEs(), Remote: dst.Remote(), Imm: value})
			assert.Equal(t, len(c.wire), a.QP.SendSlots(driver.WriteThenSend))
			assert.Equal(t, 64-len(c.wire), a.QP.SendRoom())

			notice := must(succeed(t, b.RecvCQ, 1).Notice(buffer.Bytes()))
			assert.Equal(t, driver.Notice{Value: value, Immediate: len(c.wire) == 1}, notice)
			assert.Equal(t, src.Bytes(), dst.Bytes())
			wc := succeed(t, a.SendCQ, 2)
			assert.Equal(t, driver.Write, wc.Op)
			assert.Equal(t, 200, wc.Len)
			assert.Equal(t, 64, a.QP.SendRoom())
			quiet(t, a, b)
			assert.Equal(t, c.wire, wire.opcodes(a))
		})
	}
}

func TestWriteThenSendQueuesBothOrNeither(t *testing.T) {
	var wire tap
	a, b := tb.ConnectedPair(t, wire.on(cosim.Config{}), tb.WithQP(driver.QPConfig{SendDepth: 3}))
	helper := driver.SendWR{Op: driver.WriteThenSend, Inline: filled(8, 1), Remote: b.Buffer(zeros(8)).Remote()}
	receive(t, b, 0, 4)
	err := a.QP.PostSend(helper, helper)
	assert.ErrorIs(t, err, driver.ErrQueueFull)
	assert.ErrorContains(t, err, "has 2 of 3 slots in use and the request needs 2")
	assert.Equal(t, 1, a.QP.SendRoom())
	succeed(t, a.SendCQ, 0)
	succeed(t, b.RecvCQ, 0)
	quiet(t, a, b)
	assert.Equal(t, []roce.Opcode{roce.WriteOnly, roce.SendOnly}, wire.opcodes(a))
}

func TestAFailedWriteThenSendNotifiesNobody(t *testing.T) {
	a, b := tb.ConnectedPair(t)
	receive(t, b, 1, 4)
	post(t, a, driver.SendWR{ID: 7, Op: driver.WriteThenSend, Inline: zeros(8), Remote: driver.Remote{Key: 1}})
	next(t, a.SendCQ, 7, driver.RemAccessErr)
	next(t, a.SendCQ, 7, driver.WRFlushErr)
	assert.ErrorContains(t, errOf(next(t, b.RecvCQ, 1, driver.WRFlushErr).Notice(nil)), "wr_flush_err")
}

func TestResetEndsFusing(t *testing.T) {
	a, b := tb.ConnectedPair(t, fused)
	require.Equal(t, 1, a.QP.SendSlots(driver.WriteThenSend))
	walk(t, a, b, driver.RTS)
	assert.Equal(t, 2, a.QP.SendSlots(driver.WriteThenSend))
}

// The receiver here knows only what its completions and buffers say.
func TestOnlyNativeImmediatesCanBeToldFromFourByteMessages(t *testing.T) {
	type sighting struct {
		wc     driver.WC
		buffer string
	}
	watch := func(notify driver.Op, options ...tb.Option) (message, notification sighting) {
		a, b := tb.ConnectedPair(t, options...)
		dst := b.Buffer(zeros(4))
		key := [4]byte(binary.BigEndian.AppendUint32(nil, dst.Key()))
		see := func(wr driver.SendWR) sighting {
			buffer := receive(t, b, 0, 4)
			post(t, a, wr)
			wc := succeed(t, b.RecvCQ, 0)
			assert.Equal(t, key, must(wc.Notice(buffer.Bytes())).Value)
			wc.Time = 0
			return sighting{wc, string(buffer.Bytes())}
		}
		return see(driver.SendWR{Inline: key[:]}), see(driver.SendWR{Op: notify, Inline: zeros(4), Remote: dst.Remote(), Imm: key})
	}

	message, native := watch(driver.WriteWithImm)
	assert.False(t, message.wc.HasImm)
	assert.True(t, native.wc.HasImm)
	assert.Equal(t, string(filled(4, 0xEE)), native.buffer)

	message, helper := watch(driver.WriteThenSend)
	assert.Equal(t, message, helper)

	_, fusedHelper := watch(driver.WriteThenSend, fused)
	assert.Equal(t, native, fusedHelper)
}

func TestNoticeRefusesOtherCompletions(t *testing.T) {
	for text, wc := range map[string]driver.WC{
		"5 bytes is no notice": {Op: driver.Recv, Len: 5},
		"only 3 of its 4":      {Op: driver.Recv, Len: 4},
		"is neither":           {Op: driver.Recv, Len: 4, HasImm: true},
		"completion is":        {Op: driver.Send, Len: 4},
	} {
		assert.ErrorContains(t, errOf(wc.Notice(zeros(3))), text)
	}
}
