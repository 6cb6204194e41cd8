package driver_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/tb"
)

var tellAll = driver.Target{ImmWithoutRecv: true, NotifyWrites: true, NotifyReads: true, CountWrites: true, CountReads: true}

// quickRetries keeps recovery within the span of a short sleep.
var quickRetries = tb.WithAttr(func(attr *driver.Attr) { attr.Timeout, attr.MinRNRTimer = 3, 1 })

func TestImmediateWithoutAReceive(t *testing.T) {
	forTypes(t, connectedTypes, func(t *testing.T, kind driver.QPType) {
		a, b := pair(t, driver.QPConfig{Type: kind}, driver.QPConfig{Type: kind, Target: driver.Target{ImmWithoutRecv: true}})
		src, dst := a.Buffer(random(2500, 1)), b.Buffer(zeros(2500))
		notify := func() {
			post(t, a, driver.SendWR{Op: driver.WriteWithImm, Local: src.SGEs(), Remote: dst.Remote(), Imm: [4]byte{1, 2, 3, 4}})
			wc := succeed(t, b.RecvCQ, 0)
			assert.Equal(t, driver.WC{
				Op: driver.RecvRDMAWithImm, Len: 2500, Imm: [4]byte{1, 2, 3, 4}, HasImm: true, NoRecv: true, QPN: b.QP.Number(), Time: wc.Time,
			}, wc)
		}
		notify()
		assert.Equal(t, src.Bytes(), dst.Bytes())

		receive(t, b, 5, 0)
		notify()
		post(t, a, driver.SendWR{Op: driver.SendWithImm})
		assert.False(t, succeed(t, b.RecvCQ, 5).NoRecv, "the receive was left for a send")
		assert.Zero(t, counter(b, driver.TxRNRNAKs))
	})
}

// The initiator does the same each time, and the wire carries the same frames.
func TestTheTargetChoosesWhatItIsTold(t *testing.T) {
	type report struct {
		op     driver.Op
		length int
	}
	withImm := report{driver.RecvRDMAWithImm, 30}
	for name, c := range map[string]struct {
		target driver.Target
		told   []report
	}{
		"as in verbs": {driver.Target{}, []report{withImm}},
		"counts":      {driver.Target{CountWrites: true, CountReads: true}, []report{withImm}},
		"writes":      {driver.Target{NotifyWrites: true}, []report{{driver.RemoteWrite, 2500}, {driver.RemoteWrite, 0}, withImm}},
		"reads":       {driver.Target{NotifyReads: true}, []report{withImm, {driver.RemoteRead, 2000}, {driver.RemoteAtomic, 8}}},
	} {
		t.Run(name, func(t *testing.T) {
			var wire tap
			a, b := pair(t, driver.QPConfig{}, driver.QPConfig{Target: c.target}, wire.on(cosim.Config{}))
			local, remote := a.Buffer(random(2500, 1)), b.Buffer(zeros(2500))
			receive(t, b, 0, 0)
			for i, op := range []driver.Op{driver.Write, driver.Write, driver.WriteWithImm, driver.Read, driver.Read, driver.FetchAdd} {
				post(t, a, driver.SendWR{Op: op, Local: []driver.SGE{local.SGE(0, []int{2500, 0, 30, 2000, 0, 8}[i])}, Remote: remote.Remote()})
				succeed(t, a.SendCQ, 0)
			}
			sleep(t, a, aWhile)
			var told []report
			for _, wc := range drain(t, b.RecvCQ) {
				assert.Equal(t, wc.Op != driver.RecvRDMAWithImm, wc.NoRecv)
				assert.Equal(t, wc.Op == driver.RecvRDMAWithImm, wc.HasImm)
				told = append(told, report{wc.Op, wc.Len})
			}
			assert.Equal(t, c.told, told)
			assert.Equal(t, []roce.Opcode{
				roce.WriteFirst, roce.WriteMiddle, roce.WriteLast, roce.WriteOnly, roce.WriteOnlyImm, roce.ReadRequest, roce.ReadRequest, roce.FetchAdd,
			}, wire.opcodes(a))

			if !c.target.CountWrites {
				assert.ErrorContains(t, errOf(b.QP.WaitCount(t.Context(), driver.RemoteWrites, 0)), "does not keep that count")
				return
			}
			assert.EqualValues(t, 3, must(b.QP.Count(driver.RemoteWrites)))
			assert.EqualValues(t, 2, must(b.QP.Count(driver.RemoteReads)))
			reconnect(t, a, b)
			assert.Zero(t, must(b.QP.Count(driver.RemoteWrites)))
			post(t, a, driver.SendWR{Op: driver.Write})
			assert.EqualValues(t, 1, must(b.QP.WaitCount(t.Context(), driver.RemoteWrites, 1)))
		})
	}
}

