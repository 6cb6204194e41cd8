package ofi

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"syscall"

	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/internal/ibcm"
)

// EndpointConfig is what fi_endpoint takes from an fi_info.
type EndpointConfig struct {
	// Owner names the endpoint in events.
	Owner             uintptr
	Transmit, Receive QueueConfig
	InjectSize        int
	TrafficClass      uint8
	// RxCQData is the mode FI_RX_CQ_DATA.
	RxCQData bool
	// Request, unless it is 0, is the connection request that the endpoint will accept.
	Request uint64
}

// QueueConfig has a context's size and iov_limit.
type QueueConfig struct{ Size, Pieces int }

// Endpoint is a connected endpoint. It gets its QP when it is enabled.
type Endpoint struct {
	*port
	connection
	domain *Domain
	config EndpointConfig

	// These two are keyed by the flags of their bindings.
	sinks    map[Flags]sink
	counters map[Flags]*Counter
	qp       *driver.QP
	sends    sendQueue
	receives *Receives
	// sent and arrived have the QP's CQs.
	sent, arrived feed
}

// NewEndpoint makes an endpoint.
func (d *Domain) NewEndpoint(config EndpointConfig) (*Endpoint, error) {
	ep := &Endpoint{
		port: d.provider.newPort(config.Owner), domain: d, config: config,
		sinks: map[Flags]sink{}, counters: map[Flags]*Counter{},
	}
	ep.sends.Endpoint = ep
	ep.sends.batch = batch[driver.SendWR]{provider: d.provider, post: func(wrs ...driver.SendWR) error { return ep.qp.PostSendAll(wrs...) }}
	if config.Request == 0 {
		return ep, nil
	}
	return ep, d.provider.control(ep.claimRequest)
}

// bind runs f unless it is too late for a binding to an object of that domain.
func (ep *Endpoint) bind(domain *Domain, f func() error) error {
	return ep.provider.do(func() error {
		switch {
		case ep.qp != nil:
			return errorf(errBadState, "the endpoint is enabled, and takes no more bindings")
		case domain != ep.domain:
			return errorf(errDomain, "the object is of another domain than the endpoint")
		}
		return f()
	})
}

// kindsIn returns each of the allowed flags that a binding has. The endpoint need not have the capability: programs bind for all kinds at once.
func kindsIn(flags Flags, allowed ...Flags) (kinds []Flags, err error) {
	rest := flags
	for _, kind := range allowed {
		if flags.has(kind) {
			kinds, rest = append(kinds, kind), rest&^kind
		}
	}
	if rest != 0 || kinds == nil {
		return nil, errorf(errBadFlags, "the binding's flags, %#x, name no kind of operation, or one that does not apply", uint64(flags))
	}
	return kinds, nil
}

// BindCQ sends the completions that flags name to a CQ. RemoteWrite and RemoteRead ask for one for each of the peer's requests.
func (ep *Endpoint) BindCQ(cq *CQ, flags Flags) error {
	return ep.bind(cq.domain, func() error {
		kinds, err := kindsIn(flags&^Selective, Send, Recv, RemoteWrite, RemoteRead)
		if slices.ContainsFunc(kinds, func(kind Flags) bool { return ep.sinks[kind].cq != nil }) {
			return errorf(syscall.EINVAL, "the endpoint has a CQ for those completions already")
		}
		for _, kind := range kinds {
			ep.sinks[kind] = sink{cq, flags.has(Selective)}
			cq.users++
		}
		return err
	})
}

// BindReceives gives the endpoint a shared receive context.
func (ep *Endpoint) BindReceives(shared *Receives) error {
	return ep.bind(shared.domain, func() error {
		if ep.receives != nil {
			return errorf(syscall.EINVAL, "the endpoint has a shared receive context already")
		}
		ep.receives = shared
		shared.users++
		return nil
	})
}

// Enable makes the QP, which then takes receives.
func (ep *Endpoint) Enable() error { return ep.provider.do(ep.enable) }

func (ep *Endpoint) enable() error {
	switch {
	case ep.qp != nil:
		return nil
	case ep.eq == nil && ep.domain.eq == nil:
		return errorf(errNoEQ, "a connected endpoint needs an EQ, of its own or of its domain")
	case len(ep.sinks)+len(ep.counters) == 0:
		return errorf(errNoCQ, "the endpoint has no CQ")
	}
	if err := ep.build(); err != nil {
		return errors.Join(err, ep.dismantle())
	}
	if ep.receives == nil {
		ep.receives = ep.domain.newReceives(ep.config.Receive, ep.qp)
	}
	ep.sent.complete, ep.sent.sinks = ep.sends.complete, []sink{ep.sinks[Send]}
	ep.arrived.complete, ep.arrived.sinks = ep.arrive, []sink{ep.sinks[Recv], ep.sinks[RemoteWrite], ep.sinks[RemoteRead]}
	p := ep.provider
	p.endpoints, p.feeds = append(p.endpoints, ep), append(p.feeds, &ep.sent, &ep.arrived)
	if ep.eq == nil {
		return ep.domain.eq.bindTo(&ep.eq)
	}
	return nil
}

