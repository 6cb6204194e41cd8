package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/internal/verilate"
)

// regression stands in for the command. It notes each mutant that it is run on.
const regression = `#!/bin/sh
printf '%s ' "$HCASIM_MUTANT" >>"$0.log"
case $HCASIM_MUTANT in
1) echo "FAIL seed 7: a wrong byte"; exit 1 ;;
3) echo "no space left" >&2; exit 2 ;;
esac
`

func TestCampaignRedrawsAndResumes(t *testing.T) {
	dir := t.TempDir()
	// Half of one bit is no width, so the one mutant of that kind does not build.
	require.NoError(t, verilate.WriteFiles(dir, topWith("logic a, b;\nassign y = a < b || b;")))
	var out strings.Builder
	c := campaign{command: filepath.Join(dir, "hcasim"), dir: filepath.Join(dir, "out"), draw: 1, count: 3, seeds: 10, jobs: 1, out: &out}
	require.NoError(t, os.WriteFile(c.command, []byte(regression), 0o700))
	runs := func() string {
		require.ErrorContains(t, c.run(t.Context(), filepath.Join(dir, "rtl")), "less than 90% were caught")
		log, err := os.ReadFile(c.command + ".log")
		require.NoError(t, err)
		require.NoError(t, os.Remove(c.command+".log"))
		return string(log)
	}
	assert.Equal(t, "0 1 2 3 ", runs())
	assert.Regexp(t, `is drawn again: \w+ width `, out.String())
	assert.Regexp(t, `(?s)caught \w+ term .*seed 7: a wrong byte.*survived \w+ limit .*undecided \w+ operator .*no space left`, out.String())

	assert.Equal(t, "3 ", runs(), "only what was undecided is tried again")
	require.NoError(t, os.WriteFile(c.command, []byte(regression+"# changed"), 0o700))
	assert.Equal(t, "0 1 2 3 ", runs(), "another regression's verdicts do not count")

	survivor := regexp.MustCompile(`survived (\w+) limit`).FindStringSubmatch(out.String())[1]
	c.reasons, c.skipHarmless, c.seeds = map[string]string{survivor: "Never reached."}, true, 20
	assert.Equal(t, "0 1 3 ", runs(), "an explained mutant is not run")

	require.NoError(t, os.WriteFile(c.command, []byte("#!/bin/sh\necho FAIL seed 2: broken; exit 1"), 0o700))
	assert.ErrorContains(t, c.run(t.Context(), filepath.Join(dir, "rtl")), "must first pass with no mutant switched on: seed 2: broken")
}

func TestOnlyExplainedSurvivorsAreLeftOutOfTheShare(t *testing.T) {
	var hand []mutant
	var verdicts []verdict
	for i, outcome := range append(strings.Fields(strings.Repeat(caught+" ", 9)), survived, undecided) {
		hand, verdicts = append(hand, mutant{kind: kindReset, twin: i}), append(verdicts, verdict{Outcome: outcome})
	}
	var out strings.Builder
	require.Error(t, report(&out, hand, verdicts, nil))
	assert.Regexp(t, `reset +11 +9 +2 +0 +81.8%`, out.String())

	require.NoError(t, report(&out, hand, verdicts, readReasons(fmt.Sprintf("%s Wiped anyway.\n%s No verdict.\n", hand[9].id(), hand[10].id()))))
	assert.Regexp(t, `all structural +11 +9 +1 +1 +90.0%`, out.String())
	assert.Contains(t, out.String(), "Wiped anyway.")
}
