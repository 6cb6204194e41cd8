//go:build interop

package interop

import (
	"crypto/sha256"
	"encoding/binary"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

// firstPSN makes every case cross the wrap.
const firstPSN = 1<<24 - 5

// traffic is one connection, the requests made on it, and their effect on both memories.
type traffic struct {
	*testing.T
	requester, responder *peer
	service              uint64
	requests             []request
	used                 uint64
}

func connect(t *testing.T, requester, responder *peer, service, mtu uint64) *traffic {
	t.Helper()
	random := rand.NewChaCha8(sha256.Sum256([]byte(t.Name())))
	for _, p := range []*peer{requester, responder} {
		p.qpn = p.call(t, "create", service)[0]
		p.scramble(t, random)
	}
	for p, other := range map[*peer]*peer{requester: responder, responder: requester} {
		p.call(t, "connect", other.gid[0], other.qpn, mtu, firstPSN, other.gid[1])
	}
	return &traffic{T: t, requester: requester, responder: responder, service: service}
}

// add plans one request for each length. Each has memory of its own, at changing alignments.
func (t *traffic) add(opcode uint64, lengths ...uint64) {
	for _, length := range lengths {
		id := uint64(len(t.requests)) + 1
		r := request{
			id: id, opcode: opcode, length: length, immediate: 0xfedcba00 + id,
			offset: t.used + id%61, remoteOffset: t.used + id*7%59,
		}
		t.used += (length + grhBytes + 127) &^ 63
		t.requests = append(t.requests, r)
	}
}

// addAtomics plans three atomics on one word: an add, a swap that happens and one that does not.
func (t *traffic) addAtomics() {
	word := t.used
	const addend, swap = 0x8102030405060708, 0x1122334455667788
	sum := binary.NativeEndian.Uint64(t.responder.want[word:]) + addend
	for _, opcode := range []uint64{wrFetchAdd, wrCmpSwap, wrCmpSwap} {
		t.add(opcode, 8)
		r := &t.requests[len(t.requests)-1]
		r.offset, r.remoteOffset = r.offset&^7, word
		r.compareAdd, r.swap = sum, swap+r.id
		if opcode == wrFetchAdd {
			r.compareAdd = addend
		}
	}
}

func (r request) takesReceive() bool {
	return r.opcode == wrSend || r.opcode == wrSendImm || r.opcode == wrSendInv || r.opcode == wrWriteImm
}

func (t *traffic) headerBytes() uint64 {
	if t.service == ud {
		return grhBytes
	}
	return 0
}

func (t *traffic) postReceives() {
	for _, r := range t.requests {
		switch {
		case r.opcode == wrWriteImm:
			t.responder.call(t.T, "recv", r.id, 0, 0)
		case r.takesReceive():
			t.responder.call(t.T, "recv", r.id, r.remoteOffset, t.headerBytes()+r.length+3)
		}
	}
}

func (t *traffic) postRequests() {
	for _, r := range t.requests {
		t.requester.post(t.T, t.responder, r)
	}
}

func (t *traffic) run() {
	t.postReceives()
	t.postRequests()
	t.finish()
}

// finish checks every completion on both sides, and then both memories. The last
// request must take a receive or be answered, which shows that all writes have landed.
func (t *traffic) finish() {
	opcodes := map[uint64]uint64{
		wrWrite: wcWrite, wrWriteImm: wcWrite, wrSend: wcSend, wrSendImm: wcSend, wrSendInv: wcSend,
		wrRead: wcRead, wrCmpSwap: wcCmpSwap, wrFetchAdd: wcFetchAdd,
	}
	for _, r := range t.requests {
		t.requester.complete(t.T, r.id, opcodes[r.opcode])
		if r.takesReceive() {
			t.checkReceive(r)
		}
		t.predict(r)
	}
	t.requester.verify(t.T)
	t.responder.verify(t.T)
}

func (t *traffic) checkReceive(r request) {
	want := completion{ID: r.id, Opcode: wcRecv, Length: t.headerBytes() + r.length}
	if r.opcode == wrWriteImm {
		want.Opcode = wcRecvImm
	}
	if r.opcode != wrSend {
		want.HasImmediate, want.Immediate = 1, r.immediate
	}
	if r.opcode == wrSendInv {
		want.HasImmediate = 2
	}
	got := t.responder.complete(t.T, want.ID, want.Opcode)
	want.SourceQPN = got.SourceQPN // defined on UD only
	if t.service == ud {
		want.SourceQPN = t.requester.qpn
		t.checkHeader(r)
	}
	require.Equal(t, want, got, t.responder.name)
}

// checkHeader checks the addresses of a UD receive's header and takes the rest,
// such as the IPv4 identification, as it is.
func (t *traffic) checkHeader(r request) {
	header := t.responder.dump(t.T, r.remoteOffset, grhBytes)
	addresses := append(t.requester.ip.AsSlice(), t.responder.ip.AsSlice()...)
	require.Equal(t, addresses, header[grhBytes-len(addresses):])
	copy(t.responder.want[r.remoteOffset:], header)
}

func (t *traffic) predict(r request) {
	local := t.requester.want[r.offset:][:r.length]
	remote := t.responder.want[r.remoteOffset+t.headerBytes():][:r.length]
	switch r.opcode {
	case wrRead:
		copy(local, remote)
	case wrFetchAdd:
		copy(local, remote)
		binary.NativeEndian.PutUint64(remote, binary.NativeEndian.Uint64(remote)+r.compareAdd)
	case wrCmpSwap:
		copy(local, remote)
		if binary.NativeEndian.Uint64(remote) == r.compareAdd {
			binary.NativeEndian.PutUint64(remote, r.swap)
		}
	default:
		copy(remote, local)
	}
}
