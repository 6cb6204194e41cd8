package capi

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/internal/testcmd"
)

// A fabricCase has what a case of testdata/fabric needs of the simulator, and what it cannot see for itself.
type fabricCase struct {
	params cosim.Params
	// delay holds each write to the target's memory.
	delay time.Duration
	// wire has every request of the initiator. The target makes none.
	wire []string
	also func(*testing.T, *fabricRun)
}

type fabricRun struct {
	output string
	// frames are without the connection manager's.
	frames []roce.Frame
	// doorbells counts the initiator's, by QP.
	doorbells map[uint32]int
}

func neverRNR(t *testing.T, r *fabricRun) { assert.False(t, slices.ContainsFunc(r.frames, isRNR)) }
func someRNR(t *testing.T, r *fabricRun)  { assert.True(t, slices.ContainsFunc(r.frames, isRNR)) }

var fabricCases = map[string]fabricCase{
	"hints_are_matched": {also: func(t *testing.T, r *fabricRun) {
		for _, reason := range []string{
			"caps has FI_TAGGED", "tx_attr->inject_size is 993, and the limit is 992", "tx_attr->msg_order has FI_ORDER_WAR",
			"mr_mode must have FI_MR_PROV_KEY", "the domain is hcasim0, not mlx5_0", "tx_attr->caps has FI_RMA",
		} {
			assert.Contains(t, r.output, reason)
		}
	}},
	"addresses_are_resolved": {also: func(t *testing.T, r *fabricRun) {
		assert.Contains(t, r.output, "the source address ends in 200, and this process has node b, whose addresses end in 2")
	}},
	"without_immediate_data_there_is_no_cq_data": {params: cosim.Params{"IMMEDIATE": 0}, wire: []string{"write of 9"}},
	"a_shutdown_tells_both_sides_and_cancels_receives": {wire: []string{"send of 4"}, also: func(t *testing.T, r *fabricRun) {
		assert.Equal(t, "2001:db8::2", r.frames[0].DstIP.String())
		assert.EqualValues(t, 26, r.frames[0].TOS>>2)
	}},
	"messages_reads_and_writes_carry_their_data": {wire: []string{"send of 5000", "send of 0", "write of 5000", "read of 5000"}},
	"atomics_are_the_adapters": {wire: append(slices.Repeat([]string{"atomic"}, 5), "read of 8", "write of 8"), also: func(t *testing.T, r *fabricRun) {
		assert.True(t, slices.ContainsFunc(r.frames, func(f roce.Frame) bool { return f.Opcode == roce.AtomicWrite }))
	}},
	"injected_buffers_are_reusable_at_once":                {wire: slices.Repeat([]string{"send of 992"}, 12)},
	"unregistered_buffers_go_inline_or_copied_or_in_place": {wire: []string{"send of 992", "send of 993", "send of 262145"}},
	"a_fence_waits_for_an_earlier_read":                    {wire: []string{"read of 500", "write of 500", "read of 0"}},
	"more_is_one_doorbell": {
		wire: []string{"write of 1", "write of 2", "write of 3", "write of 4", "write of 5", "write of 6"},
		also: func(t *testing.T, r *fabricRun) {
			ack := r.frames[slices.IndexFunc(r.frames, func(f roce.Frame) bool { return f.Opcode.IsResponse() })]
			assert.Equal(t, 2, r.doorbells[ack.DestQP])
		},
	},
	"cq_data_takes_no_receive":                                 {wire: []string{"write of 100 with 11223344", "send of 1"}, also: neverRNR},
	"cq_data_takes_a_receive_in_that_mode":                     {wire: []string{"write of 100 with 11223344", "send of 1"}, also: neverRNR},
	"a_target_is_told_of_reads_and_writes":                     {wire: []string{"write of 10", "read of 0", "read of 20", "atomic"}, also: neverRNR},
	"selective_completion_leaves_the_rest_to_counters":         {wire: []string{"send of 8", "send of 8", "write of 1", "write of 8"}},
	"an_inject_completion_comes_before_the_peer_has_a_receive": {also: someRNR},
	"only_a_transmit_completion_passes_delayed_data": {delay: 40 * time.Millisecond, also: func(t *testing.T, r *fabricRun) {
		assert.Equal(t, []string{
			"write of 64", "read of 0", "write of 64", "read of 0", "write of 64 with 00000000", "write of 64", "write of 64",
		}, messages(r.frames)[:7])
	}},
}

