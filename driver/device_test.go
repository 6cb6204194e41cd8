package driver_test

import (
	"io"
	"maps"
	"net/netip"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/cosim/client"
	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/hca"
	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb"
)

func TestQuery(t *testing.T) {
	sim := tb.Start(t)
	assert.Equal(t, driver.DeviceAttr{
		Immediate: true, Management: true, Flush: true, EarlyResend: true, Resize: true, Congestion: true, DataWidth: 512,
		MaxQPs: 1024, MaxCQs: 2047, MaxSRQs: 1024, MaxMRs: 4096, MaxPDs: 65536, MaxCompCounters: 255, MaxMWs: 512,
		MaxDepth: 16384, MaxCQSize: 262144, MaxSGEs: 32, MaxRdAtomic: 16, MaxAddresses: 8, MaxMessage: 1 << 30, MaxMTU: 4096,
		MaxInline: map[driver.QPType]int{driver.RC: 992, driver.UC: 992, driver.UD: 992},
	}, sim.Nodes[0].Device.Query())
	assert.Equal(t, driver.Address{IP: netip.MustParseAddr("192.0.2.2"), MAC: [6]byte{2, 0, 0, 0, 0, 2}, HopLimit: 64},
		sim.Nodes[1].Device.Address())
}

func TestCompletionsCarryTheAdaptersClock(t *testing.T) {
	a, _ := tb.ConnectedPair(t)
	sleep(t, a, time.Second)
	before := must(a.Device.Now())
	post(t, a, driver.SendWR{Op: driver.Write})
	wc := succeed(t, a.SendCQ, 0)
	assert.Greater(t, before, time.Second)
	assert.Greater(t, wc.Time, before+time.Microsecond, "the link alone takes 1 µs there and back")
	assert.Less(t, wc.Time, must(a.Device.Now()))
}

// ledger is a real bus that keeps account of what the driver holds.
type ledger struct {
	hca.Bus
	allocated, mapped int
	closed            bool
	// registers replace the adapter's.
	registers map[uint32]uint64
	// allocsLeft, if above 0, counts down to an allocation that fails.
	allocsLeft int
}

func (l *ledger) ReadRegister(offset uint32) (uint64, error) {
	if word, ok := l.registers[offset]; ok {
		return word, nil
	}
	return l.Bus.ReadRegister(offset)
}

// hideCapabilities has the adapter announce none.
func (l *ledger) hideCapabilities() {
	l.registers = map[uint32]uint64{layout.RegIdentity: layout.Identity{Magic: layout.Magic, Version: layout.InterfaceVersion}.Word()}
}

func (l *ledger) Alloc(size int, use hca.Use) ([]byte, uint64, error) {
	if l.allocsLeft--; l.allocsLeft == 0 {
		return nil, 0, syscall.ENOMEM
	}
	l.allocated++
	return l.Bus.Alloc(size, use)
}

func (l *ledger) Free(address uint64) error         { l.allocated--; return l.Bus.Free(address) }
func (l *ledger) Map(memory []byte) (uint64, error) { l.mapped++; return l.Bus.Map(memory) }
func (l *ledger) Unmap(address uint64) error        { l.mapped--; return l.Bus.Unmap(address) }
func (l *ledger) Close() error                      { l.closed = true; return l.Bus.Close() }

// takeOver frees a node's adapter and returns a new bus to it.
func takeOver(t *testing.T, node *tb.Node) *ledger {
	t.Helper()
	require.NoError(t, node.Device.Close())
	return &ledger{Bus: must(node.Sim.Client.Attach(node.Index))}
}

func open(t *testing.T, bus hca.Bus) *driver.Device {
	t.Helper()
	device, err := driver.Open(bus, driver.Config{Address: driver.Address{IP: client.IP(0)}})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, device.Close()) })
	return device
}

func TestOpenRefuses(t *testing.T) {
	node := tb.Start(t).Nodes[0]
	for _, c := range []struct {
		ip        netip.Addr
		registers map[uint32]uint64
		kind      error
		text      string
	}{
		{netip.Addr{}, nil, driver.ErrInvalid, "needs an IPv4 address"},
		{netip.MustParseAddr("ff02::1"), nil, driver.ErrInvalid, "ff02::1"},
		{client.IP(0), map[uint32]uint64{layout.RegIdentity: 0xbad}, driver.ErrAdapter, "its identity is 0xbad"},
		{client.IP(0), map[uint32]uint64{layout.RegIdentity: layout.Identity{Magic: layout.Magic, Version: 99}.Word()}, driver.ErrAdapter, "version 99"},
		{client.IP(0), map[uint32]uint64{layout.RegSizes: 0}, driver.ErrAdapter, "it reports 0 QPs"},
		{client.IP(0), map[uint32]uint64{layout.RegMWSizes: 0}, driver.ErrAdapter, "it announces memory windows"},
	} {
		bus := takeOver(t, node)
		bus.registers = c.registers
		_, err := driver.Open(bus, driver.Config{Address: driver.Address{IP: c.ip}})
		assert.ErrorIs(t, err, c.kind)
		assert.ErrorContains(t, err, c.text)
		assert.True(t, bus.closed)
	}
}

