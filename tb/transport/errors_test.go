package transport

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/hca/roce"
)

// failure is a row of the error table: an RC request from a to b that must fail.
type failure struct {
	// a and b are attributes of the QPs, and before is a step that sets the scene.
	a, b, before string
	// request and receive are the keys of the post steps. A receive is posted in any case.
	request, receive string

	nak    roce.Syndrome // 0 for none
	status string
	// report is the status of b's receive, and event b's event. With either, b enters ERR.
	report, event string
}

// check also holds each side to the rules of ERR: a flush in order, signaled or
// not; a post that is flushed; and a QP that works again once it has been reset.
func (f failure) check(t *testing.T) {
	t.Run(strings.Trim(strings.Join([]string{f.a, f.b, f.before, f.request, f.receive}, " "), " "), func(t *testing.T) {
		s := newScript("qp: {timeout: 4}\nqps: [{name: a, node: a, peer: b, %s}, {name: b, node: b, %s}]", f.a, f.b)
		s.do("node: a, post: recv, id: 90").do("node: a, post: write, id: 9, size: 1500").do("node: a, expect: rdma_write, id: 9").do("wait: 5us")
		if f.before != "" {
			s.do("%s", f.before)
		}
		s.do("node: b, post: recv, id: 1, %s", cmp.Or(f.receive, "size: 4096")).do("node: b, post: recv, id: 2")
		s.do("node: a, id: 10, post: %s", f.request).do("node: a, post: write, id: 11, signaled: false, fence: true")

		s.do("node: a, expect: send, id: 10, status: %s", f.status).do("node: a, post: send, id: 12")
		s.do("node: a, expect: send, id: 11, count: 2, status: wr_flush_err").do("node: a, expect: recv, id: 90, status: wr_flush_err").do("node: a, state: err")
		if f.event != "" {
			s.do("node: b, event: %s", f.event)
		}
		if f.report != "" || f.event != "" {
			s.do("node: b, expect: recv, id: 1, status: %s", cmp.Or(f.report, "wr_flush_err")).do("node: b, post: recv, id: 3")
			s.do("node: b, expect: recv, id: 2, count: 2, status: wr_flush_err").do("node: b, state: err")
		} else {
			s.do("wait: 1ms").do("node: b, state: rts")
		}
		s.do("node: a, modify: reconnect").transfer("a", "b", "send", "size: 200", "size: 200")

		var naks, expected []roce.Syndrome
		for _, frame := range s.play(t).from(nodeB) {
			if !frame.Syndrome.IsAck() {
				naks = append(naks, frame.Syndrome)
			}
		}
		if f.nak != 0 {
			expected = append(expected, f.nak)
		}
		assert.Equal(t, expected, naks)
	})
}

func eachPair(requests, flaws []string, visit func(request, flaw string)) {
	for _, request := range requests {
		for _, flaw := range flaws {
			visit(request, flaw)
		}
	}
}

var everyFlaw = []string{"key", "range", "pd", "rights", "stale"}

func TestABadGatherList(t *testing.T) {
	eachPair([]string{"send, size: 100", "write, size: [2000, 100]"}, []string{"key", "range", "pd", "stale"}, func(request, flaw string) {
		failure{request: request + ", bad_local: " + flaw, status: "loc_prot_err"}.check(t)
	})
}

func TestABadBufferForAReadOrAtomic(t *testing.T) {
	eachPair([]string{"read, size: 100", "read, size: [2000, 100]", "fetch_add, add: 1"}, everyFlaw, func(request, flaw string) {
		failure{request: request + ", bad_local: " + flaw, status: "loc_prot_err"}.check(t)
	})
}

func TestAnAtomicNeedsEightBytes(t *testing.T) {
	failure{request: "fetch_add, size: 4", status: "loc_len_err"}.check(t)
}

func TestNoAnswer(t *testing.T) {
	failure{before: "node: a, fault: drop, count: 16", request: "send", status: "retry_exc_err"}.check(t)
	for _, state := range []string{"reset", "err", "destroy"} {
		tr := newScript("qp: {timeout: 4, retry_cnt: 2}").do("node: b, modify: %s", state).do("node: a, post: write, size: 8").
			do("node: a, expect: rdma_write, status: retry_exc_err").do("node: b, counter: drop_not_ready, value: 3").play(t)
		assert.Empty(t, tr.from(nodeB))
	}
}

