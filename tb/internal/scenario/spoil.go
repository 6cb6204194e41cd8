package scenario

import (
	"encoding/binary"

	"github.com/hcasim/hcasim/cosim/client"
	"github.com/hcasim/hcasim/hca"
	"github.com/hcasim/hcasim/internal/layout"
)

// spoiler is a bus that can corrupt a WQE between the driver's writing it and
// the adapter's hearing of it. It learns where the rings are from the commands,
// and can scatter them.
type spoiler struct {
	hca.Bus
	placer   placer
	scatters bool
	// field, if set, is spoiled in the last WQE of each doorbell.
	field string

	memory               map[uint64][]byte
	mailbox              [layout.RegMailboxWords * 8]byte
	sendRings, recvRings map[uint16]ring
}

type ring struct {
	base               uint64
	logDepth, logLines uint8
}

func (r *run) newSpoiler(port int, bus hca.Bus) *spoiler {
	return &spoiler{
		Bus: bus, placer: placer{newStream(r.Seed, port, forAddresses), map[uint64]bool{}}, scatters: r.Host.Addresses == Scattered,
		memory: map[uint64][]byte{}, sendRings: map[uint16]ring{}, recvRings: map[uint16]ring{},
	}
}

// place has the next mapping straddle a boundary. It reaches so far from the start of its first page.
func (s *spoiler) place(reach int) {
	s.Bus.(*client.Adapter).PlaceNext(s.placer.busPage((reach + pageBytes - 1) / pageBytes))
}

func (s *spoiler) Alloc(size int, use hca.Use) ([]byte, uint64, error) {
	if s.scatters {
		s.place(size)
	}
	memory, address, err := s.Bus.Alloc(size, use)
	s.memory[address] = memory
	return memory, address, err
}

func (s *spoiler) WriteRegister(offset uint32, value uint64) error {
	switch {
	case offset-layout.RegMailbox < uint32(len(s.mailbox)):
		binary.LittleEndian.PutUint64(s.mailbox[offset-layout.RegMailbox:], value)
	case offset == layout.RegCommand:
		s.follow(layout.CommandWordFromWord(value))
	case s.field == "":
	case offset == layout.RegSendDoorbell:
		bell := layout.SendDoorbellFromWord(value)
		s.spoil(s.sendRings[bell.QPN], bell.Tail-1)
		bell.Pushed = false // or the adapter would use the good copy
		value = bell.Word()
	case offset == layout.RegRecvDoorbell:
		bell := layout.RecvDoorbellFromWord(value)
		s.spoil(s.recvRings[bell.RQ], bell.Tail-1)
	}
	return s.Bus.WriteRegister(offset, value)
}

func (s *spoiler) follow(command layout.CommandWord) {
	switch command.Opcode {
	case layout.CommandResetQP:
		c := layout.GetQPContext(s.mailbox[:])
		s.sendRings[command.Number] = ring{c.SQBase, c.SQLogDepth, c.SQLogLines}
	case layout.CommandWriteRQ:
		c := layout.GetRQContext(s.mailbox[:])
		s.recvRings[command.Number] = ring{c.Base, c.LogDepth, c.LogLines}
	}
}

func (s *spoiler) spoil(r ring, index uint16) {
	const unknownOpcode, unknownLevel, tooManySGEs = 15, 3, 63
	slot := int(index) & (1<<r.logDepth - 1)
	size := layout.LineBytes << r.logLines
	wqe := s.memory[r.base][slot*size:]
	control := layout.GetWQEControl(wqe)
	switch s.field {
	case "opcode":
		control.Opcode = unknownOpcode
	case "index":
		control.Index -= 1 << r.logDepth // as if left from the ring's last lap
	case "sge_count":
		control.SGECount, control.IsInline = tooManySGEs, false
	case "next_opcode":
		control.Opcode = layout.WorkFetchAdd + 1
	case "queue":
		if control.Opcode == layout.WorkRecv {
			control.Opcode = layout.WorkSend
		} else {
			control.Opcode = layout.WorkRecv
		}
	case "spare_sge":
		control.SGECount, control.IsInline = uint8(min((size-headerBytes(control.Opcode))/layout.SGEBytes, layout.MaxSGEs)+1), false
	case "inline":
		control.IsInline = true
		if traits := control.Opcode.Traits(); traits.Send || traits.Write {
			control.SGECount, control.Length = 0, uint32(size-layout.SendWQEBytes+1)
		}
	case "level":
		control.Level = unknownLevel
	case "length":
		control.Length++
	case "too_long":
		control.Length = layout.MaxMessageBytes + 1
	}
	control.Put(wqe)
}

// headerBytes is what a WQE has before its SGEs.
func headerBytes(opcode layout.Work) int {
	switch {
	case opcode == layout.WorkRecv:
		return layout.RecvWQEBytes
	case opcode.Traits().Atomic:
		return layout.AtomicWQEBytes
	}
	return layout.SendWQEBytes
}
