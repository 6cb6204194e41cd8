package bench

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/rig"
)

const (
	incastSenders = cosim.MaxNodes - 1
	incastQueue   = 256 << 10
	// incastSlice is the time that one point of a curve stands for.
	incastSlice = 50 * time.Microsecond
)

// An incast has every other adapter write to adapter a as fast as it may, all starting at once.
type incast struct {
	name     string
	link     cosim.Link
	senders  int
	duration time.Duration
	atLeast  float64
}

var incasts = []incast{
	{"PFC", cosim.Link{PFC: true}, incastSenders, 400 * time.Microsecond, 90},
	{"PFC and ECN", cosim.Link{PFC: true, ECN: true}, incastSenders, 6 * time.Millisecond, 80},
	{"ECN and early_resend", cosim.Link{ECN: true}, incastSenders, 2 * time.Millisecond, 60},
}

// A slice is what has happened in one incastSlice.
type slice struct {
	// landed has the payload bytes of each sender that have reached a's memory.
	landed []int
	// queued is the integral of the depth of a's queue, in byte-nanoseconds.
	queued float64
}

// incastRecord follows the simulation's events from start on.
type incastRecord struct {
	start, changed time.Duration
	slices         []slice
	depth          int
	// dropped counts the frames that found no room, in the switch or in an adapter.
	dropped, failed int
}

func (c *incastRecord) observe(e *cosim.Event) {
	at := int((e.Time - c.start) / incastSlice)
	switch {
	case e.Kind == cosim.FrameSent && e.Fault&cosim.Overflow != 0:
		c.dropped++
	case e.Port != 0 || c.slices == nil:
	case e.Kind == cosim.QueueDepth:
		c.integrate(e.Time)
		c.depth = e.Length
	case e.Kind == cosim.WriteLanded && e.ID == int(layout.WriteIDPayload) && at < len(c.slices):
		c.slices[at].landed[e.Data[0]] += len(e.Data)
	}
}

func (c *incastRecord) integrate(until time.Duration) {
	for c.changed < until {
		at := int((c.changed - c.start) / incastSlice)
		next := min(until, c.start+time.Duration(at+1)*incastSlice)
		if at < len(c.slices) {
			c.slices[at].queued += float64(c.depth) * float64(next-c.changed)
		}
		c.changed = next
	}
}

// summary is the mean of some slices.
type summary struct{ gbps, slowest, fastest, queueKiB float64 }

func summarize(part []slice) (s summary) {
	span := float64(len(part)) * float64(incastSlice)
	rates := make([]float64, len(part[0].landed))
	for _, one := range part {
		s.queueKiB += one.queued / span / 1024
		for sender, bytes := range one.landed {
			rates[sender] += 8 * float64(bytes) / span
			s.gbps += 8 * float64(bytes) / span
		}
	}
	s.slowest, s.fastest = slices.Min(rates), slices.Max(rates)
	return s
}

func measureIncast(r *run) error {
	for _, c := range incasts {
		r.step("%s", c.name)
		if err := r.incast(c); err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
	}
	return nil
}

func (r *run) incast(c incast) error {
	config, record := r.config, &incastRecord{}
	config.Nodes, config.Link, config.Observer = c.senders+1, c.link, record.observe
	config.Link.QueueBytes = incastQueue
	if err := r.playIncast(c, config, record); err != nil {
		return err
	}
	whole, settled := summarize(record.slices), summarize(record.slices[len(record.slices)/2:])
	r.add(Figure{Name: c.name + ": into memory", Value: whole.gbps, Unit: "Gb/s", AtLeast: &c.atLeast, Limit: new(linkGbps * mtu / (mtu + packetOverhead))})
	if c.link.PFC {
		r.add(Figure{Name: c.name + ": frames dropped", Value: float64(record.dropped), AtMost: new(0.0)})
	}
	r.add(Figure{Name: c.name + ": QPs failed", Value: float64(record.failed), AtMost: new(0.0)})
	if c.link.PFC && c.link.ECN {
		r.add(Figure{Name: c.name + ": mean queue, second half", Value: settled.queueKiB, Unit: "KiB", AtMost: new(float64(config.PauseThreshold()) / 2 / 1024)})
		r.add(Figure{
			Name: c.name + ": fastest sender over slowest, second half", Value: settled.fastest / max(settled.slowest, 1e-3), AtMost: new(1.5), Limit: new(1.0),
		})
	}
	r.Courses = append(r.Courses, record.course(c.name))
	return nil
}

