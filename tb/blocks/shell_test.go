package blocks

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A shellClock is one of the shell's four, with its reset.
type shellClock struct {
	name        string
	rate, phase float64 // edges for each of the wrapper's
	resets      int     // edges for which its reset is still high
	// peers run after each of its edges.
	peers []func(wasReset bool)
}

type shellBench struct {
	*block
	adapter, host, rx, tx *shellClock
}

func startShell(t *testing.T, rates [4]float64) *shellBench {
	t.Helper()
	s := &shellBench{start(t, "shell_bench"), &shellClock{name: "adapter"}, &shellClock{name: "host"}, &shellClock{name: "rx"}, &shellClock{name: "tx"}}
	for i, c := range s.clocks() {
		c.rate = rates[i]
		s.peers = append(s.peers, func() {
			if s.get(c.name+"_tick") == 1 {
				for _, peer := range c.peers {
					peer(s.get(c.name+"_rst") == 1)
				}
				s.drive(c.name+"_rst", c.resets > 0)
				c.resets = max(0, c.resets-1)
			}
			c.phase += c.rate
			s.drive(c.name+"_tick", c.phase >= 1)
			c.phase -= float64(int(c.phase))
		})
	}
	s.settle()
	return s
}

func (s *shellBench) clocks() []*shellClock { return []*shellClock{s.adapter, s.host, s.rx, s.tx} }

// settle outlasts a reset's handshake, and what is on its way through a crossing.
func (s *shellBench) settle() { s.run(300) }

// onUnrelatedClocks runs a test with each clock both faster and slower than those that it meets.
func onUnrelatedClocks(t *testing.T, test func(*testing.T, *shellBench)) {
	t.Helper()
	for _, rates := range [][4]float64{{0.213, 0.577, 0.941, 1}, {1, 0.619, 0.237, 0.171}, {0.707, 0.693, 0.719, 0.701}} {
		t.Run(fmt.Sprint(rates), func(t *testing.T) { test(t, startShell(t, rates)) })
	}
}

// A transfer has every field that one of the wrapper's streams may have. Strobes are called keep.
type transfer struct{ id, address, len, data, keep, response, last, bad uint64 }

// A shellStream is the test's end of one stream.
type shellStream struct {
	// transfers are still to be sent, or have been taken.
	transfers []transfer
	// eagerness is the chance that it moves when it could.
	eagerness float64
	current   transfer
	ports     map[string]*uint64
}

func (s *shellBench) stream(name string) *shellStream {
	st := &shellStream{eagerness: 0.7, ports: map[string]*uint64{}}
	c := &st.current
	for field, value := range map[string]*uint64{
		"id": &c.id, "address": &c.address, "len": &c.len, "data": &c.data, "keep": &c.keep, "response": &c.response, "last": &c.last, "bad": &c.bad,
	} {
		if s.ports[name+"_"+field] != nil {
			st.ports[name+"_"+field] = value
		}
	}
	return st
}

// took is moved, also for a stream that cannot be stalled.
func (s *shellBench) took(name string) bool {
	return s.get(name+"_valid") == 1 && (s.ports[name+"_ready"] == nil || s.moved(name))
}

// source sends its transfers. A reset makes it give up the frame that it is sending.
func (s *shellBench) source(clock *shellClock, name string) *shellStream {
	st, midFrame := s.stream(name), false
	clock.peers = append(clock.peers, func(wasReset bool) {
		for took := s.took(name); took || wasReset && midFrame; took = false {
			midFrame = st.ports[name+"_last"] != nil && st.transfers[0].last == 0
			st.transfers = st.transfers[1:]
		}
		stands := s.get(name+"_valid") == 1 && !s.took(name)
		offers := !wasReset && len(st.transfers) > 0 && (stands || s.random.Float64() < st.eagerness)
		if s.drive(name+"_valid", offers); offers {
			st.current = st.transfers[0]
			for port, value := range st.ports {
				s.set(port, *value)
			}
		}
	})
	return st
}

// sink takes transfers.
func (s *shellBench) sink(clock *shellClock, name string) *shellStream {
	st := s.stream(name)
	clock.peers = append(clock.peers, func(wasReset bool) {
		if s.took(name) && !wasReset {
			for port, value := range st.ports {
				*value = s.get(port)
			}
			st.transfers = append(st.transfers, st.current)
		}
		if s.ports[name+"_ready"] != nil {
			s.drive(name+"_ready", s.random.Float64() < st.eagerness)
		}
	})
	return st
}

// want waits for just these transfers, and forgets them.
func (s *shellBench) want(sink *shellStream, transfers ...transfer) {
	s.t.Helper()
	s.until("transfers", func() bool { return len(sink.transfers) >= len(transfers) })
	s.settle()
	require.Equal(s.t, transfers, sink.transfers)
	sink.transfers = nil
}

func (s *shellBench) count(clock *shellClock, pulse string) *int {
	var n int
	clock.peers = append(clock.peers, func(bool) { n += int(s.get(pulse)) })
	return &n
}

func TestShellTimeCarriesItsFraction(t *testing.T) {
	const hertz, later = 322_265_625, 1<<32 - 1000
	s := startShell(t, [4]float64{1, 1, 1, 1})
	s.pulse("rst_i")
	for cycle := range uint64(2000) {
		s.run(1)
		require.Equal(t, cycle*1e9/hertz, s.get("time_now"))
	}
	s.set("set_time", later)
	s.pulse("set_time_valid")
	s.run(2)
	require.EqualValues(t, later, s.get("time_now"))
	s.run(1000)
	assert.InDelta(t, later+1000*1e9/hertz, s.get("time_now"), 1)
}
