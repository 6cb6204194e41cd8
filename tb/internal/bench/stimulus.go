package bench

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"os"
	"time"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/internal/ethernet"
)

// stimulus records all that a simulation's adapters were given. A baseline
// gives them the same in the same cycles, so it has the same traffic, and no
// driver, memory or switch to pay for.
type stimulus struct {
	inputs [2][]byte
	// sent is the CRC-32 of each adapter's frames, which a baseline must reproduce.
	sent [2]uint32
	// The cycles to be timed.
	from, to uint64
}

// The kinds of input, as baseline/bare.cpp and baseline/replay.py know them.
const (
	inRegisterWrite = iota
	inRegisterRead
	inReadData
	inWriteResponse
	inFrame
)

func (s *stimulus) observe(e *cosim.Event) {
	if s.to != 0 {
		return
	}
	add := func(kind uint64, due time.Duration, address, value uint64, data []byte) {
		in := s.inputs[e.Port]
		for _, word := range []uint64{kind, uint64(due / cycle), address, value, uint64(len(data))} {
			in = binary.LittleEndian.AppendUint64(in, word)
		}
		s.inputs[e.Port] = append(in, data...)
	}
	switch e.Kind {
	case cosim.RegisterWrite:
		add(inRegisterWrite, e.Start+oneWay, e.Address, e.Value, nil)
	case cosim.RegisterRead:
		add(inRegisterRead, e.Start+oneWay, e.Address, 0, nil)
	case cosim.ReadDone:
		add(inReadData, e.Start+hostRead, e.Address, uint64(e.ID), e.Data)
	case cosim.WriteLanded:
		add(inWriteResponse, e.Time+cycle, 0, uint64(e.ID), nil)
	case cosim.FrameDelivered:
		add(inFrame, e.Start, 0, 0, e.Data)
	case cosim.FrameSent:
		s.sent[e.Port] = crc32.Update(s.sent[e.Port], crc32.IEEETable, e.Data)
	}
}

// record runs a workload and writes its stimulus to a file: the cycles to time,
// then for each adapter its cycle of reset, the link's overhead, the CRC,
// and its inputs behind their size.
func (r *run) record(w workload, path string) error {
	var s stimulus
	var reset [2]uint64
	w.sim.Observer = func(e *cosim.Event) {
		if s.observe(e); e.Kind == cosim.Attached {
			reset[e.Port] = uint64(e.Time / cycle)
		}
	}
	err := r.with(w.setup, func(p *pair) error {
		s.from = p.Server.Stats().Cycles
		err := w.traffic(p)
		s.to = p.Server.Stats().Cycles
		return err
	})
	if err != nil {
		return err
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	out := bufio.NewWriter(file)
	err = binary.Write(out, binary.LittleEndian, []uint64{s.from, s.to})
	for node, inputs := range s.inputs {
		err = cmp.Or(err, binary.Write(out, binary.LittleEndian, []uint64{reset[node], ethernet.OverheadBytes, uint64(s.sent[node]), uint64(len(inputs))}))
		_, _ = out.Write(inputs) // Flush reports it.
	}
	return errors.Join(err, out.Flush(), file.Close())
}
