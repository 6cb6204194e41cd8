package forcmd

import "github.com/hcasim/hcasim/tb/internal/bench"

// For hcasim bench.
type (
	BenchOptions = bench.Options
	BenchResult  = bench.Result
)

// For hcasim bench.
var (
	BenchSections = bench.Sections
	RunBench      = bench.Run
	WritePlots    = bench.WritePlots
)
