package forcmd

import "github.com/hcasim/hcasim/tb/internal/regress"

// For hcasim regress.
type (
	RegressOptions = regress.Options
	SeedResult     = regress.Result
	Shard          = regress.Shard
)

// For hcasim regress.
var (
	RunRegression = regress.Run
	WriteJUnit    = regress.WriteJUnit
)
