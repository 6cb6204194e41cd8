// Package wave reads the waveform of a failure. It finds the handshakes that
// are stuck, and lists signals for a viewer. It goes by the names in the
// waveform, so it finds what an edited adapter has, and nothing else.
package wave

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/pierrec/lz4/v4"
)

// The parts of GTKWave's FST format that Verilator writes.
const (
	blockHierarchy      = 6
	blockHierarchyTwice = 7
	blockChanges        = 8

	tagAttribute, tagAttributeEnd, tagScope, tagScopeEnd = 252, 253, 254, 255

	packedWithLZ4 = '4'
)

// A Wave is a waveform.
type Wave struct {
	signals []signal
	// widths has an entry for each net. Signals that are one net share it.
	widths []int
	blocks []changeBlock
}

type signal struct {
	// scope is a path such as a.hca_top.u_gather.packet_o. A vector's name ends with its range.
	scope, name string
	net         int
}

func (s signal) String() string { return s.scope + "." + s.name }

// A cursor reads a block. It panics at the block's end, which guarded turns into an error.
type cursor []byte

func (c *cursor) take(n uint64) cursor {
	taken := (*c)[:n:len(*c)]
	*c = (*c)[n:]
	return taken
}

func (c *cursor) takeLast(n uint64) cursor {
	rest := c.take(uint64(len(*c)) - n)
	rest, *c = *c, rest
	return rest
}

func (c *cursor) byte() byte     { return c.take(1)[0] }
func (c *cursor) uint64() uint64 { return binary.BigEndian.Uint64(c.take(8)) }

func (c *cursor) varint() (value uint64) {
	for shift := 0; ; shift += 7 {
		b := c.byte()
		if value |= uint64(b&0x7f) << shift; b < 0x80 {
			return value
		}
	}
}

func (c *cursor) signedVarint() int64 {
	before := len(*c)
	value := c.varint()
	spare := 64 - min(7*(before-len(*c)), 64)
	return int64(value) << spare >> spare
}

func (c *cursor) string() string {
	text := c.take(uint64(bytes.IndexByte(*c, 0)))
	c.byte()
	return string(text)
}

func (c cursor) unpacked(size uint64) cursor {
	const mostGain = 256 // of LZ4
	plain := make([]byte, min(size, mostGain*uint64(len(c))))
	n, err := lz4.UncompressBlock(c, plain)
	if err != nil {
		panic(err)
	}
	return plain[:n]
}

func guarded(read func()) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("it is cut short, or is no FST file from Verilator (%v)", cause)
		}
	}()
	read()
	return nil
}

// Read reads an FST file.
func Read(file string) (*Wave, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	w := &Wave{}
	err = guarded(func() {
		for rest := cursor(data); len(rest) > 0; {
			kind := rest.byte()
			switch block := rest.take(rest.uint64() - 8); kind {
			case blockChanges:
				w.blocks = append(w.blocks, readChangeBlock(block))
			case blockHierarchy, blockHierarchyTwice:
				size := block.uint64()
				if kind == blockHierarchyTwice {
					between := block.varint()
					block = block.unpacked(between)
				}
				w.readHierarchy(block.unpacked(size))
			}
		}
	})
	if err == nil && w.signals == nil {
		err = errors.New("it names no signals")
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	return w, nil
}

func (w *Wave) readHierarchy(c cursor) {
	scopes := []string{""}
	for len(c) > 0 {
		scope := scopes[len(scopes)-1]
		switch c.byte() {
		case tagScope:
			c.byte()
			if scope != "" {
				scope += "."
			}
			scopes = append(scopes, scope+c.string())
			c.string()
		case tagScopeEnd:
			scopes = scopes[:len(scopes)-1]
		case tagAttribute:
			c.take(2)
			c.string()
			c.varint()
		case tagAttributeEnd:
		default:
			c.byte()
			name, width, net := c.string(), int(c.varint()), int(c.varint())-1
			if net < 0 {
				net, w.widths = len(w.widths), append(w.widths, width)
			}
			w.signals = append(w.signals, signal{scope, name, net})
		}
	}
}

// picoseconds is the unit of a model's time.
const picoseconds = 1000

func duration(ps uint64) time.Duration { return time.Duration(ps / picoseconds) }
