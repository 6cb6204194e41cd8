package transport

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/tb"
	"github.com/hcasim/hcasim/tb/internal/probe"
	"github.com/hcasim/hcasim/tb/internal/scenario"
)

// lossy carries one request at a time, and drops chosen frames of either direction.
type lossy struct {
	t             *testing.T
	a, b          *tb.End
	wr            driver.SendWR
	local, remote *driver.MR
	// frames counts those of the present request, and placed its payload written to memory.
	frames, placed atomic.Int64
	drop           atomic.Pointer[[]int]
}

func newLossy(t *testing.T, wr driver.SendWR, size int) *lossy {
	l := &lossy{t: t, wr: wr}
	l.a, l.b = tb.ConnectedPair(t,
		tb.WithAttr(func(a *driver.Attr) { a.PathMTU, a.Timeout = 256, 2 }),
		tb.WithSim(cosim.Config{Observer: func(e *cosim.Event) {
			if e.Kind == cosim.WriteLanded && e.ID == probe.WritePayload {
				l.placed.Add(int64(e.Length))
			}
		}}))
	for node := range 2 {
		require.NoError(t, l.a.Sim.Server.AddFrameFault(cosim.FrameFault{From: node, Count: cosim.Always, Fault: cosim.Drop, Match: func([]byte) bool {
			return slices.Contains(*l.drop.Load(), int(l.frames.Add(1)-1))
		}}))
	}
	l.local, l.remote = l.a.Buffer(make([]byte, size)), l.b.Buffer(make([]byte, size))
	l.wr.Local, l.wr.Remote = l.local.SGEs(), l.remote.Remote()
	// A spare receive is there for a message that is delivered twice.
	require.NoError(t, l.b.QP.PostRecv(driver.RecvWR{Local: l.remote.SGEs()}))
	return l
}

// carry sends the request once, and returns how many frames that took.
func (l *lossy) carry(drop ...int) int {
	t, op, size := l.t, l.wr.Op, len(l.local.Bytes())
	l.drop.Store(&drop)
	l.frames.Store(0)
	l.placed.Store(0)
	from, to := l.local.Bytes(), l.remote.Bytes()
	if op == driver.Read || op == driver.FetchAdd || op == driver.CompareSwap {
		from, to = to, from
	}
	copy(from, pattern(size))
	clear(to)
	receives := 0
	if op == driver.Send || op == driver.SendWithImm || op == driver.WriteWithImm {
		receives = 1
		require.NoError(t, l.b.QP.PostRecv(driver.RecvWR{Local: l.remote.SGEs()}))
	}
	require.NoError(t, l.a.QP.PostSend(l.wr))
	require.NoError(t, l.a.Sim.Client.Sleep(t.Context(), time.Millisecond))

	sent, received := take(t, l.a.SendCQ), take(t, l.b.RecvCQ)
	require.Len(t, sent, 1, "dropping frames %v", drop)
	require.Len(t, received, receives, "dropping frames %v", drop)
	for _, wc := range append(sent, received...) {
		require.NoError(t, wc.Err(), "dropping frames %v", drop)
		require.Equal(t, size, wc.Len, "dropping frames %v", drop)
	}
	require.Equal(t, pattern(size), to, "dropping frames %v", drop)
	if size == 8 { // an atomic writes its target too
		require.Equal(t, binary.LittleEndian.Uint64(to)+1, binary.LittleEndian.Uint64(from), "dropping frames %v", drop)
		size *= 2
	}
	require.EqualValues(t, size, l.placed.Load(), "bytes written to memory, dropping frames %v", drop)
	return int(l.frames.Load())
}

// The second of a pair is any frame that follows the first loss, so it includes
// the NAKs and resends that the first has caused.
func TestDroppingEachFrameAndEachPair(t *testing.T) {
	const fourPackets = 3*256 + 61
	word := binary.LittleEndian.Uint64(pattern(8))
	for _, wr := range []driver.SendWR{
		{Op: driver.Send}, {Op: driver.SendWithImm}, {Op: driver.Write}, {Op: driver.WriteWithImm}, {Op: driver.Read},
		{Op: driver.Write, Level: driver.Delivery}, {Op: driver.FetchAdd, Add: 1}, {Op: driver.CompareSwap, Compare: word, Swap: word + 1},
	} {
		t.Run(fmt.Sprint(wr.Op, "-", wr.Level), func(t *testing.T) {
			size, least := fourPackets, 5
			if wr.Op == driver.FetchAdd || wr.Op == driver.CompareSwap {
				size, least = 8, 2
			}
			l := newLossy(t, wr, size)
			clean := l.carry()
			require.GreaterOrEqual(t, clean, least)
			for first := range clean {
				frames := l.carry(first)
				for second := first + 1; second < frames; second++ {
					l.carry(first, second)
				}
			}
		})
	}
}

