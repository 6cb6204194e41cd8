package driver_test

import (
	"errors"
	"fmt"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/tb"
)

// A write with immediate places its data, then tells the target through an
// ordinary receive, which needs no buffer.
func Example() {
	tb.Run(func(t tb.T) {
		a, b := tb.ConnectedPair(t)
		src, dst := a.Buffer([]byte("hello")), b.Buffer(make([]byte, 5))

		require.NoError(t, b.QP.PostRecv(driver.RecvWR{ID: 1}))
		require.NoError(t, a.QP.PostSend(driver.SendWR{
			Op: driver.WriteWithImm, Local: src.SGEs(), Remote: dst.Remote(), Imm: [4]byte{1, 2, 3, 4},
		}))

		wc, err := b.RecvCQ.Wait(t.Context())
		require.NoError(t, err)
		fmt.Println(wc.Op, wc.Imm, string(dst.Bytes()))
	})
	// Output: recv_rdma_with_imm [1 2 3 4] hello
}

// Immediate data is never emulated: without the flag, a post fails.
func ExampleDevice_Query() {
	tb.Run(func(t tb.T) {
		a, _ := tb.ConnectedPair(t, tb.WithSim(cosim.Config{Params: cosim.Params{"IMMEDIATE": 0}}))
		attr := a.Device.Query()
		fmt.Println("immediate data:", attr.Immediate)
		fmt.Println("inline data on RC:", attr.MaxInline[driver.RC])
		fmt.Println(errors.Is(a.QP.PostSend(driver.SendWR{Op: driver.SendWithImm}), driver.ErrUnsupported))
	})
	// Output:
	// immediate data: false
	// inline data on RC: 992
	// true
}

// The same sender and receiver run on adapters with immediate data and without.
func ExampleWC_Notice() {
	for _, immediate := range []int{1, 0} {
		tb.Run(func(t tb.T) {
			var build cosim.Config
			if immediate == 0 {
				build.Params = cosim.Params{"IMMEDIATE": 0}
			}
			a, b := tb.ConnectedPair(t, tb.WithSim(build), tb.WithAttr(func(attr *driver.Attr) { attr.Fuse = true }))
			dst, inbox := b.Buffer(make([]byte, 5)), b.Buffer(make([]byte, 4))

			require.NoError(t, b.QP.PostRecv(driver.RecvWR{Local: inbox.SGEs()}))
			require.NoError(t, a.QP.PostSend(driver.SendWR{
				Op: driver.WriteThenSend, Inline: []byte("hello"), Remote: dst.Remote(), Imm: [4]byte{1, 2, 3, 4},
			}))

			wc, err := b.RecvCQ.Wait(t.Context())
			require.NoError(t, err)
			notice, err := wc.Notice(inbox.Bytes())
			require.NoError(t, err)
			fmt.Printf("%s %+v\n", dst.Bytes(), notice)
		})
	}
	// Output:
	// hello {Value:[1 2 3 4] Immediate:true}
	// hello {Value:[1 2 3 4] Immediate:false}
}

// Each side passes the other's Endpoint, which holds its capability flag.
func ExampleQP_Connect() {
	tb.Run(func(t tb.T) {
		sim := tb.Start(t)
		a, b := sim.Nodes[0].NewEnd(driver.QPConfig{}).QP, sim.Nodes[1].NewEnd(driver.QPConfig{}).QP
		attr := driver.DefaultAttr()
		attr.Fuse = true
		require.NoError(t, a.Connect(b.Endpoint(), attr))
		require.NoError(t, b.Connect(a.Endpoint(), attr))

		connected, err := a.Query()
		require.NoError(t, err)
		fmt.Println(connected.State, "fused:", connected.Fuse)
	})
	// Output: RTS fused: true
}

func ExampleQP_SendSlots() {
	tb.Run(func(t tb.T) {
		plain, _ := tb.ConnectedPair(t)
		fused, _ := tb.ConnectedPair(t, tb.WithAttr(func(attr *driver.Attr) { attr.Fuse = true }))
		fmt.Println(plain.QP.SendSlots(driver.WriteThenSend), fused.QP.SendSlots(driver.WriteThenSend))
	})
	// Output: 2 1
}