func TestCloseReleasesEverything(t *testing.T) {
	sim := tb.Start(t)
	bus := takeOver(t, sim.Nodes[0])
	device := open(t, bus)
	pd, cq := must(device.AllocPD()), must(device.CreateCQ(64))
	srq, ah := must(pd.CreateSRQ(driver.SRQConfig{})), must(pd.CreateAH(sim.Nodes[1].Device.Address()))
	own, shared := must(pd.CreateQP(driver.QPConfig{SendCQ: cq, RecvCQ: cq})), must(pd.CreateQP(driver.QPConfig{SendCQ: cq, RecvCQ: cq, SRQ: srq}))
	src, dst := must(pd.Register(random(1<<16, 1), 0)), must(pd.Alloc(1<<16, driver.AccessAll))
	require.NoError(t, driver.Connect(own, shared, driver.DefaultAttr()))
	require.NoError(t, srq.PostRecv(driver.RecvWR{Local: dst.SGEs()}))
	require.NoError(t, own.PostSend(driver.SendWR{Local: src.SGEs()}))
	require.NoError(t, device.Sleep(t.Context(), 3*time.Microsecond))
	require.Equal(t, 1, bus.mapped)

	require.NoError(t, device.Close())
	assert.Zero(t, bus.allocated)
	assert.Zero(t, bus.mapped)
	assert.True(t, bus.closed)

	for _, object := range []io.Closer{own, shared, srq, src, dst, ah, cq, pd, device} {
		assert.NoError(t, object.Close())
	}
	assert.Zero(t, own.SendRoom())
	for i, err := range []error{
		own.PostSend(driver.SendWR{}), own.PostRecv(driver.RecvWR{}), own.SetState(driver.Reset), own.Connect(shared.Endpoint(), driver.DefaultAttr()),
		errOf(own.Query()), errOf(own.Report()), own.WaitSendRoom(t.Context(), 1),
		srq.PostRecv(driver.RecvWR{}), srq.SetLimit(1),
		errOf(cq.Poll(make([]driver.WC, 1))), errOf(cq.Wait(t.Context())), cq.Arm(false), cq.WaitEvent(t.Context()),
		errOf(pd.Register(zeros(1), 0)), errOf(pd.CreateSRQ(driver.SRQConfig{})), errOf(pd.CreateAH(device.Address())), errOf(pd.CreateQP(own.Config())),
		errOf(device.AllocPD()), errOf(device.CreateCQ(1)), errOf(device.Now()), errOf(device.Counters()),
		errOf(device.WaitEvent(t.Context())), device.Sync(), device.Sleep(t.Context(), 1),
	} {
		assert.ErrorIs(t, err, driver.ErrClosed, "call %d", i)
	}
}

func errOf[T any](_ T, err error) error { return err }

// Reports, case 7.
func TestFailedCreationLeaksNothing(t *testing.T) {
	bus := takeOver(t, tb.Start(t).Nodes[0])
	device := open(t, bus)
	pd, cq := must(device.AllocPD()), must(device.CreateCQ(1))
	before := bus.allocated
	for range device.Query().MaxQPs + 1 {
		_, err := pd.CreateQP(driver.QPConfig{SendCQ: cq, RecvCQ: cq, MaxInline: 993})
		require.ErrorIs(t, err, syscall.EINVAL)
	}
	for _, failing := range []int{1, 2} {
		bus.allocsLeft = failing
		_, err := pd.CreateQP(driver.QPConfig{SendCQ: cq, RecvCQ: cq})
		require.ErrorIs(t, err, syscall.ENOMEM)
	}
	assert.Equal(t, before, bus.allocated)
	assert.Empty(t, device.QPs())
	assert.NoError(t, cq.Close())
	assert.NoError(t, pd.Close())
}

