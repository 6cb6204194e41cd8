package bench

import (
	"cmp"
	"time"

	"github.com/hcasim/hcasim/driver"
)

// measurePerftest takes the measures of perftest's programs, at their sizes, with software that takes no time.
func measurePerftest(r *run) error {
	const small, messages = 2, 64
	r.step("latency and bandwidth")
	return r.with(setup{sim: r.config}, func(p *pair) error {
		write, err := p.untilVisible(message{op: driver.Write, size: small})
		if err != nil {
			return err
		}
		costs, err := p.singles(message{op: driver.Send, size: small}, message{op: driver.Read, size: small})
		if err != nil {
			return err
		}
		rate, err := p.rate(message{op: driver.Write, size: largest}, messages)
		r.add(Figure{Name: "ib_write_lat: doorbell to the data in the target's memory", Value: nanoseconds(write), Unit: "ns"})
		r.add(Figure{Name: "ib_send_lat: doorbell to the target's CQE", Value: nanoseconds(costs[0].latency), Unit: "ns"})
		r.add(Figure{Name: "ib_read_lat: doorbell to the CQE", Value: nanoseconds(costs[1].latency), Unit: "ns"})
		r.add(Figure{Name: "ib_write_bw: 64 writes of 64 KiB", Value: gbps(rate, largest), Unit: "Gb/s"})
		return err
	})
}

// untilVisible returns when a target that looks in every cycle sees the last byte of a message.
func (p *pair) untilVisible(m message) (time.Duration, error) {
	f := newFlow(&p.a, &p.b, m, 1)
	if err := cmp.Or(p.Client.Sleep(p.ctx, 5*time.Microsecond), f.postSends(1)); err != nil {
		return 0, err
	}
	began := p.Client.Now()
	for f.destination()[m.size-1] == 0 && !f.done() {
		if err := cmp.Or(p.Client.Sleep(p.ctx, cycle), p.poll([]*flow{f})); err != nil {
			return 0, err
		}
		if p.Client.Now()-began > time.Millisecond {
			break // The wait below says why.
		}
	}
	took := p.Client.Now() - began - cycle
	if err := p.drive([]*flow{f}, func() (bool, error) { return f.done(), nil }); err != nil {
		return 0, err
	}
	return took, p.settle(f)
}
