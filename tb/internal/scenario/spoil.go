package scenario

import (
	"encoding/binary"

	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/hca"
	"github.com/hcasim/hcasim/internal/layout"
)

// window is a buffer as a request names it.
type window struct {
	driver.Remote
	// own is the buffer's region, if it has one to itself.
	own *driver.MR
}

// window returns a buffer's place in the region of the whole arena.
func (h *host) window(b *buffer) window { return window{Remote: h.region.RemoteAt(b.offset)} }

// ownWindow registers length bytes of a buffer by themselves, with a flaw or none.
func (h *host) ownWindow(b *buffer, length int, flaw Flaw) (window, error) {
	pd, access := h.pd, driver.AccessAll
	switch flaw {
	case BadKey:
		// No key has zeros in all its upper bits.
		return window{Remote: driver.Remote{Addr: h.window(b).Addr, Key: h.region.Key() % uint32(h.device.Query().MaxMRs)}}, nil
	case BadRange:
		length = max(0, length-1)
	case BadPD:
		pd = h.otherPD
	case BadRights:
		access = 0
	}
	mr, err := pd.Register(b.live()[:length], access)
	if err != nil {
		return window{}, err
	}
	w := window{mr.Remote(), mr}
	if flaw == BadStale {
		err = mr.Close()
	}
	return w, err
}

// register finds the addresses and keys of a request's last SGE and its target.
func (r *run) register(request *Request) (err error) {
	step := request.Step
	if n := len(request.local); n > 0 {
		h, last := r.hostByName[request.who.node], request.local[n-1]
		if request.last = h.window(last); request.ownLocal {
			if request.last, err = h.ownWindow(last, last.length, step.BadLocal); err != nil {
				return err
			}
		}
	}
	if t := request.target; t != nil {
		h := r.pairByName[request.to].host
		if request.remote = h.window(t.buffer); request.ownRemote {
			request.remote, err = h.ownWindow(t.buffer, step.remoteBytes(), step.BadRemote)
		}
	}
	return err
}

// spoiler is a bus that can corrupt a WQE between the driver's writing it and
// the adapter's hearing of it. It learns where the rings are from the commands.
type spoiler struct {
	hca.Bus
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

func newSpoiler(_ int, bus hca.Bus) hca.Bus {
	return &spoiler{Bus: bus, memory: map[uint64][]byte{}, sendRings: map[uint16]ring{}, recvRings: map[uint16]ring{}}
}

func (s *spoiler) Alloc(size int, use hca.Use) ([]byte, uint64, error) {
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
	const unknownOpcode, tooManySGEs = 15, 63
	slot := int(index) & (1<<r.logDepth - 1)
	wqe := s.memory[r.base][slot*layout.LineBytes<<r.logLines:]
	control := layout.GetWQEControl(wqe)
	switch s.field {
	case "opcode":
		control.Opcode = unknownOpcode
	case "index":
		control.Index -= 1 << r.logDepth // as if left from the ring's last lap
	case "sge_count":
		control.SGECount, control.IsInline = tooManySGEs, false
	}
	control.Put(wqe)
}
