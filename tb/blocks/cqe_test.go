package blocks

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/internal/layout"
)

const (
	cq         = 1
	cqCapacity = 4
	cqDepth    = 2 * cqCapacity
	page       = 4096
)

type written struct {
	slot int
	layout.CQE
}

type cqeBench struct {
	*block
	rings [2][]written // the event queue, and the CQ
	next  uint64
}

func startCQE(t *testing.T) *cqeBench {
	b := &cqeBench{block: start(t, "cqe_bench")}
	b.wipe()
	for number := range uint64(len(b.rings)) {
		context := layout.CQContext{Base: number * page, Capacity: cqCapacity, LogDepth: 3}
		context.Put(b.port("given"))
		b.set("number", number)
		b.set("opcode", uint64(layout.CommandWriteCQ))
		b.pulse("store_cq")
		b.offer("command")
	}
	context := layout.QPContext{State: layout.StateRTS, SendCQ: cq, RecvCQ: cq}
	for qpn := range uint64(4) {
		context.Put(b.port("given"))
		b.set("number", firstQP+qpn)
		b.pulse("store_qp")
		context = layout.QPContext{}
	}

	var entry []byte
	b.peers = append(b.peers, func() {
		b.set("now", 4*uint64(b.cycles))
		b.drive("answer_valid", b.moved("write") && b.get("write_last") == 1)
		if b.moved("write") {
			require.EqualValues(t, 1<<beatBytes-1, b.get("write_strobe"))
			entry = append(entry, b.port("write_data")...)
			if address := b.get("write_address"); b.get("write_last") == 1 {
				require.Len(t, entry, layout.CQEBytes)
				ring := &b.rings[address/page]
				*ring, entry = append(*ring, written{int(address % page / layout.CQEBytes), layout.GetCQE(entry)}), nil
			}
		}
		b.drive("write_ready", b.random.IntN(2) == 0)
	})
	return b
}

// complete passes on the next receive's completion, behind so many payload writes.
func (b *cqeBench) complete(writes int, immediate [4]byte) {
	for range writes {
		b.pulse("issued")
	}
	b.set("completion_qpn", firstQP)
	b.set("completion_index", b.next)
	copy(b.port("completion_immediate"), immediate[:])
	b.offer("completion")
	b.next++
	b.run(50)
}

func (b *cqeBench) answer(failed bool) {
	b.drive("answer_error", failed)
	b.pulse("data_answer_valid")
	b.set("answer_error", 0)
	b.run(50)
}

func (b *cqeBench) ring(doorbell layout.CQDoorbell) {
	b.set("doorbell", doorbell.Word())
	b.pulse("doorbell_valid")
	b.run(50)
}

func (b *cqeBench) causes() (all []layout.Event) {
	for _, event := range b.rings[layout.EventQueue] {
		all = append(all, event.Cause)
	}
	return all
}

func TestACQEWaitsForEveryWriteBeforeIt(t *testing.T) {
	b := startCQE(t)
	b.complete(2, [4]byte{})
	b.complete(0, [4]byte{})
	b.complete(1, [4]byte{})
	for _, want := range []int{0, 0, 2} {
		require.Len(t, b.rings[cq], want)
		b.answer(false)
	}
	assert.Len(t, b.rings[cq], 3)
}

func TestEntriesCarryImmediateTimeAndOwnerAroundTheRing(t *testing.T) {
	b := startCQE(t)
	for i := range 3 * cqDepth {
		before, immediate := b.get("now"), [4]byte{0x11, 0x22, 0x33, byte(i)}
		b.complete(0, immediate)
		require.Len(t, b.rings[cq], i+1)
		got := b.rings[cq][i]
		assert.Greater(t, got.Timestamp, before)
		assert.Less(t, got.Timestamp, b.get("now"))
		assert.Equal(t, written{i % cqDepth, layout.CQE{
			Immediate: immediate, Timestamp: got.Timestamp, Number: firstQP, WQEIndex: uint16(i),
			Kind: layout.EntryWriteImm, HasWQE: true, HasImmediate: true, Owner: i/cqDepth%2 == 0,
		}}, got)
		b.ring(layout.CQDoorbell{CQ: cq, Consumed: uint32(i + 1)})
	}
	assert.Empty(t, b.causes())
}

func TestAFailedWriteFailsItsCQEAndFlushesTheRest(t *testing.T) {
	b := startCQE(t)
	for _, failed := range []bool{false, true, false} {
		b.complete(1, [4]byte{})
		b.answer(failed)
	}
	require.Len(t, b.rings[cq], 3)
	for i, want := range []layout.Status{layout.StatusSuccess, layout.StatusLocProtErr, layout.StatusWRFlushErr} {
		assert.Equal(t, want, b.rings[cq][i].Status)
	}
}

func TestArmingRaisesOneEventAndTheInterrupt(t *testing.T) {
	b := startCQE(t)
	b.ring(layout.CQDoorbell{CQ: cq, Arm: layout.ArmAny})
	assert.Zero(t, b.get("irq"))
	b.complete(0, [4]byte{})
	b.complete(0, [4]byte{})
	assert.Equal(t, []layout.Event{layout.EventCompletion}, b.causes())
	assert.EqualValues(t, 1, b.get("irq"))
	b.ring(layout.CQDoorbell{CQ: layout.EventQueue, Consumed: 1})
	assert.Zero(t, b.get("irq"))

	b.ring(layout.CQDoorbell{CQ: cq, Arm: layout.ArmAny, Seen: 1})
	assert.Len(t, b.causes(), 2, "an entry that the driver had not seen counts as new")
}

func TestAnOverrunWritesNothingAndFailsTheQP(t *testing.T) {
	b := startCQE(t)
	for range cqCapacity + 1 {
		require.Empty(t, b.causes())
		b.complete(0, [4]byte{})
	}
	assert.Len(t, b.rings[cq], cqCapacity)
	assert.Equal(t, []layout.Event{layout.EventCQError, layout.EventQPFatal}, b.causes())
}
