// Package bounce sends unregistered memory of any size over a QP.
//
// It is a policy above the verbs, which a program may take or leave. A payload
// goes inline if it fits, and is otherwise copied to a registered buffer of
// fixed size. When that buffer or the send queue is full, a post waits. The
// source is reusable whenever a post returns.
//
// A payload larger than the whole buffer is dealt with in one of two ways. A
// write on RC goes through the buffer in pieces, and the last piece carries the
// immediate or the notice; a target that counts writes sees each piece. Anything
// else must stay one message, so it is registered where it lies and the post
// waits for its completion.
package bounce

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/internal/ring"
)

// DefaultBufferBytes is the size of the buffer unless New is given another.
const DefaultBufferBytes = 256 << 10

// Sender posts to one QP. It is safe for concurrent use.
type Sender struct {
	qp     *driver.QP
	cq     *driver.CQ
	buffer *driver.MR
	// slots is the most send slots that can be used without overrunning the CQ.
	slots int

	// turn is a lock that a context can give up on. It guards what follows.
	turn      chan struct{}
	space     ring.Space
	flying    []request
	usedSlots int
	// failure is the first error after which the Sender cannot go on.
	failure error
}

// request is what one posted request holds until it completes.
type request struct{ slots, bytes int }

// New registers a buffer of bufferBytes, or of DefaultBufferBytes for 0. The
// Sender takes over the QP's send queue and send CQ: nothing else may post to the
// one, or use the other.
func New(qp *driver.QP, bufferBytes int) (*Sender, error) {
	config := qp.Config()
	if config.SendCQ == config.RecvCQ {
		return nil, fmt.Errorf("%w: a Sender takes every completion of the send CQ, so the QP needs another for receives", driver.ErrInvalid)
	}
	size := cmp.Or(bufferBytes, DefaultBufferBytes)
	buffer, err := qp.PD().Alloc(size, 0)
	if err != nil {
		return nil, err
	}
	return &Sender{
		qp: qp, cq: config.SendCQ, buffer: buffer, slots: min(config.SendDepth, config.SendCQ.Size()),
		turn: make(chan struct{}, 1), space: ring.Space{Size: size},
	}, nil
}

// Send posts data as a send on a connected QP.
func (s *Sender) Send(ctx context.Context, data []byte) error {
	return s.Post(ctx, driver.SendWR{Op: driver.Send}, data)
}

// Write posts data as a write to the peer's memory.
func (s *Sender) Write(ctx context.Context, data []byte, to driver.Remote) error {
	return s.Post(ctx, driver.SendWR{Op: driver.Write, Remote: to}, data)
}

// Post posts any kind of send or write, with data in place of wr's own payload.
// It returns once data is reusable, which is usually before the peer has it: a
// request that fails makes a later Post or Flush fail, and every one after that.
//
// If the context ends during a payload larger than the buffer, part of it may
// have arrived, and the Sender is then of no more use.
func (s *Sender) Post(ctx context.Context, wr driver.SendWR, data []byte) error {
	if slices.Contains([]driver.Op{driver.Read, driver.FetchAdd, driver.CompareSwap, driver.BindMW, driver.LocalInv, driver.Flush}, wr.Op) {
		return fmt.Errorf("%w: a %v has no payload to send", driver.ErrInvalid, wr.Op)
	}
	if wr.Level == driver.Inject {
		// The source is reusable already, and the buffer is not until the peer has it.
		wr.Level = driver.Transmit
	}
	wr.Local, wr.Inline, wr.Unsignaled = nil, nil, false
	inline, err := s.qp.MaxInline(wr)
	if err != nil {
		return err
	}
	if need := s.qp.SendSlots(wr.Op); need > s.slots {
		return fmt.Errorf("%w: a %v needs %d entries in the send queue and in its CQ", driver.ErrQueueFull, wr.Op, need)
	}
	if err := s.lock(ctx); err != nil {
		return err
	}
	defer s.unlock()
	switch {
	case len(data) <= inline:
		wr.Inline = data
		return s.post(ctx, wr, nil)
	case len(data) <= s.space.Size:
		return s.post(ctx, wr, data)
	case s.qp.Config().Type == driver.RC && (wr.Op == driver.Write || wr.Op == driver.WriteWithImm || wr.Op == driver.WriteThenSend):
		return s.postPieces(ctx, wr, data)
	}
	return s.postInPlace(ctx, wr, data)
}

