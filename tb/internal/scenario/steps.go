package scenario

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/internal/layout"
)

var (
	states   = map[string]driver.State{"sqd": driver.SQD, "rts": driver.RTS, "err": driver.Err}
	counters = countersByName()
)

func countersByName() map[string]driver.Counter {
	byName := map[string]driver.Counter{}
	for _, c := range layout.CounterValues {
		byName[c.String()] = driver.Counter(c)
	}
	return byName
}

// do carries out the step under way.
func (r *run) do(ctx context.Context, step *Step) (err error) {
	who := r.subjects[r.step]
	h, p := r.hostByName[who.node], r.pairByName[who.qp]
	if err := r.checkExists(step, who); err != nil {
		return err
	}
	if step.Overtakes {
		defer func() { err = cmp.Or(err, h.bus.ring()) }() // The driver may have needed no command.
	}
	switch {
	case step.Post != "":
		return r.post(ctx, step, who, r.about[r.step])
	case step.Expect != "":
		return r.expect(ctx, step, p)
	case step.Wait > 0:
		return r.rig.Client.Sleep(ctx, step.Wait)
	case step.Until > 0:
		return r.rig.Client.Sleep(ctx, max(0, step.Until-r.rig.Client.Now()))
	case step.isFault():
		return r.fault(step, h)
	case step.StallLimit != nil:
		return h.setStallLimit(*step.StallLimit)
	case step.Command != "":
		return r.command(step, h)
	case step.Settle:
		return r.settle(ctx)
	case step.Arm == "limit":
		return r.srqByName[who.srq].SetLimit(step.Limit)
	case step.Arm != "":
		return r.queueOf(step, who).cq.Arm(step.Arm == "solicited")
	case step.Event != "":
		return r.event(ctx, step, who)
	case step.Modify != "":
		return r.modify(ctx, step.Modify, p)
	case step.State != "":
		return r.state(ctx, step.State, p)
	case step.Counter != "":
		return r.counter(ctx, step, h, p)
	case step.CompCounter != "":
		return r.compCounter(ctx, step, h)
	case step.Resize > 0 && who.srq != "":
		return r.srqByName[who.srq].Resize(step.Resize)
	case step.Resize > 0:
		return r.queueOf(step, who).cq.Resize(step.Resize)
	case step.Allocate != "":
		return r.allocate(r.windows[step.Allocate])
	case step.Free != "":
		return r.free(r.windows[step.Free])
	case step.Reregister != "":
		return r.reregister(step, r.about[r.step][0])
	case step.PeerSends != nil:
		return r.peerSends(step.PeerSends, p)
	case step.PeerGets != nil:
		return r.peerGets(ctx, step.PeerGets, p)
	case step.Holds != nil:
		return r.holds(step.Holds, r.about[r.step])
	default:
		return r.deregister(step, r.about[r.step][0])
	}
}

func (r *run) settle(ctx context.Context) error {
	if err := r.quiet(ctx); err != nil {
		return fmt.Errorf("the adapters never settle: %w", err)
	}
	for _, p := range r.pairs {
		p.send.polled, p.recv.polled = nil, nil
	}
	return nil
}

// queueOf returns the CQ that a step is about.
func (r *run) queueOf(step *Step, who subject) *queue {
	switch {
	case who.cq != "":
		return r.cqByName[who.cq]
	case step.CQ == "send":
		return r.pairByName[who.qp].send.queue
	default:
		return r.pairByName[who.qp].recv.queue
	}
}

func (r *run) event(ctx context.Context, step *Step, who subject) error {
	var want driver.Event
	switch {
	case step.aboutPort():
	case step.aboutCQ():
		want.CQ = r.queueOf(step, who).cq
	case who.srq != "":
		want.SRQ = r.srqByName[who.srq]
	default:
		want.QP = r.pairByName[who.qp].qp
	}
	h := r.hostByName[who.node]
	done := func() (bool, error) {
		return h.takeEvent(func(e driver.Event) bool {
			return e.Kind.String() == step.Event && e.QP == want.QP && e.CQ == want.CQ && e.SRQ == want.SRQ
		})
	}
	if step.Event == "completion" {
		done = want.CQ.TakeEvent
	}
	if err := r.await(ctx, nil, done); err != nil {
		return fmt.Errorf("%s expects the event %s, and has %v: %w", cmp.Or(who.cq, who.srq, who.qp, who.node), step.Event, h.events, err)
	}
	return nil
}

// takeEvent removes the oldest event that matches, and reports whether there was one.
func (h *host) takeEvent(matches func(driver.Event) bool) (bool, error) {
	for {
		if at := slices.IndexFunc(h.events, matches); at >= 0 {
			h.events = slices.Delete(h.events, at, at+1)
			return true, nil
		}
		event, ok, err := h.device.TakeEvent()
		if !ok {
			return false, err
		}
		h.events = append(h.events, event)
	}
}