// The target posts no receive, and is told of each request.
func ExampleTarget() {
	tb.Run(func(t tb.T) {
		a, b := tb.ConnectedPair(t, tb.WithQP(driver.QPConfig{
			Target: driver.Target{ImmWithoutRecv: true, NotifyWrites: true, NotifyReads: true},
		}))
		local, remote := a.Buffer(make([]byte, 100)), b.Buffer(make([]byte, 100))

		for _, op := range []driver.Op{driver.WriteWithImm, driver.Write, driver.Read} {
			require.NoError(t, a.QP.PostSend(driver.SendWR{Op: op, Local: local.SGEs(), Remote: remote.Remote()}))
			wc, err := b.RecvCQ.Wait(t.Context())
			require.NoError(t, err)
			fmt.Println(wc.Op, wc.Len)
		}
	})
	// Output:
	// recv_rdma_with_imm 100
	// remote_write 100
	// remote_read 100
}

func ExampleQP_WaitCount() {
	tb.Run(func(t tb.T) {
		a, b := tb.ConnectedPair(t, tb.WithQP(driver.QPConfig{Target: driver.Target{CountWrites: true}}))
		dst := b.Buffer(make([]byte, 9))
		for i, part := range []string{"one", "two", "six"} {
			require.NoError(t, a.QP.PostSend(driver.SendWR{Op: driver.Write, Inline: []byte(part), Remote: dst.RemoteAt(3 * i)}))
		}

		count, err := b.QP.WaitCount(t.Context(), driver.RemoteWrites, 3)
		require.NoError(t, err)
		fmt.Println(count, string(dst.Bytes()))
	})
	// Output: 3 onetwosix
}

// A server learns that two clients have written nine bytes in all, and posts nothing.
func ExampleCompCounter() {
	tb.Run(func(t tb.T) {
		sim := tb.Start(t)
		server := sim.Nodes[1]
		arrived, err := server.Device.CreateCompCounter(driver.CountBytes)
		require.NoError(t, err)
		dst := server.Buffer(make([]byte, 9))
		for i, part := range []string{"north", "west"} {
			client, end := sim.Nodes[0].NewEnd(driver.QPConfig{}), server.NewEnd(driver.QPConfig{})
			require.NoError(t, end.QP.Attach(arrived, driver.CountRemoteWrite))
			client.Connect(end)
			require.NoError(t, client.QP.PostSend(driver.SendWR{Op: driver.Write, Inline: []byte(part), Remote: dst.RemoteAt(5 * i)}))
		}

		counts, err := arrived.Wait(t.Context(), 9)
		require.NoError(t, err)
		fmt.Printf("%+v %s\n", counts, dst.Bytes())
	})
	// Output: {Done:9 Errors:0} northwest
}

func ExampleQP_Count() {
	tb.Run(func(t tb.T) {
		a, b := tb.ConnectedPair(t, tb.WithQP(driver.QPConfig{Target: driver.Target{CountReads: true}}))
		read := driver.SendWR{Op: driver.Read, Local: a.Buffer(make([]byte, 8)).SGEs(), Remote: b.Buffer(make([]byte, 8)).Remote()}
		require.NoError(t, a.QP.PostSend(read, read))
		require.NoError(t, b.Device.Sleep(t.Context(), time.Millisecond))
		fmt.Println(b.QP.Count(driver.RemoteReads))
	})
	// Output: 2 <nil>
}

// With the target's memory slow, a transmit completion overtakes the data.
func ExampleLevel() {
	for _, level := range []driver.Level{driver.Transmit, driver.Delivery} {
		tb.Run(func(t tb.T) {
			a, b := tb.ConnectedPair(t)
			dst := b.Buffer([]byte("old"))
			require.NoError(t, b.Sim.Server.AddDMAFault(cosim.DMAFault{Node: b.Index, Direction: cosim.Writes, Delay: 40 * time.Microsecond}))

			require.NoError(t, a.QP.PostSend(driver.SendWR{Op: driver.Write, Inline: []byte("new"), Remote: dst.Remote(), Level: level}))
			_, err := a.SendCQ.Wait(t.Context())
			require.NoError(t, err)
			fmt.Printf("at the %v completion: %s\n", level, dst.Bytes())
		})
	}
	// Output:
	// at the transmit completion: old
	// at the delivery completion: new
}