// post waits for room and posts wr. If there is data, a copy of it is the payload.
func (s *Sender) post(ctx context.Context, wr driver.SendWR, data []byte) error {
	slots := s.qp.SendSlots(wr.Op)
	if err := s.retireUntil(ctx, func() bool { return s.usedSlots+slots <= s.slots && s.space.Fits(len(data)) }); err != nil {
		return err
	}
	space := s.space
	offset, taken := space.Take(len(data))
	if len(data) > 0 {
		copy(s.buffer.Bytes()[offset:], data)
		wr.Local = []driver.SGE{s.buffer.SGE(offset, len(data))}
	}
	if err := s.qp.PostSend(wr); err != nil {
		return err
	}
	s.space, s.usedSlots = space, s.usedSlots+slots
	s.flying = append(s.flying, request{slots, taken})
	return nil
}

// postPieces fills a quarter of the buffer while the rest is on its way.
func (s *Sender) postPieces(ctx context.Context, last driver.SendWR, data []byte) error {
	size := (s.space.Size + 3) / 4
	for offset := 0; offset < len(data); offset += size {
		piece, wr := data[offset:min(offset+size, len(data))], last
		if offset+size < len(data) {
			wr = driver.SendWR{ID: last.ID, Op: driver.Write, Remote: last.Remote, Fence: last.Fence}
		}
		wr.Remote.Addr += uint64(offset)
		if err := s.post(ctx, wr, piece); err != nil {
			if offset > 0 {
				s.fail(fmt.Errorf("a write was given up after %d of %d bytes: %w", offset, len(data), err))
			}
			return err
		}
	}
	return nil
}

func (s *Sender) postInPlace(ctx context.Context, wr driver.SendWR, data []byte) error {
	source, err := s.qp.PD().Register(data, 0)
	if err != nil {
		return err
	}
	wr.Local = source.SGEs()
	if err = s.post(ctx, wr, nil); err == nil {
		if err = s.retireAll(ctx); err != nil {
			s.fail(fmt.Errorf("a message of %d bytes was given up: %w", len(data), err))
		}
	}
	return errors.Join(err, source.Close())
}

// Flush waits until every request has completed, and returns the first failure.
func (s *Sender) Flush(ctx context.Context) error {
	if err := s.lock(ctx); err != nil {
		return err
	}
	defer s.unlock()
	return s.retireAll(ctx)
}

// Close frees the buffer, after any post under way. Flush first: requests that
// still need the buffer fail, and take the QP to an error state.
func (s *Sender) Close() error {
	s.turn <- struct{}{}
	defer s.unlock()
	s.failure = fmt.Errorf("the Sender is %w", driver.ErrClosed)
	return s.buffer.Close()
}

func (s *Sender) retireAll(ctx context.Context) error {
	return s.retireUntil(ctx, func() bool { return len(s.flying) == 0 })
}

// retireUntil takes completions, which come in the order of the posts, until enough is free.
func (s *Sender) retireUntil(ctx context.Context, enough func() bool) error {
	for s.failure == nil && !enough() {
		wc, err := s.cq.Wait(ctx)
		if err != nil {
			return err
		}
		if wc.QPN != s.qp.Number() {
			s.fail(fmt.Errorf("%w: QP %#x also completes on the Sender's CQ", driver.ErrInvalid, wc.QPN))
			break
		}
		s.fail(wc.Err())
		s.space.Release(s.flying[0].bytes)
		s.usedSlots -= s.flying[0].slots
		s.flying = s.flying[1:]
	}
	return s.failure
}

func (s *Sender) fail(err error) { s.failure = cmp.Or(s.failure, err) }

func (s *Sender) lock(ctx context.Context) error {
	select {
	case s.turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *Sender) unlock() { <-s.turn }
