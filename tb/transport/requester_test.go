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

// farAway is where a request goes whose responder is the test.
var farAway = driver.Remote{Addr: 0x7000_0000_0000, Key: 0x1234}

func (p *peer) wr(op driver.Op, size int) driver.SendWR {
	return driver.SendWR{Op: op, Local: []driver.SGE{p.region.SGE(0, size)}, Remote: farAway}
}

func TestAcksAreCumulative(t *testing.T) {
	p := newPeer(t, driver.RC)
	require.Len(t, p.post(p.wr(driver.Send, 1), p.wr(driver.Write, mtu+1), p.wr(driver.Send, mtu+1)), 5)
	credits := ack(103) // within the last message, and with no receive credits
	credits.Syndrome = 0
	p.want(p.send(credits))
	p.wantStatuses(p.SendCQ, driver.Success, driver.Success)
	p.want(p.send(ack(104)))
	p.wantStatuses(p.SendCQ, driver.Success)
}

func TestANAKAcknowledgesWhatIsBeforeIt(t *testing.T) {
	for syndrome, status := range map[roce.Syndrome]driver.Status{
		roce.NakInvalidRequest: driver.RemInvReqErr, roce.NakRemoteAccess: driver.RemAccessErr, roce.NakRemoteOp: driver.RemOpErr,
	} {
		p := newPeer(t, driver.RC)
		require.Len(t, p.post(p.wr(driver.Send, 1), p.wr(driver.Write, mtu+1), p.wr(driver.Send, 1)), 4)
		p.want(p.send(nak(syndrome, 102)))
		p.wantStatuses(p.SendCQ, driver.Success, status, driver.WRFlushErr)
		assert.EqualValues(t, 1, p.counter(driver.RxErrorNAKs))
	}
}

func TestAResponseAcknowledgesEarlierSendsAndWrites(t *testing.T) {
	p := newPeer(t, driver.RC)
	require.Len(t, p.post(p.wr(driver.Write, 1), p.wr(driver.Read, 4), p.wr(driver.Send, 1), p.wr(driver.FetchAdd, 8)), 4)
	p.want(p.send(response(roce.ReadResponseOnly, 101, pattern(4))))
	p.wantStatuses(p.SendCQ, driver.Success, driver.Success)
	p.want(p.send(response(roce.AtomicAcknowledge, 103, nil)))
	p.wantStatuses(p.SendCQ, driver.Success, driver.Success)
}

func TestStaleResponsesAreIgnored(t *testing.T) {
	p := newPeer(t, driver.RC)
	p.want(p.post(p.wr(driver.Read, 4), p.wr(driver.Send, 1)), "READ Request 100", "SEND Only 101")
	p.want(p.send(response(roce.ReadResponseOnly, 100, pattern(4))))
	p.wantStatuses(p.SendCQ, driver.Success)

	stale := []roce.Frame{
		response(roce.ReadResponseOnly, 100, make([]byte, 4)), ack(99), nak(roce.NakSequence, 100), nak(roce.NakRemoteAccess, 100), nak(roce.RNRNak|1, 100),
		ack(102), nak(roce.NakRemoteAccess, 103), // never sent
	}
	p.want(p.send(stale...))
	p.wantStatuses(p.SendCQ)
	assert.Equal(t, pattern(4), p.region.Bytes()[:4])
	assert.EqualValues(t, len(stale), p.counter(driver.DropStale))
	p.want(p.send(ack(101)))
	p.wantStatuses(p.SendCQ, driver.Success)
}

func TestGoingBackIntoAMessage(t *testing.T) {
	p := newPeer(t, driver.RC)
	data := pattern(3*mtu + 5)
	copy(p.region.Bytes(), data)
	wr := p.wr(driver.WriteWithImm, len(data))
	wr.Imm = [4]byte{1, 2, 3, 4}
	first := p.post(wr, p.wr(driver.Send, 1))
	again := p.want(p.send(nak(roce.NakSequence, 102)), "WRITE Middle 102", "WRITE Last with Immediate 103", "SEND Only 104")
	sameFrames(t, first[2:], again)
	assert.Equal(t, []uint64{1, 3}, []uint64{p.counter(driver.RxSequenceNAKs), p.counter(driver.ResentPackets)})
}

