// Package wire has the messages of the co-simulation socket, and their framing.
package wire

//go:generate sh -c "protoc --plugin=protoc-gen-go=$DOLLAR(go tool -n protoc-gen-go) --go_out=paths=source_relative:. hcasim.proto"

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/golang/protobuf/proto" //nolint:staticcheck // Deprecated, but the project's chosen encoder.
)

const (
	// Version rises when a message changes its meaning.
	Version = 1
	// MaxMessageBytes limits a message, without its length prefix.
	MaxMessageBytes = 16 << 20
	// MinFrameBytes is an Ethernet header.
	MinFrameBytes = 14
	// MaxFrameBytes is more than any jumbo frame.
	MaxFrameBytes = 16384
	// RegisterBytes is the size of an adapter's register window.
	RegisterBytes = 4096

	prefixBytes = 4
)

// ErrMalformed is wrapped when the peer has broken the protocol.
var ErrMalformed = errors.New("malformed message")

// CheckRegister refuses an offset that is not a register's.
func CheckRegister(offset uint32) error {
	if offset >= RegisterBytes || offset%8 != 0 {
		return fmt.Errorf("register offset %#x must be a multiple of 8 below %#x", offset, RegisterBytes)
	}
	return nil
}

// CheckFrame refuses a frame that no link carries.
func CheckFrame(frame []byte) error {
	if len(frame) < MinFrameBytes || len(frame) > MaxFrameBytes {
		return fmt.Errorf("the frame has %d bytes; it must have from %d to %d", len(frame), MinFrameBytes, MaxFrameBytes)
	}
	return nil
}

// Encoder frames messages in a buffer that it reuses.
type Encoder struct{ buffer proto.Buffer }

// Encode returns the message behind its length, valid until the next call.
func (e *Encoder) Encode(message proto.Message) ([]byte, error) {
	e.buffer.SetBuf(append(e.buffer.Bytes()[:0], 0, 0, 0, 0))
	if err := e.buffer.Marshal(message); err != nil {
		return nil, err
	}
	framed := e.buffer.Bytes()
	size := len(framed) - prefixBytes
	if size > MaxMessageBytes {
		return nil, fmt.Errorf("a message of %d bytes is over the limit of %d", size, MaxMessageBytes)
	}
	binary.BigEndian.PutUint32(framed, uint32(size))
	return framed, nil
}

// Decoder reads framed messages into values that the caller reuses.
type Decoder struct {
	reader *bufio.Reader
	prefix [prefixBytes]byte
	body   []byte
}

// NewDecoder returns a decoder that may read ahead.
func NewDecoder(r io.Reader) *Decoder { return &Decoder{reader: bufio.NewReaderSize(r, 64<<10)} }

// Request reads the next message and returns its size. Afterwards Run is never nil.
func (d *Decoder) Request(request *Request) (int, error) {
	run := request.Run
	if run == nil {
		run = new(Run)
	}
	*run = Run{}
	*request = Request{
		WriteNodes: request.WriteNodes[:0], WriteOffsets: request.WriteOffsets[:0], WriteValues: request.WriteValues[:0],
		Run: run,
	}
	err := d.merge(request)
	return len(d.body), err
}

// Response reads the next message.
func (d *Decoder) Response(response *Response) error {
	*response = Response{}
	return d.merge(response)
}

// merge returns io.EOF only between messages.
func (d *Decoder) merge(message proto.Message) error {
	if _, err := io.ReadFull(d.reader, d.prefix[:]); err != nil {
		return err
	}
	size := binary.BigEndian.Uint32(d.prefix[:])
	if size > MaxMessageBytes {
		return fmt.Errorf("%w: its length is %d bytes; the limit is %d", ErrMalformed, size, MaxMessageBytes)
	}
	d.body = slices.Grow(d.body[:0], int(size))[:size]
	if _, err := io.ReadFull(d.reader, d.body); errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	} else if err != nil {
		return err
	}
	if err := proto.UnmarshalMerge(d.body, message); err != nil {
		return fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	return nil
}
