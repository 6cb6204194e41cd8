package probe

import (
	"time"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/internal/ethernet"
	"github.com/hcasim/hcasim/internal/layout"
)

// PacketOverhead is what a rate limit counts for a packet beside its payload.
const PacketOverhead = 82

// Congestion is what software has set up of flow control and DCQCN, and what they may hold back.
type Congestion struct {
	FlowControl layout.FlowControl
	DCQCN       layout.DCQCN
	minMbps     uint32
	// Pauses has the latest pause of each priority.
	Pauses [ethernet.Priorities]Pause
	// By pausedUntil every pause must be over, and by pacedUntil every wait for the rate limiter.
	pausedUntil, pacedUntil time.Duration
	// slowest is the longest wait of any QP so far, for frames that cross no port.
	slowest time.Duration
}

// Pause is a time for which a priority has been told to stop, without a break.
type Pause struct{ From, Until time.Duration }

// Pacing is what may slow a QP down.
type Pacing struct {
	Limit layout.RateLimit
	// Cuts counts its CNPs.
	Cuts int
}

// BitsPerSecond returns the limit that software has set, or 0.
func (p Pacing) BitsPerSecond() float64 { return 62_500 * float64(p.Limit.Rate) }

func congestionAfterReset() Congestion {
	return Congestion{DCQCN: layout.DCQCN{CNPDSCP: 48, CNPPriority: 6, CNPTicks: 49, LineMbps: 100_000}, minMbps: 100}
}

// Lossless reports whether pause frames of either kind are on.
func (c *Congestion) Lossless() bool { return c.FlowControl.Plain || c.FlowControl.Priorities != 0 }

// Obeys reports whether a pause frame is of the kind that is on.
func (c *Congestion) Obeys(p *ethernet.Pause) bool {
	return c.Lossless() && p.Plain == c.FlowControl.Plain
}

// PauseTime returns how long so many quanta last.
func (c *Congestion) PauseTime(quanta int) time.Duration {
	return time.Duration(quanta) * 16384 / time.Duration(max(c.FlowControl.Speed, 1))
}

// holds reports whether an idle adapter may have work left that a pause or a rate limit keeps back. That is no rest.
func (c *Congestion) holds(now time.Duration) bool { return now < max(c.pausedUntil, c.pacedUntil) }

// followCongestion comes after the rest of the sighting is known.
func (a *Adapter) followCongestion(s *Sighting) {
	c := &a.Congestion
	switch {
	case !a.Identity.Congestion:
		return
	case s.Kind == cosim.RegisterWrite:
		a.writeCongestion(s)
	case s.Kind != cosim.FrameDelivered:
	case s.Pause != nil && c.Obeys(s.Pause):
		c.pause(s.Time, s.Pause)
	case s.QP != nil && s.Frame.Opcode == roce.CNP:
		s.QP.Pacing.Cuts++
	}
	if s.QP != nil && s.QP.Pacing != (Pacing{}) {
		wait := c.longestWait(s.QP)
		c.pacedUntil, c.slowest = max(c.pacedUntil, s.Time+wait), max(c.slowest, wait)
	}
	if a.Loopback && s.Kind != cosim.RegisterRead && s.Kind != cosim.Settled {
		c.pacedUntil = max(c.pacedUntil, s.Time+c.slowest)
	}
}

func (a *Adapter) writeCongestion(s *Sighting) {
	switch c := &a.Congestion; s.Address {
	case layout.RegFlowControl:
		c.FlowControl = layout.FlowControlFromWord(s.Value)
	case layout.RegDCQCN:
		c.DCQCN = layout.DCQCNFromWord(s.Value)
	case layout.RegDCQCNDecrease:
		c.minMbps = min(c.minMbps, layout.DCQCNDecreaseFromWord(s.Value).MinMbps)
	case layout.RegRateLimit:
		limit := layout.RateLimitFromWord(s.Value)
		if s.QP = a.qps[limit.QPN]; s.QP != nil {
			s.QP.Pacing.Limit = limit
		}
	}
}

func (c *Congestion) pause(now time.Duration, frame *ethernet.Pause) {
	const overrun = 500 * time.Nanosecond // beside a quantum
	c.pausedUntil = 0
	for priority := range c.Pauses {
		p := &c.Pauses[priority]
		if frame.Plain || frame.Covers(priority) && c.FlowControl.Priorities>>priority&1 != 0 {
			if p.Until < now {
				p.From = now
			}
			if p.Until = now + c.PauseTime(int(frame.Quanta[priority])); p.Until == now {
				continue
			}
		}
		if p.Until > p.From {
			c.pausedUntil = max(c.pausedUntil, p.Until+c.PauseTime(1)+overrun)
		}
	}
}

// longestWait bounds the time in which a QP repays what it can overdraw, if each CNP has halved its rate.
func (c *Congestion) longestWait(q *QP) time.Duration {
	const overdrawn, lateVisit = 8, 100 * time.Microsecond
	rate := 1e6 * float64(c.DCQCN.LineMbps)
	if q.Pacing.Limit.Rate != 0 {
		rate = min(rate, q.Pacing.BitsPerSecond())
	}
	rate = max(rate/float64(uint64(1)<<min(q.Pacing.Cuts, 40)), min(rate, 1e6*float64(c.minMbps)), 1)
	return time.Duration(overdrawn*8*float64(q.MTU()+PacketOverhead)/rate*1e9) + lateVisit
}

// notified returns the QP that a CNP comes from or is for. A CNP names no
// service, so an RC and a UC QP may both fit; one that still works goes first, and else the later one.
func (a *Adapter) notified(s *Sighting) (found *QP) {
	if s.Kind == cosim.FrameDelivered && !a.Congestion.DCQCN.React {
		return nil
	}
	ended := func(qp *QP) bool { return qp.Gone || qp.Context.State == layout.StateErr }
	f := *s.Frame
	for _, f.Opcode = range [...]roce.Opcode{roce.RC, roce.UC} {
		qp := a.sender(&f, func(*QP) bool { return true })
		if s.Kind == cosim.FrameDelivered {
			qp = a.receiver(&f)
		}
		if qp != nil && (found == nil || ended(found) && (!ended(qp) || qp.connection > found.connection)) {
			found = qp
		}
	}
	return found
}
