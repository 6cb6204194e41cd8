package cosim

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/hcasim/hcasim/cosim/internal/agenda"
	"github.com/hcasim/hcasim/cosim/internal/clock"
	"github.com/hcasim/hcasim/cosim/internal/fabric"
	"github.com/hcasim/hcasim/cosim/internal/host"
	"github.com/hcasim/hcasim/cosim/internal/hostmem"
	"github.com/hcasim/hcasim/cosim/internal/model"
	"github.com/hcasim/hcasim/cosim/internal/watchdog"
)

const maxStrays = 64

// machine is all that is simulated: adapters, hosts and switch. It knows nothing of clients.
//
// It moves time in windows. Whatever an adapter does takes at least lookahead
// cycles to reach a host or another adapter, so within a window each runs by
// itself, and all that can wake a program is known before the window starts.
type machine struct {
	clock clock.MHz
	// In cycles: the way to or from a host, and the longest window.
	oneWay, lookahead uint64
	noSkip            bool
	log               io.Writer

	// now is the first cycle that has not been simulated. published is its time, for any goroutine.
	now       uint64
	published atomic.Int64

	adapters *model.Adapters
	hosts    *host.Hosts
	fabric   *fabric.Switch
	watchdog *watchdog.Watchdog
	// toOutside has the frames that have left the switch for an outside port.
	toOutside agenda.Agenda[fabric.Delivery]

	nodes   []nodeCounts
	strays  []StrayAccess
	trace   tracer
	capture *fabric.Capture
	news    news
}

type nodeCounts struct {
	NodeStats
	// posted counts the register writes on their way.
	posted int
}

// news is what a window has brought for programs. It is valid until the next one.
type news struct {
	arrivals []*host.Arrival
	frames   []fabric.Delivery
}

func newMachine(ctx context.Context, config Config, remote host.Remote) (m *machine, err error) {
	mhz := clock.MHz(config.ClockMHz)
	m = &machine{
		clock: mhz, oneWay: mhz.Cycles((config.Host.ReadLatency + 1) / 2), noSkip: config.NoSkip, log: config.Log,
		watchdog: watchdog.New(config.Patience), nodes: make([]nodeCounts, config.Nodes),
		trace: tracer{observer: config.Observer, clock: mhz},
	}
	readLatency, network := max(mhz.Cycles(config.Host.ReadLatency), m.oneWay+1), config.fabric()
	m.lookahead = min(m.oneWay, readLatency-m.oneWay, network.Wire.Delay)
	for _, wire := range network.Wires {
		m.lookahead = min(m.lookahead, wire.Delay)
	}

	if m.adapters, err = openModels(ctx, config); err != nil {
		return nil, err
	}
	if m.capture, err = fabric.NewCapture(config.Pcap); err != nil {
		return nil, errors.Join(err, m.adapters.Close())
	}
	hosts := host.Config{
		OneWay: m.oneWay, ReadLatency: readLatency, Late: config.Host.Stall, Seed: config.Seed, Remote: remote, Stray: m.reportStray,
	}
	for node := range config.Nodes {
		hosts.BeatBytes = append(hosts.BeatBytes, m.adapters.BeatBytes(node))
	}
	m.hosts = host.New(hosts)
	m.fabric = fabric.New(network)
	m.fabric.SetChances(fabric.Chances(config.Link.Faults))
	return m, nil
}

func (m *machine) close() error {
	m.trace.flush()
	return errors.Join(m.capture.Finish(), m.adapters.Close())
}

func (m *machine) time() time.Duration { return m.clock.Time(m.now) }

func (m *machine) setNow(cycle uint64) {
	m.now = cycle
	m.published.Store(int64(m.time()))
}

func (m *machine) reportStray(node int, cycle, address uint64, write bool) {
	if len(m.strays) < maxStrays {
		stray := StrayAccess{Node: node, Time: m.clock.Time(cycle), Address: address, Write: write}
		m.strays = append(m.strays, stray)
		fmt.Fprintln(m.log, stray)
	}
}

