package scenario

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"time"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/cosim/client"
	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/hca"
	"github.com/hcasim/hcasim/internal/shortage"
	"github.com/hcasim/hcasim/tb/internal/monitor"
	"github.com/hcasim/hcasim/tb/internal/probe"
	"github.com/hcasim/hcasim/tb/internal/rig"
	"github.com/hcasim/hcasim/tb/internal/timeline"
)

// Options holds what a run needs beyond its scenario.
type Options struct {
	// Config gives the RTL, the output files and whatever else a scenario has no
	// key for. The scenario's nodes, seed, parameters, host and faults go on top.
	Config cosim.Config
	// Timeline gets a trace for Perfetto.
	Timeline io.Writer
	// Ways asks for Result.Ways.
	Ways bool
	// MostWays is the number of WQEs whose ways are kept; 0 stands for 100,000.
	MostWays int
	// FindArrows has a run that hangs repeated with a waveform, unless it has one, to find the arrows that are stuck.
	FindArrows bool
	// Listen sees everything that crosses a port. It has the limits of Config.Observer.
	Listen func(*probe.Sighting)
}

// Result is the outcome of a run. The tags are the format of hcasim run --json.
type Result struct {
	File   string `json:"file"`
	Name   string `json:"name,omitempty"`
	Passed bool   `json:"passed"`
	// Failure is the first check that failed.
	Failure *Failure `json:"failure,omitempty"`
	// Time is the simulated time that the steps took.
	Time time.Duration `json:"time_ns"`
	Ways []Way         `json:"requests"`
	// Omitted counts the requests after those in Ways.
	Omitted int `json:"requests_omitted,omitempty"`
	// TimelineCut is when the timeline became full, or 0 if it reaches to the end.
	TimelineCut time.Duration `json:"timeline_cut_ns,omitempty"`

	// Completions holds all that were polled, in that order.
	Completions []*Completion    `json:"-"`
	Stats       cosim.Stats      `json:"-"`
	Monitor     *monitor.Monitor `json:"-"`
}

// The kinds of Failure. One that a monitor found has the name of its rule.
const (
	FailedCompletion = "completion" // it differs from the step, or has none
	FailedMemory     = "memory"     // a wrong byte
	FailedFrame      = "peer"       // a scripted peer has got another frame than its step's
	FailedStep       = "step"       // another step's condition
	FailedStall      = "stall"      // a wait that cannot finish
	FailedRTL        = "rtl"        // an assertion, a bus rule, or the contract with the driver
)

// Failure is a check that did not hold.
type Failure struct {
	Kind string `json:"kind"`
	Text string `json:"text"`
	File string `json:"-"`
	// Step is the index of the step under way: -1 before the first, and their
	// number after the last. Line is that step's, or 0.
	Step int `json:"-"`
	Line int `json:"line,omitempty"`
	// Time is on the simulation's clock.
	Time time.Duration `json:"time_ns"`
	// Status is the actual one, if a completion is at fault.
	Status string `json:"status,omitempty"`
	// Explanation says where to look.
	Explanation *Explanation `json:"explanation,omitempty"`

	completion *Completion
}

func (f *Failure) Error() string { return place(f.File, f.Line) + f.Text }

func failf(kind, format string, args ...any) *Failure {
	return &Failure{Kind: kind, Text: fmt.Sprintf(format, args...)}
}

// run is the state of one Run.
type run struct {
	*Scenario
	*plan
	names *names

	monitor *monitor.Monitor
	rig     *rig.Rig
	system

	step        int
	elapsed     time.Duration
	completions []*Completion
}

// Run carries out a scenario on fresh adapters. Its error is one of input or
// set-up, or the context's. A check that fails is in the Result.
func Run(ctx context.Context, s *Scenario, o Options) (*Result, error) {
	result, err := newRun(s).execute(ctx, o)
	if err == nil && result.Failure != nil {
		result.Failure.Explanation.look(ctx, s, o)
	}
	return result, err
}

func newRun(s *Scenario) *run { return &run{Scenario: s, monitor: monitor.New(), step: -1} }

func (r *run) execute(ctx context.Context, o Options) (*Result, error) {
	config, err := r.prepare(o.Config)
	if err != nil {
		return nil, err
	}
	if o.Listen != nil {
		r.monitor.Probe().Listen(o.Listen)
	}
	var recording *timeline.Recording
	if o.Timeline != nil {
		recording = timeline.Record(r.monitor.Probe())
	}
	var summary *timeline.Summary
	if o.Ways {
		summary = timeline.Summarize(r.monitor.Probe(), cmp.Or(o.MostWays, mostWays))
	}
	witness := newWitness(r.monitor.Probe())

	result := &Result{File: r.File, Name: r.Name, Monitor: r.monitor}
	r.rig, err = rig.Start(ctx, rig.Config{Sim: config, Driver: r.Host.driverConfig(), WrapBus: r.newTap})
	if err == nil {
		err = r.play(ctx)
	}
	if result.Failure, err = r.judge(ctx, err); result.Failure != nil {
		result.Failure.Explanation = r.explain(result.Failure, witness)
	}
	result.Passed, result.Time, result.Completions = result.Failure == nil, r.elapsed, r.completions
	if r.rig != nil {
		result.Stats = r.rig.Server.Stats()
		err = cmp.Or(err, r.close())
	}
	if o.Timeline != nil && (r.rig != nil || err == nil) { // A build that fails leaves an earlier file alone.
		_, failed := recording.WriteTo(o.Timeline)
		result.TimelineCut, err = recording.Cut(), cmp.Or(err, failed)
	}
	if err != nil {
		return nil, err
	}
	if o.Ways {
		result.Ways, result.Omitted = r.ways(summary)
	}
	return result, nil
}