func TestASendLongerThanItsReceive(t *testing.T) {
	for request, receive := range map[string]string{"send, size: 1": "size: []", "send_imm, size: 101": "size: [60, 40]", "send, size: 2049": "size: 2048"} {
		failure{request: request, receive: receive, nak: roce.NakInvalidRequest, status: "rem_inv_req_err", report: "loc_len_err"}.check(t)
	}
}

func TestABadReceiveBuffer(t *testing.T) {
	eachPair([]string{"send, size: 1100", "send_imm, size: 1100"}, everyFlaw, func(request, flaw string) {
		failure{request: request, receive: "size: [1050, 50], bad_local: " + flaw, nak: roce.NakRemoteOp, status: "rem_op_err", report: "loc_prot_err"}.check(t)
	})
}

// The runner also sees that no byte changes, even where only the last is out of range.
func TestABadRemoteKey(t *testing.T) {
	requests := []string{"write, size: 100", "write, size: 3000", "read, size: 3000", "fetch_add, add: 1", "cmp_swap", "write_imm, size: 3000"}
	eachPair(requests, everyFlaw, func(request, flaw string) {
		failure{request: request + ", bad_remote: " + flaw, nak: roce.NakRemoteAccess, status: "rem_access_err", event: "qp_access_err"}.check(t)
	})
}

func TestABadRemoteKeyWithImmediate(t *testing.T) {
	for _, flaw := range everyFlaw {
		failure{request: "write_imm, size: 100, bad_remote: " + flaw, nak: roce.NakRemoteAccess, status: "rem_access_err", report: "loc_access_err"}.check(t)
	}
}

func TestBothKeysBad(t *testing.T) {
	const keys = ", size: 8, bad_local: key, bad_remote: key"
	failure{request: "write" + keys, status: "loc_prot_err"}.check(t)
	for _, op := range []string{"read", "fetch_add"} {
		failure{request: op + keys, nak: roce.NakRemoteAccess, status: "rem_access_err", event: "qp_access_err"}.check(t)
	}
}

func TestAnOperationThatTheQPForbids(t *testing.T) {
	for right, requests := range map[string][]string{"remote_write": {"write, size: 8", "write"}, "remote_read": {"read, size: 8", "read"}, "remote_atomic": {"cmp_swap"}} {
		for _, request := range requests {
			tr := newScript("qp: {%s: false}", right).do("node: a, post: %s", request).
				do("node: a, expect: send, status: rem_inv_req_err").do("node: b, event: qp_access_err").do("node: b, state: err").play(t)
			assert.Equal(t, []string{"NAK 0x61 0"}, tr.briefs(nodeB))
		}
	}
}

func TestAMisalignedAtomic(t *testing.T) {
	for _, request := range []string{"fetch_add, remote_align: 4", "cmp_swap, remote_align: 1, bad_remote: key"} {
		failure{request: request, nak: roce.NakInvalidRequest, status: "rem_inv_req_err", event: "qp_access_err"}.check(t)
	}
}

func TestTooManyReads(t *testing.T) {
	failure{b: "max_dest_rd_atomic: 0", request: "read, size: 8", nak: roce.NakInvalidRequest, status: "rem_inv_req_err", event: "qp_access_err"}.check(t)
	failure{a: "max_rd_atomic: 0", request: "read, size: 8", status: "loc_qp_op_err"}.check(t)

	p := newPeer(t, driver.RC, func(a *driver.Attr) { a.MaxDestRdAtomic = 2 })
	read := func(psn roce.PSN) roce.Frame { return p.request(roce.ReadRequest, psn, 8, nil) }
	frames := p.send(read(100), read(101), read(102))
	assert.Equal(t, "NAK 0x61 102", brief(frames[len(frames)-1]))
	p.wantEvent(driver.EventQPAccessErr)
}

func TestPeersWithDifferentMTUs(t *testing.T) {
	tr := newScript("qps: [{name: a, node: a, peer: b, mtu: 2048}, {name: b, node: b, mtu: 1024}]").
		do("node: b, post: recv, size: 2048").do("node: a, post: send, size: 2048").
		do("node: a, expect: send, status: rem_inv_req_err").do("node: a, state: err").do("node: b, state: err").do("settle: true").play(t)
	assert.Equal(t, []string{"NAK 0x61 0"}, tr.briefs(nodeB))
}

// packet is a request in a table: its opcode, its RETH length and its payload's.
type packet struct {
	op              roce.Opcode
	length, payload int
}

