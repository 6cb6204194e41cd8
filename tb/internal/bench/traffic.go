package bench

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/tb/internal/rig"
)

const (
	mtu     = 4096
	largest = 64 << 10
	// depth keeps the smallest messages flowing for a whole round trip.
	depth = 1024
)

// setup describes the connections between nodes a and b.
type setup struct {
	sim cosim.Config
	qps int // 0 means 1
	// slots is the least depth of each queue.
	slots int
	// spareQPs are left free, if the adapter has too few.
	spareQPs int
	inline   int
	noPush   bool
	// unbatched gives each request its own doorbell and completion, as on several QPs.
	unbatched bool
}

// pair is two adapters with connected RC QPs.
type pair struct {
	*run
	*rig.Rig
	a, b end
	wcs  []driver.WC
}

// end is one node's side of all the connections.
type end struct {
	qps            []*driver.QP
	cq             *driver.CQ
	source, target *driver.MR
	batches        bool
}

// message is what a benchmark sends.
type message struct {
	op     driver.Op
	size   int
	inline bool
}

func (m message) needsReceive() bool { return m.op != driver.Write && m.op != driver.Read }

// with runs work on a fresh pair.
func (r *run) with(s setup, work func(*pair) error) (err error) {
	p := &pair{run: r, wcs: make([]driver.WC, 256)}
	if p.Rig, err = rig.Start(r.ctx, rig.Config{Sim: s.sim, Driver: driver.Config{NoDoorbellPush: s.noPush}}); err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, p.Close()) }()
	p.Client.SetStallGrace(0)
	if err := errors.Join(p.a.open(p.Nodes[0], s), p.b.open(p.Nodes[1], s)); err != nil {
		return err
	}
	attr := driver.DefaultAttr()
	attr.PathMTU = mtu
	for i := range p.a.qps {
		if err := driver.Connect(p.a.qps[i], p.b.qps[i], attr); err != nil {
			return err
		}
	}
	return work(p)
}

func (e *end) open(node *rig.Node, s setup) (err error) {
	qps := min(max(s.qps, 1), node.Device.Query().MaxQPs-s.spareQPs)
	slots := max(depth/qps, 4, s.slots)
	e.batches = qps == 1 && !s.unbatched
	if e.cq, err = node.Device.CreateCQ(2 * slots * qps); err != nil {
		return err
	}
	if e.source, err = node.PD.Alloc(largest, driver.AccessAll); err != nil {
		return err
	}
	// Its last four bytes take the send of a write-then-send.
	if e.target, err = node.PD.Alloc(largest+4, driver.AccessAll); err != nil {
		return err
	}
	for i := range e.source.Bytes() {
		e.source.Bytes()[i] = byte(1 + i%251)
	}
	for range qps {
		qp, err := node.PD.CreateQP(driver.QPConfig{
			SendCQ: e.cq, RecvCQ: e.cq, SendDepth: slots, RecvDepth: slots, SendSGEs: 1, RecvSGEs: 1, MaxInline: s.inline,
		})
		if err != nil {
			return err
		}
		e.qps = append(e.qps, qp)
	}
	return nil
}

// flow is a number of like messages from one end to the other, dealt round the QPs.
type flow struct {
	message
	from, to *end
	count    int
	// batch is how many requests share a doorbell and a send completion.
	batch    int
	sends    []driver.SendWR
	receives []driver.RecvWR

	sendsPosted, receivesPosted, completed, received int
}

func newFlow(from, to *end, m message, count int) *flow {
	f := &flow{message: m, from: from, to: to, count: count, batch: 1}
	if from.batches {
		f.batch = min(max(largest/max(m.size, 1), 1), 32)
	}
	send := driver.SendWR{Op: m.op, Remote: to.target.Remote()}
	switch {
	case m.inline:
		send.Inline = from.source.Bytes()[:m.size]
	case m.op == driver.Read:
		send.Local, send.Remote = []driver.SGE{from.target.SGE(0, m.size)}, to.source.Remote()
	case m.size > 0:
		send.Local = []driver.SGE{from.source.SGE(0, m.size)}
	}
	receive := driver.RecvWR{Local: []driver.SGE{to.target.SGE(largest, 4)}}
	if m.op == driver.Send {
		receive.Local[0] = to.target.SGE(0, largest)
	}
	for i := range f.batch {
		send.Unsignaled = i < f.batch-1
		f.sends, f.receives = append(f.sends, send), append(f.receives, receive)
	}
	clear(f.destination())
	return f
}

func (f *flow) destination() []byte {
	if f.op == driver.Read {
		return f.from.target.Bytes()[:f.size]
	}
	return f.to.target.Bytes()[:f.size]
}

func (f *flow) postReceives() error {
	for f.needsReceive() && f.receivesPosted < f.count {
		qp, n := f.to.qps[f.receivesPosted%len(f.to.qps)], min(f.batch, f.count-f.receivesPosted)
		if qp.RecvRoom() < n {
			break
		}
		if err := qp.PostRecv(f.receives[:n]...); err != nil {
			return err
		}
		f.receivesPosted += n
	}
	return nil
}

