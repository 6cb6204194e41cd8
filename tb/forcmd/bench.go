package forcmd

import "github.com/hcasim/hcasim/tb/internal/bench"

type (
	// BenchOptions is what RunBench takes.
	BenchOptions = bench.Options
	// BenchResult is one benchmark's figures.
	BenchResult = bench.Result
)

// For hcasim bench.
var (
	BenchSections  = bench.Sections
	ReadSavedBench = bench.ReadSaved
	RunBench       = bench.Run
	WritePlots     = bench.WritePlots
)