// course averages the senders' rates over several slices, since each has only a few packets in one.
func (c *incastRecord) course(title string) Course {
	const smoothed = 4
	course := Course{Title: title}
	for i := range c.slices {
		now, recent := summarize(c.slices[i:i+1]), summarize(c.slices[max(0, i+1-smoothed):i+1])
		course.Points = append(course.Points, Point{
			Microseconds: float64((time.Duration(i+1) * incastSlice).Microseconds()),
			Gbps:         now.gbps, SlowestGbps: recent.slowest, FastestGbps: recent.fastest, QueueKiB: now.queueKiB,
		})
	}
	return course
}

// sender keeps one QP's send queue full. Its payload is its number, over and over.
type sender struct {
	qp     *driver.QP
	write  driver.SendWR
	failed bool
}

func newSender(node, receiver *rig.Node, earlyResend bool) (*sender, error) {
	const writes = 16
	source, err := node.PD.Alloc(largest, driver.AccessAll)
	if err != nil {
		return nil, err
	}
	for i := range source.Bytes() {
		source.Bytes()[i] = byte(node.Index - 1)
	}
	target, err := receiver.PD.Alloc(largest, driver.AccessAll)
	if err != nil {
		return nil, err
	}
	far, err := receiver.CreateQP(driver.QPConfig{})
	if err != nil {
		return nil, err
	}
	s := &sender{write: driver.SendWR{Op: driver.Write, Local: source.SGEs(), Remote: target.Remote()}}
	if s.qp, err = node.CreateQP(driver.QPConfig{SendDepth: writes, EarlyResend: earlyResend}); err != nil {
		return nil, err
	}
	attr := driver.DefaultAttr()
	attr.PathMTU = mtu
	return s, driver.Connect(s.qp, far, attr)
}

func (s *sender) refill(wcs []driver.WC) error {
	n, err := s.qp.Config().SendCQ.Take(wcs)
	s.failed = s.failed || slices.ContainsFunc(wcs[:n], func(wc driver.WC) bool { return wc.Err() != nil })
	for err == nil && !s.failed && s.qp.SendRoom() > 0 {
		err = s.qp.PostSend(s.write)
	}
	return err
}

func (r *run) playIncast(c incast, config cosim.Config, record *incastRecord) (err error) {
	// A send queue lasts 85 µs at the full rate.
	const refills = 25 * time.Microsecond
	sim, err := rig.Start(r.ctx, rig.Config{Sim: config})
	if err != nil {
		return err
	}
	// Closing each QP in turn would keep the incast going.
	defer func() { err = cmp.Or(err, sim.Client.Close(), sim.Server.Close()) }()
	senders := make([]*sender, c.senders)
	for i := range senders {
		if senders[i], err = newSender(sim.Nodes[i+1], sim.Nodes[0], !c.link.PFC); err != nil {
			return err
		}
	}
	record.start, record.changed = sim.Client.Now(), sim.Client.Now()
	for range c.duration / incastSlice {
		record.slices = append(record.slices, slice{landed: make([]int, c.senders)})
	}
	wcs := make([]driver.WC, 32)
	for range c.duration / refills {
		for _, s := range senders {
			err = cmp.Or(err, s.refill(wcs))
		}
		if err := cmp.Or(err, sim.Client.Sleep(r.ctx, refills)); err != nil {
			return err
		}
	}
	record.integrate(sim.Client.Now())
	for _, s := range senders {
		if err = cmp.Or(err, s.refill(wcs)); s.failed {
			record.failed++
		}
	}
	overflows, failed := sim.Nodes[0].Device.Counter(driver.DropOverflow)
	record.dropped += int(overflows)
	return cmp.Or(err, failed)
}