// powerOn resets an adapter and plugs it in.
func (m *machine) powerOn(node int) {
	m.adapters.Push(model.Record{Kind: model.PowerOn, Node: uint8(node), Cycle: m.now}, nil)
	m.fabric.PlugAdapter(node, m.adapters.BeatBytes(node))
	m.trace.add(m.now, Event{Kind: Attached, Port: node})
}

// powerOff loses all that is on its way to or from an adapter, and returns its mappings.
func (m *machine) powerOff(node int) []hostmem.Mapping {
	m.adapters.Push(model.Record{Kind: model.PowerOff, Node: uint8(node), Cycle: m.now}, nil)
	m.fabric.Unplug(node, m.now)
	m.hosts.Forget(node)
	m.nodes[node].posted = 0
	m.trace.add(m.now, Event{Kind: Detached, Port: node})
	return m.hosts.Mappings(node).Clear()
}

func (m *machine) mapMemory(node int, mapping hostmem.Mapping) error {
	err := m.hosts.Mappings(node).Add(mapping)
	if err == nil {
		m.trace.addMapping(m.now, Mapped, node, mapping)
	}
	return err
}

func (m *machine) unmapMemory(node int, address uint64) (hostmem.Mapping, error) {
	mapping, err := m.hosts.Mappings(node).Remove(address)
	if err == nil {
		m.trace.addMapping(m.now, Unmapped, node, mapping)
	}
	return mapping, err
}

// writeRegister posts a write, and returns how many are now on their way.
func (m *machine) writeRegister(node int, offset uint32, value uint64) int {
	m.adapters.Push(model.Record{
		Kind: model.RegisterWrite, Node: uint8(node), Cycle: m.now + m.oneWay, Start: m.now, Address: uint64(offset), Value: value,
	}, nil)
	m.watchdog.Progressed()
	m.nodes[node].posted++
	return m.nodes[node].posted
}

// readRegister starts a read, whose value arrives with this serial.
func (m *machine) readRegister(node int, offset uint32, serial uint64) {
	m.adapters.Push(model.Record{
		Kind: model.RegisterRead, Node: uint8(node), Cycle: m.now + m.oneWay, Start: m.now, Address: uint64(offset), Serial: serial,
	}, nil)
}

func (m *machine) stall(stall Stall) {
	until := m.now + m.clock.Cycles(stall.Duration)
	m.adapters.Push(model.Record{Kind: model.Hold, Node: uint8(stall.Node), Cycle: m.now, ID: channels[stall.Channel].id, Value: until}, nil)
	m.watchdog.Excuse(until)
	m.trace.add(m.now, Event{Kind: Stalled, Port: stall.Node, ID: int(stall.Channel), Value: uint64(m.clock.Time(until) - m.time())})
}

func (m *machine) sendFromOutside(port int, frame []byte) {
	m.fabric.Offer(port, m.now, frame)
	m.watchdog.Progressed()
}

func (m *machine) unplugOutside(port int) {
	m.fabric.Unplug(port, m.now)
	m.toOutside.Remove(func(frame fabric.Delivery) bool { return frame.Port == port })
}

// next returns the first cycle in which anything happens without a program's doing.
func (m *machine) next() uint64 {
	return min(m.adapters.Next(), m.hosts.Next(), m.fabric.Next(), m.toOutside.Next())
}

// window simulates from now, through the idle cycles before start, to a little
// after it. It ends with the first cycle that has news, and before deadline at the latest.
func (m *machine) window(start, deadline uint64) (news, error) {
	// With NoSkip, an idle stretch must not keep letters waiting.
	const longestStretch = 4096
	end := min(start+m.lookahead, deadline)
	if m.noSkip && start > m.now+longestStretch {
		end = m.now + longestStretch
	}
	end = min(end-1, m.toOutside.Next()) + 1
	m.news.arrivals, end = m.hosts.Advance(end)
	m.answerBursts(model.WriteIssued)
	m.deliverOutside(end)

	outputs, busy, failure := m.adapters.Run(end)
	m.hosts.Complete()
	m.answerBursts(model.ReadIssued)
	m.watchdog.Worked(busy, end)
	for _, output := range outputs {
		m.react(output)
	}
	m.switchFrames(end)
	m.setNow(end)
	return m.news, failure
}

