package transport

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/hca/roce"
)

// assertSpacing checks that each time follows the last by at least least, and at most four times that.
func assertSpacing(t *testing.T, times []time.Duration, least time.Duration) {
	t.Helper()
	for i := 1; i < len(times); i++ {
		gap := times[i] - times[i-1]
		assert.True(t, least <= gap && gap <= 4*least, "a gap of %v, where the timer is %v", gap, least)
	}
}

func TestRetryCountAndAckTimeout(t *testing.T) {
	for retries, timeout := range map[int]uint8{0: 2, 3: 8, 7: 18} {
		tr := newScript("qp: {psn: 100, retry_cnt: %d, timeout: %d}\nlink: {drop: 1}", retries, timeout).
			do("node: a, post: send, id: 1, size: 8, count: 2").
			do("node: a, expect: send, id: 1, status: retry_exc_err").
			do("node: a, expect: send, id: 2, status: wr_flush_err").
			do("node: a, counter: timeouts, value: %d", retries+1).
			do("node: a, counter: resent_packets, value: %d", 2*retries).
			do("node: a, state: err").do("node: b, state: rts").play(t)
		times := tr.timesOf("SEND Only 100")
		assert.Len(t, times, retries+1)
		assertSpacing(t, times, roce.AckTimeout(timeout))
	}
}

func TestRetryCountMustFitItsField(t *testing.T) {
	p := startPeer(t, nodeA)
	p.End = p.NewEnd(driver.QPConfig{})
	attr := p.toRTR()
	attr.State, attr.RetryCnt = driver.RTS, 20
	err := p.QP.Modify(attr, driver.AttrState|driver.AttrSQPSN|driver.AttrTimeout|driver.AttrRetryCnt|driver.AttrRNRRetry|driver.AttrMaxRdAtomic)
	assert.ErrorIs(t, err, driver.ErrInvalid)
	assert.ErrorContains(t, err, "20")
	p.wantState(driver.RTR)
}

func TestTimeoutZeroNeverFires(t *testing.T) {
	p := newPeer(t, driver.RC, func(a *driver.Attr) { a.Timeout = 0 })
	p.want(p.post(driver.SendWR{}), "SEND Only 100")
	p.want(p.listen(10 * time.Hour))
	p.want(p.send(ack(100)))
	p.wantStatuses(p.SendCQ, driver.Success)
}

func TestProgressRestartsTheTimerAndReloadsTheCounts(t *testing.T) {
	const timeout = 8
	period := roce.AckTimeout(timeout)
	p := newPeer(t, driver.RC, func(a *driver.Attr) { a.Timeout, a.RetryCnt, a.RNRRetry = timeout, 1, 1 })
	require.Len(t, p.post(make([]driver.SendWR, 8)...), 8)
	for psn := range roce.PSN(5) {
		p.want(p.listen(period * 3 / 4))
		p.want(p.send(ack(100 + psn)))
	}
	for psn := roce.PSN(105); psn < 108; psn++ {
		assert.Len(t, p.send(nak(roce.RNRNak|1, psn)), int(108-psn))
		assert.Len(t, p.send(nak(roce.NakSequence, psn)), int(108-psn))
		p.want(p.send(ack(psn)))
	}
	assert.Len(t, take(t, p.SendCQ), 8)
	p.wantState(driver.RTS)
}

func TestRNROnTheLastPacketOfAWriteWithImmediate(t *testing.T) {
	tr := newScript("qp: {psn: 100, min_rnr_timer: 12}").
		do("node: a, post: write_imm, id: 1, size: 2500, imm: 9").do("wait: 5ms").do("node: b, post: recv, id: 2, count: 2").
		do("node: b, expect: recv_rdma_with_imm, id: 2, size: 2500, imm: 9").do("node: a, expect: rdma_write, id: 1").play(t)
	refusals := len(tr.timesOf("NAK 0x2c 102"))
	assert.Equal(t, 8, refusals, "one every 0.64 ms")
	assert.Len(t, tr.from(nodeB), refusals+1)
	assert.Len(t, tr.timesOf("WRITE Last with Immediate 102"), refusals+1)
	assert.Len(t, tr.from(nodeA), refusals+3, "only the refused packet is sent again")

	p := newPeer(t, driver.RC)
	data := pattern(2500)
	p.want(p.send(p.request(roce.WriteFirst, 100, 2500, data[:mtu]), p.request(roce.WriteMiddle, 101, 0, data[mtu:2*mtu]),
		p.request(roce.WriteLastImm, 102, 0, data[2*mtu:])), "NAK 0x2c 102")
	assert.Equal(t, holding(2500, 0, data[:2*mtu]), p.region.Bytes()[:2500])
}

func TestRNRRetryCount(t *testing.T) {
	for _, op := range []string{"send", "write_imm"} {
		for _, retries := range []int{0, 1, 6} {
			tr := newScript("qp: {rnr_retry: %d, retry_cnt: 0, timeout: 4}", retries).
				do("node: a, post: %s, id: 1, size: 2500, count: 2", op).
				do("node: a, expect: send, id: 1, status: rnr_retry_exc_err").do("node: a, expect: send, id: 2, status: wr_flush_err").
				do("node: a, counter: rx_rnr_naks, value: %d", retries+1).do("node: b, counter: tx_rnr_naks, value: %d", retries+1).
				do("node: a, state: err").do("node: b, state: rts").play(t)
			assert.Equal(t, retries+1, tr.count(func(f sighted) bool { return f.port == nodeB }), "the packets after a refused one draw no NAK")
		}
	}
}

// The wait outlasts the ACK timeout, which must not run meanwhile.
func TestRNRRetryOfSevenIsEndless(t *testing.T) {
	newScript("qp: {rnr_retry: 7, retry_cnt: 0, timeout: 2, min_rnr_timer: 7}").
		do("node: a, post: send, size: 8").do("node: a, counter: rx_rnr_naks, at_least: 40").
		do("node: b, post: recv, size: 8").do("node: b, expect: recv").do("node: a, expect: send").
		do("node: a, counter: timeouts, value: 0").play(t)
}

func TestRNRWaitIsTheRespondersCode(t *testing.T) {
	for code, wait := range map[int]time.Duration{0: 655360 * time.Microsecond, 13: 960 * time.Microsecond} {
		tr := newScript("qps: [{name: a, node: a, peer: b, min_rnr_timer: 1}, {name: b, node: b, min_rnr_timer: %d}]", code).
			do("node: a, post: send, size: 64").do("node: b, counter: tx_rnr_naks, value: 1").do("node: b, post: recv, size: 64").
			do("node: b, expect: recv").do("node: a, expect: send").play(t)
		resends := tr.timesOf("SEND Only 0")
		require.Len(t, resends, 2)
		assertSpacing(t, []time.Duration{tr.from(nodeB)[0].time, resends[1]}, wait)
	}
}

func TestEveryRNRTimerCode(t *testing.T) {
	p := newPeer(t, driver.RC, func(a *driver.Attr) { a.Timeout = 0 })
	p.want(p.post(driver.SendWR{}), "SEND Only 100")
	for code := range roce.Syndrome(32) {
		refusal := nak(roce.RNRNak|code, 100)
		require.NoError(t, p.far.Send(p.encode(refusal)))
		wait := refusal.Syndrome.RNRDelay()
		require.Empty(t, p.listen(wait), "code %d", code)
		require.Len(t, p.listen(wait/8+20*time.Microsecond), 1, "code %d", code)
	}
}
