// Package mad encodes the management datagrams of the InfiniBand connection
// manager (IBA volume 1, chapter 12), and the header of its IP addressing annex (A11).
package mad

import (
	"errors"
	"fmt"
)

// Bytes is the length of every datagram.
const Bytes = 256

const (
	headerBytes = 24
	// preamble is base version 1, the class of the connection manager, its version 2, and the method Send.
	preamble = 0x01_07_02_03
	// MaxInfo bounds the additional information of a REJ or SIDR_REP.
	MaxInfo = 72
)

// Kind is a message's attribute ID.
type Kind uint16

// The messages. Those for alternate paths are missing, as the adapter has none.
const (
	REQ Kind = 0x10 + iota
	MRA
	REJ
	REP
	RTU
	DREQ
	DREP
	SIDRReq
	SIDRRep
)

var kinds = map[Kind]struct {
	name    string
	private int
}{
	REQ: {"REQ", 92}, MRA: {"MRA", 222}, REJ: {"REJ", 148}, REP: {"REP", 196}, RTU: {"RTU", 224},
	DREQ: {"DREQ", 220}, DREP: {"DREP", 224}, SIDRReq: {"SIDR_REQ", 216}, SIDRRep: {"SIDR_REP", 136},
}

func (k Kind) String() string { return kinds[k].name }

// PrivateBytes is how much private data ends a message of this kind.
func (k Kind) PrivateBytes() int { return kinds[k].private }

// Subject is the message that a REJ or MRA answers.
type Subject uint8

// The subjects.
const (
	AboutREQ Subject = iota
	AboutREP
	AboutOther
)

// Message has the fields of all kinds. Local and remote are as the sender sees them.
// Timeouts are exponents: 4.096 µs times 2 to that power.
type Message struct {
	Kind        Kind
	Transaction uint64
	// LocalID is also the request ID of both SIDR messages.
	LocalID, RemoteID uint32
	Service, GUID     uint64
	// QPN is the sender's, but in a DREQ the receiver's. PSN is the first that the sender expects.
	QPN, QKey, PSN uint32
	PKey           uint16

	ResponderResources, InitiatorDepth uint8
	RetryCount, RNRRetryCount          uint8
	FlowControl, SRQ                   uint8
	// Transport is 0 for RC and 1 for UC.
	Transport uint8
	// RemoteTimeout is how long the receiver may take to answer, and LocalTimeout the sender.
	RemoteTimeout, LocalTimeout, Retries uint8
	Path                                 Path

	About Subject
	// ServiceTimeout is how much longer the sender of an MRA needs.
	ServiceTimeout uint8
	// Status is the reason of a REJ, or the status of a SIDR_REP.
	Status uint16
	Info   []byte

	// Private is padded with zeros on the wire, which has no length for it.
	Private []byte
}

// Path is the primary path of a REQ.
type Path struct {
	LocalLID, RemoteLID uint16
	LocalGID, RemoteGID [16]byte
	FlowLabel           uint32
	// MTU counts from 1 for 256 bytes.
	MTU, Rate, TrafficClass, HopLimit, ServiceLevel, AckTimeout uint8
}

// walk names each field once, for both directions: its byte after the header, its first bit there, and its width.
func (m *Message) walk(c *codec) {
	number(c, 0, 0, 32, &m.LocalID)
	if m.Kind != REQ && m.Kind != SIDRReq && m.Kind != SIDRRep {
		number(c, 4, 0, 32, &m.RemoteID)
	}
	switch m.Kind {
	case REQ:
		m.walkREQ(c)
	case MRA:
		number(c, 8, 0, 2, &m.About)
		number(c, 9, 0, 5, &m.ServiceTimeout)
	case REJ:
		number(c, 8, 0, 2, &m.About)
		number(c, 10, 0, 16, &m.Status)
		c.counted(9, 7, 12, &m.Info)
	case REP:
		number(c, 8, 0, 32, &m.QKey)
		number(c, 12, 0, 24, &m.QPN)
		number(c, 20, 0, 24, &m.PSN)
		number(c, 24, 0, 8, &m.ResponderResources)
		number(c, 25, 0, 8, &m.InitiatorDepth)
		number(c, 26, 7, 1, &m.FlowControl)
		number(c, 27, 0, 3, &m.RNRRetryCount)
		number(c, 27, 3, 1, &m.SRQ)
		number(c, 28, 0, 64, &m.GUID)
	case DREQ:
		number(c, 8, 0, 24, &m.QPN)
	case SIDRReq:
		number(c, 4, 0, 16, &m.PKey)
		number(c, 8, 0, 64, &m.Service)
	case SIDRRep:
		number(c, 4, 0, 8, &m.Status)
		number(c, 8, 0, 24, &m.QPN)
		number(c, 12, 0, 64, &m.Service)
		number(c, 20, 0, 32, &m.QKey)
		c.counted(5, 8, 24, &m.Info)
	}
	c.slice(len(c.body)-m.Kind.PrivateBytes(), m.Kind.PrivateBytes(), &m.Private)
}

