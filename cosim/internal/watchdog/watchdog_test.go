package watchdog

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/hcasim/hcasim/cosim/internal/clock"
)

const patience = 1000

func TestCauses(t *testing.T) {
	for name, c := range map[string]struct {
		busy, still    uint64
		idle           bool
		want, ifHoping Verdict
	}{
		"at work":     {busy: patience - 1, still: patience - 1},
		"idle":        {idle: true, want: Verdict{Cause: Idle}},
		"repeating":   {busy: patience, want: Verdict{Cause: Repeating, Cycles: patience}},
		"stuck":       {busy: patience, still: patience, want: Verdict{Stuck, 1, patience}, ifHoping: Verdict{Stuck, 1, patience}},
		"over budget": {busy: 5000, want: Verdict{Cause: OverBudget}},
		// It was stuck before this wait began, which gets its own patience.
		"still stuck": {busy: 1, still: 5 * patience},
	} {
		w := New(patience)
		w.Worked(10*patience, 0)
		wait, hopeful := w.Begin(5000), w.BeginHopeful()
		w.Worked(c.busy, c.busy)
		assert.Equal(t, c.want, w.Judge(wait, c.busy, c.idle, []uint64{0, c.still}), name)
		assert.Equal(t, c.ifHoping, w.Judge(hopeful, c.busy, c.idle, []uint64{0, c.still}), name)
	}
}

func TestOnlyNewFramesAreProgress(t *testing.T) {
	for step, want := range []Cause{Repeating, None} {
		w, frame := New(patience), bytes.Repeat([]byte{1}, 100)
		wait := w.Begin(clock.Never)
		for now := range uint64(12) {
			frame[len(frame)-1] += byte(step)
			w.SawFrame(frame)
			w.Worked(100, 100*now)
		}
		assert.Equal(t, want, w.Judge(wait, 1200, false, nil).Cause)
	}
}

func TestExcuseLastsAsLongAsItsFault(t *testing.T) {
	w := New(patience)
	wait := w.Begin(clock.Never)
	w.Excuse(5000)
	w.Excuse(10)
	now := uint64(0)
	for w.Judge(wait, now, false, nil).Cause == None {
		now += 100
		w.Worked(100, now)
	}
	assert.EqualValues(t, 4900+patience, now)
}
