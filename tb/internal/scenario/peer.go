package scenario

import (
	"slices"
	"time"

	"github.com/hcasim/hcasim/hca/roce"
)

// This file is the grammar of docs/scripted-peer.md.

// Script is what a QP says of its peer if the steps play that, and no adapter.
type Script struct {
	Scripted bool `key:"scripted"`
	// PeerPSN is the first that the QP expects.
	PeerPSN uint32 `key:"peer_psn" range:"0 16777215"`
	// PeerQPN is the number that the QP sends to. 0 leaves it to the runner.
	PeerQPN uint32 `key:"peer_qpn" range:"2 16777214" hex:""`
}

// Region is registered memory that a scripted peer can name.
type Region struct {
	Line int
	Name string `key:"name"`
	Node string `key:"node"`
	Size int    `key:"size" range:"0 1073741824"`
	// Address is the I/O address of its first byte. Nil leaves it to the driver.
	Address *uint64 `key:"address" hex:""`
	// Data, if set, is the position in the peer's stream of the bytes that it starts with.
	Data *int `key:"data"`
	// Denies lists the remote rights that it lacks.
	Denies []string `key:"denies" in:"write read atomic flush"`
	// Bad puts it in another PD than the QPs', or deregisters it before the first step.
	Bad Flaw `key:"bad" in:"pd stale"`
}

// Frame is one that the scripted peer sends, or must get. A key's `with` tag
// says which, if only one; its `needs` tag, which of the opcode's headers holds it.
type Frame struct {
	Op        string  `key:"op" in:"nothing send_first send_middle send_last send_last_imm send_only send_only_imm write_first write_middle write_last write_last_imm write_only write_only_imm read read_response_first read_response_middle read_response_last read_response_only ack atomic_ack cmp_swap fetch_add send_last_inv send_only_inv flush atomic_write"`
	PSN       *uint32 `key:"psn" range:"0 16777215"`
	AckReq    *bool   `key:"ack_req"`
	Solicited *bool   `key:"solicited"`

	// Region gives the R_Key, and with Offset the address. In a READ response
	// that the peer gets, they say where the payload is from.
	Region string `key:"region"`
	Offset int    `key:"offset"`
	// Window stands for a region, as its latest bind has left it. It also gives the key of an IETH.
	Window  string  `key:"window" with:"peer_sends" needs:"RETH AtomicETH IETH"`
	Address *uint64 `key:"address" hex:"" with:"peer_sends" needs:"RETH AtomicETH"`
	Length  *uint32 `key:"length" needs:"RETH"`
	Add     *uint64 `key:"add" hex:"" needs:"AtomicETH"`
	Compare *uint64 `key:"compare" hex:"" needs:"AtomicETH"`
	Swap    *uint64 `key:"swap" hex:"" needs:"AtomicETH"`
	Imm     *uint32 `key:"imm" hex:"" needs:"ImmDt"`

	// Placement is sent as global visibility if nil.
	Placement   *uint8 `key:"placement" range:"0 15" needs:"FETH"`
	Selectivity *uint8 `key:"selectivity" range:"0 3" needs:"FETH"`

	// Syndrome is that of a plain ACK if nil.
	Syndrome *uint8  `key:"syndrome" hex:"" needs:"AETH"`
	MSN      *uint32 `key:"msn" range:"0 16777215" needs:"AETH"`
	Value    *uint64 `key:"value" hex:"" needs:"AtomicAckETH"`

	// The payload is Size bytes of the peer's stream, from position Data on.
	Size *int `key:"size" range:"0 16000"`
	Data int  `key:"data" with:"peer_sends"`

	// Vacant sends it to the nth QP number that is not in use, counting round and round.
	Vacant int `key:"vacant" range:"1 65536" with:"peer_sends"`
	// Flip names a field in which Bits are inverted.
	Flip string `key:"flip" with:"peer_sends"`
	Bits uint64 `key:"bits" hex:"" with:"peer_sends"`
	// Cut takes bytes off the packet before its lengths and ICRC are worked out,
	// Truncate takes them off afterwards, and Trailer adds bytes behind the packet.
	Cut      int `key:"cut" with:"peer_sends"`
	Truncate int `key:"truncate" with:"peer_sends"`
	Trailer  int `key:"trailer" range:"0 256" with:"peer_sends"`

	// Within is how long the peer listens.
	Within time.Duration `key:"within" with:"peer_gets"`
}

// Nothing is the Op of a silence.
const Nothing = "nothing"

// Contents says what a region, or the buffers of a request, must hold from an offset on.
type Contents struct {
	Region string  `key:"region"`
	ID     *uint64 `key:"id"`
	Offset int     `key:"offset"`
	// It is Size bytes of the peer's stream from position Data on, or an atomic's Value.
	Size  int     `key:"size" range:"1 1073741824"`
	Data  int     `key:"data"`
	Value *uint64 `key:"value" hex:""`
}

func (c *Contents) length() int {
	if c.Value != nil {
		return atomicBytes
	}
	return c.Size
}

// frameOps holds the values of Frame.Op that name an operation, in the order of their codes.
var frameOps = frameFields[0].list("in")[1:]

// frameCodes holds those codes.
var frameCodes = func() (codes []roce.Opcode) {
	for op := range roce.FetchAdd + 1 {
		codes = append(codes, op)
	}
	return append(codes, roce.SendLastInvalidate, roce.SendOnlyInvalidate, roce.Flush, roce.AtomicWrite)
}()

// OpName returns the Frame.Op of an opcode's operation, or "" if it has none.
func OpName(op roce.Opcode) string {
	if at := slices.Index(frameCodes, op.Operation()); at >= 0 {
		return frameOps[at]
	}
	return ""
}