func (r *run) modify(ctx context.Context, change string, p *pair) error {
	if err := r.checkScriptTaken(p); err != nil {
		return err
	}
	fromRTR := p.inRTR
	p.inRTR = change == "rtr"
	if change == "init" || change == "rtr" || change == "rts" && fromRTR {
		return r.connectPartly(p, change)
	}
	switch change {
	case "reset":
		return cmp.Or(p.reset(), r.hangUp(ctx, p))
	case "destroy":
		return cmp.Or(r.destroy(p), r.hangUp(ctx, p))
	case "disconnect":
		if p.conn == nil {
			return fmt.Errorf("QP %s has no connection of the manager to end; it needs connect: cm", p.Name)
		}
		return r.hangUp(ctx, p)
	case "create":
		return r.create(ctx, p)
	case "reconnect":
		return r.reconnect(ctx, p)
	default:
		return p.qp.SetState(states[change])
	}
}

// connectPartly takes a QP from RESET to INIT, from there to RTR, or from there to RTS.
func (r *run) connectPartly(p *pair, state string) error {
	to, attr := r.connection(p)
	attr.Dest, attr.DestQPN, attr.Port, attr.State = to.Address, to.QPN, 1, driver.Init
	const path = driver.AttrDest | driver.AttrPathMTU | driver.AttrDestQPN | driver.AttrRQPSN
	mask := driver.AttrPKeyIndex | driver.AttrPort | map[Service]driver.Mask{RC: driver.AttrAccess, UC: driver.AttrAccess, UD: driver.AttrQKey}[p.Type]
	if state == "rtr" {
		attr.State = driver.RTR
		mask = map[Service]driver.Mask{RC: path | driver.AttrMaxDestRdAtomic | driver.AttrMinRNRTimer, UC: path}[p.Type]
	}
	if state == "rts" {
		const timers = driver.AttrTimeout | driver.AttrRetryCnt | driver.AttrRNRRetry | driver.AttrMaxRdAtomic
		attr.State, mask = driver.RTS, driver.AttrSQPSN|map[Service]driver.Mask{RC: timers}[p.Type]
	}
	return p.qp.Modify(attr, driver.AttrState|mask)
}

func (p *pair) reset() error {
	p.forget()
	return p.qp.SetState(driver.Reset)
}

// forget ends the QP's life. As in verbs, completions not yet taken go with it.
func (p *pair) forget() {
	p.life, p.send.polled, p.recv.polled = &life{pair: p}, nil, nil
	p.inbox.reset()
}

func (r *run) reconnect(ctx context.Context, p *pair) error {
	// The new connection has the same PSNs, so the old one's frames must leave the link first.
	const drainTime = 100 * time.Microsecond
	ends := r.ends(p)
	for _, end := range ends {
		if err := end.reset(); err != nil {
			return err
		}
	}
	if err := cmp.Or(r.hangUp(ctx, p), r.rig.Client.Sleep(ctx, drainTime)); err != nil {
		return err
	}
	for _, end := range ends {
		if err := r.connect(ctx, end); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) state(ctx context.Context, want string, p *pair) error {
	var actual string
	reached, err := r.watch(ctx, func() (bool, error) {
		attr, err := p.qp.Query()
		actual = strings.ToLower(attr.State.String())
		return actual == want, err
	})
	if reached || err != nil {
		return err
	}
	return failf(FailedStep, "%s never reaches the state\n  expected: %s\n  actual:   %s", p.Name, want, actual)
}

func (r *run) counter(ctx context.Context, step *Step, h *host, p *pair) error {
	read := func() (uint64, error) { return h.device.Counter(counters[step.Counter]) }
	switch step.Counter {
	case "remote_writes":
		read = func() (uint64, error) { return p.qp.Count(driver.RemoteWrites) }
	case "remote_reads":
		read = func() (uint64, error) { return p.qp.Count(driver.RemoteReads) }
	case eventsLost:
		read = h.countEventsLost
	}
	least, expected := step.AtLeast, fmt.Sprintf("at least %d", step.AtLeast)
	if step.Value != nil {
		least, expected = *step.Value, fmt.Sprint(*step.Value)
	}
	var actual uint64
	reached, err := r.watch(ctx, func() (_ bool, err error) {
		actual, err = read()
		return actual >= least, err
	})
	if err != nil || reached && given(step.Value, &actual) {
		return err
	}
	return failf(FailedStep, "%s has another count of %s\n  expected: %s\n  actual:   %d", h.name, step.Counter, expected, actual)
}

// eventsLost reads as a counter that stops at 1.
const eventsLost = "events_lost"

func (h *host) countEventsLost() (uint64, error) {
	word, err := h.bus.ReadRegister(layout.RegStatus)
	if h.lostEvents = layout.DeviceStatusFromWord(word).EventsLost; h.lostEvents {
		return 1, err
	}
	return 0, err
}

func (r *run) deregister(step *Step, request *Request) error {
	found, err := r.release(request, step.Deregister)
	if !found {
		return errors.New("that request's key names no region")
	}
	return err
}
