package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/rtl"
)

func TestRegressRunsAShard(t *testing.T) {
	dir := t.TempDir()
	junit, out := filepath.Join(dir, "junit.xml"), filepath.Join(dir, "out")
	o := hcasim(t, "regress", "--first-seed", "41", "--seeds", "5", "--shard", "2/3", "--junit", junit, "--out", out)

	require.Zero(t, o.status, o.stdout+o.stderr)
	assert.Regexp(t, `^2 passed, 0 failed; [\d.]+ s a seed\n$`, o.stdout)
	assert.Contains(t, o.stderr, "1 of 2 seeds run, 0 failed\n2 of 2 seeds run, 0 failed\n")
	assert.Regexp(t, `(?s)tests="2" failures="0".*name="seed 42".*name="seed 45"`, contents(t, junit))
	assert.NoDirExists(t, out)
}

func TestRegressShrinksAFaultToAFileThatRunReproduces(t *testing.T) {
	// This adapter reports a write with immediate as a plain one.
	broken := t.TempDir()
	require.NoError(t, os.CopyFS(broken, rtl.Sources))
	layouts := filepath.Join(broken, "pkg", "hca_layout_pkg.sv")
	swap := strings.NewReplacer("ENTRY_WRITE_IMM =", "ENTRY_REMOTE_WRITE =", "ENTRY_REMOTE_WRITE =", "ENTRY_WRITE_IMM =")
	require.NoError(t, os.WriteFile(layouts, []byte(swap.Replace(contents(t, layouts))), 0o600))

	out := t.TempDir()
	junit := filepath.Join(out, "junit.xml")
	o := hcasim(t, "regress", "--rtl", broken, "--jobs", "1", "--fail-fast", "--out", out, "--junit", junit)
	require.Equal(t, 1, o.status, o.stdout+o.stderr)
	assert.Regexp(t, `1 failed, \d+ not run`, o.stdout)
	assert.Contains(t, contents(t, junit), `type="cqe"`)
	assert.Regexp(t, `\n  rule "cqe": first wrong at .*, node ., QP .*\n  look at: hca_\w+, .*\n  signals: .*wave.gtkw\n`, o.stdout)

	found := regexp.MustCompile(`(?s)FAIL seed \d+: (.*?)\n.*replay: hcasim (.*?)\n`).FindStringSubmatch(o.stdout)
	require.NotNil(t, found, o.stdout)
	message, replay := found[1], strings.Fields(found[2])
	file := replay[len(replay)-1]
	assert.LessOrEqual(t, strings.Count(contents(t, file), "\n"), 12, contents(t, file))
	for _, name := range []string{"wire.pcap", "timeline.json", "wave.fst", "wave.gtkw"} {
		assert.Greater(t, len(contents(t, filepath.Join(filepath.Dir(file), name))), 100, name)
	}

	again := hcasim(t, replay...)
	assert.Equal(t, 1, again.status)
	assert.Contains(t, again.stdout, message)
	succeed(t, "run", file)
}

func TestRegressRefusesBadInput(t *testing.T) {
	file := tempFile(t, "file", "")
	for want, args := range map[string][]string{
		"I from 1 to N":            {"--shard", "0/4"},
		"number of seeds":          {"--seeds", "0"},
		"number of jobs":           {"--jobs", "0"},
		"runs for shrinking":       {"--shrink", "-1"},
		"none of the others":       {"--seed", "3", "--seeds", "4"},
		"NUM_QPS of at least":      {"--param", "NUM_QPS=4"},
		"cannot keep failures in":  {"--out", filepath.Join(file, "out")},
		"--junit: open":            {"--junit", filepath.Join(file, "junit.xml")},
		"RTL directory: stat none": {"--rtl", "none"},
	} {
		o := hcasim(t, append([]string{"regress"}, args...)...)
		assert.Equal(t, 2, o.status, want)
		assert.Contains(t, o.stderr, want)
		assert.Empty(t, o.stdout, want)
	}
}
