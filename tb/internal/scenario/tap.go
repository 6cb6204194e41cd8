package scenario

import (
	"context"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"slices"

	"github.com/hcasim/hcasim/hca"
	"github.com/hcasim/hcasim/internal/layout"
)

// A tap stands between a node's driver and its adapter. It notes the settings that the driver makes,
// and can let a command overtake a doorbell, as one from another thread would.
type tap struct {
	*spoiler
	// settings has what was last written to each of settingRegisters, since the last reset.
	settings map[uint32]uint64
	// keeping has doorbells kept back, until the next command or wait.
	keeping bool
	kept    []registerWrite
	gaps    *rand.Rand
}

type registerWrite struct {
	offset uint32
	value  uint64
}

func (r *run) newTap(port int, bus hca.Bus) hca.Bus {
	return &tap{spoiler: r.newSpoiler(port, bus), settings: map[uint32]uint64{}, gaps: newStream(r.Seed, port, forGaps)}
}

func (t *tap) WriteRegister(offset uint32, value uint64) error {
	switch {
	case t.keeping && (offset == layout.RegSendDoorbell || offset == layout.RegRecvDoorbell):
		t.kept = append(t.kept, registerWrite{offset, value})
		return nil
	case offset == layout.RegCommand && len(t.kept) > 0:
		// Writes that change nothing leave a gap, so that the doorbell meets the command in one stage or another.
		idle := registerWrite{layout.RegMailbox, binary.LittleEndian.Uint64(t.mailbox[:])}
		t.kept = slices.Concat([]registerWrite{{offset, value}}, slices.Repeat([]registerWrite{idle}, t.gaps.IntN(4)), t.kept)
		return t.ring()
	case offset == layout.RegReset:
		clear(t.settings)
	case settingRegisters[offset] != "":
		t.settings[offset] = value
	}
	return t.spoiler.WriteRegister(offset, value)
}

// ring writes what was kept back.
func (t *tap) ring() (err error) {
	for _, w := range t.kept {
		err = errors.Join(err, t.spoiler.WriteRegister(w.offset, w.value))
	}
	t.kept = t.kept[:0]
	return err
}

func (t *tap) Wait(ctx context.Context, ready func() bool) error {
	if err := t.ring(); err != nil {
		return err
	}
	return t.spoiler.Wait(ctx, ready)
}
