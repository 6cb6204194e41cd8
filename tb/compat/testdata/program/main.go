// Program is written against the first release. It joins the simulator at a
// socket, and moves data between two adapters, through both kinds of memory.
package main

import (
	"bytes"
	"context"
	"log"
	"os"

	"github.com/hcasim/hcasim/cosim/client"
	"github.com/hcasim/hcasim/driver"
)

func check(err error) {
	if err != nil {
		_ = log.Output(2, err.Error())
		os.Exit(1)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

type end struct {
	pd *driver.PD
	cq *driver.CQ
	qp *driver.QP
}

func open(simulator *client.Client) end {
	adapter := must(simulator.AttachNext())
	device := must(driver.Open(adapter, driver.Config{Address: driver.Address{IP: client.IP(adapter.Index())}}))
	pd, cq := must(device.AllocPD()), must(device.CreateCQ(16))
	return end{pd, cq, must(pd.CreateQP(driver.QPConfig{SendCQ: cq, RecvCQ: cq}))}
}

func main() {
	ctx := context.Background()
	simulator := must(client.Dial(ctx, os.Args[1]))
	a, b := open(simulator), open(simulator)
	check(driver.Connect(a.qp, b.qp, driver.DefaultAttr()))

	message, imm := bytes.Repeat([]byte("released"), 1000), [4]byte{1, 2, 3, 4}
	source := must(a.pd.Register(message, driver.AccessAll))
	target, back := must(b.pd.Alloc(len(message), driver.AccessAll)), must(a.pd.Register(make([]byte, len(message)), driver.AccessAll))

	check(b.qp.PostRecv(driver.RecvWR{ID: 1}))
	check(a.qp.PostSend(driver.SendWR{Op: driver.WriteWithImm, Local: source.SGEs(), Remote: target.Remote(), Imm: imm}))
	check(a.qp.PostSend(driver.SendWR{Op: driver.Read, Local: back.SGEs(), Remote: target.Remote()}))
	if wc := must(b.cq.Wait(ctx)); wc.Status != driver.Success || wc.Imm != imm {
		log.Fatalf("the target's completion is %+v", wc)
	}
	for range 2 {
		if wc := must(a.cq.Wait(ctx)); wc.Status != driver.Success {
			log.Fatalf("a request's completion is %+v", wc)
		}
	}
	if !bytes.Equal(back.Bytes(), message) {
		log.Fatal("the bytes read back are not those written")
	}
	check(simulator.Close())
}
