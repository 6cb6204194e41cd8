package regress

import (
	"bytes"
	"encoding/xml"
	"math"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/cosim"
)

func TestShardsSplitSeedsExactly(t *testing.T) {
	for _, shards := range []int{1, 3, 10, 13} {
		var all []uint64
		for index := 1; index <= shards; index++ {
			part, err := (&Shard{index, shards}).Seeds(7, 10)
			require.NoError(t, err)
			assert.InDelta(t, 10/float64(shards), len(part), 0.99)
			all = append(all, part...)
		}
		assert.ElementsMatch(t, []uint64{7, 8, 9, 10, 11, 12, 13, 14, 15, 16}, all)
	}
}

func TestBadShardsAndRanges(t *testing.T) {
	var shard Shard
	for _, text := range []string{"", "2", "0/4", "5/4", "-1/4", "1/0", "a/b", "1/2/3"} {
		assert.ErrorContains(t, shard.Set(text), "I from 1 to N", text)
	}
	_, err := shard.Seeds(1, 0)
	assert.ErrorContains(t, err, "number of seeds")
	_, err = shard.Seeds(math.MaxUint64, 2)
	assert.ErrorContains(t, err, "64 bits")
}

func TestJUnitKeepsTextAsText(t *testing.T) {
	const message = "<b> & \"c\" ]]> \x1b\nsecond line"
	var out bytes.Buffer
	require.NoError(t, WriteJUnit(&out, []Result{
		{Seed: 4, Took: 1500 * time.Millisecond},
		{Seed: 9, Failure: &Failure{Rule: "cqe", Message: message}},
	}))

	var read junitSuites
	require.NoError(t, xml.Unmarshal(out.Bytes(), &read))
	assert.Equal(t, junitSuite{Name: "hcasim regress", Tests: 2, Failures: 1, Time: "1.500", Cases: []junitCase{
		{Name: "seed 4", Class: "regress", Time: "1.500"},
		{Name: "seed 9", Class: "regress", Time: "0.000", Failure: &junitFailure{
			Message: "<b> & \"c\" ]]> \ufffd", Type: "cqe", Text: "<b> & \"c\" ]]> \ufffd\nsecond line",
		}},
	}}, read.Suite)
}

func TestReplayCommandSurvivesAShell(t *testing.T) {
	assert.Equal(t, "hcasim run out/seed-1/scenario.yaml", replayCommand("out/seed-1/scenario.yaml", cosim.Config{}))

	command := replayCommand("-it's $HOME/s.yaml", cosim.Config{RTL: "my rtl", Defines: []string{`NAME="a b"`}})
	words, err := exec.CommandContext(t.Context(), "sh", "-c", `printf '%s\n' `+command).Output()
	require.NoError(t, err)
	assert.Equal(t, "hcasim\nrun\n--rtl\nmy rtl\n--define\nNAME=\"a b\"\n./-it's $HOME/s.yaml\n", string(words))
}
