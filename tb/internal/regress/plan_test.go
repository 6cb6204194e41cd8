package regress

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/tb/internal/scenario"
)

func TestSeedsAreScenarioFiles(t *testing.T) {
	played := map[*kind]bool{}
	for seed := range uint64(200) {
		p := draw(seed, nil)
		require.NoError(t, p.compile().Validate(), "seed %d", seed)
		for _, r := range p.rounds {
			if r.episode != nil {
				played[r.episode.kind] = true
			}
		}
		if seed < 20 {
			read, err := scenario.Parse("seed.yaml", []byte(textOf(p)))
			require.NoError(t, err, "seed %d", seed)
			again, err := read.Marshal()
			require.NoError(t, err)
			require.Equal(t, textOf(draw(seed, nil)), string(again), "seed %d", seed)
		}
	}
	assert.Len(t, played, len(kinds), "kinds of episode that were drawn")
}

func TestSeedsWithoutImmediates(t *testing.T) {
	for seed := range uint64(100) {
		for _, step := range draw(seed, map[string]int{"IMMEDIATE": 0}).compile().Steps {
			require.NotContains(t, []scenario.Op{scenario.SendImm, scenario.WriteImm}, step.Post, "seed %d", seed)
			require.NotEqual(t, "recv_rdma_with_imm", step.Expect, "seed %d", seed)
		}
	}
}

func TestShrinkKeepsOnlyWhatFails(t *testing.T) {
	longRead := func(p *plan) bool {
		s := p.compile()
		require.NoError(t, s.Validate())
		return slices.ContainsFunc(s.Steps, func(s scenario.Step) bool { return s.Post == scenario.Read && s.Bytes() > 3000 })
	}
	seed := uint64(1)
	for !longRead(draw(seed, nil)) {
		seed++
	}
	whole := draw(seed, nil)
	shrunk := shrink(whole, 300, longRead).compile()

	require.Len(t, shrunk.Steps, 2)
	assert.Equal(t, scenario.Read, shrunk.Steps[0].Post)
	assert.InDelta(t, 3101, shrunk.Steps[0].Bytes(), 100)
	assert.Equal(t, "rdma_read", shrunk.Steps[1].Expect)
	assert.Equal(t, scenario.New().Host, shrunk.Host)
	assert.Equal(t, textOf(draw(seed, nil)), textOf(whole), "the plan itself is left alone")

	runs := 0
	shrink(whole, 5, func(p *plan) bool { runs++; return longRead(p) })
	assert.Equal(t, 5, runs)
}
