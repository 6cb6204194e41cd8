package forcmd

import (
	"github.com/hcasim/hcasim/tb/internal/probe"
	"github.com/hcasim/hcasim/tb/internal/timeline"
)

type (
	// Probe watches the adapters' ports.
	Probe = probe.Probe
	// Recording is a timeline under way.
	Recording = timeline.Recording
)

// RecordTimeline is for --timeline on hcasim serve and hcasim exec.
var RecordTimeline = timeline.Record
