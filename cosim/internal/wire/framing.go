// Package wire has the messages of the co-simulation socket, and their framing.
package wire

//go:generate sh -c "protoc --plugin=protoc-gen-go=$DOLLAR(go tool -n protoc-gen-go) --go_out=paths=source_relative:. hcasim.proto"

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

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

// Decoder cuts a stream into messages, and decodes them into values that the caller reuses.
type Decoder struct{ pending bytes.Buffer }

// Feed adds the next bytes of the stream.
func (d *Decoder) Feed(data []byte) { d.pending.Write(data) }

// Next returns the next message, valid until the next call, unless more of it has to come.
func (d *Decoder) Next() (message []byte, whole bool, err error) {
	if d.pending.Len() < prefixBytes {
		return nil, false, nil
	}
	size := int(binary.BigEndian.Uint32(d.pending.Bytes()))
	if size > MaxMessageBytes {
		return nil, false, fmt.Errorf("%w: its length is %d bytes; the limit is %d", ErrMalformed, size, MaxMessageBytes)
	}
	if d.pending.Len() < prefixBytes+size {
		return nil, false, nil
	}
	return d.pending.Next(prefixBytes + size)[prefixBytes:], true, nil
}

// Ended returns why the stream ended, which is io.EOF only between messages.
func (d *Decoder) Ended(why error) error {
	if errors.Is(why, io.EOF) && d.pending.Len() > 0 {
		return io.ErrUnexpectedEOF
	}
	return why
}

// DecodeRequest overwrites a request. Afterwards its Run is never nil.
func DecodeRequest(message []byte, request *Request) error {
	run := request.Run
	if run == nil {
		run = new(Run)
	}
	*run = Run{}
	*request = Request{
		WriteNodes: request.WriteNodes[:0], WriteOffsets: request.WriteOffsets[:0], WriteValues: request.WriteValues[:0],
		Run: run,
	}
	return merge(message, request)
}

// DecodeResponse overwrites a response.
func DecodeResponse(message []byte, response *Response) error {
	*response = Response{}
	return merge(message, response)
}

func merge(message []byte, into proto.Message) error {
	if err := proto.UnmarshalMerge(message, into); err != nil {
		return fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	return nil
}
