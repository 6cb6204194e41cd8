package scenario

import (
	"encoding/binary"
	"fmt"
	"slices"
)

const atomicBytes = 8

// target is remote memory that one request names, or several through a label.
type target struct {
	*buffer
	shared bool
	// changes holds the writes and atomics that were posted to it, in that order.
	changes []change
	// word is its first eight bytes if all of those run, in that order.
	word [atomicBytes]byte
	// user is the life that used it first. Once another has, it is mixed: the
	// order in which requests reach it is unknown.
	user           *life
	mixed, atomics bool
}

// change is what a request puts at the start of a target.
type change struct {
	request *Request
	data    []byte
}

// posted follows a request that the driver has taken.
func (t *target) posted(r *Request) {
	if t.user == nil {
		t.user = r.life
		copy(t.word[:], t.head(atomicBytes))
	}
	t.mixed = t.mixed || t.user != r.life
	step := r.Step
	switch {
	case r.denied(), step.Post == Read, step.Post == Flush:
	case step.Post.Writes():
		copy(t.word[:], r.Payload)
		t.changes = append(t.changes, change{r, r.Payload})
	default:
		r.original, t.atomics = t.word, true
		value := binary.LittleEndian.Uint64(t.word[:])
		if step.Post == FetchAdd {
			value += step.Add
		} else if value == step.Compare {
			value = step.Swap
		}
		binary.LittleEndian.PutUint64(t.word[:], value)
		t.changes = append(t.changes, change{r, slices.Clone(t.word[:])})
	}
}

// check compares the start of the target, or a copy of that, with what it can
// hold once the requests for which landed is true have changed it. The others
// may have changed any of their bytes.
func (t *target) check(actual []byte, landed func(*Request) bool) error {
	// The usual case: nothing is left of the initial bytes, or all of them are.
	var likely []byte
	if n := len(t.changes); n > 0 {
		likely = t.changes[n-1].data
	} else {
		likely = t.expected()
	}
	if len(likely) >= len(actual) && firstDifference(actual, likely[:len(actual)]) < 0 {
		return nil
	}

	explained, left := make([]bool, len(actual)), len(actual)
	explain := func(data []byte, from int) {
		for i := from; i < min(len(data), len(actual)); i++ {
			if !explained[i] && data[i] == actual[i] {
				explained[i] = true
				left--
			}
		}
	}
	if t.mixed && t.atomics {
		explain(actual[:min(atomicBytes, len(actual))], 0)
	}
	// Going back in time, a change that has landed hides the initial bytes under
	// it, and on RC those of the QP's earlier changes.
	hidden, hiddenOf := 0, map[*life]int{}
	for i := len(t.changes) - 1; i >= 0 && left > 0; i-- {
		c := t.changes[i]
		sender := c.request.life
		explain(c.data, hiddenOf[sender])
		if landed(c.request) {
			hidden = max(hidden, len(c.data))
			if sender.reliable() {
				hiddenOf[sender] = max(hiddenOf[sender], len(c.data))
			}
		}
	}
	explain(t.expected(), hidden)

	at := slices.Index(explained, false)
	if at < 0 {
		return nil
	}
	return wrongByte(at, len(actual), t.newest(at, landed), actual[at])
}

// newest returns the value that a byte most likely should have.
func (t *target) newest(at int, landed func(*Request) bool) byte {
	for _, c := range slices.Backward(t.changes) {
		if at < len(c.data) && landed(c.request) {
			return c.data[at]
		}
	}
	return t.expected()[at]
}

func wrongByte(at, length int, expected, actual byte) error {
	return fmt.Errorf("byte %d of %d: expected %#02x, actual %#02x", at, length, expected, actual)
}
