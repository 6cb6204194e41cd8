package cases

import (
	"math/bits"
	"slices"

	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/scenario"
)

// dropFor has the fields in which any wrong bit costs the frame, and what counts it.
var dropFor = map[string]layout.Counter{
	"dest_mac": layout.CounterDropForeign, "ethertype": layout.CounterDropForeign, "ip_version": layout.CounterDropForeign,
	"ip_header_length": layout.CounterDropForeign, "ip_fragment": layout.CounterDropForeign, "protocol": layout.CounterDropForeign,
	"dest_ip": layout.CounterDropForeign, "dest_port": layout.CounterDropForeign,
	"tag_type": layout.CounterDropForeign, "vlan": layout.CounterDropForeign, "dest_subnet": layout.CounterDropForeign,
	"ip_length": layout.CounterDropMalformed, "ip_checksum": layout.CounterDropMalformed, "udp_length": layout.CounterDropMalformed,
	"version": layout.CounterDropMalformed, "pkey": layout.CounterDropMalformed,
	"icrc": layout.CounterDropICRC, "dest_qp": layout.CounterDropNotReady,
}

// fullMember is the bit of a P_Key that only one side needs to have.
const fullMember = 0x8000

var serviceBits = map[scenario.Service]roce.Opcode{scenario.RC: roce.RC, scenario.UC: roce.UC, scenario.UD: roce.UD}

// A packet is a frame that has passed the parser.
type packet struct {
	*frame
	// op is the opcode without its service, and size the payload's length, after any flip.
	op   roce.Opcode
	size int
	psn  roce.PSN
}

// operation returns the opcode that a frame names, without a service.
func operation(f *frame) (op roce.Opcode) {
	for scenario.OpName(op) != f.Op {
		op++
	}
	return op
}

// kin has the fields that only tagged or IPv6 frames have, under one of untagged IPv4 that the adapter treats alike.
var kin = map[string][]string{
	"ethertype": {"tag_type", "vlan"}, "dest_ip": {"dest_subnet"}, "source_ip": {"source_subnet"},
	"source_mac": {"priority", "drop_eligible"}, "ip_id": {"flow_label"},
}

// flipped returns the bits of a field, or of its kin, that are wrong.
func flipped(f *frame, field string) uint64 {
	if f.Flip == field || slices.Contains(kin[field], f.Flip) {
		return f.Bits
	}
	return 0
}

// parse follows a frame up to its QP.
func (p *player) parse(f *frame) {
	if f.Flip != "" {
		p.same(f.Flip, f.Bits)
	}
	if counter, drops := dropFor[f.Flip]; drops && flipped(f, "pkey") != fullMember {
		p.count(counter)
		return
	}

	size := valueOf(f.Size)
	pad := -size & 3
	size += pad - f.Cut - (pad ^ int(flipped(f, "pad")))
	if f.Trailer > 0 {
		p.note("trailer", "yes")
	}
	if !p.atMost("whole frame", uint64(f.Truncate), 0) || !p.same("whole words", uint64(f.Cut&3)) ||
		!p.atMost("whole headers", uint64(max(0, -size)), 0) || !p.atMost("longest payload", uint64(size), maxPayload) {
		p.count(layout.CounterDropMalformed)
		return
	}

	if !p.is("QP exists", f.Vacant == 0) {
		p.count(layout.CounterDropNotReady)
		return
	}

	opcode := serviceBits[p.Type] | operation(f) ^ roce.Opcode(flipped(f, "opcode"))
	k := packet{f, opcode.Operation(), size, roce.PSN(valueOf(f.PSN))}
	if opcode.Service() == roce.RC && opcode.IsResponse() {
		p.response(k)
	} else {
		p.request(k, opcode.Service())
	}
}

// indexBits is how many low bits of a QP number choose among the adapter's QPs.
func (a Adapter) indexBits() int { return bits.Len(uint(a.QPs - 1)) }
