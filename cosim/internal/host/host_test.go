package host

import (
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/cosim/internal/aim"
	"github.com/hcasim/hcasim/cosim/internal/hostmem"
	"github.com/hcasim/hcasim/cosim/internal/model"
)

const oneWay, readLatency = 10, 25

// Each adapter has these mappings of 16 bytes.
const (
	plain   = 0x1000
	watched = 0x3000
	remote  = 0x5000
	top     = math.MaxUint64 - 15
)

// bench is two hosts, and a log of what they have asked of others.
type bench struct {
	*Hosts
	memory map[uint64][]byte
	log    []string
}

func newBench(t *testing.T) *bench {
	b := &bench{memory: map[uint64][]byte{}}
	b.Hosts = New(Config{
		OneWay: oneWay, ReadLatency: readLatency, BeatBytes: []int{8, 8}, Remote: b,
		Stray: func(_ int, _, address uint64, _ bool) { b.log = append(b.log, fmt.Sprintf("stray %#x", address)) },
	})
	for _, address := range []uint64{plain, watched, top} {
		b.memory[address] = []byte("0123456789abcdef")
	}
	for node := range 2 {
		for _, address := range []uint64{plain, watched, remote, top} {
			require.NoError(t, b.Mappings(node).Add(hostmem.Mapping{Address: address, Length: 16, Memory: b.memory[address], Watched: address == watched}))
		}
	}
	return b
}

func (b *bench) Ask(node int, accesses []Access) {
	b.log = append(b.log, fmt.Sprintf("ask %d for %d, with %.2s watched", node, len(accesses), b.memory[watched]))
}

// Await has only the first half of the remote mapping.
func (b *bench) Await(node int, accesses []Access) {
	b.log = append(b.log, fmt.Sprintf("await %d", node))
	for i, access := range accesses {
		if accesses[i].Failed = access.Address >= remote+8; !access.Write {
			copy(access.Data, "far away")
		}
	}
}

func (b *bench) write(node, id uint8, cycle, address uint64, data string) uint64 {
	return b.Issue(model.Record{Kind: model.WriteIssued, Node: node, ID: id, Cycle: cycle, Address: address, Length: uint32(len(data))}, []byte(data))
}

func (b *bench) read(node uint8, cycle, address uint64, length uint32) {
	b.Issue(model.Record{Kind: model.ReadIssued, Node: node, Cycle: cycle, Address: address, Length: length}, nil)
}

func TestReadSeesMemoryAsItIsOnArrival(t *testing.T) {
	b := newBench(t)
	b.read(0, 1, plain, 8)
	b.write(0, 0, 2, plain, "new")
	b.read(0, 3, plain, 8)
	arrivals, stopped := b.Advance(100)
	require.Len(t, arrivals, 3)
	assert.EqualValues(t, 100, stopped, "nobody is woken")

	answer, data := b.Answer(arrivals[0])
	assert.Equal(t, []any{model.ReadData, uint64(1 + readLatency), "01234567"}, []any{answer.Kind, answer.Cycle, string(data)})
	answer, _ = b.Answer(arrivals[1])
	assert.Equal(t, []any{model.WriteResponse, uint64(2 + oneWay + 1)}, []any{answer.Kind, answer.Cycle})
	assert.Equal(t, "new34567", string(arrivals[2].Data))
}

func TestAdvanceStopsForWhomItWakes(t *testing.T) {
	for name, c := range map[string]struct {
		send    func(*bench)
		wakes   bool
		stopped uint64
	}{
		"watched write":  {func(b *bench) { b.write(1, 0, 5, watched, "x") }, true, 16},
		"plain write":    {func(b *bench) { b.write(1, 0, 5, plain, "x") }, false, 100},
		"watched read":   {func(b *bench) { b.read(1, 5, watched, 8) }, false, 100},
		"interrupt":      {func(b *bench) { b.Send(&model.Record{Kind: model.Interrupt, Node: 1, Cycle: 5, Value: 1}) }, true, 16},
		"its end":        {func(b *bench) { b.Send(&model.Record{Kind: model.Interrupt, Node: 1, Cycle: 5}) }, false, 100},
		"register value": {func(b *bench) { b.Send(&model.Record{Kind: model.RegisterRead, Node: 1, Cycle: 5}) }, false, 16},
	} {
		b := newBench(t)
		c.send(b)
		b.write(0, 0, 6, plain+8, "later")
		arrivals, stopped := b.Advance(100)
		assert.Equal(t, c.stopped, stopped, name)
		assert.Equal(t, c.wakes, arrivals[0].Wakes(), name)
		assert.EqualValues(t, 1, arrivals[0].Node, name)
		assert.Equal(t, stopped == 100, string(b.memory[plain][8:13]) == "later", name)
	}
}