// refused checks that the last packet of each list draws an invalid-request NAK.
func refused(t *testing.T, event driver.EventKind, lists ...[]packet) {
	p := startPeer(t, nodeA)
	for _, packets := range lists {
		p.newQP(driver.RC)
		p.postRecv(1, 4*mtu)
		var frames []roce.Frame
		for i, k := range packets {
			frames = append(frames, p.request(k.op, roce.PSN(100+i), k.length, pattern(k.payload)))
		}
		t.Log(packets)
		p.want(p.send(frames...), fmt.Sprintf("NAK 0x61 %d", 99+len(frames)))
		p.wantState(driver.Err)
		// A receive that a SEND has taken can carry the error in place of the event.
		if wcs := take(t, p.RecvCQ); assert.Len(t, wcs, 1) && (wcs[0].Status == driver.WRFlushErr || !packets[0].op.IsSend()) {
			assert.Equal(t, driver.WRFlushErr, wcs[0].Status)
			p.wantEvent(event)
		} else {
			assert.Error(t, wcs[0].Err())
		}
	}
}

func TestAnUnknownOpcodeOrOneOutOfOrder(t *testing.T) {
	refused(t, driver.EventQPReqErr,
		[]packet{{op: 0x15}}, []packet{{op: 0x1f, payload: 8}},
		[]packet{{roce.SendMiddle, 0, mtu}}, []packet{{roce.SendLast, 0, 1}}, []packet{{roce.WriteLastImm, 0, 1}},
		[]packet{{roce.SendFirst, 0, mtu}, {roce.SendOnly, 0, 1}},
		[]packet{{roce.SendFirst, 0, mtu}, {roce.WriteLast, 0, 1}},
		[]packet{{roce.WriteFirst, 2 * mtu, mtu}, {roce.SendLast, 0, mtu}},
		[]packet{{roce.WriteFirst, 2 * mtu, mtu}, {roce.ReadRequest, 1, 0}})
}

func TestSendWithInvalidateIsRefused(t *testing.T) {
	refused(t, driver.EventQPReqErr, []packet{{roce.SendOnlyInvalidate, 0, 8}}, []packet{{roce.SendFirst, 0, mtu}, {roce.SendLastInvalidate, 0, 8}})
}

func TestABadPacketLength(t *testing.T) {
	refused(t, driver.EventQPAccessErr,
		[]packet{{roce.SendFirst, 0, mtu - 4}}, []packet{{roce.SendOnly, 0, mtu + 1}},
		[]packet{{roce.SendFirst, 0, mtu}, {roce.SendMiddle, 0, 8}},
		[]packet{{roce.SendFirst, 0, mtu}, {roce.SendLast, 0, 0}},
		[]packet{{roce.WriteOnly, 8, 9}}, []packet{{roce.WriteOnly, 9, 8}}, []packet{{roce.WriteOnly, 0, 4}},
		[]packet{{roce.WriteFirst, mtu - 1, mtu}},
		[]packet{{roce.WriteFirst, mtu + 8, mtu}, {roce.WriteMiddle, 0, mtu}},
		[]packet{{roce.WriteFirst, mtu + 8, mtu}, {roce.WriteLast, 0, 7}},
		[]packet{{roce.WriteFirst, mtu + 8, mtu}, {roce.WriteLast, 0, 9}},
		[]packet{{roce.ReadRequest, 8, 4}}, []packet{{roce.FetchAdd, 0, 4}})
}

func TestAResponseOfTheWrongKind(t *testing.T) {
	p := startPeer(t, nodeA)
	for _, c := range []struct {
		op     driver.Op
		answer roce.Frame
	}{
		{driver.Write, response(roce.ReadResponseOnly, 100, pattern(8))},
		{driver.Send, response(roce.AtomicAcknowledge, 100, nil)},
		{driver.Read, response(roce.AtomicAcknowledge, 100, nil)},
		{driver.FetchAdd, response(roce.ReadResponseOnly, 100, pattern(8))},
		{driver.Read, response(roce.ReadResponseOnly, 100, pattern(9))},
		{driver.Read, response(roce.ReadResponseOnly, 100, pattern(7))},
	} {
		t.Log(c.op, "answered by", c.answer)
		p.newQP(driver.RC)
		assert.Len(t, p.post(p.wr(c.op, 8), p.wr(driver.Send, 1)), 2)
		p.want(p.send(c.answer))
		p.wantStatuses(p.SendCQ, driver.BadRespErr, driver.WRFlushErr)
		p.wantState(driver.Err)
		assert.Equal(t, filled(64), p.region.Bytes()[:64])
	}
}

