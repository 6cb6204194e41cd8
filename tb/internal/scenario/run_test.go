package scenario

import (
	"context"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/tb/internal/probe"
)

// steps makes a scenario of steps without their braces. The first is on line 3.
func steps(t *testing.T, head string, list ...string) *Scenario {
	t.Helper()
	return parse(t, head+"\nsteps:\n  - {"+strings.Join(list, "}\n  - {")+"}")
}

func mustRun(t *testing.T, s *Scenario) *Result {
	t.Helper()
	result, err := Run(t.Context(), s, Options{})
	require.NoError(t, err)
	return result
}

func TestExamplesPass(t *testing.T) {
	for _, file := range examples(t) {
		t.Run(filepath.Base(file), func(t *testing.T) {
			s, err := Load(file)
			require.NoError(t, err)
			result := mustRun(t, s)
			assert.True(t, result.Passed, "%v", result.Failure)
			assert.NotEmpty(t, result.Completions)
		})
	}
}

func TestEachStepCanFail(t *testing.T) {
	const recv, send, sent = "node: b, post: recv, id: 1, size: 8", "node: a, post: send, id: 2, size: 5", "node: a, expect: send"
	for _, c := range []struct {
		steps      []string
		kind, text string
	}{
		{[]string{recv, send, "node: b, expect: recv, id: 2"}, FailedCompletion, "expected: recv, id 2\n  actual:   recv, id 1, size 5"},
		{[]string{recv, send, "node: b, expect: recv, size: 8"}, FailedCompletion, "expected: recv, size 8\n"},
		{[]string{recv, send, "node: b, expect: recv, imm: 0"}, FailedCompletion, "expected: recv, imm 0x00000000\n"},
		{[]string{recv, send, "node: b, expect: recv_rdma_with_imm"}, FailedCompletion, "actual:   recv, id 1"},
		{[]string{recv, send, sent + ", status: rem_op_err"}, FailedCompletion, "expected: rem_op_err\n  actual:   send, id 2"},
		{[]string{send + ", bad_local: pd", sent}, FailedCompletion, "expected: send\n  actual:   loc_prot_err, id 2"},
		{[]string{"node: a, post: fetch_add, target: x", "node: a, expect: fetch_add, value: 1"}, FailedCompletion, "actual:   fetch_add, id 0, size 8, value 0"},
		{[]string{recv, "node: b, expect: recv"}, FailedStall, "b expects recv: the wait cannot finish"},
		{[]string{"node: a, post: write, signaled: false, count: 65"}, FailedStall, "unsignaled"},
		{[]string{"node: a, event: qp_fatal"}, FailedStall, "a expects the event qp_fatal"},
		{[]string{"node: a, state: err"}, FailedStep, "expected: err\n  actual:   rts"},
		{[]string{"node: a, counter: timeouts, at_least: 1"}, FailedStep, "expected: at least 1\n  actual:   0"},
		{[]string{recv, send, sent, "node: a, counter: tx_packets, value: 0"}, FailedStep, "expected: 0\n  actual:   1"},
		{[]string{send + ", refused: true"}, FailedStep, "expected the driver to refuse a's send 2"},
	} {
		failure := mustRun(t, steps(t, "", c.steps...)).Failure
		require.NotNil(t, failure, c.steps)
		assert.Equal(t, []any{c.kind, len(c.steps) + 2}, []any{failure.Kind, failure.Line}, c.steps)
		assert.Contains(t, failure.Text, c.text)
	}
}

func TestACompletionNeedsAnExpectOrASettle(t *testing.T) {
	failure := mustRun(t, steps(t, "", "node: a, post: write, id: 3, size: 9")).Failure
	require.NotNil(t, failure)
	assert.EqualError(t, failure, "test.yaml: a has a completion that no step expects\n  expected: none\n  actual:   rdma_write, id 3, size 9")
	assert.True(t, mustRun(t, steps(t, "", "node: a, post: write", "settle: true")).Passed)
}

func TestAPostWaitsForRoom(t *testing.T) {
	result := mustRun(t, steps(t, "qp: {depth: 2, imm_needs_recv: false}",
		"node: a, post: write_imm, id: 5, size: 300, count: 9", "node: a, expect: rdma_write, id: 5, count: 9", "node: b, expect: recv_rdma_with_imm, count: 9"))
	assert.True(t, result.Passed, "%v", result.Failure)
}

func TestADeclaredCQCanOverrun(t *testing.T) {
	result := mustRun(t, steps(t, "cqs: [{name: small, node: a, size: 2}]\nqps: [{name: a, node: a, peer: b, send_cq: small}, {name: b, node: b}]",
		"node: a, post: write, count: 3", "cq: small, event: cq_error", "node: a, event: qp_fatal", "node: a, expect: rdma_write, count: 2"))
	assert.True(t, result.Passed, "%v", result.Failure)
}

