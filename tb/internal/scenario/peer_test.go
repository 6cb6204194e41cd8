package scenario

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const scriptedHead = "nodes: [a]\nqps: [{name: q, node: a, scripted: true}, {name: u, node: a, scripted: true, type: ud}, {name: own, node: a, peer: own}]\n" +
	"regions: [{name: r, node: a, size: 64}]"

func TestEachStepOfAScriptCanFail(t *testing.T) {
	const (
		write   = "qp: q, peer_sends: {op: write_only, ack_req: true, region: r, offset: 8, size: 4}"
		written = "qp: q, holds: {region: r, offset: 8, size: 4}"
		ack     = "qp: q, peer_gets: ack"
		silence = "qp: q, peer_gets: nothing"
		read    = "qp: q, peer_sends: {op: read, region: r, length: 8}"
		refused = "qp: q, peer_sends: {op: read, region: r, length: 65}"
		nak     = "qp: q, peer_gets: {op: ack, syndrome: 0x62}"
	)
	for _, c := range []struct {
		steps      []string
		kind, text string
	}{
		{[]string{write, "qp: q, peer_gets: {op: ack, psn: 1}"}, FailedFrame, "expected: {op: ack, psn: 1}\n  actual:   {op: ack, psn: 0,"},
		{[]string{write, "qp: q, peer_gets: {op: ack, msn: 0}"}, FailedFrame, "msn: 1"},
		{[]string{write, "qp: q, peer_gets: atomic_ack"}, FailedFrame, "another frame than the step's"},
		{[]string{refused, ack}, FailedFrame, "NAK (remote access)"},
		{[]string{write, silence}, FailedFrame, "expected: {op: nothing}"},
		{[]string{write}, FailedFrame, "a frame that no step expects"},
		{[]string{write, "qp: q, peer_gets: {op: ack, within: 80ns}"}, FailedFrame, "no frame in time"},
		{[]string{ack}, FailedStall, "the peer of q expects {op: ack}"},
		{[]string{read, "qp: q, peer_gets: {op: read_response_only, size: 8, region: r, offset: 1}"}, FailedFrame, "other data than region r"},
		{[]string{write, ack}, FailedMemory, "byte 8 of region r must not change"},
		{[]string{write, ack, silence, "qp: q, holds: {region: r, offset: 8, size: 4, data: 1}"}, FailedMemory, "byte 8 of region r is wrong"},
		{[]string{write, ack, silence, written, "qp: q, holds: {region: r, value: 5}"}, FailedMemory, "byte 0 of region r is wrong"},
		{[]string{refused, nak}, FailedStep, "the event qp_access_err, which no step expects"},
		{[]string{"qp: q, post: recv", refused, nak, silence, "qp: q, modify: reconnect"}, FailedCompletion, "a completion that no step expects"},
		{
			[]string{"qp: u, post: recv, size: 44", "wait: 10us", "qp: u, peer_sends: {op: send_only, size: 4}", "qp: u, expect: recv"},
			FailedMemory, "byte 40 of the buffer of u's recv 0 must not change",
		},
	} {
		failure := mustRun(t, steps(t, scriptedHead, c.steps...)).Failure
		require.NotNil(t, failure, "%q", c.steps)
		assert.Equal(t, c.kind, failure.Kind, "%q", c.steps)
		assert.Contains(t, failure.Text, c.text, "%q", c.steps)
	}
}

func TestAScriptedPeerTakesEveryKindOfRequest(t *testing.T) {
	result := mustRun(t, steps(t, scriptedHead,
		"qp: u, post: send_imm, size: 5, imm: 7", "qp: u, peer_gets: {op: send_only_imm, size: 5, imm: 7}", "qp: u, expect: send",
		"qp: q, post: write, size: 3, level: delivery", "qp: q, peer_gets: write_only", "qp: q, peer_gets: {op: read, length: 0}",
		"qp: q, peer_sends: {op: read_response_only, psn: 1}", "qp: q, expect: rdma_write",
		"qp: q, post: cmp_swap, id: 1, compare: 2, swap: 3", "qp: q, peer_gets: {op: cmp_swap, compare: 2, swap: 3}",
		"qp: q, peer_sends: {op: atomic_ack, psn: 2, value: 9}", "qp: q, expect: cmp_swap, value: 9", "qp: q, holds: {id: 1, value: 9}",
	))
	assert.Nil(t, result.Failure)
}

