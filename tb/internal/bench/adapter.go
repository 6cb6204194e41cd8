package bench

import (
	"encoding/binary"
	"fmt"
	"time"

	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/internal/ethernet"
)

// The default clock, host and link, at which the targets are set.
const (
	cycle     = 4 * time.Nanosecond
	hostRead  = 500 * time.Nanosecond
	oneWay    = 252 * time.Nanosecond // half of that, in whole cycles
	linkDelay = 500 * time.Nanosecond
	linkGbps  = 100.0
	// packetOverhead is the Ethernet, IP, UDP and base transport headers, the ICRC, and what the link adds.
	packetOverhead = 14 + 20 + 8 + 12 + 4 + ethernet.OverheadBytes
)

var smallWrite = message{op: driver.WriteWithImm, size: 8, inline: true}

func gbps(messagesPerSecond float64, size int) float64 {
	return messagesPerSecond * float64(size) * 8 / 1e9
}

func nanoseconds(d time.Duration) float64 { return float64(d.Nanoseconds()) }

func measureAdapter(r *run) error {
	for _, c := range []struct {
		name          string
		op            driver.Op
		qps, messages int
		both          bool
		target        float64
	}{
		{name: "WRITE, 64 KiB, one QP", op: driver.Write, messages: 128, target: 95},
		{name: "SEND, 64 KiB, one QP", op: driver.Send, messages: 128, target: 95},
		{name: "READ, 64 KiB, one QP", op: driver.Read, messages: 128, target: 95},
		{name: "WRITE, both directions, each way", op: driver.Write, messages: 128, both: true, target: 90},
		{name: "WRITE, over %d QPs", op: driver.Write, qps: 1024, messages: 1024, target: 90},
	} {
		err := r.with(setup{sim: r.config, qps: c.qps}, func(p *pair) error {
			if c.qps > 0 {
				c.name = fmt.Sprintf(c.name, len(p.a.qps))
			}
			r.step("%s", c.name)
			m := message{op: c.op, size: largest}
			flows := []*flow{newFlow(&p.a, &p.b, m, c.messages)}
			if c.both {
				flows = append(flows, newFlow(&p.b, &p.a, m, c.messages))
			}
			took, err := p.stream(flows...)
			r.add(Figure{
				Name: c.name, Value: gbps(float64(c.messages)/took.Seconds(), largest), Unit: "Gb/s",
				AtLeast: &c.target, Limit: new(linkGbps * mtu / (mtu + packetOverhead)),
			})
			return err
		})
		if err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
	}
	if err := measureSmallWrites(r); err != nil {
		return err
	}
	if err := measureMessageRates(r); err != nil {
		return err
	}
	if err := measureCrowds(r); err != nil {
		return err
	}
	return measureFairService(r)
}

// measureMessageRates covers each path that a small message can take through the adapter.
func measureMessageRates(r *run) error {
	const messages = 16384
	gathered, atomic := message{op: driver.Write, size: 32}, message{op: driver.FetchAdd, size: 8}
	for _, c := range []struct {
		name   string
		m      message
		qps    int
		words  int // that atomics are spread over
		target *float64
	}{
		{name: "32-byte gathered writes", m: gathered, target: new(60.0)},
		{name: "32-byte sends", m: message{op: driver.Send, size: 32}, target: new(60.0)},
		{name: "32-byte gathered writes, over %d QPs", m: gathered, qps: 256, target: new(52.0)},
		{name: "32-byte READs, over %d QPs", m: message{op: driver.Read, size: 32}, qps: 64, target: new(45.0)},
		{name: "Atomics on different words, over %d QPs", m: atomic, qps: 16, words: 1024, target: new(15.0)},
		{name: "Atomics on one word, over %d QPs", m: atomic, qps: 16, words: 1},
	} {
		err := r.with(setup{sim: r.config, qps: c.qps}, func(p *pair) (err error) {
			if c.qps > 0 {
				c.name = fmt.Sprintf(c.name, len(p.a.qps))
			}
			r.step("%s", c.name)
			var rate float64
			if c.words > 0 {
				rate, err = p.atomicRate(c.words, messages/4)
			} else {
				rate, err = p.rate(c.m, messages)
			}
			r.add(Figure{Name: c.name, Value: rate / 1e6, Unit: "million/s", AtLeast: c.target})
			return err
		})
		if err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
	}
	return nil
}

// atomicRate adds one to each of so many words in turn, and checks the sums.
func (p *pair) atomicRate(words, count int) (float64, error) {
	const size = 8
	f := &flow{message: message{op: driver.FetchAdd, size: size}, from: &p.a, to: &p.b, count: count}
	clear(p.b.target.Bytes())
	began := p.Client.Now()
	err := p.drive([]*flow{f}, func() (bool, error) {
		for ; f.sendsPosted < count; f.sendsPosted++ {
			qp, at := p.a.qps[f.sendsPosted%len(p.a.qps)], f.sendsPosted%words*size
			if qp.SendRoom() < qp.SendSlots(f.op) {
				break
			}
			add := driver.SendWR{ID: 1, Op: f.op, Add: 1, Local: []driver.SGE{p.a.target.SGE(at, size)}, Remote: p.b.target.Remote()}
			add.Remote.Addr += uint64(at)
			if err := qp.PostSend(add); err != nil {
				return false, err
			}
		}
		return f.completed == count, nil
	})
	if err != nil {
		return 0, err
	}
	for i := range words {
		if sum := binary.LittleEndian.Uint64(p.b.target.Bytes()[i*size:]); sum != uint64(count/words) {
			return 0, fmt.Errorf("word %d was added to %d times, but holds %d", i, count/words, sum)
		}
	}
	return float64(count) / (p.Client.Now() - began).Seconds(), nil
}

func measureSmallWrites(r *run) error {
	const rethAndImmediate = 16 + 4
	r.step("message rate")
	var pushed, fetched cost
	err := r.with(setup{sim: r.config}, func(p *pair) (err error) {
		if pushed, err = p.single(smallWrite); err != nil {
			return err
		}
		rate, err := p.rate(smallWrite, 32768)
		r.add(Figure{
			Name: "8-byte inline writes with immediate", Value: rate / 1e6, Unit: "million/s",
			AtLeast: new(62.0), Limit: new(linkGbps * 1e3 / 8 / float64(packetOverhead+rethAndImmediate+smallWrite.size)),
		})
		return err
	})
	if err != nil {
		return err
	}
	r.step("latency")
	if err := r.with(setup{sim: r.config, noPush: true}, func(p *pair) (err error) {
		fetched, err = p.single(smallWrite)
		return err
	}); err != nil {
		return err
	}
	// The doorbell, the WQE, the link, the payload, and once that is visible the CQE.
	const modelled = oneWay + hostRead + linkDelay + oneWay + oneWay
	r.add(Figure{Name: "One such write, doorbell to target CQE", Value: nanoseconds(fetched.latency), Unit: "ns", Limit: new(nanoseconds(modelled))})
	r.add(Figure{
		Name: "What the two adapters add to it", Value: float64((fetched.latency - modelled) / cycle), Unit: "cycles",
		AtMost: new(80.0), Limit: new(0.0),
	})
	r.add(Figure{
		Name: "What doorbell push takes off it", Value: 100 * float64(fetched.latency-pushed.latency) / float64(hostRead),
		Unit: "% of a host read", AtLeast: new(80.0), difference: true,
	})
	return nil
}
