package scenario

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/internal/layout"
)

// CompCounter is a completion counter, which counts the same operations on each of some QPs of one node.
type CompCounter struct {
	Line int
	Name string   `key:"name"`
	QPs  []string `key:"qps"`
	Ops  []string `key:"ops" in:"@counted"`
	Unit string   `key:"unit" in:"requests bytes"`
}

func (c *CompCounter) kinds() (kinds driver.Counted) {
	for _, kind := range layout.CountedValues {
		if slices.Contains(c.Ops, kind.String()) {
			kinds |= 1 << kind
		}
	}
	return kinds
}

func (s *Scenario) declareCompCounters(n *names) error {
	n.compCounters = map[string]*CompCounter{}
	taken := map[string]driver.Counted{}
	for _, c := range s.CompCounters {
		if err := cmp.Or(declare(n.compCounters, "completion counter", c.Name, &c), n.checkCompCounter(&c, taken)); err != nil {
			return s.errorf(c.Line, "%v", err)
		}
	}
	return nil
}

func (n *names) checkCompCounter(c *CompCounter, taken map[string]driver.Counted) error {
	if len(c.QPs) == 0 || len(c.Ops) == 0 {
		return errors.New("a completion counter needs qps and ops")
	}
	for _, name := range c.QPs {
		qp, err := find(n.qps, "QP", name)
		switch {
		case err != nil:
			return err
		case qp.Node != n.qps[c.QPs[0]].Node:
			return fmt.Errorf("QPs %s and %s are on different nodes, and cannot share a counter", c.QPs[0], name)
		case taken[name]&c.kinds() != 0:
			return fmt.Errorf("QP %s has a completion counter for %v already", name, taken[name]&c.kinds())
		}
		taken[name] |= c.kinds()
	}
	return nil
}

func (n *names) checkCompCounterStep(s *Step) error {
	_, err := find(n.compCounters, "completion counter", s.CompCounter)
	waits, changes := s.Value != nil || s.AtLeast > 0 || s.Errors != nil, s.Set != nil || s.Add > 0
	return cmp.Or(err, firstBroken(
		rule{waits == changes, "a comp_counter step either waits, with value, at_least or errors, or changes it, with set or add"},
		rule{s.Value != nil && s.AtLeast > 0, "value and at_least do not go together"},
		rule{s.Set != nil && s.Add > 0, "set and add do not go together"},
	))
}

// attachCounters gives a new QP its counters. Each is made with the first of its QPs.
func (r *run) attachCounters(p *pair) (err error) {
	for _, c := range r.CompCounters {
		if !slices.Contains(c.QPs, p.Name) {
			continue
		}
		made := p.host.compCounters
		if made[c.Name] == nil {
			made[c.Name], err = p.host.device.CreateCompCounter(map[string]driver.CountUnit{"bytes": driver.CountBytes}[c.Unit])
		}
		if err == nil {
			err = p.qp.Attach(made[c.Name], c.kinds())
		}
		if err != nil {
			return fmt.Errorf("completion counter %s: %w", c.Name, err)
		}
	}
	return nil
}

func (r *run) compCounter(ctx context.Context, step *Step, h *host) error {
	c := h.compCounters[step.CompCounter]
	switch {
	case c == nil:
		return fmt.Errorf("completion counter %s exists only once one of its QPs does", step.CompCounter)
	case step.Set != nil:
		return c.Set(*step.Set)
	case step.Add > 0:
		return c.Add(step.Add)
	}
	want := driver.Counts{Done: *cmp.Or(step.Value, &step.AtLeast), Errors: *cmp.Or(step.Errors, new(uint64))}
	var actual driver.Counts
	reached, err := r.watchMemory(ctx, func() (_ bool, err error) {
		// A count that has yet to wrap is behind.
		actual, err = c.Read()
		return actual.Errors >= want.Errors && (step.Value == nil && step.AtLeast == 0 || int64(actual.Done-want.Done) >= 0), err
	})
	if err != nil || reached && given(step.Value, &actual.Done) && given(step.Errors, &actual.Errors) {
		return err
	}
	return failf(FailedStep, "%s has other counts\n  expected: %v\n  actual:   value %d, errors %d", step.CompCounter, *step, actual.Done, actual.Errors)
}