func (m *Message) walkREQ(c *codec) {
	number(c, 8, 0, 64, &m.Service)
	number(c, 16, 0, 64, &m.GUID)
	number(c, 28, 0, 32, &m.QKey)
	number(c, 32, 0, 24, &m.QPN)
	number(c, 35, 0, 8, &m.ResponderResources)
	number(c, 39, 0, 8, &m.InitiatorDepth)
	number(c, 43, 0, 5, &m.RemoteTimeout)
	number(c, 43, 5, 2, &m.Transport)
	number(c, 43, 7, 1, &m.FlowControl)
	number(c, 44, 0, 24, &m.PSN)
	number(c, 47, 0, 5, &m.LocalTimeout)
	number(c, 47, 5, 3, &m.RetryCount)
	number(c, 48, 0, 16, &m.PKey)
	number(c, 50, 0, 4, &m.Path.MTU)
	number(c, 50, 5, 3, &m.RNRRetryCount)
	number(c, 51, 0, 4, &m.Retries)
	number(c, 51, 4, 1, &m.SRQ)
	number(c, 52, 0, 16, &m.Path.LocalLID)
	number(c, 54, 0, 16, &m.Path.RemoteLID)
	c.array(56, m.Path.LocalGID[:])
	c.array(72, m.Path.RemoteGID[:])
	number(c, 88, 0, 20, &m.Path.FlowLabel)
	number(c, 91, 2, 6, &m.Path.Rate)
	number(c, 92, 0, 8, &m.Path.TrafficClass)
	number(c, 93, 0, 8, &m.Path.HopLimit)
	number(c, 94, 0, 4, &m.Path.ServiceLevel)
	number(c, 95, 0, 5, &m.Path.AckTimeout)
}

func (m *Message) walkHeader(c *codec, start *uint32) {
	number(c, 0, 0, 32, start)
	number(c, 8, 0, 64, &m.Transaction)
	number(c, 16, 0, 16, &m.Kind)
}

// Encode cuts each field to its width.
func (m Message) Encode() []byte {
	datagram, start := make([]byte, Bytes), uint32(preamble)
	m.walkHeader(&codec{body: datagram, writes: true}, &start)
	m.walk(&codec{body: datagram[headerBytes:], writes: true})
	return datagram
}

// Decode returns a message that shares no memory with the datagram.
func Decode(datagram []byte) (m Message, err error) {
	if len(datagram) != Bytes {
		return m, fmt.Errorf("a management datagram has %d bytes, not %d", Bytes, len(datagram))
	}
	var start uint32
	m.walkHeader(&codec{body: datagram}, &start)
	if _, known := kinds[m.Kind]; start != preamble || !known {
		return m, fmt.Errorf("header %#08x with attribute %#x is no message of the connection manager", start, uint16(m.Kind))
	}
	m.walk(&codec{body: datagram[headerBytes:]})
	switch {
	case len(m.Info) > MaxInfo:
		return m, fmt.Errorf("a %v has more than %d bytes of information", m.Kind, MaxInfo)
	case m.About > AboutOther:
		return m, errors.New("the message that is answered is of no known kind")
	}
	return m, nil
}
