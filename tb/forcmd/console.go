package forcmd

import "github.com/hcasim/hcasim/tb/internal/console"

type (
	// Status is what hcasim status prints.
	Status = console.Status
	// NodeStatus is one adapter's part of that.
	NodeStatus = console.Node
)

// For hcasim status and hcasim fault, and the simulators that answer them.
var (
	NewConsole  = console.New
	AskStatus   = console.AskStatus
	SendFaults  = console.SendFaults
	ParseFaults = console.ParseFaults
)
