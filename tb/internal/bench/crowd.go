package bench

import (
	"fmt"
	"time"

	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/internal/layout"
)

// measureCrowds has every QP post all the atomics, or READs, that it may have outstanding, at one instant.
func measureCrowds(r *run) error {
	const qps, words = 1024, 1024
	for _, c := range []struct {
		name string
		op   driver.Op
		most float64
	}{{"atomics", driver.FetchAdd, 4}, {"32-byte READs", driver.Read, 1.5}} {
		err := r.with(setup{sim: r.config, qps: qps, slots: layout.MaxReads}, func(p *pair) (err error) {
			name, count := fmt.Sprintf("%d QPs with %d %s each", len(p.a.qps), layout.MaxReads, c.name), len(p.a.qps)*layout.MaxReads
			r.step("%s", name)
			var rate float64
			if c.op == driver.Read {
				rate, err = p.rate(message{op: c.op, size: 32}, count)
			} else {
				rate, err = p.atomicRate(min(words, count), count)
			}
			if err != nil {
				return err
			}
			r.add(Figure{Name: name, Value: float64(count) / rate / time.Millisecond.Seconds(), Unit: "ms", AtMost: &c.most})
			timeouts, err := p.Nodes[0].Device.Counter(driver.Timeouts)
			r.add(Figure{Name: "Timeouts among those " + c.name, Value: float64(timeouts), Unit: "timeouts", AtMost: new(0.0)})
			return err
		})
		if err != nil {
			return fmt.Errorf("a crowd of %s: %w", c.name, err)
		}
	}
	return nil
}
