package scenario

import (
	"context"
	"errors"
	"time"

	"github.com/hcasim/hcasim/cosim/client"
	"github.com/hcasim/hcasim/driver"
)

// await lets time pass until done returns true. Meanwhile it polls the CQs that
// were not declared, and of the wanted ones as many completions as done needs.
func (r *run) await(ctx context.Context, wanted []*queue, done func() (bool, error)) error {
	var failed error
	err := r.upHosts()[0].bus.Wait(ctx, func() (ready bool) {
		ready, failed = r.look(wanted, done)
		return ready || failed != nil
	})
	if failed != nil {
		return failed
	}
	return err
}

func (r *run) look(wanted []*queue, done func() (bool, error)) (bool, error) {
	if err := r.monitor.Err(); err != nil {
		return false, err
	}
	if err := r.pollAll(false); err != nil {
		return false, err
	}
	for {
		if ready, err := done(); ready || err != nil {
			return ready, err
		}
		if took, err := r.pollOne(wanted); !took || err != nil {
			return false, err
		}
	}
}

// pollOne takes one completion from the first of the CQs that has any.
func (r *run) pollOne(queues []*queue) (bool, error) {
	var wc [1]driver.WC
	for _, q := range queues {
		if took, err := r.poll(q, wc[:]); took || err != nil {
			return took, err
		}
	}
	return false, nil
}

// pollAll empties every CQ, or every one that was not declared.
func (r *run) pollAll(declaredToo bool) (err error) {
	var wcs [32]driver.WC
	for _, q := range r.queues {
		for more := declaredToo || !q.declared; more; {
			if more, err = r.poll(q, wcs[:]); err != nil {
				return err
			}
		}
	}
	return nil
}

// poll takes and checks up to len(wcs) completions, and reports whether there were any.
func (r *run) poll(q *queue, wcs []driver.WC) (bool, error) {
	n, err := q.cq.Take(wcs)
	if errors.Is(err, driver.ErrCQFailed) {
		q.failed, err = err, nil
	}
	for _, wc := range wcs[:n] {
		if err := r.completed(q.host, wc); err != nil {
			return false, err
		}
	}
	return n > 0, err
}

// quiet polls every CQ until no adapter has work or a running timer.
func (r *run) quiet(ctx context.Context) error {
	err := r.await(ctx, nil, func() (bool, error) { return false, r.pollAll(true) })
	if stall := new(client.StallError); errors.As(err, &stall) && stall.Cause == client.Idle {
		return nil
	}
	return err
}

// watchMemory waits for a condition on what the adapters write, and reports whether it came true.
func (r *run) watchMemory(ctx context.Context, done func() (bool, error)) (bool, error) {
	err := r.await(ctx, nil, done)
	if stall := new(client.StallError); errors.As(err, &stall) && stall.Cause == client.Idle {
		return false, nil
	}
	return err == nil, err
}

// watch waits for a condition that reads registers, and that no write to memory
// announces. It looks at growing intervals, and once more when nothing can change.
// It reports whether the condition came true.
func (r *run) watch(ctx context.Context, done func() (bool, error)) (bool, error) {
	const longestPause, mostCycles = time.Second, 200_000
	start := r.rig.Server.Stats().Evaluated()
	for pause := time.Microsecond; pause < longestPause && r.rig.Server.Stats().Evaluated()-start < mostCycles; pause *= 2 {
		if ready, err := r.look(nil, done); ready || err != nil {
			return ready, err
		}
		if err := r.rig.Client.Sleep(ctx, pause); err != nil {
			return false, err
		}
	}
	if err := r.await(ctx, nil, func() (bool, error) { return false, nil }); !errors.As(err, new(*client.StallError)) {
		return false, err
	}
	return done()
}
