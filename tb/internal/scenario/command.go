package scenario

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/internal/layout"
)

// command carries out a step that concerns a whole adapter.
func (r *run) command(step *Step, h *host) error {
	began, do := r.rig.Client.Now(), h.device.Sync
	if step.Command == "restart" {
		do = func() error { return r.restart(h) }
	}
	if err := do(); err != nil {
		return err
	}
	if took := r.rig.Client.Now() - began; step.Within > 0 && took > step.Within {
		return failf(FailedStep, "%s takes too long for %s\n  expected: at most %v\n  actual:   %v", h.name, step.Command, step.Within, took)
	}
	return nil
}

// require returns an error unless the adapter announces a capability.
func (h *host) require(name string, has func(layout.Identity) bool) error {
	word, err := h.bus.ReadRegister(layout.RegIdentity)
	if err == nil && !has(layout.IdentityFromWord(word)) {
		return fmt.Errorf("%s's adapter does not announce %s", h.name, name)
	}
	return err
}

func (h *host) setStallLimit(ticks uint16) error {
	if err := h.require("commands_pass_frames", func(id layout.Identity) bool { return id.CommandsPassFrames }); err != nil {
		return err
	}
	return h.bus.WriteRegister(layout.RegStallLimit, layout.StallLimit{Ticks: ticks}.Word())
}

// set gives an adapter the parameters, if there are any.
func (d DCQCN) set(device *driver.Device) error {
	if d == (DCQCN{}) {
		return nil
	}
	p, err := device.DCQCN()
	if err != nil {
		return err
	}
	p.CNPInterval, p.AlphaPeriod = cmp.Or(d.CNPInterval, p.CNPInterval), cmp.Or(d.AlphaPeriod, p.AlphaPeriod)
	p.FirstAlpha, p.LogGain, p.MinMbps = cmp.Or(d.FirstAlpha, p.FirstAlpha), *cmp.Or(d.LogGain, &p.LogGain), cmp.Or(d.MinMbps, p.MinMbps)
	p.RoundTime, p.RoundKiB = cmp.Or(d.RoundTime, p.RoundTime), cmp.Or(d.RoundKiB, p.RoundKiB)
	p.AdditiveMbps, p.HyperMbps = cmp.Or(d.AdditiveMbps, p.AdditiveMbps), cmp.Or(d.HyperMbps, p.HyperMbps)
	p.FastRounds, p.IdleRounds = *cmp.Or(d.FastRounds, &p.FastRounds), *cmp.Or(d.IdleRounds, &p.IdleRounds)
	return device.SetDCQCN(p)
}

// crash ends a node's software. Its adapter may run on until the frame that the crash is aimed at.
func (r *run) crash(h *host) error {
	if len(r.upHosts()) == 1 && !h.crashed {
		return errors.New("one node must stay up")
	}
	h.crashed = true
	return r.abandon(h)
}

// powerCycle gives a node that has crashed its adapter back.
func (r *run) powerCycle(h *host) error {
	node := r.rig.Nodes[h.port]
	err := cmp.Or(r.rig.Server.AddOutage(cosim.Outage{Kind: cosim.Crash, Node: h.port}), r.rig.Attach(node))
	if err == nil {
		h.bus, h.crashed = node.Bus.(*tap), false
	}
	return err
}

func (r *run) upHosts() []*host {
	return slices.DeleteFunc(slices.Clone(r.hosts), func(h *host) bool { return h.crashed })
}

// restart abandons a node's driver, and opens another. Unless the node has crashed, that resets the adapter.
func (r *run) restart(h *host) (err error) {
	if h.crashed {
		err = r.powerCycle(h)
	} else {
		err = cmp.Or(h.require("soft_reset", func(id layout.Identity) bool { return id.SoftReset }), r.abandon(h))
	}
	if err != nil {
		return err
	}
	config := r.Host.driverConfig()
	config.Address, config.Link = h.device.Address(), r.rig.Client.Link(h.port)
	config.Carrier = r.rig.Nodes[h.port].Carrier()
	device, err := driver.Open(h.bus, config)
	if err != nil {
		return err
	}
	domains := slices.Sorted(maps.Keys(h.domains))
	h.device, h.numbers, h.domains = device, r.newNumbers(h.port, device), map[int]*domain{}
	h.otherPD, err = h.allocPD()
	err = cmp.Or(err, r.Host.DCQCN.set(device), r.addAddresses(h))
	for _, number := range domains {
		err = cmp.Or(err, h.addDomain(number))
	}
	return err
}

// abandon forgets all that a node's driver has made, without a word to the adapter.
func (r *run) abandon(h *host) error {
	if slices.ContainsFunc(r.AllQPs(), func(qp QP) bool { return qp.Scripted }) {
		return errors.New("a scenario with a scripted peer cannot crash or restart a node")
	}
	h.events, h.losesWrites, h.lostEvents = nil, true, false
	for _, p := range h.pairs {
		p.destroyed = true
		p.forget()
	}
	r.queues = slices.DeleteFunc(r.queues, func(q *queue) bool { return q.host == h })
	maps.DeleteFunc(r.cqByName, func(_ string, q *queue) bool { return q.host == h })
	maps.DeleteFunc(r.srqByName, func(name string, _ *driver.SRQ) bool { return r.names.srqs[name].Node == h.name })
	clear(h.regions)
	r.forgetWindows(h)
	clear(h.compCounters)
	return nil
}
