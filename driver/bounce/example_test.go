package bounce_test

import (
	"bytes"
	"fmt"

	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/driver/bounce"
	"github.com/hcasim/hcasim/tb"
)

// One unregistered slice is sent and overwritten at once: inline, through the
// buffer, and larger than the buffer.
func ExampleSender_Send() {
	tb.Run(func(t tb.T) {
		a, b := tb.ConnectedPair(t)
		sender, err := bounce.New(a.QP, 4096)
		require.NoError(t, err)
		inbox := b.Buffer(make([]byte, 10_000))

		for _, size := range []int{10, 1000, 10_000} {
			require.NoError(t, b.QP.PostRecv(driver.RecvWR{Local: inbox.SGEs()}))
			data := bytes.Repeat([]byte{'x'}, size)
			require.NoError(t, sender.Send(t.Context(), data))
			clear(data)

			wc, err := b.RecvCQ.Wait(t.Context())
			require.NoError(t, err)
			fmt.Println(bytes.Count(inbox.Bytes()[:wc.Len], []byte{'x'}))
		}
		require.NoError(t, sender.Flush(t.Context()))
		require.NoError(t, sender.Close())
	})
	// Output:
	// 10
	// 1000
	// 10000
}

// A write of 64 KiB streams through a buffer of 16 KiB, and a request that asks
// for delivery makes Flush wait until all of it is in the peer's memory.
func ExampleSender_Post() {
	tb.Run(func(t tb.T) {
		a, b := tb.ConnectedPair(t)
		sender, err := bounce.New(a.QP, 16<<10)
		require.NoError(t, err)
		data := bytes.Repeat([]byte("data"), 16<<10)
		dst := b.Buffer(make([]byte, len(data)))

		require.NoError(t, sender.Post(t.Context(), driver.SendWR{Op: driver.Write, Remote: dst.Remote(), Level: driver.Delivery}, data))
		require.NoError(t, sender.Flush(t.Context()))
		fmt.Println(bytes.Equal(data, dst.Bytes()))
	})
	// Output: true
}

// Write returns before the peer has answered, so a failure shows later.
func ExampleSender_Write() {
	tb.Run(func(t tb.T) {
		a, _ := tb.ConnectedPair(t)
		sender, err := bounce.New(a.QP, 0)
		require.NoError(t, err)
		fmt.Println(sender.Write(t.Context(), []byte("hello"), driver.Remote{Key: 0xbad}))
		fmt.Println(sender.Flush(t.Context()))
	})
	// Output:
	// <nil>
	// request 0 on QP 0x400 failed with rem_access_err
}