func TestObjectsInUseStayOpen(t *testing.T) {
	node := tb.Start(t).Nodes[0]
	pd, cq := must(node.Device.AllocPD()), must(node.Device.CreateCQ(4))
	srq, mr, ah := must(pd.CreateSRQ(driver.SRQConfig{})), must(pd.Alloc(1, 0)), must(pd.CreateAH(node.Device.Address()))
	qp := must(pd.CreateQP(driver.QPConfig{SendCQ: cq, RecvCQ: cq, SRQ: srq}))
	assert.ErrorIs(t, cq.Close(), syscall.EBUSY)
	assert.ErrorIs(t, srq.Close(), driver.ErrBusy)
	for _, object := range []io.Closer{qp, srq, mr, ah} {
		require.ErrorIs(t, pd.Close(), driver.ErrBusy)
		require.NoError(t, object.Close())
		require.NoError(t, object.Close())
	}
	assert.NoError(t, cq.Close())
	assert.NoError(t, pd.Close())
	assert.ErrorIs(t, errOf(pd.Alloc(1, 0)), driver.ErrClosed)
	assert.ErrorIs(t, errOf(node.PD.CreateQP(driver.QPConfig{SendCQ: cq, RecvCQ: cq})), driver.ErrClosed)
}

func TestCreationRefusesWhatIsBeyondTheLimits(t *testing.T) {
	sim := tb.Start(t)
	node := sim.Nodes[0]
	cq, foreign := must(node.Device.CreateCQ(1)), must(sim.Nodes[1].Device.CreateCQ(1))
	qp := func(config driver.QPConfig) error {
		config.SendCQ = cq
		if config.RecvCQ == nil {
			config.RecvCQ = cq
		}
		return errOf(node.PD.CreateQP(config))
	}
	for text, err := range map[string]error{
		"size is 0; it must be from 1 to 262144":   errOf(node.Device.CreateCQ(0)),
		"size is 262145":                           errOf(node.Device.CreateCQ(262145)),
		"needs a SendCQ and a RecvCQ":              errOf(node.PD.CreateQP(driver.QPConfig{SendCQ: cq})),
		"its own device":                           qp(driver.QPConfig{RecvCQ: foreign}),
		"QP type 2":                                qp(driver.QPConfig{Type: 2}),
		"send depth is 16385":                      qp(driver.QPConfig{SendDepth: 16385}),
		"receive depth is -1":                      qp(driver.QPConfig{RecvDepth: -1}),
		"send SGE count is 33; it must be from 0 ": qp(driver.QPConfig{SendSGEs: 33}),
		"receive SGE count is 33":                  qp(driver.QPConfig{RecvSGEs: 33}),
		"datagram MTU is 1500":                     qp(driver.QPConfig{Type: driver.UD, DatagramMTU: 1500}),
		"no Target options":                        qp(driver.QPConfig{Type: driver.UD, Target: driver.Target{CountWrites: true}}),
		"SRQ's depth is 16385":                     errOf(node.PD.CreateSRQ(driver.SRQConfig{Depth: 16385})),
		"SRQ's SGE count is 33":                    errOf(node.PD.CreateSRQ(driver.SRQConfig{SGEs: 33})),
		"needs AccessLocalWrite":                   errOf(node.PD.Register(zeros(8), driver.AccessRemoteWrite)),
		"flags 0x200 are unknown":                  errOf(node.PD.Register(zeros(8), 0x200)),
		"end of the address space":                 errOf(node.PD.RegisterAt(zeros(8), 1<<64-4, 0)),
		"aligned as the memory is":                 errOf(node.PD.RegisterAt(node.Buffer(zeros(8)).Bytes(), 4, driver.AccessAll)),
		"region's size is -1":                      errOf(node.PD.Alloc(-1, 0)),
		"needs an IPv4 address":                    errOf(node.PD.CreateAH(driver.Address{})),
		"counter's number is 200":                  errOf(node.Device.Counter(200)),
	} {
		assert.ErrorIs(t, err, driver.ErrInvalid, text)
		assert.ErrorContains(t, err, text)
	}
}

func TestEveryQPCanBeCreatedAndOneMoreCannot(t *testing.T) {
	a, b := tb.ConnectedPair(t, tb.WithQP(driver.QPConfig{SendDepth: 4, RecvDepth: 4}))
	last := *a
	for range a.Device.Query().MaxQPs - 1 {
		last.QP = must(a.PD.CreateQP(a.QP.Config()))
	}
	_, err := a.PD.CreateQP(a.QP.Config())
	require.ErrorIs(t, err, driver.ErrExhausted)
	require.ErrorContains(t, err, "all 1024 QPs")
	reconnect(t, &last, b)
	exchange(t, &last, b)

	number := a.QP.Number()
	require.NoError(t, a.QP.Close())
	a.QP = must(a.PD.CreateQP(last.QP.Config()))
	assert.Equal(t, number, a.QP.Number())
	reconnect(t, a, b)
	exchange(t, b, a)
}

