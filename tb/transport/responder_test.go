package transport

import (
	"encoding/binary"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/hca/roce"
)

func (p *peer) write(psn roce.PSN, data []byte) roce.Frame {
	return p.request(roce.WriteOnly, psn, len(data), data)
}

func (p *peer) fetchAdd(psn roce.PSN, add uint64) roce.Frame {
	f := p.request(roce.FetchAdd, psn, 0, nil)
	f.SwapAdd = add
	return f
}

func (p *peer) word() uint64 { return binary.LittleEndian.Uint64(p.region.Bytes()) }

func TestAGapDrawsOneNAK(t *testing.T) {
	p := newPeer(t, driver.RC)
	p.want(p.send(p.write(101, []byte{1}), p.write(102, []byte{2})), "NAK 0x60 100")
	p.want(p.send(p.write(103, []byte{3})))
	assert.Equal(t, filled(1), p.region.Bytes()[:1])
	assert.EqualValues(t, 3, p.counter(driver.DropSequence))

	p.want(p.send(p.write(100, nil)), "ACK 100")
	p.want(p.send(p.write(102, nil)), "NAK 0x60 101")
	assert.EqualValues(t, 2, p.counter(driver.TxSequenceNAKs))
}

func TestHalfOfAllPSNsAreDuplicates(t *testing.T) {
	p := newPeer(t, driver.RC)
	expected := roce.PSN(firstPSN)
	p.want(p.send(p.write(expected.Add(-1<<23), nil)), "ACK 99")
	p.want(p.send(p.write(expected.Add(1<<23-1), nil)), "NAK 0x60 100")
}

func TestSilenceAfterAnRNRNAK(t *testing.T) {
	p := newPeer(t, driver.RC)
	p.want(p.send(p.request(roce.SendFirst, 100, 0, pattern(mtu)), p.request(roce.SendLast, 101, 0, pattern(1)), p.write(102, nil)), "NAK 0x2c 100")
}

func TestADuplicateSendOrWriteIsOnlyAcknowledged(t *testing.T) {
	p := newPeer(t, driver.RC)
	received, spare := p.postRecv(1, 8), p.postRecv(2, 8)
	send, write := p.request(roce.SendOnly, 100, 0, pattern(8)), p.write(101, pattern(8))
	p.want(p.send(send), "ACK 100")
	p.want(p.send(write), "ACK 101")
	copy(received, filled(8))
	copy(p.region.Bytes(), filled(8))

	for _, duplicate := range []roce.Frame{send, write} {
		assert.EqualValues(t, 2, p.want(p.send(duplicate), "ACK 101")[0].MSN)
	}
	p.wantStatuses(p.RecvCQ, driver.Success)
	assert.Equal(t, filled(24), slices.Concat(received, spare, p.region.Bytes()[:8]))
	assert.EqualValues(t, 2, p.counter(driver.Duplicates))
}

func TestADuplicateReadReadsMemoryAgain(t *testing.T) {
	p := newPeer(t, driver.RC)
	read := p.request(roce.ReadRequest, 100, 2*mtu+1, nil)
	p.want(p.send(read), "READ Response First 100", "READ Response Middle 101", "READ Response Last 102")
	p.want(p.send(p.write(103, nil)), "ACK 103")

	data := pattern(2*mtu + 1)
	copy(p.region.Bytes(), data)
	read.PSN, read.Address, read.Length = 101, read.Address+mtu, mtu+1
	tail := p.want(p.send(read), "READ Response First 101", "READ Response Last 102")
	assert.Equal(t, data[mtu:], slices.Concat(tail[0].Payload, tail[1].Payload))
	assert.EqualValues(t, 3, p.want(p.send(p.write(104, nil)), "ACK 104")[0].MSN)
}

func TestADuplicateReadOvertakesALongResponse(t *testing.T) {
	// The first response is lost, and so is the second request when it is sent again.
	tr := newScript("qp: {mtu: 256, timeout: 4}").do("node: b, fault: drop").do("node: a, fault: drop, skip: 3").
		do("node: a, post: read, size: 8").do("node: a, post: read, size: 30000").do("node: a, expect: rdma_read, count: 2").play(t)
	again := tr.timesOf("READ Response Only 0")
	require.Len(t, again, 2)
	assert.Less(t, again[1], tr.timesOf("READ Response Last 118")[0])
}