// The host changes a byte behind the runner's back as the first CQE lands, which no monitor can see.
func TestEveryByteIsChecked(t *testing.T) {
	local := func(request, sge int) func(*run) *buffer {
		return func(r *run) *buffer { return r.requests[request].local[sge] }
	}
	remote := func(r *run) *buffer { return r.targets[0].buffer }
	const recv, send = "node: b, post: recv, id: 1, size: [10, 90]", "node: a, post: send, id: 2, size: 50"
	for _, c := range []struct {
		head   string
		posts  []string
		buffer func(*run) *buffer
		at     int
		text   string
	}{
		{"", []string{recv, send}, local(0, 1), 39, "b's recv 1 holds other data than a's send 2 sent: byte 49 of 50: expected"},
		{"", []string{recv, send}, local(0, 1), 40, "byte 40 of SGE 1 of b's recv 1 must not change"},
		{"", []string{recv, send}, local(0, 0), -1, "guard byte 1 before SGE 0 of b's recv 1 must not change"},
		{"", []string{recv, send}, local(1, 0), 50, "guard byte 1 after the buffer of a's send 2 must not change"},
		{"", []string{recv, send}, local(1, 0), 0, "byte 0 of the buffer of a's send 2 must not change"},
		{"qp: {type: ud}", []string{recv, send}, local(0, 0), 3, "byte 3 of 90: expected 0x00"},
		{"qp: {type: uc}", []string{recv, "node: a, post: write_imm, size: 9"}, local(0, 0), 0, "byte 0 of SGE 0 of b's recv 1 must not change"},
		{"", []string{recv, "node: a, post: write_imm, size: 9"}, remote, 8, "not in memory at its target's completion: byte 8 of 9"},
		{"", []string{"node: a, post: write, size: 9, level: delivery"}, remote, 0, "not in memory at its delivery completion"},
		{"", []string{"node: a, post: write, size: 9, signaled: false", "node: a, post: read"}, remote, 4, "the remote buffer of a's write 0 is wrong at the end"},
		{"", []string{"node: a, post: write, size: 9, bad_remote: key"}, remote, 4, "byte 4 of the remote buffer of a's write 0 must not change"},
		{"", []string{"node: a, post: read, size: [3, 4]"}, local(0, 1), 0, "a's read 0 has fetched wrong data: byte 3 of 7"},
		{"", []string{"node: a, post: fetch_add"}, local(0, 0), 7, "a's fetch_add 0 has fetched wrong data"},
		{"", []string{"node: a, post: fetch_add, add: 1", "node: a, post: read, signaled: false"}, remote, 7, "is wrong at the end"},
	} {
		r, tampered := newRun(steps(t, c.head, append(c.posts, "wait: 50us", "settle: true")...)), false
		port := map[bool]int{true: 1}[c.posts[0] == recv]
		result, err := r.execute(t.Context(), Options{Listen: func(s *probe.Sighting) {
			if s.Kind == cosim.WriteLanded && s.CQE != nil && s.Port == port && !tampered {
				b := c.buffer(r)
				b.arena.live[b.offset+c.at] ^= 0x80
				tampered = true
			}
		}})
		require.NoError(t, err)
		require.NotNil(t, result.Failure, c.text)
		assert.Equal(t, FailedMemory, result.Failure.Kind, c.text)
		assert.Contains(t, result.Failure.Text, c.text)
	}
}

func TestWhatATargetCanHold(t *testing.T) {
	rc := func() *life { return &life{pair: &pair{QP: QP{Attrs: Attrs{Type: RC}}}} }
	one, other := rc(), rc()
	a := &arena{}
	target := &target{buffer: a.reserve(4, nil, nil, -1)}
	a.fill(make([]byte, a.size()), 1, 0)
	copy(target.expected(), "....")
	for serial, w := range []struct {
		from *life
		data string
	}{{one, "aaa"}, {other, "x"}, {one, "bb"}, {one, "cccc"}} {
		target.posted(&Request{Step: &Step{Post: Write}, Payload: []byte(w.data), life: w.from, serial: serial})
	}
	// All but the last have landed.
	for actual, possible := range map[string]bool{
		"bba.": true, "xba.": true, "cbac": true, "cccc": true,
		"aba.": false, "bb..": false, ".ba.": false, "bxa.": false,
	} {
		err := target.check([]byte(actual), func(r *Request) bool { return r.serial < 3 })
		assert.Equal(t, possible, err == nil, "%s: %v", actual, err)
	}
}

func TestWhatTheDriverRefusesIsBadInput(t *testing.T) {
	for want, s := range map[string]*Scenario{
		"test.yaml:4: inline data is 500 bytes; this QP takes 96": steps(t, "", "wait: 1us", "node: a, post: send, size: 500, inline: true"),
		"test.yaml:4: QP a has been destroyed":                    steps(t, "", "node: a, modify: destroy", "node: a, post: send"),
		"test.yaml: QP a: ":                                       steps(t, "qp: {max_inline: 1024}", "wait: 1us"),
	} {
		_, err := Run(t.Context(), s, Options{})
		assert.ErrorAs(t, err, new(*InputError))
		assert.ErrorContains(t, err, want)
	}
}

func TestCancellingEndsARun(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := Run(ctx, steps(t, "qp: {min_rnr_timer: 1}", "node: a, post: send", "wait: 24h"), Options{Listen: func(s *probe.Sighting) {
		if s.Kind == cosim.FrameSent {
			cancel()
		}
	}})
	assert.ErrorIs(t, err, context.Canceled)
}
