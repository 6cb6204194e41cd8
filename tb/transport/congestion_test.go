package transport

import (
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/hca"
	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/internal/ethernet"
	"github.com/hcasim/hcasim/tb"
)

const tick = 1024 * time.Nanosecond

var cnp = roce.Frame{Opcode: roce.CNP, BECN: true, Payload: make([]byte, 16)}

// peerOn has a QP on an adapter that is set up for a link. The switch is not, so it passes the test's pause frames on.
func peerOn(t *testing.T, link hca.Link, service driver.QPType, changes ...func(*driver.Attr)) *peer {
	t.Helper()
	p := startPeer(t, nodeA, tb.WithDriver(driver.Config{Link: link}))
	p.newQP(service, changes...)
	return p
}

func (p *peer) marked(psn roce.PSN) roce.Frame {
	f := p.request(roce.WriteOnly, psn, 8, pattern(8))
	f.TOS = ethernet.CE
	return f
}

func (p *peer) rate() driver.Rate {
	p.t.Helper()
	rate, err := p.QP.Rate()
	require.NoError(p.t, err)
	return rate
}

func (p *peer) tune(change func(*driver.DCQCN)) {
	p.t.Helper()
	parameters, err := p.Device.DCQCN()
	require.NoError(p.t, err)
	change(&parameters)
	require.NoError(p.t, p.Device.SetDCQCN(parameters))
}

// notify sends a CNP, and waits until it has been acted on.
func (p *peer) notify() {
	p.t.Helper()
	require.NoError(p.t, p.far.Send(p.encode(cnp)))
	p.listen(2 * time.Microsecond)
}

func cnpsIn(frames []roce.Frame) []roce.Frame {
	return slices.DeleteFunc(frames, func(f roce.Frame) bool { return f.Opcode != roce.CNP })
}

func TestDCQCNStartsWithThePublishedParameters(t *testing.T) {
	p := newPeer(t, driver.RC)
	parameters, err := p.Device.DCQCN()
	require.NoError(t, err)
	assert.Equal(t, driver.DCQCN{
		CNPInterval: 49 * tick, CNPDSCP: 48, CNPPriority: 6, FirstAlpha: 1, LogGain: 8, AlphaPeriod: 54 * tick, MinMbps: 100,
		RoundTime: 54 * tick, RoundKiB: 9766, FastRounds: 5, AdditiveMbps: 40, HyperMbps: 400, IdleRounds: 32,
	}, parameters)
	parameters.RoundTime = time.Second
	require.ErrorContains(t, p.Device.SetDCQCN(parameters), "RoundTime is 1s")

	// It is off, though.
	assert.Equal(t, uint8(ethernet.NotECT), p.want(p.send(p.marked(firstPSN), cnp), "ACK 100")[0].TOS)
	assert.Zero(t, p.rate())
}

func TestAMarkDrawsOneCNPInEachInterval(t *testing.T) {
	p := peerOn(t, hca.Link{ECN: true}, driver.RC)
	assert.Equal(t, uint8(ethernet.ECT0), p.want(p.send(p.request(roce.WriteOnly, firstPSN, 0, nil)), "ACK 100")[0].TOS)
	var counts []int
	for i := range roce.PSN(7) {
		require.NoError(t, p.far.Send(p.encode(p.marked(firstPSN+1+i))))
		cnps := cnpsIn(p.listen(20 * time.Microsecond))
		if counts = append(counts, len(cnps)); i == 0 {
			require.Len(t, cnps, 1)
			assert.Equal(t, []any{uint32(peerQPN), uint8(48<<2 | ethernet.ECT0), true}, []any{cnps[0].DestQP, cnps[0].TOS, cnps[0].BECN})
		}
	}
	assert.Equal(t, []int{1, 0, 0, 1, 0, 0, 1}, counts)
	assert.Equal(t, []uint64{7, 3}, []uint64{p.counter(driver.RxMarked), p.counter(driver.TxCNPs)})
}

