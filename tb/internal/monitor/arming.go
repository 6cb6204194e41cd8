package monitor

import (
	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/probe"
)

// arming is what may make a CQ raise a completion event. An event can cross a
// doorbell, so it counts what has happened instead of following a state.
type arming struct {
	// anyArms and solicitedArms are the doorbells that no event has answered.
	anyArms, solicitedArms int
	// solicited counts the entries that could answer one of the second kind.
	solicited int
	// consumed is from the latest doorbell.
	consumed uint32
}

func (n *node) armingOf(cq *probe.CQ) *arming {
	if n.armings[cq] == nil {
		n.armings[cq] = &arming{consumed: cq.Context.Index}
	}
	return n.armings[cq]
}

func (n *node) armed(bell layout.CQDoorbell) {
	cq := n.CQ(bell.CQ)
	if cq == nil {
		return
	}
	a := n.armingOf(cq)
	switch a.consumed = bell.Consumed; bell.Arm {
	case layout.ArmAny:
		a.anyArms++
	case layout.ArmSolicited:
		a.solicitedArms++
	}
}

// checkInterrupt demands that at rest the line tells whether events are waiting.
func (n *node) checkInterrupt() {
	const indexes = 1 << 20
	if events := n.CQ(layout.EventQueue); events != nil && !n.damaged {
		if waiting := (uint32(events.Entries) - n.armingOf(events).consumed) % indexes; n.interrupt != (waiting != 0) {
			n.fail(ruleEvent, "went idle with %s waiting and the interrupt %v", count(int(waiting), "event"), n.interrupt)
		}
	}
}

// solicits follows an entry that is, or for all the ports show may be, solicited.
func (n *node) solicits(cq *probe.CQ) {
	n.armingOf(cq).solicited++
}

func (n *node) checkCompletionEvent(number uint16) {
	cq := n.CQ(number)
	if cq == nil {
		return // it has just been destroyed
	}
	switch a := n.armingOf(cq); {
	case a.solicitedArms > 0 && a.solicited > 0:
		a.solicitedArms--
	case a.anyArms > 0:
		a.anyArms--
	case a.solicitedArms > 0:
		n.fail(ruleEvent, "raised a completion event for %v, which waits for a solicited entry and has none", cq)
	default:
		n.fail(ruleEvent, "raised a completion event for %v, which is not armed", cq)
	}
}

// checkRise demands that each rise of the interrupt has an event of its own in memory.
func (n *node) checkRise() {
	if n.announced++; n.announced > n.landed {
		n.fail(ruleInterrupt, "raised the interrupt before a new event was in memory")
	}
}