func TestEachQPHasItsOwnCounts(t *testing.T) {
	sim := tb.Start(t, tb.WithQP(driver.QPConfig{Target: driver.Target{CountWrites: true}}))
	var targets []*tb.End
	for writes := range 4 {
		a, b := sim.Connect(0, 1)
		post(t, a, slices.Repeat([]driver.SendWR{{Op: driver.Write}}, 5*writes)...)
		targets = append(targets, b)
	}
	sleep(t, targets[0], aWhile)
	for writes, b := range targets {
		assert.EqualValues(t, 5*writes, must(b.QP.Count(driver.RemoteWrites)))
	}
}

func TestAnyTargetCompletionOrCountFollowsItsData(t *testing.T) {
	completion := func(t *testing.T, b *tb.End) { succeed(t, b.RecvCQ, 0) }
	count := func(which driver.Count) func(*testing.T, *tb.End) {
		return func(t *testing.T, b *tb.End) { require.NoError(t, errOf(b.QP.WaitCount(t.Context(), which, 1))) }
	}
	for name, c := range map[string]struct {
		op   driver.Op
		told func(*testing.T, *tb.End)
	}{
		"immediate":    {driver.WriteWithImm, completion},
		"plain write":  {driver.Write, completion},
		"write count":  {driver.Write, count(driver.RemoteWrites)},
		"atomic":       {driver.FetchAdd, completion},
		"atomic count": {driver.FetchAdd, count(driver.RemoteReads)},
	} {
		t.Run(name, func(t *testing.T) {
			a, b := pair(t, driver.QPConfig{}, driver.QPConfig{Target: tellAll}, tb.WithSim(cosim.Config{Seed: 1, Host: cosim.Host{Stall: 0.3}}))
			want := random(5000, 1)
			if c.op == driver.FetchAdd {
				want = []byte{9, 0, 0, 0, 0, 0, 0, 0}
			}
			dst := b.Buffer(zeros(len(want)))
			delayPayload(t, b, 2*aWhile)
			post(t, a, driver.SendWR{Op: c.op, Local: a.Buffer(want).SGEs(), Remote: dst.Remote(), Add: 9})
			c.told(t, b)
			assert.Equal(t, want, dst.Bytes())
		})
	}
}

// A target that is told of a read may reuse the memory.
func TestAReadIsReportedOnceItsDataHasBeenRead(t *testing.T) {
	a, b := pair(t, driver.QPConfig{}, driver.QPConfig{Target: tellAll})
	src, dst := b.Buffer(random(5000, 1)), a.Buffer(zeros(5000))
	require.NoError(t, b.Sim.Server.AddDMAFault(cosim.DMAFault{Node: b.Index, Direction: cosim.Reads, Count: cosim.Always, Delay: aWhile}))
	post(t, a, driver.SendWR{Op: driver.Read, Local: dst.SGEs(), Remote: src.Remote()})
	require.NoError(t, b.Bus.Wait(t.Context(), func() bool { return must(b.QP.Count(driver.RemoteReads)) > 0 || len(drain(t, b.RecvCQ)) > 0 }))
	clear(src.Bytes())
	succeed(t, a.SendCQ, 0)
	assert.Equal(t, random(5000, 1), dst.Bytes())
}

// narrowTarget makes a target that is told everything, through a CQ of three entries.
func narrowTarget(t *testing.T, kind driver.QPType) (a, b *tb.End) {
	t.Helper()
	return pair(t, driver.QPConfig{Type: kind}, driver.QPConfig{Type: kind, Target: tellAll, RecvDepth: 3}, quickRetries)
}