func TestOnlyItsResponseCompletesAReadOrAtomic(t *testing.T) {
	for op, request := range map[driver.Op]string{driver.Read: "READ Request 100", driver.FetchAdd: "Fetch and Add 100"} {
		p := newPeer(t, driver.RC)
		p.want(p.post(p.wr(op, 8), p.wr(driver.Write, 1)), request, "WRITE Only 101")
		p.want(p.send(ack(101)), request, "WRITE Only 101")
		p.wantStatuses(p.SendCQ)
	}
}

func TestAReadResumesWhereItsResponsesStopped(t *testing.T) {
	// Responders differ in whether the resumed response starts afresh.
	for _, opening := range []roce.Opcode{roce.ReadResponseFirst, roce.ReadResponseMiddle} {
		p := newPeer(t, driver.RC, func(a *driver.Attr) { a.RetryCnt = 1 })
		data := pattern(4*mtu + 7)
		part := func(op roce.Opcode, n int) roce.Frame {
			return response(op, roce.PSN(100+n), data[n*mtu:min((n+1)*mtu, len(data))])
		}
		p.want(p.post(p.wr(driver.Read, len(data))), "READ Request 100")
		// Three responses show the gap, and it costs the one retry that there is.
		resumed := p.want(p.send(part(roce.ReadResponseFirst, 0), part(roce.ReadResponseMiddle, 2), part(roce.ReadResponseMiddle, 3),
			part(roce.ReadResponseLast, 4)), "READ Request 101")[0]
		assert.Equal(t, []uint64{farAway.Addr + mtu, 3*mtu + 7}, []uint64{resumed.Address, uint64(resumed.Length)})

		p.want(p.send(part(opening, 1), part(roce.ReadResponseMiddle, 2), part(roce.ReadResponseMiddle, 3), part(roce.ReadResponseLast, 4)))
		p.wantStatuses(p.SendCQ, driver.Success)
		assert.Equal(t, holding(len(data)+64, 0, data), p.region.Bytes()[:len(data)+64])
		p.want(p.post(p.wr(driver.Send, 1)), "SEND Only 105")
	}
}

// Soft-RoCE answers the packets that follow a refused one with a sequence NAK.
func TestASequenceNAKDoesNotCutAnRNRWaitShort(t *testing.T) {
	p := newPeer(t, driver.RC, func(a *driver.Attr) { a.RetryCnt = 0 })
	require.Len(t, p.post(p.wr(driver.Send, 1), p.wr(driver.Send, 1)), 2)
	refusal := nak(roce.RNRNak|12, 100)
	p.want(p.send(refusal, nak(roce.NakSequence, 100)))
	p.want(p.listen(refusal.Syndrome.RNRDelay()), "SEND Only 100", "SEND Only 101")
	p.want(p.send(ack(101)))
	p.wantStatuses(p.SendCQ, driver.Success, driver.Success)
}

func TestTheSendWindowIsBoundedAndAsksForAcks(t *testing.T) {
	for depth, window := range map[int]int{128: 128, 129: 256} {
		checkWindow(t, depth, window)
	}
}

func checkWindow(t *testing.T, depth, window int) {
	const packets = 600
	p := startPeer(t, nodeA)
	p.End = p.NewEnd(driver.QPConfig{SendDepth: depth})
	p.connect(func(a *driver.Attr) { a.PathMTU = 256 })
	frames := p.post(driver.SendWR{Op: driver.Write, Local: p.Buffer(make([]byte, packets*256)).SGEs(), Remote: farAway})
	require.Len(t, frames, window)
	// Like Soft-RoCE, this responder answers only where it is asked to.
	for acked := 0; acked < packets; {
		asked := slices.IndexFunc(frames[acked:], func(f roce.Frame) bool { return f.AckReq })
		require.GreaterOrEqual(t, asked, 0, "no packet in the window asks for an ACK")
		acked += asked + 1
		frames = append(frames, p.send(ack(frames[acked-1].PSN))...)
		require.LessOrEqual(t, len(frames)-acked, window)
	}
	assert.Len(t, frames, packets)
	p.wantStatuses(p.SendCQ, driver.Success)
}