// answerBursts answers the reads or the writes that have reached a host in this window.
func (m *machine) answerBursts(kind model.Kind) {
	for _, burst := range m.news.arrivals {
		if burst.Kind != kind {
			continue
		}
		m.adapters.Push(m.hosts.Answer(burst))
		if kind == model.WriteIssued {
			m.trace.addRecord(WriteLanded, &burst.Record, burst.Data)
			if burst.Flags&model.Failed == 0 {
				m.watchdog.Progressed()
			}
		}
	}
}

func (m *machine) deliverOutside(end uint64) {
	m.news.frames = m.news.frames[:0]
	for m.toOutside.Next() < end {
		frame := m.toOutside.Pop()
		m.news.frames = append(m.news.frames, frame)
		m.trace.add(frame.Cycle, Event{Kind: FrameDelivered, Port: frame.Port, Serial: frame.Serial, Length: len(frame.Data), Data: frame.Data})
	}
}

// react passes on what crossed a port of an adapter.
func (m *machine) react(out model.Output) {
	counts := &m.nodes[out.Node]
	switch out.Kind {
	case model.RegisterWrite:
		counts.posted--
		counts.RegisterWrites++
		m.trace.addRecord(RegisterWrite, out.Record, nil)
	case model.RegisterRead:
		m.hosts.Send(out.Record)
		m.trace.addRecord(RegisterRead, out.Record, nil)
	case model.ReadIssued:
		counts.DMAReads++
		m.watchdog.Excuse(m.hosts.Issue(*out.Record, nil))
		m.trace.addRecord(ReadIssued, out.Record, nil)
	case model.ReadData:
		m.trace.addRecord(ReadDone, out.Record, out.Data)
	case model.WriteIssued:
		counts.DMAWrites++
		m.watchdog.Excuse(m.hosts.Issue(*out.Record, out.Data))
		m.trace.addRecord(WriteIssued, out.Record, out.Data)
	case model.WriteResponse:
		m.trace.addRecord(WriteAnswered, out.Record, nil)
	case model.FrameOut:
		counts.FramesSent++
		m.fabric.Accept(int(out.Node), out.Cycle, out.Start, out.Data)
	case model.FrameIn:
		counts.FramesReceived++
		m.trace.addRecord(FrameDelivered, out.Record, out.Data)
	case model.Interrupt:
		m.hosts.Send(out.Record)
		m.trace.add(out.Cycle, Event{Kind: Interrupt, Port: int(out.Node), Value: out.Value})
	case model.Settled:
		m.trace.add(out.Cycle, Event{Kind: Settled, Port: int(out.Node)})
	}
}

func (m *machine) switchFrames(end uint64) {
	sent, deliveries := m.fabric.Advance(end)
	for i := range sent {
		frame := &sent[i]
		m.capture.Add(frame)
		m.watchdog.SawFrame(frame.Data)
		m.watchdog.Excuse(frame.Cycle + frame.Held)
		m.trace.add(frame.Cycle, Event{
			Kind: FrameSent, Port: frame.Port, Start: time.Duration(frame.Start / 1000), Serial: frame.Serial,
			Length: len(frame.Data), Data: frame.Data, Fault: Fault(frame.Fault),
		})
	}
	m.fabric.Depths(end, func(depth fabric.Depth) {
		m.trace.add(depth.Cycle, Event{Kind: QueueDepth, Port: depth.Port, Length: depth.Bytes})
	})
	for _, frame := range deliveries {
		if frame.Own {
			m.capture.Add(&fabric.Sent{Start: frame.Start, Data: frame.Data})
		}
		if frame.Port >= MaxNodes {
			frame.Data = bytes.Clone(frame.Data)
			m.toOutside.Add(frame.Cycle, frame)
			continue
		}
		m.adapters.Push(model.Record{
			Kind: model.FrameIn, Node: uint8(frame.Port), Cycle: frame.Cycle, Serial: frame.Serial, Length: uint32(len(frame.Data)),
		}, frame.Data)
	}
}