// mixedTraffic adds random requests of every kind, in both directions of two connections.
func mixedTraffic(head string, seed, requests int) *script {
	s := newScript(`seed: %d
host: {stalls: 0.2}
link: {drop: 0.1, duplicate: 0.05, reorder: 0.05, corrupt: 0.02}
qps: [{name: a, node: a, peer: b}, {name: b, node: b}, {name: c, node: a, peer: d, psn: 16777100}, {name: d, node: b}]
%s`, seed, head)
	random := rand.New(rand.NewPCG(uint64(seed), 0))
	for range requests {
		ends := [][2]string{{"a", "b"}, {"b", "a"}, {"c", "d"}, {"d", "c"}}[random.IntN(4)]
		op := []string{"send", "send_imm", "write", "write_imm", "read", "fetch_add", "cmp_swap"}[random.IntN(7)]
		size := random.IntN([]int{64, 600, 2000}[random.IntN(3)])
		cut := random.IntN(size + 1)
		keys := fmt.Sprintf("size: [%d, %d], align: [%d, %d]", cut, size-cut, random.IntN(page), random.IntN(page))
		switch {
		case op == "fetch_add":
			keys = fmt.Sprintf("target: %s, add: %d", ends[0], size%3)
		case op == "cmp_swap":
			keys = fmt.Sprintf("target: %s, compare: %d, swap: %d", ends[0], size%4, cut%4)
		case op != "read":
			keys += fmt.Sprintf(", inline: %t, level: %s", size <= 64, []string{"transmit", "transmit", "delivery"}[cut%3])
		}
		s.transfer(ends[0], ends[1], op, fmt.Sprintf("fence: %t, %s", random.IntN(16) == 0, keys), fmt.Sprintf("size: [%d, %d]", size-cut, cut+1))
	}
	return s
}

func TestMixedTrafficSurvivesABadLink(t *testing.T) {
	for seed := range scaled(2, 20) {
		tr := mixedTraffic("qp: {mtu: 256, timeout: 3, min_rnr_timer: 1}", seed, 1000).play(t)
		var met cosim.Fault
		for _, f := range tr.frames {
			met |= f.fault
		}
		assert.Equal(t, cosim.Drop|cosim.Duplicate|cosim.Delay|cosim.Corrupt, met)
	}
}

// The wire monitor fails a RETRY_EXC_ERR that comes before the retries are spent.
func TestRetriesRunOutOnlyWhenSpent(t *testing.T) {
	exhausted := 0
	for seed := range scaled(3, 30) {
		s := mixedTraffic("qp: {mtu: 256, timeout: 3, min_rnr_timer: 1, retry_cnt: 1}", seed, 80)
		s.last = []string{"settle: true"}
		if slices.ContainsFunc(s.play(t).Completions, func(c *scenario.Completion) bool { return c.Status == driver.RetryExcErr }) {
			exhausted++
		}
	}
	assert.Positive(t, exhausted)
}

// An FPGA stack once hung as soon as a write needed a second packet.
func TestMessagesAroundOneLargestPacket(t *testing.T) {
	const head, repeats = "host: {stalls: 0.3}\nqp: {mtu: 4096, timeout: 4}", 100
	for size, packets := range map[int]int{4095: 1, 4096: 1, 4097: 2, 8192: 2, 65536: 16} {
		clean, dropping := newScript(head), newScript(head)
		for op, sender := range map[string]string{"write": "a", "read": "b"} {
			clean.do("node: a, post: %s, size: %d, count: %d", op, size, repeats).do("node: a, expect: %s, count: %d", completionOf[op], repeats)
			for position := range packets {
				dropping.do("node: %s, fault: drop, skip: %d", sender, position).
					do("node: a, post: %s, size: %d", op, size).do("node: a, expect: %s", completionOf[op]).do("wait: 20us")
			}
		}
		assert.Equal(t, 2*repeats*packets, clean.play(t).count(func(f sighted) bool { return len(f.Payload) > 0 }), "%d bytes", size)
		assert.Equal(t, 2*packets, dropping.play(t).count(func(f sighted) bool { return f.fault == cosim.Drop && len(f.Payload) > 0 }), "%d bytes", size)
	}
}

func (tr *trace) count(matches func(sighted) bool) (n int) {
	for _, f := range tr.frames {
		if matches(f) {
			n++
		}
	}
	return n
}

// Each operation crosses the wrap at each of its packets, with the packets before and after it lost.
func TestPSNsWrap(t *testing.T) {
	for before := 1; before <= 3; before++ {
		for _, service := range []string{"rc", "uc"} {
			first := roce.PSN(0).Add(-before)
			s := newScript("qp: {type: %s, mtu: 256, timeout: 3, psn: %d}", service, first)
			for _, op := range []string{"send", "write_imm", "read"} {
				for skip := before - 1; skip <= before; skip++ {
					if service == "rc" {
						s.do("node: %s, fault: drop, skip: %d", map[bool]string{false: "a", true: "b"}[op == "read"], skip)
					} else if op == "read" {
						continue
					}
					s.transfer("a", "b", op, "size: 1000", "size: 1000")
					s.steps, s.last = append(s.steps, s.last...), nil
					s.do("node: a, modify: reconnect")
				}
			}
			frames := s.play(t).from(nodeA)
			assert.Equal(t, []roce.PSN{first, 0}, []roce.PSN{frames[0].PSN, frames[before].PSN})
		}
	}
}
