package scenario

import (
	"context"
	"errors"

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
}

type registerWrite struct {
	offset uint32
	value  uint64
}

func (r *run) newTap(port int, bus hca.Bus) hca.Bus {
	return &tap{spoiler: r.newSpoiler(port, bus), settings: map[uint32]uint64{}}
}

func (t *tap) WriteRegister(offset uint32, value uint64) error {
	switch {
	case t.keeping && (offset == layout.RegSendDoorbell || offset == layout.RegRecvDoorbell):
		t.kept = append(t.kept, registerWrite{offset, value})
		return nil
	case offset == layout.RegCommand:
		return errors.Join(t.spoiler.WriteRegister(offset, value), t.ring())
	case offset == layout.RegReset:
		clear(t.settings)
	case settingRegisters[offset] != "":
		t.settings[offset] = value
	}
	return t.spoiler.WriteRegister(offset, value)
}

// ring writes the doorbells that were kept back.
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