func TestAFullCQPushesBackOnRC(t *testing.T) {
	const requests = 10
	for _, op := range []driver.Op{driver.WriteWithImm, driver.Write, driver.Read, driver.FetchAdd} {
		t.Run(op.String(), func(t *testing.T) {
			a, b := narrowTarget(t, driver.RC)
			local, remote := a.Buffer(zeros(1100)), b.Buffer(zeros(1100))
			length := func(i int) int {
				if op == driver.FetchAdd {
					return 8
				}
				return 1020 + i
			}
			for i := range requests {
				post(t, a, driver.SendWR{ID: uint64(i), Op: op, Local: []driver.SGE{local.SGE(0, length(i))}, Remote: remote.Remote(), Add: 1})
			}
			sleep(t, a, 3*aWhile)
			assert.Equal(t, []uint64{0, 1, 2}, ids(drain(t, a.SendCQ)))
			assert.Positive(t, counter(b, driver.TxRNRNAKs))

			for i := range requests {
				assert.Equal(t, length(i), succeed(t, b.RecvCQ, 0).Len)
			}
			for id := uint64(3); id < requests; id++ {
				succeed(t, a.SendCQ, id)
			}
			quiet(t, a, b)
			assert.EqualValues(t, requests, must(b.QP.Count(driver.RemoteWrites))+must(b.QP.Count(driver.RemoteReads)))
			if op == driver.FetchAdd {
				assert.EqualValues(t, requests, remote.Bytes()[0])
			}
		})
	}
}

func TestAFullCQDropsAndCountsOnUC(t *testing.T) {
	for _, op := range []driver.Op{driver.WriteWithImm, driver.Write} {
		a, b := narrowTarget(t, driver.UC)
		post(t, a, slices.Repeat([]driver.SendWR{{Op: op, Unsignaled: true}}, 10)...)
		sleep(t, a, aWhile)
		assert.Len(t, drain(t, b.RecvCQ), 3)
		assert.Equal(t, 7, counter(b, driver.DropCQFull))
		assert.EqualValues(t, 3, must(b.QP.Count(driver.RemoteWrites)))

		post(t, a, driver.SendWR{Op: op, Unsignaled: true})
		succeed(t, b.RecvCQ, 0)
		quiet(t, a, b)
	}
}

func TestNotificationsDoNotCrowdOutReceives(t *testing.T) {
	a, b := narrowTarget(t, driver.RC)
	for id := range uint64(3) {
		receive(t, b, 1+id, 0)
	}
	write := driver.SendWR{Op: driver.Write}
	post(t, a, write, write, write, driver.SendWR{}, driver.SendWR{}, driver.SendWR{}, write)
	sleep(t, a, aWhile)
	assert.Equal(t, []uint64{0, 0, 0, 1, 2, 3}, ids(drain(t, b.RecvCQ)))
	assert.Equal(t, driver.RemoteWrite, succeed(t, b.RecvCQ, 0).Op)
	assert.Empty(t, events(t, b))
}

func TestAResentPacketIsNotCountedOrNotifiedTwice(t *testing.T) {
	for name, fault := range map[string]cosim.FrameFault{
		"answers lost":     {From: 1, Fault: cosim.Drop, Count: 8},
		"requests doubled": {From: 0, Fault: cosim.Duplicate, Count: cosim.Always},
	} {
		t.Run(name, func(t *testing.T) {
			a, b := pair(t, driver.QPConfig{}, driver.QPConfig{Target: tellAll}, quickRetries)
			local, remote := a.Buffer(zeros(1500)), b.Buffer(zeros(1500))
			require.NoError(t, a.Sim.Server.AddFrameFault(fault))
			for _, op := range []driver.Op{driver.Write, driver.WriteWithImm, driver.Read} {
				post(t, a, driver.SendWR{Op: op, Local: local.SGEs(), Remote: remote.Remote(), Unsignaled: true})
			}
			post(t, a, driver.SendWR{Op: driver.FetchAdd, Local: []driver.SGE{local.SGE(0, 8)}, Remote: remote.Remote()})
			succeed(t, a.SendCQ, 0)
			sleep(t, a, time.Millisecond)

			require.GreaterOrEqual(t, counter(b, driver.Duplicates), 4)
			var ops []driver.Op
			for _, wc := range drain(t, b.RecvCQ) {
				ops = append(ops, wc.Op)
			}
			assert.ElementsMatch(t, []driver.Op{driver.RemoteWrite, driver.RecvRDMAWithImm, driver.RemoteRead, driver.RemoteAtomic}, ops)
			assert.EqualValues(t, 2, must(b.QP.Count(driver.RemoteWrites)))
			assert.EqualValues(t, 2, must(b.QP.Count(driver.RemoteReads)))
		})
	}
}
