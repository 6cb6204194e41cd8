package monitor

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/probe"
)

const rnrForever = 7

// recovery holds the causes that an RC requester has for going back. Each allows that once.
type recovery struct {
	// prompts counts this spell's NAKs and gaps, and prompted names the last.
	prompts  int
	prompted string
	waits    []rnrWait
	// resendOwed and waiting say that the adapter cannot have ignored a prompt, or an RNR NAK.
	resendOwed, waiting bool
	// tries holds the episodes, by the PSN that is the oldest unacknowledged one in each.
	tries map[probe.Seq]*tries
	// overtaken is set if progress has crossed a cause, whose resend may then start at a later PSN.
	overtaken bool
}

// An rnrWait ends no sooner than from. Once the adapter has rested, it is known to end by until.
type rnrWait struct{ delay, from, until time.Duration }

// tries counts what has befallen a PSN since it became the oldest unacknowledged one.
type tries struct {
	// resends counts all its later transmissions since the last RNR wait.
	resends int
	// The resends that it has started: with no RNR NAK to explain them, with nothing else, and with only a prompt.
	retries, afterRNR, afterPrompt int
	rnrNAKs                        int
	// afterTimer counts those that only the timer explains.
	afterTimer int
	// spare is 1 if its first resend may have been paid for by an earlier PSN.
	spare int
}

func (q *requester) triesAt(seq probe.Seq) *tries {
	if q.tries[seq] == nil {
		q.tries[seq] = &tries{}
	}
	return q.tries[seq]
}

// prompt follows a response that may make the adapter go back.
func (q *requester) prompt(why string, exact bool) {
	q.prompts, q.prompted = q.prompts+1, why
	t := q.tries[q.acked]
	q.resendOwed = q.resendOwed || exact && len(q.waits) == 0 && (t == nil || t.resends == 0) && q.cursor > q.acked
}

// balk follows an RNR NAK.
func (q *requester) balk(a *arrival, r *probe.Request, seq probe.Seq, exact bool) {
	delay := a.Syndrome.RNRDelay()
	q.waits = append(q.waits, rnrWait{delay, a.time + delay, never})
	q.waiting, q.resendOwed = q.waiting || exact, false
	q.rnrNAKs++
	q.triesAt(seq).rnrNAKs++
	q.node.bins.hit(r, faultRNR)
}

func (q *requester) progressed() {
	q.overtaken = q.overtaken || q.prompts > 0 || len(q.waits) > 0 || q.timerDue()
	q.resendOwed, q.waiting, q.timer.restarts, q.timer.progressed = false, false, true, true
	q.timer.holdUntil = 0
	if len(q.tries) > 0 {
		maps.DeleteFunc(q.tries, func(seq probe.Seq, _ *tries) bool { return seq < q.sure-q.window() })
	}
}

// transmitted judges when an RC packet is sent.
func (q *requester) transmitted(s *probe.Sighting, r *probe.Request, seq probe.Seq) {
	if seq < q.fresh {
		q.count(nil, layout.CounterResentPackets)
	}
	if q.confused {
		return
	}
	switch {
	case seq < q.settled:
		q.failOn(ruleResend, r, "sent PSN %d again, though it had been acknowledged", seq.PSN())
	case s.Time < q.timer.holdUntil:
		q.failOn(ruleTimer, r, "sent PSN %d %v before the end of its RNR wait", seq.PSN(), q.timer.holdUntil-s.Time)
	case seq < q.cursor:
		s.Cause = q.checkGoBack(r, seq)
	}
	if seq < q.fresh && seq <= q.acked {
		q.triesAt(seq).resends++
		q.resendOwed, q.waiting, q.timer.restarts, q.timer.holdUntil = false, false, true, 0
	}
	q.timer.sent(q, r)
}

