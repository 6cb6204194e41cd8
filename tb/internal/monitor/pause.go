package monitor

import (
	"bytes"
	"math"
	"slices"
	"time"

	"github.com/hcasim/hcasim/internal/ethernet"
	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/probe"
)

// pauses follows an adapter's flow control.
type pauses struct {
	// stragglers has, for each priority, the start of the pause into which a frame has run on.
	stragglers [ethernet.Priorities]time.Duration
	// stopping is set while its last pause frame has told the peer to stop.
	stopping bool
	// judged is when the pauses that hold it were last looked at.
	judged time.Duration
}

// pauseSent judges a pause frame of the adapter.
func (n *node) pauseSent(s *probe.Sighting) {
	settings, stops := n.Congestion.FlowControl, s.Pause.Quanta != [ethernet.Priorities]uint16{}
	quanta := uint16(0)
	if stops {
		quanta = ethernet.LongestPause
	}
	want := ethernet.PauseFor(settings.Priorities, quanta)
	if settings.Plain {
		want = ethernet.PlainPause(quanta)
	}
	b := &n.backlog
	fill := max((b.arrived.bytes-b.rested.bytes)/layout.LineBytes, 2*(b.arrived.frames-b.rested.frames))
	const arriving = 2 * maxPayload / layout.LineBytes // a frame fills the buffer before its port shows it
	switch {
	case n.Restarted:
	case !n.Congestion.Lossless():
		n.fail(rulePause, "sent a pause frame, though flow control is off")
	case !bytes.Equal(s.Data, want.Frame(n.MAC)):
		n.fail(rulePause, "sent the pause frame %x, not %x", s.Data, want.Frame(n.MAC))
	case !stops && !n.pauses.stopping:
		n.fail(rulePause, "ended a pause that it had not begun")
	case stops && !n.Loopback && fill+arriving <= int(settings.PauseAbove):
		n.fail(rulePause, "paused its peer with a fill of at most %d; pause_above is %d", fill, settings.PauseAbove)
	}
	n.pauses.stopping = stops && !n.Restarted
	n.notices.count(layout.CounterTxPauses, true)
}

// checkUnpaused lets one frame run on into a pause: the one that was offered to the MAC.
func (n *node) checkUnpaused(s *probe.Sighting) {
	if !n.Congestion.Lossless() {
		return
	}
	// A pause frame may wait behind a frame in loopback.
	cycles := 32
	if n.Loopback {
		cycles += 2 * 8 * maxPayload / int(n.Sizes.DataWidth)
	}
	priority := ethernet.Priority(s.Data)
	pause := n.Congestion.Pauses[priority]
	if s.Time <= pause.From+time.Duration(cycles)*(n.alarms.cycle+1) || s.Time >= pause.Until {
		return
	}
	if n.pauses.stragglers[priority] == pause.From {
		n.fail(rulePause, "sent %v at priority %d, which is paused from %v to %v", s.Frame, priority, pause.From, pause.Until)
	}
	n.pauses.stragglers[priority] = pause.From
}

// checkEviction gives up on a QP's frames once a pause has lasted so long that they may have been taken back.
func (n *node) checkEviction() {
	c := &n.Congestion
	if !c.Lossless() {
		return
	}
	patience := time.Duration(math.MaxInt64)
	if c.FlowControl.Patience != 0 && !c.FlowControl.Plain {
		patience = time.Duration(c.FlowControl.Patience) * timerTick
	}
	for priority, pause := range c.Pauses {
		if pause.Until+2*timerTick < n.pauses.judged || pause.Until == 0 {
			continue
		}
		lasted := min(n.now, pause.Until) + 2*timerTick - pause.From
		purges := n.stall.limit != 0 && lasted >= n.stall.limit && n.command.running
		if !purges && lasted < patience {
			continue
		}
		for _, q := range slices.Concat(n.activeQueues, n.alarms.queues) {
			q.Blurred = q.Blurred || purges || q.mayUse(priority)
		}
		n.tally.lost = true
	}
	n.pauses.judged = n.now
}

func (q *queue) mayUse(priority int) bool {
	if q.Context.Service == layout.ServiceUD || q.before.Path != q.Context.Path {
		return true
	}
	f := frameAlong(q.Way())
	if f.Tagged {
		return int(f.Priority) == priority
	}
	return int(f.TOS>>5) == priority
}

func (n *node) settlePauses() {
	if n.pauses.stopping && n.Congestion.Lossless() {
		n.fail(rulePause, "went idle with an empty receive buffer, and has left its peer paused")
	}
	n.backlog.rested = n.backlog.arrived
}
