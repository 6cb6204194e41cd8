package blocks

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/internal/layout"
)

const (
	firstQP   = 4
	ringSpace = 16 << 10
)

type fetched struct {
	qpn, index int
	bytes      []byte
	failed     bool
}

type fetchBench struct {
	*block
	host *host
}

func startFetch(t *testing.T, logDepth, logLines uint8) fetchBench {
	b := fetchBench{block: start(t, "fetch_bench")}
	b.wipe()
	b.host = b.attachHost(4 * ringSpace)
	for qpn := firstQP; qpn < firstQP+4; qpn++ {
		context := layout.QPContext{SQBase: uint64(qpn-firstQP) * ringSpace, SQLogDepth: logDepth, SQLogLines: logLines}
		context.Put(b.port("given"))
		b.set("number", uint64(qpn))
		b.pulse("store")
		b.progress(qpn, 0, 1)
	}
	return b
}

func (b fetchBench) progress(qpn, head, epoch int) {
	b.set("progress_qpn", uint64(qpn))
	b.set("progress_head", uint64(head))
	b.set("progress_epoch", uint64(epoch))
	b.pulse("progress_valid")
	b.run(4)
}

func (b fetchBench) ring(qpn, tail int, pushed bool) {
	b.set("doorbell", layout.SendDoorbell{QPN: uint16(qpn), Tail: uint16(tail), Pushed: pushed}.Word())
	b.offer("doorbell")
}

// take reads and frees batches until none has come for a while.
func (b fetchBench) take() (wqes []fetched) {
	for quiet := 0; quiet < 200; quiet++ {
		if b.run(1); b.get("batch_valid") == 0 {
			continue
		}
		line := b.get("batch_line")
		for i := range int(b.get("batch_count")) {
			wqe := fetched{qpn: int(b.get("batch_qpn")), index: int(b.get("batch_index")) + i}
			for range 1 << b.get("batch_log_lines") {
				b.set("read_line", line)
				b.run(2)
				wqe.bytes = append(wqe.bytes, b.port("line")...)
				wqe.failed = wqe.failed || b.get("line_error") == 1
				line++
			}
			wqes = append(wqes, wqe)
		}
		b.set("freed", line)
		b.pulse("batch_ready")
		quiet = 0
	}
	return wqes
}

func indexes(wqes []fetched) (all []int) {
	for _, wqe := range wqes {
		all = append(all, wqe.index)
	}
	return all
}

func span(first, end int) (all []int) {
	for i := first; i < end; i++ {
		all = append(all, i)
	}
	return all
}

func TestFetchBringsEachWQEOnceAroundTheRing(t *testing.T) {
	for logLines := range uint8(5) {
		t.Run(fmt.Sprint(1<<logLines, " lines"), func(t *testing.T) {
			const depth = 16
			b, size := startFetch(t, 4, logLines), layout.LineBytes<<logLines
			for head := 0; head < 3*depth; {
				tail := head + 1 + b.random.IntN(depth)
				b.ring(firstQP+1, tail, false)
				wqes := b.take()
				require.Equal(t, span(head, tail), indexes(wqes))
				for _, wqe := range wqes {
					require.Equal(t, b.host.bytes[ringSpace+wqe.index%depth*size:][:size], wqe.bytes)
				}
				head = tail
				b.progress(firstQP+1, head, 1)
			}
		})
	}
}

func TestFetchBatchesOverlapsAndTakesTurns(t *testing.T) {
	b := startFetch(t, 7, 0)
	for qp := range 4 {
		b.ring(firstQP+qp, 128, false)
	}
	wqes := b.take()
	require.Len(t, wqes, 4*128)
	assert.Equal(t, 4*128/16, b.host.reads, "a read brings 16 WQEs")
	assert.GreaterOrEqual(t, b.host.mostAtOnce, 4)
	served := map[int]int{}
	for _, wqe := range wqes {
		served[wqe.qpn]++
		for qp := range 4 {
			require.LessOrEqual(t, served[wqe.qpn]-served[firstQP+qp], 2*16, "QP %d waits for QP %d", firstQP+qp, wqe.qpn)
		}
	}
}

func TestFetchStaysInTheWindowAndGoesBack(t *testing.T) {
	b := startFetch(t, 8, 0)
	b.ring(firstQP, 200, false)
	assert.Equal(t, span(0, layout.SendWindow), indexes(b.take()))
	b.progress(firstQP, 10, 1)
	assert.Equal(t, span(layout.SendWindow, layout.SendWindow+10), indexes(b.take()))
	b.progress(firstQP, 100, 2)
	assert.Equal(t, span(100, 200), indexes(b.take()))
}

func TestPushReplacesTheFetchOnlyOnAnIdleQueue(t *testing.T) {
	b := startFetch(t, 4, 0)
	pushed := bytes.Repeat([]byte{0x5a}, layout.LineBytes)
	copy(b.port("push"), pushed)
	b.ring(firstQP, 1, true)
	assert.Equal(t, []fetched{{qpn: firstQP, bytes: pushed}}, b.take())
	assert.Zero(t, b.host.reads)

	b.ring(firstQP, 3, true)
	wqes := b.take()
	require.Equal(t, span(1, 3), indexes(wqes))
	assert.Equal(t, b.host.bytes[2*layout.LineBytes:][:layout.LineBytes], wqes[1].bytes)
}

func TestABusErrorMarksOnlyItsWQE(t *testing.T) {
	b := startFetch(t, 4, 0)
	b.host.failAt = 2*layout.LineBytes + beatBytes
	b.ring(firstQP, 5, false)
	failed := slices.DeleteFunc(b.take(), func(wqe fetched) bool { return !wqe.failed })
	assert.Equal(t, []int{2}, indexes(failed))
}
