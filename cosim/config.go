// Package cosim simulates adapters and the network between them.
//
// A [Server] builds the RTL with Verilator, surrounds each copy with models of
// its host and its Ethernet MAC, and joins them with a switch. Drivers reach it
// through package [github.com/hcasim/hcasim/cosim/client], over a socket
// even within one process.
package cosim

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/hcasim/hcasim/cosim/internal/clock"
	"github.com/hcasim/hcasim/cosim/internal/model"
)

// MaxNodes is the number of adapters that one switch can join. Adapters are its
// ports 0 and up; outside ports are numbered from MaxNodes.
const MaxNodes = model.MaxNodes

// Config describes a simulation. The zero value is two default adapters in
// lockstep, on PCIe hosts and a faultless 100 Gb/s link.
type Config struct {
	// Nodes is the number of adapters; 0 means 2.
	Nodes int
	// Seed decides every stall and random fault.
	Seed uint64
	// FreeRunning lets time move by itself, for clients in several processes
	// and for outside peers. Otherwise it moves only while the one client waits.
	FreeRunning bool
	// Programs, with FreeRunning, puts the programs of hcasim exec on the simulation's clock.
	Programs ProgramClock

	// RTL is a directory of sources, or a file list, to use in place of the embedded ones.
	RTL string
	// Defines are macros for the RTL, each NAME or NAME=VALUE.
	Defines []string
	// Params overrides parameters of hca_top on every node.
	Params Params
	// NodeParams overrides Params on single nodes.
	NodeParams map[int]Params
	// QuickBuild compiles the model sooner, to run slower.
	QuickBuild bool
	// Coverage is a directory that gets a file of Verilator line coverage when
	// the server closes. It defaults to $HCASIM_COVERAGE.
	Coverage string

	// ClockMHz is the adapters' clock; 0 means 250.
	ClockMHz int
	Host     Host
	Link     Link
	// NodeWires gives single nodes another rate or delay than Link's.
	NodeWires map[int]Wire
	// IP is the version of the hosts' first addresses, 4 or 6; 0 means 4.
	IP int
	// RandomInit starts registers and RAMs with seeded junk instead of zeros.
	RandomInit bool
	// NoSkip evaluates idle cycles too, and checks that idle_o told the truth.
	// Results are the same.
	NoSkip bool
	// Threads is the most that step busy adapters side by side; 0 means 1. More
	// take less wall time and more CPU time. Results are the same.
	Threads int
	// MessageMemory serves all host memory by DMA messages, even what could be
	// shared. Results are the same.
	MessageMemory bool

	// WaitBudget ends a lockstep wait after this much simulated time; 0 sets no limit.
	WaitBudget time.Duration
	// Patience ends a lockstep wait after this many busy cycles in which the
	// adapters wrote no memory and only repeated earlier frames; 0 means 500,000.
	Patience uint64

	// Pcap gets each frame as it leaves its sender. It is complete after Close.
	Pcap io.Writer
	Wave Wave
	// Observer is called for each Event, in order of time and from one goroutine
	// at a time. The simulation stands still meanwhile, so it must not call the
	// server or a client. The event and its slices are valid only during the call.
	Observer func(*Event)
	// Console, if set, answers the lines of client.Console, several at a time. It may call the server.
	Console func(line string) (string, error)
	// Log gets a line for each model build, stray DMA and dropped client, and what
	// the RTL prints, as "a at 1.2µs: text".
	Log io.Writer
}

// ProgramClock has time move only while the programs that have joined it wait.
type ProgramClock struct {
	// Path is the absolute path of a file to make, by which they join. Without one, they keep the wall's clock.
	Path string
	// PostCost is the time that a call which posts takes, and PollCost that of a poll which finds something.
	PostCost, PollCost time.Duration
}

// Wave asks for an FST waveform, with a scope for each adapter.
type Wave struct {
	// Path names the file. Nodes whose parameters differ from node 0's go to a
	// file beside it, with the first such node's name before the extension.
	Path string
	// From and To limit it to a window of simulated time; a To of 0 means the end.
	From, To time.Duration
}

// Host describes the bus between an adapter and its host's memory.
type Host struct {
	// ReadLatency is the time from a DMA read's address to its first data; 0
	// means 500 ns. DMA writes, doorbells and interrupts take half of it.
	ReadLatency time.Duration
	// Stall, from 0 to 0.9, is the chance that a channel pauses in a cycle, and
	// that a burst is late. Above 0, AXI IDs also overtake and interleave.
	Stall float64
}

// HostPreset returns the host called "pcie" or "pcix".
func HostPreset(name string) (Host, error) {
	switch name {
	case "pcie":
		return Host{ReadLatency: 500 * time.Nanosecond}, nil
	case "pcix":
		return Host{ReadLatency: time.Microsecond}, nil
	}
	return Host{}, fmt.Errorf("unknown host %q: use pcie or pcix", name)
}

// PortName returns "a", "b" and so on for adapters, and "outside0" and so on
// for other ports.
func PortName(port int) string {
	if port >= 0 && port < MaxNodes {
		return model.NodeName(port)
	}
	return fmt.Sprintf("outside%d", port-MaxNodes)
}

func (c Config) withDefaults() Config {
	c.Nodes = cmp.Or(c.Nodes, 2)
	c.ClockMHz = cmp.Or(c.ClockMHz, 250)
	c.Host.ReadLatency = cmp.Or(c.Host.ReadLatency, 500*time.Nanosecond)
	c.Link.Gbps = cmp.Or(c.Link.Gbps, 100)
	c.Link.Delay = cmp.Or(c.Link.Delay, 500*time.Nanosecond)
	c.Patience = cmp.Or(c.Patience, 500_000)
	c.Coverage = cmp.Or(c.Coverage, os.Getenv("HCASIM_COVERAGE"))
	if c.Log == nil {
		c.Log = io.Discard
	}
	return c
}

func (c Config) validate() error {
	errs := []error{
		within("the number of nodes", c.Nodes, 1, MaxNodes),
		within("the number of threads", c.Threads, 0, 1024),
		within("the clock in MHz", c.ClockMHz, 1, 1000),
		within("the host's read latency", c.Host.ReadLatency, 1, 100*time.Microsecond),
		within("the host's stall chance", c.Host.Stall, 0, 0.9),
		within("the wait budget", c.WaitBudget, 0, clock.MaxTime),
		within("the waveform's start", c.Wave.From, 0, cmp.Or(c.Wave.To, clock.MaxTime)),
		within("the waveform's end", c.Wave.To, 0, clock.MaxTime),
		c.validateLink(),
		within("the cost of a post", c.Programs.PostCost, 0, time.Second),
		within("the cost of a poll", c.Programs.PollCost, 0, time.Second),
		c.Params.validate(),
	}
	if c.IP != 0 && c.IP != 4 && c.IP != 6 {
		errs = append(errs, fmt.Errorf("the IP version is %d; it must be 4 or 6", c.IP))
	}
	if c.Programs.Path != "" && !c.FreeRunning {
		errs = append(errs, errors.New("programs on the simulated clock need a free-running simulator"))
	}
	for node, params := range c.NodeParams {
		errs = append(errs, within("a node with its own parameters", node, 0, c.Nodes-1), params.validate())
	}
	return errors.Join(errs...)
}

// within is written so that it refuses NaN.
func within[T cmp.Ordered](what string, value, low, high T) error {
	if value >= low && value <= high {
		return nil
	}
	return fmt.Errorf("%s is %v; it must be from %v to %v", what, value, low, high)
}
