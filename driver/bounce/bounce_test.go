package bounce_test

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/driver/bounce"
	"github.com/hcasim/hcasim/hca"
	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb"
)

const bufferBytes = 4096

func newSender(t *testing.T, options ...tb.Option) (s *bounce.Sender, a, b *tb.End) {
	t.Helper()
	a, b = tb.ConnectedPair(t, options...)
	s, err := bounce.New(a.QP, bufferBytes)
	require.NoError(t, err)
	return s, a, b
}

func payload(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size), byte(size >> 8)}).Read(data)
	return data
}

func TestEverySizeArrivesThoughTheSourceIsReusedAtOnce(t *testing.T) {
	sizes := []int{0, 1, 32, 33, 3000, 1500, 4095, 4096, 4097, 20_001, 7}
	lossy := cosim.Config{Seed: 1, Link: cosim.Link{Faults: cosim.LinkFaults{Drop: 0.05}}}
	for _, op := range []driver.Op{driver.Send, driver.SendWithImm, driver.WriteWithImm, driver.WriteThenSend} {
		t.Run(op.String(), func(t *testing.T) {
			s, _, b := newSender(t, tb.WithSim(lossy), tb.WithQP(driver.QPConfig{SendDepth: 3}))
			var arrived []*driver.MR
			for _, size := range sizes {
				dst := b.Buffer(make([]byte, size))
				inbox := dst
				if op == driver.WriteThenSend {
					inbox = b.Buffer(make([]byte, 4))
				}
				require.NoError(t, b.QP.PostRecv(driver.RecvWR{Local: inbox.SGEs()}))
				data := payload(size)
				require.NoError(t, s.Post(t.Context(), driver.SendWR{Op: op, Remote: dst.Remote(), Level: driver.Inject}, data))
				clear(data)
				arrived = append(arrived, dst)
			}
			for i, size := range sizes {
				wc, err := b.RecvCQ.Wait(t.Context())
				require.NoError(t, errors.Join(err, wc.Err()))
				assert.True(t, bytes.Equal(payload(size), arrived[i].Bytes()), "%d bytes", size)
			}
			require.NoError(t, s.Flush(t.Context()))
		})
	}
}

func TestEachSizeTakesTheCheapestWay(t *testing.T) {
	var payloadReads, registrations atomic.Int32
	s, _, b := newSender(t, tb.WithSim(cosim.Config{Observer: func(e *cosim.Event) {
		if e.Port == 0 && e.Kind == cosim.ReadIssued && e.ID == 1 {
			payloadReads.Add(1)
		}
		if e.Port == 0 && e.Kind == cosim.RegisterWrite && e.Address == layout.RegCommand &&
			layout.CommandWordFromWord(e.Value).Opcode == layout.CommandWriteMR {
			registrations.Add(1)
		}
	}}))
	dst := b.Buffer(make([]byte, 10*bufferBytes))
	for _, c := range []struct {
		op             driver.Op
		size           int
		read, register bool
	}{
		{driver.Send, 32, false, false},
		{driver.Send, 33, true, false},
		{driver.Send, bufferBytes, true, false},
		{driver.Write, 10 * bufferBytes, true, false},
		{driver.Send, bufferBytes + 1, true, true},
	} {
		payloadReads.Store(0)
		registrations.Store(0)
		require.NoError(t, b.QP.PostRecv(driver.RecvWR{Local: dst.SGEs()}))
		require.NoError(t, s.Post(t.Context(), driver.SendWR{Op: c.op, Remote: dst.Remote()}, payload(c.size)))
		require.NoError(t, s.Flush(t.Context()))
		assert.Equal(t, c.read, payloadReads.Load() > 0, "%+v", c)
		assert.Equal(t, c.register, registrations.Load() > 0, "%+v", c)
	}
}

