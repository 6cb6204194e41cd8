package monitor_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/cosim/client"
	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/hca"
	"github.com/hcasim/hcasim/tb"
	"github.com/hcasim/hcasim/tb/internal/monitor"
	"github.com/hcasim/hcasim/tb/internal/probe"
	"github.com/hcasim/hcasim/tb/internal/rig"
)

func TestAWaitThatCannotFinishExplainsItself(t *testing.T) {
	// Each case connects a, and perhaps b, its own way. Then a sends, and b waits.
	for name, c := range map[string]struct {
		service   driver.QPType
		connect   func(a, b *tb.End) error
		noReceive bool
		want      string
	}{
		"no receive":       {noReceive: true, want: `a: QP 0x\w+ has had \d+ RNR NAKs; b has no receive posted`},
		"no receive on UC": {service: driver.UC, noReceive: true, want: `b: QP 0x\w+ has dropped 1 message with no receive posted`},
		"peer not ready": {noReceive: true, connect: func(a, b *tb.End) error {
			return a.QP.Connect(b.QP.Endpoint(), driver.DefaultAttr())
		}, want: `a: QP 0x\w+ has failed: .* retry_exc_err: no response after 8 transmissions; b: QP 0x\w+ is in RESET, and takes no packets before RTR`},
		"PSN": {connect: func(a, b *tb.End) error {
			attr := driver.DefaultAttr()
			attr.SQPSN, attr.RQPSN = 5, 9
			return errors.Join(a.QP.Connect(b.QP.Endpoint(), attr), b.QP.Connect(a.QP.Endpoint(), attr))
		}, want: `it started at PSN 5, but b: QP 0x\w+ expects 9 first`},
		"QP number": {connect: func(a, b *tb.End) error {
			other := b.QP.Endpoint()
			other.QPN = 0x777
			return errors.Join(a.QP.Connect(other, driver.DefaultAttr()), b.QP.Connect(a.QP.Endpoint(), driver.DefaultAttr()))
		}, want: `b has no QP 0x777`},
	} {
		t.Run(name, func(t *testing.T) {
			sim := tb.Start(t, tb.WithSim(cosim.Config{Patience: 5000}))
			sim.Client.SetStallGrace(0)
			a, b := sim.Nodes[0].NewEnd(driver.QPConfig{Type: c.service}), sim.Nodes[1].NewEnd(driver.QPConfig{Type: c.service})
			if c.connect == nil {
				a.Connect(b)
			} else {
				require.NoError(t, c.connect(a, b))
			}
			if !c.noReceive {
				require.NoError(t, b.QP.PostRecv(driver.RecvWR{}))
			}
			require.NoError(t, a.QP.PostSend(driver.SendWR{Op: driver.Send}))

			_, err := b.RecvCQ.Wait(t.Context())
			require.ErrorIs(t, err, hca.ErrStalled)
			assert.Regexp(t, c.want, err.Error())
		})
	}
}

func TestAQueueFullOfUnsignaledRequests(t *testing.T) {
	a, _ := tb.ConnectedPair(t, tb.WithQP(driver.QPConfig{SendDepth: 16}))
	require.NoError(t, a.QP.PostSend(slices.Repeat([]driver.SendWR{{Op: driver.Write, Unsignaled: true}}, 16)...))

	_, err := a.SendCQ.Wait(t.Context())
	assert.ErrorContains(t, err, "holds 16 unsignaled requests, which fill its send queue")
}

// The tb helper fails any test that has such a DMA, so this one does without it.
func TestDMAToUnmappedMemory(t *testing.T) {
	m, mapped := monitor.New(), uint64(0)
	m.Probe().Listen(func(s *probe.Sighting) {
		if s.Kind == cosim.Mapped {
			mapped = s.Address
		}
	})
	r, err := rig.Start(t.Context(), rig.Config{Sim: cosim.Config{Nodes: 1, Observer: m.Observe}})
	require.NoError(t, err)
	defer func() { _ = r.Close() }() // it misses the mapping
	r.Client.SetStallGrace(0)
	node := r.Nodes[0]
	qp, err := node.CreateQP(driver.QPConfig{})
	require.NoError(t, err)
	require.NoError(t, qp.Connect(qp.Endpoint(), driver.DefaultAttr()))
	source, err := node.PD.Register(make([]byte, 100), 0)
	require.NoError(t, err)
	require.NoError(t, node.Bus.Unmap(mapped))
	require.NoError(t, qp.PostSend(driver.SendWR{Op: driver.Send, Local: source.SGEs()}))

	err = m.Bus(node.Bus).Wait(t.Context(), func() bool { return false })
	assert.ErrorContains(t, err, "a: DMA read of unmapped address")
	assert.ErrorContains(t, err, "failed with loc_prot_err")
}

func TestRTLThatHasStoppedMoving(t *testing.T) {
	events := record(t, traffic)
	gather := slices.IndexFunc(events, func(e cosim.Event) bool { return e.Kind == cosim.ReadIssued && e.ID == probe.ReadPayload })
	m := events[:gather].replay()

	err := m.Explain(&client.StallError{Cause: client.Stuck})
	assert.ErrorContains(t, err, "a: the RTL has stopped moving; its last action was a read issued at")
	assert.ErrorContains(t, err, "has fetched WQE 0 (write_imm, 600 bytes), and sent 0 of its 3 packets")
	assert.Same(t, err, m.Explain(err), "it explains once")
	assert.Equal(t, assert.AnError, m.Explain(assert.AnError))
}