func TestOnlyTheQPsPeerCanCutItsRateOrDrawACNP(t *testing.T) {
	p := peerOn(t, hca.Link{ECN: true}, driver.RC)
	forged, mark := cnp, p.marked(firstPSN)
	forged.SrcIP, mark.SrcIP = p.far.Address.IP.Next(), p.far.Address.IP.Next()
	p.want(p.send(forged, mark))
	assert.Zero(t, p.rate())

	p.notify()
	assert.InDelta(t, 50e6, p.rate().Kbps, 1e5)
	require.NoError(t, p.QP.SetState(driver.Reset))
	p.want(p.send(cnp, p.marked(firstPSN)))
	p.connect()
	assert.Zero(t, p.rate(), "a new life starts at the full rate")
}

// The expected rates follow the paper's equations 1 to 4.
func TestRateFallsAndRecoversByTheBook(t *testing.T) {
	const round, g = 64 * tick, 1.0 / 4
	p := peerOn(t, hca.Link{ECN: true}, driver.UC)
	p.tune(func(d *driver.DCQCN) {
		d.FirstAlpha, d.LogGain, d.AlphaPeriod, d.RoundTime, d.FastRounds, d.AdditiveMbps = 0.5, 2, round, round, 2, 1000
	})
	rate, target, alpha := 100e6, 0.0, 0.5
	check := func(when string) {
		t.Helper()
		got := p.rate()
		assert.InEpsilon(t, rate, got.Kbps, 0.002, when)
		assert.InEpsilon(t, target, got.TargetKbps, 0.002, when)
		assert.InDelta(t, alpha, got.Alpha, 0.001, when)
	}
	// An idle QP is visited at multiples of 32 ticks, so its rounds end at those.
	p.listen(round - p.Sim.Client.Now()%round + 4*tick)
	for range 3 {
		p.notify()
		rate, target, alpha = rate*(1-alpha/2), rate, (1-g)*alpha+g
		check("after a CNP")
	}
	p.listen(round - p.Sim.Client.Now()%round + 40*tick)
	for i := range 5 {
		if i >= 2 {
			target += 1e6
		}
		rate, alpha = (rate+target)/2, (1-g)*alpha
		check("after a round")
		p.listen(round - (p.Sim.Client.Now()-40*tick)%round)
	}
	p.listen(32 * round)
	assert.Zero(t, p.rate(), "an idle QP is let go")
	assert.EqualValues(t, 3, p.counter(driver.RxCNPs))
}

func TestTheByteCounterAndHyperIncreaseReachTheFullRate(t *testing.T) {
	p := peerOn(t, hca.Link{ECN: true}, driver.UC)
	p.tune(func(d *driver.DCQCN) {
		d.MinMbps, d.RoundTime, d.RoundKiB, d.FastRounds, d.HyperMbps, d.IdleRounds = 20_000, 4*time.Millisecond, 16, 1, 30_000, 0
	})
	for range 4 {
		p.notify()
	}
	require.Equal(t, driver.Rate{Kbps: 20e6, TargetKbps: 20e6, Alpha: 1}, p.rate(), "cuts stop at the least rate")
	write := driver.SendWR{Op: driver.Write, Local: p.region.SGEs()}
	p.post(write)
	p.post(write)
	assert.Equal(t, 20_040_000, p.rate().TargetKbps, "one round of fast recovery, and one of additive increase")
	p.tune(func(d *driver.DCQCN) { d.RoundTime = 32 * tick })
	p.listen(40 * 32 * tick)
	assert.Zero(t, p.rate())
}

// streamGbps has a post 4 KiB packets, or read them from b, and returns the rate that a rate limit counts.
func streamGbps(t *testing.T, a, b *tb.End, op driver.Op, packets int) float64 {
	t.Helper()
	const size, overhead = 4096, 82
	wr := driver.SendWR{Op: op, Local: a.Buffer(pattern(packets * size)).SGEs(), Remote: b.Buffer(filled(packets * size)).Remote()}
	began := a.Sim.Client.Now()
	require.NoError(t, a.QP.PostSend(wr))
	wantSuccesses(t, a.SendCQ, 1)
	return 8 * float64(packets*(size+overhead)) / float64(a.Sim.Client.Now()-began)
}