// An inject completion comes before the peer has answered, so the slot is freed later.
func ExampleQP_WaitSendRoom() {
	tb.Run(func(t tb.T) {
		a, b := tb.ConnectedPair(t, tb.WithQP(driver.QPConfig{SendDepth: 1}))
		require.NoError(t, a.QP.PostSend(driver.SendWR{
			Op: driver.Write, Inline: []byte("hi"), Remote: b.Buffer(make([]byte, 2)).Remote(), Level: driver.Inject,
		}))
		wc, err := a.SendCQ.Wait(t.Context())
		require.NoError(t, err)
		fmt.Println(wc.Status, "with room for", a.QP.SendRoom())

		require.NoError(t, a.QP.WaitSendRoom(t.Context(), 1))
		fmt.Println("acknowledged, with room for", a.QP.SendRoom())
	})
	// Output:
	// success with room for 0
	// acknowledged, with room for 1
}

// A request that fails after its inject completion is reported by an event.
func ExampleDevice_WaitEvent() {
	tb.Run(func(t tb.T) {
		a, _ := tb.ConnectedPair(t)
		require.NoError(t, a.QP.PostSend(driver.SendWR{
			ID: 7, Op: driver.Write, Inline: []byte("hi"), Remote: driver.Remote{Key: 0xbad}, Level: driver.Inject,
		}))
		wc, err := a.SendCQ.Wait(t.Context())
		require.NoError(t, err)
		event, err := a.Device.WaitEvent(t.Context())
		require.NoError(t, err)
		fmt.Println(wc.Status, "and then", event)
	})
	// Output: success and then inject_failed on QP 0x400: request 7, rem_access_err
}

func ExampleCQ_Arm() {
	tb.Run(func(t tb.T) {
		a, b := tb.ConnectedPair(t)
		require.NoError(t, b.QP.PostRecv(driver.RecvWR{}, driver.RecvWR{}))
		require.NoError(t, b.RecvCQ.Arm(true))
		require.NoError(t, a.QP.PostSend(driver.SendWR{}, driver.SendWR{Solicited: true}))

		require.NoError(t, b.RecvCQ.WaitEvent(t.Context()))
		fmt.Println(b.RecvCQ.Poll(make([]driver.WC, 8)))
	})
	// Output: 2 <nil>
}

func ExampleInlineLimit() {
	for _, sges := range []int{1, 4, 8, 16, 32} {
		fmt.Println(sges, driver.InlineLimit(sges, 0))
	}
	// Output:
	// 1 32
	// 4 96
	// 8 224
	// 16 480
	// 32 992
}

// A QP reports its actual inline limit, and asking for too much names the device's.
func ExamplePD_CreateQP() {
	tb.Run(func(t tb.T) {
		node := tb.Start(t).Nodes[0]
		cq, err := node.Device.CreateCQ(128)
		require.NoError(t, err)

		qp, err := node.PD.CreateQP(driver.QPConfig{SendCQ: cq, RecvCQ: cq, MaxInline: 200})
		require.NoError(t, err)
		fmt.Println(qp.Config().MaxInline)

		_, err = node.PD.CreateQP(driver.QPConfig{SendCQ: cq, RecvCQ: cq, MaxInline: 1000})
		fmt.Println(err)
	})
	// Output:
	// 224
	// MaxInline is 1000; it must be from 0 to 992
}

func ExampleQP_MaxInline() {
	tb.Run(func(t tb.T) {
		a, _ := tb.ConnectedPair(t, tb.WithQP(driver.QPConfig{SendSGEs: 16}))
		fmt.Println(a.QP.MaxInline(driver.SendWR{Op: driver.WriteWithImm}))
		fmt.Println(a.QP.MaxInline(driver.SendWR{Op: driver.Read}))
	})
	// Output:
	// 480 <nil>
	// 0 <nil>
}