// postSends never gets ahead of the receives, so no RNR wait is measured.
func (f *flow) postSends(upTo int) error {
	for f.sendsPosted < upTo {
		qp, n := f.from.qps[f.sendsPosted%len(f.from.qps)], min(f.batch, upTo-f.sendsPosted)
		if qp.SendRoom() < n*qp.SendSlots(f.op) || f.needsReceive() && f.sendsPosted+n > f.receivesPosted {
			break
		}
		batch := f.sends[f.batch-n:]
		batch[n-1].ID = uint64(n)
		if err := qp.PostSend(batch...); err != nil {
			return err
		}
		f.sendsPosted += n
	}
	return nil
}

func (f *flow) done() bool {
	return f.completed == f.count && (!f.needsReceive() || f.received == f.count)
}

// poll credits each completion to its flow.
func (p *pair) poll(flows []*flow) error {
	for _, e := range [...]*end{&p.a, &p.b} {
		for n := len(p.wcs); n == len(p.wcs); {
			var err error
			if n, err = e.cq.Take(p.wcs); err != nil {
				return err
			}
			for _, wc := range p.wcs[:n] {
				if err := wc.Err(); err != nil {
					return err
				}
				receive := wc.Op == driver.Recv || wc.Op == driver.RecvRDMAWithImm
				for _, f := range flows {
					if receive && f.to == e {
						f.received++
					} else if !receive && f.from == e {
						f.completed += int(wc.ID)
					}
				}
			}
		}
	}
	return nil
}

// drive polls and calls step at every completion, until step returns true.
func (p *pair) drive(flows []*flow, step func() (bool, error)) error {
	var failed error
	err := p.Nodes[0].Bus.Wait(p.ctx, func() (done bool) {
		if failed = p.poll(flows); failed == nil {
			done, failed = step()
		}
		return done || failed != nil
	})
	return cmp.Or(failed, err)
}

// settle lets the last writes and acknowledgements land, then checks the data.
func (p *pair) settle(flows ...*flow) error {
	if err := p.Client.Sleep(p.ctx, 20*time.Microsecond); err != nil {
		return err
	}
	for _, f := range flows {
		if !bytes.Equal(f.destination(), f.from.source.Bytes()[:f.size]) {
			return fmt.Errorf("%d bytes of %v completed, but did not arrive", f.size, f.op)
		}
	}
	return nil
}

// stream keeps the queues full, and returns the time from the first post to the last completion.
func (p *pair) stream(flows ...*flow) (time.Duration, error) {
	began := p.Client.Now()
	err := p.drive(flows, func() (bool, error) {
		done := true
		for _, f := range flows {
			if err := cmp.Or(f.postReceives(), f.postSends(f.count)); err != nil {
				return false, err
			}
			done = done && f.done()
		}
		return done, nil
	})
	if err != nil {
		return 0, err
	}
	took := p.Client.Now() - began
	return took, p.settle(flows...)
}

// rate returns the messages a second of one stream from a to b.
func (p *pair) rate(m message, count int) (float64, error) {
	took, err := p.stream(newFlow(&p.a, &p.b, m, count))
	return float64(count) / took.Seconds(), err
}

// pingPong has each end answer the other's message, so many times.
func (p *pair) pingPong(m message, count int) error {
	ping, pong := newFlow(&p.a, &p.b, m, count), newFlow(&p.b, &p.a, m, count)
	err := p.drive([]*flow{ping, pong}, func() (bool, error) {
		return ping.done() && pong.done(), cmp.Or(ping.postReceives(), pong.postReceives(),
			ping.postSends(min(pong.received+1, count)), pong.postSends(ping.received))
	})
	if err != nil {
		return err
	}
	return p.settle(ping, pong)
}

// cost is what one message takes on a quiet connection.
type cost struct {
	// latency ends when the target's CQE is visible or, if it gets none, the initiator's.
	latency time.Duration
	// packets are the initiator's, and bursts those of both adapters.
	packets, bursts float64
}

func (p *pair) single(m message) (c cost, err error) {
	f := newFlow(&p.a, &p.b, m, 1)
	before := p.Server.Stats()
	if err := cmp.Or(f.postReceives(), p.Client.Sleep(p.ctx, 5*time.Microsecond), f.postSends(1)); err != nil {
		return c, err
	}
	began := p.Client.Now()
	err = p.drive([]*flow{f}, func() (bool, error) {
		if c.latency == 0 && (f.received == 1 || f.done()) {
			// A wait ends after the cycle in which the CQE lands.
			c.latency = p.Client.Now() - began - cycle
		}
		return f.done(), nil
	})
	if err != nil {
		return c, err
	}
	err = p.settle(f)
	after := p.Server.Stats()
	c.packets = float64(after.Nodes[0].FramesSent - before.Nodes[0].FramesSent)
	for i, node := range after.Nodes {
		c.bursts += float64(node.DMAReads + node.DMAWrites - before.Nodes[i].DMAReads - before.Nodes[i].DMAWrites)
	}
	return c, err
}

// singles returns the cost of each message in turn.
func (p *pair) singles(messages ...message) (costs []cost, err error) {
	costs = make([]cost, len(messages))
	for i := 0; i < len(messages) && err == nil; i++ {
		costs[i], err = p.single(messages[i])
	}
	return costs, err
}
