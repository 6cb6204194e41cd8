package fabric

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"slices"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"

	"github.com/hcasim/hcasim/cosim/internal/wire"
)

// Capture writes a pcap. The switch learns of frames as they end, and a pcap
// wants them as they start, so the latest few wait here. A nil Capture does nothing.
type Capture struct {
	writer  *pcapgo.Writer
	pending []captured
	err     error
}

type captured struct {
	picoseconds uint64
	frame       []byte
}

// NewCapture writes the header, unless w is nil.
func NewCapture(w io.Writer) (*Capture, error) {
	if w == nil {
		return nil, nil
	}
	c := &Capture{writer: pcapgo.NewWriterNanos(w)}
	if err := c.writer.WriteFileHeader(wire.MaxFrameBytes, layers.LinkTypeEthernet); err != nil {
		return nil, fmt.Errorf("pcap: %w", err)
	}
	return c, nil
}

// Add copies a frame.
func (c *Capture) Add(frame *Sent) {
	const longestFrame = 200e6
	if c == nil {
		return
	}
	picoseconds := frame.Start
	i := len(c.pending)
	for i > 0 && c.pending[i-1].picoseconds > picoseconds {
		i--
	}
	c.pending = slices.Insert(c.pending, i, captured{picoseconds, bytes.Clone(frame.Data)})
	c.writeBefore(max(picoseconds, longestFrame) - longestFrame)
}

func (c *Capture) writeBefore(picoseconds uint64) {
	for ; len(c.pending) > 0 && c.pending[0].picoseconds < picoseconds; c.pending = c.pending[1:] {
		if first := c.pending[0]; c.err == nil {
			c.err = c.writer.WritePacket(gopacket.CaptureInfo{
				Timestamp: time.Unix(0, int64(first.picoseconds/1000)), CaptureLength: len(first.frame), Length: len(first.frame),
			}, first.frame)
		}
	}
}

// Finish writes the rest, and returns the first error.
func (c *Capture) Finish() error {
	if c == nil {
		return nil
	}
	if c.writeBefore(math.MaxUint64); c.err != nil {
		return fmt.Errorf("pcap: %w", c.err)
	}
	return nil
}
