// Package console watches a simulator that serves other processes, and answers hcasim status and hcasim fault.
package console

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/cosim/client"
	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/monitor"
	"github.com/hcasim/hcasim/tb/internal/scenario"
)

// patience is how long, in wall time, a status waits for the counters.
const patience = 2 * time.Second

var errStandstill = errors.New("time stands still")

// Console belongs to one simulator.
type Console struct {
	// Monitor is nil if nothing watches the ports.
	Monitor *monitor.Monitor
	nodes   int
	server  *cosim.Server

	broken    chan struct{}
	sayBroken func()
}

// New makes itself the console of a configuration, and with watch its observer.
func New(config *cosim.Config, watch bool) *Console {
	c := &Console{nodes: config.Nodes, broken: make(chan struct{})}
	c.sayBroken = sync.OnceFunc(func() { close(c.broken) })
	if config.Console = c.answer; watch {
		c.Monitor, config.Observer = monitor.New(), c.observe
	}
	return c
}

// Serve names the server, before any client can reach that.
func (c *Console) Serve(server *cosim.Server) { c.server = server }

// Broken is closed once an adapter has broken a rule.
func (c *Console) Broken() <-chan struct{} { return c.broken }

func (c *Console) observe(e *cosim.Event) {
	if c.Monitor.Observe(e); c.Monitor.Err() != nil {
		c.sayBroken()
	}
}

func (c *Console) answer(line string) (string, error) {
	switch verb, rest, _ := strings.Cut(line, " "); verb {
	case "status":
		text, err := json.Marshal(c.status())
		return string(text), err
	case "fault":
		var steps []string
		if err := json.Unmarshal([]byte(rest), &steps); err != nil {
			return "", fmt.Errorf("fault takes a JSON array of steps: %w", err)
		}
		return "", c.aim(steps)
	}
	return "", errors.New(`the console knows status, and fault ["STEP", ...]`)
}

func (c *Console) aim(steps []string) error {
	faults, err := ParseFaults(steps, c.nodes)
	for _, fault := range faults {
		err = cmp.Or(err, fault.Inject(c.server))
	}
	return err
}

// ParseFaults reads steps for a simulator with so many nodes. If one is bad, it returns none.
func ParseFaults(steps []string, nodes int) (faults []*scenario.Fault, err error) {
	for _, step := range steps {
		fault, err := scenario.ParseFault(step, nodes)
		if err != nil {
			return nil, fmt.Errorf("the fault %.200q: %w", step, err)
		}
		faults = append(faults, fault)
	}
	return faults, nil
}

// Status is a look at a running simulator. The tags are the format of hcasim status --json.
type Status struct {
	Time time.Duration `json:"time_ns"`
	// Watched says that the nodes have their queues. Violation is the first rule that an adapter has broken.
	Watched   bool     `json:"watched"`
	Violation string   `json:"violation,omitempty"`
	Outages   []string `json:"outages"`
	Nodes     []Node   `json:"nodes"`
}

// Node is one adapter.
type Node struct {
	Name  string `json:"name"`
	Owned bool   `json:"owned"`
	// PID is the owner's process, if that is in sight. Stopped says that it is stopped, and with it time.
	PID     int  `json:"pid,omitempty"`
	Stopped bool `json:"stopped,omitempty"`
	monitor.Survey
	// Counters holds the adapter's, unless NoCounters says why they could not be read.
	Counters   map[string]uint64 `json:"counters,omitempty"`
	NoCounters string            `json:"no_counters,omitempty"`
}

func (c *Console) status() Status {
	owners := c.server.Owners()
	s := Status{Time: c.server.Now(), Watched: c.Monitor != nil, Outages: []string{}, Nodes: make([]Node, len(owners))}
	for _, outage := range c.server.Outages() {
		s.Outages = append(s.Outages, outage.String())
	}
	stopped := slices.ContainsFunc(owners, func(owner *cosim.Owner) bool { return owner != nil && owner.Stopped })
	var reads sync.WaitGroup
	for port, owner := range owners {
		n := &s.Nodes[port]
		if n.Name = cosim.PortName(port); s.Watched {
			n.Survey = c.Monitor.Survey(port)
		}
		if owner == nil {
			continue
		}
		if n.Owned, n.PID, n.Stopped = true, owner.PID, owner.Stopped; stopped {
			n.NoCounters = errStandstill.Error()
		} else {
			reads.Go(func() { c.readCounters(port, n) })
		}
	}
	if reads.Wait(); s.Watched && c.Monitor.Err() != nil {
		s.Violation = c.Monitor.Err().Error()
	}
	return s
}

func (c *Console) readCounters(port int, n *Node) {
	var offsets []uint32
	for _, counter := range layout.CounterValues {
		if offset := 8 * uint32(counter); counter < layout.RegCountersWords {
			offsets = append(offsets, layout.RegCounters+offset)
		} else {
			offsets = append(offsets, layout.RegAllCounters+offset)
		}
	}
	ctx, cancel := context.WithTimeoutCause(context.Background(), patience, errStandstill)
	defer cancel()
	values, err := c.server.ReadRegisters(ctx, port, offsets)
	if err != nil {
		n.NoCounters = err.Error()
		return
	}
	n.Counters = map[string]uint64{}
	for i, counter := range layout.CounterValues {
		n.Counters[counter.String()] = values[i]
	}
}

// AskStatus asks the console of the simulator at a socket.
func AskStatus(ctx context.Context, socket string) (status Status, err error) {
	text, err := client.Console(ctx, socket, "status")
	if err != nil {
		return status, err
	}
	if err := json.Unmarshal([]byte(text), &status); err != nil {
		return status, fmt.Errorf("the simulator's status: %w", err)
	}
	return status, nil
}

// SendFaults has it aim all of these steps, or none.
func SendFaults(ctx context.Context, socket string, steps []string) error {
	list, err := json.Marshal(steps)
	if err == nil {
		_, err = client.Console(ctx, socket, "fault "+string(list))
	}
	return err
}
