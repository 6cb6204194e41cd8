package regress

import (
	"context"
	"fmt"
	"io"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/rig"
)

// A target is one build of the adapter, as it describes itself.
type target struct {
	params cosim.Params
	layout.Identity
	layout.Sizes
}

// narrow says that a frame takes many cycles, and so does filling a buffer.
func (t target) narrow() bool { return t.DataWidth <= 128 }

// builds are the parameters that seeds choose from. Each costs a compilation,
// so the first 200 seeds use only two.
var builds = []cosim.Params{
	nil,
	{"DATA_WIDTH": 64, "NUM_QPS": 32, "NUM_CQS": 128, "NUM_MRS": 128},
	{"DATA_WIDTH": 128, "NUM_QPS": 64, "NUM_CQS": 4096, "NUM_MRS": 32768, "IMMEDIATE": 0},
	{"DATA_WIDTH": 256, "NUM_QPS": 4096, "NUM_CQS": 256, "NUM_MRS": 256},
}

// buildOf returns a seed's index into builds.
func buildOf(seed uint64) int {
	switch {
	case seed%3 != 0 || isMarathon(seed):
		return 0
	case seed > 200 && seed%5 < 2:
		return 2 + int(seed%5)
	}
	return 1
}

// targets holds what the seeds run on, by index into builds.
type targets map[int]target

func (t targets) of(seed uint64) target { return t[buildOf(seed)] }

// survey compiles the builds that the seeds need, and asks each what it can do.
// Parameters from the user make one build, for all seeds.
func (o *Options) survey(ctx context.Context) (targets, error) {
	all, byParams := targets{}, map[string]target{}
	for _, seed := range o.Seeds {
		build := buildOf(seed)
		if _, done := all[build]; done {
			continue
		}
		sim := o.Sim
		if len(sim.Params) == 0 {
			sim.Params = builds[build]
		}
		t, known := byParams[sim.Params.String()]
		if !known {
			if err := cosim.Prebuild(ctx, sim); err != nil {
				return nil, err
			}
			var answered bool
			if t, answered = ask(ctx, sim); answered && !t.StrictTransport && len(all) == 0 && sim.Log != nil {
				fmt.Fprintln(sim.Log, leftOut)
			}
		}
		t.Congestion = t.Congestion && !o.NoCongestion
		all[build], byParams[sim.Params.String()] = t, t
	}
	return all, nil
}

const leftOut = "this adapter does not announce strict_transport, so no seed sends a duplicate READ that differs from its original, " +
	"a NAK inside a response, or a refused request from a QP to itself"

// ask opens an adapter. If that fails, so will the seeds, and they will say why.
func ask(ctx context.Context, sim cosim.Config) (t target, answered bool) {
	t.params, t.QPs, t.DataWidth = sim.Params, uint16(leastSizes["NUM_QPS"]), 512
	sim.Nodes, sim.Log = 1, io.Discard
	r, err := rig.Start(ctx, rig.Config{Sim: sim})
	if err != nil {
		return t, false
	}
	defer func() { _ = r.Close() }()
	identity, err := r.Nodes[0].Bus.ReadRegister(layout.RegIdentity)
	if err != nil {
		return t, false
	}
	attr := r.Nodes[0].Device.Query()
	t.Identity, t.QPs, t.DataWidth = layout.IdentityFromWord(identity), uint16(attr.MaxQPs), uint16(attr.DataWidth)
	return t, true
}
