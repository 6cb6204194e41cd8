package forcmd

import (
	"github.com/hcasim/hcasim/tb/internal/probe"
	"github.com/hcasim/hcasim/tb/internal/timeline"
)

// For --timeline on hcasim serve and hcasim exec.
type (
	Probe     = probe.Probe
	Recording = timeline.Recording
)

// RecordTimeline is for the same flag.
var RecordTimeline = timeline.Record