func TestBurstsKeepWithinTheirMapping(t *testing.T) {
	b := newBench(t)
	b.write(0, 0, 1, plain+12, "12345")
	b.read(0, 2, plain+8, 16)
	b.write(0, 0, 3, top+12, "last")
	b.read(0, 4, top+8, 8)
	arrivals, _ := b.Advance(100)
	assert.Equal(t, []string{"stray 0x1010", "stray 0x1010"}, b.log)
	assert.Equal(t, model.Failed|model.Stray, arrivals[0].Flags)
	assert.Equal(t, "0123456789abcdef", string(b.memory[plain]))
	assert.Equal(t, "89ablast", string(arrivals[3].Data))
}

func TestHolesAreNotWritten(t *testing.T) {
	b := newBench(t)
	b.Issue(model.Record{Kind: model.WriteIssued, Address: plain, Length: 4, Flags: model.Holes}, []byte("wxyz\x01\x00\x00\x01"))
	b.Advance(100)
	assert.Equal(t, "w12z4", string(b.memory[plain][:5]))
}

func TestFaultsHitWhatTheyAreAimedAt(t *testing.T) {
	b := newBench(t)
	b.AddFault(0, Fault{Aim: aim.Aim{Skip: 1, Count: 1}, Writes: true, IDs: []int{1}, Delay: 50, Error: true})
	b.read(0, 0, plain, 8)
	assert.Zero(t, b.write(0, 1, 1, plain, "a"))
	assert.EqualValues(t, 2+oneWay+50, b.write(0, 1, 2, plain+1, "b"))
	b.write(0, 1, 3, plain+2, "c")
	b.write(0, 2, 4, plain+3, "d")
	b.Advance(62)
	assert.Equal(t, "a12d", string(b.memory[plain][:4]), "only its own ID waits behind it")
	b.Advance(63)
	assert.Equal(t, "a1cd", string(b.memory[plain][:4]))
}

func TestRemoteMemoryTakesOneMessageForEachNode(t *testing.T) {
	b := newBench(t)
	b.read(1, 1, remote, 8)
	b.read(0, 2, remote+8, 8)
	b.write(0, 0, 3, remote, "x")
	arrivals, _ := b.Advance(100)
	b.Complete()
	assert.Equal(t, []string{"ask 0 for 2, with 01 watched", "ask 1 for 1, with 01 watched", "await 0", "stray 0x5008", "await 1"}, b.log)
	assert.Equal(t, "far away", string(arrivals[0].Data))
	assert.Equal(t, model.Failed|model.Stray, arrivals[1].Flags)
}

func TestSharedWriteWaitsForEarlierRemoteOnes(t *testing.T) {
	b := newBench(t)
	b.write(0, 0, 1, remote, "payload")
	b.write(0, 0, 2, watched, "CQ")
	b.Advance(100)
	assert.Equal(t, []string{"ask 0 for 1, with 01 watched", "await 0"}, b.log)
	assert.Equal(t, "CQ", string(b.memory[watched][:2]))
}

func TestForgetDropsOnlyThatAdaptersBursts(t *testing.T) {
	b := newBench(t)
	b.write(0, 0, 1, plain, "a")
	b.write(1, 0, 1, plain+1, "b")
	b.Forget(0)
	b.Advance(100)
	assert.Equal(t, "0b", string(b.memory[plain][:2]))
}
