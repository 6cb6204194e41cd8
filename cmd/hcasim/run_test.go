package main

import (
	"crypto/sha256"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// outcome is all that a command line leaves behind.
type outcome struct {
	status         int
	stdout, stderr string
}

func hcasim(t *testing.T, args ...string) outcome {
	t.Helper()
	var stdout, stderr strings.Builder
	status := execute(t.Context(), args, &stdout, &stderr)
	return outcome{status, stdout.String(), stderr.String()}
}

// succeed returns the standard output of a command line that must exit with 0.
func succeed(t *testing.T, args ...string) string {
	t.Helper()
	o := hcasim(t, args...)
	require.Zero(t, o.status, "%s%s", o.stdout, o.stderr)
	return o.stdout
}

func example(name string) string { return filepath.Join("..", "..", "scenarios", name+".yaml") }

func contents(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

func tempFile(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// edited returns a copy of an example with the last of some text replaced.
func edited(t *testing.T, name, old, replacement string) string {
	t.Helper()
	text := contents(t, example(name))
	at := strings.LastIndex(text, old)
	require.GreaterOrEqual(t, at, 0)
	return tempFile(t, name+".yaml", text[:at]+replacement+text[at+len(old):])
}

func TestRunPrintsEachRequestsWay(t *testing.T) {
	out := succeed(t, "run")
	assert.Regexp(t, `(?s)a: write_imm, id 10, 2500 bytes, posted at .* a  doorbell .* a  payload read .* a  frame out .*`+
		` b  frame in .* b  placement .* b  CQE +write_imm, 2500 bytes, imm 0xdeadbeef.*\na: send, id 11, 32 bytes inline,.*\na: read, id 12,`, out)
	assert.Contains(t, out, "\nPASS: 5 completions in ")
}

func TestRunShowsExpectedAgainstActual(t *testing.T) {
	for file, want := range map[string]string{
		edited(t, "immediate-or-send", "0xdeadbeef", "0xdeadbeee"): "immediate-or-send.yaml:8: b has another completion than the step's\n" +
			"  expected: recv_rdma_with_imm, id 2, size 2500, imm 0xdeadbeee\n  actual:   recv_rdma_with_imm, id 2, size 2500, imm 0xdeadbeef\n",
		edited(t, "inline-gather", "size: 400", "size: 401"): "inline-gather.yaml:6: b has another completion than the step's\n" +
			"  expected: recv, id 1, size 401, imm 0x01020304\n  actual:   recv, id 1, size 400, imm 0x01020304\n",
	} {
		o := hcasim(t, "run", file, example("inline-gather"))
		assert.Equal(t, 1, o.status)
		assert.Contains(t, o.stdout, want)
		assert.Contains(t, o.stdout, "PASS", "the next file still runs")
	}
}

func TestRunAsJSON(t *testing.T) {
	const name = `"quoted" <b>\`
	file := tempFile(t, "x.yaml", "name: '"+name+"'\nsteps:\n- {node: a, post: write, id: 7, size: 9}\n- {node: a, expect: rdma_write, id: 8}")
	o := hcasim(t, "run", "--json", example("inline-gather"), file)
	assert.Equal(t, 1, o.status)

	var results []struct {
		Name    string
		Passed  bool
		Failure *struct {
			Kind string
			Line int
		}
		Requests []struct {
			Op     string
			ID     int
			Stages []struct {
				Stage, Node string
				End         int `json:"end_ns"`
			}
		}
	}
	require.NoError(t, json.Unmarshal([]byte(o.stdout), &results))
	require.Len(t, results, 2)
	assert.True(t, results[0].Passed)
	failed := results[1]
	assert.Equal(t, []any{name, false, "completion", 4}, []any{failed.Name, failed.Passed, failed.Failure.Kind, failed.Failure.Line})
	require.Len(t, failed.Requests, 1)
	stages := failed.Requests[0].Stages
	first, last := stages[0], stages[len(stages)-1]
	assert.Equal(t, []string{"write", "doorbell", "CQE", "a"}, []string{failed.Requests[0].Op, first.Stage, last.Stage, last.Node})
	assert.Greater(t, last.End-first.End, 1000, "a round trip on the link")
}

func TestRunRepeatsItself(t *testing.T) {
	pcap := func(file string, flags ...string) [sha256.Size]byte {
		path := filepath.Join(t.TempDir(), "link.pcap")
		succeed(t, append([]string{"run", file, "--pcap", path, "--stalls", "0.3"}, flags...)...)
		return sha256.Sum256([]byte(contents(t, path)))
	}
	file := example("late-receive")
	first := pcap(file)
	assert.Equal(t, first, pcap(file, "--seed", "1"), "one seed must give one pcap")
	assert.Equal(t, first, pcap(edited(t, "late-receive", "steps:", "host: {memory: messages}\nsteps:")), "both kinds of memory must give one pcap")
	for _, flag := range []string{"--seed=2", "--drop=0", "--duplicate=0.1", "--reorder=0.1", "--corrupt=0.1", "--host=pcix", "--stalls=0"} {
		assert.NotEqual(t, first, pcap(file, flag), "%s must override the file", flag)
	}
}

func TestRunWritesItsFilesWhenItFails(t *testing.T) {
	dir := t.TempDir()
	pcap, timeline := filepath.Join(dir, "link.pcap"), filepath.Join(dir, "trace.json")
	assert.Equal(t, 1, hcasim(t, "run", "--pcap", pcap, "--timeline", timeline, edited(t, "inline-gather", "id: 2", "id: 3")).status)
	assert.Greater(t, len(contents(t, pcap)), 400)
	assert.True(t, json.Valid([]byte(contents(t, timeline))))
	assert.Contains(t, contents(t, timeline), "doorbell")
}

func TestParamOverridesTheFile(t *testing.T) {
	file := edited(t, "inline-gather", "steps:", "params: {IMMEDIATE: 0}\nsteps:")
	succeed(t, "run", "--param", "IMMEDIATE=1", file)
}

func TestRunNamesTheCauseOfBadInput(t *testing.T) {
	broken := filepath.Dir(tempFile(t, "hca_top.sv", "module hca_top;\n  wire wire;\nendmodule\n"))
	good := example("inline-gather")
	for want, args := range map[string][]string{
		`inline-gather.yaml:5: unknown key "inlined"`:         {edited(t, "inline-gather", "inline:", "inlined:")},
		`inline-gather.yaml:5: post: unknown value "sned"`:    {good, edited(t, "inline-gather", "send_imm", "sned")},
		"inline-gather.yaml:5: inline data is 400 bytes":      {edited(t, "inline-gather", "sges: 16", "sges: 4")},
		"open missing.yaml: no such file":                     {"missing.yaml"},
		"is a directory":                                      {broken},
		"%Error: " + broken + "/hca_top.sv:2:8: syntax error": {"--rtl", broken},
		"RTL directory: stat nowhere":                         {"--rtl", "nowhere"},
		"DATA_WIDTH is 100; it must be a power of two":        {"--param", "DATA_WIDTH=100"},
		"the chance of a drop is 2":                           {"--drop", "2"},
		"--pcap: open nowhere/link.pcap":                      {"--pcap", "nowhere/link.pcap"},
		"--pcap, --wave and --timeline take one scenario":     {"--wave", "x.fst", good, good},
		"unknown flag: --fast (see 'hcasim run --help')":      {"--fast"},
		`unknown host "agp"`:                                  {"--host", "agp"},
	} {
		o := hcasim(t, append([]string{"run"}, args...)...)
		assert.Equal(t, 2, o.status, want)
		assert.Contains(t, o.stderr, want)
		assert.Empty(t, o.stdout, want)
	}
}

func TestAMissingToolComesWithItsInstallCommand(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	for _, command := range []string{"run", "info"} {
		o := hcasim(t, command)
		assert.Equal(t, 2, o.status)
		assert.Regexp(t, "verilator is not installed.*apt-get install verilator", o.stderr)
	}
}