func (ep *Endpoint) build() (err error) {
	c, device := &ep.config, ep.provider.device
	config := driver.QPConfig{
		Type: driver.RC, SendDepth: c.Transmit.Size, SendSGEs: c.Transmit.Pieces, MaxInline: c.InjectSize,
		RecvDepth: c.Receive.Size, RecvSGEs: c.Receive.Pieces,
		Target: driver.Target{
			ImmWithoutRecv: !c.RxCQData && ep.provider.limits.Immediate,
			NotifyWrites:   ep.sinks[RemoteWrite].cq != nil, NotifyReads: ep.sinks[RemoteRead].cq != nil,
		},
	}
	if ep.receives != nil {
		config.SRQ, config.RecvDepth = ep.receives.srq, ep.receives.config.Size
	}
	if ep.sent.from, err = device.CreateCQ(config.SendDepth); err != nil {
		return err
	}
	if ep.arrived.from, err = device.CreateCQ(config.RecvDepth); err != nil {
		return err
	}
	config.SendCQ, config.RecvCQ = ep.sent.from, ep.arrived.from
	if ep.qp, err = ep.domain.pd.CreateQP(config); err != nil {
		return err
	}
	if err := ep.attachCounters(); err != nil {
		return err
	}
	return ep.qp.Modify(driver.Attr{State: driver.Init, Port: 1}, ibcm.InitMask)
}

// dismantle undoes build, or as much of it as was done.
func (ep *Endpoint) dismantle() (err error) {
	if ep.qp != nil {
		err = ep.qp.Close()
	}
	for _, cq := range []*driver.CQ{ep.sent.from, ep.arrived.from} {
		if cq != nil {
			err = cmp.Or(err, cq.Close())
		}
	}
	ep.qp, ep.sent.from, ep.arrived.from = nil, nil, nil
	return err
}

// collect takes all that the QP's CQs hold, even into a full CQ: the endpoint has ended, and may be closed before there is room.
func (ep *Endpoint) collect() {
	ep.provider.drain(&ep.sent, math.MaxInt)
	ep.provider.drain(&ep.arrived, math.MaxInt)
}

// Notice takes an asynchronous event of the adapter. One that says why a QP has failed becomes an error entry of the EQ.
func (p *Provider) Notice(event driver.Event) {
	p.mu.Lock()
	defer p.mu.Unlock()
	i := slices.IndexFunc(p.endpoints, func(ep *Endpoint) bool { return ep.qp == event.QP })
	if i < 0 {
		return
	}
	entry := Event{Err: syscall.EIO, Cause: causeEvent + Cause(event.Kind)}
	switch {
	case event.Kind == driver.EventInjectFailed && event.Status != driver.WRFlushErr:
		entry.Cause = causeInject + Cause(event.Status)
	case event.Kind == driver.EventQPAccessErr:
		entry.Err = syscall.EACCES
	case event.Kind != driver.EventQPFatal && event.Kind != driver.EventQPReqErr:
		return
	}
	p.endpoints[i].tell(entry)
}

// Close ends the connection, and discards the requests that have not completed.
func (ep *Endpoint) Close() error {
	p := ep.provider
	return p.control(func() (err error) {
		ep.hangUp()
		if ep.qp != nil {
			ep.collect()
			if ep.receives.srq != nil {
				// A shared receive that this QP has taken would otherwise be lost to the program.
				p.fail(ep.qp.SetState(driver.Err))
				p.drain(&ep.arrived, math.MaxInt)
			}
			p.endpoints = slices.DeleteFunc(p.endpoints, func(other *Endpoint) bool { return other == ep })
			p.feeds = slices.DeleteFunc(p.feeds, func(f *feed) bool { return f == &ep.sent || f == &ep.arrived })
			err = cmp.Or(ep.dismantle(), ep.sends.discard())
		}
		if r := ep.receives; r != nil && r.srq != nil {
			r.users--
		} else if r != nil {
			r.discard()
		}
		for _, s := range ep.sinks {
			s.cq.users--
		}
		for _, c := range ep.counters {
			c.users--
		}
		ep.close()
		return err
	})
}
