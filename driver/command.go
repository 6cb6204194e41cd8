package driver

import (
	"context"
	"encoding/binary"
	"math"
	"time"

	"github.com/hcasim/hcasim/internal/layout"
)

const (
	wordBytes = 8
	// tick is the unit of the adapter's timers, in nanoseconds.
	tick = 1024
)

func (d *Device) read(offset uint32) (uint64, error) {
	if d.life.over() {
		return 0, errDeviceClosed
	}
	return d.bus.ReadRegister(offset)
}

// writeWords copies data, a whole number of words, to consecutive registers.
func (d *Device) writeWords(offset uint32, data []byte) error {
	for i := 0; i < len(data); i += wordBytes {
		if err := d.bus.WriteRegister(offset+uint32(i), binary.LittleEndian.Uint64(data[i:])); err != nil {
			return err
		}
	}
	return nil
}

// command runs one command to its end. The caller holds d.control.
func (d *Device) command(word layout.CommandWord, mailbox []byte) error {
	if err := d.begin(word, mailbox); err != nil {
		return err
	}
	return d.finish(word.Opcode)
}

// begin starts a command without waiting.
func (d *Device) begin(word layout.CommandWord, mailbox []byte) error {
	if d.broken != nil {
		return d.broken
	}
	if err := d.writeWords(layout.RegMailbox, mailbox); err != nil {
		return err
	}
	return d.bus.WriteRegister(layout.RegCommand, word.Word())
}

func (d *Device) finish(opcode layout.Command) error {
	// A busy adapter ignores commands, so none may follow one that has not ended.
	d.broken = d.awaitReady(opcode.String())
	return d.broken
}

// takeOver waits for the adapter's reset. An address is the first thing that a
// driver writes, so one that is set shows that the adapter needs another.
func (d *Device) takeOver() error {
	if d.identity.SoftReset {
		address, err := d.bus.ReadRegister(layout.RegMAC)
		if err == nil && address != 0 {
			err = d.bus.WriteRegister(layout.RegReset, 0)
		}
		if err != nil {
			return err
		}
	}
	return d.awaitReady("its reset")
}

func (d *Device) stallLimit() layout.StallLimit {
	return layout.StallLimit{Ticks: uint16(min(max(d.config.CommandTimeout/16/tick, 1), math.MaxUint16))}
}

// awaitReady polls the busy bit, ever less often.
func (d *Device) awaitReady(task string) error {
	for slept := time.Duration(0); ; {
		word, err := d.bus.ReadRegister(layout.RegStatus)
		if err != nil {
			return err
		}
		status := layout.DeviceStatusFromWord(word)
		switch {
		case status.EventsLost:
			return errorf(ErrAdapter, "the adapter's event queue has overrun or met a bus error")
		case !status.Busy:
			return nil
		case slept >= d.config.CommandTimeout:
			return errorf(ErrAdapter, "the adapter has not finished %s after %v", task, d.config.CommandTimeout)
		}
		pause := max(100*time.Nanosecond, slept/4)
		if err := d.bus.Sleep(context.Background(), pause); err != nil {
			return err
		}
		slept += pause
	}
}

// encode returns a context as the mailbox takes it.
func encode(size int, put func([]byte)) []byte {
	mailbox := make([]byte, size)
	put(mailbox)
	return mailbox
}
