package regress

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/scenario"
)

// released is the default build of an adapter that announces nothing but immediate data.
var released = target{Identity: layout.Identity{Immediate: true}, Sizes: layout.Sizes{QPs: 1024, DataWidth: 512}}

func TestSeedsAreScenarioFiles(t *testing.T) {
	played := map[*kind]bool{}
	for seed := range uint64(100) {
		p := draw(seed, released)
		if seed < 200 {
			require.NoError(t, p.compile().Validate(), "seed %d", seed)
		}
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
			require.Equal(t, textOf(draw(seed, released)), string(again), "seed %d", seed)
		}
	}
	assert.Len(t, played, len(kinds)+len(timerRaces)+len(finales)+len(crowdFailures)+1, "kinds of episode that were drawn")
}

func TestSeedsUseOnlyWhatAnAdapterAnnounces(t *testing.T) {
	capable := released
	capable.StartValues, capable.CommandsPassFrames, capable.SoftReset = true, true, true
	for _, c := range []struct {
		target target
		uses   bool
	}{{released, false}, {capable, true}} {
		var restarts, limits, wraps bool
		for seed := range uint64(20) {
			s := draw(seed, c.target).compile()
			require.NoError(t, s.Validate(), "seed %d", seed)
			restarts = restarts || slices.ContainsFunc(s.Steps, func(s scenario.Step) bool { return s.Command == "restart" })
			limits = limits || slices.ContainsFunc(s.Steps, func(s scenario.Step) bool { return s.StallLimit != nil })
			wraps = wraps || s.Host.Start.Time > 1<<63
		}
		assert.Equal(t, []bool{c.uses, c.uses, c.uses}, []bool{restarts, limits, wraps})
	}
}

func TestSeedsWithoutImmediates(t *testing.T) {
	for seed := range uint64(100) {
		for _, step := range draw(seed, target{Sizes: released.Sizes}).compile().Steps {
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
	for !longRead(draw(seed, released)) {
		seed++
	}
	whole := draw(seed, released)
	shrunk := shrink(whole, 300, longRead).compile()

	require.Len(t, shrunk.Steps, 2)
	assert.Equal(t, scenario.Read, shrunk.Steps[0].Post)
	assert.InDelta(t, 3101, shrunk.Steps[0].Bytes(), 100)
	assert.Equal(t, "rdma_read", shrunk.Steps[1].Expect)
	assert.Equal(t, scenario.New().Host, shrunk.Host)
	assert.Equal(t, textOf(draw(seed, released)), textOf(whole), "the plan itself is left alone")

	runs := 0
	shrink(whole, 5, func(p *plan) bool { runs++; return longRead(p) })
	assert.Equal(t, 5, runs)
}
