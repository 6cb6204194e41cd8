package driver_test

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/tb"
)

var freeRunning = tb.WithSim(cosim.Config{FreeRunning: true})

// patient bounds the waits of a free-running test, which cannot stall by themselves.
func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func TestGoroutinesShareAQPAndItsCQs(t *testing.T) {
	t.Run("lockstep", func(t *testing.T) { shareAQP(t) })
	t.Run("free-running", func(t *testing.T) { shareAQP(t, freeRunning) })
}

func shareAQP(t *testing.T, options ...tb.Option) {
	const workers, each = 4, 50
	a, b := tb.ConnectedPair(t, options...)
	ctx, inbox := patient(t), b.Buffer(zeros(8*workers*each))
	var sent, received sync.Map
	var group sync.WaitGroup
	for worker := range workers {
		group.Go(func() {
			for i := worker * each; i < (worker+1)*each; i++ {
				id := uint64(i)
				posted := errors.Join(
					b.QP.PostRecv(driver.RecvWR{ID: id, Local: []driver.SGE{inbox.SGE(8*i, 8)}}),
					a.QP.PostSend(driver.SendWR{ID: id, Inline: binary.LittleEndian.AppendUint64(nil, id)}),
				)
				send, sendErr := a.SendCQ.Wait(ctx)
				recv, recvErr := b.RecvCQ.Wait(ctx)
				if !assert.NoError(t, errors.Join(posted, sendErr, recvErr, send.Err(), recv.Err())) {
					return
				}
				sent.Store(send.ID, true)
				received.Store(binary.LittleEndian.Uint64(inbox.Bytes()[8*recv.ID:]), true)
			}
		})
	}
	group.Wait()
	for id := range uint64(workers * each) {
		_, completed := sent.Load(id)
		_, arrived := received.Load(id)
		require.True(t, completed && arrived, "message %d", id)
	}
}

func TestGoroutinesCreateUseAndCloseObjects(t *testing.T) {
	node := tb.Start(t, freeRunning).Nodes[0]
	ctx := patient(t)
	var group sync.WaitGroup
	for worker := range byte(4) {
		group.Go(func() {
			for range 5 {
				cq, mr := must(node.Device.CreateCQ(4)), must(node.PD.Register(zeros(16), driver.AccessAll))
				qp := must(node.PD.CreateQP(driver.QPConfig{SendCQ: cq, RecvCQ: cq}))
				assert.NoError(t, errors.Join(
					driver.Connect(qp, qp, driver.DefaultAttr()),
					cq.Arm(false),
					qp.PostRecv(driver.RecvWR{Local: mr.SGEs()}),
					qp.PostSend(driver.SendWR{Inline: random(16, worker), Unsignaled: true}),
					cq.WaitEvent(ctx),
				))
				assert.NoError(t, errors.Join(qp.Close(), mr.Close(), cq.Close()))
				assert.Equal(t, random(16, worker), mr.Bytes())
			}
		})
	}
	group.Wait()
	assert.Empty(t, node.Device.QPs())
}

func TestCloseEndsWaitsAndPosts(t *testing.T) {
	a, _ := tb.ConnectedPair(t, freeRunning, tb.WithQP(driver.QPConfig{Target: driver.Target{CountWrites: true}}))
	ctx, lone := patient(t), must(a.Device.CreateCQ(1))
	begin := func(call func() error) <-chan error {
		result := make(chan error, 1)
		go func() { result <- call() }()
		return result
	}
	onLone := begin(func() error { return errOf(lone.Wait(ctx)) })
	// The wait should have blocked, with no traffic to wake it.
	time.Sleep(50 * time.Millisecond)
	require.NoError(t, lone.Close())
	assert.ErrorIs(t, <-onLone, driver.ErrClosed)
	require.NoError(t, ctx.Err())

	busy := make(chan struct{})
	onDevice := []<-chan error{
		begin(func() error { return errOf(a.RecvCQ.Wait(ctx)) }),
		begin(func() error { return a.RecvCQ.WaitEvent(ctx) }),
		begin(func() error { return errOf(a.Device.WaitEvent(ctx)) }),
		begin(func() error { return errOf(a.QP.WaitCount(ctx, driver.RemoteWrites, 1)) }),
		begin(func() error {
			started := sync.OnceFunc(func() { close(busy) })
			defer started()
			for round := 0; ; round++ {
				if err := cmp.Or(a.QP.PostSend(driver.SendWR{Op: driver.Write}), errOf(a.SendCQ.Wait(ctx))); err != nil {
					return err
				}
				if round == 10 {
					started()
				}
			}
		}),
	}
	<-busy
	require.NoError(t, a.Device.Close())
	for _, result := range onDevice {
		assert.ErrorIs(t, <-result, driver.ErrClosed)
	}
}