func TestMaxRdAtomicHoldsRequestsBack(t *testing.T) {
	p := newPeer(t, driver.RC, func(a *driver.Attr) { a.MaxRdAtomic = 2 })
	p.want(p.post(p.wr(driver.Read, mtu+1), p.wr(driver.FetchAdd, 8), p.wr(driver.Write, 1), p.wr(driver.Read, 1), p.wr(driver.Send, 1)),
		"READ Request 100", "Fetch and Add 102", "WRITE Only 103")
	p.want(p.send(response(roce.ReadResponseFirst, 100, pattern(mtu))))
	p.want(p.send(response(roce.ReadResponseLast, 101, pattern(1))), "READ Request 104", "SEND Only 105")
}

func TestAFenceWaitsForEarlierReadsAndAtomics(t *testing.T) {
	p := newPeer(t, driver.RC)
	fenced := p.wr(driver.Write, 8)
	fenced.Fence = true
	p.want(p.post(p.wr(driver.Read, 4), p.wr(driver.FetchAdd, 8), fenced), "READ Request 100", "Fetch and Add 101")
	p.want(p.send(response(roce.ReadResponseOnly, 100, pattern(4))))
	answer := response(roce.AtomicAcknowledge, 101, nil)
	answer.Original = 0x0102030405060708
	// The fenced write sends the very buffer that the atomic has filled.
	assert.Equal(t, answer.Original, binary.LittleEndian.Uint64(p.want(p.send(answer), "WRITE Only 102")[0].Payload))
}

func TestOnlySignaledSuccessesComplete(t *testing.T) {
	s := newScript("qp: {depth: 8}").do("node: b, post: recv, size: 8, count: 4")
	for round := range 4 {
		s.do("node: a, post: write, size: 100, signaled: false, count: 5").do("node: a, post: read, size: 100, signaled: false").
			do("node: a, post: send, size: 8, signaled: false").do("node: a, post: write, id: %d", round)
	}
	s.do("node: a, expect: rdma_write, id: 0, count: 4").do("node: b, expect: recv, count: 4").play(t)
}

func TestSolicitedGoesOnTheLastPacketThatCompletesAReceive(t *testing.T) {
	s := newScript("")
	for _, op := range []string{"send", "write_imm", "write", "read"} {
		s.transfer("a", "b", op, "size: 1025, solicited: true", "size: 1025")
	}
	var solicited []string
	for _, f := range s.play(t).frames {
		if f.Solicited {
			solicited = append(solicited, brief(f.Frame))
		}
	}
	assert.Equal(t, []string{"SEND Last 1", "WRITE Last with Immediate 3"}, solicited)
}

func TestAtomicsInHostOrderAndOnlyOnce(t *testing.T) {
	p := newPeer(t, driver.RC)
	binary.LittleEndian.PutUint64(p.region.Bytes(), 516)
	swap := p.request(roce.CompareSwap, 100, 0, nil)
	swap.Compare, swap.SwapAdd = 516, 7
	assert.EqualValues(t, 516, p.want(p.send(swap), "Atomic Acknowledge 100")[0].Original)
	assert.EqualValues(t, 7, p.word())

	newScript("qp: {timeout: 4}").
		do("node: a, post: fetch_add, target: x, add: 516").do("node: a, expect: fetch_add, value: 0").
		do("node: a, post: cmp_swap, target: x, compare: 516, swap: 7").do("node: a, expect: cmp_swap, value: 516").
		do("node: a, post: cmp_swap, target: x, compare: 516, swap: 9").do("node: a, expect: cmp_swap, value: 7").
		do("node: b, fault: drop").
		do("node: a, post: fetch_add, target: x, add: 1").do("node: a, expect: fetch_add, value: 7").
		do("node: b, counter: duplicates, value: 1").
		do("node: a, post: fetch_add, target: x, add: 0").do("node: a, expect: fetch_add, value: 8").
		do("node: a, post: fetch_add, add: 1, remote_align: 4").do("node: a, expect: fetch_add, status: rem_inv_req_err").
		do("node: a, state: err").do("node: b, state: err").play(t)
}

