package cosim

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/bits"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hcasim/hcasim/cosim/internal/model"
	"github.com/hcasim/hcasim/internal/verilate"
)

// group is the adapters that share one build.
type group struct {
	library model.Library
	members uint32
	model   *model.Model
	// pushed says that the model has inputs which it has not yet seen.
	pushed bool
}

func (g *group) has(node int) bool { return g.members>>node&1 != 0 }

func (c Config) paramsOf(node int) Params {
	params := Params{}
	maps.Copy(params, c.Params)
	maps.Copy(params, c.NodeParams[node])
	return params
}

func buildModels(ctx context.Context, config Config) ([]*group, error) {
	sources, err := verilate.ReadSources(config.RTL, config.Defines...)
	if err != nil {
		return nil, err
	}
	var groups []*group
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
		i := slices.IndexFunc(groups, func(g *group) bool { return g.library.Same(library) })
		if i < 0 {
			i, groups = len(groups), append(groups, &group{library: library})
		}
		groups[i].members |= 1 << node
	}
	return groups, nil
}

func (g *group) open(config Config) (err error) {
	clock := clock(config.ClockMHz)
	options := model.Options{
		Nodes: g.members, Seed: config.Seed, ClockMHz: config.ClockMHz, Stall: config.Host.Stall, Gbps: config.Link.Gbps,
		RandomInit: config.RandomInit, NoSkip: config.NoSkip, EchoData: config.Observer != nil, Log: config.Log,
		WavePath: config.Wave.Path, WaveFrom: clock.cycles(config.Wave.From), WaveTo: model.Never,
	}
	if config.Wave.To != 0 {
		options.WaveTo = clock.cycles(config.Wave.To)
	}
	if path := config.Wave.Path; path != "" {
		if !g.has(0) {
			extension := filepath.Ext(path)
			options.WavePath = strings.TrimSuffix(path, extension) + "." + PortName(bits.TrailingZeros32(g.members)) + extension
		}
		// Verilator's writer would fail in silence.
		if err := os.WriteFile(options.WavePath, nil, 0o666); err != nil {
			return fmt.Errorf("waveform: %w", err)
		}
	}
	if config.Coverage != "" {
		if options.CoveragePath, err = reserveCoverageFile(config.Coverage); err != nil {
			return fmt.Errorf("coverage: %w", err)
		}
	}
	g.model, err = g.library.Open(options)
	return err
}

func reserveCoverageFile(dir string) (string, error) {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return "", err
	}
	file, err := os.CreateTemp(dir, "coverage-*.dat")
	if err != nil {
		return "", err
	}
	return file.Name(), file.Close()
}

func closeModels(groups []*group) error {
	var errs []error
	for _, g := range groups {
		if g.model != nil {
			errs = append(errs, g.model.Close())
		}
	}
	return errors.Join(errs...)
}