func TestFabric(t *testing.T) { runFabricCases(t) }

// runFabricCases builds the cases with these flags, and runs each.
func runFabricCases(t *testing.T, flags ...string) {
	t.Helper()
	sources, err := filepath.Glob("testdata/fabric/*.c")
	require.NoError(t, err)
	program := compile(t, slices.Concat(flags, sources, []string{"testdata/check.c", "-libverbs", "-lfabric"})...)
	names := strings.Fields(testcmd.New(t, program).Succeed())
	require.Subset(t, names, slices.Collect(maps.Keys(fabricCases)))
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if strings.HasPrefix(name, "a_lost_simulator_") {
				for range 6 { // Several threads race to learn of it.
					killSimulatorUnder(t, program, name)
				}
				return
			}
			c := fabricCases[name]
			r := c.run(t, program, name)
			if c.wire != nil {
				assert.Equal(t, c.wire, messages(r.frames))
			}
			if c.also != nil {
				c.also(t, r)
			}
		})
	}
}

func (c fabricCase) run(t *testing.T, words ...string) *fabricRun {
	t.Helper()
	r := &fabricRun{doorbells: map[uint32]int{}}
	server, err := cosim.NewServer(t.Context(), cosim.Config{Nodes: 2, FreeRunning: true, Params: c.params, Observer: r.observe})
	require.NoError(t, err)
	defer func() { assert.NoError(t, server.Close()) }()
	if c.delay > 0 {
		require.NoError(t, server.AddDMAFault(cosim.DMAFault{
			Node: 1, Direction: cosim.Writes, IDs: []int{int(layout.WriteIDPayload)}, Count: cosim.Always, Delay: c.delay,
		}))
	}
	// A test's own folder has too long a path for a socket.
	folder, err := os.MkdirTemp("", "fabric")
	require.NoError(t, err)
	defer func() { assert.NoError(t, os.RemoveAll(folder)) }()
	socket := filepath.Join(folder, "socket")
	require.NoError(t, server.Listen(socket))

	command := hcasimExec(t, append([]string{"--netns", "--", "timeout", "120"}, words...)...)
	command.Env = append(command.Env, "HCASIM_SOCKET="+socket)
	r.output = command.Succeed()
	return r
}

func (r *fabricRun) observe(e *cosim.Event) {
	switch {
	case e.Kind == cosim.RegisterWrite && e.Port == 0 && e.Address == layout.RegSendDoorbell:
		r.doorbells[uint32(layout.SendDoorbellFromWord(e.Value).QPN)]++
	case e.Kind == cosim.FrameSent:
		if frame, err := roce.Decode(slices.Clone(e.Data)); err == nil && frame.DestQP != layout.ManagementQPN {
			r.frames = append(r.frames, frame)
		}
	}
}

func TestTheFabricExampleRuns(t *testing.T) {
	example := compile(t, "example/fabric.c", "-lfabric")
	assert.Contains(t, confinedExec(t, "--", example).Succeed(), "delivered: hello\nimmediate: 42, writes: 1\ninjected: HELLO, 5 bytes of at most 992\n")
}

func TestFiInfoListsTheProvider(t *testing.T) {
	output := confinedExec(t, "--", "fi_info", "-p", "hcasim", "-v").Succeed()
	assert.Regexp(t, `(?s)mode: \[  \].*inject_size: 992.*FI_EP_MSG.*cq_data_size: 4.*prov_name: hcasim\n`, output)
	assert.Contains(t, output, "prov_name: hcasim;ofi_rxm")
}
