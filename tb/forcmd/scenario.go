package forcmd

import (
	"github.com/hcasim/hcasim/tb/internal/rig"
	"github.com/hcasim/hcasim/tb/internal/scenario"
)

type (
	// Scenario is a scenario file.
	Scenario = scenario.Scenario
	// ScenarioOptions is what RunScenario needs beyond it.
	ScenarioOptions = scenario.Options
	// ScenarioResult is the outcome.
	ScenarioResult = scenario.Result
	// Way is one request's part of that.
	Way = scenario.Way
	// RigConfig is what StartRig takes.
	RigConfig = rig.Config
)

// For hcasim run and hcasim info.
var (
	LoadScenario  = scenario.Load
	ParseScenario = scenario.Parse
	RunScenario   = scenario.Run
	StartRig      = rig.Start
)
