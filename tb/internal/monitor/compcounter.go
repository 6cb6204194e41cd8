package monitor

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/probe"
)

// unbounded is the upper bound where the ports do not show what a QP does.
const unbounded = math.MaxUint32 << 16

// bounds holds what operations have surely added to a count, and the most that they may have.
type bounds struct{ least, most uint64 }

// compCounter is what the monitor keeps about a completion counter. No port shows
// which QP a write is for, so it bounds the sum over all of them.
type compCounter struct {
	number       int
	done, errors countWord
	// queues holds the lives that are attached.
	queues []*queue
}

type countWord struct {
	value uint64
	// total is what the adapter has added for operations.
	total uint64
	bounds
	// lost is set once a command's write could not be told from an operation's.
	lost bool
}

// compCounters is what the monitor keeps about all of an adapter's.
type compCounters struct {
	page     probe.Span
	byNumber map[int]*compCounter
	attached map[uint16]layout.Attachments
	// changed says that the set_count or add_count under way has been written.
	changed bool
}

func (c *compCounters) counter(number int) *compCounter {
	if c.byNumber[number] == nil {
		c.byNumber[number] = &compCounter{number: number}
	}
	return c.byNumber[number]
}

// word returns a word of the page, by its number.
func (c *compCounters) word(number int) (*compCounter, *countWord) {
	counter := c.counter(number / 2)
	if number%2 == 1 {
		return counter, &counter.errors
	}
	return counter, &counter.done
}

func (n *node) startCounterCommand(s *probe.Sighting) {
	c := &n.compCounters
	n.command.operand, c.changed = binary.LittleEndian.Uint64(n.Mailbox()), false
	switch number := s.Command.Number; s.Command.Opcode {
	case layout.CommandMapCounters:
		c.page = probe.Span{Address: n.command.operand, Length: layout.CompCounters * layout.CompCounterBytes}
	case layout.CommandAttachCounters:
		c.attached[number] = layout.GetAttachments(n.Mailbox())
		if q := n.queue(n.QP(uint32(number))); q != nil {
			q.attach()
		}
	}
}

func (c *command) changesCount() bool {
	return c.Opcode == layout.CommandSetCount || c.Opcode == layout.CommandAddCount
}

// checkCountWritten judges a write to the page of the counters.
func (n *node) checkCountWritten(s *probe.Sighting) {
	if len(s.Data) != 8 || s.Strobes != nil || s.Address%8 != 0 {
		n.fail(ruleProtection, "wrote %d bytes of a completion counter, not one word", len(s.Data))
		return
	}
	number, value := int(s.Address-n.compCounters.page.Address)/8, binary.LittleEndian.Uint64(s.Data)
	counter, w := n.compCounters.word(number)
	added := value - w.value
	w.value = value
	if c := &n.command; c.running && c.changesCount() && int(c.Number) == number {
		switch sets := c.Opcode == layout.CommandSetCount; {
		case sets && value == c.operand:
			w.lost, n.compCounters.changed = w.lost || n.compCounters.changed, true
			return
		case !sets && added == c.operand && !n.compCounters.changed:
			n.compCounters.changed = true
			return
		}
	}
	w.total += added
	switch {
	case w.lost:
	case len(counter.queues) == 0:
		n.fail(ruleCQE, "wrote %d to completion counter %d, which no QP has and no command asks for", value, counter.number)
	case w == &counter.errors && added != 1:
		n.fail(ruleCQE, "counted %d errors at once on completion counter %d", int64(added), counter.number)
	case w == &counter.done && added > layout.MaxMessageBytes+layout.GRHBytes:
		n.fail(ruleCQE, "moved completion counter %d by %d", counter.number, int64(added))
	case w == &counter.done:
		n.checkAllowed(counter)
	}
}

// checkAllowed demands that all that has been counted is finished, with its data in memory.
func (n *node) checkAllowed(c *compCounter) {
	w := &c.done
	for _, q := range c.queues {
		if w.total <= w.most {
			return
		}
		q.allowCounts()
	}
	if w.total > w.most && !w.lost {
		n.fail(ruleDataFirst, "has counted %d on completion counter %d, where at most %d have finished and are in memory", w.total, c.number, w.most)
	}
}

// countFailed follows a bus error on a counter, which fails the QP that the write was for.
func (n *node) countFailed(address uint64) {
	counter, _ := n.compCounters.word(int(address-n.compCounters.page.Address) / 8)
	for _, q := range counter.queues {
		n.queue(q.QP).statusHurt = true
	}
}

// settleCompCounters demands that the counters of this spell's QPs are up to date.
func (n *node) settleCompCounters() {
	if len(n.compCounters.byNumber) == 0 {
		return
	}
	var counters []*compCounter
	for _, q := range n.activeQueues {
		for _, a := range q.counted.kinds {
			if a.compCounter != nil && !slices.Contains(counters, a.compCounter) {
				counters = append(counters, a.compCounter)
			}
		}
	}
	for _, c := range counters {
		n.checkAllowed(c)
		switch done, errors := &c.done, &c.errors; {
		case !done.lost && done.total < done.least:
			n.fail(ruleProgress, "went idle having counted %d on completion counter %d, of %d", done.total, c.number, done.least)
		case !errors.lost && (errors.total < errors.least || errors.total > errors.most):
			n.fail(ruleCQE, "has counted %d errors on completion counter %d; its ports show from %d to %d", errors.total, c.number, errors.least, errors.most)
		}
		// The number's next user starts without this one's doubts.
		if c.queues = slices.DeleteFunc(c.queues, func(q *queue) bool { return q.Gone }); len(c.queues) == 0 {
			c.done, c.errors = countWord{value: c.done.value}, countWord{value: c.errors.value}
		}
	}
}
