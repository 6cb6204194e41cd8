//go:build interop

package interop

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// lengths surround a path MTU of 1024 and of 4096, and need every amount of padding.
var lengths = []uint64{0, 1, 2, 3, 4, 1023, 1024, 1025, 4096, 4097, 20001}

type trafficCase struct {
	name         string
	service, mtu uint64
	run          func(*traffic)
}

// sweep sends every length with each opcode.
func sweep(opcodes ...uint64) func(*traffic) {
	return func(t *traffic) {
		for _, opcode := range opcodes {
			t.add(opcode, lengths...)
		}
		t.run()
	}
}

var cleanCases = []trafficCase{
	{"RC send", rc, mtu1024, sweep(wrSend, wrSendImm)},
	{"RC write", rc, mtu1024, sweep(wrWrite, wrWriteImm)},
	{"RC read", rc, mtu1024, sweep(wrRead)},
	{"RC atomics", rc, mtu1024, func(t *traffic) {
		t.addAtomics()
		t.addAtomics()
		t.run()
	}},
	{"RC mixed at MTU 4096", rc, mtu4096, sweep(wrSend, wrWrite, wrRead, wrWriteImm, wrSendImm)},
	{"RC beyond the send window", rc, mtu1024, func(t *traffic) {
		t.add(wrWriteImm, 200<<10)
		t.run()
	}},
	{"RC RNR on a send", rc, mtu1024, lateReceive(wrSendImm)},
	{"RC RNR on the last packet of a write", rc, mtu1024, lateReceive(wrWriteImm)},
	{"UC send", uc, mtu1024, sweep(wrSend, wrSendImm)},
	{"UC write", uc, mtu4096, sweep(wrWrite, wrWriteImm)},
	{"UD", ud, mtu4096, func(t *traffic) {
		t.add(wrSend, 0, 1, 2, 3, 1024, 4096)
		t.add(wrSendImm, 0, 5, 4095)
		t.run()
	}},
}

var lossyCases = []trafficCase{
	{"RC mixed", rc, mtu1024, func(t *traffic) {
		for range 3 {
			for _, opcode := range []uint64{wrSend, wrWrite, wrRead, wrWriteImm, wrSendImm} {
				t.add(opcode, 7, 9000)
			}
			t.addAtomics()
		}
		t.run()
	}},
}

func lateReceive(opcode uint64) func(*traffic) {
	return func(t *traffic) {
		t.add(opcode, 3000, 10)
		t.postRequests()
		require.Empty(t, t.requester.call(t.T, "poll", 300), "completed without a receive")
		t.postReceives()
		t.finish()
	}
}

// runCases runs each case with each side as the requester. It stops at the
// first failure, after which the two peers are out of step.
func runCases(t *testing.T, a, b *peer, cases []trafficCase) {
	t.Helper()
	for _, c := range cases {
		for _, sides := range [][2]*peer{{a, b}, {b, a}} {
			passed := t.Run(c.name+" from "+sides[0].name, func(t *testing.T) {
				c.run(connect(t, sides[0], sides[1], c.service, c.mtu))
			})
			if !passed {
				t.FailNow()
			}
		}
	}
}
