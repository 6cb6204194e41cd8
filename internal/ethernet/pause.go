package ethernet

import (
	"encoding/binary"
	"fmt"
	"math"
)

const (
	// Priorities is the number of classes that 802.1Qbb pauses apart.
	Priorities = 8
	// LongestPause is the most quanta that one frame can ask for.
	LongestPause = math.MaxUint16
	// QuantumBits is the unit of a pause, in bit times of its link.
	QuantumBits = 512

	typeControl   = 0x8808
	opcodePlain   = 0x0001
	opcodeClasses = 0x0101
	pauseBytes    = 60
)

var pauseAddress = [6]byte{0x01, 0x80, 0xc2, 0x00, 0x00, 0x01}

// Pause is a MAC control frame that asks the other end of a link to stop, or with zero quanta to go on.
type Pause struct {
	// Plain is 802.3x's form. It stands for all priorities, with one time.
	Plain bool
	// Classes has a bit for each priority whose Quanta count.
	Classes uint8
	Quanta  [Priorities]uint16
}

// PauseFor returns a pause of the same length for each of some priorities.
func PauseFor(classes uint8, quanta uint16) Pause {
	p := Pause{Classes: classes}
	for priority := range p.Quanta {
		if p.Covers(priority) {
			p.Quanta[priority] = quanta
		}
	}
	return p
}

// PlainPause returns a pause of the whole link.
func PlainPause(quanta uint16) Pause {
	p := PauseFor(math.MaxUint8, quanta)
	p.Plain = true
	return p
}

// Covers reports whether the frame says anything about a priority.
func (p Pause) Covers(priority int) bool { return p.Classes>>priority&1 != 0 }

// String is for timelines.
func (p Pause) String() string {
	if p.Plain {
		return fmt.Sprintf("pause for %d quanta", p.Quanta[0])
	}
	return fmt.Sprintf("pause of priorities %#08b for %d quanta", p.Classes, p.Quanta)
}

// Frame returns the frame, padded and without its FCS.
func (p Pause) Frame(source [6]byte) []byte {
	be, frame := binary.BigEndian, make([]byte, 0, pauseBytes)
	frame = be.AppendUint16(append(append(frame, pauseAddress[:]...), source[:]...), typeControl)
	if p.Plain {
		return be.AppendUint16(be.AppendUint16(frame, opcodePlain), p.Quanta[0])[:pauseBytes]
	}
	frame = be.AppendUint16(be.AppendUint16(frame, opcodeClasses), uint16(p.Classes))
	for _, quanta := range p.Quanta {
		frame = be.AppendUint16(frame, quanta)
	}
	return frame[:pauseBytes]
}

// DecodePause reports false for any other frame.
func DecodePause(frame []byte) (p Pause, ok bool) {
	const typeAt, opcodeAt, operandsAt = 12, 14, 16
	be := binary.BigEndian
	if len(frame) < operandsAt+2 || be.Uint16(frame[typeAt:]) != typeControl || [6]byte(frame) != pauseAddress {
		return p, false
	}
	operands := frame[operandsAt:]
	switch opcode := be.Uint16(frame[opcodeAt:]); {
	case opcode == opcodePlain:
		return PlainPause(be.Uint16(operands)), true
	case opcode != opcodeClasses || len(operands) < 2+2*Priorities:
		return p, false
	}
	p.Classes = operands[1]
	for priority := range p.Quanta {
		p.Quanta[priority] = be.Uint16(operands[2+2*priority:])
	}
	return p, true
}
