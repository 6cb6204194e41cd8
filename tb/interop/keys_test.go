//go:build interop

package interop

import (
	"encoding/binary"

	"github.com/stretchr/testify/require"
)

// The numbers of verbs.h.
const (
	wrLocalInv, wrSendInv                      = 7, 9
	wcBind, wcLocalInv, wcFlush, wcAtomicWrite = 5, 6, 8, 9
	wcRemAccessErr                             = 10
	remoteWrite, remoteRead, remoteAtomic      = 2, 4, 8
	withAtomicWrite, withFlush                 = 1 << 12, 1 << 11
	deviceFlushGlobal, deviceAtomicWrite       = 1 << 38, 1 << 40
	flushRange, flushRegion                    = 0, 1
)

// The window has all the memory that the cases use, but for its first bytes.
const windowStart, windowBytes = 64, 128 << 10

// windowCases have the responder lend its memory, and end the loan in each way that there is.
var windowCases = []trafficCase{
	{"window of type 1, unbound", rc, mtu1024, func(t *traffic) {
		key := t.lend(1)
		t.bind(0, 0)
		t.wantRefused(key)
	}},
	{"window of type 2, invalidated by its owner", rc, mtu1024, func(t *traffic) {
		key := t.lend(2)
		t.responder.post(t.T, t.requester, request{id: 1, opcode: wrLocalInv, immediate: key})
		t.responder.complete(t.T, 1, wcLocalInv)
		t.wantRefused(key)
	}},
	{"window of type 2, invalidated by a SEND", rc, mtu1024, func(t *traffic) {
		key := t.lend(2)
		// Only a window that has been invalidated can be bound again.
		for _, length := range []uint64{0, 5, 1024, 2049} {
			t.sendInvalidate(key, length)
			key = t.bind(windowBytes, remoteWrite)
		}
		t.sendInvalidate(key, 1)
		t.wantRefused(key)
	}},
}

func (t *traffic) bind(length, access uint64) (key uint64) {
	key = t.responder.call(t.T, "bind", 1, windowStart, length, access)[0]
	t.responder.complete(t.T, 1, wcBind)
	return key
}

// lend binds a new window, and has the requester write, read and change words through it.
func (t *traffic) lend(kind uint64) (key uint64) {
	t.responder.call(t.T, "window", kind)
	key = t.bind(windowBytes, remoteWrite|remoteRead|remoteAtomic)
	defer func(ofRegion uint64) { t.responder.rkey = ofRegion }(t.responder.rkey)
	t.responder.rkey, t.used = key, windowStart
	t.add(wrWrite, 1, 3000)
	t.addAtomics()
	t.add(wrRead, 1, 3000)
	t.run()
	return key
}

func (t *traffic) sendInvalidate(key, length uint64) {
	t.requests = nil
	t.add(wrSendInv, length)
	t.requests[0].immediate = key
	t.run()
}

// wantRefused shows that a key lets nothing be written any more.
func (t *traffic) wantRefused(key uint64) {
	t.requester.call(t.T, "send", 1, 0, 8, wrWrite, 0, t.responder.base+windowStart, key)
	completed := t.requester.call(t.T, "poll", patience.Milliseconds()/2)
	require.NotEmpty(t, completed, "the write did not complete")
	require.EqualValues(t, wcRemAccessErr, completed[1], "status")
	t.responder.verify(t.T)
}

// placementCases are skipped where the guest's kernel (before 6.2) or, as the requester, its rdma-core lacks the operation.
var placementCases = []trafficCase{
	{"ATOMIC WRITE", rc, mtu1024, func(t *traffic) {
		t.needs(deviceAtomicWrite, withAtomicWrite)
		for id, value := range []uint64{0x0102030405060708, 0, 1<<64 - 1} {
			offset := 4088 * uint64(id)
			t.requester.call(t.T, "atomic_write", id, t.responder.base+offset, t.responder.rkey, value)
			t.requester.complete(t.T, uint64(id), wcAtomicWrite)
			binary.NativeEndian.PutUint64(t.responder.want[offset:], value)
		}
		t.responder.verify(t.T)
	}},
	{"FLUSH", rc, mtu1024, func(t *traffic) {
		t.needs(deviceFlushGlobal, withFlush)
		for _, level := range []uint64{flushRange, flushRegion} {
			t.requests = nil
			t.add(wrWrite, 5000)
			write := t.requests[0]
			t.postRequests()
			t.requester.call(t.T, "flush", 2, t.responder.base+write.remoteOffset, t.responder.rkey, write.length, level)
			t.requester.complete(t.T, write.id, wcWrite)
			t.requester.complete(t.T, 2, wcFlush)
			t.predict(write)
			t.responder.verify(t.T)
		}
	}},
}

func (t *traffic) needs(capability, builder uint64) {
	for _, p := range []*peer{t.requester, t.responder} {
		if p.capabilities&capability == 0 {
			require.Equal(t, softRoCE, p.name, "the RTL lacks it")
			t.Skip("the guest's kernel lacks it")
		}
	}
	if t.requester.builders&builder == 0 {
		require.Equal(t, softRoCE, t.requester.name, "the C library lacks it")
		t.Skip("the guest's rdma-core cannot post it")
	}
}