func TestACommandThatNeverEndsIsGivenUp(t *testing.T) {
	sim := tb.Start(t, tb.WithoutMonitors())
	bus := takeOver(t, sim.Nodes[0])
	device := must(driver.Open(bus, driver.Config{Address: driver.Address{IP: client.IP(0)}, CommandTimeout: 50 * time.Microsecond}))
	pd, cq := must(device.AllocPD()), must(device.CreateCQ(4))
	qp, mr := must(pd.CreateQP(driver.QPConfig{SendCQ: cq, RecvCQ: cq})), must(pd.Alloc(64, driver.AccessAll))
	require.NoError(t, driver.Connect(qp, qp, driver.DefaultAttr()))
	require.NoError(t, sim.Server.AddDMAFault(cosim.DMAFault{Direction: cosim.Writes, Delay: time.Minute}))
	require.NoError(t, qp.PostSend(driver.SendWR{Op: driver.Write, Inline: zeros(8), Remote: mr.Remote()}))
	require.NoError(t, device.Sleep(t.Context(), aWhile))

	assert.EqualError(t, device.Sync(), "the adapter has not finished sync after 50µs")
	assert.ErrorIs(t, device.Close(), driver.ErrAdapter)
	assert.Zero(t, bus.allocated)
	assert.True(t, bus.closed)
}

func TestADeadSimulatorIsAnError(t *testing.T) {
	a, _ := tb.ConnectedPair(t)
	require.NoError(t, a.Sim.Server.Close())
	assert.ErrorIs(t, errOf(a.SendCQ.Wait(t.Context())), client.ErrDisconnected)
	assert.ErrorIs(t, errOf(a.SendCQ.Poll(make([]driver.WC, 1))), client.ErrDisconnected)
	assert.ErrorIs(t, a.QP.PostSend(driver.SendWR{}), client.ErrDisconnected)
	assert.ErrorIs(t, a.QP.PostRecv(driver.RecvWR{}), client.ErrDisconnected)
	assert.ErrorIs(t, a.Device.Close(), client.ErrDisconnected)
}

func TestCounters(t *testing.T) {
	var wire tap
	a, b := tb.ConnectedPair(t, wire.on(cosim.Config{}))
	drop(t, a, 1, 1)
	post(t, a, driver.SendWR{Op: driver.WriteWithImm, Local: a.Buffer(zeros(3000)).SGEs(), Remote: b.Buffer(zeros(3000)).Remote()})
	sleep(t, a, aWhile)
	receive(t, b, 1, 0)
	succeed(t, a.SendCQ, 0)

	// a sends First, Middle (lost) and Last; Middle and Last after the sequence NAK; Last after the RNR NAK.
	sent, answered := wire.of(a, cosim.FrameSent), wire.of(b, cosim.FrameSent)
	require.Len(t, sent, 6)
	total := func(frames []cosim.Event) (sum uint64) {
		for _, frame := range frames {
			sum += uint64(len(frame.Data))
		}
		return sum
	}
	counted := func(e *tb.End) map[driver.Counter]uint64 {
		all := must(e.Device.Counters())
		require.Len(t, all, len(layout.CounterValues))
		maps.DeleteFunc(all, func(_ driver.Counter, value uint64) bool { return value == 0 })
		return all
	}
	assert.Equal(t, map[driver.Counter]uint64{
		driver.TxPackets: 6, driver.TxBytes: total(sent), driver.RxPackets: uint64(len(answered)), driver.RxBytes: total(wire.of(a, cosim.FrameDelivered)),
		driver.ResentPackets: 3, driver.RxSequenceNAKs: 1, driver.RxRNRNAKs: 1,
	}, counted(a))
	assert.Equal(t, map[driver.Counter]uint64{
		driver.TxPackets: uint64(len(answered)), driver.TxBytes: total(answered), driver.RxPackets: 5, driver.RxBytes: total(wire.of(b, cosim.FrameDelivered)),
		driver.DropSequence: 1, driver.TxSequenceNAKs: 1, driver.TxRNRNAKs: 1,
	}, counted(b))
}
