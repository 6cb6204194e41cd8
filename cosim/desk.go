package cosim

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hcasim/hcasim/cosim/internal/model"
	"github.com/hcasim/hcasim/cosim/internal/wire"
)

// desk stands between the machine and its clients. It knows who owns what and
// who waits for what; it grants requests, and passes on news.
type desk struct {
	config  Config
	machine *machine
	stopped <-chan struct{}
	// standStill waits for a stopped client to go on.
	standStill func(*session)

	sessions []*session
	// owners has the client of each adapter, or nil.
	owners []*session
	ports  map[int]outsidePort

	waiters       []waiter
	registerReads uint64
	peeks         []*peek
	// linksDown has a bit for each node, as its owner has been told.
	linksDown  uint32
	answers    uint64
	dmaTimeout *time.Timer

	// In wall time: the last look for an owner that is stopped, and the last sign of life to the others.
	lookedAt, reassuredAt time.Time
	sawStop               bool
}

// outsidePort is a client's raw port or, without an owner, an Uplink.
type outsidePort struct {
	owner   *session
	deliver func(frame []byte)
}

func newDesk(config Config, stopped <-chan struct{}) *desk {
	return &desk{
		config: config, stopped: stopped,
		owners: make([]*session, config.Nodes), ports: map[int]outsidePort{}, dmaTimeout: time.NewTimer(0),
		reassuredAt: time.Now(),
	}
}

// open acts on one letter.
func (d *desk) open(l *letter) {
	c := l.session
	if c == nil {
		d.machine.sendFromOutside(l.port, l.frame)
		return
	}
	d.admit(c)
	c.queued.Add(int64(-l.bytes))
	switch {
	case c.broken != nil:
	case l.request == nil:
		c.broken = l.ended
	case c.shared == nil:
		c.conn.Excused = func() bool { return d.bearsWith(c) }
		c.broken = c.greet(l.request, d.config)
	default:
		if err := d.handle(c, l.request); err != nil {
			c.broken = fmt.Errorf("%w: %w", wire.ErrMalformed, err)
		}
	}
	d.dismissBroken()
}

// admit lists a session at its first letter.
func (d *desk) admit(c *session) {
	if c.broken == nil && c.shared == nil && !slices.Contains(d.sessions, c) {
		d.sessions = append(d.sessions, c)
	}
}

// answer lets the observer catch up first, so that a client finds it up to date.
func (d *desk) answer(c *session, id, value uint64, failure *wire.Error) {
	d.machine.trace.flush()
	d.answers++
	c.response = wire.Response{Id: id, Value: value, Error: failure}
	c.send(d.machine.time(), &c.response)
}

// spread tells the clients what a window has brought them.
func (d *desk) spread(news news) {
	var interruptsChanged uint32
	for _, arrival := range news.arrivals {
		owner := d.owners[arrival.Node]
		if arrival.Wakes() {
			owner.wakes++
		}
		switch arrival.Kind {
		case model.RegisterRead:
			d.returnRegister(arrival.Serial, arrival.Value)
		case model.Interrupt:
			owner.interrupts = owner.interrupts&^(1<<arrival.Node) | uint32(arrival.Value)<<arrival.Node
			interruptsChanged |= 1 << arrival.Node
		}
	}
	for _, frame := range news.frames {
		d.ports[frame.Port].deliver(frame.Data)
	}
	// A client may look at the line without waiting. In lockstep, time moves only for one that is about to get an answer.
	for node, owner := range d.owners {
		if interruptsChanged>>node&1 != 0 && d.config.FreeRunning {
			d.answer(owner, 0, 0, nil)
		}
	}
}

func (d *desk) detach(node int) {
	owner := d.owners[node]
	d.finishWaiters(func(w *waiter) (bool, *wire.Error) {
		return w.serial != 0 && w.node == node, wireError(cmp.Or(owner.lost(uint32(node)), errAdapterClosed))
	})
	d.finishPeeks(func(p *peek) (bool, error) { return p.node == node, errNoPower(node) })
	for _, mapping := range d.machine.powerOff(node) {
		owner.shared.Release(mapping.Memory)
	}
	owner.wakes++ // Whoever waits on the adapter must find it closed.
	owner.interrupts &^= 1 << node
	owner.linksDown &^= 1 << node
	d.owners[node] = nil
}

var errAdapterClosed = errors.New("the adapter was closed")

func (d *desk) addPort(port outsidePort) (int, error) {
	number, err := d.machine.fabric.PlugOutside()
	if err == nil {
		d.ports[number] = port
	}
	return number, err
}

func (d *desk) removePort(number int) {
	if owner := d.ports[number].owner; owner != nil {
		owner.wakes++
	}
	delete(d.ports, number)
	d.machine.unplugOutside(number)
}

// dismissBroken frees all that the clients who have gone, or must go, have held.
func (d *desk) dismissBroken() {
	d.sessions = slices.DeleteFunc(d.sessions, func(c *session) bool {
		if c.broken == nil {
			return false
		}
		d.finishWaiters(func(w *waiter) (bool, *wire.Error) { return w.session == c, nil })
		for node, owner := range d.owners {
			if owner == c {
				d.detach(node)
			}
		}
		for number, port := range d.ports {
			if port.owner == c {
				d.removePort(number)
			}
		}
		d.machine.trace.flush()
		c.hangUp(d.config.Log)
		return true
	})
}

// dismissAll ends every session, and those that the unread letters would have started.
func (d *desk) dismissAll(unread []letter, why error) {
	for _, l := range unread {
		if l.session != nil {
			d.admit(l.session)
		}
	}
	for _, c := range d.sessions {
		c.broken = why
	}
	d.dismissBroken()
}
