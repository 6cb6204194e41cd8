package monitor

import (
	"slices"
	"time"

	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/probe"
)

// A timer may be off by timerTick at its start, and fire up to timerGrain after its time.
const (
	timerTick  = 1024 * time.Nanosecond
	timerGrain = 4 * timerTick
)

// timer bounds the expiry of a QP's ACK timer or RNR wait.
type timer struct {
	// If it may be running, it has not started before from. restarted becomes from at the next rest.
	running         bool
	from, restarted time.Duration
	// No packet may leave before holdUntil, and one must by latest, unless that is 0.
	holdUntil, latest time.Duration
	// restarts and progressed are about this spell.
	restarts, progressed bool
	// asked is set once a packet that must be answered has started the timer. Later ones do not put it off.
	asked bool
	// watched says that it may fire without any input.
	watched, listed bool
}

// alarms watches the timers of one adapter while it rests.
type alarms struct {
	queues []*queue
	next   time.Duration
	// cycle is the least time that has been seen between two events, the latest of which was at last.
	cycle, last time.Duration
}

func (t *timer) sent(q *requester, r *probe.Request) {
	if !t.running {
		t.running, t.from = true, max(q.node.woke, r.Rung)
	}
	t.restarts, t.asked = t.restarts || !t.asked, t.asked || q.asked
}

// earlyResends is how often one PSN may be sent again at no cost: the wait doubles from timeout code 1 to the QP's own.
func (q *requester) earlyResends() int {
	if !q.Context.EarlyResend || !q.Adapter.Identity.EarlyResend {
		return 0
	}
	return max(int(q.Context.Timeout)-1, 0)
}

// leastWait is the shortest that the ACK timer can now run for.
func (q *requester) leastWait() time.Duration {
	spent := 0
	if t := q.tries[q.acked]; t != nil {
		spent = max(t.afterTimer-t.spare, 0)
	}
	if spent >= q.earlyResends() {
		return q.timeout()
	}
	return roce.AckTimeout(uint8(1 + spent))
}

func (q *requester) timerRan(wait time.Duration) bool {
	t := &q.timer
	return t.running && t.holdUntil == 0 && wait > 0 && q.node.now+timerTick >= t.from+wait
}

func (q *requester) timerDue() bool { return q.timerRan(q.leastWait()) }

// timedOut uses up one expiry.
func (q *requester) timedOut(surely bool) {
	q.timer.from += q.leastWait()
	if q.node.tally.allow(layout.CounterTimeouts, 1); surely && q.earlyResends() == 0 {
		q.node.tally.least[layout.CounterTimeouts]++
	}
}

func (q *requester) settleTimer() {
	t, n, timeout := &q.timer, q.node, q.timeout()
	if q.timerDue() {
		// An expiry leaves no trace if an ACK overtakes its resend.
		n.tally.allow(layout.CounterTimeouts, uint64((n.now+timerTick-t.from)/timeout))
	}
	working := q.started && q.Reliable() && q.failure == ""
	*t = timer{
		running: working && q.sure < q.fresh, from: max(t.from, t.restarted), latest: t.latest, listed: t.listed,
		asked: t.asked && !t.progressed && !q.waiting, restarts: t.restarts,
	}
	t.watched = t.running || working && (len(q.waits) > 0 || (q.confused || q.hidden()) && len(q.Unfinished()) > 0)
	if t.restarts {
		t.latest = n.now + timeout
	}
	var waitEnds time.Duration
	for _, w := range q.waits {
		waitEnds = max(waitEnds, w.until)
	}
	switch {
	case !q.followed() || !q.healthy() || q.acked >= q.fresh || !t.running:
		t.latest = 0
	case q.waiting && len(q.waits) > 0:
		t.latest, t.holdUntil = waitEnds, slices.MinFunc(q.waits, func(a, b rnrWait) int { return int(a.from - b.from) }).from
		t.from = max(t.from, t.holdUntil)
		q.triesAt(q.acked).retries = 0
	case timeout == 0:
		t.latest = 0
	default:
		t.latest = max(t.latest, waitEnds)
	}
	t.restarts, q.prompts, q.overtaken = false, 0, len(q.waits) > 0 && !q.waiting
	if t.watched && !t.listed {
		t.listed, n.alarms.queues = true, append(n.alarms.queues, q.queue)
	}
}

func (n *node) setAlarms() {
	a := &n.alarms
	a.next = never
	a.queues = slices.DeleteFunc(a.queues, func(q *queue) bool {
		t := &q.send.timer
		if t.listed = t.watched; t.latest > 0 {
			a.next = min(a.next, t.latest)
		}
		return !t.watched
	})
}

// checkAlarms demands that the adapter has not slept through a timer. It may take
// two cycles for each of its QPs to find the one that is due, and some more to act.
func (n *node) checkAlarms() {
	a := &n.alarms
	if step := n.now - a.last; step > 0 {
		a.cycle, a.last = min(a.cycle, step), n.now
	}
	if !n.resting || a.next == never {
		return
	}
	late := n.now - timerGrain - time.Duration(2*int(n.Sizes.QPs)+256)*(a.cycle+1)
	if a.next >= late {
		return
	}
	for _, q := range a.queues {
		switch t, r := &q.send.timer, q.RequestAt(q.send.acked); {
		case t.latest == 0 || t.latest >= late:
		case q.send.waiting:
			q.failOn(ruleTimer, r, "has not sent PSN %d again, though its RNR wait ended at %v", q.send.acked.PSN(), t.latest)
		default:
			q.failOn(ruleTimer, r, "has not sent PSN %d again, though its timeout of %v ended at %v", q.send.acked.PSN(), q.send.timeout(), t.latest)
		}
	}
	a.next = never
}
