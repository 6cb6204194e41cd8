package scenario

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func waysOf(t *testing.T, most int, s *Scenario) *Result {
	t.Helper()
	result, err := Run(t.Context(), s, Options{Ways: true, MostWays: most})
	require.NoError(t, err)
	require.Nil(t, result.Failure)
	return result
}

func TestAWaySumsUpEveryBurst(t *testing.T) {
	// Each has more packets than the timeline keeps in flight.
	const packets = 10_000
	size := fmt.Sprint(packets * 256)
	for _, way := range waysOf(t, 0, steps(t, "qp: {mtu: 256}", "node: b, post: recv, size: "+size,
		"node: a, post: send, size: "+size, "node: a, post: write, size: "+size, "node: a, post: read, size: "+size, "settle: true")).Ways {
		most := map[string]int{}
		for _, stage := range way.Stages {
			most[stage.Name] = max(most[stage.Name], stage.Count)
		}
		for _, name := range []string{"payload read", "frame out", "frame in", "placement"} {
			assert.GreaterOrEqual(t, most[name], packets, "%s of %v", name, way)
		}
	}
}

func TestWaysBeyondTheLimitAreCounted(t *testing.T) {
	result := waysOf(t, 3, steps(t, "", "node: b, post: recv, size: 8, count: 5", "node: a, post: write_send, size: 100, count: 5", "settle: true"))
	require.Len(t, result.Ways, 1, "the second has only one of its two WQEs within the limit")
	assert.Equal(t, 4, result.Omitted)
	last := result.Ways[0].Stages[len(result.Ways[0].Stages)-1]
	assert.Equal(t, "send, success", last.Detail)
}

func TestAWaySaysWhy(t *testing.T) {
	const write, send, settle = "node: a, post: write, size: 3000", "node: a, post: send, size: 64", "settle: true"
	for name, c := range map[string]struct {
		head  string
		steps []string
		// want has a pattern for each request's reasons.
		want []string
	}{
		"nothing amiss": {"", []string{write, settle}, []string{`^$`}},
		"lost packet": {"", []string{"node: a, fault: drop, skip: 1", write + ", count: 2", settle}, []string{
			`^a link_fault: an injected fault dropped RC WRITE Middle, PSN 1\nb sequence_nak: .*\na resent: sent again from PSN 1, after a sequence NAK\n$`,
			`^a resent: sent again behind WQE 0, after a sequence NAK\n$`,
		}},
		"lost ACK": {"", []string{"node: b, fault: corrupt", write, settle}, []string{`^b link_fault: .*corrupted RC Acknowledge.*\na resent: .*after a timeout`}},
		"late receive": {"", []string{send, "wait: 20us", write, "node: b, post: recv, size: 64", settle}, []string{
			`^b rnr_nak: .*RNR NAK.*: no receive is posted\na resent: .*RNR wait`, `^a waited: waited behind WQE 0, .*RNR wait`,
		}},
		"no receive on UC": {"qp: {type: uc}", []string{send, settle}, []string{`^b dropped: .*no receive`}},
		"short receive": {"", []string{"node: b, post: recv, size: 16", send, write, settle}, []string{
			`a failed: failed with rem_inv_req_err: .*16 bytes`, `a failed: failed with wr_flush_err: .*rem_inv_req_err`,
		}},
		"missing right":     {"qp: {remote_write: false}", []string{write, settle}, []string{`a failed: failed with rem_inv_req_err: .*remote.write`}},
		"misaligned atomic": {"", []string{"node: a, post: fetch_add, remote_align: 4", settle}, []string{`a failed: failed with rem_inv_req_err: .*8`}},
		"wrong key":         {"", []string{write + ", bad_remote: key", settle}, []string{`a failed: failed with rem_access_err: .*(?i:key)`}},
		"bus error":         {"", []string{"node: a, dma: error, on: payload_read", write, settle}, []string{`a failed: failed with loc_prot_err: a bus error`}},
		"corrupt WQE":       {"", []string{write + ", corrupt: opcode", settle}, []string{`^a failed: failed with loc_qp_op_err: .`}},
		"RNR retries spent": {"qp: {rnr_retry: 1}", []string{send, settle}, []string{`a failed: failed with rnr_retry_exc_err: .`}},
		"retries spent":     {"qp: {retry_cnt: 1}", []string{"node: a, fault: drop, count: 6", write, settle}, []string{`a failed: failed with retry_exc_err: .`}},
		"on a loopback": {"qps: [{name: x, node: a, peer: y}, {name: y, node: a}]", []string{"qp: x, post: write, size: 8, bad_remote: key", settle}, []string{
			`^a failed: failed with rem_access_err: .*(?i:key)`,
		}},
	} {
		t.Run(name, func(t *testing.T) {
			ways := waysOf(t, 0, steps(t, c.head, c.steps...)).Ways
			require.Len(t, ways, len(c.want))
			for i, way := range ways {
				text := ""
				for _, r := range way.Reasons {
					text += fmt.Sprintf("%s %s: %s\n", r.Node, r.Kind, r.Text)
				}
				assert.Regexp(t, c.want[i], text)
			}
		})
	}
}