// checkGoBack demands a cause for the start of a resend, and returns it.
func (q *requester) checkGoBack(r *probe.Request, seq probe.Seq) (cause string) {
	now, t, c := q.node.now, q.triesAt(seq), &q.Context
	if seq > q.acked {
		q.failOn(ruleResend, r, "went back to PSN %d, though %d has not been acknowledged", seq.PSN(), q.acked.PSN())
	}
	if t.retries == 0 && t.afterRNR == 0 && q.overtaken {
		t.spare = 1
	}
	ended := slices.IndexFunc(q.waits, func(w rnrWait) bool { return w.from <= now })
	due := q.timerDue()
	switch {
	case q.prompts > 0:
		cause, q.prompts = q.prompted, q.prompts-1
		if !due && ended < 0 && q.sure == q.acked {
			t.afterPrompt++
		}
	case due:
		if cause = fmt.Sprintf("a timeout of %v", q.timeout()); q.leastWait() < q.timeout() {
			cause = "the timer, with early_resend"
		}
		if q.timedOut(ended < 0); ended < 0 {
			t.afterTimer++
		}
	case ended >= 0:
		t.afterRNR++
	case len(q.waits) > 0:
		q.failOn(ruleTimer, r, "sent PSN %d again %v before the end of its RNR wait", seq.PSN(), q.waits[0].from-now)
	case q.timer.running && q.timeout() > 0 && now-q.timer.from > q.leastWait()/4:
		q.failOn(ruleTimer, r, "sent PSN %d again after %v at most; its timeout is %v", seq.PSN(), now-q.timer.from, q.leastWait())
	default:
		q.failOn(ruleResend, r, "sent PSN %d again, with no NAK and no timeout (%v) to cause it", seq.PSN(), q.timeout())
	}
	if ended < 0 {
		t.retries++
	} else {
		if cause == "" || q.waiting {
			cause = fmt.Sprintf("the end of an RNR wait of %v", q.waits[ended].delay)
			q.waits = slices.Delete(q.waits, ended, ended+1)
		}
		t.retries, t.afterPrompt = 0, 0
	}
	q.timer.restarted = max(q.timer.restarted, q.node.woke)

	switch {
	case t.retries > int(c.RetryCnt)+t.spare+q.earlyResends():
		q.failOn(ruleRetries, r, "went back to PSN %d %d times; retry_cnt is %d", seq.PSN(), t.retries, c.RetryCnt)
	case t.afterRNR > int(c.RNRRetry)+t.spare && c.RNRRetry != rnrForever:
		q.failOn(ruleRetries, r, "went back to PSN %d after %d RNR NAKs; rnr_retry is %d", seq.PSN(), t.afterRNR, c.RNRRetry)
	case t.afterPrompt > 1+t.spare:
		q.failOn(ruleResend, r, "went back to PSN %d twice for one gap", seq.PSN())
	}
	return cause
}

// expireWaits forgets, at a rest, the RNR waits that must be over.
func (q *requester) expireWaits() {
	now := q.node.now
	for i := range q.waits {
		q.waits[i].until = min(q.waits[i].until, now+q.waits[i].delay)
	}
	if !q.waiting {
		q.waits = slices.DeleteFunc(q.waits, func(w rnrWait) bool { return w.until+timerGrain < now })
	}
}

// episode returns the most that has befallen any PSN of a request that may be the oldest unacknowledged one.
func (q *requester) episode(r *probe.Request) (most tries, possible bool) {
	from, to := max(q.settled, r.First), min(q.acked, r.End()-1, q.fresh-1)
	for seq, t := range q.tries {
		if from <= seq && seq <= to {
			most.resends, most.rnrNAKs = max(most.resends, t.resends), max(most.rnrNAKs, t.rnrNAKs)
		}
	}
	return most, from <= to
}

// checkRetriesSpent judges a RETRY_EXC_ERR, and returns its cause.
func (q *requester) checkRetriesSpent(r *probe.Request) string {
	const status = layout.StatusRetryExcErr
	switch most, possible := q.episode(r); {
	case !possible:
		q.failOn(ruleRetries, r, "failed %v with %v, though it was not waiting for a response to that", r, status)
	case most.resends < int(q.Context.RetryCnt):
		q.failOn(ruleRetries, r, "failed %v with %v after %d resends; retry_cnt is %d", r, status, most.resends, q.Context.RetryCnt)
	case q.prompts > 0:
	case q.timerRan(q.timeout()):
		q.timedOut(true)
	default:
		q.failOn(ruleTimer, r, "failed %v with %v before its timeout of %v had passed", r, status, q.timeout())
	}
	q.blameLink(r)
	return "no response after " + count(int(q.Context.RetryCnt)+1, "transmission")
}

// blameLink excuses a failure if the link has hit a frame for each try, since the request was first sent.
func (q *requester) blameLink(r *probe.Request) {
	peer, i := q.node.peer(q.Way()), slices.IndexFunc(q.births, func(b birth) bool { return b.Request == r })
	if peer == nil || i < 0 || !peer.healthy() {
		return
	}
	hits := 0
	for side, losses := range [...][]loss{q.losses, peer.losses} {
		for _, l := range losses {
			if l.until >= q.births[i].time && l.response == (side == 1) {
				hits++
			}
		}
	}
	q.node.retriesSpent = q.node.retriesSpent || hits > int(q.Context.RetryCnt)
}

// checkRNRSpent judges an RNR_RETRY_EXC_ERR, and returns its cause.
func (q *requester) checkRNRSpent(r *probe.Request) string {
	most, _ := q.episode(r)
	if limit := int(q.Context.RNRRetry); limit == rnrForever || most.rnrNAKs <= limit || most.resends < limit {
		q.failOn(ruleRetries, r, "failed %v with %v after %d RNR NAKs; rnr_retry is %d", r, layout.StatusRNRRetryExcErr, min(most.rnrNAKs, most.resends+1), limit)
	}
	return "the peer was not ready " + count(int(q.Context.RNRRetry)+1, "time")
}

func (q *requester) timeout() time.Duration { return roce.AckTimeout(q.Context.Timeout) }