func TestAtomicsOfSeveralQPsAreSerialised(t *testing.T) {
	const each = 40
	s := newScript(`host: {stalls: 0.3}
nodes: [a, b, c]
qps: [{name: a, node: a, peer: ba}, {name: ba, node: b}, {name: c, node: c, peer: bc}, {name: bc, node: b}, {name: b, node: b, peer: bb}, {name: bb, node: b}]`)
	for _, qp := range []string{"a", "b", "c"} {
		s.do("qp: %s, post: fetch_add, target: x, add: 1, count: %d", qp, each).finally("qp: %s, expect: fetch_add, count: %d", qp, each)
	}
	fetched := map[uint64]bool{}
	for _, c := range s.play(t).Completions {
		assert.Less(t, c.Value, uint64(3*each))
		fetched[c.Value] = true
	}
	assert.Len(t, fetched, 3*each)
}

func TestLoopbackStaysOffTheWire(t *testing.T) {
	for service, ops := range map[string][]string{
		"rc": {"send_imm", "write_imm", "read", "fetch_add"}, "uc": {"send", "write_imm"}, "ud": {"send_imm"},
	} {
		s := newScript("nodes: [a]\nhost: {stalls: 0.2}\nqp: {type: %s}\nqps: [{name: x, node: a, peer: y}, {name: y, node: a}]", service)
		for _, op := range slices.Repeat(ops, 8) {
			size := map[bool]string{false: "size: 5000", true: "size: 8"}[op == "fetch_add" || service == "ud"]
			s.transfer("x", "y", op, size, "size: 5000")
			s.transfer("y", "x", op, size, "size: 5000")
		}
		assert.Empty(t, s.play(t).frames)
	}
}

func TestOnlyAnAcknowledgeMayCarryANAK(t *testing.T) {
	p := newPeer(t, driver.RC)
	for _, syndrome := range []roce.Syndrome{roce.RNRNak | 1, 0x40, roce.NakSequence, roce.NakRemoteAccess, 0x9f} {
		for _, c := range []struct {
			wr        driver.SendWR
			responses []roce.Frame
		}{
			{p.wr(driver.Read, 4), []roce.Frame{response(roce.ReadResponseOnly, 101, pattern(4))}},
			{p.wr(driver.Read, 0), []roce.Frame{response(roce.ReadResponseOnly, 101, nil)}},
			{p.wr(driver.Read, mtu+1), []roce.Frame{response(roce.ReadResponseFirst, 101, pattern(mtu))}},
			{p.wr(driver.Read, mtu+1), []roce.Frame{response(roce.ReadResponseFirst, 101, filled(mtu)), response(roce.ReadResponseLast, 102, pattern(1))}},
			{p.wr(driver.FetchAdd, 8), []roce.Frame{response(roce.AtomicAcknowledge, 101, nil)}},
		} {
			p.newQP(driver.RC)
			require.Len(t, p.post(p.wr(driver.Write, 1), c.wr), 2)
			c.responses[len(c.responses)-1].Syndrome = syndrome
			p.want(p.send(c.responses...))
			p.wantStatuses(p.SendCQ, driver.Success, driver.BadRespErr)
			require.Equal(t, filled(2*mtu), p.region.Bytes()[:2*mtu])
		}
	}
}