func TestADuplicateAtomicGetsTheSavedResult(t *testing.T) {
	const record = 16
	p := newPeer(t, driver.RC)
	clear(p.region.Bytes())
	for n := range roce.PSN(record + 1) {
		require.Len(t, p.send(p.fetchAdd(100+n, 1)), 1)
	}
	for n := roce.PSN(1); n <= record; n++ {
		answer := p.send(p.fetchAdd(100+n, 1))
		require.Len(t, answer, 1)
		assert.Equal(t, []uint64{uint64(100 + n), uint64(n)}, []uint64{uint64(answer[0].PSN), answer[0].Original})
	}
	p.want(p.send(p.fetchAdd(100, 1))) // no longer on record
	assert.EqualValues(t, record+1, p.word())
	p.wantState(driver.RTS)
}

func TestResponsesLeaveInRequestOrder(t *testing.T) {
	p := newPeer(t, driver.RC)
	frames := p.want(p.send(p.request(roce.ReadRequest, 100, mtu+1, nil), p.write(102, nil), p.fetchAdd(103, 0), p.write(104, nil)),
		"READ Response First 100", "READ Response Last 101", "ACK 102", "Atomic Acknowledge 103", "ACK 104")
	for i, msn := range []uint32{1, 1, 2, 3, 4} {
		assert.Equal(t, msn, frames[i].MSN, brief(frames[i]))
	}
}

func TestAckReqIsAnsweredWithinAMessage(t *testing.T) {
	p := newPeer(t, driver.RC)
	first := p.request(roce.WriteFirst, 100, 2*mtu, pattern(mtu))
	first.AckReq = true
	assert.Zero(t, p.want(p.send(first), "ACK 100")[0].MSN)
}

func TestAReadOrAtomicSeesTheWritesBeforeIt(t *testing.T) {
	newScript("host: {stalls: 0.3}").
		do("node: b, dma: delay, on: payload_write, delay: 30us").
		do("node: a, post: write, size: 3000, target: x").do("node: a, post: read, size: 3000, target: x").
		do("node: a, expect: rdma_write").do("node: a, expect: rdma_read").
		do("node: b, dma: delay, on: payload_write, delay: 30us").
		do("node: a, post: write, size: 8, target: x").do("node: a, post: fetch_add, add: 1, target: x").
		do("node: a, expect: rdma_write").do("node: a, expect: fetch_add").play(t)
}

func TestZeroLengthNeedsNoKey(t *testing.T) {
	s := newScript("")
	for _, op := range []string{"write", "write_imm", "read"} {
		s.transfer("a", "b", op, "bad_remote: key", "")
	}
	s.transfer("a", "b", "send", "", "")
	s.transfer("a", "b", "send", "size: [0, 5, 0], bad_local: key", "size: [2, 0, 3, 0], bad_local: stale")
	assert.Equal(t, []string{"WRITE Only 0", "WRITE Only with Immediate 1", "READ Request 2", "SEND Only 3", "SEND Only 4"}, s.play(t).briefs(nodeA))
}

// toRTR takes a fresh QP as far as RTR, and returns its attributes.
func (p *peer) toRTR() driver.Attr {
	p.t.Helper()
	attr := p.toInit()
	attr.State, attr.Dest, attr.DestQPN, attr.RQPSN = driver.RTR, p.far.Address, peerQPN, firstPSN
	require.NoError(p.t, p.QP.Modify(attr, driver.AttrState|driver.AttrDest|driver.AttrPathMTU|driver.AttrDestQPN|
		driver.AttrRQPSN|driver.AttrMaxDestRdAtomic|driver.AttrMinRNRTimer))
	return attr
}

func (p *peer) toInit() driver.Attr {
	p.t.Helper()
	attr := driver.DefaultAttr()
	attr.State = driver.Init
	require.NoError(p.t, p.QP.Modify(attr, driver.AttrState|driver.AttrPKeyIndex|driver.AttrPort|driver.AttrAccess))
	return attr
}

func TestOnlyReadyStatesTakePackets(t *testing.T) {
	p := startPeer(t, nodeA)
	p.End = p.NewEnd(driver.QPConfig{})
	p.want(p.send(p.write(100, nil)))
	p.toInit()
	received := p.postRecv(1, 4)
	p.want(p.send(p.write(100, nil)))

	p.toRTR()
	p.want(p.send(p.request(roce.SendOnly, 100, 0, pattern(4))), "ACK 100")
	p.wantEvent(driver.EventCommEst)
	p.wantStatuses(p.RecvCQ, driver.Success)
	assert.Equal(t, pattern(4), received)

	require.NoError(t, p.QP.SetState(driver.Err))
	p.want(p.send(p.write(101, nil)))
	assert.EqualValues(t, 3, p.counter(driver.DropNotReady))
}
