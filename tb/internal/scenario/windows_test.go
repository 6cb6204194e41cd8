package scenario

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const oneWindow = "windows: [{name: w, node: b, type: 2}]"

func TestAScriptedPeerUsesAndInvalidatesAWindow(t *testing.T) {
	result := mustRun(t, steps(t, "nodes: [a]\nqps: [{name: q, node: a, scripted: true}]\nwindows: [{name: w, node: a, type: 2}]",
		"qp: q, post: recv, id: 1",
		"qp: q, post: bind_mw, id: 2, window: w, size: 64, zero_based: true",
		"qp: q, expect: bind_mw",
		"qp: q, peer_sends: {op: write_only, psn: 0, window: w, offset: 56, size: 8}",
		"qp: q, peer_sends: {op: send_only_inv, psn: 1, window: w, ack_req: true}",
		"qp: q, peer_gets: {op: ack, psn: 1}",
		"qp: q, expect: recv, id: 1",
		"qp: q, holds: {id: 2, offset: 56, size: 8}",
		"qp: q, post: send_inv, id: 3",
		"qp: q, peer_gets: send_only_inv",
		"qp: q, peer_sends: {op: ack, psn: 0}",
		"qp: q, expect: send, id: 3",
	))
	assert.Nil(t, result.Failure)
}

func TestAStaleKeyThatWorksFailsTheRun(t *testing.T) {
	result := mustRun(t, steps(t, oneWindow,
		"node: b, post: bind_mw, window: w, size: 64", "settle: true", "node: a, post: write, window: w, size: 8, bad_remote: stale", "settle: true"))
	require.NotNil(t, result.Failure)
	assert.ErrorContains(t, result.Failure, "the buffer of b's bind_mw 0 must not change")
}

func TestAReregisteredRegionHasItsNewTerms(t *testing.T) {
	for flaw, status := range map[string]string{"": "success", ", flaw: pd": "rem_access_err", ", flaw: right": "rem_access_err"} {
		result := mustRun(t, steps(t, "", "node: a, modify: sqd", "node: a, post: write, id: 1, size: 3000",
			"node: a, reregister: remote, id: 1"+flaw, "node: a, modify: rts", "node: a, expect: rdma_write, status: "+status))
		assert.Nil(t, result.Failure, flaw)
	}
}

func TestBadStepsWithWindowsNameTheirCause(t *testing.T) {
	const bind = "node: b, post: bind_mw, window: w, size: 8}, {"
	for step, message := range map[string]string{
		"node: b, post: bind_mw":                               "test.yaml:2: say which window",
		"node: a, post: send_inv":                              "say which window",
		"node: b, post: local_inv, window: v":                  `there is no window named "v"`,
		"free: v":                                              `there is no window named "v"`,
		"node: a, post: local_inv, window: w":                  "window w is on node b, and this step needs one on node a",
		"node: b, post: send_inv, window: w":                   "needs one on node a",
		"node: a, post: send, window: w":                       "window goes only with",
		"node: a, post: write, window: w":                      "no earlier step binds window w",
		bind + "node: a, post: read, window: w, old_key: true": "under that key",
		bind + "node: a, post: read, window: w, target: x":     "there is no target or remote_align",
		"node: a, post: write, old_key: true":                  "old_key goes only with",
		"node: a, post: write, zero_based: true":               "go only with bind_mw",
		"node: b, post: bind_mw, window: w, size: [1, 2]":      "bind_mw takes one size",
		"node: a, reregister: local":                           "say which request's region",
	} {
		_, err := Parse("test.yaml", []byte(oneWindow+"\nsteps: [{"+step+"}]"))
		assert.ErrorContains(t, err, message, step)
	}
	_, err := Parse("test.yaml", []byte("windows: [{name: w, node: b}]\nsteps: [{free: w}]"))
	require.ErrorContains(t, err, "a window needs a type")

	for text, list := range map[string][]string{
		"window w is not allocated":     {"free: w", "free: w"},
		"window w is allocated already": {"allocate: w", "allocate: w"},
		"is bound to the region":        {"node: b, post: bind_mw, id: 1, window: w, size: 8", "settle: true", "node: b, deregister: local, id: 1"},
	} {
		_, err := Run(t.Context(), steps(t, oneWindow, list...), Options{})
		assert.ErrorContains(t, err, text)
	}
}