func TestACorruptSendWQE(t *testing.T) {
	eachPair([]string{"send, size: 100", "write, size: 8, inline: true", "read, size: 100"}, []string{"opcode", "index", "sge_count", "inline"}, func(request, field string) {
		failure{request: request + ", corrupt: " + field, status: "loc_qp_op_err"}.check(t)
	})
}

func TestACorruptReceiveWQE(t *testing.T) {
	for _, field := range []string{"opcode", "index", "sge_count", "inline"} {
		failure{request: "send, size: 100", receive: "size: 100, corrupt: " + field, nak: roce.NakRemoteOp, status: "rem_op_err", report: "loc_qp_op_err"}.check(t)
	}
}

func TestABusErrorAtTheRequester(t *testing.T) {
	for before, f := range map[string]failure{
		"send_wqe":              {request: "send, size: [1, 2, 3, 4]", status: "loc_qp_op_err"}, // too long to be pushed
		"payload_read":          {request: "send, size: 100", status: "loc_prot_err"},
		"payload_read, skip: 1": {request: "write, size: 3000", status: "loc_prot_err"},
		"recv_wqe":              {request: "read, size: 100", status: "loc_qp_op_err"},
		"payload_write":         {request: "read, size: 3000", status: "loc_prot_err"},
	} {
		f.before = "node: a, dma: error, on: " + before
		f.check(t)
	}
}

// The other beats, and the data of that one, are good.
func TestABusErrorInOneBeat(t *testing.T) {
	for _, at := range []string{"0", "70", "4095"} {
		before := "node: a, dma: error, byte: " + at + ", on: "
		failure{before: before + "payload_read", request: "send, size: 200", status: "loc_prot_err"}.check(t)
		if at == "4095" {
			continue // The burst's last beat may belong to the next WQE.
		}
		failure{before: before + "send_wqe", request: "send, size: [1, 2, 3, 4]", status: "loc_qp_op_err"}.check(t)
		failure{a: "max_inline: 100", before: before + "send_wqe", request: "send, size: 100, inline: true", status: "loc_qp_op_err"}.check(t)
		failure{before: before + "recv_wqe", request: "read, size: [1, 2, 3, 4]", status: "loc_qp_op_err"}.check(t)
	}
}

// The responder has mostly acknowledged a packet when its write fails, so here
// the requester's status is not laid down. It must get one, and the target must be told.
func TestABusErrorAtTheResponder(t *testing.T) {
	for _, c := range [][2]string{
		{"recv_wqe", "send, size: 100"}, {"payload_write", "send, size: 3000"}, {"payload_write", "write, size: 3000"},
		{"payload_write", "write_imm, size: 100"}, {"payload_write", "write, size: 100, level: delivery"}, {"payload_write", "fetch_add"},
		{"payload_read", "read, size: 100"}, {"payload_read, skip: 1", "read, size: 3000"}, {"atomic_read", "fetch_add"}, {"cqe_write", "send, size: 8"},
	} {
		t.Run(c[0]+" "+c[1], func(t *testing.T) {
			op, _, _ := strings.Cut(c[1], ",")
			s := newScript("qp: {timeout: 4}\nqps: [{name: a, node: a, peer: b}, {name: b, node: b}, {name: c, node: a, peer: d}, {name: d, node: b}]").
				do("node: b, dma: error, on: %s", c[0]).do("node: b, post: recv, size: 4096").do("node: a, post: %s", c[1]).
				do("node: b, state: err").do("node: b, counter: bus_errors, value: 1").do("settle: true")
			if c[0] == "cqe_write" {
				s.do("node: b, event: cq_error")
			}
			if op != "send" && op != "write_imm" || c[0] == "cqe_write" {
				s.do("node: b, event: qp_fatal")
			}
			s.transfer("c", "d", "send", "size: 3000", "size: 3000")

			statuses := map[string][]driver.Status{}
			for _, done := range s.play(t).Completions {
				statuses[done.QP] = append(statuses[done.QP], done.Status)
			}
			assert.NotContains(t, statuses["b"], driver.Success)
			assert.Len(t, statuses["a"], 1)
			if op == "read" || op == "fetch_add" || strings.HasSuffix(c[1], "delivery") {
				assert.NotContains(t, statuses["a"], driver.Success)
			}
		})
	}
}
