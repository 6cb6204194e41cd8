package bench

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/hcasim/hcasim/driver"
)

// measureFairService times small writes, one after the other on a QP of their own, for as long as bulk writes run beside them.
func measureFairService(r *run) error {
	const bulkQPs, messages = 64, 256
	r.step("fair service")
	return r.with(setup{sim: r.config, qps: bulkQPs, spareQPs: 1}, func(p *pair) error {
		beside := &pair{run: r, Rig: p.Rig, wcs: p.wcs}
		if err := errors.Join(beside.a.open(p.Nodes[0], setup{}), beside.b.open(p.Nodes[1], setup{})); err != nil {
			return err
		}
		if err := driver.Connect(beside.a.qps[0], beside.b.qps[0], driver.DefaultAttr()); err != nil {
			return err
		}
		bulk := newFlow(&p.a, &p.b, message{op: driver.Write, size: largest}, messages)
		small := newFlow(&beside.a, &beside.b, message{op: driver.Write, size: 8}, 0)
		var slowest, took time.Duration
		began := p.Client.Now()
		posted := began
		err := p.drive([]*flow{bulk}, func() (bool, error) {
			err, now := cmp.Or(bulk.postSends(messages), beside.poll([]*flow{small})), p.Client.Now()
			if bulk.done() && took == 0 {
				took = now - began
			}
			if err != nil || !small.done() {
				return false, err
			}
			if slowest, posted = max(slowest, now-posted), now; !bulk.done() {
				small.count++
			}
			return bulk.done(), small.postSends(small.count)
		})
		if err != nil {
			return err
		}
		r.add(Figure{
			Name:  fmt.Sprintf("8-byte write beside %d bulk QPs, post to CQE, the slowest", len(p.a.qps)),
			Value: float64(slowest) / float64(time.Microsecond), Unit: "µs", AtMost: new(15.0),
		})
		r.add(Figure{Name: "Those bulk QPs meanwhile", Value: gbps(messages/took.Seconds(), largest), Unit: "Gb/s", AtLeast: new(95.0)})
		return p.settle(bulk, small)
	})
}
