package monitor

import (
	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/internal/ethernet"
)

// followReset judges the little that a soft reset promises while it lasts: its frames
// stay whole, and it outlasts every burst. The probe passes over that time.
func (m *Monitor) followReset(e *cosim.Event) {
	n := m.nodes[e.Port]
	if n == nil {
		return
	}
	switch bursts := &m.bursts[e.Port]; e.Kind {
	case cosim.Attached:
		*bursts = 0
	case cosim.ReadIssued, cosim.WriteIssued:
		*bursts++
	case cosim.ReadDone, cosim.WriteLanded:
		*bursts--
	case cosim.RegisterRead:
		if n.Restarted && *bursts > 0 && len(n.rings) == 0 { // the new owner has caused none yet
			n.fail(ruleProtection, "has ended its reset with %s unfinished", count(*bursts, "burst"))
		}
	case cosim.FrameSent:
		if _, isPause := ethernet.DecodePause(e.Data); isPause || !n.Resetting && !n.Restarted {
			return
		}
		if _, err := roce.Decode(e.Data); err != nil {
			n.fail(ruleFrame, "sent a bad frame of %d bytes across its reset: %v", len(e.Data), err)
		}
	}
}
