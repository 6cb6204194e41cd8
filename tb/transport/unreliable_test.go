package transport

import (
	"slices"
	"testing"

	"github.com/gopacket/gopacket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/tb"
)

func TestUnreliableSendsCompleteOnceSent(t *testing.T) {
	for _, service := range []string{"uc", "ud"} {
		tr := newScript("qp: {type: %s, timeout: 1}\nlink: {drop: 1}", service).
			do("node: a, post: send, id: 1, size: 100, count: 3").do("node: a, expect: send, id: 1, count: 3").play(t)
		assert.Len(t, tr.frames, 3)
	}
}

func TestASendErrorOnUCOrUDStopsOnlyTheSendQueue(t *testing.T) {
	for _, c := range [][3]string{
		{"uc", "read, size: 8", "loc_qp_op_err"}, {"uc", "fetch_add", "loc_qp_op_err"}, {"uc", "write, level: delivery", "loc_qp_op_err"},
		{"uc", "send, size: 8, bad_local: key", "loc_prot_err"},
		{"ud", "write, size: 8", "loc_qp_op_err"}, {"ud", "send, size: 1025", "loc_len_err"},
	} {
		t.Run(c[0]+" "+c[1], func(t *testing.T) {
			s := newScript("qp: {type: %s}", c[0]).
				do("node: a, post: recv, id: 1, size: 100").do("node: b, post: recv, id: 2, size: 2000").
				do("node: a, id: 10, post: %s", c[1]).do("node: a, post: send, id: 11, signaled: false").
				do("node: a, expect: send, id: 10, status: %s", c[2]).do("node: a, expect: send, id: 11, status: wr_flush_err").do("node: a, state: sqe").
				do("node: b, post: send, size: 60").do("node: b, expect: send").do("node: a, expect: recv, id: 1").
				do("node: a, modify: rts").do("node: a, post: send, size: 60").do("node: a, expect: send").do("node: b, expect: recv, id: 2")
			assert.Len(t, s.play(t).from(nodeA), 1)
		})
	}
}

func TestAFaultyReceiveFailsAUCOrUDQP(t *testing.T) {
	for _, service := range []string{"uc", "ud"} {
		newScript("qp: {type: %s}", service).
			do("node: b, post: recv, id: 1, size: 200, bad_local: key").do("node: b, post: recv, id: 2, size: 200").
			do("node: a, post: send, size: 100").do("node: a, expect: send").
			do("node: b, expect: recv, id: 1, status: loc_prot_err").do("node: b, expect: recv, id: 2, status: wr_flush_err").
			do("node: b, state: err").do("node: a, state: rts").play(t)
	}
}

func TestUCGivesUpAMessageAfterAGap(t *testing.T) {
	for _, op := range []string{"send", "write_imm"} {
		s := newScript("qp: {type: uc, mtu: 256}")
		for lost := range 4 {
			s.do("node: b, post: recv, id: %d, size: 1000", lost).do("node: a, fault: drop, skip: %d", lost).
				do("node: a, post: %s, size: 1000", op).do("node: a, post: send, size: 300").
				do("node: b, expect: recv, id: %d, size: 300", lost).do("node: a, expect: %s", completionOf[op]).do("node: a, expect: send")
		}
		assert.Empty(t, s.do("node: b, counter: drop_sequence, value: 6").play(t).from(nodeB))
	}
}

func TestUCResynchronisesAtAnyPSN(t *testing.T) {
	p := newPeer(t, driver.UC)
	packet := func(op roce.Opcode, psn roce.PSN, payload []byte) roce.Frame {
		return p.request(roce.UC|op, psn, 0, payload)
	}
	first, second := p.postRecv(1, 2*mtu), p.postRecv(2, 2*mtu)
	// A Last of another kind ends the message, and the next one takes its receive from the start.
	p.want(p.send(packet(roce.SendFirst, 5000, pattern(mtu)), packet(roce.WriteLast, 5001, pattern(4)), packet(roce.SendLast, 5002, pattern(4))))
	p.wantStatuses(p.RecvCQ)
	p.want(p.send(packet(roce.SendOnly, 7, make([]byte, 4)), packet(roce.SendFirst, 1<<23, pattern(mtu)), packet(roce.SendLast, 1<<23+1, pattern(1))))

	wcs := p.wantStatuses(p.RecvCQ, driver.Success, driver.Success)
	assert.Equal(t, []int{1, 4, 2, mtu + 1}, []int{int(wcs[0].ID), wcs[0].Len, int(wcs[1].ID), wcs[1].Len})
	assert.Equal(t, holding(2*mtu, 0, append(make([]byte, 4), pattern(mtu)[4:]...)), first)
	assert.Equal(t, holding(2*mtu, 0, append(pattern(mtu), 0)), second)
}

