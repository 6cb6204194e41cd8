package forcmd

import (
	"github.com/hcasim/hcasim/tb/internal/rig"
	"github.com/hcasim/hcasim/tb/internal/scenario"
)

// For hcasim run and hcasim info.
type (
	Scenario        = scenario.Scenario
	ScenarioOptions = scenario.Options
	ScenarioResult  = scenario.Result
	Way             = scenario.Way
	RigConfig       = rig.Config
)

// For hcasim run and hcasim info.
var (
	LoadScenario  = scenario.Load
	ParseScenario = scenario.Parse
	RunScenario   = scenario.Run
	StartRig      = rig.Start
)
