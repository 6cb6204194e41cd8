package driver_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/tb"
)

// A record, a flush and a commit word take one round trip, and one completion says that all are visible.
func ExampleFlushScope() {
	tb.Run(func(t tb.T) {
		a, b := tb.ConnectedPair(t, tb.WithAttr(func(attr *driver.Attr) { attr.Access |= driver.AccessFlushGlobal }))
		log, err := b.PD.Alloc(16, driver.AccessLocalWrite|driver.AccessRemoteWrite|driver.AccessFlushGlobal)
		require.NoError(t, err)

		require.NoError(t, a.QP.PostSend(
			driver.SendWR{Op: driver.Write, Inline: []byte("a record"), Remote: log.Remote(), Unsignaled: true},
			driver.SendWR{Op: driver.Flush, Remote: log.Remote(), Flush: driver.FlushScope{Len: 8}, Unsignaled: true},
			driver.SendWR{Op: driver.AtomicWrite, Inline: []byte(" is done"), Remote: log.RemoteAt(8)},
		))
		wc, err := a.SendCQ.Wait(t.Context())
		require.NoError(t, err)
		fmt.Println(wc.Op, wc.Status, string(log.Bytes()))
	})
	// Output: atomic_write success a record is done
}

func TestAFlushThatNoWQECanHoldIsRefused(t *testing.T) {
	a, _ := tb.ConnectedPair(t)
	for cause, wr := range map[string]driver.SendWR{
		"has no payload": {Op: driver.Flush, Local: a.Buffer(zeros(8)).SGEs()},
		"Flush.Len":      {Op: driver.Flush, Inline: zeros(8)},
		"placement 0x4":  {Op: driver.Flush, Flush: driver.FlushScope{Placement: 4}},
	} {
		err := a.QP.PostSend(wr)
		require.ErrorIs(t, err, driver.ErrInvalid)
		assert.ErrorContains(t, err, cause)
	}
}