func TestARateLimitHoldsRequestsAndResponses(t *testing.T) {
	// The timeout is shorter than 16 packets take at the lowest rates.
	a, b := tb.ConnectedPair(t, tb.WithAttr(func(a *driver.Attr) { a.PathMTU, a.Timeout = 4096, 12 }))
	for _, c := range []struct {
		op         driver.Op
		kbps, size int
	}{{driver.Write, 20_000, 100}, {driver.Write, 1e6, 100}, {driver.Write, 60e6, 400}, {driver.Read, 2e6, 200}, {driver.Read, 50e6, 400}} {
		limited := map[driver.Op]*tb.End{driver.Write: a, driver.Read: b}[c.op]
		require.NoError(t, limited.QP.SetRateLimit(driver.RateLimit{Kbps: c.kbps}))
		assert.InEpsilon(t, float64(c.kbps)/1e6, streamGbps(t, a, b, c.op, c.size), 0.025, "%v at %d kb/s", c.op, c.kbps)
		require.NoError(t, limited.QP.SetRateLimit(driver.RateLimit{}))
	}
	assert.Greater(t, streamGbps(t, a, b, driver.Write, 100), 85.0)
	assert.Zero(t, counterOf(t, a.Node, driver.ResentPackets))
}

func TestALimitedQPSavesUpItsBurstAndHoldsUpNoOther(t *testing.T) {
	a, b := tb.ConnectedPair(t, tb.WithAttr(func(a *driver.Attr) { a.PathMTU = 4096 }))
	require.NoError(t, a.QP.SetRateLimit(driver.RateLimit{Kbps: 1e6, Burst: 128 << 10}))
	require.NoError(t, a.Device.Sleep(t.Context(), 10*time.Millisecond))
	assert.Greater(t, streamGbps(t, a, b, driver.Write, 30), 50.0)
	assert.Less(t, streamGbps(t, a, b, driver.Write, 30), 1.15, "it has saved no more than the burst")

	require.NoError(t, a.QP.PostSend(driver.SendWR{Op: driver.Write, Local: a.Buffer(pattern(1 << 20)).SGEs(), Remote: b.Buffer(filled(1 << 20)).Remote()}))
	c, d := a.Sim.Connect(0, 1)
	assert.Greater(t, streamGbps(t, c, d, driver.Write, 100), 85.0)

	// It is in debt now.
	require.NoError(t, a.QP.SetState(driver.Reset))
	require.NoError(t, b.QP.SetState(driver.Reset))
	require.ErrorIs(t, a.QP.SetRateLimit(driver.RateLimit{Kbps: 1e6}), driver.ErrInvalid)
	a.Connect(b)
	assert.Greater(t, streamGbps(t, a, b, driver.Write, 100), 85.0)
	for _, bad := range []driver.RateLimit{{Kbps: 124}, {Kbps: -1}, {Kbps: math.MaxInt32}, {Kbps: 1000, Burst: 1 << 20}} {
		require.ErrorIs(t, a.QP.SetRateLimit(bad), driver.ErrInvalid)
	}
}

// Small packets come faster than the limiter can charge them, and a round of visits takes several ticks.
func TestManyLimitedQPsEachGetTheirRate(t *testing.T) {
	const qps, messages, size, kbps = 64, 48, 8, 100_000
	s := tb.Start(t, tb.WithAttr(func(a *driver.Attr) { a.MaxRdAtomic = 6 })) // within the adapter's read_limit
	local, remote := s.Nodes[0].Buffer(filled(size)), s.Nodes[1].Buffer(pattern(size))
	var ends []*tb.End
	for i := range qps {
		a, b := s.Connect(0, 1)
		require.NoError(t, [...]*tb.End{a, b}[i%2].QP.SetRateLimit(driver.RateLimit{Kbps: kbps, Burst: 8 * (size + 82)}))
		ends = append(ends, a)
	}
	require.NoError(t, s.Client.Sleep(t.Context(), 100*time.Microsecond)) // for the last to save up its burst
	began := s.Client.Now()
	for i, a := range ends {
		wrs := make([]driver.SendWR, messages)
		for n := range wrs {
			wrs[n] = driver.SendWR{ID: uint64(n), Op: [...]driver.Op{driver.Write, driver.Read}[i%2], Local: local.SGEs(), Remote: remote.Remote()}
		}
		require.NoError(t, a.QP.PostSend(wrs...))
	}
	for _, a := range ends {
		wantSuccesses(t, a.SendCQ, messages)
	}
	// The burst and one packet more leave at once. Posting to all QPs takes 15 µs.
	assert.InEpsilon(t, (messages-9)*(size+82)*8*time.Millisecond/kbps+15*time.Microsecond, s.Client.Now()-began, 0.05)
}

