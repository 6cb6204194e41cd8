package forcmd

import "github.com/hcasim/hcasim/tb/internal/regress"

type (
	// RegressOptions is what RunRegression takes.
	RegressOptions = regress.Options
	// SeedResult is one seed's outcome.
	SeedResult = regress.Result
	// Shard is the value of --shard.
	Shard = regress.Shard
)

// For hcasim regress.
var (
	RunRegression        = regress.Run
	WriteJUnit           = regress.WriteJUnit
	WriteUnfinishedJUnit = regress.WriteUnfinishedJUnit
)