// prepare plans the run, and puts the scenario's settings on top of config.
func (r *run) prepare(config cosim.Config) (_ cosim.Config, err error) {
	if r.names, r.plan, err = r.resolve(); err != nil {
		return config, err
	}
	host, err := cosim.HostPreset(r.Host.Preset)
	if err != nil {
		return config, err
	}
	config.Host, config.Host.Stall = host, r.Host.Stalls
	config.Host.ReadLatency, config.RandomInit = cmp.Or(r.Host.Latency, host.ReadLatency), config.RandomInit || r.Host.RandomInit
	config.Seed, config.Link.Gbps, config.Link.Delay = r.Seed, cmp.Or(r.Link.Gbps, config.Link.Gbps), cmp.Or(r.Link.Delay, config.Link.Delay)
	config.Link.Faults = cosim.LinkFaults{Drop: r.Link.Drop, Duplicate: r.Link.Duplicate, Reorder: r.Link.Reorder, Corrupt: r.Link.Corrupt}
	config.Link.QueueBytes, config.NodeWires = cmp.Or(r.Link.Queue, config.Link.QueueBytes), map[int]cosim.Wire{}
	config.Link.PFC, config.Link.Pause, config.Link.ECN = r.Link.PFC, r.Link.Pause, r.Link.ECN
	config.IP, config.Link.VLAN = r.IP, r.Link.VLAN
	config.MessageMemory = config.MessageMemory || r.Host.Memory == "messages"
	config.FreeRunning, config.Observer = false, r.monitor.Observe

	params := cosim.Params{}
	maps.Copy(params, config.Params)
	maps.Copy(params, r.Params)
	config.Nodes, config.Params, config.NodeParams = len(r.AllNodes()), params, map[int]cosim.Params{}
	for i, node := range r.AllNodes() {
		config.NodeWires[i] = cosim.Wire{Gbps: node.Gbps, Delay: node.Delay}
		if len(node.Params) > 0 {
			config.NodeParams[i] = node.Params
		}
	}
	return config, nil
}

func (h *Host) driverConfig() driver.Config {
	s := h.Start
	return driver.Config{EventQueueSize: h.EventQueue, NoOverloadControl: h.NoOverloadControl, ReadLimit: h.ReadLimit, Start: driver.Start{
		MSN: s.MSN, SendIndex: s.SendIndex, RecvIndex: s.RecvIndex, SRQIndex: s.RecvIndex, CQIndex: s.CQIndex, EventIndex: s.CQIndex,
		KeyTag: s.KeyTag, Time: s.Time,
	}}
}

func (r *run) play(ctx context.Context) error {
	r.rig.Client.SetStallGrace(0) // no other goroutine can post
	if err := r.build(ctx); err != nil {
		return err
	}
	started := r.rig.Client.Now()
	for r.step = 0; r.step < len(r.Steps); r.step++ {
		err := cmp.Or(r.do(ctx, &r.Steps[r.step]), r.monitor.Err(), ctx.Err())
		if r.elapsed = r.rig.Client.Now() - started; err != nil {
			return err
		}
	}
	return r.finish(ctx)
}

// judge sorts what ended the run into a failed check and any other error.
func (r *run) judge(ctx context.Context, err error) (*Failure, error) {
	line := 0
	if r.step >= 0 && r.step < len(r.Steps) {
		line = r.Steps[r.step].Line
	}
	var failure *Failure
	var violation *monitor.Violation
	switch {
	case err != nil && ctx.Err() != nil:
		return nil, ctx.Err()
	case shortage.Is(err): // the machine's fault, whatever came of it
		return nil, err
	case errors.As(r.monitor.Err(), &violation): // the cause of whatever else went wrong
		failure = &Failure{Kind: violation.Rule, Text: violation.Error(), Time: violation.Time}
	case err == nil:
		return nil, nil
	case errors.As(err, &failure):
	case errors.Is(err, hca.ErrStalled):
		failure = failf(FailedStall, "%v", r.monitor.Explain(err))
	case errors.Is(err, client.ErrRTL), errors.Is(err, driver.ErrAdapter), errors.Is(err, driver.ErrCQFailed):
		failure = failf(FailedRTL, "%v", err)
	case r.rig == nil:
		return nil, err
	default: // the driver has refused what the scenario asks for
		return nil, r.errorf(line, "%v", err)
	}
	failure.File, failure.Step, failure.Line = r.File, r.step, line
	if failure.Time == 0 && r.rig != nil {
		failure.Time = r.rig.Server.Now()
	}
	return failure, nil
}

// close drops the adapters as they are. Closing each object in turn would cost
// simulated time, and may be beyond an adapter that has failed.
func (r *run) close() error {
	_ = r.rig.Client.Close() // the server's error is the one that counts
	if err := r.rig.Server.Close(); !errors.Is(err, client.ErrRTL) || shortage.Is(err) {
		return err
	}
	return nil
}
