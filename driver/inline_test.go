package driver_test

import (
	"errors"
	"fmt"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/tb"
)

// Reports, case 7.
func TestTheInlineLimitIsKnownBeforehand(t *testing.T) {
	forTypes(t, allTypes, func(t *testing.T, kind driver.QPType) {
		sim := tb.Start(t)
		limit := sim.Nodes[0].Device.Query().MaxInline[kind]
		require.GreaterOrEqual(t, limit, 900)
		var a *tb.End
		for _, asked := range []int{0, 1, 33, 97, 225, limit} {
			a = sim.Nodes[0].NewEnd(driver.QPConfig{Type: kind, MaxInline: asked})
			b := sim.Nodes[1].NewEnd(driver.QPConfig{Type: kind})
			a.Connect(b)
			granted := a.QP.Config().MaxInline
			require.GreaterOrEqual(t, granted, asked)
			assert.Equal(t, granted, must(a.QP.MaxInline(driver.SendWR{})))

			buffer := receive(t, b, 0, headroom(kind)+granted)
			assert.ErrorIs(t, a.QP.PostSend(driver.SendWR{Inline: zeros(granted + 1), To: a.To(b)}), driver.ErrInlineTooLong)
			post(t, a, driver.SendWR{Inline: random(granted, 1), To: a.To(b)})
			succeed(t, b.RecvCQ, 0)
			assert.Equal(t, random(granted, 1), buffer.Bytes()[headroom(kind):])
		}
		config := a.QP.Config()
		config.MaxInline = limit + 1
		_, err := a.PD.CreateQP(config)
		assert.ErrorIs(t, err, syscall.EINVAL)
		assert.ErrorContains(t, err, fmt.Sprintf("from 0 to %d", limit))
	})
}

func TestTheInlineLimitGrowsWithTheSGECount(t *testing.T) {
	node := tb.Start(t).Nodes[0]
	for _, c := range []struct{ sges, grantedSGEs, inline int }{
		{0, 2, 32}, {2, 2, 32}, {3, 6, 96}, {6, 6, 96}, {7, 14, 224}, {14, 14, 224}, {16, 30, 480}, {30, 30, 480}, {31, 32, 992}, {32, 32, 992},
	} {
		config := node.NewEnd(driver.QPConfig{SendSGEs: c.sges}).QP.Config()
		assert.Equal(t, c.grantedSGEs, config.SendSGEs, "%d SGEs", c.sges)
		assert.Equal(t, c.inline, config.MaxInline, "%d SGEs", c.sges)
		assert.Equal(t, c.inline, driver.InlineLimit(c.sges, 0))
	}
	assert.Zero(t, driver.InlineLimit(33, 0))
	assert.Zero(t, driver.InlineLimit(1, 993))
}

func TestMaxInlineOfARequest(t *testing.T) {
	node := tb.Start(t).Nodes[0]
	const impossible = -1
	ops := []driver.Op{
		driver.Send, driver.SendWithImm, driver.Write, driver.WriteWithImm, driver.WriteThenSend, driver.Read, driver.FetchAdd,
		driver.SendWithInv, driver.BindMW, driver.Flush, driver.AtomicWrite,
	}
	for kind, limits := range map[driver.QPType][]int{
		driver.RC: {480, 480, 480, 480, 480, 0, 0, 480, 0, 0, 8},
		driver.UC: {480, 480, 480, 480, 480, impossible, impossible, impossible, 0, impossible, impossible},
		driver.UD: {256, 256, impossible, impossible, impossible, impossible, impossible, impossible, impossible, impossible, impossible},
	} {
		qp := node.NewEnd(driver.QPConfig{Type: kind, SendSGEs: 16, DatagramMTU: 256}).QP
		for i, op := range ops {
			limit, err := qp.MaxInline(driver.SendWR{Op: op})
			if errors.Is(err, driver.ErrInvalid) {
				limit = impossible
			}
			assert.Equal(t, limits[i], limit, "%v on %v", op, kind)
		}
		assert.Equal(t, kind == driver.RC, errOf(qp.MaxInline(driver.SendWR{Level: driver.Delivery})) == nil)
	}
}

// Reports, case 8.
func TestInlineDataIsCopiedDuringThePost(t *testing.T) {
	var wire tap
	a, b := tb.ConnectedPair(t, wire.on(cosim.Config{}), tb.WithQP(driver.QPConfig{MaxInline: 64}))
	buffer, data := receive(t, b, 0, 200), random(16, 1)
	drop(t, a, 0, 1)
	post(t, a, driver.SendWR{Inline: data})
	clear(data)
	succeed(t, b.RecvCQ, 0)
	succeed(t, a.SendCQ, 0)
	assert.Equal(t, random(16, 1), buffer.Bytes()[:16])
	require.Len(t, wire.frames(a), 2)

	err := a.QP.PostSend(driver.SendWR{Inline: zeros(a.QP.Config().MaxInline + 1)})
	var refused *driver.PostError
	require.ErrorAs(t, err, &refused)
	assert.Zero(t, refused.Index)
	assert.ErrorIs(t, err, syscall.ENOMEM)
	assert.EqualError(t, err, "inline data is 97 bytes; this QP takes 96 (create it with more SGEs or a larger MaxInline, up to 992)")
	quiet(t, a, b)
	assert.Len(t, wire.frames(a), 2)
}

func TestInlineDataMaySpanPackets(t *testing.T) {
	a, b := tb.ConnectedPair(t, tb.WithQP(driver.QPConfig{SendSGEs: 32}), tb.WithAttr(func(attr *driver.Attr) { attr.PathMTU = 256 }))
	dst := b.Buffer(zeros(992))
	drop(t, a, 2, 1)
	post(t, a, driver.SendWR{Op: driver.Write, Level: driver.Delivery, Inline: random(992, 1), Remote: dst.Remote()})
	succeed(t, a.SendCQ, 0)
	assert.Equal(t, random(992, 1), dst.Bytes())
}
