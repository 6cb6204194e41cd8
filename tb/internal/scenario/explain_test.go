package scenario

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/rtl"
	"github.com/hcasim/hcasim/tb/internal/monitor"
	"github.com/hcasim/hcasim/tb/internal/wave"
)

func TestAWrongCompletionIsPlaced(t *testing.T) {
	f := mustRun(t, steps(t, "", "node: a, post: write, size: 8", "node: a, post: write, size: 8, bad_remote: key",
		"node: a, expect: rdma_write, count: 2")).Failure
	require.NotNil(t, f)
	assert.Regexp(t, `^rule "completion": first wrong at [\d.]+µs, node a, QP a \(0x\w+\), WQE 1\n(cause: .*\n)?look at: hca_completer, `, f.Explanation.String())
	assert.Less(t, f.Explanation.Time, f.Time, "the CQE is written before it is polled")
}

func TestAFailureOfTheRTLNamesItsModule(t *testing.T) {
	for message, want := range map[string]string{
		"b at 1200 ns: my/rtl/common/hca_fifo.sv:38: an assertion failed": "hca_fifo",
		"b at 1200 ns: m_axis: there is a gap in a frame":                 "hca_frame_port, hca_frame_buffer",
		"b at 1200 ns: m_axi_ar: the ID is above 3":                       "hca_dma_read",
	} {
		r := newRun(&Scenario{})
		r.hosts = []*host{{name: "left"}, {name: "right"}}
		e := r.explain(&Failure{Kind: FailedRTL, Text: message, Time: time.Second}, nil)
		assert.Equal(t, "rule \"rtl\": first wrong at 1.2µs, node right\nlook at: "+want, e.String())
	}
}

// heldUp runs writes whose first CQE the host takes only after the waveform has ended.
func heldUp(t *testing.T) cosim.Wave {
	t.Helper()
	window := cosim.Wave{Path: filepath.Join(t.TempDir(), "held.fst"), From: time.Millisecond, To: 1100 * time.Microsecond}
	s := steps(t, "qp: {depth: 512}", "wait: 1ms", "node: b, post: recv, count: 400", "node: b, dma: delay, on: cqe_write, delay: 1ms",
		"node: a, post: write_imm, size: 8, count: 400", "settle: true")
	result, err := Run(t.Context(), s, Options{Config: cosim.Config{Wave: window}})
	require.NoError(t, err)
	require.Nil(t, result.Failure)
	return window
}

func TestTheWaveformShowsTheStuckArrow(t *testing.T) {
	window := heldUp(t)
	e := &Explanation{Rule: FailedStall, Hang: true, Time: window.To, Modules: []string{"hca_completer", "hca_absent"}}
	require.NoError(t, e.read(window, true))
	assert.Regexp(t, `\nstuck in b: completion, from scatter to cqe_writer; .*not ready since 1\.0\d+ms\nalso stuck in b: `, e.String())
	assert.Equal(t, "hca_cqe_writer", e.Modules[0])

	list, err := os.ReadFile(strings.TrimSuffix(window.Path, "fst") + "gtkw")
	require.NoError(t, err)
	for _, line := range []string{`[dumpfile] "held.fst"`, "b.hca_top.u_scatter.completion_ready_i", "a.hca_top.u_completer.state_q[2:0]"} {
		assert.Contains(t, string(list), line+"\n")
	}
	assert.NotContains(t, string(list), "absent")

	whole, err := os.ReadFile(window.Path)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(window.Path, whole[:len(whole)/2], 0o600))
	e.look(t.Context(), nil, Options{Config: cosim.Config{Wave: window}})
	assert.Contains(t, e.String(), "held.fst: it is cut short")
}

func TestEverySuspectAndItsSignalsExistInTheRTL(t *testing.T) {
	for _, rule := range monitor.Rules {
		assert.NotEmpty(t, suspects[rule], "rule %q names no modules", rule)
	}
	w, err := wave.Read(heldUp(t).Path)
	require.NoError(t, err)
	modules := strings.Fields(strings.Join(slices.AppendSeq(slices.Collect(maps.Values(suspects)), maps.Values(drivers)), " "))
	for _, module := range slices.Compact(slices.Sorted(slices.Values(modules))) {
		files, err := fs.Glob(rtl.Sources, "*/hca_"+module+".sv")
		require.NoError(t, err)
		require.Len(t, files, 1, module)
		source, err := fs.ReadFile(rtl.Sources, files[0])
		require.NoError(t, err)
		words := regexp.MustCompile(`\w+`).FindAllString(string(source), -1)

		list := w.GTKW(wave.View{Node: "a", Instances: []string{instance(module)}})
		signals := regexp.MustCompile(`(?m)^a\b.*\.`+regexp.QuoteMeta(instance(module))+`\.(\w+)`).FindAllStringSubmatch(list, -1)
		assert.NotEmpty(t, signals, module)
		for _, signal := range signals {
			assert.True(t, slices.Contains(words, signal[1]), "%s is not in %s", signal[0], files[0])
		}
	}
}