func TestASoftResetEndsPausesAndLimits(t *testing.T) {
	s := newScript(`link: {pfc: true, ecn: true, queue: 65536}
nodes: [a, {name: b, gbps: 25}]
qp: {type: uc, mtu: 4096}
qps: [{name: a, node: a, peer: b, rate_limit: 90000000}, {name: b, node: b}, {name: c, node: a, peer: d}, {name: d, node: b}]`)
	s.do("node: b, stall: write_address, delay: 60us").do("node: a, post: write, size: 900000").do("wait: 50us")
	s.do("node: a, command: restart, within: 100us").do("node: b, command: restart, within: 100us").do("wait: 400us").do("qp: c, modify: create")
	s.transfer("c", "d", "send", "size: 50000", "size: 50000")
	s.play(t)
}

// slowReceiver has b's link and b's memory both too slow for what a sends.
func slowReceiver(t *testing.T, config cosim.Config) (a, b *tb.End) {
	t.Helper()
	config.NodeWires = map[int]cosim.Wire{1: {Gbps: 50}}
	a, b = tb.ConnectedPair(t, tb.WithSim(config), tb.WithAttr(func(a *driver.Attr) { a.PathMTU = 4096 }))
	require.NoError(t, a.Sim.Server.AddStall(cosim.Stall{Node: 1, Channel: cosim.WriteAddress, Duration: 40 * time.Microsecond}))
	streamGbps(t, a, b, driver.Write, 100)
	return a, b
}

func TestTsharkKnowsCNPsAndPauseFrames(t *testing.T) {
	for want, config := range map[string]cosim.Config{
		"Class Based Flow Control": {Link: cosim.Link{PFC: true, ECN: true, QueueBytes: 64 << 10, VLAN: 5}, IP: 6},
		"Pause":                    {Link: cosim.Link{Pause: true, ECN: true, QueueBytes: 64 << 10}},
	} {
		file, err := os.Create(filepath.Join(t.TempDir(), "frames.pcap"))
		require.NoError(t, err)
		config.Pcap = file
		t.Run(want, func(t *testing.T) {
			a, b := slowReceiver(t, config)
			assert.Zero(t, counterOf(t, a.Node, driver.ResentPackets))
			assert.Positive(t, counterOf(t, a.Node, driver.RxCNPs))
			assert.Positive(t, counterOf(t, a.Node, driver.RxPauses))
			assert.Positive(t, counterOf(t, b.Node, driver.TxPauses))
		})
		require.NoError(t, file.Close())
		output, err := exec.CommandContext(t.Context(), "tshark", "-n", "-r", file.Name(), "-T", "fields",
			"-o", "ip.check_checksum:TRUE", "-o", "udp.ignore_ipv6_zero_checksum:TRUE",
			"-e", "eth.src", "-e", "infiniband.bth.opcode", "-e", "_ws.col.Info", "-e", "_ws.expert.message", "-e", "_ws.malformed").Output()
		require.NoError(t, err, "make test installs tshark")
		for line := range strings.Lines(string(output)) {
			require.True(t, strings.HasSuffix(line, "\t\t\n"), "tshark complains: %s", line)
		}
		for _, frame := range []string{`02:00:00:00:00:02\t129\t`, `02:00:00:00:00:02\t\t.*` + want, `02:00:00:00:ff:00\t\t.*` + want} {
			assert.Regexp(t, frame, string(output))
		}
	}
}

func TestSkippingIdleCyclesChangesNoPauseAndNoRate(t *testing.T) {
	var frames [2][]cosim.Event
	for i := range frames {
		a, b := slowReceiver(t, cosim.Config{
			Link: cosim.Link{PFC: true, ECN: true, QueueBytes: 64 << 10}, NoSkip: i == 1, RandomInit: true,
			Observer: func(e *cosim.Event) {
				if e.Kind == cosim.FrameSent {
					frames[i] = append(frames[i], cosim.Event{Port: e.Port, Time: e.Time, Length: e.Length})
				}
			},
		})
		require.NoError(t, a.Device.Sleep(t.Context(), 100*time.Microsecond))
		streamGbps(t, a, b, driver.Write, 10)
	}
	assert.Equal(t, frames[0], frames[1])
}
