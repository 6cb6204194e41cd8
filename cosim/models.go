package cosim

import (
	"context"
	"maps"

	"github.com/hcasim/hcasim/cosim/internal/clock"
	"github.com/hcasim/hcasim/cosim/internal/model"
	"github.com/hcasim/hcasim/internal/verilate"
)

// Prebuild fills the cache with the models that NewServer would need.
func Prebuild(ctx context.Context, config Config) error {
	config = config.withDefaults()
	if err := config.validate(); err != nil {
		return err
	}
	_, err := buildModels(ctx, config)
	return err
}

func (c Config) paramsOf(node int) Params {
	params := Params{}
	maps.Copy(params, c.Params)
	maps.Copy(params, c.NodeParams[node])
	return params
}

// buildModels returns each node's library.
func buildModels(ctx context.Context, config Config) ([]model.Library, error) {
	sources, err := verilate.ReadSources(config.RTL, config.Defines...)
	if err != nil {
		return nil, err
	}
	var libraries []model.Library
	built := map[string]model.Library{}
	for node := range config.Nodes {
		params := config.paramsOf(node)
		library, ok := built[params.String()]
		if !ok {
			library, err = model.Build(ctx, sources, model.Variant{
				Params: params, Wave: config.Wave.Path != "", Coverage: config.Coverage != "", Quick: config.QuickBuild,
			}, config.Log)
			if err != nil {
				return nil, err
			}
			built[params.String()] = library
		}
		libraries = append(libraries, library)
	}
	return libraries, nil
}

func openModels(ctx context.Context, config Config) (*model.Adapters, error) {
	libraries, err := buildModels(ctx, config)
	if err != nil {
		return nil, err
	}
	mhz := clock.MHz(config.ClockMHz)
	options := model.Options{
		Seed: config.Seed, Clock: mhz, Stall: config.Host.Stall,
		RandomInit: config.RandomInit, NoSkip: config.NoSkip, Threads: config.Threads, EchoData: config.Observer != nil,
		WavePath: config.Wave.Path, WaveFrom: mhz.Cycles(config.Wave.From), WaveTo: clock.Never,
		CoverageDir: config.Coverage, Log: config.Log,
	}
	for node := range config.Nodes {
		options.Gbps[node] = config.wireOf(node).Gbps
	}
	if config.Wave.To != 0 {
		options.WaveTo = mhz.Cycles(config.Wave.To)
	}
	return model.Open(libraries, options)
}
