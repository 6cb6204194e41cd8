package driver_test

import (
	"encoding/binary"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb"
)

const wordBytes = 8

func wordOf(mr *driver.MR, i int) uint64 { return binary.LittleEndian.Uint64(mr.Bytes()[i*wordBytes:]) }

// onWord aims request id at a word of the target, from its own word of local.
func onWord(op driver.Op, id int, local, target *driver.MR, word int) driver.SendWR {
	wr := driver.SendWR{ID: uint64(id), Op: op, Add: 1, Local: []driver.SGE{local.SGE(id*wordBytes, wordBytes)}, Remote: target.Remote()}
	wr.Remote.Addr += uint64(word * wordBytes)
	return wr
}

func TestOverlappedAtomicsAndWritesActAsIfOneAtATime(t *testing.T) {
	const rounds, requests = 12, 16
	a, b := tb.ConnectedPair(t)
	local, target := a.Buffer(zeros(requests*wordBytes)), b.Buffer(zeros(8192))
	words, model := []int{0, 0, 0, 1, 512}, map[int]uint64{}
	draw := rand.New(rand.NewPCG(1, 2))
	for range rounds {
		var wrs []driver.SendWR
		var want []uint64
		for id := range requests {
			op := []driver.Op{driver.FetchAdd, driver.FetchAdd, driver.CompareSwap, driver.CompareSwap, driver.Write}[draw.IntN(5)]
			word, value := words[draw.IntN(len(words))], draw.Uint64()
			wr, old := onWord(op, id, local, target, word), model[word]
			wr.Add, wr.Swap, wr.Compare = value, value, old+draw.Uint64N(2)
			binary.LittleEndian.PutUint64(local.Bytes()[id*wordBytes:], value)
			switch {
			case op == driver.Write:
				model[word], old = value, value
			case op == driver.FetchAdd:
				model[word] += value
			case wr.Compare == old:
				model[word] = value
			}
			wrs, want = append(wrs, wr), append(want, old)
		}
		post(t, a, wrs...)
		for id, old := range want {
			succeed(t, a.SendCQ, uint64(id))
			require.Equal(t, old, wordOf(local, id), "request %d", id)
		}
		sleep(t, a, 10*time.Microsecond)
		for word, value := range model {
			require.Equal(t, value, wordOf(target, word), "word %d", word)
		}
	}
}

func TestAtomicsWaitForHostMemoryTogether(t *testing.T) {
	const atomics, hostRead = 16, 500 * time.Nanosecond
	for name, stride := range map[string]int{"one word": 0, "neighbours": 1, "a page apart": 512} {
		t.Run(name, func(t *testing.T) {
			a, b := tb.ConnectedPair(t)
			local, target := a.Buffer(zeros(atomics*wordBytes)), b.Buffer(zeros(atomics*4096))
			var wrs []driver.SendWR
			for id := range atomics {
				wrs = append(wrs, onWord(driver.FetchAdd, id, local, target, id*stride))
			}
			post(t, a, wrs...)
			var times []time.Duration
			for id := range uint64(atomics) {
				times = append(times, succeed(t, a.SendCQ, id).Time)
			}
			assert.Less(t, times[atomics-1]-times[0], 3*hostRead)
		})
	}
}

func TestNoAtomicRunsBehindOneWhoseWordCouldNotBeRead(t *testing.T) {
	a, b := tb.ConnectedPair(t)
	local, target := a.Buffer(zeros(3*wordBytes)), b.Buffer(zeros(2*wordBytes))
	require.NoError(t, b.Sim.Server.AddDMAFault(cosim.DMAFault{
		Node: b.Index, Direction: cosim.Reads, IDs: []int{int(layout.ReadIDAtomic)}, Error: true,
	}))
	post(t, a,
		onWord(driver.FetchAdd, 0, local, target, 0), onWord(driver.FetchAdd, 1, local, target, 0), onWord(driver.FetchAdd, 2, local, target, 1))
	for id, status := range []driver.Status{driver.RemOpErr, driver.WRFlushErr, driver.WRFlushErr} {
		next(t, a.SendCQ, uint64(id), status)
	}
	assert.Equal(t, zeros(2*wordBytes), target.Bytes())
}