func TestABadScriptNamesLineAndCause(t *testing.T) {
	step := func(text string) string { return scriptedHead + "\nsteps: [{" + text + "}]" }
	head := func(text string) string { return text + "\nsteps: [{wait: 1us}]" }
	for text, message := range map[string]string{
		head("qps: [{name: q, node: a, peer: q, peer_psn: 1}]"):                         "test.yaml:1: peer_psn and peer_qpn go only with scripted: true",
		head("qps: [{name: q, node: a, scripted: true}, {name: p, node: b, peer: q}]"):  "QP q has a scripted peer, so it cannot be connected",
		head("regions: [{name: r, node: c}]"):                                           `there is no node named "c"`,
		head("regions: [{name: r, node: a, size: 2, address: 0xfffffffffffffffe}]"):     "reaches the end of the address space",
		head("regions: [{name: r, node: a, denies: [wirte]}]"):                          `unknown value "wirte"`,
		step("qp: own, peer_gets: nothing"):                                             "test.yaml:4: peer_gets needs a QP with scripted: true",
		step("qp: q, peer_gets: {psn: 1}"):                                              "say which frame",
		step("qp: q, peer_gets: nak"):                                                   `unknown value "nak"; use one of nothing, send_first`,
		step("qp: q, peer_sends: nothing"):                                              "nothing goes only with peer_gets",
		step("qp: q, peer_gets: {op: ack, flip: pkey}"):                                 "flip goes only with peer_sends",
		step("qp: q, peer_sends: {op: send_only, imm: 1}"):                              "imm is part of the ImmDt, which send_only lacks",
		step("qp: q, peer_sends: {op: send_only, region: r}"):                           "send_only names no region",
		step("qp: q, peer_sends: {op: read, region: s}"):                                `node a has no region named "s"`,
		step("qp: q, peer_sends: {op: read, offset: 4}"):                                "offset needs a region",
		step("qp: q, peer_sends: {op: cmp_swap, add: 4}"):                               "add goes only with fetch_add",
		step("qp: q, peer_sends: {op: ack, flip: key, bits: 1}"):                        `unknown field "key"; use one of dest_mac,`,
		step("qp: q, peer_sends: {op: ack, flip: pkey}"):                                "flip and bits go together",
		step("qp: q, peer_sends: {op: ack, flip: pkey, bits: 0x10000}"):                 "pkey has only 16 bits",
		step("qp: q, peer_sends: {op: ack, flip: qkey, bits: 1}"):                       "this frame has no qkey",
		step("qp: q, peer_sends: {op: read, flip: rkey, bits: 1, cut: 16}"):             "flip and cut do not go together",
		step("qp: q, peer_sends: {op: ack, cut: 5}"):                                    "at most the 4 bytes behind the BTH",
		step("qp: q, peer_sends: {op: ack, truncate: 49}"):                              "at most 48 bytes",
		step("qp: q, peer_gets: {op: read_response_only, region: r, size: 65}"):         "65 bytes at offset 0 reach beyond region r",
		step("qp: q, holds: {size: 1}"):                                                 "either a region or the id",
		step("qp: q, holds: {region: r}"):                                               "either size and data, or value",
		step("qp: q, holds: {id: 3, size: 1}"):                                          "no earlier request of this QP has the id 3",
		step("qp: q, post: read, size: 4}, {qp: q, holds: {id: 0, offset: 4, size: 1}"): "reach beyond q's read 0",
		step("qp: q, post: write, target: x"):                                           "a scripted peer has no memory",
	} {
		_, err := Parse("test.yaml", []byte(text))
		assert.ErrorContains(t, err, message, text)
	}
}
