package scenario

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/hcasim/hcasim/driver"
)

// Completion is one that the runner has polled. Its ID is the one in the file.
type Completion struct {
	driver.WC
	QP string
	// Request is nil if the completion used no WQE.
	Request *Request
	// Value is what an atomic fetched.
	Value uint64
}

// completionNames has the values of expect.
var completionNames = map[driver.Op]string{
	driver.Send: "send", driver.Write: "rdma_write", driver.Read: "rdma_read", driver.FetchAdd: "fetch_add", driver.CompareSwap: "cmp_swap",
	driver.BindMW: "bind_mw", driver.LocalInv: "local_inv",
	driver.Flush: "flush", driver.AtomicWrite: "atomic_write",
	driver.Recv: "recv", driver.RecvRDMAWithImm: "recv_rdma_with_imm",
	driver.RemoteWrite: "remote_write", driver.RemoteRead: "remote_read", driver.RemoteAtomic: "remote_atomic",
}

// step returns the expect step that says all there is to say of the completion.
func (c *Completion) step() *Step {
	s := &Step{Expect: completionNames[c.Op], Status: c.Status.String()}
	if c.Request != nil {
		s.ID = &c.ID
	}
	if c.Status != driver.Success {
		return s
	}
	s.Size = []int{c.Len}
	if c.HasImm {
		s.Imm = new(binary.BigEndian.Uint32(c.Imm[:]))
	}
	if Op(s.Expect).Atomic() {
		s.Value = &c.Value
	}
	return s
}

func (c *Completion) String() string { return c.step().outcome() }

// outcome describes the completion that an expect step stands for.
func (s *Step) outcome() string {
	parts := []string{s.Expect}
	if s.failing() {
		parts[0] = s.Status
	}
	if s.ID != nil {
		parts = append(parts, fmt.Sprintf("id %d", *s.ID))
	}
	if s.Size != nil {
		parts = append(parts, fmt.Sprintf("size %d", s.Bytes()))
	}
	if s.Imm != nil {
		parts = append(parts, fmt.Sprintf("imm 0x%08x", *s.Imm))
	}
	if s.Value != nil {
		parts = append(parts, fmt.Sprintf("value %d", *s.Value))
	}
	return strings.Join(parts, ", ")
}

// admits reports whether a completion has all that an expect step gives.
func (s *Step) admits(c *Completion) bool {
	actual := c.step()
	if s.failing() || actual.failing() {
		return s.Status == actual.Status && given(s.ID, actual.ID)
	}
	return s.Expect == actual.Expect && (s.Size == nil || s.Bytes() == c.Len) &&
		given(s.ID, actual.ID) && given(s.Imm, actual.Imm) && given(s.Value, actual.Value)
}

func given[T comparable](expected, actual *T) bool {
	return expected == nil || actual != nil && *expected == *actual
}

func wrongCompletion(c *Completion, what, expected string) *Failure {
	f := failf(FailedCompletion, "%s has %s\n  expected: %s\n  actual:   %v", c.QP, what, expected, c)
	f.Status, f.completion = c.Status.String(), c
	return f
}

// expect takes a step's completions from the QP's send or receive queue.
func (r *run) expect(ctx context.Context, step *Step, p *pair) error {
	from := &p.send
	if strings.HasPrefix(step.Expect, "recv") || strings.HasPrefix(step.Expect, "remote") {
		from = &p.recv
	}
	for k := range step.Times() {
		want := *step
		if step.ID != nil {
			want.ID = new(*step.ID + uint64(k))
		}
		if len(from.polled) == 0 {
			err := r.await(ctx, []*queue{from.queue}, func() (bool, error) { return len(from.polled) > 0 || from.failed != nil, nil })
			if err == nil && len(from.polled) == 0 {
				err = from.failed
			}
			if err != nil {
				return fmt.Errorf("%s expects %s: %w", p.Name, want.outcome(), err)
			}
		}
		if c := from.polled[0]; !want.admits(c) {
			return wrongCompletion(c, "another completion than the step's", want.outcome())
		}
		from.polled = from.polled[1:]
	}
	return nil
}

// completed checks what a completion promises, and keeps it for its expect step.
func (r *run) completed(h *host, wc driver.WC) error {
	p := h.pairs[wc.QPN]
	c := &Completion{WC: wc, QP: p.Name}
	if !wc.NoRecv {
		c.Request = r.requests[wc.ID]
		c.ID = c.Request.ID
	}
	r.completions = append(r.completions, c)
	if c.Request != nil && c.Request.Step.Post != Recv {
		p.send.polled = append(p.send.polled, c)
		return c.Request.life.completed(c)
	}
	p.recv.polled = append(p.recv.polled, c)
	if wc.Status != driver.Success {
		return nil
	}
	if p.far != nil {
		return p.far.reported(c)
	}
	return p.inbox.reported(p, c)
}

// completed follows a send queue's completion, which also ends the unsignaled requests before it.
func (l *life) completed(c *Completion) error {
	request := c.Request
	at := slices.Index(l.outstanding, request)
	if at < 0 { // the second half of a write_send that has failed
		return nil
	}
	if err := l.succeed(at, c); err != nil {
		return err
	}
	if c.Status != driver.Success {
		l.outstanding = l.outstanding[1:]
		return nil
	}
	if err := l.succeed(1, c); err != nil {
		return err
	}
	if request.Step.Post.Atomic() {
		c.Value = binary.LittleEndian.Uint64(request.local[0].live())
	}
	if request.Step.Post.Confirmed() && request.target != nil {
		return request.checkPlaced("its completion")
	}
	if request.Step.Level == "delivery" && request.Step.Post.Writes() && request.target != nil {
		return request.checkPlaced("its delivery completion")
	}
	return nil
}

// succeed ends the oldest n requests. c is the completion that shows their success, if any does.
func (l *life) succeed(n int, c *Completion) error {
	for _, request := range l.outstanding[:n] {
		step := request.Step
		if c != nil && c.Request != request && step.IsSignaled() {
			return wrongCompletion(c, "a completion out of order", fmt.Sprintf("one for id %d", request.ID))
		}
		// An inject request may have completed without the peer's word.
		if l.reliable() && (step.Level != "inject" || c == nil) {
			l.confirmed = request.serial + 1
		}
		if step.Post.Fetches() && request.target != nil {
			if err := request.checkFetched(); err != nil {
				return err
			}
		}
	}
	l.outstanding = l.outstanding[n:]
	return nil
}