func TestAFullBufferHoldsThePostBack(t *testing.T) {
	s, a, b := newSender(t, tb.WithSim(cosim.Config{WaitBudget: 2 * time.Millisecond}))
	start := a.Sim.Server.Now()
	for range 4 {
		require.NoError(t, s.Send(t.Context(), payload(bufferBytes/4)))
	}
	assert.Equal(t, start, a.Sim.Server.Now(), "posts that fit do not wait")

	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	assert.ErrorIs(t, s.Send(cancelled, payload(100)), context.Canceled)
	assert.ErrorIs(t, s.Send(t.Context(), payload(100)), hca.ErrStalled)

	inbox := b.Buffer(make([]byte, bufferBytes))
	require.NoError(t, b.QP.PostRecv(slices.Repeat([]driver.RecvWR{{Local: inbox.SGEs()}}, 6)...))
	require.NoError(t, s.Send(t.Context(), payload(100)))
	require.NoError(t, s.Flush(t.Context()))
	report, err := b.QP.Report()
	require.NoError(t, err)
	assert.Equal(t, 1, report.RecvsAvailable, "the posts that gave up sent nothing")
}

func TestAFailureSticks(t *testing.T) {
	s, _, b := newSender(t)
	short := b.Buffer(make([]byte, 2*bufferBytes))
	assert.ErrorContains(t, s.Write(t.Context(), payload(10*bufferBytes), short.Remote()), "rem_access_err")
	assert.ErrorContains(t, s.Send(t.Context(), nil), "rem_access_err")
	assert.ErrorContains(t, s.Flush(t.Context()), "rem_access_err")
	require.NoError(t, s.Close())
	assert.ErrorIs(t, s.Send(t.Context(), nil), driver.ErrClosed)
}

func TestALargeSendThatIsGivenUpLetsGoOfItsSource(t *testing.T) {
	s, a, b := newSender(t, tb.WithSim(cosim.Config{WaitBudget: time.Millisecond}))
	assert.ErrorIs(t, s.Send(t.Context(), payload(2*bufferBytes)), hca.ErrStalled)
	assert.ErrorContains(t, s.Flush(t.Context()), "8192 bytes was given up")

	require.NoError(t, b.QP.PostRecv(driver.RecvWR{Local: b.Buffer(make([]byte, 2*bufferBytes)).SGEs()}))
	wc, err := a.SendCQ.Wait(t.Context())
	require.NoError(t, err)
	assert.Equal(t, driver.LocProtErr, wc.Status)
}

func TestDatagrams(t *testing.T) {
	s, a, b := newSender(t, tb.WithQP(driver.QPConfig{Type: driver.UD}))
	inbox := b.Buffer(make([]byte, driver.GRHBytes+500))
	require.NoError(t, b.QP.PostRecv(driver.RecvWR{Local: inbox.SGEs()}))
	assert.ErrorContains(t, s.Send(t.Context(), payload(500)), "address handle")
	assert.ErrorContains(t, s.Write(t.Context(), nil, driver.Remote{}), "UD has no write")
	require.NoError(t, s.Post(t.Context(), driver.SendWR{To: a.To(b)}, payload(500)))
	_, err := b.RecvCQ.Wait(t.Context())
	require.NoError(t, err)
	assert.Equal(t, payload(500), inbox.Bytes()[driver.GRHBytes:])
}

func TestRefusals(t *testing.T) {
	s, a, _ := newSender(t, tb.WithQP(driver.QPConfig{SendDepth: 1}))
	assert.ErrorContains(t, s.Post(t.Context(), driver.SendWR{Op: driver.Read}, nil), "no payload")
	assert.ErrorContains(t, s.Post(t.Context(), driver.SendWR{Op: driver.WriteThenSend}, nil), "needs 2 entries")
	_, err := bounce.New(a.QP, -1)
	assert.ErrorIs(t, err, driver.ErrInvalid)
	_, err = bounce.New(a.NewEnd(driver.QPConfig{SendCQ: a.RecvCQ, RecvCQ: a.RecvCQ}).QP, 0)
	assert.ErrorContains(t, err, "another for receives")
}
