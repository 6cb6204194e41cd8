package scenario

import (
	"cmp"
	"errors"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/tb/internal/probe"
)

var (
	frameFaults = map[string]cosim.Fault{"drop": cosim.Drop, "duplicate": cosim.Duplicate, "reorder": cosim.Delay, "corrupt": cosim.Corrupt}
	bursts      = map[string]cosim.DMAFault{
		"send_wqe":      {Direction: cosim.Reads, IDs: []int{probe.ReadSendWQE}},
		"recv_wqe":      {Direction: cosim.Reads, IDs: []int{probe.ReadScatter}},
		"payload_read":  {Direction: cosim.Reads, IDs: []int{probe.ReadPayload}},
		"atomic_read":   {Direction: cosim.Reads, IDs: []int{probe.ReadAtomic}},
		"payload_write": {Direction: cosim.Writes, IDs: []int{probe.WritePayload}},
		"cqe_write":     {Direction: cosim.Writes, IDs: []int{probe.WriteReport}},
	}
	channels = map[string]cosim.Channel{
		"read_address": cosim.ReadAddress, "read_data": cosim.ReadData,
		"write_address": cosim.WriteAddress, "write_data": cosim.WriteData, "write_response": cosim.WriteResponse,
		"transmit": cosim.Transmit, "receive": cosim.Receive, "registers": cosim.RegisterResponse,
	}
)

// isFault reports whether the step is the simulator's doing alone, and so needs no driver.
func (s *Step) isFault() bool {
	return s.Fault != "" || s.DMA != "" || s.Stall != "" || s.isOutage() || s.Command == "crash"
}

func (s *Step) isOutage() bool { return s.Link != "" || s.Partition != "" || s.Heal != "" }

func (n *names) checkFault(s *Step) error {
	lasts := s.Link == "down" || s.Partition != ""
	if peer := cmp.Or(s.Partition, s.Heal); peer != "" {
		if err := n.checkNode(peer); err != nil {
			return err
		}
	}
	return firstBroken(
		rule{cmp.Or(s.Partition, s.Heal) == s.Node, "a partition is between two different nodes"},
		rule{s.DMA != "" && s.On == "", "say which DMA, with the key on"},
		rule{s.Stall != "" && (s.Delay == 0 || s.Delay > time.Second), "say how long the stall lasts, up to 1s, with the key delay"},
		rule{s.DMA != "" && (s.DMA == "delay") != (s.Delay > 0), "dma: delay and the key delay go together"},
		rule{s.Byte != nil && (s.DMA != "error" || bursts[s.On].Direction != cosim.Reads), "byte goes only with an error on a read; a write has one response"},
		rule{s.isOutage() && !lasts && (s.Skip > 0 || s.Delay > 0), "an outage ends at once; give skip and delay to the step that begins it"},
		rule{s.Delay > time.Hour, "a fault's delay is at most 1h"},
		rule{s.Within > 0, "a crash takes no time"},
	)
}

// inject carries out a step that is a fault. port gives a node's port.
func (s *Step) inject(server *cosim.Server, port func(node string) int) error {
	node := port(s.Node)
	outage := cosim.Outage{Node: node, Skip: s.Skip, Duration: s.Delay}
	switch {
	case s.Fault != "":
		return server.AddFrameFault(cosim.FrameFault{From: node, Skip: s.Skip, Count: s.Count, Fault: frameFaults[s.Fault]})
	case s.DMA != "":
		fault := bursts[s.On]
		fault.Node, fault.Skip, fault.Count, fault.Error, fault.Delay = node, s.Skip, s.Count, s.DMA == "error", s.Delay
		fault.Byte = s.Byte
		return server.AddDMAFault(fault)
	case s.Stall != "":
		return server.AddStall(cosim.Stall{Node: node, Channel: channels[s.Stall], Duration: s.Delay})
	case s.Command == "crash":
		outage.Kind = cosim.Crash
	case s.Link == "":
		outage.Kind, outage.Peer = cosim.Partition, port(cmp.Or(s.Partition, s.Heal))
	}
	if s.Link == "up" || s.Heal != "" {
		return server.EndOutage(outage)
	}
	return server.AddOutage(outage)
}

// fault carries out such a step within a run.
func (r *run) fault(step *Step, h *host) error {
	h.losesWrites = h.losesWrites || step.DMA == "error" && (step.On == "payload_write" || step.On == "recv_wqe")
	if step.Command == "crash" {
		if err := r.crash(h); err != nil {
			return err
		}
	}
	return step.inject(r.rig.Server, func(node string) int { return r.hostByName[node].port })
}

// A Fault is a step for a simulator that runs no scenario. Its nodes are a, b and so on.
type Fault struct {
	step  Step
	nodes []string
}

// ParseFault reads one such step for a simulator with so many nodes. The braces may be left out.
func ParseFault(text string, nodes int) (*Fault, error) {
	s, f := New(), &Fault{}
	if text = strings.TrimPrefix(strings.TrimSpace(text), "- "); !strings.HasPrefix(text, "{") && !strings.Contains(text, "\n") {
		text = "{" + text + "}"
	}
	err := s.decodeText([]byte(text), reflect.ValueOf(&f.step).Elem(), "a fault")
	if bad, ok := errors.AsType[*InputError](err); ok {
		return nil, errors.New(bad.Text)
	}
	n := &names{nodes: map[string]*Node{}}
	for port := range nodes {
		f.nodes, n.nodes[cosim.PortName(port)] = append(f.nodes, cosim.PortName(port)), &Node{}
	}
	switch {
	case err != nil:
		return nil, err
	case f.step.Command == "restart":
		return nil, errors.New("a node that has crashed restarts when a program opens it again")
	case !f.step.isFault():
		return nil, errors.New("a fault needs one of the keys fault, dma, stall, link, partition and heal, or command: crash")
	}
	return f, n.checkStep(&f.step)
}

// Inject gives the fault to a server.
func (f *Fault) Inject(server *cosim.Server) error {
	return f.step.inject(server, func(node string) int { return slices.Index(f.nodes, node) })
}
