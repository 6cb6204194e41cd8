package transport

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/hca/roce"
)

// warmedUp starts a script whose QPs have early_resend and no retry to spend, and have timed a few round trips.
func warmedUp(head string) *script {
	s := newScript("qp: {psn: 96, early_resend: true, retry_cnt: 0}\n%s", head)
	for range 4 {
		s.do("node: a, post: write, size: 8").do("node: a, expect: rdma_write")
	}
	return s
}

func TestEarlyResendRecoversWhatNoNAKReports(t *testing.T) {
	for name, c := range map[string]struct {
		faults      []string
		op          string
		size, count int
		lost        string
	}{
		"a request":      {[]string{"node: a, fault: drop"}, "write", 8, 1, "WRITE Only 100"},
		"a tail":         {[]string{"node: a, fault: drop, skip: 2"}, "write", 3000, 1, "WRITE Last 102"},
		"an ACK":         {[]string{"node: b, fault: drop"}, "write", 8, 1, "WRITE Only 100"},
		"a NAK":          {[]string{"node: a, fault: drop", "node: b, fault: drop"}, "write", 3000, 1, "WRITE First 100"},
		"a READ's data":  {[]string{"node: b, fault: drop"}, "read", 8, 1, "READ Request 100"},
		"a result":       {[]string{"node: b, fault: drop"}, "fetch_add", 8, 1, "Fetch and Add 100"},
		"the last of 20": {[]string{"node: a, fault: drop, skip: 19"}, "write", 8, 20, "WRITE Only 119"},
	} {
		t.Run(name, func(t *testing.T) {
			s := warmedUp("")
			for _, fault := range c.faults {
				s.do("%s", fault)
			}
			tr := s.do("node: a, post: %s, size: %d, count: %d", c.op, c.size, c.count).
				do("node: a, expect: %s, count: %d", completionOf[c.op], c.count).
				do("node: a, counter: early_resends, value: 1").do("node: a, counter: timeouts, value: 0").play(t)
			times := tr.timesOf(c.lost)
			require.Len(t, times, 2)
			assert.Less(t, times[1]-times[0], 15*time.Microsecond)
		})
	}
}

func TestEarlyResendBacksOffAndSpendsNoRetry(t *testing.T) {
	const timeout, retries = 7, 2
	tr := newScript("qp: {psn: 100, early_resend: true, retry_cnt: %d, timeout: %d}\nlink: {drop: 1}", retries, timeout).
		do("node: a, post: write, id: 1").do("node: a, expect: rdma_write, id: 1, status: retry_exc_err").
		do("node: a, counter: early_resends, value: 4").do("node: a, counter: timeouts, value: %d", retries+1).play(t)
	times, waits := tr.timesOf("WRITE Only 100"), []uint8{3, 4, 5, 6, timeout, timeout}
	require.Len(t, times, 1+len(waits))
	for i, code := range waits {
		assert.InDelta(t, roce.AckTimeout(code)+1500*time.Nanosecond, times[i+1]-times[i], 1500, "wait %d", i)
	}
}

func TestEarlyResendFollowsTheRoundTrip(t *testing.T) {
	const roundTrip = 200 * time.Microsecond
	s := warmedUp("link: {delay: 100us}").do("wait: 1ms")
	// Until its waits have outgrown the round trip, the QP cannot tell it from a loss.
	s.do("node: a, counter: early_resends, value: 3").do("node: a, fault: drop").do("node: a, post: write").do("node: a, expect: rdma_write")
	times := s.play(t).timesOf("WRITE Only 100")
	require.Len(t, times, 2)
	assert.GreaterOrEqual(t, times[1]-times[0], 2*roundTrip)
	assert.LessOrEqual(t, times[1]-times[0], 4*roundTrip)
}

func TestEarlyResendWaitsUntilThePeerHasBeenAsked(t *testing.T) {
	p := startPeer(t, nodeA)
	p.End = p.NewEnd(driver.QPConfig{EarlyResend: true})
	p.connect()
	require.NoError(t, p.QP.PostSend(p.wr(driver.Write, 15*mtu)))
	sent := len(p.listen(time.Microsecond))
	for sent == 0 {
		sent = len(p.listen(100 * time.Nanosecond))
	}
	require.NoError(t, p.Sim.Server.AddStall(cosim.Stall{Node: nodeA, Channel: cosim.Transmit, Duration: 200 * time.Microsecond}))
	sent += len(p.listen(210 * time.Microsecond))
	assert.Equal(t, 15, sent)
	assert.Zero(t, p.counter(driver.EarlyResends))
}

func TestEarlyResendIsForRC(t *testing.T) {
	p := startPeer(t, nodeA)
	assert.True(t, p.Device.Query().EarlyResend)
	cq, err := p.Device.CreateCQ(4)
	require.NoError(t, err)
	_, err = p.PD.CreateQP(driver.QPConfig{Type: driver.UC, SendCQ: cq, RecvCQ: cq, EarlyResend: true})
	assert.ErrorIs(t, err, driver.ErrInvalid)
	assert.ErrorContains(t, err, "EarlyResend")
}
