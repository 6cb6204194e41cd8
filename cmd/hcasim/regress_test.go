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

// spy is a user's checker, which the environment can make loop for ever.
const spy = "`timescale 1ns / 1ps\n" + `
module spy (input logic clk_i, input logic rst_i);
  int cycles = 0, spins = 0;
  always @(posedge clk_i) begin
    cycles <= cycles + 1;
    if (cycles < 20) $display("%s in cycle %0d", ` + "`WORD" + `, cycles);
    if (cycles == 30) $warning("look here");
    if (cycles == 40) while ($c32("!!getenv(\"SPY_LOOPS\")") != 0) spins++;
  end
endmodule
bind hca_top spy u_spy (.clk_i, .rst_i);
`

// One build serves for all that regress does with a user's RTL.
func TestRegressShrinksAFaultToAFileThatRunReproduces(t *testing.T) {
	// This adapter reports a write with immediate as a plain one.
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(filepath.Join(dir, "rtl"), rtl.Sources))
	layouts := filepath.Join(dir, "rtl", "pkg", "hca_layout_pkg.sv")
	swap := strings.NewReplacer("ENTRY_WRITE_IMM =", "ENTRY_REMOTE_WRITE =", "ENTRY_REMOTE_WRITE =", "ENTRY_WRITE_IMM =")
	broken := filepath.Join(dir, "sim.f")
	for file, text := range map[string]string{
		layouts: swap.Replace(contents(t, layouts)), broken: "-F rtl/hca.f\r\nspy.sv\r\n", filepath.Join(dir, "spy.sv"): spy,
	} {
		require.NoError(t, os.WriteFile(file, []byte(text), 0o600))
	}
	// A parameter keeps the seeds to one build.
	regress := []string{"regress", "--rtl", broken, "--define", "WORD=65", "--param", "DATA_WIDTH=512", "--jobs", "1", "--fail-fast"}

	t.Run("an endless loop", func(t *testing.T) {
		t.Setenv("SPY_LOOPS", "1")
		o := hcasim(t, append(regress, "--out", "", "--shrink", "0")...)
		assert.Equal(t, 1, o.status)
		assert.Regexp(t, `^FAIL seed 1: .*a at \d+ ?ns: a loop in the RTL does not end`, o.stdout)
	})

	out := t.TempDir()
	junit := filepath.Join(out, "junit.xml")
	o := hcasim(t, append(regress, "--out", out, "--junit", junit)...)
	assert.Regexp(t, `(?s)seed 1: a at \d+ns: +A in cycle \d\n.*seed 1: a at \d+ns: .*look here.*\n\d+ more lines that the RTL printed`, o.stderr)
	assert.Equal(t, 3, strings.Count(o.stderr, "in cycle"), o.stderr)
	require.Equal(t, 1, o.status, o.stdout+o.stderr)
	assert.Regexp(t, `1 failed, \d+ not run`, o.stdout)
	assert.Contains(t, contents(t, junit), `type="cqe"`)
	assert.Regexp(t, `\n  rule "cqe": first wrong at .*, node ., QP .*\n  look at: hca_\w+, .*\n  signals: .*wave.gtkw\n`, o.stdout)

	found := regexp.MustCompile(`(?s)FAIL seed \d+: (.*?)\n.*replay: hcasim (.*?)\n`).FindStringSubmatch(o.stdout)
	require.NotNil(t, found, o.stdout)
	message, replay := found[1], strings.Fields(found[2])
	file := replay[len(replay)-1]
	assert.LessOrEqual(t, strings.Count(contents(t, file), "\n"), 12, contents(t, file))
	for _, name := range []string{"wire.pcap", "timeline.json", "wave.fst", "wave.gtkw", "rtl.log"} {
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
