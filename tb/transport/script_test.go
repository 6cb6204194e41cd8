package transport

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/tb/internal/probe"
	"github.com/hcasim/hcasim/tb/internal/scenario"
)

// The ports of a scenario's first two nodes.
const (
	nodeA = iota
	nodeB
)

// script is a scenario file under construction.
type script struct {
	head  string
	steps []string
	// last holds the steps that go after all others.
	last []string
}

func newScript(head string, args ...any) *script { return &script{head: fmt.Sprintf(head, args...)} }

// do adds a step, given without its braces, and returns the script.
func (s *script) do(step string, args ...any) *script {
	s.steps = append(s.steps, fmt.Sprintf(step, args...))
	return s
}

// finally adds a step at the end, so that the requests before it are under way together.
func (s *script) finally(step string, args ...any) {
	s.last = append(s.last, fmt.Sprintf(step, args...))
}

func (s *script) String() string {
	return s.head + "\nsteps:\n  - {" + strings.Join(slices.Concat(s.steps, s.last), "}\n  - {") + "}\n"
}

// completionOf has the value of expect for each value of post.
var completionOf = map[string]string{
	"send": "send", "send_imm": "send", "write": "rdma_write", "write_imm": "rdma_write",
	"read": "rdma_read", "fetch_add": "fetch_add", "cmp_swap": "cmp_swap",
}

// transfer adds a request from one QP to another, its receive if it takes one,
// and at the end their completions. keys go to the request and recvKeys to the receive.
func (s *script) transfer(from, to, op, keys, recvKeys string) {
	id := len(s.steps)
	if arrival := map[string]string{"send": "recv", "send_imm": "recv", "write_imm": "recv_rdma_with_imm"}[op]; arrival != "" {
		s.do("qp: %s, post: recv, id: %d, %s", to, id, recvKeys)
		s.finally("qp: %s, expect: %s, id: %d", to, arrival, id)
	}
	if strings.HasSuffix(op, "_imm") {
		keys = fmt.Sprintf("imm: %d, %s", id, keys)
	}
	s.do("qp: %s, post: %s, id: %d, %s", from, op, id, keys)
	s.finally("qp: %s, expect: %s, id: %d", from, completionOf[op], id)
}

// sighted is a frame as it left an adapter.
type sighted struct {
	roce.Frame
	port  int
	time  time.Duration
	fault cosim.Fault
}

// trace is a scenario that has passed.
type trace struct {
	*scenario.Result
	frames []sighted
}

// play runs the script, which must pass.
func (s *script) play(t *testing.T) *trace { return s.playWith(t, cosim.Config{}) }

func (s *script) playWith(t *testing.T, config cosim.Config) *trace {
	t.Helper()
	parsed, err := scenario.Parse("script", []byte(s.String()))
	require.NoError(t, err)
	tr := &trace{}
	tr.Result, err = scenario.Run(t.Context(), parsed, scenario.Options{Config: config, Listen: func(s *probe.Sighting) {
		if s.Kind == cosim.FrameSent && s.Frame != nil {
			f := *s.Frame
			f.Payload = bytes.Clone(f.Payload)
			tr.frames = append(tr.frames, sighted{f, s.Port, s.Start, s.Fault})
		}
	}})
	require.NoError(t, err)
	if !tr.Passed {
		t.Fatalf("at %v: %v\nfor hcasim run: %s", tr.Failure.Time, tr.Failure, keep(t, s.String()))
	}
	return tr
}

// from returns the frames that a node sent.
func (tr *trace) from(port int) []sighted {
	return slices.DeleteFunc(slices.Clone(tr.frames), func(f sighted) bool { return f.port != port })
}

// briefs returns each frame that a node sent, as brief has it.
func (tr *trace) briefs(port int) (all []string) {
	for _, f := range tr.from(port) {
		all = append(all, brief(f.Frame))
	}
	return all
}

// timesOf returns when the frames with one brief were sent.
func (tr *trace) timesOf(text string) (times []time.Duration) {
	for _, f := range tr.frames {
		if brief(f.Frame) == text {
			times = append(times, f.time)
		}
	}
	return times
}

// brief names a frame and its PSN, as in "SEND First 100", "ACK 101" and "NAK 0x60 102".
func brief(f roce.Frame) string {
	switch {
	case f.Opcode != roce.Acknowledge:
		return fmt.Sprintf("%s %d", strings.TrimPrefix(f.Opcode.String(), "RC "), f.PSN)
	case f.Syndrome.IsAck():
		return fmt.Sprintf("ACK %d", f.PSN)
	default:
		return fmt.Sprintf("NAK %#x %d", uint8(f.Syndrome), f.PSN)
	}
}

// keep saves a scenario that has failed beyond the end of the test, and returns its path.
func keep(t *testing.T, text string) string {
	t.Helper()
	file, err := os.CreateTemp(os.Getenv("HCASIM_ARTIFACTS"), "hcasim-*.yaml")
	require.NoError(t, err)
	_, err = file.WriteString(text)
	require.NoError(t, errors.Join(err, file.Close()))
	return file.Name()
}
