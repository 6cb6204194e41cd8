package scenario

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/internal/layout"
)

// follows reports whether the request can take effect only after an earlier one has.
func (r *Request) follows(earlier *Request) bool {
	return earlier.life == r.life && r.life.reliable() && earlier.serial < r.serial
}

// checkPlaced checks that all of a write, or all that a flush names, is in memory when something has promised that.
func (r *Request) checkPlaced(when string) error {
	err := r.target.check(r.target.live()[:r.Step.remoteBytes()], func(other *Request) bool { return other == r || r.follows(other) })
	if err != nil {
		return failf(FailedMemory, "%v is not in memory at %s: %v", r, when, err)
	}
	return nil
}

// checkFetched checks the buffers of a read or an atomic that has succeeded.
func (r *Request) checkFetched() error {
	actual := r.gather((*buffer).live)
	var err error
	if r.Step.Post == Read {
		err = r.target.check(actual, r.follows)
	} else if !r.target.mixed {
		err = compare(r.original[:], actual)
	}
	if err != nil {
		return failf(FailedMemory, "%v has fetched wrong data: %v", r, err)
	}
	r.accept(len(actual))
	return nil
}

// checkArrived checks the data that a completion at the request's target promises.
func (r *Request) checkArrived(c *Completion) error {
	// On UC, the send of a write_send can arrive without its write.
	if r.Step.Post.Writes() && (c.Op != driver.Recv || r.life.reliable()) {
		if err := r.checkPlaced("its target's completion"); err != nil {
			return err
		}
	}
	if c.Op != driver.Recv {
		return nil
	}
	recv := c.Request
	actual := recv.gather((*buffer).live)
	if len(actual) < c.Len {
		return wrongCompletion(c, "a completion for more than its receive holds", fmt.Sprintf("at most %d bytes", len(actual)))
	}
	expected := r.message()
	if c.HasGRH {
		expected = slices.Concat(r.headerArea(actual), expected)
	}
	if err := compare(expected, actual[:c.Len]); err != nil {
		return failf(FailedMemory, "%v holds other data than %v sent: %v", recv, r, err)
	}
	recv.accept(c.Len)
	return nil
}

func compare(expected, actual []byte) error {
	if at := firstDifference(expected, actual); at >= 0 {
		return wrongByte(at, len(actual), expected[at], actual[at])
	}
	return nil
}

// finish lets the adapters run until they are quiet, and checks all that is left.
func (r *run) finish(ctx context.Context) error {
	if err := r.quiet(ctx); err != nil {
		return fmt.Errorf("after the last step, the adapters never become quiet: %w", err)
	}
	for _, p := range r.pairs {
		if left := slices.Concat(p.send.polled, p.recv.polled); len(left) > 0 {
			return wrongCompletion(left[0], "a completion that no step expects", "none")
		}
		if err := cmp.Or(r.checkScriptTaken(p), p.confirm()); err != nil {
			return err
		}
	}
	for _, h := range r.upHosts() {
		// The monitors judge each counter that is read.
		if _, err := h.device.Counters(); err != nil {
			return err
		}
		if err := r.checkRegisters(h); err != nil {
			return err
		}
	}
	if err := r.checkTargets(); err != nil {
		return err
	}
	r.loosenUnfinished()
	for _, h := range r.hosts {
		if err := r.arenas[h.name].check(); err != nil {
			return failf(FailedMemory, "%v", err)
		}
	}
	return nil
}

// settingRegisters read back what was written.
var settingRegisters = map[uint32]string{
	layout.RegStallLimit: "stall_limit", layout.RegOverload: "overload", layout.RegReadLimit: "read_limit", layout.RegManagement: "management",
	layout.RegFlowControl: "flow_control", layout.RegDCQCN: "dcqcn",
	layout.RegDCQCNDecrease: "dcqcn_decrease", layout.RegDCQCNIncrease: "dcqcn_increase",
}

// checkRegisters reads back the adapter's addresses, its settings and its clock.
func (r *run) checkRegisters(h *host) error {
	type expectation struct {
		name     string
		offset   uint32
		expected uint64
	}
	address := h.device.Address()
	registers := []expectation{
		{"mac", layout.RegMAC, layout.PortMAC{MAC: address.MAC}.Word()}, {"ip", layout.RegIP, layout.PortIP{IP: registerIP(address).As4()}.Word()},
	}
	for _, offset := range slices.Sorted(maps.Keys(h.bus.settings)) {
		registers = append(registers, expectation{settingRegisters[offset], offset, h.bus.settings[offset]})
	}
	for _, register := range registers {
		actual, err := h.bus.ReadRegister(register.offset)
		if err != nil {
			return err
		}
		if actual != register.expected {
			return failf(FailedRTL, "%s's register %s reads %#x, not %#x", h.name, register.name, actual, register.expected)
		}
	}
	asked := r.rig.Client.Now()
	now, err := h.device.Now()
	if answered := r.rig.Client.Now(); err == nil && (now < asked || now > answered) {
		return failf(FailedRTL, "%s's clock reads %v between %v and %v", h.name, now, asked, answered)
	}
	return err
}

// confirm learns of the success of a QP's last requests, if no completion has told of it.
func (p *pair) confirm() error {
	l := p.life
	if p.destroyed || p.host.lostEvents {
		return nil
	}
	report, err := p.qp.Report() // which the monitors judge too
	if err != nil || len(p.wqes) == 0 || p.wqes[len(p.wqes)-1].serial < l.confirmed ||
		!l.reliable() || report.State != driver.RTS || report.SendsPending > 0 {
		return err
	}
	if at := slices.IndexFunc(l.outstanding, func(r *Request) bool { return r.Step.IsSignaled() }); at >= 0 {
		return failf(FailedCompletion, "%v has finished without its completion", l.outstanding[at])
	}
	l.confirmed = p.wqes[len(p.wqes)-1].serial + 1
	return l.succeed(len(l.outstanding), nil)
}

// checkTargets checks all remote memory that a write or an atomic may have changed.
func (r *run) checkTargets() error {
	landed := func(request *Request) bool {
		// The target acknowledges a write before it meets a bus error.
		return request.serial < request.life.confirmed && !r.pairByName[request.to].host.losesWrites
	}
	for _, t := range r.targets {
		if len(t.changes) == 0 {
			continue
		}
		if err := t.check(t.live(), landed); err != nil {
			return failf(FailedMemory, "%v is wrong at the end: %v", t.buffer, err)
		}
		t.loose = t.length
	}
	return nil
}

// loosenUnfinished leaves out of the last check the buffers that a message may
// have filled in part.
func (r *run) loosenUnfinished() {
	// broken has the receive queues that a send may have reached without a
	// completion, and reused those where the next message then takes the same receive.
	broken, reused := map[subject]bool{}, map[subject]bool{}
	for _, request := range r.requests {
		if request.life == nil || request.to == "" || !slices.Contains(request.reports(), driver.Recv) {
			continue
		}
		to := r.pairByName[request.to]
		queue := subject{node: to.Node, qp: to.Name}
		if to.SRQ != "" {
			queue = subject{node: to.Node, srq: to.SRQ}
		}
		broken[queue] = broken[queue] || !request.arrived || to.Type != RC
		reused[queue] = reused[queue] || to.Type == UC && len(request.Payload) > to.MTU
	}
	for _, request := range r.requests {
		fetch := request.Step.Post.Fetches() && request.life != nil && request.target != nil
		recv := request.Step.Post == Recv
		if !request.filled && (fetch || recv && broken[request.who]) || recv && reused[request.who] {
			request.loosen()
		}
	}
}