func TestUCDropsWhatItCannotTake(t *testing.T) {
	for _, c := range []struct{ attrs, request, counter string }{
		{"", "write, size: 2000, bad_remote: key", "drop_invalid"},
		{"", "write_imm, size: 100, bad_remote: range", "drop_invalid"},
		{"", "write, size: 100, bad_remote: rights", "drop_invalid"},
		{"remote_write: false", "write, size: 100", "drop_invalid"},
		{"", "send, size: 101", "drop_invalid"},
	} {
		t.Run(c.attrs+c.request, func(t *testing.T) {
			tr := newScript("qp: {type: uc, %s}", c.attrs).do("node: b, post: recv, id: 1, size: 100").
				do("node: a, post: %s", c.request).do("node: b, counter: %s, at_least: 1", c.counter).do("settle: true").
				do("node: a, post: send, size: 100").do("node: a, expect: send").do("node: b, expect: recv, id: 1, size: 100").do("node: b, state: rts").play(t)
			assert.Empty(t, tr.from(nodeB))
		})
	}
}

func TestUCAndUDDropWithoutAReceive(t *testing.T) {
	for _, c := range [][2]string{{"uc", "send"}, {"uc", "write_imm"}, {"ud", "send_imm"}} {
		s := newScript("qp: {type: %s}", c[0]).do("node: a, post: %s, size: 10", c[1]).do("node: a, expect: %s", completionOf[c[1]]).
			do("node: b, counter: drop_no_receive, value: 1")
		s.transfer("a", "b", c[1], "size: 20", "size: 60")
		assert.Empty(t, s.play(t).from(nodeB))
	}
}

func TestQKeys(t *testing.T) {
	tr := newScript(`qp: {type: ud}
qps: [{name: a, node: a, qkey: 0x1111}, {name: same, node: b, qkey: 0x1111}, {name: other, node: b, qkey: 0x2222}]`).
		do("qp: same, post: recv, size: 100").do("qp: other, post: recv, size: 100").
		do("qp: a, post: send, to: other, size: 1, qkey: 0x1111").
		do("qp: a, post: send, to: other, size: 2, qkey: 0x80002222").
		do("qp: a, post: send, to: same, size: 3, qkey: 0x80002222").
		do("qp: a, post: send, to: other, size: 4").
		do("qp: a, expect: send, count: 4").do("qp: same, expect: recv, size: 43").do("qp: other, expect: recv, size: 44").
		do("node: b, counter: drop_mismatch, value: 2").play(t)
	for i, qkey := range []uint32{0x1111, 0x1111, 0x1111, 0x2222} {
		assert.Equal(t, qkey, tr.frames[i].QKey)
	}
}

func TestUDIgnoresPSNsAndTakesAnySender(t *testing.T) {
	p := newPeer(t, driver.UD)
	for i, psn := range []roce.PSN{9, 9, 1 << 23, 3} {
		p.postRecv(uint64(i), 100)
		p.want(p.send(roce.Frame{Opcode: roce.UD | roce.SendOnly, PSN: psn, QKey: driver.DefaultAttr().QKey, SrcQP: 0xabcd00 + uint32(i), SrcIP: stranger}))
		assert.EqualValues(t, 0xabcd00+i, p.wantStatuses(p.RecvCQ, driver.Success)[0].SrcQPN)
	}
}

// Stale bytes at the start of a reused buffer once made IPv4 datagrams look like IPv6.
func TestTheUDHeaderArea(t *testing.T) {
	a, b := tb.ConnectedPair(t, tb.WithQP(driver.QPConfig{Type: driver.UD}))
	source, buffer := a.Buffer(pattern(101)), b.Buffer(slices.Repeat([]byte{0x60}, 140))
	require.NoError(t, b.QP.PostRecv(driver.RecvWR{ID: 1, Local: buffer.SGEs()}))
	for _, size := range []int{101, 100} {
		require.NoError(t, a.QP.PostSend(driver.SendWR{Local: []driver.SGE{source.SGE(0, size)}, To: a.To(b)}))
		wc, err := a.SendCQ.Wait(t.Context())
		require.NoError(t, err)
		require.NoError(t, wc.Err())
	}

	wc, err := b.RecvCQ.Wait(t.Context())
	require.NoError(t, err)
	assert.Equal(t, driver.WC{ID: 1, Op: driver.Recv, Len: 140, QPN: b.QP.Number(), SrcQPN: a.QP.Number(), HasGRH: true, Time: wc.Time}, wc)
	area := buffer.Bytes()
	assert.Equal(t, append(make([]byte, 20), 0x45), area[:21])
	assert.Zero(t, gopacket.FoldChecksum(gopacket.ComputeChecksum(area[20:40], 0)))
	assert.Equal(t, slices.Concat(a.Device.Address().IP.AsSlice(), b.Device.Address().IP.AsSlice(), pattern(100)), area[32:])
	attr, err := b.QP.Query()
	require.NoError(t, err)
	assert.Equal(t, driver.RTS, attr.State)
}
