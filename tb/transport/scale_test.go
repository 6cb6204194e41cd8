package transport

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/hcasim/hcasim/hca/roce"
)

func TestAllQPsCarryTrafficAtOnce(t *testing.T) {
	qps := scaled(96, 1024)
	// With a receive CQ for each QP, 1024 of them would not leave one for events.
	head := "qp: {depth: 4, mtu: 256}\ncqs: [{name: on_a, node: a, size: 4096}, {name: on_b, node: b, size: 4096}]\nqps:"
	for i := range qps {
		head += strings.ReplaceAll("\n  - {name: a#, node: a, recv_cq: on_a, peer: b#}\n  - {name: b#, node: b, recv_cq: on_b}", "#", fmt.Sprint(i))
	}
	// The delay holds up every read's answer, and the fence behind each keeps its QP busy.
	s := newScript("%s", head).do("node: b, dma: delay, on: payload_read, delay: 1ms")
	for i := range qps {
		a, b := fmt.Sprint("a", i), fmt.Sprint("b", i)
		s.transfer(a, b, "send", "size: 600", "size: 600")
		s.transfer(b, a, "write_imm", "size: 300", "")
		s.transfer(a, b, "read", "size: 300", "")
		s.transfer(a, b, "write", "size: 8, fence: true", "")
	}

	busy, most := map[uint32]bool{}, 0
	for _, f := range s.play(t).from(nodeA) {
		switch f.Opcode {
		case roce.SendFirst:
			busy[f.DestQP] = true
		case roce.WriteOnly:
			delete(busy, f.DestQP)
		}
		most = max(most, len(busy))
	}
	assert.Equal(t, qps, most)
}

func TestAQPStuckInRNRSlowsNoOther(t *testing.T) {
	const messages = 64
	duration := func(stuck bool) time.Duration {
		s := newScript("qp: {mtu: 4096, min_rnr_timer: 1}\nqps: [{name: a, node: a, peer: b}, {name: b, node: b}, {name: c, node: a, peer: d}, {name: d, node: b}]")
		if stuck {
			s.do("qp: c, post: send, size: 64, count: 8")
		}
		s.do("wait: 20us").do("qp: b, post: recv, size: 8192, count: %d", messages).
			do("qp: a, post: send, size: 8192, count: %d", messages).do("qp: a, expect: send, count: %d", messages)
		if stuck {
			s.do("node: a, counter: rx_rnr_naks, at_least: 4").do("qp: d, post: recv, size: 64, count: 8")
		}
		var times []time.Duration
		for _, c := range s.do("settle: true").play(t).Completions {
			if c.QP == "b" {
				times = append(times, c.Time)
			}
		}
		assert.Len(t, times, messages)
		return times[len(times)-1] - times[0]
	}
	// The stuck QP's resends take their own bytes of the link, which is under 1%.
	assert.InEpsilon(t, duration(false), duration(true), 0.02)
}

func TestSevenSendersIntoOneReceiver(t *testing.T) {
	for _, stalls := range []float64{0, 0.5} { // with stalls, the receiver cannot keep up with its link
		head := fmt.Sprintf("host: {stalls: %v}\nqp: {mtu: 4096, timeout: 6}\nnodes: [hub, s0, s1, s2, s3, s4, s5, s6]\nqps:", stalls)
		for i := range 7 {
			head += strings.ReplaceAll("\n  - {name: s#, node: s#, peer: hub#}\n  - {name: hub#, node: hub}", "#", fmt.Sprint(i))
		}
		s := newScript("%s", head)
		for round := range scaled(3, 48) {
			for i := range 7 {
				s.transfer(fmt.Sprint("s", i), fmt.Sprint("hub", i), []string{"send", "write_imm"}[(round+i)%2], "size: 20000", "size: 20000")
			}
		}
		s.play(t)
	}
}

func TestAFullReceiveBufferDropsWholeFrames(t *testing.T) {
	s := newScript("qp: {mtu: 4096, timeout: 6}").do("node: b, dma: delay, on: payload_write, delay: 100us")
	s.transfer("a", "b", "write_imm", "size: 400000, remote_align: 3", "")
	s.finally("node: b, counter: drop_overflow, at_least: 1")
	s.finally("node: b, counter: drop_icrc, value: 0")
	s.play(t)
}

func TestAHugeMessageArrivesWhole(t *testing.T) {
	size := fmt.Sprintf("size: %d, align: 1", scaled(1<<20, 64<<20))
	for _, op := range []string{"write_imm", "send", "read"} {
		s := newScript("qp: {mtu: 4096}")
		s.transfer("a", "b", op, size, size)
		s.play(t)
	}
}
