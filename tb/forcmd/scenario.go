package forcmd

import "github.com/hcasim/hcasim/tb/internal/scenario"

// Scenario is for hcasim run.
type Scenario = scenario.Scenario

// For hcasim run.
var (
	LoadScenario  = scenario.Load
	ParseScenario = scenario.Parse
)
